//! How each rank of a fault-tolerant task ended.
//!
//! `mpirun --with-ft` cannot be asked: it exits with 0 when every rank was killed, and when it has
//! killed them itself for a lost node. So a shell around each rank leaves an empty file,
//! `RANK.STATUS`, in a folder of the attempt.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{fs, io};

use ecost_record::Verdict;

use crate::attempt::Order;
use crate::spool::Place;

/// The words before each rank's command. The other ranks hear only of a death by a signal, and
/// would wait for ever for one that exited with an error.
pub(crate) const WRAPPER: [&str; 4] = [
    "sh",
    "-c",
    r#""$@"; s=$?; true >"${ECOST_RECORD%record}ranks/$OMPI_COMM_WORLD_RANK.$s" || exit 1; test $s = 0 || kill -9 $$"#,
    "rank",
];
const KILLED: i32 = 128 + libc::SIGKILL;
/// The statuses of a rank that was ended from outside. Any other but 0 is the program's own fault.
const FROM_OUTSIDE: [i32; 2] = [KILLED, 128 + libc::SIGTERM];
const MOST_NAMED: usize = 8;

pub(super) fn folder(place: &Place, order: &Order) -> Option<PathBuf> {
    order.fault_tolerant.then(|| place.file(order.id, "ranks"))
}

pub(super) fn prepare(place: &Place, order: &Order) -> io::Result<()> {
    folder(place, order).map_or(Ok(()), fs::create_dir_all)
}

/// The ranks of an attempt. One that is not fault-tolerant has none.
#[derive(Default)]
pub(super) struct Ranks {
    count: u32,
    spans_nodes: bool,
    /// The status of each that has left one.
    statuses: BTreeMap<u32, i32>,
}

impl Ranks {
    pub(super) fn read(place: &Place, order: &Order) -> Self {
        let Some(folder) = folder(place, order) else { return Self::default() };
        let status = |entry: fs::DirEntry| {
            let name = entry.file_name();
            let (rank, status) = name.to_str()?.split_once('.')?;
            rank.parse().ok().zip(status.parse().ok())
        };
        Self {
            count: order.grant.cores.saturating_mul(order.grant.nodes),
            spans_nodes: order.grant.nodes > 1,
            statuses: fs::read_dir(folder)
                .into_iter()
                .flatten()
                .flatten()
                .filter_map(status)
                .collect(),
        }
    }

    /// The first rank that failed by itself, and its status.
    pub(super) fn failure(&self) -> Option<(u32, i32)> {
        let mut all = self.statuses.iter().map(|(rank, status)| (*rank, *status));
        all.find(|(_, status)| *status != 0 && !FROM_OUTSIDE.contains(status))
    }

    /// Those that are known to have been killed.
    pub(super) fn killed(&self) -> Vec<u32> {
        let killed = self.statuses.iter().filter(|(_, status)| FROM_OUTSIDE.contains(status));
        killed.map(|(rank, _)| *rank).collect()
    }

    /// Those that did not finish.
    pub(super) fn lost(&self) -> Vec<u32> {
        (0..self.count).filter(|rank| self.statuses.get(rank) != Some(&0)).collect()
    }

    /// Why the attempt has not succeeded, though `mpirun` may say so, and the status for that.
    /// `explain` puts a status in words.
    pub(super) fn objection(
        &self,
        launcher: Option<i32>,
        explain: impl Fn(i32) -> String,
    ) -> Option<(Verdict, String, i32)> {
        if let Some((rank, status)) = self.failure() {
            let mut reason = format!("rank {rank} failed: {}", explain(status));
            if !self.killed().is_empty() {
                reason += &format!(", after the loss of {}", named(&self.killed()));
            }
            return Some((Verdict::Failed, reason, status));
        }
        let (verdict, reason) = match () {
            () if self.count == 0 || launcher != Some(0) => return None,
            // Those that finished need not have been the ones that write the results.
            () if self.spans_nodes && self.statuses.len() < self.count as usize => {
                (Verdict::Lost, "a node was lost, and mpirun ended the ranks on the others")
            }
            () if self.lost().len() == self.count as usize => {
                (Verdict::Failed, "all its ranks were killed")
            }
            () => return None,
        };
        Some((verdict, reason.to_owned(), KILLED))
    }
}

/// As in `rank 2`, or `ranks 0, 3`.
pub(crate) fn named(ranks: &[u32]) -> String {
    let first = Vec::from_iter(ranks.iter().take(MOST_NAMED).map(u32::to_string)).join(", ");
    match ranks.len() {
        1 => format!("rank {first}"),
        ..=MOST_NAMED => format!("ranks {first}"),
        count => format!("ranks {first} and {} more", count - MOST_NAMED),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn ranks(statuses: &[Option<i32>], spans_nodes: bool) -> Ranks {
        let known = (0..).zip(statuses).filter_map(|(rank, status)| Some((rank, (*status)?)));
        Ranks { count: statuses.len() as u32, spans_nodes, statuses: known.collect() }
    }

    #[test]
    fn a_kill_is_a_loss_and_a_crash_is_a_failure() {
        let (failed, lost) = (Some(Verdict::Failed), Some(Verdict::Lost));
        for (statuses, spans_nodes, verdict) in [
            (&[][..], false, None),
            (&[Some(137), Some(0), Some(143)], true, None),
            (&[None, Some(0)], false, None),
            (&[None, Some(0)], true, lost),
            (&[None, None], true, lost),
            (&[Some(137), Some(137)], true, failed),
            (&[Some(137), None], false, failed),
            (&[Some(139), Some(0)], false, failed),
            (&[None, Some(1)], true, failed),
        ] {
            let objection = ranks(statuses, spans_nodes).objection(Some(0), |_| String::new());
            assert_eq!(objection.map(|(verdict, ..)| verdict), verdict, "{statuses:?}");
        }
    }

    proptest! {
        #[test]
        fn success_takes_a_survivor_and_no_fault_of_the_program(
            statuses in prop::collection::vec(prop::option::of(prop::sample::select(&[0, 0, 0, 1, 137, 139][..])), 1..5),
            spans_nodes: bool,
        ) {
            let ranks = ranks(&statuses, spans_nodes);
            match ranks.objection(Some(0), |_| String::new()) {
                Some((.., status)) => prop_assert!(status != 0 && !ranks.lost().is_empty()),
                None => prop_assert!(statuses.contains(&Some(0)) && !statuses.contains(&Some(1)) && !statuses.contains(&Some(139))),
            }
        }
    }
}
