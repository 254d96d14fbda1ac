//! The stacks that a project names in h5repro.yaml.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

use super::{Choice, Requester, Stack};
use crate::util::{Error, os};

pub const FILE: &str = "h5repro.yaml";
const MAX_MEBIBYTES: u64 = 1;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub stacks: BTreeMap<String, Named>,
    /// Where the file is.
    #[serde(skip)]
    directory: PathBuf,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Named {
    /// A shell command, such as `module load hdf5`, whose environment is taken over.
    setup: Option<String>,
    env: BTreeMap<String, String>,
    launcher: Option<PathBuf>,
    /// Any other form of `--stack`. The default is `system`, as the rest makes that.
    stack: Option<String>,
}

impl Config {
    /// Reads the file in the current directory, or the nearest above it. Above, it has to be the user's own, since
    /// it runs commands.
    pub fn find() -> Result<Self, Error> {
        use std::os::unix::fs::MetadataExt;
        let here = std::env::current_dir().unwrap_or_default();
        let has_one = |directory: &&std::path::Path| {
            let file = directory.join(FILE).metadata();
            file.is_ok_and(|file| {
                *directory == here || file.uid() == nix::unistd::geteuid().as_raw()
            })
        };
        let Some(directory) = here.ancestors().find(has_one) else { return Ok(Self::default()) };
        let path = directory.join(FILE);
        let refuse = |reason: String| Error::Usage(format!("{}: {reason}", path.display()));
        let text =
            os::read_text(&path, MAX_MEBIBYTES).map_err(|error| refuse(error.to_string()))?;
        let options = serde_saphyr::options! { with_snippet: false };
        let config: Option<Self> = serde_saphyr::from_str_with_options(&text, options)
            .map_err(|error| refuse(error.to_string()))?;
        Ok(Self { directory: directory.into(), ..config.unwrap_or_default() })
    }

    pub fn provide(
        &self,
        name: &str,
        named: &Named,
        requester: &Requester,
    ) -> Result<Stack, Error> {
        let refuse = |reason: &str| Error::Usage(format!("{FILE}, stack `{name}`: {reason}"));
        let choice = match named
            .stack
            .as_deref()
            .map(str::parse)
            .transpose()
            .map_err(|reason: String| refuse(&reason))?
        {
            Some(Choice::Named(directory)) => {
                Choice::Prefixes { hdf5: directory.into(), mpi: None }
            }
            choice => choice.unwrap_or_default(),
        };
        let mut base = Stack::default();
        if let Some(script) = &named.setup {
            base.set_up(script, &self.directory)?;
        }
        base.env.extend(named.env.clone());
        let mut stack = base.with(&choice.within(&self.directory), requester)?;
        let within = |path: &PathBuf| {
            if path.components().count() > 1 { self.directory.join(path) } else { path.clone() }
        };
        stack.launcher = named.launcher.as_ref().map(within);
        Ok(stack)
    }
}
