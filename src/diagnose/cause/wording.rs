//! Each cause in words.

use std::fmt;

use itertools::Itertools;

use super::{Cause, FENCE, Failure, MpiWait, Raised, name};
use crate::diagnose::history::{Side, is_transfer};
use crate::evidence::Origin;
use crate::evidence::record::TransferSizes;
use crate::util::text::{self, ranks as who};

const EMPTY_SELECTION: &str = "a rank with no data must still take part, with an empty selection";

/// Why all ranks must make a call that some have skipped.
fn rule(made: &Side) -> &'static str {
    match made.is_metadata_read {
        true => "it reads metadata, and with collective metadata reads on, all ranks must make it",
        false if is_transfer(name(made)) => EMPTY_SELECTION,
        false => "all ranks must make it",
    }
}

fn each(sides: &[Side]) -> String {
    text::some_of(
        sides.iter().map(|side| format!("{} made {}", text::ranks(&side.ranks), side.action())),
    )
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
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
                rule(made)
            ),
            Self::SkippedOrExtra { transfer, other } => write!(
                f,
                "{} skipped the collective {} that {} made, or else made an extra {}; {EMPTY_SELECTION}",
                who(&other.ranks),
                transfer.action(),
                who(&transfer.ranks),
                other.action()
            ),
            Self::SkippedOpen { made, absent } => {
                let (call, origin) = (name(made), &made.origin);
                write!(f, "{} called {call}{origin}, which is collective; {} ", who(&made.ranks), who(&absent.ranks))?;
                match absent.call {
                    Some(_) => write!(f, "called {} instead", absent.action())?,
                    None => f.write_str("finished without it")?,
                }
                match made.ranks.len() {
                    1 => f.write_str(". If the file is for one rank alone, open it on MPI_COMM_SELF"),
                    _ => Ok(()),
                }
            }
            Self::DivergedInLibrary { origin, same_call, mistake } => {
                let (outer, at) = (origin.library_call.as_deref().unwrap_or_default(), origin.at());
                let calls = [outer].into_iter().chain(same_call.as_deref()).dedup().join(" > ");
                write!(f, "the ranks diverge inside {calls}{at}")?;
                let what = mistake.to_string().replace(&origin.to_string(), "");
                match same_call {
                    Some(call) => write!(
                        f,
                        ", although all gave {call} the same arguments, so HDF5 is suspect and not the program. In there, {what}"
                    ),
                    None => write!(
                        f,
                        ". Either they gave that call, or the ones before it, different arguments, or its library is at fault. In there, {what}"
                    ),
                }
            }
            Self::SameCalls(stuck) => write!(
                f,
                "all ranks made the same collective HDF5 calls, and {} {} inside {}. HDF5 or MPI is suspect, unless the \
                 ranks' property lists or hints differ",
                who(&stuck.ranks),
                if stuck.ranks.len() == 1 { "hangs" } else { "hang" },
                stuck.action()
            ),
            Self::FailedInside { call, reason } => {
                write!(f, "{call} failed on some ranks and not on the others: {reason}")
            }
            Self::AbandonedOpen => f.write_str(
                "H5Fopen failed on some ranks and not on the others: it is closing the file that it failed to open",
            ),
            Self::AfterFailure(Failure { ranks, call, origin }) => {
                write!(f, "{} left the common path after {call}", who(ranks))?;
                origin.source.iter().try_for_each(|_| write!(f, " (called{origin})"))
            }
            Self::Exception(Raised { ranks, kind, origin, failure, sequel, .. }) => {
                write!(f, "{} raised {kind}{}", who(ranks), origin.at())?;
                sequel.iter().try_for_each(|sequel| write!(f, ", and {sequel}"))?;
                failure.iter().try_for_each(|failure| write!(f, "; {failure}"))
            }
            Self::WrongTag { receiver, tag, sender, senders_call } => {
                write!(f, "rank {receiver} receives with tag {tag}, and what rank {sender} has sent it has another tag")?;
                senders_call.iter().try_for_each(|call| write!(f, "; or else rank {sender} has called {call} too early"))
            }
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
            Self::FinishedWithoutCollective { finished, waiting } => {
                write!(f, "{} finished without the {waiting} that {} called", who(finished), who(&waiting.ranks))
            }
            Self::FinishedWithoutMessage { finished, call, rank } => {
                write!(f, "{} finished without matching the {call} of rank {rank}", who(finished))
            }
            Self::DifferentRoots { call, roots: [(one, its), (other, others)] } => write!(
                f,
                "{call} needs one root, but rank {one} names {its} and rank {other} names {others}"
            ),
            Self::DifferentSizes { call, sizes: [(one, its, here), (other, others, there)] } => {
                let its = text::count(*its, "byte");
                match here.source == there.source {
                    true => write!(f, "{call}{here} needs the same size on all ranks, but rank {one} gives {its} and rank {other} gives {others}"),
                    false => write!(
                        f,
                        "the ranks are out of step: the {call} of rank {one}{here} has met that of rank {other}{there}, \
                         with {its} against {others}; all ranks must make the same collective calls in one order"
                    ),
                }
            }
            Self::DifferentCollectives([one, other]) => write!(
                f,
                "{} called {one}, which is collective; {} called {other} instead",
                who(&one.ranks),
                who(&other.ranks)
            ),
            Self::FatalMpiError { ranks, call, origin, error } => {
                write!(f, "{}, {call} failed: {}", on(ranks, origin), error.text)
            }
            Self::FailedSteps(failures) => {
                let clauses =
                    failures.iter().map(|(ranks, failure)| format!("on {}, {failure}", who(ranks)));
                clauses.format("; ").fmt(f)
            }
            Self::LastFailure(failure) => failure.fmt(f),
            Self::BeforeInit(side) => write!(f, "{} called {} before MPI_Init", who(&side.ranks), side.action()),
            Self::AfterFinalize(side) => {
                write!(f, "{} called {} after MPI_Finalize", who(&side.ranks), side.action())?;
                match name(side).starts_with("H5") {
                    true => f.write_str(", which closes all of HDF5's files and identifiers; close them first"),
                    false => Ok(()),
                }
            }
            Self::LeakedCommunicators { made, open } => {
                let things = match name(made) {
                    "H5Fcreate" | "H5Fopen" => "communicators of files",
                    call if call.starts_with("H5") => "access lists, each with a communicator,",
                    _ => "handles",
                };
                write!(
                    f,
                    "MPI has run out of communicators: {open} {things} from {} are open on {}; close each when it has been used",
                    made.action(),
                    who(&made.ranks)
                )
            }
            Self::LargeMemorySpace { transfer, sizes: TransferSizes { selected, in_memory } } => write!(
                f,
                "{} selects {}, but its memory space has {in_memory}, and the buffer must hold them all. H5S_ALL for \
                 memory stands for the whole dataset's space; give it one of the buffer's own shape",
                transfer.action(),
                text::count(*selected, "element")
            ),
            Self::Injected(faults) => f.write_str(&text::some_of(faults.iter().cloned())),
            Self::DiskFull(signs) => {
                let clauses = signs.iter().map(|(ranks, sign)| format!("on {}, {sign}", who(ranks)));
                write!(f, "the disk is full, or the quota used up: {}", text::some_of(clauses))
            }
            Self::NoFinalize(ranks) => write!(f, "{} exited without calling MPI_Finalize", who(ranks)),
            Self::Mistake(mistake) => f.write_str(&mistake.summary),
            Self::UnsharedDirectory => f.write_str(
                "--out and --workdir must be on a file system that every host has, under one path",
            ),
            Self::LibraryError(words) | Self::Truncation(words) => {
                f.write_str(words)
            }
        }
    }
}

/// Such as `on rank 1, at app.c:12`.
fn on(ranks: &[u32], origin: &Origin) -> String {
    let comma = if *origin == Origin::default() { "" } else { "," };
    format!("on {}{comma}{origin}", who(ranks))
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, {}", on(&self.ranks, &self.origin), self.call)
    }
}

/// The origin is told only where the program doesn't make the call itself. The groups have the others.
impl fmt::Display for MpiWait {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} on {}", self.call, self.object)?;
        self.origin.library_call.iter().try_for_each(|_| self.origin.fmt(f))
    }
}
