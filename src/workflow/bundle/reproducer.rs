//! What repeats a run without h5repro: the scenario as it was run, its C, and a script.

use itertools::Itertools;
use minijinja::value::Serde;
use serde_json::json;

use crate::evidence::outcome::{HangKind, Outcome};
use crate::report::{C_FILE, EXECUTABLE, Run, Setting, Subject, TRACE_FILE};
use crate::run::subject::PLACEHOLDER;
use crate::scenario::edit::{Edit, Editable};
use crate::scenario::{Invalid, Overrides, Scenario, Source, c};
use crate::system::stack::Family;
use crate::util::text;

pub const SCRIPT: &str = "reproduce.sh";

/// The scenario with all that the command line gave it written in, and with these variables alone.
/// If that changes nothing, it keeps its author's layout and comments.
pub fn scenario(source: Source, run: &Run, env: &[(String, String)]) -> Result<Source, Invalid> {
    let Setting { subject, ranks, timeout_seconds, .. } = &run.setting;
    let overrides = Overrides { ranks: Some(*ranks), set: subject.set.clone() };
    let (own, faults) =
        (Scenario::load(&source, &overrides)?, run.faults.iter().map(|f| &f.fault).collect_vec());
    let timeout = timeout_seconds.filter(|&seconds| seconds != own.timeout.as_secs_f64());
    let is_as_written = subject.set.is_empty()
        && Scenario::load(&source, &Overrides::default())
            .is_ok_and(|written| written.plan.ranks == *ranks)
        && (own.env == env && own.faults.iter().eq(faults.iter().copied()) && timeout.is_none());
    if is_as_written {
        return Ok(source);
    }
    let env = env.iter().map(|(name, value)| Edit::new(format!("env.{name}"), value));
    let edits = env.chain(timeout.map(|seconds| Edit::new("timeout", seconds))).collect_vec();
    let editable = Editable::open(&source, &overrides)?.without(&["env", "faults"])?;
    Ok(editable.with_faults(&faults)?.edited(&edits)?.titled_as(&own)?.source)
}

pub fn c(scenario: &Scenario) -> String {
    let names = [C_FILE, EXECUTABLE].map(String::from);
    c::export(scenario, &c::Recipe::new(names, "h5pcc".into(), None, scenario.plan.ranks))
}

/// The words that start a subject's program, once it has been built in `directory`.
pub fn command(subject: &Subject, directory: &str) -> Vec<String> {
    let (file, language) = subject.program();
    match language.interpreter() {
        Some(words) => {
            words.iter().map(ToString::to_string).chain([format!("{directory}/{file}")]).collect()
        }
        None => vec![format!("{directory}/{EXECUTABLE}")],
    }
}

pub fn script(run: &Run) -> String {
    let setting = &run.setting;
    let worst = run.findings.first().map(|finding| &finding.diagnosis);
    // With no proof to go by, it must wait for far longer than any trial took to end or to deadlock.
    let is_known = worst.is_none_or(|worst| {
        worst.kind != Some(HangKind::Stall) && worst.outcome != Outcome::Timeout
    });
    let longest = run.trials.iter().map(|trial| trial.seconds).fold(0.0, f64::max);
    let limit = (longest * if is_known { 10.0 } else { 1.0 }).max(10.0);
    // Enough to miss, at the rate that was seen, one time in a hundred.
    let rate = run.counts.of(run.outcome) as f64 / (run.counts.usable() + 1) as f64;
    let tries = crate::search::trials::enough(rate.clamp(0.001, 0.5), 0.99).max(10);

    let arguments = setting.subject.arguments.iter().map(|word| word.replace(PLACEHOLDER, "."));
    let env = setting.env.iter().map(|(name, value)| format!("{name}={value}"));
    let family = setting.stack.as_ref().and_then(|stack| Family::of(&stack.libraries.mpi));
    let (source, language) = setting.subject.program();
    let context = json!({
        "source": source,
        "language": language.keyword(),
        "command": text::shell_line(command(&setting.subject, "..")),
        "seen": text::shell_line([text::printable(&format!("{} ({})", run.summary, run.stack_and_ranks()))]),
        "family": family.unwrap_or(Family::OPEN_MPI).keyword,
        "ranks": setting.ranks,
        "limit": limit.ceil() as u64,
        "tries": tries,
        "is_hang": run.outcome == Outcome::Hang,
        "env": text::shell_line(env),
        "arguments": match setting.subject.is(TRACE_FILE) {
            true => format!(r#""$here/{TRACE_FILE}""#),
            false => text::shell_line(arguments),
        },
    });
    let mut templates = minijinja::Environment::new();
    templates.set_undefined_behavior(minijinja::UndefinedBehavior::Strict);
    let script = templates.render_str(include_str!("reproduce.sh.jinja"), Serde(context));
    script.expect("the template is tested") + "\n"
}

/// What the run had that the script can't give. It sets the variables in `env`.
pub fn shortfalls(
    run: &Run,
    env: &[(String, String)],
    has_arguments: bool,
) -> impl Iterator<Item = String> + use<> {
    let is_scenario = run.setting.subject.is(crate::report::SCENARIO_FILE);
    let is_set = |(name, _): &(String, String)| env.iter().any(|(set, _)| set == name);
    let own = run.setting.command_line.iter().take_while(|word| *word != "--");
    let has = |flag: &str| own.clone().any(|word| word.split('=').next() == Some(flag));
    let lacks = [
        (run.trials.iter().any(|trial| trial.seed.is_some()), "delay calls at random"),
        (!is_scenario && !run.faults.is_empty(), "inject the faults"),
        (!run.setting.env.iter().all(is_set), "set the variables that are withheld"),
        (
            !env.iter().all(|variable| run.setting.env.contains(variable)),
            "set the variables' full paths and names",
        ),
        (
            !has_arguments && !run.setting.subject.arguments.is_empty(),
            "give the program its arguments",
        ),
        (run.setting.hosts.len() > 1, "put the ranks on several hosts"),
        (has("--setup") || has("--verify"), "run the --setup or --verify command"),
    ];
    let lacks = lacks.into_iter().filter(|(applies, _)| *applies);
    lacks.map(|(_, what)| {
        format!("{SCRIPT} doesn't {what}, as the run did; so it may not fail in the same way.")
    })
}
