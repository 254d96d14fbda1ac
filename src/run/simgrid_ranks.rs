//! What `system/stack/smpi/watch.c` says of each simulated rank, in the terms of a supervisor and its recorder.

use std::io::{self, Read};
use std::path::Path;

use crate::evidence::record::{Channel, Kind, Messages, MpiCall, Operation, Record, Thread};
use crate::evidence::{RankState, Termination};
use crate::protocol::shared_state::TAG_CLASSES;
use crate::util::os::Exit;

const FILE: &str = "rank-states";
const SLOT: usize = 16_384;

pub fn create(directory: &Path, ranks: u32) -> io::Result<()> {
    std::fs::File::create(directory.join(FILE))?.set_len(SLOT as u64 * u64::from(ranks))
}

/// Each rank's state; `None` for one that never got through `MPI_Init`. One that has finalized has no exit yet.
pub fn read(directory: &Path, ranks: u32) -> io::Result<Vec<Option<RankState>>> {
    let (mut file, mut slot) = (std::fs::File::open(directory.join(FILE))?, vec![0; SLOT]);
    let mut next = |rank| {
        file.read_exact(&mut slot)?;
        let text = slot.split(|&byte| byte == 0).next().unwrap_or_default();
        Ok(state(&String::from_utf8_lossy(text), (rank, ranks)))
    };
    (0..ranks).map(&mut next).collect()
}

fn state(slot: &str, world: (u32, u32)) -> Option<RankState> {
    let (state, rest) = slot.split_at_checked(1)?;
    let (code, call) = rest.lines().next()?.split_once(' ')?;
    let mut record = Record { started: true, world: Some(world), ..Record::default() };
    let mut call = MpiCall { call: call.into(), ..MpiCall::default() };
    // The simulation may have been killed in the middle of a line.
    rest.lines().skip(1).for_each(|line| _ = note(line, &mut record, &mut call));
    let (termination, exit) = match (state, code.parse().ok()?) {
        ("A", code) => (Some(Termination::Abort(code)), Some(Exit::Code(code))),
        ("X", code) => (Some(Termination::Exit(code)), Some(Exit::Code(code))),
        ("S", signal) => (Some(Termination::Crash(signal)), Some(Exit::Signal(signal))),
        _ => (None, None),
    };
    (record.finalized, record.finished) = (state == "F", state == "F" || exit.is_some());
    if state == "W" {
        // A send that is waited for has been made, and not received.
        let sends = call
            .operations
            .iter()
            .filter(|op| matches!(op.kind, Kind::Send | Kind::SynchronousSend));
        record.messages.extend(sends.map(|&Operation { channel, peer, tag, .. }| Messages {
            channel,
            peer,
            class: tag.map(|tag| tag % TAG_CLASSES),
            sent: 1,
            ..Messages::default()
        }));
        record.threads.push(Thread { mpi: Some(call), ..Thread::default() });
    }
    Some(RankState { termination, exit, record: Some(record), ..RankState::default() })
}

fn note(line: &str, record: &mut Record, call: &mut MpiCall) -> Option<()> {
    match line.split(' ').collect::<Vec<_>>()[..] {
        ["op", kind, by, channel, peer, tag, nth] => call.operations.push(Operation {
            kind: serde_json::from_value(kind.into()).ok()?,
            call: by.into(),
            channel: channel.parse().ok()?,
            peer: peer.parse().ok(),
            tag: tag.parse().ok().filter(|&tag| tag >= 0),
            nth: nth.parse().ok()?,
            bytes: None,
        }),
        ["on", id, rank, size, ref name @ ..] => record.channels.push(Channel {
            id: id.parse().ok()?,
            name: name.join(" "),
            is_open: true,
            rank: rank.parse().ok()?,
            size: size.parse().ok()?,
            ..Channel::default()
        }),
        ["entered", name, times] => {
            _ = record.channels.last_mut()?.entered.insert(name.into(), times.parse().ok()?)
        }
        _ => {}
    }
    Some(())
}
