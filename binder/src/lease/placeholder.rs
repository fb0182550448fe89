//! Attempts that hold a place without working: a gang's at its barrier, and a slot's pilot jobs.

use std::collections::BTreeSet;
use std::io::{BufRead, Write};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use ecost_units::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::agent::Role;
use crate::attempt::{AttemptId, Reply, Report, Request, Variables};
use crate::batch::Cluster;
use crate::connection::host::{Home, Host};
use crate::json::json_line;
use crate::spool::Place;
use crate::transport::Access;
use crate::transport::link::Link;
use crate::work::Endpoint;

/// How long an agent has to report on them all. It may need two listings of a queue.
const PATIENCE: Duration = Duration::from_secs(30);

/// Those at one endpoint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Placeholders {
    access: Access,
    place: Place,
    cluster: Option<Cluster>,
    attempts: Vec<AttemptId>,
}

/// What becomes of placeholders that nobody looks after.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Fate {
    Cancelled,
    /// Their barrier was being opened, so some may be at work, and the rest must join them.
    Started(Variables),
    /// A pilot job ends with the last task that runs in it.
    Drained,
}

impl Placeholders {
    pub(crate) fn on(host: &Host, attempts: Vec<AttemptId>) -> Self {
        let (access, place) = (host.endpoint.access.clone(), host.place.clone());
        Self { access, place, cluster: host.cluster.clone(), attempts }
    }

    /// Has an agent see to them. An order that is still on its way then finds itself withdrawn.
    pub(super) fn release(&self, fate: &Fate, home: &Home) -> Result<()> {
        let failed = |why: String| Error::new(why, "run `ecost cancel` once its host answers");
        let mut host =
            Host::unconnected(home, &Endpoint { access: self.access.clone(), queue: None });
        host.log_in(home)?;
        let role = self.cluster.clone().map_or(Role::Direct(self.place.clone()), Role::Batch);
        let Link { mut input, output, process: _agent } =
            host.dialer.dial(&role).map_err(|refusal| failed(refusal.said))?;
        let ids = self.attempts.clone();
        let requests = match fate {
            Fate::Cancelled => vec![Request::Cancel(ids)],
            Fate::Started(peers) => {
                vec![Request::Open(ids.clone(), peers.clone()), Request::Adopt(ids)]
            }
            Fate::Drained => vec![Request::Drain(ids)],
        };
        let lines: Vec<u8> = requests.iter().flat_map(json_line).collect();
        input.write_all(&lines).map_err(|error| failed(error.to_string()))?;
        let (sender, replies) = mpsc::channel();
        std::thread::spawn(move || {
            let read = |line: std::io::Result<Vec<u8>>| serde_json::from_slice(&line.ok()?).ok();
            output.split(b'\n').map_while(read).try_for_each(|reply: Reply| sender.send(reply).ok())
        });
        let (mut awaited, since) = (BTreeSet::from_iter(&self.attempts), Instant::now());
        while !awaited.is_empty() {
            match replies.recv_timeout(PATIENCE.saturating_sub(since.elapsed())) {
                Ok(Reply::About(id, Report::Ended(_))) => awaited.remove(&id),
                Ok(Reply::About(id, Report::Running { .. })) if *fate != Fate::Cancelled => {
                    awaited.remove(&id)
                }
                Ok(_) => continue,
                Err(_) => return Err(failed("its back end has not answered".into())),
            };
        }
        Ok(())
    }
}
