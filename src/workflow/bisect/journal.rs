//! The trials of a search, one JSON line each, from which the same command goes on.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::{Deserialize, Serialize};

use crate::evidence::outcome::Outcome;
use crate::report::bisection::Facts;
use crate::run::RunDirectory;
use crate::util::Error;

const FILE: &str = "trials.jsonl";
const NAME: &str = "bisect";

/// The file of trials, which is locked for as long as it is open.
pub struct Journal {
    file: File,
    /// A hash of all that the search depends on.
    search: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    /// The first: a hash of all that the search depends on.
    Search(String),
    Trial(Entry),
    Finished,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub point: u64,
    pub outcome: Outcome,
    pub facts: Facts,
}

impl Journal {
    /// Takes up this search if it is unfinished, in `out` or among the default directories; or else
    /// begins it.
    pub fn open(
        out: Option<&Path>,
        search: &str,
    ) -> Result<(Self, RunDirectory, Vec<Entry>), Error> {
        let places = out.map_or_else(|| RunDirectory::earlier(NAME), |out| vec![out.into()]);
        if let Some((place, (journal, entries))) = places
            .into_iter()
            .find_map(|place: PathBuf| Self::resume(&place, search).map(|found| (place, found)))
        {
            return Ok((journal, RunDirectory::reopen(place)?, entries));
        }
        let directory = RunDirectory::create_for_runs(out, NAME)?;
        let file = File::options().append(true).create_new(true).open(directory.shown.join(FILE));
        let mut journal =
            Self { file: file.context("can't begin the journal")?, search: search.into() };
        let _ = journal.file.try_lock();
        journal.write(&Line::Search(search.into()))?;
        Ok((journal, directory, Vec::new()))
    }

    fn resume(place: &Path, search: &str) -> Option<(Self, Vec<Entry>)> {
        let (mut file, mut text) =
            (File::options().read(true).append(true).open(place.join(FILE)).ok()?, String::new());
        if let Err(fs::TryLockError::WouldBlock) = file.try_lock() {
            return None;
        }
        file.read_to_string(&mut text).ok()?;
        // A line that was cut short is passed over.
        let mut lines = text.lines().filter_map(|line| serde_json::from_str(line).ok());
        matches!(lines.next()?, Line::Search(own) if own == search).then_some(())?;
        let entries: Vec<_> = lines
            .map(|line| if let Line::Trial(entry) = line { Some(entry) } else { None })
            .collect::<Option<_>>()?;
        file.write_all(b"\n").ok()?;
        // What was in the way may have been put right since.
        Some((
            Self { file, search: search.into() },
            entries.into_iter().filter(|entry| entry.outcome != Outcome::Unusable).collect(),
        ))
    }

    pub fn add(&mut self, entry: &Entry) -> anyhow::Result<()> {
        self.write(&Line::Trial(entry.clone()))
    }

    /// Forgets all trials but these.
    pub fn restart(&mut self, kept: &[Entry]) -> anyhow::Result<()> {
        self.file.set_len(0).context("can't write the journal")?;
        self.write(&Line::Search(self.search.clone()))?;
        kept.iter().try_for_each(|entry| self.add(entry))
    }

    pub fn finish(mut self) -> anyhow::Result<()> {
        self.write(&Line::Finished)
    }

    fn write(&mut self, line: &Line) -> anyhow::Result<()> {
        self.file
            .write_all((serde_json::to_string(line)? + "\n").as_bytes())
            .context("can't write the journal")
    }
}
