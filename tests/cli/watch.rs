//! `watch`, on jobs under their own launchers.

use std::fs::{self, File};
use std::process::{Child, Command};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::nodes::Cluster;
use crate::support::*;

fn launcher(mpi: &str, ranks: u32) -> String {
    let flags = if mpi == "openmpi" { "--allow-run-as-root --oversubscribe" } else { "" };
    format!("mpiexec.{mpi} {flags} -n {ranks}")
}

/// Both forms of a line: around the launcher, and under it.
fn forms(launcher: &str, flags: &str, program: &str) -> [String; 2] {
    [
        format!("h5repro watch {flags} -- {launcher} {program}"),
        format!("{launcher} h5repro watch {flags} -- {program}"),
    ]
}

fn build(sandbox: &Sandbox, mpi: &str) {
    sandbox.build(&format!("h5pcc.{mpi}"), "watched.c", "-shlib -o app");
}

fn shell(sandbox: &Sandbox, line: &str) -> Command {
    let mut command = sandbox.shell("sh", "-c");
    command.arg(format!("exec {line}"));
    command
}

fn run(sandbox: &Sandbox, line: &str) -> Finished {
    sandbox.finish_watched(shell(sandbox, line).spawn().unwrap())
}

fn start(sandbox: &Sandbox, line: &str) -> Child {
    let _ = ["started", "stop"].map(|name| fs::remove_file(sandbox.path(name)));
    let job = shell(sandbox, line).spawn().unwrap();
    eventually("the job starts", || sandbox.path("started").exists());
    job
}

fn observers(sandbox: &Sandbox) -> Vec<Pid> {
    let own = sandbox
        .processes()
        .into_iter()
        .filter(|it| it.exe().is_ok_and(|exe| exe.ends_with("h5repro")));
    own.map(|process| Pid::from_raw(process.pid)).collect()
}

/// Waits until both ranks of a job are observed.
fn await_observers(sandbox: &Sandbox) {
    let has_all = |mailbox: &std::path::PathBuf| {
        (0..2).all(|it| mailbox.join(format!("control/rank-{it}.json")).exists())
    };
    eventually("the ranks are observed", || entries(&sandbox.path("tmp")).iter().any(has_all));
}

/// Takes the report, and makes room for another.
fn take_report(sandbox: &Sandbox) -> Value {
    let report = sandbox.report("out");
    fs::remove_dir_all(sandbox.path("out")).unwrap();
    report
}

/// Runs split-meta until it hangs: now and then it ends in an error.
fn assert_finds_split_meta(sandbox: &Sandbox, launch: impl Fn() -> Finished) -> Value {
    let mut report = Value::Null;
    eventually("the job hangs", || {
        let _ = ["foo.h5.meta", "foo.h5.raw"].map(|file| fs::remove_file(sandbox.path(file)));
        let finished = launch();
        assert!(!finished.stderr.contains("watched"), "{finished:?}");
        report = if sandbox.path("out").exists() { take_report(sandbox) } else { Value::Null };
        report["outcome"] == "hang" && finished.says("hang (deadlock)").code != Some(0)
    });
    let finding = &report["findings"][0];
    assert_lost_the_split_race(finding);
    assert_eq!(
        (&report["command"], &finding["backtraces"][3]["source"]),
        (&"watch".into(), &"gdb".into())
    );
    report
}

fn build_split_meta(sandbox: &Sandbox, mpi: &str) {
    sandbox.run("export split-meta -o split.c --force").exits(0);
    run(sandbox, &format!("h5pcc.{mpi} -shlib -g split.c -o split")).exits(0);
}

#[test]
fn both_forms_find_split_meta() {
    require!("h5pcc.openmpi", "h5pcc.mpich", "gdb");
    let sandbox = Sandbox::new().needing_cpu();
    for (number, mpi) in MPIS.into_iter().enumerate() {
        build_split_meta(&sandbox, mpi);
        for line in in_turn(number, forms(&launcher(mpi, 4), "--kill --out out", "./split")) {
            assert_finds_split_meta(&sandbox, || run(&sandbox, &line));
        }
    }
}

#[test]
fn both_forms_find_split_meta_on_two_hosts() {
    require!("h5pcc.openmpi", "h5pcc.mpich");
    let sandbox = Sandbox::new().needing_cpu();
    let Some(cluster) = Cluster::start(&sandbox) else { return };
    let launchers = [
        ("openmpi", launcher("openmpi", 4) + " --host n1:2,n2:2 --mca mca_base_env_list HOME"),
        ("mpich", launcher("mpich", 4) + " -hosts n1:2,n2:2"),
        ("mpich", "srun --mpi=pmi2 -N 2 -n 4".into()),
    ];
    for (number, (mpi, launcher)) in launchers.into_iter().enumerate() {
        build_split_meta(&sandbox, mpi);
        for line in in_turn(number, forms(&launcher, "--kill --out out", "./split")) {
            let launch = || sandbox.wait(cluster.command("head", &line).spawn().unwrap());
            let report = assert_finds_split_meta(&sandbox, launch);
            assert_eq!(report["hosts"], serde_json::json!(["n1", "n2"]), "{line}");
        }
    }
    let is_mailbox = |path: &std::path::PathBuf| path.to_string_lossy().contains(".h5repro-watch");
    assert!(!entries(&sandbox.path("")).iter().any(is_mailbox));
}

#[test]
fn the_hang_of_two_programs_in_one_job_is_explained_and_left_alone() {
    require!("h5pcc.mpich", "gdb");
    let sandbox = Sandbox::new();
    build(&sandbox, "mpich");
    fs::copy(sandbox.path("app"), sandbox.path("other")).unwrap();
    let watch = "h5repro watch --out out --on-hang 'cat >mail; ls \"$H5REPRO_RUN_DIR\" >list; touch sent' --";
    let mut job = start(
        &sandbox,
        &format!("mpiexec.mpich -n 1 {watch} ./app hang : -n 1 {watch} ./other hang"),
    );
    eventually("the hook runs", || sandbox.path("sent").exists());
    assert!(
        sandbox.read("mail").contains(&line_of("watched.c", "HANG"))
            && sandbox.read("list").contains("report.json")
    );

    let attached = sandbox
        .wait(sandbox.command(&format!("attach --json --pid {}", job.id())).spawn().unwrap());
    let (attached, watched) = (attached.exits(1).json(), sandbox.report("out"));
    assert_eq!(attached["summary"], "app is deadlocked.");
    for field in ["kind", "signature", "cause"] {
        assert_eq!(attached["findings"][0][field].as_str().unwrap(), watched["findings"][0][field]);
    }

    // The same where gdb may not attach.
    sandbox.build("cc", "deny_ptrace.c", "-o deny-ptrace");
    let mut denied = shell(&sandbox, &format!("./deny-ptrace {H5REPRO} attach --pid {}", job.id()));
    sandbox
        .wait(denied.spawn().unwrap())
        .exits(1)
        .says("is deadlocked")
        .says("gdb gave no backtrace")
        .says(&line_of("watched.c", "HANG"));

    // Another release's recorder is refused.
    let ranks = sandbox
        .processes()
        .into_iter()
        .filter(|it| it.exe().is_ok_and(|exe| exe.ends_with("app") || exe.ends_with("other")));
    for rank in ranks {
        let is_memory =
            |it: &procfs::process::FDInfo| format!("{:?}", it.target).contains("h5repro-state");
        let memory = rank.fd().unwrap().flatten().find(is_memory).unwrap().fd;
        let memory =
            File::options().write(true).open(format!("/proc/{}/fd/{memory}", rank.pid)).unwrap();
        std::os::unix::fs::FileExt::write_all_at(&memory, b"h5repro 9", 0).unwrap();
    }
    let mut attach =
        sandbox.command(&format!("attach --json --samples 2 --interval 0.1 --pid {}", job.id()));
    sandbox
        .wait(attach.spawn().unwrap())
        .says("The job is watched, but its recorder is of h5repro 9");

    assert!(job.try_wait().unwrap().is_none());
    signal_group(&job, Signal::SIGTERM);
    sandbox.finish_watched(job);
    assert_eq!(items(&sandbox.report("out")["trials"]).len(), 1);
}

#[test]
fn a_job_that_is_well_cannot_tell() {
    require!("h5pcc.openmpi", "h5pcc.mpich");
    let sandbox = Sandbox::new();
    sandbox.write("input", "a line\n");
    for (number, mpi) in MPIS.into_iter().enumerate() {
        build(&sandbox, mpi);
        for (turn, (mode, status)) in
            [("echo", 0), ("requeue", 75), ("steps", 0)].into_iter().enumerate()
        {
            let (launcher, program) = (launcher(mpi, 2), format!("./app {mode} <input"));
            let launcher = if mpi == "openmpi" { launcher + " --quiet" } else { launcher };
            let seen = |line: &str| {
                let job = if mode == "steps" {
                    start(&sandbox, line)
                } else {
                    shell(&sandbox, line).spawn().unwrap()
                };
                kill(Pid::from_raw(job.id() as i32), (mode == "steps").then_some(Signal::SIGUSR1))
                    .unwrap();
                let Finished { stdout, stderr, .. } =
                    sandbox.finish_watched(job).exits(status).says("done after");
                let mut files = entries(&sandbox.path(""));
                files.retain(|file| !file.ends_with("cache"));
                files.sort();
                (
                    stdout,
                    stderr,
                    files,
                    fs::metadata(sandbox.path(&format!("{mode}.h5"))).unwrap().len(),
                )
            };
            let plain = seen(&format!("{launcher} {program}"));
            for line in
                in_turn(number + turn, forms(&launcher, "--kill --fail-on-misuse", &program))
            {
                assert_eq!(seen(&line), plain, "{line}");
            }
        }
    }
    run(&sandbox, "sh -c \"trap '' PIPE; h5repro watch -- ./app alone\"").exits(0).says("pipe 1");
    run(&sandbox, "h5repro watch -- ./absent").exits(127).says("can't start ./absent");
}

#[test]
fn a_crash_stays_a_crash_and_gets_its_report() {
    require!("h5pcc.openmpi");
    let sandbox = Sandbox::new();
    build(&sandbox, "openmpi");
    let has_cores = fs::read_to_string("/proc/sys/kernel/core_pattern").unwrap().trim() == "core";
    for (turn, (mode, outcome)) in
        [("crash", "crash"), ("assert", "crash"), ("abort", "error"), ("give-up", "error")]
            .into_iter()
            .enumerate()
    {
        let seen = |line: &str| {
            let Finished { code, stdout, stderr } =
                run(&sandbox, &format!("sh -c 'ulimit -c unlimited; exec {line}'"));
            let is_core = |file: &std::path::PathBuf| {
                file.file_name().unwrap().to_string_lossy().starts_with("core")
            };
            let cores = entries(&sandbox.path(""))
                .into_iter()
                .filter(is_core)
                .flat_map(fs::remove_file)
                .count();
            assert!(!has_cores || outcome != "crash" || cores == 1, "{line}");
            let signals: Vec<_> = stderr
                .lines()
                .filter_map(|line| Some(line.split_once("] Signal")?.1.to_owned()))
                .collect();
            (code, stdout, signals, cores)
        };
        let (launcher, program) = (launcher("openmpi", 2), format!("./app {mode}"));
        let plain = seen(&format!("{launcher} {program}"));
        for line in in_turn(turn, forms(&launcher, "--out out", &program)) {
            assert_eq!(seen(&line), plain, "{line}");
            assert!(sandbox.read("stderr").contains("The report is in out."));
            let report = take_report(&sandbox);
            assert_eq!(report["outcome"], outcome, "{report:#}");
            assert!(mode != "crash" || report.to_string().contains(&line_of("watched.c", "CRASH")));
        }
    }
}

#[test]
fn a_job_outlives_any_of_h5repros_processes_and_its_disk() {
    require!("h5pcc.mpich");
    let sandbox = Sandbox::new();
    build(&sandbox, "mpich");
    let [around, under] = forms(&launcher("mpich", 2), "", "./app steps");
    for (line, victim) in [(&around, 0), (&under, 1)] {
        let job = start(&sandbox, line);
        await_observers(&sandbox);
        let observers = observers(&sandbox);
        assert_eq!(observers.len(), 2);
        kill(observers[victim], Signal::SIGKILL).unwrap();
        sandbox.write("stop", "");
        let finished = sandbox.finish_watched(job).exits(0).says("done after 0 signals");
        assert!(finished.stderr.lines().count() <= 1, "{finished:?}");
    }
    let line = launcher("mpich", 2) + " ./app echo";
    let finished =
        run(&sandbox, &format!("env TMPDIR=/proc/none h5repro watch -- {line}")).exits(0);
    assert_eq!(
        finished.says("the job runs unwatched: can't write in /proc/none").stderr.lines().count(),
        1
    );
    run(
        &sandbox,
        &format!("env TMPDIR=/proc/none H5REPRO_CACHE=/proc/none h5repro watch -- {line}"),
    )
    .exits(0)
    .says("can't keep the recorder");
    let line =
        format!("h5repro watch --kill --out /proc/none -- {} ./app hang", launcher("mpich", 2));
    run(&sandbox, &line).says("hang (deadlock)").says("The report is not saved");
    let line = "mpiexec.mpich -n 1 h5repro watch -- ./app echo : -n 1 ./app echo";
    run(&sandbox, line).exits(0).says("has not reached rank 1");
    let line = "mpiexec.mpich -n 1 ./app echo : -n 1 h5repro watch -- ./app echo";
    run(&sandbox, line).exits(0).says("has not reached rank 0");
}

#[test]
fn a_long_silence_is_reported_and_the_job_goes_on() {
    require!("h5pcc.mpich");
    let sandbox = Sandbox::new();
    build(&sandbox, "mpich");
    let line = format!(
        "h5repro watch --kill --stall 2s --out out --on-hang 'touch stop' -- {} ./app sleep",
        launcher("mpich", 2)
    );
    run(&sandbox, &line).exits(0).says("The job is left as it is.").says("done after");
    assert_eq!(sandbox.report("out")["outcome"], "timeout");
}

#[test]
fn a_schedulers_warning_is_reported_and_the_job_goes_on() {
    require!("h5pcc.mpich");
    let sandbox = Sandbox::new();
    build(&sandbox, "mpich");
    let job = start(
        &sandbox,
        &format!(
            "h5repro watch --kill --out out --on-hang 'touch stop' -- {} ./app steps",
            launcher("mpich", 2)
        ),
    );
    await_observers(&sandbox);
    observers(&sandbox).into_iter().for_each(|observer| kill(observer, Signal::SIGUSR2).unwrap());
    sandbox
        .finish_watched(job)
        .exits(0)
        .says("The job is left as it is.")
        .says("done after 0 signals");
    assert_eq!(sandbox.report("out")["outcome"], "timeout");
}

#[test]
fn mistakes_are_told_at_the_end_and_fail_a_job_only_on_request() {
    require!("h5pcc.openmpi");
    let sandbox = Sandbox::new();
    build(&sandbox, "openmpi");
    sandbox.write("out/mine", "kept");
    let [around, _] = forms(&launcher("openmpi", 2), "--out out", "./app misuse");
    run(&sandbox, &around).exits(0).says(&line_of("watched.c", "MISUSE")).says("Files: out/watch-");
    assert_eq!((sandbox.read("out/mine"), entries(&sandbox.path("out")).len()), ("kept".into(), 2));
    let [_, under] =
        forms(&launcher("openmpi", 2), "--fail-on-misuse --out other", "./app misuse zebra");
    run(&sandbox, &under).exits(1).says("done after");
    assert_eq!(sandbox.report("other")["outcome"], "misuse");
    sandbox.run("bundle other -o other.tar.gz").exits(0);
    let packed = run(&sandbox, "tar -xzOf other.tar.gz").exits(0).stdout;
    assert!(packed.contains("misuse") && !packed.contains("zebra"));
}

#[test]
fn a_suite_of_ctest_names_its_hanging_and_its_misusing_test() {
    require!("h5pcc.mpich", "ctest");
    let sandbox = Sandbox::new().needing_cpu();
    build(&sandbox, "mpich");
    let test =
        |mode| format!("add_test(NAME io.{mode} COMMAND mpiexec.mpich -n 2 ../app {mode})\n");
    let head = "cmake_minimum_required(VERSION 3.10)\nproject(suite NONE)\nenable_testing()\n";
    sandbox
        .write("CMakeLists.txt", head.to_owned() + &["well", "hang", "misuse"].map(test).concat());
    run(&sandbox, "cmake -B build").exits(0);
    run(&sandbox, "h5repro watch --kill --fail-on-misuse --junit all.xml --out out -- ctest -j 3 --test-dir build")
        .exits(8)
        .says("2 tests failed out of 3");
    assert_eq!(sandbox.report("out")["summary"], "io.hang hung. io.misuse broke the rules.");
    let xml = sandbox.read("all.xml");
    assert!(
        xml.contains(r#"tests="3""#)
            && xml.contains(r#"failures="2""#)
            && xml.contains(r#"name="io.well""#),
        "{xml}"
    );
}

#[test]
fn a_suite_of_pytest_names_its_hanging_and_its_misusing_test() {
    require!("h5pcc.openmpi", "pytest");
    let sandbox = Sandbox::new().needing_cpu();
    sandbox.write("test_io.py", fs::read(fixture("watched_suite.py")).unwrap());
    let (flags, pytest) = (
        "--kill --fail-on-misuse --junit all.xml --out out",
        "/usr/bin/python3 -B -m pytest -p no:cacheprovider",
    );
    let [around, _] = forms(&launcher("openmpi", 2), flags, pytest);
    assert_ne!(run(&sandbox, &around).code, Some(0));
    assert_eq!(take_report(&sandbox)["summary"], "test_io.py::test_barrier hung.");
    assert!(sandbox.read("all.xml").contains("(test_names)"));

    build(&sandbox, "openmpi");
    let test = |mode| {
        format!(
            "def test_{mode}():\n    assert os.system('{} ./app {mode}') == 0\n",
            launcher("openmpi", 2)
        )
    };
    sandbox.write("test_io.py", "import os\n".to_owned() + &["misuse", "hang"].map(test).concat());
    run(&sandbox, &format!("h5repro watch {flags} -- {pytest}")).exits(1).says("2 failed");
    assert_eq!(
        sandbox.report("out")["summary"],
        "test_io.py::test_hang hung. test_io.py::test_misuse broke the rules."
    );
}

#[test]
#[ignore = "installs Apptainer"]
fn a_deadlock_in_a_container_is_proved() {
    require!("h5pcc.mpich", "micromamba");
    let sandbox = Sandbox::new();
    build(&sandbox, "mpich");
    // UCX can't share memory between user namespaces.
    let apptainer = sandbox.container_image("image");
    let command = format!(
        "{apptainer} -q exec --userns --no-home --env UCX_TLS=tcp --bind /usr,/etc/alternatives image ./app hang"
    );
    let advised =
        sandbox.run(&format!("run -n 2 --stack system:mpich --timeout 3 --gdb never -- {command}"));
    let (_, line) = advised
        .stderr
        .lines()
        .find_map(|line| line.split_once("a deadlock is proved by: "))
        .unwrap();
    run(&sandbox, line).says("hang (deadlock)").says(&line_of("watched.c", "HANG"));
}
