use super::*;
use crate::work::Endpoint;

fn ledger(folder: &tempfile::TempDir, session: u32) -> Ledger {
    let place = Place { root: folder.path().into(), spool: folder.path().into() };
    Ledger { place, run: "run".into(), session }
}

/// A lease of which the far side knows nothing.
fn lease(session: u32, unanswered_since: Option<f64>) -> Lease {
    let (name, kind) = (format!("ecost-{session}"), Kind::Reservation(Endpoint::default()));
    Lease { version: VERSION, name, kind, expires: now() + 1e3, session, unanswered_since }
}

#[test]
fn a_guardian_does_not_see_the_leases_of_a_later_session() {
    let folder = tempfile::tempdir().unwrap();
    (1..=3).for_each(|session| ledger(&folder, session).write(&lease(session, None)).unwrap());
    let mut seen: Vec<u32> = ledger(&folder, 2).read().iter().map(|lease| lease.session).collect();
    seen.sort_unstable();
    assert_eq!(seen, [1, 2]);
}

#[test]
fn a_lease_that_is_not_found_is_kept_while_its_request_may_still_land() {
    let folder = tempfile::tempdir().unwrap();
    let ledger = ledger(&folder, 1);
    for (asked, is_over) in [(Some(now()), false), (Some(now() - 1e3), true), (None, true)] {
        let lease = lease(1, asked);
        ledger.write(&lease).unwrap();
        assert_eq!(ledger.release(&lease).unwrap(), is_over);
        assert_eq!(Leases::any_in(&ledger.place), !is_over);
    }
}

#[test]
fn leases_of_version_1_open_and_a_newer_one_is_left_alone() {
    let lines = include_str!("../../../tests/samples/leases-v1.jsonl").lines();
    let stored = Vec::from_iter(lines.map(|line| serde_json::from_str::<Lease>(line).unwrap()));
    assert_eq!(
        Vec::from_iter(stored.iter().map(|it| it.kind.flight_seconds())),
        [120.0, 0.0, 300.0]
    );
    let newer = Lease { version: VERSION + 1, ..lease(1, None) };
    let error = ledger(&tempfile::tempdir().unwrap(), 1).release(&newer).unwrap_err();
    assert_eq!(error.remedy(), "upgrade ecost");
}
