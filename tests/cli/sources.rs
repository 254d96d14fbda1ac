//! Source files of each language as subjects, and `run --build`.

use std::path::Path;

use crate::bundles::unpack;
use crate::support::*;

/// Runs a fixture, bundles it with its source, and has both h5repro and the bundle's script reproduce its hang.
fn assert_hangs_in_its_bundle_too(extension: &str, keyword: &str) {
    let (sandbox, file) = (Sandbox::new(), format!("lone_flush.{extension}"));
    // Debian's Python has h5py.
    let run =
        |arguments: &str| sandbox.output(sandbox.command(arguments).env("PATH", "/usr/bin:/bin"));
    sandbox.write(&format!("own/{file}"), std::fs::read(fixture(&file)).unwrap());
    let shown = run(&format!("run own/{file} -np 2 --gdb never --timeout 100 --out out")).exits(1);
    let opening =
        format!("hang (deadlock) in 1 trial, at {} cause (inferred):", line_of(&file, "ALONE"));
    assert!(!shown.says(&opening).stderr.contains("Failure rate"));
    assert_eq!(entries(&sandbox.path("own")).len(), 1);
    assert!(!sandbox.path("out.h5").exists() && !sandbox.path("output.mod").exists());

    let copy = format!("program.{extension}");
    run("bundle out -o bare.tgz").exits(0).says("--include source");
    assert!(!unpack(&sandbox, "bare.tgz", "bare").contains_key(&copy));
    run("bundle out --include source -o full.tgz").exits(0);
    assert_eq!(unpack(&sandbox, "full.tgz", "full")[&copy], sandbox.read(&format!("own/{file}")));
    run("run full.tgz --trust c").exits(2).says(&format!("add --trust {keyword}"));
    run(&format!("run full.tgz --gdb never --trust {keyword}"))
        .exits(1)
        .says("The signature matches");

    sandbox.output(&mut sandbox.program("shellcheck".as_ref(), "full/reproduce.sh")).exits(0);
    let mut script = sandbox.program(Path::new("sh"), "full/reproduce.sh");
    sandbox
        .output(script.env("PATH", "/usr/bin:/bin").env("LIMIT", "2"))
        .exits(1)
        .says("Try 1 hung");
}

#[test]
fn a_cpp_file_is_a_subject() {
    require!("h5pcc.openmpi", "g++", "shellcheck");
    assert_hangs_in_its_bundle_too("cpp", "cpp");
}

#[test]
fn a_fortran_file_is_a_subject() {
    require!("h5pfc.openmpi", "gfortran", "shellcheck");
    assert_hangs_in_its_bundle_too("f90", "fortran");
}

#[test]
fn a_python_file_is_a_subject() {
    require!(H5PY, "shellcheck");
    assert_hangs_in_its_bundle_too("py", "python");
}

#[test]
fn run_builds_the_program_first() {
    require!("h5pcc");
    let sandbox = Sandbox::new();
    let build = format!("--build '$H5PCC -g {} -o app'", fixture("hdf5_mistakes.c"));
    let run = sandbox.run(&format!("run --gdb never {build} -- ./app skipped-write"));
    run.exits(1).says("hang (deadlock)").says("Next: h5repro triage --build");
    sandbox.run("run --build 'echo no rule; false' -- ./app").exits(125).says("no rule");
}
