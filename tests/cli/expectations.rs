//! `h5repro test`: the catalogue, the manual's examples, and each way of falling short.

use crate::support::{MPIS, Sandbox, assert_has, is_heavy, items, require, share, text};

#[test]
fn the_catalogue_does_as_it_expects_on_both_mpis() {
    require!("h5pcc.openmpi", "h5pcc.mpich");
    let sandbox = Sandbox::new();
    let catalogue = sandbox.run("list --json").json();
    // The races need many trials, and the large probes much memory; both have tests of their own.
    let is_race = |name: &&str| sandbox.run(&format!("list {name}")).stdout.contains("\nrepeat:");
    let names = items(&catalogue["scenarios"]).iter().map(|scenario| text(&scenario["name"]));
    let names: Vec<_> =
        names.filter(|name| !name.contains("-large-") && (is_heavy() || !is_race(name))).collect();
    for mpi in MPIS {
        let names: Vec<_> = share(mpi, names.clone()).collect();
        let chosen = if is_heavy() { String::new() } else { names.join(" ") };
        let report = sandbox
            .run(&format!("test {chosen} --stack system:{mpi} --json --out {mpi}"))
            .exits(0)
            .json();
        assert_eq!(report, sandbox.report(mpi));
        assert_eq!(items(&report["scenarios"]).len(), names.len());
        for verdict in items(&report["scenarios"]) {
            assert!(verdict["ok"] == true && verdict["skipped"] == false, "{verdict:#}");
            // The C of a probe has no use for HDF5.
            let is_probe = text(&verdict["name"]).starts_with("mpi-");
            let library = if is_probe { "mpi" } else { "hdf5_library" };
            let loaded = text(&verdict["stack"][library]).to_lowercase().replace(' ', "");
            assert!(loaded.contains(mpi), "{verdict:#}");
        }
    }
}

#[test]
fn each_example_in_the_manual_does_as_it_says() {
    require!("h5pcc");
    let sandbox = Sandbox::new();
    let pages = [include_str!("../../docs/scenarios.md"), include_str!("../../docs/mpi.md")];
    let blocks = pages.iter().flat_map(|page| page.split("```yaml\n").skip(1));
    let examples: Vec<_> = blocks.map(|block| block.split("```").next().unwrap()).collect();
    for (number, example) in (1..).zip(&examples) {
        sandbox.write(&format!("manual/example-{number}.yaml"), example);
    }
    assert!(examples.len() > 5);
    sandbox
        .run("test manual")
        .exits(0)
        .says(&format!("{0} of {0} scenarios did as expected", examples.len()));
}

#[test]
fn each_way_of_falling_short_is_named() {
    require!("h5pcc");
    let sandbox = Sandbox::new();
    let steps = "steps: [create_file, flush, close_file]";
    let (abort, failure) =
        ("faults: 'H5Fflush@rank=1,do=abort'", "faults: H5Fflush@rank=1\non_error: abort");
    let cases = [
        (String::new(), None),
        ("expect: hang".into(), Some("expected hang, and saw 1 pass")),
        (abort.into(), Some("expected pass, and saw 1 crash: rank 1 died of SIGABRT")),
        (format!("{abort}\nexpect: {{ outcome: crash, signal: abrt }}"), None),
        (format!("{abort}\nexpect: {{ outcome: crash, signal: 11 }}"), Some("died of SIGSEGV, and saw one that died of SIGABRT")),
        (format!("{abort}\nexpect: {{ outcome: crash, exit_code: 134 }}"), Some("expected a rank that exited with status 134")),
        (format!("{failure}\nexpect: {{ outcome: error, exit_code: 1, calls: H5Fflush }}"), None),
        (format!("{failure}\nexpect: {{ outcome: error, calls: H5Fclose }}"), Some("expected ranks in H5Fclose, and saw H5Fflush")),
        ("expect: [{ hdf5: ..1.8, outcome: hang }, { mpi: [openmpi=3.., mpich], outcome: pass }, crash]".into(), None),
        ("faults: H5Dwrite".into(), Some("never fired")),
        ("expect: { hdf5: 1.6, outcome: hang }".into(), None),
    ];
    for (number, (more, _)) in cases.iter().enumerate() {
        sandbox.write(&format!("suite/deep/{number:02}.yml"), format!("{steps}\n{more}"));
    }
    let report = sandbox.run("test suite --json --out suite/out").exits(1).json();
    assert_eq!(
        (text(&report["command"]), items(&report["scenarios"]).len()),
        ("test", cases.len())
    );
    for (verdict, (more, problem)) in items(&report["scenarios"]).iter().zip(&cases) {
        assert_eq!(verdict["ok"], problem.is_none(), "{more}: {verdict:#}");
        assert_eq!(verdict["skipped"], more.contains("1.6"));
        problem.iter().for_each(|problem| assert_has(&verdict["problem"], problem));
    }
    let skipped = sandbox.run("test suite/deep/10.yml --out skipped");
    skipped.exits(125).says("Nothing was tested");
    assert_eq!(sandbox.report("skipped")["ok"], false);
    // The copies of the scenarios in a run directory are not tested in their turn.
    std::fs::remove_dir_all(sandbox.path("suite/deep")).unwrap();
    sandbox.run("test suite").exits(2).says("suite has no .yaml or .yml file");
}

#[test]
fn a_bad_scenario_stops_all_before_any_launch_and_a_lack_is_unusable() {
    require!("h5pcc");
    let sandbox = Sandbox::new();
    sandbox.write("bad.yaml", "steps: [close_file]");
    sandbox.run("test split-meta bad.yaml").exits(2).says("bad.yaml:1:9");
    assert!(!sandbox.path("h5repro-runs").exists());
    let newest = "test sec2-serial --set file.libver=v200";
    sandbox.run(newest).exits(125).says("FAILED sec2-serial").says("too old");
    sandbox.run(&format!("{newest} --engine c --set expect=unusable")).exits(0);
}
