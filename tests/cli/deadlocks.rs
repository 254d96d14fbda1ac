//! Deadlocks in users' own programs are proved, and their causes named.

use serde_json::{Value, json};

use crate::support::{
    MPIS, Sandbox, assert_has, assert_lost_the_split_race, fixture, in_turn, items, line_of,
    netcdf_flags, require, sample, share,
};

const HDF5_MISTAKES: &str = "hdf5_mistakes.c";
const MPI_MISTAKES: &str = "mpi_mistakes.c";

/// Like users' scripts, it hides the program's exit status.
fn wrapper(sandbox: &Sandbox) -> &'static str {
    sandbox.script("wrapper", "\"$@\"\necho done");
    "./wrapper"
}

#[test]
fn the_split_file_as_a_c_file_has_the_same_cause_on_both_mpis() {
    require!("h5pcc.openmpi", "h5pcc.mpich");
    let sandbox = Sandbox::new();
    for mpi in MPIS {
        // It is a race, which a trial can miss.
        let flags =
            format!("-n 4 --stack system:{mpi} --repeat 30 --fail-fast --expect hang --json");
        let report = sandbox
            .run(&format!("run {} {flags} -- split", fixture(HDF5_MISTAKES)))
            .exits(0)
            .json();
        assert_lost_the_split_race(&report["findings"][0]);
        assert_has(&report["stack"]["hdf5_library"], mpi);
        assert!(items(&report["findings"][0]["backtraces"]).iter().all(|b| b["source"] == "gdb"));
    }
}

#[test]
fn different_mistakes_with_like_stacks_get_different_causes() {
    require!("h5pcc.openmpi", "h5pcc.mpich");
    let sandbox = Sandbox::new();
    let [write, create] = ["WRITE", "CREATE"].map(|mark| fixture(&line_of(HDF5_MISTAKES, mark)));
    // The wording of every case is also tested on stored evidence.
    for (mpi, count) in MPIS.into_iter().zip([4, 1]) {
        sandbox.build(&format!("h5pcc.{mpi}"), HDF5_MISTAKES, "-shlib -o mistakes");
        let mut signatures = std::collections::HashSet::new();
        let mistakes = [
            (
                "skipped-write",
                format!(
                    "rank 2 skipped the collective H5Dwrite on /values at {write} that ranks 0,1 made"
                ),
            ),
            (
                "extra-write",
                format!(
                    "rank 0 made one more collective H5Dwrite on /values at {write} than ranks 1,2 (4 against 3)"
                ),
            ),
            (
                "own-dataset",
                format!(
                    "name and shape must be the same on all ranks, but rank 0 made H5Dcreate2 on /rank0 [1000] at {create}"
                ),
            ),
            ("mixed-transfer", "and ranks 1,2 for independent".into()),
            ("failed-open", "rank 1 left the common path after H5Dopen2 failed on /valuse".into()),
            ("lone-create", "which is collective; ranks 1,2 finished without it".into()),
        ];
        for (mistake, cause) in sample(count, mistakes) {
            let finding = sandbox.deadlock(&format!("-n 3 -- ./mistakes {mistake}"));
            assert_has(&finding["cause"], &cause);
            assert!(signatures.insert(finding["signature"].clone()), "{finding:#}");
        }
    }
}

#[test]
fn a_finding_says_who_waits_for_whom_and_where() {
    require!("h5pcc");
    let finding = Sandbox::new().deadlock(&format!("{} -- skipped-write", fixture(HDF5_MISTAKES)));
    let facts = |group: &Value| {
        json!(
            ["ranks", "hdf5_call", "mpi_call", "object", "waits_for", "source"]
                .map(|key| &group[key])
        )
    };
    let [write, close] = ["WRITE", "CLOSE"].map(|mark| fixture(&line_of(HDF5_MISTAKES, mark)));
    let expected = [
        json!([[0], "H5Dwrite", "MPI_Allreduce", "the communicator of foo.h5", [1], write]),
        json!([[1], "H5Fclose", "MPI_Barrier", "the communicator of foo.h5", [0], close]),
    ];
    assert_eq!(items(&finding["groups"]).iter().map(facts).collect::<Vec<_>>(), expected);
    assert_eq!(finding["first_difference"]["number"], 3);
}

#[test]
fn a_mistake_a_million_calls_back_is_located_or_said_to_be_lost() {
    require!("h5pcc");
    let sandbox = Sandbox::new();
    sandbox.build("h5pcc", HDF5_MISTAKES, "-shlib -o mistakes");
    let difference = |arguments| sandbox.deadlock(&format!("-- ./mistakes distant {arguments}"));
    for (arguments, number) in [("0 1000000 collective", 3), ("5000 1000000 independent", 5003)] {
        let finding = difference(arguments);
        assert_eq!(finding["first_difference"]["number"], number, "{finding:#}");
        assert_has(&finding["cause"], "H5Dcreate2 on /rank1 [2000]");
    }
    let finding = sandbox.deadlock("-n 4 -- ./mistakes distant 50000 50000 collective");
    assert_eq!(finding["first_difference"]["number"], 50_003, "{finding:#}");
    assert_has(&finding["cause"], "H5Dcreate2 on /rank3 [4000]");
    let finding = difference("5000 1000000 collective");
    assert_has(&finding["cause"], "history was lost");
    let bound = |key| finding["first_difference"][key].as_u64().unwrap();
    assert!((bound("number")..=bound("lost_until")).contains(&5003), "{finding:#}");
}

#[test]
fn a_skipped_write_under_netcdf_is_proved() {
    let Some(flags) = netcdf_flags() else { return };
    let sandbox = Sandbox::new();
    sandbox.build("mpicc.openmpi", "skipped_write_netcdf.c", &format!("{flags} -o netcdf"));
    for command in ["", wrapper(&sandbox)] {
        let finding = sandbox.deadlock(&format!("-- {command} ./netcdf"));
        assert_has(
            &finding["cause"],
            "rank 1 skipped the collective H5Dwrite on /depth in nc_put_vara_int at ",
        );
        assert_eq!(finding["groups"][1]["library_call"], "nc_close");
    }
}

#[test]
fn a_mismatch_in_fortran_is_proved() {
    require!("gfortran", "mpifort.openmpi", "mpifort.mpich");
    let sandbox = Sandbox::new();
    for (mpi, module) in MPIS.into_iter().flat_map(|mpi| [(mpi, "mpi"), (mpi, "mpi_f08")]) {
        sandbox.build(
            &format!("mpifort.{mpi}"),
            "mismatch.f90",
            &format!("-cpp -DMODULE={module} -o mismatch"),
        );
        let command = if module == "mpi" { wrapper(&sandbox) } else { "" };
        let finding = sandbox.deadlock(&format!("-- {command} ./mismatch"));
        assert_has(&finding["cause"], "rank 0 called MPI_Allreduce on MPI_COMM_WORLD");
        assert_has(&finding["groups"][0]["source"], &line_of("mismatch.f90", "REDUCE"));
    }
}

#[test]
fn mistakes_in_mpi_alone_are_proved() {
    require!("mpicc.openmpi", "mpicc.mpich");
    let sandbox = Sandbox::new();
    for mpi in MPIS {
        sandbox.build(&format!("mpicc.{mpi}"), MPI_MISTAKES, "-o mistakes");
        // Open MPI 4 has no large counts, and MPICH crashes on the count that Open MPI rejects.
        let own = match mpi {
            "mpich" => ("large-counts", "waits to receive"),
            _ => ("rejected", "rank 0 left the common path after MPI_Allreduce failed"),
        };
        let mistakes = [
            ("receives", "each of ranks 0,1 waits to receive"),
            ("funneled", "waits to receive"),
            ("wildcards", "waits to receive"),
            ("sends", "sends before it receives"),
            ("tags", "rank 0 receives with tag 2"),
            ("roots", "MPI_Bcast needs one root"),
            ("collectives", "rank 1 called MPI_Barrier on MPI_COMM_WORLD instead"),
            ("communicators", "rank 0 called MPI_Barrier on a communicator from MPI_Comm_split"),
            ("fence", "rank 0 called MPI_Win_fence on a window"),
            ("finished", "rank 1 finished without the MPI_Barrier"),
        ];
        for (mistake, cause) in sample(3, share(mpi, mistakes)).chain([own]) {
            assert_has(&sandbox.deadlock(&format!("-- ./mistakes {mistake}"))["cause"], cause);
        }
        let finding = sandbox.deadlock("-n 4 -- ./mistakes some");
        let awaited: Vec<_> =
            items(&finding["groups"]).iter().map(|group| &group["waits_for"]).collect();
        assert_eq!(awaited, [&json!([0, 1]), &json!([]), &json!([0, 1])], "{finding:#}");
    }
}

#[test]
fn requests_new_communicators_windows_and_sessions_are_followed() {
    require!("mpicc.openmpi", "mpicc.mpich");
    let sandbox = Sandbox::new();
    for mpi in MPIS {
        sandbox.build(&format!("mpicc.{mpi}"), MPI_MISTAKES, "-o mistakes");
        let mistakes = [
            ("nonblocking", "rank 0 called MPI_Ibarrier on MPI_COMM_WORLD"),
            ("neighbours", "rank 1 called MPI_Scan on MPI_COMM_WORLD instead"),
            ("group", "MPI_Barrier on a communicator from MPI_Comm_create_group"),
            ("duplicate", "MPI_Barrier on a communicator from MPI_Comm_idup"),
            ("persistent", "each of ranks 0,1 waits to receive"),
            ("no-fence", "rank 1 skipped an MPI_Win_fence that rank 0 made"),
            ("collectives-and-thread", "rank 1 called MPI_Barrier on MPI_COMM_WORLD instead"),
        ];
        let own = (mpi == "mpich").then_some(("session", "each of ranks 0,1 waits to receive"));
        for (mistake, cause) in share(mpi, mistakes).chain(own) {
            assert_has(&sandbox.deadlock(&format!("-- ./mistakes {mistake}"))["cause"], cause);
        }
    }
}

#[test]
fn a_message_that_ends_a_loop_of_polls_is_counted() {
    require!("mpicc.openmpi", "mpicc.mpich");
    let sandbox = Sandbox::new();
    for mpi in MPIS {
        sandbox.build(&format!("mpicc.{mpi}"), MPI_MISTAKES, "-o mistakes");
        let finding = sandbox.deadlock("-- ./mistakes polled");
        assert_has(&finding["cause"], "each of ranks 0,1 waits to receive");
    }
}

#[test]
fn the_threads_of_mpi_and_of_blas_leave_no_doubt() {
    require!("mpicc");
    let sandbox = Sandbox::new();
    sandbox.build("mpicc", MPI_MISTAKES, "-o mistakes");
    sandbox.build("cc", "thread_pool.c", "-shared -fPIC -o libopenblas.so.0");
    std::os::unix::fs::symlink("libopenblas.so.0", sandbox.path("libblas.so.3")).unwrap();
    let finding = sandbox.deadlock("--env LD_PRELOAD=./libblas.so.3 -- ./mistakes multiple");
    assert_has(&finding["cause"], "waits to receive");
}

#[test]
fn where_there_is_doubt_a_hang_is_only_a_stall() {
    require!("mpicc");
    let sandbox = Sandbox::new().needing_cpu();
    sandbox.build("mpicc", MPI_MISTAKES, "-o mistakes");
    for (mistake, call, doubt) in [
        ("thread", "MPI_Recv", "another thread could still call MPI"),
        ("epoch", "MPI_Win_wait", "can't tell what the call waits for"),
        ("polls", "MPI_Test", "polling"),
        ("naps", "MPI_Test", "polling"),
    ] {
        // Ranks that all wait inside MPI have stalled at a time limit too.
        let limit = if mistake == "epoch" { "--timeout 4" } else { "--stall 2 --timeout 100" };
        let finding = sandbox.finding(&format!("{limit} --gdb never -- ./mistakes {mistake}"));
        assert_eq!(finding["kind"], "stall");
        assert_eq!(finding["cause"].is_null(), mistake != "thread", "{finding:#}");
        assert_eq!(finding["groups"][0]["mpi_call"], call);
        assert_has(&finding["observed"][0], doubt);
    }
}

#[test]
fn a_crashed_or_failed_rank_is_not_its_peers_hang() {
    require!("mpicc.openmpi", "mpicc.mpich");
    let sandbox = Sandbox::new();
    sandbox.script("lingering", "\"$@\"\nstatus=$?\nsleep 1\nexit $status");
    let [fault, exit] = ["FAULT", "EXIT"].map(|mark| fixture(&line_of(MPI_MISTAKES, mark)));
    for (first, mpi) in MPIS.into_iter().enumerate() {
        sandbox.build(&format!("mpicc.{mpi}"), MPI_MISTAKES, "-o mistakes");
        let endings = [
            ("segv", "crash", format!("rank 1 died of SIGSEGV at {fault}")),
            ("overflow", "crash", "rank 1 died of SIGSEGV".into()),
            ("kill", "crash", "rank 1 died of".into()),
            ("exit", "error", format!("rank 1 exited with status 3 at {exit}")),
        ];
        for (number, (ending, outcome, summary)) in (first..).zip(endings) {
            for command in in_turn(number, ["", "./lingering"]) {
                let finding = sandbox.finding(&format!(
                    "--timeout 100 --gdb never -- {command} ./mistakes {ending}"
                ));
                assert_eq!(finding["outcome"], outcome, "{mpi} {command} {ending}: {finding:#}");
                assert_has(&finding["summary"], &summary);
                assert_eq!(finding["backtraces"][0]["rank"], 0, "{finding:#}");
            }
        }
    }
}

#[test]
#[ignore = "heavy"]
fn a_datatype_that_differs_or_a_failed_creation_explains_the_hang_after_it() {
    require!("h5pcc.openmpi", "h5pcc.mpich");
    let sandbox = Sandbox::new();
    let create = |kind| {
        format!("[create_dataset: {{ path: d, type: {kind}, shape: [99], alloc_time: early }}]")
    };
    let (wide, narrow) = (create("i64"), create("i32"));
    sandbox.write("s.yaml", format!("steps: [create_file, {{ if: rank, then: {wide}, else: {narrow} }}, close_dataset, close_file]"));
    for mpi in MPIS {
        let cause = |name| {
            sandbox.finding(&format!("{name} --stack system:{mpi} --gdb never"))["cause"].clone()
        };
        // MPICH notices that the sizes differ, and fails the close.
        if mpi == "openmpi" {
            assert_has(&cause("s.yaml"), "its datatype must be the same on all ranks");
        }
        assert_has(&cause("hdf5-265"), "H5Dcreate2 failed on /d1");
    }
}
