//! A trial's directory, and the files in it through which its processes talk.

use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::message::{GuardSpec, Order, RankSpec, Status};
use super::{Stream, disk_reserve};
use crate::evidence::TrialFiles;
use crate::evidence::event::Event;
use crate::inspect::backtrace::gdb;
use crate::util::os;

const CONTROL: &str = "control";
/// How a supervisor's error starts if its host can't see a directory. It then has no mailbox, so the error
/// reaches h5repro in the launcher's output.
const UNSHARED: &str = "the host ";

/// A supervisor's error that its host can't see a directory, if this line of the launcher's output is one.
pub fn unshared_directory(line: &str) -> Option<&str> {
    line.strip_prefix("error: ").filter(|error| error.starts_with(UNSHARED))
}

/// A file that any supervisor can make. One serves all ranks, so that waiting for news is one look.
#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Flag {
    Alarm,
    Bell,
    /// The scheduler has told the ranks that time is short.
    Warning,
    /// Up from the start. A supervisor whose last words are lost lowers it, which even a full disk allows.
    Writable,
}

#[derive(Clone, Debug)]
pub struct Mailbox {
    trial: PathBuf,
}

impl Mailbox {
    pub fn open(trial: &Path) -> Self {
        Self { trial: trial.into() }
    }

    pub fn create(trial: &Path) -> io::Result<Self> {
        let mailbox = Self::open(trial);
        fs::create_dir(mailbox.control())?;
        gdb::write_scripts(&mailbox.control())?;
        mailbox.raise(Flag::Writable)?;
        disk_reserve::set_aside(&mailbox.reserve("order"), 16 << 10);
        Ok(mailbox)
    }

    /// Opens the mailbox of a job that h5repro didn't launch, for one rank. The first to come makes it.
    pub fn join(trial: &Path, rank: u32) -> io::Result<Self> {
        let mailbox = Self::open(trial);
        fs::DirBuilder::new().recursive(true).mode(0o700).create(mailbox.control())?;
        if fs::symlink_metadata(trial)?.uid() != nix::unistd::geteuid().as_raw() {
            return Err(io::Error::other("it is another user's"));
        }
        // Two jobs of one name must not be taken for one.
        fs::File::create_new(mailbox.control().join(format!("rank-{rank}.seat")))?;
        if rank == 0 {
            gdb::write_scripts(&mailbox.control()).inspect_err(|_| mailbox.remove())?;
        }
        Ok(mailbox)
    }

    pub fn is_there(&self) -> bool {
        fs::File::open(self.control()).is_ok()
    }

    /// Removes it, in one step as far as others can see.
    pub fn remove(&self) {
        let doomed = self.trial.with_added_extension(format!("{:08x}", fastrand::u32(..)));
        let _ = fs::rename(&self.trial, &doomed)
            .and_then(|()| fs::remove_dir_all(&doomed).or_else(|_| fs::remove_dir_all(&doomed)));
    }

    pub fn trial(&self) -> &Path {
        &self.trial
    }

    /// The directory of the files that matter only while the job runs.
    pub fn control(&self) -> PathBuf {
        self.trial.join(CONTROL)
    }

    /// The files that stay when the trial is over.
    pub fn files(&self) -> TrialFiles<'_> {
        TrialFiles(&self.trial)
    }

    pub fn events_file(&self, rank: u32) -> PathBuf {
        self.control().join(format!("rank-{rank}.events"))
    }

    /// The file with all that a rank on another host has printed, while that is being passed on.
    pub fn spool(&self, rank: u32, stream: Stream) -> PathBuf {
        self.control().join(format!("rank-{rank}.{stream}"))
    }

    pub fn call_log(&self, rank: u32) -> PathBuf {
        self.control().join(format!("rank-{rank}.calls"))
    }

    pub fn trace(&self, rank: u32) -> PathBuf {
        self.control().join(format!("rank-{rank}.trace"))
    }

    /// A rank's events. A line that a dying rank left unfinished is passed over.
    pub fn events(&self, rank: u32) -> Vec<Event> {
        let lines = fs::read(self.events_file(rank)).unwrap_or_default();
        lines.split(|&b| b == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect()
    }

    pub fn guard_spec(&self) -> io::Result<GuardSpec> {
        self.read("guard-spec")
    }

    pub fn post_guard_spec(&self, guard_spec: &GuardSpec) -> io::Result<()> {
        self.post("guard-spec", guard_spec).map(drop)
    }

    pub fn post_rank_spec(&self, spec: &RankSpec) -> io::Result<()> {
        os::write_privately(&self.file("rank-spec"), &serde_json::to_vec(spec)?)
    }

    /// The ranks' spec, once this host sees it and the rank's directory.
    pub fn await_rank_spec(&self) -> anyhow::Result<RankSpec> {
        let spec: RankSpec = self.await_message("rank-spec")?;
        let directory = Path::new(&spec.rank.directory);
        patiently(directory, || fs::metadata(directory))?;
        Ok(spec)
    }

    pub fn await_message<T: DeserializeOwned>(&self, name: &str) -> anyhow::Result<T> {
        patiently(&self.control(), || self.read(name))
    }

    /// Makes a network file system show what another host has written.
    pub fn refresh(&self) {
        os::refresh(&self.control());
    }

    pub fn order(&self) -> Option<Order> {
        self.refresh();
        self.read("order").ok()
    }

    pub fn post_order(&self, order: &Order) -> io::Result<()> {
        self.post("order", order).map(drop).or_else(|_| self.post_in_reserve("order", order))
    }

    pub fn status(&self, rank: u32) -> Option<Status> {
        self.read(&format!("rank-{rank}")).ok()
    }

    pub fn reserve_for_status(&self, rank: u32) {
        disk_reserve::set_aside(&self.reserve(&format!("rank-{rank}")), 128 << 10);
    }

    /// Writes a rank's status. On a full disk the status says so, and may lose its long history.
    pub fn post_status(&self, rank: u32, status: &mut Status) -> io::Result<()> {
        let name = format!("rank-{rank}");
        if self.post(&name, status).is_ok() {
            return Ok(());
        }
        status.was_short_of_room = true;
        self.post_in_reserve(&name, status).or_else(|_| {
            status.state.record.iter_mut().for_each(|record| record.past.trim(u32::MAX));
            self.post_in_reserve(&name, status)
        })
    }

    /// Fails if a supervisor couldn't say how its rank ended. Ask once.
    pub fn check_writable(&self) -> io::Result<()> {
        if self.lower(Flag::Writable) {
            return Ok(());
        }
        // For the system's own words, if the cause is still there.
        self.post("ballast", &"x".repeat(64 << 10))?;
        Err(io::Error::other("a rank's host couldn't write there; the disk may have been full"))
    }

    pub fn raise(&self, flag: Flag) -> io::Result<()> {
        fs::write(self.control().join(<&str>::from(flag)), "")
    }

    /// Returns whether the flag was up.
    pub fn lower(&self, flag: Flag) -> bool {
        fs::remove_file(self.control().join(<&str>::from(flag))).is_ok()
    }

    /// Returns the path of the file.
    pub fn post(&self, name: &str, message: &impl Serialize) -> io::Result<PathBuf> {
        let path = self.file(name);
        os::write_atomically(&path, &serde_json::to_vec(message)?)?;
        Ok(path)
    }

    fn post_in_reserve(&self, name: &str, message: &impl Serialize) -> io::Result<()> {
        disk_reserve::write(&self.reserve(name), &serde_json::to_vec(message)?)?;
        // It is out of date, and would be read first.
        let _ = fs::remove_file(self.file(name));
        Ok(())
    }

    fn reserve(&self, name: &str) -> PathBuf {
        self.file(name).with_extension("reserve")
    }

    fn file(&self, name: &str) -> PathBuf {
        self.control().join(format!("{name}.json"))
    }

    pub fn read<T: DeserializeOwned>(&self, name: &str) -> io::Result<T> {
        let content = fs::read(self.file(name));
        let content =
            content.or_else(|error| disk_reserve::read(&self.reserve(name)).ok_or(error))?;
        Ok(serde_json::from_slice(&content)?)
    }
}

/// Gives a shared file system some time to show what is in a directory.
fn patiently<T>(directory: &Path, attempt: impl Fn() -> io::Result<T>) -> anyhow::Result<T> {
    const LAG: Duration = Duration::from_secs(6);
    let start = Instant::now();
    loop {
        match attempt() {
            Err(_) if start.elapsed() < LAG => {
                std::thread::sleep(super::ALERT.max(start.elapsed() / 4))
            }
            Err(error) => {
                let (host, directory) = (
                    os::hostname(),
                    directory
                        .parent()
                        .filter(|_| directory.ends_with(CONTROL))
                        .unwrap_or(directory),
                );
                anyhow::bail!("{UNSHARED}{host} can't see {}: {error}", directory.display());
            }
            Ok(found) => return Ok(found),
        }
        directory.ancestors().collect::<Vec<_>>().into_iter().rev().for_each(os::refresh);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_that_was_lost_is_an_error_though_there_is_room_again() {
        let trial = tempfile::tempdir().unwrap();
        let mailbox = Mailbox::create(trial.path()).unwrap();
        fs::create_dir(mailbox.file("rank-0")).unwrap();
        mailbox.post_status(0, &mut Status::default()).unwrap_err();
        mailbox.lower(Flag::Writable);
        fs::remove_dir(mailbox.file("rank-0")).unwrap();
        let error = mailbox.check_writable().unwrap_err().to_string();
        assert_eq!(error, "a rank's host couldn't write there; the disk may have been full");
    }
}
