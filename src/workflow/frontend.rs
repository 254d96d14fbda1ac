//! How a command reaches its user: while it runs, and with its result.

use std::sync::atomic::AtomicBool;

use crate::evidence::outcome::{Counts, Outcome};
use crate::run::Listener;
use crate::system::stack::Requester;
use crate::util::Error;

/// Shows a command's progress.
pub trait Frontend: Sync {
    /// Shows a line that is no part of the result.
    fn say(&self, line: &str);

    /// Shows a line of h5repro's that may stand among a program's output.
    fn notice(&self, words: &str) {
        self.say(&format!("h5repro: {words}"));
    }

    /// Follows a run of so many trials. With `shows_output`, the program's output is on the terminal too.
    fn progress(&self, trials: u32, shows_output: bool) -> Box<dyn Listener>;

    /// Counts a trial of a search, which doesn't know how many it will take.
    fn tick(&self, label: &str, counts: &Counts, latest: Outcome);
}

pub fn requester<'a>(frontend: &'a dyn Frontend, interrupted: &'a AtomicBool) -> Requester<'a> {
    Requester { interrupted, notice: Box::new(|words| frontend.notice(words)) }
}

/// The report of a command that has stopped, at its end or earlier.
pub struct Stopped<R> {
    pub report: R,
    /// What has cut the command short, if anything. The report has all that was learnt until then.
    pub ended: Result<(), Error>,
}
