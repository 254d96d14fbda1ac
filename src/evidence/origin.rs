//! Where in the user's own program a call comes from.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::backtrace::{self, Frame};
use super::calls::{self, Kind};
use crate::protocol::mpi_components;
use crate::protocol::python::{Owner, own_frame};

/// How the file names start of the libraries that come between programs and HDF5. Any library without debug information
/// is taken for one too.
const LIBRARIES: &[&str] = &[
    "libhdf5",
    "libnetcdf",
    "libpnetcdf",
    "libcgns",
    "libpetsc",
    "libdolfin",
    "libopenPMD",
    "libadios",
    "libsilo",
    "libexodus",
    "libpio",
    "libH5hut",
    "libmed",
    "libvtk",
    "libxdmf",
    "libXdmf",
];
/// Those of the libraries that only pass a call on, and of the languages' runtimes.
const CONDUITS: &[&str] = &[
    "libhdf5",
    "libmpi",
    "libfmpich",
    "libc.so",
    "libc-",
    "ld-linux",
    "libpthread",
    "libstdc++",
    "libc++",
    "libgcc_s",
    "libgfortran",
    "libgomp",
    "libomp",
    "libiomp",
    "libffi",
    "libasan",
];
/// Parts of the paths of headers whose code is compiled into a program.
const HEADERS: &[&str] = &["/usr/include/", "/include/c++/", "/include/highfive/"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// The program's own line, as `FILE:LINE`.
    pub source: Option<String>,
    /// For Python: the function that has that line.
    pub function: Option<String>,
    /// What that line calls, if it comes to HDF5 or MPI through another library.
    pub library_call: Option<String>,
}

impl Origin {
    /// Takes a thread's frames, innermost first.
    pub fn of(frames: &[Frame]) -> Self {
        match frames.iter().position(|frame| frame.is_python) {
            Some(first) => Self::in_python(frames.split_at(first)),
            None => Self::native(frames),
        }
    }

    fn in_python((native, python): (&[Frame], &[Frame])) -> Self {
        let owner = |frame: &Frame| Owner::of(frame.line.as_deref().unwrap_or_default());
        let Some(own) = own_frame(python.iter().take_while(|it| it.is_python).map(owner)) else {
            return Self::default();
        };
        let called = python[..own].last().filter(|frame| owner(frame) == Owner::Library);
        Self {
            source: python[own].line.clone(),
            function: python[own].function.clone().filter(|name| name != "<module>"),
            library_call: called
                .and_then(|frame| frame.function.clone())
                .or_else(|| library_call(native)),
        }
    }

    fn native(frames: &[Frame]) -> Self {
        // A call from a callback has a line of its own.
        let iterates = |frame: &Frame| calls::kind(frame.name()) == Some(Kind::Iteration);
        let has_called =
            |&end: &usize| frames[..end].iter().any(|frame| frame.hdf5_call().is_some());
        let frames =
            &frames[..frames.iter().position(iterates).filter(has_called).unwrap_or(frames.len())];
        let start = backtrace::entry(frames).map_or(0, |entry| entry + 1);
        let end =
            frames.iter().position(Frame::is_the_interpreters).unwrap_or(frames.len()).max(start);
        let own = (start..end).find(|&at| has_own_line(&frames[at]));
        let outside = (start..own.unwrap_or(end))
            .find(|&at| frames[at].module.is_some() && !frames[at].is_in_a_library());
        Self {
            source: own.and_then(|own| frames[own].line.clone()),
            function: None,
            library_call: library_call(&frames[..outside.or(own).unwrap_or(end)]),
        }
    }
}

fn is_among(frame: &Frame, libraries: &[&str]) -> bool {
    let is_listed = |name: &str| libraries.iter().any(|start| name.starts_with(start));
    frame.module_name().is_some_and(|name| is_listed(&name) || mpi_components::is_component(&name))
}

fn has_own_line(frame: &Frame) -> bool {
    let is_own = |line: &String| !HEADERS.iter().any(|part| line.contains(part));
    frame.line.as_ref().is_some_and(is_own)
        && !frame.is_libc()
        && !is_among(frame, LIBRARIES)
        && !is_among(frame, CONDUITS)
}

/// The outermost call among these frames into a library that does more than pass it on.
fn library_call(frames: &[Frame]) -> Option<String> {
    let is_extension = |name: String| name.contains(".cpython-") || name.contains(".abi3.");
    let is_between = |frame: &&Frame| match calls::kind(frame.name()) {
        Some(kind) => kind == Kind::HighLevel,
        None => {
            frame.is_in_a_library()
                && !is_among(frame, CONDUITS)
                && !frame.module_name().is_some_and(is_extension)
        }
    };
    let from_entry = &frames[backtrace::entry(frames).unwrap_or(0)..];
    from_entry
        .iter()
        .rev()
        .filter(is_between)
        .find_map(|frame| frame.function.as_deref())
        .map(as_written)
}

/// A function's name without its module in Fortran, or its types in C++.
fn as_written(function: &str) -> String {
    let mut depth = 0;
    let outside_brackets = function.chars().filter(|&letter| {
        depth += i32::from("<([".contains(letter));
        let is_outside = depth == 0;
        depth -= i32::from(">)]".contains(letter));
        is_outside
    });
    let plain: String = outside_brackets.collect();
    let name = plain.split_whitespace().rfind(|&word| word != "const").unwrap_or(function);
    name.rsplit("_MOD_").next().unwrap_or(name).into()
}

/// What follows the name of a call, such as ` in nc_put_vara at sim.py:12 (record)`. It may be empty.
impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.library_call.iter().try_for_each(|call| write!(f, " in {call}"))?;
        f.write_str(&self.at())
    }
}

impl Origin {
    /// The same without the library's call.
    pub fn at(&self) -> String {
        let function =
            self.function.as_ref().map(|function| format!(" ({function})")).unwrap_or_default();
        self.source.as_ref().map(|line| format!(" at {line}{function}")).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes each frame as `MODULE FUNCTION [LINE]`, with `python` for the module of a script's.
    fn origin(frames: &[&str]) -> String {
        let frame = |text: &&str| {
            let mut words = text.split(' ').map(String::from);
            let (module, function, line) = (words.next(), words.next(), words.next());
            let is_python = module.as_deref() == Some("python");
            Frame {
                module: module.filter(|_| !is_python),
                function,
                line,
                is_python,
                ..Frame::default()
            }
        };
        Origin::of(&frames.iter().map(frame).collect::<Vec<_>>()).to_string()
    }

    #[test]
    fn the_line_is_the_programs_own_and_the_call_is_the_outermost_that_it_made() {
        const WRITE: &str = "libhdf5.so H5Dwrite H5D.c:1";
        let cases: [(&[&str], &str); 11] = [
            (
                &["app H5D__write H5Dio.c:9", "app H5Dwrite H5D.c:1", "app save io.c:7"],
                " at io.c:7",
            ),
            (
                &[
                    "libc.so.6 __GI_raise raise.c:1",
                    "app reset /usr/include/c++/12/unique_ptr.h:9",
                    "app main a.c:3",
                ],
                " at a.c:3",
            ),
            (
                &[WRITE, "libhdf5_fortran.so __h5d_MOD_h5dwrite_ptr", "app save a.f90:3"],
                " at a.f90:3",
            ),
            (&[WRITE, "libsolver.so save io.c:7", "app main a.c:3"], " at io.c:7"),
            (
                &[
                    WRITE,
                    "libnetcdf.so NC4_put nc4.c:5",
                    "libnetcdff.so __netcdf_MOD_nf90_put_var",
                    "app main a.f90:3",
                ],
                " in nf90_put_var at a.f90:3",
            ),
            (
                &[
                    WRITE,
                    "libio.so io::File<int>::write(int)",
                    "app main",
                    "libc.so.6 __libc_start_main",
                ],
                " in io::File::write",
            ),
            (
                &[WRITE, "libhdf5_hl.so H5LTmake_dataset", "app main a.c:3"],
                " in H5LTmake_dataset at a.c:3",
            ),
            (&[WRITE, "app visit a.c:9", "libhdf5.so H5Literate", "app main a.c:3"], " at a.c:9"),
            (&[WRITE, "python3 cfunction_call call.c:2", "python3 _PyEval_Eval ceval.c:3"], ""),
            (
                &[
                    WRITE,
                    "h5d.cpython-311.so write",
                    "python __setitem__ /x/site-packages/h5py/dataset.py:9",
                    "python save s.py:4",
                ],
                " at s.py:4 (save)",
            ),
            (
                &[
                    WRITE,
                    "libpetsc.so VecView",
                    "PETSc.cpython-311.so view",
                    "python <module> s.py:4",
                ],
                " in VecView at s.py:4",
            ),
        ];
        for (frames, expected) in cases {
            assert_eq!(origin(frames), expected, "{frames:?}");
        }
    }
}
