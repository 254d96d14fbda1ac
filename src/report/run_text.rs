//! A run in words: the answer, then the evidence.

use super::prose::{Block, Prose};
use super::{Finding, Run, State, mistakes};
use crate::diagnose::{Diagnosis, Group};
use crate::evidence::backtrace::{self, Frame};
use crate::inspect::backtrace::listing;
use crate::util::text;

/// How much is told; `report.json` has all.
pub const MAX_FINDINGS: usize = 10;
pub const MAX_GROUPS: usize = 8;
const MAX_TRIALS: usize = 200;
const MAX_CALLS: usize = 12;

pub fn of(run: &Run) -> Prose {
    let mut prose = Prose::titled(&run.summary);
    prose.paragraph(tally(run)).append(caveats(run));
    for finding in run.findings.iter().take(MAX_FINDINGS) {
        prose.heading(finding.title()).append(explanation(run, finding));
        prose.append(backtraces(&finding.diagnosis, MAX_GROUPS));
        prose.field("Signature", &finding.diagnosis.signature);
        prose.field("Evidence", format!("{}/", finding.directory));
    }
    prose.paragraphs(rest(run.findings.len(), MAX_FINDINGS, "finding"));
    prose.append(mistakes::section(&run.mistakes));
    prose.heading("What was run").append(setting(run));
    prose.append(time(run)).fold("Trials", trials(run));
    prose
}

/// A sentence that says how many things aren't shown, if any.
pub fn rest(all: usize, shown: usize, noun: &str) -> Option<String> {
    let more = all.checked_sub(shown).filter(|&more| more > 0)?;
    Some(format!("report.json has {}.", text::count(more, &format!("more {noun}"))))
}

pub fn tally(run: &Run) -> String {
    let rate =
        run.telling_rate().map(|rate| format!(" Outcomes: {}. Failure rate: {rate}.", run.counts));
    format!("{}.{}", run.stack_and_ranks(), rate.unwrap_or_default())
}

pub fn caveats(run: &Run) -> Prose {
    let planned = text::count(run.setting.repeat, "trial");
    let unfinished = format!("The run of {planned} did not finish.");
    let mut prose = Prose::default();
    prose.paragraphs((run.state != State::Finished).then_some(unfinished));
    prose.paragraphs(run.bundle.iter().map(|replay| &replay.summary)).notes(&run.notes);
    prose
}

/// What was seen, and its cause.
pub fn explanation(run: &Run, finding: &Finding) -> Prose {
    let (diagnosis, mut prose) = (&finding.diagnosis, Prose::default());
    prose.paragraph(match run.setting.attached {
        Some(_) => text::sentence(&diagnosis.brief()),
        None => format!("In trial {}, {}.", finding.trial, diagnosis.brief()),
    });
    match (finding.cause_heading(), finding.further_cause()) {
        (Some(heading), Some(cause)) => {
            prose.remark(format!("C{}", heading[1..].trim_end_matches(':')), cause)
        }
        (heading, _) => prose.paragraphs(heading.map(text::sentence)),
    };
    prose.append(observations(run, finding));
    prose
}

pub fn observations(run: &Run, finding: &Finding) -> Prose {
    let (diagnosis, mut prose) = (&finding.diagnosis, Prose::default());
    for (label, words) in finding.quotes() {
        prose.remark(text::sentence(label).trim_end_matches('.'), words);
    }
    let facts = diagnosis.observed.iter().filter(|fact| diagnosis.cause.as_ref() != Some(fact));
    prose.paragraphs(facts.map(|fact| format!("Also observed: {fact}.")));
    if let Some(command) = run.bisect_command(finding) {
        prose.paragraph("To find the releases of HDF5 that do this:").code("sh", &command);
    }
    let seed = run.trial(finding.trial).and_then(|trial| trial.seed);
    prose.paragraphs(
        seed.map(|seed| format!("Its calls were delayed; --seed {seed} gives the same delays.")),
    );
    if !diagnosis.damage.is_empty() {
        prose
            .paragraph("The wrong data:")
            .listing(&text::join(diagnosis.damage.iter().take(MAX_CALLS), "\n"));
    }
    prose.paragraphs(rest(diagnosis.damage.len(), MAX_CALLS, "damaged block"));
    prose
}

/// The backtraces of the first few groups.
pub fn backtraces(diagnosis: &Diagnosis, limit: usize) -> Prose {
    let groups: Vec<_> = diagnosis.groups.iter().filter(|group| !group.frames.is_empty()).collect();
    let (shown, mut prose) = (&groups[..limit.min(groups.len())], Prose::default());
    for group in shown {
        let hosts = diagnosis
            .hosts_of(&group.ranks)
            .map(|hosts| format!(" on {hosts}"))
            .unwrap_or_default();
        let mut title = format!("{}{hosts}: {}", text::few_ranks(&group.ranks), group.place());
        let awaited = whom(&group.ranks, &group.waits_for);
        title.extend(group.object.iter().map(|object| format!(" on {object}")));
        title += &group.line();
        title.extend(awaited.map(|awaited| format!(", waiting for {awaited}")));
        prose.add(Block::Subheading(title)).listing(&listing::numbered(excerpt(group)));
    }
    prose.paragraphs(rest(groups.len(), limit, "group"));
    let build_ids = listing::build_ids(shown.iter().flat_map(|group| excerpt(group)));
    if !build_ids.is_empty() {
        prose.fold("Build ids", Prose(vec![Block::Listing("text", build_ids.trim_end().into())]));
    }
    prose
}

/// Whom these ranks wait for, if anyone.
pub fn whom(ranks: &[u32], awaited: &[u32]) -> Option<String> {
    let are_each_other = ranks == awaited && ranks.len() > 1;
    (!awaited.is_empty())
        .then(|| if are_each_other { "each other".into() } else { text::few_ranks(awaited) })
}

/// The frames in HDF5, MPI and any library in between, and the nearest few of the program's.
fn excerpt(Group { frames, origin, .. }: &Group) -> &[Frame] {
    let own = frames.iter().position(|frame| frame.line.is_some() && frame.line == origin.source);
    let Some(entry) = backtrace::entry(frames) else {
        return &frames[..frames.len().min(12).max(own.map_or(0, |own| own + 1))];
    };
    let start = own.unwrap_or(0).max(entry + 1);
    &frames[..start
        + frames[start..].iter().take(3).take_while(|frame| !frame.is_the_workers()).count()]
}

pub fn setting(run: &Run) -> Prose {
    let (setting, mut prose) = (&run.setting, Prose::default());
    prose.paragraphs([&setting.subject.description, &setting.subject.source].into_iter().flatten());
    prose.code("sh", &text::shell_line(&setting.command_line));
    let mut facts = vec![("Ranks", setting.ranks.to_string())];
    facts.extend((!setting.hosts.is_empty()).then(|| ("Hosts", text::few(&setting.hosts))));
    facts.extend(setting.engine.map(|engine| ("Engine", engine.to_string())));
    facts.extend(run.faults.iter().map(|injection| {
        let fired = text::count(injection.trials, "trial");
        ("Fault", format!("{}, which fired in {fired}", injection.fault))
    }));
    facts.extend(setting.timeout_seconds.map(|seconds| ("Time limit", format!("{seconds} s"))));
    if let Some(stack) = &setting.stack {
        let loaded = &stack.libraries;
        facts.extend([
            ("HDF5", format!("{}, {}", loaded.hdf5, loaded.hdf5_library)),
            ("MPI", format!("{}, {}", loaded.mpi, loaded.mpi_library)),
        ]);
        facts.extend(
            (!stack.launcher.is_empty()).then(|| ("Launcher", text::shell_line(&stack.launcher))),
        );
    }
    facts.extend(setting.platform.iter().flat_map(|platform| platform.facts()));
    facts.push(("h5repro", run.h5repro.clone()));
    prose.list(facts.into_iter().map(|(label, fact)| format!("{label}: {fact}")));
    prose
}

pub fn time(run: &Run) -> Prose {
    let rows = run.hdf5_time.shares.iter().take(MAX_CALLS).map(|call| {
        let (seconds, share) =
            (format!("{:.4}", call.seconds), format!("{:.1}%", call.share * 100.0));
        vec![call.call.clone(), call.calls.to_string(), seconds, share]
    });
    let (mut table, mut prose) = <(Prose, Prose)>::default();
    table.table(["call", "completed", "seconds", "share of the ranks' time"], rows);
    if !run.hdf5_time.shares.is_empty() {
        prose.fold("Time by HDF5 call, over all ranks and trials", table);
    }
    prose
}

fn trials(run: &Run) -> Prose {
    let rows = run.trials.iter().take(MAX_TRIALS).map(|trial| {
        let (seconds, data) = (format!("{:.2}", trial.seconds), trial.data.clone());
        vec![trial.number.to_string(), trial.outcome.to_string(), seconds, data.unwrap_or_default()]
    });
    let mut prose = Prose::default();
    prose.table(["trial", "outcome", "seconds", "data"], rows);
    prose.paragraphs(rest(run.trials.len(), MAX_TRIALS, "trial"));
    prose
}
