//! Starts a job, watches it, and leaves nothing behind.
//!
//! ```text
//! h5repro ── guard ── launcher ─┬─ supervisor ── rank 0
//!                               └─ supervisor ── rank 1
//! ```
//!
//! The [`guard`] and each [`supervisor`] are `h5repro` again, under hidden verbs. They talk to the
//! [`Job`] through files in a [`mailbox`], so nothing listens on a port. Where ranks may be on other
//! hosts, an [`wrap_rank`] gives each supervisor a guard of its own.

mod bounded_log;
mod console;
mod disk_reserve;
pub mod guard;
mod guarded;
mod job;
mod mailbox;
mod message;
mod passthrough;
pub mod rank_wrapper;
mod relay;
pub mod resources;
mod shared_memory;
pub mod supervisor;

use std::time::{Duration, Instant};

pub use guarded::{Guarded, Halt};
pub use job::{Cues, Job, News};
pub use mailbox::{Mailbox, unshared_directory};
pub use message::{Action, GuardSpec, Invocation, RankSpec, Status};
pub use passthrough::{Outlet, Stream};
pub use relay::spacing;
pub use shared_memory::sweep;

/// The time between looks while an answer is expected.
const ALERT: Duration = Duration::from_millis(5);

/// How long to sleep between looks at something that began at `start`: short enough to add little
/// to a short job, and long enough to cost a long one nothing.
fn pause(start: Instant) -> Duration {
    (start.elapsed() / 40).clamp(Duration::from_millis(10), Duration::from_millis(500))
}
