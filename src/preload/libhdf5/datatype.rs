//! Hashes of datatypes and of values, which are the same on ranks that mean the same.

use std::mem::discriminant;

use super::{Functions, Library, MAX_DIMENSIONS};
use crate::protocol::hash::{mix, mix_bytes};
use crate::sys::{self, Word, invoke, invoke_wide, out};

// Values of `H5T_class_t`.
pub const INTEGER: i32 = 0;
pub const FLOAT: i32 = 1;
pub const STRING: i32 = 3;
const BITFIELD: i32 = 4;
pub const OPAQUE: i32 = 5;
pub const COMPOUND: i32 = 6;
pub const ENUM: i32 = 8;
const SEQUENCE: i32 = 9;
pub const ARRAY: i32 = 10;
const COMPLEX: i32 = 11;

/// The most elements of one array that are hashed.
const MAX_ELEMENTS: usize = 1 << 16;

pub struct Datatype {
    pub hash: u64,
    pub size: usize,
    form: Form,
}

/// Where a value is in an element. Padding and addresses differ from rank to rank.
enum Form {
    /// So many bytes from its start.
    Bytes(usize),
    Text,
    VariableText,
    Sequence(Box<Datatype>),
    Array(Box<Datatype>),
    Compound(Vec<Member>),
}

struct Member {
    /// The hash of its name.
    name: u64,
    offset: usize,
    datatype: Datatype,
}

impl Datatype {
    pub(super) unsafe fn of(h5: &Functions, id: Word) -> Self {
        let ask = |function| invoke(function, [id]) as u64;
        let inner = |id| Library::using(id, h5.H5Tclose, |id| Self::of(h5, id));
        let base = || inner(invoke_wide(h5.H5Tget_super, [id]));
        // A conversion sorts the members, so their order must not count.
        let members = || (0..ask(h5.H5Tget_nmembers) as i32).map(|member| member as Word);
        let name = |member| {
            let name = invoke_wide(h5.H5Tget_member_name, [id, member]);
            let hash = mix_bytes(0, sys::bytes(name));
            invoke(h5.H5free_memory, [name]);
            hash
        };
        let (class, size) = (invoke(h5.H5Tget_class, [id]), invoke_wide(h5.H5Tget_size, [id]));
        let (details, form) = match class {
            INTEGER | FLOAT | BITFIELD => {
                let (order, precision) = (ask(h5.H5Tget_order), ask(h5.H5Tget_precision));
                let sign = if class == INTEGER { ask(h5.H5Tget_sign) } else { 0 };
                let used = (ask(h5.H5Tget_offset) + precision).div_ceil(8) as usize;
                (mix(mix(order, precision), sign), Form::Bytes(used.min(size)))
            }
            STRING => {
                let is_variable = ask(h5.H5Tis_variable_str) == 1;
                let details =
                    mix(mix(ask(h5.H5Tget_cset), ask(h5.H5Tget_strpad)), is_variable.into());
                (details, if is_variable { Form::VariableText } else { Form::Text })
            }
            COMPOUND => {
                let (mut details, mut parts) = (0u64, Vec::new());
                for member in members() {
                    let offset = invoke_wide(h5.H5Tget_member_offset, [id, member]);
                    let Some(part) = inner(invoke_wide(h5.H5Tget_member_type, [id, member])) else {
                        continue;
                    };
                    let name = name(member);
                    details = details.wrapping_add(mix(mix(name, offset as u64), part.hash));
                    parts.push(Member { name, offset, datatype: part });
                }
                (details, Form::Compound(parts))
            }
            ENUM => {
                let start = base().map_or(0, |base| base.hash);
                let each = members().map(|member| {
                    let mut value = vec![0u8; size];
                    invoke(h5.H5Tget_member_value, [id, member, value.as_mut_ptr() as Word]);
                    mix_bytes(name(member), &value)
                });
                (each.fold(start, u64::wrapping_add), Form::Bytes(size))
            }
            SEQUENCE if let Some(base) = base() => (base.hash, Form::Sequence(base.into())),
            ARRAY | COMPLEX if let Some(base) = base() => {
                let mut shape = [0u64; MAX_DIMENSIONS];
                if class == ARRAY {
                    invoke(h5.H5Tget_array_dims2, [id, out(&mut shape)]);
                }
                (shape.into_iter().fold(base.hash, mix), Form::Array(base.into()))
            }
            // One of a pointer's size may be a pointer, as h5py's for Python objects is.
            OPAQUE if size != size_of::<Word>() => (0, Form::Bytes(size)),
            _ => (0, Form::Bytes(0)),
        };
        Self { hash: mix(mix(details, class as u64), size as u64), size, form }
    }

    /// Leaves out what HDF5 doesn't read when it converts a value to this datatype. That may be a pointer to nowhere.
    pub fn narrow_to(&mut self, stored: &Self) {
        match (&mut self.form, &stored.form) {
            (Form::Sequence(own), Form::Sequence(theirs))
            | (Form::Array(own), Form::Array(theirs)) => own.narrow_to(theirs),
            (Form::Compound(own), Form::Compound(theirs)) => own.retain_mut(|member| {
                let partner = theirs.iter().find(|it| it.name == member.name);
                partner.map(|it| member.datatype.narrow_to(&it.datatype)).is_some()
            }),
            (own, theirs) if discriminant(own) == discriminant(theirs) => {}
            (own, _) => *own = Form::Bytes(0),
        }
    }

    /// Whether a value has no parts elsewhere in memory.
    pub fn is_flat(&self) -> bool {
        match &self.form {
            Form::Bytes(used) => *used > 0,
            Form::Text => true,
            Form::VariableText | Form::Sequence(_) => false,
            Form::Array(base) => base.is_flat(),
            Form::Compound(parts) => parts.iter().all(|part| part.datatype.is_flat()),
        }
    }

    /// The hash of so many elements at this address.
    pub unsafe fn hash_values(&self, address: Word, count: usize) -> u64 {
        let count = if address == 0 { 0 } else { count.min(MAX_ELEMENTS) };
        match self.form {
            Form::Bytes(used) if used == self.size && count > 0 => {
                mix_bytes(0, std::slice::from_raw_parts(address as *const u8, count * used))
            }
            _ => (0..count).map(|at| self.hash_value(address + at * self.size)).fold(0, mix),
        }
    }

    unsafe fn hash_value(&self, address: Word) -> u64 {
        let bytes = |length| std::slice::from_raw_parts(address as *const u8, length);
        let word = |index| (address as *const Word).add(index).read_unaligned();
        match &self.form {
            Form::Bytes(used) => mix_bytes(0, bytes(*used)),
            Form::Text => {
                mix_bytes(0, bytes(self.size).split(|&byte| byte == 0).next().unwrap_or_default())
            }
            Form::VariableText => mix_bytes(0, sys::bytes(word(0))),
            Form::Sequence(base) => base.hash_values(word(1), word(0)),
            Form::Array(base) => base.hash_values(address, self.size / base.size.max(1)),
            Form::Compound(parts) => {
                let each = parts
                    .iter()
                    .map(|it| mix(it.name, it.datatype.hash_value(address + it.offset)));
                each.fold(0, u64::wrapping_add)
            }
        }
    }
}
