//! What `h5repro check` prints for a trace.

use itertools::Itertools;
use serde_json::json;

use crate::cli::print::{complain, print};
use crate::diagnose::groups;
use crate::evidence::outcome::Outcome;
use crate::report;
use crate::report::prose::Prose;
use crate::trace::Trace;
use crate::trace::matching::{self, Defect, Wait};
use crate::util::{Error, ExitStatus, text};

/// The most waiting ranks that get a line each.
const MAX_WAITS: usize = 16;

pub fn check(name: &str, trace: &Trace, json: bool) -> Result<ExitStatus, Error> {
    let verdict = matching::check(trace)?;
    let (outcome, summary) =
        (verdict.outcome(trace), format!("{name} {}.", verdict.summary(trace)));
    let (causes, warnings) = (verdict.possible_causes(trace), verdict.warnings(trace));
    let (waits, truncation) = match &verdict.defect {
        Some(Defect::Deadlock(waits)) => (&waits[..], None),
        Some(Defect::Truncation(truncation)) => (&[][..], Some(truncation)),
        None => (&[][..], None),
    };
    if json {
        let body = json!({
            "name": name, "format": trace.format, "ranks": trace.ranks(), "operations": trace.operations,
            "outcome": outcome, "summary": summary, "waits": waits, "truncation": truncation,
            "possible_causes": causes, "unreplayable": trace.unreplayable, "warnings": warnings,
        });
        print(&report::json("check", &body))?;
    } else {
        let sides = truncation.into_iter().flat_map(|it| {
            [(&it.sender, "sends", it.sent), (&it.receiver, "has room for", it.room)].map(
                |(spot, verb, bytes)| {
                    format!("{spot}: rank {} {verb} {}", spot.rank, text::count(bytes, "byte"))
                },
            )
        });
        let places = sides.chain(waiting(waits)).join("\n");
        let mut prose = Prose::titled(summary);
        let (ranks, size) =
            (text::count(trace.ranks(), "rank"), text::count(trace.operations, "operation"));
        prose.paragraph(format!("It has {ranks} and {size}."));
        if !places.is_empty() {
            prose.listing(&places);
        }
        causes.iter().for_each(|cause| _ = prose.remark("Possible cause", cause));
        print(&text::printable(&prose.text()))?;
        warnings.iter().for_each(|warning| complain(&format!("warning: {warning}")));
    }
    Ok(match outcome {
        Outcome::Pass => ExitStatus::Success,
        Outcome::Unusable => ExitStatus::Unusable,
        _ => ExitStatus::Failure,
    })
}

/// A line for each rank; or among many, for the first with each verb.
fn waiting(waits: &[Wait]) -> Vec<String> {
    let line = |Wait { spot, operation, waits_for }: &Wait| {
        let awaited = waits_for.iter().collect_vec();
        let awaited =
            (!awaited.is_empty()).then(|| format!(", and waits for {}", text::few_ranks(&awaited)));
        format!(
            "{spot}: rank {} is at `{}`{}",
            spot.rank,
            text::clipped(operation, 80),
            awaited.unwrap_or_default()
        )
    };
    if waits.len() <= MAX_WAITS {
        return waits.iter().map(line).collect();
    }
    let verbs = (0..)
        .zip(waits)
        .map(|(at, wait)| (at, wait.operation.split(' ').next().unwrap_or_default()));
    let lines = groups::by_key(verbs).into_iter().flat_map(|(verb, alike)| {
        let others = alike[1..].iter().map(|&at| waits[at as usize].spot.rank).collect_vec();
        let others = (!others.is_empty())
            .then(|| format!("  also at a {verb}: {}", text::few_ranks(&others)));
        [line(&waits[alike[0] as usize])].into_iter().chain(others)
    });
    lines.chain(["--json has the line of every rank.".into()]).collect()
}
