//! `bundle`, and a bundle as a subject.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use serde_json::json;

use crate::support::{Sandbox, assert_has, fixture, items, require};

const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored");

/// Unpacks with the system's tar, and returns each file's content by its path in the one folder.
pub fn unpack(sandbox: &Sandbox, archive: &str, to: &str) -> BTreeMap<String, String> {
    fs::create_dir_all(sandbox.path(to)).unwrap();
    let mut tar = Command::new("tar");
    tar.args(["--strip-components=1", "-xzf"])
        .arg(sandbox.path(archive))
        .current_dir(sandbox.path(to));
    assert!(tar.status().unwrap().success());
    let files = walkdir::WalkDir::new(sandbox.path(to))
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file());
    let names =
        files.map(|file| file.path().strip_prefix(sandbox.path(to)).unwrap().display().to_string());
    names.map(|name| (name.clone(), sandbox.read(&format!("{to}/{name}")))).collect()
}

#[test]
fn split_metas_bundle_tells_all_and_hangs_by_its_own_script() {
    require!("h5pcc.openmpi", "h5pcc.mpich", "gdb", "shellcheck");
    let sandbox = Sandbox::new().without_shortcuts();
    sandbox.run("run split-meta --repeat 4 --stack system:openmpi --out run").exits(1);
    sandbox.run("bundle run").exits(0).says("rank-*.gdb.txt").says("Nothing was posted");
    let files = unpack(&sandbox, "split-meta-bundle.tar.gz", "else where");
    for kind in ["gdb.txt", "calls.txt", "log"] {
        assert!(
            files.keys().any(|name| name.ends_with(&format!("rank-3.{kind}"))),
            "{:?}",
            files.keys()
        );
    }
    let issue = &files["ISSUE.md"];
    assert!(issue.lines().count() < 120 && !issue.contains("not recorded"), "{issue}");
    for words in [
        "## Describe the bug",
        "## Expected behavior",
        "## Additional context",
        "- HDF5 version: 1.",
        "- OS and version: ",
        "- Compiler and version: HDF5 was built with",
        "- Build system and generator: ",
        "- Configure options: Parallel HDF5: ",
        "- MPI library and version: Open MPI ",
        "**Cause (inferred):** H5Fopen failed on some ranks",
        "in PMPI_File_sync\n",
        "in PMPI_File_close\n",
    ] {
        assert!(issue.contains(words), "no `{words}` in:\n{issue}");
    }
    sandbox.run("bundle run --for mpich").exits(2).says("is of a run on Open MPI");
    sandbox.run("bundle run --for openmpi").exits(2).says("--force replaces it");
    sandbox.run("bundle run --for OpenMPI -o ompi.tgz").exits(0);
    let issue = &unpack(&sandbox, "ompi.tgz", "ompi")["ISSUE.md"];
    assert!(issue.contains("MCA io: ompio") && issue.contains("int main("), "{issue}");

    let script = |variables: &[(&str, &str)]| {
        let mut script = sandbox.program(&sandbox.path("else where/reproduce.sh"), "");
        sandbox.output(script.env("PATH", "/usr/bin:/bin").envs(variables.iter().copied()))
    };
    script(&[("LIMIT", "5")]).exits(1).says("hung: it had not ended after 5 s");
    script(&[("MPIEXEC", "mpiexec.mpich")]).exits(125).says("doesn't start 4 ranks of one job");
    sandbox
        .output(&mut sandbox.program("shellcheck".as_ref(), "'else where/reproduce.sh'"))
        .exits(0);

    let again = sandbox.run("run split-meta-bundle.tar.gz --gdb never --json").exits(1).json();
    assert_eq!((&again["bundle"]["matches"], &again["repeat"]), (&json!(true), &json!(4)));
    let mended = "run 'else where' --repeat 1 --set fill.driver=mpio --set allocate.driver=sec2 --stack system:mpich";
    sandbox.run(mended).exits(0).says("The signature does not match the bundle's");
}

#[test]
fn a_c_files_bundle_has_its_values_data_and_source_only_on_request() {
    require!("h5pcc.mpich", "gdb");
    let sandbox = Sandbox::new();
    let home = sandbox.path("nfs/people/zq7");
    sandbox.write("nfs/people/zq7/quillfeather-case.c", fs::read(fixture("telltale.c")).unwrap());
    let mut run = sandbox.command(
        "run quillfeather-case.c --stack system:mpich --out run --locals --env HDF5_S3_SECRET=planted-two \
         --env CASE=planted-three --env MPIR_CVAR_NOLOCAL=0 -- --password planted-four",
    );
    run.current_dir(&home)
        .env("HOME", &home)
        .env("USER", "quillfeather")
        .env("DEPLOY_TOKEN", "planted-one");
    sandbox.output(run.env("FI_LOG_LEVEL", "warn").env("UNUSED_TOKEN", "planted-five")).exits(1);
    let kept = sandbox.read("nfs/people/zq7/run/trials/1/rank-0.gdb.txt");
    assert!(kept.contains("account=73310042") && kept.contains("balance = 73310043"), "{kept}");
    assert!(!sandbox.read("nfs/people/zq7/run/private.json").contains("planted-five"));

    // None of those variables is set any more, and the user is another.
    let bundle = |name: &str, flags: &str| {
        let receipt =
            sandbox.run(&format!("bundle nfs/people/zq7/run -o {name}.tar.gz {flags}")).exits(0);
        (receipt, unpack(&sandbox, &format!("{name}.tar.gz"), name))
    };
    let (receipt, files) = bundle("plain", "--for mpich --include output");
    receipt.says("the variable CASE (--variable CASE)").says("--include source");
    let all = format!("{files:?}");
    for private in ["planted", "quillfeather", "zq7", "7331004", "long balance", "result.dat\":"] {
        assert!(
            !all.contains(private),
            "{private} is in {:?}",
            files.iter().find(|(_, text)| text.contains(private))
        );
    }
    let log = &files["trials/1/rank-0.log"];
    assert!(
        log.contains(" in .../data, and lives in ...\n") && log.starts_with("user works on "),
        "{log}"
    );
    assert!(log.contains(" on host1 ") || log.contains(" on localhost "), "{log}");
    assert!(log.ends_with("\\u{1b}[2J \u{fffd}\n"), "{log}");
    assert!(
        files["trials/1/rank-0.gdb.txt"].contains("wait_for_nothing (...) at .../user-case.c:9")
    );
    for public in
        ["FI_LOG_LEVEL=warn", "MPIR_CVAR_NOLOCAL=0", "HDF5: not recorded", "HYDRA build details"]
    {
        assert!(files["ISSUE.md"].contains(public), "{}", files["ISSUE.md"]);
    }
    sandbox.run("run plain.tar.gz").exits(2).says("the bundle has no program to run");

    let (_, files) = bundle(
        "full",
        "--include values --include data --include source --include arguments --variable CASE",
    );
    assert!(
        files["trials/1/rank-0.gdb.txt"].contains("account=73310042")
            && files.contains_key("trials/1/data/result.dat")
    );
    assert_eq!(format!("{files:?}").replace("planted-three", "").find("planted"), None);
    sandbox
        .run("bundle nfs/people/zq7/run --variable HDF5_S3_SECRET")
        .exits(2)
        .says("it looks like a secret");

    sandbox
        .run("run full.tar.gz --out no")
        .exits(2)
        .says("static void wait_for_nothing")
        .says("CASE=planted-three")
        .says("add --trust c");
    assert!(!sandbox.path("no").exists());
    let report = sandbox
        .run("run full.tar.gz --trust c --gdb never --stack system:mpich --json")
        .exits(1)
        .json();
    assert_eq!((&report["bundle"]["matches"], &report["env"]), (&json!(true), &json!([])));
}

#[test]
fn a_bundles_scenario_is_the_one_that_was_run_and_its_variables_wait_for_leave() {
    require!("h5pcc.mpich");
    let sandbox = Sandbox::new();
    sandbox.write("s.yaml", "params: { n: 1 }\nenv: { MINE: private }\nsteps: [create_file, { for: i, count: n, do: [flush] }, close_file]");
    let flags =
        "-n 1 --set n=3 --fault H5Fflush@nth=3 --env HDF5_X='a $(b) \"c' --stack system:mpich";
    sandbox.run(&format!("run s.yaml {flags} --out run")).exits(1);
    for search in ["fix", "bisect"] {
        sandbox.write(
            &format!("{search}/report.json"),
            fs::read(format!("{STORED}/schema-1/{search}.json")).unwrap(),
        );
    }
    sandbox.write("fix/fix-1.yaml", "env: { MINE: private }");
    sandbox.run("bundle fix").exits(2).says("a bundle is of one run");
    sandbox.run("bundle run -o b.tgz --add fix --add bisect").exits(0);
    let files = unpack(&sandbox, "b.tgz", "b");
    assert!(!format!("{files:?}").contains("private"), "{files:#?}");
    assert!(
        files.contains_key("added/fix/fix-1.yaml")
            && files.contains_key("added/bisect/report.html")
    );
    assert!(
        files["ISSUE.md"].contains("is fixed by: ")
            && files["ISSUE.md"].contains("changes from hang to pass")
    );
    sandbox
        .output(&mut sandbox.program(&sandbox.path("b/reproduce.sh"), ""))
        .exits(1)
        .says("Here: HDF5")
        .says("H5Fflush failed");

    for (trust, env) in [("", json!([])), ("--trust variables", json!([["HDF5_X", "a $(b) \"c"]]))]
    {
        let finished = sandbox
            .run(&format!("run b.tgz --stack system:mpich --json {trust}"))
            .exits(1)
            .says("It brings these variables");
        let report = finished.json();
        assert_eq!(
            [&report["env"], &report["ranks"], &report["bundle"]["matches"]],
            [&env, &json!(1), &json!(true)]
        );
    }
    sandbox.run("check b.tgz").exits(0).says("variables are not set");
}

mod offline {
    use super::*;

    #[test]
    fn a_bundle_fits_githubs_limits_and_says_what_it_cut() {
        let sandbox = Sandbox::new();
        let mut report: serde_json::Value =
            serde_json::from_slice(&fs::read(format!("{STORED}/schema-1/run.json")).unwrap())
                .unwrap();
        report["subject"]["file"] = json!(null);
        report["findings"][0]["cause"] = "long words ".repeat(10_000).into();
        let trial = report["findings"][0]["directory"].as_str().unwrap().to_owned();
        sandbox.write("run/report.json", report.to_string());
        sandbox.write(
            &format!("run/{trial}/rank-0.log"),
            format!("first\n{}last\n", "line\n".repeat(100_000)),
        );
        sandbox.write(&format!("run/{trial}/data/big.h5"), "");
        fs::File::create(sandbox.path(&format!("run/{trial}/data/big.h5")))
            .unwrap()
            .set_len(1 << 30)
            .unwrap();

        let receipt = sandbox
            .run("bundle run --include data --include output -o b.tgz --json")
            .exits(0)
            .json();
        let [logs, data, issue] = items(&receipt["cut"]) else { panic!("{receipt:#}") };
        assert_has(logs, "the middle of 1 file");
        assert_has(data, "the data files");
        assert_has(issue, "the ends of long texts");
        let files = unpack(&sandbox, "b.tgz", "b");
        let log = &files[&format!("{trial}/rank-0.log")];
        assert!(log.starts_with("first\n") && log.ends_with("last\n") && log.contains("is cut]"));
        assert!(
            files["ISSUE.md"].chars().count() <= 65_536
                && files["ISSUE.md"].contains("Cut from the bundle")
        );
    }

    #[test]
    fn a_stored_bundle_opens_and_a_damaged_or_newer_one_is_refused() {
        let sandbox = Sandbox::new();
        let stored = fs::read(format!("{STORED}/format-1.tar.gz")).unwrap();
        sandbox.write("b", &stored);
        sandbox
            .output(sandbox.command("report b").env("PATH", ""))
            .exits(0)
            .says("split-meta hung");
        sandbox.run("report b --format html").exits(0).says("Thread 1");
        sandbox.run("export b").exits(0).says("H5Pset_fapl_split");

        sandbox.write("cut.tar.gz", &stored[..stored.len() - 3]);
        sandbox.write("text.tar.gz", "steps: [barrier]");
        unpack(&sandbox, "b", "newer");
        sandbox.write("newer/bundle.json", r#"{ "format": 2, "h5repro": "9.0.0" }"#);
        unpack(&sandbox, "b", "linked");
        std::os::unix::fs::symlink("../b", sandbox.path("linked/extra")).unwrap();
        for folder in ["newer", "linked"] {
            sandbox
                .output(
                    &mut sandbox.program("tar".as_ref(), &format!("-czf {folder}.tgz {folder}")),
                )
                .exits(0);
        }
        for (bundle, words) in [
            ("cut.tar.gz", "it is damaged"),
            ("text.tar.gz", "no .tar.gz"),
            ("absent.tar.gz", "No such file"),
            ("newer.tgz", "it has format 2, from h5repro 9.0.0"),
            ("linked.tgz", "linked/extra is a link"),
        ] {
            for verb in ["report", "run"] {
                sandbox.run(&format!("{verb} {bundle}")).exits(2).says(bundle).says(words);
            }
        }
    }
}
