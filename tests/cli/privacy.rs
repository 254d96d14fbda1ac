//! What a bundle leaves out. Each planted value has `zq` in it, or is one of the addresses.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use nix::sys::signal::Signal;

use crate::bundles::unpack;
use crate::support::{Finished, Sandbox, eventually, require, signal_group};

const PLANTED: [&str; 3] = ["zq", "10.77.1.2", "2001:db8::77"];
const PLACE: &str = "zqsite/zq project";

/// `h5repro` with a value planted in each place where a job can have one.
fn job(sandbox: &Sandbox, flags: &str, ending: &str) -> Command {
    let place = sandbox.path(PLACE);
    if !place.exists() {
        fs::create_dir_all(place.join("zqdata")).unwrap();
        fs::copy(crate::support::fixture("indiscreet.c"), place.join("app.c")).unwrap();
        sandbox
            .script("zqsite/zqbin/launch", "echo zqbanner >&2\nshift 2\nexec mpiexec.mpich \"$@\"");
        let mut build = sandbox.program("h5pcc.mpich".as_ref(), "-shlib -g app.c -o app");
        sandbox.output(build.current_dir(&place)).exits(0);
    }
    let (place, launcher) = (place.display(), sandbox.path("zqsite/zqbin/launch"));
    let mut command = sandbox.command(&format!(
        "{flags} --stack system:mpich --launcher '{} -A zqbudget -n {{ranks}}' --workdir zqdata \
         --env CASE=zqcase --env HDF5_EXTFILE_PREFIX=/zqfiles/x --setup 'echo zqsetup; exit ${{SETUP:-0}}' \
         -- '{place}/app' '{place}/zqdata' {ending} -p zq1 --pwd zq2 -u kim:zq3 -pzq4 kim@zq.example.org \
         10.77.1.2 2001:db8::77 zqlogin",
        launcher.display()
    ));
    command.current_dir(sandbox.path(PLACE)).envs([
        ("DEPLOY_TOKEN", "zqtoken"),
        ("SLURM_JOB_ACCOUNT", "zqaccount"),
        ("LD_LIBRARY_PATH", "/opt/zqlib"),
        ("LOADEDMODULES", "zqmodule/1.0"),
        ("HDF5_PLUGIN_PATH", "/opt/zqplugins/lib"),
        ("OMPI_MCA_plm_slurm_args", "-A zqbudget"),
        ("OMPI_MCA_btl_tcp_if_include", "10.77.1.2/24"),
    ]);
    command
}

/// The receipt and the files of a bundle that is made in another directory, with none of the variables.
fn bundle(sandbox: &Sandbox, arguments: &str) -> (Finished, BTreeMap<String, String>) {
    let _ = fs::remove_dir_all(sandbox.path("b"));
    let receipt = sandbox.run(&format!("bundle {arguments} -o b.tgz --force")).exits(0);
    (receipt, unpack(sandbox, "b.tgz", "b"))
}

#[track_caller]
fn assert_none_of(planted: &[&str], files: &BTreeMap<String, String>) {
    let lines = files
        .iter()
        .flat_map(|(name, text)| text.lines().chain([&**name]).map(move |line| (name, line)));
    let leaks: Vec<_> =
        lines.filter(|(_, line)| planted.iter().any(|it| line.contains(it))).collect();
    assert!(leaks.is_empty(), "{leaks:#?}");
}

#[test]
fn no_planted_value_is_in_the_bundle_of_a_finished_run() {
    require!("h5pcc.mpich", "gdb");
    let sandbox = Sandbox::new();
    sandbox.output(&mut job(&sandbox, "run --locals --out ../../hung", "hang")).exits(1);
    let (receipt, files) = bundle(&sandbox, "hung --for mpich");
    assert_none_of(&PLANTED, &files);
    receipt.says("such as --setup (--include arguments)").says("HDF5 and MPI (--include output)");
    for (name, words) in [
        ("trials/1/rank-0.log", "name = '.../absent.h5', errno = 2"),
        ("trials/1/rank-0.log", "[h5repro: 2 lines of output left out]"),
        ("trials/1/rank-0.calls.txt", "H5Gcreate2 /fields"),
        ("trials/1/rank-0.gdb.txt", "wait_for_nothing (...) at app.c:"),
        ("ISSUE.md", "HDF5_PLUGIN_PATH=.../lib"),
        ("command.txt", "-- .../app WITHHELD\n"),
    ] {
        assert!(files[name].contains(words), "no `{words}` in {name}:\n{}", files[name]);
    }

    let (receipt, files) = bundle(&sandbox, "hung --include arguments --include output");
    assert!(!receipt.says("Included on request").stdout.contains("(--include output)"));
    assert!(
        files["command.txt"].contains("hang -p zq1 --pwd WITHHELD"),
        "{}",
        files["command.txt"]
    );
    assert!(files["trials/1/rank-0.log"].contains("step 1 of zqoutput"));
    assert_none_of(
        &["zqtoken", "zq project", "zqcase", "zq.example", PLANTED[1], PLANTED[2]],
        &files,
    );
}

#[test]
fn no_planted_value_is_in_the_bundle_of_a_killed_run_or_of_a_search() {
    require!("h5pcc.mpich");
    let sandbox = Sandbox::new();
    let flags = "matrix --repeat 1 --set word=zqaxis --out ../../search";
    sandbox.output(job(&sandbox, flags, "exit {word}").env("SETUP", "1")).exits(125);
    assert!(sandbox.read("search/report.json").contains("\\nzqsetup"));

    let run = job(&sandbox, "run --repeat 1000 --out ../../killed", "exit").spawn().unwrap();
    let report = sandbox.path("killed/report.json");
    eventually("a finding quotes the program", || {
        fs::read_to_string(&report).is_ok_and(|report| report.contains("zqoutput"))
    });
    signal_group(&run, Signal::SIGKILL);
    sandbox.wait(run);
    eventually("the job has ended", || sandbox.processes().is_empty());
    // A killed run leaves its temporary files.
    fs::remove_dir_all(sandbox.path("tmp"))
        .and_then(|()| fs::create_dir(sandbox.path("tmp")))
        .unwrap();
    assert_eq!(sandbox.report("killed")["state"], "running");

    let (_, files) = bundle(&sandbox, "killed --add search");
    assert_none_of(&PLANTED, &files);
    assert!(files["ISSUE.md"].contains("exited with status 3"), "{}", files["ISSUE.md"]);
    assert!(files["added/matrix/report.md"].contains("WITHHELD-1"));
    assert_none_of(&["zqtoken"], &bundle(&sandbox, "killed --include output").1);
}
