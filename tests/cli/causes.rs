//! A hang's cause is what explains the wait, in the user's terms, and says whose fault it is.

use crate::support::{
    Sandbox, assert_has, conda, fixture, items, netcdf_flags, require, source, text,
};

const MISTAKES: &str = "hdf5_mistakes.c";

fn with_mistakes() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.build("h5pcc", MISTAKES, "-shlib -o mistakes");
    sandbox
}

#[test]
fn a_waiting_message_is_no_cause_if_its_sender_is_held_up() {
    require!("h5pcc");
    let finding = with_mistakes().deadlock("-- ./mistakes lone-flush");
    let flush = source(MISTAKES, "FLUSH");
    assert_has(&finding["cause"], &format!("collective H5Fflush at {flush} that rank 0 made"));
    assert_eq!([&finding["cause_kind"], &finding["blame"]], ["skipped-call", "application"]);
}

#[test]
fn a_call_that_is_seldom_used_is_in_the_history() {
    require!("h5pcc");
    let finding = with_mistakes().deadlock("-- ./mistakes lone-comment");
    assert_eq!(finding["first_difference"]["sides"][0]["source"], source(MISTAKES, "COMMENT"));
}

#[test]
fn a_call_that_the_recorder_has_missed_is_a_gap_and_blames_no_rank() {
    require!("h5pcc");
    let finding = with_mistakes().deadlock("-- ./mistakes unseen-flush");
    assert_has(&finding["observed"][0], "the history has a gap");
    assert!(finding["first_difference"].is_null() && finding["blame"].is_null(), "{finding:#}");
}

#[test]
fn fix_gives_a_programs_own_mistake_and_tries_no_setting() {
    require!("h5pcc");
    let finished =
        with_mistakes().run("fix --json --keep repairs -- ./mistakes skipped-write").exits(1);
    let report = finished.json();
    assert_has(&report["mistake"], "rank 1 skipped the collective H5Dwrite");
    assert_eq!(items(&report["fixes"]).len() + items(&report["rejected"]).len(), 0);
}

#[test]
fn an_openmp_pool_changes_nothing_at_any_level_of_threads() {
    require!("h5pcc");
    let sandbox = Sandbox::new();
    sandbox.build("h5pcc", "openmp_checkpoint.c", "-shlib -fopenmp -o solver");
    let [funneled, multiple] =
        ["", "multiple"].map(|it| sandbox.deadlock(&format!("-- ./solver {it}")));
    let line = source("openmp_checkpoint.c", "CHECKPOINT");
    assert_has(&multiple["cause"], &format!("rank 0 called H5Pset_fapl_mpio at {line}, which is"));
    assert_has(&multiple["cause"], "rank 1 called MPI_Allreduce at ");
    assert_eq!(
        (&funneled["cause"], &funneled["signature"]),
        (&multiple["cause"], &multiple["signature"])
    );
}

#[test]
fn ranks_that_diverge_inside_a_library_are_one_finding_and_not_the_users_mistake() {
    let Some(flags) = netcdf_flags() else { return };
    let sandbox = Sandbox::new().needing_cpu();
    sandbox.build("mpicc.openmpi", "netcdf_failures.c", &format!("{flags} -o netcdf"));
    // It is a race, which a trial can miss. It can also end in an error, or rarely in a crash inside HDF5.
    let repeat = if crate::support::is_heavy() { "--repeat 10" } else { "--repeat 10 --fail-fast" };
    let run = format!(
        "run -n 4 {repeat} --timeout 100 --gdb never --allow error --allow crash --expect hang --out out"
    );
    sandbox.run(&format!("{run} -- ./netcdf many-scales")).exits(0);
    let report = sandbox.report("out");
    let hangs: Vec<_> =
        items(&report["findings"]).iter().filter(|it| it["outcome"] == "hang").collect();
    let [hang] = hangs[..] else { panic!("{hangs:#?}") };
    // If nc_enddef fails on all ranks, nc_close tries the same again.
    let is_inside = |(call, mark)| {
        let line = source("netcdf_failures.c", mark);
        text(&hang["cause"])
            .contains(&format!("diverge inside {call} > H5DSattach_scale at {line}"))
    };
    assert!(
        [("nc_enddef", "ENDDEF"), ("nc_close", "CLOSE")].into_iter().any(is_inside),
        "{hang:#}"
    );
    assert_eq!(hang["blame"], "library");
    assert!(sandbox.read("out/report.md").contains("h5repro bisect -n 4 --hdf5 "));
}

#[test]
#[ignore = "heavy: fetches a newer HDF5"]
fn newer_calls_have_their_causes() {
    require!("micromamba");
    let stack = conda("hdf5-1.14", "hdf5=1.14.6=mpi_mpich*");
    let hang = |mistake| {
        Sandbox::new().deadlock(&format!("{} -n 4 --stack {stack} -- {mistake}", fixture(MISTAKES)))
    };
    let failure =
        "rank 3 left the common path after H5Dwrite_multi failed on /values: no input buffer";
    assert_has(&hang("null-buffer")["cause"], failure);
    assert_has(&hang("lone-read")["cause"], "with collective metadata reads on");
}
