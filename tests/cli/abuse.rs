//! Ranks and machines that behave badly. `environment.rs` has launchers that hang and ptrace that is
//! denied, and `cleanup.rs` has runs that are killed.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Stdio;

use itertools::Itertools;
use object::{Object, ObjectSection};

use crate::support::*;

const HANGS: &str = "split-meta --fail-fast --allow error --expect hang --json";

/// A sandbox with `unruly.c` built for each MPI, under that MPI's name.
fn with_unruly() -> Sandbox {
    let sandbox = Sandbox::new();
    MPIS.iter()
        .for_each(|mpi| sandbox.build(&format!("mpicc.{mpi}"), "unruly.c", &format!("-o {mpi}")));
    sandbox
}

#[test]
fn a_flood_leaves_a_small_log_with_its_head_and_its_last_words() {
    require!("mpicc.openmpi", "mpicc.mpich");
    let sandbox = with_unruly();
    let [first, last] = [0, 199_999].map(|number| format!("line {number:0110}\n"));
    let last_words = last + "last words\n";
    assert!(
        sandbox.run("run --out passed -- ./openmpi flood").exits(0).stdout.ends_with(&last_words)
    );
    let finding = sandbox.finding("--out hung --gdb never -- ./mpich flood hang");
    assert_eq!(finding["kind"], "deadlock");
    for run in ["passed", "hung"] {
        let log = sandbox.read(&format!("{run}/trials/1/rank-1.log"));
        assert!(log.starts_with(&first) && log.ends_with(&last_words));
        assert!(log.len() < 10 << 20 && log.contains(" bytes left out]\nline "), "{}", log.len());
    }
    sandbox.run("run --out folded -- ./mpich repeat").exits(0);
    let end = "[h5repro: the same line, 199900 more times]\nlast words\n";
    assert_eq!(
        sandbox.read("folded/trials/1/rank-1.log"),
        format!("{:90}\n", "retrying").repeat(100) + end
    );
}

#[test]
fn ranks_that_ignore_signals_or_fork_get_their_verdict_and_are_ended() {
    require!("mpicc.openmpi", "mpicc.mpich");
    let sandbox = with_unruly();
    for (mpi, how) in
        MPIS.into_iter().flat_map(|mpi| share(mpi, ["deaf", "fork"]).map(move |how| (mpi, how)))
    {
        let finding = sandbox.finding(&format!("--gdb never -- ./{mpi} {how} hang"));
        assert_eq!(finding["kind"], "deadlock", "{mpi} {how}");
    }
    for mpi in MPIS {
        sandbox.run(&format!("run --stall 5 -- ./{mpi} fork")).exits(0);
    }
}

#[test]
fn a_stopped_rank_is_no_hang_and_one_that_is_killed_for_memory_is_a_crash() {
    require!("mpicc.openmpi", "mpicc.mpich");
    let sandbox = with_unruly().needing_cpu();
    let stopped = sandbox.finding("--gdb never --timeout 3 -- ./mpich stop");
    assert_eq!(stopped["outcome"], "timeout");
    assert_has(&stopped["summary"], "stopped");
    let killed = sandbox.finding("--gdb never -- ./openmpi hoard");
    assert_eq!(killed["outcome"], "crash");
    assert_has(&killed["summary"], "when memory runs out");
}

#[test]
fn a_gdb_that_hangs_is_ended_and_the_quick_backtraces_stand() {
    require!("mpicc.openmpi", "mpicc.mpich");
    let sandbox = with_unruly();
    let path = sandbox.bin_without(&["gdb"]);
    sandbox.script("bin/gdb", "trap '' TERM; setsid sleep 600 & sleep 600");
    let mut command = sandbox.command("run --json --gdb-ranks 1 -- ./mpich nothing hang");
    let report = sandbox.output(command.env("PATH", path)).exits(1).json();
    assert_has(&report["notes"][0], "gdb gave no backtrace (gdb: no answer within");
    assert_eq!(report["findings"][0]["kind"], "deadlock");
    assert_eq!(report["findings"][0]["backtraces"][1]["source"], "quick");
}

#[test]
fn a_run_directory_that_is_read_only_or_fills_up_is_named_and_keeps_its_trials() {
    require!(WORKER);
    let sandbox = Sandbox::new();
    let Some(refused) = sandbox.mounted("ro", "ro", "h5repro run sec2-serial --out ro/run") else {
        return;
    };
    refused.exits(2).says("can't use ro/run for the run: Read-only file system");

    // The third trial's set-up uses up the disk under the run's own files.
    let fill = "case {trial_dir} in */3/data) cat /dev/zero >>small/rest; true ;; esac";
    let run =
        format!("run --repeat 5 --out small/o --setup '{fill}' -- {} true", sandbox.stand_in());
    let line = format!("h5repro {run}; status=$?; cp -r small/o .; exit $status");
    let finished = sandbox.mounted("small", "size=1m", &line).unwrap();
    finished.exits(70).says("No space left on device").says("passed in 2 of 2 trials");
    assert_eq!(sandbox.report("o")["counts"]["pass"], 2);
    assert!(sandbox.path("o/trials/2").is_dir());
}

#[test]
fn a_temporary_directory_that_runs_nothing_is_no_obstacle() {
    require!(WORKER, "h5pcc.openmpi", "h5pcc.mpich");
    let sandbox = Sandbox::new();
    let unruly = fixture("unruly.c");
    let line = format!(
        "h5repro run {HANGS} --gdb never && h5repro run mpio-collective --stack system:mpich \
         && h5repro run '{unruly}' --stack system:openmpi -- nothing && h5repro doctor"
    );
    if let Some(finished) = sandbox.mounted("tmp", "noexec", &line) {
        finished.exits(0).says("deadlock");
    }
}

#[test]
fn two_runs_at_once_keep_out_of_each_others_way() {
    require!(WORKER);
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("work")).unwrap();
    let start = |arguments: &str| {
        let line = format!("run {arguments} --workdir work --keep-data never --gdb never");
        sandbox.command(&line).spawn().unwrap()
    };
    let codes = |runs: [_; 2]| runs.map(|run| sandbox.wait(run).code);
    let runs = [start("mpio-collective --repeat 4"), start("h5py-965 --repeat 4 --expect hang")];
    assert_eq!(codes(runs), [Some(0); 2]);
    let rivals = codes([(); 2].map(|()| start("sec2-serial --out same")));
    assert!(rivals.contains(&Some(0)) && rivals.contains(&Some(2)), "{rivals:?}");
    assert_eq!(sandbox.report("same")["counts"]["pass"], 1);
    assert_eq!(entries(&sandbox.path("work")).len(), 0);
    sandbox.assert_nothing_left();
}

#[test]
fn paths_may_have_spaces_and_any_letters() {
    require!(WORKER, "h5pcc.mpich", "gdb");
    let sandbox = Sandbox::new();
    let odd = "größe 試験 $HOME 'x'";
    let [scenario, out, work, tmp] =
        ["s é.yaml", "out", "work", "tmp"].map(|name| format!("{odd}/{name}"));
    sandbox.write(&scenario, include_str!("../../scenarios/h5py-965.yaml"));
    [&work, &tmp].iter().for_each(|name| fs::create_dir(sandbox.path(name)).unwrap());
    for mpi in MPIS {
        let (out, stack) = (format!("{out} {mpi}"), format!("--stack=system:{mpi}"));
        let mut run = sandbox.command("run --json");
        run.args([&scenario, &stack, "--out", &out, "--workdir", &work]);
        let report = sandbox.output(run.env("TMPDIR", sandbox.path(&tmp))).exits(1).json();
        assert_eq!(report["findings"][0]["kind"], "deadlock");
        assert_eq!(report["findings"][0]["backtraces"][0]["source"], "gdb");
        sandbox.output(sandbox.command("bundle --force").arg(&out)).exits(0);
    }
    assert_eq!(entries(&sandbox.path(&tmp)).len(), 0);
    let modes =
        entries(&sandbox.path(&work)).into_iter().map(|kept| kept.metadata().unwrap().mode());
    assert_eq!(modes.map(|mode| mode & 0o777).collect::<Vec<_>>(), [0o700; 2]);
}

#[test]
fn a_closed_standard_output_changes_no_verdict() {
    require!("mpicc.openmpi", "mpicc.mpich");
    let sandbox = with_unruly();
    sandbox.script("mute", r#"exec "$@" <&- >&- 2>&-"#);
    let line = format!("{H5REPRO} run --out closed --gdb never -- ./mpich nothing hang");
    sandbox.output(&mut sandbox.program(&sandbox.path("mute"), &line)).exits(1);
    assert_eq!(sandbox.report("closed")["findings"][0]["kind"], "deadlock");

    let mut command = sandbox.command("run --out unread -- ./openmpi flood");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop((child.stdout.take(), child.stderr.take()));
    sandbox.finish(child).exits(0);
    assert_eq!(sandbox.report("unread")["outcome"], "pass");
}

#[test]
fn a_preload_of_the_users_own_is_kept_and_the_recorder_still_sees_the_calls() {
    require!(WORKER, "cc");
    let sandbox = Sandbox::new();
    sandbox.mischief("");
    let mut command = sandbox.command(&format!("run {HANGS} --gdb never --out out"));
    command.env("LD_PRELOAD", sandbox.path("mischief.so")).env("MISCHIEF", "describe");
    let finding = &sandbox.output(&mut command).exits(0).json()["findings"][0];
    assert_lost_the_split_race(finding);
    assert!(
        sandbox.read(&format!("out/{}/rank-1.log", text(&finding["directory"]))).contains("sieve")
    );
}

/// A copy of a library whose calls of its own functions can't be wrapped, as `-Bsymbolic-functions` has it.
fn bound_to_itself(mut library: Vec<u8>) -> Vec<u8> {
    let symbols =
        object::File::parse(&*library).unwrap().section_by_name(".dynsym").unwrap().file_range();
    let (start, size) = symbols.unwrap();
    for symbol in library[start as usize..][..size as usize].chunks_mut(24) {
        let (is_function, is_defined) = (symbol[4] & 15 == 2, symbol[6..8] != [0, 0]);
        if is_function && is_defined {
            const PROTECTED: u8 = 3;
            symbol[5] = PROTECTED;
        }
    }
    library
}

#[test]
fn an_hdf5_that_binds_its_own_functions_still_has_its_deadlock_explained() {
    require!(WORKER);
    let sandbox = Sandbox::new();
    let report = sandbox.run("run sec2-serial --json").exits(0).json();
    let library = text(&report["stack"]["hdf5_library"]);
    // Such as `libhdf5_openmpi.so.103`, of `libhdf5_openmpi.so.103.3.1`.
    let copy = format!("lib/{}", library.rsplit('/').next().unwrap().split('.').take(3).join("."));
    sandbox.write(&copy, bound_to_itself(fs::read(library).unwrap()));
    let flags = format!("--gdb never --env LD_LIBRARY_PATH={}", sandbox.path("lib").display());
    let report = sandbox.run(&format!("run {HANGS} {flags}")).exits(0).json();
    assert_eq!(report["stack"]["hdf5_library"], sandbox.path(&copy).to_str().unwrap());
    assert_has(&report["findings"][0]["cause"], "it is closing the file that it failed to open");
    assert_has(&sandbox.finding(&format!("h5py-965 {flags}"))["cause"], "H5Dwrite");
    sandbox.run(&format!("run mpio-collective {flags}")).exits(0);
}

mod offline {
    use super::*;

    #[test]
    fn a_file_of_settings_that_never_ends_is_refused() {
        let sandbox = Sandbox::new();
        std::os::unix::fs::symlink("/dev/zero", sandbox.path("h5repro.yaml")).unwrap();
        let named = sandbox.run("run --stack mine -- true");
        named.exits(2).says("h5repro.yaml: it is larger than the limit of 1 MiB");
        let hosts = sandbox.run("run --hostfile /dev/zero -- true");
        hosts.exits(2).says("/dev/zero: it is larger than the limit of 32 MiB");
    }
}
