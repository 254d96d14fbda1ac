//! A scenario as it is written. The doc comments here are the descriptions in its JSON Schema.

pub mod datatypes;
pub mod mpi;
mod schema;
pub mod settings;
pub mod steps;

use schemars::JsonSchema;
use serde::Deserialize;

use super::decode::{Many, Pairs, WordOr};
use crate::evidence::fault::{Effect, Wrapped};
use crate::evidence::outcome::Outcome;
use crate::scenario::expect::Case;
use crate::scenario::location::Located;
use crate::scenario::plan::{
    AllocTime, Driver, FileSpace, FillTime, Format, Name, Number, OnError, Order, Transfer,
};
use datatypes::TypeName;
pub use schema::schema;
use schema::{Scalar, ScalarMap};

pub type Word = Located<String>;

/// Defines `Scenario`, and `KEYS`, the names of its fields.
macro_rules! scenario {
    ($($(#[$attribute:meta])* $key:ident: $type:ty,)*) => {
        /// A parallel HDF5 job for h5repro: `steps`, or the short form with `datasets`.
        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields, expecting = "a scenario, with keys such as `ranks`")]
        pub struct Scenario {
            $($(#[$attribute])* pub $key: Option<$type>,)*
        }

        pub const KEYS: &[&str] = &[$(stringify!($key)),*];
    };
}

scenario! {
    /// What reports call it. The default is the file's name.
    name: String,
    description: String,
    /// A link to the report that it reproduces.
    source: String,
    /// Words that `h5repro test --tag` can pick it by.
    tags: Many<String>,
    /// The number of ranks. The default is 2.
    ranks: Number,
    /// Named integers, which `--set` can change.
    params: Pairs<Number>,
    /// Lists of integers, or lists of such lists, by name. An expression looks one up as in `rows(i)(rank)`.
    tables: Pairs<Rows>,
    /// HDF5 datatypes, by name.
    datatypes: Pairs<Located<datatypes::Definition>>,
    /// The default name and access settings of files.
    file: File,
    /// The short form: rank 0 allocates these, and then all ranks fill them.
    datasets: Located<Vec<Datasets>>,
    /// The short form: how rank 0 creates the file.
    allocate: Located<Allocate>,
    /// The short form: how all ranks open and write the file.
    fill: Located<Fill>,
    /// Parts of the world, by name. Ranks with the same value share one; a negative value has none.
    /// `{ type: shared }` gives one for each host, and `{ cartesian: SHAPE }` a grid.
    communicators: Pairs<WordOr<Number, mpi::Division>>,
    /// MPI datatypes, by name.
    types: Pairs<mpi::Datatype>,
    /// What every rank does, in order.
    steps: Located<Vec<Located<steps::Step>>>,
    /// Environment variables for the ranks.
    #[schemars(with = "Option<ScalarMap>")]
    env: Pairs<Word>,
    /// Calls to fail, delay, or die in. Each is a mapping, or text as for `--fault`.
    faults: Many<Located<WordOr<String, Fault>>>,
    /// What a rank does after a call has failed.
    on_error: OnError,
    /// The number of trials. The default is 1.
    repeat: Number,
    /// A trial's time limit, such as `10` or `2m`. The default is 30 s.
    #[schemars(with = "Option<Scalar>")]
    timeout: Word,
    /// What `h5repro test` asks for. In a list, the first entry that suits the stack counts.
    expect: Many<WordOr<Outcome, Case>>,
}

/// A table, or a part of one.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Rows(pub Located<Vec<WordOr<Number, Rows>>>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a fault, with `call` and `rank`")]
pub struct Fault {
    /// An HDF5 or MPI function.
    pub call: Wrapped,
    /// A rank, or a list of them. The default is all.
    pub rank: Option<Many<Number>>,
    /// Which of the rank's calls of it, counted from 1. The default is the first.
    pub nth: Option<Number>,
    /// `fail` (the default), `fail-after`, `abort`, `kill`, or such as `delay:50ms`.
    #[serde(rename = "do")]
    pub effect: Option<Effect>,
}

/// Defines `$shared`, and mappings that have its keys after their own. With serde's `flatten`, a
/// misspelt key would lose its place and its suggestion.
macro_rules! sharing {
    ($shared:ident $keys:tt $($(#[$attribute:meta])* $name:ident $own:tt)*) => {
        sharing!(@shared $shared $keys);
        $(sharing!(@mapping $shared $keys $(#[$attribute])* $name $own);)*
    };
    (@shared $shared:ident { $($(#[$_attribute:meta])* $key:ident: $type:ty,)* }) => {
        #[derive(Clone)]
        pub struct $shared {
            $(pub $key: Option<$type>,)*
        }

        impl $shared {
            /// These settings, and those of `base` that they leave open.
            #[allow(dead_code, reason = "only access settings have a base")]
            pub fn over(self, base: Self) -> Self {
                Self { $($key: self.$key.or(base.$key),)* }
            }
        }
    };
    (
        @mapping $shared:ident { $($(#[$key_attribute:meta])* $key:ident: $type:ty,)* }
        $(#[$attribute:meta])* $name:ident { $($(#[$own_attribute:meta])* $own:ident: $own_type:ty,)* }
    ) => {
        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields, expecting = "a mapping of settings")]
        $(#[$attribute])*
        pub struct $name {
            $($(#[$own_attribute])* pub $own: $own_type,)*
            $($(#[$key_attribute])* $key: Option<$type>,)*
        }

        impl $name {
            #[allow(dead_code, reason = "the short form makes only some of these")]
            pub fn new(($($own,)*): ($($own_type,)*), settings: $shared) -> Self {
                Self { $($own,)* $($key: settings.$key,)* }
            }

            pub fn settings(&self) -> $shared {
                $shared { $($key: self.$key.to_owned(),)* }
            }
        }
    };
}

sharing! {
    Access {
        /// Bounds on the file format: `[LOW, HIGH]`, or LOW alone.
        libver: Located<WordOr<Format, (Format, Format)>>,
        /// In bytes.
        sieve_buffer: Number,
        /// In bytes.
        chunk_cache: Number,
        collective_metadata_reads: bool,
        collective_metadata_writes: bool,
        /// A fixed size, from 1KiB to 128MiB.
        metadata_cache: Number,
        /// In bytes, or `[THRESHOLD, BYTES]`.
        alignment: WordOr<Number, (Number, Number)>,
        file_locking: bool,
        /// The least size of a block of metadata, in bytes.
        metadata_block: Number,
        /// How many bytes of changed metadata make the ranks synchronise their caches.
        dirty_bytes: Number,
        /// Whether the metadata cache is saved in the file when that is closed.
        cache_image: bool,
        /// MPI-IO hints.
        #[schemars(with = "Option<ScalarMap>")]
        hints: Pairs<Word>,
    }
    #[derive(Default)]
    File {
        /// The default is `data.h5`.
        name: Option<Name>,
    }
    #[derive(Default)]
    Allocate {
        driver: Option<Driver>,
    }
    #[derive(Default)]
    Fill {
        driver: Option<Driver>,
        transfer: Option<Transfer>,
    }
    CreateFile {
        /// The default is the name under `file`.
        name: Option<Name>,
        /// The default is mpio.
        driver: Option<Driver>,
        /// `world` (the default), `self`, or a name under `communicators`.
        communicator: Option<Word>,
        /// Whether what the steps below put in the file is read back at the end.
        verify: Option<bool>,
        /// These three are for the root group.
        track_times: Option<bool>,
        attribute_order: Option<Order>,
        link_order: Option<Order>,
        file_space: Option<FileSpace>,
        persist_free_space: Option<bool>,
        /// In bytes.
        page_size: Option<Number>,
    }
    OpenFile {
        /// The default is the file of the nearest step above, or else the name under `file`.
        name: Option<Name>,
        /// The default is mpio, for the same files as the step above that made it.
        driver: Option<Driver>,
        /// `world` (the default), `self`, or a name under `communicators`.
        communicator: Option<Word>,
        /// Whether what the steps below put in the file is read back at the end.
        verify: Option<bool>,
        read_only: Option<bool>,
    }
}

sharing! {
    Creation {
        /// How far each dimension can be extended: a size, or `unlimited`.
        max_shape: Located<Vec<Number>>,
        /// The shape of a chunk. Without it, the layout is contiguous.
        chunk: Located<Vec<Number>>,
        /// Whether the data is kept in the dataset's header.
        compact: Located<bool>,
        shuffle: Located<bool>,
        /// The level of compression, from 0 to 9.
        deflate: Number,
        /// Whether each chunk has a checksum.
        fletcher32: Located<bool>,
        alloc_time: AllocTime,
        fill_time: FillTime,
        /// For a type that is no number, it can only be 0.
        fill_value: Number,
        track_times: bool,
        attribute_order: Order,
    }
    Datasets {
        /// Groups are made as needed.
        path: Name,
        /// Makes this many, with `i` counting from 0.
        count: Option<Number>,
        #[serde(rename = "type")]
        element: TypeName,
        shape: Located<Vec<Number>>,
    }
    CreateDataset {
        /// Groups are made as needed.
        path: Name,
        /// The default is the file that was last created, opened or flushed above.
        file: Option<Name>,
        #[serde(rename = "type")]
        element: TypeName,
        /// The path at which that type has been committed, if the dataset is to share it.
        committed_type: Option<Name>,
        /// `[]` is a scalar.
        shape: Located<Vec<Number>>,
    }
}
