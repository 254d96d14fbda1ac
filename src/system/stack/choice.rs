//! What `--stack` asks for.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::Family;
use super::conda::{Mpi, Spec};
use super::named::{Config, FILE};
use super::source::Recipe;
use crate::util::{Error, text};

pub const FORMS: &str = "system, system:openmpi, system:mpich, a prefix directory, hdf5=PREFIX,mpi=PREFIX, \
                         conda:hdf5=V,openmpi=V, source:PATH, smpi, or a name from h5repro.yaml";

#[derive(Clone, Debug, PartialEq)]
pub enum Choice {
    /// The system's MPI of one family, or whichever the environment gives.
    System(Option<&'static Family>),
    /// Without `mpi`, it is the one that the HDF5 links.
    Prefixes {
        hdf5: PathBuf,
        mpi: Option<PathBuf>,
    },
    Conda(Spec),
    Source(Recipe),
    /// SimGrid's simulated MPI.
    Smpi,
    /// One in h5repro.yaml; failing that, a directory.
    Named(String),
}

impl Default for Choice {
    fn default() -> Self {
        Self::System(None)
    }
}

/// `KEY=VALUE` pairs with commas between them. A key alone has an empty value.
fn pairs(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let pairs = text.split(',').filter(|pair| !pair.trim().is_empty());
    pairs
        .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
        .map(|(key, value)| (key.trim(), value.trim()))
}

impl FromStr for Choice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, rest) = text.split_once(':').unwrap_or((text, ""));
        match kind.to_lowercase().as_str() {
            "system" if rest.is_empty() => Ok(Self::System(None)),
            "system" => {
                Family::named(rest).map(|family| Self::System(Some(family))).ok_or_else(|| {
                    let names = Family::ALL.map(|family| Self::System(Some(family)));
                    format!("expected system, {}", text::join(names, " or "))
                })
            }
            "smpi" if rest.is_empty() => Ok(Self::Smpi),
            "conda" => conda(rest).map(Self::Conda),
            "source" => source(rest).map(Self::Source),
            _ if text.starts_with("hdf5=") || text.starts_with("mpi=") => prefixes(text),
            _ if text.contains('/') => Ok(Self::Prefixes { hdf5: text.into(), mpi: None }),
            _ if text.is_empty() => Err(format!("expected {FORMS}")),
            _ => Ok(Self::Named(text.into())),
        }
    }
}

fn prefixes(text: &str) -> Result<Choice, String> {
    let (mut hdf5, mut mpi) = (None, None);
    for (key, value) in pairs(text) {
        match key {
            "hdf5" if hdf5.is_none() && !value.is_empty() => hdf5 = Some(value.into()),
            "mpi" if mpi.is_none() && !value.is_empty() => mpi = Some(value.into()),
            _ => return Err(format!("expected hdf5=PREFIX,mpi=PREFIX, and found `{key}`")),
        }
    }
    Ok(Choice::Prefixes { hdf5: hdf5.ok_or("hdf5=PREFIX is missing")?, mpi })
}

fn conda(text: &str) -> Result<Spec, String> {
    let (mut hdf5, mut mpi) = (None, None);
    for (key, version) in pairs(text) {
        if !version.split('.').all(|part| version.is_empty() || part.parse::<u32>().is_ok()) {
            return Err(format!("`{version}` is not a version, such as 1.14.6"));
        }
        let version = Some(version.to_owned()).filter(|version| !version.is_empty());
        let is_repeated = match key.to_lowercase().as_str() {
            "hdf5" => hdf5.replace(version).is_some(),
            name => mpi.replace((name.parse::<Mpi>()?, version)).is_some(),
        };
        if is_repeated {
            return Err("a stack has one HDF5 and one MPI".into());
        }
    }
    let (mpi, mpi_version) = mpi.unwrap_or_default();
    Ok(Spec { hdf5: hdf5.flatten(), mpi, mpi_version })
}

fn source(text: &str) -> Result<Recipe, String> {
    let (path, settings) = text.split_once(',').unwrap_or((text, ""));
    let mut recipe = Recipe { path: path.into(), ..Recipe::default() };
    for (key, value) in pairs(settings) {
        match key {
            _ if value.is_empty() => return Err(format!("`{key}` needs a value")),
            "rev" => recipe.revision = Some(value.into()),
            "patch" => recipe.patches.push(value.into()),
            "mpi" => recipe.mpi = Some(value.into()),
            _ => return Err(format!("unknown key `{key}`; a source stack has rev, patch and mpi")),
        }
    }
    if path.is_empty() { Err("expected source:PATH".into()) } else { Ok(recipe) }
}

impl Choice {
    /// Refuses a name or a path that leads nowhere, without installing anything.
    pub fn check(&self) -> Result<(), Error> {
        let is_there = |path: &PathBuf, what: &str, test: fn(&Path) -> bool| {
            test(path).then_some(()).ok_or_else(|| {
                Error::Usage(format!("--stack {self}: {} is not {what}", path.display()))
            })
        };
        match self {
            Self::System(_) | Self::Conda(_) | Self::Smpi => Ok(()),
            Self::Prefixes { hdf5, mpi } => [hdf5]
                .into_iter()
                .chain(mpi)
                .try_for_each(|prefix| is_there(prefix, "a directory", Path::is_dir)),
            Self::Source(recipe) => [&recipe.path]
                .into_iter()
                .chain(&recipe.patches)
                .try_for_each(|path| is_there(path, "there", Path::exists)),
            Self::Named(name) => {
                let stacks = Config::find()?.stacks;
                if stacks.contains_key(name) || Path::new(name).is_dir() {
                    return Ok(());
                }
                let near = text::nearest(name, stacks.keys().map(String::as_str));
                let near = near
                    .map(|near| format!("; the nearest in {FILE} is `{near}`"))
                    .unwrap_or_default();
                Err(Error::Usage(format!("there is no stack `{name}`{near}\nA stack is {FORMS}.")))
            }
        }
    }

    /// Changes when what it stands for is edited, as far as can be seen without making it.
    pub fn identity(&self) -> String {
        let content = match self {
            Self::Source(recipe) => recipe.inputs().ok(),
            Self::Named(_) => Config::find().ok().map(|config| format!("{:?}", config.stacks)),
            _ => None,
        };
        format!("{self} {content:?}")
    }

    /// The choice with its paths taken to start at `directory`.
    pub fn within(mut self, directory: &Path) -> Self {
        let paths: Vec<_> = match &mut self {
            Self::Prefixes { hdf5, mpi } => [hdf5].into_iter().chain(mpi).collect(),
            Self::Source(Recipe { path, patches, mpi, .. }) => {
                if let Some(prefix) = mpi.as_mut().filter(|mpi| Family::named(mpi).is_none()) {
                    *prefix = crate::util::os::lossy(directory.join(&*prefix));
                }
                [path].into_iter().chain(patches).collect()
            }
            Self::System(_) | Self::Conda(_) | Self::Smpi | Self::Named(_) => Vec::new(),
        };
        paths.into_iter().for_each(|path| *path = directory.join(&*path));
        self
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::System(None) => f.write_str("system"),
            Self::System(Some(family)) => write!(f, "system:{}", family.keyword),
            Self::Prefixes { hdf5, mpi: None } => hdf5.display().fmt(f),
            Self::Prefixes { hdf5, mpi: Some(mpi) } => {
                write!(f, "hdf5={},mpi={}", hdf5.display(), mpi.display())
            }
            Self::Conda(spec) => spec.fmt(f),
            Self::Source(Recipe { path, revision, patches, mpi }) => {
                write!(f, "source:{}", path.display())?;
                revision.iter().try_for_each(|revision| write!(f, ",rev={revision}"))?;
                patches.iter().try_for_each(|patch| write!(f, ",patch={}", patch.display()))?;
                mpi.iter().try_for_each(|mpi| write!(f, ",mpi={mpi}"))
            }
            Self::Smpi => f.write_str("smpi"),
            Self::Named(name) => f.write_str(name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_is_written_as_it_is_read() {
        for text in [
            "system",
            "system:mpich",
            "/opt/hdf5",
            "hdf5=/opt/a,mpi=/opt/b",
            "conda:hdf5=1.12.2,openmpi=4.1.4",
            "conda:hdf5,impi",
            "source:../hdf5,rev=v1,patch=a.diff,patch=b.diff,mpi=mpich",
            "smpi",
            "cluster",
        ] {
            assert_eq!(text.parse::<Choice>().unwrap().to_string(), text);
        }
        assert_eq!(
            "Conda:MPICH=4, hdf5=2".parse::<Choice>().unwrap().to_string(),
            "conda:hdf5=2,mpich=4"
        );
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, words) in [
            ("system:lam", "system:openmpi"),
            ("conda:lam", "openmpi, mpich"),
            ("conda:hdf5=1.x", "not a version"),
            ("conda:openmpi,mpich", "one MPI"),
            ("mpi=/opt/b", "hdf5=PREFIX is missing"),
            ("source:a,branch=b", "unknown key"),
        ] {
            assert!(text.parse::<Choice>().unwrap_err().contains(words), "{text}");
        }
    }
}
