//! The languages in which a user's source file can be a subject.

use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Language {
    C,
    #[strum(to_string = "C++")]
    Cpp,
    Fortran,
    Python,
}

impl Language {
    /// The language of a file, by its extension.
    pub fn of(file: &Path) -> Option<Self> {
        match file.extension()?.to_str()? {
            "c" => Some(Self::C),
            "cpp" | "cc" | "cxx" | "c++" | "C" => Some(Self::Cpp),
            "py" => Some(Self::Python),
            other => ["f90", "f95", "f03", "f08", "f", "for"]
                .contains(&&*other.to_ascii_lowercase())
                .then_some(Self::Fortran),
        }
    }

    /// The command that runs a source file, if it isn't compiled, and leaves no bytecode beside it. Such a program
    /// brings its own HDF5 and MPI.
    pub fn interpreter(self) -> Option<&'static [&'static str]> {
        (self == Self::Python).then_some(&["python3", "-B"])
    }

    /// Whether a source file can be built on any stack.
    pub fn is_compiled(self) -> bool {
        self.interpreter().is_none()
    }

    /// Its name in lower-case letters, as on a Markdown code block.
    pub fn keyword(self) -> &'static str {
        match self {
            Self::C => "c",
            Self::Cpp => "cpp",
            Self::Fortran => "fortran",
            Self::Python => "python",
        }
    }
}
