//! What needs no launch: `check`, `list`, and bad input.

use crate::support::{Sandbox, items, text};

#[test]
fn every_listed_scenario_checks_from_any_directory_and_as_a_copy() {
    let sandbox = Sandbox::new();
    let list = sandbox.run("list --json").exits(0).json();
    assert_eq!((&list["schema"], text(&list["command"])), (&1.into(), "list"));
    let mut shown = sandbox.run("list").exits(0);
    for name in items(&list["scenarios"]).iter().map(|scenario| text(&scenario["name"])) {
        shown = shown.says(name);
        let built_in = sandbox.run(&format!("check {name}.yaml")).exits(0);
        sandbox.write("copy.yaml", sandbox.run(&format!("list {name}")).exits(0).stdout);
        assert_eq!(sandbox.run("check copy.yaml").exits(0).stdout, built_in.stdout);
    }
}

#[test]
fn a_file_wins_over_the_catalogue_and_flags_over_the_file() {
    let sandbox = Sandbox::new();
    sandbox.write("split-meta.yaml", "{ ranks: 3, params: { n: 2 * ranks }, datasets: [] }");
    sandbox.run("check split-meta.yaml").exits(0).says("3 ranks, 0 datasets, n = 6");
    assert_eq!(sandbox.run("check split-meta.yaml -n 5 --json").json()["params"]["n"], 10);
    sandbox.run("check split-meta").exits(0).says("32 datasets");
}

#[test]
fn bad_input_exits_2_before_anything_is_made() {
    let sandbox = Sandbox::new();
    sandbox.write("typo.yaml", "datasets: []\nfill: { transfer: colective }\n");
    sandbox.write("latin.yaml", b"datasets: []\nname: caf\xe9\n");
    sandbox.write("taken/mine", "mine");
    for (arguments, message) in [
        ("typo.yaml", "typo.yaml:2:19"),
        ("typo.yaml", "did you mean `collective`?"),
        ("latin.yaml", "latin.yaml:2: this is not UTF-8"),
        ("/dev/zero", "larger than"),
        ("split-mtea", "`split-meta`"),
        ("", "COMMAND"),
        ("absent.c", "can't read absent.c"),
        ("/bin/true", "a program goes after --"),
        ("split-meta -- x", "takes no arguments"),
        ("split-meta --verify true", "for a source file or a command"),
        ("absent.f90", "can't read absent.f90"),
        ("-np 2 sh job.sh", "h5repro run -n 2 -- sh job.sh"),
        ("-- mpirun.openmpi -np 4 ./app", "h5repro watch -- mpirun.openmpi -np 4 ./app"),
        ("--oversubscribe -- true", "--launcher-arg --oversubscribe"),
        ("split-meta --stack system:lam", "system:openmpi"),
        ("--set a=1 -- true", "--set changes a scenario"),
        ("--jobs 2 --repeat 2 -- true", "{trial_dir}"),
        ("--engine c -- true", "--engine is for a scenario"),
        ("split-meta --fault H5Dwirte", "the nearest is `H5Dwrite`"),
        ("split-meta --fault H5Dwrite@rank=4", "the ranks are 0 to 3"),
        ("--fault H5Dwrite@rank=2 -- true", "the ranks are 0 to 1"),
        (
            "h5py-965 --set steps.2.then.0.write.count=[9]",
            "outside `d`, whose shape is [8], on rank 0",
        ),
        ("split-meta -n 0", "--ranks"),
        ("split-meta --repeat 0", "--repeat"),
        ("split-meta --jobs 0", "--jobs"),
        ("split-meta --timeout 0", "more than zero"),
        ("split-meta --expect hung", "'hang'"),
        ("split-meta --env =1", "NAME=VALUE"),
        ("split-meta --set groups=many", "--set:1:8"),
        ("split-meta --workdir absent", "--workdir absent: No such file"),
        ("split-meta --workdir typo.yaml", "Not a directory"),
        ("split-meta --out taken", "taken for the run: it is not empty"),
    ] {
        assert_eq!(sandbox.run(&format!("run {arguments}")).exits(2).says(message).stdout, "");
    }
    assert!(!sandbox.path("h5repro-runs").exists());
    assert_eq!(sandbox.read("taken/mine"), "mine");
}

#[test]
fn check_warns_and_still_succeeds() {
    let sandbox = Sandbox::new();
    sandbox
        .run("check h5py-965")
        .exits(0)
        .says("warning[skipped-call]: a collective call is skipped")
        .says("h5py-965.yaml:");
    let warnings = sandbox.run("check split-meta --json").exits(0).json()["warnings"].clone();
    assert_eq!(warnings[0]["message"], "HDF5 refuses collective transfer through a split file");
    assert_eq!(sandbox.run("check mpio-collective").exits(0).stderr, "");
    assert!(sandbox.run("schema").exits(0).json()["properties"]["steps"].is_object());
}

#[test]
fn a_reader_that_goes_away_is_no_failure() {
    let sandbox = Sandbox::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(sandbox.output(sandbox.command("list").stdout(writer)).exits(0).stderr, "");
}
