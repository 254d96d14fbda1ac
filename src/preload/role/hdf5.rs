//! What an HDF5 call acts on, and which of its arguments must agree: the vocabulary of `wrapped_calls.rs`.

use crate::sys::Word;

/// Stand in for a name: the file itself, and an object that has none.
pub const ROOT: Name = Name::Fixed(b"/");
pub const UNNAMED: Name = Name::Fixed(b"(unnamed)");

#[derive(Clone, Copy)]
pub enum Name {
    Fixed(&'static [u8]),
    Argument(Word),
}

impl From<Word> for Name {
    fn from(argument: Word) -> Self {
        Self::Argument(argument)
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Effect {
    #[default]
    None,
    /// Returns an identifier for what it acts on.
    Opens,
    Closes,
    /// Changes a reference count, and returns the new one.
    Counts,
    Transfers,
    /// Wipes the current error stack.
    Clears,
    /// Ends the library, which can then be asked nothing.
    Ends,
}

/// Identifiers and addresses are 0 where the call has no such argument.
#[derive(Clone, Copy, Default)]
pub struct Role {
    pub id: Word,
    pub path: Option<Name>,
    pub attribute: Word,
    /// For a call that opens a file: its name and flags.
    pub file: Option<(Word, u32)>,
    pub effect: Effect,
    pub is_collective: bool,
    pub datatype: Word,
    pub space: Word,
    pub creation: Word,
    pub extent: Word,
    pub target: Word,
    /// For a write: its dataspace in the file, where 0 is `H5S_ALL`.
    pub selection: Option<Word>,
}

pub fn plain() -> Role {
    Role::default()
}

pub fn on(id: Word) -> Role {
    Role { id, ..plain() }
}

pub fn at(id: Word, path: impl Into<Name>) -> Role {
    Role { path: Some(path.into()), ..on(id) }
}

pub fn file(name: Word, flags: Word) -> Role {
    Role { file: Some((name, flags as u32)), effect: Effect::Opens, ..plain() }
}

macro_rules! builders {
    ($($method:ident($($argument:ident)?) => $field:ident: $value:expr;)*) => {
        impl Role {$(
            pub fn $method(self $(, $argument: Word)?) -> Self {
                Self { $field: $value, ..self }
            }
        )*}
    };
}

builders! {
    collective() => is_collective: true;
    opening() => effect: Effect::Opens;
    closing() => effect: Effect::Closes;
    counting() => effect: Effect::Counts;
    transferring() => effect: Effect::Transfers;
    ending() => effect: Effect::Ends;
    clearing(stack) => effect: if stack == 0 { Effect::Clears } else { Effect::None };
    attribute(name) => attribute: name;
    of_type(id) => datatype: id;
    in_space(id) => space: id;
    laid_out(list) => creation: list;
    with_extent(dimensions) => extent: dimensions;
    writing(space) => selection: Some(space);
    toward(name) => target: name;
}
