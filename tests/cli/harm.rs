//! The user's job is theirs: its signals, streams and files are as under its own launcher.

use std::fs::{self, File};
use std::io::Write;
use std::process::{Child, Stdio};

use nix::sys::signal::Signal;

use crate::support::*;

/// A sandbox with `production.c` built for each MPI, under that MPI's name.
fn with_production() -> Sandbox {
    let sandbox = Sandbox::new();
    for mpi in MPIS {
        sandbox.build(&format!("mpicc.{mpi}"), "production.c", &format!("-o {mpi}"));
    }
    sandbox
}

/// Starts a run of a job that goes on until it is told to stop, and waits for its first step.
fn start_steps(sandbox: &Sandbox, mpi: &str, flags: &str) -> Child {
    // The tests themselves may run under nohup.
    let line = format!("--default-signal h5repro run {flags} -- ./{mpi} steps {{trial_dir}}");
    let child = sandbox.shell("env", &line).spawn().unwrap();
    eventually("the job is under way", || sandbox.read("stdout").contains("step 1"));
    child
}

#[test]
fn an_interrupt_keeps_the_trial_with_its_evidence_and_lets_the_job_checkpoint() {
    require!("mpicc.openmpi", "mpicc.mpich", "gdb");
    let sandbox = with_production();
    let signals = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];
    for (mpi, signal) in
        MPIS.into_iter().flat_map(|mpi| share(mpi, signals).map(move |it| (mpi, it)))
    {
        let out = format!("{mpi}-{signal}");
        let child = start_steps(&sandbox, mpi, &format!("--out {out}"));
        signal_group(&child, signal);
        let finished = sandbox.finish(child).exits(130).says("was cut short in 1 of 1 trial");
        assert!(finished.stdout.ends_with("checkpoint on signal 15\n"), "{finished:?}");
        let read = |name| sandbox.read(&format!("{out}/trials/1/{name}"));
        assert_eq!(read("data/checkpoint"), "15\n");
        assert!(read("data/result").starts_with("0\n1\n") && read("rank-0.log").contains("step 1"));
        assert!(read("rank-1.gdb.txt").contains("take_steps"));
        assert_eq!(sandbox.report(&out)["state"], "interrupted");
    }
}

#[test]
fn a_time_limit_lets_the_job_checkpoint_and_other_signals_reach_it() {
    require!("mpicc.openmpi", "mpicc.mpich");
    let sandbox = with_production().needing_cpu();
    sandbox.run("run --timeout 4 --gdb never -- ./mpich steps .").exits(1).says("ran out of time");
    assert_eq!(sandbox.read("checkpoint"), "15\n");

    for mpi in MPIS {
        let _ = fs::remove_file(sandbox.path("stop"));
        let child = start_steps(&sandbox, mpi, "");
        let are_stopped = |count| {
            let states = sandbox.processes().into_iter().flat_map(|process| process.stat());
            states.filter(|stat| stat.state == 'T').count() == count
        };
        signal_group(&child, Signal::SIGTSTP);
        eventually("h5repro and both ranks have stopped", || are_stopped(3));
        signal_group(&child, Signal::SIGCONT);
        signal_group(&child, Signal::SIGUSR1);
        eventually("it has a checkpoint", || sandbox.read("stdout").contains("on signal 10"));
        sandbox.write("stop", "");
        sandbox.finish(child).exits(0).says("SIGUSR1 was passed on");
    }
}

#[test]
fn data_under_a_workdir_outlasts_a_second_interrupt_a_kill_and_the_next_run() {
    require!("mpicc.openmpi", "mpicc.mpich");
    let sandbox = with_production();
    fs::create_dir(sandbox.path("work")).unwrap();
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        // The script outlasts SIGTERM, so only the second signal can end the run.
        let line = "run --stack system:mpich --workdir work --grace 1h --gdb never -- \
                    sh -c 'trap : TERM; ./mpich steps $0; sleep 600' {trial_dir}";
        let mut child = sandbox.command(line).spawn().unwrap();
        eventually("the job is under way", || sandbox.read("stdout").contains("step 1"));
        eventually("h5repro has ended", || {
            signal_group(&child, signal);
            child.try_wait().unwrap().is_some()
        });
        eventually("the job is gone", || sandbox.processes().is_empty());
    }
    sandbox.run("run --workdir work -- ./mpich nothing").exits(0);
    let results = entries(&sandbox.path("work")).into_iter().map(|data| data.join("result"));
    assert_eq!(results.map(|result| result.exists()).collect::<Vec<_>>(), [true; 2]);
}

#[test]
fn a_job_runs_on_when_the_run_directory_fills_up_and_still_gets_its_verdict() {
    require!("mpicc.openmpi", "mpicc.mpich");
    let sandbox = with_production();
    for (mpi, ending, code, words) in
        [("openmpi", "", 0, "passed"), ("mpich", "hang", 1, "deadlock")]
    {
        let line = format!(
            "rm -f stop result; h5repro run --out small/out -- ./{mpi} steps . {ending} &
            until [ -s result ]; do sleep 0.1; done; cat /dev/zero >small/rest 2>/dev/null
            sleep 1.5; touch stop; wait $!"
        );
        let Some(finished) = sandbox.mounted("small", "size=1m", &line) else { return };
        let finished = finished.exits(code).says(words).says("disk was full");
        assert_eq!(finished.stdout.lines().count(), sandbox.read("result").lines().count());
    }
}

#[test]
fn a_program_that_runs_once_has_its_streams_passed_on_whole_and_apart() {
    require!("mpicc.openmpi", "mpicc.mpich");
    let sandbox = with_production();
    for (mpi, values, ending, code) in [("openmpi", 100_000, "", 0), ("mpich", 3, "hang", 1)] {
        let line =
            format!("run --gdb never --out {mpi}.out -- ./{mpi} prints 500 {values} {ending}");
        let finished = sandbox.run(&line).exits(code);
        let values: String = (0..values).map(|value| format!("{value:099}\n")).collect();
        assert!(finished.stdout == "0.0\n".repeat(500) + &values + "no newline");
        assert!(finished.stderr.starts_with("to standard error\r\n"), "{}", finished.stderr);
        finished.says("in 1 of 1 trial");
        assert!(sandbox.read(&format!("{mpi}.out/trials/1/rank-0.log")).len() < 9 << 20);
    }
}

#[test]
fn the_logs_of_a_launcher_and_a_hook_are_bounded() {
    require!("mpicc.openmpi", "mpicc.mpich");
    let sandbox = with_production();
    let flood = "seq -f %099g 200000; echo last words";
    sandbox.script("launch", &format!("{flood}; exec mpiexec.mpich \"$@\""));
    let flags = format!("--launcher './launch -n {{ranks}}' --setup '{flood}' --out out");
    sandbox.run(&format!("run {flags} -- ./mpich nothing")).exits(0);
    for log in ["launcher", "setup"].map(|name| sandbox.read(&format!("out/trials/1/{name}.log"))) {
        assert!(log.len() < 9 << 20 && log.ends_with("last words\n"), "{}", log.len());
    }
}

#[test]
fn piped_input_reaches_every_trial_and_typed_input_a_single_one() {
    require!("mpicc.openmpi", "mpicc.mpich");
    let sandbox = with_production();
    sandbox.write("input", "3\n");
    let repeated = |mpi| sandbox.command(&format!("run --repeat 3 --gdb never -- ./{mpi} reads"));
    let file = File::open(sandbox.path("input")).unwrap();
    sandbox.output(repeated("openmpi").stdin(file)).exits(1).says("hung in 3 of 3");

    // Neither the pipe nor the terminal is ever closed.
    let mut child = repeated("mpich").stdin(Stdio::piped()).spawn().unwrap();
    let mut pipe = child.stdin.take().unwrap();
    pipe.write_all(b"3\n").unwrap();
    sandbox.finish(child).exits(1).says("hung in 3 of 3");
    for mpi in MPIS {
        let terminal = nix::pty::openpty(None, None).unwrap();
        nix::unistd::write(&terminal.master, b"3\n").unwrap();
        let mut once = sandbox.command(&format!("run --gdb never -- ./{mpi} reads"));
        sandbox.output(once.stdin(terminal.slave)).exits(1).says("hung in 1 of 1");
    }
}

#[test]
fn a_result_that_is_mapped_in_shared_memory_stays_however_the_job_ends() {
    require!("mpicc.openmpi", "mpicc.mpich");
    let sandbox = with_production();
    let result = format!("/dev/shm/h5repro-test-{}-result", std::process::id());
    for mpi in MPIS {
        for (ending, code) in share(mpi, [("hang", 1), ("fail", 1), ("daemon", 0), ("pass", 0)]) {
            // MPICH's launcher waits for the daemon, which has inherited its pipes.
            let line = format!("run --gdb never --stall 10 -- ./{mpi} maps {result} {ending}");
            let finished = sandbox.wait(sandbox.command(&line).spawn().unwrap());
            let kept =
                fs::read_to_string(&result).and_then(|it| fs::remove_file(&result).map(|()| it));
            assert_eq!(kept.unwrap(), "result", "{mpi} {ending}");
            finished.exits(code);
            sandbox.assert_nothing_left();
        }
    }
}
