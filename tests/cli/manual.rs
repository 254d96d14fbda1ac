//! The commands in the README, the walk-through and the recipes run as they are typed.

use std::process::Command;

use crate::support::*;

const README: &str = include_str!("../../README.md");
const RECIPES: &str = include_str!("../../docs/recipes.md");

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
    let is_verdict =
        ["h5repro run ", "h5repro triage ", "reproduce.sh"].iter().any(|it| command.contains(it));
    let statuses: &[i32] = if is_verdict { &[0, 1] } else { &[0] };
    // `watch` exits as the launcher does.
    let is_watched =
        command.contains("h5repro watch") && finished.stderr.contains("hang (deadlock)");
    assert!(
        is_watched || finished.code.is_some_and(|it| statuses.contains(&it)),
        "{command}: {finished:#?}"
    );
    let printed = finished.stdout + &finished.stderr;
    let words = shown.iter().flat_map(|line| line.split(|c: char| !c.is_alphabetic()));
    for word in words.filter(|word| word.len() > 5) {
        assert!(printed.contains(word), "{command} didn't print `{word}`:\n{printed}");
    }
}

/// A shell in which `python3` is Debian's, and Open MPI's launcher takes any user and any number of cores.
fn shell(sandbox: &Sandbox, line: &str) -> Command {
    let mut shell = sandbox.shell("sh", "-c");
    shell.arg(format!("PATH=/usr/bin:$PATH\n{line}")).envs([
        ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
        ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
        ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ]);
    shell
}

fn run(sandbox: &Sandbox, shell: &mut Command) -> Finished {
    sandbox.finish_watched(shell.spawn().unwrap())
}

fn python_block(page: &str) -> &str {
    page.split("```python\n").nth(1).unwrap().split("```").next().unwrap()
}

#[test]
#[ignore = "takes minutes"]
fn the_walk_through_runs_as_typed() {
    require!("h5pcc.openmpi", "h5pcc.mpich", "gdb");
    let sandbox = Sandbox::new().alone();
    for (command, shown) in commands(include_str!("../../docs/triage.md")) {
        assert_went_as_shown(command, &shown, sandbox.output(&mut shell(&sandbox, command)));
    }
}

#[test]
fn the_readme_runs_as_typed() {
    require!("h5pcc.openmpi", H5PY);
    let sandbox = Sandbox::new();
    sandbox.write("sim.py", python_block(README));
    // The scripts in `ci/` build the program and run these tests.
    for (command, shown) in commands(README).into_iter().filter(|it| !it.0.starts_with("ci/")) {
        assert_went_as_shown(command, &shown, run(&sandbox, &mut shell(&sandbox, command)));
    }
}

/// A sandbox with the files that the recipes name. Each of the programs hangs.
fn with_the_readers_files() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("sim.py", python_block(README));
    for (name, own) in [("checkpoint.f90", "lone_flush.f90"), ("test_io.py", "watched_suite.py")] {
        sandbox.write(name, std::fs::read(fixture(own)).unwrap());
    }
    sandbox.write("build/CTestTestfile.cmake", "add_test(io mpiexec -n 2 ../app)");
    sandbox
}

#[test]
fn the_recipes_run_as_typed() {
    require!("h5pfc", H5PY, "ctest", "pytest");
    let Some(netcdf) = netcdf_flags() else { return };
    let sandbox = with_the_readers_files();
    sandbox.build("mpicc.openmpi", "skipped_write_netcdf.c", &format!("{netcdf} -o climate"));
    for (command, _) in commands(RECIPES).into_iter().filter(|it| !it.0.contains("apptainer")) {
        let finished = run(&sandbox, &mut shell(&sandbox, command));
        match command.contains("h5repro") {
            // ctest keeps its tests' output.
            true if command.contains("ctest") => {
                assert!(sandbox.read("h5repro.xml").contains("type=\"hang\""))
            }
            true => _ = finished.says("hang (deadlock)"),
            false => _ = finished.exits(0),
        }
    }

    let correction = textwrap::indent(python_block(RECIPES), &" ".repeat(12));
    sandbox.write(
        "sim.py",
        format!("{}        if len(mine) == 0:\n{correction}", python_block(README)),
    );
    run(&sandbox, &mut shell(&sandbox, commands(RECIPES)[0].0)).exits(0);
}

#[test]
#[ignore = "installs Apptainer"]
fn the_recipe_for_containers_runs_as_typed() {
    require!("h5pfc", "micromamba");
    let sandbox = with_the_readers_files();
    let apptainer = sandbox.container_image("image.sif");
    run(&sandbox, &mut shell(&sandbox, "h5pfc -shlib -g checkpoint.f90 -o app")).exits(0);
    let (command, _) = commands(RECIPES).into_iter().find(|it| it.0.contains("apptainer")).unwrap();
    std::os::unix::fs::symlink(apptainer, sandbox.path("apptainer")).unwrap();
    let mut shell = shell(&sandbox, &format!("PATH=$PATH:$PWD; {command}"));
    shell.env("APPTAINER_BIND", "/usr,/etc/alternatives,/etc/openmpi").env("APPTAINER_USERNS", "1");
    run(&sandbox, &mut shell).says("hang (deadlock)").says("checkpoint.f90:");
}

mod offline {
    use std::path::Path;

    use regex::Regex;

    use super::*;

    /// The name by which a link finds a heading.
    fn anchor(heading: &str) -> String {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
    }

    #[test]
    fn every_link_leads_to_a_file_and_a_heading() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        let read = |page: &Path| std::fs::read_to_string(page).unwrap();
        let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
        let mut pages = entries(&root.join("docs"));
        pages.retain(|page| page.extension().is_some_and(|it| it == "md"));
        for page in pages.into_iter().chain(["README.md", "CHANGELOG.md"].map(|it| root.join(it))) {
            for found in link.captures_iter(&read(&page)) {
                let file =
                    if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
                let has = |wanted: &str| {
                    read(&file).lines().any(|it| it.starts_with('#') && anchor(it) == wanted)
                };
                let is_there = file.exists() && found.get(2).is_none_or(|it| has(it.as_str()));
                assert!(is_there, "{}: {}", page.display(), &found[0]);
            }
        }
    }
}
