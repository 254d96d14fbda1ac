//! Private temporary directories, which a later run can remove if their owner is killed.
//!
//! Beside each is a marker that its owner keeps locked. A marker that can be locked has lost its owner.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::unistd::geteuid;

const PREFIX: &str = "h5repro-";
const SUFFIX: &str = ".lock";

/// Dropping it removes the directory.
#[derive(Debug)]
pub struct Scratch {
    directory: PathBuf,
    marker: File,
    /// Whether the directory turns out to be another user's, so that only the marker goes.
    is_foreign: bool,
}

/// A marker's first line. It has the host, since a shared file system's locks may not reach the others.
fn heading() -> String {
    format!("A scratch directory of h5repro's, on {}.\n", super::hostname())
}

impl Scratch {
    pub fn new() -> io::Result<Self> {
        Self::within(&std::env::temp_dir())
    }

    pub fn within(parent: &Path) -> io::Result<Self> {
        let marker = tempfile::Builder::new().prefix(PREFIX).suffix(SUFFIX).tempfile_in(parent)?;
        let directory = marker.path().with_extension("");
        DirBuilder::new().mode(0o700).create(&directory)?;
        let mut scratch = Self { directory, marker: marker.keep()?.0, is_foreign: false };
        // Without a lock or a heading it is as good, but is never taken for abandoned.
        if scratch.marker.lock().is_ok() {
            let _ = scratch.marker.write_all(heading().as_bytes());
        }
        Ok(scratch)
    }

    /// Takes over those that this user's killed processes have left on this host, each with its notes.
    pub fn abandoned(parent: &Path) -> impl Iterator<Item = (Self, String)> {
        let entries = fs::read_dir(parent).into_iter().flatten().flatten();
        entries.filter_map(|entry| {
            entry.file_name().to_str()?.strip_prefix(PREFIX)?.strip_suffix(SUFFIX)?;
            let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
            // NFS locks only what is open for writing.
            let marker =
                File::options().read(true).write(true).custom_flags(flags).open(entry.path());
            let (marker, mut text) = (marker.ok()?, String::new());
            let is_ours = |file: fs::Metadata| file.uid() == geteuid().as_raw();
            marker.metadata().ok().filter(|file| file.is_file() && is_ours(file.clone()))?;
            marker.try_lock().ok()?;
            // Its owner may have removed it, since it was opened.
            marker.metadata().ok().filter(|file| file.nlink() > 0 && entry.path().exists())?;
            (&marker).take(1 << 20).read_to_string(&mut text).ok()?;
            let notes = text.strip_prefix(&heading())?.to_owned();
            let directory = entry.path().with_extension("");
            let is_foreign = !fs::symlink_metadata(&directory).is_ok_and(is_ours);
            Some((Self { directory, marker, is_foreign }, notes))
        })
    }

    pub fn path(&self) -> &Path {
        &self.directory
    }

    /// Leaves a line for whoever finds this abandoned.
    pub fn note(&self, line: &str) {
        let _ = (&self.marker).write_all(format!("{line}\n").as_bytes());
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What can't be removed now keeps its marker, for a later run.
        if self.is_foreign
            || fs::remove_dir_all(&self.directory).is_ok()
            || !self.directory.exists()
        {
            let _ = fs::remove_file(self.directory.with_added_extension(&SUFFIX[1..]));
        }
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn names(parent: &Path) -> Vec<String> {
        let name =
            |entry: io::Result<fs::DirEntry>| crate::util::os::lossy(entry.unwrap().file_name());
        fs::read_dir(parent).unwrap().map(name).sorted().collect()
    }

    #[test]
    fn it_is_private_and_goes_when_it_is_dropped() {
        let parent = tempfile::tempdir().unwrap();
        let scratch = Scratch::within(parent.path()).unwrap();
        let mode = |name: &String| fs::metadata(parent.path().join(name)).unwrap().mode() & 0o77;
        assert_eq!(names(parent.path()).iter().map(mode).collect_vec(), [0; 2]);
        drop(scratch);
        assert_eq!(names(parent.path()), [] as [String; 0]);
    }

    #[test]
    fn only_what_has_lost_its_owner_on_this_host_is_taken_over() {
        let parent = tempfile::tempdir().unwrap();
        let plant = |name: &str, marker: &str| {
            fs::create_dir_all(parent.path().join(name).join("inner")).unwrap();
            fs::write(parent.path().join(format!("{name}{SUFFIX}")), marker).unwrap();
        };
        let _living = Scratch::within(parent.path()).unwrap();
        plant("h5repro-far", &heading().replace(".\n", "2.\n"));
        plant("h5repro-users", "mine\n");
        plant("other", &heading());
        fs::create_dir(parent.path().join("h5repro-runs")).unwrap();
        let before = names(parent.path());

        plant("h5repro-dead", &(heading() + "a note\n"));
        let notes = Scratch::abandoned(parent.path()).map(|(_, notes)| notes).collect_vec();
        assert_eq!(notes, ["a note\n"]);
        assert_eq!(names(parent.path()), before);
    }
}
