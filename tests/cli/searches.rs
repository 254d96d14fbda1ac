//! `matrix` and `bisect`. Where the search is what matters, the subject is a shell under MPICH's
//! launcher, which starts at once.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{
    H5REPRO, Sandbox, assert_has, eventually, fixture, items, require, signal_group, text,
};

const QUICK: &str = "-n 1 --stack system:mpich";

/// One field of both sides of each boundary.
fn boundaries(report: &Value, field: &str) -> Value {
    items(&report["boundaries"])
        .iter()
        .map(|b| json!([b["before"][field], b["after"][field]]))
        .collect()
}

#[test]
fn a_matrix_has_a_cell_for_each_combination_and_compares_two_stacks() {
    require!("h5pcc.openmpi", "h5pcc.mpich");
    let sandbox = Sandbox::new();
    let finished = sandbox
        .run("matrix ompi-10546 --stack system:openmpi --stack system:mpich --out two")
        .exits(1);
    finished
        .says("| 5 corrupt | 100% (48% to 100%)")
        .says("The difference is significant (p = 0.008");
    assert_eq!(sandbox.report("two")["comparisons"][0]["seen"], json!([0, 5]));

    let mpi = sandbox.stand_in();
    let axes =
        "--stack system:mpich -n 1 -n 2 --set a=1 --set a=2,3 --env B=1 --env B=2 --repeat 1";
    let report = sandbox
        .run(&format!("matrix --json {axes} -- {mpi} sh -c 'test {{a}} = $B'"))
        .exits(1)
        .json();
    let cells = items(&report["cells"]);
    let passed =
        cells.iter().filter(|cell| cell["outcome"] == "pass" && cell["counts"]["pass"] == 1);
    let cell = |ranks| json!({ "stack": "system:mpich", "ranks": ranks, "a": "1", "B": "1" });
    assert_eq!(
        (cells.len(), passed.map(|cell| cell["axes"].clone()).collect()),
        (8, vec![cell("1"), cell("2")])
    );
    sandbox
        .run("matrix split-meta --set groups=1 --set groups=x")
        .exits(2)
        .says("unknown name `x`");
    sandbox.run("matrix sec2-serial --stack tmp").exits(125).says("has no lib/libhdf5.so");
}

#[test]
fn a_scenario_is_bisected_by_a_param_and_by_its_ranks() {
    require!("h5pcc.mpich");
    let sandbox = Sandbox::new();
    sandbox.write("s.yaml", "params: { n: 0 }\nsteps: [{ if: n + ranks > 4, then: [open_file] }]");
    let bisect = |axis: &str| {
        sandbox
            .run(&format!("bisect s.yaml --stack system:mpich --confidence 0.9 --json {axis}"))
            .exits(0)
            .json()
    };
    let report = bisect("--param n=-2..5 -n 1");
    assert_eq!(
        (boundaries(&report, "value"), boundaries(&report, "outcome")),
        (json!([[3, 4]]), json!([["pass", "error"]]))
    );
    assert_has(&report["boundaries"][0]["after"]["mpi"], "MPICH");
    assert_has(&report["notes"][0], "assumed one boundary");
    assert_eq!(boundaries(&bisect("-n 1..3 --set n=2"), "value"), json!([[2, 3]]));
}

#[test]
fn a_third_outcome_and_what_is_unusable_show_in_the_answer() {
    require!("mpiexec.mpich");
    let sandbox = Sandbox::new();
    let mpi = sandbox.stand_in();
    let script = "case {n} in 1|2|3) ;; 4|5) exit 127 ;; 6|7) exit 1 ;; *) kill -SEGV $$ ;; esac";
    let report = sandbox
        .run(&format!("bisect {QUICK} --json --param n=1..9 -- {mpi} sh -c '{script}'"))
        .exits(0)
        .json();
    assert_eq!(boundaries(&report, "value"), json!([[3, 6], [7, 8]]));
    assert_has(&report["notes"][0], "2 points could not be used");
    let launches: u64 = items(&report["points"])
        .iter()
        .flat_map(|p| p["counts"].as_object().unwrap().values())
        .flat_map(Value::as_u64)
        .sum();
    assert_eq!(report["launches"], launches);

    let island = format!("bisect {QUICK} --param n=1..4 --repeat 6 -- {mpi} test {{n}} != 2");
    sandbox
        .run(&island)
        .exits(1)
        .says("The ends behave alike:")
        .says("has 6 pass at n=1, and 6 pass at n=4");
    sandbox
        .run(&island.replace(" -- ", " --all -- "))
        .exits(0)
        .says("between n=1 and n=2, then from error to pass between n=2 and n=3");
    sandbox.run(&format!("bisect {QUICK} --param n=1..3 -- sh -c 'exit 127 {{n}}'")).exits(125);
}

#[test]
fn a_command_is_built_again_for_each_stack() {
    require!("h5pcc.openmpi", "h5pcc.mpich");
    let sandbox = Sandbox::new();
    let build = format!("--build '$H5PCC {} -o app'", fixture("hdf5_mistakes.c"));
    let verify = "--verify 'ldd app | grep -q hdf5_mpich'";
    let report = sandbox.run(&format!(
        "bisect --stack system:mpich --stack system:openmpi {build} {verify} --confidence 0.9 --json -- ./app none"
    ));
    assert_eq!(boundaries(&report.exits(0).json(), "outcome"), json!([["pass", "corrupt"]]));
    sandbox
        .run("bisect --stack system:mpich --stack system:openmpi --build 'echo no makefile; false' -- ./app")
        .exits(125)
        .says("no makefile");
}

#[test]
fn an_interrupted_search_goes_on_where_it_was() {
    require!("mpiexec.mpich");
    let sandbox = Sandbox::new();
    let mpi = sandbox.stand_in();
    let script = "echo >>launches; [ $(wc -l <launches) != 8 ] || sleep 600; test {n} -lt 700";
    let bisect = format!("bisect {QUICK} --json --param n=1..1000 -- {mpi} sh -c '{script}'");
    let launches = || std::fs::read(sandbox.path("launches")).map_or(0, |lines| lines.len());
    let child = sandbox.command(&bisect).spawn().unwrap();
    eventually("the eighth trial is under way", || launches() == 8);
    signal_group(&child, Signal::SIGINT);
    let cut = sandbox.finish(child).exits(130).json();
    assert_eq!((text(&cut["state"]), &cut["launches"]), ("interrupted", &json!(7)));

    let report = sandbox.run(&bisect).exits(0).says("going on from 7 trials").json();
    assert_eq!(
        (boundaries(&report, "value"), &report["directory"]),
        (json!([[699, 700]]), &cut["directory"])
    );
    assert_eq!(report["launches"], launches() - 1);
    assert_ne!(sandbox.run(&bisect).exits(0).json()["directory"], cut["directory"]);
}

#[test]
fn a_search_that_is_resumed_on_other_input_starts_again() {
    require!("mpicc.mpich");
    let sandbox = Sandbox::new();
    sandbox.build("mpicc.mpich", "threshold.c", "-o threshold");
    let bisect = "bisect --stack system:mpich --param n=1..4 --confidence 0.5 --json --out o -- ./threshold {n}";
    sandbox.write("input.txt", "2");
    assert_eq!(boundaries(&sandbox.run(bisect).exits(0).json(), "value"), json!([[1, 2]]));
    // As if it had been killed after its last trial.
    let journal = sandbox.read("o/trials.jsonl");
    sandbox.write("o/trials.jsonl", journal.strip_suffix("\"finished\"\n").unwrap());
    sandbox.write("input.txt", "4");
    let report = sandbox.run(bisect).exits(0).says("so the search started again").json();
    assert_eq!(boundaries(&report, "value"), json!([[3, 4]]));
    assert_eq!(report["launches"], sandbox.read("o/trials.jsonl").matches("\"trial\"").count());
}

#[test]
fn commits_are_bisected_by_h5repro_and_by_git() {
    require!("mpiexec.mpich", "git");
    let sandbox = Sandbox::new();
    let git = |arguments: &str| {
        // Maintenance would leave a process behind.
        let settings = "-c maintenance.auto=false -c user.name=test -c user.email=test@example.com";
        let arguments = format!("-C repo {settings} {arguments}");
        sandbox.output(&mut sandbox.program("git".as_ref(), &arguments))
    };
    sandbox.write("repo/.gitignore", "app\nh5repro-runs\n");
    git("init -q").exits(0);
    // The third doesn't build, and the sixth breaks it. Each has an MPI of its own, as `stand_in.c` has.
    for number in 1..=8 {
        let body = match number {
            3 => "not C".into(),
            _ => format!(
                "int MPI_Init(void) {{ return {number} >= 6; }} int main(void) {{ return MPI_Init(); }}"
            ),
        };
        sandbox.write("repo/app.c", body);
        git("add -A").exits(0);
        git(&format!("commit -qm 'Change {number}'")).exits(0);
    }
    let culprit = git("rev-parse HEAD~2").stdout;
    sandbox.write("repo/app.c", "work in progress");
    let report = sandbox.run(&format!(
        "bisect {QUICK} --json --git HEAD~7..HEAD --repo repo --build 'cc app.c -o app' -- ./app"
    ));
    let report = report.exits(0).json();
    assert_eq!(text(&report["boundaries"][0]["after"]["commit"]), culprit.trim());
    assert_has(&report["notes"][0], "is \"Change 6\"");
    assert_eq!(git("status --short").stdout, " M app.c\n");
    let by_file =
        sandbox.run(&format!("bisect repo/app.c {QUICK} --git HEAD~4..HEAD --repo repo --json"));
    assert_eq!(text(&by_file.exits(0).json()["boundaries"][0]["after"]["commit"]), culprit.trim());
    sandbox
        .run("bisect --git HEAD..HEAD~1 --repo repo -- true")
        .exits(2)
        .says("doesn't come before");
    sandbox.run("bisect --git v9..HEAD --repo repo -- true").exits(2).says("no revision `v9`");

    git("checkout -q app.c").exits(0);
    git("bisect start HEAD HEAD~7").exits(0);
    let mpi = sandbox.stand_in();
    let run = format!(
        "bisect run {H5REPRO} run {QUICK} --git-bisect --setup 'cc app.c -o app' -- {mpi} ./app"
    );
    git(&run).exits(0).says(&format!("{} is the first bad commit", culprit.trim()));
    sandbox
        .run(&format!(
            "run {QUICK} --git-bisect --timeout 1ms --gdb never -- sh -c 'while :; do :; done'"
        ))
        .exits(125);
    for mistake in ["absent.yaml", "--no-such-flag"] {
        sandbox.run(&format!("run --git-bisect {mistake}")).exits(129);
    }
}

mod offline {
    use super::*;

    #[test]
    fn a_search_needs_exactly_one_axis() {
        let sandbox = Sandbox::new();
        for (arguments, words) in [
            ("", "searches along one of"),
            ("--param groups=1..9 -n 1..4", "this has several"),
            ("--param groups=9..1", "ends before it starts"),
            ("--param groups=1..1", "only one point"),
            ("--param gropus=1..9", "did you mean `groups`"),
            ("--param groups=1..1MiB --all", "at most 1000 points"),
            ("-n 0..4", "1 to 1000000 ranks"),
            ("-n 1..4 --confidence 1", "from 0.5"),
            ("--mpi lam", "none of openmpi"),
        ] {
            sandbox.run(&format!("bisect split-meta {arguments}")).exits(2).says(words);
        }
        assert!(!sandbox.path("h5repro-runs").exists());
    }
}
