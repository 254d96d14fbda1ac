//! How a file is opened: drivers, communicators and access settings.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::util::text::setting;

/// How a file is opened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Open {
    pub driver: Driver,
    /// The communicator that an MPI-IO driver gets.
    pub communicator: Communicator,
    pub access: Access,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
pub enum Communicator {
    #[strum(to_string = "MPI_COMM_WORLD")]
    World,
    #[strum(to_string = "MPI_COMM_SELF")]
    Alone,
    /// One of the plan's named communicators.
    #[strum(to_string = "{0}")]
    Split(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Driver {
    Sec2,
    Mpio,
    Split(Split),
}

/// The drivers of a split file's two parts, `NAME.meta` and `NAME.raw`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a mapping with `meta` and `raw`")]
pub struct Split {
    pub meta: Member,
    pub raw: Member,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Member {
    Sec2,
    Mpio,
}

impl Driver {
    /// The driver that opens the same files, each through `member`.
    pub fn through(self, member: Member) -> Self {
        match (self, member) {
            (Self::Split(_), _) => Self::Split(Split { meta: member, raw: member }),
            (_, Member::Sec2) => Self::Sec2,
            (_, Member::Mpio) => Self::Mpio,
        }
    }

    pub fn is_split(self) -> bool {
        matches!(self, Self::Split(_))
    }

    pub fn uses_mpi(self) -> bool {
        self != self.through(Member::Sec2)
    }
}

impl fmt::Display for Driver {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Sec2 => Member::Sec2.fmt(f),
            Self::Mpio => Member::Mpio.fmt(f),
            Self::Split(Split { meta, raw }) => write!(f, "split (meta {meta}, raw {raw})"),
        }
    }
}

/// A bound on the versions of the file format, oldest first.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    Earliest,
    V18,
    V110,
    V112,
    V114,
    V200,
    Latest,
}

/// Objects of at least `threshold` bytes start at a multiple of `boundary`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alignment {
    pub threshold: u64,
    pub boundary: u64,
}

/// File access settings. Sizes are in bytes; `None` leaves HDF5's default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Access {
    pub libver: Option<(Format, Format)>,
    pub sieve_buffer: Option<u64>,
    pub chunk_cache: Option<u64>,
    pub collective_metadata_reads: Option<bool>,
    pub collective_metadata_writes: Option<bool>,
    pub metadata_cache: Option<u64>,
    pub alignment: Option<Alignment>,
    pub file_locking: Option<bool>,
    pub metadata_block: Option<u64>,
    pub dirty_bytes: Option<u64>,
    pub cache_image: Option<bool>,
    /// MPI-IO hints.
    pub hints: BTreeMap<String, String>,
}

impl Access {
    /// The settings that are made, as a scenario spells them.
    pub fn settings(&self) -> Vec<String> {
        let Self {
            libver,
            sieve_buffer,
            chunk_cache,
            collective_metadata_reads: reads,
            collective_metadata_writes: writes,
            metadata_cache,
            alignment,
            file_locking,
            metadata_block,
            dirty_bytes,
            cache_image,
            hints,
        } = self;
        let settings = [
            setting("libver", libver.map(|(low, high)| format!("[{low}, {high}]"))),
            setting("sieve_buffer", *sieve_buffer),
            setting("chunk_cache", *chunk_cache),
            setting("collective_metadata_reads", *reads),
            setting("collective_metadata_writes", *writes),
            setting("metadata_cache", *metadata_cache),
            setting("alignment", alignment.map(|a| format!("[{}, {}]", a.threshold, a.boundary))),
            setting("file_locking", *file_locking),
            setting("metadata_block", *metadata_block),
            setting("dirty_bytes", *dirty_bytes),
            setting("cache_image", *cache_image),
            setting("hints", (!hints.is_empty()).then(|| format!("{hints:?}"))),
        ];
        settings.into_iter().flatten().collect()
    }
}
