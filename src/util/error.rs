//! Why a command stops short, and the exit statuses.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitStatus {
    /// All trials passed, or the expectation was met.
    Success = 0,
    Failure = 1,
    /// Bad usage, or a bad scenario.
    Usage = 2,
    /// h5repro's own failure.
    Internal = 70,
    /// Nothing was learnt.
    Unusable = 125,
    Interrupted = 130,
}

impl ExitStatus {
    /// The status of a command of several runs, from whether each run that fell short was `unusable`.
    pub fn of_failures(are_unusable: impl Iterator<Item = bool>) -> Self {
        match are_unusable.min() {
            None => Self::Success,
            Some(true) => Self::Unusable,
            Some(false) => Self::Failure,
        }
    }

    /// The status as `git bisect run` takes it: one over 127 ends the bisection.
    pub fn for_git(self) -> u8 {
        match self {
            Self::Usage => 129,
            Self::Internal => 198,
            other => other as u8,
        }
    }
}

/// Something that this machine lacks, and how to get it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{problem}\n{remedy}")]
pub struct MissingRequirement {
    pub problem: String,
    pub remedy: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Usage(String),
    /// Already laid out around its place in the text.
    #[error("{0}")]
    Scenario(String),
    #[error(transparent)]
    Unusable(#[from] MissingRequirement),
    #[error("interrupted")]
    Interrupted,
    #[error("{0:#}")]
    Internal(#[from] anyhow::Error),
}

impl Error {
    pub fn status(&self) -> ExitStatus {
        match self {
            Self::Usage(_) | Self::Scenario(_) => ExitStatus::Usage,
            Self::Unusable(_) => ExitStatus::Unusable,
            Self::Interrupted => ExitStatus::Interrupted,
            Self::Internal(_) => ExitStatus::Internal,
        }
    }
}
