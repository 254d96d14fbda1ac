//! Takes a rank's backtrace: with gdb, or from the rank's own quick unwinding.

pub mod gdb;
pub mod listing;
mod modules;
mod parse;
pub mod python;
pub mod quick;
pub mod witness;

use crate::evidence::backtrace::{Backtrace, Frame, Source};
use crate::inspect::recorder;
pub use modules::{Mapping, maps, parse_maps};

/// A backtrace without the recorder's frames, which are no part of the program.
fn without_recorder(source: Source, mut frames: Vec<Frame>) -> Backtrace {
    frames.retain(|frame| !is_the_recorders(frame));
    Backtrace { source, frames: frames.into() }
}

fn is_the_recorders(frame: &Frame) -> bool {
    frame.module.as_deref().is_some_and(recorder::is_library)
}
