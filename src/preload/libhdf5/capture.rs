//! Reads what only a capture needs to know of a call.

use std::ffi::c_int;

use super::transfer::POINTS;
use super::{DATASET, DATASPACE, DATATYPE, Library, MAX_DIMENSIONS};
use crate::protocol::call_log::{Access, Kind, Made, Selection, Transfer};
use crate::role::hdf5::{List, Role};
use crate::sys::{self, Word, invoke, invoke_wide, out};

/// How many blocks or points are kept of an irregular selection.
const MAX_PARTS: usize = 256;

/// `H5AC_cache_image_config_t`.
#[repr(C)]
struct ImageSettings {
    version: c_int,
    is_generated: bool,
    others: [u8; 11],
}

impl Library {
    /// Takes a call that is about to be made.
    pub unsafe fn details(&self, role: &Role) -> Made {
        const NULL_SPACE: i32 = 2;
        let mut made = Made::default();
        if role.is_collective || role.opens_a_file() {
            made.arguments = self.arguments(role).0;
        }
        if role.opens_a_file() {
            made.access = self.access(role.access);
        } else if let Some((count, arrays)) = role.several {
            let item = |at| arrays.map(|array| (array as *const Word).add(at).read());
            let count = if arrays.contains(&0) { 0 } else { count };
            made.transfers = (0..count).map(|at| self.transfer(item(at))).collect();
        } else if role.transfers() || role.memory_type != 0 {
            made.transfers =
                vec![self.transfer([role.id, role.memory_type, role.memory, role.space])];
        } else if self.is(role.datatype, Some(DATATYPE)) {
            made.datatype = self.datatype(role.datatype);
            made.has_null_space = self.is(role.space, Some(DATASPACE))
                && invoke(self.h5.H5Sget_simple_extent_type, [role.space]) == NULL_SPACE;
            if role.creates == List::Dataset && self.is(role.creation, None) {
                made.filters = self
                    .filters(role.creation)
                    .map(|(filter, values)| (filter, values[0]))
                    .collect();
            }
        }
        made.is_collective = role.transfers() && self.is_collective(role.access);
        made
    }

    /// The details of the call that would create a dataset or an attribute. The last call has opened that, and so has read
    /// its header.
    pub unsafe fn found(&self, id: Word) -> Option<Made> {
        let h5 = &self.h5;
        let details = |[get_type, get_space]: [Word; 2], creation| {
            let with_type = |datatype| {
                let role = |space| Role {
                    is_collective: true,
                    datatype,
                    space,
                    creation,
                    ..Role::default()
                };
                Self::using(invoke_wide(get_space, [id]), h5.H5Sclose, |space| {
                    self.details(&role(space))
                })
            };
            Self::using(invoke_wide(get_type, [id]), h5.H5Tclose, with_type)?
        };
        if !self.is_attribute(id) {
            return self
                .with_creation_list(id, |list| details([h5.H5Dget_type, h5.H5Dget_space], list))?;
        }
        let mut name = [0u8; 1024];
        invoke_wide(h5.H5Aget_name, [id, name.len(), out(&mut name)]);
        let attribute = sys::bytes(name.as_ptr() as Word).into();
        Some(Made { attribute, ..details([h5.H5Aget_type, h5.H5Aget_space], 0)? })
    }

    unsafe fn access(&self, list: Word) -> Access {
        // The formats are numbered in the order of the releases that brought them.
        let formats = [[1, 8], [1, 10], [1, 12], [1, 14], [2, 0]];
        let latest_format = formats.iter().filter(|it| it[..] <= self.version[..2]).count() as u8;
        if !self.is(list, None) {
            return Access { has_default_driver: list == 0, latest_format, ..Access::default() };
        }
        let (mut sieve_buffer, mut image) =
            (0, ImageSettings { version: 1, is_generated: false, others: [0; 11] });
        invoke(self.h5.H5Pget_sieve_buf_size, [list, out(&mut sieve_buffer)]);
        self.cache_image.map(|get| invoke(get, [list, out(&mut image)]));
        Access {
            has_default_driver: self.has_default_driver(list),
            latest_format,
            sieve_buffer: Some(sieve_buffer),
            has_cache_image: image.is_generated,
        }
    }

    unsafe fn transfer(&self, [id, memory_type, memory, space]: [Word; 4]) -> Transfer {
        let file =
            self.with_space(id, space, |space| self.selected_parts(space)).unwrap_or_default();
        // `H5S_ALL` in memory is the file's space.
        let memory = Some(if memory == 0 { space } else { memory })
            .filter(|&it| self.is(it, Some(DATASPACE)));
        let is_partial = |&space: &Word| {
            invoke_wide(self.h5.H5Sget_select_npoints, [space])
                != invoke_wide(self.h5.H5Sget_simple_extent_npoints, [space])
        };
        let memory = memory.filter(is_partial).map(|space| self.selected_parts(space));
        Transfer { id: id as u64, memory_type: self.datatype(memory_type), file, memory }
    }

    unsafe fn selected_parts(&self, space: Word) -> Selection {
        let (h5, mut shape) = (&self.h5, [0u64; MAX_DIMENSIONS]);
        let dimensions =
            invoke(h5.H5Sget_simple_extent_dims, [space, out(&mut shape), 0]).max(0) as usize;
        let mut parts = match invoke_wide(h5.H5Sget_select_npoints, [space]) as isize {
            elements @ 1.. => self.hyperslabs(space, elements as usize, MAX_PARTS + 1),
            _ => Vec::new(),
        };
        Selection {
            shape: shape[..dimensions].into(),
            is_points: invoke(h5.H5Sget_select_type, [space]) == POINTS,
            is_cut: parts.drain(MAX_PARTS.min(parts.len())..).count() > 0,
            parts,
        }
    }

    pub fn kind(&self, id: Word) -> Kind {
        let kinds = [
            (1, Kind::File),
            (2, Kind::Group),
            (DATATYPE, Kind::Datatype),
            (DATASET, Kind::Dataset),
        ];
        kinds
            .into_iter()
            .find(|&(number, _)| self.is(id, Some(number)))
            .map_or(Kind::Other, |(_, kind)| kind)
    }
}
