//! Steps that run side by side, as after `srun … &`, hold their memory at the same time.

/// sacct gives times in whole seconds.
const ROUNDING: f64 = 1.0;

/// The steps that `srun` started in one job, which sacct lists in the order of their starts.
#[derive(Clone, Copy, Default)]
pub(super) struct Overlap {
    count: u32,
    /// The time that they certainly took, added up.
    seconds: f64,
    latest_end: f64,
    /// Whether one started before another had ended.
    is_seen: bool,
    all_bytes: u64,
    most_bytes: u64,
    fewest_cpus: Option<u32>,
}

impl Overlap {
    pub(super) fn add(&mut self, start: Option<f64>, seconds: f64, bytes: u64, cpus: u32) {
        self.count += 1;
        self.seconds += (seconds - ROUNDING).max(0.0);
        if let Some(start) = start {
            self.is_seen |= start + ROUNDING < self.latest_end;
            self.latest_end = self.latest_end.max(start + seconds);
        }
        self.all_bytes = self.all_bytes.saturating_add(bytes);
        self.most_bytes = self.most_bytes.max(bytes);
        self.fewest_cpus = Some(self.fewest_cpus.map_or(cpus, |fewest| fewest.min(cpus)));
    }

    /// The most that they can have held at once, in a job of so many `seconds` and `cpus`.
    pub(super) fn peak(&self, seconds: f64, cpus: Option<u32>) -> u64 {
        if !self.is_seen && self.seconds <= seconds {
            return self.most_bytes;
        }
        // With --overlap, steps share CPUs, and then their times tell how many ran at once.
        let room = cpus.zip(self.fewest_cpus).map_or(self.count, |(all, each)| all / each);
        let at_once = room.max((self.seconds / seconds.max(ROUNDING)).ceil() as u32).max(2);
        self.all_bytes.min(self.most_bytes.saturating_mul(at_once.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The peak of steps of 8 bytes, one CPU and 100 s each, in a job on four CPUs.
    fn peak(starts: &[Option<f64>], job_seconds: f64) -> u64 {
        let mut steps = Overlap::default();
        starts.iter().for_each(|start| steps.add(*start, 100.0, 8, 1));
        steps.peak(job_seconds, Some(4))
    }

    #[test]
    fn only_steps_that_ran_at_once_add_up() {
        assert_eq!(peak(&[None; 4], 100.0), 32);
        assert_eq!(peak(&[None; 12], 300.0), 32);
        assert_eq!(peak(&[None; 4], 398.0), 8);
        assert_eq!(peak(&[Some(5.0), Some(6.0)], 1000.0), 16);
        assert_eq!(peak(&[Some(5.0), Some(104.0)], 1000.0), 8);
    }
}
