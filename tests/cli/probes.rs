//! The catalogue's probes of MPI itself.

use serde_json::Value;

use crate::nodes::Cluster;
use crate::support::*;

const LARGE: [&str; 2] = ["mpi-large-send", "mpi-large-allgather"];
const ENGINES: [&str; 2] = ["native", "c"];

#[test]
fn bisection_finds_to_the_byte_where_mpi_stops_buffering() {
    require!("h5pcc.openmpi", "h5pcc.mpich");
    let sandbox = Sandbox::new();
    for mpi in sample(1, MPIS) {
        let near = if mpi == "openmpi" { "4036..4044" } else { "8252..8260" };
        let range = if is_heavy() { "1..1MiB" } else { near };
        let line =
            format!("bisect mpi-send-first --param bytes={range} --stack system:{mpi} --json");
        let report = sandbox.run(&line).exits(0).json();
        let [good, bad] = ["before", "after"]
            .map(|side| report["boundaries"][0][side]["value"].as_u64().unwrap());
        assert_eq!(good + 1, bad);
        let run = |bytes| {
            sandbox.run(&format!(
                "run mpi-send-first --set bytes={bytes} --stack system:{mpi} --gdb never"
            ))
        };
        run(good).exits(0);
        run(bad).exits(1).says("deadlock");
    }
}

#[test]
#[ignore = "needs 17 GB"]
fn the_large_probes_pass_at_full_size() {
    require!("h5pcc.openmpi", "h5pcc.mpich");
    let sandbox = Sandbox::new();
    for (mpi, probe) in itertools::iproduct!(MPIS, LARGE) {
        sandbox.run(&format!("run {probe} --stack system:{mpi}")).exits(0);
    }
    // Past 4 GiB, where an offset of 32 bits would wrap.
    let hole = format!("{} --env HOLE=4295000000", sandbox.mischief("hole"));
    assert_has(
        &sandbox.finding(&format!("mpi-large-allgather {hole}"))["summary"],
        "on rank 1, first at byte 4295000000 ",
    );
}

#[test]
fn the_large_probes_report_the_offset_of_a_hole_and_the_text_of_an_error() {
    require!(WORKER, "h5pcc", "cc");
    let sandbox = Sandbox::new();
    let (hole, error) = (sandbox.mischief("hole"), sandbox.mischief("error"));
    let engines = |(number, probe)| in_turn(number, ENGINES).map(move |engine| (probe, engine));
    for (probe, engine) in LARGE.into_iter().enumerate().flat_map(engines) {
        let small = format!("{probe} --set items=40 --engine {engine} --gdb never");
        sandbox.run(&format!("run {small}")).exits(0);
        let finding = sandbox.finding(&format!("{small} {hole} --env HOLE=1000003"));
        assert_eq!(finding["outcome"], "corrupt");
        assert_has(&finding["summary"], "on rank 1, first at byte 1000003 ");
        let finding = sandbox.finding(&format!("{small} {error}"));
        assert_has(&finding["summary"], "the transport has given up");
    }
    sandbox
        .run("run mpi-large-allgather --set items=1000000000")
        .exits(125)
        .says("too little memory");
}

#[test]
fn accumulate_then_fence_has_the_right_sums_and_a_skipped_fence_is_a_deadlock() {
    require!("h5pcc.openmpi", "h5pcc.mpich");
    let sandbox = Sandbox::new();
    for mpi in MPIS {
        let probe = format!("mpi-accumulate-fence --stack system:{mpi} --gdb never");
        sandbox.run(&format!("run {probe}")).exits(0);
        let finding = sandbox.finding(&format!("{probe} --set skipper=1"));
        assert_eq!(finding["kind"], "deadlock");
        assert_has(&finding["cause"], "rank 1 skipped an MPI_Win_fence");
    }
}

#[test]
#[ignore = "heavy"]
fn a_stack_that_can_make_no_window_across_hosts_is_fixed_by_its_environment() {
    require!("h5pcc.openmpi");
    let sandbox = Sandbox::new();
    let Some(cluster) = Cluster::start(&sandbox) else { return };
    let probe = "mpi-basics --stack system:openmpi --hosts n1,n2";
    cluster.run(&format!("h5repro run {probe}")).exits(1).says("MPI_Win_allocate");
    cluster.run(&format!("h5repro fix {probe}")).exits(0).says("OMPI_MCA_osc=^rdma,ucx");
}

#[test]
fn accumulate_then_fence_passes_on_two_hosts_whichever_the_provider() {
    require!("h5pcc.openmpi");
    let sandbox = Sandbox::new().without_shortcuts();
    let Some(cluster) = Cluster::start(&sandbox) else { return };
    // These make Open MPI send through libfabric, whatever provider that picks.
    let fabric =
        "--env OMPI_MCA_pml=cm --env OMPI_MCA_mtl=ofi --env OMPI_MCA_mtl_ofi_provider_exclude=shm";
    let probe =
        format!("mpi-accumulate-fence --stack system:openmpi --hosts n1,n2 {fabric} --json");
    let line = format!("h5repro matrix {probe} --repeat 1 --env FI_PROVIDER=tcp --env FI_PROVIDER");
    let report = cluster.run(&line).exits(0).json();
    let cell =
        |cell: &Value| format!("{} {}", text(&cell["axes"]["FI_PROVIDER"]), text(&cell["outcome"]));
    assert_eq!(
        items(&report["cells"]).iter().map(cell).collect::<Vec<_>>(),
        ["tcp pass", "(default) pass"]
    );
    // So the variable is honoured.
    cluster.run(&format!("h5repro run {probe} --env FI_PROVIDER=none")).exits(125);
}

#[test]
fn a_truncation_has_both_sizes_and_both_ranks_on_both_engines() {
    require!(WORKER, "h5pcc");
    let sandbox = Sandbox::new();
    for engine in ENGINES {
        let finding =
            sandbox.finding(&format!("mpi-truncated -n 3 --set sent=100 --engine {engine}"));
        assert_has(&finding["summary"], "MPI_ERR_TRUNCATE");
        assert_eq!(finding["cause"], "rank 0 sends 100 bytes, and rank 2 has room for 32");
    }
}

#[test]
fn preflight_says_that_the_network_is_untested_and_what_to_try_after_a_failure() {
    require!("h5pcc");
    let sandbox = Sandbox::new();
    let failing = sandbox.run("test mpi-send-first mpi-basics --tag preflight --set bytes=1MiB");
    failing
        .exits(1)
        .says("FAILED mpi-send-first")
        .says("network")
        .says("h5repro fix mpi-send-first");
}

#[test]
fn a_full_disk_is_the_cause_for_any_subject() {
    require!("h5pcc");
    let sandbox = Sandbox::new();
    sandbox.write("s.yaml", "datasets: [{ path: d, type: f64, shape: [100000] }]");
    sandbox.run("export s.yaml -o own.c").exits(0);
    for subject in ["s.yaml", "own.c", "-- sh -c 'head -c 1M /dev/zero >$0/f' {trial_dir}"] {
        let line = format!("h5repro run --json --gdb never --workdir small {subject}");
        let Some(finished) = sandbox.mounted("small", "size=64k", &line) else { return };
        let report = finished.exits(1).json();
        assert_has(&report["findings"][0]["cause"], "the disk is full");
    }
}
