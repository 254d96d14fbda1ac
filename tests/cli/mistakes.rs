//! Mistakes are found whether or not they hang, and correct programs draw none.

use serde_json::{Value, json};

use crate::random;
use crate::support::*;

const MISUSE: &str = "misuse.c";
const CORNER_CASES: &str = "corner_cases.c";

fn report(sandbox: &Sandbox, arguments: &str) -> Value {
    sandbox.run(&format!("run --json --gdb never --timeout 200 {arguments}")).json()
}

fn rules(report: &Value) -> Vec<&str> {
    items(&report["mistakes"]).iter().map(|mistake| text(&mistake["rule"])).collect()
}

#[track_caller]
fn assert_clean(sandbox: &Sandbox, arguments: &str) {
    let report = report(sandbox, arguments);
    let seen = [&report["outcome"], &report["mistakes"], &report["notes"]];
    assert_eq!(
        seen,
        [&json!("pass"), &json!([]), &json!([])],
        "{arguments}: {:#}",
        report["findings"]
    );
}

fn with_misuse(mpi: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.build(&format!("h5pcc.{mpi}"), MISUSE, "-shlib -o misuse");
    sandbox
}

/// Builds the manual's examples as `examples`, whose arguments are a rule and `wrong` or `right`. Returns each rule with
/// the words about it.
fn build_examples(sandbox: &Sandbox, mpi: &str) -> Vec<(&'static str, &'static str)> {
    const ENDING: &str = "hid_t ids[9];
        for (int left = H5Fget_obj_ids(file, H5F_OBJ_ALL, 9, ids); left--;) H5Idec_ref(ids[left]);
        H5Pclose(fapl);
        return MPI_Finalize();";
    let code = |section: &'static str| section.split("```").nth(1).unwrap().trim_start_matches('c');
    let mut sections = include_str!("../../docs/mistakes.md").split("\n### ");
    let (mut body, mut rules) = (code(sections.next().unwrap()).to_owned(), Vec::new());
    for section in sections {
        let (rule, words) = section.split_once("\n\n").unwrap();
        let (wrong, right) = code(section).split_once("/* right */").unwrap();
        body += &format!(
            "if (!strcmp(argv[1], \"{rule}\")) {{ if (*argv[2] == 'w') {{{wrong}}} else {{{right}}} }}\n"
        );
        rules.push((rule, words));
    }
    let head = "#include <hdf5.h>\n#include <string.h>\nint main(int argc, char **argv) {\nMPI_Init(&argc, &argv);";
    sandbox.write("examples.c", format!("{head}{body}{ENDING}\n}}\n"));
    sandbox
        .output(&mut sandbox.shell(&format!("h5pcc.{mpi}"), "-shlib -g examples.c -o examples"))
        .exits(0);
    rules
}

#[test]
fn each_rule_in_the_manual_has_a_wrong_example_that_breaks_it_and_a_right_one() {
    require!("h5pcc.openmpi", "h5pcc.mpich");
    for mpi in MPIS {
        let sandbox = Sandbox::new();
        let examples = build_examples(&sandbox, mpi);
        for (rule, words) in share(mpi, examples) {
            let wrong = report(&sandbox, &format!("-- ./examples {rule} wrong"));
            assert_eq!(rules(&wrong), [rule], "{mpi}: {:#}", wrong["findings"]);
            let (mistake, is_error) = (&wrong["mistakes"][0], words.starts_with("An error"));
            assert_eq!(mistake["severity"], if is_error { "error" } else { "warning" });
            assert_eq!(wrong["outcome"], if is_error { "misuse" } else { "pass" }, "{rule}, {mpi}");
            assert_has(&mistake["source"], "examples.c:");
            assert_clean(&sandbox, &format!("-- ./examples {rule} right"));
        }
    }
}

#[test]
fn ranks_are_compared_in_each_argument_and_in_what_they_mean() {
    require!("h5pcc.openmpi", "h5pcc.mpich");
    let [create, value, pair] = ["CREATE", "VALUE", "PAIR"].map(|mark| source(MISUSE, mark));
    let cases = [
        ("member", "call-arguments", format!("datatype: rank 0 made H5Dcreate2 on /d at {create}")),
        ("sign", "call-arguments", "differ in the datatype".into()),
        ("limit", "call-arguments", format!("{create}, with [32]; rank 1")),
        ("fill", "call-arguments", "differ in the fill value".into()),
        ("target", "call-arguments", ", with /b".into()),
        ("group", "call-arguments", ", with 9 and 6".into()),
        ("threshold", "access-properties", ", with 300000 and 1".into()),
        ("text", "attribute-values", format!("H5Awrite on @padded at {value}")),
        (
            "strides",
            "overlapping-writes",
            format!("[2] of /row, with no communication in between: H5Dwrite at {pair}"),
        ),
        ("points", "overlapping-writes", "element [3] of /row".into()),
        ("late-skip", "unfinished-collective", "rank 0 called MPI_Bcast on MPI_COMM_WORLD".into()),
    ];
    for mpi in MPIS {
        let sandbox = with_misuse(mpi);
        for (way, rule, words) in share(mpi, &cases) {
            let report = report(&sandbox, &format!("-- ./misuse {way}"));
            assert_eq!(rules(&report), [*rule], "{way}");
            assert_has(&report["mistakes"][0]["summary"], words);
        }
        assert_clean(&sandbox, "-n 3 --strict -- ./misuse correct");
    }
}

#[test]
fn rare_uses_of_hdf5_are_judged_as_rightly() {
    require!("h5pcc.openmpi", "h5pcc.mpich");
    let cases = [
        ("string-kind", "ignored-failure", "H5Awrite on @note"),
        ("retry", "ignored-failure", "on rank 0,"),
        ("again-alone", "unshared-writers", "both with others and alone"),
        ("name-like-a-link", "call-arguments", "H5Gcreate2 on /part1"),
        ("linked-file", "call-arguments", "with 1.h5:/"),
        ("linked-object", "call-arguments", "with /second"),
        ("external-files", "call-arguments", "differ in the external files"),
        ("enum-values", "call-arguments", "differ in the datatype"),
        ("named-later", "compact-data", "compact dataset /late"),
    ];
    for mpi in MPIS {
        let sandbox = Sandbox::new();
        sandbox.build(&format!("h5pcc.{mpi}"), CORNER_CASES, "-shlib -o corner");
        for (way, rule, words) in share(mpi, cases) {
            let report = report(&sandbox, &format!("-- ./corner {way}"));
            assert_eq!(rules(&report), [rule], "{way}: {:#}", report["findings"]);
            assert_has(&report["mistakes"][0]["summary"], words);
        }
        assert_clean(&sandbox, "-- ./corner correct");
    }
}

#[test]
fn flags_choose_what_is_misuse_and_a_failed_verification_gets_its_cause() {
    require!("h5pcc.mpich");
    let sandbox = with_misuse("mpich");
    sandbox.run("run -- ./misuse text").exits(0).says("1 warning: attribute-values");
    let finding = sandbox.finding("--strict -- ./misuse text");
    assert_eq!(
        [&finding["signature"], &finding["blame"]],
        ["v1:misuse:attribute-values (H5Awrite)", "application"]
    );
    assert_clean(&sandbox, "--ignore call-arguments -- ./misuse fill");
    sandbox.run("run --ignore call-argumnets -- ./misuse fill").exits(2).says("call-arguments");
    sandbox
        .run("run --expect misuse --repeat 2 --verify true -- ./misuse fill")
        .exits(0)
        .says("1 error: call-arguments");

    let finding = sandbox.finding("--verify 'echo bad; false' -- ./misuse fill");
    assert_eq!(
        [&finding["outcome"], &finding["cause_kind"], &finding["last_output"]],
        ["corrupt", "mistake", "bad"]
    );
    assert_has(&finding["cause"], "differ in the fill value");
    assert!(sandbox.finding("--verify false -- ./misuse late-skip")["cause"].is_null());
    sandbox.run("fix -- ./misuse fill").exits(1).says("differ in the fill value");
}

#[test]
fn every_format_and_a_bundle_tell_a_mistake_and_github_gets_its_line() {
    require!("h5pcc.mpich");
    let sandbox = with_misuse("mpich");
    let mut command = sandbox.command("run --out run --junit junit.xml -- ./misuse target");
    command.env("GITHUB_ACTIONS", "true").env("GITHUB_WORKSPACE", fixture(""));
    let words = "the ranks differ in the target";
    let finished = sandbox
        .output(&mut command)
        .exits(1)
        .says(&format!("error: call-arguments: in misuse.h5, {words}"));
    finished.says("Give the same arguments on all ranks.").says("::error file=misuse.c,line=");
    for file in ["run/report.md", "run/report.html", "junit.xml"] {
        let page = sandbox.read(file).split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(page.contains("error: call-arguments") && page.contains(words), "{page}");
    }
    sandbox.run("bundle run -o run.tar.gz").exits(0);
    let bundled = sandbox.run("report run.tar.gz --format json").exits(0).json();
    assert_has(&bundled["mistakes"][0]["summary"], words);
}

#[test]
fn a_static_hdf5_is_said_to_be_unchecked() {
    require!("h5pcc.mpich");
    let sandbox = Sandbox::new();
    sandbox.build("h5pcc.mpich", MISUSE, "-noshlib -o misuse");
    assert_has(
        &report(&sandbox, "-- ./misuse fill")["notes"][0],
        "links HDF5 statically, so its HDF5 calls weren't checked",
    );
}

#[test]
fn a_mistake_in_the_middle_of_many_files_or_ranks_is_named_with_its_line() {
    require!("h5pcc.openmpi");
    let sandbox = with_misuse("openmpi").needing_cpu();
    for (ranks, files) in if is_heavy() { [(2, 10_000), (64, 2)] } else { [(2, 400), (5, 2)] } {
        let report = report(&sandbox, &format!("-n {ranks} -- ./misuse files {files}"));
        let [mistake] = items(&report["mistakes"]) else { panic!("{report:#}") };
        assert_eq!(
            [&mistake["source"], &mistake["count"]],
            [&json!(source(MISUSE, "FILES")), &json!(1)]
        );
        assert_has(
            &mistake["summary"],
            &format!("rank {} made H5Gcreate2 on /fieldz", ranks * 2 / 3),
        );
    }
}

#[test]
fn correct_random_scenarios_draw_nothing_and_a_planted_mistake_is_found_at_its_step() {
    require!(WORKER);
    let (sandbox, kinds) = (Sandbox::new(), random::MISTAKES.iter().cycle());
    let (mut planted, mut missed) = (0, Vec::new());
    for (seed, (rule, steps)) in sample(4, (0..110).zip(kinds)) {
        sandbox.write("correct.yaml", random::with_planted(seed, None));
        assert_clean(&sandbox, "correct.yaml");
        sandbox.write("wrong.yaml", random::with_planted(seed, Some(steps)));
        let first = &report(&sandbox, "--stall 5 wrong.yaml")["mistakes"][0];
        planted += 1;
        if first["rule"] != *rule || !first["object"].to_string().contains("planted") {
            missed.push((seed, first.clone()));
        }
    }
    println!("missed {} of {planted}", missed.len());
    assert!(missed.len() * 20 <= planted, "{missed:#?}");
}

#[test]
fn correct_programs_on_h5py_and_netcdf_draw_nothing() {
    require!(H5PY);
    let sandbox = Sandbox::new();
    assert_clean(
        &sandbox,
        &format!("--stack system:openmpi -- /usr/bin/python3 -B {} h5py", fixture("correct.py")),
    );
    let Some(flags) = netcdf_flags() else { return };
    sandbox.build("mpicc.openmpi", "correct_netcdf.c", &format!("{flags} -o netcdf"));
    assert_clean(&sandbox, "-n 3 -- ./netcdf");
}

#[test]
#[ignore = "heavy: fetches h5py, netCDF4-python, dolfinx, PETSc and h5perf"]
fn correct_programs_on_the_newest_libraries_draw_nothing() {
    require!("micromamba");
    let sandbox = Sandbox::new();
    let netcdf = conda("netcdf", "netcdf4=*=mpi_mpich* h5py=*=mpi_mpich* mpi4py");
    let dolfinx = conda("dolfinx", "fenics-dolfinx mpich");
    for (prefix, library) in
        [(&netcdf, "h5py"), (&netcdf, "netcdf"), (&dolfinx, "dolfinx"), (&dolfinx, "petsc")]
    {
        assert_clean(
            &sandbox,
            &format!(
                "-n 3 --stack {prefix} -- {prefix}/bin/python3 -B {} {library}",
                fixture("correct.py")
            ),
        );
    }
    for flags in ["", "-C -c", "-I"] {
        assert_clean(
            &sandbox,
            &format!("-n 3 --stack {netcdf} -- {netcdf}/bin/h5perf -A phdf5 {flags}"),
        );
    }
    let newest = conda("hdf5-2", "hdf5=2.*=mpi_mpich*");
    for (source, ranks) in [(MISUSE, 3), (CORNER_CASES, 2)] {
        assert_clean(
            &sandbox,
            &format!("{} -n {ranks} --stack {newest} -- correct", fixture(source)),
        );
    }
}

mod offline {
    use super::*;

    #[test]
    fn check_names_the_rules_that_a_run_would() {
        let sandbox = Sandbox::new();
        let warnings = |seed, steps| {
            sandbox.write("random.yaml", random::with_planted(seed, steps));
            sandbox.run("check random.yaml --json").exits(0).json()["warnings"].take()
        };
        for (seed, (rule, steps)) in (0..33).zip(random::MISTAKES.iter().cycle()) {
            assert_eq!(warnings(seed, None), json!([]), "seed {seed}");
            assert_eq!(warnings(seed, Some(steps))[0]["rule"], *rule, "seed {seed}");
        }
    }
}
