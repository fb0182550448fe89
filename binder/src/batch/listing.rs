//! The user's jobs in the queue, asked of the controller at most once in ten seconds.
//!
//! The last answer is kept in a file, which the agents of all partitions share.

use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use ecost_os::lock::host_name;
use serde::{Deserialize, Serialize};

use super::{Cluster, Listed};
use crate::attempt::now;
use crate::json::json_line;
use crate::stamp::digest;

/// The fewest seconds between two listings.
pub(super) const BETWEEN_CALLS: f64 = 10.0;

#[derive(Serialize, Deserialize)]
pub(super) struct Listing {
    /// When it was asked for. It knows nothing of later jobs.
    pub asked: f64,
    pub answered: f64,
    /// The jobs by id, or why the system did not answer.
    pub jobs: Result<HashMap<String, Listed>, String>,
}

impl Cluster {
    /// The queue of the cluster of this name, or of the default one.
    pub(super) fn listing(&self, cluster: Option<&str>) -> Listing {
        let _lock = self.lock();
        // Hosts that share the folder do not share a clock.
        let path = self.place.jobs().join(format!("queue-{}", digest(&(cluster, host_name()))));
        let kept = serde_json::from_slice::<Listing>(&fs::read(&path).unwrap_or_default());
        let is_fresh = |kept: &Listing| (0.0..BETWEEN_CALLS).contains(&(now() - kept.answered));
        kept.ok().filter(is_fresh).unwrap_or_else(|| {
            let (asked, jobs) = (now(), self.system().list(cluster));
            let listing = Listing { asked, answered: now(), jobs };
            // Without the file, each agent still keeps its own pace.
            let file =
                fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(&path);
            let _ = file.and_then(|mut file| file.write_all(json_line(&listing).as_ref()));
            listing
        })
    }
}
