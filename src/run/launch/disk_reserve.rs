//! Room on the disk that is set aside for a message, so that a job can be watched when the disk is full.
//!
//! It is written in place, where a reader may meet half of a change. So its first line is the digest of
//! its second.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use nix::fcntl::{FallocateFlags, fallocate};

use crate::util::text;

/// Does nothing on a file system that can't.
pub fn set_aside(path: &Path, bytes: i64) {
    if let Ok(file) = File::create(path) {
        let _ = fallocate(file, FallocateFlags::FALLOC_FL_KEEP_SIZE, 0, bytes);
    }
}

/// Writes a line, which has no newline, into the room that was set aside.
pub fn write(path: &Path, line: &[u8]) -> io::Result<()> {
    let content = [text::digest(line).as_bytes(), b"\n", line, b"\n"].concat();
    File::options().write(true).open(path)?.write_all_at(&content, 0)
}

pub fn read(path: &Path) -> Option<Vec<u8>> {
    let content = fs::read(path).ok()?;
    let mut lines = content.split(|&byte| byte == b'\n');
    let (digest, line) = (lines.next()?, lines.next()?);
    (digest == text::digest(line).as_bytes()).then(|| line.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_message_is_read_unless_it_is_torn() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("reserve");
        set_aside(&path, 4096);
        assert_eq!(read(&path), None);
        write(&path, b"a long message").unwrap();
        write(&path, b"short").unwrap();
        assert_eq!(read(&path).unwrap(), b"short");
        let torn = fs::read_to_string(&path).unwrap().replace("short", "shirt");
        fs::write(&path, torn).unwrap();
        assert_eq!(read(&path), None);
    }
}
