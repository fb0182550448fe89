//! The checks behind the fuzz targets for this crate's parsers, which are private.

use ecost_record::Verdict;

use crate::agent::Role;
use crate::attempt::{Reply, Request};
use crate::batch::jobs::Batch;
use crate::batch::limits::{Limits, of_partition};
use crate::batch::slurm::{Slurm, client, site};
use crate::batch::{BatchSystem, Cluster, JobId, grid_engine, htcondor};
use crate::journal::Past;
use crate::json::json_line;
use crate::spool::{Line, Record};
use crate::transport::files::{Call, receive};

/// What `sbatch` prints, and what Slurm writes in a job's output.
pub fn sbatch(text: &str) {
    if let Some(JobId { number, .. }) = client::submitted(text) {
        assert!(!number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit()));
        assert_eq!(client::submitted(&format!("{text}\n1")), None);
    }
    if let Some((verdict, _)) = Slurm.intervention("FAILED", text) {
        assert_ne!(verdict, Verdict::Succeeded);
    }
}

/// A task's shell command.
pub fn shell(text: &str) {
    if let Some(script) = crate::shell::syntax::parse(text) {
        assert!(script.stages.iter().all(|stage| text.get(stage.clone()).is_some()));
        assert!(script.commands.iter().flat_map(|c| &c.words).all(|word| text.contains(word)));
    }
    let guarded = crate::shell::with_pipefail(&["sh".into(), "-c".into(), text.into()]);
    assert!(guarded.is_none() || text.contains('|'));
}

/// What `squeue` and `sacct` print about jobs.
pub fn squeue(text: &str) {
    for (id, job) in client::parse_queue(text) {
        assert!(text.contains(&format!("{id}|{}|{}|{}", job.state, job.reason, job.name)));
    }
    for (id, state) in client::parse_accounts(text) {
        assert!(!id.contains('.') && !state.contains(' '));
    }
}

/// What `sinfo` and `scontrol` print about nodes, and the limits that follow from it.
pub fn sinfo(text: &str) {
    assert!(site::parse_settings(text, "NodeName").keys().all(|name| text.contains(name)));
    assert!(site::parse_config(text).name.is_none_or(|name| text.contains(&name)));
    let nodes = site::parse_nodes(text);
    for node in nodes.iter().filter(|node| !node.partition.contains(',')) {
        let limits = Limits::of(&of_partition(&nodes, Some(&node.partition)).unwrap());
        assert!(limits.cores >= Some(node.cores) && limits.nodes >= Some(1));
        assert!(limits.seconds.is_none_or(|most| node.seconds.is_some_and(|own| own <= most)));
    }
}

/// What Grid Engine's `qstat` and `qacct` print about jobs.
pub fn grid_engine(text: &str) {
    for job in grid_engine::client::parse_queue(text).into_iter().flat_map(|it| it.into_values()) {
        assert!(text.contains(&job.name));
    }
    for state in grid_engine::client::parse_accounts(text, |_| Some(60.0)).values() {
        assert_ne!(grid_engine::GridEngine.state(state), crate::batch::JobState::Pending);
    }
}

/// HTCondor's ClassAds of jobs, its list of machines, and a job's log of events.
pub fn htcondor(text: &str) {
    assert!(htcondor::ads::parse(text).iter().flat_map(|it| it.keys()).all(|id| id.contains('.')));
    for node in htcondor::pool::parse_machines(text, None) {
        assert!(node.cores > 0 && text.contains(&node.name));
    }
    let book = htcondor::events::read(text, &Default::default(), true);
    for run in &book.runs {
        assert!(run.after >= 0.0 && run.outcome.usage.seconds >= 0.0);
        assert!(book.statuses.contains_key(&run.element));
    }
}

/// What the EC2 API answers. An id goes into an option of `ssh`, and a message to the terminal.
pub fn ec2(text: &str) {
    use crate::cloud::ec2::reply;
    for instance in reply::page(text).into_iter().flat_map(|page| page.instances) {
        assert!(!instance.id.is_empty() && !instance.id.contains([' ', '"', '%', '=']));
    }
    assert!(reply::error(text).is_none_or(|(_, message)| !message.contains(char::is_control)));
}

/// A journal, which a torn last line must not change.
pub fn journal(bytes: &[u8]) {
    let Ok(past) = Past::parse(bytes) else { return };
    assert!(past.finished.values().all(|id| past.attempts.contains_key(id)));
    assert!(past.open().count() + past.abandoned().count() <= past.attempts.len());
    let torn = Past::parse(&[bytes, b"{\"sess"].concat()).unwrap();
    assert_eq!((&torn.finished, torn.session), (&past.finished, past.session));
}

/// A supervisor's record, whose outcome must read back after any damage.
pub fn attempt(bytes: &[u8]) {
    let outcome = Record::parse(bytes).into_outcome();
    let appended = [bytes, b"\n", &json_line(&Line::Ended(outcome.clone()))].concat();
    assert_eq!(Record::parse(&appended).outcome, Some(outcome));
}

/// A saved job script, which must keep all the user's text in comments and its orders.
pub fn job_script(text: &str) {
    let Some(batch) = Batch::from_script(text) else { return };
    let script = batch.script(&Cluster::default(), None);
    assert_eq!(script.lines().filter(|line| !line.starts_with('#')).count(), 3);
    assert_eq!(Batch::from_script(&script).unwrap().orders, batch.orders);
}

/// What a controller and an agent send each other. None of it is carried out.
pub fn messages(bytes: &[u8]) {
    fn reads_back<T: serde::Serialize + serde::de::DeserializeOwned>(line: &[u8]) {
        if let Ok(message) = serde_json::from_slice::<T>(line) {
            serde_json::from_slice::<T>(&json_line(&message)).unwrap();
        }
    }
    for line in bytes.split(|byte| *byte == b'\n') {
        reads_back::<Role>(line);
        reads_back::<Request>(line);
        reads_back::<Reply>(line);
    }
    let mut rest = bytes;
    while let Ok((_, body)) = receive::<Call>(&mut rest) {
        assert!(body.len() + rest.len() < bytes.len());
    }
}
