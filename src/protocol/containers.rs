//! Containers of fixed size, in which any bits are a valid value.

use std::fmt;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32};

/// The last `N` of all that was pushed.
#[repr(C)]
pub struct Ring<T, const N: usize> {
    pub pushed: u64,
    items: [T; N],
}

impl<T, const N: usize> Ring<T, N> {
    /// The place for the next item.
    pub fn push(&mut self) -> &mut T {
        self.pushed += 1;
        self.last_mut()
    }

    pub fn last_mut(&mut self) -> &mut T {
        &mut self.items[(self.pushed.wrapping_sub(1) % N as u64) as usize]
    }

    pub fn is_full(&self) -> bool {
        self.pushed >= N as u64
    }

    /// Oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        (self.pushed.saturating_sub(N as u64)..self.pushed)
            .map(|n| &self.items[(n % N as u64) as usize])
    }
}

/// Up to `N` bytes; `N` is below 65,536.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Text<const N: usize> {
    length: u16,
    bytes: [u8; N],
}

impl<const N: usize> Text<N> {
    pub const EMPTY: Self = Self { length: 0, bytes: [0; N] };

    /// The start of `bytes`.
    pub fn head(bytes: &[u8]) -> Self {
        let mut text = Self::EMPTY;
        text.append(&bytes[..bytes.len().min(N)]);
        text
    }

    /// Keeps the end of what is too long, since that tells paths apart, and marks the cut.
    pub fn append(&mut self, more: &[u8]) {
        let (old, new) = (self.as_bytes().len(), more.len().min(N));
        let kept = old.min(N - new);
        if kept < old {
            self.bytes.copy_within(old - kept..old, 0);
        }
        self.bytes[kept..kept + new].copy_from_slice(&more[more.len() - new..]);
        self.length = (kept + new) as u16;
        if old + more.len() > N {
            self.bytes[..3].copy_from_slice(b"...");
        }
    }

    /// Takes a shorter type's text, by a copy of fixed size.
    pub fn copy_from<const M: usize>(&mut self, other: &Text<M>) {
        self.bytes[..M].copy_from_slice(&other.bytes);
        self.length = other.length;
    }

    pub fn clear(&mut self) {
        self.length = 0;
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..N.min(self.length.into())]
    }
}

impl<const N: usize> Default for Text<N> {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl<const N: usize> PartialEq for Text<N> {
    fn eq(&self, other: &Self) -> bool {
        self.as_bytes() == other.as_bytes()
    }
}

impl<const N: usize> fmt::Display for Text<N> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        String::from_utf8_lossy(self.as_bytes()).fmt(f)
    }
}

impl<const N: usize> fmt::Debug for Text<N> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}", self.to_string())
    }
}

/// Bytes that a signal handler can write.
#[repr(C)]
pub struct AtomicBytes<const N: usize> {
    length: AtomicU32,
    bytes: [AtomicU8; N],
}

impl<const N: usize> AtomicBytes<N> {
    pub fn clear(&self) {
        self.length.store(0, Release);
    }

    /// Adds as much as there is room for.
    pub fn append(&self, more: &[u8]) {
        let length = N.min(self.length.load(Relaxed) as usize);
        self.bytes[length..].iter().zip(more).for_each(|(place, &byte)| place.store(byte, Relaxed));
        self.length.store(N.min(length + more.len()) as u32, Release);
    }

    pub fn to_vec(&self) -> Vec<u8> {
        let length = self.length.load(Acquire) as usize;
        self.bytes.iter().take(length).map(|byte| byte.load(Relaxed)).collect()
    }
}
