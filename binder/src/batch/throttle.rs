//! How many jobs to offer to a system that limits how many may be in its queue.
//!
//! The limit cannot be asked for: it may be a group's, which others fill too. So refusals narrow it
//! down by halves, each job that ends makes room for one, and now and then one more is tried.

use std::time::{Duration, Instant};

const FIRST_PROBE: Duration = Duration::from_secs(5);
const LAST_PROBE: Duration = Duration::from_secs(60);

pub(super) struct Throttle {
    /// The most jobs that there may be room for.
    most: usize,
    search: Search,
    next_probe: Instant,
    between_probes: Duration,
}

#[derive(PartialEq)]
enum Search {
    Over,
    Halving,
    Doubling,
}

impl Throttle {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            most: usize::MAX,
            search: Search::Over,
            next_probe: now,
            between_probes: FIRST_PROBE,
        }
    }

    /// How many jobs to submit now, at most.
    pub(super) fn offer(&mut self, now: Instant) -> usize {
        if self.most == 0 && now >= self.next_probe {
            (self.most, self.search) = (1, Search::Doubling);
            self.between_probes = (2 * self.between_probes).min(LAST_PROBE);
        }
        if self.search == Search::Halving { self.most.div_ceil(2) } else { self.most }
    }

    pub(super) fn taken(&mut self, jobs: usize, now: Instant) {
        self.most = match self.search {
            Search::Doubling => self.most.saturating_add(jobs),
            _ => self.most.saturating_sub(jobs),
        };
        (self.between_probes, self.next_probe) = (FIRST_PROBE, now + FIRST_PROBE);
    }

    pub(super) fn refused(&mut self, jobs: usize, now: Instant) {
        (self.most, self.search) = (jobs.saturating_sub(1), Search::Halving);
        self.next_probe = now + self.between_probes;
    }

    pub(super) fn freed(&mut self, jobs: usize) {
        if self.most == 0 && jobs > 0 {
            self.search = Search::Over;
        }
        self.most = self.most.saturating_add(jobs);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_limit_is_filled_with_few_refusals(free in 0..700usize, ended in 1..50usize, of_others in 0..200usize) {
            let mut now = Instant::now();
            let (mut throttle, mut refusals) = (Throttle::new(now), 0);
            let mut fill = |throttle: &mut Throttle, mut free: usize, now| {
                while let jobs @ 1.. = throttle.offer(now).min(1000) {
                    if jobs <= free {
                        free -= jobs;
                        throttle.taken(jobs, now);
                    } else {
                        refusals += 1;
                        throttle.refused(jobs, now);
                    }
                }
                free
            };
            prop_assert_eq!(fill(&mut throttle, free, now), 0);
            throttle.freed(ended);
            prop_assert_eq!(fill(&mut throttle, ended, now), 0);
            now += LAST_PROBE;
            prop_assert_eq!(fill(&mut throttle, of_others, now), 0);
            prop_assert!(refusals <= 20, "{}", refusals);
        }
    }
}
