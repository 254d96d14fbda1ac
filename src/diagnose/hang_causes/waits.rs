//! Causes that the waits show by themselves.

use itertools::Itertools;

use crate::diagnose::cause::{Cause, MpiWait};
use crate::diagnose::graph::World;
use crate::diagnose::history::Side;
use crate::evidence::calls;
use crate::evidence::record::{Channel, Kind, Operation, Record};
use crate::evidence::{Evidence, WaitsFor};

/// A receive whose source has sent a message that only its tag keeps from matching. A source that is held up in the
/// middle of its HDF5 work may well have had the right one still to send.
pub fn wrong_tag(evidence: &Evidence, ranks: &[u32]) -> Option<Cause> {
    let records = evidence.records();
    let world = World::new(&records);
    ranks.iter().find_map(|&rank| {
        let record =
            evidence.rank(rank).record().filter(|record| record.has_counted_all_receipts())?;
        let operations = record.waits().flat_map(|(_, call)| &call.operations);
        operations.filter(|op| op.kind == Kind::Receive).find_map(|op| {
            let (source, tag) = (world.world_rank(op.channel, op.peer?)?, op.tag?);
            let unreceived = |tag| world.unreceived(op.channel, source, rank, tag);
            let is_awaited =
                record.messages.iter().filter(|m| m.channel == op.channel && m.posted > 0).count()
                    > 1;
            (unreceived(None)? && !unreceived(Some(tag))? && !is_awaited).then_some(())?;
            let (hdf5, mpi) = evidence.rank(source).calls();
            hdf5.is_none_or(|call| calls::kind(call) == Some(calls::Kind::Close)).then_some(())?;
            let senders_call =
                hdf5.or(mpi.filter(|call| calls::is_collective(call))).map(String::from);
            Some(Cause::WrongTag { receiver: rank, tag, sender: source, senders_call })
        })
    })
}

/// Ranks that have begun to free a window after fewer fences than others. An MPI may match the one call
/// with the other, so that the ranks wait somewhere after both.
pub fn skipped_fence(evidence: &Evidence) -> Option<Cause> {
    const FENCE: &str = "MPI_Win_fence";
    let fences = |window: &Channel| window.entered.get(FENCE).copied().unwrap_or(0);
    let windows = || {
        let records =
            evidence.numbered().filter_map(|(number, rank)| Some((number, rank.record()?)));
        records.flat_map(|(number, record)| {
            record.channels.iter().map(move |channel| (number, channel))
        })
    };
    let most = windows().map(|(_, window)| (window.id, fences(window))).into_grouping_map().max();
    let is_short = |window: &Channel| {
        window.entered.contains_key("MPI_Win_free") && fences(window) < most[&window.id]
    };
    let id = windows().find(|(_, window)| is_short(window))?.1.id;
    let ranks = |test: &dyn Fn(&Channel) -> bool| {
        let members = windows().filter(|(_, window)| window.id == id && test(window));
        members.map(|(number, _)| number).collect_vec()
    };
    let (absent, makers) = (ranks(&is_short), ranks(&|window| fences(window) == most[&id]));
    Some(Cause::SkippedFence { makers, absent })
}

/// The collective call that a rank is in, if another is in it with another size.
pub fn different_sizes(evidence: &Evidence, rank: u32) -> Option<Cause> {
    let operations = |rank: u32| {
        let waits = evidence.rank(rank).record().into_iter().flat_map(Record::waits);
        waits.flat_map(|(_, call)| &call.operations).filter(|op| op.bytes.is_some())
    };
    let size = |rank: u32, op: &Operation| Some((rank, op.bytes?, evidence.rank(rank).origin()));
    operations(rank).find_map(|op| {
        let differs = |theirs: &&Operation| {
            (theirs.channel, &theirs.call, theirs.nth) == (op.channel, &op.call, op.nth)
                && theirs.bytes != op.bytes
        };
        let mut others = evidence.numbered().map(|(other, _)| other);
        let theirs = others.find_map(|other| size(other, operations(other).find(differs)?))?;
        let mut sizes = [size(rank, op)?, theirs];
        sizes.sort_by_key(|&(rank, ..)| rank);
        Some(Cause::DifferentSizes { call: op.call.clone(), sizes })
    })
}

/// Calls that don't match, or a rank that has finished without its part.
pub fn unmatched(evidence: &Evidence, deadlock: &WaitsFor, ranks: &[u32]) -> Option<Cause> {
    let wait = |rank: u32| {
        let record = evidence.rank(rank).record()?;
        let (thread, call) = record.waits().next()?;
        // A send among other operations may well be done already.
        let known = call.operations.iter().filter(|operation| operation.kind != Kind::Unknown);
        let operation = known.min_by_key(|operation| operation.kind == Kind::Send)?;
        Some((rank, thread, operation, record.channel(operation.channel)?.name.as_str()))
    };
    let waits: Vec<_> = ranks.iter().filter_map(|&rank| wait(rank)).collect();
    let like = |rank: u32| {
        let place = |rank| {
            wait(rank).map(|(.., op, _)| (evidence.rank(rank).calls().0, op.channel, &op.call))
        };
        ranks.iter().copied().filter(|&other| place(other) == place(rank)).collect_vec()
    };

    if ranks.iter().any(|&rank| evidence.rank(rank).is_in_hdf5()) {
        // A file has no history until it is open. Any other HDF5 call would have shown in one.
        let hdf5 = |rank: u32| evidence.rank(rank).record()?.hdf5_call();
        let (rank, call) = waits
            .iter()
            .find_map(|w| Some((w.0, hdf5(w.0).filter(|call| call.entry.file == 0)?)))?;
        let (name, absent) = (&call.entry.call, &deadlock[&rank]);
        absent
            .iter()
            .all(|&other| hdf5(other).is_none_or(|theirs| theirs.entry.call != *name))
            .then_some(())?;
        let made = Side::of(evidence, rank, like(rank), Some(&call.entry));
        let other = evidence.rank(*absent.first()?);
        let instead = wait(absent[0]).and(other.calls().0.or(other.calls().1));
        let absent = Side {
            ranks: absent.to_vec(),
            call: instead.map(String::from),
            origin: other.origin(),
            ..Side::default()
        };
        return Some(Cause::SkippedOpen { made, absent });
    }

    let all = |test: fn(&Operation) -> bool| {
        waits.len() == ranks.len() && waits.iter().all(|wait| test(wait.2))
    };
    if all(|op| matches!(op.kind, Kind::Send | Kind::SynchronousSend)) {
        return Some(Cause::AllSend(ranks.into()));
    } else if all(|op| op.kind == Kind::Receive) {
        return Some(Cause::AllReceive(ranks.into()));
    }

    let &(rank, _, op, channel) =
        waits.iter().find(|wait| wait.2.kind.is_collective()).or(waits.first())?;
    let waiting = |rank, op: &Operation, object: &str| MpiWait {
        ranks: like(rank),
        call: op.call.clone(),
        object: object.into(),
        origin: evidence.rank(rank).origin(),
    };
    let (call, absent) = (op.call.clone(), deadlock[&rank].to_vec());
    Some(match wait(*absent.first()?) {
        None if op.kind.is_collective() => Cause::FinishedWithoutCollective {
            finished: absent,
            waiting: waiting(rank, op, channel),
        },
        None => Cause::FinishedWithoutMessage { finished: absent, call, rank },
        Some((other, _, theirs, _))
            if (theirs.channel, theirs.counted_as()) == (op.channel, op.counted_as()) =>
        {
            match op.peer == theirs.peer {
                true => different_sizes(evidence, rank)?,
                false => {
                    Cause::DifferentRoots { call, roots: [(rank, op.peer?), (other, theirs.peer?)] }
                }
            }
        }
        Some((other, _, theirs, their_channel)) if op.kind.is_collective() => {
            Cause::DifferentCollectives([
                waiting(rank, op, channel),
                waiting(other, theirs, their_channel),
            ])
        }
        Some(_) => return None,
    })
}
