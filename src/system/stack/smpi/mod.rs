//! SimGrid's SMPI, which runs all ranks of an MPI program in one process, on a simulated cluster.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{QUERY_LIMIT, Stack};
use crate::util::{MissingRequirement, os};

const WATCH: &str = include_str!("watch.c");
const PLATFORM: &str = "platform.xml";
/// `smpirun` would split a whole path at its spaces.
pub const PROGRAM: &str = "./program";

/// What `smpirun` gets. Its files are in the directory that it runs in.
pub const ARGUMENTS: [&str; 10] = [
    "-np",
    crate::system::cluster::RANKS,
    "-platform",
    PLATFORM,
    "--cfg=smpi/tmpdir:.",
    "--cfg=smpi/simulate-computation:no",
    // So that a delay, which watches the clock, doesn't take for ever.
    "--cfg=smpi/wtime:1e-4",
    // The default sends a message between each two ranks, and a split makes one.
    "--cfg=smpi/allgather:bruck",
    "--cfg=contexts/stack-size:512",
    "--log=xbt_cfg.threshold:warning",
];

impl Stack {
    pub(super) fn smpi_program(&self, name: &str) -> Result<PathBuf, MissingRequirement> {
        self.which(name).ok_or_else(|| MissingRequirement {
            problem: format!("SimGrid's {name} is not on PATH"),
            remedy: "Install SimGrid: sudo apt-get install gcc libsimgrid-dev".into(),
        })
    }

    /// Refuses `what`, if this stack is simulated.
    pub fn require_real(&self, what: &str) -> Result<(), MissingRequirement> {
        if self.is_simulated() { Err(refusal(what)) } else { Ok(()) }
    }

    /// SimGrid's name and version, such as `SimGrid 3.32`.
    pub fn smpi_version(&self) -> Option<String> {
        let banner =
            os::output_within(self.command("smpirun").arg("-version"), QUERY_LIMIT).ok()?;
        Some(crate::evidence::Libraries::mpi_name(&banner.replace("version", "")))
    }
}

/// The error that something can't be simulated.
pub fn refusal(what: &str) -> MissingRequirement {
    MissingRequirement {
        problem: format!("SimGrid can't really carry out {what}"),
        remedy:
            "--stack smpi is for scenarios of messages, collectives and windows; use another stack."
                .into(),
    }
}

/// Writes `watch.c` in a directory, and returns the compiler's arguments that put it in a program.
pub(super) fn watch(directory: &Path) -> io::Result<Vec<String>> {
    let source = directory.join("watch.c");
    fs::write(&source, WATCH)?;
    let rows = WATCH.lines().filter_map(|line| {
        line.split_once('(').filter(|(row, _)| ["WRAP", "BLOCKS", "POSTS", "MAKES"].contains(row))
    });
    let calls = rows.filter_map(|(_, rest)| rest.split(',').next());
    let others = ["MPI_Finalize", "smpi_exit", "abort", "raise"].map(String::from);
    let wrapped =
        calls.flat_map(|call| [format!("MPI_{call}"), format!("PMPI_{call}")]).chain(others);
    Ok(wrapped.map(|name| format!("-Wl,--wrap={name}")).chain([os::lossy(source)]).collect())
}

/// Puts in a directory what a simulation needs there. Each rank gets a host of its own.
pub fn furnish(directory: &Path, ranks: u32, program: &Path) -> io::Result<()> {
    let platform = format!(
        r#"<?xml version='1.0'?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1">
  <cluster id="cluster" prefix="host" suffix="" radical="0-{}" speed="1Gf" bw="10GBps" lat="1us"/>
</platform>
"#,
        ranks - 1
    );
    fs::write(directory.join(PLATFORM), platform)?;
    std::os::unix::fs::symlink(program, directory.join(PROGRAM))
}

/// The memory that the simulator takes for so many ranks: a part for each, and for each pair of them.
pub fn overhead(ranks: u32) -> u64 {
    let ranks = u64::from(ranks);
    (ranks << 19) + 64 * ranks * ranks
}
