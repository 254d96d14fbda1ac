//! `triage`, from a subject to its answer.

use std::path::Path;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::browser::Browser;
use crate::support::*;

fn claim<'a>(report: &'a Value, question: &str) -> &'a Value {
    items(&report["claims"])
        .iter()
        .find(|claim| claim["question"] == question)
        .unwrap_or_else(|| panic!("{report:#}"))
}

/// Each link on the page leads to a file.
fn assert_page_says(sandbox: &Sandbox, words: &[&str]) {
    let mut browser = Browser::start();
    let page = browser.read(&sandbox.path("out/report.html"));
    assert!(words.iter().all(|it| page.contains(it)), "{page}");
    let links = browser.evaluate("[...document.links].map(link => link.pathname)");
    assert!(
        !items(&links).is_empty()
            && items(&links).iter().all(|link| Path::new(text(link)).is_file()),
        "{links}"
    );
}

#[test]
fn a_programs_own_mistake_ends_it_early_with_the_line_and_the_correction() {
    require!("h5pcc.openmpi", "chromium");
    let sandbox = Sandbox::new();
    sandbox.build("h5pcc.openmpi", "checkpoints.c", "-shlib -o app");
    sandbox
        .run("run -n 3 --gdb never -- ./app 30 20")
        .exits(1)
        .says("Next: h5repro triage -n 3 -- ./app 30 20");
    let report = sandbox.run("triage --json --out out -n 3 -- ./app 30 20").exits(1).json();
    assert_eq!(
        [&report["outcome"], &report["blame"], &report["bundle"]],
        [&json!("hang"), &json!("application"), &Value::Null]
    );
    assert_eq!(report["source"], source("checkpoints.c", "WRITE"));
    assert_has(&claim(&report, "remedy")["answer"], "Make the call on all");
    assert_page_says(&sandbox, &["by its own mistake at checkpoints.c:", "observed", "inferred"]);
    sandbox.run("report out").exits(0).says("Whose fault (inferred):");
}

#[test]
fn a_subject_that_passes_is_perturbed() {
    require!("h5pcc.mpich");
    let sandbox = Sandbox::new();
    let report =
        sandbox.run("triage sec2-serial --stack system:mpich --json --budget 1h").exits(0).json();
    assert_has(&claim(&report, "what")["answer"], "passed in 20 of 20 trials, with random delays");
}

#[test]
fn an_interrupt_leaves_a_page_and_a_bundle_of_what_was_learnt() {
    require!("h5pcc.openmpi", "chromium");
    let sandbox = Sandbox::new();
    let child = sandbox.command("triage ompi-10546 --json --budget 1h --out out").spawn().unwrap();
    eventually("it reduces", || sandbox.path("out/runs/reduce/runs/original/report.json").exists());
    signal_group(&child, Signal::SIGINT);
    let report = sandbox.finish(child).exits(130).json();
    assert_eq!(
        [&report["state"], &report["outcome"], &report["blame"]],
        [&json!("interrupted"), &json!("corrupt"), &Value::Null]
    );
    assert!(items(&report["skipped"]).contains(&json!("fix: interrupted")), "{report:#}");
    assert!(Path::new(text(&report["bundle"])).is_file());
    assert_page_says(&sandbox, &["That is not established.", "It was cut short"]);
}

#[test]
#[ignore = "takes minutes"]
fn a_fault_in_open_mpi_gets_its_variable_and_its_form() {
    require!("h5pcc.openmpi", "h5pcc.mpich", "chromium");
    let sandbox = Sandbox::new().alone();
    sandbox.run("export ompi-10546 -o app.c").exits(0);
    let report = sandbox.run("triage app.c -n 3 --json --out out --budget 220").exits(1).json();
    assert_eq!([&report["blame"], &report["culprit"]], ["library", "Open MPI"]);
    assert_has(&report["fixes"][0]["label"], "OMPI_MCA_");
    assert_page_says(&sandbox, &["by a fault in Open MPI", "the form of Open MPI"]);
}
