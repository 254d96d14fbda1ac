use proptest::prelude::*;
use strum::VariantNames;

use super::{load, taken};
use crate::scenario::plan::Kind;
use crate::scenario::syntax::steps::{Action, SETTINGS, Verb};
use crate::scenario::{catalogue, schema};
use crate::util::text;

/// A scenario of three ranks, with these steps after a file and a dataset have been created.
fn with(steps: &str) -> String {
    let steps: String = steps.split("; ").map(|step| format!("  - {step}\n")).collect();
    format!(
        "ranks: 3\ncommunicators: {{ pair: rank / 2, few: rank - 1 }}\nsteps:\n  - create_file\n  \
         - create_dataset: {{ path: d, type: i32, shape: [6], max_shape: [9], chunk: [3] }}\n{steps}"
    )
}

#[test]
fn each_mistake_is_shown_in_its_place_with_its_rank() {
    let mistakes = [
        "write: { count: [6 / (2 - rank)] }",
        "write: { count: [1], start: [rank * 4611686018427387904] }",
        "write: { count: [2], start: [3 * rank] }",
        "write: { count: [2], stride: [1TiB * 4MiB] }",
        "write: { count: [1 - rank] }",
        "write: { count: [1], stride: [0] }",
        "write: { count: [1, 1] }",
        "write: { start: [1] }",
        "write: { select: all, count: [1] }",
        "{ if: rank == 1, then: [write: { count: [rnak] }] }",
        "{ if: rank == 7, then: [write: { count: [rnak] }] }",
        "{ for: i, count: 3, do: [{ for: j, count: 3, do: [write: { count: [1], start: [i * j * rank] }] }] }",
        "{ for: i, count: 1TiB, do: [] }",
        "{ for: rank, count: 1, do: [] }",
        "{ if: rank = 0, then: [] }",
        "{ if: rank, then: [close_dataset] }; write",
        "close_dataset; close_file; flush",
        "close_group",
        "write: e",
        "open_dataset: d",
        "create_group: d/g",
        "{ for: i, count: 2, do: [{ create_group: g }, close_group] }",
        "{ for: i, count: 2, do: [create_group: \"g{i}\"] }; close_group",
        "create_attribute: { name: a, group: g, type: u8 }",
        "create_attribute: { name: a@b, type: u8 }",
        "create_dataset: { path: e, type: str0, shape: [1] }",
        "create_dataset: { path: e, type: u8, shape: [4], deflate: 1 }",
        "create_dataset: { path: e, type: u8, shape: [4], max_shape: [3], chunk: [1] }",
        "set_extent: { shape: [8 + rank] }",
        "{ if: rank == 0, then: [set_extent: { shape: [9] }] }; write",
        "{ for: i, count: 2, do: [set_extent: { shape: [7 + i] }] }; write",
        "{ if: rank < 2, then: [write] }; read: { select: all }",
        "write; set_extent: { shape: [3] }",
        "write; close_dataset; close_file; create_file",
        "{ for: i, count: 2, do: [create_file: b.h5, create_attribute: { name: a, type: u8, shape: [i + 1] }, write_attribute, close_attribute, close_file] }",
        "{ if: rank >= 0, then: [create_file: b.h5], else: [create_file: { name: b.h5, driver: { split: { meta: mpio, raw: mpio } } }] }; create_group: g",
        "create_attribute: { name: a, dataset: d, type: u8 }; read_attribute: a",
        "open_group: /",
        "barrier: few",
        "barrier: pairs",
        "create_file: ../x.h5",
        "wirte",
        "{ write: d, transfer: collective }",
    ];
    let refusal = |steps| load(&with(steps), &[]).map(drop).expect_err(steps).to_string();
    let others = [
        "{ steps: [], fill: {} }",
        "{ steps: [], env: { A=B: 1 } }",
        "{ steps: [], faults: H5Dwrite@rank=2 }",
        "{ steps: [], faults: [{ call: MPI_Barier }] }",
        "{ steps: [], faults: [{ call: H5Fopen, rank: ranks }] }",
        "{ steps: [], expect: { hdf5: 1.x, outcome: hang } }",
        "{ steps: [], expect: { mpi: lam } }",
        "{ steps: [], expect: { outcome: crash, signal: SEGFAULT } }",
    ];
    let others = others.map(|text| load(text, &[]).unwrap_err().to_string());
    insta::assert_snapshot!(text::join(mistakes.map(refusal).iter().chain(&others), "\n\n"));
}

#[test]
fn set_reaches_into_steps_and_drops_nothing_unasked() {
    let set = |steps, assignment| load(&with(steps), &[assignment]).map(|scenario| scenario.plan);
    let collective = "steps.2.write.transfer=collective";
    assert_eq!(
        set("write", collective).unwrap(),
        set("write: { transfer: collective }", "ranks=3").unwrap()
    );
    assert!(set("write: d", collective).unwrap_err().to_string().contains("this would drop `d`"));
}

#[test]
fn editing_knows_each_setting_of_each_step() {
    for verb in Action::VARIANTS.iter().filter(|&&verb| verb != "abort") {
        let refusal = |settings| {
            load(&format!("steps: [{verb}: {settings}]"), &[]).err().map(|it| it.to_string())
        };
        let unknown = refusal("{ unknown: 1 }").unwrap();
        let keys: Vec<_> =
            unknown.split_once("Valid here: ").unwrap().1.trim().split(", ").collect();
        for key in &keys {
            assert!(SETTINGS.iter().any(|(_, known)| known.contains(key)), "{verb}: {key}");
        }
        let is_brief = !refusal("1").is_some_and(|refusal| refusal.contains("found `1`"));
        let first = verb.parse::<Verb>().unwrap().first_setting();
        assert_eq!(first, is_brief.then_some(keys[0]), "{verb}");
    }
}

#[test]
fn the_catalogues_mistakes_are_warned_of() {
    let warnings = catalogue::all().into_iter().map(|source| {
        let warnings = load(&source.text, &[]).unwrap().warnings.into_iter();
        let lines: String = warnings.map(|w| format!("\n  {}: {}", w.place, w.message)).collect();
        format!("{}{lines}", source.stem())
    });
    insta::assert_snapshot!(text::join(warnings, "\n"));
}

#[test]
fn what_is_sound_draws_no_warning() {
    for steps in [
        "{ if: rank == 1, then: [write: { select: all, transfer: collective }], else: [write: { select: none, transfer: collective }] }",
        "{ if: rank > 0, then: [write] }; { for: i, count: rank, do: [read: { verify: false }] }",
        "write: { start: [rank], count: [2], stride: [3] }; barrier; read: { select: all }",
        "{ if: rank < 2, then: [{ barrier: pair }, { barrier: self }] }; { if: rank > 0, then: [barrier: few] }",
        "{ if: rank == 2, then: [{ create_file: { name: own.h5, communicator: pair } }, close_file] }",
        "{ if: rank, then: [create_group: g], else: [create_group: /g] }; close_group",
        "write; set_extent: { shape: [3] }; set_extent: { shape: [6] }; write",
        "create_file: out.h5; close_file; open_file: { read_only: true }; close_file",
        "{ if: ranks < 3, then: [{ create_dataset: { path: d, type: f64, shape: [1, 1] } }, close_dataset] }; write",
        "create_file: data1.h5; create_dataset: { path: d, type: u8, shape: [2] }; write: { dataset: d, file: data.h5 }; close_dataset: { path: d, file: data1.h5 }; close_file: data1.h5; flush: data.h5",
        "create_attribute: { name: a, dataset: d, type: u8 }; create_attribute: { name: b, group: /, type: u8 }; write_attribute: a; close_attribute: a; close_attribute: b",
        "write: { verify: false }; set_extent: { shape: [3] }",
        "create_dataset: { path: e, type: u8, shape: [3] }; set_extent: { dataset: d, shape: [9] }; write: { start: [3 * rank], count: [3] }; close_dataset: e",
    ] {
        let scenario = load(&with(&format!("{steps}; close_dataset: d; close_file: data.h5")), &[]);
        let scenario = scenario.unwrap_or_else(|invalid| panic!("{invalid}"));
        assert_eq!(scenario.warnings, [], "{steps}");
        assert!(!scenario.plan.leaves_open);
    }
}

#[test]
fn files_that_clash_or_cannot_be_opened_are_warned_of() {
    let other = "create_file: b.h5; create_dataset: { path: d, type: i32, shape: [6] }";
    let each_its_own = "{ if: rank, then: [write: { file: b.h5, transfer: collective }], else: [write: { file: data.h5, transfer: collective }] }";
    for (steps, words) in [
        (
            "create_file: { name: b.h5, communicator: self }",
            "ranks 0-2 create `b.h5` apart from each other",
        ),
        ("create_file: { name: b.h5, communicator: pair }", "apart from each other"),
        ("open_file: b.h5", "no earlier step creates the file `b.h5`"),
        (
            "create_file: b.h5; close_file; open_file: { driver: { split: { meta: mpio, raw: mpio } } }",
            "for this driver",
        ),
        (&format!("{other}; {each_its_own}"), "`write dataset d in b.h5` on ranks 1,2"),
    ] {
        let warnings = load(&with(steps), &[]).unwrap().warnings;
        assert!(
            matches!(&warnings[..], [one] if one.message.contains(words)),
            "{steps}: {warnings:?}"
        );
    }
}

#[test]
fn an_object_is_looked_for_unless_it_is_read_back() {
    let audited = |written: u32| {
        let each = |count, step| format!("{{ for: i, count: {count}, do: [{step}] }}");
        let (create, write) = (
            each(3, "create_dataset: { path: 'e{i}', type: u8, shape: [3] }"),
            each(written, "write"),
        );
        let plan = load(&with(&format!("write; {create}; {write}")), &[]).unwrap().plan;
        crate::scenario::plan::actions(&plan.audits)
            .iter()
            .map(|audit| audit.data.is_some())
            .collect::<Vec<_>>()
    };
    assert_eq!((audited(3), audited(2)), (vec![true, true], vec![true, false, true]));
}

#[test]
fn a_file_may_be_made_again_if_it_ends_with_all_that_is_looked_for() {
    let again = |name: &str, file: &str| {
        let body = format!(
            "{{ create_file: {file} }}, create_dataset: {{ path: '{name}', type: u8, shape: [4] }}, write, close_dataset, close_file"
        );
        load(&format!("steps: [{{ for: i, count: 3, do: [{body}] }}]"), &[])
            .map(|scenario| scenario.plan.audits.len())
    };
    assert_eq!(again("d", "{}").unwrap(), 1);
    assert!(again("d{i}", "{}").unwrap_err().to_string().contains("throws it away"));
    assert_eq!(again("d{i}", "{ verify: false }").unwrap(), 0);
    assert_eq!(again("d{i}", "'f{i}.h5'").unwrap(), 1);
}

#[test]
fn a_dry_run_learns_what_is_open_at_once_and_how_much_is_moved() {
    let dry_run = load(&with("create_dataset: { path: e, type: f64, shape: [100] }; write"), &[])
        .unwrap()
        .dry_run;
    assert_eq!((dry_run.datasets, dry_run.leaves_open), (2, true));
    assert_eq!(Vec::from_iter(dry_run.several_open), [Kind::Dataset]);
    assert_eq!((dry_run.memory_need.one_rank, dry_run.memory_need.all_ranks), (34 * 8, 800));
}

#[test]
fn a_million_ranks_are_checked_together() {
    let pairs = "communicators: { pair: rank / 2 }\nsteps: [create_file: { name: 'p{rank / 2}', communicator: pair }, close_file]";
    assert_eq!(load(pairs, &["ranks=20_000"]).unwrap().warnings, []);
    let text = catalogue::find("h5py-965").unwrap().text;
    let warnings = load(&text, &["ranks=1_000_000"]).unwrap().warnings;
    assert!(
        warnings[0].message.contains("on ranks 0-999998, but not on rank 999999"),
        "{warnings:?}"
    );
}

#[test]
fn the_schema_takes_the_catalogue_and_refuses_slips() {
    let validator = jsonschema::validator_for(schema().as_value()).unwrap();
    let json = |yaml: &str| serde_saphyr::from_str::<serde_json::Value>(yaml).unwrap();
    let manual = include_str!("../../../docs/scenarios.md").split("```yaml\n").skip(1);
    let examples = manual.map(|block| block.split("```").next().unwrap().to_owned());
    for text in catalogue::all().into_iter().map(|source| source.text).chain(examples) {
        validator.validate(&json(&text)).unwrap_or_else(|error| panic!("{error}\n{text}"));
    }
    for steps in [
        "wirte",
        "create_dataset",
        "write: { tranfser: collective }",
        "{ if: rank }",
        "create_file: { driver: posix }",
    ] {
        assert!(!validator.is_valid(&json(&with(steps))), "{steps}");
    }
}

fn nested_steps() -> impl Strategy<Value = String> {
    let number =
        prop::sample::select(vec!["0", "1", "2", "rank", "rank % 2", "2 - rank", "own", "ranks"]);
    let leaf = number
        .clone()
        .prop_map(|n| format!("set_extent: {{ shape: [6 + ({n}) % 2 * ({n}) % 2] }}"));
    let leaf = prop_oneof![leaf, Just("flush".to_owned()), Just("barrier".to_owned())];
    leaf.prop_recursive(3, 12, 3, move |inner| {
        let list = prop::collection::vec(inner, 0..3).prop_map(text::list);
        (number.clone(), list.clone(), list, any::<u32>()).prop_map(|(n, a, b, id)| match id % 2 {
            0 => format!("{{ if: {n}, then: {a}, else: {b} }}"),
            _ => format!("{{ for: i{id}, count: {n}, do: {a} }}"),
        })
    })
}

proptest! {
    #![proptest_config(crate::util::testing::seeded())]

    #[test]
    fn a_warning_means_that_the_ranks_calls_differ_when_taken_one_by_one(steps in nested_steps()) {
        let scenario = load(&with(&format!("let: {{ own: rank / 2 }}; {steps}")), &[]).unwrap();
        let calls = |rank| taken(&scenario.plan, rank, |action, scope| Ok(Some(match action {
            crate::scenario::plan::Action::SetExtent { shape, .. } => shape[0].integer(scope)?.to_string(),
            other => other.to_string(),
        })));
        let agree = calls(0) == calls(1) && calls(1) == calls(2);
        prop_assert_eq!(scenario.warnings.is_empty(), agree, "{:?}", scenario.warnings);
    }

    #[test]
    fn any_edit_of_the_catalogue_gives_a_place_or_a_scenario(
        source in prop::sample::select(catalogue::all()),
        at in any::<prop::sample::Index>(),
        cut in 0usize..12,
        insert in "[-0-2 \n:,{}\\[\\]@/i]{0,2}",
    ) {
        let (text, at) = (&source.text, at.index(source.text.len()));
        let edited = format!("{}{insert}{}", &text[..at], &text[(at + cut).min(text.len())..]);
        match load(&edited, &[]) {
            Err(invalid) => prop_assert!(invalid.to_string().contains("--> s.yaml:"), "{invalid}"),
            Ok(scenario) => prop_assert!(scenario.plan.walk(&scenario.plan.audits, 0, &mut |_, _| Ok(())).is_ok()),
        }
    }
}
