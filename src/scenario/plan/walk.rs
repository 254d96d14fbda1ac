//! Goes through a plan for one rank.

use super::expr::{RANK, RANKS};
use super::{Evaluated, Plan, Scope, Step, Steps};

type Visitor<'a, 'v, A> = &'v mut dyn FnMut(&'a A, &Scope) -> Evaluated<()>;

impl Plan {
    /// What every step of `rank` can use. `rank` itself is at depth 0.
    pub fn scope(&self, rank: u32) -> Scope<'_> {
        let mut scope = Scope::with_tables(&self.tables);
        scope.push_own(RANK, rank.into());
        scope.push(RANKS, self.ranks.into());
        self.params.iter().for_each(|(name, &value)| scope.push(name, value));
        scope
    }

    /// Calls `visit` with each of these steps that `rank` takes, in order.
    pub fn walk<'a, A>(
        &'a self,
        steps: &'a Steps<A>,
        rank: u32,
        visit: Visitor<'a, '_, A>,
    ) -> Evaluated<()> {
        walk(steps, &mut self.scope(rank), visit)
    }
}

fn walk<'a, A>(
    steps: &'a Steps<A>,
    scope: &mut Scope<'a>,
    visit: Visitor<'a, '_, A>,
) -> Evaluated<()> {
    let outer = scope.depth();
    for step in steps {
        match &step.value {
            Step::If { condition, then, otherwise } => {
                walk(if condition.integer(scope)? != 0 { then } else { otherwise }, scope, visit)?;
            }
            Step::For { variable, count, steps } => {
                let depth = scope.depth();
                for value in 0..count.integer(scope)? {
                    scope.push(variable, value);
                    walk(steps, scope, visit)?;
                    scope.truncate(depth);
                }
            }
            Step::Let { variable, value } => scope.push(variable, value.integer(scope)?),
            Step::Do(action) => visit(action, scope)?,
        }
    }
    scope.truncate(outer);
    Ok(())
}
