//! The code of the `h5repro` program, which reproduces and diagnoses hangs in parallel HDF5 jobs.
//!
//! Its interface is the command line and the JSON that it writes; the one public item is [`main`].

mod backtrace;
mod cli;
mod diagnose;
mod doctor;
mod engine;
mod error;
mod launch;
mod os;
mod outcome;
mod plan;
mod recorder;
mod report;
mod run;
mod scenario;
mod search;
mod stack;
mod text;

pub use cli::main;
use error::{Error, ExitStatus};

/// What `h5repro-worker` shares with `h5repro`. It is no API, and changes in any release.
#[doc(hidden)]
pub mod worker {
    pub use crate::engine::{Damage, EVENTS_VARIABLE, Event, Failure, Identity};
    pub use crate::os::restore_default_fault_handling;
    pub use crate::plan::{Access, Array, Communicator, Driver, Element, Format, Member};
    pub use crate::plan::{OnError, Op, Open, Pattern, Plan, Region, Split, Transfer};
    pub use crate::stack::Libraries;
}

#[cfg(test)]
mod testing {
    use proptest::test_runner::{Config, RngSeed};

    /// The same cases on every run, so that a property test can't be flaky.
    pub fn seeded() -> Config {
        Config { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() }
    }
}
