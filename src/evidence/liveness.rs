//! Whether a job that has run out of time was still moving.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::util::text;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Liveness {
    /// No rank has made progress for this long.
    Stalled(Duration),
    Moving,
    /// The scheduler ended the job before that could be told.
    Evicted,
    /// Nothing moves, but these ranks may have a good reason.
    Uncertain(WhyNotStalled, Vec<u32>),
}

/// Why ranks that make no progress may be healthy even so. The first that applies is reported.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::IntoStaticStr,
)]
#[strum(serialize_all = "kebab-case")]
pub enum WhyNotStalled {
    Stopped,
    InIo,
    Unanswered,
    Starved,
    LatelyMoved,
    /// Asleep outside MPI, in its only thread or in one that may yet call MPI.
    Outside,
    Polling,
    /// In a call that may be with a job that it has spawned, or connected to.
    OtherJob,
    /// In an MPI call, but not by its backtrace.
    Callback,
    /// For a job that has been watched only briefly: all in one call.
    Together,
    /// For a job whose size is unknown.
    Partial,
}

impl fmt::Display for Liveness {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (reason, ranks) = match self {
            Self::Stalled(quiet) => {
                return write!(f, "no rank made progress for {:.1} s", quiet.as_secs_f64());
            }
            Self::Moving => return f.write_str("the job was still making progress"),
            Self::Evicted => {
                return f.write_str("the scheduler ended the job before it could be judged");
            }
            Self::Uncertain(reason, ranks) => (reason, text::ranks(ranks)),
        };
        match reason {
            WhyNotStalled::Stopped => write!(f, "a signal or a debugger had stopped {ranks}"),
            WhyNotStalled::InIo => write!(f, "{ranks} may just be waiting for the file system"),
            WhyNotStalled::Unanswered => write!(f, "nothing could be learnt about {ranks}"),
            WhyNotStalled::Starved => write!(f, "{ranks} had too little CPU to show a hang"),
            WhyNotStalled::Outside => {
                write!(f, "{ranks} may just be waiting for something outside MPI")
            }
            WhyNotStalled::Polling => write!(f, "{ranks} may be at work, or asleep, between polls"),
            WhyNotStalled::OtherJob => {
                write!(f, "{ranks} may just be waiting for a process outside the job")
            }
            WhyNotStalled::Callback => {
                write!(f, "{ranks} may be running a callback of the program's")
            }
            WhyNotStalled::Together => {
                write!(f, "the call that {ranks} are all in may just be a long one")
            }
            WhyNotStalled::Partial => write!(f, "{ranks} may not be the whole job"),
            WhyNotStalled::LatelyMoved => write!(f, "{ranks} had made progress shortly before"),
        }
    }
}
