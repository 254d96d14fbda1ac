//! Each form of `--stack`. conda is a script here, which lays out Debian's HDF5 as a prefix.

use std::fs;
use std::os::unix::fs::symlink;

use nix::sys::signal::Signal;

use crate::support::{
    MPIS, Sandbox, assert_has, eventually, fixture, items, require, signal_group, text,
};

const SMALL: &str = "sec2-serial --set groups=1";

fn debian(mpi: &str) -> String {
    format!("/usr/lib/{}-linux-gnu/hdf5/{mpi}", std::env::consts::ARCH)
}

/// A prefix with its own copy of Debian's HDF5 for Open MPI.
fn copy_prefix(sandbox: &Sandbox, name: &str) {
    fs::create_dir_all(sandbox.path(&format!("{name}/lib"))).unwrap();
    let library = fs::canonicalize(format!("{}/lib/libhdf5.so", debian("openmpi"))).unwrap();
    let soname = library.with_extension("").with_extension("");
    let copy = sandbox.path(name).join("lib").join(soname.file_name().unwrap());
    fs::copy(&library, &copy).unwrap();
    symlink(copy, sandbox.path(&format!("{name}/lib/libhdf5.so"))).unwrap();
    symlink(format!("{}/include", debian("openmpi")), sandbox.path(&format!("{name}/include")))
        .unwrap();
}

#[test]
fn a_prefix_brings_its_own_hdf5_and_the_mpi_that_this_links() {
    require!("h5pcc.openmpi", "h5pcc.mpich");
    let sandbox = Sandbox::new();
    copy_prefix(&sandbox, "my hdf5");
    for (stack, library, mpi) in [
        (debian("mpich"), "libhdf5_mpich", "MPICH"),
        ("'my hdf5'".into(), "my hdf5/lib", "Open MPI"),
    ] {
        let report = sandbox.run(&format!("run {SMALL} --json --stack {stack}")).exits(0).json();
        assert_has(&report["stack"]["hdf5_library"], library);
        assert_has(&report["stack"]["mpi"], mpi);
    }
    let run = |stack: &str| sandbox.run(&format!("run {SMALL} --stack {stack}"));
    run("'my hdf5' --engine native").exits(125).says("can't run on --stack my hdf5");
    run(&format!("hdf5={},mpi=tmp", debian("mpich"))).exits(125).says("was made for another MPI");
    run(&debian("serial")).exits(125).says("is serial");
    run("tmp").exits(125).says("has no lib/libhdf5.so");
    run("./absent").exits(2).says("absent is not a directory");
}

#[test]
fn ranks_that_load_other_libraries_are_unusable_and_so_is_the_wrong_launcher() {
    require!("h5pcc.openmpi", "h5pcc.mpich");
    let sandbox = Sandbox::new();
    ["asked", "other"].into_iter().for_each(|name| copy_prefix(&sandbox, name));
    let swap = format!("--env LD_LIBRARY_PATH={}", sandbox.path("other/lib").display());
    let program = fixture("hdf5_mistakes.c");
    for subject in [SMALL.into(), format!("{program} -- none")] {
        sandbox
            .run(&format!("run --stack asked {swap} {subject}"))
            .exits(125)
            .says("other/lib")
            .says(", not ");
    }
    sandbox.build("h5pcc.openmpi", "hdf5_mistakes.c", "-shlib -o program");
    sandbox.run("run --stack asked -- ./program none").exits(125).says("rank 0 loaded /usr/lib");

    sandbox.build("h5pcc.openmpi", "hdf5_mistakes.c", "-noshlib -o static");
    sandbox
        .run("run --stack asked -- ./static none")
        .exits(125)
        .says("an HDF5 that is linked into it");

    // Another copy of the same MPI.
    let report = sandbox.run(&format!("run {SMALL} --json --stack asked")).exits(0).json();
    fs::create_dir(sandbox.path("mpi")).unwrap();
    fs::copy(text(&report["stack"]["mpi_library"]), sandbox.path("mpi/libmpi.so.40")).unwrap();
    let swap = format!("--env LD_LIBRARY_PATH={}", sandbox.path("mpi").display());
    sandbox
        .run(&format!("run {SMALL} --stack asked {swap}"))
        .exits(125)
        .says("mpi/libmpi.so.40, not");

    sandbox.write("h5repro.yaml", "stacks: { odd: { stack: asked, launcher: mpiexec.mpich } }");
    sandbox
        .run(&format!("run {SMALL} --stack odd"))
        .exits(125)
        .says("mpiexec.mpich belongs to another MPI");
}

#[test]
fn a_named_stack_has_a_set_up_line_variables_and_a_launcher() {
    require!("h5pcc.mpich");
    let sandbox = Sandbox::new();
    sandbox.script("module/h5pcc", "exec h5pcc.mpich \"$@\"");
    sandbox.script(
        "module/launch",
        "[ \"$1\" = --version ] || touch \"$SEEN\"; exec mpiexec.mpich \"$@\"",
    );
    sandbox.write(
        "h5repro.yaml",
        "stacks:
  cluster:
    setup: echo loading; export PATH=$PWD/module:$PATH SEEN=$PWD/seen; unset GONE
    env: { COLOUR: blue, SIZE: 1 }
    launcher: module/launch
  broken: { setup: 'echo no such module >&2; false' }",
    );
    fs::create_dir(sandbox.path("below")).unwrap();
    let run = |arguments: &str| {
        sandbox.output(
            sandbox.command(arguments).current_dir(sandbox.path("below")).env("GONE", "here"),
        )
    };
    let report = run(&format!("run {SMALL} --json --stack cluster")).exits(0).json();
    assert_has(&report["stack"]["mpi"], "MPICH");
    assert!(report["stack"]["name"] == "cluster" && sandbox.path("seen").exists());
    run("run -n 1 --stack cluster -- sh -c 'echo [$COLOUR $SIZE$GONE]'").says("[blue 1]");
    run("run split-meta --stack broken").exits(125).says("set-up failed: no such module");
    run("run split-meta --stack clsuter").exits(2).says("the nearest in h5repro.yaml is `cluster`");
    let listed = run("stacks --json").exits(0).json()["stacks"].to_string();
    assert!(
        listed.contains("\"cluster\"")
            && MPIS.iter().all(|mpi| listed.contains(&format!("system:{mpi}")))
    );
    sandbox.write("h5repro.yaml", "stacks: { a: { steup: x } }");
    run("run split-meta --stack a").exits(2).says("h5repro.yaml").says("steup");
}

/// Puts a micromamba on the sandbox's PATH. Creating waits while there is a file called `hold`.
fn mock_conda(sandbox: &Sandbox) -> String {
    let (root, hdf5) = (sandbox.path(""), debian("openmpi"));
    let build = |version| {
        format!(
            r#"{{"version": "{version}", "build": "mpi_openmpi_0", "depends": ["openmpi >=4,<5"]}}"#
        )
    };
    let builds = ["1.10.5", "1.10.8", "1.12.0"].map(build).join(", ");
    sandbox.script(
        "conda/micromamba",
        &format!(
            r#"cd '{}'
case "$*" in
search*hdf5*) echo '{{"result": {{"pkgs": [{builds}]}}}}' ;;
search*) echo '{{"result": {{"pkgs": [{{"version": "4.1.4", "build": "h0"}}]}}}}' ;;
*"hdf5 1.10.8"*) echo >>installs; mkdir -p "$5"; ln -s {hdf5}/lib "$5/lib"
    while [ -e hold ]; do sleep 0.05; done; ln -s {hdf5}/include "$5/include" ;;
*) echo "nothing provides that"; exit 1 ;;
esac"#,
            root.display()
        ),
    );
    format!("{}:{}", sandbox.path("conda").display(), std::env::var("PATH").unwrap())
}

#[test]
fn a_conda_stack_is_installed_once_whatever_interrupts_it_or_runs_beside_it() {
    require!("h5pcc.openmpi");
    let sandbox = Sandbox::new();
    let path = mock_conda(&sandbox);
    let command = |arguments: &str| {
        let mut command = sandbox.command(arguments);
        command.env("PATH", &path);
        command
    };
    let (run, installs) = (format!("run {SMALL} --stack conda:hdf5=1.10.8"), || {
        fs::read(sandbox.path("installs")).map_or(0, |lines| lines.len())
    });
    sandbox.write("hold", "");
    for (count, signal) in [(1, Signal::SIGINT), (2, Signal::SIGKILL)] {
        let child = command(&run).spawn().unwrap();
        eventually("the install has begun", || installs() == count);
        signal_group(&child, signal);
        eventually("the install has stopped", || sandbox.processes().is_empty());
        assert_eq!(sandbox.finish(child).code, (signal == Signal::SIGINT).then_some(130));
    }
    let mut first = command(&run).spawn().unwrap();
    eventually("the install has begun", || installs() == 3);
    let second = command(&run).spawn().unwrap();
    eventually("the second run waits", || {
        sandbox.read("stderr").contains("waiting for another run")
    });
    fs::remove_file(sandbox.path("hold")).unwrap();
    assert!(first.wait().unwrap().success());
    sandbox.finish(second).exits(0);
    assert_eq!(installs(), 3);

    let listed = sandbox.output(&mut command("stacks --available --json")).exits(0).json();
    assert_eq!(items(&listed["stacks"]).last().unwrap()["name"], "conda:hdf5=1.10.8,openmpi");
    assert_eq!(listed["available"][0]["hdf5_versions"][2], "1.12.0");
    sandbox.run("stacks --remove conda:hdf5=1.12.0").exits(2).says("no cached stack");
    sandbox.run("stacks --remove conda:hdf5=1.10.8").exits(0).says("removed conda:hdf5=1.10.8");
    assert!(!sandbox.run("stacks").stdout.contains("cached"));
}

mod offline {
    use super::*;

    #[test]
    fn what_conda_lacks_is_named() {
        let sandbox = Sandbox::new();
        let (path, bare) =
            (mock_conda(&sandbox), sandbox.bin_without(&["micromamba", "mamba", "conda"]));
        let mut without = sandbox.command("bisect split-meta --hdf5 1.10..1.12");
        sandbox
            .output(without.env("PATH", bare).env_remove("CONDA_EXE").env_remove("MAMBA_EXE"))
            .exits(125)
            .says("needs micromamba, mamba or conda");
        let run = |arguments| sandbox.output(sandbox.command(arguments).env("PATH", &path));
        run("run split-meta --stack conda:hdf5=1.10.7")
            .exits(2)
            .says("the nearest are 1.10.5, 1.10.8, 1.12.0");
        run("bisect split-meta --hdf5 1.10.5..1.13").exits(2).says("no HDF5 1.13");
        run("run split-meta --stack conda:hdf5=1.12.0")
            .exits(125)
            .says("nothing provides that")
            .says("The log is");
    }

    #[test]
    fn a_source_that_cannot_be_built_gives_the_cause_and_the_log() {
        require!("mpicc", "cmake", "patch");
        let sandbox = Sandbox::new();
        sandbox.write("tree/src/H5public.h", "a\n");
        sandbox.write("tree/CMakeLists.txt", "message(FATAL_ERROR \"not this one\")");
        sandbox.write(
            "wrong.diff",
            "--- a/src/H5public.h\n+++ b/src/H5public.h\n@@ -1 +1 @@\n-b\n+c\n",
        );
        let run = |stack: &str| sandbox.run(&format!("run split-meta --stack source:{stack}"));
        run("tree")
            .exits(125)
            .says("configuring source:tree failed")
            .says("not this one")
            .says("The log is");
        run("tree,patch=wrong.diff").exits(125).says("patching").says("FAILED");
        run("tree/src").exits(2).says("is not HDF5's source");
        run("tree,patch=absent.diff").exits(2).says("absent.diff is not there");
        assert_eq!(sandbox.read("tree/src/H5public.h"), "a\n");
        assert!(!sandbox.run("stacks").stdout.contains("cached"));
    }
}
