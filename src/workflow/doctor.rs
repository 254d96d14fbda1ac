//! Tries each thing that a run needs, and says how to fix what is lacking.

use std::fs;
use std::process::Command;
use std::sync::atomic::AtomicBool;

use serde::Serialize;

use crate::inspect::backtrace::gdb;
use crate::report;
use crate::run::{Options, Prepared, RunDirectory, Runner, When};
use crate::scenario::{Overrides, Scenario, Source};
use crate::system::cluster::Placement;
use crate::system::stack::{NoWorker, QUERY_LIMIT, Stack, Worker};
use crate::util::os::{self, CommandExt};
use crate::util::{Error, MissingRequirement};

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub ok: bool,
    /// Whether no scenario can run without it.
    pub required: bool,
    pub detail: String,
    pub remedy: Option<String>,
}

impl Check {
    fn new(name: &'static str, required: bool, result: Result<String, MissingRequirement>) -> Self {
        let (detail, remedy) = match result {
            Ok(detail) => (detail, None),
            Err(MissingRequirement { problem, remedy }) => (problem, Some(remedy)),
        };
        Self { name, ok: remedy.is_none(), required, detail, remedy }
    }
}

/// Makes all checks. A check that depends on a failed one is left out.
pub fn examine(interrupted: &AtomicBool) -> Vec<Check> {
    let (worker, compiler) = (Worker::find(&[]), compiler());
    // Either is enough to run scenarios.
    let is_needed = compiler.is_err() || matches!(worker, Err(NoWorker::Misled(_)));
    let stack = worker.clone().map(|worker| describe(&worker)).map_err(MissingRequirement::from);
    let mut checks = vec![Check::new("stack", is_needed, stack)];
    if worker.is_ok() || !is_needed {
        let (source, scenario) = probe();
        match Prepared::scenario(
            &source,
            &scenario,
            &Stack::default(),
            None,
            &[],
            &Placement::default(),
        ) {
            Ok(prepared) => {
                checks.push(Check::new("launcher", true, Ok(os::lossy(&prepared.launcher.path))));
                checks.push(Check::new("launch", true, launch(&scenario, prepared, interrupted)));
            }
            Err(error) => checks.push(Check::new("launcher", true, Err(as_missing(error)))),
        }
    }
    checks.push(Check::new("compiler", false, compiler));
    checks.push(Check::new("gdb", false, debugger()));
    checks.push(Check::new("ptrace", false, ptrace()));
    checks
}

fn describe(worker: &Worker) -> String {
    let found = &worker.libraries;
    format!("HDF5 {} ({})\n{} ({})", found.hdf5, found.hdf5_library, found.mpi, found.mpi_library)
}

/// Other hosts see the current directory, and not the temporary one.
fn scratch(is_shared: bool) -> Result<os::Scratch, MissingRequirement> {
    let parent = if is_shared { ".".into() } else { std::env::temp_dir() };
    os::Scratch::within(&parent).map_err(|error| MissingRequirement {
        problem: format!("can't make a temporary directory: {error}"),
        remedy: "Name one that you can write to: export TMPDIR=$HOME".into(),
    })
}

fn probe() -> (Source, Scenario) {
    let text = "datasets: [{ path: d, type: i32, shape: [ranks] }]".into();
    let source = Source { name: "doctor".into(), text };
    let scenario = Scenario::load(&source, &Overrides::default());
    (source, scenario.expect("the text above is a scenario"))
}

fn as_missing(error: Error) -> MissingRequirement {
    match error {
        Error::Unusable(missing) => missing,
        other => MissingRequirement {
            problem: other.to_string(),
            remedy: "Check that TMPDIR can be written to.".into(),
        },
    }
}

/// Runs a small scenario on two ranks, as `run` would.
fn launch(
    scenario: &Scenario,
    mut prepared: Prepared,
    interrupted: &AtomicBool,
) -> Result<String, MissingRequirement> {
    let options = Options { keep_data: When::Never, ..Options::for_scenario(scenario) };
    let missing = |problem: String| MissingRequirement {
        problem,
        remedy: "For each rank's output: h5repro run mpio-independent".into(),
    };
    let scratch = scratch(prepared.launcher.is_spread())?;
    let directory =
        RunDirectory::create(Some(scratch.path()), "").map_err(|e| missing(e.to_string()))?;
    let mut report = options.blank_report(report::Subject::of(scenario, &[]));
    prepared.install(&directory).map_err(|error| missing(format!("{error:#}")))?;
    let runner = Runner::new(&prepared, &options, &directory, &(), interrupted);
    runner.run(&mut report).map_err(|error| missing(format!("{error:#}")))?;
    match (report.findings.first(), &report.trials[..]) {
        (None, [_]) => Ok("2 ranks wrote a file through MPI-IO, and it read back right".into()),
        (None, _) => Err(missing(report.summary)),
        (Some(finding), _) => {
            let lines = [Some(finding.diagnosis.summary.as_str()), finding.details()];
            Err(missing(crate::util::text::join(lines.into_iter().flatten(), "\n")))
        }
    }
}

/// Builds a program as `run` would build a C file.
fn compiler() -> Result<String, MissingRequirement> {
    let remedy = "Install one: sudo apt-get install gcc libhdf5-openmpi-dev";
    let missing = |problem: String| MissingRequirement { problem, remedy: remedy.into() };
    let scratch = scratch(false)?;
    let source = scratch.path().join("probe.c");
    let text = "#include <hdf5.h>\nint main(void) { return H5Pset_fapl_mpio(0, MPI_COMM_WORLD, MPI_INFO_NULL); }\n";
    fs::write(&source, text).map_err(|error| missing(error.to_string()))?;
    let stack = Stack::default();
    let toolchain = stack.toolchain()?;
    let (built, compiler) =
        (toolchain.compile(&source, &source.with_extension("")), &toolchain.compiler);
    built.map_err(|complaint| {
        missing(format!("{compiler} can't compile against a parallel HDF5:\n{complaint}"))
    })?;
    Ok(format!("{compiler} builds C files against a parallel HDF5"))
}

fn debugger() -> Result<String, MissingRequirement> {
    let path = gdb::find()?;
    match os::output_within(Command::new(&path).args(["-nx", "--version"]), QUERY_LIMIT) {
        Ok(banner) => Ok(banner.lines().next().unwrap_or_default().into()),
        Err(complaint) => Err(MissingRequirement {
            problem: format!("{} doesn't work: {complaint}", path.display()),
            remedy: "Install it again: sudo apt-get install --reinstall gdb".into(),
        }),
    }
}

/// Attaches to a child that has given the same leave as a rank gives.
fn ptrace() -> Result<String, MissingRequirement> {
    use nix::sys::ptrace;
    use std::process::Stdio;

    let attempt = || -> std::io::Result<()> {
        let mut command = Command::new("/bin/sh");
        let mut child = command.stdin(Stdio::piped()).die_with_parent().traceable(false).spawn()?;
        let seized =
            ptrace::seize(nix::unistd::Pid::from_raw(child.id() as i32), ptrace::Options::empty());
        child.kill()?;
        child.wait()?;
        Ok(seized?)
    };
    let Err(error) = attempt() else { return Ok("gdb may attach to ranks".into()) };
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    Err(MissingRequirement {
        problem: format!("gdb may not attach to ranks ({error}), so backtraces show one thread"),
        remedy: ptrace_remedy(scope.trim()).into(),
    })
}

fn ptrace_remedy(yama_scope: &str) -> &'static str {
    match yama_scope {
        "2" => "Allow it: sudo sysctl kernel.yama.ptrace_scope=1",
        "3" => "Set kernel.yama.ptrace_scope=1 under /etc/sysctl.d, and reboot.",
        _ => "In a container, allow it: docker run --cap-add=SYS_PTRACE ...",
    }
}
