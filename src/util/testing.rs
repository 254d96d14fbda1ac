//! What the unit tests share.

use std::io::Write;
use std::process::Command;

use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;

/// Debian's names for the two families of MPI.
pub const MPIS: [&str; 2] = ["openmpi", "mpich"];

/// Settings that give a property test the same cases on every run, so that it can't be flaky; unless `ci/fuzz` has
/// chosen others.
pub fn seeded() -> Config {
    let config = Config { failure_persistence: None, ..Config::default() };
    match config.rng_seed {
        RngSeed::Random => Config { rng_seed: RngSeed::Fixed(5), ..config },
        RngSeed::Fixed(_) => config,
    }
}

/// The number of cases for a slow test: `all` under `ci/test --heavy`, and otherwise a third.
pub fn cases(all: u32) -> u32 {
    if std::env::var_os("H5REPRO_TEST_HEAVY").is_some() { all } else { all / 3 }
}

/// Whether a program is here. If not, it says that the test is skipped; or with `CI=true`, fails the test.
pub fn has(program: &str) -> bool {
    let found = which::which(program).is_ok();
    if !found {
        assert_ne!(std::env::var("CI").as_deref(), Ok("true"), "{program} is missing");
        // In one piece, for `ci/test` to count.
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        let _ = std::io::stderr().write_all(format!("skipped: {test}: no {program}\n").as_bytes());
    }
    found
}

/// Builds `check` on Debian's HDF5 for this MPI, unless that is missing.
pub fn compile_c(mpi: &str, source: &str, flags: &str) -> Option<TempDir> {
    let compiler = Some(format!("h5pcc.{mpi}")).filter(|compiler| has(compiler))?;
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("check.c"), source).unwrap();
    let mut build = Command::new(compiler);
    succeed(
        build
            .arg("-shlib")
            .args(flags.split(' '))
            .args(["check.c", "-o", "check"])
            .current_dir(&directory),
    );
    Some(directory)
}

/// Builds `check` as [`compile_c`] does, and runs it.
pub fn run_c(mpi: &str, source: &str, flags: &str) {
    if let Some(directory) = compile_c(mpi, source, flags) {
        succeed(&mut Command::new(directory.path().join("check")));
    }
}

fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
