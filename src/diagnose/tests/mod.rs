mod libraries;
mod model;
mod scale;
mod stored;
mod timelines;

use std::time::Duration;

use proptest::prelude::*;

use super::*;
use crate::evidence::backtrace::{Backtrace, Frame, Source};
use crate::evidence::event::{Event, FailedStep};
use crate::evidence::outcome::HangKind;
use crate::evidence::record::{Channel, CollectiveEntry, Hdf5Call, Record, Thread};
use crate::evidence::{Ending, Intent, Libraries, Liveness, Rank, RankState};
use crate::util::os::Exit;
use model::{Job, Step};

const SYNC: &[&str] =
    &["opal_progress", "PMPI_File_sync", "H5FDflush", "H5F_open", "H5Fopen", "main"];
const CLOSE: &[&str] = &["PMPI_Barrier", "PMPI_File_close", "H5FDclose", "H5Fopen", "main"];
const STALLED: Ending = Ending::OutOfTime(Liveness::Stalled(Duration::from_secs(3)));
const ENDED: Ending = Ending::Ended(Exit::Code(0));

pub fn libraries() -> Libraries {
    Libraries {
        hdf5: "1.10.8".into(),
        hdf5_library: "/opt/lib/libhdf5.so".into(),
        mpi: "Open MPI 4.1.4".into(),
        mpi_library: "/opt/lib/libmpi.so".into(),
    }
}

fn job(ending: Ending, mut ranks: Vec<Rank>) -> Evidence {
    let size = ranks.len() as u32;
    for (number, rank) in (0..).zip(&mut ranks) {
        let record = record(rank);
        (record.started, record.world, record.libraries) =
            (true, Some((number, size)), libraries());
    }
    let intent = Some(Intent { reads_back: true });
    Evidence { intent, wanted: libraries(), ..Evidence::new(ending, ranks) }
}

fn diagnose(evidence: &Evidence) -> Option<Diagnosis> {
    Assessment::of(evidence).diagnosis
}

fn record(rank: &mut Rank) -> &mut Record {
    rank.state.get_or_insert_default().record.get_or_insert_default()
}

fn at(functions: &[&str]) -> Rank {
    let frame = |&name: &&str| Frame { function: Some(name.into()), ..Frame::default() };
    let backtrace =
        Backtrace { source: Source::Gdb, frames: functions.iter().map(frame).collect() };
    Rank { state: Some(RankState::default()), backtrace: Some(backtrace), ..Rank::default() }
}

fn ended(exit: Exit, rank: Rank) -> Rank {
    Rank { state: Some(RankState { exit: Some(exit), ..RankState::default() }), ..rank }
}

fn done(mut events: Vec<Event>) -> Rank {
    events.push(Event::Finished);
    ended(Exit::Code(0), Rank { events, ..Rank::default() })
}

fn verified() -> Event {
    Event::Verified { elements: 8, damaged_blocks: 0 }
}

fn failure() -> FailedStep {
    let [call, object, class, reason] =
        ["H5Dwrite", "g0/d", "Write failed", "disk full"].map(String::from);
    FailedStep { call, object, class, reason }
}

/// The split-file deadlock, with these ranks closing the file.
pub fn split_hang(closing: &[bool]) -> Diagnosis {
    let call = |&closes: &bool| {
        vec![Step::Collective(if closes { "MPI_File_close" } else { "MPI_File_sync" })]
    };
    let model = Job::new(closing.iter().map(call).collect()).settled();
    let rank = |(&closes, known): (&bool, &Record)| {
        let mut rank = at(if closes { CLOSE } else { SYNC });
        *record(&mut rank) = known.clone();
        record(&mut rank).channels[0].name = "foo.h5.meta".into();
        let entry = CollectiveEntry { call: "H5Fopen".into(), ..CollectiveEntry::default() };
        let error = closes.then(|| "file is already open for write".into());
        record(&mut rank).threads[0].hdf5 = Some(Hdf5Call { entry, in_history: false, error });
        rank
    };
    diagnose(&job(
        Ending::Deadlocked(model.stuck()),
        closing.iter().zip(&model.records).map(rank).collect(),
    ))
    .unwrap()
}

/// A rank that is inside the last of these collective calls on a file. Their sequence numbers are 10, 20, and so on.
fn having_made(history: &[(&str, &str)]) -> Rank {
    const FILE: u64 = 9;
    let mut rank = at(&[]);
    let mut file = Channel { id: FILE, name: "f.h5".into(), ..Channel::default() };
    for &(call, object) in [("H5Fcreate", "f.h5")].iter().chain(history) {
        let hash = |text: &str| {
            text.bytes().fold(1u64, |hash, byte| hash.wrapping_mul(257) ^ u64::from(byte))
        };
        let argument_hashes = [hash(object) as u32, 0, 0, 0, 0, 0];
        let (call, object, number, rolling) =
            (call.to_owned(), object.to_owned(), file.entries, file.rolling);
        (file.entries, file.rolling) = (number + 1, hash(&format!("{rolling}{call}{object}")));
        record(&mut rank).past.entries.push(CollectiveEntry {
            file: FILE,
            number,
            rolling,
            sequence: 10 * number,
            call,
            object,
            argument_hashes,
            ..CollectiveEntry::default()
        });
    }
    let record = record(&mut rank);
    let entry = record.past.entries.last().cloned();
    let hdf5 = entry.map(|entry| Hdf5Call { entry, in_history: true, error: None });
    (record.channels, record.threads) = (vec![file], vec![Thread { hdf5, ..Thread::default() }]);
    rank
}

fn deadlock_of(ranks: Vec<Rank>) -> Diagnosis {
    let everyone: Vec<u32> = (0..ranks.len() as u32).collect();
    let waits_for = everyone.iter().map(|&rank| (rank, everyone.clone().into())).collect();
    diagnose(&job(Ending::Deadlocked(waits_for), ranks)).unwrap()
}

fn cause_of(histories: &[&[(&str, &str)]]) -> String {
    let ranks = histories.iter().map(|history| having_made(history)).collect();
    deadlock_of(ranks).cause.unwrap_or_else(|| "unknown".into())
}

#[test]
fn the_first_difference_is_read_for_what_it_is() {
    let [a, b, write, close] =
        [("H5Gcreate2", "/a"), ("H5Gcreate2", "/b"), ("H5Dwrite", "/d"), ("H5Fclose", "")];
    let causes = [
        cause_of(&[&[write], &[write], &[close]]),
        cause_of(&[&[write, write, write], &[write, write, close]]),
        cause_of(&[&[write, write], &[write, write], &[write, close]]),
        cause_of(&[&[a, b, close], &[b, close]]),
        cause_of(&[&[a, b, close], &[b, a, close]]),
        cause_of(&[&[write], &[("H5Fflush", "")]]),
        cause_of(&[&[a, close], &[a, close]]),
        cause_of(&[&[a, b, close], &[a]]),
    ];
    insta::assert_snapshot!(causes.join("\n"));
}

fn outcome(evidence: &Evidence) -> Outcome {
    diagnose(evidence).map_or(Outcome::Pass, |diagnosis| diagnosis.outcome)
}

#[test]
fn a_pass_needs_every_piece_of_its_proof() {
    let healthy = job(ENDED, vec![done(vec![verified()]), done(vec![])]);
    assert_eq!(diagnose(&healthy), None);
    for (rank, events) in healthy.ranks.iter().map(|rank| rank.events.len()).enumerate() {
        for event in 0..events {
            let mut lacking = healthy.clone();
            lacking.ranks[rank].events.remove(event);
            assert_ne!(outcome(&lacking), Outcome::Pass, "rank {rank} without event {event}");
        }
        let mut lacking = healthy.clone();
        lacking.ranks[rank].state = Some(RankState::default());
        assert_ne!(outcome(&lacking), Outcome::Pass);
    }
    assert_eq!(
        outcome(&Evidence { ending: Ending::Ended(Exit::Code(1)), ..healthy }),
        Outcome::Error
    );
}

#[test]
fn a_launcher_that_outlives_its_ranks_is_no_hang() {
    let outcome = |ranks| diagnose(&job(Ending::Lingering, ranks)).map(|found| found.outcome);
    assert_eq!(outcome(vec![done(vec![verified()])]), None);
    for other in [at(SYNC), ended(Exit::Code(1), Rank::default())] {
        assert_eq!(outcome(vec![done(vec![verified()]), other]), Some(Outcome::Error));
    }
}

#[test]
fn ranks_are_grouped_by_what_is_above_the_busy_loop() {
    let elsewhere_in_the_loop = [&["sched_yield"], SYNC].concat();
    let ranks = vec![at(SYNC), at(CLOSE), at(&elsewhere_in_the_loop), at(CLOSE)];
    let diagnosis = diagnose(&job(STALLED, ranks)).unwrap();
    let groups: Vec<_> = diagnosis.groups.iter().map(|g| (g.place(), &g.ranks[..])).collect();
    let expected = [
        ("H5Fopen > MPI_File_sync".into(), &[0, 2][..]),
        ("H5Fopen > MPI_File_close".into(), &[1, 3]),
    ];
    assert_eq!(groups, expected);
    assert_eq!((diagnosis.outcome, diagnosis.kind), (Outcome::Hang, Some(HangKind::Stall)));
}

#[test]
fn a_hang_outranks_the_failed_call_that_led_to_it() {
    let failed = Rank { events: vec![Event::Failed(failure())], ..at(&["PMPI_Barrier"]) };
    let diagnosis = diagnose(&job(STALLED, vec![at(SYNC), failed])).unwrap();
    assert_eq!(diagnosis.outcome, Outcome::Hang);
    assert_eq!(diagnosis.cause.unwrap(), "on rank 1, H5Dwrite failed on g0/d: disk full");
}

#[test]
fn a_crash_is_not_its_peers_hang() {
    let crashed = ended(Exit::Signal(libc::SIGSEGV), at(&["memcpy", "H5Dwrite"]));
    let diagnosis = diagnose(&job(STALLED, vec![at(SYNC), crashed])).unwrap();
    assert_eq!(diagnosis.signature, "v1:crash:died of SIGSEGV in H5Dwrite");
}

#[test]
fn bad_data_is_corruption_only_if_every_call_succeeded() {
    let reader = || done(vec![Event::Unreadable(failure())]);
    assert_eq!(outcome(&job(ENDED, vec![reader(), done(vec![])])), Outcome::Corrupt);
    let failed = done(vec![Event::Failed(failure())]);
    assert_eq!(outcome(&job(ENDED, vec![reader(), failed])), Outcome::Error);
}

#[test]
fn another_world_or_library_is_unusable() {
    let other = Libraries { hdf5_library: "/elsewhere/libhdf5.so".into(), ..libraries() };
    for (rank, ranks, libraries) in [(0, 1, libraries()), (1, 2, other)] {
        let mut evidence = job(ENDED, vec![done(vec![verified()]), done(vec![])]);
        let record = record(&mut evidence.ranks[1]);
        (record.world, record.libraries) = (Some((rank, ranks)), libraries);
        assert_eq!(outcome(&evidence), Outcome::Unusable);
    }
}

proptest! {
    #![proptest_config(crate::util::testing::seeded())]

    #[test]
    fn a_signature_ignores_which_ranks_are_where(closing in proptest::collection::vec(any::<bool>(), 0..12), first: bool) {
        let signature = split_hang(&[&[first, !first], &closing[..]].concat()).signature;
        prop_assert_eq!(signature, "v1:hang:H5Fopen > MPI_File_close | H5Fopen > MPI_File_sync [deadlock; inside H5Fopen]");
    }
}
