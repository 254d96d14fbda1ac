//! Lines of C, indented and wrapped.

use std::fmt;

const WIDTH: usize = 100;
const INDENT: usize = 4;

/// The statements of one function.
#[derive(Default)]
pub struct Code {
    lines: Vec<(usize, String)>,
    depth: usize,
}

impl Code {
    pub fn line(&mut self, line: impl Into<String>) {
        self.insert(self.len(), line.into());
    }

    pub fn len(&self) -> usize {
        self.lines.len()
    }

    pub fn insert(&mut self, at: usize, line: String) {
        self.lines.insert(at, (self.depth, line));
    }

    /// A blank line, unless a block has just begun.
    pub fn gap(&mut self) {
        if self.lines.last().is_some_and(|(_, last)| !last.is_empty() && !last.ends_with('{')) {
            self.line("");
        }
    }

    /// One statement under an `if` or a `for`.
    pub fn guarded(&mut self, head: &str, statement: &str) {
        self.line(head);
        self.lines.push((self.depth + 1, statement.into()));
    }

    pub fn begin(&mut self, head: &str) {
        self.line(format!("{head} {{"));
        self.depth += 1;
    }

    /// Ends a block, and begins the next one after `else`.
    pub fn go_on(&mut self, head: &str) {
        self.leave();
        self.begin(&format!("}} {head}"));
    }

    pub fn end(&mut self) {
        self.leave();
        self.line("}");
    }

    fn leave(&mut self) {
        self.lines.pop_if(|(_, last)| last.is_empty());
        self.depth -= 1;
    }
}

/// As a function's body, without a last newline.
impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut text = String::new();
        for (depth, line) in &self.lines {
            let (mut indent, mut rest) = (INDENT * (depth + 1), line.as_str());
            while let Some(at) = break_in(rest, WIDTH.saturating_sub(indent)) {
                text += &format!("{:indent$}{}\n", "", &rest[..at]);
                (indent, rest) = (INDENT * (depth + 3), &rest[at + 1..]);
            }
            text += format!("{:indent$}{rest}", "").trim_end();
            text.push('\n');
        }
        f.write_str(text.trim_end())
    }
}

/// The space at which to break a line that is too long: after a `,` or a `:`, outside strings, in as
/// few brackets as can be.
fn break_in(line: &str, room: usize) -> Option<usize> {
    let (mut depth, mut in_string, mut best) = (0, false, None);
    let mut bytes = line.bytes().enumerate().take(room).filter(|_| line.len() > room);
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'(' | b'{' => depth += 1,
            b')' | b'}' => depth -= 1,
            b',' | b':' if at > room / 4 && line[at + 1..].starts_with(' ') => {
                best = best.max(Some((-depth, at + 1)));
            }
            _ => {}
        }
    }
    best.map(|(_, at)| at)
}
