//! Tells the messages of HDF5 and MPI from the rest of a log.

use std::sync::LazyLock;

use regex::Regex;

use super::pattern;

/// How their lines start. Each form is narrow enough that a program's own line doesn't have it.
const STARTS: [&str; 31] = [
    // HDF5
    r"HDF5-DIAG: Error detected in HDF5 \(",
    r" *#\d{3}: \S+ line \d+ in H5\w*\(\): ",
    r"HDF5: infinite loop closing library$",
    r"Warning! \*\*\*HDF5 library (?:version|release) mismatche?d? error\*\*\*$",
    r"Headers are [\w.-]+, library is [\w.-]+$",
    r"\S+: \S+:\d+: (?:H5|MPI|ADIO|ompi_|opal_|mca_)\w*: Assertion `",
    // MPICH and its relatives
    r"Abort\(\d+\)(?: on node \d+| \(rank \d+|: (?:Fatal|Internal) error)",
    r"Fatal error in (?:P?MPI|internal)_\w+: ",
    r"(?:P?MPI|ADIO|internal_)\w*(?:\(\d+\)\.*|\.+): ",
    r"(?:\[cli_\d+\]: )?(?:aborting job:$|application called MPI_Abort\()",
    r"Assertion failed in file \S*(?:mpi|adio)\S* at line \d+: ",
    r"MPICH ERROR \[Rank \d+\] ",
    r"(?:This requires fcntl\(2\) to be implemented|File locking failed in ADIOI_)",
    r"\[(?:mpiexec|proxy:[\d:]+)@[\w.-]+\] \w+ \(\S+\.c:\d+\): ",
    r"= +(?:BAD TERMINATION OF ONE OF|(?:PID|RANK) \d+ .*RUNNING AT|EXIT CODE: \d|KILLED BY SIGNAL: \d)",
    r"YOUR APPLICATION TERMINATED WITH THE EXIT STRING: ",
    // Open MPI
    r"(?:\[[\w.-]+:\d+\] )?\*\*\* (?:An error occurred in MPI_|reported by process \[|on (?:a NULL )?(?:communicator|win|file)\b|MPI_ERR|The MPI_\w+\(\) function was called|Process received signal \*|End of error message \*)",
    r"(?:\[[\w.-]+:\d+\] )?\*\*\* +and (?:potentially your MPI job|MPI will try to terminate)",
    r"\[[\w.-]+:\d+\] (?:Signal(?: code)?: |Associated errno: |Failing at address: |\[ *\d+\] \S*\[0x[0-9a-f]+\]$)",
    r"\[[\w.-]+:\d+\] (?:PMIX ERROR: |\d+ more process(?:es have| has) sent help|Set MCA parameter |Read -1, expected )",
    r"\[[\w.-]+(?::\d+)?\] ?\[\[\d+,\d+\],\d+\]",
    r"(?:\[[\w.-]+:\d+\] )?(?:mca_(?:fbtl|fcoll|fs|io|sharedfp|common_ompio|btl|pml|base)|ompi|opal)_\w+: ",
    r"MPI_ABORT was invoked on rank \d+ in communicator ",
    r"(?:with errorcode| *Errorcode:) -?\d+\.?$",
    r"(?:mpirun|mpiexec|prterun)\S* noticed that process rank \d+ ",
    // The network libraries under them
    r"\[[\d.]+\] \[[\w.-]+:\d+ *:\w+\] +\S+:\d+ +UCX +(?:ERROR|WARN|FATAL) ",
    r"\[[\w.-]+:\d+ *:\d+:\d+\] +(?:Caught signal \d+|\S+:\d+ +(?:Assertion|Fatal))",
    r"libfabric:\d+:\S+<warn> ",
    // Slurm, as the launcher
    r"srun: (?:error: \S+: tasks? [\d,-]+: |Job step aborted|Terminating StepId=)",
    r"slurmstepd\S*: error: (?:\*\*\* (?:STEP|JOB) |Detected \d+ oom.kill|mpi/pmi)",
    // What h5repro notes in a log
    r"\[h5repro: (?:the same line, \d+ more times?|\d+ bytes left out|the middle of these \d+ bytes is cut)\]$",
];
/// Lines that count only directly after one that does.
const FOLLOWERS: &str = r"\A(?: +(?:major|minor): | {6}\w+(?:,\w+)+)";
/// Open MPI's launcher frames each message with two rules of this length.
const RULE: usize = 74;

/// Each line of a rank's or a hook's output, with whether it is one of those messages.
pub fn of_program(log: &str) -> Vec<(&str, bool)> {
    static START: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!(r"\A(?:{})", STARTS.join("|"))));
    static FOLLOWER: LazyLock<Regex> = LazyLock::new(|| pattern(FOLLOWERS));
    let mut was_message = true;
    let judge = |(number, line): (usize, &str)| {
        let line = line.trim_end();
        let follows = line.is_empty() || (number > 0 && FOLLOWER.is_match(line));
        was_message = START.is_match(line) || (was_message && follows);
        was_message
    };
    let lines = || log.split_inclusive('\n');
    lines().zip(lines().enumerate().map(judge)).collect()
}

/// Each line of the launcher's output, with whether it is one of those messages or of Open MPI's framed ones.
pub fn of_launcher(log: &str) -> Vec<(&str, bool)> {
    static MENTION: LazyLock<Regex> =
        LazyLock::new(|| pattern("MPI|mpirun|mpiexec|prterun|ORTE|PRTE|PMIx|Primary job"));
    let mut lines = of_program(log);
    let is_rule =
        |line: &str| line.trim_end().len() == RULE && line.trim_matches('-').trim().is_empty();
    let rules: Vec<_> = (0..lines.len()).filter(|&at| is_rule(lines[at].0)).collect();
    for frame in rules.chunks_exact(2) {
        let message = &mut lines[frame[0]..=frame[1]];
        if message.iter().any(|(line, _)| MENTION.is_match(line)) {
            message.iter_mut().for_each(|(_, is_message)| *is_message = true);
        }
    }
    lines
}
