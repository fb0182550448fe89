//! What a bigger cache, or faster memory, network or storage, would buy.

use ecost_machine::{Cache, CacheChange, Machine};
use ecost_units::{Bytes, Error, Result};
use serde::Serialize;

use super::Subject;
use crate::breakdown;

/// Changes to a machine. Each speed is a factor: 2 is twice as fast, and 1 is no change.
#[derive(Clone, Debug)]
pub struct Change {
    /// Other cache sizes.
    pub caches: Vec<CacheChange>,
    /// Multiplies the memory's bandwidth.
    pub memory_bandwidth: f64,
    /// Divides the memory's latency.
    pub memory_latency: f64,
    /// Multiplies the network's bandwidth and divides its latency.
    pub network: f64,
    /// Multiplies the bandwidth of files.
    pub storage: f64,
}

impl Default for Change {
    fn default() -> Self {
        let caches = Vec::new();
        Self { caches, memory_bandwidth: 1.0, memory_latency: 1.0, network: 1.0, storage: 1.0 }
    }
}

/// The time on a changed machine.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Upgrade {
    /// The change, in words.
    pub change: String,
    /// The estimate with it.
    pub seconds: f64,
    /// The estimate without it, over that.
    pub speedup: f64,
}

/// The usual upgrades, one at a time. There are none for a model from timings alone.
pub fn upgrades(subject: Subject) -> Result<Vec<Upgrade>> {
    let Subject { model, machine, .. } = subject;
    if model.code.loops.is_empty() {
        return Ok(Vec::new());
    }
    let same = Change::default;
    let levels = machine.caches.iter().enumerate().flat_map(|(level, cache)| {
        let factors = if level + 1 == machine.caches.len() { &[2, 8][..] } else { &[2] };
        factors.iter().map(move |factor| {
            let size = Bytes(cache.size.0 * factor);
            let caches = vec![CacheChange::resize(level, size)];
            (format!("{} of {size}", Cache::name(level)), Change { caches, ..same() })
        })
    });
    let parts = breakdown(model, subject.at, machine)?.parts;
    let before: f64 = parts.iter().map(|part| part.seconds).sum();
    let matters =
        |name| parts.iter().any(|part| part.name == name && part.seconds > before / 100.0);
    let speeds = [
        ("twice the memory bandwidth", Change { memory_bandwidth: 2.0, ..same() }, true),
        ("half the memory latency", Change { memory_latency: 2.0, ..same() }, true),
        ("a network twice as fast", Change { network: 2.0, ..same() }, matters("communication")),
        ("storage twice as fast", Change { storage: 2.0, ..same() }, matters("I/O")),
    ];
    let speeds = speeds.into_iter().filter(|(.., applies)| *applies);
    let upgrade = |(words, change): (String, Change)| {
        let speedup = what_if(subject, &change)?;
        Ok(Upgrade { change: words, seconds: before / speedup, speedup })
    };
    levels.chain(speeds.map(|(words, change, _)| (words.to_owned(), change))).map(upgrade).collect()
}

/// How many times faster the run is on the changed machine.
pub fn what_if(subject: Subject, change: &Change) -> Result<f64> {
    if subject.model.code.loops.is_empty() {
        return Err(Error::new(
            "a model from timings alone does not know what its time depends on",
            "make the model from a profile, with `ecost profile` and `ecost fit`",
        ));
    }
    let seconds = |machine| Subject { machine, ..subject }.predict();
    let changed = change.applied_to(subject.machine)?;
    Ok(seconds(subject.machine)?.seconds.estimate / seconds(&changed)?.seconds.estimate)
}

impl Change {
    fn applied_to(&self, machine: &Machine) -> Result<Machine> {
        let factors = [self.memory_bandwidth, self.memory_latency, self.network, self.storage];
        if let Some(factor) = factors.iter().find(|factor| !(0.01..=100.0).contains(*factor)) {
            let cause = format!("a speed cannot change by a factor of {factor}");
            return Err(Error::new(cause, "give a factor from 0.01 to 100; 2 is twice as fast"));
        }
        let mut machine = machine.clone();
        machine.memory.bandwidth.0 *= self.memory_bandwidth;
        machine.memory.total_bandwidth.iter_mut().for_each(|all| all.0 *= self.memory_bandwidth);
        machine.memory.latency.0 /= self.memory_latency;
        machine.network.bandwidth.0 *= self.network;
        machine.network.latency.0 /= self.network;
        machine.system.read_bandwidth.0 *= self.storage;
        machine.system.write_bandwidth.0 *= self.storage;
        let cached = machine.caches.last().map_or(0, |last| last.size.0 / 4);
        if let Some(curves) = &mut machine.curves {
            let last_cached =
                curves.working_set.partition_point(|size| size.0 <= cached).max(1) - 1;
            speed_up(&mut curves.sequential_ns[last_cached..], self.memory_bandwidth);
            for curve in
                [&mut curves.strided_ns, &mut curves.irregular_ns, &mut curves.dependent_ns]
            {
                speed_up(&mut curve[last_cached..], self.memory_latency);
            }
        }
        machine.with_caches(&self.caches)
    }
}

/// Divides the cost at the far end of a measured curve, which memory serves, by `factor`. The near
/// end is the LLC's, and stays; memory gets no faster than that.
fn speed_up(curve: &mut [f64], factor: f64) {
    let (near, far) = (curve[0], curve[curve.len() - 1]);
    if far > near && factor != 1.0 {
        let shrink = ((far / factor - near) / (far - near)).max(0.0);
        curve.iter_mut().for_each(|cost| *cost = near + (*cost - near) * shrink);
    }
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::{at, machine, traced};
    use super::*;
    use ecost_model::{Elsewhere, Model};
    use ecost_units::Seconds;

    fn speedups(model: &Model, n: f64) -> Vec<(String, f64)> {
        let all = upgrades(Subject { model, at: &at(n), machine: &machine() }).unwrap();
        all.into_iter().filter(|u| u.speedup > 1.02).map(|u| (u.change, u.speedup)).collect()
    }

    #[test]
    fn only_what_a_stream_waits_for_helps_it() {
        let helpful = |n| speedups(&traced(), n).into_iter().map(|u| u.0).collect::<Vec<_>>();
        // 128 MB fit in the largest L3, 80 GB in none, and 20 kB in L1.
        assert_eq!(helpful(4001.0), ["L3 of 256 MiB", "twice the memory bandwidth"]);
        assert_eq!(helpful(100_001.0), ["twice the memory bandwidth"]);
        assert_eq!(helpful(50.0), [""; 0]);
    }

    #[test]
    fn a_run_timed_on_the_machine_does_not_hide_the_gain() {
        let run = Elsewhere { machine: machine(), at: at(4001.0), seconds: Seconds(9.0) };
        let timed_there = Model { elsewhere: vec![run], ..traced() };
        let [with, without] = [timed_there, traced()].map(|model| speedups(&model, 4001.0)[0].1);
        assert!((with / without - 1.0).abs() < 1e-9, "{with} against {without}");
    }

    #[test]
    fn a_measured_curve_keeps_its_cached_end() {
        let mut curve = [2.0, 6.0, 10.0];
        speed_up(&mut curve, 2.0);
        assert_eq!(curve, [2.0, 3.5, 5.0]);
        speed_up(&mut curve, 100.0);
        assert_eq!(curve, [2.0; 3]);
    }
}
