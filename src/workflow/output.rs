//! Files that the user names. One that is there already may be theirs, and is left alone.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use crate::report::Format;
use crate::util::{Error, os};

/// Writes a file. One that is there stays unless it would come out the same, or it is to be `replaced`.
pub fn save(path: &Path, content: &[u8], replaced: bool) -> Result<(), Error> {
    let write = || match fs::metadata(path) {
        Ok(found) if replaced || !found.is_file() => fs::write(path, content),
        Ok(found) if found.len() == content.len() as u64 && fs::read(path)? == content => Ok(()),
        _ => File::create_new(path)?.write_all(content),
    };
    write().map_err(|error| refusal(path, error))
}

/// Writes a file whose content may not fit in memory. A plain file appears whole or not at all.
pub fn stream(
    path: &Path,
    replaced: bool,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Error> {
    check_free(path, replaced)?;
    let written = match fs::symlink_metadata(path) {
        Ok(found) if !found.is_file() => File::create(path).and_then(|mut file| write(&mut file)),
        _ => os::replace(path, |file| write(file)),
    };
    written.map_err(|error| refusal(path, error))
}

pub fn check_free(path: &Path, replaced: bool) -> Result<(), Error> {
    // An empty one may be standard output, under another name.
    match !replaced && fs::metadata(path).is_ok_and(|found| found.is_file() && found.len() > 0) {
        true => Err(refusal(path, ErrorKind::AlreadyExists.into())),
        false => Ok(()),
    }
}

pub fn refusal(path: &Path, error: io::Error) -> Error {
    let remedy =
        if error.kind() == ErrorKind::AlreadyExists { "; --force replaces it" } else { "" };
    Error::Usage(format!("can't write {}: {error}{remedy}", path.display()))
}

/// Whether a file is empty, or a report that h5repro has written in this format.
pub fn is_spare(path: &Path, format: Format) -> bool {
    let mut start = Vec::new();
    let read = path.is_file()
        && File::open(path).and_then(|file| file.take(512).read_to_end(&mut start)).is_ok();
    read && (start.is_empty() || format.has_made(&String::from_utf8_lossy(&start)))
}
