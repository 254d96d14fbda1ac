//! `report.md`: the answer, then the evidence.

use std::fmt::{self, Write};

use super::{Finding, Run, State};
use crate::backtrace::Frame;
use crate::text;

/// The trials that are listed; `report.json` has them all.
const MAX_TRIALS: usize = 200;

pub fn render(run: &Run) -> String {
    let mut page = String::new();
    write_page(&mut page, run).expect("writing to a string succeeds");
    page
}

fn write_page(page: &mut String, run: &Run) -> fmt::Result {
    let setting = &run.setting;
    writeln!(page, "# {}\n", escape(&run.summary))?;
    if run.state != State::Finished {
        writeln!(page, "The run of {} did not finish.\n", text::count(setting.repeat, "trial"))?;
    }
    if let Some(rate) = run.failure_rate {
        writeln!(page, "Outcomes: {}. Failure rate: {rate}.\n", run.counts)?;
    }
    for note in &run.notes {
        writeln!(page, "Note: {}\n", escape(note))?;
    }
    for finding in &run.findings {
        write_finding(page, run, finding)?;
    }

    write_time(page, run)?;
    writeln!(page, "## What was run\n")?;
    for paragraph in [&setting.subject.description, &setting.subject.source].into_iter().flatten() {
        writeln!(page, "{}\n", escape(paragraph))?;
    }
    writeln!(page, "{}\n", block(&text::shell_line(&setting.command_line)))?;
    if let Some(file) = &setting.subject.file {
        writeln!(page, "- Subject: [{file}]({file})")?;
    }
    writeln!(page, "- Ranks: {}", setting.ranks)?;
    if let Some(engine) = setting.engine {
        writeln!(page, "- Engine: {engine}")?;
    }
    for injection in &run.faults {
        writeln!(
            page,
            "- Fault: {}, which fired in {}",
            escape(&injection.fault.to_string()),
            text::count(injection.trials, "trial")
        )?;
    }
    if let Some(seconds) = setting.timeout_seconds {
        writeln!(page, "- Time limit: {seconds} s")?;
    }
    if let Some(stack) = &setting.stack {
        let libraries = &stack.libraries;
        writeln!(page, "- HDF5 {}: {}", escape(&libraries.hdf5), escape(&libraries.hdf5_library))?;
        writeln!(page, "- {}: {}", escape(&libraries.mpi), escape(&libraries.mpi_library))?;
        writeln!(page, "- Launcher: {}", escape(&text::shell_line(&stack.launcher)))?;
    }
    writeln!(page, "- h5repro {}", env!("CARGO_PKG_VERSION"))?;

    writeln!(page, "\n## Trials\n\n| trial | outcome | seconds | data |\n|--:|---|--:|---|")?;
    for trial in run.trials.iter().take(MAX_TRIALS) {
        let (link, data) =
            (format!("[{}]({})", trial.number, trial.directory), trial.data.as_deref());
        let data = escape(data.unwrap_or_default());
        writeln!(page, "| {link} | {} | {:.2} | {data} |", trial.outcome, trial.seconds)?;
    }
    if run.trials.len() > MAX_TRIALS {
        writeln!(page, "\nThe other {} are in report.json.", run.trials.len() - MAX_TRIALS)?;
    }
    Ok(())
}

fn write_finding(page: &mut String, run: &Run, finding: &Finding) -> fmt::Result {
    let diagnosis = &finding.diagnosis;
    writeln!(page, "## {}\n", finding.title())?;
    let directory = run.trial(finding.trial).map_or("", |trial| &trial.directory);
    writeln!(page, "In [trial {}]({directory}), {}.\n", finding.trial, escape(&diagnosis.summary))?;
    if let Some(seed) = run.trial(finding.trial).and_then(|trial| trial.seed) {
        writeln!(page, "Its calls were delayed; `--seed {seed}` gives the same delays.\n")?;
    }
    for fact in &diagnosis.observed {
        writeln!(page, "Also observed: {}.\n", escape(fact))?;
    }
    if let Some(heading) = finding.cause_heading() {
        let cause = match finding.further_cause() {
            Some(output) if output.contains('\n') => format!("\n\n{}", block(output)),
            cause => cause.map(|cause| format!(" {}", escape(cause))).unwrap_or_default(),
        };
        writeln!(page, "**C{}**{cause}\n", &heading[1..])?;
    }
    if !diagnosis.damage.is_empty() {
        writeln!(page, "{}\n", block(&text::join(&diagnosis.damage, "\n")))?;
    }
    for group in diagnosis.groups.iter().filter(|group| !group.frames.is_empty()) {
        writeln!(page, "### {}: {}\n", text::ranks(&group.ranks), escape(&group.place()))?;
        let awaited = (!group.waits_for.is_empty()).then(|| text::ranks(&group.waits_for));
        for (label, fact) in
            [("On", &group.object), ("Waiting for", &awaited), ("Called at", &group.source)]
        {
            fact.iter().try_for_each(|fact| writeln!(page, "{label} {}.\n", escape(fact)))?;
        }
        writeln!(page, "{}\n", block(&text::join(excerpt(&group.frames), "\n")))?;
        let files = finding.backtraces.iter().filter(|file| group.ranks.contains(&file.rank));
        let links = files.take(8).map(|file| format!("[rank {}]({})", file.rank, file.path));
        writeln!(page, "In full: {}.\n", text::join(links, ", "))?;
    }
    writeln!(page, "Signature: {}\n", escape(&diagnosis.signature))
}

fn write_time(page: &mut String, run: &Run) -> fmt::Result {
    let shares = run.hdf5_time.shares();
    if shares.is_empty() {
        return Ok(());
    }
    writeln!(page, "## Time by HDF5 call\n\nCompleted calls, over all ranks and trials.\n")?;
    writeln!(page, "| call | calls | seconds | share of the ranks' time |\n|---|--:|--:|--:|")?;
    for call in shares.iter().take(12) {
        writeln!(
            page,
            "| {} | {} | {:.4} | {:.1}% |",
            call.call,
            call.calls,
            call.seconds,
            call.share * 100.0
        )?;
    }
    writeln!(page)
}

/// The frames in HDF5 and MPI, and the nearest few of the program's.
fn excerpt(frames: &[Frame]) -> &[Frame] {
    let shown = frames.iter().rposition(Frame::is_api).map_or(12, |entry| entry + 4);
    &frames[..shown.min(frames.len())]
}

/// Text that stays text, on one line.
fn escape(words: &str) -> String {
    let words: Vec<char> = text::printable(&words.replace('\n', " ")).chars().collect();
    let mut escaped = String::new();
    for (at, &c) in words.iter().enumerate() {
        let neighbours = [at.wrapping_sub(1), at + 1].map(|at| words.get(at));
        let is_markup = match c {
            // Inside a word, as in MPI_File_sync, it is only an underscore.
            '_' => !neighbours.iter().all(|c| c.is_some_and(|c| c.is_alphanumeric())),
            '>' | '-' | '+' | '=' => at == 0,
            c => "\\`*[]<|#&~$".contains(c),
        };
        escaped.extend(is_markup.then_some('\\').into_iter().chain([c]));
    }
    escaped
}

/// A code block whose fence is longer than any in its text.
fn block(content: &str) -> String {
    let longest = content.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(3.max(longest + 1));
    format!("{fence}text\n{}\n{fence}", text::printable(content))
}
