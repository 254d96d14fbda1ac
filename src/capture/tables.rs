//! Writes numbers as an expression where a short one gives them, and else as a table.

use indexmap::IndexMap;
use itertools::Itertools;

use super::fit::{Formula, Variable, fit, fit_condition};
use super::step::Number;
use crate::scenario::plan::Table;

/// The longest expression that is easier to read than a table.
const SHORT: usize = 50;
/// The most numbers in the tables of loops, which is what a scenario has room for beside its steps.
const MAX_NUMBERS: usize = 100_000;

#[derive(Default)]
pub struct Tables {
    names: IndexMap<Table, String>,
    numbers: usize,
}

impl Tables {
    /// Takes the numbers with the last variable changing fastest, and a name for their table. `None` if there is no room.
    pub fn formula(
        &mut self,
        name: &str,
        variables: &[Variable],
        numbers: &[Number],
    ) -> Option<Formula> {
        match fit(variables, numbers) {
            Some(formula) if formula.to_string().len() <= SHORT => Some(formula),
            long => self.add(name, variables, numbers).map(Formula::Item).or(long),
        }
    }

    /// The same for ones and zeros.
    pub fn condition(&mut self, variables: &[Variable], truths: &[Number]) -> Option<String> {
        match fit_condition(variables, truths) {
            Some(words) if words.len() <= 2 * SHORT => Some(words),
            long => self.add("when", variables, truths).or(long),
        }
    }

    /// Does `work`, and forgets its tables if it fails.
    pub fn attempt<T>(&mut self, work: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let (tables, numbers) = (self.names.len(), self.numbers);
        work(self).or_else(|| {
            self.names.truncate(tables);
            self.numbers = numbers;
            None
        })
    }

    /// The name and the YAML of each.
    pub fn definitions(&self) -> impl DoubleEndedIterator<Item = (String, String)> {
        self.names.iter().map(|(table, name)| (name.clone(), table.nested(['[', ']'])))
    }

    /// Returns the expression that looks a number up.
    fn add(&mut self, name: &str, variables: &[Variable], numbers: &[Number]) -> Option<String> {
        let (mut variables, mut numbers) = (variables.to_vec(), numbers.to_vec());
        for at in (0..variables.len()).rev() {
            let inner = variables[at + 1..].iter().map(|it| it.count).product();
            if let Some(fewer) = without(&numbers, variables[at].count, inner) {
                numbers = fewer;
                variables.remove(at);
            }
        }
        let usual = numbers.iter().flatten().next().copied().unwrap_or(0);
        let table = Table {
            shape: variables.iter().map(|it| it.count).collect(),
            values: numbers.iter().map(|it| it.unwrap_or(usual)).collect(),
        };
        if !self.names.contains_key(&table) && variables.iter().any(|it| it.name != "rank") {
            self.numbers = Some(self.numbers + numbers.len()).filter(|&all| all <= MAX_NUMBERS)?;
        }
        let number = self.names.len() + 1;
        let name = self.names.entry(table).or_insert_with(|| format!("{name}{number}"));
        Some(format!("{name}{}", variables.iter().map(|it| format!("({})", it.name)).join("")))
    }
}

/// The numbers without a variable that has so many values, each for so many numbers in a row; `None` if they depend on it.
fn without(numbers: &[Number], count: usize, inner: usize) -> Option<Vec<Number>> {
    let places = numbers.chunks(count * inner).cartesian_product(0..inner);
    let shared = |(block, at): (&[Number], usize)| {
        let mut known = block[at..].iter().step_by(inner).flatten().copied();
        let first = known.next();
        known.all(|number| Some(number) == first).then_some(first)
    };
    places.map(shared).collect()
}
