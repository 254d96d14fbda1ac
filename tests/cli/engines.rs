//! The two engines, against each other; and which one is chosen.

use serde_json::Value;

use crate::random;
use crate::support::{H5REPRO, MPIS, Sandbox, WORKER, in_turn, is_heavy, items, require, text};

/// Runs a scenario on both engines, asserts that they agree, and returns the outcome; or nothing if it runs only as C.
fn compare(sandbox: &Sandbox, scenario: &str, label: &str) -> Option<String> {
    let run = |engine: &str| {
        let out = format!("{label}-{engine}");
        let run = format!("run {scenario} --engine {engine} --repeat 1 --gdb never --out {out}");
        if sandbox.run(&run).stderr.contains("the native engine doesn't have") {
            return None;
        }
        let report = sandbox.report(&out);
        assert_eq!(report["engine"], engine);
        let history = |rank| {
            std::fs::read_to_string(
                sandbox.path(&format!("{out}/trials/1/rank-{rank}.collectives.txt")),
            )
            .ok()
        };
        let histories: Vec<_> = (0..report["ranks"].as_u64().unwrap()).map(history).collect();
        Some((report, histories))
    };
    let (native, c) = (run("native")?, run("c")?);
    // The C of a scenario that has no use for HDF5 doesn't load it.
    let library = if label.starts_with("mpi-") { "/stack/mpi_library" } else { "/stack" };
    let facts = |report: &Value| {
        let (stack, trial) = (report.pointer(library).unwrap(), &report["trials"][0]);
        [stack, &trial["outcome"], &report["faults"], &trial["verified_elements"]].map(Value::clone)
    };
    assert_eq!(
        facts(&native.0),
        facts(&c.0),
        "{label}: {:#}\n{:#}",
        native.0["findings"],
        c.0["findings"]
    );
    let outcome = text(&native.0["outcome"]);
    for (rank, histories) in native.1.iter().zip(&c.1).enumerate() {
        // Once one rank has exited with an error, the launcher may kill another before it is asked.
        let may_be_cut = ["error", "corrupt"].contains(&outcome)
            && (histories.0.is_none() || histories.1.is_none());
        assert!(may_be_cut || histories.0 == histories.1, "{label}, rank {rank}: {histories:#?}");
    }
    Some(outcome.into())
}

fn assert_compiles_cleanly(sandbox: &Sandbox, scenario: &str, number: usize) {
    sandbox.run(&format!("export {scenario} -o strict.c --force")).exits(0);
    for mpi in in_turn(number, MPIS) {
        let flags = "-shlib -std=c99 -pedantic -O2 -Wall -Wextra -Werror -c strict.c";
        sandbox.output(&mut sandbox.program(format!("h5pcc.{mpi}").as_ref(), flags)).exits(0);
    }
}

#[test]
fn both_engines_make_the_same_calls_for_the_catalogue() {
    require!(WORKER, "h5pcc.openmpi", "h5pcc.mpich");
    let sandbox = Sandbox::new();
    let list = sandbox.run("list --json").json();
    let names = items(&list["scenarios"]).iter().map(|scenario| text(&scenario["name"]));
    let always = ["h5py-1108", "mpi-basics"];
    let others =
        names.filter(|name| !always.contains(name)).step_by(if is_heavy() { 1 } else { 10 });
    for (number, name) in others.chain(always).enumerate() {
        assert_compiles_cleanly(&sandbox, name, number);
        let is_race = sandbox.run(&format!("list {name}")).stdout.contains("\nrepeat:");
        if !is_race && !name.contains("-large-") {
            compare(&sandbox, name, name);
        }
    }
    let history = sandbox.read("h5py-1108-c/trials/1/rank-0.collectives.txt");
    let calls: Vec<_> = history.lines().filter_map(|line| line.split_whitespace().nth(2)).collect();
    assert_eq!(calls, ["H5Fcreate", "H5Dcreate2", "H5Dwrite", "H5Dwrite", "H5Dwrite", "H5Dwrite"]);
}

fn compare_random(seeds: std::ops::Range<u64>) {
    require!(WORKER, "h5pcc.openmpi", "h5pcc.mpich");
    let sandbox = Sandbox::new();
    for seed in seeds {
        let (scenario, outcome) = random::scenario(seed);
        println!("seed {seed}:\n{scenario}");
        sandbox.write("random.yaml", &scenario);
        assert_compiles_cleanly(&sandbox, "random.yaml", seed as usize);
        assert_eq!(compare(&sandbox, "random.yaml", &format!("seed-{seed}")).unwrap(), outcome);
    }
}

#[test]
fn both_engines_make_the_same_calls_for_random_scenarios() {
    compare_random(if is_heavy() { 0..162 } else { 0..4 });
}

#[test]
fn both_engines_find_the_same_damage() {
    require!(WORKER, "h5pcc", "cc");
    let sandbox = Sandbox::new();
    let mischief = sandbox.mischief("forget");
    for (kind, zero) in [("u8", "0"), ("f64", "0"), ("str8", "")] {
        let steps = format!(
            "create_file, create_dataset: {{ path: 'a, in b', type: {kind}, shape: [4, 6] }},
             {{ for: i, count: 3, do: [write: {{ start: [2 * rank, i], count: [2, 2], stride: [1, 3] }}] }},
             {{ if: rank == 1, then: [read: {{ select: block }}] }}, close_dataset, close_file"
        );
        sandbox.write("s.yaml", format!("steps: [{steps}]"));
        let [native, c] = ["native", "c"]
            .map(|engine| sandbox.finding(&format!("s.yaml --engine {engine} {mischief}")));
        assert_eq!(native["signature"], "v1:corrupt:wrong data");
        assert_eq!(
            native["damage"].to_string().replace("\\\"", ""),
            c["damage"].to_string().replace(r#""found":"0""#, &format!(r#""found":"{zero}""#))
        );
        let places: Vec<_> = items(&c["damage"])
            .iter()
            .map(|d| format!("{} {} {} {}", d["stage"], d["first"], d["last"], d["wrong"]))
            .collect();
        assert_eq!(places, [r#""final" [2,2] [3,5] 4"#, r#""read" [2,2] [3,5] 4"#]);
    }
}

#[test]
fn data_larger_than_a_piece_and_strings_of_any_length_read_back() {
    require!(WORKER, "h5pcc");
    let sandbox = Sandbox::new();
    sandbox.write(
        "s.yaml",
        "ranks: 1
steps:
  - create_file: { driver: sec2 }
  - create_dataset: { path: wide, type: str65535, shape: [2, 800] }
  - write: { start: [0, 1], count: [2, 399], stride: [1, 2] }
  - create_dataset: { path: names, type: str, shape: [3, 2] }
  - write
  - read",
    );
    assert_eq!(compare(&sandbox, "s.yaml", "s").unwrap(), "pass");
    assert_eq!(sandbox.report("s-c")["trials"][0]["verified_elements"], 2 * 399 + 6);
}

#[test]
fn an_object_that_is_lost_is_corrupt_even_with_no_data() {
    require!(WORKER, "h5pcc");
    let sandbox = Sandbox::new();
    sandbox
        .write("s.yaml", "steps: [create_file, create_group: 'g{rank}', close_group, close_file]");
    assert_eq!(compare(&sandbox, "s.yaml", "group").unwrap(), "corrupt");
    assert_eq!(compare(&sandbox, "highfive-249 --set growth=0", "dataset").unwrap(), "corrupt");
}

#[test]
fn the_worker_is_used_only_on_its_own_stack() {
    require!(WORKER, "h5pcc.openmpi", "h5pcc.mpich");
    let sandbox = Sandbox::new();
    let run = |flags: &str| sandbox.run(&format!("run sec2-serial --json {flags}"));
    let own = run("--engine native").exits(0).json()["stack"].clone();
    for (mpi, name) in MPIS.into_iter().zip(["Open MPI", "MPICH"]) {
        let is_own = text(&own["mpi"]).starts_with(name);
        let path = format!("{}:{}", sandbox.path(mpi).display(), std::env::var("PATH").unwrap());
        sandbox.script(&format!("{mpi}/h5pcc"), &format!("exec h5pcc.{mpi} \"$@\""));
        let by_path = sandbox.output(sandbox.command("run sec2-serial --json").env("PATH", path));
        for report in
            [by_path, run(&format!("--stack system:{mpi}"))].map(|run| run.exits(0).json())
        {
            assert_eq!(report["engine"], if is_own { "native" } else { "c" });
            assert!(
                text(&report["stack"]["mpi"]).starts_with(name)
                    && text(&report["stack"]["hdf5_library"]).contains(mpi)
            );
        }
        run(&format!("--stack system:{mpi} --engine native")).exits(if is_own { 0 } else { 125 });
    }
}

#[test]
fn without_the_worker_a_scenario_runs_as_c() {
    require!("h5pcc");
    let sandbox = Sandbox::new();
    let alone = sandbox.path("h5repro");
    // Through `cp`, since a file that this process has had open for writing may be busy.
    assert!(std::process::Command::new("cp").arg(H5REPRO).arg(&alone).status().unwrap().success());
    let run = |arguments: &str| sandbox.output(&mut sandbox.program(&alone, arguments));
    run("run mpio-collective --out out").exits(0);
    assert_eq!(sandbox.report("out")["engine"], "c");
    assert!(sandbox.read("out/program.c").contains("H5FD_MPIO_COLLECTIVE"));
    run("run split-meta --engine native").exits(125).says("h5repro-worker is missing");
    run("doctor").exits(1).says("h5repro-worker is missing").says("it read back right");
}

#[test]
fn what_a_stack_cannot_do_is_unusable_on_both_engines() {
    require!(WORKER, "h5pcc.openmpi", "h5pcc.mpich");
    let sandbox = Sandbox::new();
    sandbox.write("huge.yaml", "datasets: [{ path: d, type: f64, shape: [64TiB] }]");
    for engine in ["native", "c"] {
        let run = |arguments| sandbox.run(&format!("run {arguments} --engine {engine}")).exits(125);
        run("sec2-serial --set file.libver=v200").says("this HDF5 is too old");
        run("huge.yaml").says("too little memory");
    }
    let library = |mpi| {
        text(&sandbox.run(&format!("run sec2-serial --json --stack system:{mpi}")).json()["stack"]["hdf5_library"]).to_owned()
    };
    let preload = format!("--env LD_PRELOAD={}", library("mpich"));
    sandbox.run(&format!("run sec2-serial --engine c --stack system:openmpi {preload}")).exits(125);
}
