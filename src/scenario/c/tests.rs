use std::process::Command;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::*;
use crate::evidence::event::{Event, Stage};
use crate::scenario::catalogue;
use crate::scenario::plan::Expr;
use crate::scenario::tests::load;
use crate::util::testing::{MPIS, run_c};

const STRICT: &str = "-std=c99 -pedantic -O2 -Wall -Wextra -Werror";

fn exported(text: &str, set: &[&str]) -> String {
    let scenario = load(text, set).unwrap_or_else(|invalid| panic!("{invalid}"));
    plainly(&scenario)
}

fn plainly(scenario: &Scenario) -> String {
    let stem = stem(&scenario.name);
    export(
        scenario,
        &Recipe::new([format!("{stem}.c"), stem], "h5pcc".into(), None, scenario.plan.ranks),
    )
}

fn built_in(name: &str, set: &[&str]) -> String {
    exported(&catalogue::find(name).unwrap().text, set)
}

#[test]
fn the_barest_split_file_case_is_under_80_lines() {
    let source = built_in("split-bare", &[]);
    assert!(source.lines().count() < 80);
    insta::assert_snapshot!(source);
}

#[test]
fn a_whole_scenario_with_a_fault_reads_well() {
    insta::assert_snapshot!(built_in(
        "split-meta",
        &["faults=MPI_File_sync@rank=1-2,do=delay:50ms"]
    ));
}

#[test]
fn a_count_changes_one_number() {
    let [few, many] = ["groups=10", "groups=100000"].map(|set| built_in("split-meta", &[set]));
    assert_eq!(few.replace("param_groups = 10;", "param_groups = 100000;"), many);
}

#[test]
fn every_call_that_a_fault_can_strike_has_a_wrapper_that_compiles() {
    let calls: Vec<_> = crate::evidence::calls::strikable().collect();
    assert!(calls.iter().all(|call| call.starts_with("H5") || faults::prototype(call).is_some()));
    let mut scenario = load(&catalogue::find("openpmd-1862").unwrap().text, &[]).unwrap();
    let effects = ["fail", "delay:1ms", "abort", "kill"].into_iter().cycle();
    let fault = |(call, effect)| format!("{call}@rank=0,2-5,do={effect}").parse().unwrap();
    scenario.faults = calls.iter().zip(effects).map(fault).collect();
    let source = plainly(&scenario);
    for mpi in MPIS {
        crate::util::testing::compile_c(mpi, &source, STRICT);
    }
}

/// Each helper is there only if it is used, which the compiler checks; and so is each that it needs.
#[test]
fn each_step_alone_compiles_without_a_warning() {
    let dataset =
        |kind| format!("create_file, create_dataset: {{ path: d, type: {kind}, shape: [2] }}");
    let attribute = |kind| format!("create_file, create_attribute: {{ name: a, type: {kind} }}");
    let mut cases = vec![
        String::new(),
        "barrier".into(),
        "create_file".into(),
        "open_file, open_group: a/b".into(),
    ];
    cases.push("let: { a: 1, b: a }, { for: i, count: 2, do: [create_file: 'f{i}'] }".into());
    cases.push("create_file, create_group: a, create_group: 'b/c', close_group: a".into());
    cases.push("create_file, delete_link: a".into());
    cases.push(
        "create_file, { for: i, count: 3, do: [create_group: 'g{i}'] }, delete_link: g1".into(),
    );
    for kind in ["u8", "str", "str4"] {
        let unchecked =
            |steps: String| steps.replace("create_file", "create_file: { verify: false }");
        for (made, moves) in [(dataset(kind), "write"), (attribute(kind), "write_attribute")] {
            cases.extend([
                made.clone(),
                format!("{made}, {moves}"),
                unchecked(format!("{made}, {moves}")),
            ]);
        }
        cases.push(unchecked(dataset(kind)) + ", read: { verify: false, count: [1], stride: [2] }");
        cases.push(unchecked(attribute(kind)) + ", write_attribute, read_attribute");
    }
    for (steps, on_error) in cases.iter().zip(["continue", "abort", "exit"].iter().cycle()) {
        let source = exported(&format!("on_error: {on_error}\nsteps: [{steps}]"), &[]);
        crate::util::testing::compile_c(MPIS[0], &source, STRICT);
    }
}

#[test]
fn each_type_selection_and_link_alone_compiles_without_a_warning() {
    let head = "tables: { t: [[1, 2]] }
datatypes: { e: { enum: { a: 1 } }, v: { string: variable }, b: { big_endian: f32 }, c: { compound: { x: b } } }";
    let dataset =
        |kind, shape| format!("create_dataset: {{ path: d, type: {kind}, shape: {shape} }}");
    let mut cases = Vec::new();
    for kind in ["e", "v", "c", "str2"] {
        cases.extend([
            dataset(kind, "[2]"),
            dataset(kind, "[]") + ", write",
            format!("commit_type: {{ path: t, type: {kind} }}"),
        ]);
    }
    for settings in [
        "points: [[1]]",
        "count: [1], block: [t(0)(1)]",
        "count: [1], memory_shape: [2]",
        "memory_type: b",
    ] {
        let moves =
            ["write", "read"].map(|verb| format!("{verb}: {{ {settings}, verify: false }}"));
        cases.extend(moves.map(|step| format!("{}, {step}", dataset("u8", "[2]"))));
    }
    cases.push("create_group: g, open_group: { again: true }".into());
    cases.push("create_link: { path: a, soft: b }, open_group: { path: b, via: a }".into());
    cases.push("create_attribute: { name: a, type: u8, null_space: true }, close_attribute, rename_attribute: b".into());
    cases.push(dataset("u8", "[2]") + ", set_scale");
    for (steps, verify) in cases.iter().zip([true, false].iter().cycle()) {
        let source = exported(
            &format!("{head}\nsteps: [create_file: {{ verify: {verify} }}, {steps}]"),
            &[],
        );
        crate::util::testing::compile_c(MPIS[0], &source, STRICT);
    }
}

/// Whatever plain name the functions with steps use, a scenario can use it too.
#[test]
fn no_variable_hides_a_name_that_the_steps_need() {
    let steps = "create_file, create_group: { path: 'a/g{NAME}', track_times: no },
        create_dataset: { path: 'd{NAME}', type: str4, shape: [2], chunk: [1] }, write,
        create_attribute: { name: 'a{NAME}', type: u8 }, write_attribute, open_dataset: 'e{NAME}'";
    let scenario = |values: &str, name: &str| {
        let steps = steps.replace("NAME", name);
        exported(&format!("faults: H5Dread\nsteps: [{{ let: {{ {values} }} }}, {steps}]"), &[])
    };
    let source = scenario("x: 1", "x");
    let functions = &source[source.find("static void verify(").unwrap()..];
    let words: BTreeSet<_> =
        functions.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').collect();
    let is_free = |word: &&str| {
        word.starts_with(char::is_lowercase) && !["rank", "ranks", "if", "or", "and"].contains(word)
    };
    let mut last = "1";
    let values = words
        .into_iter()
        .filter(is_free)
        .map(|word| format!("{word}: {}", std::mem::replace(&mut last, word)));
    let values = crate::util::text::join(values, ", ");
    crate::util::testing::compile_c(MPIS[0], &scenario(&values, last), STRICT);
}

/// The lower-case macros that the headers define must not be taken for a scenario's variables.
#[test]
fn no_name_that_is_kept_is_a_macro() {
    let headers = ["hdf5", "search", "signal", "stdint", "stdio", "stdlib", "string"];
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("headers.c");
    std::fs::write(&file, headers.map(|name| format!("#include <{name}.h>\n")).concat()).unwrap();
    for mpi in MPIS.into_iter().filter(|mpi| crate::util::testing::has(&format!("mpicc.{mpi}"))) {
        let mut preprocess = Command::new(format!("mpicc.{mpi}"));
        let output = preprocess
            .args(["-dM", "-E", &format!("-I/usr/include/hdf5/{mpi}")])
            .arg(&file)
            .output()
            .unwrap();
        let listing = String::from_utf8(output.stdout).unwrap();
        let names: Vec<_> = listing.lines().filter_map(|line| line.split(' ').nth(1)).collect();
        assert!(names.contains(&"stderr"));
        assert_eq!(
            names.into_iter().find(|&name| text::variable(name) == name || name.starts_with("my_")),
            None
        );
    }
}

fn expression() -> impl Strategy<Value = String> {
    let leaf = prop::sample::select(vec![
        "0",
        "1",
        "7",
        "2147483647",
        "4GiB",
        "65536",
        "rank",
        "ranks",
        "n",
    ]);
    let signs = vec!["+", "-", "*", "/", "%", "==", "!=", "<", "<=", ">", ">=", "and", "or"];
    leaf.prop_map(String::from).prop_recursive(4, 16, 3, move |inner| {
        let sign = prop::sample::select(signs.clone());
        prop_oneof![
            4 => (inner.clone(), sign, inner.clone()).prop_map(|(a, sign, b)| format!("({a} {sign} {b})")),
            1 => inner.clone().prop_map(|a| format!("(-{a})")),
            1 => inner.clone().prop_map(|a| format!("(not {a})")),
            1 => [inner.clone(), inner.clone(), inner].prop_map(|[a, b, c]| format!("({a} if {b} else {c})")),
        ]
    })
}

#[test]
fn c_computes_each_expression_as_the_plan_does() {
    let plan = load("{ ranks: 4, params: { n: -3 }, steps: [] }", &[]).unwrap().plan;
    let (printer, mut runner) =
        (expr::Printer::new(&plan), TestRunner::new(crate::util::testing::seeded()));
    let mut checks = String::new();
    for _ in 0..3000 {
        let Ok(expr) = expression().new_tree(&mut runner).unwrap().current().parse::<Expr>() else {
            continue;
        };
        if let Ok(value) = expr.eval(&plan.scope(2)) {
            let (long, condition) = (printer.long(&expr), printer.condition(expr.root()));
            checks += &format!("printf(\"%ld\", {long});\nsame({long}, {});\n", integer(value));
            checks += &format!(
                "if ({condition}) same(1, {0}); else same(0, {0});\n",
                u8::from(value != 0)
            );
        }
    }
    let head = "#include <assert.h>\n#include <stdint.h>\n#include <stdio.h>\n\
        static long rank = 2, ranks = 4, ours;\nstatic const long param_n = -3;\n\
        #define same(a, b) (ours = (a), assert(ours == (b)))\n";
    run_c(
        MPIS[0],
        &format!("{head}int main(void) {{\n{checks}return 0;\n}}\n"),
        &format!("{STRICT} -O0"),
    );
}

#[test]
fn a_transcript_becomes_events() {
    let output = "\
HDF5-DIAG: Error detected in HDF5 (1.10.8) MPI-process 1:
  #000: H5D.c line 145 in H5Dcreate2(): unable to create dataset
    minor: Unable to initialize object
  #001: H5L.c line 1 in H5L__link_cb(): name already exists
    minor: Object already exists
rank 1: H5Dcreate2 failed on a failed on b\r
rank 10: H5Dclose failed on d
rank 1: injected fault 2: call 1 of H5Dwrite fails
rank 1: wrong data, read by rank 1: 2 of 8 elements, [0, 3] to [1, 4], first 0 for 77, in g, in h
rank 1: reading the data back
rank 1: H5Fopen failed on f.h5
rank 1: read back 9 elements; 1 blocks were wrong
rank 1: done, with errors";
    assert!(transcript::reports_errors(1, output) && !transcript::reports_errors(10, output));
    let events = transcript::events(1, output.as_bytes());
    let [
        Event::Failed(failed),
        Event::Struck(1),
        Event::Damaged(damage),
        Event::Unreadable(unreadable),
        verified,
        Event::Finished,
    ] = &events[..]
    else {
        panic!("{events:#?}")
    };
    assert_eq!(failed.to_string(), "H5Dcreate2 failed on a failed on b: name already exists");
    assert_eq!((&*failed.class, &*unreadable.class), ("Object already exists", ""));
    assert_eq!(
        (damage.stage, &*damage.dataset, &damage.last[..]),
        (Stage::Read, "g, in h", &[1, 4][..])
    );
    assert_eq!(*verified, Event::Verified { elements: 9, damaged_blocks: 1 });
}
