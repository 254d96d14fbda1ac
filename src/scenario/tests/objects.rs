//! The datatypes, selections, links, scales and tables that only the C engine has.

use proptest::collection::vec;
use proptest::prelude::*;

use super::load;
use crate::scenario::plan::testing::positions;
use crate::scenario::plan::{Action, actions};
use crate::util::text;

const DATASET: &str = "create_file, create_dataset: { path: d, type: i32, shape: [6] }";
const ATTRIBUTE: &str = "create_attribute: { name: a, type: u8 }";

fn refusal(head: &str, steps: &str) -> String {
    let refusal = load(&format!("{head}\nsteps: [{DATASET}, {steps}]"), &[]).err();
    let refusal = refusal.unwrap_or_else(|| panic!("{head} {steps}")).to_string();
    format!("{head}{steps}\n    {}", refusal.lines().next().unwrap())
}

#[test]
fn each_bad_definition_is_refused_with_its_reason() {
    let datatypes = [
        "{}",
        "{ compound: {} }",
        "{ compound: { a: u8 }, opaque: 2 }",
        "{ opaque: 2, utf8: true }",
        "{ compound: { a: t } }",
        "{ compound: { a: i32, b: u8 }, offsets: [0, 3] }",
        "{ compound: { a: i32 }, size: 3 }",
        "{ compound: { a: i32 }, offsets: [] }",
        "{ compound: { a: str } }",
        "{ enum: { a: 1, b: 1 } }",
        "{ enum: { a: 256 }, of: u8 }",
        "{ enum: { a: 1 }, of: f32 }",
        "{ array: [2] }",
        "{ array: [1024, 1024], of: u16 }",
        "{ big_endian: str4 }",
        "{ string: 0 }",
    ];
    let others = [
        "datatypes: { Str2: { opaque: 1 } }",
        "tables: { t: [] }",
        "tables: { t: [[1], [2, 3]] }",
        "tables: { t: [1, [2]] }",
        "tables: { t: [rank] }",
        "communicators: { g: { cartesian: [3] } }",
        "communicators: { g: { cartesian: [2], periodic: [] } }",
        "communicators: { g: { cartesian: [2], of: g } }",
        "file: { dirty_bytes: 1 }",
    ];
    let heads = datatypes
        .map(|it| format!("datatypes: {{ t: {it} }}"))
        .into_iter()
        .chain(others.map(String::from));
    insta::assert_snapshot!(text::join(heads.map(|head| refusal(&head, "")), "\n"));
}

#[test]
fn each_bad_step_is_refused_with_its_reason() {
    let head = "tables: { t: [1] }\ndatatypes: { xy: { compound: { x: u8, y: u8 } }, x: { compound: { x: u8 } } }\n";
    let steps = [
        "write: { count: [t(rank)] }",
        "write: { count: [t(0)(0)] }",
        "write: { count: ['t[0]'] }",
        "write: { count: [2], stride: [1], block: [2] }",
        "write: { count: [2], stride: [4], block: [3] }",
        "write: { count: [1], points: [[0]] }",
        "write: { points: [[6]] }",
        "write: { points: [[0, 0]] }",
        "write: { union: [{ count: [1] }, { start: [6], count: [1] }] }",
        "write: { memory_type: str4 }",
        "write: { memory_start: [1] }",
        "write: { memory_shape: [9] }",
        "write: { count: [2], memory_shape: [2], memory_start: [1] }",
        "write: { count: [2], memory_shape: [9], memory_count: [3] }",
        "write: { multi: true }",
        "write: { multi: true }, read_multi",
        "write: { multi: true, transfer: collective }",
        "create_dataset: { path: e, type: xy, shape: [2] }, write: { memory_type: x }, read",
        "create_dataset: { path: e, type: x, shape: [2] }, write: { memory_type: xy }",
        "create_dataset: { path: e, type: x, shape: [2], fill_value: 1 }",
        "create_dataset: { path: e, type: x, shape: [], chunk: [] }",
        "create_dataset: { path: e, type: u8, shape: [64KiB], compact: true }",
        "create_dataset: { path: e, type: u8, shape: [1], shuffle: true }",
        "create_dataset: { path: e, type: x, committed_type: t, shape: [] }",
        "commit_type: { path: t, type: xy }, create_dataset: { path: e, type: x, committed_type: t, shape: [] }",
        "close_dataset: { again: true }",
        "open_dataset: { again: true }, close_dataset",
        "create_link: { path: l }",
        "create_link: { path: d, soft: e }",
        "close_dataset, create_link: { path: l, soft: e }, open_dataset: { via: l }",
        "close_dataset, create_link: { path: l, soft: l }, open_dataset: { via: l }",
        "close_dataset, create_link: { path: l, hard: d }, delete_link: d, create_group: d, close_group, open_group: { via: l }",
        "A, delete_attribute",
        "A, close_attribute, rename_attribute: b, open_attribute, read_attribute",
        "attach_scale: d",
        "attach_scale: e",
        "create_dataset: { path: e, type: u8, shape: [1] }, attach_scale: { scale: d, dimension: 1 }",
    ];
    let lines = steps.map(|steps| {
        refusal(head, &steps.replace("A,", &format!("{ATTRIBUTE},"))).replacen(head, "", 1)
    });
    insta::assert_snapshot!(lines.join("\n"));
}

#[test]
fn ranks_that_differ_in_any_of_the_steps_are_warned() {
    let scale = "create_dataset: { path: e, type: u8, shape: [1] }";
    for (before, step, rule) in [
        ("", "create_link: { path: l, soft: 'd{rank}' }", "call-arguments"),
        ("", "{ if: rank, then: [commit_type: { path: t, type: u8 }] }", "skipped-call"),
        (
            "",
            "{ if: rank, then: [write: { multi: true }, write_multi: collective] }",
            "skipped-call",
        ),
        (
            "",
            "create_dataset: { path: e, type: u8, shape: [1], fill_value: rank }",
            "call-arguments",
        ),
        (
            "",
            "create_dataset: { path: e, type: u8, shape: [2], compact: true }, write",
            "compact-data",
        ),
        (ATTRIBUTE, ", close_attribute, { if: rank, then: [delete_attribute] }", "skipped-call"),
        (ATTRIBUTE, ", close_attribute, rename_attribute: 'b{rank}'", "call-arguments"),
        (scale, ", { if: rank, then: [attach_scale: d] }", "skipped-call"),
    ] {
        let warnings = load(&format!("steps: [{DATASET}, {before}{step}]"), &[]).unwrap().warnings;
        assert_eq!(serde_json::to_value(&warnings).unwrap()[0]["rule"], rule, "{step}");
    }
}

proptest! {
    #![proptest_config(crate::util::testing::seeded())]

    #[test]
    fn the_regions_of_blocks_have_each_of_their_elements_once(axes in vec((0u64..3, 0u64..4, 0u64..4, 0u64..3), 1..3)) {
        let list = |part: fn(&(u64, u64, u64, u64)) -> u64| text::list(axes.iter().map(part));
        let (start, count, block, stride) = (list(|it| it.0), list(|it| it.1), list(|it| it.2), list(|it| (it.2 + it.3).max(1)));
        let steps = format!(
            "create_file, create_dataset: {{ path: d, type: u8, shape: {} }}, write: {{ start: {start}, count: {count}, block: {block}, stride: {stride} }}",
            list(|_| 20)
        );
        let plan = load(&format!("steps: [{steps}]"), &[]).unwrap().plan;
        let Action::Write { data, .. } = actions(&plan.steps)[2].value else { unreachable!() };
        let mut found: Vec<_> = positions(data.selection.regions(&plan.scope(0)).unwrap()).into_iter().map(|it| it.to_vec()).collect();
        found.sort();
        let along = |&(start, count, block, gap): &(u64, u64, u64, u64)| {
            (0..count * block).map(|at| start + at / block * (block + gap) + at % block).collect::<Vec<_>>()
        };
        prop_assert_eq!(found, itertools::Itertools::multi_cartesian_product(axes.iter().map(along)).collect::<Vec<_>>());
    }
}
