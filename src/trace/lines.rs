//! The lines of a trace's file that say something, with their numbers.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use super::parse::number;
use super::{Line, Malformed};
use crate::util::os;

/// The longest line: room for two counts for each of 100,000 ranks.
pub const MAX_LINE_BYTES: u64 = 4 << 20;

pub struct Lines {
    pub name: String,
    /// The number of the line that was read last.
    pub number: u64,
    input: BufReader<File>,
    line: String,
}

impl Lines {
    pub fn open(path: &Path) -> Result<Self, Malformed> {
        let name = os::lossy(path);
        let file =
            File::open(path).map_err(|error| Malformed(format!("can't read {name}: {error}")))?;
        Ok(Self {
            name,
            number: 0,
            input: BufReader::with_capacity(1 << 16, file),
            line: String::new(),
        })
    }

    /// Moves to the next line that is neither blank nor a comment, if there is one.
    pub fn advance(&mut self) -> Result<bool, Malformed> {
        loop {
            self.line.clear();
            let read = self.input.by_ref().take(MAX_LINE_BYTES).read_line(&mut self.line);
            if matches!(read, Ok(0)) {
                return Ok(false);
            }
            self.number += 1;
            let size = read.map_err(|error| self.blame(format!("can't read this: {error}")))?;
            if size as u64 == MAX_LINE_BYTES && !self.line.ends_with('\n') {
                return Err(self.blame(format!("a line has at most {} MiB", MAX_LINE_BYTES >> 20)));
            }
            if self.number == 1 && self.line.starts_with('\u{feff}') {
                self.line.remove(0);
            }
            if !matches!(self.text().as_bytes(), [] | [b'#', ..]) {
                return Ok(true);
            }
        }
    }

    pub fn text(&self) -> &str {
        self.line.trim_ascii()
    }

    /// The text before any comment.
    pub fn words(&self) -> &str {
        let text = self.text();
        memchr::memchr(b'#', text.as_bytes()).map_or(text, |end| text[..end].trim_ascii_end())
    }

    /// The first word, and the others.
    pub fn split(&self) -> (&str, &str) {
        let words = self.words();
        words.split_at(words.bytes().position(|b| b.is_ascii_whitespace()).unwrap_or(words.len()))
    }

    pub fn has_newline(&self) -> bool {
        self.line.ends_with('\n')
    }

    /// Whether nothing at all follows the line's last word, so that the word may have been cut.
    pub fn ends_in_a_word(&self) -> bool {
        self.line.ends_with(self.words())
    }

    pub fn require_newline(&self) -> Result<(), Malformed> {
        if self.has_newline() {
            return Ok(());
        }
        Err(self.blame("the trace is cut: its last line has no newline"))
    }

    pub fn place(&self) -> Line<'_> {
        Line { file: &self.name, number: self.number.max(1) }
    }

    /// The rank that the line starts with.
    pub fn rank(&self, ranks: u32) -> Result<u32, Malformed> {
        let rank = number("a line's rank", self.split().0, u64::from(ranks) - 1);
        rank.map(|rank| rank as u32).map_err(|cause| self.blame(cause))
    }

    pub fn blame(&self, cause: impl Display) -> Malformed {
        self.place().blame(cause)
    }
}
