//! The names that an expression may use.

use std::cell::Cell;

use foldhash::HashMap;

use super::{EvalError, Table, Tables};

pub const RANK: &str = "rank";
pub const RANKS: &str = "ranks";

#[derive(Clone, Debug, Default)]
pub struct Scope<'a> {
    bindings: Vec<Binding<'a>>,
    /// The depth of each name's innermost binding.
    depths: HashMap<&'a str, usize>,
    has_read_own: Cell<bool>,
    tables: Option<&'a Tables>,
}

#[derive(Clone, Debug)]
struct Binding<'a> {
    name: &'a str,
    value: Value,
    /// The depth of an outer binding of the same name.
    hides: Option<usize>,
}

#[derive(Clone, Debug)]
enum Value {
    Shared(i64),
    /// The current rank's value; other ranks have another.
    Own(i64),
    ByRank(Vec<i64>),
}

impl<'a> Scope<'a> {
    pub fn with_tables(tables: &'a Tables) -> Self {
        Self { tables: Some(tables), ..Self::default() }
    }

    pub fn table(&self, name: &str, dimensions: usize) -> Result<&'a Table, EvalError> {
        let table =
            self.tables.and_then(|all| all.get(name)).filter(|it| it.shape.len() == dimensions);
        table.ok_or_else(|| EvalError::UnknownTable(name.into(), dimensions))
    }

    fn bind(&mut self, name: &'a str, value: Value) {
        let hides = self.depths.insert(name, self.bindings.len());
        self.bindings.push(Binding { name, value, hides });
    }

    pub fn push(&mut self, name: &'a str, value: i64) {
        self.bind(name, Value::Shared(value));
    }

    /// Adds a name for which each rank has its own value.
    pub fn push_own(&mut self, name: &'a str, value: i64) {
        self.bind(name, Value::Own(value));
    }

    /// Adds a name with the values of all ranks, from which the name `rank` chooses.
    pub fn push_by_rank(&mut self, name: &'a str, values: Vec<i64>) {
        self.bind(name, Value::ByRank(values));
    }

    pub fn depth(&self) -> usize {
        self.bindings.len()
    }

    /// Changes the name that was added at this depth.
    pub fn set(&mut self, depth: usize, value: i64) {
        let old = &mut self.bindings[depth].value;
        *old =
            if matches!(old, Value::Shared(_)) { Value::Shared(value) } else { Value::Own(value) };
    }

    pub fn truncate(&mut self, depth: usize) {
        for Binding { name, hides, .. } in self.bindings.drain(depth.min(self.depth())..).rev() {
            match hides {
                Some(outer) => self.depths.insert(name, outer),
                None => self.depths.remove(name),
            };
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        self.bindings.iter().map(|binding| binding.name)
    }

    pub fn get(&self, name: &str) -> Option<i64> {
        match &self.bindings[*self.depths.get(name)?].value {
            Value::Shared(value) => Some(*value),
            Value::Own(value) => {
                self.has_read_own.set(true);
                Some(*value)
            }
            Value::ByRank(values) => values.get(usize::try_from(self.get(RANK)?).ok()?).copied(),
        }
    }

    /// Whether a value of the rank's own has been read since this was last asked. If not, what was
    /// computed holds for every rank.
    pub fn take_has_read_own(&self) -> bool {
        self.has_read_own.take()
    }
}
