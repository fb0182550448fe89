//! Virtual reservations (VARQ): submit early, and hold the nodes idle if they come early.

use ecost_units::{Error, Result, Seconds};

use super::{Request, Waits};

/// How to be running at a chosen time on a queue that takes no reservations.
#[derive(Clone, Debug, PartialEq)]
pub struct Reservation {
    /// When to submit, counted from now.
    pub submit_in: Seconds,
    /// The time limit to ask for: the work, and the longest that the nodes can stand idle.
    pub limit: Seconds,
    /// That longest idle time, which is also how long before the start the job is submitted.
    pub most_idle: Seconds,
}

impl Reservation {
    /// How many seconds ahead to submit `work` seconds, given the `bound` for each time limit.
    pub fn lead(work: f64, bound: impl Fn(f64) -> Option<f64>) -> Option<f64> {
        // Submitting earlier needs a longer limit, which may put the job in a slower class.
        // The lead only grows, and takes one value for each class, so this ends.
        let mut lead = 0.0;
        loop {
            match bound(work + lead)? {
                wait if wait > lead => lead = wait,
                _ => return Some(lead),
            }
        }
    }
}

impl Waits {
    /// The late submission that has `request` running `start_in` from now, with the probability
    /// of these bounds. The request's limit is the time that the work itself needs.
    pub fn reserve(&self, request: &Request, start_in: Seconds) -> Result<Reservation> {
        let work = request.limit.unwrap_or_default().0;
        let bound = |limit| {
            Some(self.bound(&Request { limit: Some(Seconds(limit)), ..request.clone() })?.wait.0)
        };
        let lead = Reservation::lead(work, bound).ok_or_else(|| self.too_few())?;
        let most_idle = Seconds(lead);
        if most_idle > start_in {
            return Err(Error::new(
                format!("to be running in {start_in}, the job must be submitted {most_idle} ahead"),
                "start later, ask for fewer cores or less time, or accept a lower probability",
            ));
        }
        let (submit_in, limit) = (Seconds(start_in.0 - lead), Seconds(work + lead));
        Ok(Reservation { submit_in, limit, most_idle })
    }
}
