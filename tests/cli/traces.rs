//! Recording a program's communication, and the trace as a subject.

use itertools::Itertools;

use crate::support::*;

/// A rank's operations.
fn lines(trace: &str, rank: u32) -> Vec<&str> {
    let lead = format!("{rank} ");
    trace.lines().filter_map(|line| line.strip_prefix(&lead)).collect()
}

#[test]
fn a_trace_is_the_same_on_both_mpis_and_replays_on_the_other_call_for_call() {
    require!("h5pcc.openmpi", "h5pcc.mpich");
    let sandbox = Sandbox::new();
    let source = fixture("talkative.c");
    let [first, second] = MPIS.map(|mpi| {
        let line = format!("run {source} -n 3 --stack system:{mpi} --trace {mpi}.trace --json");
        assert_eq!(sandbox.run(&line).exits(0).json()["notes"], serde_json::json!([]));
        sandbox.read(&format!("{mpi}.trace"))
    });
    assert_eq!(first, second);
    insta::assert_snapshot!(lines(&first, 0).join("\n"));
    sandbox.run("check openmpi.trace").exits(0).says("runs to its end");

    // Each rank picks its own ids, a file's name is a hash, and a buffered send is posted.
    let essence = |trace: &str| {
        let noise = regex::Regex::new(r" (requests?|name)=\S+|(?m)^.* request_free.*\n").unwrap();
        noise.replace_all(trace, "").replace("bsend", "send")
    };
    for (recorded, other) in MPIS.into_iter().zip(MPIS.into_iter().rev()) {
        sandbox
            .run(&format!(
                "run {recorded}.trace --stack system:{other} --force --trace again.trace"
            ))
            .exits(0);
        assert_eq!(essence(&sandbox.read("again.trace")), essence(&first));
    }
}

#[test]
fn a_recorded_hang_replays_as_the_same_deadlock_on_the_other_mpi() {
    require!("h5pcc.openmpi", "h5pcc.mpich");
    let sandbox = Sandbox::new();
    let kinds = [
        "receives",
        "sends",
        "tags",
        "communicators",
        "wildcards",
        "collectives",
        "roots",
        "fence",
    ];
    for (mpi, other) in MPIS.into_iter().zip(MPIS.into_iter().rev()) {
        sandbox.build(&format!("mpicc.{mpi}"), "mpi_mistakes.c", "-pthread -o mistakes");
        for kind in share(mpi, kinds).take(if is_heavy() { kinds.len() } else { 2 }) {
            let recorded = sandbox
                .finding(&format!("--gdb never --force --trace hang.trace -- ./mistakes {kind}"));
            let replayed =
                sandbox.finding(&format!("hang.trace --gdb never --stack system:{other}"));
            assert_eq!(replayed["kind"], "deadlock", "{kind}");
            assert_eq!(replayed["signature"], recorded["signature"], "{kind}");
            let verdict = sandbox.run("check hang.trace --json").exits(1).json();
            let trace = sandbox.read("hang.trace");
            for wait in items(&verdict["waits"]) {
                let line = trace.lines().nth(wait["line"].as_u64().unwrap() as usize - 1);
                assert_eq!(line.unwrap(), format!("{} {}", wait["rank"], text(&wait["operation"])));
            }
            assert_eq!(items(&verdict["waits"]).len(), 2, "{kind}");
        }
    }
}

#[test]
fn a_replay_that_gets_past_the_recorded_hang_passes_as_far_as_the_trace_goes() {
    require!("h5pcc.openmpi", "h5pcc.mpich");
    let sandbox = Sandbox::new();
    // Between the sizes that the two MPIs buffer.
    sandbox.finding("mpi-send-first --set bytes=6000 --stack system:openmpi --gdb never --trace t");
    sandbox
        .run("run t --stack system:mpich")
        .exits(0)
        .says("in which ranks 0,1 hung have returned here");

    sandbox.write("t", "h5repro trace 1\nranks 2\n0 recv from=1 bytes=4\n0 finalize\n1 stopped\n");
    sandbox.run("run t").exits(0).says("as far as the trace goes, which stops early on rank 1");
    sandbox.run("check t").exits(0).says("as far as it goes");
}

#[test]
fn a_bundle_of_a_trace_reproduces_the_hang_with_and_without_h5repro() {
    require!("h5pcc", "h5pcc.mpich");
    let sandbox = Sandbox::new();
    let source = fixture("mpi_mistakes.c");
    sandbox.finding(&format!("{source} --gdb never --trace app.trace -- tags"));
    sandbox.finding("app.trace --gdb never --out out");
    sandbox.run("bundle out -o b.tar.gz").exits(0).says("trace.txt");
    sandbox.run("run b.tar.gz --gdb never").exits(1).says("The signature matches");
    sandbox
        .output(&mut sandbox.program("tar".as_ref(), "xf b.tar.gz --strip-components 1"))
        .exits(0);
    assert!(sandbox.read("ISSUE.md").contains("0 waitall requests=0,1"));
    sandbox.write(
        "trace.txt",
        "h5repro trace 1\nranks 2\n0 barrier\n0 finalize\n1 barrier\n1 abort code=9\n",
    );
    let mut script = sandbox.program("sh".as_ref(), "reproduce.sh");
    // Open MPI 4.1's launcher can crash after an abort, and then has another status.
    script.env("TRIES", "1").env("H5PCC", "h5pcc.mpich");
    sandbox.wait(script.spawn().unwrap()).says("Try 1 failed, with status 9");
}

#[test]
fn what_cannot_be_replayed_is_named_when_it_is_recorded() {
    require!("h5pcc");
    let sandbox = Sandbox::new();
    for (kind, call) in
        [("idup", "MPI_Comm_idup (3 lines, from t:3)"), ("threads", "concurrent_calls")]
    {
        let line = format!("run {} -n 3 --force --trace t -- {kind}", fixture("talkative.c"));
        sandbox.run(&line).exits(0).says("The trace can't be replayed").says(call);
        sandbox.run("run t").exits(125).says(call);
    }
}

#[test]
fn the_mpi_calls_of_hdf5_are_recorded_and_the_worst_trial_is_kept() {
    require!("h5pcc");
    let sandbox = Sandbox::new();
    sandbox.run("run mpio-collective --trace t").exits(0);
    assert!(sandbox.read("t").contains(" file_write_all "));
    sandbox.run("run t").exits(0);

    sandbox.build("mpicc", "mpi_mistakes.c", "-pthread -o mistakes");
    sandbox.script(
        "second",
        r#"case $1 in */2/*) exec ./mistakes receives ;; esac; exec ./mistakes none"#,
    );
    let report = sandbox
        .run("run --repeat 3 --gdb never --json --force --trace t -- ./second {trial_dir}")
        .exits(1)
        .json();
    assert_eq!(report["trace"]["trial"], 2);
    assert_eq!(lines(&sandbox.read("t"), 1), ["recv from=0 tag=0 bytes=4", "stuck"]);
}

#[test]
fn a_truncation_has_both_sizes_and_both_lines() {
    require!("h5pcc");
    let sandbox = Sandbox::new();
    sandbox.run("export mpi-truncated --format trace -o t").exits(0);
    let sizes = "rank 0 sends 64 bytes, and rank 1 has room for 32";
    sandbox
        .run("check t")
        .exits(1)
        .says(sizes)
        .says("t:3: rank 0 sends")
        .says("t:5: rank 1 has room");
    assert_eq!(sandbox.finding("t")["cause"], format!("{sizes} (t:3 and t:5)"));
}

#[test]
fn a_stored_trace_is_read_and_replays() {
    require!("h5pcc");
    let sandbox = Sandbox::new();
    sandbox.write("old.trace", include_str!("../stored/format-1.trace"));
    sandbox.run("check old.trace").exits(0).says("runs to its end");
    sandbox.run("run old.trace").exits(0);
}

#[test]
#[ignore = "takes minutes"]
fn hpcc_is_recorded_and_replays_to_its_end() {
    const EXAMPLE: &str = "/usr/share/doc/hpcc/examples/_hpccinf.txt";
    require!("hpcc", "h5pcc.openmpi");
    let sandbox = Sandbox::new();
    let example = std::fs::read_to_string(EXAMPLE).unwrap();
    for block in ["100", "4000"] {
        let mut input = example.lines().collect_vec();
        (input[5], input[7], input[10], input[11]) = ("2000", block, "2", "2");
        sandbox.write("hpccinf.txt", input.join("\n") + "\n");
        let report =
            sandbox.run("run -n 4 --trace hpcc.trace --force --json -- hpcc").exits(0).json();
        assert!(sandbox.read("hpccoutf.txt").contains(&format!("HPL_N=2000\nHPL_NB={block}\n")));
        assert_eq!(report["notes"], serde_json::json!([]));
        sandbox.run("check hpcc.trace").exits(0).says("runs to its end");
        let replay = sandbox.run("run hpcc.trace --stack system:openmpi --json").exits(0).json();
        assert_eq!(replay["notes"], serde_json::json!([]));
    }
}

mod offline {
    use super::*;

    #[test]
    fn bad_traces_and_bad_flags_are_refused_before_any_launch() {
        let sandbox = Sandbox::new();
        sandbox.write("cut", "h5repro trace 1\nranks 2\n0 barrier\n0 finalize\n1 barrier\n");
        sandbox.write("odd", "h5repro trace 1\nranks 1\n\n0 send to=x bytes=1\n0 finalize\n");
        sandbox.write("good", "h5repro trace 1\nranks 1\n0 finalize\n");
        sandbox.write("mine.txt", "my notes");
        for (line, words) in [
            ("check cut", "cut:5: the trace is cut"),
            ("run odd", "odd:4: to is a number"),
            ("run good --trace ./good", "it is the subject"),
            ("run good -n 2", "is of 1 rank"),
            ("run good --set n=1", "--set can't change a trace"),
            ("run good --engine c", "--engine is for a scenario"),
            ("test good", "good is a trace"),
            ("export good --format c", "not compiled into C"),
            ("export good -o mine.txt", "--force replaces it"),
            ("export split-meta --format trace", "use `h5repro run --trace`"),
            ("run split-meta --trace mine.txt", "is not a trace of h5repro's"),
            ("run split-meta --trace good", "--force replaces it"),
            ("run split-meta --trace no/t", "can't write in no"),
        ] {
            sandbox.run(line).exits(2).says(words);
        }
        assert_eq!(sandbox.read("mine.txt"), "my notes");
        assert_eq!(sandbox.run("export good -o /dev/stdout").exits(0).stdout, sandbox.read("good"));
        assert!(!sandbox.path("h5repro-runs").exists());
    }
}
