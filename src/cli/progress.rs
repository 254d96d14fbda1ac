//! Progress, on standard error: a bar on a terminal, and a line a trial elsewhere.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::complain;
use crate::evidence::outcome::{Counts, Outcome};
use crate::report::{Run, Trial};
use crate::run::Listener;

pub struct Progress(ProgressBar);

impl Progress {
    /// A bar would garble a program's own output.
    pub fn new(trials: u32, shows_output: bool) -> Self {
        if shows_output {
            return Self(ProgressBar::hidden());
        }
        Self(bar(
            ProgressBar::new(trials.into()),
            "{spinner} [{bar:24}] {pos}/{len} {elapsed} {wide_msg}",
        ))
    }
}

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

/// For a search, which doesn't know how many trials it will take.
pub struct Ticker(ProgressBar);

impl Ticker {
    pub fn new() -> Self {
        Self(bar(ProgressBar::no_length(), "{spinner} {elapsed}, trial {pos}: {wide_msg}"))
    }

    /// Without a terminal, it has a line for each new outcome and for every tenth trial.
    pub fn tick(&self, label: &str, counts: &Counts, latest: Outcome) {
        let line = format!("{label}: {counts}");
        if self.0.is_hidden() && (counts.of(latest) == 1 || counts.total().is_multiple_of(10)) {
            complain(&line);
        }
        self.0.set_message(crate::util::text::printable(&line));
        self.0.inc(1);
    }

    pub fn say(&self, words: &str) {
        self.0.suspend(|| complain(words));
    }

    pub fn clear(&self) {
        self.0.finish_and_clear();
    }
}
