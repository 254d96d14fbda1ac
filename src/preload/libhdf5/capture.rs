//! Reads what only a capture needs to know of a call.

use super::datatype::{FLOAT, INTEGER, STRING};
use super::{DATASET, DATATYPE, Library};
use crate::protocol::call_log::{Class, Element, Kind, Made};
use crate::role::hdf5::{List, Role};
use crate::sys::{Word, invoke, invoke_wide, out};

impl Library {
    /// Takes a call that is about to be made.
    pub unsafe fn details(&self, role: &Role) -> Made {
        let (h5, mut made) = (&self.h5, Made::default());
        if role.opens_a_file() {
            made.has_default_driver = role.access == 0
                || (self.is(role.access, None) && self.has_default_driver(role.access));
            // The formats are numbered in the order of the releases that brought them.
            made.latest_format = [[1, 8], [1, 10], [1, 12], [1, 14], [2, 0]]
                .iter()
                .filter(|it| it[..] <= self.version[..2])
                .count() as u8;
            made.sieve_buffer = self.is(role.access, None).then(|| {
                let mut bytes = 0;
                invoke(h5.H5Pget_sieve_buf_size, [role.access, out(&mut bytes)]);
                bytes
            });
        } else if role.transfers() {
            made.is_collective = self.is_collective(role.access);
            self.with_space(role.id, role.space, |space| {
                made.dimensions = invoke(h5.H5Sget_simple_extent_ndims, [space]).max(0) as u8;
                if let elements @ 1.. = invoke_wide(h5.H5Sget_select_npoints, [space]) as isize {
                    made.selection = self.hyperslabs(space, elements as usize);
                }
            });
        } else if self.is(role.datatype, Some(DATATYPE)) {
            made.element = self.element(role.datatype);
            if role.creates == List::Dataset && self.is(role.creation, None) {
                made.filters = self
                    .filters(role.creation)
                    .map(|(filter, values)| (filter, values[0]))
                    .collect();
            }
        }
        made
    }

    unsafe fn element(&self, datatype: Word) -> Element {
        let (h5, ask) = (&self.h5, |function| invoke(function, [datatype]));
        let class = match ask(h5.H5Tget_class) {
            INTEGER if ask(h5.H5Tget_sign) == 0 => Class::Unsigned,
            INTEGER => Class::Signed,
            FLOAT => Class::Float,
            STRING if ask(h5.H5Tis_variable_str) == 1 => Class::VariableText,
            STRING => Class::Text,
            _ => Class::Other,
        };
        Element { class, size: invoke_wide(h5.H5Tget_size, [datatype]) as u64 }
    }

    pub fn kind(&self, id: Word) -> Kind {
        let kinds = [(1, Kind::File), (2, Kind::Group), (DATASET, Kind::Dataset)];
        kinds
            .into_iter()
            .find(|&(number, _)| self.is(id, Some(number)))
            .map_or(Kind::Other, |(_, kind)| kind)
    }
}
