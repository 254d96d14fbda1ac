//! From what the user names to a sampler on each of the job's hosts.

use std::cell::OnceCell;
use std::fmt;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::Context;
use itertools::Itertools;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, Uid, User, geteuid};
use procfs::process::Process;
use wait_timeout::ChildExt;

use super::find::Selection;
use super::sampler::{self, ERRAND, Request, STOP, SampledRank};
use crate::run::launch::Mailbox;
use crate::system::cluster::{Hosts, slurm};
use crate::system::privacy::Private;
use crate::util::{Error, MissingRequirement, os, text};

/// How long a sampler may take to start, and to sample its ranks once.
const START_LIMIT: Duration = Duration::from_secs(20);
const ROUND_LIMIT: Duration = Duration::from_secs(600);
/// Longer than one gdb may take.
const STRAGGLING: Duration = Duration::from_secs(90);

pub enum Target {
    /// With the other hosts, and the remote shell that reaches them.
    Processes {
        pids: Vec<i32>,
        hosts: Hosts,
        shell: Vec<String>,
    },
    Slurm {
        job: slurm::Job,
        step: Option<String>,
    },
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Processes { pids, .. } => write!(f, "process {}", text::few(pids)),
            Self::Slurm { job, step: None } => write!(f, "Slurm job {}", job.id),
            Self::Slurm { job, step: Some(step) } => write!(f, "Slurm step {}.{step}", job.id),
        }
    }
}

/// Root may look at anyone's.
fn check_owner(what: &str, uid: u32, name: impl FnOnce() -> String) -> Result<(), Error> {
    if geteuid().is_root() || geteuid().as_raw() == uid {
        return Ok(());
    }
    Err(Error::Usage(format!(
        "{what} belongs to another user, {}; attach as that user, or as root",
        name()
    )))
}

impl Target {
    pub fn processes(pids: Vec<i32>, hosts: Hosts, shell: Vec<String>) -> Result<Self, Error> {
        for &pid in &pids {
            let process = Process::new(pid).ok().filter(|_| os::is_alive(Pid::from_raw(pid)));
            let unknown =
                || Error::Usage(format!("there is no process {pid} on {}", os::hostname()));
            let uid = process.and_then(|process| process.status().ok()).ok_or_else(unknown)?.ruid;
            let name = || {
                User::from_uid(Uid::from_raw(uid))
                    .ok()
                    .flatten()
                    .map_or(uid.to_string(), |user| user.name)
            };
            check_owner(&format!("process {pid}"), uid, name)?;
        }
        // The ranks of an srun are Slurm's children, and not its own.
        let selection = Selection::Trees(pids.clone());
        if selection.ranks().is_empty() {
            let sruns =
                selection.processes().into_iter().filter(|process| process.name() == "srun");
            if let Some(step) = sruns.filter_map(|srun| slurm::step_of(srun.pid.as_raw())).next() {
                return Self::slurm(&step);
            }
        }
        Ok(Self::Processes { pids, hosts, shell })
    }

    /// The Slurm job of this name, which is `JOB` or `JOB.STEP`.
    pub fn slurm(name: &str) -> Result<Self, Error> {
        let (id, step) =
            name.split_once('.').map_or((name, None), |(id, step)| (id, Some(step.to_owned())));
        let is_number = |part: &str| part.parse::<u32>().is_ok();
        let refuse = |problem: String| Err(Error::Usage(format!("Slurm job {id} {problem}")));
        if !id.split(['_', '+']).all(is_number) || !step.as_deref().is_none_or(is_number) {
            return Err(Error::Usage(format!(
                "--slurm-job {name}: expected a job's id, such as 1234, 1234_7 or 1234.0"
            )));
        }
        let jobs = match slurm::jobs(id) {
            Err(complaint) if complaint.contains("Invalid job id") => Vec::new(),
            Err(complaint) => {
                let problem = format!("can't ask squeue about job {id}: {complaint}");
                return Err(MissingRequirement {
                    problem,
                    remedy: "Run this on a host of the cluster, with Slurm's commands on PATH."
                        .into(),
                }
                .into());
            }
            Ok(jobs) => jobs,
        };
        match jobs.into_iter().at_most_one() {
            Ok(None) => refuse("is unknown, or has ended".into()),
            Ok(Some(job)) if job.state != "running" => {
                refuse(format!("is {}, not running", job.state))
            }
            Ok(Some(job)) => {
                check_owner(&format!("Slurm job {id}"), job.uid, || job.owner.clone())?;
                Ok(Self::Slurm { job, step })
            }
            Err(_) => refuse(format!("has several parts; name one, as in {id}_1")),
        }
    }

    /// The hosts that a note may name, though they gave no rank.
    pub fn private(&self) -> Private {
        match self {
            Self::Processes { hosts, .. } | Self::Slurm { job: slurm::Job { hosts, .. }, .. } => {
                Private::of_hosts(hosts)
            }
        }
    }

    /// What all samplers have seen, and a note on each that has failed.
    pub fn sample(
        &self,
        request: &Request,
        mailbox: &Mailbox,
        interrupted: &AtomicBool,
    ) -> Result<(Vec<SampledRank>, Vec<String>), Error> {
        let own = [
            os::lossy(std::env::current_exe().context("can't find h5repro itself")?),
            "sample".into(),
            os::lossy(mailbox.trial()),
        ];
        let (here, elsewhere, commands) = match self {
            Self::Processes { pids, hosts, shell } => {
                let here = Selection::Trees(pids.clone());
                let hosts = hosts
                    .all()
                    .map(|host| &host.name)
                    .filter(|host| !os::is_this_host(host))
                    .collect_vec();
                let ports =
                    here.processes().iter().flat_map(|process| process.ports()).collect_vec();
                if ports.is_empty() && !hosts.is_empty() {
                    return Err(Error::Usage(format!(
                        "--hosts needs the --pid of Open MPI's or Hydra's launcher, and {self} is neither"
                    )));
                }
                let command = |host: &String| {
                    (host.clone(), [&shell[..], &[host.clone(), text::shell_line(&own)]].concat())
                };
                (
                    Some(here),
                    Selection::Daemons(ports),
                    hosts.into_iter().map(command).collect_vec(),
                )
            }
            Self::Slurm { job, step } => {
                // A step beside the job's own, which takes none of its resources.
                let slurm::Job { id, nodes, .. } = job;
                let srun = format!(
                    "srun --jobid={id} --nodes={nodes} --ntasks={nodes} --ntasks-per-node=1 --cpus-per-task=1 --gres=none \
                     --mpi=none --cpu-bind=none --input=none --chdir=/ --export=ALL --kill-on-bad-exit=0 --wait=0 --job-name=h5repro"
                );
                let words = srun.split(' ').map(String::from).chain(own).collect();
                (
                    None,
                    Selection::Slurm { job: id.clone(), step: step.clone() },
                    vec![(self.to_string(), words)],
                )
            }
        };
        mailbox.post(ERRAND, &(elsewhere, request)).context("can't post the errand")?;
        let samplers: Vec<_> = commands
            .into_iter()
            .enumerate()
            .map(|(index, (place, words))| Remote::start(place, &words, index, mailbox))
            .try_collect()?;
        let mut sampled_ranks = here
            .map(|here| {
                sampler::sample_host(&here, request, mailbox, &|| interrupted.load(Relaxed))
            })
            .unwrap_or_default();
        let stopped = OnceCell::new();
        let stop = || {
            let post = || {
                let _ = mailbox.post(STOP, &());
                Instant::now()
            };
            interrupted.load(Relaxed).then(|| *stopped.get_or_init(post))
        };
        let notes = samplers
            .into_iter()
            .filter_map(|sampler| sampler.finish(request, mailbox, &stop, &mut sampled_ranks))
            .collect();
        if interrupted.load(Relaxed) {
            return Err(Error::Interrupted);
        }
        // A host can have been named by an alias, and be this one.
        Ok((
            sampled_ranks.into_iter().unique_by(|seen| (seen.host.clone(), seen.pid)).collect(),
            notes,
        ))
    }
}

/// A command that starts samplers elsewhere.
struct Remote {
    place: String,
    child: Child,
    started: Instant,
    log: std::path::PathBuf,
}

impl Remote {
    fn start(
        place: String,
        words: &[String],
        index: usize,
        mailbox: &Mailbox,
    ) -> Result<Self, Error> {
        let log = mailbox.control().join(format!("sampler-{index}.log"));
        let mut command = Command::new(&words[0]);
        // Inside an allocation, these would describe that one.
        let stale = std::env::vars_os().map(|(name, _)| name).filter(|name| {
            os::lossy(name).starts_with("SLURM_") && !os::lossy(name).starts_with("SLURM_CONF")
        });
        stale.for_each(|name| _ = command.env_remove(name));
        // In a group of its own, Ctrl-C doesn't kill a gdb that has yet to detach.
        command.args(&words[1..]).env("SLURM_OVERLAP", "1").stdin(Stdio::null()).process_group(0);
        let spawned =
            File::create(&log).and_then(|log| command.stdout(log.try_clone()?).stderr(log).spawn());
        let child = spawned.map_err(|error| MissingRequirement {
            problem: format!("can't start {} for {place}: {error}", words[0]),
            remedy: "It must be on PATH.".into(),
        })?;
        Ok(Self { place, child, started: Instant::now(), log })
    }

    /// Adds what its samplers have seen, and returns a note if any has failed. `stopped` tells
    /// when all samplers were told to stop.
    fn finish(
        mut self,
        request: &Request,
        mailbox: &Mailbox,
        stopped: &dyn Fn() -> Option<Instant>,
        sampled_ranks: &mut Vec<SampledRank>,
    ) -> Option<String> {
        let said =
            || String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned();
        let whole = (ROUND_LIMIT + request.interval).saturating_mul(request.samples);
        // When the others are done or all are told to stop, one that is frozen isn't waited for.
        let mut cutoff = None;
        let has_ended = loop {
            let (said, age) = (said(), self.started.elapsed());
            if let Some(stopped) = stopped() {
                cutoff = Some(stopped - self.started + STRAGGLING);
            } else if said.contains("seen-") {
                cutoff.get_or_insert(age * 2 + STRAGGLING);
            }
            let limit = if said.contains(sampler::GREETING) {
                cutoff.unwrap_or(whole)
            } else {
                START_LIMIT
            };
            if !matches!(self.child.wait_timeout(Duration::from_millis(500)), Ok(None)) {
                break true;
            } else if age > limit {
                let _ = killpg(Pid::from_raw(self.child.id() as i32), Signal::SIGTERM);
                let _ = self.child.wait_timeout(Duration::from_secs(5));
                break false;
            }
        };
        let said = said();
        let (names, rest): (Vec<_>, Vec<_>) =
            said.lines().partition(|line| line.starts_with("seen-"));
        let read: Vec<Vec<SampledRank>> =
            names.iter().filter_map(|name| mailbox.await_message(name).ok()).collect();
        let greetings = rest.iter().filter(|line| **line == sampler::GREETING).count();
        let is_whole = has_ended
            && !read.is_empty()
            && read.len() == greetings
            && self.child.wait().is_ok_and(|status| status.success());
        sampled_ranks.extend(read.into_iter().flatten());
        let complaint = rest
            .into_iter()
            .filter(|line| *line != sampler::GREETING)
            .map(|line| line.trim_start_matches("error: "))
            .take(3)
            .join("; ");
        let complaint =
            if complaint.is_empty() { "no answer".into() } else { text::printable(&complaint) };
        (!is_whole).then(|| format!("Not all of {} was reached: {complaint}.", self.place))
    }
}
