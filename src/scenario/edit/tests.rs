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

fn opened(text: &str) -> Editable {
    Editable::open(&Source { name: "s.yaml".into(), text: text.into() }, &Overrides::default())
        .unwrap()
}

/// Makes every cut after which the text still has `needle`. Returns the result, and how many cuts had to be tried.
fn cut_down(mut editable: Editable, needle: impl Fn(&str) -> bool) -> (Editable, usize) {
    let (mut tried, mut has_changed) = (0, true);
    while std::mem::take(&mut has_changed) {
        let (mut cuts, mut at) = (editable.cuts(), 0);
        while let Some(cut) = cuts.get(at) {
            match editable
                .cut(cut, false)
                .inspect(|_| tried += 1)
                .filter(|it| needle(&it.source.text))
            {
                Some(smaller) => (cuts, editable, has_changed) = (smaller.cuts(), smaller, true),
                None => at += 1,
            }
        }
    }
    (editable, tried)
}

#[test]
fn hundreds_of_unlike_objects_on_many_ranks_are_cut_in_few_tries() {
    let dataset = |number| {
        format!("create_dataset: {{ path: v{number}, type: u8, shape: [{number}] }}, close_dataset")
    };
    let file = |number: u32| {
        format!(
            "create_file: f{number}, {}, close_file",
            crate::util::text::join((10 * number..10 * number + 10).map(dataset), ", ")
        )
    };
    let steps = crate::util::text::join((1..=20).map(file), ", ")
        .replace("[137] }", "[137] }, { if: rank != 37, then: [write: { transfer: collective }] }");
    let has_culprit = |text: &str| {
        let scenario = &opened(text).scenario;
        text.contains("v137") && scenario.dry_run.mismatch.is_some()
    };
    let (small, tried) = cut_down(opened(&format!("ranks: 64\nsteps: [{steps}]")), has_culprit);
    assert!(
        small.scenario.plan.ranks <= 4 && small.scenario.dry_run.datasets == 1 && tried < 70,
        "{tried}: {}",
        small.source.text
    );
}

#[test]
fn tables_and_datatypes_go_once_they_are_not_needed() {
    let text = "tables: { t: [[1, 2], [3, 4], [5, 6]] }\ndatatypes: { a: { opaque: 2 }, b: { array: [2], of: a } }
steps: [create_file, { for: i, count: 3, do: [create_dataset: { path: 'd{i}', type: b, shape: [9] }, write: { count: [t(i)(rank)] }, close_dataset] }, close_file]";
    insta::assert_snapshot!(cut_down(opened(text), |text| text.contains("(rank)")).0.source.text);
}

#[test]
fn names_become_neutral_and_may_keep_their_lengths() {
    let editable = opened(
        "datatypes: { t: { compound: { secret: u8, émission: u8 } } }
steps: [create_file: 'tokamak{rank}.h5', create_dataset: { path: plasma/ion7, type: t, shape: [2] },
  create_link: { path: latest, soft: '/plasma/ion{3 + 4}' }, close_dataset: plasma/ion7]",
    );
    let texts = Cut::renamings().map(|cut| editable.cut(&cut, false).unwrap().source.text);
    insta::assert_snapshot!(texts.join("\n"));
}

#[test]
fn a_change_is_traced_to_the_programs_lines() {
    let text = "steps:\n  - create_file    # a.c:1\n  - create_dataset: { path: d, type: u8, shape: [2] }    # a.c:2
  - if: rank == 0\n    then:\n      - write: { transfer: collective }\n  - close_dataset    # a.c:3\n  - close_file\n  - open_file    # a.c:4\n";
    let (before, lines) =
        (opened(text), ProgramLines::of(&Source { name: "s".into(), text: text.into() }));
    assert_eq!(lines.changed(&before, &before.repairs(&|| false)[0].1), ["a.c:2"]);
    assert_eq!(lines.changed(&before, &before.with_barriers().unwrap()), ["a.c:4"]);
    assert_eq!(
        lines.changed(&before, &before.edited(&[Edit::new("file.libver", "v18")]).unwrap()),
        ["a.c:1", "a.c:4"]
    );
}
