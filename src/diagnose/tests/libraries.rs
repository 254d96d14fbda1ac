//! Ranks that part inside HDF5's high-level library, as under netCDF, whose `nc_close` repeats what has failed in `nc_enddef`.

use super::*;
use crate::evidence::Origin;
use crate::evidence::outcome::Blame;
use crate::evidence::record::{FailedCall, HighLevelCall};

/// A collective call and its object, after the hash of the arguments of the `H5DSattach_scale` that makes it.
type Made = (u32, &'static str, &'static str);

const T: [Made; 3] = [(1, "H5Awrite", "/d@dims"), (1, "H5Adelete", "/t"), (1, "H5Acreate2", "/t")];
const Z: [Made; 3] = [(2, "H5Awrite", "/d@dims"), (2, "H5Adelete", "/z"), (2, "H5Acreate2", "/z")];

fn attach(hash: u32) -> Option<HighLevelCall> {
    Some(HighLevelCall { call: "H5DSattach_scale".into(), argument_hash: Some(hash) })
}

/// A rank that has made these calls in `nc_enddef`, and then these in `nc_close`.
fn rank(in_enddef: &[Made], in_close: &[Made]) -> Rank {
    let all = [in_enddef, in_close].concat();
    let history: Vec<_> = all.iter().map(|&(_, call, object)| (call, object)).collect();
    let mut rank = having_made(&history);
    for (at, entry) in record(&mut rank).past.entries[1..].iter_mut().enumerate() {
        (entry.high_level, entry.caller) = (attach(all[at].0), (at >= in_enddef.len()).into());
    }
    let origin = |call: &str| Origin { library_call: Some(call.into()), ..Origin::default() };
    rank.origins.extend([(0, origin("nc_enddef")), (1, origin("nc_close"))]);
    rank
}

fn failing(mut rank: Rank, sequence: u64, call: &str, high_level: Option<HighLevelCall>) -> Rank {
    let (call, object) = (call.into(), "/t".into());
    let failure = FailedCall { sequence, call, object, high_level, ..FailedCall::default() };
    record(&mut rank).past.failures.push(failure);
    rank
}

fn unharmed() -> Rank {
    rank(&[T, Z].concat(), &[])
}

#[test]
fn a_lone_failure_is_the_librarys_however_the_rank_goes_on() {
    let harmed = [
        // Its next calls look like an extra one, like another order, like none, and like an early close.
        (rank(&T[..1], &T), 15, "H5Aiterate2"),
        (rank(&T, &[T, Z].concat()), 30, "H5Acreate2"),
        (rank(&T, &T[..1]), 30, "H5Acreate2"),
        (rank(&T, &[(1, "H5Fclose", "")]), 35, "H5Aiterate2"),
    ];
    for (mut rank, sequence, call) in harmed {
        record(&mut rank).threads.clear();
        let found = deadlock_of(vec![unharmed(), failing(rank, sequence, call, attach(1))]);
        let cause = found.cause.unwrap();
        assert_eq!(found.blame, Some(Blame::Library), "{cause}");
        assert!(cause.contains("diverge inside nc_enddef > H5DSattach_scale"), "{cause}");
        assert!(cause.contains(&format!("on rank 1, {call} failed on /t")), "{cause}");
    }
}

#[test]
fn calls_that_differ_within_one_call_are_the_librarys_from_any_line() {
    let ranks = vec![rank(&T, &[]), rank(&[], &[T[0], T[2]])];
    assert_eq!(deadlock_of(ranks).blame, Some(Blame::Library));
}

#[test]
fn a_failure_that_has_not_parted_the_ranks_does_not_excuse_the_program() {
    let retrying = || rank(&T, &[T, Z].concat());
    let probing = |rank| failing(rank, 35, "H5Aopen", attach(1));
    let after_own = failing(rank(&T[..1], &T[2..]), 12, "H5Dopen2", None);
    let mut in_extra_call = failing(retrying(), 35, "H5Aopen", attach(1));
    record(&mut in_extra_call).past.failures[0].caller = 1;
    let jobs = [
        [unharmed(), in_extra_call],
        [unharmed(), retrying()],
        [probing(unharmed()), probing(retrying())],
        [unharmed(), failing(retrying(), 15, "H5Aopen", attach(1))],
        [unharmed(), failing(retrying(), 35, "H5Aopen", attach(3))],
        [rank(&[T[0], Z[1]], &[]), failing(after_own, 15, "H5Aopen", attach(1))],
    ];
    for (number, ranks) in jobs.into_iter().enumerate() {
        assert_ne!(deadlock_of(ranks.into()).blame, Some(Blame::Library), "job {number}");
    }
}
