//! The settings of the actions that create, write and read datasets and attributes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Element, Number};
use crate::scenario::location::Located;

/// Some elements of a dataset, or all of an attribute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Data {
    pub element: Element,
    pub selection: Selection,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Selection {
    /// This rank's share of the first dimension, of an object with this shape.
    Block(Vec<Number>),
    All(Vec<Number>),
    Nothing {
        dimensions: usize,
    },
    /// A hyperslab, with one value for each dimension.
    Slab {
        start: Vec<Number>,
        count: Vec<Number>,
        stride: Option<Vec<Number>>,
    },
}

/// A dataset's creation properties. `None` leaves HDF5's default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Creation {
    /// The limit of each dimension; `None` is unlimited.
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

impl Selection {
    pub fn dimensions(&self) -> usize {
        match self {
            Self::Block(sizes) | Self::All(sizes) | Self::Slab { count: sizes, .. } => sizes.len(),
            Self::Nothing { dimensions } => *dimensions,
        }
    }
}
