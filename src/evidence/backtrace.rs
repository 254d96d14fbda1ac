//! A thread's frames, and what they say about the calls that it is in.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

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

/// What has taken a backtrace: gdb, or the rank itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Source {
    Gdb,
    Quick,
}

/// The frames of the thread that matters, innermost frame first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Backtrace {
    pub source: Source,
    /// Shared, since the ranks of a large job are in few places.
    pub frames: Arc<[Frame]>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// `None` in a stripped library.
    pub function: Option<String>,
    /// `FILE:LINE`, where there is debug information.
    pub line: Option<String>,
    /// The path of the library or program.
    pub module: Option<String>,
    pub build_id: Option<String>,
    /// In hexadecimal: the address in the module's file, as `addr2line` takes it.
    pub offset: Option<String>,
    /// Whether it is the frame of a function in Python.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_python: bool,
}

impl Frame {
    pub fn is_api(&self) -> bool {
        self.hdf5_call().or(self.mpi_call()).is_some()
    }

    pub fn name(&self) -> &str {
        self.function.as_deref().unwrap_or("??")
    }

    /// The last part of the module's path, as one word.
    pub fn module_name(&self) -> Option<String> {
        Some(self.module.as_ref()?.rsplit('/').next()?.replace(char::is_whitespace, "_"))
    }

    /// The frame's module and offset, such as `libhdf5.so.310+0x1a2b`.
    pub fn address(&self) -> Option<String> {
        Some(format!("{}+{}", self.module_name()?, self.offset.as_ref()?))
    }

    /// Whether a frame outside HDF5 and MPI is the program's, and not its runtime's.
    pub fn is_the_programs(&self) -> bool {
        let is_known = self.function.is_some() && (self.line.is_some() || !self.is_in_a_library());
        let is_runtime = self.name() == "_start" || self.is_libc() || self.is_the_interpreters();
        is_known && !is_runtime && !self.is_the_workers()
    }

    /// The worker's frames are no news to anyone.
    pub fn is_the_workers(&self) -> bool {
        self.module_name().is_some_and(|name| name == "h5repro-worker")
    }

    pub(super) fn is_in_a_library(&self) -> bool {
        self.module_name().is_some_and(|name| name.contains(".so"))
    }

    pub(super) fn is_libc(&self) -> bool {
        let line = self.line.as_deref().unwrap_or("");
        ["__GI_", "__libc_"].iter().any(|start| self.name().starts_with(start))
            || LIBC_SOURCES.iter().any(|start| line.starts_with(start))
    }

    pub(super) fn is_the_interpreters(&self) -> bool {
        let is_pythons = |name: String| name.starts_with("python") || name.starts_with("libpython");
        let name = self.name().trim_start_matches('_');
        !self.is_python
            && (self.module_name().is_some_and(is_pythons)
                || ["PyEval_", "PyObject_"].iter().any(|start| name.starts_with(start)))
    }

    /// The name of the public HDF5 function that this frame is in: `H5Fopen`, not `H5F_open`.
    pub(super) fn hdf5_call(&self) -> Option<&str> {
        let name = self.function.as_deref().filter(|_| !self.is_python)?;
        let verb = name.strip_prefix("H5")?.trim_start_matches(|c: char| c.is_ascii_uppercase());
        verb.starts_with(|c: char| c.is_ascii_lowercase()).then_some(name)
    }

    /// The name of the MPI function that this frame is in, without the profiling prefix.
    pub fn mpi_call(&self) -> Option<&str> {
        let name = self.function.as_deref().filter(|_| !self.is_python)?;
        let name = name.strip_prefix('P').unwrap_or(name);
        name.starts_with("MPI_").then_some(name)
    }
}

impl Backtrace {
    /// The backtrace with a thread's Python frames in the place of the interpreter's own.
    pub fn with_python(self, python: &[Frame]) -> Self {
        let (true, Some(first), Some(last)) = (
            !python.is_empty(),
            self.frames.iter().position(Frame::is_the_interpreters),
            self.frames.iter().rposition(Frame::is_the_interpreters),
        ) else {
            return self;
        };
        // Where a crash is in the interpreter itself, that still shows.
        let frames = [&self.frames[..first.max(1)], python, &self.frames[last + 1..]].concat();
        Self { frames: frames.into(), ..self }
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

/// The index of the frame by which the program entered HDF5 or MPI.
pub fn entry(frames: &[Frame]) -> Option<usize> {
    frames.iter().rposition(Frame::is_api)
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.address().iter().try_for_each(|address| write!(f, "{address} in "))?;
        f.write_str(self.name())?;
        match (&self.line, &self.module) {
            (Some(line), _) => write!(f, " at {line}"),
            (None, Some(module)) if self.offset.is_none() => write!(f, " from {module}"),
            (None, _) => Ok(()),
        }
    }
}
