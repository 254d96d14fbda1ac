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
        let is_in_library = self.module_name().is_some_and(|name| name.contains(".so"));
        let is_known = self.function.is_some() && (self.line.is_some() || !is_in_library);
        let is_runtime = self.name() == "_start" || self.is_libc() || self.is_python();
        is_known && !is_runtime && !self.is_the_workers()
    }

    /// The worker's frames are no news to anyone.
    pub fn is_the_workers(&self) -> bool {
        self.module_name().is_some_and(|name| name == "h5repro-worker")
    }

    fn is_libc(&self) -> bool {
        let line = self.line.as_deref().unwrap_or("");
        ["__GI_", "__libc_"].iter().any(|start| self.name().starts_with(start))
            || LIBC_SOURCES.iter().any(|start| line.starts_with(start))
    }

    fn is_python(&self) -> bool {
        ["Py", "pyx_"].iter().any(|start| self.name().trim_start_matches('_').starts_with(start))
    }

    /// The name of the public HDF5 function that this frame is in: `H5Fopen`, not `H5F_open`.
    fn hdf5_call(&self) -> Option<&str> {
        let name = self.function.as_deref()?;
        let verb = name.strip_prefix("H5")?.trim_start_matches(|c: char| c.is_ascii_uppercase());
        verb.starts_with(|c: char| c.is_ascii_lowercase()).then_some(name)
    }

    /// The name of the MPI function that this frame is in, without the profiling prefix.
    pub fn mpi_call(&self) -> Option<&str> {
        let name = self.function.as_deref()?;
        let name = name.strip_prefix('P').unwrap_or(name);
        name.starts_with("MPI_").then_some(name)
    }
}

impl Backtrace {
    /// The innermost line of the program's own source: outside HDF5, MPI and the C library.
    pub fn source_line(&self) -> Option<&str> {
        let frames = &self.frames[entry(&self.frames).map_or(0, |entry| entry + 1)..];
        let mut own = frames.iter().filter(|frame| !frame.is_libc());
        // Python's own source is no help to someone who wrote a script.
        own.find_map(|frame| frame.line.as_deref()).filter(|_| !frames.iter().any(Frame::is_python))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_source_line_is_the_programs_own() {
        let line = |frames: &[(&str, &str)]| {
            let frame = |&(function, line): &(&str, &str)| Frame {
                function: Some(function.into()),
                line: Some(line.into()),
                ..Frame::default()
            };
            Backtrace { source: Source::Gdb, frames: frames.iter().map(frame).collect() }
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
