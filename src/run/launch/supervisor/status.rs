//! Keeps a rank's status up to date, and posts it for h5repro.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use nix::unistd::getpid;

use super::rank::RankProcess;
use crate::evidence::RankState;
use crate::inspect::usage;
use crate::run::launch::mailbox::Flag;
use crate::run::launch::{Mailbox, RankSpec, Status, Stream, resources};
use crate::util::os::{self, Identity};

/// One rank's status, and the way to h5repro.
pub struct Reporter {
    pub status: Status,
    mailbox: Mailbox,
    number: u32,
    ranks: u32,
    /// Where the rank runs.
    directory: PathBuf,
    /// Whether h5repro may be on another host, which sees files late.
    is_spread: bool,
    /// Whether the status couldn't be written. That never ends the job.
    pub is_unposted: bool,
}

impl Reporter {
    pub fn new(mailbox: &Mailbox, spec: &RankSpec, number: u32) -> Self {
        mailbox.reserve_for_status(number);
        let state = RankState { host: os::hostname(), ..RankState::default() };
        Self {
            status: Status { state, supervisor: Identity::own().cloned(), ..Status::default() },
            mailbox: mailbox.clone(),
            number,
            ranks: spec.ranks,
            directory: spec.rank.directory.clone().into(),
            is_spread: spec.is_spread,
            is_unposted: false,
        }
    }

    /// Posts that the rank couldn't be started, and why.
    pub fn post_unstartable(mut self, reason: String) -> io::Result<()> {
        (self.status.state.unstartable, self.status.state.gone) = (Some(reason), true);
        self.mailbox.post_status(self.number, &mut self.status)
    }

    pub fn post(&mut self) {
        self.is_unposted = self.mailbox.post_status(self.number, &mut self.status).is_err();
    }

    /// Posts all that is known of the rank, with its past.
    pub fn post_all(&mut self, rank: &mut RankProcess) {
        self.update(rank, true);
        self.post();
    }

    /// Posts all, and asks h5repro to look at once. Returns whether h5repro will hear it.
    pub fn sound_alarm(&mut self, rank: &mut RankProcess) -> bool {
        self.post_all(rank);
        log::debug!("alarm: {:?}, {:?}", self.status.state.termination, self.status.state.exit);
        self.mailbox.raise(Flag::Alarm).is_ok() && !self.is_unposted
    }

    /// Brings the status up to date with the recorder.
    pub fn update(&mut self, rank: &mut RankProcess, with_past: bool) {
        let (process, state) = (rank.pid(), &mut self.status.state);
        // A witness's backtrace is of one wait, and must not be taken for a later place.
        if std::mem::take(&mut state.waits_in_mpi) {
            self.status.return_addresses.clear();
        }
        // Once the rank is on its way out, there may be no later chance to ask for its past.
        let mut record = rank.reader.record(with_past || state.termination.is_some());
        if let Some(record) = &mut record {
            record.past.trim(self.ranks);
            record.finished |= state.gone || rank.reader.rank() != Some(process);
        }
        let waits = record.iter().flat_map(|record| record.waits());
        state.efforts =
            waits.filter_map(|(t, _)| Some((t.id, usage::effort(process, t.id)?))).collect();
        (state.record, state.pid) = (record, process.as_raw());
        if with_past {
            // A log that ends early is checked as far as it goes.
            let _ = rank.reader.save_call_log(&self.mailbox.call_log(self.number));
            rank.console.catch_up();
            state.full_directory =
                resources::is_full(&self.directory).then(|| os::lossy(&self.directory));
            self.flush_output(rank);
        }
    }

    /// Notes the programs that the rank's processes run, since one may have an MPI linked into it.
    pub fn note_programs(&mut self) {
        const MOST: usize = 64;
        let processes = os::descendants_quickly(getpid()).into_iter();
        let programs = processes.flat_map(|process| fs::read_link(format!("/proc/{process}/exe")));
        let room = MOST.saturating_sub(self.status.programs.len());
        self.status.programs.extend(programs.take(room).map(os::lossy));
    }

    pub fn flush_output(&mut self, process: &RankProcess) {
        let (mailbox, rank) = (&self.mailbox, self.number);
        let [output, errors] = Stream::BOTH.map(|stream| mailbox.spool(rank, stream));
        self.flush([
            mailbox.events_file(rank),
            mailbox.files().output(rank),
            mailbox.trace(rank),
            mailbox.call_log(rank),
            output,
            errors,
        ]);
        self.status.was_short_of_room |= process.console.has_lost_output();
    }

    /// Sends files to the file server, and lets h5repro know how much to wait for.
    pub fn flush<const N: usize>(&mut self, files: [PathBuf; N]) {
        let size = |path: PathBuf| {
            let file = File::open(&path).ok()?;
            let size = file.metadata().ok().map(|file| file.len()).filter(|&size| size > 0)?;
            file.sync_data().ok().map(|()| (path, size))
        };
        if self.is_spread {
            self.status.written = files.into_iter().filter_map(size).collect();
        }
    }
}
