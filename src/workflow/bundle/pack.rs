//! Makes a bundle of a run directory. All text passes through the filter on its way in, and the
//! reports are rendered afresh from what comes out.

use std::path::{Path, PathBuf};

use anyhow::Context;
use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::Value;
use strum::VariantArray;

use super::evidence::{self, Collector, Ration};
use super::filter::{Filter, Program};
use super::issue::{self, Issue};
use super::request::{self, Extra, Request};
use super::{FORMAT, ISSUE, MANIFEST, Manifest, archive, fields, read_report, reproducer, whole};
use crate::report::matrix::{Cell, STACK};
use crate::report::prose::Prose;
use crate::report::{
    C_FILE, FileSource, Files, Format, Run, SCENARIO_FILE, Stored, TRACE_FILE, is_inside,
};
use crate::scenario::{Overrides, Scenario, Source, c};
use crate::search::remedy;
use crate::system::privacy::{self, MAX_LOG};
use crate::system::stack::Choice;
use crate::trace::REPLAYER;
use crate::util::{Error, os, text};

const PATCH: &str = "hdf5.patch";

pub struct Packed {
    pub bytes: Vec<u8>,
    pub folder: String,
    pub title: String,
    pub files: Vec<String>,
    pub manifest: Manifest,
    pub warnings: Vec<String>,
    /// Names that are still in it.
    pub spared: Vec<String>,
}

struct Packer<'a> {
    request: &'a Request<'a>,
    run: &'a Run,
    filter: Filter<'a>,
    /// The ranks' variables that may be shown, scrubbed.
    env: Vec<(String, String)>,
    files: Files,
    /// A line for each of the other variables.
    hidden: Vec<String>,
    /// For the maintainer too, and for the user alone.
    warnings: Vec<String>,
    advice: Vec<String>,
    /// For the end of the issue.
    context: Prose,
}

pub fn pack(request: &Request) -> Result<Packed, Error> {
    let (run, json) = request.read()?;
    let mut packer = Packer::new(request, &run, &json)?;
    packer.add_subject()?;
    request.added.iter().try_for_each(|search| packer.add_search(search))?;
    for name in run.setting.platform.iter().flat_map(|platform| &platform.files) {
        packer.copy(request.directory, name, name);
    }
    request.patch.iter().try_for_each(|patch| packer.add_patch(patch))?;
    let collector = Collector { directory: request.directory, run: &run, filter: &packer.filter };
    for ration in Ration::all(&run, request.has(Extra::Data)) {
        if let Some(found) = collector.collect(ration)
            && let Some(packed) = packer.finish(&json, found, ration)?
        {
            return Ok(packed);
        }
    }
    Err(Error::Usage(format!(
        "the reports of {} don't fit in {} MB by themselves; run it again with a smaller --repeat",
        request.directory.display(),
        archive::MAX_PACKED / 1_000_000
    )))
}

fn parse(json: &str) -> anyhow::Result<Value> {
    serde_json::from_str(json).context("the report has been read once already")
}

impl<'a> Packer<'a> {
    fn new(request: &'a Request, run: &'a Run, json: &str) -> Result<Self, Error> {
        let (mut private, unknown) = request.private(run)?;
        let is_the_runs =
            |data: &Path| is_inside(data) || data.parent() == private.workdir.as_deref();
        let mut data = run.described().into_iter().flat_map(|trial| &trial.data);
        if let Some(data) =
            data.find(|data| request.has(Extra::Data) && !is_the_runs(data.as_ref()))
        {
            return Err(Error::Usage(format!(
                "--include data: {data} is neither in the run directory nor in its --workdir"
            )));
        }
        for asked in request.variables {
            let problem = match private.variables.iter().find(|(name, _)| name == asked) {
                None => "the ranks were given no such variable by --env or by the scenario",
                Some((name, value)) if privacy::is_secret(name, value) => {
                    "it looks like a secret, and those never go in"
                }
                Some(_) => continue,
            };
            return Err(Error::Usage(format!("--variable {asked}: {problem}")));
        }
        private.variables.retain(|(name, value)| !request.shows(name, value));
        let hidden = private.variables.iter().unique_by(|(name, _)| name).map(|(name, value)| {
            let why = if privacy::is_secret(name, value) {
                "it looks like a secret".into()
            } else {
                format!("--variable {name}")
            };
            format!("the variable {name} ({why})")
        });
        let hidden = hidden.collect();
        let mut reports = vec![parse(json)?];
        for added in request.added {
            reports.push(parse(&read_report(added)?.1)?);
        }
        let filter = Filter::new(request, private, &reports, &run.setting.subject)
            .context("there are too many names to replace")?;
        let env: IndexMap<_, _> = run.setting.env.iter().cloned().collect();
        let env = env.into_iter().filter_map(|(name, value)| {
            let value = filter.variable(&name, &value)?;
            Some((name, value))
        });
        let env = env.collect();
        let has_data = run.described().iter().any(|trial| trial.data.is_some());
        let no_data =
            (request.has(Extra::Data) && !has_data).then(|| "The run kept no data files.".into());
        Ok(Self {
            request,
            run,
            filter,
            env,
            files: Files::new(),
            hidden,
            warnings: issue::caveats(run).collect(),
            advice: unknown.into_iter().chain(no_data).collect(),
            context: Prose::default(),
        })
    }

    fn copy(&mut self, directory: &PathBuf, from: &str, to: &str) {
        let Some(file) = directory.excerpt(from, 4 * MAX_LOG) else { return };
        let scrubber = &self.filter.scrubber;
        let text = match Path::new(from).extension().and_then(|extension| extension.to_str()) {
            Some("yaml" | "c") => scrubber.code(&file.text),
            _ => scrubber.text(&file.text),
        };
        self.files.insert(scrubber.code(to), text::printable(&text).into());
    }

    fn add_subject(&mut self) -> Result<(), Error> {
        let (subject, directory) = (&self.run.setting.subject, self.request.directory);
        let read = |name: &str| {
            let missing = || Error::Usage(format!("can't read {}", directory.join(name).display()));
            Ok::<_, Error>(Source {
                name: os::lossy(directory.join(name)),
                text: whole(directory, name).ok_or_else(missing)?,
            })
        };
        if subject.is(SCENARIO_FILE) {
            // A scenario with no name of its own goes by that of its file.
            let source = Source { name: format!("{}.yaml", subject.name), ..read(SCENARIO_FILE)? };
            let Source { name, text } = reproducer::scenario(source, self.run, &self.env)?;
            let name = self.filter.scrubber.code(&name);
            let source = Source { name, text: self.filter.scenario(&text, subject) };
            let scenario = Scenario::load(&source, &Overrides::default()).map_err(|invalid| {
                Error::Usage(format!("with what is private replaced, the scenario is no longer valid; rename that part of it\n{invalid}"))
            })?;
            self.warnings.extend(
                remedy::unsupported(&scenario)
                    .iter()
                    .take(3)
                    .map(|what| format!("About the scenario: {what}.")),
            );
            self.files.extend([
                (C_FILE.into(), reproducer::c(&scenario).into()),
                (SCENARIO_FILE.into(), source.text.into()),
            ]);
        } else if let Some((file, _)) = subject.source_file()
            && self.request.has(Extra::Source)
        {
            let own = read(file)?.text;
            let scrubbed = self.filter.scrubber.code(&own);
            self.warnings.extend((scrubbed != own).then(|| {
                format!(
                    "Names, paths or secrets were replaced in {file}, so it isn't quite what was run."
                )
            }));
            self.files.insert(file.into(), scrubbed.into());
        } else if subject.is(TRACE_FILE) {
            self.add_trace()?;
        }
        self.advice.extend(self.run.trace.as_ref().map(|trace| {
            format!(
                "The trace is not in it. For a reproducer, run {} and bundle that run.",
                trace.path
            )
        }));
        if self.files.contains_key(subject.program().0) {
            let has_arguments = self.request.has(Extra::Arguments);
            self.warnings.extend(reproducer::shortfalls(self.run, &self.env, has_arguments));
        }
        Ok(())
    }

    /// Adds the run's trace. A trace has only numbers, and so nothing to replace.
    fn add_trace(&mut self) -> Result<(), Error> {
        let trace = whole(self.request.directory, TRACE_FILE);
        let files = Files::from_iter(trace.map(|trace| (TRACE_FILE.into(), trace.into())));
        let packed = archive::pack("", &files).context("can't pack the trace")?;
        if !files.is_empty()
            && packed.is_some_and(|packed| packed.len() < archive::MAX_PACKED / 10 * 9)
        {
            self.files.extend(files.into_iter().chain([(C_FILE.into(), REPLAYER.into())]));
        } else {
            self.warnings.push(format!(
                "{TRACE_FILE} is missing, or too large for a bundle; share it by itself."
            ));
        }
        Ok(())
    }

    fn add_patch(&mut self, path: &Path) -> Result<(), Error> {
        const MAX_MEBIBYTES: u64 = 4;
        let refuse = |problem: String| {
            Error::Usage(format!("can't use --patch {}: {problem}", path.display()))
        };
        let own = os::read_text(path, MAX_MEBIBYTES).map_err(|error| refuse(error.to_string()))?;
        let is_patched = |cell: &&Cell| match cell.axes.get(STACK).map(|stack| stack.parse()) {
            Some(Ok(Choice::Source(recipe))) => {
                recipe.patches.iter().any(|it| it.file_name() == path.file_name())
            }
            _ => false,
        };
        let tried =
            self.request.added.iter().find_map(|directory| match read_report(directory).ok()?.0 {
                Stored::Matrix(matrix) => {
                    Some(matrix).filter(|it| it.cells.iter().any(|cell| is_patched(&cell)))
                }
                _ => None,
            });
        let matrix =
            tried.ok_or_else(|| refuse("no matrix of --add has a source stack with it".into()))?;
        let (with, without): (Vec<_>, Vec<_>) = matrix.cells.iter().partition(is_patched);
        let outcomes = |cells: Vec<&Cell>| text::join(cells.into_iter().map(Cell::outcomes), "; ");
        let scrubbed = self.filter.scrubber.code(&own);
        self.warnings.extend((scrubbed != own).then(|| {
            format!("Names, paths or secrets were replaced in {PATCH}, so it may not apply.")
        }));
        self.files.insert(PATCH.into(), scrubbed.into());
        self.context.remark(
            "A patch",
            &format!(
                "{PATCH} is in the bundle. With it: {}. Without: {}.",
                outcomes(with),
                outcomes(without)
            ),
        );
        Ok(())
    }

    fn add_search(&mut self, directory: &PathBuf) -> Result<(), Error> {
        let (stored, json) = read_report(directory)?;
        let command = stored.command();
        let mut names =
            [command.to_owned()].into_iter().chain((2..).map(|n| format!("{command}-{n}")));
        let is_free = |name: &String| {
            !self.files.contains_key(&format!("added/{name}/{}", Format::Json.file()))
        };
        let folder = format!("added/{}", names.find(is_free).expect("some number is free"));
        let written = match &stored {
            Stored::Fix(report) => {
                report.fixes.iter().filter_map(|fix| fix.scenario.clone()).collect()
            }
            Stored::Reduce(report) => report.scenario.iter().chain(&report.c).cloned().collect(),
            _ => Vec::new(),
        };
        for name in written.iter().filter_map(|path| Path::new(path).file_name()).map(os::lossy) {
            self.copy(directory, &name, &format!("{folder}/{name}"));
        }
        // Most searches don't say what they ran, but their runs do.
        let mut runs = [directory.clone()].into_iter().chain(request::runs(directory));
        let program = runs.find_map(|run| match read_report(&run).ok()?.0 {
            Stored::Run(run) => Some(Program::of(&run.setting.subject)),
            _ => None,
        });
        let (stored, files) =
            self.reports(&json, program.unwrap_or(Program::Command), &Files::new(), |report| {
                report["directory"] = folder.as_str().into()
            })?;
        self.files
            .extend(files.into_iter().map(|(name, content)| (format!("{folder}/{name}"), content)));
        self.context.remark(
            format!("h5repro {command}"),
            &format!("{} See {folder}/.", stored.prose().title().replace('\n', "")),
        );
        if let Stored::Fix(report) = &stored {
            report
                .fixes
                .iter()
                .take(1)
                .for_each(|fix| _ = self.context.listing(&fix.in_a_program.join("\n")));
        }
        Ok(())
    }

    /// A report with only what is known to be safe, and its files. What `adjust` adds isn't filtered.
    fn reports(
        &self,
        json: &str,
        program: Program,
        source_files: &Files,
        adjust: impl Fn(&mut Value),
    ) -> Result<(Stored, Files), Error> {
        let mut value = parse(json)?;
        fields::keep_safe(&mut value, &self.filter, program);
        adjust(&mut value);
        let json = format!("{value:#}\n");
        let stored = Stored::read(&json).map_err(|problem| {
            Error::Usage(format!(
                "a name to be replaced is one of h5repro's own words: the report then {problem}"
            ))
        })?;
        let render = |format| match format {
            Format::Json => json.clone(),
            _ => stored.render(format, source_files).unwrap_or_default(),
        };
        let files = Format::SAVED.map(|format| (format.file(), render(format).into())).into();
        Ok((stored, files))
    }

    /// What is in the bundle on request, and what the run has that is left out.
    fn contents(&self, ration: Ration) -> (Vec<String>, Vec<String>) {
        let has_data = self.run.described().iter().any(|trial| trial.data.is_some());
        let exists = |extra: &Extra| match extra {
            Extra::Arguments | Extra::Output | Extra::Values => self.filter.has_met(*extra),
            Extra::Data => has_data && (ration.has_data || !self.request.has(Extra::Data)),
            Extra::Source => self.run.setting.subject.source_file().is_some(),
        };
        let (included, withheld): (Vec<_>, Vec<_>) = Extra::VARIANTS
            .iter()
            .copied()
            .filter(exists)
            .partition(|&extra| self.request.has(extra));
        let withheld =
            withheld.iter().map(|extra| format!("{} (--include {extra})", extra.description()));
        let hidden = self.hidden.iter().map(|line| self.filter.scrubber.code(line));
        (
            included.iter().map(|extra| extra.description().into()).collect(),
            withheld.chain(hidden).collect(),
        )
    }

    /// Packs the archive; `None` if it doesn't fit.
    fn finish(
        &self,
        json: &str,
        found: evidence::Collection,
        ration: Ration,
    ) -> Result<Option<Packed>, Error> {
        let (mut files, mut cut) = (found.files, found.cut);
        files.extend(self.files.clone());
        cut.extend(
            (self.request.has(Extra::Data) && !ration.has_data).then(|| "the data files".into()),
        );
        let program = Program::of(&self.run.setting.subject);
        let (stored, reports) = self.reports(json, program, &files, |report| {
            // The bundle's scenario has these written in.
            report["subject"]["set"] = Value::Array(Vec::new());
            report["env"] = serde_json::json!(self.env);
            report["directory"] = ".".into();
            for (trial, shown) in
                self.run.trials.iter().zip(report["trials"].as_array_mut().into_iter().flatten())
            {
                let data = self.filter.scrubber.code(&evidence::data_directory(trial));
                let is_in = ration.has_data
                    && files
                        .range(data.clone()..)
                        .next()
                        .is_some_and(|(name, _)| name.starts_with(&data));
                shown["data"] = is_in.then_some(data).into();
            }
        })?;
        let Stored::Run(run) = stored else { unreachable!("it has been read as a run") };
        files.extend(reports);
        files.insert(
            "command.txt".into(),
            (text::shell_line(&run.setting.command_line) + "\n").into(),
        );
        if files.contains_key(self.run.setting.subject.program().0) {
            files.insert(reproducer::SCRIPT.into(), reproducer::script(&run).into());
        }

        let (included, withheld) = self.contents(ration);
        let mut context = self.context.clone();
        context.paragraphs(
            (!cut.is_empty())
                .then(|| format!("Cut from the bundle for its size: {}.", cut.join("; "))),
        );
        let issue = Issue {
            upstream: self.request.upstream,
            run: &run,
            files: &files,
            lacks_output: self.filter.has_met(Extra::Output) && !self.request.has(Extra::Output),
            warnings: &self.warnings,
            context,
        };
        let ((text, shortened), title) = (issue.write(), issue.title());
        cut.extend(shortened.map(|what| format!("from {ISSUE}, {what}")));
        let h5repro = env!("CARGO_PKG_VERSION").into();
        let manifest = Manifest { format: FORMAT, h5repro, included, withheld, cut };
        files.insert(ISSUE.into(), text.into());
        files.insert(MANIFEST.into(), format!("{:#}\n", serde_json::json!(manifest)).into());

        let folder = format!("{}-bundle", c::stem(&text::clipped(&run.setting.subject.name, 40)));
        let bytes = archive::pack(&folder, &files).context("can't pack the bundle")?;
        Ok(bytes.map(|bytes| Packed {
            bytes,
            folder,
            title,
            files: files.into_keys().collect(),
            manifest,
            warnings: [&self.warnings[..], &self.advice, &found.missing].concat(),
            spared: self.filter.scrubber.spared.iter().cloned().collect(),
        }))
    }
}
