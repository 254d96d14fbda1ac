//! Evaluates the parts of a step, with errors that keep their place.

use std::ops::RangeInclusive;

use compact_str::CompactString;

use super::expr::{RANK, RANKS};
use super::{Axis, EvalError, Name, Number, Region, Scope, Selection, Shape};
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

impl Selection {
    pub fn region(&self, scope: &Scope) -> Evaluated<Region> {
        let built_in = |name| scope.get(name).expect("a step's scope has this") as u32;
        match self {
            Self::Block(shape) => {
                Ok(Region::block(&sizes(shape, scope)?, built_in(RANK), built_in(RANKS)))
            }
            Self::All(shape) => Ok(Region::all(&sizes(shape, scope)?)),
            Self::Nothing { dimensions } => Ok(Region::all(&vec![0; *dimensions])),
            Self::Slab { start, count, stride } => {
                let axis = |d: usize| {
                    let stride = stride.as_ref().map(|stride| &stride[d]);
                    Ok(Axis {
                        start: start[d].within(SIZES, "a start", scope)?,
                        count: count[d].within(SIZES, "a count", scope)?,
                        stride: stride
                            .map_or(Ok(1), |n| n.within(1..=*SIZES.end(), "a stride", scope))?,
                    })
                };
                (0..count.len()).map(axis).collect()
            }
        }
    }
}
