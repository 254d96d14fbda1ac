//! The events in a rank's log of calls.

pub use crate::protocol::abi::OPERATORS;
pub use crate::protocol::call_log::*;
use crate::protocol::wrapped_calls::NAMES;

/// An event, after its time in microseconds on its host's clock.
pub type Timed = (u64, Event);

fn function(call: u16) -> &'static str {
    NAMES.get(usize::from(call)).copied().unwrap_or("an unknown call")
}

/// A function without what tells its versions and variants apart.
pub fn family(function: &str) -> &str {
    let name = function.trim_end_matches(|letter: char| letter.is_ascii_digit());
    name.trim_end_matches("_by_name").trim_end_matches("_multi")
}

/// Whether a name is like the one under which h5py first writes an attribute.
pub fn is_random_name(name: &[u8]) -> bool {
    name.len() == 32 && name.iter().all(u8::is_ascii_hexdigit)
}

impl Made {
    pub fn function(&self) -> &'static str {
        function(self.call)
    }

    pub fn family(&self) -> &'static str {
        family(self.function())
    }

    /// An argument's value, which is empty if it has its default.
    pub fn get(&self, wanted: Argument) -> &[u64] {
        wanted.value_in(&self.arguments).unwrap_or_default()
    }
}

impl Site {
    pub fn function(&self) -> &'static str {
        function(self.call)
    }

    pub fn family(&self) -> &'static str {
        family(self.function())
    }

    /// The name of its link or its attribute.
    pub fn last_part(&self) -> &[u8] {
        self.name.as_bytes().rsplit(|byte| b"/@".contains(byte)).next().unwrap_or_default()
    }

    /// Whether its object was reached without a name, so that its name tells nothing.
    pub fn is_unnamed(&self) -> bool {
        memchr::memmem::find(self.name.as_bytes(), b"(unnamed)").is_some()
    }
}

impl Axis {
    /// One past its last position.
    pub fn end(&self) -> u64 {
        self.count.checked_sub(1).map_or(0, |last| self.start_of(last).saturating_add(self.block))
    }

    fn start_of(&self, block: u64) -> u64 {
        self.start.saturating_add(block.saturating_mul(self.stride))
    }

    /// The first block that ends after this position.
    fn block_after(&self, position: u64) -> u64 {
        position
            .checked_sub(self.start.saturating_add(self.block))
            .map_or(0, |past| past / self.stride.max(1) + 1)
    }

    /// A position that both have. Of two long axes with different strides, only the first blocks are tried.
    pub fn meets(&self, other: &Self) -> Option<u64> {
        let (few, many) = if self.count <= other.count { (self, other) } else { (other, self) };
        let tries = if few.stride == many.stride { 2 } else { 256 };
        (few.block_after(many.start)..few.count).take(tries).find_map(|block| {
            let start = few.start_of(block);
            let theirs = Some(many.block_after(start)).filter(|&block| block < many.count)?;
            Some(many.start_of(theirs).max(start)).filter(|&at| at - start < few.block)
        })
    }
}

/// An element that two hyperslabs both have.
pub fn shared_element(one: &[Axis], other: &[Axis]) -> Option<Vec<u64>> {
    (one.len() == other.len())
        .then(|| one.iter().zip(other).map(|(one, other)| one.meets(other)).collect())?
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn axis() -> impl Strategy<Value = Axis> {
        let axis = |(start, gap, count, block)| Axis { start, stride: block + gap, count, block };
        (0u64..12, 0u64..4, 1u64..6, 1u64..4).prop_map(axis)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, ..crate::util::testing::seeded() })]

        #[test]
        fn axes_meet_just_where_they_share_a_position(one in axis(), other in axis()) {
            let has = |axis: &Axis, at: u64| (axis.start..axis.end()).contains(&at) && (at - axis.start) % axis.stride < axis.block;
            prop_assert_eq!(one.meets(&other), (0..60).find(|&at| has(&one, at) && has(&other, at)));
        }
    }
}
