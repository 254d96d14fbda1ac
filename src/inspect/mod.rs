//! Reads a live rank: its recorder, and its backtraces.

pub mod backtrace;
pub mod recorder;
