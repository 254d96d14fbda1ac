//! A scenario as it is written.

use std::fmt;
use std::marker::PhantomData;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};

use super::decode::{Located, WordOr};
use crate::outcome::{Expectation, Outcome};
use crate::plan::{Driver, Element, Expr, Format, OnError, Template, Transfer};

pub type Number = Located<Expr>;

/// Defines `Scenario`, and `KEYS`, the names of its fields.
macro_rules! scenario {
    ($($(#[$attribute:meta])* $key:ident: $type:ty,)*) => {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields, expecting = "a scenario, with keys such as `ranks`")]
        pub struct Scenario {
            $($(#[$attribute])* pub $key: $type,)*
        }

        pub const KEYS: &[&str] = &[$(stringify!($key)),*];
    };
}

scenario! {
    name: Option<String>,
    description: Option<String>,
    source: Option<String>,
    ranks: Option<Number>,
    #[serde(default)]
    params: Pairs<Number>,
    #[serde(default)]
    file: File,
    datasets: Vec<Dataset>,
    #[serde(default)]
    allocate: Allocate,
    #[serde(default)]
    fill: Fill,
    #[serde(default)]
    on_error: OnError,
    repeat: Option<Number>,
    timeout: Option<Located<String>>,
    expect: Option<WordOr<Outcome, Expectation>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a dataset, with `path`, `type` and `shape`")]
pub struct Dataset {
    pub path: Located<Template>,
    pub count: Option<Number>,
    #[serde(rename = "type")]
    pub element: Element,
    pub shape: Located<Vec<Number>>,
    pub chunk: Option<Located<Vec<Number>>>,
}

/// Defines the sections that take access settings beside their own keys. With serde's `flatten`,
/// a misspelt key would lose its place and its suggestion.
macro_rules! sections {
    (@access { $($key:ident: $type:ty,)* }) => {
        #[derive(Clone)]
        pub struct Access {
            $(pub $key: Option<$type>,)*
        }

        impl Access {
            /// These settings, and those of `base` that they leave open.
            pub fn over(self, base: Self) -> Self {
                Self { $($key: self.$key.or(base.$key),)* }
            }
        }
    };
    (@section $name:ident { $($own:ident: $own_type:ty),* } { $($key:ident: $type:ty,)* }) => {
        #[derive(Default, Deserialize)]
        #[serde(deny_unknown_fields, expecting = "a mapping of settings")]
        pub struct $name {
            $(pub $own: Option<$own_type>,)*
            $($key: Option<$type>,)*
        }

        impl $name {
            pub fn access(&self) -> Access {
                Access { $($key: self.$key.to_owned(),)* }
            }
        }
    };
    ($settings:tt $($section:ident $own:tt)*) => {
        sections!(@access $settings);
        $(sections!(@section $section $own $settings);)*
    };
}

sections! {
    {
        libver: Located<WordOr<Format, (Format, Format)>>,
        sieve_buffer: Number,
        chunk_cache: Number,
        collective_metadata_reads: bool,
        collective_metadata_writes: bool,
        metadata_cache: Number,
        alignment: WordOr<Number, (Number, Number)>,
        file_locking: bool,
        hints: Pairs<Located<String>>,
    }
    File { name: Located<String> }
    Allocate { driver: Driver }
    Fill { driver: Driver, transfer: Transfer }
}

/// A mapping whose keys are the user's own, in the order of writing.
#[derive(Clone)]
pub struct Pairs<T>(pub Vec<(Located<String>, T)>);

impl<T> Default for Pairs<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Pairs<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(PairsVisitor(PhantomData))
    }
}

struct PairsVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for PairsVisitor<T> {
    type Value = Pairs<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a mapping of names to values")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Pairs<T>, A::Error> {
        let entries = std::iter::from_fn(|| entries.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(Pairs)
    }
}
