//! `matrix`: runs a subject on every combination of stacks, rank counts and settings.

use itertools::Itertools;

use super::frontend::requester;
use super::run_set::{RunSet, TrialRunner};
use super::{Frontend, RunSetRequest, RunSpec, Stopped, signals};
use crate::evidence::outcome::Expectation;
use crate::report::State;
use crate::report::matrix::{Axes, Cell, Matrix, STACK};
use crate::run::RunDirectory;
use crate::system::stack::Choice;
use crate::util::{Error, text};

/// The least trials of a cell. With fewer, not even all against none is a significant difference.
const LEAST_TRIALS: u32 = 5;
const MAX_CELLS: usize = 10_000;

pub struct Request {
    /// A name that is repeated in its `set` or its `env` is an axis.
    pub spec: RunSpec,
    pub stacks: Vec<Choice>,
    pub ranks: Vec<u32>,
    /// The number of trials in each cell, and how many run at a time.
    pub repeat: Option<u32>,
    pub jobs: u32,
    pub expect: Expectation,
    pub runs: RunSetRequest,
}

/// One cell's run, and what it has on each axis.
struct Combination {
    label: String,
    spec: RunSpec,
    axes: Axes,
}

/// One value on one axis.
#[derive(Clone)]
enum Setting {
    Stack(Choice),
    Ranks(u32),
    Set(String, String),
    Env(String, Option<String>),
}

impl Setting {
    fn entry(&self) -> (String, String) {
        match self {
            Self::Stack(choice) => (STACK.into(), choice.to_string()),
            Self::Ranks(ranks) => ("ranks".into(), ranks.to_string()),
            Self::Set(name, value) | Self::Env(name, Some(value)) => (name.clone(), value.clone()),
            Self::Env(name, None) => (name.clone(), "(default)".into()),
        }
    }
}

pub fn matrix(request: &Request, frontend: &dyn Frontend) -> Result<Stopped<Matrix>, Error> {
    let combinations = request.combinations()?;
    // What a build makes can't be looked at before it.
    let is_made = request.runs.build.is_some() && request.spec.language().is_some();
    request.stacks.iter().try_for_each(Choice::check)?;
    for combination in combinations.iter().filter(|_| !is_made) {
        combination.spec.check(request.jobs)?;
    }
    let interrupted = signals::catch_interrupts()?;
    let requester = requester(frontend, &interrupted);
    let directory = RunDirectory::create_for_runs(request.runs.out.as_deref(), "matrix")?;
    let mut runs = RunSet::new(&request.runs, &directory, &requester);
    let mut matrix = Matrix::new(request.spec.name(), request.expect.clone(), &directory.shown);
    let ended = (1..).zip(&combinations).try_for_each(|(number, combination)| {
        frontend.say(&format!("cell {number}/{}: {}", combinations.len(), combination.label));
        matrix.add(request.cell(&mut runs, combination, frontend)?);
        Ok::<_, Error>(directory.save(&matrix)?)
    });
    matrix.state = if ended.is_ok() { State::Finished } else { State::Interrupted };
    let saved = directory.publish(&matrix).map_err(Error::from);
    Ok(Stopped { report: matrix, ended: saved.and(ended) })
}

impl Request {
    /// Every combination. Stacks change most slowly.
    fn combinations(&self) -> Result<Vec<Combination>, Error> {
        let sets = self.spec.set.iter().map(|assignment| {
            let (name, value) = assignment
                .split_once('=')
                .ok_or_else(|| Error::Usage(format!("--set {assignment}: expected NAME=VALUE")))?;
            Ok(Setting::Set(name.into(), value.into()))
        });
        let mut settings: Vec<_> = self.stacks.iter().cloned().map(Setting::Stack).collect();
        settings.extend(self.ranks.iter().copied().map(Setting::Ranks));
        settings.extend(sets.collect::<Result<Vec<_>, Error>>()?);
        settings
            .extend(self.spec.env.iter().cloned().map(|(name, value)| Setting::Env(name, value)));

        let names = settings.iter().map(|setting| setting.entry().0).unique();
        let axes: Vec<Vec<_>> = names
            .map(|name| settings.iter().filter(|setting| setting.entry().0 == name).collect())
            .collect();
        if let Some(axis) = axes
            .iter()
            .find(|axis| !axis.iter().map(|&setting| std::mem::discriminant(setting)).all_equal())
        {
            return Err(Error::Usage(format!(
                "two flags give an axis called `{}`",
                axis[0].entry().0
            )));
        }
        if axes
            .iter()
            .try_fold(1usize, |cells, axis| cells.checked_mul(axis.len()))
            .is_none_or(|cells| cells > MAX_CELLS)
        {
            return Err(Error::Usage(format!("a matrix has at most {MAX_CELLS} cells")));
        }
        let combination = |settings: Vec<&Setting>| {
            let entries: Axes = settings.iter().map(|setting| setting.entry()).collect();
            let label = text::join(
                entries.iter().map(|(name, value)| {
                    if name == STACK { value.clone() } else { format!("{name}={value}") }
                }),
                ", ",
            );
            let label = if label.is_empty() { Choice::default().to_string() } else { label };
            let mut spec = RunSpec { set: Vec::new(), env: Vec::new(), ..self.spec.clone() };
            for setting in settings.into_iter().cloned() {
                match setting {
                    Setting::Stack(choice) => spec.stack = choice,
                    Setting::Ranks(ranks) => spec.ranks = Some(ranks),
                    Setting::Set(name, value) => spec.set.push(format!("{name}={value}")),
                    Setting::Env(_, None) => {}
                    Setting::Env(name, value) => spec.env.push((name, value)),
                }
            }
            Combination { label, spec, axes: entries }
        };
        Ok(axes.into_iter().multi_cartesian_product().map(combination).collect())
    }

    fn cell(
        &self,
        runs: &mut RunSet,
        Combination { label, spec, axes }: &Combination,
        frontend: &dyn Frontend,
    ) -> Result<Cell, Error> {
        let run = match runs.open(label, spec, self.jobs)? {
            Ok(run) => run,
            Err(obstacle) => return Ok(Cell::blocked(axes.clone(), obstacle)),
        };
        let options = runs.options(run);
        options.queries_stack = true;
        let trials = self.repeat.unwrap_or(options.repeat.max(LEAST_TRIALS));
        let ran = runs.add_trials(run, trials, &*frontend.progress(trials, false))?;
        let report = runs.pop().expect("it was opened above");
        Ok(match ran {
            Ok(()) => Cell::of(axes.clone(), report),
            Err(obstacle) => Cell::blocked(axes.clone(), obstacle),
        })
    }
}
