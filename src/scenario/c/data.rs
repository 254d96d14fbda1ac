//! Prints the datatypes and the selections of transfers.

use super::expr::Printer;
use super::function::Function;
use super::types;
use crate::scenario::plan::{Data, Hyperslab, Selection, Type};
use crate::util::text;

impl Function<'_, '_> {
    pub fn datatype(&mut self, datatype: &Type) -> String {
        self.shared.types.add(datatype);
        types::id(datatype)
    }

    /// The datatype in memory and the selection, as arguments of a helper.
    pub fn data(&mut self, data: &Data) -> String {
        let (exprs, dimensions) = (&self.shared.exprs, data.selection.dimensions());
        let slab = |dimensions, fields| format!("(slab){{.dims = {dimensions}{fields}}}");
        let (helper, mut selection) = match &data.selection {
            Selection::Block(shape) => (
                Some("block"),
                format!(
                    "block({}, rank)",
                    slab(dimensions, self.whole(&exprs.list(shape), dimensions))
                ),
            ),
            Selection::All(shape) => {
                (None, slab(dimensions, self.whole(&exprs.list(shape), dimensions)))
            }
            Selection::Nothing { .. } => {
                (None, slab(dimensions.max(1), self.whole("{0}", dimensions.max(1))))
            }
            Selection::Slab(own) => (None, slab(dimensions, self.fields(own))),
            Selection::Union(all) => {
                let parts = text::join(all.iter().map(|part| with_blocks(part, exprs)), ", ");
                (
                    Some("joined"),
                    format!("joined({dimensions}, {}, (hyperslab[]){{{parts}}})", all.len()),
                )
            }
            Selection::Points(all) => (
                Some("points"),
                format!(
                    "points({dimensions}, {}, (hsize_t[]){})",
                    all.len(),
                    exprs.list(&all.concat())
                ),
            ),
        };
        if let Some(space) = &data.memory_space {
            let fields =
                format!(", .shape = {}{}", exprs.list(&space.shape), self.fields(&space.part));
            selection = format!("from_memory({selection}, &{})", slab(space.shape.len(), fields));
            self.shared.helpers.insert("from_memory");
        }
        self.shared.helpers.extend(helper);
        self.shared.values.insert(data.in_memory().clone());
        format!("{}, {selection}", self.datatype(data.in_memory()))
    }

    /// The fields of a slab that starts at the origin.
    fn whole(&self, count: &str, dimensions: usize) -> String {
        match (dimensions, self.shared.is_strided) {
            (0, _) => String::new(),
            (_, false) => format!(", .count = {count}"),
            (_, true) => format!(", .count = {count}, .stride = {}", ones(dimensions)),
        }
    }

    fn fields(&self, Hyperslab { start, count, stride, .. }: &Hyperslab) -> String {
        let exprs = &self.shared.exprs;
        let rest = match stride {
            _ if count.is_empty() => return String::new(),
            Some(stride) => {
                format!(", .count = {}, .stride = {}", exprs.list(count), exprs.list(stride))
            }
            None => self.whole(&exprs.list(count), count.len()),
        };
        format!(", .start = {}{rest}", exprs.list(start))
    }
}

fn with_blocks(Hyperslab { start, count, stride, block }: &Hyperslab, exprs: &Printer) -> String {
    let [stride, block] = [stride, block]
        .map(|list| list.as_ref().map_or(ones(count.len()), |list| exprs.list(list)));
    format!(
        "{{.start = {}, .count = {}, .stride = {stride}, .block = {block}}}",
        exprs.list(start),
        exprs.list(count)
    )
}

fn ones(dimensions: usize) -> String {
    format!("{{{}}}", vec!["1"; dimensions].join(", "))
}
