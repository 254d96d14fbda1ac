//! The file of a rank's lines. It is mapped, so that a line costs no system call and outlasts a kill.
//!
//! Zeros follow the text. A last line with no newline is that of a call which has yet to return.

use std::fmt::{self, Write};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::atomic::{Ordering::Release, fence};

use crate::sys::{self, Word};

const LEAST_GROWTH: usize = 64 << 10;
/// Also about the most of it that is in the rank's memory.
const MOST_GROWTH: usize = 4 << 20;

pub struct Log {
    file: File,
    address: Word,
    size: usize,
    /// Where the whole lines end, and the length of the one that is proposed after them.
    end: usize,
    proposed: usize,
    text: String,
    is_cut: bool,
}

impl Log {
    pub fn create(path: &Path) -> Option<Self> {
        let file = File::options().read(true).write(true).create_new(true).open(path).ok()?;
        let (fd, size) = (file.as_raw_fd(), LEAST_GROWTH);
        reserve(&file, 0, size)?;
        // SAFETY: a fresh mapping of the whole file.
        let address = unsafe { sys::mmap(0, size, sys::PROT_READ_WRITE, sys::MAP_SHARED, fd, 0) };
        let (end, proposed, text, is_cut) = Default::default();
        (address as isize != -1).then_some(Self {
            file,
            address: address as Word,
            size,
            end,
            proposed,
            text,
            is_cut,
        })
    }

    /// Whether the disk had no room for some line, after which none is written.
    pub fn is_cut(&self) -> bool {
        self.is_cut
    }

    /// Where the next line goes.
    pub fn position(&self) -> usize {
        self.end
    }

    pub fn write(&mut self, line: fmt::Arguments) {
        self.propose(line);
        self.commit();
    }

    /// Takes the place of any line that is proposed.
    pub fn propose(&mut self, line: fmt::Arguments) {
        self.retract();
        self.format(line);
        let needed = self.end + self.text.len() + 1;
        self.is_cut |= needed > self.size && sys::keeping_errno(|| self.grow(needed)).is_none();
        if !self.is_cut {
            self.proposed = self.text.len();
            self.place(self.end);
        }
    }

    pub fn commit(&mut self) {
        if self.proposed > 0 {
            self.end += std::mem::take(&mut self.proposed) + 1;
            let newline = self.end - 1;
            self.bytes()[newline] = b'\n';
        }
    }

    pub fn retract(&mut self) {
        let line = self.end..self.end + std::mem::take(&mut self.proposed);
        if let [first, rest @ ..] = &mut self.bytes()[line] {
            *first = 0;
            fence(Release);
            rest.fill(0);
        }
    }

    /// Writes over the start of an earlier line, which is no shorter.
    pub fn amend(&mut self, position: usize, start: fmt::Arguments) {
        self.format(start);
        if position + self.text.len() < self.end {
            self.place(position);
        }
    }

    fn format(&mut self, line: fmt::Arguments) {
        self.text.clear();
        let _ = self.text.write_fmt(line);
    }

    /// The first byte goes last, so that a kill leaves a whole new line or none.
    fn place(&mut self, position: usize) {
        let text = std::mem::take(&mut self.text);
        if let [first, rest @ ..] = text.as_bytes() {
            self.bytes()[position + 1..][..rest.len()].copy_from_slice(rest);
            fence(Release);
            self.bytes()[position] = *first;
        }
        self.text = text;
    }

    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the mapping, which nothing else in this process refers to.
        unsafe { std::slice::from_raw_parts_mut(self.address as *mut u8, self.size) }
    }

    #[cold]
    fn grow(&mut self, needed: usize) -> Option<()> {
        let size = (needed + self.size.min(MOST_GROWTH)).next_multiple_of(LEAST_GROWTH);
        reserve(&self.file, self.size, size - self.size)?;
        // SAFETY: the mapping is this log's, and its pages stay in the file.
        let address = unsafe {
            sys::madvise(self.address, self.size, sys::MADV_DONTNEED);
            sys::mremap(self.address, self.size, size, sys::MREMAP_MAYMOVE)
        };
        (address as isize != -1).then(|| (self.address, self.size) = (address, size))
    }
}

/// Allocates the file's blocks. A full disk would otherwise show as a SIGBUS in the rank.
fn reserve(file: &File, from: usize, bytes: usize) -> Option<()> {
    (sys::posix_fallocate(file.as_raw_fd(), from as i64, bytes as i64) == 0).then_some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_has_whole_lines_and_then_the_proposed_one_at_any_size() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("trace");
        let mut log = Log::create(&path).unwrap();
        let text = || std::fs::read_to_string(&path).unwrap().trim_end_matches('\0').to_owned();
        log.write(format_args!("recv from=any"));
        log.propose(format_args!("a longer line"));
        log.propose(format_args!("barrier"));
        log.amend(0, format_args!("recv from=1  "));
        assert_eq!(text(), "recv from=1  \nbarrier");
        (0..LEAST_GROWTH).for_each(|n| log.write(format_args!("{n}")));
        assert!(text().lines().skip(1).eq((0..LEAST_GROWTH).map(|n| n.to_string())));
    }
}
