//! Goes through a plan for all ranks at once.
//!
//! Each step is taken by the set of ranks that get to it, and is evaluated only once unless it reads
//! something of the rank's own. So the cost hardly grows with the ranks, and what one rank does in a
//! step comes before what another does in a later one.

use foldhash::HashSet;

use super::sampling::TURNS;
use crate::scenario::location::Located;
use crate::scenario::plan::{Action, Number, Plan, Scope, Step, Steps};
use crate::scenario::problem::Problem;
use crate::scenario::values;
use crate::util::ranks::Ranks;

/// The most evaluations in a dry run, which bounds its time.
const MAX_EVALUATIONS: u64 = 100_000_000;

pub type Checked<T = ()> = Result<T, Problem>;

/// What follows the actions as the ranks take them.
pub trait Visitor<'a> {
    fn visit(
        &mut self,
        walk: &mut Lockstep<'a>,
        action: Located<&'a Action>,
        party: &Ranks,
    ) -> Checked;

    /// Whether some rank is ahead of another in a way that a loop's length could bear on.
    fn has_pending_calls(&self) -> bool;
}

/// A walk through a plan's steps, for all ranks at once.
pub struct Lockstep<'a> {
    scope: Scope<'a>,
    ranks: u32,
    /// The variables of the loops that are under way.
    loops: Vec<&'a str>,
    evaluations: u64,
    /// The loops of which only the first turns are taken.
    sampled: HashSet<*const Step<Action>>,
    /// How many turns the current one stands for.
    pub weight: u64,
    /// Whether it has turned out that sampling can't be relied on.
    pub is_unsound: bool,
}

impl<'a> Lockstep<'a> {
    pub fn new(plan: &'a Plan, sampled: Vec<&'a Step<Action>>) -> Self {
        Self {
            scope: plan.scope(0),
            ranks: plan.ranks,
            loops: Vec::new(),
            evaluations: 0,
            sampled: sampled.into_iter().map(std::ptr::from_ref).collect(),
            weight: 1,
            is_unsound: false,
        }
    }

    pub fn run(&mut self, steps: &'a Steps<Action>, visitor: &mut impl Visitor<'a>) -> Checked {
        self.steps(steps, &Ranks::all(self.ranks), visitor).map_err(|problem| {
            let values = self.loop_variables().map(|(name, value)| format!("{name} is {value}"));
            match crate::util::text::join(values, " and ") {
                values if values.is_empty() => problem,
                values => problem.given(format!("when {values}")),
            }
        })
    }

    /// The variable of each loop that is under way, with its value; the outermost first.
    pub fn loop_variables(&self) -> impl Iterator<Item = (&'a str, i64)> {
        self.loops.iter().filter_map(|&name| Some((name, self.scope.get(name)?)))
    }

    /// Notes that a few turns of a loop can't stand for all, so that the dry run is made again if
    /// any loop is sampled.
    pub fn distrust_sampling(&mut self) {
        self.is_unsound |= !self.sampled.is_empty();
    }

    /// Evaluates something for `party`, and hands each run of ranks with one result to `apply`.
    pub fn each<T: PartialEq>(
        &mut self,
        party: &Ranks,
        evaluate: impl Fn(&Scope) -> Checked<T>,
        mut apply: impl FnMut(T, &Ranks) -> Checked,
    ) -> Checked {
        let mut run: Option<(T, Ranks)> = None;
        for rank in party.iter() {
            self.spend(1)?;
            self.scope.set(0, rank.into());
            self.scope.take_has_read_own();
            let result = evaluate(&self.scope);
            let is_shared = run.is_none() && !self.scope.take_has_read_own();
            let value = result.map_err(|problem| match is_shared {
                true => problem.given(format!("on {party}")),
                false => problem.given(format!("on rank {rank}")),
            })?;
            match &mut run {
                None if is_shared => return apply(value, party),
                Some((same, ranks)) if *same == value => ranks.add(&rank.into()),
                _ => {
                    if let Some((value, ranks)) = run.replace((value, rank.into())) {
                        apply(value, &ranks)?;
                    }
                }
            }
        }
        run.map_or(Ok(()), |(value, ranks)| apply(value, &ranks))
    }

    /// The values that `number` has, each with its ranks, from the least.
    pub fn classes(&mut self, number: &Number, party: &Ranks) -> Checked<Vec<(i64, Ranks)>> {
        let mut classes = std::collections::BTreeMap::<i64, Ranks>::new();
        let evaluate =
            |scope: &Scope| number.integer(scope).map_err(|error| values::explain(error, scope));
        self.each(party, evaluate, |value, ranks| {
            classes.entry(value).or_default().add(ranks);
            Ok(())
        })?;
        Ok(classes.into_iter().collect())
    }

    fn spend(&mut self, evaluations: u64) -> Checked {
        self.evaluations = self.evaluations.saturating_add(evaluations);
        if self.evaluations > MAX_EVALUATIONS {
            return Err(Problem::new(format!(
                "the scenario takes more than {MAX_EVALUATIONS} steps"
            )));
        }
        Ok(())
    }

    fn steps(
        &mut self,
        steps: &'a Steps<Action>,
        party: &Ranks,
        visitor: &mut impl Visitor<'a>,
    ) -> Checked {
        let outer = self.scope.depth();
        for step in steps.iter().take_while(|_| !party.is_empty()) {
            self.step(step, party, visitor).map_err(|problem| problem.at(step.place()))?;
        }
        self.scope.truncate(outer);
        Ok(())
    }

    fn step(
        &mut self,
        step: &'a Located<Step<Action>>,
        party: &Ranks,
        visitor: &mut impl Visitor<'a>,
    ) -> Checked {
        match &step.value {
            Step::If { condition, then, otherwise } => {
                let classes = self.classes(condition, party)?;
                let others =
                    classes.into_iter().find(|&(value, _)| value == 0).unwrap_or_default().1;
                self.steps(then, &party.without(&others), visitor)?;
                self.steps(otherwise, &others, visitor)
            }
            Step::For { variable, count, steps } => {
                let (counts, depth) = (self.classes(count, party)?, self.scope.depth());
                let most = counts.last().map_or(0, |&(count, _)| count.max(0));
                self.spend(most as u64).map_err(|problem| problem.at(count.place()))?;
                self.scope.push(variable, 0);
                self.loops.push(variable);
                let (mut party, mut done) = (party.clone(), 0);
                let is_sampled = self.sampled.contains(&std::ptr::from_ref(&step.value));
                let (weight, turns) = (self.weight, if is_sampled { TURNS } else { most });
                if is_sampled && visitor.has_pending_calls() {
                    self.distrust_sampling();
                }
                for (count, leaving) in counts {
                    for value in done..count.min(turns) {
                        self.weight = weight.saturating_mul(if value + 1 == turns {
                            (most - value) as u64
                        } else {
                            1
                        });
                        self.scope.set(depth, value);
                        self.steps(steps, &party, visitor)?;
                    }
                    (party, done) = (party.without(&leaving), done.max(count));
                }
                if is_sampled && visitor.has_pending_calls() {
                    self.distrust_sampling();
                }
                self.weight = weight;
                self.loops.pop();
                self.scope.truncate(depth);
                Ok(())
            }
            Step::Let { variable, value } => {
                match &self.classes(value, party)?[..] {
                    &[(shared, _)] => self.scope.push(variable, shared),
                    classes => {
                        let mut values = vec![0; self.ranks as usize];
                        for (value, ranks) in classes {
                            ranks.iter().for_each(|rank| values[rank as usize] = *value);
                        }
                        self.scope.push_by_rank(variable, values);
                    }
                }
                Ok(())
            }
            Step::Do(action) => visitor.visit(self, step.with(action), party),
        }
    }
}
