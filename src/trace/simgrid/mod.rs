//! SimGrid's time-independent traces: an index that names files of actions, or one such file.

mod actions;
mod export;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::intake::Intake;
use super::lines::Lines;
use super::{Ending, Format, Line, MAX_RANKS, Malformed, Op, Trace, first_line, matching};
use actions::Actor;
pub use export::Exporter;

/// How `recv` says that it takes any source or any tag.
const ANY_SOURCE: i64 = -555;
const ANY_TAG: i64 = -444;
/// SimGrid's replay buffers a send of fewer bytes.
pub const EAGER_LIMIT: u64 = 64 << 10;

fn is_action(lines: &Lines) -> bool {
    let (rank, rest) = lines.split();
    rank.parse::<u32>().is_ok() && rest.trim_start().starts_with(|c: char| c.is_ascii_alphabetic())
}

/// Whether a file's first line is an action, or the path of a file of them.
pub fn starts_one(lines: &Lines) -> bool {
    let path = locate(lines.name.as_ref(), lines.text());
    is_action(lines)
        || (lines.text().ends_with(".txt") && !lines.text().contains(": "))
        || (path.is_file() && first_line(&path).is_ok_and(|lines| is_action(&lines)))
}

/// Finds a file that an index names. Its path starts from where SimGrid ran, and all files may have
/// been moved since.
fn locate(index: &Path, entry: &str) -> PathBuf {
    let (home, entry) = (index.parent().unwrap_or(index), Path::new(entry));
    let tail = entry.iter().rev().take(2).collect_vec().into_iter().rev().collect::<PathBuf>();
    let mut places = [home.join(entry), home.join(tail), entry.into()].into_iter();
    places.find(|path| path.is_file()).unwrap_or(home.join(entry))
}

/// The files of actions, and the number of ranks.
fn read_index(index: &mut Lines, path: &Path) -> Result<(Vec<PathBuf>, u32), Malformed> {
    let mut files = vec![path.into()];
    if !is_action(index) {
        files.clear();
        loop {
            let file = locate(path, index.text());
            if !file.is_file() {
                return Err(index.blame(format!("there is no file {}", file.display())));
            }
            files.push(file);
            if !index.advance()? {
                break;
            }
        }
    }
    let files = files.into_iter().unique().collect_vec();
    let mut ranks = (files.len() as u32).min(MAX_RANKS);
    if let [only] = &files[..] {
        let mut lines = Lines::open(only)?;
        while lines.advance()? {
            ranks = ranks.max(lines.rank(MAX_RANKS)? + 1);
        }
    }
    Ok((files, ranks))
}

pub fn read(path: &Path) -> Result<Trace, Malformed> {
    let mut index = first_line(path)?;
    let (files, ranks) = read_index(&mut index, path)?;
    let mut intake = Intake::new(Format::Simgrid, ranks)?;
    for file in files {
        let (mut lines, mut actors) = (first_line(&file)?, BTreeMap::new());
        loop {
            let rank = lines.rank(ranks)?;
            let actor = actors.entry(rank).or_insert_with(|| Actor::new(rank, ranks));
            actor.act(&lines, &mut intake)?;
            if !actor.has_ended {
                lines.require_newline()?;
            }
            if !lines.advance()? {
                break;
            }
        }
        for (rank, actor) in actors.into_iter().filter(|(_, actor)| !actor.has_ended) {
            let line = Line { file: &lines.name, number: actor.last_line };
            intake.add(line, rank, &Op::End(Ending::Stopped))?;
        }
    }
    let trace = intake.finish(index.place())?;
    // A run that deadlocks leaves its ranks without an ending. Nothing else may.
    match (0..ranks).find(|&rank| trace.ending(rank).is_open()) {
        Some(rank) if matching::check(&trace)?.defect.is_none() => {
            let line = trace.line(rank, trace.ranks[rank as usize].last_line);
            Err(line.blame(format!("the trace is cut: rank {rank} has no finalize")))
        }
        _ => Ok(trace),
    }
}
