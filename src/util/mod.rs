//! What every other module may use: errors, Linux, sets of ranks, and wording.

mod error;
pub mod flags;
pub mod os;
pub mod ranks;
#[cfg(test)]
pub mod testing;
pub mod text;

pub use error::{Error, ExitStatus, MissingRequirement};
