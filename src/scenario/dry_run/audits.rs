//! Chooses which of a plan's audits are made at the end.
//!
//! An audit stands in the same loops and conditions as its step. Where only some of what the step has
//! made is deleted, as with a loop that keeps its last checkpoints, the audit is put under a further
//! condition on the rank and the loop variables.

use foldhash::{HashMap, HashSet};
use itertools::{Itertools, izip};
use smallvec::SmallVec;

use super::lockstep::Checked;
use crate::scenario::location::{Located, Place};
use crate::scenario::plan::expr::RANK;
use crate::scenario::plan::{Action, Address, Audit, Expr, Plan, Step, Steps, actions, mirror};
use crate::scenario::problem::Problem;
use crate::util::ranks::Ranks;

/// The most conditions that one audit is put under.
const MAX_CONDITIONS: usize = 16;

/// The audits that lowering has derived: one for each step that puts something in a file.
pub struct Audits<'a> {
    all: &'a Steps<Audit>,
    by_action: HashMap<*const Action, &'a Audit>,
    /// For each object that is in its file: the audited actions that have made or written it, and when.
    kept: HashMap<Address, Vec<(usize, Span)>>,
    /// For each audited action: when it has made or written what is deleted.
    deleted: HashMap<usize, Vec<Span>>,
}

/// Some of the times that a step is taken: the least and the greatest rank, and then the same for the
/// variable of each loop around the step.
#[derive(Clone)]
pub struct Span(SmallVec<[(i64, i64); 3]>);

impl<'a> Audits<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let steps = actions(&plan.steps);
        let by_action = actions(&plan.audits)
            .into_iter()
            .map(|audit| (std::ptr::from_ref(steps[audit.action].value), audit.value))
            .collect();
        Self { all: &plan.audits, by_action, kept: HashMap::default(), deleted: HashMap::default() }
    }

    /// The audit of one of the plan's actions.
    pub fn of(&self, action: &Action) -> Option<&'a Audit> {
        self.by_action.get(&std::ptr::from_ref(action)).copied()
    }

    /// Notes that the audit's step has made or written the object at `address`.
    pub fn note(&mut self, audit: &Audit, address: &Address, span: Span) {
        let spans = self.kept.entry(address.clone()).or_default();
        match spans.iter_mut().rfind(|(action, _)| *action == audit.action) {
            Some((_, known)) => known.widen(&span),
            None => spans.push((audit.action, span)),
        }
    }

    /// Exempts all that has been noted of the object so far.
    pub fn exempt(&mut self, address: &Address) {
        for (action, span) in self.kept.remove(address).into_iter().flatten() {
            self.deleted.entry(action).or_default().push(span);
        }
    }

    /// The audits to make. Reading an object back shows that it is there, so only the objects of the
    /// steps in `unwritten` are looked for.
    pub fn finish(mut self, unwritten: &HashSet<Place>) -> Checked<Steps<Audit>> {
        let kept = self.kept.into_values().flatten().into_group_map();
        let mut audits = mirror(self.all, &mut |audit| {
            let is_gone =
                self.deleted.contains_key(&audit.action) && !kept.contains_key(&audit.action);
            let is_needed = audit.data.is_some() || unwritten.contains(&audit.place());
            (is_needed && !is_gone).then(|| audit.value.clone())
        });
        self.deleted.values_mut().for_each(|spans| spans.sort_by(|a, b| a.0.cmp(&b.0)));
        restrict(
            &mut audits,
            &[RANK],
            &|audit, variables| match self.deleted.get(&audit.action) {
                Some(deleted) => conditions(deleted, &kept[&audit.action], variables),
                None => Some(Vec::new()),
            },
        )?;
        Ok(audits)
    }
}

/// Puts each audit under the `conditions` for it and its variables.
fn restrict(
    audits: &mut Steps<Audit>,
    variables: &[&str],
    conditions: &impl Fn(&Audit, &[&str]) -> Option<Vec<Expr>>,
) -> Checked {
    for step in audits {
        match &mut step.value {
            Step::If { then, otherwise, .. } => {
                restrict(then, variables, conditions)?;
                restrict(otherwise, variables, conditions)?;
            }
            Step::For { variable, steps, .. } => {
                restrict(steps, &[variables, &[variable]].concat(), conditions)?;
            }
            Step::Let { .. } => {}
            Step::Do(audit) => {
                for condition in conditions(audit, variables).ok_or_else(|| irregular(step))? {
                    let (condition, then) = (step.with(condition), vec![step.clone()]);
                    step.value = Step::If { condition, then, otherwise: Vec::new() };
                }
            }
        }
    }
    Ok(())
}

fn irregular<T>(step: &Located<T>) -> Problem {
    step.problem(
        "what this puts in the file can't be read back: later steps delete scattered parts of it",
    )
    .help("make what is kept in a step of its own, or add `verify: false` to the file's step above")
}

/// Conditions that all hold throughout `kept`, and of which some fails anywhere in `deleted`.
fn conditions(mut deleted: &[Span], kept: &[Span], variables: &[&str]) -> Option<Vec<Expr>> {
    let (mut conditions, all_kept) = (Vec::new(), Span::around(kept)?);
    while !deleted.is_empty() && conditions.len() < MAX_CONDITIONS {
        let widen = |so_far: &mut Span, next| {
            so_far.widen(next);
            Some(so_far.clone())
        };
        let growing: Vec<_> = deleted.iter().scan(deleted[0].clone(), widen).collect();
        let taken = growing.partition_point(|gap| kept.iter().all(|span| !span.meets(gap)));
        conditions.push(growing[..taken].last()?.outside(&all_kept, variables)?);
        deleted = &deleted[taken..];
    }
    deleted.is_empty().then_some(conditions)
}

impl Span {
    /// One turn of the loops, on these ranks.
    pub fn new(ranks: &Ranks, loop_values: &[i64]) -> Self {
        let (first, last) = (ranks.ranges().first(), ranks.ranges().last());
        let ranks = first.zip(last).map_or((0, 0), |(a, b)| (a.start.into(), (b.end - 1).into()));
        Self([ranks].into_iter().chain(loop_values.iter().map(|&value| (value, value))).collect())
    }

    fn around(spans: &[Self]) -> Option<Self> {
        let mut all = spans.first()?.clone();
        spans.iter().for_each(|span| all.widen(span));
        Some(all)
    }

    fn widen(&mut self, other: &Self) {
        for (own, other) in self.0.iter_mut().zip(&other.0) {
            *own = (own.0.min(other.0), own.1.max(other.1));
        }
    }

    fn meets(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(a, b)| a.0 <= b.1 && b.0 <= a.1)
    }

    /// A condition that fails in this span, and holds in the rest of `whole`.
    fn outside(&self, whole: &Self, variables: &[&str]) -> Option<Expr> {
        let sides = izip!(variables, &self.0, &whole.0).flat_map(|(name, own, whole)| {
            [
                (whole.0 < own.0).then(|| format!("{name} < {}", own.0)),
                (whole.1 > own.1).then(|| format!("{name} > {}", own.1)),
            ]
        });
        sides.flatten().join(" or ").parse().ok()
    }
}
