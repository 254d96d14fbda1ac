//! Where a rank is: from gdb, or from the rank's own quick unwinding.

pub mod gdb;
mod parse;
pub mod quick;

use std::fmt;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Source {
    Gdb,
    Quick,
}

/// The stack of the thread that matters, innermost frame first.
#[derive(Clone, Debug, PartialEq)]
pub struct Backtrace {
    pub source: Source,
    pub frames: Vec<Frame>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Frame {
    /// `None` in a stripped library.
    pub function: Option<String>,
    pub library: Option<String>,
    /// `FILE:LINE`, where there is debug information.
    pub line: Option<String>,
}

impl Frame {
    pub fn is_api(&self) -> bool {
        self.hdf5_call().or(self.mpi_call()).is_some()
    }

    /// The name of the public HDF5 function that this frame is in: `H5Fopen`, not `H5F_open`.
    fn hdf5_call(&self) -> Option<&str> {
        let name = self.function.as_deref()?;
        let verb = name.strip_prefix("H5")?.trim_start_matches(|c: char| c.is_ascii_uppercase());
        verb.starts_with(|c: char| c.is_ascii_lowercase()).then_some(name)
    }

    /// The name of the MPI function that this frame is in, without the profiling prefix.
    fn mpi_call(&self) -> Option<&str> {
        let name = self.function.as_deref()?;
        let name = name.strip_prefix('P').unwrap_or(name);
        name.starts_with("MPI_").then_some(name)
    }
}

impl Backtrace {
    /// The HDF5 call that the program made. HDF5 calls its own API, so it is the outermost.
    pub fn hdf5_call(&self) -> Option<&str> {
        self.frames.iter().rev().find_map(Frame::hdf5_call)
    }

    /// The MPI call that HDF5 or the program made.
    pub fn mpi_call(&self) -> Option<&str> {
        self.frames.iter().rev().find_map(Frame::mpi_call)
    }

    /// The frames that stay put while a rank waits: all but those of MPI's busy loop.
    pub fn steady_frames(&self) -> &[Frame] {
        let entry = self.frames.iter().rposition(|frame| frame.mpi_call().is_some());
        &self.frames[entry.unwrap_or(0)..]
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.function.as_deref().unwrap_or("??"))?;
        match (&self.line, &self.library) {
            (Some(line), _) => write!(f, " at {line}"),
            (None, Some(library)) => write!(f, " from {library}"),
            (None, None) => Ok(()),
        }
    }
}
