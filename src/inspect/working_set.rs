//! Tells a rank that is moving data in one long MPI call from one that waits. Both spin, but a wait keeps to a few pages.

use std::thread::sleep;
use std::time::Duration;

use itertools::Itertools;
use nix::unistd::Pid;
use procfs::process::{ClearRefs, MMPermissions, Process};

/// A wait has touched all its pages after one interval, but the kernel may note some of them late.
const INTERVALS: usize = 4;
const INTERVAL: Duration = Duration::from_millis(200);
const LEAST_GROWTH: u64 = 32 << 10;

/// Whether the process goes on touching memory of its own that it hasn't touched since this call began.
pub fn keeps_growing(process: Pid) -> bool {
    let Ok(process) = Process::new(process.as_raw()) else { return false };
    let after_an_interval = |_| {
        sleep(INTERVAL);
        referenced_bytes(&process)
    };
    // A fall means that the count was reset, as by `attach` beside `watch`, and so is no sign of a wait.
    let has_changed = |(before, after): (Option<u64>, Option<u64>)| {
        before.zip(after).is_some_and(|(before, after)| after.abs_diff(before) >= LEAST_GROWTH)
    };
    // This only makes the pages look unused to the kernel, until they are next touched.
    process.clear_refs(ClearRefs::PGReferencedAnonymous).is_ok()
        && (0..=INTERVALS).map(after_an_interval).tuple_windows().all(has_changed)
}

/// A library's pages are left out, since other processes touch them too.
fn referenced_bytes(process: &Process) -> Option<u64> {
    let maps = process.smaps().ok()?;
    let own =
        maps.iter().filter(|it| it.perms.contains(MMPermissions::PRIVATE | MMPermissions::WRITE));
    Some(own.filter_map(|map| map.extension.map.get("Referenced")).sum())
}
