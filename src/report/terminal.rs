//! The summary that ends a run. It fits one screen, whatever the run found.

use std::path::Path;

use super::{Finding, Run, State};
use crate::diagnose::groups;
use crate::outcome::Outcome;
use crate::text;

const WIDTH: usize = 80;
const HEIGHT: usize = 23;
const MAX_NOTE_LINES: usize = 3;
const MAX_PLACES: usize = 4;

pub fn render(run: &Run) -> String {
    let setting = &run.setting;
    let mut lines = vec![run.summary.clone()];
    if run.state == State::Interrupted {
        lines[0] += &format!(" The run of {} was interrupted.", setting.repeat);
    }
    if let Some(stack) = &setting.stack {
        let (libraries, ranks) = (&stack.libraries, text::count(setting.ranks, "rank"));
        lines.push(row("Stack", &format!("HDF5 {}, {}, {ranks}", libraries.hdf5, libraries.mpi)));
    }
    if let Some(rate) = run.failure_rate {
        lines.extend([row("Outcomes", &run.outcomes()), row("Failure rate", &rate.to_string())]);
    }

    let notes = run.notes.iter().flat_map(|note| wrap("Note: ", "      ", note));
    let ending = [String::new()].into_iter().chain(notes.take(MAX_NOTE_LINES)).chain(files(run));
    let ending: Vec<_> = ending.collect();

    let mut room = HEIGHT - lines.len() - ending.len();
    for (shown, finding) in run.findings.iter().enumerate() {
        let mut paragraph = describe(finding);
        if shown > 0 && paragraph.len() > room {
            lines.push(format!(
                "... and {} in the report",
                text::count(run.findings.len() - shown, "more finding")
            ));
            break;
        }
        paragraph.truncate(room);
        room -= paragraph.len();
        lines.extend(paragraph);
    }

    lines.extend(ending);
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

fn describe(finding: &Finding) -> Vec<String> {
    let diagnosis = &finding.diagnosis;
    let mut lines = vec![String::new()];
    lines.extend(wrap("", "  ", &format!("{}: {}", finding.title(), diagnosis.summary)));
    // An error's summary names its ranks and calls itself.
    if diagnosis.outcome != Outcome::Error {
        let places = groups::places(&diagnosis.groups);
        let shown = places.iter().take(MAX_PLACES);
        lines.extend(shown.map(|(place, ranks)| row(&(brief(ranks) + " "), place)));
        if places.len() > MAX_PLACES {
            lines.push(row("...", &format!("and {} more", places.len() - MAX_PLACES)));
        }
    }
    lines.extend(
        finding.further_cause().into_iter().flat_map(|cause| wrap("  cause: ", "    ", cause)),
    );
    lines
}

/// A list of ranks that stays short.
fn brief(ranks: &[u32]) -> String {
    let list = text::ranks(ranks);
    if list.len() <= WIDTH / 3 { list } else { format!("{} ranks from {}", ranks.len(), ranks[0]) }
}

fn files(run: &Run) -> Vec<String> {
    let Some(directory) = &run.setting.directory else { return Vec::new() };
    let path = |relative: &str| Path::new(directory).join(relative).display().to_string();
    let mut lines = vec![format!("Files: {directory}")];
    let finding = run.findings.first();
    if let Some(trial) = finding.map_or(run.trials.first(), |finding| run.trial(finding.trial)) {
        let has_backtraces = finding.is_some_and(|finding| !finding.backtraces.is_empty());
        let label = if has_backtraces { "Backtraces" } else { "Output" };
        lines.push(row(label, &format!("{}/", trial.directory)));
        lines.extend(trial.data.iter().map(|data| row("HDF5 files", &format!("{data}/"))));
    }
    let again = |flag: &str, value: String| {
        let mut words = without(flag, &without("--out", &run.setting.command_line));
        words.extend([flag.into(), value]);
        text::shell_line(words)
    };
    let next = match run.outcome {
        Outcome::Unusable if !run.trials.is_empty() => "h5repro doctor".into(),
        Outcome::Timeout => {
            again("--timeout", (run.setting.timeout_seconds * 4.0).ceil().max(10.0).to_string())
        }
        // A race that strikes one trial in twenty gets past fewer than 60 too often.
        Outcome::Pass if run.trials.len() < 60 => again("--repeat", "60".into()),
        _ => text::shell_line(["less", &path("report.md")]),
    };
    lines.push(format!("Next:  {next}"));
    lines
}

/// A command line less one flag and its value.
fn without(flag: &str, words: &[String]) -> Vec<String> {
    let mut kept = Vec::new();
    let mut words = words.iter();
    while let Some(word) = words.next() {
        if word == flag {
            words.next();
        } else if word.split_once('=').is_none_or(|(name, _)| name != flag) {
            kept.push(word.clone());
        }
    }
    kept
}
