//! What the user asks to have in a bundle, and the run directories that it is made of.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Upstream, read_report};
use crate::report::{Run, Stored, is_inside};
use crate::run::RUNS;
use crate::scenario;
use crate::system::privacy::{self, Private};
use crate::system::stack::Family;
use crate::util::Error;

/// What goes in only on request.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    strum::EnumMessage,
    strum::Display,
    strum::VariantArray,
)]
#[strum(serialize_all = "lowercase")]
pub enum Extra {
    /// The arguments of your program, and of flags such as --setup and --launcher
    Arguments,
    /// All that the program, its launcher and its hooks printed, and not only the messages of HDF5 and MPI
    Output,
    /// The arguments and locals in gdb's backtraces
    Values,
    /// The files that the trials wrote, as they are
    Data,
    /// Your own source file
    Source,
}

impl Extra {
    /// What it is, for the receipt.
    pub fn description(self) -> &'static str {
        match self {
            Self::Arguments => "the arguments of the program, and of flags such as --setup",
            Self::Output => "all output other than the messages of HDF5 and MPI",
            Self::Values => "the values in gdb's backtraces",
            Self::Data => "data files",
            Self::Source => "your source file, and so a reproducer",
        }
    }
}

pub struct Request<'a> {
    pub directory: &'a PathBuf,
    pub upstream: Upstream,
    pub extras: &'a [Extra],
    /// The directories of searches.
    pub added: &'a [PathBuf],
    /// A patch for HDF5, which a matrix among those has tried.
    pub patch: Option<&'a PathBuf>,
    /// The names of variables to show besides those on the list, and more words to replace.
    pub variables: &'a [String],
    pub hidden: &'a [String],
}

impl Request<'_> {
    pub(super) fn has(&self, extra: Extra) -> bool {
        self.extras.contains(&extra)
    }

    /// The run, and its report's text.
    pub(super) fn read(&self) -> Result<(Run, String), Error> {
        let shown = self.directory.display();
        let (run, json) = match read_report(self.directory)? {
            (Stored::Run(run), json) => (*run, json),
            (other, _) => {
                return Err(Error::Usage(format!(
                    "{shown} is from `{}`, and a bundle is of one run; name a run's directory, such as one in {shown}/{RUNS}, and --add this one",
                    other.command()
                )));
            }
        };
        let mpi = run.setting.stack.as_ref().map_or("", |stack| &stack.libraries.mpi);
        let paths = run.trials.iter().map(|trial| &trial.directory);
        let mut paths =
            paths.chain(run.setting.platform.iter().flat_map(|platform| &platform.files));
        let problem = match (self.upstream.family(), Family::of(mpi)) {
            _ if run.trials.is_empty() => "has no finished trial".into(),
            _ if !scenario::RANKS.contains(&run.setting.ranks.into()) => {
                format!("is damaged: its report has {} ranks", run.setting.ranks)
            }
            _ if let Some(path) = paths.find(|path| !is_inside(path.as_ref())) => {
                format!("is damaged: its report names {path}")
            }
            (Some(asked), Some(found)) if asked != found => {
                format!("is of a run on {mpi}, and so is nothing for {}'s maintainers", asked.name)
            }
            _ => return Ok((run, json)),
        };
        Err(Error::Usage(format!("{shown} {problem}")))
    }

    /// All that is private to this process, to the run, and to all that is added; and a warning if the
    /// run hasn't said what that is.
    pub(super) fn private(&self, run: &Run) -> Result<(Private, Option<String>), Error> {
        let read = |directory: &Path| {
            Private::read(directory).map_err(|problem| {
                Error::Usage(format!(
                    "{problem}; without it, the run's names and secrets would stay in the bundle"
                ))
            })
        };
        let mut private = Private::here();
        for added in self.added {
            for directory in runs(added).chain([added.clone()]) {
                private.merge(read(&directory)?.unwrap_or_default());
            }
            if let (Stored::Run(run), _) = read_report(added)? {
                private.add_setting(&run);
            }
        }
        let own = read(self.directory)?;
        let warning = own.is_none().then(|| {
            format!("The run has no {}, so its user's name and secrets are replaced only if they are also yours.", privacy::FILE)
        });
        // A process can rewrite its name, and put its arguments in it.
        let name = &run.setting.subject.name;
        private.secrets.extend(
            run.setting.attached.iter().filter(|_| name.contains(' ')).map(|_| name.clone()),
        );
        private.add_setting(run);
        private.merge(own.unwrap_or_default());
        Ok((private, warning))
    }

    /// Whether a variable goes in.
    pub(super) fn shows(&self, name: &str, value: &str) -> bool {
        privacy::is_public(name, value)
            || (self.variables.iter().any(|asked| asked == name)
                && !privacy::is_secret(name, value))
    }
}

/// The directories of a search's runs.
pub fn runs(search: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(search.join(RUNS)).into_iter().flatten().flatten().map(|entry| entry.path())
}
