//! A Python program gets its own lines, its exceptions and its tests' names.

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::{
    H5PY, Sandbox, assert_has, conda, eventually, fixture, items, require, sample, signal_group,
    source,
};

const SOLVER: &str = "solver.py";

fn python(arguments: &str) -> String {
    format!("--stack system:openmpi -- /usr/bin/python3 -B {arguments}")
}

fn solver(options: &str) -> Value {
    Sandbox::new().deadlock(&python(&format!("{} {options}", fixture(SOLVER))))
}

#[test]
fn a_skipped_write_has_its_lines_whatever_threads_are_idle() {
    require!(H5PY, "/usr/lib/python3/dist-packages/tqdm");
    let [write, close] = ["WRITE", "CLOSE"].map(|mark| source(SOLVER, mark));
    for threads in sample(2, ["", "tqdm log beat", "tqdm", "log", "beat"]) {
        let finding = solver(&format!("empty {threads}"));
        let skipped =
            format!("rank 1 skipped the collective H5Dwrite on /step/particles at {write}");
        assert_has(&finding["cause"], &skipped);
        assert_has(&finding["summary"], "while closing the file");
        let [writer, closer] = items(&finding["groups"]) else { panic!("{finding:#}") };
        assert_eq!([&writer["source"], &writer["function"]], [&*write, "write_particles"]);
        assert_eq!([&closer["source"], &closer["function"]], [&*close, "checkpoint"]);
        assert_eq!(finding["first_difference"]["sides"][0]["source"], write);

        let frames = items(&writer["frames"]);
        assert!(frames.iter().any(|it| it["is_python"] == true && it["function"] == "main"));
        assert!(!writer["frames"].to_string().contains("PyEval"), "{writer:#}");
    }
}

#[test]
fn an_exception_that_a_rank_is_unwinding_or_has_died_of_is_the_cause() {
    require!(H5PY);
    let [raise, diverge, link] = ["RAISE", "DIVERGE", "LINK"].map(|mark| source(SOLVER, mark));
    let finding = solver("raise");
    let cause =
        format!("rank 1 raised KeyError at {raise} (write_particles), and is closing the file");
    assert_eq!([&finding["cause"], &finding["exception"]], [&*cause, "KeyError: species"]);
    assert_has(
        &solver("diverge")["cause"],
        &format!("rank 1 raised FloatingPointError at {diverge}"),
    );

    let finding = solver("link");
    assert_has(&finding["cause"], &format!("rank 1 raised KeyError at {link}"));
    assert_has(&finding["cause"], "The external link's target is opened without MPI");
}

#[test]
fn under_pytest_a_group_has_its_tests_name() {
    require!(H5PY, "/usr/lib/python3/dist-packages/pytest");
    let sandbox = Sandbox::new();
    sandbox.write("suite.py", std::fs::read(fixture("suite.py")).unwrap());
    let finding = sandbox.deadlock(&python("-m pytest -p no:cacheprovider suite.py"));
    assert_eq!(finding["groups"][1]["test"], "suite.py::test_file[1]");
    assert_has(&finding["cause"], "rank 1 raised AssertionError at ");
}

#[test]
fn a_deadlock_that_a_thread_might_end_is_told_with_its_cause_and_the_job_is_left_alone() {
    require!(H5PY);
    let sandbox = Sandbox::new().needing_cpu();
    let run = format!("run --gdb never {}", python(&format!("{} receive beat", fixture(SOLVER))));
    let mut child = sandbox.command(&run).spawn().unwrap();
    eventually("h5repro speaks", || sandbox.read("stderr").contains("Still waiting"));
    assert!(child.try_wait().unwrap().is_none());
    signal_group(&child, Signal::SIGINT);
    let finished =
        sandbox.finish(child).exits(130).says("a deadlock is likely: ranks 0,1 wait in MPI_Recv");
    finished.says(&source(SOLVER, "RECEIVE")).says("would be: each of ranks 0,1 waits to receive");
}

#[test]
#[ignore = "heavy: fetches Pythons"]
fn each_python_that_is_supported_has_lines_and_an_older_one_has_a_note() {
    require!("micromamba", "mpiexec.mpich");
    let [wait, raise] = ["WAIT", "RAISE"].map(|mark| source("bare_python.py", mark));
    let run = |version: &str| {
        let prefix = conda(&format!("python{version}"), &format!("python{version}"));
        let command = format!("{prefix}/bin/python3 {} libmpich.so.12", fixture("bare_python.py"));
        let run = format!("run --json --gdb never --timeout 100 --stack system:mpich -- {command}");
        Sandbox::new().run(&run).exits(1).json()
    };
    for version in ["=3.9", "=3.10", "=3.11", "=3.12", "=3.13", "=3.14", "=3.15", ""] {
        let finding = &run(version)["findings"][0];
        assert_eq!(finding["groups"][0]["source"], wait, "{version}");
        assert_has(&finding["cause"], &format!("rank 1 raised ValueError at {raise} (fail)"));
        assert_eq!(finding["exception"], "ValueError: zu groß");
    }
    let report = run("=3.8");
    assert_has(&report["notes"][0], "There are no lines for Python 3.8");
    assert_has(&report["findings"][0]["cause"], "rank 0 called MPI_Barrier on MPI_COMM_WORLD");
}

#[test]
#[ignore = "heavy: fetches netCDF4-python and dolfinx"]
fn a_call_that_one_rank_skips_is_named_through_netcdf_and_dolfinx() {
    require!("micromamba");
    let libraries = [
        (
            "netcdf",
            "netcdf4=*=mpi_mpich* mpi4py",
            [("nc_put_vara", "TIME"), ("nc_put_vara", "DEPTH")],
        ),
        (
            "dolfinx",
            "fenics-dolfinx mpich",
            [("XDMFFile.write_function", "OUTPUT"), ("Vector.scatter_forward", "SCATTER")],
        ),
    ];
    for (name, packages, places) in libraries {
        let prefix = conda(name, packages);
        let command = format!("{prefix}/bin/python3 {} {name}", fixture("libraries.py"));
        let finding = Sandbox::new().finding(&format!("--stall 20 --stack {prefix} -- {command}"));
        for (call, mark) in places {
            assert_has(
                &finding["cause"],
                &format!("in {call} at {}", source("libraries.py", mark)),
            );
        }
    }
}
