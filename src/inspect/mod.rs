//! Reads a live rank: its recorder, its backtraces, and what the kernel counts for it.

pub mod backtrace;
pub mod recorder;
pub mod usage;
pub mod working_set;
