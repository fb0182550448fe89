//! A user's script as a job of Grid Engine: what it sees, how it has ended, and what follows it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use ecost_jobscript::{Directive, FOLLOW_UP, JobScript};
use ecost_record::Verdict;
use ecost_units::Result;

use super::script::qsub;
use super::{GridEngine, IN_JOB};
use crate::attempt::Outcome;
use crate::batch::submitter::{Evidence, Inside, ScriptJob, Supervised, is_unanswered};
use crate::batch::{BatchSystem, JobId, JobState};
use crate::shell::{self, quote_in_script as quote};
use crate::supervisor::between_samples;

/// The variables that describe a whole array.
const ARRAY: [&str; 3] = ["SGE_TASK_FIRST", "SGE_TASK_LAST", "SGE_TASK_STEPSIZE"];
/// How long accounting may take, which by default is written every 15 s, and how often it is asked.
const PATIENCE: (Duration, Duration) = (Duration::from_secs(90), Duration::from_secs(3));

/// The options of these names, as arguments.
fn arguments(script: &JobScript, names: &[&str]) -> Vec<String> {
    let options = script.directives().iter().filter(|it| names.contains(&it.name.as_str()));
    options.flat_map(|it| [format!("-{}", it.name)].into_iter().chain(it.value.clone())).collect()
}

impl Supervised for GridEngine {
    fn inside(&self) -> Option<Inside> {
        std::env::var_os(IN_JOB)?;
        let number = |name| std::env::var(name).ok()?.parse::<u32>().ok();
        let (own, element, nodes) =
            (number("JOB_ID")?, number("SGE_TASK_ID"), number("NHOSTS").unwrap_or(1).max(1));
        Some(Inside {
            id: element.map_or(own.to_string(), |index| format!("{own}.{index}")),
            number: own.into(),
            element,
            restarts: number("RESTARTED").unwrap_or(0).into(),
            nodes,
            cores: number("NSLOTS").unwrap_or(1).div_ceil(nodes),
            bytes: self.allocation(false).and_then(|job| job.address_space()),
            ..Inside::with_array(ARRAY.map(String::from))
        })
    }

    fn siblings(&self, job: &Inside) -> usize {
        match ARRAY.map(|name| job.array.get(name)?.parse::<usize>().ok()) {
            [Some(first), Some(last), Some(step @ 1..)] => last.saturating_sub(first) / step + 1,
            _ => 1,
        }
    }

    /// A queue heeds either the first line or `-S`, and `#!/bin/sh` often stands above `-S /bin/bash`.
    fn interpreter(&self, script: &JobScript) -> Option<Vec<String>> {
        let named = script.option("S").map(|option| vec![option.text().to_owned()]);
        let own =
            script.interpreter().filter(|words| named.is_none() || !words[0].ends_with("/sh"));
        own.or(named).or_else(|| Some(vec![shell::for_jobs().into()]))
    }

    fn holding_options(&self) -> &'static [&'static str] {
        &["hold_jid", "hold_jid_ad", "a", "h"]
    }

    fn signals_process_group(&self) -> bool {
        true
    }

    /// It starts however the job has ended: Grid Engine has no other kind of dependency.
    fn queue_follow_up(&self, job: &ScriptJob<'_>, id: &JobId) -> Result<Option<JobId>, String> {
        let export = |(name, value): (&String, &Option<String>)| {
            Some(format!("export {name}={}\n", quote(value.as_ref()?)))
        };
        let output = quote(&job.folder.join("follow-up.out").to_string_lossy());
        let head = format!("exec >>{output} 2>&1\n")
            + &String::from_iter(job.variables.iter().filter_map(export));
        let batch = job.write("follow-up.sh", &head, &job.supervisor("--follow-up"));
        let (batch, mut why) = (batch.map_err(|error| error.cause().to_owned())?, String::new());
        let seconds = job.limits.seconds.unwrap_or(f64::MAX).min(300.0);
        let own = format!(
            "-N {FOLLOW_UP}-{0} -hold_jid {0} -l h_rt={seconds} -S /bin/sh -wd / -o /dev/null -j y -b n -sync n -m n -r y",
            id.number
        );
        // It has the variables that a retry takes from its submission, and asks for as little as the site lets it.
        for further in [&[][..], &["q"], &["q", "l", "pe"]] {
            let mut command = job.command("qsub");
            let carried = arguments(&job.script, &[&["P", "A", "V", "v"][..], further].concat());
            let words =
                carried.chunk_by(|_, next| !next.starts_with('-')).flat_map(
                    |option| match option {
                        [name, value] if name == "-pe" => {
                            vec!["-pe", value.split(' ').next().unwrap_or(value), "1"]
                        }
                        _ => option.iter().map(String::as_str).collect(),
                    },
                );
            match qsub(command.args(words).args(own.split(' ')).arg(&batch)) {
                Ok((own, _)) => return Ok(own),
                Err(error) if is_unanswered(&error) => return Err(error.cause().to_owned()),
                Err(error) => why = error.cause().to_owned(),
            }
        }
        Err(why)
    }

    fn last_states(&self, id: &JobId, killed: &[&Inside]) -> HashMap<String, String> {
        let (since, mut states) = (Instant::now(), HashMap::new());
        while !killed.is_empty() {
            states = self.accounted(None, std::slice::from_ref(&id.number));
            if killed.iter().all(|job| states.contains_key(&job.id)) || since.elapsed() > PATIENCE.0
            {
                break;
            }
            std::thread::sleep(PATIENCE.1);
        }
        states
    }

    fn judge(
        &self,
        Evidence { outcome, was_killed, order, inside, state }: Evidence<'_>,
    ) -> Outcome {
        let (seconds, is_limited) =
            (outcome.usage.seconds, inside.is_some_and(|job| job.bytes.is_some()));
        let is_late =
            order.grant.seconds.is_some_and(|limit| seconds + between_samples(seconds) >= limit);
        let tells_of_memory = |job: &Inside| {
            job.output
                .as_ref()
                .is_some_and(|path| crate::logs::tells_of_failed_allocation(path, job.output_bytes))
        };
        match self.intervention(state, "") {
            // Its own reason says what became of its checkpoint.
            _ if outcome.succeeded() || outcome.verdict == Verdict::OutOfTime => outcome,
            Some((verdict @ (Verdict::OutOfTime | Verdict::OutOfMemory), reason)) => {
                outcome.judged(verdict, reason)
            }
            // Accounting does not record a `qdel`, which is a kill for no limit.
            _ if was_killed && self.state(state) == JobState::Failed => {
                outcome.judged(Verdict::Cancelled, "it was deleted")
            }
            _ if was_killed && state.is_empty() && is_late => {
                outcome.judged(Verdict::OutOfTime, "it was stopped at its time limit")
            }
            _ if outcome.verdict == Verdict::Failed
                && is_limited
                && inside.is_some_and(tells_of_memory) =>
            {
                outcome.judged(Verdict::OutOfMemory, "it ran out of address space for its memory")
            }
            _ => outcome,
        }
    }

    /// An array is one range with a step.
    fn fit_in_array(&self, elements: &[u32]) -> usize {
        let steps: Vec<u32> = elements.windows(2).map(|pair| pair[1] - pair[0]).collect();
        1 + steps.iter().take_while(|step| **step == steps[0]).count()
    }

    fn repeated(
        &self,
        script: &JobScript,
        _: &JobId,
        elements: &[u32],
    ) -> Result<(JobScript, Vec<String>)> {
        let range = elements.first().zip(elements.last()).map(|(first, last)| {
            let step = elements.get(1).map_or(1, |second| second - first);
            Directive::new("t", format!("{first}-{last}:{step}"))
        });
        let script = script.without(self.holding_options())?.without(&["now"])?;
        Ok((script.with_options(range.as_slice())?, Vec::new()))
    }

    fn obstacle(&self, id: &JobId) -> Option<String> {
        self.diagnose(&id.number)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_elements_are_repeated_as_ranges_that_hold_them_and_no_other(
            elements in prop::collection::btree_set(1..40u32, 1..20)
        ) {
            let script = JobScript::parse("#$ -t 1-40 -hold_jid 7\nrun\n").unwrap();
            let (elements, mut repeated) = (Vec::from_iter(elements), Vec::new());
            while repeated.len() < elements.len() {
                let rest = &elements[repeated.len()..];
                let id = JobId { number: "8".into(), cluster: None };
                let (script, _) = GridEngine.repeated(&script, &id, &rest[..GridEngine.fit_in_array(rest)]).unwrap();
                prop_assert!(script.option("hold_jid").is_none());
                let range = script.option("t").unwrap().text().split(['-', ':']);
                let [first, last, step] = range.map(|it| it.parse::<u32>().unwrap()).collect::<Vec<_>>()[..] else { panic!() };
                repeated.extend((first..=last).step_by(step as usize));
            }
            prop_assert_eq!(repeated, elements);
        }
    }
}
