//! Each outcome, from a job that really has it.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{
    Sandbox, WORKER, assert_has, assert_lost_the_split_race, items, require, sample, text,
};

/// Runs two ranks of a healthy scenario, with mischief on rank 1.
fn with_mischief(sandbox: &Sandbox, kind: &str, flags: &str) -> Value {
    let mischief = sandbox.mischief(kind);
    sandbox.run(&format!("run mpio-independent -n 2 --out out {mischief} {flags}")).exits(1);
    sandbox.report("out")
}

#[test]
fn the_split_file_hang_is_one_finding_with_a_gdb_backtrace_for_each_rank() {
    require!(WORKER, "gdb");
    let sandbox = Sandbox::new();
    sandbox.write(".gdbinit", "shell touch obeyed-gdbinit\nquit\n");
    let arguments = "run split-meta.yaml -n 4 --repeat 6 --expect hang --allow error --out out";
    let finished = sandbox.output(sandbox.command(arguments).env("HOME", sandbox.path("")));
    let finished = finished.exits(0).says("split-meta hung in").says("H5Fopen > MPI_File_close");
    assert!(finished.stdout.lines().count() <= 24);

    let report = sandbox.report("out");
    let hangs: Vec<_> =
        items(&report["findings"]).iter().filter(|f| f["outcome"] == "hang").collect();
    let [hang] = hangs[..] else { panic!("{hangs:#?}") };
    assert_eq!((&hang["count"], text(&hang["kind"])), (&report["counts"]["hang"], "deadlock"));
    assert_lost_the_split_race(hang);
    assert_has(&hang["summary"], "in MPI_File_close on foo.h5.meta");

    let calls =
        |group: &Value| format!("{} > {}", text(&group["hdf5_call"]), text(&group["mpi_call"]));
    let mut places: Vec<_> = items(&hang["groups"]).iter().map(calls).collect();
    places.sort();
    // MPICH's file sync doesn't wait, so there the winners get further.
    let on_open_mpi = text(&report["stack"]["mpi"]).starts_with("Open MPI");
    let expected = match on_open_mpi {
        true => ["H5Fopen > MPI_File_close", "H5Fopen > MPI_File_sync"],
        false => ["H5Fclose > MPI_Barrier", "H5Fopen > MPI_File_close"],
    };
    assert_eq!(places, expected);

    assert_eq!(items(&hang["backtraces"]).len(), 4);
    for (rank, backtrace) in items(&hang["backtraces"]).iter().enumerate() {
        assert_eq!((&backtrace["rank"], &backtrace["source"]), (&json!(rank), &json!("gdb")));
        let file = sandbox.read(&format!("out/{}", text(&backtrace["path"])));
        assert!(file.contains("Thread 2") && file.contains(" in H5F"), "{file}");
    }
    assert!(sandbox.read("out/report.md").contains("H5Fopen > MPI_File_close"));
}

#[test]
fn the_healthy_scenarios_pass_and_h5dump_reads_their_files() {
    require!(WORKER, "h5dump");
    let sandbox = Sandbox::new();
    for (name, ranks) in [("mpio-collective", 4), ("mpio-independent", 4), ("sec2-serial", 1)] {
        let report = sandbox.run(&format!("run {name} --out {name} --json")).exits(0).json();
        assert_eq!(report, sandbox.report(name));
        let trial = &report["trials"][0];
        assert_eq!(trial["world_size"], ranks);
        assert_eq!(trial["verified_elements"], 32 * 1024 * ranks + (10 * ranks + 1) * 64);

        let file = sandbox.path(name).join(text(&trial["data"])).join("foo.h5");
        let dump =
            Command::new("h5dump").args(["-y", "-w1", "-d", "/g31/d"]).arg(file).output().unwrap();
        assert!(dump.status.success(), "{dump:?}");
        let dump = String::from_utf8(dump.stdout).unwrap();
        let values: Vec<i64> =
            dump.lines().flat_map(|l| l.trim_matches([' ', ',']).parse()).collect();
        assert_eq!(values.len(), 1024 * ranks);
        assert!(values[0] > 0 && values.windows(2).all(|pair| pair[1] == pair[0] + 1));
    }
}

#[test]
fn every_type_and_an_uneven_or_empty_share_verifies() {
    require!(WORKER);
    let sandbox = Sandbox::new();
    let types = ["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f32", "f64"];
    let entry = |t| {
        format!("  - {{ path: '/a b/é/{t}-{{i}}', count: 5, type: {t}, shape: [i + 1, 3, 50] }}\n")
    };
    let datasets =
        types.map(entry).concat() + "  - { path: large, type: u8, shape: [3, 1MiB + 1] }\n";
    sandbox.write("s.yaml", format!("fill: {{ transfer: collective }}\ndatasets:\n{datasets}"));
    let report = sandbox.run("run s.yaml -n 3 --json --set allocate.driver=mpio").exits(0).json();
    assert_eq!(report["trials"][0]["verified_elements"], 10 * 15 * 150 + 3 * ((1 << 20) + 1));
}

#[test]
fn any_mix_of_members_works_on_one_rank() {
    require!(WORKER);
    let sandbox = Sandbox::new();
    for (meta, raw) in [("sec2", "sec2"), ("sec2", "mpio"), ("mpio", "sec2"), ("mpio", "mpio")] {
        let set = format!("--set fill.driver.split.meta={meta} --set fill.driver.split.raw={raw}");
        sandbox
            .run(&format!("run split-earliest -n 1 --repeat 1 --out {meta}{raw} {set}"))
            .exits(0);
        assert!(sandbox.path(&format!("{meta}{raw}/trials/1/data/foo.h5.raw")).exists());
    }
}

#[test]
fn access_settings_reach_hdf5() {
    require!(WORKER, "cc");
    let sandbox = Sandbox::new();
    sandbox.write(
        "s.yaml",
        "file: { libver: [v18, v110], sieve_buffer: 1, chunk_cache: 2KiB, alignment: [3, 4096],
                 metadata_cache: 64KiB, file_locking: false }
fill: { sieve_buffer: 5, collective_metadata_reads: true, collective_metadata_writes: true,
        hints: { romio_cb_write: enable } }
datasets: [{ path: d, type: i32, shape: [8] }]",
    );
    sandbox.run(&format!("run s.yaml --out out {}", sandbox.mischief("describe"))).exits(0);
    let expected = "libver 1 2, sieve 5, chunks 2048, alignment 3 4096, collective 1 1\n\
                    metadata cache 65536\n";
    assert_eq!(sandbox.read("out/trials/1/rank-1.log"), expected);
}

#[test]
fn the_tempting_fix_corrupts_data_and_the_real_one_passes() {
    require!(WORKER);
    let sandbox = Sandbox::new();
    // About half of all trials lose data, and the run stops at the first.
    let flags = "--repeat 100 --fail-fast --allow hang --timeout 10 --expect corrupt --json";
    let report = sandbox.run(&format!("run split-v18 {flags}")).exits(0).json();
    let damage = &items(&report["findings"]).last().unwrap()["damage"][0];
    let owner = damage["rank"].as_u64().unwrap();
    assert_eq!(damage["first"][0].as_u64().unwrap() / 1024, owner, "{damage}");
    sandbox.run("run split-earliest --repeat 5").exits(0).says("passed in 5 of 5 trials");
}

#[test]
fn a_lost_write_is_corrupt_with_its_dataset_range_and_rank() {
    require!(WORKER, "cc");
    let report = with_mischief(&Sandbox::new(), "forget", "");
    assert_eq!(report["outcome"], "corrupt");
    let summary = text(&report["findings"][0]["summary"]);
    let expected = "1 block read back wrong, first g2/d [1024] to [2047], written by rank 1: \
                    1024 of 1024 elements wrong; the first is 0";
    assert!(summary.contains(expected), "{summary}");
}

#[test]
fn a_failed_call_is_an_error_in_hdf5s_words_under_each_policy() {
    require!(WORKER);
    let sandbox = Sandbox::new();
    for policy in ["continue", "abort", "exit"] {
        let report = sandbox.run(&format!(
            "run sec2-serial --set fill.transfer=collective --json --set on_error={policy}"
        ));
        let finding = &report.exits(1).json()["findings"][0];
        assert_eq!(finding["outcome"], "error");
        assert_eq!(finding["groups"][0]["hdf5_call"], "H5Dwrite");
        assert!(
            text(&finding["cause"]).contains("collective access for MPI-based driver"),
            "{finding}"
        );
    }
}

#[test]
fn a_rank_that_leaves_its_peers_waiting_is_an_error_not_a_hang() {
    require!(WORKER, "cc");
    let report = with_mischief(&Sandbox::new(), "exit", "");
    assert_eq!(report["findings"][0]["summary"], "rank 1 exited with status 7");
    let report = with_mischief(&Sandbox::new(), "refuse", "--set on_error=abort");
    assert_eq!(report["outcome"], "error");
}

#[test]
fn a_failed_call_that_leads_to_a_hang_is_its_cause() {
    require!(WORKER, "cc");
    let report =
        with_mischief(&Sandbox::new(), "refuse", "--set fill.transfer=collective --set groups=4");
    assert_eq!(report["outcome"], "hang");
    assert!(
        text(&report["findings"][0]["cause"]).contains("H5Dwrite failed on /g0/d"),
        "{report:#}"
    );
    assert!(
        !report["findings"][0]["observed"].to_string().contains(".rs:"),
        "the worker's lines are noise"
    );
}

#[test]
fn a_crash_gets_a_backtrace_from_where_it_happened() {
    require!(WORKER, "cc", "gdb");
    let sandbox = Sandbox::new();
    let report = with_mischief(&sandbox, "segv", "--repeat 2");
    assert_eq!(report["counts"]["crash"], 2);
    let [finding] = items(&report["findings"]) else { panic!("{report:#}") };
    assert_eq!(finding["summary"], "rank 1 died of SIGSEGV in H5Dwrite");
    assert!(
        text(&finding["groups"][1]["frames"][0]["line"]).contains("mischief.c:"),
        "{finding:#}"
    );
    assert!(sandbox.read("out/trials/1/rank-1.gdb.txt").contains("mischief.c:"));
    let quick = sandbox.read("out/trials/2/rank-1.quick.txt");
    assert!(quick.lines().next().unwrap().contains(" in H5Dwrite at "), "{quick}");
    assert!(!sandbox.path("out/trials/2/rank-1.gdb.txt").exists());
}

#[test]
fn a_rank_that_is_killed_has_crashed() {
    require!(WORKER, "cc");
    let report = with_mischief(&Sandbox::new(), "kill", "--gdb never");
    assert_eq!(report["findings"][0]["signature"], "v1:crash:died of SIGKILL in H5Dwrite");
}

#[test]
fn a_rank_that_sleeps_for_longer_than_the_user_allows_stalls_the_job() {
    require!(WORKER, "cc");
    let report = with_mischief(&Sandbox::new(), "sleep", "--stall 2");
    let finding = &report["findings"][0];
    assert_eq!((text(&finding["outcome"]), text(&finding["kind"])), ("hang", "stall"));
    assert_eq!(finding["groups"][1]["hdf5_call"], "H5Dwrite");
    assert_has(&report["summary"], "stalled in 1 of 1 trial. No deadlock was proved.");
}

#[test]
fn a_job_that_is_slow_is_never_hung() {
    require!(WORKER, "cc");
    for kind in sample(2, ["dawdle", "trickle", "compute", "stop"]) {
        let report = with_mischief(&Sandbox::new(), kind, "--timeout 4 --gdb never");
        assert_eq!(report["outcome"], "timeout", "{kind}: {report:#}");
    }
    let sandbox = Sandbox::new();
    sandbox
        .run("run mpio-collective --timeout 1ms --set groups=5000 --gdb never --expect timeout")
        .exits(0);
}
