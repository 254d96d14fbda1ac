//! A healthy job is never called hung. This outranks every other test.

use std::process::{Child, Command};

use serde_json::json;

use crate::support::{MPIS, Sandbox, assert_has, is_heavy, items, lacks, require, sample, share};

/// The programs in `fixtures/healthy.c`.
const PROGRAMS: [&str; 11] = [
    "computes",
    "sleeps",
    "stopped",
    "threads",
    "wildcards",
    "requests",
    "slow-root",
    "polls",
    "large-message",
    "late-close",
    "handled-error",
];
/// The programs in `fixtures/lookalikes.c`.
const LOOKALIKES: [&str; 17] = [
    "handler-sleeps",
    "handler-receives",
    "handler-works",
    "handler-sends",
    "handler-jumps",
    "attribute-sends",
    "handler-leaves",
    "thread-of-attribute",
    "thread-of-reduction",
    "thread-of-request",
    "start-again",
    "send-and-receive",
    "start-all-again",
    "thread-of-timer",
    "write-all",
    "write-all-split",
    "handler-polls",
];
/// The programs in `fixtures/late_partners.c`.
const LATE_PARTNERS: [&str; 10] = [
    "crossed-requests",
    "one-way-neighbours",
    "repeated-groups",
    "late-duplicates",
    "restarted-receives",
    "last-fence",
    "equal-sizes",
    "thread-joins",
    "thread-wakes-own-rank",
    "ended-session",
];
/// Longer than the most patient proof watches.
const SECONDS: u32 = 2;
/// One value a line, after two of title: N is 1000, in blocks of 80, on a grid of 2 by 2.
const HPCC_INPUT: &str =
    "- - HPL.out 8 1 1000 1 80 0 1 2 2 16.0 1 2 1 4 1 2 1 1 1 1 1 1 2 64 0 0 1 8 - 0 1200 0 40 ";

/// Runs each program on each MPI, and returns the number of trials, all of which have passed.
fn run_all(sandbox: &Sandbox, flags: &str) -> u64 {
    let mut trials = 0;
    for mpi in MPIS {
        sandbox.build(&format!("h5pcc.{mpi}"), "healthy.c", "-shlib -o healthy");
        for program in share(mpi, PROGRAMS) {
            let command = format!(
                "sh -c 'cd \"$0\" && exec \"$@\"' {{trial_dir}} {}",
                sandbox.path("healthy").display()
            );
            trials += passes(
                sandbox,
                &format!("{flags} --stack system:{mpi} -- {command} {program} {SECONDS}"),
            );
        }
    }
    trials
}

fn passes(sandbox: &Sandbox, arguments: &str) -> u64 {
    let report = sandbox.run(&format!("run --json --timeout 200 {arguments}")).exits(0).json();
    // A verdict that the last watch has had to withdraw is a false proof too.
    assert_eq!(report["notes"], json!([]), "{arguments}");
    report["counts"]["pass"].as_u64().unwrap()
}

fn run_hpcc(sandbox: &Sandbox, flags: &str) -> u64 {
    sandbox.write("hpccinf.txt", HPCC_INPUT.replace(' ', "\n"));
    passes(
        sandbox,
        &format!(
            "{flags} --setup 'rm -f hpccoutf.txt' --verify 'grep -q ^Success=1 hpccoutf.txt' -- hpcc"
        ),
    )
}

#[test]
fn programs_that_look_stuck_for_a_while_pass() {
    require!("h5pcc.openmpi", "h5pcc.mpich");
    assert_eq!(run_all(&Sandbox::new(), "-n 4"), if is_heavy() { 22 } else { 11 });
}

#[test]
fn callbacks_threads_and_calls_that_fool_the_counts_prove_nothing() {
    require!("mpicc.openmpi", "mpicc.mpich");
    let (sandbox, repeat) = (Sandbox::new(), if is_heavy() { 20 } else { 1 });
    for mpi in MPIS {
        sandbox.build(&format!("mpicc.{mpi}"), "lookalikes.c", "-O2 -fopenmp -o lookalikes");
        // Open MPI runs a window's callbacks only once all ranks are freeing it, so there this one does hang.
        let is_healthy = |&program: &&str| (mpi, program) != ("openmpi", "attribute-sends");
        for program in share(mpi, LOOKALIKES).filter(is_healthy) {
            let ranks = if program.starts_with("write") { 3 } else { 2 };
            let run = format!("-n {ranks} --repeat {repeat} -- ./lookalikes {program} 0.5");
            assert_eq!(passes(&sandbox, &run), repeat);
        }
    }
}

#[test]
fn a_partner_that_is_only_late_proves_nothing() {
    require!("mpicc.openmpi", "mpicc.mpich");
    let (sandbox, repeat) = (Sandbox::new(), if is_heavy() { 10 } else { 1 });
    for mpi in MPIS {
        sandbox.build(&format!("mpicc.{mpi}"), "late_partners.c", "-O2 -o partners");
        for program in share(mpi, LATE_PARTNERS) {
            let run = format!("--repeat {repeat} -- ./partners {program} {SECONDS}");
            assert_eq!(passes(&sandbox, &run), repeat);
        }
    }
}

#[test]
fn a_rank_with_nothing_to_write_through_pnetcdf_passes() {
    require!("mpicc.openmpi");
    if !std::path::Path::new("/usr/include/pnetcdf.h").exists() {
        return lacks("PnetCDF");
    }
    let (sandbox, repeat) = (Sandbox::new(), if is_heavy() { 20 } else { 1 });
    sandbox.build("mpicc.openmpi", "idle_rank_pnetcdf.c", "-lpnetcdf -o idle");
    assert_eq!(passes(&sandbox, &format!("-n 3 --repeat {repeat} -- ./idle")), repeat);
}

#[test]
fn a_proof_is_withdrawn_if_a_stuck_rank_then_moves() {
    require!("mpicc.mpich");
    let sandbox = Sandbox::new().alone();
    sandbox.build("mpicc.mpich", "mpi_mistakes.c", "-o mistakes");
    sandbox.build("mpicc.mpich", "stirs.c", "-shared -fPIC -o libucc_stirs.so");
    let report =
        sandbox.run("run --json --env LD_PRELOAD=./libucc_stirs.so -- ./mistakes receives");
    assert_has(&report.exits(0).json()["notes"][0], "so the job went on. Please report this");
}

#[test]
fn a_rank_that_may_be_waiting_for_anything_but_the_job_makes_a_timeout() {
    require!("h5pcc.openmpi", "h5pcc.mpich");
    let sandbox = Sandbox::new().needing_cpu();
    sandbox.build("cc", "slow_sync.c", "-shared -fPIC -o slow_sync.so");
    let programs = [
        ("spawns", "ranks 0,1 may just be waiting for a process outside the job"),
        ("sleeps", "rank 0 may just be waiting for something outside MPI"),
        ("flushes", "may just be waiting for the file system"),
        ("syncs", "rank 0 may just be waiting for the file system"),
        ("handler", "rank 0 may be running a callback"),
        ("polls", "rank 1 waits for rank 0 in MPI_Barrier"),
        ("thread", "ranks 0,1 may just be waiting for something outside MPI"),
    ];
    for mpi in MPIS {
        sandbox.build(&format!("h5pcc.{mpi}"), "patient.c", "-shlib -o patient");
        // Debian's MPICH can't spawn.
        for (program, words) in share(mpi, programs).filter(|it| (mpi, it.0) != ("mpich", "spawns"))
        {
            let flags = "--timeout 4 --gdb never --env LD_PRELOAD=./slow_sync.so";
            let finding = sandbox.finding(&format!("{flags} -- ./patient {program}"));
            assert_eq!(finding["outcome"], "timeout", "{mpi} {program}: {finding:#}");
            assert_has(&finding["summary"], words);
            if ["sleeps", "syncs"].contains(&program) {
                assert_eq!(items(&finding["groups"])[1]["waits_for"], json!([0]));
            }
        }
    }
}

#[test]
fn one_long_call_that_moves_data_is_no_stall() {
    require!("h5pcc.mpich");
    let sandbox = Sandbox::new().needing_cpu();
    sandbox.build("h5pcc.mpich", "patient.c", "-shlib -o patient");
    for limits in ["--timeout 4", "--timeout 4 --stall 2"] {
        let finding = sandbox.finding(&format!("{limits} --gdb never -- ./patient unpacks"));
        assert_eq!(finding["outcome"], "timeout", "{limits}: {finding:#}");
    }
}

#[test]
fn a_rank_that_copies_its_own_part_of_a_collective_call_is_not_deadlocked() {
    require!("h5pcc.mpich");
    let sandbox = Sandbox::new().needing_cpu();
    sandbox.build("h5pcc.mpich", "patient.c", "-shlib -o patient");
    let finding = sandbox.finding("--timeout 4 --gdb never -- ./patient scatters");
    assert_eq!(finding["outcome"], "timeout", "{finding:#}");
}

#[test]
#[ignore = "heavy"]
fn hpcc_passes() {
    require!("hpcc");
    assert_eq!(run_hpcc(&Sandbox::new(), "-n 4"), 1);
}

#[test]
fn a_job_that_works_when_time_runs_out_has_timed_out() {
    require!("h5pcc.openmpi");
    let sandbox = Sandbox::new();
    sandbox.build("h5pcc.openmpi", "healthy.c", "-shlib -o healthy");
    for program in sample(2, ["computes", "polls", "stopped"]) {
        let finding = sandbox
            .finding(&format!("-n 3 --timeout 4 --stall 2 --gdb never -- ./healthy {program} 100"));
        assert_eq!(finding["outcome"], "timeout", "{program}: {finding:#}");
    }
}

/// A process that keeps a core busy until it is dropped.
struct Hog(Child);

impl Drop for Hog {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
#[ignore = "heavy: over 200 trials"]
fn no_false_hang_on_overloaded_cores_or_16_ranks() {
    require!("h5pcc.openmpi", "h5pcc.mpich", "hpcc");
    let sandbox = Sandbox::new();
    let mut trials = run_all(&sandbox, "-n 16 --repeat 3") + run_hpcc(&sandbox, "-n 4 --repeat 2");
    let hog = |_| {
        Hog(Command::new("sh").args(["-c", "while kill -0 $PPID; do :; done"]).spawn().unwrap())
    };
    let _hogs: Vec<_> = (0..std::thread::available_parallelism().unwrap().get()).map(hog).collect();
    trials += run_all(&sandbox, "-n 4 --repeat 6 --jobs 3") + run_all(&sandbox, "-n 16");
    assert!(trials >= 200, "{trials}");
}
