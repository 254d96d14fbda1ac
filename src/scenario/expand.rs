//! Expands the short form into steps: rank 0 allocates, and then all ranks fill.

use super::decode::Brief;
use super::problem::Problem;
use super::syntax::settings::{File, Move, OpenPath, Path};
use super::syntax::steps::{Action, Barrier, For, If, Step, Steps};
use super::syntax::{self, Allocate, CreateDataset, CreateFile, Datasets, Fill, OpenFile};
use super::values::INDEX;
use crate::scenario::location::{Located, Place};
use crate::scenario::plan::{AllocTime, Driver, Member, Scope};

const MAX_DATASETS: u64 = 10_000_000;

/// The short form's keys.
pub struct Short {
    pub datasets: Located<Vec<Datasets>>,
    pub allocate: Located<Allocate>,
    pub fill: Located<Fill>,
}

pub fn steps(short: &Short, constants: &Scope) -> Result<Steps, Problem> {
    let Short { datasets, allocate, fill } = short;
    let mut room = MAX_DATASETS;
    for count in datasets.iter().filter_map(|entry| entry.count.as_ref()) {
        room -= super::values::within(0..=room, "the count", count, constants)?;
    }
    // A phase that names no driver opens the same files as the other one.
    let layout = allocate.driver.or(fill.driver).unwrap_or(Driver::Sec2);
    let mut create = CreateFile::new(Default::default(), allocate.settings());
    create.driver = Some(allocate.driver.unwrap_or(layout.through(Member::Sec2)));
    create.communicator = Some(allocate.with("self".into()));
    let open = OpenFile::new((None, fill.driver, None, None, None), fill.settings());
    let close_file = || Action::CloseFile(Brief(File::default()));
    let close_dataset = || Action::CloseDataset(Brief(Path::default()));

    let mut allocation = vec![step(allocate.place(), Action::CreateFile(Brief(create)))];
    allocation.extend(for_each(datasets, |entry| {
        let mut creation = entry.settings();
        creation.alloc_time.get_or_insert(AllocTime::Early);
        let own = (entry.path.clone(), None, entry.element.clone(), None, entry.shape.clone());
        [Action::CreateDataset(CreateDataset::new(own, creation)), close_dataset()]
    }));
    allocation.push(step(allocate.place(), close_file()));

    let condition = allocate.with("rank == 0".parse().expect("this is an expression"));
    let mut steps = vec![
        allocate.with(Step::If(If { condition, then: allocation, otherwise: None })),
        step(fill.place(), Action::Barrier(Brief(Barrier::default()))),
        step(fill.place(), Action::OpenFile(Brief(open))),
    ];
    steps.extend(for_each(datasets, |entry| {
        let open = OpenPath { path: Some(entry.path.clone()), ..OpenPath::default() };
        let write = Move { transfer: fill.transfer, ..Move::default() };
        [Action::OpenDataset(Brief(open)), Action::Write(Brief(write)), close_dataset()]
    }));
    steps.push(step(fill.place(), close_file()));
    Ok(steps)
}

fn step(place: Place, action: Action) -> Located<Step> {
    place.with(Step::Action(action.into()))
}

/// The actions that `body` gives for each entry, in a loop where the entry has a count.
fn for_each<const N: usize>(
    entries: &[Datasets],
    body: impl Fn(&Datasets) -> [Action; N],
) -> Steps {
    let expand = |entry: &syntax::Datasets| {
        let steps = body(entry).map(|action| step(entry.path.place(), action)).into();
        match entry.count.clone() {
            Some(count) => vec![entry.path.with(Step::For(For {
                variable: count.with(INDEX.into()),
                count,
                steps,
            }))],
            None => steps,
        }
    };
    entries.iter().flat_map(expand).collect()
}
