//! `h5repro test`

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use walkdir::WalkDir;

use super::experiment::{Conditions, Debugger};
use super::output::Junit;
use super::subject::{self, Changes, OneStack, RankCount, count};
use super::{catch_interrupts, complain, print, requester};
use crate::evidence::outcome::{Outcome, REPEATS};
use crate::report::suite::{Suite, Verdict};
use crate::report::{self, Report, State};
use crate::run::{Options, Prepared, RunDirectory, Runner, When};
use crate::scenario::{Scenario, Source, catalogue};
use crate::system::stack::Stack;
use crate::util::{Error, ExitStatus, flags, os, text};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  h5repro test --stack system:mpich
  h5repro test --tag preflight --hosts node1,node2
  h5repro test my-scenarios/ h5py-965")]
pub struct Args {
    /// Scenario files, directories of them, or names from `h5repro list` [default: all of those but the
    /// ones tagged `large`]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// Only the scenarios that have this tag; may be repeated, for any of several
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,

    #[command(flatten)]
    stack: OneStack,

    #[command(flatten)]
    ranks: RankCount,

    #[command(flatten)]
    changes: Changes,

    #[command(flatten)]
    conditions: Conditions,

    /// The number of trials [default: each scenario's]
    #[arg(long, value_name = "N", value_parser = count(REPEATS))]
    repeat: Option<u32>,

    /// The number of a scenario's trials to run at a time
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = count(1..=1024))]
    jobs: u32,

    /// Where the scenarios' run directories go, new or empty [default: h5repro-runs/test-TIME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// When to attach gdb to the ranks of a failing trial
    #[arg(long, value_name = "WHEN", default_value = "never")]
    gdb: When,

    #[command(flatten)]
    debugger: Debugger,

    #[command(flatten)]
    junit: Junit,

    /// Print report.json in place of the table
    #[arg(long)]
    json: bool,
}

/// The tag of scenarios that need too much memory and time to run unasked.
const LARGE: &str = "large";

struct Chosen {
    source: Source,
    scenario: Scenario,
    /// The `--set`s that are for it.
    set: Vec<String>,
}

pub fn run(args: Args) -> Result<ExitStatus, Error> {
    let scenarios = args.load()?;
    args.junit.check()?;
    args.debugger.extras()?;
    let interrupted = catch_interrupts()?;
    let stack = Stack::provide(&args.stack.choice, &requester(&interrupted))?;
    let directory = RunDirectory::create_for_runs(args.out.as_deref(), "test")?;
    let width =
        scenarios.iter().map(|chosen| chosen.scenario.name.chars().count()).max().unwrap_or(0);
    let mut suite = Suite::new(scenarios.len(), os::lossy(&directory.shown));
    let result = scenarios.iter().try_for_each(|chosen| {
        let verdict = args.test(chosen, &stack, &directory, &interrupted)?;
        requester(&interrupted).check()?;
        let row = verdict.row(width);
        if args.json {
            complain(&row)
        } else {
            print(&(row + "\n"))?
        }
        suite.add(verdict);
        Ok::<_, Error>(directory.save(&suite)?)
    });
    suite.state = if result.is_ok() { State::Finished } else { State::Interrupted };
    directory.publish(&suite)?;
    print(&if args.json { report::json(Suite::COMMAND, &suite) } else { suite.ending() })?;
    args.junit.write(&suite)?;

    result?;
    if suite.has_skipped_all() {
        return Ok(ExitStatus::Unusable);
    }
    let failed = suite.scenarios.iter().filter(|verdict| !verdict.ok);
    Ok(ExitStatus::of_failures(failed.map(|verdict| verdict.outcome == Outcome::Unusable)))
}

impl Args {
    /// All are checked before any is run.
    fn load(&self) -> Result<Vec<Chosen>, Error> {
        let mut sources = if self.paths.is_empty() { catalogue::all() } else { Vec::new() };
        for path in &self.paths {
            let files = if path.is_dir() { scenarios_in(path)? } else { vec![path.clone()] };
            if files.is_empty() {
                return Err(Error::Usage(format!("{} has no .yaml or .yml file", path.display())));
            }
            sources.extend(
                files.iter().map(|file| subject::read(file)).collect::<Result<Vec<_>, _>>()?,
            );
        }
        let mut chosen = Vec::new();
        for source in sources {
            let outline = Scenario::outline(&source)?;
            let has = |tag: &str| outline.tags.iter().any(|own| own.eq_ignore_ascii_case(tag));
            let is_chosen = match &self.tags[..] {
                [] => !self.paths.is_empty() || !has(LARGE),
                tags => tags.iter().any(|tag| has(tag)),
            };
            chosen.extend(is_chosen.then_some((source, outline.params)));
        }
        if chosen.is_empty() {
            return Err(Error::Usage(format!(
                "no scenario has the tag {}; see `h5repro list`",
                self.tags.join(" or ")
            )));
        }
        // A param of some scenarios is no mistake in the others.
        let name = |assignment: &str| {
            assignment.split('=').next().map(|name| name.trim_start_matches("params.").to_owned())
        };
        let is_for = |assignment: &str, params: &[String]| {
            name(assignment).is_some_and(|name| params.contains(&name))
        };
        let load = |(source, params): &(Source, Vec<String>)| {
            let mut changes = self.changes.clone();
            changes.set.retain(|set| {
                is_for(set, params) || !chosen.iter().any(|(_, others)| is_for(set, others))
            });
            let (source, scenario) = changes.load(source.clone(), self.ranks.given)?;
            Ok(Chosen { source, scenario, set: changes.set })
        };
        chosen.iter().map(load).collect()
    }

    fn test(
        &self,
        chosen @ Chosen { source, scenario, set }: &Chosen,
        stack: &Stack,
        parent: &RunDirectory,
        interrupted: &AtomicBool,
    ) -> Result<Verdict, Error> {
        let mut options = self.conditions.over(Options::for_scenario(scenario))?;
        options.repeat = self.repeat.unwrap_or(options.repeat);
        (options.jobs, options.gdb) = (self.jobs.min(options.repeat), self.gdb);
        (options.gdb_extras, options.queries_stack) = (self.debugger.extras()?, true);
        let mut report = options.blank_report(report::Subject::of(scenario, set));
        match Prepared::scenario(
            source,
            scenario,
            stack,
            self.conditions.engine,
            &options.env,
            &options.placement,
        ) {
            Ok(mut prepared) => {
                let directory = parent.create_run(&scenario.name)?;
                prepared.install(&directory)?;
                Runner::new(&prepared, &options, &directory, &(), interrupted).run(&mut report)?;
            }
            Err(Error::Unusable(missing)) => report.note(missing.to_string()),
            Err(error) => return Err(error),
        }
        let mut verdict = Verdict::of(scenario, report);
        if !verdict.ok && ![Outcome::Pass, Outcome::Unusable].contains(&verdict.outcome) {
            verdict.next = self.next(chosen);
        }
        Ok(verdict)
    }

    /// The commands that would look into a failure, under the same conditions.
    fn next(&self, Chosen { source, set, .. }: &Chosen) -> Vec<String> {
        const KEPT: [&str; 15] = [
            "--stack",
            "-n",
            "--ranks",
            "--engine",
            "--env",
            "--fault",
            "--timeout",
            "--stall",
            "--seed",
            "--workdir",
            "--hosts",
            "--hostfile",
            "--ranks-per-host",
            "--launcher",
            "--launcher-arg",
        ];
        let mut flags = flags::only(&os::command_line(), &KEPT);
        flags.extend(self.conditions.perturb.then(|| "--perturb".into()));
        let name = if Path::new(&source.name).exists() { &source.name } else { source.stem() };
        let line = |verb, more: &[&str]| {
            let set = set.iter().flat_map(|assignment| ["--set", assignment]);
            let words = ["h5repro", verb, name].into_iter().chain(flags.iter().map(String::as_str));
            text::shell_line(words.chain(set).chain(more.iter().copied()))
        };
        let transports = [
            "--env",
            "FI_PROVIDER",
            "--env",
            "FI_PROVIDER=tcp",
            "--env",
            "OMPI_MCA_pml",
            "--env",
            "OMPI_MCA_pml=ob1",
        ];
        vec![line("fix", &[]), line("matrix", &transports)]
    }
}

/// Those in the directory and below it, by path. Hidden files and run directories are passed over.
fn scenarios_in(directory: &Path) -> Result<Vec<PathBuf>, Error> {
    let is_wanted = |entry: &walkdir::DirEntry| {
        let is_hidden = os::lossy(entry.file_name()).starts_with('.');
        entry.depth() == 0 || !(is_hidden || RunDirectory::is_one(entry.path()))
    };
    let mut files = Vec::new();
    for entry in WalkDir::new(directory).sort_by_file_name().into_iter().filter_entry(is_wanted) {
        let path = entry.map_err(|error| Error::Usage(error.to_string()))?.into_path();
        let is_yaml = path.extension().is_some_and(|e| e == "yaml" || e == "yml");
        files.extend((is_yaml && !path.is_dir()).then_some(path));
    }
    Ok(files)
}
