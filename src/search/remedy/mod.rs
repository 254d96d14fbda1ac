//! The changes that `fix` may try, what each is for, and how to make it in a real program. Pure.
//!
//! To add one, add a row in `settings.rs` or `environment.rs`.

mod environment;
mod kept_knobs;
mod settings;
mod steps;
#[cfg(test)]
mod tests;

use std::path::Path;

use crate::scenario::Scenario;
use crate::scenario::edit::{Edit, Editable};
use crate::scenario::plan::Mpi;
use crate::search::fix::Lever;
use crate::system::stack::Family;
pub use environment::hint_files;
pub use kept_knobs::Keep;

pub struct Change {
    pub lever: Lever,
    /// Such as `libver = earliest`.
    pub label: String,
    /// What to do in a real program.
    pub advice: Vec<String>,
    pub caveat: Option<&'static str>,
    how: How,
}

impl Change {
    pub fn repairs_steps(&self) -> bool {
        matches!(self.how, How::Steps(_))
    }

    pub fn needs_code(&self) -> bool {
        !matches!(self.how, How::Variables(_))
    }
}

type FromEditable<T> = Box<dyn Fn(&Editable) -> T>;

enum How {
    /// The scenario with its steps rewritten.
    Steps(FromEditable<Option<Editable>>),
    /// None, where the setting is made already or has nothing to act on.
    Settings(FromEditable<Vec<Edit>>),
    Variables(Vec<(&'static str, String)>),
}

/// What there is to change.
pub struct Changeable<'a> {
    /// `None` for a program.
    pub editable: Option<&'a Editable>,
    pub family: &'static Family,
    /// The value that the ranks have for a variable.
    pub variable: &'a dyn Fn(&str) -> Option<String>,
    /// Where a program's [`hint_files`] are.
    pub hints: &'a Path,
    pub should_stop: &'a dyn Fn() -> bool,
}

/// The changes that apply, in the order in which they are made. That is also the order of preference.
pub fn changes(changeable: &Changeable) -> Vec<Change> {
    let own = changeable.editable.into_iter().flat_map(|editable| {
        steps::changes(editable, changeable.should_stop)
            .into_iter()
            .chain(settings::changes(editable))
    });
    own.chain(environment::changes(changeable)).collect()
}

/// A subject with some changes made.
#[derive(Clone)]
pub struct Variant {
    pub editable: Option<Editable>,
    pub edits: Vec<Edit>,
}

impl Variant {
    /// The subject with these changes; `None` if one does nothing there, or the result is invalid.
    pub fn of(original: Option<&Editable>, changes: &[&Change]) -> Option<Self> {
        let mut variant = Self { editable: original.cloned(), edits: Vec::new() };
        for change in changes {
            let edits = match (&change.how, &variant.editable) {
                (How::Steps(rewrite), Some(editable)) => {
                    variant.editable = Some(rewrite(editable)?);
                    variant.edits.push(Edit::new(steps::KEY, &change.label));
                    continue;
                }
                (How::Settings(edits), Some(editable)) => edits(editable),
                (How::Variables(all), _) => all
                    .iter()
                    .map(|(name, value)| Edit::new(format!("env.{name}"), value))
                    .collect(),
                (_, None) => return None,
            };
            edits.first()?;
            variant.editable =
                variant.editable.map(|editable| editable.edited(&edits)).transpose().ok()?;
            variant.edits.extend(edits);
        }
        Some(variant)
    }

    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        let variable =
            |edit: &Edit| Some((edit.path.strip_prefix("env.")?.into(), edit.value.clone()));
        self.edits.iter().filter_map(variable)
    }
}

/// What is unsafe in a scenario, however well it runs.
pub fn unsupported(scenario: &Scenario) -> Vec<String> {
    let mut drivers = scenario.plan.hdf5_calls().filter_map(|call| Some(call.opening?.open.driver));
    let hides_mpi = drivers.any(|driver| driver.is_split() && driver.uses_mpi());
    let split = "nothing in HDF5's documentation forbids MPI-IO members in a split file, but its split driver hides MPI, so each rank acts as the file's only writer";
    let warnings = scenario.warnings.iter().map(|warning| warning.message.clone());
    hides_mpi.then(|| split.to_owned()).into_iter().chain(warnings).collect()
}

/// Whether the scenario checks all the data that it moves.
pub fn checks_data(scenario: &Scenario) -> bool {
    let plan = &scenario.plan;
    plan.hdf5_calls().filter_map(|call| call.io).all(|io| io.verify)
        && plan.mpi_steps().all(Mpi::verifies)
}
