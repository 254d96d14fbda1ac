//! Where a rank is: from gdb, or from the rank's own quick unwinding.

pub mod gdb;
mod parse;
pub mod quick;

use std::fmt;

use serde::Serialize;

/// How glibc's own debug information spells its directories.
const LIBC_SOURCES: [&str; 8] = [
    "../sysdeps/",
    "../csu/",
    "./nptl/",
    "./stdlib/",
    "./assert/",
    "./malloc/",
    "./string/",
    "./libio/",
];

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

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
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
    /// Leaves out the recorder's frames, which are no part of the program.
    fn new(source: Source, mut frames: Vec<Frame>) -> Self {
        frames.retain(|frame| !frame.library.as_deref().is_some_and(crate::recorder::is_library));
        Self { source, frames }
    }

    /// The innermost line of the program's own source: outside HDF5, MPI and the C library.
    pub fn source_line(&self) -> Option<&str> {
        let is_libc = |frame: &&Frame| {
            let (function, line) =
                (frame.function.as_deref().unwrap_or(""), frame.line.as_deref().unwrap_or(""));
            function.starts_with("__GI_")
                || function.starts_with("__libc_")
                || LIBC_SOURCES.iter().any(|s| line.starts_with(s))
        };
        let outside = self.frames.iter().rposition(Frame::is_api).map_or(0, |entry| entry + 1);
        // Python's own source is no help to someone who wrote a script.
        let is_python = |frame: &Frame| {
            let function = frame.function.as_deref().unwrap_or("").trim_start_matches('_');
            ["Py", "pyx_"].iter().any(|start| function.starts_with(start))
        };
        let frames = &self.frames[outside..];
        let mut own = frames.iter().filter(|frame| !is_libc(frame));
        own.find_map(|frame| frame.line.as_deref()).filter(|_| !frames.iter().any(is_python))
    }

    /// The HDF5 call that the program made. HDF5 calls its own API, so it is the outermost.
    pub fn hdf5_call(&self) -> Option<&str> {
        self.frames.iter().rev().find_map(Frame::hdf5_call)
    }

    pub fn is_in_hdf5(&self) -> bool {
        self.frames
            .iter()
            .any(|frame| frame.function.as_ref().is_some_and(|name| name.starts_with("H5")))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_source_line_is_the_programs_own() {
        let line = |frames: &[(&str, &str)]| {
            let frame = |&(function, line): &(&str, &str)| Frame {
                function: Some(function.into()),
                line: Some(line.into()),
                library: None,
            };
            Backtrace::new(Source::Gdb, frames.iter().map(frame).collect())
                .source_line()
                .map(String::from)
        };
        assert_eq!(
            line(&[("H5D__write", "H5Dio.c:9"), ("H5Dwrite", "H5D.c:1"), ("save", "io.c:7")])
                .unwrap(),
            "io.c:7"
        );
        assert_eq!(
            line(&[
                ("__GI_raise", "raise.c:1"),
                ("abort", "./stdlib/abort.c:2"),
                ("main", "a.c:3")
            ])
            .unwrap(),
            "a.c:3"
        );
        assert_eq!(
            line(&[
                ("H5Dwrite", "H5D.c:1"),
                ("cfunction_call", "call.c:2"),
                ("_PyEval_Eval", "ceval.c:3")
            ]),
            None
        );
    }
}
