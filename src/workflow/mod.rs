//! What each command does, given a plain request. Nothing here parses flags or prints a result.

pub mod attach;
pub mod bisect;
mod budget;
mod build;
pub mod bundle;
pub mod capture;
pub mod doctor;
pub mod explore;
pub mod export;
#[cfg(test)]
mod fake;
pub mod fix;
mod frontend;
pub mod matrix;
pub mod output;
pub mod reduce;
mod rerun_bundle;
pub mod run;
mod run_set;
pub mod signals;
mod spec;
pub mod stacks;
pub mod subject;
pub mod test;
pub mod triage;
pub mod watch;

pub use budget::SearchRequest;
pub use frontend::{Frontend, Stopped};
pub use rerun_bundle::{Trust, announce_bundle};
pub use run_set::RunSetRequest;
pub use spec::{ClusterSpec, HostsSpec, RunSpec, advise_on_launcher};
