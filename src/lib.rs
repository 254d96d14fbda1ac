//! The code of the `h5repro` program, which reproduces and diagnoses hangs in parallel HDF5 jobs.
//!
//! Its interface is the command line and the JSON that it writes; the one public item is [`main`].

mod capture;
mod cli;
mod diagnose;
mod evidence;
mod inspect;
mod protocol;
mod report;
mod run;
mod scenario;
mod search;
mod system;
mod trace;
mod util;
mod workflow;

pub use cli::main;

/// What `h5repro-worker` shares with `h5repro`. It is no API, and changes in any release.
#[doc(hidden)]
pub mod worker {
    pub use crate::evidence::Libraries;
    pub use crate::evidence::event::{Damage, Event, FailedStep, MAX_REPORTS, Stage, Unit};
    pub use crate::protocol::shared_state::EVENTS_VARIABLE;
    pub use crate::scenario::plan::{
        Access, Action, Address, AllocTime, Audit, Axis, Communicator, Creation, Driver, Number,
    };
    pub use crate::scenario::plan::{Datatype, Division, Facts, HandleUse, mpi};
    pub use crate::scenario::plan::{
        Element, Evaluated, FillTime, Format, Kind, Member, Object, OnError, Open,
    };
    pub use crate::scenario::plan::{
        Pattern, Plan, Region, SIZES, Scope, Shape, Split, Transfer, Type, actions, sizes,
    };
    pub use crate::system::stack::Identity;
    pub use crate::util::os::restore_default_fault_handling;
}
