//! What `matrix` found.

use std::path::Path;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::prose::Prose;
use super::{Run, Stack, State};
use crate::evidence::outcome::{Counts, Expectation, Outcome};
use crate::search::{Difference, Rate};
use crate::util::{os, text};

pub const STACK: &str = "stack";

/// Each axis's name, with a cell's value on it.
pub type Axes = IndexMap<String, String>;

#[derive(Serialize, Deserialize)]
pub struct Matrix {
    pub state: State,
    pub subject: String,
    pub expect: Expectation,
    pub cells: Vec<Cell>,
    /// If there are two stacks: one for each setting of the other axes.
    comparisons: Vec<Comparison>,
    pub directory: String,
}

#[derive(Serialize, Deserialize)]
pub struct Cell {
    pub axes: Axes,
    pub outcome: Outcome,
    pub counts: Counts,
    pub seconds: f64,
    failure_rate: Option<Rate>,
    /// For one trial: a rank's mean time in each HDF5 call, the costliest first; and the MPI-IO reads of all ranks.
    #[serde(default)]
    hdf5_seconds: IndexMap<String, f64>,
    #[serde(default)]
    mpi_reads: u64,
    pub stack: Option<Stack>,
    /// What went wrong, unless all passed.
    pub summary: Option<String>,
    notes: Vec<String>,
    directory: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Comparison {
    axes: Axes,
    stacks: [String; 2],
    #[serde(flatten)]
    difference: Difference,
}

impl Cell {
    pub fn of(axes: Axes, run: Run) -> Self {
        let trials = run.counts.total().max(1);
        let each = |seconds: f64| seconds / trials as f64 / f64::from(run.setting.ranks);
        Self {
            hdf5_seconds: run
                .hdf5_time
                .shares
                .iter()
                .map(|it| (it.call.clone(), each(it.seconds)))
                .collect(),
            mpi_reads: run.mpi_reads / trials,
            axes,
            outcome: run.outcome,
            failure_rate: run.failure_rate,
            summary: run.gist(),
            seconds: run.seconds(),
            counts: run.counts,
            stack: run.setting.stack,
            notes: run.notes,
            directory: run.setting.directory,
        }
    }

    pub fn blocked(axes: Axes, obstacle: String) -> Self {
        let (counts, failure_rate, stack, notes, directory) = Default::default();
        Self {
            axes,
            outcome: Outcome::Unusable,
            counts,
            failure_rate,
            stack,
            summary: Some(obstacle),
            seconds: 0.0,
            hdf5_seconds: IndexMap::new(),
            mpi_reads: 0,
            notes,
            directory,
        }
    }

    /// Its stack, and the other axes.
    fn split(&self) -> (Option<&str>, Axes) {
        let mut others = self.axes.clone();
        others.shift_remove(STACK);
        (self.axes.get(STACK).map(String::as_str), others)
    }

    /// The cell's counts in words, such as `19 hang, 1 error`.
    pub fn outcomes(&self) -> String {
        if self.counts.total() == 0 { self.outcome.to_string() } else { self.counts.to_string() }
    }
}

impl Matrix {
    pub fn new(subject: String, expect: Expectation, directory: &Path) -> Self {
        Self {
            subject,
            expect,
            state: State::Running,
            cells: Vec::new(),
            comparisons: Vec::new(),
            directory: os::lossy(directory),
        }
    }

    pub fn add(&mut self, cell: Cell) {
        self.cells.push(cell);
        let stacks: Vec<_> = self.cells.iter().filter_map(|cell| cell.split().0).unique().collect();
        self.comparisons.clear();
        let &[first, second] = &stacks[..] else { return };
        let on = |stack| self.cells.iter().filter(move |cell| cell.split().0 == Some(stack));
        for (a, b) in on(first).zip(on(second)) {
            let comparison = |difference| Comparison {
                axes: a.split().1,
                stacks: [first, second].map(String::from),
                difference,
            };
            self.comparisons.extend(Difference::between(&a.counts, &b.counts).map(comparison));
        }
    }
}

pub fn assignments(axes: &Axes) -> String {
    text::join(axes.iter().map(|(name, value)| format!("{name}={value}")), ", ")
}

impl Matrix {
    /// Sets the cells that pass side by side, by their costliest calls.
    fn list_costs(&self, prose: &mut Prose) {
        const MAX_CALLS: usize = 5;
        let cells = self
            .cells
            .iter()
            .filter(|cell| cell.outcome == Outcome::Pass && !cell.hdf5_seconds.is_empty())
            .collect_vec();
        let times =
            cells.iter().flat_map(|cell| &cell.hdf5_seconds).sorted_by(|a, b| b.1.total_cmp(a.1));
        let calls = times.map(|(call, _)| call.as_str()).unique().take(MAX_CALLS).collect_vec();
        let row = |cell: &&Cell| {
            let time = |&call| format!("{:.1}", cell.hdf5_seconds.get(call).unwrap_or(&0.0) * 1e3);
            [assignments(&cell.axes)]
                .into_iter()
                .chain(calls.iter().map(time))
                .chain([cell.mpi_reads.to_string()])
                .collect()
        };
        if cells.len() > 1 {
            prose.paragraph("In a trial that passes: the milliseconds that a rank spends in the costliest calls, and the reads of all ranks.");
            prose.table(
                ["cell"].into_iter().chain(calls.iter().copied()).chain(["MPI-IO reads"]),
                cells.iter().map(row),
            );
        }
    }

    pub(super) fn in_words(&self) -> Prose {
        let outcomes: Counts = self.cells.iter().map(|cell| cell.outcome).collect();
        let cells = text::count(self.cells.len(), "cell");
        let mut prose = Prose::titled(match outcomes.total() {
            0 => format!("No cell of {} finished.", self.subject),
            _ => format!("{} in {cells}: {outcomes}.", self.subject),
        });
        let names = self.cells.iter().take(1).flat_map(|cell| cell.axes.keys()).map(String::as_str);
        let rows = self.cells.iter().map(|cell| {
            let loaded =
                cell.stack.as_ref().map(|stack| stack.libraries.clone()).unwrap_or_default();
            let rate = cell.failure_rate.map(|rate| rate.brief()).unwrap_or_default();
            cell.axes
                .values()
                .cloned()
                .chain([loaded.hdf5, loaded.mpi, cell.outcomes(), rate])
                .collect()
        });
        prose.table(names.chain(["HDF5", "MPI", "outcomes", "failure rate (95% interval)"]), rows);

        self.list_costs(&mut prose);
        for Comparison { axes, stacks, difference } in &self.comparisons {
            let lead = (!axes.is_empty()).then(|| format!("With {}: ", assignments(axes)));
            prose.paragraph(lead.unwrap_or_default() + &difference.in_words(stacks));
        }
        for cell in &self.cells {
            let obstacle = cell.summary.iter().filter(|_| cell.outcome == Outcome::Unusable);
            obstacle
                .chain(&cell.notes)
                .for_each(|note| _ = prose.remark(assignments(&cell.axes), note));
        }
        prose.paragraphs((self.state != State::Finished).then_some("The matrix was not finished."));
        prose.field("Files", &self.directory);
        prose
    }
}
