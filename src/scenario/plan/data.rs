//! The data that scenarios write. Each element's value follows from its object and position, and is
//! never 0, the fill value; so lost, stale and misplaced data can all be told from right.
//!
//! Exported C has the same formula, in `scenario/c/values.c.jinja`.

use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::Region;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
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
    /// A string of this many bytes, with its terminator. It holds its value's digits.
    Text(u16),
    /// A string of variable length, which holds its value's digits.
    VariableText,
}

impl Element {
    pub const NAMED: [(&str, Self); 11] = [
        ("i8", Self::I8),
        ("i16", Self::I16),
        ("i32", Self::I32),
        ("i64", Self::I64),
        ("u8", Self::U8),
        ("u16", Self::U16),
        ("u32", Self::U32),
        ("u64", Self::U64),
        ("f32", Self::F32),
        ("f64", Self::F64),
        ("str", Self::VariableText),
    ];
    pub const TEXT_BYTES: RangeInclusive<u16> = 4..=u16::MAX;
    /// Data is read back in pieces of at most this many bytes.
    pub const PIECE_BYTES: u64 = 8 << 20;
    /// The period of values that every type can hold.
    pub const LEAST_PERIOD: u64 = 127;
    /// Room for any value's digits.
    const DIGITS: u16 = 12;

    /// The bytes that [`Pattern::append`] gives each element.
    pub fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
            Self::Text(bytes) => bytes.into(),
            Self::VariableText => Self::DIGITS.into(),
        }
    }

    pub fn is_number(self) -> bool {
        !matches!(self, Self::Text(_) | Self::VariableText)
    }

    /// The values of a type of integer, as far as they fit 63 bits.
    pub fn integers(self) -> Option<RangeInclusive<i64>> {
        let most = |bits: usize| i64::MAX >> 63usize.saturating_sub(bits);
        match (self, 8 * self.size()) {
            (Self::I8 | Self::I16 | Self::I32 | Self::I64, bits) => {
                Some(-most(bits - 1) - 1..=most(bits - 1))
            }
            (Self::U8 | Self::U16 | Self::U32 | Self::U64, bits) => Some(0..=most(bits)),
            _ => None,
        }
    }

    pub fn per_piece(self) -> u64 {
        Self::PIECE_BYTES / self.size() as u64
    }

    /// The largest value; values start at 1. It fits the type exactly, and is prime, so that data
    /// that is out of place by a power of two never looks right.
    pub fn period(self) -> u64 {
        match self {
            Self::I8 | Self::U8 | Self::Text(..Self::DIGITS) => Self::LEAST_PERIOD,
            Self::I16 | Self::U16 => 32_749,
            Self::F32 => 16_777_213,
            _ => 2_147_483_647,
        }
    }

    /// The value that one element's bytes stand for.
    pub fn show(self, bytes: &[u8]) -> String {
        macro_rules! number {
            ($type:ty) => {
                bytes.try_into().map(|b| <$type>::from_ne_bytes(b).to_string()).unwrap_or_default()
            };
        }
        match self {
            Self::I8 => number!(i8),
            Self::I16 => number!(i16),
            Self::I32 => number!(i32),
            Self::I64 => number!(i64),
            Self::U8 => number!(u8),
            Self::U16 => number!(u16),
            Self::U32 => number!(u32),
            Self::U64 => number!(u64),
            Self::F32 => number!(f32),
            Self::F64 => number!(f64),
            Self::Text(_) | Self::VariableText => {
                let text = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
                format!("\"{}\"", text[..text.len().min(20)].escape_ascii())
            }
        }
    }

    fn append(self, values: impl Iterator<Item = u64>, bytes: &mut Vec<u8>) {
        macro_rules! numbers {
            ($type:ty) => {
                values.for_each(|value| bytes.extend_from_slice(&(value as $type).to_ne_bytes()))
            };
        }
        match self {
            Self::I8 | Self::U8 => numbers!(u8),
            Self::I16 | Self::U16 => numbers!(u16),
            Self::I32 | Self::U32 => numbers!(u32),
            Self::I64 | Self::U64 => numbers!(u64),
            Self::F32 => numbers!(f32),
            Self::F64 => numbers!(f64),
            Self::Text(_) | Self::VariableText => values.for_each(|value| {
                let end = bytes.len() + self.size();
                bytes.extend(value.to_string().bytes());
                bytes.resize(end, 0);
            }),
        }
    }
}

impl TryFrom<String> for Element {
    type Error = String;

    fn try_from(word: String) -> Result<Self, String> {
        let lower = word.to_lowercase();
        let named =
            Self::NAMED.iter().find(|(name, _)| *name == lower).map(|&(_, element)| element);
        let bytes = lower.strip_prefix("str").and_then(|digits| digits.parse().ok());
        let text = bytes.filter(|bytes| Self::TEXT_BYTES.contains(bytes)).map(Self::Text);
        named.or(text).ok_or_else(|| {
            let names = Self::NAMED.map(|(name, _)| name);
            let near = crate::util::text::nearest(&word, names).unwrap_or_default();
            format!(
                "unknown type `{word}`; did you mean `{near}`? Valid here: {}, and str{} to str{}",
                names.join(", "),
                Self::TEXT_BYTES.start(),
                Self::TEXT_BYTES.end()
            )
        })
    }
}

impl From<Element> for String {
    fn from(element: Element) -> Self {
        element.to_string()
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match Self::NAMED.iter().find(|(_, named)| named == self) {
            Some((name, _)) => f.write_str(name),
            None => write!(f, "str{}", self.size()),
        }
    }
}

/// The values of one object: a hash of its path and then its position, which counts up along a row.
#[derive(Clone, Copy, Debug)]
pub struct Pattern {
    seed: u64,
    element: Element,
}

impl Pattern {
    pub const MULTIPLIER: u64 = 1_000_003;

    pub fn new(path: &str, element: Element) -> Self {
        Self { seed: path.bytes().map(u64::from).fold(0, mix), element }
    }

    /// Appends the values of `region` to `bytes`, in row-major order and native byte order.
    pub fn append(&self, region: &Region, bytes: &mut Vec<u8>) {
        let period = self.element.period();
        let (length, stride) = region.0.last().map_or((1, 1), |axis| (axis.count, axis.stride));
        for row in (0..region.elements()).step_by(length.max(1) as usize) {
            let first = region.position(row).into_iter().fold(self.seed, mix);
            let values = (0..length).map(|column| 1 + first.wrapping_add(column * stride) % period);
            self.element.append(values, bytes);
        }
    }
}

fn mix(hash: u64, word: u64) -> u64 {
    hash.wrapping_mul(Pattern::MULTIPLIER).wrapping_add(word)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::Element::*;
    use super::*;
    use crate::scenario::plan::region::tests::region;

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

    #[test]
    fn each_type_reads_back_from_its_name() {
        for element in Element::NAMED.map(|(_, element)| element).into_iter().chain([Text(4)]) {
            assert_eq!(element.to_string().to_uppercase().try_into(), Ok(element));
        }
        assert!(
            ["str3", "str65536", "string"]
                .iter()
                .all(|&w| Element::try_from(w.to_owned()).is_err())
        );
    }

    proptest! {
        #![proptest_config(crate::util::testing::seeded())]

        #[test]
        fn values_are_positive_and_ignore_how_the_dataset_is_cut(
            path in "[a-z/]{1,8}",
            element in select(Element::NAMED.iter().map(|&(_, e)| e).chain([Text(4), Text(12)]).collect::<Vec<_>>()),
            whole in (0..4usize).prop_flat_map(region),
            limit in 1u64..300,
        ) {
            let bytes = values(&path, element, [whole.clone()]);
            prop_assert_eq!(bytes.len(), whole.elements() as usize * element.size());
            prop_assert_eq!(&bytes, &values(&path, element, whole.pieces(limit)));
            for value in bytes.chunks(element.size()) {
                prop_assert!(element.show(value).trim_matches('"').parse::<f64>().unwrap() >= 1.0);
            }
        }
    }
}
