//! Where and when one task runs.

use super::Run;

/// A task's place and time.
#[derive(Clone, Debug, Default)]
pub(crate) struct Booking {
    /// An index into the task's ways.
    pub(crate) way: usize,
    /// The first host, which holds the task's files.
    pub(crate) node: usize,
    pub(crate) others: Vec<usize>,
    pub(crate) start: f64,
    pub(crate) end: f64,
    pub(crate) run: Run,
    /// Until it is booked: the tasks that start with it, and their places.
    pub(crate) partners: Vec<(usize, Booking)>,
}

impl Booking {
    pub(crate) fn hosts(&self) -> impl Iterator<Item = usize> {
        [self.node].into_iter().chain(self.others.iter().copied())
    }
}
