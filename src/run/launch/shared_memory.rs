//! The shared memory that a job makes, which an MPI removes only when it ends in good order.
//!
//! A file is removed only if it has a name that an MPI gives, it appeared during the job, a process of
//! the job was seen to map it or to be making it, and no process holds it now. Any other is the user's.
//! So is OpenMP's note of a process, unless that was one of the job's.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::sys::stat::makedev;
use nix::unistd::{Pid, geteuid, getpid};
use procfs::process::{FDTarget, MMapPath, Process};
use procfs::{Current, SharedMemorySegments};

use crate::util::os::{self, Scratch};

const DIRECTORY: &str = "/dev/shm";
/// How the names start that Open MPI, MPICH, MVAPICH, Intel MPI, Cray MPICH, UCX, libfabric and PSM give.
const NAMES: &[&str] = &[
    "vader_segment.",
    "sm_segment.",
    "open_mpi.",
    "osc_sm.",
    "osc_rdma.",
    "sem.OMPIO_",
    "mpich_shar_tmp",
    "mpich_shm_",
    "mpich_vci_",
    "ib_shmem",
    "ib_pool",
    "slot_shmem",
    "Intel_MPI_",
    "cray-shared-mem",
    "ucx_shm_posix_",
    "fi_shm_",
    "psm_shm.",
    "psm2_shm.",
    "psm3_shm.",
];
/// The OpenMP of LLVM and of Intel notes each process in a file, whose name goes on with that process's number.
const OPENMP: &str = "__KMP_REGISTERED_LIB_";
/// UCX writes a segment full of zeros before it maps it, to see that there is room.
const WRITTEN_FIRST: &str = "/dev/shm/ucx_shm_posix_";
/// A file that no process of the job holds this long after it appeared is someone else's.
const DOUBT: Duration = Duration::from_secs(1);

/// Files are known by inode, since a semaphore is mapped under one name and kept under another.
pub struct Segments {
    /// When each file was first seen; `None` for those from before the job.
    seen: HashMap<u64, Option<Instant>>,
    claimed: HashSet<u64>,
    noted: HashSet<u64>,
    /// The job's processes, and the System V segments from before it.
    processes: HashSet<i32>,
    old_system_v: HashSet<u64>,
}

impl Segments {
    pub fn watch() -> Self {
        Self {
            seen: files().map(|(inode, _)| (inode, None)).collect(),
            claimed: HashSet::new(),
            noted: HashSet::new(),
            processes: HashSet::new(),
            old_system_v: system_v().map(|segment| segment.shmid).collect(),
        }
    }

    /// Looks for the holders of new files now, in case the launcher kills them without warning.
    /// They are noted in `scratch` for [`sweep`], in case this process is killed too.
    pub fn claim_new(&mut self, scratch: Option<&Scratch>) {
        let mut doubtful = Vec::new();
        for (inode, _) in files().filter(|(inode, _)| !self.claimed.contains(inode)) {
            let appeared = self.seen.entry(inode).or_insert_with(|| Some(Instant::now()));
            doubtful.extend(appeared.filter(|appeared| appeared.elapsed() < DOUBT).map(|_| inode));
        }
        if doubtful.is_empty() {
            return;
        }
        // Ranks come last, and one of them often holds every segment.
        for process in os::descendants_quickly(getpid()).into_iter().rev() {
            self.claim_held(process, |process| mapped_by(process).collect());
            if doubtful.iter().all(|inode| self.claimed.contains(inode)) {
                break;
            }
        }
        for file in files().filter(|(inode, _)| self.claimed.contains(inode)) {
            scratch.filter(|_| self.noted.insert(file.0)).inspect(|it| it.note(&note(&file)));
        }
    }

    /// Notes the new files that these processes of the job map; and, as it is ending, those that they
    /// have only just made.
    pub fn claim(&mut self, processes: impl IntoIterator<Item = Pid>) {
        let held = |process: &Process| {
            let unfinished = opened_by(process).filter(|(path, file)| {
                file.blocks() == 0 || path.to_string_lossy().starts_with(WRITTEN_FIRST)
            });
            unfinished.map(|(_, file)| file.ino()).chain(mapped_by(process)).collect()
        };
        processes.into_iter().for_each(|pid| self.claim_held(pid, held));
    }

    fn claim_held(&mut self, pid: Pid, held: impl Fn(&Process) -> Vec<u64>) {
        self.processes.insert(pid.as_raw());
        let held = Process::new(pid.as_raw()).into_iter().flat_map(|process| held(&process));
        self.claimed.extend(held.filter(|inode| self.seen.get(inode) != Some(&None)));
    }

    /// Removes the job's shared memory. All its processes must be gone, except those that are `doomed`.
    pub fn remove(&self, doomed: impl Fn(&Process) -> bool) {
        let is_own = |(inode, path): &(u64, PathBuf)| {
            let is_noted =
                noted_process(path).is_some_and(|process| self.processes.contains(&process));
            self.claimed.contains(inode) || (is_noted && self.seen.get(inode) != Some(&None))
        };
        remove_unheld(files().filter(is_own).collect(), doomed);
        for segment in system_v().filter(|segment| !self.old_system_v.contains(&segment.shmid)) {
            // An MPI marks its own for removal as soon as it has attached them.
            let is_unused = segment.key == libc::IPC_PRIVATE && segment.atime == 0;
            if is_unused && self.processes.contains(&segment.cpid) {
                os::remove_segment(segment.shmid as i32);
            }
        }
    }
}

/// Removes the scratch directories that killed runs have left in `parent`, and their jobs' segments.
pub fn sweep(parent: &Path) {
    for (_scratch, notes) in Scratch::abandoned(parent) {
        let noted: HashSet<_> = notes.lines().collect();
        remove_unheld(files().filter(|file| noted.contains(&*note(file))).collect(), |_| false);
    }
}

/// Inodes start again after a reboot.
fn note((inode, path): &(u64, PathBuf)) -> String {
    let boot = procfs::sys::kernel::random::boot_id().unwrap_or_default();
    format!("{} {inode} {path:?}", boot.trim())
}

fn remove_unheld(mut left: HashMap<u64, PathBuf>, doomed: impl Fn(&Process) -> bool) {
    if !left.is_empty() {
        let others = procfs::process::all_processes().into_iter().flatten().flatten();
        for inode in others.filter(|process| !doomed(process)).flat_map(|process| held_by(&process))
        {
            left.remove(&inode);
        }
    }
    for path in left.into_values() {
        if fs::symlink_metadata(&path).is_ok_and(|file| file.uid() == geteuid().as_raw()) {
            let _ = fs::remove_file(path);
        }
    }
}

fn files() -> impl Iterator<Item = (u64, PathBuf)> {
    let entries = fs::read_dir(DIRECTORY).into_iter().flatten().flatten();
    let mpis = entries.filter(|entry| is_mpis(&os::lossy(entry.file_name())));
    mpis.map(|entry| (entry.ino(), entry.path()))
}

fn is_mpis(name: &str) -> bool {
    // libfabric also uses a process, a user and a number.
    let is_numbered = name.split(':').map(|part| part.parse::<u32>().is_ok()).eq([true; 3]);
    is_numbered || name.starts_with(OPENMP) || NAMES.iter().any(|start| name.starts_with(start))
}

fn noted_process(path: &Path) -> Option<i32> {
    path.file_name()?.to_str()?.strip_prefix(OPENMP)?.split('_').next()?.parse().ok()
}

fn system_v() -> impl Iterator<Item = procfs::Shm> {
    SharedMemorySegments::current().into_iter().flat_map(|segments| segments.0)
}

/// Descriptors first: a file is closed only after it has been mapped.
fn held_by(process: &Process) -> Vec<u64> {
    opened_by(process).map(|(_, file)| file.ino()).chain(mapped_by(process)).collect()
}

fn opened_by(process: &Process) -> impl Iterator<Item = (PathBuf, fs::Metadata)> {
    process.fd().into_iter().flatten().flatten().filter_map(|fd| match fd.target {
        FDTarget::Path(path) if path.starts_with(DIRECTORY) => {
            let file = fs::metadata(format!("/proc/{}/fd/{}", process.pid, fd.fd));
            file.ok().filter(|file| is_here(file.dev())).map(|file| (path, file))
        }
        _ => None,
    })
}

/// The inodes of the shared files that a process has mapped. They are read only when the first is asked for.
fn mapped_by(process: &Process) -> impl Iterator<Item = u64> {
    std::iter::once_with(|| process.maps()).flatten().flatten().filter_map(|map| {
        let device = makedev(map.dev.0 as u64, map.dev.1 as u64);
        match map.pathname {
            MMapPath::Path(path) if path.starts_with(DIRECTORY) && is_here(device) => {
                Some(map.inode)
            }
            _ => None,
        }
    })
}

/// Whether a device is that of this process's shared memory. A container has a directory of the same name, with the
/// same inodes.
fn is_here(device: u64) -> bool {
    fs::metadata(DIRECTORY).is_ok_and(|directory| directory.dev() == device)
}
