//! `--keep KNOB`

use std::collections::BTreeSet;

use std::path::Path;

use super::environment::HINTS_VARIABLE;
use super::{Change, Variant, environment, settings};
use crate::scenario::edit::Editable;
use crate::util::text;

const REPAIRS: &str = "repairs";
/// Parts of a scenario that hold knobs, and knobs that no change turns.
const OTHERS: [&str; 10] = [
    REPAIRS,
    "steps",
    "env",
    "file",
    "allocate",
    "fill",
    "datasets",
    "ranks",
    "alignment",
    "fill_time",
];

/// The keys that are not to be changed. Of a dotted path only the last key counts, since a setting
/// under `file` reaches into every step.
pub struct Keep {
    /// Each with the values that it has in the scenario.
    keys: Vec<(String, Option<BTreeSet<String>>)>,
}

impl Keep {
    pub fn new(paths: &[String], editable: Option<&Editable>) -> Result<Self, String> {
        let knobs = || settings::KNOBS.into_iter().chain(environment::knobs()).chain(OTHERS);
        let key = |path: &String| {
            let key =
                path.rsplit('.').find(|key| key.parse::<usize>().is_err()).unwrap_or(path).trim();
            let is_variable = key.starts_with(char::is_uppercase) && key.contains('_');
            let is_there = |editable: &Editable| {
                editable.has(path) || editable.scenario.plan.params.contains_key(key)
            };
            if is_variable
                || editable.is_some_and(is_there)
                || knobs().any(|knob| knob.eq_ignore_ascii_case(key))
            {
                return Ok((key.to_owned(), editable.map(|editable| editable.values_of(key))));
            }
            let nearest = text::nearest(key, knobs()).unwrap_or_default();
            Err(format!("--keep {path}: there is no such knob; the nearest is `{nearest}`"))
        };
        paths.iter().map(key).collect::<Result<_, _>>().map(|keys| Self { keys })
    }

    pub fn allows(&self, changes: &[&Change], variant: &Variant) -> bool {
        let repairs = changes.iter().any(|change| change.repairs_steps());
        let knobs =
            changes.iter().map(|change| change.lever.knob).chain(repairs.then_some(REPAIRS));
        // A program gets every hint through one variable, whose value is the hint's own file.
        let files =
            variant.variables().filter(|(name, _)| name == HINTS_VARIABLE).collect::<Vec<_>>();
        let hints = files.iter().filter_map(|(_, file)| Path::new(file).file_stem()?.to_str());
        let touched =
            knobs.chain(hints).chain(variant.edits.iter().flat_map(|edit| edit.path.split('.')));
        // A repair rewrites whole steps, and an edit replaces all that was below its key.
        self.keys.iter().all(|(kept, values)| {
            !touched.clone().any(|key| kept.eq_ignore_ascii_case(key))
                && *values == variant.editable.as_ref().map(|editable| editable.values_of(kept))
        })
    }
}
