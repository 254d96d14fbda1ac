//! Takes the trials' files into a bundle, as many of them as there is room for.

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use walkdir::WalkDir;

use super::Extra;
use super::archive::{MAX_FILES, MAX_UNPACKED};
use super::filter::{Filter, Program};
use crate::evidence::backtrace::Source;
use crate::report::{FileSource, Files, Run, Trial};
use crate::run::launch::Mailbox;
use crate::system::privacy::{MAX_LOG, diagnostics};
use crate::util::{os, text};

const FILES_OF_A_RANK: usize = 5;
/// How much more of a log is searched for messages than is taken of it.
const SEARCHED: usize = 32;

/// How much is taken.
#[derive(Clone, Copy)]
pub struct Ration {
    pub has_data: bool,
    file_bytes: usize,
    /// `None` is all.
    ranks_of_a_group: Option<usize>,
    trials: usize,
}

impl Ration {
    /// The largest first.
    pub fn all(run: &Run, wants_data: bool) -> impl Iterator<Item = Self> {
        const SHORT: usize = 16 << 10;
        let files = run.described().len() * run.setting.ranks as usize * FILES_OF_A_RANK;
        let file_bytes = (MAX_UNPACKED / 2 / files.max(1)).clamp(SHORT, MAX_LOG);
        let whole =
            Self { has_data: false, file_bytes, ranks_of_a_group: None, trials: usize::MAX };
        let short = Self { file_bytes: SHORT, ..whole };
        let every_rank = [Self { has_data: true, ..whole }, whole, short].into_iter();
        let every_rank =
            every_rank.filter(move |ration| files < MAX_FILES && (wants_data || !ration.has_data));
        let few = Self { ranks_of_a_group: Some(4), trials: 10, ..short };
        every_rank.chain([few, Self { ranks_of_a_group: Some(1), trials: 1, ..short }])
    }
}

pub struct Collector<'a> {
    pub directory: &'a PathBuf,
    pub run: &'a Run,
    pub filter: &'a Filter<'a>,
}

/// What a trial's file is, which decides what is taken of it. Any other file is left out.
#[derive(Clone, Copy)]
enum Kind {
    LauncherLog,
    ProgramLog,
    GdbBacktrace,
    /// All of it is written by h5repro, or by a program of h5repro's.
    Own,
}

#[derive(Default)]
pub struct Collection {
    pub files: Files,
    pub cut: Vec<String>,
    /// A sentence for each trial whose files are gone.
    pub missing: Vec<String>,
    shortened: usize,
}

impl Collector<'_> {
    /// The files of the trials that the report describes; `None` if there is far too much data.
    pub fn collect(&self, ration: Ration) -> Option<Collection> {
        let (mut found, trials) = (Collection::default(), self.run.described());
        for trial in trials.iter().take(ration.trials) {
            if !self.directory.join(&trial.directory).is_dir() {
                found.missing.push(format!(
                    "{}/ is gone, and so is that trial's evidence.",
                    trial.directory
                ));
            }
            self.take_trial(trial, ration, &mut found);
            if ration.has_data {
                self.take_data(trial, &mut found.files)?;
            }
        }
        let (shortened, kib) = (text::count(found.shortened, "file"), ration.file_bytes >> 10);
        found.cut.extend(
            (found.shortened > 0).then(|| format!("the middle of {shortened} of over {kib} KiB")),
        );
        found.cut.extend(
            ration
                .ranks_of_a_group
                .map(|n| format!("the files of all but {} of each group", text::count(n, "rank"))),
        );
        found
            .cut
            .extend((trials.len() > ration.trials).then(|| {
                format!("the files of all but {}", text::count(ration.trials, "finding"))
            }));
        Some(found)
    }

    fn take_trial(&self, trial: &Trial, ration: Ration, found: &mut Collection) {
        const MAX_GROUPS: usize = 64;
        let findings = self.run.findings.iter().filter(|finding| finding.trial == trial.number);
        let groups = findings.flat_map(|finding| &finding.diagnosis.groups).take(MAX_GROUPS);
        let ranks = match ration.ranks_of_a_group {
            None => (0..self.run.setting.ranks).collect_vec(),
            Some(few) => groups
                .flat_map(|group| group.ranks.iter().take(few))
                .copied()
                .chain([0])
                .unique()
                .collect(),
        };
        let mailbox = Mailbox::open(trial.directory.as_ref());
        let mut take = |path: PathBuf, kind| {
            let path = os::lossy(path);
            let Some((text, is_whole)) = self.read(&path, kind, ration) else { return };
            let scrubber = &self.filter.scrubber;
            found.shortened += usize::from(!is_whole);
            found.files.insert(scrubber.code(&path), text::printable(&scrubber.text(&text)).into());
        };
        take(mailbox.files().launcher_output(), Kind::LauncherLog);
        for hook in ["setup", "verify"] {
            take(mailbox.files().hook_output(hook), Kind::ProgramLog);
        }
        let is_own = Program::of(&self.run.setting.subject) == Program::Own;
        for rank in ranks {
            let files: [_; FILES_OF_A_RANK] = [
                (mailbox.files().backtrace(rank, Source::Gdb), Kind::GdbBacktrace),
                (mailbox.files().backtrace(rank, Source::Quick), Kind::Own),
                (mailbox.files().output(rank), if is_own { Kind::Own } else { Kind::ProgramLog }),
                (mailbox.files().calls(rank), Kind::Own),
                (mailbox.files().collectives(rank), Kind::Own),
            ];
            files.into_iter().for_each(|(path, kind)| take(path, kind));
        }
    }

    /// What may go in of a file, before it is scrubbed; and whether none of that is cut.
    fn read(&self, path: &str, kind: Kind, ration: Ration) -> Option<(String, bool)> {
        let read =
            |limit| self.directory.excerpt(path, limit).map(|file| (file.text, file.is_whole));
        let judge = match kind {
            Kind::Own => return read(ration.file_bytes),
            Kind::GdbBacktrace => {
                return read(MAX_LOG)
                    .map(|(text, is_whole)| (self.filter.backtrace(text), is_whole));
            }
            Kind::LauncherLog => diagnostics::of_launcher,
            Kind::ProgramLog => diagnostics::of_program,
        };
        if self.filter.request.has(Extra::Output) {
            let (log, is_whole) = read(ration.file_bytes)?;
            return Some((self.filter.output(&judge(&log)), is_whole));
        }
        let (log, is_whole) = read(SEARCHED * ration.file_bytes)?;
        let messages = Files::from([(path.into(), self.filter.output(&judge(&log)).into())]);
        let messages = messages.excerpt(path, ration.file_bytes)?;
        Some((messages.text, is_whole && messages.is_whole))
    }

    /// Adds a trial's data as it is, since nothing in an HDF5 file can be replaced.
    fn take_data(&self, trial: &Trial, files: &mut Files) -> Option<()> {
        let Some(data) = trial.data.as_ref().map(|data| self.directory.join(data)) else {
            return Some(());
        };
        let mut room = MAX_UNPACKED.checked_sub(files.values().map(Vec::len).sum())? as u64;
        for entry in
            WalkDir::new(&data).into_iter().flatten().filter(|entry| entry.file_type().is_file())
        {
            room = room.checked_sub(entry.metadata().ok()?.len())?;
            let name =
                Path::new(&data_directory(trial)).join(entry.path().strip_prefix(&data).ok()?);
            files.insert(self.filter.scrubber.code(&os::lossy(name)), fs::read(entry.path()).ok()?);
        }
        Some(())
    }
}

/// Where a trial's data is in a bundle, wherever it was made.
pub fn data_directory(trial: &Trial) -> String {
    format!("{}/data", trial.directory)
}
