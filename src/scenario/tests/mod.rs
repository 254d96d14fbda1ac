use proptest::prelude::*;

use super::*;
use crate::scenario::plan::{Action, Evaluated};

mod links;
mod objects;
mod steps;

const PLAIN: &str = "\
ranks: 4
params: { groups: 2 }
file: { name: foo.h5, libver: v18, sieve_buffer: 4096 }
datasets:
  - { path: \"g{i}/d\", count: groups, type: i32, shape: [10000 * ranks] }
fill: { driver: mpio, transfer: collective }
";

pub fn load(text: &str, set: &[&str]) -> Result<Scenario, Invalid> {
    let set = set.iter().map(|&assignment| assignment.into()).collect();
    let source = Source { name: "s.yaml".into(), text: text.into() };
    Scenario::load(&source, &Overrides { ranks: None, set })
}

/// The plan of a scenario of two ranks that has only `steps`, unless they can't be lowered.
pub fn plan_before_dry_run(text: &str) -> Option<Plan> {
    let written = syntax::Scenario::deserialize(&Node::parse(text, 0).unwrap()).unwrap();
    let empty = load("steps: []", &[]).unwrap().plan;
    let mut constants = Scope::default();
    constants.push(expr::RANKS, empty.ranks.into());
    let lowered = lower::lower(&written.steps?.value, &Default::default(), &constants).ok()?;
    Some(Plan { steps: lowered.steps, audits: lowered.audits, ..empty })
}

/// What `describe` makes of each action that `rank` takes.
fn taken<T>(
    plan: &Plan,
    rank: u32,
    describe: impl Fn(&Action, &Scope) -> Evaluated<Option<T>>,
) -> Vec<T> {
    let mut taken = Vec::new();
    plan.walk(&plan.steps, rank, &mut |action, scope| {
        describe(action, scope).map(|one| taken.extend(one))
    })
    .unwrap();
    taken
}

#[test]
fn every_built_in_scenario_is_valid_and_described() {
    for source in catalogue::all() {
        let scenario = Scenario::load(&source, &Overrides::default()).unwrap();
        assert_eq!(scenario.name, source.stem());
        assert!(scenario.description.is_some() && !scenario.expect.is_empty(), "{}", source.name);
    }
}

#[test]
fn the_short_form_expands_to_steps() {
    let source = catalogue::find("split-meta.yaml").unwrap();
    insta::assert_snapshot!(Scenario::load(&source, &Overrides::default()).unwrap().plan);
}

#[test]
fn a_plan_keeps_its_loops_and_survives_json() {
    let [small, large] = ["groups=2", "groups=5000"].map(|set| load(PLAIN, &[set]).unwrap());
    assert_eq!(small.plan.steps, large.plan.steps);
    assert_eq!((small.dry_run.datasets, large.dry_run.datasets), (2, 5000));
    let json = serde_json::to_string(&large.plan).unwrap();
    assert_eq!(serde_json::from_str::<Plan>(&json).unwrap(), large.plan);
}

#[test]
fn each_rank_writes_its_own_block() {
    let plan = load(PLAIN, &[]).unwrap().plan;
    let writes = taken(&plan, 3, |action, scope| {
        let Action::Write { object, data, .. } = action else { return Ok(None) };
        let rows = data.selection.regions(scope)?[0].0[0];
        Ok(Some((object.address(scope)?.path, rows.start, rows.count)))
    });
    let expected = [("g0/d".into(), 30_000, 10_000), ("g1/d".into(), 30_000, 10_000)];
    assert_eq!(writes, expected);
}

#[test]
fn a_phase_overrides_the_files_settings_and_infers_its_driver() {
    let set = ["fill.sieve_buffer=0", "fill.driver={split: {meta: sec2, raw: mpio}}"];
    let plan = load(PLAIN, &set).unwrap().plan;
    let opens = taken(&plan, 0, |action, _| match action {
        Action::CreateFile { open, .. } | Action::OpenFile { open, .. } => {
            Ok(Some(open.to_string()))
        }
        _ => Ok(None),
    });
    let expected = [
        "with split (meta sec2, raw sec2), libver: [v18, latest], sieve_buffer: 4096",
        "with split (meta sec2, raw mpio) on MPI_COMM_WORLD, libver: [v18, latest], sieve_buffer: 0",
    ];
    assert_eq!(opens, expected);
}

#[test]
fn set_reaches_list_items_and_takes_settings_away() {
    let edited = PLAIN.replace("[10000 * ranks]", "[3, 5]").replace(", sieve_buffer: 4096", "");
    let set = ["datasets.0.shape=[3, 5]", "file.sieve_buffer=null"];
    assert_eq!(load(PLAIN, &set).unwrap(), load(&edited, &[]).unwrap());
}

#[test]
fn the_way_a_file_is_typed_does_not_matter() {
    let plain = load(PLAIN, &[]).unwrap();
    for typed in [
        PLAIN.replace('\n', "\r\n"),
        format!("\u{feff}---\n# é\n{PLAIN}"),
        PLAIN.replace("mpio", "MPIO").replace("v18", "V18").replace("i32", "I32"),
        PLAIN.replace("ranks: 4", "ranks: \"4\"").replace("4096", "4KiB"),
        PLAIN.replace("ranks: 4", "ranks: 04").replace("4096", "4_096"),
        PLAIN.replace("ranks: 4", "ranks: +4").replace("4096", "0x1000"),
        PLAIN.replace("ranks: 4", "ranks: !!int '4'\ntimeout: 30S"),
        PLAIN.replace("fill: { driver: mpio,", "fill: { <<: { driver: &d mpio },"),
    ] {
        assert_eq!(load(&typed, &[]).unwrap(), plain, "{typed}");
    }
    assert_eq!(load(&format!("name: 1.10\n{PLAIN}"), &[]).unwrap().name, "1.10");
}

#[test]
fn a_variable_has_the_value_that_was_typed() {
    let values = ["FALSE", "True", "0xff", "1_000", "+1", "010", "1.10", "1e3"];
    for value in values {
        let scenario = load(&format!("env: {{ A: &a {value}, B: *a }}\nsteps: []"), &[]).unwrap();
        assert_eq!(scenario.env, ["A", "B"].map(|name| (name.into(), value.into())));
    }
}

#[test]
fn a_fault_is_on_all_ranks_in_either_form() {
    let faults = |fault| load(&format!("faults: [{fault}]\nsteps: []"), &[]).unwrap().faults;
    assert_eq!(faults("{ call: h5fflush, rank: ALL }"), faults("H5Fflush@rank=all"));
}

#[test]
fn the_limits_are_far_off_and_named() {
    let aliases = |count| format!("steps: [&b barrier{}]", ", *b".repeat(count));
    assert_eq!(load(&aliases(1000), &[]).unwrap().plan.steps.len(), 1001);
    let doubling = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    for (yaml, words) in [
        (aliases(50_001), "at most 50000 each of anchors"),
        (format!("a0: &a0 x\n{}", doubling.collect::<String>()), "at most 250000 keys and values"),
        (format!("steps: {}", "[".repeat(64) + &"]".repeat(64)), "nests at most 64 deep"),
        ("ranks: 1_000_001\nsteps: []".into(), "at most 1000000"),
    ] {
        // Unoptimised, the parser needs the stack that the main thread has.
        let loading =
            std::thread::Builder::new().stack_size(8 << 20).spawn(move || load(&yaml, &[]));
        let refusal = loading.unwrap().join().unwrap().unwrap_err().to_string();
        assert!(refusal.contains(words) && refusal.contains("s.yaml:"), "{refusal}");
    }
}

#[test]
fn each_mistake_is_shown_in_its_place() {
    let edits = [
        ("transfer:", "tranfser:"),
        ("collective", "colective"),
        ("i32", "int32"),
        ("driver: mpio", "driver: { spilt: { meta: mpio, raw: mpio } }"),
        ("driver: mpio", "driver: { split: { meta: mpio } }"),
        ("driver: mpio", "driver: split"),
        ("ranks: 4", "ranks: [4]"),
        ("ranks: 4", "ranks: 2.5"),
        ("ranks: 4", "ranks: 0"),
        ("ranks: 4", "ranks: 4\nranks: 2"),
        ("ranks: 4", "timeout: soon"),
        ("ranks: 4", "expect: { outcome: hung }"),
        ("groups: 2", "rank: 2"),
        ("count: groups", "count: gropus"),
        ("[10000 * ranks]", "10000"),
        ("[10000 * ranks]", "[8], chunk: [0]"),
        ("[10000 * ranks]", "[8], chunk: [9]"),
        ("[10000 * ranks]", "[8], chunk: [2, 2]"),
        ("[10000 * ranks]", "[8GiB], chunk: [1GiB]"),
        ("[10000 * ranks]", "[1TiB * 1TiB]"),
        ("[10000 * ranks]", "[0, 4GiB, 4GiB]"),
        ("[10000 * ranks]", "[8 / (1 - i)]"),
        ("[10000 * ranks]", "[8"),
        ("g{i}/d", "g/d"),
        ("g{i}/d", "g{i}//d"),
        ("foo.h5", "../foo.h5"),
        ("foo.h5", "/tmp/foo.h5"),
        ("foo.h5", "\"ufs:foo.h5\""),
        ("v18", "[v110, v18]"),
        ("v18", "[v18, v110, v112]"),
        ("4096", "-1"),
        ("fill:", "  - { path: g1, type: u8, shape: [1] }\nfill:"),
        (PLAIN, ""),
    ];
    let refusal = |(old, new)| load(&PLAIN.replace(old, new), &[]).unwrap_err();
    insta::assert_snapshot!(text::join(edits.map(refusal), "\n\n"));
}

#[test]
fn a_mistake_in_set_is_shown_in_its_own_text() {
    let sets = [
        "group=3",
        "params.x=1",
        "groups",
        "groups=",
        "fill.transfr=x",
        "file.libver=v19",
        "datasets.1.type=u8",
    ];
    insta::assert_snapshot!(text::join(sets.map(|set| load(PLAIN, &[set]).unwrap_err()), "\n\n"));
}

proptest! {
    #![proptest_config(crate::util::testing::seeded())]

    #[test]
    fn any_edit_gives_a_place_or_a_plan_that_can_be_walked(
        at in 0..PLAIN.len(),
        cut in 0usize..4,
        insert in "[-0-2 \n\t\r:,{}\\[\\]\"&*!/é\u{0}i]{0,3}",
    ) {
        let text = format!("{}{insert}{}", &PLAIN[..at], &PLAIN[(at + cut).min(PLAIN.len())..]);
        match load(&text, &[]) {
            Err(invalid) => prop_assert!(invalid.to_string().contains("--> s.yaml:"), "{invalid}"),
            Ok(Scenario { plan, .. }) => {
                let steps = taken(&plan, plan.ranks - 1, |action, _| Ok(Some(action.to_string())));
                prop_assert!(steps.iter().any(|step| step.starts_with("barrier")));
            }
        }
    }
}
