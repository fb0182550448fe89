//! The live view of a run: a bar on a terminal, and a line now and then in a log.

use std::time::{Duration, Instant};

use ecost_binder::{Observer, Summary};
use ecost_units::Seconds;
use indicatif::{ProgressBar, ProgressStyle};

use crate::output;
use crate::table::printable;

pub(super) struct Display {
    bar: ProgressBar,
    began: Instant,
    next_line: Instant,
}

impl Display {
    pub(super) fn new(tasks: usize) -> Self {
        let style =
            ProgressStyle::with_template("{bar:24} {wide_msg}").expect("the template is valid");
        let began = Instant::now();
        Self {
            bar: ProgressBar::new(tasks as u64).with_style(style),
            began,
            next_line: began + Duration::from_secs(2),
        }
    }
}

impl Observer for Display {
    fn notice(&mut self, text: &str) {
        let lines: Vec<String> = text.lines().map(printable).collect();
        self.bar.suspend(|| output::note(lines.join("\n")));
    }

    fn progress(&mut self, Summary { total, settled, active, remaining }: &Summary) {
        let names: Vec<String> = active.iter().take(4).map(|name| printable(name)).collect();
        let more = if active.len() > names.len() {
            format!(" and {} more", active.len() - names.len())
        } else {
            String::new()
        };
        let lead = if names.is_empty() { "" } else { "; under way: " };
        let line = format!(
            "{settled}/{total} tasks, ETA {}{lead}{}{more}",
            Seconds(remaining.ceil()),
            names.join(", ")
        );
        if !self.bar.is_hidden() {
            self.bar.set_length(*total as u64);
            self.bar.set_position(*settled as u64);
            self.bar.set_message(line);
        } else if Instant::now() >= self.next_line {
            output::note(line);
            self.next_line = Instant::now()
                + (self.began.elapsed() / 2)
                    .clamp(Duration::from_secs(5), Duration::from_secs(600));
        }
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
