//! Starts a job, watches it, and leaves nothing behind.
//!
//! ```text
//! h5repro ── guard ── launcher ─┬─ supervisor ── rank 0
//!                               └─ supervisor ── rank 1
//! ```
//!
//! The [`guard`] and each [`supervisor`] are `h5repro` again, under hidden verbs. They talk to the
//! [`Job`] through files in a [`mailbox`], so nothing listens on a port.

mod activity;
pub mod guard;
mod job;
mod mailbox;
mod segments;
pub mod supervisor;

use std::time::{Duration, Instant};

pub use activity::{Activity, State};
pub use job::{Halt, Job, Waited};
pub use mailbox::{Action, Invocation, Mailbox, Status, Ticket};

/// How long to sleep between looks at something that began at `start`: short enough to add little
/// to a short job, and long enough to cost a long one nothing.
fn pause(start: Instant) -> Duration {
    (start.elapsed() / 40).clamp(Duration::from_millis(10), Duration::from_millis(500))
}
