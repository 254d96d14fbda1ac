//! The summary that ends a run. It fits one screen, whatever the run found.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::{Finding, Format, Held, HeldRank, Run, State, command_line, mistakes};
use crate::diagnose::groups;
use crate::evidence::mistake::Mistake;
use crate::evidence::outcome::{HangKind, Outcome};
use crate::util::text;

const WIDTH: usize = 80;
const HEIGHT: usize = 23;
const MAX_NOTE_LINES: usize = 3;
const MAX_SUMMARY_LINES: usize = 5;
const MAX_PLACES: usize = 4;

pub fn render(run: &Run) -> String {
    let setting = &run.setting;
    let mut lines = vec![run.summary.clone()];
    if run.state == State::Interrupted {
        lines[0] += &format!(" The run of {} was interrupted.", setting.repeat);
    }
    lines.extend(setting.stack.iter().map(|_| row("Stack", &run.stack_and_ranks())));
    lines.extend((setting.hosts.len() > 1).then(|| row("Hosts", &text::few(&setting.hosts))));
    if let Some(rate) = run.telling_rate() {
        lines.extend([
            row("Outcomes", &run.counts.to_string()),
            row("Failure rate", &rate.to_string()),
        ]);
    }

    if !run.mistakes.is_empty() {
        let rules = text::few(run.mistakes.iter().map(|mistake| mistake.rule).dedup());
        lines.push(text::clipped(
            &row("Mistakes", &format!("{}: {rules}", mistakes::tally(&run.mistakes))),
            WIDTH,
        ));
    }
    lines.extend(run.trace.iter().map(|trace| {
        let size = text::count(trace.operations, "operation");
        row("Trace", &format!("{}, with {size} of trial {}", trace.path, trace.trial))
    }));

    let costly = run
        .hdf5_time
        .shares
        .iter()
        .take(3)
        .filter(|call| call.share >= 0.05 && run.outcome != Outcome::Hang);
    let costly =
        text::join(costly.map(|call| format!("{} {:.0}%", call.call, call.share * 100.0)), ", ");
    lines.extend((!costly.is_empty()).then(|| row("HDF5 time", &costly)));

    let notes = run.notes.iter().flat_map(|note| wrap("Note: ", "      ", note));
    let replay = run.bundle.iter().flat_map(|replay| wrap("", "  ", &replay.summary));
    let ending = [String::new()].into_iter().chain(replay).chain(notes.take(MAX_NOTE_LINES));
    let ending: Vec<_> = ending.chain(files(run)).collect();

    let mut room = HEIGHT.saturating_sub(lines.len() + ending.len()).max(1);
    // A misuse is told by its mistakes.
    let findings =
        run.findings.iter().filter(|finding| finding.diagnosis.outcome != Outcome::Misuse);
    let is_a_cause = |mistake: &&Mistake| {
        findings
            .clone()
            .flat_map(|finding| &finding.diagnosis.cause)
            .any(|cause| cause.contains(&mistake.summary))
    };
    let mistakes = run.mistakes.iter().filter(|mistake| !is_a_cause(mistake)).map(describe_mistake);
    let paragraphs = findings.clone().map(describe).chain(mistakes);
    for (shown, mut paragraph) in paragraphs.enumerate() {
        if shown > 0 && paragraph.len() > room {
            // The row of mistakes has told of those that don't fit.
            let more = findings.clone().count().saturating_sub(shown);
            lines.extend(
                (more > 0).then(|| {
                    format!("... and {} in the report", text::count(more, "more finding"))
                }),
            );
            break;
        }
        paragraph = clipped(paragraph, room);
        room -= paragraph.len();
        lines.extend(paragraph);
    }

    lines.extend(ending);
    lines.extend(run.held.iter().flat_map(held));
    text::printable(&(lines.join("\n") + "\n"))
}

fn row(label: &str, value: &str) -> String {
    format!("  {label:<14}{value}")
}

fn wrap(first: &str, later: &str, words: &str) -> Vec<String> {
    let options = textwrap::Options::new(WIDTH).initial_indent(first).subsequent_indent(later);
    let options = options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(words, options).into_iter().map(String::from).collect()
}

/// At most `limit` lines, the last of which shows if there were more.
fn clipped(mut lines: Vec<String>, limit: usize) -> Vec<String> {
    if lines.len() > limit {
        lines.truncate(limit.saturating_sub(1));
        lines.push("  ... (the report has the rest)".into());
    }
    lines
}

/// Takes the directories out of source lines. They make lines long, and the report has them.
pub(super) fn shorten(words: &str) -> String {
    static DIRECTORY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\bat \S*/([^/\s]+:\d+)").expect("it is valid"));
    DIRECTORY.replace_all(words, "at $1").into()
}

fn describe(finding: &Finding) -> Vec<String> {
    let diagnosis = &finding.diagnosis;
    let mut lines = vec![String::new()];
    let summary = match finding.cause_heading().zip(finding.further_cause()) {
        Some((heading, cause)) => {
            let at = diagnosis.source().map(|line| format!(", at {line}")).unwrap_or_default();
            lines.push(shorten(&(finding.title() + &at)));
            lines.extend(wrap("  ", "    ", &shorten(&format!("{heading} {cause}"))));
            wrap("  ", "    ", &shorten(&format!("observed: {}", diagnosis.summary)))
        }
        None => wrap("", "  ", &shorten(&format!("{}: {}", finding.title(), diagnosis.summary))),
    };
    lines.extend(clipped(summary, MAX_SUMMARY_LINES));
    // An error's summary names its ranks and calls itself.
    if diagnosis.outcome != Outcome::Error {
        let places =
            groups::merge(&diagnosis.groups, |group| group.place() + &shorten(&group.line()));
        let shown = places.iter().take(MAX_PLACES);
        lines.extend(shown.flat_map(|(place, ranks)| {
            wrap(
                &row(&(text::few_ranks(ranks) + " "), ""),
                &row("", "  "),
                &[
                    place,
                    &*diagnosis
                        .hosts_of(ranks)
                        .map(|hosts| format!(" ({hosts})"))
                        .unwrap_or_default(),
                    &awaited(finding, ranks),
                ]
                .concat(),
            )
        }));
        if places.len() > MAX_PLACES {
            lines.push(row("...", &format!("and {} more", places.len() - MAX_PLACES)));
        }
    }
    let unknown = finding.cause_heading().filter(|_| finding.further_cause().is_none());
    lines.extend(unknown.map(|heading| format!("  {heading}")));
    for (label, words) in finding.quotes() {
        lines.extend(wrap("  ", "    ", &format!("{label}: {words}")));
    }
    // A cause repeats the first difference, and a failed call that it rests on.
    if diagnosis.cause.is_none() || diagnosis.kind == Some(HangKind::Stall) {
        let facts = diagnosis.observed.iter().skip(diagnosis.first_difference.is_some().into());
        lines.extend(facts.flat_map(|fact| wrap("  ", "    ", &shorten(fact))));
    }
    lines
}

fn describe_mistake(mistake: &Mistake) -> Vec<String> {
    let summary = wrap("", "  ", &shorten(&format!("{}: {}", mistake.title(), mistake.summary)));
    let advice = wrap("  ", "  ", &format!("{} {}", mistake.consequence, mistake.correction));
    [vec![String::new()], clipped(summary, MAX_SUMMARY_LINES), advice].concat()
}

fn awaited(finding: &Finding, ranks: &[u32]) -> String {
    let groups = finding.diagnosis.groups.iter().filter(|group| {
        group.ranks.first().is_some_and(|first| ranks.binary_search(first).is_ok())
    });
    let awaited: BTreeSet<u32> = groups.flat_map(|group| group.waits_for.iter().copied()).collect();
    if awaited.is_empty() {
        String::new()
    } else {
        format!(", waits for {}", text::few_ranks(&Vec::from_iter(awaited)))
    }
}

fn held(held: &Held) -> Vec<String> {
    let attach =
        |rank: &HeldRank| format!("  gdb -p {:<10}# rank {} on {}", rank.pid, rank.rank, rank.host);
    let opening = [String::new(), "The hung ranks are still running. To look at one:".into()];
    opening
        .into_iter()
        .chain(held.ranks.iter().map(attach))
        .chain([format!("To end them all:\n  kill {}", held.guard)])
        .collect()
}

fn files(run: &Run) -> Vec<String> {
    let Some(directory) = &run.setting.directory else { return Vec::new() };
    let path = |relative: &str| Path::new(directory).join(relative).display().to_string();
    let mut lines = vec![format!("Files: {directory}"), row("Report", &Format::Html.file())];
    let finding = run.findings.first();
    if let Some(trial) = finding.map_or(run.trials.first(), |finding| run.trial(finding.trial)) {
        let has_backtraces = finding.is_some_and(|finding| !finding.backtraces.is_empty());
        let label = if has_backtraces { "Backtraces" } else { "Output" };
        lines.push(row(label, &format!("{}/", trial.directory)));
        lines.extend(trial.seed.map(|seed| row("Seed", &seed.to_string())));
        lines.extend(trial.data.iter().map(|data| row("Data", &format!("{data}/"))));
    }
    let seed = finding.and_then(|finding| run.trial(finding.trial)?.seed);
    let line = &run.setting.command_line;
    let again =
        |flag, value: String| command_line::changed(line, &["--out", flag], &[flag, &value]);
    let less = || text::shell_line(["less", &path(&Format::Markdown.file())]);
    let next = match (run.outcome, seed) {
        (Outcome::Timeout, _) if run.setting.attached.is_some() => {
            again("--interval", "40s".into())
        }
        _ if run.state == State::Interrupted || run.is_of_watch() => less(),
        _ if let Some(bisect) = finding.and_then(|finding| run.bisect_command(finding)) => bisect,
        (Outcome::Unusable, _) if !run.trials.is_empty() => "h5repro doctor".into(),
        (Outcome::Timeout, _) => again(
            "--timeout",
            (run.setting.timeout_seconds.unwrap_or(0.0) * 4.0).ceil().max(10.0).to_string(),
        ),
        // A race that strikes one trial in twenty gets past fewer than 60 too often.
        (Outcome::Pass, _) if run.trials.len() < 60 => again("--repeat", "60".into()),
        (Outcome::Pass, _) if run.trials.iter().all(|trial| trial.seed.is_none()) => {
            command_line::changed(line, &["--out"], &["--perturb"])
        }
        (_, Some(seed)) if run.trials.iter().any(|trial| trial.seed != Some(seed)) => {
            again("--seed", seed.to_string())
        }
        _ => less(),
    };
    let has_failed = ![Outcome::Pass, Outcome::Timeout, Outcome::Unusable].contains(&run.outcome);
    match run.triage.as_ref().filter(|_| has_failed) {
        Some(triage) if next == less() => lines.push(format!("Next:  {triage}")),
        Some(triage) => lines.extend([format!("Next:  {triage}"), format!("Or:    {next}")]),
        None => lines.push(format!("Next:  {next}")),
    }
    lines
}
