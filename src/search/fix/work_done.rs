//! What a program did in one trial: how much it wrote and read, and which of its calls failed.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::evidence::Evidence;
use crate::evidence::record::{FailedCall, Past, Record};
use crate::protocol::shared_state::doubt;

/// A call's address keeps its remainder by this, wherever the program is loaded.
const PAGE: u64 = 4096;

/// The files of a trial, as they were at its end.
#[derive(Clone, Debug, Default)]
pub struct Files {
    /// The size of all that were written; `None` if the program has removed one.
    pub bytes: Option<u64>,
    /// Of the files that a call failed to open: those that don't exist, and those that the trial made.
    pub missing: BTreeSet<String>,
    pub new: BTreeSet<String>,
}

/// A way to count a program's work. Calls count from when they begin, since a rank may hang in one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Measure {
    DatasetWrites,
    AttributeWrites,
    /// The program's own calls. How many HDF5 makes depends on its settings.
    MpiWrites,
    FileBytes,
    DatasetElements,
    MpiBytes,
    Creations,
    DatasetReads,
    MpiReads,
}

/// What makes two failed calls the same one, in any trial.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallSite {
    call: String,
    offset: u64,
    /// Without digits, and for a file without its directory.
    object: String,
}

/// A call that has failed in a trial.
#[derive(Clone, Debug)]
pub struct FailuresAtSite {
    /// The first such failure that is known, and its place among its rank's calls.
    pub words: String,
    pub sequence: u64,
    /// On how many ranks it failed.
    pub ranks: usize,
    /// Whether it only looked for something that wasn't there.
    pub is_existence_check: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Work {
    /// A measure that isn't known is left out.
    pub amounts: BTreeMap<Measure, u64>,
    pub failed: BTreeMap<CallSite, FailuresAtSite>,
    /// Whether calls may have failed that are not in `failed`.
    pub has_lost_failures: bool,
    /// Whether ranks ended with different collective HDF5 calls on a file.
    pub has_mismatch: bool,
}

impl Measure {
    fn of_call(call: &str) -> Option<Self> {
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| call.starts_with(prefix));
        match call {
            _ if starts(&["H5Dwrite"]) => Some(Self::DatasetWrites),
            _ if starts(&["H5Dread"]) => Some(Self::DatasetReads),
            _ if starts(&["H5Awrite"]) => Some(Self::AttributeWrites),
            _ if starts(&["MPI_File_write", "MPI_File_iwrite"]) => Some(Self::MpiWrites),
            _ if starts(&["MPI_File_read", "MPI_File_iread"]) => Some(Self::MpiReads),
            _ => creates(call).then_some(Self::Creations),
        }
    }
}

impl CallSite {
    fn of(failure: &FailedCall, past: &Past) -> Self {
        let FailedCall { call, object, caller, .. } = failure;
        let is_file = call.starts_with("H5F") || call.starts_with("MPI_");
        let object = object.rsplit('/').next().filter(|_| is_file).unwrap_or(object);
        let object = object.replace(|c: char| c.is_ascii_digit(), "");
        Self { call: call.clone(), offset: past.return_address(*caller) % PAGE, object }
    }
}

impl Work {
    /// Empty for a scenario, whose work is compared before it runs and whose failed calls are errors.
    pub fn of(evidence: &Evidence, files: &Files) -> Self {
        let records = evidence.records().into_iter().flatten().collect_vec();
        match evidence.intent {
            Some(_) => Self::default(),
            None => Self::of_records(&records, files),
        }
    }

    pub(super) fn of_records(records: &[&Record], files: &Files) -> Self {
        let mut failed = BTreeMap::new();
        for record in records {
            let failures = record.past.failures.iter();
            for (site, failures) in
                failures.into_group_map_by(|failure| CallSite::of(failure, &record.past))
            {
                let (words, sequence) = (failures[0].to_string(), failures[0].sequence);
                let first = FailuresAtSite { words, sequence, ranks: 0, is_existence_check: true };
                let call: &mut FailuresAtSite = failed.entry(site).or_insert(first);
                call.ranks += 1;
                call.is_existence_check &=
                    failures.iter().all(|failure| is_existence_check(failure, record, files));
            }
        }
        Self {
            amounts: amounts(records, files),
            failed,
            has_lost_failures: records.iter().any(|record| has_lost_failures(record)),
            has_mismatch: has_mismatch(records),
        }
    }
}

fn amounts(records: &[&Record], files: &Files) -> BTreeMap<Measure, u64> {
    use Measure::*;
    let mut amounts = BTreeMap::from(
        [DatasetWrites, AttributeWrites, Creations, DatasetReads].map(|measure| (measure, 0)),
    );
    let total =
        |of: fn(&Past) -> u64| records.iter().map(|it| of(&it.past)).fold(0, u64::saturating_add);
    amounts.insert(DatasetElements, total(|past| past.dataset_elements));
    amounts.insert(MpiBytes, total(|past| past.mpi_bytes));
    amounts.extend(files.bytes.map(|bytes| (FileBytes, bytes)));
    // MPI calls have no totals, so they can be counted only while the recorder remembers each one.
    if records.iter().all(|record| record.past.recent.len() as u64 == record.completed_calls) {
        amounts.extend([(MpiWrites, 0), (MpiReads, 0)]);
    }
    for Record { past, threads, .. } in records {
        let hdf5 = past.hdf5_time.iter().map(|(call, timing)| (call, timing.calls));
        let mpi = past.recent.iter().filter(|done| !done.nested && done.call.starts_with("MPI_"));
        let begun = threads.iter().filter_map(|thread| match &thread.hdf5 {
            Some(hdf5) => Some(&hdf5.entry.call),
            None => thread.mpi.as_ref().map(|mpi| &mpi.call),
        });
        let single = mpi.map(|done| &done.call).chain(begun).map(|call| (call, 1));
        for (call, count) in hdf5.chain(single) {
            if let Some(amount) = Measure::of_call(call).and_then(|it| amounts.get_mut(&it)) {
                *amount = amount.saturating_add(count);
            }
        }
    }
    amounts
}

fn creates(call: &str) -> bool {
    call.starts_with("H5") && call.get(3..9) == Some("create")
}

fn opens_a_file(call: &str) -> bool {
    ["H5Fopen", "H5Fis_hdf5", "H5Fis_accessible", "MPI_File_open"].contains(&call)
}

/// Whether a name can be looked up: it is whole, and has no prefix that MPI-IO would take off.
fn is_plain_path(name: &&str) -> bool {
    !(name.is_empty() || name.starts_with("...") || name.contains(':'))
}

/// The names of files that a rank has opened or created.
pub fn opened_files(record: &Record) -> impl Iterator<Item = &str> {
    let shared = record.channels.iter().filter(|channel| channel.is_file);
    let own = record.past.recent.iter().filter(|done| done.call == "H5Fcreate" && !done.failed);
    let names = shared.map(|channel| &*channel.name).chain(own.map(|done| &*done.object));
    names.filter(is_plain_path)
}

/// The names of the files that a rank has failed to open.
pub fn unopened_files(record: &Record) -> impl Iterator<Item = &str> {
    let failures = record.past.failures.iter().filter(|failure| opens_a_file(&failure.call));
    failures.map(|failure| &*failure.object).filter(is_plain_path)
}

/// Whether the call would have failed under any setting, because what it named wasn't there.
fn is_existence_check(failure: &FailedCall, record: &Record, files: &Files) -> bool {
    let FailedCall { call, object, .. } = failure;
    match call.as_str() {
        // It clears the way for a file, and MPI-IO has shown that it can open one.
        "MPI_File_delete" | "H5Fdelete" => record.channels.iter().any(|channel| channel.is_file),
        // Creating a file can replace one, unlike creating an object.
        call if opens_a_file(call) => {
            files.missing.contains(object)
                || (files.new.contains(object) && is_created_only_later(failure, record))
        }
        call => {
            let looks_up =
                ["open", "exists", "info", "delete", "unlink"].iter().any(|v| call.contains(v));
            looks_up && is_created_only_later(failure, record)
        }
    }
}

/// Whether the rank went on to create what the call had named, and hadn't done so before.
fn is_created_only_later(failure: &FailedCall, record: &Record) -> bool {
    let is_creation = |call: &str, object: &str| creates(call) && object == failure.object;
    if let Some(entry) =
        record.past.entries.iter().find(|entry| is_creation(&entry.call, &entry.object))
    {
        return entry.sequence > failure.sequence;
    }
    // A file that isn't shared has no history.
    let mut calls = record.past.recent.iter().filter(|done| done.object == failure.object);
    calls.next().is_some_and(|first| first.failed && first.call == failure.call)
        && calls.any(|done| !done.failed && creates(&done.call))
}

/// A full recorder makes room for a failed call by dropping a repeat, as long as there is one.
fn has_lost_failures(record: &Record) -> bool {
    let failures = &record.past.failures;
    let kind = |failure: &FailedCall| {
        let object = failure.object.replace(|c: char| c.is_ascii_digit(), "");
        (failure.call.clone(), failure.caller, object)
    };
    failures.len() >= Past::MAX_FAILURES && failures.iter().map(kind).all_unique()
}

fn has_mismatch(records: &[&Record]) -> bool {
    let whole = records
        .iter()
        .filter(|record| !record.has(doubt::GAPS_IN_HISTORY | doubt::UNKNOWN_HDF5_CALL));
    let files = whole.flat_map(|record| &record.channels).filter(|channel| channel.is_file);
    let histories = files.map(|file| (file.id, (file.entries, file.rolling))).into_group_map();
    histories.values().any(|histories| !histories.iter().all_equal())
}
