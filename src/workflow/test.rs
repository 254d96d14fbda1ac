//! `test`: runs scenarios against their `expect:`.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use walkdir::WalkDir;

use super::frontend::requester;
use super::spec::{CheckedRun, LoadedSubject};
use super::{Frontend, RunSpec, Stopped, announce_bundle, signals, subject};
use crate::evidence::outcome::Outcome;
use crate::inspect::backtrace::gdb;
use crate::report::State;
use crate::report::suite::{Suite, Verdict};
use crate::run::{RunDirectory, Runner, When};
use crate::scenario::{Scenario, Source, catalogue};
use crate::system::stack::Stack;
use crate::util::{Error, os};

/// The tag of scenarios that need too much memory and time to run unasked.
const LARGE: &str = "large";

pub struct Request {
    /// Scenario files, directories of them, or built-in names; with none, the catalogue.
    pub paths: Vec<PathBuf>,
    /// If there are any, only the scenarios with one of these tags are run.
    pub tags: Vec<String>,
    /// The conditions of every scenario. It has no subject.
    pub spec: RunSpec,
    pub repeat: Option<u32>,
    pub jobs: u32,
    pub out: Option<PathBuf>,
    pub gdb: When,
    pub gdb_extras: gdb::Extras,
}

/// Runs the scenarios, and gives each one's row of the table to `show_row` when it is known.
pub fn test(
    request: &Request,
    frontend: &dyn Frontend,
    show_row: &dyn Fn(String) -> anyhow::Result<()>,
) -> Result<Stopped<Suite>, Error> {
    let runs = request.load(frontend)?;
    let interrupted = signals::catch_interrupts()?;
    let requester = requester(frontend, &interrupted);
    let stack = Stack::provide(&request.spec.stack, &requester)?;
    let directory = RunDirectory::create_for_runs(request.out.as_deref(), "test")?;
    let width = runs.iter().map(|run| run.describe().name.chars().count()).max().unwrap_or(0);
    let mut suite = Suite::new(runs.len(), os::lossy(&directory.shown));
    let ended = runs.into_iter().try_for_each(|run| {
        let verdict = request.test(run, &stack, &directory, &interrupted)?;
        requester.check()?;
        show_row(verdict.row(width))?;
        suite.add(verdict);
        Ok::<_, Error>(directory.save(&suite)?)
    });
    suite.state = if ended.is_ok() { State::Finished } else { State::Interrupted };
    directory.publish(&suite)?;
    Ok(Stopped { report: suite, ended })
}

impl Request {
    /// Loads and checks all scenarios, before any is run.
    fn load(&self, frontend: &dyn Frontend) -> Result<Vec<CheckedRun>, Error> {
        let mut sources = if self.paths.is_empty() { catalogue::all() } else { Vec::new() };
        for path in &self.paths {
            let files = if path.is_dir() { scenarios_in(path)? } else { vec![path.clone()] };
            if files.is_empty() {
                return Err(Error::Usage(format!("{} has no .yaml or .yml file", path.display())));
            }
            announce_bundle(path, frontend);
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
            let name = if Path::new(&source.name).exists() { &source.name } else { source.stem() };
            let (path, source) = (Some(name.into()), Some(source.clone()));
            let mut spec = RunSpec { path, source, ..self.spec.clone() };
            spec.set.retain(|set| {
                is_for(set, params) || !chosen.iter().any(|(_, others)| is_for(set, others))
            });
            spec.check(self.jobs)
        };
        chosen.iter().map(load).collect()
    }

    fn test(
        &self,
        mut run: CheckedRun,
        stack: &Stack,
        parent: &RunDirectory,
        interrupted: &AtomicBool,
    ) -> Result<Verdict, Error> {
        let options = &mut run.options;
        options.repeat = self.repeat.unwrap_or(options.repeat);
        (options.jobs, options.gdb) = (self.jobs.min(options.repeat), self.gdb);
        (options.gdb_extras, options.queries_stack) = (self.gdb_extras.clone(), true);
        let LoadedSubject::Scenario(_, scenario) = &run.subject else {
            return Err(Error::Usage(format!("{} is not a scenario", run.spec.name())));
        };
        let mut report = run.blank_report();
        match run.prepare(stack) {
            Ok(mut prepared) => {
                let directory = parent.create_run(&scenario.name)?;
                prepared.install(&directory)?;
                Runner::new(&prepared, &run.options, &directory, &(), interrupted)
                    .run(&mut report)?;
            }
            Err(Error::Unusable(missing)) => report.note(missing.to_string()),
            Err(error) => return Err(error),
        }
        let mut verdict = Verdict::of(scenario, report);
        if !verdict.ok && ![Outcome::Pass, Outcome::Unusable].contains(&verdict.outcome) {
            verdict.next = next_commands(&run.spec);
        }
        Ok(verdict)
    }
}

/// The commands that would look into a failure, under the same conditions.
fn next_commands(spec: &RunSpec) -> Vec<String> {
    let transports = ["FI_PROVIDER", "FI_PROVIDER=tcp", "OMPI_MCA_pml", "OMPI_MCA_pml=ob1"];
    let transports = transports.map(|variable| ["--env", variable]);
    vec![spec.command("fix", &[]), spec.command("matrix", transports.as_flattened())]
}

/// The scenario files in the directory and below it, by path. Hidden files and run directories are passed over.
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
