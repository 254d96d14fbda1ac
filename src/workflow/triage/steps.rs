//! Each step of a triage, as a request to another command.

use std::path::{Path, PathBuf};
use std::time::Duration;

use strum::VariantArray;

use super::Case;
use crate::evidence::Language;
use crate::evidence::outcome::{Expectation, Outcome};
use crate::inspect::backtrace::gdb;
use crate::report::bisection::Bisection;
use crate::report::matrix::Matrix;
use crate::report::{Run, State};
use crate::run::{Echo, When};
use crate::system::stack::{Choice, Family, Versions};
use crate::util::{Error, os, text};
use crate::workflow::bisect::AxisSpec;
use crate::workflow::bundle::Upstream;
use crate::workflow::{
    RunSetRequest, RunSpec, SearchRequest, Stopped, bisect, bundle, capture, fix, matrix, output,
    reduce, run,
};

/// How often the subject is tried as it is, and then with delays, before it is said to pass.
const PLAIN_TRIALS: u32 = 5;
const PERTURBED_TRIALS: u32 = 20;
/// How often a subject that has failed once is given to fail again.
const PATIENCE: u32 = 60;
/// The trials on each MPI and I/O component. With fewer, no difference is significant.
const COMPARED_TRIALS: u32 = 5;

/// Chooses Open MPI's I/O component.
pub const IO_VARIABLE: &str = "OMPI_MCA_io";

fn family(run: &Run) -> Option<&'static Family> {
    Family::of(&run.setting.stack.as_ref()?.libraries.mpi)
}

/// A report that an interrupt or the time has cut short is still worth having.
fn so_far<R>(Stopped { report, ended }: Stopped<R>) -> Result<R, Error> {
    match ended {
        Ok(()) | Err(Error::Interrupted) => Ok(report),
        Err(error) => Err(error),
    }
}

impl Case<'_> {
    /// The user's build command, which is only for the user's own subject.
    fn build(&self, spec: &RunSpec) -> Option<String> {
        self.request.search.runs.build.clone().filter(|_| spec.path == self.subject.path)
    }

    fn runs(&self, spec: &RunSpec, out: PathBuf) -> RunSetRequest {
        RunSetRequest { build: self.build(spec), out: Some(out) }
    }

    fn search(&self, spec: &RunSpec, out: PathBuf, budget: Duration) -> SearchRequest {
        SearchRequest {
            spec: spec.clone(),
            budget,
            jobs: self.request.search.jobs,
            runs: self.runs(spec, out),
        }
    }

    /// The scenario if there is one, since that is quick and runs on any stack; or else the subject.
    fn handiest(&self) -> &RunSpec {
        self.scenario.as_ref().unwrap_or(&self.subject)
    }

    /// Runs until a trial fails.
    fn until_failure(&self, spec: &RunSpec, trials: u32, out: PathBuf) -> Result<Run, Error> {
        let request = run::Request {
            spec: spec.clone(),
            build: self.build(spec),
            repeat: Some(trials),
            jobs: 1,
            expect: Expectation::default(),
            stop_at: Outcome::VARIANTS.iter().copied().filter(|&it| it != Outcome::Pass).collect(),
            hold: false,
            trace: None,
            replaces_trace: false,
            out: Some(out),
            gdb: When::First,
            gdb_extras: gdb::Extras::default(),
            keep_data: When::First,
            trust: Vec::new(),
            echo: Echo::Stderr,
        };
        so_far(run::run(request, &self.frontend)?.0).inspect(|run| self.tell(run))
    }

    /// The subject's first run that fails, or else its last. `None` if no trial has finished.
    pub(super) fn reproduce(&mut self) -> Result<Option<Run>, Error> {
        let plain = self
            .try_step("run", 0.6, |it, out, _| it.until_failure(&it.subject, PLAIN_TRIALS, out))?;
        if plain.outcome != Outcome::Pass {
            return Ok(Some(plain).filter(|run| !run.trials.is_empty()));
        }
        let delayed = RunSpec { perturb: true, ..self.subject.clone() };
        match self
            .step("perturb", 0.6, |it, out, _| it.until_failure(&delayed, PERTURBED_TRIALS, out))
        {
            Some(run) if ![Outcome::Unusable, Outcome::Timeout].contains(&run.outcome) => {
                self.subject = delayed;
                Ok(Some(run))
            }
            _ => Ok(Some(plain)),
        }
    }

    /// The scenario in this file, under the subject's conditions.
    fn spec_of(&self, file: &str, stack: Choice) -> RunSpec {
        let RunSpec { workdir, cluster, perturb, timeout, .. } = self.subject.clone();
        RunSpec {
            path: Some(file.into()),
            stack,
            workdir,
            cluster,
            perturb,
            timeout,
            ..RunSpec::default()
        }
    }

    pub(super) fn capture(&mut self) {
        let Some(captured) = self.step("capture", 0.3, |it, out, budget| {
            let search = it.search(&it.subject, out, budget);
            let request =
                capture::Request { search, repeat: PATIENCE, output: None, replaces: false };
            so_far(capture::capture(&request, &it.frontend)?).inspect(|report| it.tell(report))
        }) else {
            return;
        };
        let mpi =
            captured.search_summary.stack.as_ref().and_then(|it| Family::of(&it.libraries.mpi));
        let stack = match &self.subject.stack {
            Choice::System(None) => Choice::System(mpi),
            stack => stack.clone(),
        };
        match captured.scenario.filter(|_| captured.faithful && captured.outcome != Outcome::Pass) {
            Some(file) => {
                let stem =
                    Path::new(&self.report.subject).file_stem().map(os::lossy).unwrap_or_default();
                let set = vec![format!("name={}", text::yaml_string(&stem))];
                self.scenario = Some(RunSpec { set, ..self.spec_of(&file, stack) });
                self.report.scenario = Some(file);
            }
            None => self.skip(
                "capture",
                &format!(
                    "{} The later steps use the program.",
                    captured.summary.lines().next().unwrap_or_default()
                ),
            ),
        }
    }

    pub(super) fn reduce(&mut self) {
        let Some(scenario) = self.scenario.clone() else {
            return self.skip("reduce", "there is no scenario");
        };
        let Some(reduced) = self.step("reduce", 0.3, |it, out, budget| {
            let request =
                reduce::Request { search: it.search(&scenario, out, budget), patience: PATIENCE };
            so_far(reduce::reduce(&request, &it.frontend)?).inspect(|report| it.tell(report))
        }) else {
            return;
        };
        let Some(file) = &reduced.scenario else { return self.skip("reduce", &reduced.summary) };
        self.scenario =
            Some(RunSpec { perturb: reduced.perturbed, ..self.spec_of(file, scenario.stack) });
        self.report.note_reduction(&reduced, self.page_of(Some(&reduced.search_summary.directory)));
    }

    /// A run of the scenario that fails, which is what a bundle is made of.
    pub(super) fn run_reproducer(&mut self) -> Option<Run> {
        let scenario = self.scenario.clone()?;
        let run =
            self.step("reproducer", 0.15, |it, out, _| it.until_failure(&scenario, PATIENCE, out))?;
        Some(run).filter(|run| ![Outcome::Pass, Outcome::Unusable].contains(&run.outcome))
    }

    /// Tries this machine's other MPI; and under Open MPI, its other I/O component.
    pub(super) fn compare(&mut self, first: &Run) -> Option<Matrix> {
        let (mut spec, own) = (self.handiest().clone(), family(first));
        let is_compiled = spec.path.is_some() && spec.language().is_none_or(Language::is_compiled);
        let is_portable = is_compiled || self.request.search.runs.build.is_some();
        let is_at_hand =
            |family: &&Family| which::which(format!("h5pcc.{}", family.keyword)).is_ok();
        let others =
            Family::ALL.into_iter().filter(|&it| is_portable && Some(it) != own).filter(is_at_hand);
        let stacks: Vec<_> = [spec.stack.clone()]
            .into_iter()
            .chain(others.map(|it| Choice::System(Some(it))))
            .collect();
        let is_chosen = std::env::var_os(IO_VARIABLE).is_some()
            || spec.env.iter().any(|it| it.0 == IO_VARIABLE);
        if own == Some(Family::OPEN_MPI) && !is_chosen {
            spec.env.extend([None, Some("^ompio".into())].map(|value| (IO_VARIABLE.into(), value)));
        } else if stacks.len() == 1 {
            self.skip("compare", "no other MPI or I/O component is at hand for it");
            return None;
        }
        let ranks = spec.ranks.into_iter().collect();
        let report = self.step("compare", 0.25, |it, out, _| {
            let (runs, expect) = (it.runs(&spec, out), Expectation::default());
            let request = matrix::Request {
                spec,
                stacks,
                ranks,
                repeat: Some(COMPARED_TRIALS),
                jobs: 1,
                expect,
                runs,
            };
            so_far(matrix::matrix(&request, &it.frontend)?).inspect(|report| it.tell(report))
        })?;
        self.to_bundle.push(report.directory.clone().into());
        Some(report)
    }

    pub(super) fn bisect(&mut self, first: &Run) -> Option<Bisection> {
        let (hdf5, asked) = (self.request.hdf5.clone(), self.request.mpi.clone());
        if hdf5.is_none() && asked.is_none() {
            self.skip("bisect", "it downloads other releases, and so needs --hdf5 or --mpi");
            return None;
        }
        let own = family(first)
            .and_then(|family| Some((family.keyword.parse().ok()?, Versions::default())));
        let spec = self.handiest().clone();
        let ranks = spec.ranks.map(|ranks| ranks.into()..=ranks.into());
        let axis = AxisSpec { hdf5, mpi: asked.or(own), ranks, ..AxisSpec::default() };
        let report = self.step("bisect", 0.7, |it, out, _| {
            let runs = it.runs(&spec, out);
            let request =
                bisect::Request { spec, axis, confidence: 0.99, patience: None, all: false, runs };
            so_far(bisect::bisect(&request, &it.frontend)?.0).inspect(|report| it.tell(report))
        })?;
        if report.state != State::Finished {
            self.skip("bisect", "it was not finished");
            return None;
        }
        self.report.note_bisection(&report, self.page_of(Some(&report.directory)));
        self.to_bundle.push(report.directory.clone().into());
        Some(report)
    }

    /// `fix` tries each variable on the program itself, and only the changes to its code on a capture.
    pub(super) fn fix(&mut self) {
        let Some(report) = self.step("fix", 0.97, |it, out, budget| {
            let (search, keep) = (it.search(&it.subject, out, budget), Vec::new());
            let request = fix::Request {
                search,
                keep,
                fixes: Some(1),
                max_rate: 0.05,
                confidence: 0.95,
                patience: PATIENCE,
            };
            so_far(fix::fix(&request, &it.frontend)?).inspect(|report| it.tell(report))
        }) else {
            return;
        };
        let directory = report.search_summary.directory.clone();
        match report.fixes.first() {
            // That has the whole of the program's calls, under its own names.
            Some(fix) if fix.on_capture => {}
            Some(_) => self.to_bundle.push(directory.clone().into()),
            None if report.search_summary.state == State::OutOfTime => {
                self.skip("fix", "the time ran out; --budget gives it more")
            }
            None => self.skip("fix", &report.summary),
        }
        self.report.note_fixes(report, self.page_of(Some(&directory)));
    }

    /// It is quick, and so is done even when the time is up.
    pub(super) fn bundle(&mut self, run: &Run, upstream: Upstream) {
        let pack = || {
            let packed = bundle::pack(&bundle::Request {
                directory: &run.setting.directory.clone().unwrap_or_default().into(),
                upstream,
                extras: &[],
                added: &self.to_bundle,
                patch: None,
                variables: &[],
                hidden: &[],
            })?;
            let path = self.directory.root.join(format!("{}.tar.gz", packed.folder));
            output::save(&path, &packed.bytes, false).map(|()| os::lossy(path))
        };
        match pack() {
            Ok(path) => self
                .report
                .note_bundle(path, upstream.family().map_or("HDF5", |family| family.name)),
            Err(error) => self.skip("bundle", &error.to_string()),
        }
    }
}
