//! Unrolls a plan for one rank.

use super::{Dataset, Element, EvalError, Expr, Open, Plan, Region, Scope, Step, Transfer};

/// A [`Step`] with its expressions evaluated.
#[derive(Clone, Debug, PartialEq)]
pub enum Op<'a> {
    CreateFile(&'a Open),
    OpenFile(&'a Open),
    CloseFile,
    CreateDataset(Array),
    OpenDataset(String),
    Write { array: Array, region: Region, transfer: Transfer },
    CloseDataset,
    Barrier,
    Verify(&'a Open),
}

/// A [`Dataset`] with its expressions evaluated.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    pub path: String,
    pub element: Element,
    pub shape: Vec<u64>,
    pub chunk: Option<Vec<u64>>,
}

impl Dataset {
    fn eval(&self, scope: &Scope) -> Result<Array, EvalError> {
        let sizes = |exprs: &[Expr]| exprs.iter().map(|expr| expr.size(scope)).collect();
        Ok(Array {
            path: self.path.render(scope)?,
            element: self.element,
            shape: sizes(&self.shape)?,
            chunk: self.chunk.as_deref().map(sizes).transpose()?,
        })
    }
}

impl Plan {
    /// Calls `visit` with each thing that `rank` does, in order.
    pub fn walk<'a>(&'a self, rank: u32, visit: &mut dyn FnMut(Op<'a>)) -> Result<(), EvalError> {
        let mut scope = Scope::default();
        scope.push("ranks", self.ranks.into());
        for (name, &value) in &self.params {
            scope.push(name, value);
        }
        Walk { rank, ranks: self.ranks, scope, visit }.steps(&self.steps)
    }
}

struct Walk<'a, 'v> {
    rank: u32,
    ranks: u32,
    scope: Scope<'a>,
    visit: &'v mut dyn FnMut(Op<'a>),
}

impl<'a> Walk<'a, '_> {
    fn steps(&mut self, steps: &'a [Step]) -> Result<(), EvalError> {
        steps.iter().try_for_each(|step| self.step(step))
    }

    fn step(&mut self, step: &'a Step) -> Result<(), EvalError> {
        let op = match step {
            Step::On { rank, steps } if *rank == self.rank => return self.steps(steps),
            Step::On { .. } => return Ok(()),
            Step::For { variable, count, steps } => {
                for value in 0..count.eval(&self.scope)? {
                    self.scope.push(variable, value);
                    self.steps(steps)?;
                    self.scope.pop();
                }
                return Ok(());
            }
            Step::CreateFile(open) => Op::CreateFile(open),
            Step::OpenFile(open) => Op::OpenFile(open),
            Step::CloseFile => Op::CloseFile,
            Step::CreateDataset(dataset) => Op::CreateDataset(dataset.eval(&self.scope)?),
            Step::OpenDataset(path) => Op::OpenDataset(path.render(&self.scope)?),
            Step::WriteBlock { dataset, transfer } => {
                let array = dataset.eval(&self.scope)?;
                let region = Region::block(&array.shape, self.rank, self.ranks);
                Op::Write { array, region, transfer: *transfer }
            }
            Step::CloseDataset => Op::CloseDataset,
            Step::Barrier => Op::Barrier,
            Step::Verify(open) => Op::Verify(open),
        };
        (self.visit)(op);
        Ok(())
    }
}
