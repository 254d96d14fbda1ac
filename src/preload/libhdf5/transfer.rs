//! Reads what a transfer selects, and how HDF5 has made it.

use std::ffi::c_int;
use std::ops::Range;

use super::datatype::{Datatype, FLOAT};
use super::{COMPACT, DATASPACE, Library, MAX_DIMENSIONS};
use crate::protocol::call_log::Axis;
use crate::protocol::hash::{self, mix, mix_bytes};
use crate::role::hdf5::Role;
use crate::sys::{self, Word, invoke, invoke_wide, out};

/// How many blocks or points are told of an irregular selection.
const MAX_PARTS: usize = 32;
/// `H5S_SEL_POINTS`.
pub const POINTS: i32 = 1;

impl Library {
    /// How many elements of a dataset a transfer selects; 0 if that can't be told.
    pub fn selected(&self, dataset: Word, space: Word) -> u64 {
        self.count(self.h5.H5Sget_select_npoints, dataset, space)
    }

    /// How many elements a transfer takes its buffer to have; 0 if that can't be told.
    pub fn in_memory(&self, dataset: Word, memory: Word, space: Word) -> u64 {
        self.count(
            self.h5.H5Sget_simple_extent_npoints,
            dataset,
            if memory == 0 { space } else { memory },
        )
    }

    fn count(&self, function: Word, dataset: Word, space: Word) -> u64 {
        // SAFETY: the identifiers are checked first.
        let points =
            unsafe { self.with_space(dataset, space, |space| invoke_wide(function, [space])) };
        (points.unwrap_or(0) as i64).max(0) as u64
    }

    pub unsafe fn is_collective(&self, list: Word) -> bool {
        let mut mode: c_int = 0;
        if let Some(get) = self.transfer_mode.filter(|_| self.is(list, None)) {
            invoke(get, [list, out(&mut mode)]);
        }
        mode == 1
    }

    /// Why this rank has had the list's last collective transfer made independent; 0 if it hasn't.
    pub unsafe fn fallback_causes(&self, list: Word) -> u32 {
        let [mut own, mut all] = [0u32; 2];
        self.fallback_causes.map(|get| invoke(get, [list, out(&mut own), out(&mut all)]));
        own
    }

    pub unsafe fn is_compact(&self, dataset: Word) -> bool {
        self.with_creation_list(dataset, |list| invoke(self.h5.H5Pget_layout, [list]))
            == Some(COMPACT)
    }

    /// The hash of all that a compact dataset holds, which HDF5 has in memory.
    pub unsafe fn content(&self, dataset: Word) -> Option<u32> {
        let (h5, count) = (&self.h5, self.selected(dataset, 0) as usize);
        Self::using(invoke_wide(h5.H5Dget_type, [dataset]), h5.H5Tclose, |id| {
            let datatype = Some(Datatype::of(h5, id)).filter(|it| it.is_flat() && count > 0)?;
            let mut values = vec![0u8; count * datatype.size];
            let address = values.as_mut_ptr() as Word;
            (invoke(h5.H5Dread, [dataset, id, 0, 0, 0, address]) >= 0)
                .then(|| hash::short(datatype.hash_values(address, count)))
        })?
    }

    /// What a transfer that has succeeded selects in its dataset, and the hash of some of its data.
    pub unsafe fn selection(&self, role: &Role) -> Option<(Vec<Vec<Axis>>, u32)> {
        let (hyperslabs, elements) = self.with_space(role.id, role.space, |space| {
            let elements = Some(invoke_wide(self.h5.H5Sget_select_npoints, [space]))
                .filter(|&n| n as isize > 0)?;
            Some((self.hyperslabs(space, elements, MAX_PARTS), elements))
        })??;
        let run = match if role.memory == 0 { role.space } else { role.memory } {
            memory if self.is(memory, Some(DATASPACE)) => self.first_run(memory, elements),
            // `H5S_ALL`, or `H5S_BLOCK`
            _ => Some(0..elements),
        };
        Some((hyperslabs, run.and_then(|run| self.sample(role, run)).unwrap_or(0)))
    }

    /// Some of the elements that are selected in memory, which follow one another there.
    unsafe fn first_run(&self, space: Word, elements: usize) -> Option<Range<usize>> {
        if invoke_wide(self.h5.H5Sget_simple_extent_npoints, [space]) == elements {
            return Some(0..elements);
        }
        let (mut sizes, parts) = ([0u64; MAX_DIMENSIONS], self.hyperslabs(space, elements, 1));
        invoke(self.h5.H5Sget_simple_extent_dims, [space, out(&mut sizes), 0]);
        let axes = parts.first()?;
        let start = axes.iter().zip(sizes).fold(0, |start, (axis, size)| start * size + axis.start);
        Some(start as usize..(start + axes.last()?.block) as usize)
    }

    /// The hash of these elements of a buffer, or of pieces from all over many. It may be on a device, and so unreadable.
    unsafe fn sample(&self, role: &Role, run: Range<usize>) -> Option<u32> {
        const PIECE: usize = 1024;
        let size = invoke_wide(self.h5.H5Tget_size, [role.memory_type]).max(1);
        let may_be_padded =
            size > size_of::<f64>() || invoke(self.h5.H5Tget_class, [role.memory_type]) > FLOAT;
        let datatype = may_be_padded.then(|| Datatype::of(&self.h5, role.memory_type));
        datatype.iter().all(Datatype::is_flat).then_some(())?;
        let count = (PIECE / size).clamp(1, run.len().max(1));
        let (mut piece, pieces) = (vec![0; count * size], run.len().div_ceil(count).min(4));
        let (mut hash, step) =
            (0, run.len().saturating_sub(count) / pieces.saturating_sub(1).max(1));
        for at in 0..pieces {
            sys::read_own_memory(role.buffer + (run.start + at * step) * size, &mut piece)?;
            hash = match &datatype {
                Some(datatype) => mix(hash, datatype.hash_values(piece.as_ptr() as Word, count)),
                None => mix_bytes(hash, &piece),
            };
        }
        Some(hash::short(hash))
    }

    /// A selection of so many elements: as one hyperslab, or else as its first blocks or points.
    pub(super) unsafe fn hyperslabs(
        &self,
        space: Word,
        elements: usize,
        most: usize,
    ) -> Vec<Vec<Axis>> {
        let h5 = &self.h5;
        let dimensions = invoke(h5.H5Sget_simple_extent_ndims, [space]).max(0) as usize;
        let [mut low, mut high] = [[0u64; MAX_DIMENSIONS]; 2];
        if dimensions > 0 {
            invoke(h5.H5Sget_select_bounds, [space, out(&mut low), out(&mut high)]);
        }
        let between = |low: &[u64], high: &[u64]| -> Vec<_> {
            let axis =
                |d: usize| Axis { start: low[d], stride: 1, count: 1, block: high[d] - low[d] + 1 };
            (0..dimensions).map(axis).collect()
        };
        let bounds = between(&low, &high);
        let (list, parts, corners) = match invoke(h5.H5Sget_select_type, [space]) {
            POINTS => (h5.H5Sget_select_elem_pointlist, elements, 1),
            _ if bounds.iter().map(|axis| axis.block).fold(1, u64::saturating_mul)
                == elements as u64 =>
            {
                return vec![bounds];
            }
            _ if invoke(h5.H5Sis_regular_hyperslab, [space]) > 0 => {
                let mut all = [[0u64; MAX_DIMENSIONS]; 4];
                let [start, stride, count, block] = all.each_mut().map(out);
                invoke(h5.H5Sget_regular_hyperslab, [space, start, stride, count, block]);
                // Only the bounds include an offset.
                let axis = |d: usize| Axis {
                    start: low[d],
                    stride: all[1][d],
                    count: all[2][d],
                    block: all[3][d],
                };
                return vec![(0..dimensions).map(axis).collect()];
            }
            _ => (
                h5.H5Sget_select_hyper_blocklist,
                invoke_wide(h5.H5Sget_select_hyper_nblocks, [space]),
                2,
            ),
        };
        let parts = parts.min(most);
        let mut numbers = vec![0u64; parts * corners * dimensions];
        invoke(list, [space, 0, parts, numbers.as_mut_ptr() as Word]);
        // The list is without the selection's offset.
        let mut origin = [0u64; MAX_DIMENSIONS];
        Self::using(invoke_wide(h5.H5Scopy, [space]), h5.H5Sclose, |copy| {
            let [mut none, mut far] = [[0u64; MAX_DIMENSIONS]; 2];
            invoke(h5.H5Soffset_simple, [copy, out(&mut none)]);
            invoke(h5.H5Sget_select_bounds, [copy, out(&mut origin), out(&mut far)]);
        });
        for (d, at) in (0..dimensions).cycle().zip(&mut numbers) {
            *at = at.wrapping_sub(origin[d]).wrapping_add(low[d]);
        }
        let parts = numbers.chunks((corners * dimensions).max(1));
        parts.map(|part| between(part, &part[part.len() - dimensions..])).collect()
    }
}
