//! Injected faults: by the recorder, and as a part of exported C.

use serde_json::json;

use crate::support::{MPIS, Sandbox, WORKER, assert_has, fixture, items, require, sample};

const ENGINES: [&str; 2] = ["native", "c"];
const SMALL: &str = "mpio-independent -n 3 --set groups=4 --gdb never";

#[test]
fn the_kth_call_fails_on_the_chosen_ranks() {
    require!(WORKER, "h5pcc");
    let sandbox = Sandbox::new();
    for engine in ENGINES {
        let finding =
            sandbox.finding(&format!("{SMALL} --engine {engine} --fault H5Dwrite@rank=2,nth=3"));
        assert_has(&finding["summary"], "on rank 2, H5Dwrite failed on g2/d: an injected fault");
        assert_eq!(finding["observed"], json!(["injected on rank 2: call 3 of H5Dwrite fails"]));
        let finding = sandbox
            .finding(&format!("{SMALL} --engine {engine} --fault MPI_File_write_at@rank=1,nth=2"));
        assert_has(&finding["summary"], "on rank 1, H5Dwrite failed on g1/d");
    }
}

#[test]
fn a_call_that_fails_after_it_is_made_leaves_no_rank_waiting_in_it() {
    require!(WORKER, "h5pcc");
    let sandbox = Sandbox::new();
    sandbox.write("s.yaml", "steps: [barrier]");
    for engine in ENGINES {
        let finding = sandbox
            .finding(&format!("s.yaml --engine {engine} --fault MPI_Barrier@rank=1,do=fail-after"));
        assert_has(&finding["summary"], "on rank 1, MPI_Barrier failed");
    }
    sandbox.run("run s.yaml --fault H5Fopen@do=fail-after").exits(2).says("is for MPI calls");
}

#[test]
fn both_engines_count_and_check_the_same_calls() {
    require!(WORKER, "h5pcc");
    let sandbox = Sandbox::new();
    sandbox.write("mpi.yaml", "{ communicators: { half: rank }, steps: [barrier] }");
    for engine in ENGINES {
        let run = |arguments| sandbox.run(&format!("run {arguments} --engine {engine} --repeat 1"));
        run("mpi.yaml").exits(0);
        run("mpi.yaml --fault MPI_Barrier").exits(1).says("MPI_Barrier failed on MPI_COMM_WORLD");
        run("mpi.yaml --fault MPI_Comm_split").exits(1).says("MPI_Comm_split failed on half");
        run("split-earliest --fault H5Pset_fapl_mpio@nth=2").exits(125).says("never fired");
        run("split-earliest --fault H5Pset_fapl_mpio --fault H5Fopen")
            .exits(1)
            .says("H5Fopen@rank=all,nth=1,do=fail never");
    }
}

#[test]
fn a_rank_that_aborts_or_is_killed_has_crashed_for_that_reason() {
    require!(WORKER, "h5pcc");
    let sandbox = Sandbox::new();
    for (engine, (effect, signal)) in
        ENGINES.into_iter().flat_map(|e| [("abort", 6), ("kill", 9)].map(|d| (e, d)))
    {
        let finding = sandbox
            .finding(&format!("{SMALL} --engine {engine} --fault H5Dclose@rank=1,do={effect}"));
        assert_eq!(
            (&finding["outcome"], &finding["ends"]),
            (&json!("crash"), &json!([{ "ranks": [1], "signal": signal }]))
        );
        assert_has(&finding["cause"], "injected on rank 1: call 1 of H5Dclose");
        assert!(!finding["summary"].to_string().contains("didn't send"), "{finding:#}");
    }
}

#[test]
fn a_delay_however_long_is_no_hang() {
    require!(WORKER, "h5pcc");
    let sandbox = Sandbox::new();
    for engine in ENGINES {
        let run = |flags| sandbox.run(&format!("run {SMALL} --engine {engine} --json {flags}"));
        let report = run("--fault MPI_Barrier@rank=1,do=delay:1500ms").exits(0).json();
        assert!(report["trials"][0]["seconds"].as_f64().unwrap() > 1.5);
        assert_eq!(
            report["faults"],
            json!([{ "fault": "MPI_Barrier@rank=1,nth=1,do=delay:1s500ms", "trials": 1, "ranks": [1] }])
        );
    }
    for engine in sample(1, ENGINES) {
        let fault = "--fault H5Fopen@rank=1,do=delay:1h --timeout 4 --expect timeout";
        sandbox.run(&format!("run {SMALL} --engine {engine} {fault}")).exits(0);
    }
}

#[test]
fn a_fault_that_never_fires_is_reported() {
    require!(WORKER, "h5pcc");
    let sandbox = Sandbox::new();
    for engine in ENGINES {
        // Only the check of the data reads, and that is no part of the scenario.
        let faults = "--fault H5Dread --fault H5Fcreate@do=delay:1ms";
        sandbox
            .run(&format!("run {SMALL} --engine {engine} {faults}"))
            .exits(125)
            .says("could not be tested")
            .says("The fault H5Dread@rank=all,nth=1,do=fail never fired")
            .says("never fired on ranks 1,2");
    }
}

#[test]
fn any_program_can_be_given_a_fault() {
    require!("h5pcc.openmpi", "h5pcc.mpich");
    let sandbox = Sandbox::new();
    sandbox.run("export hdf5-118 --set faults=null -o open.c").exits(0);
    for mpi in MPIS {
        let finding = sandbox.finding(&format!(
            "open.c --stack system:{mpi} --gdb never --fault MPI_File_get_size@rank=0"
        ));
        assert_eq!(finding["kind"], "deadlock");
        assert_has(
            &finding["cause"],
            "H5Fopen failed on some ranks and not on the others: MPI_File_get_size failed",
        );
    }
    // The rank never enters the barrier, and the proof has to know that.
    let finding = sandbox.finding(&format!(
        "{} --gdb never --fault MPI_Barrier@rank=1 -- none",
        fixture("hdf5_mistakes.c")
    ));
    assert_eq!(finding["kind"], "deadlock", "{finding:#}");
    assert!(
        items(&finding["observed"])
            .contains(&json!("injected on rank 1: call 1 of MPI_Barrier fails"))
    );
}
