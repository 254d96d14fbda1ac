//! The collectives that move data.

use std::ffi::c_void;

use h5repro::worker::mpi::{Exchange, Reduction};
use h5repro::worker::{Datatype, Element, Stage, Unit};
use mpi::ffi;

use super::data::{self, Buffer, Tally};
use super::{Result, Session, Team, Visit, checked};

/// `MPI_IN_PLACE`, which is a cast and so has no binding.
fn in_place_marker() -> *mut c_void {
    let is_open_mpi = mpi::environment::library_version().is_ok_and(|v| v.starts_with("Open MPI"));
    std::ptr::without_provenance_mut(if is_open_mpi { 1 } else { usize::MAX })
}

impl Session {
    pub(super) fn exchange(
        &mut self,
        visit: &Visit,
        kind: Exchange,
        datatype: &Datatype,
        in_place: bool,
    ) -> Result {
        let (Team { id: on, me, size }, count) = (visit.team, visit.operands.count);
        let (root, room, bytes) =
            (visit.operands.peer.unwrap_or(0), datatype.room(count), datatype.bytes(count));
        let (sends, receives) = kind.blocks(size, me == root, in_place);
        let [mut sent, mut received] =
            [sends, receives].map(|blocks| Buffer::new(room.saturating_mul(blocks)));
        let is_addressed = matches!(kind, Exchange::Scatter | Exchange::Alltoall);
        let seed = |from, to| Datatype::seed(from, if is_addressed { to } else { 0 }, 0);
        let (own, blocks) = match kind {
            _ if sends > 0 => (&mut sent, 0..sends),
            Exchange::Bcast => (&mut received, 0..u64::from(me == root)),
            Exchange::Scatter => (&mut received, 0..0),
            Exchange::Gather | Exchange::Allgather => (&mut received, me..me + 1),
            Exchange::Alltoall => (&mut received, 0..size),
        };
        blocks
            .for_each(|block| data::fill(own.from(block * room), datatype, bytes, seed(me, block)));

        let (id, n, at) = (self.datatype(datatype), count as i32, root as i32);
        let (from, to) = match kind {
            Exchange::Scatter if receives == 0 => (sent.pointer(), in_place_marker()),
            Exchange::Scatter => (sent.pointer(), received.pointer()),
            _ if sends == 0 => (in_place_marker(), received.pointer()),
            _ => (sent.pointer(), received.pointer()),
        };
        // SAFETY: each buffer has as many blocks as the call uses on this rank.
        let code = unsafe {
            match kind {
                Exchange::Bcast => ffi::MPI_Bcast(to, n, id, at, on),
                Exchange::Gather => ffi::MPI_Gather(from, n, id, to, n, id, at, on),
                Exchange::Scatter => ffi::MPI_Scatter(from, n, id, to, n, id, at, on),
                Exchange::Allgather => ffi::MPI_Allgather(from, n, id, to, n, id, on),
                Exchange::Alltoall => ffi::MPI_Alltoall(from, n, id, to, n, id, on),
            }
        };
        checked(visit.step.function(), || visit.step.object(), code)?;

        let mut tally = Tally::default();
        for block in 0..receives {
            let from =
                if matches!(kind, Exchange::Bcast | Exchange::Scatter) { root } else { block };
            tally.check(received.from(block * room), datatype, bytes, seed(from, me));
        }
        self.conclude(tally, Stage::Received, Unit::Bytes, || visit.title());
        Ok(())
    }

    pub(super) fn reduce(
        &mut self,
        visit: &Visit,
        element: Element,
        op: Reduction,
        in_place: bool,
    ) -> Result {
        let (Team { id: on, me, size }, count) = (visit.team, visit.operands.count);
        let gets_result = visit.operands.peer.is_none_or(|root| root == me);
        let mut own = Buffer::of_terms(element, me, count);
        let (from, mut result) = match in_place && gets_result {
            true => (in_place_marker(), std::mem::replace(&mut own, Buffer::new(0))),
            false => (own.pointer(), Buffer::new(count * element.size() as u64)),
        };
        let (to, n, id) = (result.pointer(), count as i32, data::basic(element));
        // SAFETY: constants, and buffers of `count` elements.
        let (code, combine) = unsafe {
            let (op, combine): (_, fn(f64, f64) -> f64) = match op {
                Reduction::Sum => (ffi::RSMPI_SUM, |a, b| a + b),
                Reduction::Min => (ffi::RSMPI_MIN, f64::min),
                Reduction::Max => (ffi::RSMPI_MAX, f64::max),
            };
            let code = match visit.operands.peer {
                Some(root) => ffi::MPI_Reduce(from, to, n, id, op, root as i32, on),
                None => ffi::MPI_Allreduce(from, to, n, id, op, on),
            };
            (code, combine)
        };
        checked(visit.step.function(), || visit.step.object(), code)?;

        let total = |index| (0..size).map(|member| Datatype::term(member, index)).reduce(combine);
        let totals: Vec<_> = (0..Datatype::TERMS).filter_map(total).collect();
        let (mut tally, mut totals) = (Tally::default(), totals.into_iter().cycle());
        for piece in result.0.chunks(1 << 20).filter(|_| gets_result) {
            let pairs = data::numbers(element, piece).into_iter().zip(&mut totals);
            pairs.for_each(|(found, expected)| tally.compare(found, expected));
        }
        self.conclude(tally, Stage::Received, Unit::Elements, || visit.title());
        Ok(())
    }
}

impl Visit<'_> {
    fn title(&self) -> String {
        format!("{} on {}", self.step.function(), self.step.object())
    }
}
