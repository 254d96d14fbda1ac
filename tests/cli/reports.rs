//! The formats of a report: the pages in a real browser, and JUnit in a real parser.

use std::process::Command;

use serde_json::{Value, json};

use crate::browser::Browser;
use crate::support::{Sandbox, assert_has, fixture, items, line_of, require, text};

const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored");
const NOISY: &str = r#"-n 1 --stack system:mpich -- sh -c 'printf "</pre><img src=x> ]]> \033[2J \377\n\`\`\`\n"; exit 3'"#;

/// Each case's name and results, as junitparser reads them.
fn junit(sandbox: &Sandbox, file: &str) -> Value {
    const SCRIPT: &str = "import json, sys, junitparser
cases = [case for suite in junitparser.JUnitXml.fromfile(sys.argv[1]) for case in suite]
print(json.dumps({c.name: [[type(r).__name__, r.message, r.text] for r in c.result] for c in cases}))";
    let output = Command::new("/usr/bin/python3")
        .args(["-c", SCRIPT])
        .arg(sandbox.path(file))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn a_deadlock_is_plain_on_the_first_screen() {
    require!("chromium", "h5pcc.mpich", "gdb");
    let sandbox = Sandbox::new();
    sandbox.run("run h5py-965 --repeat 2 --stack system:mpich --out skip").exits(1);
    sandbox.run(&format!("run --out noisy {NOISY}")).exits(1);
    sandbox.write("bad.html", "<img src=missing.png><script>console.error(1)</script>");
    let mut browser = Browser::start();
    let complaints = browser.open(&sandbox.path("bad.html"));
    for method in ["Network.requestWillBeSent", "Runtime.consoleAPICalled"] {
        assert!(complaints.iter().any(|event| event["method"] == method), "{complaints:?}");
    }

    let page = browser.read(&sandbox.path("skip/report.html"));
    assert!(
        page.contains("h5py-965 hung in 2 of 2 trials.") && !page.contains("Thread 1"),
        "{page}"
    );
    assert_eq!(browser.texts(".strip span"), ["H", "H"]);
    assert_eq!(browser.texts(".arcs text"), ["waits for"; 2]);
    assert_eq!(
        browser.evaluate(
            "document.querySelector('.graph').getBoundingClientRect().bottom < innerHeight"
        ),
        true
    );
    let mut parting = browser.texts(".parting code");
    parting.sort();
    assert_eq!(parting, ["H5Dwrite", "H5Fclose"]);
    assert!(browser.texts(".tree details").iter().any(|folded| folded.contains("libhdf5")));
    assert!(
        browser
            .texts(".file")
            .iter()
            .any(|file| file.contains("Thread 1") && file.contains("H5Dwrite"))
    );

    let page = browser.read(&sandbox.path("noisy/report.html"));
    assert!(page.contains("</pre><img src=x> ]]> \\u{1b}[2J \u{fffd}"), "{page}");
}

#[test]
fn junit_has_a_case_for_each_trial_scenario_and_cell() {
    require!("h5pcc.mpich", "/usr/lib/python3/dist-packages/junitparser");
    let sandbox = Sandbox::new();
    sandbox.run(&format!("run --junit ci/run.xml --out run {NOISY}")).exits(1);
    let cases = junit(&sandbox, "ci/run.xml");
    assert_eq!(cases["trial 1"][0][0], "Failure");
    assert_has(&cases["trial 1"][0][2], "</pre><img src=x> ]]> \\u{1b}[2J \u{fffd}");
    assert_eq!(
        sandbox.run("report run --format junit").exits(0).stdout,
        sandbox.read("ci/run.xml")
    );
    for format in ["md", "html", "json"] {
        let again = sandbox.run(&format!("report run --format {format}")).exits(0).stdout;
        assert_eq!(again, sandbox.read(&format!("run/report.{format}")));
    }

    sandbox.write("wrong.yaml", "steps: [barrier]\nexpect: hang");
    sandbox.write("right.yaml", "steps: [barrier]");
    sandbox.run("test wrong.yaml right.yaml --stack system:mpich --junit ci/run.xml").exits(1);
    let cases = junit(&sandbox, "ci/run.xml");
    assert_eq!((&cases["wrong"][0][0], &cases["right"]), (&json!("Failure"), &json!([])));

    let exits = "--repeat 1 --stack system:mpich -n 1 --set code=0 --set code=1 --set code=127";
    let mpi = sandbox.stand_in();
    sandbox.run(&format!("matrix {exits} --junit m.xml -- {mpi} sh -c 'exit {{code}}'")).exits(1);
    let cases = junit(&sandbox, "m.xml");
    let kinds: Vec<_> = cases.as_object().unwrap().values().map(|results| &results[0][0]).collect();
    assert_eq!(kinds, [&Value::Null, &json!("Failure"), &json!("Error")]);

    sandbox.run("run --junit none.xml -- ./absent").exits(125);
    assert_has(&junit(&sandbox, "none.xml")["outcome"][0][2], "not a program that can be run");
    sandbox
        .run("run right.yaml --junit right.yaml")
        .exits(2)
        .says("it is there, and is not h5repro's");
}

#[test]
fn a_stripped_frame_can_be_resolved_elsewhere_or_by_the_users_debuginfod() {
    require!("mpicc.mpich", "gdb", "addr2line", "objcopy");
    let sandbox = Sandbox::new();
    // At a fixed address, so that an offset in the file would be the wrong answer.
    sandbox.build("mpicc.mpich", "telltale.c", "-no-pie -Wl,--build-id=0xfeedface12345678 -o full");
    let debuginfo = "server/buildid/feedface12345678/debuginfo";
    sandbox.write(debuginfo, std::fs::read(sandbox.path("full")).unwrap());
    sandbox.output(&mut sandbox.program("objcopy".as_ref(), "--strip-all full app")).exits(0);
    let line = line_of("telltale.c", "waits");

    let own_frame = |flags: &str| {
        let mut run = sandbox.command(&format!("run -n 1 --json {flags} -- ./app"));
        run.env("DEBUGINFOD_URLS", format!("file://{}", sandbox.path("server").display()));
        let report = sandbox
            .output(run.env("DEBUGINFOD_CACHE_PATH", sandbox.path("fetched")))
            .exits(1)
            .json();
        let frames = items(&report["findings"][0]["groups"][0]["frames"]);
        assert!(
            frames.iter().all(|frame| ["module", "build_id", "offset"]
                .iter()
                .all(|key| frame[key].is_string())),
            "{frames:#?}"
        );
        frames.iter().find(|frame| frame["build_id"] == "feedface12345678").unwrap().clone()
    };
    for flags in ["--gdb never", "--gdb first"] {
        let frame = own_frame(flags);
        assert_eq!([&frame["function"], &frame["line"]], [&Value::Null; 2]);
        let mut resolve = sandbox
            .program("addr2line".as_ref(), &format!("-f -e full {}", text(&frame["offset"])));
        sandbox.output(&mut resolve).exits(0).says("wait_for_nothing").says(&line);
    }
    assert_has(&own_frame("--debuginfod")["line"], &line);
    let mut without = sandbox.command(&format!("run --debuginfod {}", fixture("telltale.c")));
    sandbox.output(without.env_remove("DEBUGINFOD_URLS")).exits(2).says("needs your server's URL");
}

mod offline {
    use super::*;

    #[test]
    fn every_command_has_its_picture_and_needs_no_mpi_for_it() {
        require!("chromium");
        let sandbox = Sandbox::new();
        let pictures = [
            ("run", ".card"),
            ("test", ".rows tr"),
            ("matrix", ".grid td[class]"),
            ("bisect", ".line .edge"),
            ("fix", ".rows tr"),
            ("reduce", ".rows tr"),
            ("explore", ".card"),
        ];
        for (command, _) in pictures {
            sandbox.write(
                &format!("{command}/report.json"),
                std::fs::read(format!("{STORED}/schema-1/{command}.json")).unwrap(),
            );
            sandbox
                .output(
                    sandbox.command(&format!("report {command} -o {command}.html")).env("PATH", ""),
                )
                .exits(0);
        }
        sandbox.run("report fix --format junit").exits(2).says("JUnit is for run, test and matrix");
        sandbox.run("report fix -o run.html").exits(0);
        sandbox.run("report run -o run.html").exits(0);
        sandbox.write("mine.md", "mine");
        sandbox.run("report run -o mine.md").exits(2).says("--force replaces it");
        sandbox.run("report tmp").exits(2).says("tmp is no run directory");

        let mut browser = Browser::start();
        for (command, parts) in pictures {
            let page = browser.read(&sandbox.path(&format!("{command}.html")));
            assert!(page.starts_with(&format!("h5repro {command}")), "{page}");
            assert!(browser.texts(parts).len() >= 2, "{command}");
        }
    }
}
