//! How long `--perturb` delays a call. This file is part of both h5repro and the preloaded library.
//!
//! A delay follows from the seed, the rank, the kind of call and how many of that kind came before,
//! so a seed gives the same delays whatever the timing.

use std::time::Duration;

/// Each seed takes one of these as its longest delay, in microseconds. Long delays let one rank get
/// through a whole operation while another waits; short ones interleave them.
const SCALES: [f64; 2] = [4_000.0, 16_000.0];
/// The share of calls that are delayed.
const SHARE: f64 = 0.4;
/// After this many calls of one kind, delays get both rarer and shorter, so that their sum grows
/// only with the logarithm of a program's length.
const EARLY_CALLS: f64 = 4.0;

/// The delay before the `nth` call of this kind, counted from 1.
pub fn delay(seed: u32, rank: u32, kind: u32, nth: u64) -> Option<Duration> {
    let scale = SCALES[scramble(seed.into()) as usize % SCALES.len()];
    let draw = [rank.into(), kind.into(), nth]
        .into_iter()
        .fold(scramble(seed.into()), |hash, word| scramble(hash ^ word));
    let [chance, length] = [draw, draw >> 32].map(|bits| f64::from(bits as u32) / 2f64.powi(32));
    let fading = (EARLY_CALLS / nth as f64).sqrt().min(1.0);
    (chance < SHARE * fading).then(|| Duration::from_micros((scale * length * fading) as u64))
}

/// SplitMix64's step.
fn scramble(word: u64) -> u64 {
    let word = word.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let word = (word ^ word >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ word >> 31
}

#[cfg(test)]
mod tests {
    use super::*;

    fn delays(seed: u32, rank: u32, calls: u64) -> Vec<Option<Duration>> {
        (1..=calls).map(|nth| delay(seed, rank, 7, nth)).collect()
    }

    #[test]
    fn ranks_and_seeds_get_different_delays() {
        assert_ne!(delays(1, 0, 20), delays(1, 1, 20));
        assert_ne!(delays(1, 0, 20), delays(2, 0, 20));
    }

    #[test]
    fn a_million_calls_are_delayed_to_the_end_and_by_under_a_second_in_all() {
        for seed in 0..4 {
            let delays = delays(seed, 0, 1_000_000);
            assert!(delays[900_000..].iter().any(Option::is_some));
            assert!(delays.into_iter().flatten().sum::<Duration>() < Duration::from_secs(1));
        }
    }
}
