//! The progress of measurements on stderr: a bar on a terminal, and lines elsewhere.

use std::time::Duration;

use ecost::measure::Watcher;
use ecost_profiler::Progress;
use indicatif::{ProgressBar, ProgressStyle};

use crate::output;

#[derive(Default)]
pub(crate) struct Bar(Option<ProgressBar>);

impl Watcher for Bar {
    fn progress(&mut self, Progress { activity, at, done, total }: Progress) {
        let bar = self.0.get_or_insert_with(|| {
            let template = "{bar:30} {pos}/{len} runs  {elapsed}  {wide_msg}";
            let style = ProgressStyle::with_template(template).expect("the template is valid");
            let bar = ProgressBar::no_length().with_style(style);
            bar.enable_steady_tick(Duration::from_millis(500));
            bar
        });
        let message = format!("{activity} {at}");
        if bar.is_hidden() && activity != "timing" {
            output::note(message.trim_end());
        }
        bar.set_length(total as u64);
        bar.set_position(done as u64);
        bar.set_message(message);
    }

    fn pause(&mut self) {
        self.0.take().inspect(|bar| bar.finish_and_clear());
    }
}
