//! From the shared state to a [`Record`]. A broken rank may have written anything there, so nothing is trusted.

use std::collections::BTreeMap;

use crate::evidence::Libraries;
use crate::evidence::record::*;
use crate::protocol::containers::Text;
use crate::protocol::history;
use crate::protocol::shared_state::{self, SharedState, operation, phase};
use crate::protocol::wrapped_calls::NAMES;
use crate::util::text;

/// How many freed channels a record keeps, for ranks that still wait on one.
const RETIRED_CHANNELS: usize = 32;

/// The record without its past, and without what only the kernel knows of the free threads.
pub fn present(shared: &SharedState) -> Record {
    let shared_state::Identity { rank, size, hdf5_version, .. } = shared.identity;
    let channels = channels(shared);
    let is_kept = |messages: &&shared_state::Messages| {
        channels.iter().any(|channel| channel.id == messages.channel)
    };
    let messages = shared.messages.iter().filter(|messages| messages.channel != 0).filter(is_kept);
    let threads = shared.threads.iter().take(shared.counters.threads_used as usize);
    Record {
        completed_calls: shared.counters.completed_calls,
        started: shared.counters.phase >= phase::RUNNING,
        finalized: shared.counters.phase == phase::FINISHED,
        finished: shared.counters.phase == phase::FINISHED,
        world: (size > 0).then_some((rank as u32, size as u32)),
        libraries: Libraries {
            hdf5: if hdf5_version[0] == 0 { String::new() } else { text::join(hdf5_version, ".") },
            hdf5_library: string(&shared.identity.hdf5_library),
            mpi: Libraries::mpi_name(&string(&shared.identity.mpi_banner)),
            mpi_library: string(&shared.identity.mpi_library),
        },
        doubts: shared.counters.doubts,
        last_poll: threads
            .clone()
            .find(|thread| thread.mpi[0].is_poll != 0)
            .map(|thread| name(thread.mpi[0].call)),
        threads: threads.map(thread).filter(|t| t.hdf5.is_some() || t.mpi.is_some()).collect(),
        free_threads: 0,
        has_live_thread: false,
        is_main_thread_free: false,
        messages: (messages.map(
            |&shared_state::Messages { channel, peer, class, sent, received, posted, .. }| {
                Messages {
                    channel,
                    peer: peer.try_into().ok(),
                    class: tag(class),
                    sent,
                    received,
                    posted,
                }
            },
        ))
        .collect(),
        channels,
        past: Past::default(),
    }
}

pub fn string<const N: usize>(text: &Text<N>) -> String {
    text.to_string()
}

pub fn name(call: u16) -> String {
    NAMES.get(usize::from(call)).copied().unwrap_or("an unknown call").into()
}

fn tag(tag: i32) -> Option<i32> {
    (tag != shared_state::ANY).then_some(tag)
}

fn thread(thread: &shared_state::Thread) -> Thread {
    let innermost = thread.mpi.get((thread.depth as usize).wrapping_sub(1));
    let frame = &thread.hdf5;
    Thread {
        id: thread.id,
        hdf5: (frame.active != 0).then(|| Hdf5Call {
            entry: entry(&frame.entry, 0),
            in_history: frame.in_history != 0,
            error: (frame.error.sequence != 0).then(|| string(&frame.error.reason)),
        }),
        mpi: innermost.map(|frame| {
            let listed = frame.operations.iter().take(frame.count as usize).map(operation);
            let unlisted = (frame.count as usize > frame.operations.len()).then(Operation::default);
            MpiCall {
                call: name(frame.call),
                is_poll: frame.is_poll != 0,
                for_any: frame.for_any != 0,
                operations: listed.chain(unlisted).collect(),
            }
        }),
    }
}

fn operation(operation: &shared_state::Operation) -> Operation {
    Operation {
        kind: match operation.kind {
            _ if operation.channel == 0 => Kind::Unknown,
            operation::SEND => Kind::Send,
            operation::SYNCHRONOUS_SEND => Kind::SynchronousSend,
            operation::RECEIVE => Kind::Receive,
            operation::FULL => Kind::Full,
            operation::HANDSHAKE => Kind::Handshake,
            operation::LOOSE => Kind::Loose,
            _ => Kind::Unknown,
        },
        call: name(operation.call),
        channel: operation.channel,
        peer: operation.peer.try_into().ok(),
        tag: tag(operation.tag),
        nth: operation.nth,
        bytes: operation.size.checked_sub(1),
    }
}

fn channels(shared: &SharedState) -> Vec<Channel> {
    let mut used: Vec<_> = shared.channels.iter().filter(|channel| channel.id != 0).collect();
    // Open ones first, then the most recently freed.
    used.sort_by_key(|channel| channel.retired.wrapping_neg());
    used.truncate(used.partition_point(|channel| channel.retired == 0) + RETIRED_CHANNELS);
    let channel = |channel: &shared_state::Channel| {
        let entered = NAMES.iter().zip(channel.entered).filter(|&(_, count)| count > 0);
        Channel {
            id: channel.id,
            name: channel_name(channel),
            is_file: channel.is_file != 0,
            is_open: channel.retired == 0,
            rank: channel.rank as u32,
            size: channel.size as u32,
            entered: entered.map(|(&name, count)| (name.into(), count)).collect::<BTreeMap<_, _>>(),
            entries: channel.entries,
            rolling: channel.rolling,
            independent: channel.independent,
            joint_calls: channel.joint_calls,
        }
    };
    used.into_iter().map(channel).collect()
}

pub fn channel_name(channel: &shared_state::Channel) -> String {
    match (string(&channel.name), name(channel.made_by)) {
        (file, _) if channel.for_hdf5 != 0 => format!("the communicator of {file}"),
        (own, _) if !own.is_empty() => own,
        (_, call) if call.starts_with("MPI_Win") => format!("a window from {call}"),
        (_, call) => format!("a communicator from {call}"),
    }
}

pub fn entry(entry: &history::CollectiveEntry, rolling: u64) -> CollectiveEntry {
    let &history::CollectiveEntry {
        file,
        number,
        independent,
        sequence,
        caller,
        argument_hashes,
        dimensions,
        ..
    } = entry;
    let sizes = entry.shape.iter().take(dimensions.into()).map(u64::to_string);
    let more = (usize::from(dimensions) > entry.shape.len()).then(|| "...".into());
    CollectiveEntry {
        file,
        number,
        rolling,
        independent,
        sequence,
        caller,
        call: name(entry.call),
        object: string(&entry.name),
        shape: (dimensions > 0).then(|| text::list(sizes.chain(more))),
        argument_hashes,
        high_level: high_level(entry.high_level, entry.high_level_hash),
        is_metadata_read: entry.is_metadata_read != 0,
    }
}

pub fn high_level(call: u16, hash: u32) -> Option<HighLevelCall> {
    let argument_hash = Some(hash).filter(|&hash| hash != 0);
    (call != 0).then(|| HighLevelCall { call: name(call), argument_hash })
}
