//! Turns the logs of a program's calls into a scenario.
//!
//! Each rank's calls become steps. Those are merged into one list, its repeats are folded into loops, and each number is
//! written as an expression of the rank and the loops' variables.

mod calls;
mod communicators;
mod datatypes;
mod fit;
mod fold;
mod generalise;
mod likeness;
mod merge;
mod places;
mod print;
mod selections;
mod settings;
mod step;
mod tables;
#[cfg(test)]
mod tests;
mod translate;

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;

use crate::diagnose::Assessment;
use crate::evidence::call_log::Timed;
use crate::evidence::outcome::Outcome;
use crate::evidence::{Evidence, Origin};
use crate::scenario::{Overrides, Scenario, Source};
use crate::util::text;
use generalise::Item;
pub use likeness::Likeness;
use print::{Style, Verifies};
use tables::Tables;
use translate::{Failures, Translator};

/// The most lines of steps, and the most keys and values, which is what a scenario has room for.
const MAX_LINES: usize = 12_000;
const MAX_VALUES: usize = 230_000;

#[derive(Clone, Debug)]
pub struct Capture {
    /// The scenario's keys from `ranks` to `steps`, or why there are none.
    pub text: Result<String, String>,
    /// What the program did that the scenario doesn't.
    pub left_out: Vec<String>,
}

/// What a program has left to be captured.
pub struct Recording<'a, I> {
    pub evidence: &'a Evidence,
    pub assessment: &'a Assessment,
    /// Reads a rank's log from its start.
    pub log: &'a dyn Fn(u32) -> I,
    /// Finds where in the program a rank's `caller` is.
    pub locate: &'a dyn Fn(u32, u64) -> Origin,
}

/// The scenarios that may end as the program did, the likeliest first.
pub fn convert(recording: &Recording<impl Iterator<Item = Timed>>) -> Vec<Capture> {
    let outcome = recording.assessment.outcome();
    let failures = match outcome {
        Outcome::Pass => Failures::LeftOut,
        _ if recording.assessment.diverged_in.is_some() => Failures::EndTheRank,
        _ => Failures::Kept,
    };
    let (whole, has_failures) = capture(recording, failures);
    // A call may fail for a reason that no step has, such as a null buffer. To the other ranks it is then as if it was skipped.
    let without = (has_failures && (outcome == Outcome::Hang || whole.text.is_err()))
        .then(|| capture(recording, Failures::LeftOut).0);
    [whole].into_iter().chain(without).collect()
}

/// Returns whether any step stands for a call that failed, too.
fn capture(
    recording: &Recording<impl Iterator<Item = Timed>>,
    failures: Failures,
) -> (Capture, bool) {
    let Recording { evidence, assessment, log, locate } = *recording;
    let (ranks, outcome) = (evidence.ranks.len() as u32, assessment.outcome());
    let translate = |translator: &mut Translator| {
        (0..ranks).map(|rank| translator.rank(rank, calls::of(log(rank)))).collect_vec()
    };
    let mut survey = Translator::new(ranks, failures);
    translate(&mut survey);
    let mut translator = survey.informed();
    let mut lists = translate(&mut translator);
    let answers = match outcome {
        Outcome::Hang => translator.add_stuck_messages(&evidence.records(), &mut lists),
        _ => Vec::new(),
    };
    let Translator { forms, communicators, datatypes, mut left_out, has_kept_failures, .. } =
        translator;
    let silent = (0..ranks).filter(|&rank| log(rank).next().is_none()).collect_vec();
    left_out.extend(
        (!silent.is_empty())
            .then(|| format!("the calls of {}, which left no log", text::few_ranks(&silent))),
    );
    if lists.iter().flat_map(|list| &list.steps).all(|step| forms[step].is_mpi()) {
        let problem = match evidence.has_static_hdf5 {
            true => "it links HDF5 statically, which hides its calls; link it with -shlib".into(),
            false => "it made no call of a parallel HDF5 on a file".into(),
        };
        return (Capture { text: Err(problem), left_out: left_out.into_iter().collect() }, false);
    }

    let mut write = |goes_on| {
        let mut rows = merge::merge(&lists, &forms, goes_on);
        rows.extend(merge::merge(&answers, &forms, false));
        let mut tables = Tables::default();
        let communicators = section("communicators", communicators.definitions(&mut tables));
        let items = generalise::generalise(&rows, &forms, ranks, locate, &mut tables);
        let whole = |steps: String| {
            let rest = format!("{communicators}steps:\n{steps}");
            let [datatypes, tables] =
                [used(datatypes.definitions(), &rest), used(tables.definitions(), &rest)];
            format!(
                "ranks: {ranks}\n{}{}{rest}",
                section("datatypes", datatypes),
                section("tables", tables)
            )
        };
        first_valid(&items, &whole, outcome, &mut left_out)
    };
    let may_go_on = lists.iter().any(|list| list.is_stuck);
    let text =
        write(may_go_on).or_else(|problem| if may_go_on { write(false) } else { Err(problem) });
    (Capture { text, left_out: left_out.into_iter().collect() }, has_kept_failures)
}

/// A key with these names and values under it, or nothing.
fn section(key: &str, entries: Vec<(String, String)>) -> String {
    let lines: String =
        entries.iter().map(|(name, value)| format!("  {name}: {value}\n")).collect();
    if lines.is_empty() { lines } else { format!("{key}:\n{lines}") }
}

/// The definitions that the text names, and those that these name. Each names only ones before it.
fn used(
    definitions: impl DoubleEndedIterator<Item = (String, String)>,
    text: &str,
) -> Vec<(String, String)> {
    let words = |text: &str| {
        text.split(|it: char| !it.is_alphanumeric() && it != '_').map(String::from).collect_vec()
    };
    let mut named: HashSet<_> = words(text).into_iter().collect();
    let is_used = |(name, value): &(String, String)| {
        named.contains(name).then(|| named.extend(words(value))).is_some()
    };
    let mut used = definitions.rev().filter(is_used).collect_vec();
    used.reverse();
    used
}

/// The shortest text that is a valid scenario, of those that verify the most. `whole` makes a text of its steps.
fn first_valid(
    items: &[Item],
    whole: &dyn Fn(String) -> String,
    outcome: Outcome,
    left_out: &mut BTreeSet<String>,
) -> Result<String, String> {
    // The check of the files has a barrier, which would change where a failing job ends up. A read needs an order that the
    // program may get from messages.
    let most = match outcome {
        Outcome::Corrupt => Verifies::All,
        Outcome::Pass => Verifies::Files,
        _ => Verifies::Nothing,
    };
    let mut problem = String::new();
    for (verifies, repeats_types) in
        [most, Verifies::Nothing].into_iter().dedup().cartesian_product([false, true])
    {
        let mut lines = MAX_LINES;
        let (text, is_whole) = loop {
            let (steps, is_whole) = print::steps(items, Style { verifies, repeats_types }, lines);
            let text = whole(steps);
            if lines < 100 || text.matches([',', ':', '[', '{', '\n']).count() <= MAX_VALUES {
                break (text, is_whole);
            }
            lines /= 2;
        };
        let source = Source { name: "the capture".into(), text };
        match Scenario::load(&source, &Overrides::default()) {
            Ok(_) => {
                left_out.extend(
                    (!is_whole).then(|| format!("all that follows the first {lines} lines")),
                );
                left_out.extend((verifies != most).then(|| {
                    "the verification of the data, which can't follow these calls".into()
                }));
                return Ok(source.text);
            }
            Err(error) => problem = format!("its calls make no valid scenario:\n{error}"),
        }
    }
    Err(problem)
}
