//! Jobs, as a queue sees them.

use ecost_units::Seconds;

/// What a job asks a queue for. Whatever is `None` is unknown.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    /// The processors.
    pub cores: Option<u32>,
    /// The time limit.
    pub limit: Option<Seconds>,
    /// The partition, or the number of the queue.
    pub partition: Option<String>,
}

/// One job in a log.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Job {
    /// Its name in the log.
    pub id: String,
    /// When it joined the queue, counted from any fixed moment.
    pub submit: Seconds,
    /// How long it waited; `None` if it was still waiting when the log ended.
    pub wait: Option<Seconds>,
    /// What it asked for.
    pub request: Request,
}
