//! Why a trial failed: each kind of cause, with its part of the signature, and whose fault it is.

mod messages;
mod wording;

use super::history::{Difference, Side};
use crate::evidence::Origin;
use crate::evidence::event::FailedStep;
use crate::evidence::mistake::{Mistake, Rule};
use crate::evidence::outcome::Blame;
use crate::evidence::record::{FailedCall, FatalError, TransferSizes};
use messages::Known;

/// Why a trial failed, as far as that can be inferred from its evidence. The name of each variant is a report's `cause_kind`.
#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Cause {
    // The ranks' collective HDF5 calls differ.
    /// The calls differ in a part of the history that is no longer kept.
    LostHistory(Difference),
    DifferentOrder(Vec<Side>),
    DifferentArguments {
        call: String,
        arguments: Vec<String>,
        sides: Vec<Side>,
    },
    DifferentCalls(Vec<Side>),
    /// Some ranks asked for collective transfer, and `others` for independent.
    PartlyIndependent {
        made: Side,
        others: Vec<u32>,
    },
    /// A few ranks made a call once more, after all had made it `earlier` times.
    ExtraCall {
        made: Side,
        others: Vec<u32>,
        earlier: u64,
    },
    SkippedCall {
        made: Side,
        skipped: Side,
    },
    /// One side is in a transfer, and the other in another call. Either may be the wrong one.
    SkippedOrExtra {
        transfer: Side,
        other: Side,
    },
    /// The call creates or opens a file, which has no history yet.
    SkippedOpen {
        made: Side,
        absent: Side,
    },
    /// A library has made the calls that differ, all within one call of the program's.
    DivergedInLibrary {
        origin: Origin,
        /// The call of HDF5's high-level library in which that happened, if all ranks gave it the same arguments.
        same_call: Option<String>,
        mistake: Box<Cause>,
    },
    /// The calls don't differ, and ranks hang inside this one.
    SameCalls(Side),

    // A call failed on some ranks alone.
    /// Those ranks are still inside the call.
    FailedInside {
        call: String,
        reason: String,
    },
    /// The same for `H5Fopen`, where HDF5's error can't be had.
    AbandonedOpen,
    /// The call has returned, and those ranks have gone another way.
    AfterFailure(Failure),
    Exception(Raised),

    // The program's MPI calls don't match.
    WrongTag {
        receiver: u32,
        tag: i32,
        sender: u32,
        /// The collective call that the sender is in, after which it might have sent the right one.
        senders_call: Option<String>,
    },
    SkippedFence {
        makers: Vec<u32>,
        absent: Vec<u32>,
    },
    AllSend(Vec<u32>),
    AllReceive(Vec<u32>),
    FinishedWithoutCollective {
        finished: Vec<u32>,
        waiting: MpiWait,
    },
    FinishedWithoutMessage {
        finished: Vec<u32>,
        call: String,
        rank: u32,
    },
    /// Two ranks, each with the root that it names.
    DifferentRoots {
        call: String,
        roots: [(u32, u32); 2],
    },
    /// The same with the bytes that it gives, and where it has come from.
    DifferentSizes {
        call: String,
        sizes: [(u32, u32, Origin); 2],
    },
    DifferentCollectives([MpiWait; 2]),

    // These leave no mark in a signature.
    FatalMpiError {
        ranks: Vec<u32>,
        call: String,
        origin: Origin,
        error: FatalError,
    },
    /// The first failed step of each set of ranks.
    FailedSteps(Vec<(Vec<u32>, FailedStep)>),
    /// What HDF5 or MPI says about a failed step.
    LibraryError(String),
    /// The call that failed just before a rank's end.
    LastFailure(Failure),
    BeforeInit(Side),
    AfterFinalize(Side),
    /// MPI has run out of communicators, and this call has made so many that are open.
    LeakedCommunicators {
        made: Side,
        open: u32,
    },
    /// A rank has crashed in a transfer whose memory space is larger than what it selects.
    LargeMemorySpace {
        transfer: Side,
        sizes: TransferSizes,
    },
    /// A message was longer than its receive; this has both sizes, in words.
    Truncation(String),
    /// The fatal faults that have struck, in words.
    Injected(Vec<String>),
    /// What shows that the disk is full, for each set of ranks.
    DiskFull(Vec<(Vec<u32>, String)>),
    NoFinalize(Vec<u32>),
    Mistake(Box<Mistake>),
    UnsharedDirectory,
}

/// Ranks that wait in one MPI call, and the name of its communicator, file or window.
#[derive(Clone, Debug, PartialEq)]
pub struct MpiWait {
    pub ranks: Vec<u32>,
    pub call: String,
    pub object: String,
    pub origin: Origin,
}

/// A call that has failed on these ranks.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub ranks: Vec<u32>,
    pub call: FailedCall,
    pub origin: Origin,
}

/// An exception in Python.
#[derive(Clone, Debug, PartialEq)]
pub struct Raised {
    pub ranks: Vec<u32>,
    pub kind: String,
    pub message: String,
    pub origin: Origin,
    /// The failed call that it tells of.
    pub failure: Option<FailedCall>,
    /// What those ranks are doing about it, in words, if others wait for them.
    pub sequel: Option<String>,
}

const FENCE: &str = "MPI_Win_fence";

impl Cause {
    /// What tells this kind of cause from others in a signature, free of ranks and names. Stored
    /// signatures have these strings.
    pub fn class(&self) -> Option<String> {
        Some(match self {
            Self::LostHistory(_) => "lost history".into(),
            Self::DifferentOrder(_) => "order".into(),
            Self::DifferentArguments { call, arguments, .. } => {
                format!("{call} differs in {}", arguments.join(" and "))
            }
            Self::DifferentCalls(_) => "different calls".into(),
            Self::PartlyIndependent { made, .. } => format!("{} partly independent", name(made)),
            Self::ExtraCall { made, .. } => format!("extra {}", name(made)),
            Self::SkippedCall { made, .. } | Self::SkippedOrExtra { transfer: made, .. } => {
                format!("skipped {}", name(made))
            }
            Self::SkippedOpen { made, .. } => format!("skipped {}", name(made)),
            Self::DivergedInLibrary { same_call: Some(call), .. } => format!("diverged in {call}"),
            Self::DivergedInLibrary { mistake, .. } => mistake.class()?,
            Self::Exception(Raised { kind, .. }) => format!("raised {kind}"),
            Self::DifferentSizes { .. } => "sizes".into(),
            Self::FailedInside { call, .. } => format!("inside {call}"),
            Self::AbandonedOpen => "inside H5Fopen".into(),
            Self::AfterFailure(failure) => format!("after {}", failure.call.call),
            Self::WrongTag { .. } => "tags".into(),
            Self::SkippedFence { .. } => format!("skipped {FENCE}"),
            Self::AllSend(_) => "sends".into(),
            Self::AllReceive(_) => "receives".into(),
            Self::FinishedWithoutCollective { .. } | Self::FinishedWithoutMessage { .. } => {
                "finished".into()
            }
            Self::DifferentRoots { .. } => "roots".into(),
            Self::DifferentCollectives(_) => "collectives".into(),
            Self::FailedSteps(_)
            | Self::LibraryError(_)
            | Self::LastFailure(_)
            | Self::FatalMpiError { .. }
            | Self::SameCalls(_)
            | Self::BeforeInit(_)
            | Self::AfterFinalize(_)
            | Self::LeakedCommunicators { .. }
            | Self::LargeMemorySpace { .. }
            | Self::Truncation(_)
            | Self::Injected(_)
            | Self::DiskFull(_)
            | Self::NoFinalize(_)
            | Self::Mistake(_)
            | Self::UnsharedDirectory => return None,
        })
    }

    /// The calls that it is about, and the errors of libraries that it quotes. The calls that
    /// ranks are stuck in are left out, since their groups have those.
    pub fn calls_and_errors(&self) -> (Vec<&str>, Vec<&str>) {
        match self {
            Self::DifferentOrder(sides)
            | Self::DifferentArguments { sides, .. }
            | Self::DifferentCalls(sides) => (sides.iter().map(name).collect(), vec![]),
            Self::PartlyIndependent { made, .. }
            | Self::ExtraCall { made, .. }
            | Self::SkippedCall { made, .. } => (vec![name(made)], vec![]),
            Self::SkippedOrExtra { transfer, other } => (vec![name(transfer), name(other)], vec![]),
            Self::AfterFailure(Failure { call: failure, .. })
            | Self::LastFailure(Failure { call: failure, .. })
            | Self::Exception(Raised { failure: Some(failure), .. }) => {
                (vec![&failure.call], vec![&failure.reason])
            }
            Self::DivergedInLibrary { mistake, .. } => mistake.calls_and_errors(),
            Self::FatalMpiError { call, error, .. } => (vec![call], vec![&error.text]),
            Self::SkippedFence { .. } => (vec![FENCE], vec![]),
            Self::Mistake(mistake) => (Vec::from_iter(mistake.call.as_deref()), vec![]),
            Self::FailedSteps(failures) => {
                failures.iter().map(|(_, failure)| (&*failure.call, &*failure.reason)).unzip()
            }
            Self::FailedInside { reason: error, .. } | Self::LibraryError(error) => {
                (vec![], vec![error])
            }
            Self::LostHistory(_)
            | Self::SkippedOpen { .. }
            | Self::SameCalls(_)
            | Self::Exception(_)
            | Self::DifferentSizes { .. }
            | Self::BeforeInit(_)
            | Self::AfterFinalize(_)
            | Self::LeakedCommunicators { .. }
            | Self::LargeMemorySpace { .. }
            | Self::AbandonedOpen
            | Self::WrongTag { .. }
            | Self::AllSend(_)
            | Self::AllReceive(_)
            | Self::FinishedWithoutCollective { .. }
            | Self::FinishedWithoutMessage { .. }
            | Self::DifferentRoots { .. }
            | Self::DifferentCollectives(_)
            | Self::Truncation(_)
            | Self::Injected(_)
            | Self::DiskFull(_)
            | Self::NoFinalize(_)
            | Self::UnsharedDirectory => (vec![], vec![]),
        }
    }

    /// What is known about the error that it quotes.
    fn known(&self) -> Option<&'static Known> {
        match self {
            Self::AfterFailure(Failure { call, .. })
            | Self::LastFailure(Failure { call, .. })
            | Self::Exception(Raised { failure: Some(call), .. })
                if call.lost_link_lock =>
            {
                Some(&messages::LOST_LINK_LOCK)
            }
            // There the ranks race with each other, and what the error usually means would mislead.
            Self::FailedInside { call, .. } if call == "H5Fopen" => None,
            _ => messages::look_up(self.calls_and_errors().1.first()?),
        }
    }

    /// Whose fault it is, where that can be told.
    pub fn blame(&self) -> Option<Blame> {
        match self {
            Self::SameCalls(_)
            | Self::DivergedInLibrary { same_call: Some(_), .. }
            | Self::AbandonedOpen => Some(Blame::Library),
            // HDF5 waits for ranks that it has sent another way.
            Self::FailedInside { .. } => {
                self.known().map_or(Some(Blame::Library), |known| known.blame)
            }
            Self::AfterFailure(_)
            | Self::LastFailure(_)
            | Self::Exception(Raised { failure: Some(_), .. })
            | Self::FatalMpiError { .. }
            | Self::FailedSteps(_)
            | Self::LibraryError(_) => self.known()?.blame,
            Self::DiskFull(_) | Self::UnsharedDirectory => Some(Blame::Environment),
            Self::LostHistory(_) | Self::DivergedInLibrary { .. } | Self::Injected(_) => None,
            // Such a file doesn't work, but HDF5 doesn't forbid it.
            Self::Mistake(mistake) => {
                (mistake.rule != Rule::SplitFile).then_some(Blame::Application)
            }
            Self::DifferentOrder(_)
            | Self::DifferentArguments { .. }
            | Self::DifferentCalls(_)
            | Self::PartlyIndependent { .. }
            | Self::ExtraCall { .. }
            | Self::SkippedCall { .. }
            | Self::SkippedOrExtra { .. }
            | Self::SkippedOpen { .. }
            | Self::Exception(_)
            | Self::WrongTag { .. }
            | Self::SkippedFence { .. }
            | Self::AllSend(_)
            | Self::AllReceive(_)
            | Self::FinishedWithoutCollective { .. }
            | Self::FinishedWithoutMessage { .. }
            | Self::DifferentRoots { .. }
            | Self::DifferentSizes { .. }
            | Self::DifferentCollectives(_)
            | Self::BeforeInit(_)
            | Self::AfterFinalize(_)
            | Self::LeakedCommunicators { .. }
            | Self::LargeMemorySpace { .. }
            | Self::Truncation(_)
            | Self::NoFinalize(_) => Some(Blame::Application),
        }
    }

    /// Its words, and then what the error that it quotes means, and what to do about that.
    pub fn explained(&self) -> String {
        match self.known() {
            Some(Known { meaning, remedy, .. }) => {
                format!("{}. {meaning} {remedy}", self.to_string().trim_end_matches('.'))
            }
            None if let Self::Mistake(mistake) = self => mistake.explained(),
            None => self.to_string(),
        }
    }
}

fn name(side: &Side) -> &str {
    side.call.as_deref().unwrap_or_default()
}
