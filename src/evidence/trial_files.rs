//! The files in which a trial's evidence is kept.

use std::path::{Path, PathBuf};

use super::backtrace::Source;

/// The names of the files in a trial's directory.
#[derive(Clone, Copy)]
pub struct TrialFiles<'a>(pub &'a Path);

impl TrialFiles<'_> {
    pub fn launcher_output(self) -> PathBuf {
        self.0.join("launcher.log")
    }

    /// The log of the processes that h5repro starts for itself, if `H5REPRO_LOG` asks for one.
    pub fn own_log(self) -> PathBuf {
        self.0.join("h5repro.log")
    }

    pub fn hook_output(self, hook: &str) -> PathBuf {
        self.0.join(format!("{hook}.log"))
    }

    pub fn output(self, rank: u32) -> PathBuf {
        self.0.join(format!("rank-{rank}.log"))
    }

    pub fn backtrace(self, rank: u32, source: Source) -> PathBuf {
        self.0.join(format!("rank-{rank}.{source}.txt"))
    }

    pub fn calls(self, rank: u32) -> PathBuf {
        self.0.join(format!("rank-{rank}.calls.txt"))
    }

    pub fn collectives(self, rank: u32) -> PathBuf {
        self.0.join(format!("rank-{rank}.collectives.txt"))
    }
}
