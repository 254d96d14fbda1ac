//! What a scenario gets done, whatever the order and the settings. A fix may not pass by doing less.

use std::hash::{BuildHasher, Hash};

use foldhash::HashMap;
use foldhash::quality::FixedState;

use crate::plan::{Action, Kind, Plan};

/// How often each deed is done, by its hash.
pub struct Work(HashMap<u64, u64>);

impl Work {
    pub fn of(plan: &Plan) -> Self {
        fn hash(deed: impl Hash) -> u64 {
            FixedState::default().hash_one(deed)
        }
        let mut deeds = HashMap::default();
        for rank in 0..plan.ranks {
            let walked = plan.walk(&plan.steps, rank, &mut |action, scope| {
                let Some(object) = action.object() else { return Ok(()) };
                let deed = (std::mem::discriminant(action), object.address(scope)?);
                match action {
                    // Each rank must still move its own data. Metadata is the same whoever makes it.
                    Action::Write { data, verify, .. } | Action::Read { data, verify, .. }
                        if object.kind == Kind::Dataset =>
                    {
                        let region = data.selection.region(scope)?;
                        if !region.is_empty() {
                            *deeds.entry(hash((deed, rank, region, verify))).or_default() += 1;
                        }
                    }
                    _ => _ = deeds.insert(hash(deed), 1),
                }
                Ok(())
            });
            walked.expect("the plan has been surveyed");
        }
        Self(deeds)
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.0.iter().all(|(deed, times)| self.0.get(deed) >= Some(times))
    }
}
