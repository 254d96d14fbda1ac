//! Synthetic evidence of large jobs, in the shapes that could take quadratic time.

use std::time::Instant;

use strum::VariantArray;

use super::*;
use crate::diagnose::graph::Graph;
use crate::evidence::record::{Completed, FailedCall, Kind, Messages, MpiCall, Operation};
use crate::report::{Files, Format};

#[derive(Clone, Copy, Debug, PartialEq, strum::VariantArray, strum::Display)]
#[strum(serialize_all = "kebab-case")]
enum Shape {
    /// Odd ranks have failed, and close the file; even ones sync it.
    SplitFile,
    /// Each has made a dataset of its own.
    OwnNames,
    /// Each sends to the next.
    Ring,
    /// Each receives from the next, and the last has finished.
    Chain,
    /// All receive from anyone.
    Wildcards,
}

const WORLD: u64 = 1;
const FILE: u64 = 2;

/// With as much of its past as a rank of a very large job keeps.
fn rank(shape: Shape, number: u32, size: u32, backtraces: &[Rank; 2]) -> Rank {
    let (next, is_odd) = ((number + 1) % size, number % 2 == 1);
    let (kind, call, channel, peer) = match shape {
        Shape::SplitFile | Shape::OwnNames if is_odd => {
            (Kind::Handshake, "MPI_File_close", FILE, None)
        }
        Shape::SplitFile | Shape::OwnNames => (Kind::Handshake, "MPI_File_sync", FILE, None),
        Shape::Ring => (Kind::Send, "MPI_Send", WORLD, Some(next)),
        Shape::Chain => (Kind::Receive, "MPI_Recv", WORLD, Some(next)),
        Shape::Wildcards => (Kind::Receive, "MPI_Recv", WORLD, None),
    };
    let entry = |n: u64| {
        let own = if shape == Shape::OwnNames && n >= 7 { u64::from(number) } else { 0 };
        let (call, object, argument_hashes) =
            ("H5Dcreate2".into(), format!("/g{n}/d{own}"), [(own + n) as u32, 0, 0, 0, 0, 0]);
        CollectiveEntry {
            file: FILE,
            number: n,
            sequence: n,
            call,
            object,
            argument_hashes,
            ..CollectiveEntry::default()
        }
    };
    let done = |call: &str| {
        let (call, object) = (call.into(), "foo.h5".into());
        Completed { at: 0.0, seconds: 0.0, call, object, channel: 0, failed: false, nested: false }
    };
    let member = |id, name: &str| Channel {
        id,
        name: name.into(),
        rank: number,
        size,
        ..Channel::default()
    };
    let entered = [(call.into(), 1)].into_iter().filter(|_| channel == FILE).collect();
    let operations = vec![Operation {
        kind,
        call: call.into(),
        channel,
        peer,
        tag: Some(0),
        nth: 1,
        bytes: None,
    }];
    let error =
        (shape == Shape::SplitFile && is_odd).then(|| "file is already open for write".into());
    let hdf5 = (channel == FILE).then(|| Hdf5Call { entry: entry(7), in_history: true, error });
    let mpi = Some(MpiCall { call: call.into(), operations, ..MpiCall::default() });

    let mut rank = if channel == FILE { backtraces[usize::from(is_odd)].clone() } else { at(&[]) };
    rank.state.get_or_insert_default().host = format!("node{}", number / 128);
    let record = record(&mut rank);
    record.channels = vec![
        member(WORLD, "MPI_COMM_WORLD"),
        Channel {
            entries: 8,
            rolling: entry(7).argument_hashes[0].into(),
            entered,
            ..member(FILE, "foo.h5")
        },
    ];
    record.finished = shape == Shape::Chain && next == 0;
    record.threads.extend((!record.finished).then_some(Thread { id: 1, hdf5, mpi }));
    let sent = u32::from(kind == Kind::Send);
    record.messages = vec![Messages { channel, peer, class: Some(0), sent, ..Messages::default() }];
    record.past.entries = (0..8).map(entry).collect();
    record.past.recent = ["H5Gopen2", "H5Gclose"].repeat(4).into_iter().map(done).collect();
    record.past.failures =
        vec![FailedCall { sequence: 7, call: "H5Gopen2".into(), ..FailedCall::default() }];
    rank
}

fn evidence(shape: Shape, size: u32) -> Evidence {
    let backtraces = [at(SYNC), at(CLOSE)];
    job(ENDED, (0..size).map(|number| rank(shape, number, size, &backtraces)).collect())
}

/// From the records to every format.
fn report(mut evidence: Evidence) -> (Diagnosis, [String; 5]) {
    evidence.ending = Ending::Deadlocked(Graph::new(&evidence.records()).stuck(|_| true, true));
    let diagnosis = diagnose(&evidence).unwrap();
    let run = crate::report::tests::run("large", [Some(diagnosis.clone())]);
    let formats = [Format::Text, Format::Markdown, Format::Html, Format::Junit, Format::Json];
    (diagnosis, formats.map(|format| format.render(&run, &Files::new()).unwrap()))
}

#[test]
fn a_large_job_is_explained_in_few_words() {
    let causes = [
        "file is already open",
        "its name must be the same",
        "sends before",
        "finished without",
        "waits to receive",
    ];
    for (&shape, cause) in Shape::VARIANTS.iter().zip(causes) {
        let (diagnosis, [text, markdown, html, ..]) = report(evidence(shape, 2000));
        assert!(
            diagnosis.cause.as_ref().unwrap().contains(cause),
            "{shape}: {:?}",
            diagnosis.cause
        );
        assert_eq!(diagnosis.groups.iter().map(|group| group.ranks.len()).sum::<usize>(), 2000);
        assert_eq!(diagnosis.hosts.len(), 16);
        assert!(
            text.len() < 2000 && markdown.len() < 10_000 && html.len() < 60_000,
            "{shape}: {text}"
        );
    }
}

/// One call of a long history. Rank 77's differs at `mistake`.
fn entry_of(rank: u32, number: u64, mistake: u64) -> CollectiveEntry {
    let is_odd_one = rank == 77;
    let name = if is_odd_one && number == mistake { "/wrong" } else { "/right" };
    CollectiveEntry {
        file: FILE,
        number,
        sequence: number,
        rolling: number + u64::from(is_odd_one && number > mistake),
        call: "H5Gcreate2".into(),
        object: name.into(),
        argument_hashes: [name.as_bytes()[1].into(), 0, 0, 0, 0, 0],
        ..CollectiveEntry::default()
    }
}

#[test]
fn among_100_000_ranks_a_mistake_3_000_calls_before_the_hang_is_named() {
    const RANKS: u32 = 100_000;
    const CALLS: u64 = 50_000;
    let entry = |rank, number| entry_of(rank, number, CALLS - 3000);
    let mut ranks: Vec<_> = (0..RANKS).map(|_| at(&[])).collect();
    for (number, rank) in (0..).zip(&mut ranks) {
        let (record, last) = (record(rank), entry(number, CALLS - 1));
        let rolling = entry(number, CALLS).rolling;
        record.channels = vec![Channel { id: FILE, entries: CALLS, rolling, ..Channel::default() }];
        record.past.entries = (0..2).chain(CALLS - 12..CALLS).map(|n| entry(number, n)).collect();
        record.past.trim(RANKS);
        let hdf5 = Some(Hdf5Call { entry: last, in_history: true, error: None });
        record.threads = vec![Thread { hdf5, ..Thread::default() }];
    }
    let everyone: std::rc::Rc<[u32]> = (0..RANKS).collect();
    let ending = Ending::Deadlocked((0..RANKS).map(|rank| (rank, everyone.clone())).collect());
    let mut evidence = job(ending.clone(), ranks);

    let states = |evidence: &Evidence| evidence.ranks.iter().map(|it| it.state.clone()).collect();
    for _ in 0..2 {
        let request = missing_history(&ending, || states(&evidence)).unwrap();
        assert_eq!(request.ranks, [0, 77].into_iter().collect());
        for rank in [0, 77] {
            let wanted = (0..CALLS).filter(|&n| request.wants(n)).map(|n| entry(rank, n)).collect();
            record(&mut evidence.ranks[rank as usize]).past.add_entries(wanted, Default::default());
        }
    }
    let diagnosis = diagnose(&evidence).unwrap();
    assert_eq!(diagnosis.first_difference.unwrap().number, CALLS - 3000 + 1);
    let cause = diagnosis.cause.unwrap();
    assert!(cause.contains("rank 77 made") && cause.contains("H5Gcreate2 on /wrong"), "{cause}");
}

/// Prints figures for `ci/bench`. The peak memory is the process's, so the largest job comes last.
#[test]
#[ignore = "a benchmark"]
fn benchmark() {
    for size in [10_000, 100_000] {
        for &shape in Shape::VARIANTS {
            let evidence = evidence(shape, size);
            let start = Instant::now();
            let (diagnosis, _) = report(evidence);
            println!("figure {shape}-{size} {}", start.elapsed().as_secs_f64());
            assert_eq!(diagnosis.kind, Some(HangKind::Deadlock));
        }
        let state = procfs::process::Process::myself().unwrap().status().unwrap();
        println!("figure memory-{size} {}", state.vmhwm.unwrap());
    }
}
