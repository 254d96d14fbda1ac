//! The data that scenarios write. Each element's value follows from its dataset and position,
//! and is never 0, the fill value; so lost, stale and misplaced data can all be told from right.

use serde::{Deserialize, Serialize};

use super::Region;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Element {
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F32,
    F64,
}

/// Evaluates `$body` with `$T` as the Rust type of `$element`.
macro_rules! with_type {
    ($element:expr, $T:ident => $body:expr) => {
        with_type!($element, $T => $body;
            I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, F32 f32, F64 f64)
    };
    ($element:expr, $T:ident => $body:expr; $($variant:ident $type:ty),*) => {
        match $element {
            $(Element::$variant => {
                type $T = $type;
                $body
            })*
        }
    };
}

impl Element {
    pub fn size(self) -> usize {
        with_type!(self, T => size_of::<T>())
    }

    /// The number that one element's bytes stand for.
    pub fn show(self, bytes: &[u8]) -> String {
        let shown =
            with_type!(self, T => bytes.try_into().map(|b| T::from_ne_bytes(b).to_string()));
        shown.unwrap_or_default()
    }

    /// Values run from 1 to this. It fits the type exactly, and is prime, so that data that is
    /// out of place by a power of two never looks right.
    fn period(self) -> u64 {
        match self {
            Self::I8 | Self::U8 => 127,
            Self::I16 | Self::U16 => 32_749,
            Self::F32 => 16_777_213,
            Self::I32 | Self::U32 | Self::I64 | Self::U64 | Self::F64 => 2_147_483_647,
        }
    }
}

/// The values of one dataset: a hash of its path and row, counting up along the row.
#[derive(Clone, Copy, Debug)]
pub struct Pattern {
    seed: u64,
    element: Element,
}

impl Pattern {
    pub fn new(path: &str, element: Element) -> Self {
        let seed = path.bytes().map(u64::from).fold(FNV_BASIS, mix);
        Self { seed, element }
    }

    /// Appends the values of `region` to `bytes`, in row-major order and native byte order.
    pub fn append(&self, region: &Region, bytes: &mut Vec<u8>) {
        let period = self.element.period();
        let length = region.count.last().copied().unwrap_or(1);
        for row in (0..region.elements()).step_by(length.max(1) as usize) {
            let mut position = region.position(row);
            let column = position.pop().unwrap_or(0);
            let mut value = (position.into_iter().fold(self.seed, mix) % period + column) % period;
            with_type!(self.element, T => for _ in 0..length {
                value = if value == period { 1 } else { value + 1 };
                bytes.extend_from_slice(&(value as T).to_ne_bytes());
            });
        }
    }
}

const FNV_BASIS: u64 = 0xcbf2_9ce4_8422_2325;

/// One round of FNV-1a.
fn mix(hash: u64, word: u64) -> u64 {
    (hash ^ word).wrapping_mul(0x0100_0000_01b3)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::Element::*;
    use super::*;

    fn values(path: &str, element: Element, regions: impl IntoIterator<Item = Region>) -> Vec<u8> {
        let mut bytes = Vec::new();
        for region in regions {
            Pattern::new(path, element).append(&region, &mut bytes);
        }
        bytes
    }

    #[test]
    fn datasets_and_rows_differ() {
        let row = |path, rank| values(path, I32, [Region::block(&[2, 8], rank, 2)]);
        assert_ne!(row("g0/d", 0), row("g1/d", 0));
        assert_ne!(row("g0/d", 0), row("g0/d", 1));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn values_are_positive_and_ignore_how_the_dataset_is_cut(
            path in "[a-z/]{1,8}",
            element in select(vec![I8, I16, I32, I64, U8, U16, U32, U64, F32, F64]),
            shape in vec(0u64..40, 1..3),
            limit in 1u64..300,
        ) {
            let whole = Region::block(&shape, 0, 1);
            let bytes = values(&path, element, [whole.clone()]);
            prop_assert_eq!(bytes.len(), whole.elements() as usize * element.size());
            prop_assert_eq!(&bytes, &values(&path, element, whole.pieces(limit)));
            for value in bytes.chunks(element.size()) {
                prop_assert!(element.show(value).parse::<f64>().unwrap() >= 1.0);
            }
        }
    }
}
