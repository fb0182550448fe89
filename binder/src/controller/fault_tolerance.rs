//! Tasks that outlive the loss of a rank, on Open MPI's User-Level Fault Mitigation.

use std::collections::HashSet;

use ecost_units::{Error, Result};

use super::Controller;
use super::orders::launches_itself;
use crate::connection::host::Host;
use crate::connection::staging::job_for_building;
use crate::spool::MARK;
use crate::supervisor::ranks::WRAPPER;
use crate::work::Assignment;

/// Prints `FIT`, `MISSING`, or the `mpirun` that lacks fault tolerance. An Open MPI 5 that was built
/// without it still takes the option.
const PROBE: &str = r#"m=$(command -v mpirun) || { echo "ecost: missing"; exit; }
"$m" --with-ft ulfm --version >/dev/null 2>&1 &&
! "${m%/*}/ompi_info" --parsable 2>/dev/null | grep -q '^options:ft_mpi_support:"\?no' && m=fit
echo "ecost: $m""#;
const FIT: &str = "fit";
const MISSING: &str = "missing";

/// What goes between `mpirun` with its usual options and the command.
pub(super) fn launcher_words() -> impl Iterator<Item = String> {
    ["--with-ft", "ulfm", "-x", MARK].into_iter().chain(WRAPPER).map(String::from)
}

/// `MPI_Finalize` ends with a PMIx fence, which now and then waits for ever for a dead rank. With
/// fault tolerance the survivors have waited for each other before it, so it is left out.
pub(super) fn variables() -> [(String, String); 1] {
    [("OMPI_MCA_async_mpi_finalize".into(), "1".into())]
}

impl Controller<'_> {
    /// Refuses a fault-tolerant task that could not be started as one. It comes before the builds,
    /// which would fail less clearly.
    pub(super) fn check_fault_tolerance(&self, assignments: &[Assignment]) -> Result<()> {
        let mut asked = HashSet::new();
        for assignment in assignments {
            if !self.fsm.tasks[assignment.task].fault_tolerant {
                continue;
            }
            let label = self.fsm.label(assignment);
            if launches_itself(&assignment.command) {
                return Err(Error::new(
                    "it is `fault_tolerant`, but its command starts the ranks itself",
                    "give the command of one rank, and ecost adds `mpirun`",
                )
                .context(label));
            }
            // Only these decide which MPI it finds. The others may be secrets.
            let env = self.fsm.tasks[assignment.task].env.iter();
            let paths = env.filter(|(name, _)| name.ends_with("PATH") || name.ends_with("_PREFIX"));
            let mut probe = vec!["env".to_owned()];
            probe.extend(paths.map(|(name, value)| format!("{name}={value}")));
            probe.extend(["sh", "-c", PROBE].map(String::from));
            let endpoint = &self.settings.sites[assignment.sites[0]].endpoint;
            if asked.insert((endpoint, probe.clone())) {
                check_mpi(&self.connections[endpoint].host, &probe)
                    .map_err(|error| error.context(label))?;
            }
        }
        Ok(())
    }
}

/// A cluster's login node is asked first, which spares a wait in the queue.
fn check_mpi(host: &Host, probe: &[String]) -> Result<()> {
    let mut store = host.store();
    let mut ask = |words: &[String]| {
        let unanswered = |why: String| {
            Error::new(format!("cannot look for its MPI: {}", why.trim()), "check the resource")
        };
        let ran = store.run(words, &[]).map_err(|error| unanswered(error.to_string()))?;
        let answer = ran.stdout.lines().find_map(|line| line.strip_prefix("ecost: "));
        answer.map(String::from).ok_or_else(|| unanswered(ran.stderr.clone()))
    };
    let mut answer = ask(probe)?;
    if let Some((queue, job)) = job_for_building(host).filter(|_| answer == MISSING) {
        answer = ask(&[&queue.launcher(job, &host.program.to_string_lossy()), probe].concat())?;
    }
    let cause = match answer.as_str() {
        FIT => return Ok(()),
        MISSING => "there is no `mpirun` there".to_owned(),
        path => format!("`{path}` has no fault tolerance"),
    };
    Err(Error::new(
        format!("it is `fault_tolerant`, but {cause}"),
        "put Open MPI 5 or later first on the PATH there, or in the task's `env`",
    ))
}
