//! The settings of the actions that create, write and read datasets and attributes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Number, Type};
use crate::scenario::location::Located;

/// Some elements of a dataset, or all of an attribute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Data {
    /// The type in the file.
    pub element: Type,
    pub selection: Selection,
    /// The type in memory, if that is another.
    pub memory_type: Option<Type>,
    /// Where the elements are in memory, if they don't follow one another.
    pub memory_space: Option<Box<MemorySpace>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Selection {
    /// This rank's share of the first dimension, of an object with this shape.
    Block(Vec<Number>),
    All(Vec<Number>),
    Nothing {
        dimensions: usize,
    },
    /// A hyperslab of single elements.
    Slab(Hyperslab),
    /// One or more hyperslabs, which may have blocks and may overlap.
    Union(Vec<Hyperslab>),
    /// One or more positions, in the order in which they are in memory.
    Points(Vec<Vec<Number>>),
}

/// Each list has one value for each dimension.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hyperslab {
    pub start: Vec<Number>,
    pub count: Vec<Number>,
    pub stride: Option<Vec<Number>>,
    pub block: Option<Vec<Number>>,
}

/// An array in memory, and the part of it that is transferred, which has no blocks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemorySpace {
    pub shape: Located<Vec<Number>>,
    pub part: Hyperslab,
}

/// The creation properties of a dataset, a group or a file. `None` leaves HDF5's default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Creation {
    /// The limit of each dimension; `None` is unlimited.
    pub max_shape: Option<Located<Vec<Option<Number>>>>,
    pub chunk: Option<Located<Vec<Number>>>,
    pub is_compact: bool,
    pub shuffle: bool,
    pub deflate: Option<Number>,
    pub fletcher32: bool,
    pub alloc_time: Option<AllocTime>,
    pub fill_time: Option<FillTime>,
    pub fill_value: Option<Number>,
    pub track_times: Option<bool>,
    pub attribute_order: Option<Order>,
    pub link_order: Option<Order>,
    pub file_space: Option<FileSpace>,
    pub persist_free_space: bool,
    pub page_size: Option<u64>,
}

/// What HDF5 keeps of the order in which links or attributes are created.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Order {
    Tracked,
    /// Tracked, and with an index.
    Indexed,
}

/// How HDF5 manages the space in a file.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FileSpace {
    #[default]
    FsmAggr,
    Page,
    Aggr,
    None,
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
    /// Only if there is a `fill_value`.
    IfSet,
    /// When space is allocated.
    Alloc,
    Never,
}

impl Data {
    /// All the same in memory as in the file.
    pub fn new(element: Type, selection: Selection) -> Self {
        Self { element, selection, memory_type: None, memory_space: None }
    }

    pub fn in_memory(&self) -> &Type {
        self.memory_type.as_ref().unwrap_or(&self.element)
    }

    /// Whether it has only some members of its compound type.
    pub fn is_partial(&self) -> bool {
        self.memory_type.as_ref().is_some_and(|own| !self.element.converts_to(own))
    }

    pub fn numbers(&self) -> Vec<&Number> {
        let mut numbers: Vec<_> = match &self.selection {
            Selection::Block(shape) | Selection::All(shape) => shape.iter().collect(),
            Selection::Nothing { .. } => Vec::new(),
            Selection::Slab(slab) => slab.numbers().collect(),
            Selection::Union(slabs) => slabs.iter().flat_map(Hyperslab::numbers).collect(),
            Selection::Points(points) => points.iter().flatten().collect(),
        };
        numbers.extend(
            self.memory_space.iter().flat_map(|it| it.shape.iter().chain(it.part.numbers())),
        );
        numbers
    }
}

impl Selection {
    pub fn dimensions(&self) -> usize {
        match self {
            Self::Block(sizes) | Self::All(sizes) => sizes.len(),
            Self::Nothing { dimensions } => *dimensions,
            Self::Slab(slab) => slab.count.len(),
            Self::Union(slabs) => slabs[0].count.len(),
            Self::Points(points) => points[0].len(),
        }
    }

    /// Whether it is more than one hyperslab of single elements.
    pub fn is_irregular(&self) -> bool {
        matches!(self, Self::Union(_) | Self::Points(_))
    }
}

impl Hyperslab {
    fn numbers(&self) -> impl Iterator<Item = &Number> {
        self.start.iter().chain(&self.count).chain(self.stride.iter().chain(&self.block).flatten())
    }
}

impl Creation {
    pub fn is_filtered(&self) -> bool {
        self.shuffle || self.deflate.is_some() || self.fletcher32
    }

    pub fn numbers(&self) -> impl Iterator<Item = &Number> {
        let limits = self.max_shape.iter().flat_map(|limits| limits.iter().flatten());
        limits
            .chain(self.chunk.iter().flat_map(|chunk| chunk.iter()))
            .chain(&self.deflate)
            .chain(&self.fill_value)
    }
}
