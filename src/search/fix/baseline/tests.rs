use super::*;
use crate::evidence::outcome::Outcome;
use crate::evidence::record::{
    Channel, CollectiveEntry, FailedCall, Hdf5Call, MpiCall, Record, Thread, Timing,
};
use crate::search::fix::work_done::{Files, Work};
use crate::search::testing::failure;
use crate::search::trials::Pace;

fn failed(sequence: u64, call: &str, object: &str) -> FailedCall {
    FailedCall {
        sequence,
        caller: 0x123,
        call: call.into(),
        object: object.into(),
        ..FailedCall::default()
    }
}

fn rank(failures: impl IntoIterator<Item = FailedCall>) -> Record {
    let mut record = Record::default();
    record.past.failures.extend(failures);
    record
}

fn passing(records: &[Record], files: &Files) -> TrialSummary {
    let work = Work::of_records(&records.iter().collect_vec(), files);
    TrialSummary { pace: Pace::Plain, seconds: 1.0, seed: None, failure: None, work, strikes: 0 }
}

fn hanging(records: &[Record], files: &Files) -> TrialSummary {
    TrialSummary { failure: Some(failure(Outcome::Hang, "h", &[])), ..passing(records, files) }
}

fn dodge(original: &[Record], candidate: &[Record], files: &Files) -> Option<Evasion> {
    Baseline::new(&Tally(vec![hanging(original, files)])).dodge(&passing(candidate, files))
}

fn failed_call(words: &str) -> Option<Evasion> {
    Some(Evasion::FailedCall(words.into()))
}

#[test]
fn the_first_call_that_newly_fails_is_named() {
    let candidate = [rank([failed(1, "H5Fcreate", "f.h5"), failed(2, "H5Dcreate2", "/d")])];
    let found = dodge(&[rank([])], &candidate, &Files::default());
    assert_eq!(found, failed_call("H5Fcreate failed on f.h5"));
}

#[test]
fn a_call_may_fail_as_in_the_original_but_not_elsewhere_or_on_more_ranks() {
    let old = failed(1, "H5Fcreate", "original/trials/1/f.h5");
    let dodge = |candidate: &[Record]| dodge(&[rank([old.clone()])], candidate, &Files::default());
    // Another trial has another directory, and loads the program at another address.
    let same = FailedCall { caller: 0x7000_0123, ..failed(9, "H5Fcreate", "fix/trials/2/f.h5") };
    assert_eq!(dodge(&[rank([same.clone(), same.clone()])]), None);
    assert!(dodge(&[rank([same.clone()]), rank([same.clone()])]).is_some());
    assert!(dodge(&[rank([FailedCall { caller: 0x456, ..same }])]).is_some());
    assert!(dodge(&[rank([failed(1, "H5Fcreate", "g.h5")])]).is_some());
}

#[test]
fn a_new_failure_is_allowed_only_if_what_it_looked_for_was_not_there() {
    let files =
        Files { bytes: None, missing: ["missing".into()].into(), new: ["new".into()].into() };
    let is_allowed = |call, object: &str, created: Option<(u64, &str)>| {
        let mut record = rank([failed(5, call, object)]);
        record.past.entries.extend(created.map(|(sequence, call)| CollectiveEntry {
            sequence,
            call: call.into(),
            object: object.into(),
            ..CollectiveEntry::default()
        }));
        dodge(&[rank([])], &[record], &files).is_none()
    };
    assert!(is_allowed("H5Fopen", "missing", None));
    assert!(is_allowed("H5Fopen", "new", Some((6, "H5Fcreate"))));
    assert!(is_allowed("H5Gopen2", "/g", Some((6, "H5Gcreate2"))));
    assert!(!is_allowed("H5Fopen", "new", Some((4, "H5Fcreate"))));
    assert!(!is_allowed("H5Fopen", "input", Some((6, "H5Fcreate"))));
    assert!(!is_allowed("H5Fcreate", "missing", None));
    assert!(!is_allowed("H5Gopen2", "/g", None));
    assert!(!is_allowed("MPI_File_delete", "", None));
}

#[test]
fn failures_that_the_recorder_may_have_dropped_are_a_doubt() {
    let doubt = |failure: &dyn Fn(u64) -> FailedCall| {
        let records = [rank((0..32).map(failure))];
        dodge(&records, &records, &Files::default())
    };
    assert_eq!(doubt(&|sequence| failed(sequence, "H5Dopen2", &format!("/d{sequence}"))), None);
    let distinct = |sequence| FailedCall { caller: sequence, ..failed(sequence, "H5Dopen2", "/d") };
    assert_eq!(doubt(&distinct), Some(Evasion::LostFailures));
}

#[test]
fn the_write_that_the_original_hangs_in_has_to_be_made_and_a_read_is_no_substitute() {
    let stuck = |thread| [Record { threads: vec![thread], ..Record::default() }];
    let entry = CollectiveEntry { call: "H5Dwrite".into(), ..CollectiveEntry::default() };
    let mpi = Some(MpiCall { call: "MPI_File_write_at_all".into(), ..MpiCall::default() });
    let hdf5 = Some(Hdf5Call { entry, ..Hdf5Call::default() });
    let in_hdf5 = stuck(Thread { id: 1, hdf5, mpi: mpi.clone() });
    let making = |call: &str| {
        let mut record = Record::default();
        record.past.hdf5_time.insert(call.into(), Timing { calls: 1, seconds: 0.0 });
        [record]
    };
    let (none, short) =
        (Files::default(), |measure| Evasion::LessWork { measure, done: 0, original: 1 });
    assert_eq!(dodge(&in_hdf5, &making("H5Dwrite"), &none), None);
    assert_eq!(dodge(&in_hdf5, &making("H5Dread"), &none), Some(short(Measure::DatasetWrites)));
    let in_mpi = stuck(Thread { id: 1, hdf5: None, mpi });
    assert_eq!(dodge(&in_mpi, &[rank([])], &none), Some(short(Measure::MpiWrites)));
}

#[test]
fn files_may_be_smaller_only_where_the_originals_vary() {
    let files = |bytes| Files { bytes: Some(bytes), ..Files::default() };
    let is_allowed = |hung: &[u64], passed: &[u64], bytes| {
        let hung = hung.iter().map(|&bytes| hanging(&[], &files(bytes)));
        let passed = passed.iter().map(|&bytes| passing(&[], &files(bytes)));
        let baseline = Baseline::new(&Tally(hung.chain(passed).collect()));
        baseline.dodge(&passing(&[], &files(bytes))).is_none()
    };
    assert_eq!([999, 1000].map(|bytes| is_allowed(&[1000, 1000], &[], bytes)), [false, true]);
    assert_eq!([949, 950].map(|bytes| is_allowed(&[1000, 1003], &[], bytes)), [false, true]);
    assert_eq!([1999, 2000].map(|bytes| is_allowed(&[1000], &[2000], bytes)), [false, true]);
}

#[test]
fn a_mismatch_is_told_from_the_trials_own_histories() {
    let with = |rolling| {
        let file = Channel { id: 1, is_file: true, entries: 3, rolling, ..Channel::default() };
        Record { channels: vec![file], ..Record::default() }
    };
    let differ = |other| passing(&[with(7), with(other)], &Files::default()).work.has_mismatch;
    assert_eq!([7, 8].map(differ), [false, true]);
}
