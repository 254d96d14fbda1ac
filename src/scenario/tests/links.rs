//! The step `delete_link`.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::select;

use super::load;
use crate::scenario::edit::Repair;
use crate::scenario::edit::tests::editable;
use crate::scenario::plan::{Action, Plan};
use crate::scenario::{Engine, Scenario, schema};

fn yaml(steps: &str) -> String {
    format!("steps: [create_file, {steps}, close_file]")
}

fn scenario(steps: &str) -> Scenario {
    load(&yaml(steps), &[]).unwrap_or_else(|invalid| panic!("{invalid}"))
}

/// The steps that create a dataset, write it and close it.
fn written(path: &str) -> String {
    format!("create_dataset: {{ path: '{path}', type: i32, shape: [4] }}, write, close_dataset")
}

/// The paths that are read back at the end, for any rank.
fn audited(plan: &Plan) -> BTreeSet<String> {
    let mut paths = BTreeSet::new();
    for rank in 0..plan.ranks {
        let walked = plan.walk(&plan.audits, rank, &mut |audit, scope| {
            audit.object.address(scope).map(|address| _ = paths.insert(address.path.into()))
        });
        walked.unwrap();
    }
    paths
}

#[test]
fn ranks_may_open_an_object_before_their_own_branch_deletes_it() {
    let (d, delete) = (written("d"), "flush, delete_link: d");
    let reads = "open_dataset: d, read, close_dataset";
    let warnings = |other: String| {
        scenario(&format!("{d}, {{ if: rank == 0, then: [{delete}], else: [{other}] }}"))
            .warnings
            .len()
    };
    assert_eq!(warnings(format!("{reads}, {delete}")), 0);
    assert_ne!(warnings(format!("{delete}, open_dataset: d, close_dataset")), 0);
}

#[test]
fn only_what_is_left_is_read_back() {
    let [d, inner, sibling, own] = ["d", "g/h/d", "g0", "c{i}"].map(written);
    let open = "create_dataset: { path: d, type: i32, shape: [4], chunk: [2] }";
    let attribute = |owner| {
        format!(
            "create_attribute: {{ name: a, {owner}, type: u8 }}, write_attribute, close_attribute"
        )
    };
    let closed = "[close_dataset, delete_link: d]";
    let (on_d, on_g) = (attribute("dataset: d"), attribute("group: g"));
    for (steps, left) in [
        (format!("{d}, delete_link: d"), ""),
        (format!("{d}, delete_link: /d, {d}"), "d"),
        (format!("{d}, delete_link: d, create_group: d, close_group"), "d"),
        (format!("create_group: g, {on_g}, close_group, {inner}, {sibling}, delete_link: g"), "g0"),
        (format!("{inner}, delete_link: g/h, {inner}"), "g/h/d"),
        (
            format!("{open}, {on_d}, close_dataset, delete_link: d, {open}, {on_d}, close_dataset"),
            "d d@a",
        ),
        (format!("{open}, delete_link: d, write, {on_d}, read, close_dataset"), ""),
        (format!("{open}, {{ if: rank, then: {closed}, else: {closed} }}"), ""),
        (format!("{open}, write, set_extent: {{ shape: [2] }}, close_dataset, delete_link: d"), ""),
        (format!("{d}, {{ if: rank, then: [delete_link: d], else: [delete_link: d] }}"), ""),
        (
            format!(
                "{{ for: i, count: 50, do: [{own}, {{ if: i > 1, then: [delete_link: 'c{{i - 2}}'] }}] }}"
            ),
            "c48 c49",
        ),
        (
            format!("{{ for: i, count: 5, do: [{own}] }}, delete_link: c1, delete_link: c3"),
            "c0 c2 c4",
        ),
        (
            format!(
                "{{ for: i, count: 9, do: [{own}] }}, {{ for: i, count: 9, do: [delete_link: 'c{{i}}'] }}"
            ),
            "",
        ),
    ] {
        let scenario = scenario(&steps);
        assert_eq!(scenario.warnings, [], "{steps}");
        assert_eq!(Vec::from_iter(audited(&scenario.plan)).join(" "), left, "{steps}");
    }
}

#[test]
fn a_deletion_in_one_ranks_file_leaves_the_others_audited() {
    let own = format!(
        "steps: [create_file: {{ name: 'f{{rank}}', communicator: self }}, {}, {{ if: rank == 0, then: [delete_link: d] }}, close_file]",
        written("d")
    );
    let plan = load(&own, &[]).unwrap().plan;
    let audits = [0, 1].map(|rank| {
        let mut audits = 0;
        let walked = plan.walk(&plan.audits, rank, &mut |_, _| {
            audits += 1;
            Ok(())
        });
        walked.unwrap();
        audits
    });
    assert_eq!(audits, [0, 1]);
}

#[test]
fn each_mistake_draws_its_warning() {
    for (steps, words) in [
        (
            "{ if: rank == 0, then: [delete_link: g] }",
            "skipped: `delete link g` on rank 0, but not on rank 1",
        ),
        (
            "open_group: g, delete_link: g, { if: rank, then: [close_group] }, flush, { if: not rank, then: [close_group] }",
            "skipped: `close group g` on rank 1",
        ),
        ("delete_link: e", "no earlier step creates a group or a dataset `e`"),
        ("delete_link: g/d/x", "no earlier step creates"),
        ("delete_link: g/d, delete_link: g/d", "an earlier step deletes `g/d`"),
        ("delete_link: g, open_dataset: g/d, close_dataset", "an earlier step deletes `g/d`"),
        ("delete_link: g, open_group: g, close_group", "an earlier step deletes `g`"),
    ] {
        let warnings = scenario(&format!("{}, {steps}", written("g/d"))).warnings;
        assert!(
            matches!(&warnings[..], [one] if one.message.contains(words)),
            "{steps}: {warnings:?}"
        );
    }
}

#[test]
fn what_cannot_be_followed_is_refused_in_its_place() {
    let [d, own] = ["d", "c{i}"].map(written);
    let again = format!("[delete_link: d, {d}]");
    for (steps, words) in [
        (
            "create_group: g, delete_link: g, create_group: g/h".into(),
            "the deleted group `g` is still open",
        ),
        (
            format!("{d}, {{ if: rank, then: {again}, else: {again} }}"),
            "it is unclear here which `d`",
        ),
        (
            format!(
                "{{ for: i, count: 99, do: [{own}, {{ if: i % 2, then: [delete_link: 'c{{i}}'] }}] }}"
            ),
            "scattered parts",
        ),
        (
            format!(
                "{d}, delete_link: d, create_dataset: {{ path: d, type: i32, shape: [4] }}, read"
            ),
            "what no earlier step writes",
        ),
        ("close_file, delete_link: d".into(), "the file `data.h5` is not open"),
        ("delete_link: /".into(), "is the root"),
    ] {
        let refusal = load(&yaml(&steps), &[]).map(drop).expect_err(&steps).to_string();
        assert!(refusal.contains(words) && refusal.contains("--> s.yaml:"), "{refusal}");
    }
}

#[test]
fn it_runs_as_c() {
    let [with, without] = ["delete_link: d", "flush"].map(|steps| scenario(steps).plan);
    assert_eq!(Engine::for_plan(&without, None).unwrap(), None);
    assert_eq!(Engine::for_plan(&with, None).unwrap(), Some(Engine::C));
    let refusal = Engine::for_plan(&with, Some(Engine::Native)).unwrap_err();
    assert!(refusal.problem.contains("`delete link d`"), "{refusal}");
}

#[test]
fn the_schema_has_it() {
    let validator = jsonschema::validator_for(schema().as_value()).unwrap();
    let is_valid = |steps| validator.is_valid(&serde_saphyr::from_str(&yaml(steps)).unwrap());
    let steps = ["delete_link: d", "delete_link: { path: d, file: f }", "delete_link"];
    assert_eq!(steps.map(is_valid), [true, true, false]);
}

#[test]
fn fix_repairs_it_and_reduce_drops_it_with_its_object() {
    let [d, own] = ["d", "c{i}"].map(written);
    let skipped = editable(&yaml(&format!("{d}, {{ if: rank == 0, then: [delete_link: d] }}")));
    let (repairs, repaired) = skipped.repairs(&|| false).remove(0);
    assert_eq!(repairs, [Repair::OnAllRanks]);
    assert_eq!(repaired.scenario.plan, scenario(&format!("{d}, delete_link: d")).plan);

    let looped =
        editable(&yaml(&format!("{{ for: i, count: 3, do: [{own}, delete_link: 'c{{i}}'] }}")));
    let cut = |words| {
        let cut = looped.cuts().into_iter().find(|cut| cut.words.starts_with(words)).unwrap();
        looped.cut(&cut, true).unwrap().source.text
    };
    assert!(!cut("drop every dataset").contains("delete_link"));
    assert!(cut("keep only the `do`").contains("c{0}"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, ..crate::util::testing::seeded() })]

    #[test]
    fn the_datasets_read_back_are_those_that_taking_the_steps_leaves(
        loops in prop::collection::vec(
            prop::collection::vec((select(vec!["1", "i > 0", "i == 1", "i % 2"]), 0..7usize), 1..4),
            1..3,
        ),
    ) {
        let [a, b, c] = ["g{i}/d", "g0/e{i}", "d"].map(written);
        let deletions = ["g{i}", "g{i - 1}/d", "g0", "d"].map(|path| format!("delete_link: '{path}'"));
        let steps = [&[a, b, c][..], &deletions].concat();
        let loops = loops.iter().map(|body| {
            let body = body.iter().map(|&(test, step)| format!("{{ if: {test}, then: [{}] }}", steps[step]));
            format!("{{ for: i, count: 5, do: {} }}", crate::util::text::list(body))
        });
        let plan = match load(&yaml(&crate::util::text::join(loops, ", ")), &[]) {
            Ok(scenario) => scenario.plan,
            Err(invalid) => {
                prop_assert!(invalid.to_string().contains("created twice"), "{invalid}");
                return Ok(());
            }
        };
        let mut left = BTreeSet::<String>::new();
        let walked = plan.walk(&plan.steps, 0, &mut |action, scope| {
            if let Action::CreateDataset { dataset, .. } = action {
                left.insert(dataset.address(scope)?.path.into());
            } else if let Action::DeleteLink(object) = action {
                let link = format!("{}/", object.address(scope)?.path);
                left.retain(|path| !format!("{path}/").starts_with(&link));
            }
            Ok(())
        });
        walked.unwrap();
        prop_assert_eq!(audited(&plan), left);
    }
}
