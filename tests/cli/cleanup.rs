//! Nothing of a job stays behind. `Sandbox::finish` checks that after every run of every test;
//! these are the hard cases.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Child;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::{Current, SharedMemorySegments};

use crate::support::{Sandbox, WORKER, entries, eventually, items, require, signal_group};

/// A file in shared memory that the test removes in any case.
struct Segment(PathBuf);

impl Segment {
    /// As Open MPI would name it.
    fn named(purpose: &str) -> Self {
        Self(format!("/dev/shm/sm_segment.h5repro-test-{}-{purpose}", std::process::id()).into())
    }

    fn name(&self) -> &str {
        self.0.file_name().unwrap().to_str().unwrap()
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// Starts a job in which rank 1 litters and then sleeps, and waits until it has.
fn start_stuck(sandbox: &Sandbox, segments: &str) -> Child {
    let mischief = sandbox.mischief("litter,sleep");
    let arguments =
        format!("run mpio-collective --out out --gdb never {mischief} --env SEGMENTS={segments}");
    let child = sandbox.command(&arguments).spawn().unwrap();
    let log = sandbox.path("out/trials/1/rank-1.log");
    eventually("rank 1 has littered", || {
        fs::read_to_string(&log).is_ok_and(|log| log.ends_with('\n'))
    });
    child
}

#[test]
fn a_hang_and_a_crash_take_their_litter_with_them() {
    require!(WORKER, "cc");
    for (ending, outcome) in [("sleep", "timeout"), ("segv", "crash")] {
        let (sandbox, segment) = (Sandbox::new().needing_cpu(), Segment::named("litter"));
        let mischief = sandbox.mischief(&format!("litter,{ending}"));
        let flags =
            format!("--timeout 3 --gdb never --expect {outcome} --env SEGMENTS={}", segment.name());
        sandbox.run(&format!("run mpio-collective --out out {mischief} {flags}")).exits(0);
        assert!(!segment.0.exists());
    }
}

#[test]
fn a_containers_segments_with_the_same_inodes_keep_none_of_ours() {
    require!(WORKER, "cc");
    let sandbox = Sandbox::new();
    let mischief = sandbox.mischief("litter,segv");
    // Each tmpfs numbers its files from the start.
    let container = "mount -t tmpfs none /dev/shm; \
        for i in {1..200}; do exec {fd}>/dev/shm/$i; done; echo >ready; exec sleep 200";
    let line = format!(
        "mkfifo ready; unshare -m bash -c '{container}' & read _ <ready
        h5repro run mpio-collective {mischief} --gdb never --expect crash --env SEGMENTS=sm_segment.litter
        status=$?; ls /dev/shm >left; kill $!; wait; exit $status"
    );
    let Some(finished) = sandbox.mounted("/dev/shm", "rw", &line) else { return };
    finished.exits(0);
    assert_eq!(sandbox.read("left"), "");
}

#[test]
fn only_the_jobs_own_segments_are_removed() {
    require!(WORKER, "cc");
    let sandbox = Sandbox::new();
    let [older, newer, shared, own] = ["older", "newer", "shared", "own"].map(Segment::named);
    fs::write(&older.0, "").unwrap();
    let mut child = start_stuck(&sandbox, &[older.name(), shared.name(), own.name()].join(","));
    fs::write(&newer.0, "").unwrap();
    let _held = File::open(&shared.0).unwrap();
    let log = sandbox.read("out/trials/1/rank-1.log");
    let system_v: u64 = log.split_whitespace().last().unwrap().parse().unwrap();
    let exists = || SharedMemorySegments::current().unwrap().0.iter().any(|s| s.shmid == system_v);
    assert!(exists());

    signal_group(&child, Signal::SIGINT);
    eventually("h5repro has ended", || child.try_wait().unwrap().is_some());
    assert_eq!([&older, &newer, &shared, &own].map(|s| s.0.exists()), [true, true, true, false]);
    assert!(!exists());
}

#[test]
fn a_segment_that_ucx_is_still_filling_is_removed() {
    require!("mpiexec");
    let sandbox = Sandbox::new();
    let segment = Segment(format!("/dev/shm/ucx_shm_posix_{:x}", std::process::id()).into());
    let fill = format!("exec 3>{}; head -c 65536 /dev/zero >&3", segment.0.display());
    let run = format!("run -n 1 --gdb never -- sh -c '{fill}; sleep 600'");
    let child = sandbox.command(&run).spawn().unwrap();
    eventually("it is written", || segment.0.metadata().is_ok_and(|file| file.len() > 0));
    signal_group(&child, Signal::SIGINT);
    sandbox.finish(child).exits(130);
    assert!(!segment.0.exists());
}

#[test]
fn an_interrupted_run_keeps_its_finished_trials() {
    require!(WORKER);
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let sandbox = Sandbox::new();
        let child = sandbox
            .command("run mpio-collective --set groups=2 --repeat 999 --jobs 2 --out out")
            .spawn()
            .unwrap();
        eventually("two trials have passed", || {
            sandbox.read("stderr").matches("pass").count() >= 2
        });
        signal_group(&child, signal);
        sandbox.finish(child).exits(130).says("interrupted");

        let report = sandbox.report("out");
        let trials = items(&report["trials"]).len();
        assert!(trials >= 2 && report["counts"]["pass"] == trials, "{report:#}");
        assert_eq!(report["state"], "interrupted");
        let uncounted = items(&report["notes"]).len();
        assert_eq!(entries(&sandbox.path("out/trials")).len(), trials + uncounted);
    }
}

#[test]
fn an_interrupt_at_any_stage_of_a_launch_leaves_nothing() {
    require!(WORKER);
    let sandbox = Sandbox::new();
    for millis in (0..400).step_by(57) {
        let child = sandbox
            .command(&format!("run split-meta --repeat 999 --gdb never --out {millis}"))
            .spawn()
            .unwrap();
        eventually("the run has begun", || sandbox.path(&format!("{millis}/report.json")).exists());
        std::thread::sleep(std::time::Duration::from_millis(millis));
        signal_group(&child, Signal::SIGINT);
        sandbox.finish(child).exits(130);
    }
}

#[test]
fn killing_h5repro_ends_its_job_and_clears_up() {
    require!(WORKER, "cc");
    let (sandbox, segment) = (Sandbox::new(), Segment::named("killed"));
    let mut child = start_stuck(&sandbox, segment.name());
    assert!(sandbox.processes().len() >= 11, "h5repro, guard, launcher, 4 supervisors and 4 ranks");
    signal_group(&child, Signal::SIGKILL);
    child.wait().unwrap();
    eventually("the job is gone", || sandbox.processes().is_empty());
    sandbox.assert_nothing_left();
    assert_eq!(sandbox.report("out")["state"], "running");
}

#[test]
fn the_next_run_removes_what_one_left_when_all_of_it_was_killed() {
    require!(WORKER, "cc");
    let (sandbox, segment) = (Sandbox::new(), Segment::named("swept"));
    let mut child = start_stuck(&sandbox, segment.name());
    let is_noted =
        |file: &PathBuf| fs::read_to_string(file).is_ok_and(|it| it.contains(segment.name()));
    eventually("the guard has seen the segment", || {
        entries(&sandbox.path("tmp")).iter().any(is_noted)
    });
    for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
        sandbox.processes().iter().for_each(|process| _ = kill(Pid::from_raw(process.pid), signal));
    }
    child.wait().unwrap();
    eventually("the job is gone", || sandbox.processes().is_empty());
    let log = sandbox.read("out/trials/1/rank-1.log");
    let system_v = log.split_whitespace().last().unwrap();
    assert!(segment.0.exists());

    sandbox.run("run sec2-serial").exits(0);
    // The one thing that stays, since nothing shows whose it was.
    sandbox.output(&mut sandbox.program("ipcrm".as_ref(), &format!("-m {system_v}"))).exits(0);
}

#[test]
fn killing_the_launcher_is_no_verdict_on_the_job() {
    require!(WORKER, "cc");
    let (sandbox, segment) = (Sandbox::new(), Segment::named("orphaned"));
    let child = start_stuck(&sandbox, segment.name());
    let is_launcher =
        |p: &&procfs::process::Process| p.stat().is_ok_and(|s| s.comm.starts_with("mpiexec"));
    let launcher = sandbox.processes().iter().find(is_launcher).unwrap().pid;
    // The ranks may go with the launcher, so the guard must have had a look at what they hold.
    std::thread::sleep(std::time::Duration::from_secs(1));
    kill(Pid::from_raw(launcher), Signal::SIGKILL).unwrap();
    sandbox.finish(child).exits(125).says("the launcher died of SIGKILL");
}
