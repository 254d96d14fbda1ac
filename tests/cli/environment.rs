//! Machines that lack something, or have the wrong thing.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{H5REPRO, Sandbox, WORKER, items, require, text};

const LAUNCHERS: &[&str] = &["mpiexec", "mpirun"];

/// The worker's own launcher, and the other MPI's name on Debian.
fn launchers(sandbox: &Sandbox) -> (PathBuf, &'static str) {
    let report = sandbox.run("run sec2-serial --json").exits(0).json();
    let other =
        if text(&report["stack"]["mpi"]).starts_with("Open MPI") { "mpich" } else { "openmpi" };
    (text(&report["stack"]["launcher"][0]).into(), other)
}

#[test]
fn doctor_finds_this_machine_in_order() {
    require!(WORKER, "gdb", "mpicc");
    let report = Sandbox::new().without_shortcuts().run("doctor --json").exits(0).json();
    let names: Vec<_> = items(&report["checks"]).iter().map(|check| text(&check["name"])).collect();
    assert_eq!(names, ["stack", "launcher", "launch", "compiler", "gdb", "ptrace"]);
}

#[test]
fn another_mpis_launcher_is_passed_over() {
    require!(WORKER, "mpiexec.openmpi", "mpiexec.mpich");
    let sandbox = Sandbox::new();
    let (own, other) = launchers(&sandbox);
    let path = sandbox.bin_without(LAUNCHERS);
    sandbox.script("bin/mpiexec", &format!("exec /usr/bin/mpiexec.{other} \"$@\""));
    let run = || sandbox.output(sandbox.command("run mpio-collective").env("PATH", &path));
    run().exits(125).says("mpiexec belongs to another MPI");
    sandbox.script("bin/mpirun", &format!("exec {} \"$@\"", own.display()));
    run().exits(0);
}

#[test]
fn a_launcher_that_misbehaves_is_unusable_and_tried_once() {
    require!(WORKER);
    let sandbox = Sandbox::new();
    let own = launchers(&sandbox).0.display().to_string();
    let path = sandbox.bin_without(LAUNCHERS);
    let last_three = "shift $(($# - 3))";
    let as_root = "OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1";
    for (behaviour, verdict) in [
        ("echo no slots left >&2; exit 3".into(), "no slots left"),
        ("exit 0".into(), "exited with status 0 before ranks 0-3 started"),
        ("trap '' TERM; sleep 600".into(), "time ran out before ranks 0-3 started"),
        (format!("{last_three}; {as_root} exec {own} -n 1 \"$@\""), "found itself rank 0 of 1"),
    ] {
        sandbox.script(
            "bin/mpiexec",
            &format!("[ \"$1\" = --version ] && exec {own} --version\n{behaviour}"),
        );
        let mut command = sandbox.command("run mpio-collective --repeat 5 --timeout 4");
        sandbox.output(command.env("PATH", &path)).exits(125).says("in 1 of 1 trial").says(verdict);
    }
}

#[test]
fn a_launcher_that_crashes_on_its_way_out_hides_no_failure_and_makes_no_pass() {
    require!(WORKER);
    let sandbox = Sandbox::new();
    let own = launchers(&sandbox).0.display().to_string();
    let path = sandbox.bin_without(LAUNCHERS);
    let crash = "[ \"$1\" = --version ] || { ulimit -c 0; kill -SEGV $$; }";
    sandbox.script("bin/mpiexec", &format!("{own} \"$@\"\n{crash}"));
    let run = |arguments| sandbox.output(sandbox.command(arguments).env("PATH", &path));
    run("run mpi-death-code").exits(1).says("MPI_Abort");
    run("run sec2-serial").exits(125).says("the launcher died of SIGSEGV");
}

/// Open MPI 4.1's does so by itself, after a few aborts in a hundred.
#[test]
fn a_launcher_that_hangs_on_its_way_out_is_ended_and_changes_no_verdict() {
    require!(WORKER, "mpicc");
    let sandbox = Sandbox::new();
    let own = launchers(&sandbox).0.display().to_string();
    let path = sandbox.bin_without(LAUNCHERS);
    let then = |last| {
        sandbox.script("bin/mpiexec", &format!("{own} \"$@\"\n[ \"$1\" = --version ] || {last}"))
    };
    let run = |arguments: &str| sandbox.output(sandbox.command(arguments).env("PATH", &path));
    let note = "The launcher didn't end when its job had";
    then("sleep 600");
    // A trace has no time limit, and the launcher kills its ranks.
    sandbox.run("export mpi-truncated --format trace -o t").exits(0);
    run("run t").exits(1).says("MPI_ERR_TRUNCATE").says(note);
    let passing = format!("run -n 1 --stall 5 -- {} true", sandbox.stand_in());
    run(&passing).exits(0).says(note);
    // One that is only slow keeps its say.
    then("{ sleep 3; exit 3; }");
    run(&passing).exits(1).says("the launcher exited with status 3");
}

#[test]
fn a_machine_without_ssh_runs_jobs() {
    require!(WORKER);
    let sandbox = Sandbox::new();
    let path = sandbox.bin_without(&["ssh", "rsh"]);
    sandbox.output(sandbox.command("run mpio-collective").env("PATH", path)).exits(0);
}

#[test]
fn without_gdb_or_ptrace_the_run_goes_on_with_quick_backtraces_and_says_so() {
    require!(WORKER, "cc", "gdb");
    let sandbox = Sandbox::new();
    let path = sandbox.bin_without(&["gdb"]);
    sandbox.build("cc", "deny_ptrace.c", "-o deny-ptrace");
    let without_gdb =
        |arguments: &str| sandbox.output(sandbox.command(arguments).env("PATH", &path));
    let without_ptrace = |arguments: &str| {
        sandbox.output(
            &mut sandbox.program(&sandbox.path("deny-ptrace"), &format!("{H5REPRO} {arguments}")),
        )
    };
    without_gdb("doctor").exits(1).says("sudo apt-get install gdb");
    without_ptrace("doctor").exits(1).says("gdb may not attach").says("SYS_PTRACE");

    let run = "run split-meta --fail-fast --allow error --expect hang --json";
    for (finished, note) in [
        (without_gdb(run), "gdb is not on PATH"),
        (without_ptrace(run), "ptrace: Operation not permitted"),
    ] {
        let report = finished.exits(0).json();
        assert!(text(&report["notes"][0]).contains(note), "{report:#}");
        let finding = &report["findings"][0];
        let backtraces = items(&finding["backtraces"]);
        assert!(backtraces.len() == 4 && backtraces.iter().all(|b| b["source"] == "quick"));
        assert!(finding["groups"].to_string().contains("H5F_open"), "{finding:#}");
    }
}

#[test]
fn an_hdf5_for_another_mpi_is_refused_when_it_is_loaded() {
    require!(WORKER, "h5pcc.openmpi", "h5pcc.mpich");
    let sandbox = Sandbox::new();
    let other = launchers(&sandbox).1;
    let report = sandbox.run("run sec2-serial --json").json();
    let own = Path::new(text(&report["stack"]["hdf5_library"]));
    let foreign = own.with_file_name(format!("libhdf5_{other}.so"));
    let run = sandbox.run(&format!("run sec2-serial --env LD_PRELOAD={}", foreign.display()));
    run.exits(125).says("was made for another MPI").says("install libhdf5-openmpi-dev");
}

mod offline {
    use super::*;

    #[test]
    fn a_missing_launcher_is_unusable_and_named() {
        require!(WORKER);
        let sandbox = Sandbox::new();
        let path = sandbox.bin_without(LAUNCHERS);
        for arguments in ["doctor", "run split-meta", "run split-meta --json"] {
            let finished = sandbox.output(sandbox.command(arguments).env("PATH", &path));
            let finished = finished.exits(125).says("no launcher for").says("sudo apt-get install");
            if arguments.ends_with("--json") {
                assert_eq!(finished.json()["outcome"], "unusable");
            }
        }
        assert!(!sandbox.path("h5repro-runs").exists());
    }

    #[test]
    fn h5repro_itself_links_neither_hdf5_nor_mpi() {
        require!("ldd");
        let ldd =
            std::process::Command::new("ldd").arg(fs::canonicalize(H5REPRO).unwrap()).output();
        let libraries = String::from_utf8(ldd.unwrap().stdout).unwrap();
        assert!(
            libraries.contains("libc.so")
                && !libraries.contains("hdf5")
                && !libraries.contains("libmpi")
        );
    }
}
