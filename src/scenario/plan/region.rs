//! Regular parts of a dataset: hyperslabs of single elements.

use std::fmt;
use std::ops::Range;

use smallvec::SmallVec;

use crate::util::text;

/// One number for each dimension.
pub type Shape = SmallVec<[u64; 2]>;

/// `count` positions from `start`, `stride` apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Axis {
    pub start: u64,
    pub count: u64,
    pub stride: u64,
}

impl Axis {
    pub fn at(self, index: u64) -> u64 {
        self.start + index * self.stride
    }

    /// One past its last position, or 0 if it has none; at most `u64::MAX`.
    pub fn end(self) -> u64 {
        let last = |strides: u64| strides.saturating_mul(self.stride).saturating_add(self.start);
        self.count.checked_sub(1).map_or(0, |strides| last(strides).saturating_add(1))
    }

    pub fn contains(self, position: u64) -> bool {
        (self.start..self.end()).contains(&position)
            && (position - self.start).is_multiple_of(self.stride)
    }
}

/// A hyperslab, with an axis for each dimension. With no axes, it is the one element of a scalar.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Region(pub SmallVec<[Axis; 1]>);

impl FromIterator<Axis> for Region {
    fn from_iter<I: IntoIterator<Item = Axis>>(axes: I) -> Self {
        Self(axes.into_iter().collect())
    }
}

impl Region {
    pub fn all(shape: &[u64]) -> Self {
        shape.iter().map(|&count| Axis { start: 0, count, stride: 1 }).collect()
    }

    /// The share of `rank` when the first dimension is dealt out in near-equal blocks.
    pub fn block(shape: &[u64], rank: u32, ranks: u32) -> Self {
        Self::blocks(shape, rank..rank + 1, ranks)
    }

    /// The shares of a run of ranks, together.
    pub fn blocks(shape: &[u64], run: Range<u32>, ranks: u32) -> Self {
        let mut blocks = Self::all(shape);
        if let Some(rows) = blocks.0.first_mut() {
            let (each, over) = (rows.count / u64::from(ranks), rows.count % u64::from(ranks));
            let edge =
                |rank: u32| each * u64::from(rank) + over * u64::from(rank) / u64::from(ranks);
            (rows.start, rows.count) = (edge(run.start), edge(run.end) - edge(run.start));
        }
        blocks
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().any(|axis| axis.count == 0)
    }

    /// The number of elements, up to `u64::MAX`.
    pub fn elements(&self) -> u64 {
        self.0.iter().fold(1, |elements, axis| elements.saturating_mul(axis.count))
    }

    pub fn fits(&self, shape: &[u64]) -> bool {
        self.is_empty() || self.0.iter().zip(shape).all(|(axis, &size)| axis.end() <= size)
    }

    /// Whether the boxes around two regions meet.
    pub fn comes_near(&self, other: &Self) -> bool {
        self.0.len() == other.0.len()
            && self.0.iter().zip(&other.0).all(|(a, b)| a.start < b.end() && b.start < a.end())
    }

    /// One part of each axis.
    pub fn map(&self, part: impl Fn(&Axis) -> u64) -> Shape {
        self.0.iter().map(part).collect()
    }

    /// The position in the dataset of this region's element `index`, in row-major order.
    pub fn position(&self, mut index: u64) -> Shape {
        let mut position = Shape::from_elem(0, self.0.len());
        for (coordinate, axis) in position.iter_mut().zip(&self.0).rev() {
            *coordinate = axis.at(index % axis.count);
            index /= axis.count;
        }
        position
    }

    /// Halves the region, in row-major order, until each piece has at most `limit` elements.
    pub fn pieces(&self, limit: u64) -> impl Iterator<Item = Region> {
        let mut rest = vec![self.clone()];
        std::iter::from_fn(move || {
            let mut piece = rest.pop()?;
            while piece.elements() > limit.max(1) {
                let d = piece.0.iter().position(|axis| axis.count > 1)?;
                let (axis, mut second) = (piece.0[d], piece.clone());
                piece.0[d].count = axis.count / 2;
                second.0[d].start = axis.at(axis.count / 2);
                second.0[d].count -= axis.count / 2;
                rest.push(second);
            }
            Some(piece)
        })
    }
}

/// Such as `[0, 4] to [9, 7]`.
impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (first, last) = (self.map(|axis| axis.start), self.map(|axis| axis.end().max(1) - 1));
        write!(f, "{} to {}", text::list(first), text::list(last))
    }
}

#[cfg(test)]
pub mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    pub fn positions(regions: impl IntoIterator<Item = Region>) -> Vec<Shape> {
        let of = |region: Region| (0..region.elements()).map(move |i| region.position(i));
        regions.into_iter().flat_map(of).collect()
    }

    pub fn region(dimensions: usize) -> impl Strategy<Value = Region> {
        let axis = (0u64..5, 0u64..7, 1u64..4).prop_map(|(start, count, stride)| Axis {
            start,
            count,
            stride,
        });
        vec(axis, dimensions).prop_map(Region::from_iter)
    }

    proptest! {
        #![proptest_config(crate::util::testing::seeded())]

        #[test]
        fn blocks_cover_the_dataset_once(shape in vec(0u64..9, 1..4), ranks in 1u32..12) {
            let blocks = (0..ranks).map(|rank| Region::block(&shape, rank, ranks));
            prop_assert_eq!(positions(blocks), positions([Region::all(&shape)]));
        }

        #[test]
        fn pieces_cover_the_region_in_order(region in (0..4usize).prop_flat_map(region), limit in 1u64..90) {
            prop_assert!(region.pieces(limit).all(|piece| piece.elements() <= limit));
            prop_assert_eq!(positions(region.pieces(limit)), positions([region.clone()]));
        }
    }
}
