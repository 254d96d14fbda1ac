//! Jobs on several hosts, and under Slurm.

use std::collections::BTreeSet;

use itertools::Itertools;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::nodes::Cluster;
use crate::support::*;

fn hang(report: &Value) -> &Value {
    items(&report["findings"])
        .iter()
        .find(|finding| finding["kind"] == "deadlock")
        .unwrap_or_else(|| panic!("{report:#}"))
}

#[test]
fn split_meta_on_two_hosts_is_found_as_on_one_under_every_launcher() {
    let sandbox = Sandbox::new();
    let Some(cluster) = Cluster::start(&sandbox) else { return };
    sandbox.write("hosts", "n1 slots=2\nn2:2\n");
    for (mpi, hosts) in MPIS.into_iter().zip(["--hosts n[1-2]", "--hostfile hosts"]) {
        let run =
            format!("run split-meta -n 4 --stack system:{mpi} --fail-fast --allow error --json");
        let alone = sandbox.run(&format!("{run} --gdb never")).exits(1).json();
        let launches = [
            (format!("h5repro {run} {hosts}"), "mpiexec"),
            (format!("salloc -N2 h5repro {run}"), "srun"),
        ];
        for (line, launcher) in share(mpi, launches) {
            let report = cluster.run(&line).exits(1).json();
            let finding = hang(&report);
            assert_has(&report["stack"]["launcher"][0], launcher);
            assert_lost_the_split_race(finding);
            assert_eq!(finding["signature"], hang(&alone)["signature"]);
            assert_eq!(
                finding["hosts"],
                json!([{"name": "n1", "ranks": [0, 1]}, {"name": "n2", "ranks": [2, 3]}])
            );
            let by_gdb =
                items(&finding["backtraces"]).iter().filter(|file| file["source"] == "gdb");
            assert_eq!(
                by_gdb.map(|file| text(&file["host"])).collect::<Vec<_>>(),
                ["n1", "n1", "n2", "n2"]
            );
            assert!(
                sandbox
                    .read(&format!("{}/report.md", text(&report["directory"])))
                    .contains("Hosts: n1, n2")
            );
        }
    }
}

#[test]
fn ranks_go_where_they_are_asked_with_the_users_variables_and_leave_nothing() {
    let sandbox = Sandbox::new();
    let Some(cluster) = Cluster::start(&sandbox) else { return };
    // Each leaves a daemon in a session of its own, which no launcher would end.
    sandbox.script("where", "setsid sleep 999 >/dev/null 2>&1 & echo $(hostname) $COLOUR");
    let mpi = sandbox.stand_in();
    let template = "--launcher 'srun --distribution=arbitrary -n {ranks} -w {hostfile} {command}'";
    for (number, (flags, expected)) in [
        ("--hosts n2,n1 --ranks-per-host 2", ["n2", "n2", "n1"]),
        ("--hosts n2:1,n1 --launcher srun --launcher-arg=--overcommit", ["n2", "n1", "n1"]),
        (&format!("--hosts n1:2,n2 {template}"), ["n1", "n1", "n2"]),
    ]
    .into_iter()
    .enumerate()
    {
        let line =
            format!("env COLOUR=red h5repro run -n 3 --out {number} {flags} -- {mpi} ./where");
        let shown = cluster.run(&line).exits(0).stdout;
        assert!(
            shown.lines().sorted().eq(expected.map(|host| format!("{host} red")).iter().sorted())
        );
        let said =
            [0, 1, 2].map(|rank| sandbox.read(&format!("{number}/trials/1/rank-{rank}.log")));
        assert_eq!(said, expected.map(|host| format!("{host} red\n")), "{flags}");
        assert_eq!(["n1", "n2"].map(|host| cluster.ask(host, "pgrep -xf 'sleep 999'")), ["", ""]);
    }
    // Hydra can end one host's ranks and go on waiting for the other's.
    sandbox.build("mpicc.mpich", "mpi_mistakes.c", "-o mistakes -lpthread");
    for line in ["h5repro run --hosts n1,n2", "salloc -N2 h5repro run"] {
        cluster
            .run(&format!("{line} -n 4 --expect error -- ./mistakes exit"))
            .exits(0)
            .says("rank 1 exited with status 3");
    }
}

#[test]
fn a_host_that_cannot_be_reached_or_cannot_see_the_run_is_named() {
    let sandbox = Sandbox::new();
    let Some(cluster) = Cluster::start(&sandbox) else { return };
    let launchers = ["", "--launcher srun", "--stack system:mpich"];
    for flags in &launchers[..if is_heavy() { 3 } else { 2 }] {
        let finished = sandbox.wait(
            cluster
                .command("head", &format!("h5repro run split-meta --hosts n1,n9 {flags}"))
                .spawn()
                .unwrap(),
        );
        finished.exits(125).says("the launcher can start nothing on n9");
        cluster.assert_nothing_left(&["n1"]);
    }
    let run = entries(&sandbox.path("h5repro-runs")).remove(0);
    sandbox.run(&format!("bundle {} -o lost.tar.gz", run.display())).exits(0);
    assert!(
        !sandbox
            .run("report lost.tar.gz --format json")
            .says("can start nothing on host")
            .stdout
            .contains("n1,n9")
    );
    let unshared = cluster
        .command("head", "h5repro run split-meta --hosts n2 --out cluster/local/out")
        .spawn()
        .unwrap();
    sandbox.wait(unshared).exits(125).says("the host n2 can't see").says("cluster/local/out");
    sandbox.write("hosts", "n1\nn2 slot=4\n");
    sandbox.run("run split-meta --hostfile hosts").exits(2).says("hosts:2: expected slots=N");
}

#[test]
#[ignore = "waits for a silent host"]
fn a_lost_host_gives_a_partial_report_and_a_killed_run_leaves_nothing() {
    let sandbox = Sandbox::new();
    let Some(cluster) = Cluster::start(&sandbox) else { return };
    sandbox.build("mpicc.mpich", "busy.c", "-o busy");
    let start = |flags: &str| {
        let _ = std::fs::remove_file(sandbox.path("started"));
        let run = cluster
            .command("head", &format!("h5repro run -n 4 --hosts n1,n2 --json {flags} -- ./busy"))
            .spawn()
            .unwrap();
        eventually("the job has started", || sandbox.path("started").exists());
        run
    };
    let killed = start("");
    signal_group(&killed, Signal::SIGKILL);
    sandbox.wait(killed);
    cluster.assert_nothing_left(&["n1", "n2"]);

    let run = start("--timeout 4");
    cluster.ask("n2", "ip link set eth0 down; kill -STOP -1");
    let report = sandbox.wait(run).exits(125).json();
    let [finding] = items(&report["findings"]) else { panic!("{report:#}") };
    assert_has(&finding["summary"], "n2 was lost: ranks 2,3 stopped answering");
    let seen = items(&finding["backtraces"])
        .iter()
        .map(|file| (text(&file["host"]), text(&file["source"])));
    assert_eq!(seen.collect::<BTreeSet<_>>(), [("n1", "gdb")].into());
    cluster.assert_nothing_left(&["n1"]);
}

#[test]
fn the_schedulers_warning_ends_a_run_with_its_evidence() {
    let sandbox = Sandbox::new();
    let Some(cluster) = Cluster::start(&sandbox) else { return };
    sandbox.build("mpicc.openmpi", "busy.c", "-o busy");
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/ci/examples/h5repro.sbatch");
    let path = format!("PATH={}:$PATH", std::path::Path::new(H5REPRO).parent().unwrap().display());
    // To the batch script, to every process of the step, and as at the limit itself.
    for (cancel, backtraces) in [("--batch --signal=USR1", 4), ("--signal=USR2", 4), ("", 0)] {
        let _ = std::fs::remove_file(sandbox.path("started"));
        let submit = format!(
            "cd {}; {path} sbatch --parsable --ntasks-per-node=2 {example} ./busy",
            sandbox.path("").display()
        );
        let job = cluster.ask("head", &submit);
        eventually("the job has started", || sandbox.path("started").exists());
        cluster.ask("head", &format!("scancel {cancel} {job}"));
        eventually("the job has ended", || cluster.ask("head", "squeue --noheader").is_empty());
        let report = sandbox.report(&format!("h5repro-{job}"));
        assert_eq!(
            (&report["outcome"], &report["state"]),
            (&json!("timeout"), &json!("interrupted")),
            "{report:#}"
        );
        assert_has(&report["notes"][0], "time limit was near");
        assert!(items(&report["findings"][0]["backtraces"]).len() >= backtraces, "{report:#}");
        cluster.assert_nothing_left(&["n1", "n2"]);
    }
}

#[test]
fn a_job_that_slurm_cancels_has_time_for_its_checkpoint() {
    let sandbox = Sandbox::new();
    let Some(cluster) = Cluster::start(&sandbox) else { return };
    sandbox.build("mpicc.mpich", "production.c", "-o production");
    let (here, wrap) =
        (sandbox.path(""), format!("exec {H5REPRO} run -n 1 -- ./production steps ."));
    let job =
        cluster.ask("head", &format!("cd {}; sbatch --parsable --wrap '{wrap}'", here.display()));
    eventually("the job has started", || sandbox.path("result").exists());
    cluster.ask("head", &format!("scancel {job}"));
    eventually("the job has ended", || cluster.ask("head", "squeue --noheader").is_empty());
    assert_eq!(sandbox.read("checkpoint"), "15\n");
    cluster.assert_nothing_left(&["n1", "n2"]);
}

#[test]
#[ignore = "waits for a job's time limit"]
fn with_no_signal_the_time_limit_is_still_seen_coming() {
    let sandbox = Sandbox::new();
    let Some(cluster) = Cluster::start(&sandbox) else { return };
    sandbox.build("mpicc.mpich", "busy.c", "-o busy");
    cluster
        .run("salloc -N2 --time=1 h5repro run -n 2 -- ./busy")
        .exits(130)
        .says("still making progress")
        .says("Backtraces");
}

#[test]
fn a_file_system_that_lags_changes_no_verdict() {
    require!("mpiexec.mpich", "h5pcc.mpich");
    let sandbox = Sandbox::new();
    sandbox.build("cc", "laggard.c", "-shared -fPIC -ldl -o laggard.so");
    for (scenario, outcome) in [("mpio-collective", "pass"), ("h5py-965", "hang")] {
        let mut run = sandbox.command(&format!(
            "run {scenario} --repeat 1 --stack system:mpich --hosts localhost --gdb never --json"
        ));
        let report = sandbox.output(run.env("LD_PRELOAD", sandbox.path("laggard.so"))).json();
        assert_eq!(report["outcome"], outcome, "{report:#}");
        assert!(items(&report["findings"]).iter().all(|finding| finding["kind"] == "deadlock"));
    }
}

fn many_ranks(ranks: u32, mpi: &str) {
    require!(&format!("h5pcc.{mpi}"), "gdb");
    let sandbox = Sandbox::new().alone();
    let flags = format!("-n {ranks} --repeat 1 --timeout 200 --stack system:{mpi}");
    sandbox.run(&format!("run mpio-independent {flags}")).exits(0);
    let finding = sandbox.finding(&format!("h5py-965 {flags} --gdb-ranks 4"));
    assert_eq!(finding["kind"], "deadlock");
    // One rank skips the write. It gets gdb, as do three of the others, which stay one group.
    let mut sizes: Vec<_> =
        items(&finding["groups"]).iter().map(|group| items(&group["ranks"]).len() as u32).collect();
    sizes.sort();
    assert_eq!(sizes, [1, ranks - 1]);
    let sources = items(&finding["backtraces"]).iter().map(|file| text(&file["source"]));
    assert_eq!(
        (sources.clone().filter(|&source| source == "gdb").count(), sources.count() as u32),
        (4, ranks)
    );
}

#[test]
fn beyond_its_limit_gdb_attaches_to_a_few_of_each_group() {
    many_ranks(12, "openmpi");
}

#[test]
#[ignore = "64 ranks"]
fn sixty_four_ranks_get_the_right_verdict() {
    MPIS.into_iter().for_each(|mpi| many_ranks(64, mpi));
}

#[test]
fn the_mpiexec_of_crays_pals_is_accepted() {
    require!("h5pcc.mpich");
    let sandbox = Sandbox::new();
    sandbox.build("h5pcc.mpich", "watched.c", "-shlib -o app");
    let launch =
        r#"exec mpiexec.mpich "$1" "$2" sh -c 'PALS_RANKID=$PMI_RANK exec "$@"' sh "$5" "$6" "$7""#;
    sandbox.script(
        "mpiexec",
        &format!("[ $1 != --version ] || exec echo mpiexec version 1.8.0\n{launch}"),
    );
    let report = sandbox
        .run("run --json -n 2 --ranks-per-host 2 --launcher ./mpiexec -- ./app echo")
        .exits(0)
        .json();
    assert_eq!(items(&report["stack"]["launcher"])[1..], ["-n", "2", "--ppn", "2"]);
}
