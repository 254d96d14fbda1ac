//! C files and commands as subjects.

use std::fs::File;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{
    Sandbox, WORKER, assert_has, eventually, fixture, items, require, signal_group, text,
};

#[test]
fn a_command_runs_here_and_shows_its_output_when_it_runs_once() {
    require!("mpiexec");
    let sandbox = Sandbox::new();
    sandbox.write("input", "from the input\n");
    let mpi = sandbox.stand_in();
    let mut command = sandbox.command(&format!(
        "run -n 1 --env WORD='a b' -- {mpi} sh -c 'cat; echo \"$WORD\" \"$1\" > made' - '$(x)'"
    ));
    let finished =
        sandbox.output(command.stdin(File::open(sandbox.path("input")).unwrap())).exits(0);
    assert_eq!(finished.says("links MPI statically").stdout, "from the input\n");
    assert_eq!(sandbox.read("made"), "a b $(x)\n");

    assert!(
        sandbox.run("run --json -- echo hello").says("hello hello").json()["timeout_seconds"]
            .is_null()
    );
    let repeated = format!("run --repeat 2 --out out -- {mpi} sh -c 'echo $((6 * 7))x'");
    let repeated = sandbox.run(&repeated).exits(0);
    assert!(!repeated.stdout.contains("42x") && sandbox.read("out/trials/2/rank-1.log") == "42x\n");
}

#[test]
fn what_a_rank_prints_before_it_hangs_is_not_lost_in_a_buffer() {
    require!("h5pcc");
    let run = format!("run {} --gdb never --out out -- skipped-write", fixture("hdf5_mistakes.c"));
    let sandbox = Sandbox::new();
    sandbox.run(&run).exits(1).says("rank 1 is about to try skipped-write");
    assert!(
        sandbox.path("out/program.c").exists() && sandbox.path("out/trials/1/data/foo.h5").exists()
    );
    assert!(
        sandbox.read("out/trials/1/rank-0.calls.txt").ends_with("under way  H5Dwrite /values\n")
    );
}

#[test]
fn setup_and_verify_surround_each_trial() {
    require!("mpiexec");
    let sandbox = Sandbox::new();
    let mpi = sandbox.stand_in();
    let run = |setup: &str, verify: &str| {
        let hooks = format!("--setup '{setup}' --verify '{verify}'");
        sandbox.run(&format!("run -n 1 --repeat 2 --jobs 2 {hooks} --workdir 'a $b' -- {mpi} cp {{trial_dir}}/in {{trial_dir}}/out"))
    };
    sandbox.write("a $b/mine", "");
    run("echo 1 > {trial_dir}/in", "grep -q 1 \"{trial_dir}/out\"; sleep 600 &").exits(0);
    run("echo 1 > {trial_dir}/in", "echo bad sum; false")
        .exits(1)
        .says("2 corrupt")
        .says("bad sum");
    run("echo 1 > {trial_dir}/in", "no-such-checker")
        .exits(125)
        .says("--verify command exited with status 127");
    run("exit 4", "true").exits(125).says("--setup command exited with status 4");
    run("true", "true").exits(1).says("2 error");
}

#[test]
fn a_program_that_cannot_be_built_or_started_is_refused() {
    require!("h5pcc");
    let sandbox = Sandbox::new();
    sandbox.write("broken.c", "int main(void) {\n  return nothing;\n}\n");
    sandbox.run("run broken.c").exits(2).says("broken.c:2:10");
    sandbox.run("run -- ./absent").exits(125).says("./absent is not a program");
    assert!(!sandbox.path("h5repro-runs").exists());
    sandbox.run("run -- sh -c ./absent").exits(125).says("absent: not found");
    let hidden = sandbox.run("run -- sh -c './absent | tee log'").exits(125);
    hidden.says("no rank had started MPI").says("last output: sh: 1: ./absent: not found");
    sandbox.run("run -- ./a : -n 1 ./b").exits(2).says("MPMD");
}

#[test]
fn a_program_on_another_mpi_than_its_launcher_is_unusable() {
    require!("mpicc.mpich", "mpiexec.openmpi", WORKER);
    let sandbox = Sandbox::new();
    sandbox.build("mpicc.mpich", "mpi_mistakes.c", "-o program");
    assert_has(
        &sandbox.run("run --json -- ./program none").exits(0).json()["stack"]["mpi"],
        "MPICH",
    );
    sandbox
        .run("run --stack system:openmpi -- ./program none")
        .exits(125)
        .says("is built on MPICH");
    sandbox
        .run("run --stack system:openmpi -- sh -c './program none'")
        .exits(125)
        .says("loaded MPICH");
}

#[test]
fn an_abort_is_an_error_with_the_call_that_failed_before_it() {
    require!("h5pcc");
    let finding = Sandbox::new().finding(&format!("{} -- give-up", fixture("hdf5_mistakes.c")));
    assert_has(&finding["summary"], "rank 1 called MPI_Abort with code 9");
    assert_has(&finding["cause"], "H5Dopen2 failed on /absent");
}

#[test]
fn a_job_that_its_launcher_calls_failed_has_not_passed() {
    require!("mpicc.openmpi");
    let sandbox = Sandbox::new();
    sandbox.write("leaves.c", "#include <mpi.h>\nint main(void) { return MPI_Init(0, 0); }\n");
    let finding = sandbox.finding("leaves.c --stack system:openmpi");
    assert_has(&finding["cause"], "exited without calling MPI_Finalize");
}

#[test]
fn static_libraries_limit_what_is_said_and_the_report_says_so() {
    require!("h5pcc.openmpi", "mpicc.mpich", "gdb");
    let sandbox = Sandbox::new().needing_cpu();
    sandbox.build("h5pcc.openmpi", "hdf5_mistakes.c", "-noshlib -o static-hdf5");
    let report = sandbox.run("run --json -- ./static-hdf5 skipped-write").exits(1).json();
    assert_has(&report["notes"][0], "links HDF5 statically");
    let finding = &report["findings"][0];
    assert!(finding["kind"] == "deadlock" && finding["cause"].is_null(), "{finding:#}");
    assert_eq!(finding["groups"][0]["hdf5_call"], "H5Dwrite");

    sandbox.build(
        "mpicc.mpich",
        "mpi_mistakes.c",
        "-l:libmpich.a -lhwloc -lucp -lucs -lm -o static-mpi",
    );
    let report = sandbox
        .run("run --json --stack system:mpich --timeout 4 -- ./static-mpi receives")
        .exits(1)
        .json();
    assert_has(&report["notes"][0], "links MPI statically");
    assert_eq!(report["outcome"], "timeout");
    assert_eq!(report["findings"][0]["groups"][0]["mpi_call"], "MPI_Recv");
    let passed = sandbox.run("run --stack system:mpich -- ./static-mpi none").exits(0);
    passed.says("links MPI statically");
}

#[test]
fn time_is_shown_by_hdf5_call() {
    require!(WORKER, "cc");
    let sandbox = Sandbox::new();
    let flags = format!("--set groups=4 -n 2 --out out {}", sandbox.mischief("dawdle"));
    sandbox.run(&format!("run mpio-collective {flags}")).exits(0).says("HDF5 time H5Dwrite");
    let costliest = &sandbox.report("out")["hdf5_time"][0];
    assert_eq!((text(&costliest["call"]), &costliest["calls"]), ("H5Dwrite", &10.into()));
    // Rank 1 sleeps for a second in all, and rank 0 waits for it.
    assert!(costliest["seconds"].as_f64().unwrap() > 1.5, "{costliest}");
}

#[test]
fn hold_leaves_the_ranks_for_gdb_until_told_to_end_them() {
    require!("mpicc", "gdb");
    let sandbox = Sandbox::new();
    sandbox.build("mpicc", "mpi_mistakes.c", "-o mistakes");
    let mut child =
        sandbox.command("run --hold --repeat 5 --out out -- ./mistakes receives").spawn().unwrap();
    eventually("h5repro has ended", || child.try_wait().unwrap().is_some());
    let (report, summary) = (sandbox.report("out"), sandbox.read("stdout"));
    assert_eq!((items(&report["trials"]).len(), items(&report["held"]["ranks"]).len()), (1, 2));
    for rank in items(&report["held"]["ranks"]) {
        let pid = rank["pid"].to_string();
        assert!(summary.contains(&format!("gdb -p {pid} ")), "{summary}");
        let gdb = std::process::Command::new("gdb")
            .args(["-nx", "-batch", "-ex", "bt", "-p", &pid])
            .output();
        assert!(String::from_utf8_lossy(&gdb.unwrap().stdout).contains("MPI_Recv"));
    }
    let guard = report["held"]["guard"].as_i64().unwrap();
    assert!(summary.contains(&format!("kill {guard}")), "{summary}");
    kill(Pid::from_raw(guard as i32), Signal::SIGTERM).unwrap();
    eventually("the job is gone", || sandbox.processes().is_empty());
    sandbox.assert_nothing_left();
}

#[test]
#[ignore = "heavy: waits a minute"]
fn after_a_minute_of_silence_a_command_says_where_its_ranks_are_and_waits_on() {
    require!("mpicc");
    let sandbox = Sandbox::new();
    sandbox.build("mpicc", "mpi_mistakes.c", "-o mistakes");
    let mut child = sandbox.command("run -- ./mistakes polls").spawn().unwrap();
    eventually("h5repro speaks", || sandbox.read("stderr").contains("Still waiting"));
    assert!(child.try_wait().unwrap().is_none());
    signal_group(&child, Signal::SIGINT);
    let said = sandbox.finish(child).exits(130).stderr;
    let seconds = said.split_once("no progress for ").unwrap().1.split(' ').next().unwrap();
    assert!(seconds.parse::<u32>().unwrap() >= 60, "{said}");
}
