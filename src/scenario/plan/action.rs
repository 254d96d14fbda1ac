//! The things that a rank can do.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Communicator, Element, Mpi, Number, Object, Open};
use crate::scenario::place::Located;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    /// Replaces any file of that name. With `verify`, what is then put in it is among the audits.
    CreateFile {
        file: Object,
        open: Open,
        verify: bool,
    },
    OpenFile {
        file: Object,
        open: Open,
        read_only: bool,
        verify: bool,
    },
    /// The groups on a path are made as needed, here and for a dataset.
    CreateGroup {
        group: Object,
        track_times: Option<bool>,
    },
    CreateDataset {
        dataset: Object,
        element: Element,
        shape: Located<Vec<Number>>,
        creation: Creation,
    },
    /// With no dimensions, it is a scalar.
    CreateAttribute {
        attribute: Object,
        element: Element,
        shape: Located<Vec<Number>>,
    },
    /// Opens a group, a dataset or an attribute.
    Open(Object),
    Close(Object),
    Flush(Object),
    SetExtent {
        dataset: Object,
        shape: Located<Vec<Number>>,
    },
    /// With `verify`, the data is among the plan's audits.
    Write {
        object: Object,
        data: Data,
        transfer: Transfer,
        verify: bool,
    },
    /// With `verify`, what is read is compared with what was written.
    Read {
        object: Object,
        data: Data,
        transfer: Transfer,
        verify: bool,
    },
    Barrier(Communicator),
    Mpi(Box<Mpi>),
}

/// Something that must be in a file at the end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Audit {
    pub object: Object,
    /// How to open its file without MPI.
    pub open: Open,
    /// `None` if the object need only be there.
    pub data: Option<Data>,
}

/// Some elements of a dataset, or all of an attribute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Data {
    pub element: Element,
    pub selection: Selection,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Selection {
    /// Of an object with this shape: this rank's share of the first dimension, all, or nothing.
    Block(Vec<Number>),
    All(Vec<Number>),
    Nothing {
        dimensions: usize,
    },
    /// One value for each dimension.
    Slab {
        start: Vec<Number>,
        count: Vec<Number>,
        stride: Option<Vec<Number>>,
    },
}

/// A dataset's creation properties. `None` leaves HDF5's default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Creation {
    /// A dimension without a number is unlimited.
    pub max_shape: Option<Located<Vec<Option<Number>>>>,
    pub chunk: Option<Located<Vec<Number>>>,
    pub deflate: Option<Number>,
    pub alloc_time: Option<AllocTime>,
    pub fill_time: Option<FillTime>,
    pub track_times: Option<bool>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Transfer {
    #[default]
    Independent,
    Collective,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum AllocTime {
    Default,
    Early,
    Incremental,
    Late,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum FillTime {
    /// Only if the program has set a fill value, which a scenario never does.
    IfSet,
    /// When space is allocated.
    Alloc,
    Never,
}

impl Action {
    /// Whether it leaves its object open.
    pub fn opens(&self) -> bool {
        matches!(
            self,
            Self::CreateFile { .. }
                | Self::OpenFile { .. }
                | Self::CreateGroup { .. }
                | Self::CreateDataset { .. }
                | Self::CreateAttribute { .. }
                | Self::Open(_)
        )
    }

    /// All that it evaluates, but for names.
    pub fn numbers(&self) -> Vec<&Number> {
        match self {
            Self::CreateDataset {
                shape,
                creation: Creation { max_shape, chunk, deflate, .. },
                ..
            } => {
                let limits = max_shape.iter().flat_map(|limits| limits.iter().flatten());
                shape
                    .iter()
                    .chain(limits)
                    .chain(chunk.iter().flat_map(|chunk| chunk.iter()))
                    .chain(deflate)
                    .collect()
            }
            Self::CreateAttribute { shape, .. } | Self::SetExtent { shape, .. } => {
                shape.iter().collect()
            }
            Self::Write { data, .. } | Self::Read { data, .. } => match &data.selection {
                Selection::Block(shape) | Selection::All(shape) => shape.iter().collect(),
                Selection::Nothing { .. } => Vec::new(),
                Selection::Slab { start, count, stride } => {
                    start.iter().chain(count).chain(stride.iter().flatten()).collect()
                }
            },
            Self::CreateFile { .. }
            | Self::OpenFile { .. }
            | Self::CreateGroup { .. }
            | Self::Open(_)
            | Self::Close(_)
            | Self::Flush(_)
            | Self::Barrier(_) => Vec::new(),
            Self::Mpi(mpi) => mpi.operands.numbers().collect(),
        }
    }

    pub fn object(&self) -> Option<&Object> {
        match self {
            Self::CreateFile { file: object, .. }
            | Self::OpenFile { file: object, .. }
            | Self::CreateGroup { group: object, .. }
            | Self::CreateDataset { dataset: object, .. }
            | Self::CreateAttribute { attribute: object, .. }
            | Self::Open(object)
            | Self::Close(object)
            | Self::Flush(object)
            | Self::SetExtent { dataset: object, .. }
            | Self::Write { object, .. }
            | Self::Read { object, .. } => Some(object),
            Self::Barrier(_) | Self::Mpi(_) => None,
        }
    }
}

impl Selection {
    pub fn dimensions(&self) -> usize {
        match self {
            Self::Block(sizes) | Self::All(sizes) | Self::Slab { count: sizes, .. } => sizes.len(),
            Self::Nothing { dimensions } => *dimensions,
        }
    }
}
