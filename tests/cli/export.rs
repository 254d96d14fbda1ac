//! Exported C, in a user's hands.

use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{MPIS, Sandbox, eventually, items, require, text};

/// One of the commands at the top of an exported file, for a shell.
fn line(sandbox: &Sandbox, file: &str, label: &str) -> Command {
    let source = sandbox.read(file);
    let line = source.lines().take(2).find_map(|line| Some(line.split_once(label)?.1)).unwrap();
    let mut shell = sandbox.program("sh".as_ref(), "-c");
    shell.arg(format!("exec {line}"));
    shell
}

/// What gdb shows of each rank of a job that h5repro didn't start.
fn stacks(sandbox: &Sandbox, program: &str) -> Vec<String> {
    let ranks =
        sandbox.processes().into_iter().filter(|p| p.stat().is_ok_and(|stat| stat.comm == program));
    let stack = |pid: i32| {
        let gdb = Command::new("gdb")
            .args(["-nx", "-batch", "-ex", "bt", "-p", &pid.to_string()])
            .output();
        String::from_utf8_lossy(&gdb.unwrap().stdout).into_owned()
    };
    ranks.map(|process| stack(process.pid)).collect()
}

#[test]
fn split_meta_built_and_launched_by_its_own_lines_hangs_in_the_same_calls() {
    require!("h5pcc.openmpi", "gdb");
    let sandbox = Sandbox::new();
    sandbox.run("export split-meta --stack system:openmpi -o split-meta.c").exits(0);
    sandbox.output(&mut line(&sandbox, "split-meta.c", "Build:")).exits(0);

    // A launch that misses the race ends with an error, and is repeated.
    let launch = || {
        line(&sandbox, "split-meta.c", "Run:")
            .env("OMPI_MCA_plm_rsh_agent", "/bin/false")
            .spawn()
            .unwrap()
    };
    let mut launcher = launch();
    eventually("all four ranks are stuck", || {
        if launcher.try_wait().unwrap().is_some() {
            launcher = launch();
        }
        let stacks = stacks(&sandbox, "split-meta");
        let count = |call| {
            stacks
                .iter()
                .filter(|stack| stack.contains(" H5Fopen ") && stack.contains(call))
                .count()
        };
        let (closing, syncing) = (count("MPI_File_close "), count("MPI_File_sync "));
        closing > 0 && syncing > 0 && closing + syncing == 4
    });
    kill(Pid::from_raw(launcher.id() as i32), Signal::SIGTERM).unwrap();
    launcher.wait().unwrap();
    eventually("the ranks are gone", || sandbox.processes().is_empty());
}

#[test]
fn text_in_a_scenario_stays_text() {
    require!("h5pcc.openmpi", "h5pcc.mpich", "h5ls");
    let sandbox = Sandbox::new();
    let odd = r#"*/ "); exit(3); /* ??/ %n %s \ é $(touch pwned) `touch pwned`"#;
    let name = odd.replace('/', "|");
    sandbox.write(
        "s.yaml",
        format!(
            "name: '-{odd}'
description: \"*/\\n#error broken \\\\\\n/ \\u202e ??/\\n\"
source: '{odd}'
ranks: 1
params: {{ int: 1, EOF: 2, MPI_COMM_WORLD: 3 }}
communicators: {{ return: 0 }}
env: {{ ODD: '{odd}' }}
file: {{ name: '{name}', hints: {{ '\"); abort(); //': '{odd}' }} }}
steps:
  - create_file: {{ communicator: return }}
  - let: {{ path: int, errno: EOF, hid_t: MPI_COMM_WORLD, param_int: 4 }}
  - for: file
    count: errno
    do:
      - create_dataset: {{ path: '{odd}{{file + path}}', type: i8, shape: [hid_t + param_int] }}
      - write
      - create_attribute: {{ name: '{odd}', dataset: '{odd}{{file + path}}', type: str }}
      - write_attribute"
        ),
    );
    for mpi in MPIS {
        let source = sandbox.run(&format!("export s.yaml --stack system:{mpi}")).exits(0).stdout;
        sandbox.write("exit-3.c", &source);
        let file = shlex::split(source.lines().next().unwrap())
            .unwrap()
            .into_iter()
            .find(|word| word.ends_with(".c"))
            .unwrap();
        sandbox.write(&file, &source);
        sandbox
            .output(&mut sandbox.program(
                format!("h5pcc.{mpi}").as_ref(),
                "-shlib -std=c99 -Wall -Wextra -Werror -c exit-3.c",
            ))
            .exits(0);
        sandbox.output(&mut line(&sandbox, &file, "Build:")).exits(0);
        let mut run = line(&sandbox, &file, "Run:");
        sandbox
            .output(run.env("OMPI_MCA_plm_rsh_agent", "/bin/false"))
            .exits(0)
            .says("read back 16 elements; 0 blocks");
        let listing =
            Command::new("h5ls").arg("-r").arg(sandbox.path(&name)).output().unwrap().stdout;
        assert!(String::from_utf8_lossy(&listing).contains(r"%n\ %s"));
    }
    assert!(!sandbox.path("pwned").exists());
    let report = sandbox.run("run s.yaml --json").exits(0).json();
    assert_eq!(report["trials"][0]["verified_elements"], 16);
}

#[test]
fn h5repro_understands_what_an_exported_file_says() {
    require!("h5pcc");
    let sandbox = Sandbox::new();
    for (name, outcome) in
        [("h5py-1159-crossed", "corrupt"), ("pynwb-993", "error"), ("hdf5-118", "hang")]
    {
        sandbox.run(&format!("export {name} -o {name}.c")).exits(0);
        let finding = sandbox.finding(&format!("{name}.c --gdb never"));
        assert_eq!(text(&finding["outcome"]), outcome, "{finding:#}");
        assert_eq!(items(&finding["damage"]).is_empty(), outcome != "corrupt");
    }
}

mod offline {
    use super::*;

    #[test]
    fn a_file_that_is_there_is_kept() {
        let sandbox = Sandbox::new();
        let source = sandbox.run("export split-bare").exits(0).stdout;
        for _ in 0..2 {
            assert_eq!(sandbox.run("export split-bare -o split-bare.c").exits(0).stdout, "");
        }
        assert_eq!(sandbox.read("split-bare.c"), source);
        assert_eq!(sandbox.run("export split-bare --json").exits(0).json()["c"], source);
        sandbox.write("split-bare.c", "edited");
        sandbox.run("export split-bare -o split-bare.c").exits(2).says("--force replaces it");
        assert_eq!(sandbox.read("split-bare.c"), "edited");
        sandbox.run("export split-bare -o split-bare.c --force").exits(0);
        assert_eq!(sandbox.read("split-bare.c"), source);
        sandbox.write("mine", "steps: []");
        sandbox.run("export mine -o mine.c").exits(0);
        assert!(sandbox.read("mine.c").lines().next().unwrap().ends_with("mine.c -o mine.out"));
        sandbox.run("export split-bare -o absent/x.c").exits(2).says("can't write absent/x.c");
    }
}
