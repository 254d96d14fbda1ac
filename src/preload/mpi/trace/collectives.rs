//! Collective calls that move data. An argument that MPI ignores on this rank is never looked at.

use std::fmt;

use super::objects::Comm;
use super::{Invocation, Key, Tracer, listed};
use crate::protocol::wrapped_calls::Call::*;
use crate::sys::Word;

/// The fields of a line, in bytes.
#[derive(Default)]
struct Sizes {
    root: Option<i32>,
    bytes: Option<u64>,
    rbytes: Option<u64>,
    counts: Vec<u64>,
    rcounts: Vec<u64>,
}

impl Tracer {
    pub(super) unsafe fn collective(&mut self, c: &Invocation) -> Option<Word> {
        // With the place of the communicator, which any request follows.
        let (verb, place) = match c.call {
            MPI_Barrier | MPI_Ibarrier => ("barrier", 0),
            MPI_Bcast | MPI_Ibcast => ("bcast", 4),
            MPI_Reduce | MPI_Ireduce => ("reduce", 6),
            MPI_Allreduce | MPI_Iallreduce => ("allreduce", 5),
            MPI_Scan | MPI_Iscan => ("scan", 5),
            MPI_Exscan | MPI_Iexscan => ("exscan", 5),
            MPI_Reduce_scatter | MPI_Ireduce_scatter => ("reduce_scatter", 5),
            MPI_Reduce_scatter_block | MPI_Ireduce_scatter_block => ("reduce_scatter_block", 5),
            MPI_Gather | MPI_Igather => ("gather", 7),
            MPI_Scatter | MPI_Iscatter => ("scatter", 7),
            MPI_Allgather | MPI_Iallgather => ("allgather", 6),
            MPI_Alltoall | MPI_Ialltoall => ("alltoall", 6),
            MPI_Gatherv | MPI_Igatherv => ("gatherv", 8),
            MPI_Scatterv | MPI_Iscatterv => ("scatterv", 8),
            MPI_Allgatherv | MPI_Iallgatherv => ("allgatherv", 7),
            MPI_Alltoallv | MPI_Ialltoallv | MPI_Alltoallw | MPI_Ialltoallw => ("alltoallv", 8),
            _ => return None,
        };
        let (comm, request) = (self.comm(c.arguments[place])?, c.arguments[place + 1]);
        let sizes = self.sizes(verb, c, comm);
        if request == 0 {
            return Some(self.around(c, format_args!("{verb}{sizes}{comm}")));
        }
        let posted = self.new_request(None);
        self.log.propose(format_args!("{verb}{sizes}{comm} request={}", posted.id));
        Some(self.post(c, request, Some(posted)))
    }

    unsafe fn sizes(&self, verb: &str, c: &Invocation, comm: Comm) -> Sizes {
        let size = |count, datatype| Some(self.size(c, count, datatype));
        let has_many_types = matches!(c.call, MPI_Alltoallw | MPI_Ialltoallw);
        let each = |counts, types| -> Vec<_> {
            let datatype = |at| if has_many_types { self.read(types, at) } else { types };
            (0..comm.size).map(|at| self.bytes(c.count_at(counts, at), datatype(at))).collect()
        };
        let is_there = |buffer| buffer != self.mpi.abi.in_place;
        let is_me = |root: Word| root as i32 == comm.rank;
        let rooted = |root: Word| Sizes { root: Some(root as i32), ..Sizes::default() };
        let blocks = |sent: Option<u64>, room: Option<u64>, rest| {
            let bytes = sent.or(room);
            Sizes { bytes, rbytes: room.filter(|_| room != bytes), ..rest }
        };
        let only = |is_used: bool, count, datatype| is_used.then(|| self.size(c, count, datatype));
        match (verb, c.arguments) {
            ("barrier", _) => Sizes::default(),
            ("bcast", [_, n, ty, root, ..]) | ("reduce", [_, _, n, ty, _, root, ..]) => {
                Sizes { bytes: size(n, ty), ..rooted(root) }
            }
            ("gather", [src, sn, sty, _, rn, rty, root, ..]) => {
                blocks(only(is_there(src), sn, sty), only(is_me(root), rn, rty), rooted(root))
            }
            ("scatter", [_, sn, sty, dst, rn, rty, root, ..]) => {
                blocks(only(is_me(root), sn, sty), only(is_there(dst), rn, rty), rooted(root))
            }
            ("allgather" | "alltoall", [src, sn, sty, _, rn, rty, ..]) => {
                blocks(only(is_there(src), sn, sty), size(rn, rty), Sizes::default())
            }
            ("gatherv", [own, n, ty, _, counts, _, their_type, root, ..])
            | ("scatterv", [_, counts, _, their_type, own, n, ty, root, ..]) => {
                let counts = if is_me(root) { each(counts, their_type) } else { Vec::new() };
                let bytes = only(is_there(own), n, ty).or(counts.get(comm.rank as usize).copied());
                Sizes { bytes, counts, ..rooted(root) }
            }
            ("allgatherv", [_, _, _, _, counts, _, ty, ..])
            | ("reduce_scatter", [_, _, counts, ty, ..]) => {
                Sizes { counts: each(counts, ty), ..Sizes::default() }
            }
            ("alltoallv", [src, sns, _, sty, _, rns, _, rty, ..]) => {
                let rcounts = each(rns, rty);
                let counts = if is_there(src) { each(sns, sty) } else { rcounts.clone() };
                Sizes { counts, rcounts, ..Sizes::default() }
            }
            (_, [_, _, n, ty, ..]) => Sizes { bytes: size(n, ty), ..Sizes::default() },
        }
    }
}

impl fmt::Display for Sizes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { root, bytes, rbytes, counts, rcounts } = self;
        write!(f, "{}{}{}", Key("root", *root), Key("bytes", *bytes), Key("rbytes", *rbytes))?;
        [("counts", counts), ("rcounts", rcounts)].into_iter().try_for_each(|(key, list)| {
            Key(key, (!list.is_empty()).then(|| listed(list.iter()))).fmt(f)
        })
    }
}
