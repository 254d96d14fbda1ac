//! Chooses which of a plan's audits are made at the end.

use foldhash::{HashMap, HashSet};

use crate::scenario::place::Place;
use crate::scenario::plan::{Action, Audit, Plan, Steps, actions, mirror};

/// The audits that lowering has derived: one for each step that puts something in a file.
pub struct Audits<'a> {
    all: &'a Steps<Audit>,
    by_action: HashMap<*const Action, &'a Audit>,
}

impl<'a> Audits<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let steps = actions(&plan.steps);
        let by_action = actions(&plan.audits)
            .into_iter()
            .map(|audit| (std::ptr::from_ref(steps[audit.action].value), audit.value))
            .collect();
        Self { all: &plan.audits, by_action }
    }

    /// The audit of one of the plan's actions.
    pub fn of(&self, action: &Action) -> Option<&'a Audit> {
        self.by_action.get(&std::ptr::from_ref(action)).copied()
    }

    /// The audits to make. Reading an object back shows that it is there, so only the objects of the
    /// steps in `unwritten` are looked for.
    pub fn finish(self, unwritten: &HashSet<Place>) -> Steps<Audit> {
        mirror(self.all, &mut |audit| {
            (audit.data.is_some() || unwritten.contains(&audit.place()))
                .then(|| audit.value.clone())
        })
    }
}
