//! Describes a datatype, so that a capture can define it again.

use super::datatype::{ARRAY, COMPOUND, ENUM, FLOAT, INTEGER, OPAQUE, STRING};
use super::{DATATYPE, Library, MAX_DIMENSIONS};
use crate::protocol::call_log::{Class, Datatype, Part};
use crate::sys::{self, Word, invoke, invoke_wide, out};

/// The most members and names in one description, which has to fit the log's buffer.
const MAX_PARTS: usize = 400;

impl Library {
    pub(super) unsafe fn datatype(&self, id: Word) -> Datatype {
        if self.is(id, Some(DATATYPE)) {
            self.described(id, &mut { MAX_PARTS })
        } else {
            Datatype::default()
        }
    }

    unsafe fn described(&self, id: Word, room: &mut usize) -> Datatype {
        const BIG_ENDIAN: i32 = 1;
        const UTF8: i32 = 1;
        let (h5, ask) = (&self.h5, |function| invoke(function, [id]));
        let (class, size) = (ask(h5.H5Tget_class), invoke_wide(h5.H5Tget_size, [id]));
        let mut own = Datatype { size: size as u64, ..Datatype::default() };
        let inner = |id, room: &mut usize| {
            Self::using(id, h5.H5Tclose, |id| self.described(id, room)).unwrap_or_default()
        };
        if [ENUM, ARRAY].contains(&class) {
            own.base = vec![inner(invoke_wide(h5.H5Tget_super, [id]), room)];
        }
        own.class = match class {
            INTEGER | FLOAT if ask(h5.H5Tget_precision) as usize == 8 * size => {
                own.is_big_endian = size > 1 && ask(h5.H5Tget_order) == BIG_ENDIAN;
                match class {
                    FLOAT => Class::Float,
                    _ if ask(h5.H5Tget_sign) == 0 => Class::Unsigned,
                    _ => Class::Signed,
                }
            }
            STRING => {
                (own.is_utf8, own.padding) =
                    (ask(h5.H5Tget_cset) == UTF8, ask(h5.H5Tget_strpad) as u8);
                if ask(h5.H5Tis_variable_str) == 1 { Class::VariableText } else { Class::Text }
            }
            OPAQUE => {
                own.tag = self.taken_text(invoke_wide(h5.H5Tget_tag, [id]));
                Class::Opaque
            }
            ARRAY => {
                let mut shape = [0u64; MAX_DIMENSIONS];
                let dimensions = invoke(h5.H5Tget_array_dims2, [id, out(&mut shape)]);
                own.shape = shape[..dimensions.max(0) as usize].into();
                Class::Array
            }
            COMPOUND | ENUM if class == COMPOUND || size <= size_of::<u64>() => {
                let members = ask(h5.H5Tget_nmembers).max(0) as usize;
                let Some(left) = room.checked_sub(members) else { return own };
                *room = left;
                let part = |member| {
                    let name = self.taken_text(invoke_wide(h5.H5Tget_member_name, [id, member]));
                    let mut part = Part { name, ..Part::default() };
                    if class == ENUM {
                        invoke(h5.H5Tget_member_value, [id, member, out(&mut part.number)]);
                    } else {
                        part.number = invoke_wide(h5.H5Tget_member_offset, [id, member]) as u64;
                        part.datatype =
                            inner(invoke_wide(h5.H5Tget_member_type, [id, member]), room);
                    }
                    part
                };
                own.parts = (0..members).map(part).collect();
                if class == ENUM { Class::Enum } else { Class::Compound }
            }
            _ => Class::Other,
        };
        own
    }

    /// A string that HDF5 has allocated, which is freed.
    unsafe fn taken_text(&self, text: Word) -> Vec<u8> {
        let bytes = sys::bytes(text).into();
        invoke(self.h5.H5free_memory, [text]);
        bytes
    }
}
