use proptest::prelude::*;

use super::*;
use crate::scenario::catalogue;

pub fn editable(text: &str) -> Editable {
    Editable::open(&Source { name: "s.yaml".into(), text: text.into() }, &Overrides::default())
        .unwrap()
}

pub fn built_in(name: &str) -> Editable {
    editable(&catalogue::find(name).unwrap().text)
}

#[test]
fn a_printed_scenario_has_the_same_plan() {
    for source in catalogue::all() {
        let (old, new) = (
            Scenario::load(&source, &Overrides::default()).unwrap(),
            editable(&source.text).scenario,
        );
        assert_eq!(
            (old.plan, old.env, old.faults),
            (new.plan, new.env, new.faults),
            "{}",
            source.name
        );
    }
    insta::assert_snapshot!(
        built_in("netcdf-1831").source.text + &built_in("split-meta").source.text
    );
}

#[test]
fn a_setting_can_be_added_to_a_step_in_any_form() {
    let steps = "steps: [Create_File: a.h5, create_dataset: { path: d, type: i8, shape: [2] }, WRITE, &w { write: d }, *w]";
    let before = editable(steps);
    let edits = before
        .hdf5_steps()
        .into_iter()
        .skip(2)
        .map(|e| Edit::new(e.path + ".transfer", "collective"));
    let after = before.edited(&edits.collect::<Vec<_>>()).unwrap().scenario.plan.to_string();
    assert_eq!(after.matches("of dataset d, collective").count(), 3, "{after}");
}

fn repairs(editable: &Editable) -> String {
    let first = editable.repairs(&|| false).into_iter().next();
    first.map_or("none\n".into(), |(repairs, new)| format!("{repairs:?}\n{}", new.diff(editable)))
}

#[test]
fn each_mistake_in_the_catalogue_is_repaired() {
    let all = catalogue::all()
        .into_iter()
        .map(|source| (source.stem().to_owned(), editable(&source.text)));
    let mistaken = all.filter(|(_, editable)| editable.scenario.dry_run.mismatch.is_some());
    let repairs = mistaken.map(|(name, editable)| format!("{name}: {}\n", repairs(&editable)));
    insta::assert_snapshot!(repairs.collect::<String>());
}

#[test]
fn other_spellings_and_several_mistakes_are_repaired() {
    let (a, b) = ("create_group: a, close_group", "create_group: b, close_group");
    let d = "create_dataset: { path: d, type: i8, shape: [9 * ranks] }";
    let row = "write: { start: [9 * rank + i], count: [1], transfer: collective }";
    let cases = [
        format!("{{ if: rank % 2, then: [{a}, {b}], else: [{b}, {a}] }}"),
        "{ for: i, count: ranks, do: [create_group: 'g{(i + rank) % ranks}', close_group] }".into(),
        format!("{d}, {{ for: i, count: rank + 1, do: [{row}] }}"),
        format!("{d}, {{ for: i, count: 3 if rank == 1 else 2, do: [{row}] }}"),
        format!("{d}, let: {{ mine: rank % 2 + 1 }}, {{ for: i, count: mine, do: [{row}] }}"),
        format!("{{ if: rank == 1, then: [{a}] }}, {d}, {{ if: rank > 0, then: [write: {{ transfer: collective }}] }}"),
        "let: { k: 2 * rank }, create_dataset: { path: 'd{k}', type: i8, shape: [k + 1] }, write: { select: all }, close_dataset".into(),
        "create_dataset: { path: d, type: i8, shape: [0], max_shape: [unlimited], chunk: [1] }, set_extent: { shape: [rank + 1] }, write: { start: [rank], count: [1] }".into(),
    ];
    let repair =
        |steps| repairs(&editable(&format!("ranks: 3\nsteps: [create_file, {steps}, flush]")));
    let all = cases.map(repair);
    assert!(!all.contains(&"none\n".into()), "{all:#?}");
    insta::assert_snapshot!(all.join("\n"));
}

#[test]
fn a_repair_may_not_do_less() {
    let work = |steps: &str| {
        let head = "steps: [create_file, create_dataset: { path: d, type: i8, shape: [4] }";
        Work::of(&editable(&format!("{head}, {steps}]")).scenario.plan)
    };
    let whole = work("write, write");
    assert!(work("write: { transfer: collective }, write: { select: none }, write").covers(&whole));
    for less in
        ["write", "write, write: { verify: false }", "write, { if: rank == 0, then: [write] }"]
    {
        assert!(!work(less).covers(&whole), "{less}");
    }
}

#[test]
fn a_repair_keeps_the_busiest_ranks_turns_and_the_largest_extent() {
    let growing = editable(
        "steps: [create_file, create_dataset: { path: d, type: i8, shape: [0], max_shape: [unlimited], chunk: [4] },
                 let: { n: 1 + 9 * rank }, { for: i, count: n, do: [set_extent: { shape: [4 * (i + 1)] }, flush] }]",
    );
    let repaired = growing.repairs(&|| false);
    assert!(
        repaired.iter().all(|(_, new)| !new.source.text.contains("n: 1}")),
        "{}",
        repairs(&growing)
    );
    let work =
        |steps: &str| Work::of(&editable(&format!("steps: [create_file, {steps}]")).scenario.plan);
    assert!(!work("flush").covers(&work("flush, { if: rank == 1, then: [flush] }")));
    let dataset = |size| work(&format!("create_dataset: {{ path: d, type: i8, shape: [{size}] }}"));
    assert_eq!(["1", "2"].map(|size| dataset(size).covers(&dataset("rank + 1"))), [false, true]);
}

#[test]
fn no_repair_and_no_cut_adds_a_race() {
    let head = "create_file, create_dataset: { path: d, type: i8, shape: [4 * ranks] }";
    let writers = editable(&format!(
        "ranks: 3\nsteps: [{head}, close_dataset, close_file, {{ if: rank > 0, then: [open_file, open_dataset: d, write, close_dataset, close_file] }}]"
    ));
    let offered = writers.repairs(&|| false);
    assert!(
        !offered.is_empty()
            && offered.iter().all(|(repairs, _)| !repairs.contains(&Repair::OpenAlone))
    );

    let reader =
        editable(&format!("steps: [{head}, write, read: {{ start: [4 * rank], count: [4] }}]"));
    let cuts = reader.cuts();
    let astray = cuts.iter().find(|cut| cut.words.ends_with("read.start")).unwrap();
    assert_eq!(
        [false, true].map(|keeps_order| reader.cut(astray, keeps_order).is_some()),
        [true, false]
    );
}

#[test]
fn barriers_and_closes_are_added_only_where_they_are_missing() {
    let racy = editable(
        "steps: [{ if: rank == 0, then: [create_file: { driver: sec2 }, close_file] }, open_file, close_file]",
    );
    let fenced = racy.with_barriers().unwrap();
    assert!(fenced.diff(&racy).contains("+  - barrier\n   - open_file"));
    assert!(fenced.with_barriers().is_none() && racy.with_closes().is_none());
    assert_eq!(built_in("h5py-495").with_closes().unwrap().scenario.warnings, []);
}

/// Takes each cut that leaves what `holds`, until there is none.
fn smallest(mut editable: Editable, keeps_order: bool, holds: impl Fn(&str) -> bool) -> String {
    while let Some(smaller) = editable
        .cuts()
        .iter()
        .filter_map(|cut| editable.cut(cut, keeps_order))
        .find(|d| holds(&d.scenario.plan.to_string()))
    {
        editable = smaller;
    }
    editable.source.text
}

#[test]
fn cuts_reach_steps_settings_sizes_and_ranks_and_add_no_mistake() {
    let results = [
        smallest(built_in("split-meta"), false, |plan| plan.contains("raw mpio")),
        smallest(built_in("netcdf-1831"), false, |plan| plan.contains("collective")),
        smallest(built_in("ompi-10546"), true, |plan| plan.contains("stride")),
    ];
    insta::assert_snapshot!(results.join("\n"));
}

proptest! {
    #![proptest_config(crate::util::testing::seeded())]

    #[test]
    fn any_text_survives_printing(text in "[ -~é]{0,9}|[0-9.xeo_+-]{1,4}|null|~|True|\\.inf") {
        let edits = [Edit::new("env.A", &text), Edit::new("description", format!("{text}\n {text}"))];
        let scenario = editable("steps: [barrier]").edited(&edits).unwrap().scenario;
        prop_assert_eq!(scenario.env, [("A".to_owned(), text)]);
    }
}
