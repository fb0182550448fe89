//! The instances that a timeline needs, each paid whole from its launch to its end.

use std::collections::HashMap;

use ecost_workflow::Billing;

use crate::plan::Instance;
use crate::problem::{Booking, Problem};
use crate::simulator::Timeline;

/// The life of one instance. One that runs already was launched before 0.
pub(crate) struct Rental {
    node: usize,
    billing: Billing,
    launch: f64,
    end: f64,
}

impl Rental {
    /// The seconds that are still to be paid.
    pub(crate) fn seconds(&self) -> f64 {
        let paid = if self.launch < 0.0 { self.billing.seconds(-self.launch) } else { 0.0 };
        self.billing.seconds(self.end - self.launch) - paid
    }

    pub(crate) fn price(&self) -> f64 {
        self.billing.price * self.seconds() / 3600.0
    }
}

/// An instance is launched in time for its first task, and idles between tasks unless ending it and
/// booting another costs less. The launcher follows the same rule.
pub(crate) fn rentals(timeline: &Timeline<'_>) -> Vec<Rental> {
    let problem = timeline.problem;
    if problem.pools.iter().all(|pool| pool.billing.is_none()) {
        return Vec::new();
    }
    let running = problem.started.iter().map(|(_, at)| at).filter(|at| at.end > 0.0);
    let billed = |at: &Booking| Some((at.node, at.start, at.end, timeline.pool(at.node).billing?));
    let mut uses: Vec<_> = timeline.all_copies().chain(running).filter_map(billed).collect();
    uses.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let mut rentals = Vec::new();
    for uses in uses.chunk_by(|a, b| a.0 == b.0) {
        let (node, .., billing) = uses[0];
        let launched = |age: &f64| Rental { node, billing, launch: -age, end: 0.0 };
        let mut last = problem.ages.get(&node).map(launched);
        for &(_, start, end, _) in uses {
            match &mut last {
                Some(kept)
                    if billing.is_worth_keeping(kept.end - kept.launch, start - kept.end) =>
                {
                    kept.end = kept.end.max(end);
                }
                _ => {
                    let launch = (start - billing.boot).max(0.0);
                    rentals.extend(last.replace(Rental { node, billing, launch, end }));
                }
            }
        }
        rentals.extend(last);
    }
    rentals
}

/// The rentals as a plan lists them.
pub(crate) fn instances(timeline: &Timeline<'_>) -> Vec<Instance> {
    let listed = |rental: Rental| {
        let pool = timeline.pool(rental.node);
        Instance {
            resource: timeline.problem.pool_name(pool),
            node: (rental.node - pool.origin) as u32,
            launch: rental.launch.max(0.0),
            end: rental.end,
            price: (rental.price() * 1e9).round() / 1e9,
        }
    };
    rentals(timeline).into_iter().map(listed).collect()
}

/// From when to when each node is rented in a timeline that is being made.
pub(crate) struct Hired(HashMap<usize, (f64, f64)>);

impl Hired {
    pub(crate) fn new(problem: &Problem<'_>) -> Self {
        Self(problem.ages.iter().map(|(node, age)| (*node, (-age, 0.0))).collect())
    }

    pub(crate) fn has(&self, node: usize) -> bool {
        self.0.contains_key(&node)
    }

    fn with(&self, billing: Billing, booking: &Booking) -> (f64, f64) {
        let own = (booking.start - billing.boot, booking.end);
        self.0.get(&booking.node).map_or(own, |span| (span.0.min(own.0), span.1.max(own.1)))
    }

    /// About what `booking` adds to the bill.
    pub(crate) fn extra(&self, billing: Billing, booking: &Booking) -> f64 {
        let bill = |(launch, end): (f64, f64)| billing.bill(end - launch);
        let before = self.0.get(&booking.node).copied().map_or(0.0, bill);
        let alone = billing.bill(billing.boot + booking.run.seconds);
        (bill(self.with(billing, booking)) - before).min(alone)
    }

    pub(crate) fn add(&mut self, billing: Billing, booking: &Booking) {
        self.0.insert(booking.node, self.with(billing, booking));
    }
}
