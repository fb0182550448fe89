//! Submitting a batch exactly once, whoever is killed meanwhile.
//!
//! The script is saved first. `sbatch` writes the job's number to a file itself and holds the
//! submission lock, so it finishes the job even as an orphan. If the number is still missing,
//! the job is looked up by its unique name.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::process::Stdio;

use super::batch::{Batch, Shape};
use super::{Cluster, client};
use crate::attempt::AttemptId;
use crate::lock::Lock;

pub(crate) enum Submission {
    Taken(String),
    /// Every order has been withdrawn, or has run.
    Needless,
    Refused(String),
    /// Slurm may or may not have it; ask again.
    Unsure(String),
}

impl Cluster {
    /// The folder of scripts, job numbers and Slurm's own messages.
    pub(crate) fn jobs(&self) -> PathBuf {
        self.place.spool.join("jobs")
    }

    fn file(&self, batch: &Batch, extension: &str) -> PathBuf {
        self.jobs().join(format!("{}.{extension}", batch.id()))
    }

    /// Waits for any submission in progress, and holds off others.
    pub(super) fn lock(&self) -> io::Result<Lock> {
        Lock::wait_for(&self.jobs().join("held"))
    }

    /// The saved batches that hold any of these sorted attempts, parents first.
    pub(super) fn batches_of(&self, ids: &[AttemptId]) -> Vec<Batch> {
        let listing = fs::read_dir(self.jobs()).into_iter().filter(|_| !ids.is_empty());
        let paths = listing.flatten().flatten().map(|entry| entry.path());
        let scripts =
            paths.filter(|path| path.extension().is_some_and(|extension| extension == "sh"));
        let batches =
            scripts.filter_map(|path| Batch::from_script(&fs::read_to_string(path).ok()?));
        let mut wanted: Vec<Batch> = batches
            .filter(|batch| batch.orders.iter().any(|order| ids.binary_search(&order.id).is_ok()))
            .collect();
        wanted.sort_by_key(Batch::id);
        wanted
    }

    /// The number of a batch's job, if Slurm has taken it.
    pub(super) fn number_of(&self, batch: &Batch) -> io::Result<Option<String>> {
        let printed = fs::read(self.file(batch, "number")).unwrap_or_default();
        if let Some(number) = client::submitted_number(&String::from_utf8_lossy(&printed)) {
            return Ok(Some(number));
        }
        let name = batch.name(&self.run);
        let found = client::queue()?.into_iter().find(|(_, job)| job.name == name);
        Ok(found.and_then(|(id, _)| Some(id.split('_').next()?.to_owned())))
    }

    /// The call of `sbatch`, but for the script. Paths go here, where they need no quoting.
    pub(crate) fn sbatch_arguments(&self, batch: &Batch) -> Vec<String> {
        let element = if batch.shape == Shape::Array { "%a" } else { "0" };
        let output = match batch.orders[0].unlogged {
            true => client::output_pattern(&self.place.root, "slurm-%j.out"),
            false => client::output_pattern(&self.jobs(), &format!("{}.{element}.out", batch.id())),
        };
        let own = ["--parsable".to_owned(), "--chdir=/".to_owned(), format!("--output={output}")];
        self.slurm.args.iter().cloned().chain(own).collect()
    }

    /// Submits a batch, unless it was `asked` for before and Slurm has it.
    pub(crate) fn submit(
        &self,
        batch: &Batch,
        dependency: Option<&str>,
        asked: bool,
    ) -> Submission {
        let attempt = || -> io::Result<Submission> {
            let mut lock = self.lock()?;
            match asked.then(|| self.number_of(batch)) {
                Some(Ok(Some(number))) => return Ok(Submission::Taken(number)),
                Some(Err(error)) => return Ok(Submission::Unsure(error.to_string())),
                _ if batch
                    .orders
                    .iter()
                    .all(|order| self.place.read(order.id) != Default::default()) =>
                {
                    return Ok(Submission::Needless);
                }
                _ => fs::write(self.file(batch, "sh"), batch.script(self, dependency))?,
            }
            // `sbatch` starts only when it holds the lock too.
            let mut sbatch = client::command("sh");
            sbatch.args(["-c", r#"read -r go && exec sbatch "$@""#, "sh"]);
            sbatch.args(self.sbatch_arguments(batch)).arg(self.file(batch, "sh"));
            let mut child = sbatch
                .stdin(Stdio::piped())
                .stdout(File::create(self.file(batch, "number"))?)
                .stderr(Stdio::piped())
                .spawn()?;
            lock.share_with(child.id())?;
            child.stdin.take().map(|mut go| io::Write::write_all(&mut go, b"\n")).transpose()?;
            let ran = child.wait_with_output()?;
            let complaint = String::from_utf8_lossy(&ran.stderr).trim().to_owned();
            Ok(match ran.status.code() {
                Some(0) => match self.number_of(batch) {
                    Ok(Some(number)) => Submission::Taken(number),
                    Ok(None) => Submission::Refused(
                        "sbatch gave no job number, and the queue does not list the job".into(),
                    ),
                    Err(error) => Submission::Unsure(error.to_string()),
                },
                // A number in a notice must not be taken for that of a job that was never made.
                code => {
                    fs::remove_file(self.file(batch, "number"))?;
                    if code.is_none() || client::is_passing(&complaint) {
                        Submission::Unsure(complaint)
                    } else {
                        Submission::Refused(complaint)
                    }
                }
            })
        };
        attempt().unwrap_or_else(|error| {
            Submission::Refused(format!("cannot save the script or run sbatch: {error}"))
        })
    }
}
