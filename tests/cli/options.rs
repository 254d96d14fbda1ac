//! The flags of `run`.

use std::path::Path;

use crate::support::{H5REPRO, Sandbox, WORKER, entries, items, require, text};

/// Always an error: a split file refuses collective transfer.
const FAILING: &str = "run split-meta -n 1 --repeat 3";

#[test]
fn the_exit_status_follows_expect_and_allow() {
    require!(WORKER);
    let sandbox = Sandbox::new();
    sandbox.run(&format!("{FAILING} --expect error")).exits(0);
    sandbox.run(&format!("{FAILING} --allow error --fail-fast")).exits(0).says("3 of 3");
    sandbox.run(&format!("{FAILING} --expect hang --allow error")).exits(1).says("saw 3 error");
    sandbox.run(&format!("{FAILING} --fail-fast")).exits(1).says("1 of 1 trial");
    sandbox.run("run sec2-serial --expect hang").exits(1);
}

#[test]
fn jobs_run_side_by_side_each_in_its_own_directory() {
    require!(WORKER);
    let sandbox = Sandbox::new();
    let flags = "-n 2 --repeat 5 --jobs 3 --keep-data always --out out --json";
    let report = sandbox.run(&format!("run mpio-collective {flags}")).exits(0).json();
    assert_eq!(report["counts"]["pass"], 5);
    for (number, trial) in (1..).zip(items(&report["trials"])) {
        assert_eq!(trial["data"], format!("trials/{number}/data"));
        assert!(sandbox.path(&format!("out/trials/{number}/data/foo.h5")).exists());
    }
}

#[test]
fn workdir_gets_the_files_and_keeps_its_own() {
    require!(WORKER);
    let sandbox = Sandbox::new();
    sandbox.write("scratch é $x/foo.h5", "mine");
    let run = "run mpio-collective -n 2 --set groups=2 --repeat 3 --workdir 'scratch é $x' --json";
    sandbox.run(&format!("{run} --keep-data never")).exits(0);
    assert_eq!(entries(&sandbox.path("scratch é $x")).len(), 1);

    let report = sandbox.run(&format!("{run} --out 'a b/`c`'")).exits(0).json();
    let kept = Path::new(text(&report["trials"][0]["data"]));
    assert!(kept.starts_with(sandbox.path("scratch é $x")) && kept.join("foo.h5").exists());
    assert_eq!(entries(&sandbox.path("scratch é $x")).len(), 2);
    assert_eq!(sandbox.read("scratch é $x/foo.h5"), "mine");
}

#[test]
fn progress_is_a_bar_on_a_terminal_and_lines_elsewhere() {
    require!(WORKER, "script");
    let sandbox = Sandbox::new();
    let plain = sandbox.run("run sec2-serial --repeat 2").exits(0);
    assert!(plain.stderr.starts_with("trial 1/2: pass (") && !plain.stderr.contains('\x1b'));

    let arguments = format!("-qec '{H5REPRO} run sec2-serial --repeat 2' /dev/null");
    let terminal =
        sandbox.output(sandbox.program("script".as_ref(), &arguments).env("TERM", "xterm"));
    assert!(!terminal.exits(0).says("] 0/2").stdout.contains("trial 1/2"));
}
