//! The commands in the README and the walk-through run as they are typed.

use crate::nodes::Cluster;
use crate::support::*;

/// Each command on a page, with the lines that it is shown to print.
fn commands(page: &str) -> Vec<(&str, Vec<&str>)> {
    let mut commands = Vec::new();
    for block in page.split("```").skip(1).step_by(2) {
        let (language, lines) = block.split_once('\n').unwrap();
        for line in lines.lines() {
            match (language, line.strip_prefix("$ ")) {
                ("sh", _) => commands.push((line, Vec::new())),
                ("console", Some(command)) => commands.push((command, Vec::new())),
                ("console", None) => commands.last_mut().unwrap().1.push(line),
                _ => {}
            }
        }
    }
    commands
}

/// A run that shows a failure exits with 1. Figures and ranks differ from run to run, so of what is
/// shown, only the words must be there.
fn assert_went_as_shown(command: &str, shown: &[&str], finished: Finished) {
    let may_fail = [
        "h5repro run ",
        "h5repro attach ",
        "h5repro triage ",
        "h5repro watch ",
        "h5repro matrix ",
        "h5repro test ",
        "reproduce.sh",
    ];
    let is_verdict = finished.code == Some(1) && may_fail.iter().any(|verb| command.contains(verb));
    assert!(finished.code == Some(0) || is_verdict, "{command}: {finished:#?}");
    let printed = finished.stdout + &finished.stderr;
    let words = shown.iter().flat_map(|line| line.split(|c: char| !c.is_alphabetic()));
    for word in words.filter(|word| word.len() > 5) {
        assert!(printed.contains(word), "{command} didn't print `{word}`:\n{printed}");
    }
}

#[test]
#[ignore = "takes minutes"]
fn the_walk_through_runs_as_typed() {
    require!("h5pcc.openmpi", "h5pcc.mpich", "gdb");
    let sandbox = Sandbox::new();
    for (command, shown) in commands(include_str!("../../docs/walk-through.md")) {
        assert_went_as_shown(
            command,
            &shown,
            sandbox.output(sandbox.shell("sh", "-c").arg(command)),
        );
    }
}

#[test]
#[ignore = "takes minutes, and fetches stacks"]
fn the_readme_runs_as_typed() {
    require!("h5pcc.openmpi", "h5pcc.mpich", "micromamba");
    let sandbox = Sandbox::new();
    let Some(cluster) = Cluster::start(&sandbox) else { return };
    // The reader's own program, and a job of it that is hung already.
    sandbox.run("export h5py-965 -o app.c").exits(0);
    sandbox.output(&mut sandbox.shell("h5pcc.openmpi", "-shlib -g app.c -o app")).exits(0);
    sandbox.write("target/release/.keep", "");
    std::os::unix::fs::symlink(H5REPRO, sandbox.path("target/release/h5repro")).unwrap();

    for (command, shown) in commands(include_str!("../../README.md")) {
        let finished = if command.starts_with("ci/") {
            // They build the program and run these tests.
            continue;
        } else if command.contains("--slurm-job") {
            std::fs::remove_file(sandbox.path("data.h5")).unwrap();
            let mut job = cluster.command("head", "srun -N2 -n2 --mpi=pmix ./app").spawn().unwrap();
            eventually("the job is under way", || sandbox.path("data.h5").exists());
            let typed = command.split(" #").next().unwrap();
            let finished = sandbox.wait(cluster.command("head", typed).spawn().unwrap());
            cluster.ask("head", "scancel 4711");
            job.wait().unwrap();
            cluster.assert_nothing_left(&["n1", "n2"]);
            finished
        } else if command.contains("--hosts") {
            cluster.run(command.split(" #").next().unwrap())
        } else {
            sandbox.wait(sandbox.shell("sh", "-c").arg(command).spawn().unwrap())
        };
        assert_went_as_shown(command, &shown, finished);
    }
}
