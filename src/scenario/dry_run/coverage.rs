//! Whether some regions together hold all of another.

use crate::scenario::plan::{Axis, Region};

pub fn covers<'a>(parts: impl IntoIterator<Item = &'a Region>, whole: &Region) -> bool {
    let parts: Vec<&[Axis]> = parts.into_iter().map(|part| &part.0[..]).collect();
    whole.is_empty() || covers_from(parts, &whole.0)
}

/// Cuts the first axis where any part starts or ends. Between two cuts, which parts hold a position
/// repeats with their strides, so one period of positions stands for all.
fn covers_from(mut parts: Vec<&[Axis]>, whole: &[Axis]) -> bool {
    let Some((&axis, inner)) = whole.split_first() else { return !parts.is_empty() };
    parts.retain(|part| part[0].start < axis.end() && axis.start < part[0].end());
    // The latest to start comes first, and so the earliest is popped first.
    parts.sort_by_key(|part| std::cmp::Reverse(part[0].start));
    let (mut current, mut index) = (Vec::new(), 0);
    while index < axis.count {
        let position = axis.at(index);
        current.extend(std::iter::from_fn(|| parts.pop_if(|part| part[0].start <= position)));
        current.retain(|part| position < part[0].end());
        let ends = current.iter().map(|part| part[0].end());
        let cut = ends.chain(parts.last().map(|next| next[0].start)).fold(axis.end(), u64::min);
        let next = (cut - axis.start).div_ceil(axis.stride);
        let period = current.iter().map(|part| part[0].stride).fold(1, common_multiple);
        let holds = |index| {
            let holders = current.iter().filter(|part| part[0].contains(axis.at(index)));
            covers_from(holders.map(|part| &part[1..]).collect(), inner)
        };
        if !(index..next.min(index.saturating_add(period))).all(holds) {
            return false;
        }
        index = next;
    }
    true
}

fn common_multiple(a: u64, b: u64) -> u64 {
    let (mut divisor, mut rest) = (a, b);
    while rest != 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    (a / divisor).saturating_mul(b)
}

/// Makes `region` take in `next`, if that follows on from it along one axis.
pub fn absorb(region: &mut Region, next: &Region) -> bool {
    let mut differing = region.0.iter_mut().zip(&next.0).filter(|(own, next)| own != next);
    match (differing.next(), differing.next()) {
        (None, _) => true,
        (Some((own, next)), None) if (own.stride, next.stride, own.end()) == (1, 1, next.start) => {
            own.count += next.count;
            true
        }
        _ => false,
    }
}

/// The part of `region` that is within `shape`.
pub fn clipped(region: &Region, shape: &[u64]) -> Region {
    let clip = |(&axis, &size): (&Axis, &u64)| Axis {
        count: axis.count.min(size.saturating_sub(axis.start).div_ceil(axis.stride)),
        ..axis
    };
    region.0.iter().zip(shape).map(clip).collect()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::scenario::plan::testing::{positions, region};

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, ..crate::util::testing::seeded() })]

        #[test]
        fn agrees_with_going_through_every_position(
            (parts, whole) in (1..3usize).prop_flat_map(|n| (vec(region(n), 0..30), region(n))),
        ) {
            let held = positions(parts.clone());
            let expected = positions([whole.clone()]).iter().all(|position| held.contains(position));
            prop_assert_eq!(covers(&parts, &whole), expected);
        }
    }

    #[test]
    fn interleaved_parts_of_any_size_are_quick() {
        let every = |start, stride: u64| {
            Region::from_iter([Axis { start, count: (1 << 60) / stride, stride }])
        };
        assert!(covers(&[every(0, 2), every(1, 4), every(3, 4)], &every(0, 1)));
        assert!(!covers(&[every(0, 2), every(1, 4)], &every(0, 1)));
    }
}
