//! The two nodes of `ci/cluster`, under Slurm, for as long as a test needs them.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use crate::support::{Finished, H5REPRO, Sandbox, eventually, has, lacks};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/ci/cluster");

pub struct Cluster<'a> {
    sandbox: &'a Sandbox,
    directory: String,
    server: Child,
}

impl<'a> Cluster<'a> {
    /// `None` if the test must be skipped.
    pub fn start(sandbox: &'a Sandbox) -> Option<Self> {
        let needed = [
            "/usr/sbin/slurmd",
            "/usr/sbin/slurmctld",
            "/usr/sbin/munged",
            "srun",
            "ip",
            "gdb",
            "mpiexec.mpich",
        ];
        if !needed.into_iter().all(has) {
            return None;
        } else if !nix::unistd::geteuid().is_root() {
            lacks("root, for namespaces");
            return None;
        }
        let directory = sandbox.path("cluster").display().to_string();
        std::fs::create_dir(&directory).unwrap();
        let mut server = Command::new(SCRIPT);
        let mut server = server
            .args(["serve", &directory])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let greeting = BufReader::new(server.stdout.take().unwrap()).lines().next();
        let cluster = Self { sandbox, directory, server };
        assert_eq!(greeting.unwrap().unwrap(), "ready");
        Some(cluster)
    }

    pub fn remote_shell(&self) -> String {
        format!("{}/rsh", self.directory)
    }

    /// A command line on a host, with `h5repro` for the program under test.
    pub fn command(&self, host: &str, line: &str) -> Command {
        let line = format!(
            "enter {} {host} {}",
            self.directory,
            line.replace("h5repro ", &format!("{H5REPRO} "))
        );
        let mut command = self.sandbox.program(SCRIPT.as_ref(), &line);
        command
            .env("OMPI_MCA_plm_rsh_agent", self.remote_shell())
            .env("HYDRA_LAUNCHER_EXEC", self.remote_shell());
        command
    }

    /// Runs it on the head, and checks that nothing is left on any host.
    pub fn run(&self, line: &str) -> Finished {
        let finished = self.sandbox.wait(self.command("head", line).spawn().unwrap());
        self.assert_nothing_left(&["head", "n1", "n2"]);
        finished
    }

    /// What a shell script prints there.
    pub fn ask(&self, host: &str, script: &str) -> String {
        self.sandbox.take_turn();
        let output = Command::new(SCRIPT)
            .args(["enter", &self.directory, host, "sh", "-c", script])
            .output()
            .unwrap();
        String::from_utf8_lossy(&output.stdout).trim().into()
    }

    /// Slurm's own processes end a moment after their step.
    pub fn assert_nothing_left(&self, hosts: &[&str]) {
        let files = "find /dev/shm $TMPDIR -mindepth 1";
        let processes = "ps -eo comm= | grep -vxE 'bash|sh|sleep|slurmd|ps|grep'";
        for &host in hosts {
            let script =
                if host == "head" { files.into() } else { format!("{files}; {processes}") };
            let start = std::time::Instant::now();
            eventually("the hosts are clear", || {
                let left = self.ask(host, &script);
                assert!(
                    left.is_empty() || start.elapsed().as_secs() < 20,
                    "left on {host}: {left}"
                );
                left.is_empty()
            });
        }
    }
}

impl Drop for Cluster<'_> {
    fn drop(&mut self) {
        drop(self.server.stdin.take());
        let _ = self.server.wait();
    }
}
