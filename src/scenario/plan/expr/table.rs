//! Tables of numbers, which an expression looks up as in `rows(i)(rank)`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::EvalError;

pub type Tables = BTreeMap<String, Table>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Table {
    pub shape: Vec<usize>,
    /// With the last index changing fastest.
    pub values: Vec<i64>,
}

impl Table {
    pub fn get(
        &self,
        indices: impl Iterator<Item = Result<i64, EvalError>>,
    ) -> Result<i64, EvalError> {
        let mut at = 0;
        for (index, &length) in indices.zip(&self.shape) {
            let index = index?;
            let within = usize::try_from(index).ok().filter(|&index| index < length);
            at = at * length + within.ok_or(EvalError::OutsideTable { index, length })?;
        }
        Ok(self.values[at])
    }

    /// Its numbers in nested lists, each between these brackets.
    pub fn nested(&self, [open, close]: [char; 2]) -> String {
        let mut items: Vec<_> = self.values.iter().map(i64::to_string).collect();
        for &length in self.shape.iter().rev() {
            items = items
                .chunks(length)
                .map(|row| format!("{open}{}{close}", row.join(", ")))
                .collect();
        }
        items.concat()
    }
}
