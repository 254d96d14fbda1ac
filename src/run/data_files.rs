//! Looks at the files that a program's trial has left, for `fix` to compare.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use walkdir::{DirEntry, WalkDir};

use super::RunDirectory;
use crate::evidence::Evidence;
use crate::search::fix::work_done::{self, Files};
use crate::util::os;

/// How far a directory is searched. A program may run in a home directory.
const MAX_DEPTH: usize = 4;
const MAX_ENTRIES: usize = 20_000;

/// A trial's directories, and when it began by their file system's clock.
pub struct Watched {
    data: PathBuf,
    working: PathBuf,
    began: SystemTime,
}

impl Watched {
    /// Notes the files before a trial. `data` is the trial's fresh directory, and `working` is where the program
    /// will run.
    pub fn new(data: &Path, working: &Path) -> std::io::Result<Self> {
        Ok(Self { data: data.into(), working: working.into(), began: data.metadata()?.modified()? })
    }

    /// What has been written since, in those directories or under a name that the recorder saw.
    pub fn files(&self, evidence: &Evidence) -> Files {
        let records = || evidence.records().into_iter().flatten();
        self.measure(
            records().flat_map(work_done::opened_files).collect(),
            records().flat_map(work_done::unopened_files).collect(),
        )
    }

    fn measure(&self, opened: BTreeSet<&str>, unopened: BTreeSet<&str>) -> Files {
        let is_missing = |name: &&str| matches!(self.working.join(name).try_exists(), Ok(false));
        let look_up = |name: &&str| self.working.join(name).metadata().ok();
        let is_new = |name: &&str| {
            let born = look_up(name).and_then(|file| file.created().ok());
            born.is_some_and(|born| born >= self.began)
        };
        // h5repro's own output may have been sent to a file there.
        let own = ["/dev/stdout", "/dev/stderr"].map(fs::metadata);
        let mut seen: HashSet<_> = own.iter().flatten().map(identity).collect();
        let written = (contents(&self.data).chain(contents(&self.working)))
            .chain(opened.iter().filter_map(look_up))
            .filter(|file| file.is_file() && file.modified().is_ok_and(|at| at >= self.began))
            .filter(|file| seen.insert(identity(file)));
        Files {
            bytes: (!opened.iter().any(is_missing)).then(|| written.map(|file| file.len()).sum()),
            missing: unopened.iter().copied().filter(is_missing).map(String::from).collect(),
            new: unopened.iter().copied().filter(is_new).map(String::from).collect(),
        }
    }
}

fn identity(file: &Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}

fn contents(directory: &Path) -> impl Iterator<Item = Metadata> {
    let entries = WalkDir::new(directory).max_depth(MAX_DEPTH).sort_by_file_name().into_iter();
    let entries = entries.filter_entry(|entry| entry.depth() == 0 || !is_foreign(entry));
    entries.take(MAX_ENTRIES).filter_map(|entry| entry.ok()?.path().symlink_metadata().ok())
}

/// Whether it isn't the program's output: a run directory, a core dump, or one of the hidden files
/// and locks that MPI-IO keeps beside a file while that is open.
fn is_foreign(entry: &DirEntry) -> bool {
    let name = os::lossy(entry.file_name());
    if entry.file_type().is_dir() {
        return name.starts_with('.') || RunDirectory::is_one(entry.path());
    }
    let is_core = name.trim_end_matches(|c: char| c == '.' || c.is_ascii_digit()) == "core";
    name.starts_with('.') || name.ends_with(".lock") || is_core
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_trial_wrote_is_counted_and_each_file_once() {
        let root = tempfile::tempdir().unwrap();
        let write = |name: &str, bytes: usize| {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, vec![0; bytes]).unwrap();
            fs::File::open(path).unwrap()
        };
        write("work/input", 1000).set_modified(SystemTime::UNIX_EPOCH).unwrap();
        fs::create_dir(root.path().join("data")).unwrap();
        let watched = Watched::new(&root.path().join("data"), &root.path().join("work")).unwrap();
        for (name, bytes) in [("data/a", 1), ("work/out/b", 2), ("scratch/c", 4)] {
            write(name, bytes);
        }
        for foreign in ["work/core.17", "work/b-1-2.lock", "work/.b.shfp.3"] {
            write(foreign, 1000);
        }
        let files = watched.measure(["out/b", "../scratch/c"].into(), ["input", "restart"].into());
        assert_eq!((files.bytes, files.missing), (Some(7), ["restart".into()].into()));
        assert_eq!(watched.measure(["deleted"].into(), [].into()).bytes, None);
    }
}
