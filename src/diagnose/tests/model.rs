//! The wait-for graph and the proof, against a small model of MPI.

use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;

use super::super::Proof;
use super::super::graph::{Graph, core};
use crate::evidence::calls::counted_as;
use crate::evidence::record::{Channel, Kind, Messages, MpiCall, Operation, Record, Thread, doubt};
use crate::evidence::{Effort, RankState, Termination, ThreadState};

const WORLD: u64 = 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// Completes when it has been received.
    Send(u32),
    Receive(u32),
    /// Completes when all have entered.
    Collective(&'static str),
}

/// Ranks that run their programs one step at a time, and keep records as the recorder would.
#[derive(Clone)]
pub struct Job {
    programs: Vec<Vec<Step>>,
    pub records: Vec<Record>,
}

impl Job {
    pub fn new(programs: Vec<Vec<Step>>) -> Self {
        let size = programs.len() as u32;
        let world = |rank| Channel {
            id: WORLD,
            name: "MPI_COMM_WORLD".into(),
            rank,
            size,
            ..Channel::default()
        };
        let record =
            |rank| Record { started: true, channels: vec![world(rank)], ..Record::default() };
        Self { programs, records: (0..size).map(record).collect() }
    }

    fn traffic(&mut self, rank: u32, peer: u32) -> &mut Messages {
        let all = &mut self.records[rank as usize].messages;
        let at = all.iter().position(|messages| messages.peer == Some(peer)).unwrap_or_else(|| {
            all.push(Messages {
                channel: WORLD,
                peer: Some(peer),
                class: Some(0),
                ..Messages::default()
            });
            all.len() - 1
        });
        &mut all[at]
    }

    /// Has a rank enter its next call, leave its present one, or finish; returns whether it could.
    fn advance(&mut self, rank: u32) -> bool {
        let record = &mut self.records[rank as usize];
        let Some(&step) = self.programs[rank as usize].get(record.completed_calls as usize) else {
            record.finalized = true;
            return !std::mem::replace(&mut record.finished, true);
        };
        if record.threads.is_empty() {
            self.enter(rank, step);
            return true;
        }
        let entered =
            |record: &Record, call| record.channels[0].entered.get(call).copied().unwrap_or(0);
        let may_leave = match step {
            Step::Send(to) => self.traffic(rank, to).sent == self.traffic(to, rank).received,
            Step::Receive(from) => {
                self.traffic(from, rank).sent > self.traffic(rank, from).received
            }
            Step::Collective(call) => self
                .records
                .iter()
                .all(|r| entered(r, call) >= entered(&self.records[rank as usize], call)),
        };
        if may_leave {
            if let Step::Receive(from) = step {
                self.traffic(rank, from).received += 1;
                self.traffic(rank, from).posted -= 1;
            }
            self.records[rank as usize].threads.clear();
            self.records[rank as usize].completed_calls += 1;
        }
        may_leave
    }

    fn enter(&mut self, rank: u32, step: Step) {
        let (kind, call, peer, nth) = match step {
            Step::Send(to) => {
                self.traffic(rank, to).sent += 1;
                (Kind::Send, "MPI_Send", Some(to), 0)
            }
            Step::Receive(from) => {
                self.traffic(rank, from).posted += 1;
                (Kind::Receive, "MPI_Recv", Some(from), 0)
            }
            Step::Collective(call) => {
                let entered =
                    self.records[rank as usize].channels[0].entered.entry(call.into()).or_default();
                *entered += 1;
                (Kind::Full, call, None, *entered)
            }
        };
        let operation = Operation {
            kind,
            call: call.into(),
            channel: WORLD,
            peer,
            tag: Some(0),
            nth,
            bytes: None,
        };
        let call = MpiCall { call: call.into(), operations: vec![operation], ..MpiCall::default() };
        self.records[rank as usize].threads = vec![Thread { id: 1, hdf5: None, mpi: Some(call) }];
    }

    pub fn settled(mut self) -> Self {
        while (0..self.records.len() as u32).any(|rank| self.advance(rank)) {}
        self
    }

    pub fn stuck(&self) -> crate::evidence::WaitsFor {
        Graph::new(&self.records.iter().map(Some).collect::<Vec<_>>()).stuck(|_| true, true)
    }

    /// What the supervisors say when each waiting thread has had this much.
    fn states(&self, effort: Effort) -> Vec<Option<RankState>> {
        let state = |record: &Record| RankState {
            record: Some(record.clone()),
            efforts: [(1, effort)].into(),
            ..RankState::default()
        };
        self.records.iter().map(state).map(Some).collect()
    }
}

/// A correct program, less some of its steps.
fn programs() -> impl Strategy<Value = Vec<Vec<Step>>> {
    (2u32..6, vec((0u32..6, 0u32..6, 0usize..5), 0..14), vec((0usize..6, 0usize..8), 0..3))
        .prop_map(|(size, events, cuts)| {
            let mut programs = vec![Vec::new(); size as usize];
            for (from, to, kind) in events {
                let (from, to) = (from % size, to % size);
                if let Some(call) = ["MPI_Barrier", "MPI_Allreduce"].get(kind) {
                    programs.iter_mut().for_each(|program| program.push(Step::Collective(call)));
                } else if from != to {
                    programs[from as usize].push(Step::Send(to));
                    programs[to as usize].push(Step::Receive(from));
                }
            }
            for (rank, at) in cuts {
                programs
                    .get_mut(rank)
                    .filter(|program| at < program.len())
                    .map(|program| program.remove(at));
            }
            programs
        })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..crate::util::testing::seeded() })]

    #[test]
    fn a_rank_called_stuck_never_moves_again(programs in programs(), schedule in vec(0u32..6, 0..80)) {
        let mut job = Job::new(programs);
        let end = job.clone().settled();
        for rank in schedule {
            job.advance(rank % job.records.len() as u32);
            for &rank in job.stuck().keys() {
                prop_assert_eq!(job.records[rank as usize].completed_calls, end.records[rank as usize].completed_calls);
            }
        }
    }

    #[test]
    fn every_rank_that_can_never_finish_is_called_stuck(programs in programs()) {
        let end = Job::new(programs).settled();
        let unfinished = (0..).zip(&end.records).filter(|(_, record)| !record.finished).map(|(rank, _)| rank);
        prop_assert_eq!(end.stuck().into_keys().collect::<Vec<u32>>(), unfinished.collect::<Vec<_>>());
    }
}

fn receives() -> Job {
    Job::new(vec![vec![Step::Receive(1)], vec![Step::Receive(0)]]).settled()
}

#[test]
fn ranks_that_queue_behind_a_deadlock_are_not_its_core() {
    let job = Job::new(vec![
        vec![Step::Receive(1)],
        vec![Step::Receive(0)],
        vec![Step::Receive(0)],
        vec![Step::Receive(2)],
    ]);
    let stuck = job.settled().stuck();
    assert_eq!((stuck.len(), core(&stuck)), (4, vec![0, 1]));
}

#[test]
fn any_doubt_about_one_rank_breaks_a_cycle() {
    assert_eq!(receives().stuck().len(), 2);
    let doubts: [fn(&mut Record); 6] = [
        |record| (record.doubts, record.free_threads) = (doubt::THREAD_MULTIPLE, 1),
        |record| record.doubts = doubt::UNRECORDED_THREADS,
        |record| record.doubts = doubt::UNCOUNTED_MESSAGES,
        |record| record.doubts = doubt::UNMODELLED_CALL,
        |record| record.channels.clear(),
        |record| {
            let call = record.threads[0].mpi.as_mut().unwrap();
            call.for_any = true;
            call.operations.push(Operation::default());
        },
    ];
    for (number, doubt) in doubts.into_iter().enumerate() {
        let mut job = receives();
        doubt(&mut job.records[1]);
        assert!(job.stuck().is_empty(), "doubt {number}");
    }
}

#[test]
fn calls_that_match_under_different_names_are_no_cycle() {
    let mut job = Job::new(vec![vec![Step::Collective("MPI_File_write_all")]; 2]);
    (0..2).for_each(|rank| _ = job.advance(rank));
    let mut rename = |name: &str| {
        job.records[1].threads[0].mpi.as_mut().unwrap().operations[0].call = name.into();
        job.records[1].channels[0].entered = [(counted_as(name).into(), 1)].into();
        job.stuck().len()
    };
    assert_eq!([rename("MPI_File_write_at_all"), rename("MPI_File_read_all")], [0, 2]);
}

#[test]
fn a_send_that_may_be_done_proves_nothing_about_its_waitall() {
    for kind in [Kind::Send, Kind::SynchronousSend] {
        let mut job =
            Job::new(vec![vec![Step::Send(1)], vec![Step::Collective("MPI_Barrier")]]).settled();
        let call = job.records[0].threads[0].mpi.as_mut().unwrap();
        call.operations[0].kind = kind;
        call.operations.push(Operation::default());
        assert!(job.stuck().is_empty(), "{kind:?}");
    }
}

#[test]
fn a_cycle_is_a_proof_only_once_its_ranks_have_had_their_chance() {
    let spun =
        Effort { user: Duration::from_secs(1), cpu: Duration::from_secs(1), ..Effort::default() };
    let is_proved = |job: &Job, effort, millis, change: fn(&mut RankState)| {
        let mut proof = Proof::default();
        assert!(
            proof.advance(&job.states(Effort::default()), Duration::ZERO..Duration::ZERO).is_none()
        );
        let mut later = job.states(effort);
        change(later[1].as_mut().unwrap());
        proof.advance(&later, Duration::from_millis(millis)..Duration::MAX).is_some()
    };
    assert!(is_proved(&receives(), spun, 100, |_| {}));
    assert!(!is_proved(&receives(), spun, 10, |_| {}));
    assert!(!is_proved(&receives(), Effort::default(), 60_000, |_| {}));
    assert!(!is_proved(
        &receives(),
        Effort { user: Duration::ZERO, turns: 300, ..spun },
        60_000,
        |_| {}
    ));
    assert!(!is_proved(
        &receives(),
        Effort { state: ThreadState::Stopped, ..spun },
        60_000,
        |_| {}
    ));
    assert!(!is_proved(&receives(), Effort { bytes: 1, ..spun }, 60_000, |_| {}));
    assert!(!is_proved(&receives(), spun, 60_000, |state| state
        .record
        .as_mut()
        .unwrap()
        .completed_calls += 1));
    assert!(
        !is_proved(&receives(), spun, 2000, |state| state.termination = Some(Termination::Exit(1)))
    );

    let sends = Job::new(vec![vec![Step::Send(1)], vec![Step::Send(0)]]).settled();
    let elsewhere = |state: &mut RankState| state.host = "another".into();
    assert!(!is_proved(&sends, spun, 300, |_| {}) && is_proved(&sends, spun, 500, |_| {}));
    assert!(!is_proved(&sends, spun, 1000, elsewhere) && is_proved(&sends, spun, 2000, elsewhere));
}

#[test]
fn an_idle_thread_leaves_only_what_no_thread_could_undo() {
    let with_threads = |mut job: Job, in_hdf5: bool| {
        for record in &mut job.records {
            (record.doubts, record.free_threads) = (doubt::THREAD_MULTIPLE, 1);
            record.threads[0].hdf5 = in_hdf5.then(Default::default);
        }
        job.stuck().len()
    };
    let two = |first, second| Job::new(vec![vec![first], vec![second]]).settled();
    let [barrier, reduce] = ["MPI_Barrier", "MPI_Allreduce"].map(Step::Collective);
    assert_eq!(with_threads(two(barrier, reduce), false), 2);
    assert_eq!(with_threads(two(barrier, Step::Receive(0)), false), 0);
    assert_eq!([false, true].map(|in_hdf5| with_threads(receives(), in_hdf5)), [0, 2]);
}
