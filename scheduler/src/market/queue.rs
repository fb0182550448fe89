//! Mutz and Wolski's queue, in which a job runs if it is worth the waiting that it causes.

use ecost_units::{Error, Result, Seconds, significant};

use super::Award;
use super::bids::{Bid, Bids, NOT_VIABLE};
use super::layout::Layout;

/// Each turn settles with all that wait, so the time is quadratic in this.
const MOST_BIDS: usize = 10_000;

/// The head of the queue, and those that it would hold up.
struct Turn {
    head: usize,
    /// For how long it takes the whole machine, or as much work as that.
    seconds: f64,
    waiting: Vec<usize>,
    /// What a second costs them all.
    tolerance: f64,
}

impl Turn {
    /// Whether `value` makes up for its time at `tolerance`.
    fn is_worth(&self, value: f64, tolerance: f64) -> bool {
        value >= self.seconds * tolerance * (1.0 - 1e-12)
    }

    /// Moves currency so that the payments' sum stays 0. `served` have run before.
    ///
    /// A head that runs pays for the waiting. What a waiting bid is paid goes by the others'
    /// tolerances, and if its own alone has the head dropped, it makes up the worth that is lost.
    /// So its own tolerance decides nothing but whether the head runs, and it bears what follows.
    fn settle(&self, bids: &[Bid], served: &[usize], payments: &mut [f64]) {
        let (head, others) = (&bids[self.head], self.waiting.len() as f64 - 1.0);
        let runs = self.is_worth(head.value, self.tolerance);
        let paid = if runs { self.seconds * self.tolerance } else { 0.0 };
        payments[self.head] += paid;
        if others == 0.0 && served.is_empty() {
            payments[self.waiting[0]] -= paid;
            return;
        }
        let owed = |bid: &usize| {
            let theirs = (self.tolerance - bids[*bid].tolerance).max(0.0);
            let expected =
                self.seconds * if others > 0.0 { theirs / others } else { head.tolerance };
            match (runs, self.is_worth(head.value, theirs)) {
                (true, _) => expected,
                (false, true) => expected - (head.value - self.seconds * theirs),
                (false, false) => 0.0,
            }
        };
        let total: f64 = self.waiting.iter().map(owed).sum();
        self.waiting.iter().for_each(|bid| payments[*bid] -= owed(bid));
        match served {
            // The means of the others add up to the sum.
            _ if runs && others > 0.0 => {}
            [] => {
                self.waiting.iter().for_each(|bid| payments[*bid] += (total - owed(bid)) / others)
            }
            _ => {
                served.iter().for_each(|bid| payments[*bid] += (total - paid) / served.len() as f64)
            }
        }
    }
}

pub(super) fn serve<'p>(bids: &Bids<'p>) -> Result<Award<'p>> {
    if bids.all.len() > MOST_BIDS {
        let cause = format!("more groups bid than the queue's limit of {MOST_BIDS}");
        return Err(Error::new(cause, "join some into one, or use --policy auction"));
    }
    let (problem, count) = (bids.problem, bids.all.len());
    let pools =
        || problem.pools.iter().map(|pool| (pool, f64::from(pool.lanes()) * f64::from(pool.alive)));
    let (cores, power) =
        pools().fold((0.0, 0.0), |sum, (pool, cores)| (sum.0 + cores, sum.1 + cores * pool.speed));
    let width = |task: &usize| {
        let widths =
            problem.ways(*task).iter().map(|way| f64::from(way.cores) * f64::from(way.hosts));
        widths.fold(f64::INFINITY, f64::min)
    };
    let widths: Vec<f64> = bids.all.iter().map(|bid| bid.tasks.iter().map(width).sum()).collect();
    let mut order = bids.viable();
    order.sort_by(|a, b| bids.all[*a].arrival.total_cmp(&bids.all[*b].arrival));
    let (mut layout, mut payments) = (Layout::new(bids), vec![0.0; count]);
    let mut reasons = vec![NOT_VIABLE.to_owned(); count];
    let (mut is_dropped, mut served, mut now) = (vec![false; count], Vec::new(), 0.0);
    for (place, &head) in order.iter().enumerate() {
        if layout.admitted[head] {
            continue;
        }
        let behind = order[place + 1..].iter().copied().filter(|bid| !layout.admitted[*bid]);
        let (mut waiting, mut turn): (Vec<_>, _) = (behind.collect(), None);
        let runs = layout.admit_if(bids, head, now, |tasks, start| {
            let mut needed: Vec<usize> =
                tasks.iter().filter_map(|task| bids.of_task[*task]).collect();
            needed.sort_unstable();
            if needed.iter().any(|bid| is_dropped[*bid]) {
                return false;
            }
            waiting.retain(|bid| {
                bids.all[*bid].arrival <= start && needed.binary_search(bid).is_err()
            });
            if waiting.iter().map(|bid| widths[*bid]).chain(tasks.iter().map(width)).sum::<f64>()
                <= cores
            {
                waiting.clear();
            }
            let seconds =
                tasks.iter().map(|task| problem.stats[*task].least_work).sum::<f64>() / power;
            let tolerance = waiting.iter().map(|bid| bids.all[*bid].tolerance).sum();
            turn.insert(Turn { head, seconds, waiting, tolerance })
                .is_worth(bids.all[head].value, tolerance)
        });
        if let Some(turn) = turn.as_ref().filter(|turn| !turn.waiting.is_empty()) {
            turn.settle(&bids.all, &served, &mut payments);
        }
        if runs {
            let bookings = bids.all[head].tasks.iter().map(|task| &layout.timeline.bookings[*task]);
            now = bookings
                .map(|booking| booking.start - booking.run.wait)
                .fold(f64::INFINITY, f64::min)
                .max(now);
            served.push(head);
            continue;
        }
        is_dropped[head] = true;
        reasons[head] = match turn {
            Some(Turn { seconds, tolerance, .. }) => format!(
                "its {} would cost those behind it {}, which is more than its value",
                Seconds(seconds),
                significant(seconds * tolerance, 4)
            ),
            None => "its turn comes too late for it to end in time".to_owned(),
        };
    }
    Ok(Award { layout, payments, reasons, auction: None })
}
