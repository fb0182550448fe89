//! Whether the reports cover the whole run.

use ecost_units::{Error, Result};

use crate::engine::image::Life;

/// Warnings of what is missing, or an error if the first program's own report is.
pub(super) fn check(lives: &[&Life]) -> Result<Vec<String>> {
    let remedy = "check that the temporary folder has room, and that the program is not killed";
    match lives.first() {
        None => return Err(Error::new("the engine did not start", "run `ecost doctor`")),
        Some(first) if !first.is_complete => {
            return Err(Error::new(format!("`{}` ended without a report", first.name), remedy));
        }
        Some(_) if lives.iter().all(|life| life.is_launcher) => {
            let cause = "every rank was started elsewhere, or by a daemon";
            return Err(Error::new(cause, "start the ranks on this machine, with mpirun"));
        }
        Some(_) => {}
    }
    let mut warnings = Vec::new();
    let mut warn = |is_affected: fn(&Life) -> bool, what: &str| {
        let affected = lives.iter().filter(|life| !life.is_launcher && is_affected(life));
        let mut names: Vec<_> = affected.map(|life| format!("`{}`", life.name)).collect();
        names.sort_unstable();
        names.dedup();
        if !names.is_empty() {
            warnings.push(format!("the profile is incomplete: {} {what}", names.join(", ")));
        }
    };
    warn(|life| !life.is_complete, "was killed, or was still running at the end");
    warn(|life| life.lost_threads, "called exec while other threads ran");
    warn(|life| life.overflowed, "has more code than can be instrumented");
    let expected = 1 + lives.iter().map(|life| life.execs).sum::<u64>();
    let followed = lives.iter().filter(|life| !life.is_forked).count() as u64;
    if followed < expected {
        warnings.push(format!(
            "the profile is incomplete: {} of the programs that were started could not be followed",
            expected - followed
        ));
    }
    Ok(warnings)
}
