//! The page of a run, and the pictures of a finding.

use std::path::Path;

use itertools::Itertools;
use serde_json::{Value, json};

use super::graph::Graph;
use super::{Picture, bar, tree};
use crate::diagnose::timeline::Lane;
use crate::evidence::TrialFiles;
use crate::report::run_text::{self, MAX_FINDINGS, MAX_GROUPS};
use crate::report::{FileSource, Finding, Run, Trial, mistakes};
use crate::util::{os, text};

const MAX_TILES: usize = 300;
/// The ranks of a finding whose files are in the page, and how much of each file.
const MAX_RANKS: usize = 8;
const MAX_FILE: usize = 24 << 10;

pub fn run(run: &Run, files: &dyn FileSource) -> Picture {
    let findings = run.findings.iter().take(MAX_FINDINGS).map(|finding| {
        let mut shown = pictures(finding, files);
        shown["observations"] = json!(run_text::observations(run, finding));
        shown
    });
    let details = run.setting.platform.iter().flat_map(|platform| &platform.files);
    let data = json!({
        "tally": run_text::tally(run),
        "caveats": run_text::caveats(run),
        "tiles": run.trials.chunks(run.trials.len().div_ceil(MAX_TILES).max(1)).map(tile).collect_vec(),
        "per_tile": run.trials.len().div_ceil(MAX_TILES),
        "counts": bar(&run.counts),
        "findings": findings.collect_vec(),
        "more": run_text::rest(run.findings.len(), MAX_FINDINGS, "finding"),
        "mistakes": mistakes::section(&run.mistakes),
        "setting": run_text::setting(run).append(run_text::time(run)),
        "details": details.filter_map(|path| file(path, path, files)).collect_vec(),
    });
    Picture { template: "run.html", outcome: Some(run.outcome), data }
}

/// One trial, or the worst of several.
fn tile(trials: &[Trial]) -> Value {
    let worst = trials.iter().min_by_key(|trial| trial.outcome).expect("no chunk is empty");
    let label = format!("trial {}: {}, {:.2} s", worst.number, worst.outcome, worst.seconds);
    json!({ "outcome": worst.outcome, "label": label })
}

pub fn pictures(finding: &Finding, files: &dyn FileSource) -> Value {
    let diagnosis = &finding.diagnosis;
    let groups = &diagnosis.groups[..MAX_GROUPS.min(diagnosis.groups.len())];
    let of_ranks = chosen_ranks(finding).into_iter().flat_map(|rank| {
        let backtrace = finding.backtraces.iter().find(|backtrace| backtrace.rank == rank);
        let trial = TrialFiles(Path::new(&finding.directory));
        let on = diagnosis.hosts_of(&[rank]).map(|host| format!(" on {host}")).unwrap_or_default();
        let paths = [
            backtrace.map(|file| (format!("backtrace ({})", file.source), file.path.clone())),
            Some(("calls".into(), os::lossy(trial.calls(rank)))),
            Some(("output".into(), os::lossy(trial.output(rank)))),
        ];
        paths
            .into_iter()
            .flatten()
            .filter_map(move |(what, path)| file(&format!("rank {rank}{on}: {what}"), &path, files))
    });
    let launcher = os::lossy(TrialFiles(Path::new(&finding.directory)).launcher_output());
    json!({
        "title": finding.title(),
        "outcome": diagnosis.outcome,
        "kind": diagnosis.kind,
        "trial": finding.trial,
        "summary": text::sentence(&diagnosis.brief()),
        "cause_heading": finding.cause_heading(),
        "cause": finding.further_cause(),
        "signature": diagnosis.signature,
        "graph": Graph::of(diagnosis),
        "lanes": diagnosis.timeline.iter().map(lane).collect_vec(),
        "difference": diagnosis.first_difference.as_ref().filter(|found| !found.sides.is_empty()).map(|found| json!({ "file": found.file, "number": found.number })),
        "tree": tree::of(groups),
        "more_groups": run_text::rest(diagnosis.groups.len(), MAX_GROUPS, "group"),
        "files": of_ranks.chain(file("launcher: output", &launcher, files)).collect_vec(),
    })
}

/// The first rank of each group, and then the second of each, and so on.
fn chosen_ranks(finding: &Finding) -> Vec<u32> {
    let groups = finding.diagnosis.groups.iter();
    let turns = groups.flat_map(|group| group.ranks.iter().copied().take(MAX_RANKS).enumerate());
    let chosen = turns.k_smallest(MAX_RANKS).map(|(_, rank)| rank).sorted().collect_vec();
    if chosen.is_empty() { (0..MAX_RANKS as u32).collect() } else { chosen }
}

fn file(title: &str, path: &str, files: &dyn FileSource) -> Option<Value> {
    let text = files.excerpt(path, MAX_FILE)?.text;
    (!text.trim().is_empty()).then(|| json!({ "title": title, "text": text.trim_end() }))
}

/// A lane's calls before, at and after its difference; so every lane has that at one height.
fn lane(lane: &Lane) -> Value {
    let difference = lane.calls.iter().position(|call| call.differs).unwrap_or(lane.calls.len());
    let (before, rest) = lane.calls.split_at(difference);
    let (at, after) = rest.split_at(rest.len().min(1));
    json!({
        "ranks": text::few_ranks(&lane.ranks),
        "sample": lane.ranks.first().filter(|_| lane.is_sample).map(|rank| format!("rank {rank}")),
        "before": before, "at": at, "after": after,
    })
}
