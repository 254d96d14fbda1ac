//! MPI datatypes, and the data that MPI steps move. Exported C has the same, in `scenario/c/mpi.c.jinja`.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Element;

/// An MPI datatype. An item is `blocks` blocks of `length` elements, `stride` apart; the next item
/// starts `extent` elements on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Datatype {
    pub name: String,
    pub element: Element,
    pub blocks: u64,
    pub length: u64,
    pub stride: u64,
    pub extent: u64,
}

impl Datatype {
    /// Byte `n` of a message or a file is `1 + (seed + n) % PERIOD`. That is never 0, and the period is
    /// prime, so that data that is out of place by a power of two never looks right.
    pub const PERIOD: u64 = 251;

    /// The period of the values in reductions and windows.
    pub const TERMS: u64 = 7;

    /// The seed of what one member of a communicator sends another.
    pub fn seed(from: u64, to: u64, tag: u64) -> u64 {
        3 * from + 101 * to + 7 * tag
    }

    /// What a member gives for an element of a reduction or a window: small, so that sums are exact.
    pub fn term(member: u64, index: u64) -> f64 {
        (1 + (member + index) % Self::TERMS) as f64
    }

    pub fn plain(element: Element) -> Self {
        Self { name: element.to_string(), element, blocks: 1, length: 1, stride: 1, extent: 1 }
    }

    /// The elements from an item's first to its last, with the gaps.
    pub fn span(&self) -> u64 {
        (self.blocks - 1) * self.stride + self.length
    }

    /// The bytes of data in so many items.
    pub fn bytes(&self, items: u64) -> u64 {
        items.saturating_mul(self.blocks * self.length * self.element.size() as u64)
    }

    /// The bytes that so many items take up, with their gaps.
    pub fn room(&self, items: u64) -> u64 {
        items.saturating_mul(self.extent * self.element.size() as u64)
    }

    /// Where these bytes of the data are, in order.
    pub fn runs(&self, data: Range<u64>) -> impl Iterator<Item = Range<u64>> + use<> {
        let [length, stride, extent] =
            [self.length, self.stride, self.extent].map(|n| n * self.element.size() as u64);
        let (blocks, Range { start: mut at, end }) = (self.blocks, data);
        std::iter::from_fn(move || {
            let (block, within) = (at / length, at % length);
            let left = end.checked_sub(at).filter(|&left| left > 0)?;
            let bytes = if blocks * length == extent { left } else { left.min(length - within) };
            let item = (block / blocks).saturating_mul(extent);
            let start = item.saturating_add(block % blocks * stride + within);
            at += bytes;
            Some(start..start.saturating_add(bytes))
        })
    }
}

impl fmt::Display for Datatype {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::util::testing::seeded())]

        #[test]
        fn runs_follow_the_type_map(
            (blocks, length, gap, padding) in (1u64..4, 1u64..4, 0u64..3, 0u64..3),
            (start, bytes) in (0usize..40, 0usize..40),
        ) {
            let stride = length + gap;
            let mut datatype = Datatype { blocks, length, stride, ..Datatype::plain(Element::U16) };
            datatype.extent = datatype.span() + padding;
            let is_data = |&byte: &u64| {
                let element = byte / 2 % datatype.extent;
                element < datatype.span() && element % stride < length
            };
            let runs = datatype.runs(start as u64..(start + bytes) as u64);
            prop_assert!(runs.flatten().eq((0..).filter(is_data).skip(start).take(bytes)));
        }
    }
}
