//! Why a trial failed: each kind of cause, with its part of the signature and its wording.

use std::fmt;

use itertools::Itertools;

use super::history::{Difference, Side, is_transfer};
use crate::evidence::event::FailedStep;
use crate::evidence::record::FailedCall;
use crate::util::text;

/// Why a trial failed, as far as that can be inferred from its evidence.
#[derive(Clone, Debug, PartialEq)]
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
        call: String,
        makers: Vec<u32>,
        absent: Vec<u32>,
    },

    // A call failed on some ranks alone.
    /// Those ranks are still inside the call.
    FailedInside {
        call: String,
        reason: String,
    },
    /// The same for `H5Fopen`, where HDF5's error can't be had.
    AbandonedOpen,
    /// The call has returned, and those ranks have gone another way.
    AfterFailure {
        ranks: Vec<u32>,
        failure: FailedCall,
    },

    // The program's MPI calls don't match.
    WrongTag {
        receiver: u32,
        tag: i32,
        sender: u32,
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
    DifferentCollectives([MpiWait; 2]),

    // These leave no mark in a signature.
    /// The first failed step of each set of ranks.
    FailedSteps(Vec<(Vec<u32>, FailedStep)>),
    /// What HDF5 or MPI says about a failed step.
    LibraryError(String),
    /// The call that failed just before a rank's end.
    LastFailure {
        rank: u32,
        line: Option<String>,
        failure: FailedCall,
    },
    /// A message was longer than its receive; this has both sizes, in words.
    Truncation(String),
    /// The fatal faults that have struck, in words.
    Injected(Vec<String>),
    /// What shows that the disk is full, for each set of ranks.
    DiskFull(Vec<(Vec<u32>, String)>),
    NoFinalize(Vec<u32>),
    UnsharedDirectory,
    /// What a process last printed.
    Output(String),
}

/// Ranks that wait in one MPI call, and the name of its communicator, file or window.
#[derive(Clone, Debug, PartialEq)]
pub struct MpiWait {
    pub ranks: Vec<u32>,
    pub call: String,
    pub object: String,
}

const FENCE: &str = "MPI_Win_fence";
const EMPTY_SELECTION: &str = "a rank with no data must still take part, with an empty selection";

impl Cause {
    /// What a process last printed, unless that is nothing.
    pub fn output(output: &str) -> Option<Self> {
        (!output.is_empty()).then(|| Self::Output(output.into()))
    }

    /// What tells this kind of cause from others in a hang's signature, free of ranks and names. Stored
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
            Self::SkippedOpen { call, .. } => format!("skipped {call}"),
            Self::FailedInside { call, .. } => format!("inside {call}"),
            Self::AbandonedOpen => "inside H5Fopen".into(),
            Self::AfterFailure { failure, .. } => format!("after {}", failure.call),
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
            | Self::LastFailure { .. }
            | Self::Truncation(_)
            | Self::Injected(_)
            | Self::DiskFull(_)
            | Self::NoFinalize(_)
            | Self::UnsharedDirectory
            | Self::Output(_) => return None,
        })
    }

    /// The calls that it is about, and the errors of libraries or programs that it quotes. The calls that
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
            Self::AfterFailure { failure, .. } | Self::LastFailure { failure, .. } => {
                (vec![&failure.call], vec![&failure.reason])
            }
            Self::SkippedFence { .. } => (vec![FENCE], vec![]),
            Self::FailedSteps(failures) => {
                failures.iter().map(|(_, failure)| (&*failure.call, &*failure.reason)).unzip()
            }
            Self::FailedInside { reason: error, .. }
            | Self::LibraryError(error)
            | Self::Output(error) => (vec![], vec![error]),
            Self::LostHistory(_)
            | Self::SkippedOpen { .. }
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
}

fn name(side: &Side) -> &str {
    side.call.as_deref().unwrap_or_default()
}

fn each(sides: &[Side]) -> String {
    text::some_of(
        sides.iter().map(|side| format!("{} made {}", text::ranks(&side.ranks), side.action())),
    )
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        use text::ranks as who;
        match self {
            Self::LostHistory(difference) => difference.fmt(f),
            Self::DifferentOrder(sides) => write!(
                f,
                "the ranks make the same collective HDF5 calls in different orders: first {}",
                each(sides)
            ),
            Self::DifferentArguments { call, arguments, sides } => write!(
                f,
                "{call} is collective, and its {} must be the same on all ranks, but {}",
                arguments.join(" and "),
                each(sides)
            ),
            Self::DifferentCalls(sides) => write!(
                f,
                "all ranks must make the same collective HDF5 calls in one order, but {}",
                each(sides)
            ),
            Self::PartlyIndependent { made, others } => write!(
                f,
                "{} asked for collective transfer in {}, and {} for independent; all must ask for the same",
                who(&made.ranks),
                made.action(),
                who(others)
            ),
            Self::ExtraCall { made, others, earlier } => write!(
                f,
                "{} made one more collective {} than {} ({} against {earlier}); all ranks must make the same number{}",
                who(&made.ranks),
                made.action(),
                who(others),
                earlier + 1,
                if is_transfer(name(made)) { ", or use independent transfer" } else { "" }
            ),
            Self::SkippedCall { made, skipped } => write!(
                f,
                "{} skipped the collective {} that {} made{}; {}",
                who(&skipped.ranks),
                made.action(),
                who(&made.ranks),
                if skipped.call.is_none() { ", or never got that far" } else { "" },
                if is_transfer(name(made)) { EMPTY_SELECTION } else { "all ranks must make it" }
            ),
            Self::SkippedOrExtra { transfer, other } => write!(
                f,
                "{} skipped the collective {} that {} made, or else made an extra {}; {EMPTY_SELECTION}",
                who(&other.ranks),
                transfer.action(),
                who(&transfer.ranks),
                other.action()
            ),
            Self::SkippedOpen { call, makers, absent } => write!(
                f,
                "{call} is collective, and {} skipped the one that {} made",
                who(absent),
                who(makers)
            ),
            Self::FailedInside { call, reason } => {
                write!(f, "{call} failed on some ranks and not on the others: {reason}")
            }
            Self::AbandonedOpen => f.write_str(
                "H5Fopen failed on some ranks and not on the others: it is closing the file that it failed to open",
            ),
            Self::AfterFailure { ranks, failure } => {
                write!(f, "{} left the common path after {failure}", who(ranks))
            }
            Self::WrongTag { receiver, tag, sender } => write!(
                f,
                "rank {receiver} receives with tag {tag}, and what rank {sender} has sent it has another tag"
            ),
            Self::SkippedFence { makers, absent } => write!(
                f,
                "{} skipped an {FENCE} that {} made, and went on to MPI_Win_free",
                who(absent),
                who(makers)
            ),
            Self::AllSend(ranks) => write!(
                f,
                "each of {} sends before it receives, and MPI isn't buffering the messages",
                who(ranks)
            ),
            Self::AllReceive(ranks) => write!(
                f,
                "each of {} waits to receive, and none has sent a matching message",
                who(ranks)
            ),
            Self::FinishedWithoutCollective { finished, waiting: MpiWait { ranks, call, object } } => {
                write!(f, "{} finished without the {call} on {object} that {} called", who(finished), who(ranks))
            }
            Self::FinishedWithoutMessage { finished, call, rank } => {
                write!(f, "{} finished without matching the {call} of rank {rank}", who(finished))
            }
            Self::DifferentRoots { call, roots: [(one, its), (other, others)] } => write!(
                f,
                "{call} needs one root, but rank {one} names {its} and rank {other} names {others}"
            ),
            Self::DifferentCollectives(waits) => {
                let [one, other] = waits.each_ref().map(|MpiWait { ranks, call, object }| {
                    format!("{} called {call} on {object}", who(ranks))
                });
                write!(f, "{one}, which is collective; {other} instead")
            }
            Self::FailedSteps(failures) => {
                let clauses =
                    failures.iter().map(|(ranks, failure)| format!("on {}, {failure}", who(ranks)));
                clauses.format("; ").fmt(f)
            }
            Self::LastFailure { rank, line, failure } => {
                let at = line.as_ref().map(|line| format!(", at {line}")).unwrap_or_default();
                write!(f, "on rank {rank}{at}, {failure}")
            }
            Self::Injected(faults) => f.write_str(&text::some_of(faults.iter().cloned())),
            Self::DiskFull(signs) => {
                let clauses = signs.iter().map(|(ranks, sign)| format!("on {}, {sign}", who(ranks)));
                write!(f, "the disk is full, or the quota used up: {}", text::some_of(clauses))
            }
            Self::NoFinalize(ranks) => write!(f, "{} exited without calling MPI_Finalize", who(ranks)),
            Self::UnsharedDirectory => f.write_str(
                "--out and --workdir must be on a file system that every host has, under one path",
            ),
            Self::LibraryError(words) | Self::Truncation(words) | Self::Output(words) => {
                f.write_str(words)
            }
        }
    }
}
