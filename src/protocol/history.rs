//! A rank's collective HDF5 calls: the first ones, where most mistakes are, and as many of the latest as there is room for.
//!
//! Programs repeat themselves. So of each later call only those bytes are kept in which it differs from the last call
//! like it: two for a repeat, and about five for a name with a counter in it.

use std::ops::Range;

use super::containers::{Ring, Text};
use super::hash::{self, mix};

pub const ARGUMENTS: [&str; 6] = ["name", "shape", "datatype", "layout", "access mode", "target"];

/// Places in [`ARGUMENTS`].
pub mod argument {
    pub const NAME: usize = 0;
    pub const SHAPE: usize = 1;
    pub const LAYOUT: usize = 3;
    pub const MODE: usize = 4;
    pub const TARGET: usize = 5;
}

const SIZE: usize = 168;
/// How many different calls are remembered, to compare the next with.
const BASES: usize = 128;
const LOG_BYTES: u64 = 576 << 10;

type Packed = [u8; SIZE];

/// An HDF5 call, with the arguments on which ranks must agree. It has no padding.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct CollectiveEntry {
    /// The channel of the file; 0 if that isn't open through MPI-IO.
    pub file: u64,
    /// Its number on the file, from 0.
    pub number: u64,
    pub sequence: u64,
    pub caller: u64,
    /// The first dimensions of the shape or extent.
    pub shape: [u64; 4],
    /// A hash for each of [`ARGUMENTS`].
    pub argument_hashes: [u32; ARGUMENTS.len()],
    /// The hash of the arguments of the high-level call that made it, if it covers them all; or 0.
    pub high_level_hash: u32,
    /// That call, or 0.
    pub high_level: u16,
    pub call: u16,
    pub slot: u16,
    /// The file's `independent` before it.
    pub independent: u16,
    pub dimensions: u8,
    /// Whether it is collective only because collective metadata reads are on.
    pub is_metadata_read: u8,
    pub name: Text<64>,
}

const _: () = assert!(std::mem::offset_of!(CollectiveEntry, name) + size_of::<Text<64>>() == SIZE);

#[allow(unsafe_code)]
impl CollectiveEntry {
    pub const EMPTY: Self = Self::from_bytes([0; SIZE]);

    const fn from_bytes(bytes: Packed) -> Self {
        // SAFETY: it is made of integers.
        unsafe { std::mem::transmute(bytes) }
    }

    fn to_bytes(self) -> Packed {
        // SAFETY: it has no padding.
        unsafe { std::mem::transmute(self) }
    }

    /// What it adds to its file's hash. As that is a sum, the hash before any call follows from the calls after it.
    pub fn digest(&self) -> u64 {
        let hashes = self.argument_hashes.into_iter().map(u64::from);
        let hash = hashes.fold(mix(self.number, self.call.into()), mix);
        hash ^ hash >> 32
    }

    /// Takes out of its hashes what its name and shape tell anyway; or puts that back.
    fn toggle_hashes(&mut self) {
        let sizes = self.shape.into_iter().take(self.dimensions.into());
        self.argument_hashes[argument::NAME] ^= hash::extend(0, self.name.as_bytes());
        self.argument_hashes[argument::SHAPE] ^= hash::of_words(sizes);
    }

    /// The same for calls from one place, on names that differ only in their digits.
    fn base(&self) -> u8 {
        let letters = self.name.as_bytes().iter().filter(|byte| !byte.is_ascii_digit());
        let name = letters.fold(0u64, |hash, &byte| hash.rotate_left(5) ^ u64::from(byte));
        (hash::of_words([self.call.into(), self.caller, name]) as usize % BASES) as u8
    }
}

/// All that is kept of the collective calls on a rank's files.
#[repr(C)]
pub struct History {
    pub first: Ring<CollectiveEntry, 256>,
    pub later: Log,
}

impl History {
    pub fn push(&mut self, entry: &CollectiveEntry) {
        match self.first.is_full() {
            true => self.later.push(entry),
            false => *self.first.push() = *entry,
        }
    }
}

/// A ring of records. Each has its base, a count, and so many pairs of an offset and the byte there.
#[repr(C)]
pub struct Log {
    /// How many records there are, and where; counting the bytes of those that have been dropped.
    length: u64,
    start: u64,
    end: u64,
    /// What the first record and the next one are relative to.
    oldest: Context,
    newest: Context,
    bytes: [u8; LOG_BYTES as usize],
}

#[repr(C)]
#[derive(Clone)]
struct Context {
    /// Those of the entry before. A packed entry has the steps from them, which seldom change.
    number: u64,
    sequence: u64,
    bases: [Packed; BASES],
}

impl Log {
    pub fn len(&self) -> usize {
        self.length.min(LOG_BYTES) as usize
    }

    /// Whether old records are being overwritten.
    pub fn has_wrapped(&self) -> bool {
        self.start > 0
    }

    fn push(&mut self, entry: &CollectiveEntry) {
        let (base, mut relative) = (entry.base(), *entry);
        relative.toggle_hashes();
        relative.number = entry.number.wrapping_sub(self.newest.number);
        relative.sequence = entry.sequence.wrapping_sub(self.newest.sequence);
        (self.newest.number, self.newest.sequence) = (entry.number, entry.sequence);
        let packed = relative.to_bytes();
        let old = std::mem::replace(&mut self.newest.bases[usize::from(base)], packed);

        while self.end - self.start > LOG_BYTES - 2 * (SIZE as u64 + 1) {
            self.oldest.advance(&self.bytes, &mut self.start);
            self.length -= 1;
        }
        let mut write = |at: u64, pair: [u8; 2]| {
            self.bytes[(at % LOG_BYTES) as usize..][..2].copy_from_slice(&pair)
        };
        let mut count = 0;
        let words = (0..SIZE).step_by(8).map(|start| start..start + 8);
        let differs = |word: &Range<usize>| old[word.clone()] != packed[word.clone()];
        for offset in words.filter(differs).flatten().filter(|&at| old[at] != packed[at]) {
            count += 1;
            write(self.end + 2 * count, [offset as u8, packed[offset]]);
        }
        write(self.end, [base, count as u8]);
        self.end += 2 * (count + 1);
        self.length += 1;
    }

    /// The entries, oldest first, after so many.
    pub fn after(&self, skipped: usize) -> impl Iterator<Item = CollectiveEntry> {
        let (mut context, mut at) = (self.oldest.clone(), self.start);
        (0..self.len()).filter_map(move |index| {
            let base = context.advance(&self.bytes, &mut at);
            (index >= skipped).then(|| context.entry(base))
        })
    }
}

impl Context {
    /// Takes in the record at `at`, moves that on, and returns the record's base.
    fn advance(&mut self, bytes: &[u8], at: &mut u64) -> usize {
        let mut next = || {
            let place = (*at % LOG_BYTES) as usize & !1;
            *at = at.wrapping_add(2);
            (usize::from(bytes[place]), bytes[place + 1])
        };
        let (base, count) = next();
        let packed = &mut self.bases[base % BASES];
        for _ in 0..count {
            let (offset, byte) = next();
            packed[offset % SIZE] = byte;
        }
        let steps = CollectiveEntry::from_bytes(*packed);
        self.number = self.number.wrapping_add(steps.number);
        self.sequence = self.sequence.wrapping_add(steps.sequence);
        base % BASES
    }

    fn entry(&self, base: usize) -> CollectiveEntry {
        let mut entry = CollectiveEntry::from_bytes(self.bases[base]);
        entry.toggle_hashes();
        CollectiveEntry { number: self.number, sequence: self.sequence, ..entry }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[allow(unsafe_code)]
    fn log_of(entries: &[CollectiveEntry]) -> Box<Log> {
        // SAFETY: all zeros is the empty log.
        let mut log: Box<Log> = unsafe { Box::new_zeroed().assume_init() };
        entries.iter().for_each(|entry| log.push(entry));
        log
    }

    #[test]
    fn any_entries_come_back_as_they_were_less_the_oldest() {
        let bytes = |n: u64| std::array::from_fn(|at| (mix(mix(0, n / 3), at as u64) >> 56) as u8);
        let entries: Vec<_> = (0..9000).map(|n| CollectiveEntry::from_bytes(bytes(n))).collect();
        let log = log_of(&entries);
        assert!(log.has_wrapped() && log.len() > 4000);
        let latest = entries[entries.len() - log.len() + 7..].iter();
        assert!(log.after(7).map(CollectiveEntry::to_bytes).eq(latest.map(|it| it.to_bytes())));
    }

    #[test]
    fn there_is_room_for_a_hundred_thousand_calls_on_names_that_count() {
        let entry = |number: u64| {
            let name = format!("/step{}/{}", number / 4, ["u", "v"][number as usize / 2 % 2]);
            let mut entry =
                CollectiveEntry { number, sequence: 3 * number, ..CollectiveEntry::EMPTY };
            (entry.call, entry.name) = (number as u16 % 2, Text::head(name.as_bytes()));
            entry.argument_hashes[argument::NAME] = hash::extend(0, name.as_bytes());
            entry
        };
        assert_eq!(log_of(&Vec::from_iter((0..100_000).map(entry))).len(), 100_000);
    }
}
