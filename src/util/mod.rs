//! What every other module may use: errors, the log, Linux, sets of ranks, and wording.

mod error;
pub mod logging;
pub mod os;
pub mod ranks;
#[cfg(test)]
pub mod testing;
pub mod text;

pub use error::{Error, ExitStatus, MissingRequirement};
