//! Reads a user's git repository, and changes nothing in it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::util::{Error, os};

const LIMIT: Duration = Duration::from_secs(600);

pub struct Repository {
    pub root: PathBuf,
    /// From the root to the directory that it was found from.
    pub inner: PathBuf,
}

fn git(directory: &Path, arguments: &[&str]) -> Result<String, Error> {
    let mut git = Command::new("git");
    // Under `git bisect run` or a hook, these would point every command at that repository.
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    os::output_within(git.arg("-C").arg(directory).args(arguments), LIMIT).map_err(|complaint| {
        Error::Usage(format!("git {} fails in {}: {complaint}", arguments[0], directory.display()))
    })
}

impl Repository {
    pub fn at(directory: &Path) -> Result<Self, Error> {
        let [root, inner] =
            ["--show-toplevel", "--show-prefix"].map(|what| git(directory, &["rev-parse", what]));
        Ok(Self { root: root?.into(), inner: inner?.into() })
    }

    pub fn commit(&self, revision: &str) -> Result<String, Error> {
        git(
            &self.root,
            &[
                "rev-parse",
                "--verify",
                "--quiet",
                "--end-of-options",
                &format!("{revision}^{{commit}}"),
            ],
        )
        .map_err(|_| Error::Usage(format!("{} has no revision `{revision}`", self.root.display())))
    }

    /// The commits from `old` to `new`, with both, along first parents.
    pub fn history(&self, old: &str, new: &str) -> Result<Vec<String>, Error> {
        let [first, last] = [self.commit(old)?, self.commit(new)?];
        let later = git(
            &self.root,
            &[
                "rev-list",
                "--first-parent",
                "--ancestry-path",
                "--reverse",
                &format!("{first}..{last}"),
            ],
        )?;
        if later.is_empty() {
            return Err(Error::Usage(format!(
                "`{old}` doesn't come before `{new}` along first parents"
            )));
        }
        Ok([first].into_iter().chain(later.lines().map(String::from)).collect())
    }

    /// A file's path from the root, if it is under version control. `path` may start here or there.
    pub fn tracked(&self, path: &Path) -> Option<PathBuf> {
        let file = [path.into(), self.root.join(&self.inner).join(path)]
            .iter()
            .find_map(|path: &PathBuf| path.canonicalize().ok())?;
        let inside = file.strip_prefix(&self.root).ok()?;
        git(&self.root, &["ls-files", "--error-unmatch", "--", &os::lossy(inside)])
            .ok()
            .map(|_| inside.into())
    }

    pub fn subject(&self, commit: &str) -> Option<String> {
        git(&self.root, &["log", "-1", "--format=%s", commit]).ok()
    }

    /// Checks the commit out in an empty directory, as a clone that borrows this one's objects.
    pub fn export(&self, commit: &str, to: &Path) -> Result<(), Error> {
        git(to, &["clone", "--quiet", "--shared", "--no-checkout", &os::lossy(&self.root), "."])?;
        git(to, &["checkout", "--quiet", "--detach", commit]).map(drop)
    }
}
