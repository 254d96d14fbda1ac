//! The groups' backtraces as one tree, from `main` inwards, with the libraries' own frames folded.

use itertools::Itertools;
use serde::Serialize;

use crate::diagnose::Group;
use crate::evidence::backtrace::{self, Frame};
use crate::util::text;

/// Frames that some ranks share, and the ways in which they then part.
#[derive(Serialize)]
pub struct Branch {
    ranks: String,
    runs: Vec<Run>,
    branches: Vec<Branch>,
}

/// Frames in a row that are all folded, or all shown.
#[derive(Serialize)]
struct Run {
    is_folded: bool,
    modules: String,
    frames: Vec<Shown>,
}

#[derive(Serialize)]
struct Shown {
    name: String,
    line: Option<String>,
    address: Option<String>,
    is_innermost: bool,
}

struct CallPath<'a> {
    ranks: &'a [u32],
    /// The outermost first, each with whether it is worth a line of its own.
    frames: Vec<(&'a Frame, bool)>,
}

pub fn of(groups: &[Group]) -> Vec<Branch> {
    let paths = groups.iter().filter(|group| !group.frames.is_empty()).map(|group| {
        let entry = backtrace::entry(&group.frames);
        let frames = group.frames.iter().enumerate().rev().map(|(depth, frame)| {
            let is_own = Some(depth) > entry && frame.is_the_programs();
            (frame, is_own || frame.is_api() || depth == 0)
        });
        CallPath { ranks: &group.ranks, frames: frames.collect() }
    });
    branches(&paths.collect_vec().iter().collect_vec(), 0)
}

impl CallPath<'_> {
    /// Two calls from one function are told apart by their lines, where those are known.
    fn key(&self, depth: usize) -> Option<impl Eq> {
        let (frame, _) = self.frames.get(depth)?;
        Some((&frame.function, &frame.module, &frame.line))
    }
}

fn branches(paths: &[&CallPath], depth: usize) -> Vec<Branch> {
    let branch = |key| {
        let alike =
            paths.iter().copied().filter(|s| s.key(depth).as_ref() == Some(&key)).collect_vec();
        let frames = &alike[0].frames;
        let end = (depth..frames.len()).find(|&at| !alike.iter().map(|s| s.key(at)).all_equal());
        let end = end.unwrap_or(frames.len());
        let runs = frames[depth..end].chunk_by(|a, b| a.1 == b.1).map(|run| Run {
            is_folded: !run[0].1,
            modules: run.iter().filter_map(|(frame, _)| frame.module_name()).unique().join(", "),
            frames: (run.iter().map(|&(frame, _)| Shown {
                name: frame.name().into(),
                line: frame.line.clone(),
                address: frame.address(),
                is_innermost: frames.last().is_some_and(|last| std::ptr::eq(last.0, frame)),
            }))
            .collect(),
        });
        let ranks = alike.iter().flat_map(|path| path.ranks).copied().sorted().collect_vec();
        Branch {
            ranks: text::few_ranks(&ranks),
            runs: runs.collect(),
            branches: branches(&alike, end),
        }
    };
    let mut keys = Vec::new();
    for key in paths.iter().filter_map(|path| path.key(depth)) {
        if !keys.contains(&key) {
            keys.push(key);
        }
    }
    keys.into_iter().map(branch).collect()
}
