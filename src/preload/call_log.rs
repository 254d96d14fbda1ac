//! Writes the rank's log of calls, as `protocol/call_log.rs` describes it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::protocol::call_log::{Buffer, CAPTURE_VARIABLE, Call, Event, Messages, Site, VARIABLE};
use crate::protocol::history::{CollectiveEntry, argument};
use crate::protocol::wire::Wire;
use crate::sys;

/// The most bytes that a job logs, and that one rank does.
const JOB_LIMIT: u64 = 1 << 30;
const RANK_LIMIT: u64 = 128 << 20;
/// A production job gets this many times less.
const WATCHED_SHARE: u64 = 8;
/// The room that is kept for the last events.
const RESERVE: u64 = 128 << 10;

static IS_CAPTURING: AtomicBool = AtomicBool::new(false);

/// Whether all is logged that it takes to write the program as a scenario.
#[inline(always)]
pub fn is_capturing() -> bool {
    IS_CAPTURING.load(Relaxed)
}

pub struct CallLog {
    /// `None` if nothing more is logged.
    path: Option<PathBuf>,
    /// Under an observer, the path is a descriptor's, which the program may close and use again. So this is the file's device and inode.
    identity: Option<(u64, u64)>,
    /// The size at which the file is cut.
    limit: u64,
    event: Vec<u8>,
    /// The last communication, if that was a collective call; or else 0.
    pub epoch: u64,
    /// An epoch, and how many writes it has had.
    pub writes: (u64, u32),
    /// The call that is opening a file, until that has a channel.
    pub opening: Option<Call>,
    /// The hashes of the last names that couldn't be created.
    pub uncreated: Vec<u32>,
    /// By a shared file's channel: the hash of HDF5's name for it.
    pub file_names: BTreeMap<u64, u64>,
    pub traffic: Traffic,
}

/// The rank's messages, by their channel and their peer, while it is being captured.
#[derive(Default)]
pub struct Traffic {
    /// How many HDF5 calls have been logged.
    pub calls: u64,
    /// How many have been sent, and how many calls had been logged by then.
    pub sent: BTreeMap<(u64, u32), (u64, u64)>,
    pub received: BTreeMap<(u64, u32), u64>,
    /// Those that have been received since the last call.
    pub unlogged: BTreeMap<(u64, u32), Messages>,
}

impl CallLog {
    /// Logs to the file that a supervisor has named; or else to the one with this descriptor, unless that is 0.
    pub fn new(descriptor: i32) -> Self {
        let (event, writes, opening, uncreated, file_names, traffic) = Default::default();
        let own = (descriptor != 0).then(|| PathBuf::from(format!("/proc/self/fd/{descriptor}")));
        let identity = own.as_deref().and_then(identify);
        let path =
            own.filter(|_| identity.is_some()).or(std::env::var_os(VARIABLE).map(Into::into));
        IS_CAPTURING.store(std::env::var_os(CAPTURE_VARIABLE).is_some(), Relaxed);
        Self {
            path,
            identity,
            limit: RANK_LIMIT,
            event,
            epoch: 1,
            writes,
            opening,
            uncreated,
            file_names,
            traffic,
        }
    }

    pub fn is_on(&self) -> bool {
        self.path.is_some()
    }

    pub fn share_room_among(&mut self, ranks: u64) {
        let share = if self.identity.is_some() { WATCHED_SHARE } else { 1 };
        self.limit = (JOB_LIMIT / ranks.max(1)).min(RANK_LIMIT) / share;
    }

    #[inline(never)]
    pub fn add(&mut self, buffer: &mut Buffer, event: &Event) {
        sys::keeping_errno(|| {
            let has_spilled = self.append(buffer, event);
            if has_spilled
                && buffer.offset >= self.limit.min(sys::file_size_limit().saturating_sub(RESERVE))
            {
                self.add_code(buffer);
                self.append(buffer, &Event::Cut);
                self.path = None;
            }
        });
    }

    /// Logs where the rank's code is, so that its calls can be given lines when it is gone.
    pub fn add_code(&mut self, buffer: &mut Buffer) {
        let is_code = |line: &&[u8]| {
            line.windows(5).take(48).any(|it| it == b" r-xp") && line.contains(&b'/')
        };
        let maps = fs::read("/proc/self/maps").unwrap_or_default();
        for line in maps.split_inclusive(|&byte| byte == b'\n').filter(is_code) {
            self.append(buffer, &Event::Code { line: line.into() });
        }
    }

    /// Returns whether the buffer was written out first.
    fn append(&mut self, buffer: &mut Buffer, event: &Event) -> bool {
        self.event.clear();
        sys::microseconds().put(&mut self.event);
        event.put(&mut self.event);
        if self.path.is_none() {
            return false;
        } else if self.event.len() > buffer.bytes.len() {
            return matches!(event, Event::Made(_)) && self.append(buffer, &Event::TooLarge);
        }
        let is_full = buffer.used as usize + self.event.len() > buffer.bytes.len();
        if is_full && self.spill(buffer).is_none() {
            self.path = None;
            return false;
        }
        buffer.bytes[buffer.used as usize..][..self.event.len()].copy_from_slice(&self.event);
        buffer.used += self.event.len() as u64;
        is_full
    }

    /// The file isn't kept open, since the program may close or count its descriptors.
    #[cold]
    pub fn spill(&self, buffer: &mut Buffer) -> Option<()> {
        // Going past that limit would raise a signal, here or in the supervisor.
        (buffer.offset + 2 * buffer.bytes.len() as u64 <= sys::file_size_limit()).then_some(())?;
        let path = self.path.as_ref()?;
        (self.identity.is_none() || identify(path) == self.identity).then_some(())?;
        let file = File::options().write(true).create(true).truncate(false).open(path).ok()?;
        file.write_all_at(&buffer.bytes[..buffer.used as usize], buffer.offset).ok()?;
        buffer.offset += std::mem::take(&mut buffer.used);
        Some(())
    }
}

fn identify(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}

impl CollectiveEntry {
    pub fn site(&self) -> Site {
        let &Self { call, caller, file: channel, name, argument_hashes, .. } = self;
        Site { call, caller, channel, path: argument_hashes[argument::NAME], name }
    }
}
