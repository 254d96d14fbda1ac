//! Takes the trials' files into a bundle, as many of them as there is room for.

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use walkdir::WalkDir;

use super::archive::{MAX_FILES, MAX_UNPACKED};
use crate::backtrace::{Source, listing};
use crate::launch::Mailbox;
use crate::privacy::{MAX_LOG, Scrubber};
use crate::report::{Files, Run, Shelf, Trial};
use crate::{os, text};

const FILES_OF_A_RANK: usize = 5;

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
    pub scrubber: &'a Scrubber,
    pub has_values: bool,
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
        let mut take = |path: PathBuf, is_gdbs: bool| {
            let path = os::lossy(path);
            let limit = if is_gdbs { MAX_LOG } else { ration.file_bytes };
            let Some(file) = self.directory.excerpt(&path, limit) else { return };
            let text = if is_gdbs && !self.has_values {
                listing::without_values(&file.text)
            } else {
                file.text
            };
            found.shortened += usize::from(!file.is_whole);
            found.files.insert(
                self.scrubber.text(&path),
                text::printable(&self.scrubber.text(&text)).into(),
            );
        };
        for path in
            [mailbox.launcher_output(), mailbox.hook_output("setup"), mailbox.hook_output("verify")]
        {
            take(path, false);
        }
        for rank in ranks {
            take(mailbox.backtrace(rank, Source::Gdb), true);
            let quick = mailbox.backtrace(rank, Source::Quick);
            let others: [_; FILES_OF_A_RANK - 1] =
                [quick, mailbox.output(rank), mailbox.calls(rank), mailbox.collectives(rank)];
            others.into_iter().for_each(|path| take(path, false));
        }
    }

    /// As it is, since nothing in an HDF5 file can be replaced.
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
            files.insert(self.scrubber.text(&os::lossy(name)), fs::read(entry.path()).ok()?);
        }
        Some(())
    }
}

/// Where a trial's data is in a bundle, wherever it was made.
pub fn data_directory(trial: &Trial) -> String {
    format!("{}/data", trial.directory)
}
