//! `attach`, on jobs that a launcher has started by itself.

use std::process::{Child, Command, Stdio};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::nodes::Cluster;
use crate::support::*;

const MPIEXEC: &str = "--allow-run-as-root --oversubscribe";

/// A launcher that is ended with the test.
struct Job(Child);

impl Job {
    fn start(command: &mut Command) -> Self {
        Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }

    fn assert_running(&mut self, sandbox: &Sandbox) {
        assert!(self.0.try_wait().unwrap().is_none());
        let states = sandbox.processes().into_iter().flat_map(|process| process.stat());
        assert!(states.into_iter().all(|stat| !"Tt".contains(stat.state)));
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if self.0.try_wait().unwrap().is_none() {
            signal_group(&self.0, Signal::SIGTERM);
            let _ = self.0.wait();
        }
    }
}

fn build_split_meta(sandbox: &Sandbox) {
    sandbox.run("export split-meta -o split.c").exits(0);
    sandbox
        .output(&mut sandbox.program("h5pcc.openmpi".as_ref(), "-shlib -g split.c -o split"))
        .exits(0);
}

/// Attaches to split-meta, as often as it takes to find it hung: now and then it ends in an error.
fn attach_when_hung(
    sandbox: &Sandbox,
    launch: impl Fn() -> Command,
    attach: impl Fn(u32) -> Command,
) -> (Job, Value) {
    let mut job = Job::start(&mut launch());
    let mut report = Value::Null;
    eventually("the job is seen to hang", || {
        if job.0.try_wait().unwrap().is_some() {
            let _ =
                ["foo.h5.meta", "foo.h5.raw"].map(|file| std::fs::remove_file(sandbox.path(file)));
            job = Job::start(&mut launch());
        }
        eventually("the file is made", || sandbox.path("foo.h5.raw").exists());
        let finished = sandbox.wait(
            attach(job.0.id()).args(["--samples=2", "--interval=0.5", "--json"]).spawn().unwrap(),
        );
        report = if finished.code == Some(1) { finished.json() } else { Value::Null };
        !report.is_null()
    });
    let finding = &report["findings"][0];
    let mut places: Vec<_> = items(&finding["groups"])
        .iter()
        .map(|group| (text(&group["hdf5_call"]), text(&group["mpi_call"])))
        .collect();
    places.sort();
    assert_eq!(places, [("H5Fopen", "MPI_File_close"), ("H5Fopen", "MPI_File_sync")]);
    assert_eq!((&report["command"], &finding["kind"]), (&json!("attach"), &json!("stall")));
    assert_eq!(
        (&report["attached"]["moved"], items(&finding["backtraces"]).len()),
        (&json!([]), 4)
    );
    assert_has(&report["notes"][0], "With no recorder");
    job.assert_running(sandbox);
    (job, report)
}

#[test]
fn a_job_hung_under_mpirun_gives_its_two_groups_and_a_run_directory() {
    require!("gdb", "h5pcc.openmpi");
    let sandbox = Sandbox::new();
    build_split_meta(&sandbox);
    let launch = || {
        sandbox
            .program("mpiexec.openmpi".as_ref(), &format!("{MPIEXEC} -n 4 sh -c './split; true'"))
    };
    let (job, report) =
        attach_when_hung(&sandbox, launch, |pid| sandbox.command(&format!("attach --pid {pid}")));
    drop(job);
    eventually("the job has ended", || sandbox.processes().is_empty());
    assert_has(&report["stack"]["hdf5"], "1.");
    let directory = text(&report["directory"]);
    assert_eq!(
        sandbox.run(&format!("report {directory} --format json")).exits(0).json()["command"],
        "attach"
    );
    sandbox.run(&format!("bundle {directory} -o hung.tar.gz")).exits(0).says("rank-*.gdb.txt");
    sandbox.run("report hung.tar.gz").exits(0).says("split looks stalled");
}

#[test]
fn a_job_on_two_hosts_is_reached_through_slurm_or_a_remote_shell() {
    require!("h5pcc.openmpi");
    let sandbox = Sandbox::new();
    let Some(cluster) = Cluster::start(&sandbox) else { return };
    build_split_meta(&sandbox);
    let by_slurm = |_| {
        let job = cluster.ask("head", "squeue --noheader --format=%A");
        cluster.command("head", &format!("h5repro attach --slurm-job '{job}'"))
    };
    let (job, report) = attach_when_hung(
        &sandbox,
        || cluster.command("head", "srun -N2 -n4 --mpi=pmix ./split"),
        by_slurm,
    );
    assert_eq!(report["hosts"], json!(["n1", "n2"]));
    assert_eq!(
        ["n1", "n2"].map(|host| cluster.ask(host, "ps -C split -o state= | grep -c '[RS]'")),
        ["2", "2"]
    );
    drop(job);
    sandbox
        .wait(cluster.command("head", "h5repro attach --slurm-job 999").spawn().unwrap())
        .exits(2)
        .says("job 999 is unknown");

    std::fs::remove_file(sandbox.path("foo.h5.raw")).unwrap();
    let launch = || {
        cluster.command("head", &format!("mpiexec.openmpi {MPIEXEC} --host n1:2,n2:2 -n 4 ./split"))
    };
    let flags = format!("--hosts n1,n2,n9 --remote-shell {}", cluster.remote_shell());
    let (_job, report) = attach_when_hung(&sandbox, launch, |pid| {
        cluster.command("head", &format!("h5repro attach --pid {pid} {flags}"))
    });
    assert_has(&report["notes"][1], "Not all of n9 was reached");
}

#[test]
fn a_rank_that_moves_data_in_one_long_call_is_seen_to_move() {
    require!("gdb", "h5pcc.mpich");
    let sandbox = Sandbox::new().needing_cpu();
    sandbox.build("h5pcc.mpich", "patient.c", "-shlib -o patient");
    let job = Job::start(&mut sandbox.program("mpiexec.mpich".as_ref(), "-n 2 ./patient unpacks"));
    eventually("the job has started", || sandbox.path("started").exists());
    let line = format!("attach --json --samples 2 --interval 0.2 --pid {}", job.0.id());
    let report = sandbox.wait(sandbox.command(&line).spawn().unwrap()).exits(0).json();
    assert!(items(&report["attached"]["moved"]).contains(&json!(1)), "{report:#}");
}

#[test]
fn a_healthy_loop_of_mpi_calls_is_seen_to_move() {
    require!("gdb", "mpiexec.mpich");
    let sandbox = Sandbox::new();
    sandbox.build("mpicc.mpich", "busy.c", "-O2 -o busy");
    let mut job = Job::start(&mut sandbox.program("mpiexec.mpich".as_ref(), "-n 2 ./busy"));
    eventually("the job has started", || sandbox.path("started").exists());
    let ranks =
        sandbox.processes().into_iter().filter(|process| process.stat().unwrap().comm == "busy");
    let pids: Vec<_> = ranks.map(|rank| rank.pid.to_string()).collect();
    let attach = sandbox
        .command(&format!("attach --pid {} --interval 0.2 --json", pids.join(",")))
        .spawn()
        .unwrap();
    let report = sandbox.wait(attach).exits(0).json();
    assert_eq!(
        (&report["outcome"], &report["attached"]["moved"]),
        (&json!("timeout"), &json!([0, 1]))
    );

    // Killed while gdb is at work, it still leaves the job to run.
    let job_processes = sandbox.processes().len();
    let killed = sandbox
        .command(&format!("attach --pid {} --interval 0.1 --samples 99", job.0.id()))
        .spawn()
        .unwrap();
    let has_gdb = || {
        sandbox.processes().iter().flat_map(|process| process.stat()).any(|stat| stat.comm == "gdb")
    };
    eventually("gdb has started", has_gdb);
    signal_group(&killed, Signal::SIGKILL);
    sandbox.wait(killed);
    eventually("gdb has detached", || sandbox.processes().len() == job_processes);
    job.assert_running(&sandbox);
}

#[test]
fn a_rank_that_waits_for_the_file_system_is_not_hung() {
    require!("gdb", "h5pcc.openmpi", "h5pcc.mpich");
    let sandbox = Sandbox::new();
    sandbox.build("cc", "slow_sync.c", "-shared -fPIC -o slow_sync.so");
    let slow = sandbox.path("slow_sync.so");
    for (mpi, flags) in MPIS.into_iter().zip([MPIEXEC, ""]) {
        sandbox.build(&format!("h5pcc.{mpi}"), "patient.c", "-shlib -o patient");
        let line = format!("{flags} -n 2 env LD_PRELOAD={} ./patient syncs", slow.display());
        let job = Job::start(&mut sandbox.program(format!("mpiexec.{mpi}").as_ref(), &line));
        eventually("it has written", || {
            sandbox.path("own").metadata().is_ok_and(|it| it.len() > 0)
        });
        let attach = format!("attach --pid {} --samples 2 --interval 0.5", job.0.id());
        let finished = sandbox.wait(sandbox.command(&attach).spawn().unwrap()).exits(0);
        finished
            .says("rank 0 may just be waiting for the file system")
            .says("rank 1 waits in MPI_Barrier");
        drop(job);
        eventually("the job has ended", || sandbox.processes().is_empty());
        std::fs::remove_file(sandbox.path("own")).unwrap();
    }
}

mod offline {
    use super::*;

    #[test]
    fn a_process_that_is_unknown_foreign_or_no_job_is_named() {
        require!("gdb", "setpriv");
        let sandbox = Sandbox::new();
        sandbox.run("attach --pid 2147483647").exits(2).says("there is no process 2147483647");
        sandbox.run("attach --slurm-job 12x").exits(2).says("--slurm-job 12x: expected a job's id");
        let idle = Job::start(&mut sandbox.program("sleep".as_ref(), "600"));
        let pid = idle.0.id();
        let attach = sandbox.command(&format!("attach --pid {pid} --out out")).spawn().unwrap();
        sandbox.wait(attach).exits(125).says(&format!("process {pid} has no rank"));
        drop(idle);
        sandbox.assert_nothing_left();
        assert_eq!(entries(&sandbox.path("out")).len(), 0);
        // By its descriptor, since another user may not be able to reach the program's directory.
        let as_nobody =
            format!("-c 'exec setpriv --reuid=65534 /proc/self/fd/3 attach --pid 1 3<{H5REPRO}'");
        let mut foreign = match nix::unistd::geteuid().is_root() {
            true => sandbox.program("sh".as_ref(), &as_nobody),
            false => sandbox.command("attach --pid 1"),
        };
        sandbox.output(&mut foreign).exits(2).says("process 1 belongs to another user, root");
    }
}

#[test]
fn a_python_job_gets_its_lines_and_a_thread_that_chatters_is_no_movement() {
    require!("mpiexec.openmpi", "gdb", "/usr/lib/python3/dist-packages/mpi4py");
    let sandbox = Sandbox::new().needing_cpu();
    for (way, outcome) in [("hang", "hang"), ("loop", "timeout")] {
        let line = format!("{MPIEXEC} -n 2 /usr/bin/python3 {} {way}", fixture("chatter.py"));
        let job = Job::start(&mut sandbox.program("mpiexec.openmpi".as_ref(), &line));
        eventually("the ranks start", || {
            (0..2).all(|it| sandbox.path(&format!("{way}{it}")).exists())
        });
        let mut attach =
            sandbox.command(&format!("attach --json --interval 1 --pid {}", job.0.id()));
        let report = sandbox.wait(attach.spawn().unwrap()).json();
        assert_eq!(report["outcome"], outcome, "{report:#}");
        assert!(
            way == "loop" || report.to_string().contains(&line_of("chatter.py", "WAIT")),
            "{report:#}"
        );
    }
}
