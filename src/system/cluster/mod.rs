//! Where and how the user wants ranks started, and what the scheduler says.

mod hosts;
pub mod job_name;
pub mod scheduler;
pub mod slurm;

use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::util::{os, text};
pub use hosts::Hosts;

/// What a launcher's template may have.
pub const RANKS: &str = "{ranks}";
pub const HOSTS: &str = "{hosts}";
pub const HOSTFILE: &str = "{hostfile}";
pub const RANKS_PER_HOST: &str = "{ranks_per_host}";
pub const COMMAND: &str = "{command}";

/// The variables by which launchers tell a process its rank. A scheduler's come last, since an MPI's
/// own launcher leaves those as they were for its daemon.
pub const RANK_VARIABLES: [&str; 9] = [
    "OMPI_COMM_WORLD_RANK",
    "PMI_RANK",
    "PMIX_RANK",
    "MV2_COMM_WORLD_RANK",
    "PALS_RANKID",
    "ALPS_APP_PE",
    "JSM_NAMESPACE_RANK",
    "FLUX_TASK_RANK",
    slurm::RANK_VARIABLE,
];

/// Whether a program is one with which people start a job.
pub fn is_launcher(program: impl AsRef<Path>) -> bool {
    is_mpi_launcher(&program) || is_among(program.as_ref(), &["srun", "aprun", "jsrun", "ibrun"])
}

/// Whether it is one that comes with an MPI, and not with a scheduler.
pub fn is_mpi_launcher(program: impl AsRef<Path>) -> bool {
    let names = ["mpiexec", "mpiexec_mpt", "mpirun", "mpirun_rsh", "orterun", "prterun"];
    is_among(program.as_ref(), &names)
}

/// A name may have a suffix, as `mpiexec.hydra` does.
fn is_among(program: &Path, names: &[&str]) -> bool {
    program.file_prefix().is_some_and(|own| names.iter().any(|name| own == *name))
}

/// Whether a process of this name is one that a launcher starts on each host.
pub fn is_daemon(name: &str) -> bool {
    ["orted", "prted", "pmi_proxy"].contains(&name) || name.starts_with("hydra_")
}

/// Whether a command enters an Apptainer container.
pub fn enters_container(words: &[std::ffi::OsString]) -> bool {
    words
        .iter()
        .any(|word| ["apptainer", "singularity"].iter().any(|name| Path::new(word).ends_with(name)))
}

/// The rank that a launcher has given a process with these variables. A batch script has a rank's variable too, and so has
/// all that it starts.
pub fn rank_among(variable: impl Fn(&str) -> Option<String>) -> Option<u32> {
    let is_in_step = variable(slurm::STEP_VARIABLE)
        .and_then(|step| step.parse::<i32>().ok())
        .is_some_and(|step| step >= 0);
    let names = RANK_VARIABLES.iter().filter(|&&name| is_in_step || name != slurm::RANK_VARIABLE);
    names.flat_map(|name| variable(name)?.parse().ok()).next()
}

pub fn own_rank() -> Option<u32> {
    rank_among(|name| std::env::var(name).ok())
}

/// The default is the usual launcher, left to itself.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    pub via: Via,
    pub hosts: Hosts,
    pub ranks_per_host: Option<u32>,
    /// For the launcher, after h5repro's own.
    pub arguments: Vec<String>,
}

/// Which launcher.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Via {
    /// srun inside a Slurm allocation, and the MPI's own elsewhere.
    #[default]
    Usual,
    Own,
    /// An mpiexec or an srun.
    Program(PathBuf),
    Template(Vec<String>),
}

impl FromStr for Via {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if ["mpiexec", "mpirun"].contains(&text) {
            return Ok(Self::Own);
        } else if Path::new(text).is_file() {
            return Ok(Self::Program(
                std::path::absolute(text).map_err(|error| error.to_string())?,
            ));
        }
        let words = shlex::split(text).ok_or("a quote is left open")?;
        let known = [RANKS, HOSTS, HOSTFILE, RANKS_PER_HOST];
        let stray = words.iter().filter(|word| *word != COMMAND).find_map(|word| {
            let rest = known.iter().fold(word.clone(), |word, hole| word.replace(hole, ""));
            let (name, _) = rest.split_once('{')?.1.split_once('}')?;
            name.chars()
                .all(|c| c.is_ascii_alphabetic() || "_-".contains(c))
                .then(|| name.to_owned())
        });
        match (&words[..], stray) {
            (_, Some(name)) => Err(format!(
                "{{{name}}} is none of {}; nor {COMMAND} as a word of its own",
                known.join(", ")
            )),
            ([program], _) if !program.contains('{') => Ok(Self::Program(program.into())),
            ([_, arguments @ ..], _) if has(arguments, RANKS) || has(arguments, HOSTFILE) => {
                Ok(Self::Template(words))
            }
            _ => Err(format!(
                "expected srun, mpiexec, a path, or a template such as 'aprun -n {RANKS}'"
            )),
        }
    }
}

impl Via {
    /// What `--launcher` takes for it; `None` for the usual one.
    pub fn argument(&self) -> Option<String> {
        match self {
            Self::Usual => None,
            Self::Own => Some("mpiexec".into()),
            Self::Program(path) => Some(text::shell_line([os::lossy(path)])),
            Self::Template(words) => Some(text::shell_line(words)),
        }
    }
}

fn has(words: &[String], hole: &str) -> bool {
    words.iter().any(|word| word.contains(hole))
}

impl Placement {
    /// The launcher that comes with the MPI, even inside an allocation.
    pub fn own() -> Self {
        Self { via: Via::Own, ..Self::default() }
    }

    /// Whether all that is asked for can be given to this many ranks.
    pub fn check(&self, ranks: u32) -> Result<(), String> {
        let hosts = self.hosts.all().len();
        if let Some(each) =
            self.ranks_per_host.filter(|&each| hosts > 0 && ranks.div_ceil(each) as usize > hosts)
        {
            return Err(format!(
                "{ranks} ranks at --ranks-per-host {each} need {} hosts, and {hosts} are named",
                ranks.div_ceil(each)
            ));
        }
        let Via::Template(words) = &self.via else { return Ok(()) };
        let takes_hosts = has(words, HOSTS) || has(words, HOSTFILE);
        let problem = match (hosts > 0, self.ranks_per_host, has(words, RANKS_PER_HOST)) {
            (true, ..) if !takes_hosts => format!("has no {HOSTS} or {HOSTFILE} for the hosts"),
            (false, ..) if takes_hosts => "needs --hosts or --hostfile".into(),
            (false, None, true) => "needs --ranks-per-host".into(),
            (_, Some(_), false) if !has(words, HOSTFILE) => format!("has no {RANKS_PER_HOST}"),
            _ => return Ok(()),
        };
        Err(format!("the template of --launcher {problem}"))
    }

    /// The hosts that get ranks, and how many; in the order of the ranks.
    pub fn shares(&self, ranks: u32) -> Vec<(&str, u32)> {
        self.hosts.shares(ranks, self.ranks_per_host)
    }

    /// Each rank's host; empty if that is left to the launcher.
    pub fn host_of_each(&self, ranks: u32) -> Vec<&str> {
        let shares = self.shares(ranks).into_iter();
        shares.flat_map(|(host, share)| std::iter::repeat_n(host, share as usize)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_launcher_is_known_by_its_whole_name() {
        for launcher in ["mpirun", "/opt/bin/mpiexec.hydra", "mpirun_rsh", "srun", "jsrun"] {
            assert!(is_launcher(launcher), "{launcher}");
        }
        for program in ["srunner", "./mpirun_test", "/opt/mpirun/app", ""] {
            assert!(!is_launcher(program), "{program}");
        }
    }

    #[test]
    fn a_launcher_is_a_name_or_a_template() {
        assert_eq!("mpirun".parse(), Ok(Via::Own));
        assert_eq!("srun".parse(), Ok(Via::Program("srun".into())));
        let words = ["flux", "run", "-n{ranks}", "a b"].map(String::from);
        assert_eq!("flux run -n{ranks} 'a b'".parse(), Ok(Via::Template(words.into())));
        for (text, complaint) in [
            ("aprun -n 4", "a template such as"),
            ("", "a template such as"),
            ("aprun -n {np}", "{np} is none of"),
            ("aprun -n {ranks} -c={command}", "a word of its own"),
            ("aprun '{ranks}", "quote"),
        ] {
            assert!(text.parse::<Via>().unwrap_err().contains(complaint), "{text}");
        }
    }

    #[test]
    fn nothing_that_is_asked_for_is_dropped() {
        let check = |via: &str, list: &str, ranks_per_host| {
            let mut hosts = Hosts::default();
            hosts.add_list(list).unwrap();
            Placement { via: via.parse().unwrap(), hosts, ranks_per_host, arguments: Vec::new() }
                .check(4)
        };
        assert_eq!(check("x -n {ranks} -H {hosts} -p {ranks_per_host}", "a,b", None), Ok(()));
        assert!(check("srun", "a,b", Some(1)).unwrap_err().contains("need 4 hosts"));
        assert!(check("x {ranks}", "a", None).unwrap_err().contains("no {hosts}"));
        assert!(
            check("x {ranks} {hosts}", "a", Some(4)).unwrap_err().contains("no {ranks_per_host}")
        );
    }
}
