//! Failures that aren't hangs get their causes too.

use serde_json::Value;

use crate::support::{
    MPIS, Sandbox, assert_has, conda, fixture, items, netcdf_flags, require, source, text,
};

const FAILURES: &str = "hdf5_failures.c";
const MPI_MISTAKES: &str = "mpi_mistakes.c";

fn failure(sandbox: &Sandbox, command: &str) -> Value {
    sandbox.finding(&format!("--timeout 100 --gdb never {command}"))
}

#[test]
fn a_fatal_mpi_error_keeps_its_rank_call_line_and_words() {
    require!("mpicc.openmpi", "mpicc.mpich");
    let sandbox = Sandbox::new();
    let [null, early, late, sizes, poll] =
        ["NULL", "EARLY", "LATE", "SIZES", "POLL"].map(|it| source(MPI_MISTAKES, it));
    for mpi in MPIS {
        sandbox.build(&format!("mpicc.{mpi}"), MPI_MISTAKES, "-o mistakes");
        let run = |mistake| failure(&sandbox, &format!("-- ./mistakes {mistake}"));
        let finding = run("null-communicator");
        assert_eq!(
            finding["summary"],
            format!("rank 1 met a fatal MPI error in MPI_Barrier at {null}")
        );
        assert_has(&finding["cause"], "The communicator is null or has been freed.");
        assert_eq!([&finding["outcome"], &finding["blame"]], ["error", "application"]);
        assert_eq!(items(&finding["backtraces"]).len(), 2);

        let other = run("no-such-rank");
        assert_has(&other["cause"], "has no such rank");
        assert_ne!(other["signature"], finding["signature"]);
        assert_has(&run("too-early")["cause"], &format!("MPI_Barrier at {early} before MPI_Init"));
        assert_has(&run("too-late")["cause"], &format!("MPI_Barrier at {late} after MPI_Finalize"));
        assert_has(&run("truncated")["summary"], &format!("MPI error in MPI_Test at {poll}"));
        // The rank with the shorter buffer meets the error, or leaves the call while the other stalls in it.
        assert_has(&failure(&sandbox, "--stall 3 -- ./mistakes sizes")["cause"], &sizes);
    }
}

#[test]
fn failures_in_hdf5_are_explained_and_a_handled_one_is_no_cause() {
    require!("h5pcc.openmpi");
    let sandbox = Sandbox::new();
    sandbox.build("h5pcc.openmpi", FAILURES, "-shlib -o failures");
    let run = |way| failure(&sandbox, &format!("-n 1 -- ./failures {way}"));
    let [fault, read, whole] = ["FAULT", "READ", "WHOLE"].map(|mark| source(FAILURES, mark));
    let finding = run("fault");
    assert_eq!(finding["summary"], format!("rank 0 died of SIGSEGV at {fault}"));
    assert_eq!([&finding["cause"], &finding["blame"]], [&Value::Null; 2]);

    let finding = run("huge-read");
    assert_has(&finding["cause"], &format!("at {read}, H5Dread failed on /values"));
    assert_has(&finding["cause"], "one transfer of 2 GiB or more");
    assert_eq!(finding["blame"], "library");
    let sizes = format!("at {whole} selects 1 element, but its memory space has 2147483649");
    assert_has(&run("whole-space")["cause"], &sizes);
}

#[test]
fn a_close_after_the_end_of_mpi_is_named_with_its_line() {
    require!("h5pcc.openmpi", "g++");
    let sandbox = Sandbox::new();
    sandbox.build("h5pcc.openmpi", "late_close.cc", "-shlib -DOMPI_SKIP_MPICXX -lstdc++ -o late");
    let line = source("late_close.cc", "CLOSE");
    assert_has(
        &failure(&sandbox, "-- ./late")["cause"],
        &format!("H5Fclose at {line} after MPI_Finalize"),
    );
}

#[test]
fn leaked_access_lists_are_counted_where_they_were_made() {
    require!("h5pfc.mpich", "gfortran");
    let sandbox = Sandbox::new();
    sandbox.build("h5pfc.mpich", "leaked_lists.f90", "-shlib -o leak");
    let finding = failure(&sandbox, "-n 1 -- ./leak");
    assert_has(&finding["cause"], "MPI has run out of communicators: 20");
    assert_has(
        &finding["cause"],
        &format!("H5Pset_fapl_mpio at {}", source("leaked_lists.f90", "LEAK")),
    );
}

#[test]
fn an_error_of_netcdfs_own_is_a_cause_and_output_is_not() {
    let Some(flags) = netcdf_flags() else { return };
    let sandbox = Sandbox::new();
    sandbox.build("mpicc.openmpi", "netcdf_failures.c", &format!("{flags} -o netcdf"));
    let line = source("netcdf_failures.c", "REFUSED");
    let refusal =
        format!("at {line}, netCDF failed: Attempt to extend dataset during NC_INDEPENDENT");
    assert_has(&failure(&sandbox, "-- ./netcdf independent-growth")["cause"], &refusal);

    sandbox.build("mpicc.openmpi", MPI_MISTAKES, "-o mistakes");
    let finding = failure(&sandbox, "-- ./mistakes exit");
    assert!(finding["cause"].is_null() && text(&finding["last_output"]) == "the input is no good");
}

#[test]
#[ignore = "heavy: fetches a newer HDF5"]
fn a_write_that_is_refused_on_nfs_has_its_remedy_and_its_fix() {
    require!("micromamba");
    let (sandbox, stack) = (Sandbox::new(), conda("hdf5-1.14", "hdf5=1.14.6=mpi_mpich*"));
    let subject = format!("{} --stack {stack} -- nfs", fixture(FAILURES));
    let finding = failure(&sandbox, &subject);
    assert_has(&finding["cause"], "Write collectively; or set HDF5_DO_MPI_FILE_SYNC=FALSE");
    assert_eq!(finding["blame"], "environment");
    sandbox.run(&format!("fix {subject}")).exits(0).says("HDF5_DO_MPI_FILE_SYNC=FALSE");
}
