//! The line of points that `bisect` searches along.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::system::git::Repository;
use crate::system::stack::conda::{Index, Mpi, Spec};
use crate::system::stack::source::{LANDMARK, Recipe};
use crate::system::stack::{Choice, Versions};
use crate::util::{Error, text};
use crate::workflow::RunSpec;

/// What may vary in a bisection. Just one of these has several values.
#[derive(Default)]
pub struct AxisSpec {
    pub stacks: Vec<Choice>,
    /// Releases from conda-forge.
    pub hdf5: Option<Versions>,
    pub mpi: Option<(Mpi, Versions)>,
    /// A scenario's param, or a value among a program's arguments.
    pub param: Option<(String, RangeInclusive<i64>)>,
    pub ranks: Option<RangeInclusive<i64>>,
    /// A range of commits, as `OLD..NEW`, and their repository.
    pub git: Option<String>,
    pub repo: PathBuf,
}

/// The points of a bisection, in order.
pub struct Axis {
    /// What all points share.
    base: RunSpec,
    kind: Kind,
}

enum Kind {
    /// Each with its label.
    Stacks(Vec<(String, Choice)>),
    Param(String, RangeInclusive<i64>),
    Ranks(RangeInclusive<i64>),
    Commits(Repository, Vec<String>),
}

impl AxisSpec {
    pub fn axis(&self, spec: &RunSpec) -> Result<Axis, Error> {
        let (mpi, mpi_versions) = self.mpi.clone().unwrap_or_default();
        let hdf5 = self.hdf5.clone().unwrap_or_default();
        let mut kinds = Vec::new();
        kinds.extend(self.param.clone().map(|(name, range)| Kind::Param(name, range)));
        kinds.extend(
            self.ranks.clone().filter(|ranks| ranks.start() < ranks.end()).map(Kind::Ranks),
        );
        kinds.extend(self.git.as_deref().map(|range| commits(&self.repo, range)).transpose()?);
        if self.stacks.len() > 1 {
            kinds.push(Kind::Stacks(
                self.stacks.iter().map(|stack| (stack.to_string(), stack.clone())).collect(),
            ));
        }
        let usage = "bisect searches along one of: repeated --stack, --hdf5 V..V, --mpi NAME=V..V, --param NAME=LO..HI, -n LO..HI, --git OLD..NEW";
        if kinds.len() + usize::from(hdf5.is_range()) + usize::from(mpi_versions.is_range()) > 1 {
            return Err(Error::Usage(format!("{usage}; and this has several")));
        }

        self.stacks.iter().try_for_each(Choice::check)?;
        let mut stack = self.stacks.first().cloned().unwrap_or_default();
        if self.hdf5.is_some() || self.mpi.is_some() {
            let index = Index::load(mpi)?;
            let is_along_mpi = mpi_versions.is_range() || self.hdf5.is_none();
            let specs = if is_along_mpi {
                index.along_mpi(&hdf5, &mpi_versions)
            } else {
                index.along_hdf5(&hdf5, &mpi_versions)
            };
            let specs = specs.map_err(Error::Usage)?;
            stack = specs.last().cloned().map_or(stack, Choice::Conda);
            let labels = |spec: &Spec| {
                let mut labels = [
                    format!("HDF5 {}", text::join(&spec.hdf5, "")),
                    format!("{mpi} {}", text::join(&spec.mpi_version, "")),
                ];
                labels.rotate_left(is_along_mpi.into());
                labels
            };
            // A release is there twice where the other library changes under it.
            let label = |spec: &Spec| match labels(spec) {
                [own, other] if specs.iter().filter(|twin| labels(twin)[0] == own).count() > 1 => {
                    format!("{own} with {other}")
                }
                [own, _] => own,
            };
            if kinds.is_empty() {
                kinds.push(Kind::Stacks(
                    specs.iter().map(|spec| (label(spec), Choice::Conda(spec.clone()))).collect(),
                ));
            }
        }
        let ranks = self.ranks.as_ref().map(|ranks| *ranks.start() as u32);
        let base = RunSpec { ranks, stack, ..spec.clone() };
        let axis = Axis { base, kind: kinds.pop().ok_or(Error::Usage(usage.into()))? };
        if axis.last() == 0 {
            return Err(Error::Usage(format!(
                "there is only one point, {}, and so nothing to search",
                axis.label(0)
            )));
        }
        Ok(axis)
    }
}

fn commits(directory: &Path, range: &str) -> Result<Kind, Error> {
    let (old, new) = range.split_once("..").ok_or(Error::Usage("--git takes OLD..NEW".into()))?;
    let repository = Repository::at(directory)?;
    let history = repository.history(old, if new.is_empty() { "HEAD" } else { new })?;
    Ok(Kind::Commits(repository, history))
}

impl Axis {
    /// The index of the last point; the first is 0.
    pub fn last(&self) -> u64 {
        match &self.kind {
            Kind::Stacks(stacks) => stacks.len() as u64 - 1,
            Kind::Param(_, range) | Kind::Ranks(range) => range.end().abs_diff(*range.start()),
            Kind::Commits(_, commits) => commits.len() as u64 - 1,
        }
    }

    pub fn value(&self, index: u64) -> Option<i64> {
        let (Kind::Param(_, range) | Kind::Ranks(range)) = &self.kind else { return None };
        range.start().checked_add_unsigned(index)
    }

    pub fn commit(&self, index: u64) -> Option<&str> {
        let Kind::Commits(_, commits) = &self.kind else { return None };
        Some(&commits[index as usize])
    }

    pub fn label(&self, index: u64) -> String {
        let value = self.value(index).unwrap_or_default();
        match &self.kind {
            Kind::Stacks(stacks) => stacks[index as usize].0.clone(),
            Kind::Param(name, _) => format!("{name}={value}"),
            Kind::Ranks(_) => text::count(value, "rank"),
            Kind::Commits(_, commits) => commits[index as usize][..10].into(),
        }
    }

    /// The first line of a point's commit message.
    pub fn headline(&self, index: u64) -> Option<String> {
        let Kind::Commits(repository, _) = &self.kind else { return None };
        repository.subject(self.commit(index)?)
    }

    /// All that tells this line from another.
    pub fn identity(&self) -> String {
        let points = match &self.kind {
            Kind::Stacks(stacks) => {
                text::join(stacks.iter().map(|(_, stack)| stack.identity()), " ")
            }
            Kind::Commits(repository, commits) => format!("{:?} {commits:?}", repository.root),
            Kind::Param(..) | Kind::Ranks(_) => {
                format!("{} {}", self.label(0), self.label(self.last()))
            }
        };
        format!("{} {:?} {points}", self.base.stack.identity(), self.base.ranks)
    }

    /// The conditions at a point. A program's commit has yet to be checked out.
    pub fn point(&self, index: u64) -> RunSpec {
        let (mut point, value) = (self.base.clone(), self.value(index).unwrap_or_default());
        match &self.kind {
            Kind::Stacks(stacks) => point.stack = stacks[index as usize].1.clone(),
            Kind::Param(name, _) => point.set.push(format!("{name}={value}")),
            Kind::Ranks(_) => point.ranks = Some(value as u32),
            Kind::Commits(repository, _) if is_hdf5(repository) => {
                let (patches, mpi) = match &self.base.stack {
                    Choice::Source(recipe) => (recipe.patches.clone(), recipe.mpi.clone()),
                    Choice::System(family) => {
                        (Vec::new(), family.map(|family| family.keyword.into()))
                    }
                    _ => Default::default(),
                };
                point.stack = Choice::Source(Recipe {
                    path: repository.root.clone(),
                    revision: self.commit(index).map(String::from),
                    patches,
                    mpi,
                });
            }
            Kind::Commits(..) => {}
        }
        point
    }

    /// The conditions at a point, with a program's commit checked out under `scratch`. The subject is taken from
    /// there if it is tracked.
    pub fn realize(&self, index: u64, scratch: &Path) -> Result<RunSpec, Error> {
        let mut point = self.point(index);
        if let (Kind::Commits(repository, _), Some(commit)) = (&self.kind, self.commit(index))
            && !is_hdf5(repository)
        {
            let checkout = scratch.join(commit);
            if !checkout.exists() {
                std::fs::create_dir(&checkout).context("can't make a directory for a commit")?;
                repository.export(commit, &checkout)?;
            }
            let (directory, subject) = (checkout.join(&repository.inner), &mut point.path);
            *subject = subject.take().map(|path| {
                repository.tracked(&path).map_or(path, |tracked| checkout.join(tracked))
            });
            point.directory = Some(directory);
        }
        Ok(point)
    }

    /// Refuses what would fail alike at every point, or be ignored.
    pub fn check(&self, builds: bool) -> Result<(), Error> {
        match (&self.kind, &self.base.stack) {
            (Kind::Commits(repository, _), stack) if is_hdf5(repository) && !matches!(stack, Choice::System(_) | Choice::Source(_)) => {
                Err(Error::Usage("with HDF5's own commits, --stack is system, system:MPI, or source:PATH for its patches and MPI".into()))
            }
            (Kind::Commits(repository, _), _) if self.base.path.as_ref().is_some_and(|path| repository.tracked(path).is_some()) => Ok(()),
            _ if builds && self.base.language().is_some() => Ok(()),
            _ => {
                let [first, last] = [0, self.last()].map(|index| self.point(index)).map(|point| point.check(1));
                first.or_else(|error| last.map_err(|_| error)).map(drop)
            }
        }
    }
}

fn is_hdf5(repository: &Repository) -> bool {
    repository.root.join(LANDMARK).exists()
}
