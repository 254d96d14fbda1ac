//! Plain data about ranks and trials. The supervisors, `attach` and SimGrid each produce it, and `diagnose`
//! reads nothing else.

mod activity;
pub mod backtrace;
pub mod call_log;
pub mod calls;
pub mod event;
pub mod fault;
mod language;
mod libraries;
mod liveness;
pub mod mistake;
mod origin;
pub mod outcome;
mod past;
pub mod python;
mod rank;
pub mod record;
mod trial;
mod trial_files;

pub use activity::{Activity, Effort, ThreadState};
pub use language::Language;
pub use libraries::Libraries;
pub use liveness::{Liveness, WhyNotStalled};
pub use origin::Origin;
pub use rank::{Rank, RankState, Termination};
pub use trial::{
    Check, Ending, Evidence, FailedHook, Hook, Intent, LauncherReport, Replay, Sampling,
    UnreachableHost, WaitsFor,
};
pub use trial_files::TrialFiles;
