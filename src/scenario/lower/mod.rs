//! From steps as they are written to a plan's, in which nothing is left to a default.

mod actions;
mod context;
mod datasets;
mod index;
mod links;
mod mpi;
mod objects;

use indexmap::IndexSet;

use super::datatypes::Datatypes;
use super::decode::{Pairs, WordOr};
use super::problem::Problem;
use super::syntax::{self, Word, steps};
use super::values;
use crate::scenario::location::Located;
use crate::scenario::plan::expr::{RANK, Term};
use crate::scenario::plan::{
    Action, Audit, Division, Expr, Number, Scope, Step, Steps, Tables, mirror,
};
use context::Context;

/// What a scenario defines for its steps to use.
#[derive(Default)]
pub struct Definitions {
    pub communicators: Pairs<WordOr<Number, syntax::mpi::Division>>,
    pub types: Pairs<syntax::mpi::Datatype>,
    pub datatypes: Datatypes,
    pub tables: Tables,
    pub file: syntax::File,
}

/// The parts of a plan that come from the steps.
pub struct Lowered {
    pub communicators: Vec<(String, Division)>,
    pub steps: Steps<Action>,
    pub audits: Steps<Audit>,
    /// The first use of a name that has no value there. A rank that gets to it says more.
    pub unknown_name: Option<Problem>,
}

struct Lowering<'a> {
    /// `ranks` and the params, which are all that an access setting may use.
    constants: &'a Scope<'a>,
    definitions: &'a Definitions,
    communicators: Vec<(String, Division)>,
    mpi: mpi::Names,
    /// The names that have a value here.
    names: IndexSet<&'a str>,
    unknown_name: Option<Problem>,
    context: Context,
    /// For each action so far, what it puts in a file for good.
    audits: Vec<Option<Audit>>,
}

pub fn lower<'a>(
    steps: &'a steps::Steps,
    definitions: &'a Definitions,
    constants: &'a Scope<'a>,
) -> Result<Lowered, Problem> {
    let mut lowering = Lowering {
        constants,
        definitions,
        communicators: Vec::new(),
        mpi: mpi::Names::new(&definitions.types, constants)?,
        names: [RANK].into_iter().chain(constants.names()).collect(),
        unknown_name: None,
        context: Context::default(),
        audits: Vec::new(),
    };
    for (name, division) in &definitions.communicators.0 {
        values::name(name, "a communicator", &["world", "self"])?;
        let division = match division {
            WordOr::Word(colour) => Division::Colour(lowering.number(colour)),
            WordOr::Long(division) => lowering.division(division)?,
        };
        lowering.communicators.push((name.value.clone(), division));
    }
    let steps = lowering.steps(steps)?;
    let Lowering { communicators, audits, unknown_name, .. } = lowering;
    let mut audits = audits.into_iter();
    let audits = mirror(&steps, &mut |_| audits.next().flatten());
    Ok(Lowered { communicators, steps, audits, unknown_name })
}

impl<'a> Lowering<'a> {
    fn steps(&mut self, written: &'a steps::Steps) -> Result<Steps<Action>, Problem> {
        let (outer, mut steps) = (self.names.len(), Vec::new());
        for step in written {
            match &step.value {
                steps::Step::If(steps::If { condition, then, otherwise }) => {
                    let (condition, fixed) =
                        (self.number(condition), condition.eval(self.constants).ok());
                    let then = self.block(then, fixed == Some(0))?;
                    let otherwise = otherwise
                        .as_ref()
                        .map(|steps| self.block(steps, fixed.is_some_and(|value| value != 0)))
                        .transpose()?;
                    steps.push(step.with(Step::If {
                        condition,
                        then,
                        otherwise: otherwise.unwrap_or_default(),
                    }));
                }
                steps::Step::For(steps::For { variable, count, steps: body }) => {
                    let (count, variable) = (self.number(count), self.declare(variable)?);
                    let body =
                        self.block(body, count.eval(self.constants).is_ok_and(|count| count <= 0))?;
                    steps.push(step.with(Step::For { variable, count, steps: body }));
                    self.names.pop();
                }
                steps::Step::Let(steps::Let { values }) => {
                    for (variable, value) in &values.0 {
                        let (value, variable) = (self.number(value), self.declare(variable)?);
                        steps.push(step.with(Step::Let { variable, value }));
                    }
                }
                steps::Step::Action(action) => {
                    let action =
                        self.action(action, step.place()).map_err(|p| p.at(step.place()))?;
                    let audit = action.hdf5_call().and_then(|call| {
                        self.context.note(&call);
                        self.context.audit(&call, self.audits.len())
                    });
                    self.audits.push(audit);
                    steps.push(step.with(Step::Do(action)));
                }
            }
        }
        self.names.truncate(outer);
        Ok(steps)
    }

    fn block(
        &mut self,
        written: &'a steps::Steps,
        is_ruled_out: bool,
    ) -> Result<Steps<Action>, Problem> {
        let outer = self.context.is_ruled_out;
        self.context.is_ruled_out |= is_ruled_out;
        self.steps(written).inspect(|_| self.context.is_ruled_out = outer)
    }

    fn declare(&mut self, variable: &'a Word) -> Result<String, Problem> {
        if self.names.contains(variable.as_str()) {
            return Err(
                variable.problem(format!("`{variable}` has a value already; choose another name"))
            );
        }
        values::name(variable, "a variable", &[])?;
        self.names.insert(variable);
        Ok(variable.value.clone())
    }

    /// The first name in `exprs` that has no value here.
    fn first_unknown_name<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Option<&'e str> {
        exprs.into_iter().find_map(|expr| expr.find_name(&|name| !self.names.contains(name)))
    }

    fn check_names<'e, T>(&mut self, at: &Located<T>, exprs: impl IntoIterator<Item = &'e Expr>) {
        let tables = Scope::with_tables(&self.definitions.tables);
        let problem = |term: &Term| match term {
            Term::Name(name) if !self.names.contains(name.as_str()) => {
                Some(Problem::unknown("name", name, self.names.iter().copied()).at(at.place()))
            }
            Term::Item(name, indices) => {
                tables.table(name, indices.len()).err().map(|error| at.problem(error))
            }
            _ => None,
        };
        self.unknown_name = self
            .unknown_name
            .take()
            .or_else(|| exprs.into_iter().flat_map(Expr::terms).find_map(problem));
    }

    fn number(&mut self, number: &Number) -> Number {
        self.check_names(number, [&number.value]);
        number.clone()
    }

    fn numbers(&mut self, numbers: &Located<Vec<Number>>) -> Located<Vec<Number>> {
        numbers.with(numbers.iter().map(|number| self.number(number)).collect())
    }
}
