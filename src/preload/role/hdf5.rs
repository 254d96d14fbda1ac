//! The types of an HDF5 call's parameters, what the call acts on, and which of its arguments must agree: the vocabulary of
//! `protocol/wrapped_calls/hdf5.rs`.

use crate::sys::{self, Word};

/// An `hid_t`.
#[derive(Clone, Copy)]
pub struct Id(pub Word);
/// A C string that the call reads, or null.
#[derive(Clone, Copy)]
pub struct Name(pub Word);
/// An integer of up to 32 bits.
#[derive(Clone, Copy)]
pub struct Int(pub Word);
/// An integer of 64 bits.
#[derive(Clone, Copy)]
pub struct Size(pub Word);
/// Any other pointer.
#[derive(Clone, Copy)]
pub struct Ptr(pub Word);
/// A handle of MPI's.
#[allow(dead_code, reason = "no role reads one")]
pub struct Handle(pub Word);

/// The type of a call's result. Each but a `Size` is negative after a failure.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Returns {
    #[default]
    Status,
    Id,
    Count,
    Size,
}

/// Stand in for a name: the file itself, and an object that has none or is reached without it.
pub const ROOT: Path = Path::Fixed(b"/");
pub const UNNAMED: Path = Path::Fixed(b"(unnamed)");
/// `H5R_DATASET_REGION`. Such a reference is written to the file.
pub const REGION: u32 = 1;

#[derive(Clone, Copy)]
pub enum Path {
    Fixed(&'static [u8]),
    Argument(Word),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Effect {
    #[default]
    None,
    /// Returns an identifier for what it acts on.
    Opens,
    /// Makes its datatype's identifier stand for what it acts on.
    Commits,
    /// Gives its source a name.
    Links,
    Closes,
    /// Changes a reference count, and returns the new one.
    Counts,
    Reads,
    Writes,
    /// Wipes the current error stack.
    Clears,
    /// Ends the library, which can then be asked nothing.
    Ends,
}

/// What a creation property list is for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum List {
    #[default]
    Dataset,
    Group,
    File,
}

/// Identifiers and addresses are 0 where the call has no such argument.
#[derive(Clone, Copy, Default)]
pub struct Role {
    pub id: Word,
    pub path: Option<Path>,
    pub attribute: Option<Path>,
    /// For a call on a file that isn't open: its name, and the flags to open it with.
    pub file: Word,
    pub mode: u32,
    pub effect: Effect,
    pub returns: Returns,
    pub is_collective: bool,
    /// Whether the call matters only if its identifier is that of an object in a file.
    pub needs_an_object: bool,
    pub datatype: Word,
    /// For a transfer, this is its space in the file. There and for `memory`, 0 is `H5S_ALL`.
    pub space: Word,
    pub memory: Word,
    /// Property lists: for what it creates, and for access to a file or for a transfer.
    pub creation: Word,
    pub creates: List,
    pub access: Word,
    /// The data that it writes, and the datatype in memory of what it writes or reads.
    pub buffer: Word,
    pub memory_type: Word,
    /// For a transfer of several datasets: their number, and the arrays of their `id`, `memory_type`, `memory` and `space`.
    pub several: Option<(Word, [Word; 4])>,
    pub extent: Word,
    /// A link's target or a new name; the location from which that is followed, and the file that it is in.
    pub target: Word,
    pub source: Word,
    pub target_file: Word,
}

/// An argument of a high-level call, as far as ranks can compare it.
pub enum Argument {
    Object(Word),
    Text(Word),
    Number(u64),
    Opaque,
}

pub fn plain() -> Role {
    Role::default()
}

pub fn on(Id(id): Id) -> Role {
    Role { id, ..plain() }
}

pub fn at(id: Id, path: impl Into<Path>) -> Role {
    Role { path: Some(path.into()), ..on(id) }
}

pub fn file(Name(file): Name) -> Role {
    Role { file, ..plain() }
}

macro_rules! builders {
    ($($method:ident($($argument:ident: $type:ty),*) => $($field:ident: $value:expr),+;)*) => {
        impl Role {$(
            pub fn $method(self $(, $argument: $type)*) -> Self {
                Self { $($field: $value,)+ ..self }
            }
        )*}
    };
}

builders! {
    collective() => is_collective: true;
    collective_if(holds: bool) => is_collective: holds;
    if_an_object() => needs_an_object: true;
    opening() => effect: Effect::Opens;
    committing() => effect: Effect::Commits;
    closing() => effect: Effect::Closes;
    counting() => effect: Effect::Counts;
    transferring(memory: Id, space: Id, list: Id) => effect: Effect::Reads, memory: memory.0, space: space.0, access: list.0;
    writing() => effect: Effect::Writes;
    ending() => effect: Effect::Ends;
    clearing(stack: Id) => effect: if stack.0 == 0 { Effect::Clears } else { Effect::None };
    attribute(name: impl Into<Path>) => attribute: Some(name.into());
    with_mode(flags: Int) => mode: flags.0 as u32;
    of_type(id: Id) => datatype: id.0;
    in_space(id: Id) => space: id.0;
    created(kind: List, list: Id) => creates: kind, creation: list.0;
    accessed(list: Id) => access: list.0;
    giving(datatype: Id, buffer: Ptr) => memory_type: datatype.0, buffer: buffer.0;
    taking(datatype: Id) => memory_type: datatype.0;
    several(count: Size, arrays: [Ptr; 4]) => several: Some((count.0, arrays.map(|array| array.0)));
    with_extent(dimensions: Ptr) => extent: dimensions.0;
    toward(name: Name) => target: name.0;
    from(location: Id) => source: location.0;
    in_file(name: Name) => target_file: name.0;
    linking() => effect: Effect::Links;
    returning(result: Returns) => returns: result;
}

impl Role {
    pub fn opens_a_file(&self) -> bool {
        self.file != 0 && self.effect == Effect::Opens
    }

    pub fn transfers(&self) -> bool {
        matches!(self.effect, Effect::Reads | Effect::Writes)
    }

    /// Whether it creates or opens a file for writing.
    pub fn asks_to_write(&self) -> bool {
        const READ_WRITE: u32 = 1;
        self.creates == List::File || self.mode & READ_WRITE != 0
    }

    /// Whether it looks for a link or an attribute that the program names.
    pub fn looks_up(&self) -> bool {
        matches!(self.path, Some(Path::Argument(_))) || self.attribute.is_some()
    }
}

impl Id {
    /// This location, unless it is `H5L_SAME_LOC`.
    pub fn or(self, other: Self) -> Self {
        if self.0 == 0 { other } else { self }
    }
}

impl Int {
    pub fn is(self, value: u32) -> bool {
        self.0 as u32 == value
    }
}

impl Ptr {
    /// # Safety
    ///
    /// It is null, or points to so many identifiers.
    pub unsafe fn first(self, Size(count): Size) -> Id {
        // SAFETY: by the contract.
        Id(if self.0 == 0 || count == 0 { 0 } else { unsafe { *(self.0 as *const Word) } })
    }
}

impl Returns {
    /// The value of a result, which is negative if the call has failed.
    pub fn value(self, word: Word) -> i64 {
        match self {
            Self::Status => (word as i32).into(),
            Self::Id | Self::Count => word as i64,
            Self::Size => 0,
        }
    }
}

impl Path {
    /// # Safety
    ///
    /// The call that it was given to is under way.
    pub unsafe fn bytes<'a>(self) -> &'a [u8] {
        match self {
            Self::Fixed(path) => path,
            // SAFETY: null, or a C string that the call itself reads.
            Self::Argument(path) => unsafe { sys::bytes(path) },
        }
    }
}

macro_rules! conversions {
    ($($from:ident($word:pat) => $to:ident: $value:expr;)*) => {$(
        impl From<$from> for $to {
            fn from($from($word): $from) -> Self {
                $value
            }
        }
    )*};
}

conversions! {
    Name(text) => Path: Self::Argument(text);
    Name(text) => Argument: Self::Text(text);
    Id(id) => Argument: Self::Object(id);
    Int(number) => Argument: Self::Number((number as u32).into());
    Size(number) => Argument: Self::Number(number as u64);
    Ptr(_) => Argument: Self::Opaque;
}
