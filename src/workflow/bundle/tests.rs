use std::path::PathBuf;

use serde_json::{Value, json};
use strum::VariantArray;

use super::filter::{Filter, Program};
use super::*;
use crate::report::Subject;
use crate::system::privacy::Private;

/// Calls `test` with the filter for a report. `CASE` is a variable that is withheld.
fn with_filter<T>(report: &Value, extras: &[Extra], test: impl FnOnce(&Filter) -> T) -> T {
    let request = Request {
        directory: &PathBuf::new(),
        upstream: Upstream::Hdf5,
        extras,
        added: &[],
        patch: None,
        variables: &[],
        hidden: &[],
    };
    let private = Private { variables: [("CASE".into(), "x".into())].into(), ..Private::default() };
    test(
        &Filter::new(&request, private, std::slice::from_ref(report), &Subject::default()).unwrap(),
    )
}

/// A report as a bundle has it.
fn filtered(mut report: Value, program: Program, extras: &[Extra]) -> Value {
    with_filter(&report.clone(), extras, |filter| fields::keep_safe(&mut report, filter, program));
    report
}

/// The place of each value, such as `/findings/0/cause`, with the value.
fn leaves(place: String, value: &Value) -> Vec<(String, &Value)> {
    let inner: Vec<(String, _)> = match value {
        Value::Array(items) => (0..).map(|at: u32| at.to_string()).zip(items).collect(),
        Value::Object(fields) => fields.iter().map(|(name, value)| (name.clone(), value)).collect(),
        _ => return vec![(place, value)],
    };
    inner.into_iter().flat_map(|(name, value)| leaves(format!("{place}/{name}"), value)).collect()
}

#[test]
fn a_scenarios_reports_lose_only_their_directories() {
    for command in ["run", "test", "matrix", "bisect", "fix", "reduce", "explore"] {
        let path = format!("{}/tests/stored/schema-1/{command}.json", env!("CARGO_MANIFEST_DIR"));
        let report: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
        let safe = filtered(report.clone(), Program::Own, &[]);
        assert_eq!(Stored::read(&safe.to_string()).map(|stored| stored.command()), Ok(command));
        for (place, before) in leaves(String::new(), &report) {
            let after = safe.pointer(&place).unwrap_or_else(|| panic!("{command} lost {place}"));
            let (old, new) = (before.as_str().unwrap_or(""), after.as_str().unwrap_or("?"));
            let is_shortened = new.strip_prefix("...").is_some_and(|last| old.ends_with(last));
            let is_outside = new.is_empty() && !old.starts_with("trials/");
            let is_place = place.ends_with("/directory") || place.ends_with("/path");
            assert!(
                before == after || is_shortened || (is_place && is_outside),
                "{place}: {after}"
            );
        }
    }
}

#[test]
fn a_field_that_is_not_listed_keeps_only_numbers() {
    let report = json!({
        "new": "x", "newer": { "summary": "x" }, "newest": [1, 2], "summary": { "x": "x" },
        "trials": [{ "number": 1, "input": ["x"] }], "env": "x",
    });
    let expected = json!({ "newest": [1, 2], "trials": [{ "number": 1 }] });
    assert_eq!(filtered(report, Program::Command, Extra::VARIANTS), expected);
}

#[test]
fn a_command_line_keeps_what_is_known_to_be_safe() {
    let shown = |field: &str, line: &str, program, extras: &[Extra]| {
        let report = json!({ "stack": { field: shlex::split(line) } });
        let words = filtered(report, program, extras)["stack"][field].take();
        crate::util::text::shell_line(serde_json::from_value::<Vec<String>>(words).unwrap())
    };
    let own = "h5repro run -n4 --stall=5s --env CASE=x --env=FI_PROVIDER=tcp --set pin=x --setup 'a x' \
        --launcher-arg --json --new x -x --out p/q/out --stack hdf5=/p/q/h,mpi=/usr -- p/q/app -p x";
    let cases: [(_, _, _, &[_], _); 5] = [
        (
            "command_line",
            own,
            Program::Command,
            &[],
            "h5repro run -n4 --stall=5s --env CASE=WITHHELD --env=FI_PROVIDER=tcp --set pin=WITHHELD \
             --setup WITHHELD --launcher-arg WITHHELD WITHHELD WITHHELD WITHHELD --out .../out \
             --stack hdf5=.../h,mpi=/usr -- .../app WITHHELD",
        ),
        (
            "command_line",
            "h5repro run /p/a.c -é -- x y",
            Program::SourceFile,
            &[],
            "h5repro run .../a.c WITHHELD -- WITHHELD",
        ),
        (
            "command_line",
            "h5repro run s --set n=a/b --set env.CASE=y --set env={CASE:y} --seed",
            Program::Own,
            &[],
            "h5repro run s --set n=a/b --set env.CASE=WITHHELD --set env=WITHHELD --seed",
        ),
        (
            "command_line",
            "h5repro run --setup ls -- app -n 4 --pwd ab --token=ab --in=/p/q/f a@b.org",
            Program::Command,
            &[Extra::Arguments],
            "h5repro run --setup ls -- app -n 4 --pwd WITHHELD --token=WITHHELD --in=.../f EMAIL-ADDRESS",
        ),
        (
            "launcher",
            "/p/q/srun --ntasks=2 -A x --export=ALL --export=x --mca io romio321 -genv CASE x -n",
            Program::Own,
            &[],
            ".../srun --ntasks=2 WITHHELD --export=ALL WITHHELD --mca io romio321 WITHHELD -n",
        ),
    ];
    for (field, line, program, extras, expected) in cases {
        assert_eq!(shown(field, line, program, extras), expected);
    }
}

#[test]
fn quoted_output_is_taken_out_of_findings_and_searches() {
    const OWN: &str = "on rank 1, at a.c:3, H5Dwrite failed on /g/d: no space";
    const MPI: &str = "Abort(3) on node 0";
    let report = json!({
        "findings": [
            { "outcome": "error", "cause": format!("one\ntwo\n{MPI}"), "observed": ["three"] },
            { "outcome": "hang", "cause": "rank 0 skipped a call" },
            { "outcome": "error", "cause": OWN, "cause_kind": "exception", "exception": "KeyError: x" },
        ],
        "points": [{ "summary": "the --setup command failed\nfour" }],
        "rejected": [{ "outcome": "error", "reason": "fails with an error (MPI_Recv: five)" }],
        "cells": [{ "axes": { "pin": "six", "ranks": "2", "OMP_X": "1" } }, { "axes": { "pin": "seven" } }],
    });
    let gap = |lines| format!("[h5repro: {lines} of output left out]");
    let expected = json!({
        "findings": [
            { "outcome": "error", "cause": format!("{}\n{MPI}", gap("2 lines")), "observed": [gap("1 line")] },
            report["findings"][1],
            { "outcome": "error", "cause": OWN, "cause_kind": "exception", "exception": gap("1 line") },
        ],
        "points": [{ "summary": format!("the --setup command failed\n{}", gap("1 line")) }],
        "rejected": [{ "outcome": "error", "reason": "fails with an error" }],
        "cells": [{ "axes": { "pin": "WITHHELD-1", "ranks": "2", "OMP_X": "1" } }, { "axes": { "pin": "WITHHELD-2" } }],
    });
    assert_eq!(filtered(report.clone(), Program::Command, &[]), expected);
    assert_eq!(
        filtered(report.clone(), Program::Command, &[Extra::Arguments, Extra::Output]),
        report
    );
}

#[test]
fn a_scenario_keeps_its_datasets_and_loses_the_paths_in_its_prose() {
    with_filter(&Value::Null, &[], |filter| {
        let scrubbed = |source: &Source| {
            let scenario = Scenario::load(source, &Overrides::default()).unwrap();
            filter.scenario(&source.text, &Subject::of(&scenario, &[]))
        };
        for source in crate::scenario::catalogue::all() {
            assert_eq!(scrubbed(&source), source.text);
        }
        let text = |path| {
            format!(
                "description: |\n  From: {path}\ndatasets: # {path}\n  - path: /p/q/a\n    type: i32\n    shape: [8/2]\n"
            )
        };
        assert_eq!(
            scrubbed(&Source { name: "s.yaml".into(), text: text("/p/q/a") }),
            text(".../a")
        );
    })
}
