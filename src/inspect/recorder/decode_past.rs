//! From the shared state to a [`Past`]. As for the present, nothing there is trusted.

use std::collections::{BTreeMap, HashMap};

use super::decode::{self, channel_name, name, string};
use crate::evidence::backtrace::Frame;
use crate::evidence::python::{Exception, PythonState};
use crate::evidence::record::*;
use crate::protocol::containers::Text;
use crate::protocol::shared_state::{self, SharedState};
use crate::protocol::wrapped_calls::NAMES;
use crate::protocol::{history, python};

/// The time in the shared state's clock, and the length of its tick.
#[derive(Clone, Copy)]
pub struct Clock {
    pub now: u64,
    pub seconds_per_tick: f64,
}

impl Clock {
    pub fn seconds(self, ticks: u64) -> f64 {
        ticks as f64 * self.seconds_per_tick
    }
}

/// `is_steady` says whether the rank kept still while its state was copied.
pub fn past(shared: &SharedState, clock: Clock, is_steady: bool) -> Past {
    let shared_state::Identity { started, finished, .. } = shared.identity;
    let since_start =
        |ticks: u64| if started == 0 { 0.0 } else { clock.seconds(ticks.saturating_sub(started)) };
    let timings =
        NAMES.iter().zip(&shared.timings).filter(|(name, t)| name.starts_with("H5") && t.calls > 0);
    let is_read = |name: &str| {
        name.starts_with("MPI_File_") && name.contains("read") && !name.ends_with("_end")
    };
    let reads = NAMES.iter().zip(&shared.timings).filter(|(name, _)| is_read(name));
    let timing = |(&name, t): (&&str, &shared_state::Timing)| {
        (name.into(), Timing { calls: t.calls, seconds: clock.seconds(t.ticks) })
    };
    let completed = |entry: &shared_state::Completed| Completed {
        at: since_start(entry.began),
        seconds: clock.seconds(entry.ended.saturating_sub(entry.began)),
        call: name(entry.call),
        object: match shared.channels.iter().find(|c| c.id != 0 && c.id == entry.channel) {
            Some(channel) if entry.object.as_bytes().is_empty() => channel_name(channel),
            _ => string(&entry.object),
        },
        channel: entry.channel,
        failed: entry.failed != 0,
        nested: entry.nested != 0,
    };
    let holder =
        shared.holders.iter().filter(|holder| holder.open > 0).max_by_key(|holder| holder.open);
    let shared_state::FatalError { function, class, text } = &shared.fatal_error;
    Past {
        seconds: since_start(if finished == 0 { clock.now } else { finished }),
        hdf5_time: timings.map(timing).collect(),
        mpi_reads: reads.map(|(_, timing)| timing.calls).fold(0, u64::saturating_add),
        dataset_elements: shared.written.dataset_elements,
        mpi_bytes: shared.written.mpi_bytes,
        failures: shared.failures.iter().map(failure).collect(),
        recent: shared.recent.iter().map(completed).collect(),
        entries: first_and_latest(shared, is_steady),
        call_stacks: call_stacks(shared),
        holder: holder.map(|&shared_state::Holder { call, caller, open }| Holder {
            call: name(call),
            caller,
            open,
        }),
        finalized_after: (finished != 0).then_some(shared.identity.finished_after),
        fatal_error: unless_empty(class).map(|class| FatalError {
            call: string(function),
            class,
            text: string(text),
        }),
        crashed_transfer: None,
        uncaught: python_state(shared.uncaught.as_bytes()).exception,
        unread_python: unless_empty(&shared.identity.unread_python),
    }
}

fn unless_empty<const N: usize>(text: &Text<N>) -> Option<String> {
    Some(string(text)).filter(|text| !text.is_empty())
}

fn failure(failure: &shared_state::FailedCall) -> FailedCall {
    let &shared_state::FailedCall { sequence, caller, call, .. } = failure;
    FailedCall {
        sequence,
        caller,
        call: name(call),
        object: string(&failure.object),
        reason: string(&failure.reason),
        lost_link_lock: failure.lost_link_lock != 0,
        high_level: decode::high_level(failure.high_level, failure.high_level_hash),
    }
}

fn first_and_latest(shared: &SharedState, is_steady: bool) -> Vec<CollectiveEntry> {
    let (first, later) = (&shared.history.first, &shared.history.later);
    let mut entries = with_hashes(first.iter().copied(), |_| true, |_, _| 0);
    // A record can be read only after all before it, and a busy rank may have overwritten those.
    if is_steady || !later.has_wrapped() {
        let skipped = later.len().saturating_sub(Past::MAX_ENTRIES - entries.len());
        entries.extend(latest(shared, skipped, |_| true));
    }
    entries
}

/// The part of the history that is asked for, as far as it is kept.
pub fn requested(shared: &SharedState, request: &HistoryRequest) -> Vec<CollectiveEntry> {
    let is_wanted = |entry: &history::CollectiveEntry| {
        entry.file == request.file && request.wants(entry.number)
    };
    let mut entries = with_hashes(shared.history.first.iter().copied(), is_wanted, |_, _| 0);
    entries.extend(latest(shared, 0, is_wanted));
    entries
}

fn latest(
    shared: &SharedState,
    skipped: usize,
    is_wanted: impl Fn(&history::CollectiveEntry) -> bool,
) -> Vec<CollectiveEntry> {
    with_hashes(shared.history.later.after(skipped), is_wanted, |file, sum| {
        let channel = shared.channels.iter().find(|channel| channel.id == file);
        channel.map_or(0, |channel| channel.rolling.wrapping_sub(sum))
    })
}

/// The wanted ones of a run of entries, each with its file's hash before it. `start` gives that before the run, from a
/// file and the sum of its digests in the run.
fn with_hashes(
    run: impl Iterator<Item = history::CollectiveEntry>,
    is_wanted: impl Fn(&history::CollectiveEntry) -> bool,
    start: impl Fn(u64, u64) -> u64,
) -> Vec<CollectiveEntry> {
    let (mut sums, mut entries) = (HashMap::<u64, u64>::new(), Vec::new());
    for entry in run {
        let sum = sums.entry(entry.file).or_default();
        entries.extend(is_wanted(&entry).then(|| decode::entry(&entry, *sum)));
        *sum = sum.wrapping_add(entry.digest());
    }
    sums.iter_mut().for_each(|(&file, sum)| *sum = start(file, *sum));
    entries
        .iter_mut()
        .for_each(|entry| entry.rolling = entry.rolling.wrapping_add(sums[&entry.file]));
    entries
}

pub fn call_stacks(shared: &SharedState) -> BTreeMap<u64, CallStack> {
    let all = shared.call_stacks.bytes.get(..shared.call_stacks.used as usize).unwrap_or_default();
    let mut rest = all;
    std::iter::from_fn(|| Some(((all.len() - rest.len()) as u64, call_stack(&mut rest)?))).collect()
}

/// Takes one of the shared state's call stacks off the front.
pub fn call_stack(rest: &mut &[u8]) -> Option<CallStack> {
    let count = *rest.split_off_first()?;
    let (addresses, _) = rest.split_off(..usize::from(count) * 8)?.as_chunks();
    let length = u16::from_ne_bytes(rest.split_off(..2)?.try_into().ok()?);
    let python = python_state(rest.split_off(..length.into())?).frames;
    Some(CallStack {
        return_addresses: addresses.iter().copied().map(u64::from_ne_bytes).collect(),
        python,
    })
}

/// Reads the items of `protocol/python.rs`, up to any that is cut short.
pub fn python_state(mut items: &[u8]) -> PythonState {
    fn field(items: &mut &[u8]) -> Option<String> {
        let bytes = items.split_off(..=memchr::memchr(0, items)?)?;
        Some(String::from_utf8_lossy(&bytes[..bytes.len() - 1]).into())
    }
    fn frame(items: &mut &[u8]) -> Option<Frame> {
        let (line, function, file) = (field(items)?, field(items), field(items)?);
        Some(Frame {
            function,
            line: Some(format!("{file}:{line}")),
            is_python: true,
            ..Frame::default()
        })
    }
    let mut state = PythonState::default();
    let mut read = |items: &mut &[u8]| {
        match *items.split_off_first()? {
            // pytest adds the stage, such as ` (call)`.
            python::TEST => state.test = Some(field(items)?.trim_end_matches(" (call)").into()),
            python::EXCEPTION => {
                state.exception = Some(Exception {
                    kind: field(items)?,
                    message: field(items)?,
                    frames: Vec::new(),
                })
            }
            python::RAISED_IN => state.exception.as_mut()?.frames.push(frame(items)?),
            python::FRAME => state.frames.push(frame(items)?),
            _ => return None,
        }
        Some(())
    };
    while read(&mut items).is_some() {}
    state
}
