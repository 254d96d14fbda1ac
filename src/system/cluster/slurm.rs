//! Asks Slurm.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::Hosts;
use crate::util::os;

pub const JOB_VARIABLE: &str = "SLURM_JOB_ID";
pub const STEP_VARIABLE: &str = "SLURM_STEP_ID";
pub const RANK_VARIABLE: &str = "SLURM_PROCID";
/// A busy controller is slow to answer.
const LIMIT: Duration = Duration::from_secs(30);

/// The job that this process is in.
pub fn allocation() -> Option<String> {
    std::env::var(JOB_VARIABLE).ok().filter(|id| !id.is_empty())
}

/// The values that `srun --mpi` takes.
pub fn mpi_types(srun: &Path) -> Result<Vec<String>, String> {
    // Before 22.05 the list goes to standard error.
    let mut list = Command::new("/bin/sh");
    let listing =
        os::output_within(list.args(["-c", r#"exec "$0" --mpi=list 2>&1"#]).arg(srun), LIMIT)?;
    Ok(listing
        .lines()
        .filter_map(|line| line.split_whitespace().last())
        .map(String::from)
        .collect())
}

/// A job that Slurm knows.
#[derive(Debug)]
pub struct Job {
    /// As its processes have it, which for an array's is not as it is listed.
    pub id: String,
    pub state: String,
    pub owner: String,
    pub uid: u32,
    pub nodes: u32,
    pub hosts: Hosts,
    /// `None` if it has no limit.
    pub time_left: Option<Duration>,
}

/// The jobs with this id: one, unless it is a whole array's.
pub fn jobs(id: &str) -> Result<Vec<Job>, String> {
    let mut squeue = Command::new("squeue");
    squeue
        .args(["--noheader", "--all", "--format=%A %T %u %U %D %L %N"])
        .arg(format!("--jobs={id}"));
    // These would filter the answer.
    for (name, _) in std::env::vars_os().filter(|(name, _)| os::lossy(name).starts_with("SQUEUE_"))
    {
        squeue.env_remove(name);
    }
    let job = |line: &str| {
        let [id, state, owner, uid, nodes, left, ref list @ ..] =
            line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let (id, state, owner) = (id.into(), state.to_lowercase(), owner.into());
        let mut hosts = Hosts::default();
        let _ = hosts.add_list(&list.concat());
        Some(Job {
            id,
            state,
            owner,
            hosts,
            uid: uid.parse().ok()?,
            nodes: nodes.parse().ok()?,
            time_left: span(left),
        })
    };
    Ok(os::output_within(&mut squeue, LIMIT)?.lines().filter_map(job).collect())
}

/// The step, as `JOB.STEP`, that an srun on this host has started.
pub fn step_of(srun: i32) -> Option<String> {
    let steps =
        os::output_within(Command::new("scontrol").args(["--oneliner", "show", "step"]), LIMIT)
            .ok()?;
    steps.lines().find_map(|step| {
        let field = |name| step.split_whitespace().find_map(|word| word.strip_prefix(name));
        let (host, pid) = field("SrunHost:Pid=")?.rsplit_once(':')?;
        (os::is_this_host(host) && pid.parse() == Ok(srun)).then_some(field("StepId=")?.into())
    })
}

/// The node that srun says has failed, or whose tasks it says ended before it ended any others.
pub fn first_casualty(output: &str) -> Option<&str> {
    let mut before =
        output.lines().take_while(|line| !line.contains("CANCELLED") && !line.contains("aborted"));
    let failed = output
        .lines()
        .find_map(|line| line.split_once("Node failure on ")?.1.split_whitespace().next());
    failed.or_else(|| {
        before.find_map(|line| Some(line.strip_prefix("srun: error: ")?.split_once(": task")?.0))
    })
}

/// Whether srun says that it is waiting for its turn.
pub fn is_queued(output: &str) -> bool {
    ["queued and waiting", "step creation temporarily disabled"]
        .iter()
        .any(|words| output.contains(words))
}

/// Whether srun says that its step was ended for lack of time.
pub fn has_evicted(output: &str) -> bool {
    ["DUE TO TIME LIMIT", "DUE TO PREEMPTION"].iter().any(|words| output.contains(words))
}

/// One node's entry in a list such as `2(x3),1`.
pub fn count_on_node(counts: &str, node: u64) -> Option<u64> {
    let mut nodes = 0;
    for entry in counts.split(',') {
        let (count, times) = entry.trim_end_matches(')').split_once("(x").unwrap_or((entry, "1"));
        nodes += u64::from(times.parse::<u32>().ok()?);
        if node < nodes {
            return count.parse().ok();
        }
    }
    None
}

/// Reads `[[DAYS-]HOURS:]MINUTES:SECONDS`.
fn span(text: &str) -> Option<Duration> {
    let parts = text.rsplit([':', '-']).zip([1, 60, 3600, 86400]);
    let seconds = parts.map(|(part, unit)| Some(u64::from(part.parse::<u32>().ok()?) * unit));
    seconds.sum::<Option<u64>>().map(Duration::from_secs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_is_read() {
        let spans = ["0:59", "1:00:01", "2-00:01:00", "UNLIMITED"]
            .map(|text| span(text).map(|s| s.as_secs()));
        assert_eq!(spans, [Some(59), Some(3601), Some(172_860), None]);
    }

    #[test]
    fn each_node_has_its_own_count() {
        let counts = [0, 2, 3, 4].map(|node| count_on_node("2(x3),1", node));
        assert_eq!(counts, [Some(2), Some(2), Some(1), None]);
    }

    #[test]
    fn a_node_whose_tasks_srun_has_killed_is_no_casualty() {
        let (killed, cancelled) =
            ("srun: error: n2: tasks 2-3: Killed\n", "*** STEP 1.0 ON n1 CANCELLED AT\n");
        assert_eq!(first_casualty(&[killed, cancelled].concat()), Some("n2"));
        assert_eq!(first_casualty(&[cancelled, killed].concat()), None);
        assert_eq!(
            first_casualty(&[cancelled, "srun: error: Node failure on n7"].concat()),
            Some("n7")
        );
    }
}
