//! The pictures of the commands that make many runs.

use itertools::Itertools;
use serde_json::{Value, json};

use super::{Picture, bar, run};
use crate::evidence::outcome::{Blame, Counts, Outcome};
use crate::report::bisection::Bisection;
use crate::report::capture::Captured;
use crate::report::exploration::Exploration;
use crate::report::fixes::Fixes;
use crate::report::matrix::{Axes, Cell, Matrix, assignments};
use crate::report::reduction::Reduced;
use crate::report::suite::Suite;
use crate::report::triage::{Claim, Question, Triage};
use crate::report::{FileSource, is_inside};
use crate::util::text;

/// The axis with the most values that fit goes across, and all others go down.
pub fn grid(matrix: &Matrix) -> Picture {
    const MAX_COLUMNS: usize = 8;
    let values = |name| matrix.cells.iter().filter_map(move |cell| cell.axes.get(name)).unique();
    let names = matrix.cells.iter().take(1).flat_map(|cell| cell.axes.keys());
    let across = names.filter(|&name| values(name).count() <= MAX_COLUMNS);
    let across = across.max_by_key(|&name| values(name).count());
    let columns = across.map_or(vec![None], |name| values(name).map(Some).collect());

    let mut rows = indexmap::IndexMap::<_, Vec<&Cell>>::new();
    for cell in &matrix.cells {
        let down = cell.axes.iter().filter(|(name, _)| Some(*name) != across);
        let down: Axes = down.map(|(name, value)| (name.clone(), value.clone())).collect();
        rows.entry(assignments(&down)).or_default().push(cell);
    }
    let rows = rows.iter().map(|(label, cells)| {
        let cells = columns.iter().map(|&value| {
            let cell =
                cells.iter().find(|cell| across.and_then(|name| cell.axes.get(name)) == value)?;
            let versions = cell.stack.iter().flat_map(|stack| stack.versions()).join(", ");
            Some(json!({
                "outcome": cell.outcome, "outcomes": cell.outcomes(), "bar": bar(&cell.counts),
                "versions": versions, "summary": cell.summary,
            }))
        });
        json!({ "label": label, "cells": cells.collect_vec() })
    });
    let heads = columns
        .iter()
        .map(|value| across.zip(*value).map(|(name, value)| format!("{name}={value}")));
    let data = json!({ "columns": heads.collect_vec(), "rows": rows.collect_vec() });
    let outcome = matrix.cells.iter().map(|cell| cell.outcome).min();
    Picture { template: "grid.html", outcome, data }
}

pub fn line(bisection: &Bisection) -> Picture {
    let points = bisection.points.iter().map(|point| {
        let mut boundaries = bisection.boundaries.iter();
        json!({
            "label": point.label, "outcome": point.outcome, "outcomes": point.counts.to_string(),
            "is_after_boundary": boundaries.clone().any(|boundary| boundary.after.label == point.label),
            "is_before_boundary": boundaries.any(|boundary| boundary.before.label == point.label),
        })
    });
    Picture { template: "line.html", outcome: None, data: points.collect() }
}

/// A row of the picture that sets some trials beside others.
fn row(tone: Outcome, mark: &str, label: &str, remark: &str, counts: &Counts) -> Value {
    json!({
        "tone": tone, "mark": mark, "label": label, "remark": remark,
        "bar": bar(counts), "outcomes": counts.to_string(), "trials": counts.total(),
    })
}

fn rows(outcome: Option<Outcome>, rows: impl IntoIterator<Item = Value>) -> Picture {
    Picture { template: "rows.html", outcome, data: rows.into_iter().collect() }
}

pub fn candidates(report: &Fixes) -> Picture {
    let counts = &report.original.counts;
    let original =
        row(counts.outcome(), "as it is", &report.search_summary.subject.name, "", counts);
    let fixes = report.fixes.iter().map(|fix| {
        row(
            Outcome::Pass,
            &format!("fix {}", fix.number),
            &fix.headline(),
            "",
            &fix.candidate.counts,
        )
    });
    let unproved = report
        .unproved
        .iter()
        .map(|tried| row(Outcome::Unusable, "not proved", &tried.label, "", &tried.counts));
    let has_fix = !report.fixes.is_empty();
    let rejected =
        report.rejected.iter().filter(|rejection| rejection.notable || !has_fix).map(|rejection| {
            let tried = &rejection.candidate;
            // One that passed by doing less must not look like a pass.
            let tone = tried.counts.outcome().min(Outcome::Unusable);
            row(tone, "rejected", &tried.label, &rejection.reason, &tried.counts)
        });
    let outcome = if has_fix { Outcome::Pass } else { counts.outcome() };
    rows(Some(outcome), [original].into_iter().chain(fixes).chain(unproved).chain(rejected))
}

pub fn scenarios(suite: &Suite) -> Picture {
    let tone = |ok| if ok { Outcome::Pass } else { Outcome::Hang };
    let all = suite.scenarios.iter().sorted_by_key(|verdict| verdict.ok).map(|verdict| {
        let tone = if verdict.skipped { Outcome::Unusable } else { tone(verdict.ok) };
        row(
            tone,
            verdict.mark(),
            &verdict.name,
            verdict.problem.as_deref().unwrap_or(""),
            &verdict.counts,
        )
    });
    rows(Some(tone(suite.ok)), all)
}

pub fn sizes(report: &Reduced) -> Picture {
    let forms = [
        ("before", report.before, &report.original.counts),
        ("after", report.after, &report.counts),
    ];
    let outcome = report.original.outcome;
    let forms = forms.into_iter().filter_map(|(mark, size, counts)| {
        Some(row(outcome, mark, &size?.to_string(), "", counts))
    });
    rows(Some(outcome), forms)
}

pub fn likeness(report: &Captured) -> Picture {
    let forms = [("program", &report.original_counts), ("scenario", &report.counts)];
    let forms = forms.map(|(label, counts)| {
        row(counts.outcome(), &counts.outcome().to_string(), label, "", counts)
    });
    rows(Some(report.outcome), forms)
}

pub fn claims(report: &Triage) -> Picture {
    let claims = report.claims.iter().map(|Claim { question, answer, details, basis, evidence }| {
        // A stored report may have come from anyone.
        let link = evidence.as_ref().filter(|file| is_inside(file.as_ref())).map(|file| format!("./{file}"));
        json!({ "question": question.to_string(), "answer": answer, "details": details, "basis": basis, "is_remedy": *question == Question::Remedy, "link": link })
    });
    let data = json!({ "claims": claims.collect_vec(), "afterword": report.afterword() });
    Picture { template: "claims.html", outcome: Some(report.outcome), data }
}

/// The library's own deadlocks, which are those to report upstream.
pub fn discoveries(report: &Exploration, files: &dyn FileSource) -> Picture {
    const MAX_SHOWN: usize = 4;
    let findings = &report.found.findings;
    let shown = findings.iter().filter(|discovery| discovery.blame() == Some(Blame::Library));
    let shown = (1..).zip(shown.take(MAX_SHOWN)).map(|(number, discovery)| {
        let mut pictures = run::pictures(&discovery.finding, files);
        pictures["title"] = format!("{number}: {}", discovery.title()).into();
        pictures["trigger"] = text::sentence(&format!("when {}", discovery.trigger)).into();
        pictures
    });
    let outcome = findings.iter().map(|discovery| discovery.finding.diagnosis.outcome).min();
    Picture { template: "discoveries.html", outcome, data: shown.collect() }
}
