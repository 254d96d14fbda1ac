//! A program becomes a scenario that ends as it did, or is said not to.

use serde_json::{Value, json};

use crate::random;
use crate::support::*;

const CHECKPOINTS: &str = "checkpoints.c";
const PARTICLES: &str = "particles.py";

/// Returns the report, and the scenario, which is in `own.yaml`.
#[track_caller]
fn faithfully(sandbox: &Sandbox, outcome: &str, arguments: &str) -> (Value, String) {
    let report = sandbox
        .run(&format!("capture --json -o own.yaml --force --timeout 200 {arguments}"))
        .json();
    assert_eq!(
        [&report["faithful"], &report["outcome"]],
        [&json!(true), &json!(outcome)],
        "{arguments}: {report:#}"
    );
    (report, sandbox.read("own.yaml"))
}

/// What `h5dump -H` says of a file, after its name.
fn structure(sandbox: &Sandbox, file: &str) -> String {
    let dump = sandbox.output(&mut sandbox.shell("h5dump", &format!("-H {file}"))).exits(0).stdout;
    dump.split_once('\n').unwrap().1.into()
}

/// Captures a program that passes and writes this file, and compares that with the scenario's. Returns the report.
#[track_caller]
pub fn assert_same_structure(sandbox: &Sandbox, program: &str, file: &str) -> Value {
    let (report, _) = faithfully(sandbox, "pass", program);
    sandbox.run("run own.yaml --stack system:openmpi --keep-data always --out again").exits(0);
    assert_eq!(
        structure(sandbox, &format!("again/trials/1/data/{file}")),
        structure(sandbox, file)
    );
    report
}

#[test]
fn a_hang_is_captured_with_its_lines_on_the_programs_own_mpi() {
    require!("h5pcc.openmpi", "h5pcc.mpich");
    for mpi in MPIS {
        let sandbox = Sandbox::new();
        sandbox.build(&format!("h5pcc.{mpi}"), CHECKPOINTS, "-shlib -o app");
        let (report, scenario) = faithfully(&sandbox, "hang", "-n 3 -- ./app 30 20");
        assert_eq!(
            [&report["scenario"], &report["left_out"]],
            [&json!(sandbox.path("own.yaml")), &json!([])]
        );
        assert_has(&report["next"], &format!("reduce own.yaml --stack system:{mpi}"));
        let line = format!("# {}", line_of(CHECKPOINTS, "WRITE"));
        assert!(scenario.contains("\"step{5 * i:05}\"") && scenario.contains(&line), "{scenario}");
        sandbox.run(&format!("test own.yaml --stack system:{mpi}")).exits(0);
        let stored = sandbox.run(&format!("report {} --format html", text(&report["directory"])));
        stored.exits(0).says("has the same hang");
    }
}

#[test]
fn a_long_loop_becomes_a_few_lines_that_run_on_fewer_ranks_and_as_c() {
    require!("h5pcc.openmpi", "h5dump");
    let sandbox = Sandbox::new().needing_cpu();
    let (ranks, turns) = if is_heavy() { (16, 10_000) } else { (3, 1100) };
    sandbox.build("h5pcc.openmpi", CHECKPOINTS, "-shlib -o app");
    let (_, scenario) = faithfully(&sandbox, "pass", &format!("-n {ranks} -- ./app {turns}"));
    assert!(scenario.lines().count() < 20, "{scenario}");
    sandbox.run("run own.yaml -n 4 --engine c --timeout 200").exits(0);
}

#[test]
fn a_program_is_reduced_by_way_of_its_capture() {
    require!("h5pcc.mpich");
    let sandbox = Sandbox::new();
    let run = format!("reduce {} --stack system:mpich --json --", fixture(CHECKPOINTS));
    let report = sandbox.run(&format!("{run} 9 8")).exits(0).json();
    assert!(
        report["after"]["datasets"] == 1 && report["after"]["steps"].as_u64() < Some(7),
        "{report:#}"
    );
    assert!(!sandbox.read(text(&report["scenario"])).contains("step0"));
    let passing = run.replace("--json", "--repeat 2");
    sandbox.run(&format!("{passing} 2")).exits(1).says("did not fail in 2 trials");
}

#[test]
fn h5py_is_captured_with_its_hang_and_with_the_structure_of_its_file() {
    require!(H5PY, "h5dump");
    let sandbox = Sandbox::new();
    let program = format!(
        "--stack system:openmpi --setup 'rm -f particles.h5' -- /usr/bin/python3 -B {}",
        fixture(PARTICLES)
    );
    let (_, scenario) = faithfully(&sandbox, "hang", &format!("{program} empty"));
    assert!(scenario.contains(&line_of(PARTICLES, "WRITE")), "{scenario}");
    assert_same_structure(&sandbox, &program, "particles.h5");
}

#[test]
fn netcdf_is_captured_with_the_structure_of_its_file() {
    let Some(flags) = netcdf_flags() else { return };
    require!("h5dump");
    let sandbox = Sandbox::new();
    sandbox.build("mpicc.openmpi", "climate.c", &format!("{flags} -o app"));
    assert_same_structure(&sandbox, "-- ./app", "climate.nc");
}

#[test]
#[ignore = "a race that takes many trials"]
fn ranks_that_diverge_inside_a_call_are_captured_as_making_that_alike() {
    let Some(flags) = netcdf_flags() else { return };
    let sandbox = Sandbox::new().needing_cpu();
    sandbox.build("mpicc.openmpi", "netcdf_failures.c", &format!("{flags} -o app"));
    let (_, scenario) =
        faithfully(&sandbox, "hang", "-n 4 --repeat 10 --stall 10 -- ./app many-scales");
    assert!(scenario.contains("attach_scale"), "{scenario}");
}

#[test]
fn an_input_file_and_the_messages_that_order_io_or_are_waited_for_are_captured() {
    require!("h5pcc.mpich");
    let sandbox = Sandbox::new();
    sandbox.write("mesh.yaml", "ranks: 1\nsteps: [create_file: mesh.h5, create_dataset: { path: grid/cells, type: u16, shape: [2, 3] }, write]");
    sandbox.run("run mesh.yaml --stack system:mpich --keep-data always --out mesh").exits(0);
    std::fs::rename(sandbox.path("mesh/trials/1/data/mesh.h5"), sandbox.path("mesh.h5")).unwrap();
    sandbox.build("h5pcc.mpich", "baton.c", "-shlib -o app");
    let (report, scenario) = faithfully(&sandbox, "pass", "-n 3 -- ./app");
    assert_has(&report["left_out"].to_string().into(), "the data of mesh.h5");
    assert!(scenario.contains("path: grid/cells, type: u16, shape: [2, 3]"), "{scenario}");
    assert!(scenario.contains("- send: rank + 1") && scenario.lines().count() < 45, "{scenario}");
    sandbox.run("run own.yaml --stack system:mpich --perturb --repeat 3").exits(0);
    let (_, scenario) = faithfully(&sandbox, "hang", "-n 3 -- ./app waits");
    assert!(scenario.contains("- recv: { from: 0, tag: 1 }"), "{scenario}");
}

#[test]
fn a_program_is_fixed_by_way_of_its_capture_and_told_its_line() {
    require!("h5pcc.mpich");
    let sandbox = Sandbox::new();
    let report = sandbox
        .run(&format!(
            "fix {} --stack system:mpich --max-rate 0.5 --json -- 3 2",
            fixture(CHECKPOINTS)
        ))
        .exits(0)
        .json();
    let fix = &report["fixes"][0];
    assert_has(&report["mistake"], "H5Dwrite");
    assert_has(&fix["label"], "empty selection");
    assert_eq!(
        [&fix["lines"], &fix["on_capture"], &fix["data_checked"], &report["rejected"]],
        [&json!([line_of(CHECKPOINTS, "WRITE")]), &json!(true), &json!(true), &json!([])]
    );
}

#[test]
fn another_ending_is_not_faithful() {
    require!("h5pcc.mpich");
    let sandbox = Sandbox::new();
    let capture = |source, words| {
        format!("capture {} --stack system:mpich -o own.yaml --force -- {words}", fixture(source))
    };
    let finished = sandbox.run(&capture("misuse.c", "fill")).exits(1).says("is not faithful");
    finished.says("program misuse").says("scenario pass");
    assert!(!sandbox.read("own.yaml").contains("expect:"));
    // Its ranks differ in a shape.
    sandbox.run(&capture("misuse.c", "limit")).exits(0).says("the same misuse");
}

#[test]
fn a_program_without_calls_to_capture_is_told_why_and_no_file_is_lost() {
    require!("h5pcc.mpich");
    let sandbox = Sandbox::new();
    sandbox.write("mine.yaml", "mine");
    sandbox.run("capture -o mine.yaml -- ./app").exits(2).says("--force");
    sandbox.run("capture split-meta").exits(2).says("a source file, or a command");
    sandbox.build("h5pcc.mpich", CHECKPOINTS, "-noshlib -o app");
    let report = sandbox.run("capture --json -o mine.yaml --force -- ./app 1").exits(1).json();
    assert_has(&report["summary"], "links HDF5 statically");
    assert_eq!((&report["scenario"], &*sandbox.read("mine.yaml")), (&Value::Null, "mine"));
    sandbox.write(
        "bare.c",
        "#include <mpi.h>\nint main(void) { MPI_Init(0, 0); return MPI_Finalize(); }",
    );
    sandbox
        .run("capture bare.c --stack system:mpich")
        .exits(1)
        .says("made no call of a parallel HDF5");
    sandbox.run("capture -- ./absent").exits(125);
}

/// The collective calls that each rank has made in a run's first trial.
fn collectives(sandbox: &Sandbox, directory: &str) -> Value {
    let times = sandbox.report(directory)["hdf5_time"].clone();
    let changes = |call: &&Value| {
        ["create", "write", "extent", "flush"].iter().any(|it| text(&call["call"]).contains(it))
    };
    let mut counts: Vec<_> = items(&times)
        .iter()
        .filter(changes)
        .map(|it| format!("{} {}", it["call"], it["calls"]))
        .collect();
    counts.sort();
    counts.into()
}

#[test]
fn the_c_of_a_random_scenario_is_captured_back_with_the_same_calls() {
    require!("h5pcc.openmpi");
    let sandbox = Sandbox::new();
    for seed in sample(3, 0..100) {
        sandbox.write("random.yaml", random::with_planted(seed, None));
        let ranks = sandbox.run("check random.yaml --json").json()["ranks"].take();
        sandbox.run("export random.yaml -o random.c --force").exits(0);
        let (report, _) = faithfully(&sandbox, "pass", &format!("random.c -n {ranks}"));
        let run = |name| format!("{}/runs/{name}", text(&report["directory"]));
        let [theirs, own] = ["original", "capture_1"].map(|name| collectives(&sandbox, &run(name)));
        assert!(!items(&own).is_empty() && own == theirs, "seed {seed}: {own}, against {theirs}");
    }
}

#[test]
fn the_c_of_the_catalogues_failures_is_captured_back() {
    require!("h5pcc.openmpi");
    let sandbox = Sandbox::new();
    let failures = [
        ("cgns-5", "hang"),
        ("ompi-10546", "corrupt"),
        ("loss-landscape-4", "error"),
        ("split-meta", "hang"),
        ("hdf5-265", "hang"),
        ("h5py-1159", "error"),
        ("h5py-1108", "hang"),
    ];
    for (name, outcome) in sample(4, failures) {
        let ranks = sandbox.run(&format!("check {name} --json")).json()["ranks"].take();
        sandbox.run(&format!("export {name} -o own.c --force")).exits(0);
        faithfully(
            &sandbox,
            outcome,
            &format!("own.c -n {ranks} --repeat 20 --stack system:openmpi"),
        );
    }
}

#[test]
fn what_is_opened_from_within_an_iteration_is_followed() {
    require!("h5pcc.openmpi");
    let sandbox = Sandbox::new();
    sandbox.build("h5pcc.openmpi", "iteration.c", "-shlib -o app");
    let (report, scenario) = faithfully(&sandbox, "pass", "-n 1 -- ./app");
    assert!(scenario.contains("open_dataset: g/d") && scenario.contains("- write"), "{scenario}");
    assert_eq!(report["left_out"], json!([]));
}

#[test]
fn deletions_from_an_old_file_moves_odd_names_and_partial_grids_give_a_scenario_that_passes() {
    require!("h5pcc.openmpi", "/usr/lib/python3/dist-packages/mpi4py");
    let sandbox = Sandbox::new();
    let program = format!("/usr/bin/python3 {}", fixture("restart.py"));
    for (way, step) in [
        ("delete", "delete_attribute"),
        ("rotate", "/more"),
        ("names", "a%7B1%7D"),
        ("grid", "part1"),
    ] {
        let (_, scenario) = faithfully(
            &sandbox,
            "pass",
            &format!("-n 3 --setup '{program} make' -- {program} {way}"),
        );
        assert!(scenario.contains(step), "{scenario}");
    }
}
