//! The log of a rank, a launcher or a hook, which stays small however much that prints.
//!
//! It is only ever added to, so it can be followed. Repeats of a line are counted; and once a rank has
//! used up its allowance, only its latest output is kept, until more is due or the end is asked for.

use std::collections::VecDeque;
use std::io::Write;
use std::time::Duration;

use crate::util::text;

/// What a rank may print at once, and for each second from then on.
const BURST: usize = 8 << 20;
const RATE: f64 = 4096.0;
const TAIL: usize = 256 << 10;
/// A line is written this often in a row, before it is only counted.
const REPEATS: u64 = 100;
const LONGEST_REPEAT: usize = 4096;
/// How often repeats that go on are accounted for.
const TALLY: Duration = Duration::from_secs(60);

/// Errors are only noted: a rank must never block or fail because its log can't be written.
pub struct Log<W> {
    file: Rationed<W>,
    /// How the lines start that are never left out.
    vital: Option<String>,
    /// The last whole line, and the start of the next.
    last: Vec<u8>,
    line: Vec<u8>,
    /// How often `last` has come in a row, and how many of those are yet to be accounted for.
    times: u64,
    folded: u64,
    /// Whether `line` is being held back, since it may be one more repeat.
    is_folding: bool,
    untallied: Duration,
}

impl<W: Write> Log<W> {
    pub fn new(file: W, vital: Option<String>) -> Self {
        let (last, line, times, folded, is_folding, untallied) = Default::default();
        let (tail, lost, is_in_line, has_failed) = Default::default();
        let file = Rationed { file, allowance: BURST, tail, lost, is_in_line, has_failed };
        Self { file, vital, last, line, times, folded, is_folding, untallied }
    }

    pub fn add(&mut self, output: &[u8]) {
        // What is between repeats is passed on in one piece.
        let (mut passed, mut start) = (0, 0);
        for end in memchr::memchr_iter(b'\n', output).map(|at| at + 1).chain([output.len()]) {
            let part = &output[start..end];
            if self.is_folding && !self.last[self.line.len()..].starts_with(part) {
                self.unfold();
            }
            if self.is_folding {
                passed = end;
            }
            self.note(part);
            let is_vital = |start: &String| self.last.starts_with(start.as_bytes());
            let is_vital = part.ends_with(b"\n") && self.vital.as_ref().is_some_and(is_vital);
            if (self.is_folding || is_vital) && passed < end {
                self.file.add(&output[std::mem::replace(&mut passed, end)..end]);
            }
            if is_vital {
                self.file.catch_up();
            }
            start = end;
        }
        self.file.add(&output[passed..]);
    }

    /// Takes in all or some of one line.
    fn note(&mut self, part: &[u8]) {
        self.line.extend_from_slice(&part[..part.len().min(LONGEST_REPEAT - self.line.len())]);
        if part.ends_with(b"\n") {
            let is_repeat = self.line == self.last && self.line.ends_with(b"\n");
            self.times = if is_repeat { self.times + 1 } else { 1 };
            self.folded += u64::from(self.is_folding);
            self.is_folding = self.times >= REPEATS;
            std::mem::swap(&mut self.last, &mut self.line);
            self.line.clear();
        }
    }

    fn tally(&mut self) {
        if let folded @ 1.. = std::mem::take(&mut self.folded) {
            let times = text::count(folded, "more time");
            self.file.add(format!("[h5repro: the same line, {times}]\n").as_bytes());
        }
    }

    fn unfold(&mut self) {
        self.tally();
        if std::mem::take(&mut self.is_folding) {
            self.file.add(&self.line);
        }
    }

    pub fn pass_time(&mut self, time: Duration) {
        self.untallied += time;
        if self.untallied >= TALLY {
            self.untallied = Duration::ZERO;
            self.tally();
        }
        self.file.earn((time.as_secs_f64() * RATE) as usize);
    }

    pub fn has_failed(&self) -> bool {
        self.file.has_failed
    }

    /// Writes the rank's last words, whatever its allowance.
    pub fn catch_up(&mut self) {
        self.unfold();
        self.file.catch_up();
    }
}

struct Rationed<W> {
    file: W,
    allowance: usize,
    /// What waits to be written, and the number of bytes that were dropped ahead of it.
    tail: VecDeque<u8>,
    lost: usize,
    /// Whether the file ends in the middle of a line.
    is_in_line: bool,
    has_failed: bool,
}

impl<W: Write> Rationed<W> {
    fn add(&mut self, output: &[u8]) {
        let fits = match output.get(self.allowance..) {
            _ if !self.tail.is_empty() => 0,
            None => output.len(),
            Some(_) if self.allowance == 0 && !self.is_in_line => 0,
            // The head goes on to the end of its line, if that is at hand.
            Some(rest) => self.allowance + memchr::memchr(b'\n', rest).map_or(0, |at| at + 1),
        };
        self.write(&output[..fits]);
        self.tail.extend(&output[fits..]);
        self.lost += self.tail.drain(..self.tail.len().saturating_sub(TAIL)).len();
    }

    fn earn(&mut self, bytes: usize) {
        self.allowance = (self.allowance + bytes).min(BURST);
        if self.allowance >= self.tail.len() {
            self.catch_up();
        }
    }

    fn catch_up(&mut self) {
        let mut tail = Vec::from(std::mem::take(&mut self.tail));
        if self.lost > 0 {
            // Half a name or half a secret would not be known for one, when a bundle is made.
            let edge = memchr::memchr(b'\n', &tail[..TAIL / 2]).or(memchr::memchr(b' ', &tail));
            let lost =
                std::mem::take(&mut self.lost) + tail.drain(..edge.map_or(0, |at| at + 1)).len();
            let newline = if self.is_in_line { "\n" } else { "" };
            self.write(format!("{newline}[h5repro: {lost} bytes left out]\n").as_bytes());
        }
        self.write(&tail);
    }

    fn write(&mut self, output: &[u8]) {
        self.has_failed |= self.file.write_all(output).is_err();
        self.allowance = self.allowance.saturating_sub(output.len());
        self.is_in_line = output.last().map_or(self.is_in_line, |&last| last != b'\n');
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn written(log: &Log<Vec<u8>>) -> &str {
        str::from_utf8(&log.file.file).unwrap()
    }

    fn numbered(lines: std::ops::Range<u32>) -> String {
        lines.map(|number| format!("{number:0>999}\n")).collect()
    }

    #[test]
    fn a_flood_keeps_its_head_and_its_tail_in_whole_lines_and_says_what_is_between() {
        let (mut log, flood) = (Log::new(Vec::new(), None), numbered(0..20_000));
        flood.as_bytes().chunks(4096).for_each(|chunk| log.add(chunk));
        log.catch_up();
        let (head, rest) = written(&log).split_once("[h5repro: ").unwrap();
        let (lost, tail) = rest.split_once(" bytes left out]\n").unwrap();
        assert_eq!((head, tail), (&*numbered(0..8389), &*numbered(19_738..20_000)));
        assert_eq!(head.len() + lost.parse::<usize>().unwrap() + tail.len(), flood.len());
    }

    #[test]
    fn a_vital_line_outlasts_a_flood() {
        let mut log = Log::new(Vec::new(), Some("rank 0: ".into()));
        let flood = numbered(0..10_000) + "rank 0: wrong data\n" + &numbered(0..1000);
        flood.as_bytes().chunks(4096).for_each(|chunk| log.add(chunk));
        assert!(written(&log).ends_with("9999\nrank 0: wrong data\n"));
    }

    #[test]
    fn a_rank_that_calms_down_is_heard_again_and_loses_no_more() {
        let mut log = Log::new(Vec::new(), None);
        numbered(0..10_000).as_bytes().chunks(4000).for_each(|chunk| log.add(chunk));
        for line in 10_000..30_000 {
            log.pass_time(Duration::from_millis(500));
            log.add(numbered(line..line + 1).as_bytes());
        }
        assert!(written(&log).ends_with(&numbered(10_000..30_000)));
    }

    #[test]
    fn repeats_are_counted_and_what_follows_them_is_not_held_back() {
        let mut log = Log::new(Vec::new(), None);
        log.add(("again\n".repeat(1000) + "ag").as_bytes());
        assert_eq!(written(&log), "again\n".repeat(100));
        log.pass_time(TALLY);
        log.add(b"ain\nagog");
        let end =
            "[h5repro: the same line, 900 more times]\n[h5repro: the same line, 1 more time]\nagog";
        assert_eq!(written(&log), "again\n".repeat(100) + end);
    }

    proptest! {
        #![proptest_config(crate::util::testing::seeded())]

        #[test]
        fn the_output_can_be_had_back_however_it_arrives(
            runs in vec(("[ab]{0,2}\n?", 1..300usize), 0..6),
            chunk in 1..500usize,
            asked in 1..200usize,
        ) {
            let output: String = runs.iter().map(|(line, times)| line.repeat(*times)).collect();
            let mut log = Log::new(Vec::new(), None);
            for (index, chunk) in output.as_bytes().chunks(chunk).enumerate() {
                log.add(chunk);
                if index % asked == 0 {
                    log.catch_up();
                }
            }
            log.catch_up();
            let mut lines = Vec::new();
            for line in written(&log).split_inclusive('\n') {
                match line.strip_prefix("[h5repro: the same line, ").and_then(|it| it.split_once(' ')) {
                    Some((times, _)) => lines.extend(vec![lines[lines.len() - 1]; times.parse()?]),
                    None => lines.push(line),
                }
            }
            prop_assert_eq!(lines.concat(), output);
        }
    }
}
