//! Cuts a table down to the row that is used.

use std::collections::BTreeMap;

use super::steps;
use crate::scenario::plan::expr::Term;
use crate::scenario::tree::Node;

/// The tables whose first index is the same number in all steps, with that number.
pub fn used_rows(root: &Node) -> impl Iterator<Item = (String, i64)> + use<> {
    let mut rows = BTreeMap::new();
    if root.get("tables").is_some() {
        steps::rewrite_all(&mut root.clone(), &mut |_, expr| {
            for term in expr.terms() {
                let Term::Item(name, indices) = term else { continue };
                let row = if let Term::Number(row) = indices[0] { Some(row) } else { None };
                rows.entry(name.clone())
                    .and_modify(|same: &mut Option<_>| *same = same.filter(|_| *same == row))
                    .or_insert(row);
            }
            expr.clone()
        });
    }
    rows.into_iter().filter_map(|(name, row)| Some((name, row?)))
}

/// Takes a table's first dimension away. A table of one dimension becomes a number in the steps.
pub fn keep_row(root: &mut Node, table: &str, row: i64) {
    let Some(kept) = root.at(["tables", table, &row.to_string()]).cloned() else { return };
    let number = steps::expr(Some(&kept)).map(|expr| expr.root().clone());
    let mut shorter = |term: &Term| match term {
        Term::Item(name, indices) if name == table => {
            number.clone().or(Some(Term::Item(name.clone(), indices[1..].into())))
        }
        _ => None,
    };
    steps::rewrite_all(root, &mut |_, expr| expr.rewrite(&mut shorter));
    *root.entry("tables").entry(table) = kept;
}
