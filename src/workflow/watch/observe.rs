//! The process that each rank of a watched job starts.

use std::io::{ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use anyhow::Context;
use nix::sys::signal::Signal;
use nix::unistd::{Pid, getpid};

use super::{ERRAND_VARIABLE, Errand, job, say};
use crate::inspect::recorder::Reader;
use crate::protocol::shared_state::WAKE_SIGNAL;
use crate::run::launch::supervisor::{Observer, Seat, Tidings};
use crate::run::launch::{Mailbox, resources};
use crate::system::cluster::{self, job_name, scheduler};
use crate::util::os::inheritance::Descriptors;
use crate::util::os::{self, Identity};

/// How the name of a job's mailbox starts.
const MAILBOX: &str = ".h5repro-watch-";
/// A mailbox is written every minute, so one that hasn't been for this long is a killed job's.
const STALE: Duration = Duration::from_secs(24 * 3600);
/// How long an earlier job of the same name may take to clear up.
const HANDOVER: Duration = Duration::from_secs(3);
/// How long an observer may keep the launcher waiting for the rank's standard error.
const OVERSTAY: Duration = Duration::from_secs(120);

/// Whatever goes wrong, the job hears of it in one line at most.
pub fn observe() {
    let mut number = cluster::own_rank();
    if let Err(error) = serve(&mut number)
        && number.is_none_or(|number| number == 0)
    {
        say(&format!("the job runs unwatched: {error:#}"));
    }
}

fn serve(own_number: &mut Option<u32>) -> anyhow::Result<()> {
    let inherited = Descriptors::inherited()?;
    let reader = Reader::open(getpid());
    inherited.give_up()?;
    let mut reader = reader?.context("`observe` is for the recorder to start")?;
    let errand: Errand = serde_json::from_str(&std::env::var(ERRAND_VARIABLE)?)?;
    let (nap, warning) = (napper()?, warnings()?);
    let rank = reader.rank().context("the recorder has no rank")?;
    let (number, ranks) = loop {
        match reader.counters().world {
            Some(world) => break world,
            None if reader.termination().is_some() || !os::is_alive(rank) => return Ok(()),
            None => nap(Duration::from_millis(20)),
        }
    };
    *own_number = Some(number);
    thread::spawn(move || let_go_of_standard_error(rank));

    let (job, is_spread) = (job_name::of(rank, ranks), resources::ranks_here() < ranks.into());
    let place = if is_spread { errand.shared.clone() } else { std::env::temp_dir() };
    let mailbox = join(&place.join(format!("{MAILBOX}{job}")), number)
        .with_context(|| format!("can't write in {}", place.display()))?;
    let seat = Seat {
        job,
        number,
        ranks,
        is_spread,
        directory: std::env::current_dir().unwrap_or_default(),
    };
    let observer = Observer::new(&mailbox, seat.clone(), reader, rank, errand.request.gdb.clone());
    let tidings = Tidings::new();
    thread::scope(|scope| {
        scope.spawn(|| observer.reside(&tidings, &nap, &warning));
        if number == 0 {
            sweep(&place);
            job::watch(&errand, &mailbox, &seat, rank, &tidings);
            mailbox.remove();
        } else if number == ranks - 1 && !does_first_join(&mailbox, rank) {
            say(&job::unreached(&[0], &errand));
            mailbox.remove();
        }
    });
    let first = mailbox.status(0).and_then(|status| status.supervisor);
    if first.as_ref().is_some_and(Identity::has_ended) {
        mailbox.remove();
    }
    Ok(())
}

/// Waits for rank 0's observer, without which nobody watches the job.
fn does_first_join(mailbox: &Mailbox, rank: Pid) -> bool {
    let (start, mut last_alive) = (Instant::now(), Instant::now());
    while start.elapsed() < job::GATHERING && last_alive.elapsed() < HANDOVER {
        mailbox.refresh();
        if mailbox.status(0).is_some() || !mailbox.is_there() {
            return true;
        } else if os::is_alive(rank) {
            last_alive = Instant::now();
        }
        thread::sleep((start.elapsed() / 4).max(Duration::from_millis(5)));
    }
    false
}

/// A sleep that the rank can cut short.
fn napper() -> io::Result<impl Fn(Duration) + Sync> {
    let (bell, rope) = UnixStream::pair()?;
    signal_hook::low_level::pipe::register(WAKE_SIGNAL, rope)?;
    Ok(move |limit| {
        _ = bell.set_read_timeout(Some(limit)).and_then(|()| (&bell).read(&mut [0; 16]))
    })
}

/// Takes the last signal by which a scheduler has warned. It sends those to each process of a job.
fn warnings() -> io::Result<impl Fn() -> Option<Signal> + Sync> {
    let last = Arc::new(AtomicUsize::new(0));
    let terminate = scheduler::is_in_allocation().then_some(Signal::SIGTERM);
    for signal in scheduler::WARNINGS.into_iter().chain(terminate) {
        signal_hook::flag::register_usize(signal as i32, Arc::clone(&last), signal as usize)?;
    }
    Ok(move || Signal::try_from(last.swap(0, Relaxed) as i32).ok())
}

/// A launcher waits for that to be closed, which a stuck file system must not prevent.
fn let_go_of_standard_error(rank: Pid) {
    while os::is_alive(rank) {
        thread::sleep(OVERSTAY / 4);
    }
    thread::sleep(OVERSTAY);
    let _ = nix::unistd::dup2_stderr(io::stdout());
}

fn join(mailbox: &Path, rank: u32) -> io::Result<Mailbox> {
    let start = Instant::now();
    loop {
        match Mailbox::join(mailbox, rank) {
            Err(error)
                if error.kind() == ErrorKind::AlreadyExists && start.elapsed() < HANDOVER =>
            {
                thread::sleep(Duration::from_millis(50))
            }
            joined => return joined,
        }
    }
}

/// Removes the mailboxes that this user's killed jobs have left.
fn sweep(place: &Path) {
    let is_stale = |mailbox: &Mailbox| {
        fs::symlink_metadata(mailbox.control()).is_ok_and(|it| {
            let age = it.modified().ok().and_then(|time| time.elapsed().ok());
            it.uid() == nix::unistd::geteuid().as_raw() && age.is_some_and(|age| age > STALE)
        })
    };
    let entries = fs::read_dir(place).into_iter().flatten().flatten();
    let mailboxes = entries.filter(|entry| os::lossy(entry.file_name()).starts_with(MAILBOX));
    mailboxes.map(|entry| Mailbox::open(&entry.path())).filter(is_stale).for_each(|it| it.remove());
}
