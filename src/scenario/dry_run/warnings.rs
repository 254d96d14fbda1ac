//! Collects the warnings about steps that can run, and are likely to go wrong.

use std::collections::BTreeMap;

use super::files::File;
use super::model::Visit;
use crate::evidence::mistake::Rule;
use crate::scenario::location::Located;
use crate::scenario::plan::{Action, Communicator, Driver, Io, Kind, Open, Transfer};
use crate::scenario::problem::Problem;

/// The first warning of each kind, since a loop would repeat it. A kind is known by its help.
#[derive(Default)]
pub struct Warnings(BTreeMap<&'static str, Problem>);

impl Warnings {
    pub fn add(
        &mut self,
        action: &Located<&Action>,
        help: &'static str,
        message: impl FnOnce() -> String,
    ) {
        self.0.entry(help).or_insert_with(|| action.problem(message()).help(help));
    }

    /// Adds a warning that a rule is broken, with that rule's own correction.
    pub fn add_mistake(
        &mut self,
        action: &Located<&Action>,
        rule: Rule,
        message: impl FnOnce() -> String,
    ) {
        let [_, correction] = rule.advice();
        self.0
            .entry(correction)
            .or_insert_with(|| action.problem(message()).help(correction).breaking(rule));
    }

    pub fn into_problems(self) -> impl Iterator<Item = Problem> {
        self.0.into_values()
    }

    /// Warns that the visit opens something which isn't there.
    pub fn add_absence(&mut self, visit: &Visit) {
        let (kind, name) = (visit.call.object.kind, visit.values.address.label());
        let how = if kind == Kind::File { " for this driver" } else { "" };
        self.add(visit.action, "the call will fail", || {
            format!("no earlier step creates the {kind} `{name}`{how}")
        });
    }

    /// Warns if the visit's ranks, which close `file`, still have something open in it.
    pub fn check_close(&mut self, visit: &Visit, file: &File) {
        let help = "through MPI-IO, H5Fclose fails then; close the objects first";
        if !self.0.contains_key(help)
            && let Some((kind, path, ranks)) = file.open_object(visit.ranks)
        {
            self.add(visit.action, help, || {
                format!("the {kind} `{path}` is still open on {ranks} when its file is closed")
            });
        }
    }

    /// Warns of a write or a read that HDF5 refuses through the file's driver.
    pub fn check_transfer(
        &mut self,
        visit: &Visit,
        io: Io,
        open: &Open,
        is_filtered: bool,
        world: u32,
    ) {
        let writes = io.is_write && visit.call.object.kind == Kind::Dataset;
        let is_alone = open.communicator == Communicator::Alone || world == 1;
        let (what, help) = match (open.driver, io.transfer) {
            (Driver::Split(_), Transfer::Collective) => (
                "collective transfer through a split file",
                "the split driver hides MPI-IO from HDF5; use independent transfer, or the mpio driver",
            ),
            (Driver::Sec2, Transfer::Collective) => {
                ("collective transfer through sec2", "use independent transfer, or the mpio driver")
            }
            (Driver::Mpio, _) if writes && io.data.element.is_variable() => (
                "writing strings of variable length through MPI-IO",
                "use a fixed length, such as str16",
            ),
            (Driver::Mpio, Transfer::Independent)
                if writes && is_filtered && !is_alone && !io.is_queued =>
            {
                (
                    "an independent write to a compressed dataset through MPI-IO",
                    "use collective transfer",
                )
            }
            _ => return,
        };
        self.add(visit.action, help, || format!("HDF5 refuses {what}"));
    }
}
