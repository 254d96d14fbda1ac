//! Evaluates the parts of a step, with errors that keep their place.

use std::ops::RangeInclusive;

use compact_str::CompactString;
use itertools::Itertools;
use smallvec::{SmallVec, smallvec};

use super::expr::{RANK, RANKS};
use super::{Axis, EvalError, Hyperslab, Name, Number, Region, Scope, Selection, Shape};
use crate::scenario::location::Located;

pub type Evaluated<T> = Result<T, Located<EvalError>>;

/// Any count or size.
pub const SIZES: RangeInclusive<u64> = 0..=i64::MAX as u64;

impl Number {
    pub fn integer(&self, scope: &Scope) -> Evaluated<i64> {
        self.eval(scope).map_err(|error| self.with(error))
    }

    /// Evaluates a number that stands for `what`.
    pub fn within(
        &self,
        range: RangeInclusive<u64>,
        what: &'static str,
        scope: &Scope,
    ) -> Evaluated<u64> {
        let (value, least, most) = (self.integer(scope)?, *range.start(), *range.end());
        match u64::try_from(value) {
            Ok(size) if range.contains(&size) => Ok(size),
            Ok(size) if size > most => Err(self.with(EvalError::TooLarge { what, most, value })),
            _ => Err(self.with(EvalError::TooSmall { what, least, value })),
        }
    }
}

impl Name {
    pub fn text(&self, scope: &Scope) -> Evaluated<CompactString> {
        self.render(scope).map_err(|error| self.with(error))
    }
}

pub fn sizes(numbers: &[Number], scope: &Scope) -> Evaluated<Shape> {
    numbers.iter().map(|number| number.within(SIZES, "a dimension", scope)).collect()
}

/// The regions that a selection is made of. They may overlap.
pub type Regions = SmallVec<[Region; 1]>;

impl Selection {
    pub fn regions(&self, scope: &Scope) -> Evaluated<Regions> {
        let built_in = |name| scope.get(name).expect("a step's scope has this") as u32;
        let point = |position: &Vec<Number>| {
            let axis = |at: &Number| {
                Ok(Axis { start: at.within(SIZES, "a position", scope)?, count: 1, stride: 1 })
            };
            position.iter().map(axis).collect()
        };
        Ok(smallvec![match self {
            Self::Block(shape) =>
                Region::block(&sizes(shape, scope)?, built_in(RANK), built_in(RANKS)),
            Self::All(shape) => Region::all(&sizes(shape, scope)?),
            // Without any axis, it would be a scalar's element.
            Self::Nothing { dimensions } => Region::all(&vec![0; *dimensions.max(&1)]),
            Self::Slab(slab) => slab.corners(scope)?,
            Self::Union(slabs) =>
                return slabs.iter().map(|slab| slab.regions(scope)).flatten_ok().collect(),
            Self::Points(points) => return points.iter().map(point).collect(),
        }])
    }
}

impl Hyperslab {
    /// The first element of each of its blocks.
    pub fn corners(&self, scope: &Scope) -> Evaluated<Region> {
        let axis = |d: usize| {
            let stride = self.stride.as_ref().map(|stride| &stride[d]);
            Ok(Axis {
                start: self.start[d].within(SIZES, "a start", scope)?,
                count: self.count[d].within(SIZES, "a count", scope)?,
                stride: stride.map_or(Ok(1), |n| n.within(1..=*SIZES.end(), "a stride", scope))?,
            })
        };
        (0..self.count.len()).map(axis).collect()
    }

    /// Cuts each axis into its blocks, or into the places within a block, whichever are fewer.
    fn regions(&self, scope: &Scope) -> Evaluated<Regions> {
        const MAX_REGIONS: u64 = 4096;
        let corners = self.corners(scope)?;
        let Some(blocks) = self.block.as_ref().filter(|_| !corners.is_empty()) else {
            return Ok(smallvec![corners]);
        };
        let (mut cuts, mut room) = (Vec::new(), MAX_REGIONS);
        for (&axis, number) in corners.0.iter().zip(blocks) {
            let most = if axis.count > 1 { axis.stride } else { *SIZES.end() };
            let block = number.within(0..=most, "a block", scope)?;
            let shifted = |by: u64| axis.start.saturating_add(by);
            let parts = if block == axis.stride || block == 0 {
                vec![Axis { count: axis.count.saturating_mul(block), stride: 1, ..axis }]
            } else if axis.count <= block.min(room) {
                let own = |at: u64| Axis {
                    start: shifted(at.saturating_mul(axis.stride)),
                    count: block,
                    stride: 1,
                };
                (0..axis.count).map(own).collect()
            } else {
                number.within(0..=room, "with so many blocks, a block", scope)?;
                (0..block).map(|at| Axis { start: shifted(at), ..axis }).collect()
            };
            room /= parts.len() as u64;
            cuts.push(parts);
        }
        Ok(cuts.into_iter().multi_cartesian_product().map(Region::from_iter).collect())
    }
}
