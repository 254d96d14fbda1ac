//! Has a command load the recorder.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::resource::{Resource, getrlimit};

use super::{Hidden, LIBRARY_NAME};
use crate::util::{os, text};

/// The library as nameless memory, which needs no writable or executable directory.
pub fn in_memory(hidden: &Hidden) -> io::Result<File> {
    let mut library = os::nameless(LIBRARY_NAME)?;
    library.write_all(&hidden.apply()).map(|()| library)
}

/// The library as a file in this directory, for a job that must not depend on any process of h5repro's.
pub fn on_disk(hidden: &Hidden, directory: &Path) -> io::Result<PathBuf> {
    let content = hidden.apply();
    let path = directory.join(format!("{LIBRARY_NAME}-{}.so", text::digest(&content)));
    fs::DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    let flags = nix::sys::statvfs::statvfs(directory)?.flags();
    let problem = if fs::symlink_metadata(directory)?.uid() != nix::unistd::geteuid().as_raw() {
        "it is another user's"
    } else if flags.contains(nix::sys::statvfs::FsFlags::ST_NOEXEC) {
        "it is mounted noexec"
    } else if os::lossy(&path).contains([' ', ':', ';', '$']) {
        "the loader can't take its path"
    } else if fs::metadata(&path).is_ok_and(|file| file.len() == content.len() as u64) {
        return Ok(path);
    } else if getrlimit(Resource::RLIMIT_FSIZE)?.0 < content.len() as u64 {
        "the limit on a file's size is too low"
    } else {
        return os::write_atomically(&path, &content).map(|()| path);
    };
    Err(io::Error::other(problem))
}

/// The variables that have a process load the library.
pub fn variables(library: &Path) -> [(&'static str, &OsStr); 2] {
    // AddressSanitizer otherwise refuses to start behind any other library.
    [("LD_PRELOAD", library.as_os_str()), ("ASAN_OPTIONS", OsStr::new("verify_asan_link_order=0"))]
}

/// Has `command` load the library, ahead of what the user preloads, and in place of any that an outer `watch` does.
pub fn preload(library: &Path, command: &mut Command) {
    for (name, ours) in variables(library) {
        let chosen = command.get_envs().find(|(set, _)| *set == name).and_then(|(_, value)| value);
        let users = chosen.map(Into::into).or_else(|| std::env::var_os(name)).unwrap_or_default();
        let is_kept = |part: &PathBuf| {
            !part.as_os_str().is_empty() && !os::lossy(part).contains(LIBRARY_NAME)
        };
        let mut value = OsString::from(ours);
        std::env::split_paths(&users)
            .filter(is_kept)
            .for_each(|part| value.extend([":".as_ref(), part.as_os_str()]));
        command.env(name, value);
    }
}
