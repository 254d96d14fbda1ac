//! Expands the short form into steps: rank 0 allocates, all ranks fill, rank 0 verifies.

use super::check;
use super::problem::Problem;
use super::syntax;
use crate::plan::{Access, Communicator, Dataset, Driver, Member, Open, Scope, Step};

pub fn steps(scenario: &syntax::Scenario, scope: &Scope) -> Result<Vec<Step>, Problem> {
    let syntax::Scenario { file, datasets, allocate, fill, .. } = scenario;
    // A phase that names no driver opens the same files as the other one.
    let layout = allocate.driver.or(fill.driver).unwrap_or(Driver::Sec2);
    let create = Open {
        driver: allocate.driver.unwrap_or(layout.through(Member::Sec2)),
        communicator: Communicator::Alone,
        access: check::access(allocate.access().over(file.access()), scope)?,
    };
    let open = Open {
        driver: fill.driver.unwrap_or(layout.through(Member::Mpio)),
        communicator: Communicator::World,
        access: check::access(fill.access().over(file.access()), scope)?,
    };
    let verify = Open {
        driver: layout.through(Member::Sec2),
        communicator: Communicator::Alone,
        // Whether the file system can lock is no part of what is being tested.
        access: Access { file_locking: create.access.file_locking, ..Access::default() },
    };
    // Settings that both phases override are checked too.
    check::access(file.access(), scope)?;

    let mut allocation = vec![Step::CreateFile(create)];
    allocation.extend(for_each(datasets, |dataset| {
        vec![Step::CreateDataset(dataset), Step::CloseDataset]
    }));
    allocation.push(Step::CloseFile);

    let transfer = fill.transfer.unwrap_or_default();
    let mut steps =
        vec![Step::On { rank: 0, steps: allocation }, Step::Barrier, Step::OpenFile(open)];
    steps.extend(for_each(datasets, |dataset| {
        let open = Step::OpenDataset(dataset.path.clone());
        vec![open, Step::WriteBlock { dataset, transfer }, Step::CloseDataset]
    }));
    steps.extend([Step::CloseFile, Step::Barrier]);
    steps.push(Step::On { rank: 0, steps: vec![Step::Verify(verify)] });
    Ok(steps)
}

/// The steps that `body` gives for each entry, in a loop where the entry has a count.
fn for_each(entries: &[syntax::Dataset], body: impl Fn(Dataset) -> Vec<Step>) -> Vec<Step> {
    let exprs = |numbers: &[syntax::Number]| numbers.iter().map(|n| n.value.clone()).collect();
    let expand = |entry: &syntax::Dataset| {
        let steps = body(Dataset {
            path: entry.path.value.clone(),
            element: entry.element,
            shape: exprs(&entry.shape),
            chunk: entry.chunk.as_ref().map(|chunk| exprs(chunk)),
        });
        match &entry.count {
            Some(count) => {
                vec![Step::For { variable: check::INDEX.into(), count: count.value.clone(), steps }]
            }
            None => steps,
        }
    };
    entries.iter().flat_map(expand).collect()
}
