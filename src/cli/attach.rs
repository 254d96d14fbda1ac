//! `h5repro attach`

use std::path::PathBuf;
use std::time::Duration;

use super::flags::{Details, HostList, count};
use super::print::{complain, print, rendered};
use crate::evidence::outcome::Outcome;
use crate::inspect::backtrace::gdb;
use crate::run::RunDirectory;
use crate::util::{Error, ExitStatus, text};
use crate::workflow::attach::{Request, Target, attach};
use crate::workflow::signals::catch_interrupts;

#[derive(clap::Args)]
#[command(after_help = "It never kills the job, and never leaves it stopped. Examples:
  h5repro attach --slurm-job 4711
  h5repro attach --pid 31337
  h5repro attach --pid 31337 --hosts node1,node2 --interval 40s")]
#[command(group = clap::ArgGroup::new("job").required(true).args(["pid", "slurm_job"]))]
pub struct Args {
    /// The job's launcher, or its ranks; may be repeated
    #[arg(long, value_name = "PID", num_args = 1.., value_delimiter = ',', value_parser = clap::value_parser!(i32).range(1..))]
    pid: Vec<i32>,

    /// A running Slurm job, or one step of it as JOB.STEP
    #[arg(long, value_name = "ID", conflicts_with_all = ["hosts", "hostfile", "remote_shell"])]
    slurm_job: Option<String>,

    #[command(flatten)]
    hosts: HostList,

    /// The command that reaches those hosts
    #[arg(long, value_name = "CMD", default_value = "ssh -o BatchMode=yes -o ConnectTimeout=10")]
    remote_shell: String,

    /// How often each rank is looked at
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = count(2..=1000))]
    samples: u32,

    /// The least time from one look to the next
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = text::parse_duration)]
    interval: Duration,

    #[command(flatten)]
    details: Details,

    /// The run directory, new or empty [default: h5repro-runs/attach-TIME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// Print report.json in place of the summary
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitStatus, Error> {
    let shell = shlex::split(&args.remote_shell).filter(|words| !words.is_empty());
    let shell = shell.ok_or_else(|| {
        Error::Usage("--remote-shell needs a command, with its quotes closed".into())
    })?;
    let target = match &args.slurm_job {
        Some(job) => Target::slurm(job)?,
        None => Target::processes(args.pid, args.hosts.spec().read()?, shell)?,
    };
    let request =
        Request { samples: args.samples, interval: args.interval, gdb: args.details.extras()? };
    if matches!(target, Target::Processes { .. }) {
        gdb::find().map_err(|missing| crate::util::MissingRequirement {
            problem: "gdb is not on PATH".into(),
            ..missing
        })?;
    }
    let interrupted = catch_interrupts()?;
    let directory = RunDirectory::create(args.out.as_deref(), "attach")?;
    complain(&format!("h5repro: sampling the ranks of {target} {} times", args.samples));
    let report =
        attach(&target, &request, &directory, &interrupted).inspect_err(|_| directory.discard())?;
    let saved = directory.publish(&report);
    print(&rendered(&report, args.json))?;
    saved?;
    Ok(if report.outcome == Outcome::Hang { ExitStatus::Failure } else { ExitStatus::Success })
}
