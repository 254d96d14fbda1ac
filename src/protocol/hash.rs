//! Quick hashes that are the same in every process, by which ranks compare names and arguments.

/// Mixes a word into a hash.
pub fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(23) ^ word).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// The hash of some words, which is 0 for none.
pub fn of_words(words: impl IntoIterator<Item = u64>) -> u32 {
    (words.into_iter().fold(0, mix) >> 32) as u32
}

/// Carries the hash of a text on over more of it. That of no text is 0.
pub fn extend(hash: u32, bytes: &[u8]) -> u32 {
    bytes.iter().fold(hash, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

/// Mixes bytes into a hash, a word at a time.
pub fn mix_bytes(hash: u64, bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let hash = words.iter().copied().map(u64::from_ne_bytes).fold(hash, mix);
    mix(hash, rest.iter().fold(1, |word, &byte| word << 8 | u64::from(byte)))
}

/// The better half of a hash, which is never 0.
pub fn short(hash: u64) -> u32 {
    (hash >> 32) as u32 | 1
}
