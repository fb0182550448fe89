//! How a program with a checkpoint is told that its time is nearly up.

use std::str::FromStr;

use ecost_units::{Error, Result, Seconds, text};
use serde::{Deserialize, Serialize};

/// The signals that a program can catch and that mean no fault, with their numbers on Linux.
const SIGNALS: [(&str, u8); 12] = [
    ("HUP", 1),
    ("INT", 2),
    ("QUIT", 3),
    ("USR1", 10),
    ("USR2", 12),
    ("ALRM", 14),
    ("TERM", 15),
    ("CONT", 18),
    ("TSTP", 20),
    ("URG", 23),
    ("XCPU", 24),
    ("WINCH", 28),
];

/// A signal that a program can catch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Signal(usize);

impl Signal {
    /// Its name without `SIG`.
    pub fn name(self) -> &'static str {
        SIGNALS[self.0].0
    }
}

impl FromStr for Signal {
    type Err = Error;

    fn from_str(spelt: &str) -> Result<Self> {
        let upper = spelt.trim().to_uppercase();
        let bare = upper.strip_prefix("SIG").unwrap_or(&upper);
        let found = SIGNALS.iter().position(|(name, n)| *name == bare || bare.parse() == Ok(*n));
        found.map(Self).ok_or_else(|| text::unknown("signal", spelt, SIGNALS.map(|(name, _)| name)))
    }
}

impl TryFrom<String> for Signal {
    type Error = Error;

    fn try_from(spelt: String) -> Result<Self> {
        spelt.parse()
    }
}

impl From<Signal> for String {
    fn from(signal: Signal) -> Self {
        signal.name().into()
    }
}

/// The signal that comes before each time limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CheckpointSignal {
    /// Which it is. By default it is TERM, or USR1 if the program catches only that.
    pub signal: Option<Signal>,
    /// How long before the limit it comes.
    pub lead: Option<Seconds>,
    /// Whether it goes to a job's shell alone, which passes it on.
    pub to_shell: bool,
}

impl CheckpointSignal {
    /// The seconds that it comes before a limit of so many. Half of the time is always left for work.
    pub fn lead_before(&self, limit: f64) -> f64 {
        let usual = (limit / 10.0).clamp(10.0, 600.0).min(limit / 4.0);
        self.lead.map_or(usual, |lead| lead.0.min(limit / 2.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_is_read_in_each_spelling_unless_it_cannot_be_caught() {
        let name = |spelt: &str| spelt.parse().ok().map(Signal::name);
        assert_eq!(["usr1", "SIGUSR1", "10"].map(name), [Some("USR1"); 3]);
        assert_eq!(["KILL", "9", ""].map(name), [None; 3]);
    }

    #[test]
    fn the_lead_grows_with_the_limit() {
        let usual = |limit| CheckpointSignal::default().lead_before(limit);
        assert_eq!([2.0, 60.0, 3600.0, 86_400.0].map(usual), [0.5, 10.0, 360.0, 600.0]);
        let long = CheckpointSignal { lead: Some(Seconds(90.0)), ..CheckpointSignal::default() };
        assert_eq!([60.0, 600.0].map(|limit| long.lead_before(limit)), [30.0, 90.0]);
    }
}
