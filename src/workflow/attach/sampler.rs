//! Finds and samples the ranks on one host.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use itertools::Itertools;
use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

use super::find::{Candidate, Selection};
use super::proof;
use super::sample::{self, Sample};
use crate::evidence::backtrace::{Frame, Source};
use crate::evidence::{Libraries, ThreadState};
use crate::inspect::backtrace::gdb;
use crate::inspect::backtrace::quick::Namer;
use crate::run::launch::Mailbox;
use crate::system::cluster::slurm;
use crate::system::privacy;
use crate::util::os;

/// The name of a sampler's message, and the file by which it is told to stop.
pub const ERRAND: &str = "errand";
pub const STOP: &str = "stop";
/// What it prints when it starts.
pub const GREETING: &str = "probing";
/// The most gdbs at a time; each may read gigabytes of debug information.
const MAX_GDBS: usize = 8;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub samples: u32,
    pub interval: Duration,
    pub gdb: gdb::Extras,
}

/// What was seen of one rank.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SampledRank {
    pub rank: u32,
    pub world_size: Option<u32>,
    pub host: String,
    pub pid: i32,
    pub step: Option<String>,
    pub command: Vec<String>,
    pub directory: PathBuf,
    /// Those that may be shown.
    pub variables: Vec<(String, String)>,
    pub libraries: Libraries,
    /// Whether it has a recorder that has been read; or why that couldn't be.
    pub is_recorded: bool,
    pub unread_recorder: Option<String>,
    /// The last sample's; and why one couldn't be taken.
    pub frames: Vec<Frame>,
    pub failure: Option<String>,
    /// The most telling that it was found in.
    pub state: ThreadState,
    /// Whether its main thread was ever found asleep.
    pub has_slept: bool,
    pub has_moved: bool,
    /// Whether memory that it shares has changed, which may be a neighbour's doing.
    pub has_traffic: bool,
    /// From its first sample to its last.
    pub watched: Duration,
}

/// Does the errand that h5repro has left on another host, and posts what it finds.
pub fn serve(mailbox: &Mailbox) -> anyhow::Result<()> {
    writeln!(std::io::stdout(), "{GREETING}")?;
    let (selection, request): (Selection, Request) = mailbox.await_message(ERRAND)?;
    let is_stopped = || {
        mailbox.refresh();
        mailbox.read::<()>(STOP).is_ok()
    };
    let sampled_ranks = sample_host(&selection, &request, mailbox, &is_stopped);
    let name = format!("seen-{}-{}", os::hostname(), std::process::id());
    mailbox.post(&name, &sampled_ranks)?;
    // One short line, which no launcher splits.
    Ok(writeln!(std::io::stdout(), "{name}")?)
}

pub fn sample_host(
    selection: &Selection,
    request: &Request,
    mailbox: &Mailbox,
    is_stopped: &(dyn Fn() -> bool + Sync),
) -> Vec<SampledRank> {
    let mut versions = BTreeMap::new();
    let ranks = selection.ranks();
    let mut ranks =
        ranks.iter().map(|(number, rank)| describe(*number, rank, &mut versions)).collect_vec();
    if proof::seek(&mut ranks, request, mailbox, is_stopped) {
        return ranks;
    }
    let mut watches = ranks.into_iter().map(|sampled| Watch { sampled, last: None }).collect_vec();
    let cores = std::thread::available_parallelism().map_or(1, usize::from).clamp(2, MAX_GDBS);
    let share = watches.len().div_ceil(cores).max(1);
    std::thread::scope(|scope| {
        for watches in watches.chunks_mut(share) {
            scope.spawn(|| sample_in_rounds(watches, request, mailbox, is_stopped));
        }
    });
    watches.into_iter().map(|watch| watch.sampled).collect()
}

fn sample_in_rounds(
    watches: &mut [Watch],
    request: &Request,
    mailbox: &Mailbox,
    is_stopped: &dyn Fn() -> bool,
) {
    let namer = Namer::new();
    for round in 1..=request.samples {
        let start = Instant::now();
        let wanted = watches.iter_mut().take_while(|_| !is_stopped());
        wanted.for_each(|watch| watch.look(request, mailbox, &namer));
        if round == request.samples || is_stopped() {
            return;
        }
        // This is mostly sleep, so all ranks share one, and it counts towards the interval.
        std::thread::scope(|scope| {
            for watch in watches.iter_mut().filter(|watch| !watch.sampled.has_moved) {
                scope.spawn(|| watch.watch_memory());
            }
        });
        while let Some(left) = request.interval.checked_sub(start.elapsed())
            && !is_stopped()
        {
            std::thread::sleep(left.min(Duration::from_secs(1)));
        }
    }
}

struct Watch {
    sampled: SampledRank,
    /// The last sample, and when the first was taken.
    last: Option<(Sample, Instant)>,
}

fn describe(
    rank: u32,
    process: &Candidate,
    versions: &mut BTreeMap<PathBuf, String>,
) -> SampledRank {
    let mut describe = |library: Option<&PathBuf>, version: fn(&Path) -> Option<String>| {
        let Some(path) = library else { return Default::default() };
        let known =
            versions.entry(path.clone()).or_insert_with(|| version(path).unwrap_or_default());
        (known.clone(), os::lossy(path))
    };
    let hdf5 =
        process.library(&["libhdf5", "libhdf5_openmpi", "libhdf5_mpich", "libhdf5_parallel"]);
    let ((hdf5, hdf5_library), (mpi, mpi_library)) =
        (describe(hdf5, hdf5_version), describe(process.mpi(), mpi_version));
    let variables =
        process.variables.iter().filter(|(name, value)| privacy::is_reported(name, value));
    let step = process.variable(slurm::JOB_VARIABLE).zip(process.variable(slurm::STEP_VARIABLE));
    SampledRank {
        rank,
        world_size: process.world_size(),
        host: os::hostname(),
        pid: process.pid.as_raw(),
        step: step.map(|(job, step)| format!("{job}.{step}")),
        command: process.command.clone(),
        directory: std::fs::read_link(format!("/proc/{}/cwd", process.pid)).unwrap_or_default(),
        variables: variables.map(|(name, value)| (name.clone(), value.clone())).collect(),
        libraries: Libraries { hdf5, hdf5_library, mpi, mpi_library },
        ..SampledRank::default()
    }
}

impl Watch {
    fn look(&mut self, request: &Request, mailbox: &Mailbox, namer: &Namer) {
        let Self { sampled, last } = self;
        let process = nix::unistd::Pid::from_raw(sampled.pid);
        // The last backtrace stays, if this one fails.
        let editable = mailbox.control().join(format!("gdb-{}-{process}", sampled.host));
        let taken = sample::take(process, &request.gdb, &mailbox.control(), &editable, namer)
            .and_then(|sample| {
                let kept = std::fs::rename(
                    &editable,
                    mailbox.files().backtrace(sampled.rank, Source::Gdb),
                );
                kept.map(|()| sample).map_err(|error| error.to_string())
            });
        match taken {
            Ok(sample) => {
                let first = last.as_ref().map_or(Instant::now(), |(_, first)| *first);
                if let Some((earlier, _)) = last {
                    sampled.has_moved = sampled.has_moved || sample.has_moved_since(earlier);
                    sampled.has_traffic |= sample.has_traffic_since(earlier);
                }
                (sampled.frames, sampled.watched) =
                    (sample.backtrace.frames.to_vec(), first.elapsed());
                sampled.state = sampled.state.max(sample.state);
                sampled.has_slept |= sample.is_asleep;
                *last = Some((sample, first));
            }
            Err(_) if last.is_some() && !os::is_alive(process) => sampled.has_moved = true,
            Err(reason) => sampled.failure = Some(reason),
        }
    }

    fn watch_memory(&mut self) {
        self.sampled.has_moved |= self.last.as_ref().is_some_and(|(last, _)| last.is_moving_data());
    }
}

/// The first group of `pattern` in a file.
fn find_in(library: &Path, pattern: &str) -> Option<String> {
    let content = std::fs::read(library).ok()?;
    let found = Regex::new(pattern).expect("it is tested").captures(&content)?;
    Some(String::from_utf8_lossy(&found[1]).into())
}

fn hdf5_version(library: &Path) -> Option<String> {
    find_in(library, r"HDF5 library version: ([0-9][0-9.]*)")
}

/// The name and version in an MPI library's file. Some builds put their banner together at run time, and give only
/// their name away.
fn mpi_version(library: &Path) -> Option<String> {
    let banner = find_in(
        library,
        r"((?:Open MPI v|MVAPICH2? Version[ \t]*:\t|MPICH Version:[ \t]+|Intel\(R\) MPI Library )[0-9][0-9.]*)",
    );
    let by_name = || {
        ["Open MPI", "MVAPICH", "MPICH"]
            .into_iter()
            .find_map(|name| find_in(library, &format!("({name})")))
    };
    banner.map(|banner| Libraries::mpi_name(&banner)).or_else(by_name)
}
