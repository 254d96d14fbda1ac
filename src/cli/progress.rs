//! Progress, on standard error: a bar on a terminal, and a line a trial elsewhere.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::print::complain;
use crate::evidence::outcome::{Counts, Outcome};
use crate::report::{Run, Trial};
use crate::run::Listener;
use crate::util::text;
use crate::workflow::Frontend;

/// The progress of one run.
struct Progress(ProgressBar);

fn bar(bar: ProgressBar, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = bar.with_style(style.progress_chars("=> ")).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar
}

impl Listener for Progress {
    fn notice(&self, words: &str) {
        self.0.suspend(|| complain(&format!("h5repro: {words}")));
    }

    fn trial_ended(&self, run: &Run, trial: &Trial) {
        if self.0.is_hidden() {
            let (Trial { number, outcome, seconds, seed, .. }, all) = (trial, run.setting.repeat);
            let seed = seed.map(|seed| format!(", seed {seed}")).unwrap_or_default();
            complain(&format!("trial {number}/{all}: {outcome} ({seconds:.1} s{seed})"));
        }
        self.0.set_message(run.counts.to_string());
        self.0.inc(1);
    }
}

/// The [`Frontend`] of the command line.
pub struct Terminal {
    /// A search's spinner. It is cleared when this is dropped.
    spinner: ProgressBar,
}

impl Terminal {
    pub fn new() -> Self {
        Self { spinner: ProgressBar::hidden() }
    }

    pub fn for_search() -> Self {
        Self {
            spinner: bar(ProgressBar::no_length(), "{spinner} {elapsed}, trial {pos}: {wide_msg}"),
        }
    }
}

impl Frontend for Terminal {
    fn say(&self, line: &str) {
        self.spinner.suspend(|| complain(line));
    }

    /// Shows a bar, unless the program's output is shown. A bar would garble a program's own output.
    fn progress(&self, trials: u32, shows_output: bool) -> Box<dyn Listener> {
        Box::new(Progress(match shows_output {
            true => ProgressBar::hidden(),
            false => bar(
                ProgressBar::new(trials.into()),
                "{spinner} [{bar:24}] {pos}/{len} {elapsed} {wide_msg}",
            ),
        }))
    }

    /// Moves the spinner on. Without a terminal, there is a line for each new outcome and for every tenth trial.
    fn tick(&self, label: &str, counts: &Counts, latest: Outcome) {
        let line = format!("{label}: {counts}");
        if self.spinner.is_hidden() && (counts.of(latest) == 1 || counts.total().is_multiple_of(10))
        {
            complain(&line);
        }
        self.spinner.set_message(text::printable(&line));
        self.spinner.inc(1);
    }
}
