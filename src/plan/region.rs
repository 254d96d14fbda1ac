//! Rectangular parts of a dataset.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub start: Vec<u64>,
    pub count: Vec<u64>,
}

impl Region {
    /// The share of `rank` when the first dimension is dealt out in near-equal blocks.
    pub fn block(shape: &[u64], rank: u32, ranks: u32) -> Self {
        let mut block = Self { start: vec![0; shape.len()], count: shape.to_vec() };
        if let Some(&rows) = shape.first() {
            let edge = |rank: u32| (u128::from(rows) * u128::from(rank) / u128::from(ranks)) as u64;
            block.start[0] = edge(rank);
            block.count[0] = edge(rank + 1) - edge(rank);
        }
        block
    }

    pub fn elements(&self) -> u64 {
        self.count.iter().product()
    }

    /// The position in the dataset of this region's element `index`, in row-major order.
    pub fn position(&self, mut index: u64) -> Vec<u64> {
        let mut position = self.start.clone();
        for (coordinate, &count) in position.iter_mut().zip(&self.count).rev() {
            *coordinate += index % count;
            index /= count;
        }
        position
    }

    /// Cuts the region, in row-major order, into regions of at most `limit` elements.
    pub fn pieces(&self, limit: u64) -> impl Iterator<Item = Region> {
        let mut done = 0;
        std::iter::from_fn(move || {
            if done == self.elements() {
                return None;
            }
            let start = self.position(done);
            let mut count = vec![1; start.len()];
            let mut room = limit;
            // Whole dimensions from the innermost out, then as much of one more as fits.
            for d in (0..start.len()).rev() {
                count[d] = room.min(self.start[d] + self.count[d] - start[d]);
                if count[d] < self.count[d] {
                    break;
                }
                room /= count[d];
            }
            let piece = Region { start, count };
            done += piece.elements();
            Some(piece)
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn positions(regions: impl IntoIterator<Item = Region>) -> Vec<Vec<u64>> {
        let of = |region: Region| (0..region.elements()).map(move |i| region.position(i));
        regions.into_iter().flat_map(of).collect()
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn blocks_cover_the_dataset_once(shape in vec(0u64..9, 1..4), ranks in 1u32..12) {
            let blocks = (0..ranks).map(|rank| Region::block(&shape, rank, ranks));
            prop_assert_eq!(positions(blocks), positions([Region::block(&shape, 0, 1)]));
        }

        #[test]
        fn pieces_cover_the_region_in_order(shape in vec(0u64..9, 1..4), limit in 1u64..90) {
            let region = Region::block(&shape, 1, 2);
            prop_assert!(region.pieces(limit).all(|piece| piece.elements() <= limit));
            prop_assert_eq!(positions(region.pieces(limit)), positions([region.clone()]));
        }
    }
}
