//! Finds the loops of which a few turns stand for all.
//!
//! Take a loop whose variable only ever numbers names, as in `g{i}/d`. Its turns differ in nothing but
//! those names. If no other step can spell one of them, but in a loop of the same kind and length,
//! then exchanging two turns' numbers changes nothing; so what holds for the first few holds for all.

use std::collections::HashMap;

use crate::scenario::plan::expr::Term;
use crate::scenario::plan::{
    Action, Expr, Facts, Hdf5Call, Kind, Object, Plan, Scope, Step, Steps, Template,
};

/// How many turns of a sampled loop are taken: enough for a turn to meet what an earlier one left,
/// and for two loops to differ in their numbers.
pub const TURNS: i64 = 3;

/// The loops to sample. There are none unless every loop with such a variable can be sampled.
pub fn loops(plan: &Plan) -> Vec<&Step<Action>> {
    let mut search = Search { constants: plan.scope(0), ..Search::default() };
    search.steps(&plan.steps);
    if search.has_clash { Vec::new() } else { search.loops }
}

#[derive(Default)]
struct Search<'a> {
    constants: Scope<'a>,
    /// The variables of the sampled loops that are under way, with their counts.
    counters: Vec<(&'a str, i64)>,
    loops: Vec<&'a Step<Action>>,
    /// How each part of a name is spelt, by its depth and its outline.
    spellings: HashMap<(usize, String), Spelling>,
    has_clash: bool,
}

/// A part of a name, with the count of each counter in it; `None` if it has none.
type Spelling = Option<Vec<(String, Option<i64>)>>;

impl<'a> Search<'a> {
    fn steps(&mut self, steps: &'a Steps<Action>) {
        for step in steps {
            match &step.value {
                Step::If { then, otherwise, .. } => {
                    [then, otherwise].into_iter().for_each(|steps| self.steps(steps))
                }
                Step::For { variable, count, steps } => {
                    let outer = self.counters.len();
                    self.constants.take_has_read_own();
                    let count = count
                        .eval(&self.constants)
                        .ok()
                        .filter(|_| !self.constants.take_has_read_own());
                    if let Some(count) =
                        count.filter(|&count| count > TURNS && only_names(variable, steps))
                    {
                        self.counters.push((variable, count));
                        self.loops.push(&step.value);
                    }
                    self.steps(steps);
                    self.counters.truncate(outer);
                }
                Step::Let { .. } => {}
                Step::Do(action) => action
                    .hdf5_call()
                    .into_iter()
                    .flat_map(|call| call.objects())
                    .for_each(|object| self.name(object)),
            }
        }
    }

    fn name(&mut self, object: &Object) {
        for (depth, part) in (1..).zip(object.name.components()) {
            let count = |expr: &Expr| {
                self.counters.iter().find(|(name, _)| is_bare(expr, name)).map(|&(_, count)| count)
            };
            let holes = part
                .parts
                .iter()
                .map(|(text, hole)| (format!("{text}:{}", hole.width), count(&hole.expr)));
            let spelling = Some(holes.chain([(part.tail.clone(), None)]).collect::<Vec<_>>())
                .filter(|spelling| spelling.iter().any(|(_, count)| count.is_some()));
            // In `d{i}{j}`, two pairs of numbers can give one name.
            let runs_together =
                part.parts.iter().skip(1).any(|(text, _)| text.chars().all(|c| c.is_ascii_digit()));
            self.has_clash |= spelling.is_some() && runs_together;
            let depth = match object.kind {
                Kind::File => 0,
                Kind::Attribute => usize::MAX,
                Kind::Group | Kind::Dataset | Kind::Datatype | Kind::Link => depth,
            };
            self.has_clash |=
                *self.spellings.entry((depth, part.outline())).or_insert(spelling.clone())
                    != spelling;
        }
    }
}

fn is_bare(expr: &Expr, variable: &str) -> bool {
    matches!(expr.root(), Term::Name(name) if name == variable)
}

/// Whether `variable` is used only in names, and only as it is.
fn only_names(variable: &str, steps: &Steps<Action>) -> bool {
    let is_free = |expr: &Expr| expr.find_name(&|name| name == variable).is_none();
    let is_plain =
        |name: &Template| name.exprs().all(|expr| is_free(expr) || is_bare(expr, variable));
    steps.iter().all(|step| match &step.value {
        Step::If { condition, then, otherwise } => {
            is_free(condition) && only_names(variable, then) && only_names(variable, otherwise)
        }
        Step::For { count, steps, .. } => is_free(count) && only_names(variable, steps),
        Step::Let { value, .. } => is_free(value),
        Step::Do(action) => {
            let are_turns_alike = match action.facts() {
                // Identifiers pile up, and a link may spell its target in another way.
                _ if matches!(
                    action,
                    Action::OpenAgain(_)
                        | Action::CloseAgain(_)
                        | Action::CreateLink { .. }
                        | Action::OpenVia { .. }
                ) =>
                {
                    false
                }
                Facts::Hdf5(call @ Hdf5Call { object, creates, .. }) => {
                    // Each turn would undo the one before, and so the last is like no other.
                    let replaces_file =
                        creates && object.kind == Kind::File && object.name.exprs().all(is_free);
                    !replaces_file && call.objects().all(|object| is_plain(&object.name))
                }
                Facts::Barrier(_) => true,
                // Pending requests pile up.
                Facts::Mpi(mpi) => !mpi.starts_request(),
            };
            are_turns_alike && action.numbers().into_iter().all(|number| is_free(number))
        }
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::super::{dry_run, dry_run_by};
    use super::*;
    use crate::scenario::catalogue;
    use crate::scenario::tests::{load, plan_before_dry_run};

    #[test]
    fn a_hundred_million_datasets_are_counted_from_a_few() {
        let steps = "[create_dataset: { path: 'g{i}/d{j}', type: u8, shape: [ranks] }, write: { start: [rank], count: [1] }, close_dataset]";
        let text = format!(
            "steps: [create_file, {{ for: i, count: 10_000, do: [{{ for: j, count: 10_000, do: {steps} }}] }}]"
        );
        assert_eq!(load(&text, &[]).unwrap().dry_run.datasets, 100_000_000);
        let plan = load(&catalogue::find("split-meta").unwrap().text, &[]).unwrap().plan;
        assert_eq!(loops(&plan).len(), 2);
    }

    fn block() -> impl Strategy<Value = String> {
        let name = select(vec![
            "d{i}",
            "d{i}",
            "d{i}",
            "d{i}",
            "d1{i}",
            "d11",
            "d{i}/e",
            "d{i % 11}",
            "e{i}-{rank}",
            "e",
        ]);
        let body = select(vec![
            "create_dataset: { path: 'N', type: u8, shape: [2] }, write, close_dataset",
            "create_dataset: { path: 'N', type: u8, shape: [2] }",
            "create_dataset: { path: 'N', type: u8, shape: [12 - i] }, close_dataset",
            "open_dataset: 'N', read: { count: [1] }, close_dataset",
            "create_group: 'N', close_group",
            "close_dataset: 'N'",
            "close_file, create_file, create_group: 'N', close_group",
            "create_file: 'f{i}', create_group: 'N', close_group, close_file, flush: data.h5",
            "flush",
        ]);
        (
            name,
            body,
            select(vec![2, 12, 12, 12, 14]),
            select(vec!["1", "1", "1", "rank", "not rank"]),
        )
            .prop_map(|(name, body, count, condition)| {
                format!(
                    "{{ if: {condition}, then: [{{ for: i, count: {count}, do: [{}] }}] }}",
                    body.replace('N', name)
                )
            })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: crate::util::testing::cases(2000), ..crate::util::testing::seeded() })]

        #[test]
        fn sampling_finds_what_going_through_every_turn_does(blocks in prop::collection::vec(block(), 1..4)) {
            let Some(plan) = plan_before_dry_run(&format!("steps: [create_file, {}]", blocks.join(", "))) else { return Ok(()) };
            let [sampled, whole] = [dry_run(&plan), dry_run_by(&plan, Vec::new()).map(Option::unwrap)].map(|findings| {
                let findings = findings.map_err(|problem| problem.to_string())?;
                Ok::<_, String>((findings.dry_run, findings.audits, crate::util::text::list(findings.warnings)))
            });
            prop_assert_eq!(sampled, whole);
        }
    }
}
