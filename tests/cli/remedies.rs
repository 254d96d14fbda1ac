//! `fix`, `reduce` and `explore`, and the delays that they rest on.
//!
//! Most ask for a lax standard, to save trials. `ci/remedies` runs them at the default one.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{
    Sandbox, assert_has, eventually, fixture, items, require, sample, signal_group, text,
};

/// 3 perturbed trials and 1 plain one.
const LAX: &str = "--max-rate 25% --confidence 0.5";
const QUICK: &str = "-n 1 --stack system:mpich";
const OPEN: &str = "\
ranks: 2
steps:
  - { if: rank == 0, then: [create_file: { driver: sec2 }, close_file] }
  - barrier
  - open_file: { read_only: true }
  - close_file
";

fn changes(list: &Value) -> Vec<&Value> {
    items(list).iter().map(|one| &one["changes"]).collect()
}

#[test]
fn a_skipped_write_is_joined_or_made_independent() {
    require!("h5pcc.mpich");
    let sandbox = Sandbox::new();
    let finished =
        sandbox.run(&format!("fix h5py-965 --stack system:mpich {LAX} --fixes 2 --out o")).exits(0);
    finished
        .says("+ - write: {select: none, transfer: collective}")
        .says("H5Sselect_none(file_space);")
        .says("evidence for this workload");
    let report = sandbox.report("o");
    let join = json!({ "steps": "join the collective transfer with an empty selection" });
    assert_eq!(
        changes(&report["fixes"]),
        [&join, &json!({ "steps.2.then.0.write.transfer": "independent" })]
    );
    let fix = &report["fixes"][0];
    assert_eq!(
        (&fix["trials"], &fix["data_checked"], &fix["unsupported"]),
        (&json!(4), &json!(true), &json!([]))
    );
    sandbox.run(&format!("test {} -n 3 --stack system:mpich", text(&fix["scenario"]))).exits(0);
}

#[test]
fn a_c_file_is_fixed_by_its_environment_and_says_that_its_data_was_not_checked() {
    require!("h5pcc.openmpi");
    let sandbox = Sandbox::new();
    sandbox.run("export ompi-10546 -o read.c").exits(0);
    let is_buggy = sandbox.run("run read.c -n 3 --stack system:openmpi").code == Some(1);
    let finished =
        sandbox.run(&format!("fix read.c -n 3 --stack system:openmpi {LAX} --fixes 1 --repeat 9"));
    match is_buggy {
        true => finished
            .exits(0)
            .says("OMPI_MCA_io=^ompio (data not checked)")
            .says("export OMPI_MCA_io="),
        false => finished.exits(1).says("did not fail"),
    };
}

#[test]
fn a_change_that_stops_the_failure_but_corrupts_the_data_is_rejected() {
    require!("h5pcc.mpich");
    let sandbox = Sandbox::new();
    sandbox.script(
        "job",
        r#"[ "$MPIR_CVAR_NOLOCAL$HDF5_USE_FILE_LOCKING" ] && echo "$MPIR_CVAR_NOLOCAL" > "$1/out""#,
    );
    let mpi = sandbox.stand_in();
    let fix = |flags: &str| {
        sandbox.run(&format!("fix {QUICK} {LAX} {flags} --verify 'grep -q 1 {{trial_dir}}/out' --json -- {mpi} ./job {{trial_dir}}"))
    };
    let report = fix("").exits(0).json();
    assert_eq!(changes(&report["fixes"]), [&json!({ "env.MPIR_CVAR_NOLOCAL": "1" })]);
    assert_eq!(report["fixes"][0]["data_checked"], true);
    let corrupting = items(&report["rejected"]).iter().filter(|one| one["outcome"] == "corrupt");
    let corrupting: Vec<_> = corrupting.map(|one| &one["changes"]).collect();
    assert_eq!(corrupting, [&json!({ "env.HDF5_USE_FILE_LOCKING": "FALSE" })]);

    let report = fix("--keep transport").exits(1).json();
    assert_has(&report["summary"], "No fix was found");
    assert!(items(&report["rejected"]).len() > 5);
}

/// Tries only the MPI-IO component on one case of `nonfix.c`.
fn fix_by_component(sandbox: &Sandbox, mpi: &str, case: &str) -> Value {
    let kept = "read_sieving write_sieving io_algorithm collective_algorithm transport one_sided \
                derived_types file_locking hints";
    let keep: String = kept.split(' ').map(|knob| format!(" --keep {knob}")).collect();
    let source = fixture("nonfix.c");
    sandbox.run(&format!("fix {source} --stack system:{mpi} {LAX}{keep} --json -- {case}")).json()
}

#[test]
fn a_variable_that_stops_a_failure_by_making_every_call_fail_is_no_fix() {
    require!("h5pcc.openmpi");
    let report = fix_by_component(&Sandbox::new(), "openmpi", "colon");
    assert_eq!(report["fixes"], json!([]));
    let rejected = &report["rejected"][0];
    assert_eq!(rejected["changes"], json!({ "env.OMPI_MCA_io": "^ompio" }));
    assert_has(&rejected["reason"], "H5Fcreate failed on out_12:00.h5");
}

#[test]
fn a_fix_may_probe_for_what_is_not_there_but_not_lose_work() {
    require!("h5pcc.mpich");
    let sandbox = Sandbox::new();
    let cases = [
        ("buried", "H5Gclose failed"),
        ("partial", "elements of datasets: 64 against 128"),
        ("unsaved", "bytes through MPI-IO: 256 against 512"),
        ("shorter", "bytes in its files: 256 against 512"),
        ("refused", "MPI_File_write_at failed"),
    ];
    for (case, reason) in sample(2, cases) {
        let report = fix_by_component(&sandbox, "mpich", case);
        assert_eq!(report["fixes"], json!([]), "{case}");
        assert_has(&report["rejected"][0]["reason"], reason);
    }
    let fix = &fix_by_component(&sandbox, "mpich", "probes")["fixes"][0];
    assert_has(&fix["caveats"][0], "as in the original: H5Dopen2 failed on /optional");
    assert_has(&fix["caveats"][1], "H5Fopen failed on restart.h5");
}

#[test]
fn a_subject_that_does_not_fail_or_cannot_run_is_not_searched() {
    require!("h5pcc.mpich");
    let sandbox = Sandbox::new();
    let mpi = sandbox.stand_in();
    sandbox
        .run(&format!("fix {QUICK} --repeat 6 -- {mpi} true"))
        .exits(1)
        .says("did not fail in 6 trials, 4 of them perturbed");
    let report =
        sandbox.run("reduce sec2-serial --stack system:mpich --repeat 2 --json").exits(1).json();
    assert_eq!(report["scenario"], Value::Null);
    sandbox
        .run(&format!("explore {QUICK} --repeat 2 -- {mpi} true"))
        .exits(1)
        .says("saw no MPI-IO call");
    sandbox.run(&format!("explore {QUICK} -- false")).exits(1).says("fails by itself");
    for verb in ["fix", "explore"] {
        sandbox
            .run(&format!("{verb} {QUICK} --setup false -- true"))
            .exits(125)
            .says("could not be tested");
    }
    sandbox.run("fix split-meta --keep drivr").exits(2).says("the nearest is `driver`");
    sandbox.run("fix split-meta --max-rate 0").exits(2).says("expected a number from");
    sandbox.run("reduce -- true").exits(125).says("could not be tested");
}

#[test]
fn a_search_that_is_stopped_reports_the_best_so_far_and_claims_no_more() {
    require!("h5pcc.mpich");
    let sandbox = Sandbox::new();
    let endless = "--max-rate 0.00001 --json";
    let job = format!("-- {} sh -c '[ $ROMIO_FSTYPE_FORCE ]'", sandbox.stand_in());
    let child = sandbox.command(&format!("fix {QUICK} {endless} {job}")).spawn().unwrap();
    eventually("a candidate has passed", || sandbox.read("stderr").contains("10 pass"));
    signal_group(&child, Signal::SIGINT);
    let report = sandbox.finish(child).exits(130).json();
    assert_eq!((&report["state"], &report["fixes"]), (&json!("interrupted"), &json!([])));
    assert_eq!(changes(&report["unproved"]), [&json!({ "env.ROMIO_FSTYPE_FORCE": "ufs:" })]);

    let report = sandbox.run(&format!("fix {QUICK} {endless} --budget 1s {job}")).exits(1).json();
    assert_eq!((&report["state"], &report["fixes"]), (&json!("out_of_time"), &json!([])));
}

#[test]
fn a_reduced_scenario_and_its_c_have_the_same_failure() {
    require!("h5pcc.mpich");
    let sandbox = Sandbox::new();
    let skip = "{ if: rank == 0, then: [write: { transfer: collective }] }";
    let dataset =
        format!("create_dataset: {{ path: d, type: i8, shape: [ranks] }}, {skip}, close_dataset");
    let steps = format!("[create_file, create_group: g, close_group, {dataset}, close_file]");
    sandbox.write("s.yaml", format!("file: {{ libver: v18 }}\nsteps: {steps}"));
    let report = sandbox.run("reduce s.yaml --stack system:mpich --json").exits(0).json();
    assert_eq!(report["after"], json!({ "ranks": 2, "datasets": 1, "steps": 5 }));
    assert!(!std::fs::read_to_string(text(&report["scenario"])).unwrap().contains("libver"));
    for file in ["scenario", "c"] {
        let finding =
            sandbox.finding(&format!("{} --stack system:mpich --gdb never", text(&report[file])));
        assert_eq!(finding["signature"], report["signature"]);
    }
}

#[test]
#[ignore = "heavy"]
fn exploring_an_open_tells_the_librarys_deadlock_from_the_applications() {
    require!("h5pcc.mpich");
    let sandbox = Sandbox::new();
    sandbox.write("open.yaml", OPEN);
    let report = sandbox
        .run("explore open.yaml --stack system:mpich --repeat 1 --json --out o")
        .exits(0)
        .json();
    let with = |fault: &str| {
        let found = items(&report["findings"]).iter().find(|finding| finding["fault"] == fault);
        found.unwrap_or_else(|| panic!("{fault}: {report:#}"))
    };
    assert_eq!(with("MPI_File_open@rank=0,nth=1,do=fail-after")["blame"], "application");
    let size = with("MPI_File_get_size@rank=0,nth=1,do=fail");
    let is_old = ["1.10.", "1.12.0", "1.12.1"]
        .iter()
        .any(|old| text(&report["stack"]["hdf5"]).starts_with(old));
    if is_old {
        assert_eq!((&size["blame"], &size["repeated"]["same"]), (&json!("library"), &json!(2)));
        assert!(sandbox.path("o").join(text(&size["backtraces"][0]["path"])).exists());
    }
    let command = text(&size["repeat_with"]).strip_prefix("h5repro run ").unwrap();
    assert_eq!(sandbox.finding(&format!("--gdb never {command}"))["signature"], size["signature"]);
}

#[test]
fn a_seed_gives_the_same_delays_again() {
    require!("h5pcc.mpich");
    let sandbox = Sandbox::new();
    sandbox.write(
        "s.yaml",
        "ranks: 1\nsteps: [create_file, { for: i, count: 9, do: [flush] }, close_file]",
    );
    let seeds = |flags: &str| {
        let report = sandbox
            .run(&format!("run s.yaml --stack system:mpich --repeat 2 --json {flags}"))
            .exits(0)
            .json();
        [0, 1].map(|trial| report["trials"][trial]["seed"].as_u64())
    };
    let [first, second] = seeds("--perturb");
    assert!(first.is_some() && first != second);
    assert_eq!(seeds(&format!("--seed {}", first.unwrap())), [first; 2]);
    assert_eq!(seeds(""), [None; 2]);
}

#[test]
fn delays_bring_out_a_rare_race() {
    require!("h5pcc.mpich");
    let sandbox = Sandbox::new();
    let rare = "split-v18 --set file.sieve_buffer=0 --stack system:mpich --gdb never";
    let report = sandbox
        .run(&format!("run {rare} --perturb --repeat 150 --fail-fast --json"))
        .exits(1)
        .json();
    assert_has(&report["findings"][0]["summary"], "incorrect metadata checksum");
}
