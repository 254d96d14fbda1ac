//! Lists of steps, whatever their actions are.

use serde::{Deserialize, Serialize};

use super::Number;
use crate::scenario::location::Located;

pub type Steps<A> = Vec<Located<Step<A>>>;

/// A condition, a loop, a named value, or one action.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step<A> {
    If {
        condition: Number,
        then: Steps<A>,
        otherwise: Steps<A>,
    },
    /// Steps taken with `variable` at 0, 1, ... `count` - 1.
    For {
        variable: String,
        count: Number,
        steps: Steps<A>,
    },
    /// Names a value, for the rest of the list.
    Let {
        variable: String,
        value: Number,
    },
    Do(A),
}

/// Every action in `steps`, once each, in the order of writing.
pub fn actions<A>(steps: &Steps<A>) -> Vec<Located<&A>> {
    let mut found = Vec::new();
    for step in steps {
        match &step.value {
            Step::If { then, otherwise, .. } => {
                found.extend([then, otherwise].into_iter().flat_map(actions))
            }
            Step::For { steps, .. } => found.extend(actions(steps)),
            Step::Let { .. } => {}
            Step::Do(action) => found.push(step.with(action)),
        }
    }
    found
}

/// What `image` makes of each action, in the order of writing, inside the same loops and conditions.
/// Those that are left empty go too.
pub fn mirror<A, B>(steps: &Steps<A>, image: &mut dyn FnMut(Located<&A>) -> Option<B>) -> Steps<B> {
    let mut mirrored = Steps::new();
    for step in steps {
        let kept = match &step.value {
            Step::If { condition, then, otherwise } => {
                let (then, otherwise) = (mirror(then, image), mirror(otherwise, image));
                (then.len() + otherwise.len() > 0).then(|| Step::If {
                    condition: condition.clone(),
                    then,
                    otherwise,
                })
            }
            Step::For { variable, count, steps } => Some(mirror(steps, image))
                .filter(|steps| !steps.is_empty())
                .map(|steps| Step::For { variable: variable.clone(), count: count.clone(), steps }),
            Step::Let { variable, value } => {
                Some(Step::Let { variable: variable.clone(), value: value.clone() })
            }
            Step::Do(action) => image(step.with(action)).map(Step::Do),
        };
        mirrored.extend(kept.map(|kept| step.with(kept)));
    }
    while mirrored.pop_if(|last| matches!(last.value, Step::Let { .. })).is_some() {}
    mirrored
}
