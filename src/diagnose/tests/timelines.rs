use itertools::Itertools;

use super::*;
use crate::evidence::record::{Completed, MpiCall, Operation};

const WORLD: u64 = 7;

/// A rank that has made these calls, with `>` ahead of those inside HDF5, and waits in the last.
/// `forgotten` are collective calls that have left its ring.
fn waiting(calls: &str, forgotten: &[&str]) -> Rank {
    let (mut rank, mut world) = (at(&[]), Channel { id: WORLD, ..Channel::default() });
    let names = calls.split(' ').map(|call| call.trim_start_matches('>'));
    for call in names
        .chain(forgotten.iter().copied())
        .filter(|call| crate::evidence::calls::is_collective(call))
    {
        *world.entered.entry(call.into()).or_default() += 1;
    }
    let (done, last) = calls.rsplit_once(' ').unwrap();
    let completed = |call: &str| Completed {
        at: 0.0,
        seconds: 0.0,
        call: call.trim_start_matches('>').into(),
        object: String::new(),
        channel: WORLD,
        failed: false,
        nested: call.starts_with('>'),
    };
    let operations = vec![Operation { channel: WORLD, ..Operation::default() }];
    let mpi = Some(MpiCall { call: last.into(), operations, ..MpiCall::default() });
    let record = record(&mut rank);
    record.past.recent = done.split(' ').map(completed).collect();
    (record.channels, record.threads) = (vec![world], vec![Thread { mpi, ..Thread::default() }]);
    rank
}

fn lanes(ranks: Vec<Rank>) -> Vec<String> {
    let call = |call: &timeline::Call| {
        let marks = [(call.after_gap, "…"), (call.nested, ">"), (call.differs, "*")];
        let marks = marks.iter().filter(|(is_set, _)| *is_set).map(|(_, mark)| mark).join("");
        format!("{marks}{}{}", call.call, "+".repeat(call.repeats as usize))
    };
    let lanes = diagnose(&job(STALLED, ranks)).unwrap().timeline;
    lanes
        .iter()
        .map(|lane| {
            format!("{}: {}", text::ranks(&lane.ranks), lane.calls.iter().map(call).join(" "))
        })
        .collect()
}

#[test]
fn the_first_collective_that_another_member_lacks_is_marked() {
    let ahead =
        "MPI_Bcast >MPI_File_read_at >MPI_File_read_at H5Dread MPI_Bcast MPI_Send MPI_Barrier";
    let behind = || waiting("MPI_Bcast MPI_Allreduce", &[]);
    assert_eq!(
        lanes(vec![waiting(ahead, &[]), behind(), behind()]),
        [
            "rank 0: MPI_Bcast H5Dread >MPI_File_read_at+ *MPI_Bcast MPI_Send MPI_Barrier",
            "ranks 1,2: MPI_Bcast *MPI_Allreduce"
        ]
    );
}

#[test]
fn no_later_call_is_marked_for_one_that_is_forgotten() {
    let ranks =
        vec![waiting("MPI_Send MPI_Barrier", &["MPI_Bcast"]), waiting("MPI_Send MPI_Recv", &[])];
    assert_eq!(lanes(ranks), ["rank 0: * …MPI_Send MPI_Barrier", "rank 1: MPI_Send MPI_Recv"]);
}

#[test]
fn a_long_history_keeps_its_difference_and_its_end() {
    let chatter = "MPI_Send MPI_Recv ".repeat(20);
    let ranks = (0..20).map(|rank| {
        waiting(&format!("{chatter}MPI_Bcast {chatter}MPI_Barrier"), &["MPI_Bcast"][..rank % 2])
    });
    let ranks = ranks.chain([waiting("MPI_Send MPI_Recv", &[])]).collect();
    assert_eq!(
        lanes(ranks)[0],
        "ranks 0-19: …MPI_Recv MPI_Send MPI_Recv MPI_Send MPI_Recv *MPI_Bcast MPI_Send MPI_Recv …MPI_Recv MPI_Send MPI_Recv MPI_Barrier"
    );
}
