//! What the recorder says about Python: a list of items, each a byte for its kind and then fields that end in a NUL.

/// The name of the test that pytest is running.
pub const TEST: u8 = b'T';
/// An exception's type and message.
pub const EXCEPTION: u8 = b'E';
/// The line, function and file of a frame: one that the exception has passed through, or one of the stack. The innermost
/// comes first.
pub const RAISED_IN: u8 = b'R';
pub const FRAME: u8 = b'F';

/// Whose a Python file is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Program,
    Library,
    /// It only passes on the program's calls, or starts the program.
    Binding,
}

impl Owner {
    pub fn of(file: &str) -> Self {
        let has_any = |parts: &[&str]| parts.iter().any(|part| file.contains(part));
        if !has_any(&["-packages/", "/lib/python3", "/lib64/python3", "<frozen ", ".pyx", ".pxi"]) {
            Self::Program
        } else if has_any(&["h5py/", "mpi4py/", "<frozen ", "/runpy.py", "/contextlib.py"]) {
            Self::Binding
        } else {
            Self::Library
        }
    }
}

/// Which of a stack's frames is the user's: the program's innermost, or for a program that is installed, a library's.
pub fn own_frame(owners: impl Iterator<Item = Owner>) -> Option<usize> {
    let mut installed = None;
    for (depth, owner) in owners.enumerate() {
        match owner {
            Owner::Program => return Some(depth),
            Owner::Library => installed = installed.or(Some(depth)),
            Owner::Binding => {}
        }
    }
    installed
}
