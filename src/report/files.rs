//! The files that a report refers to: in a run directory, or in a bundle.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use crate::util::os;

/// A scenario's name in the run directory.
pub const SCENARIO_FILE: &str = "scenario.yaml";
/// The same for a scenario's C.
pub const C_FILE: &str = "program.c";
/// And for a trace, whose replayer is then the C file.
pub const TRACE_FILE: &str = "trace.txt";
/// The name of the program that is compiled from a source file.
pub const EXECUTABLE: &str = "program";

/// The name of a user's source file in the run directory. It keeps its extension, which tells a compiler how to read it.
pub fn program_file(source: &Path) -> String {
    os::lossy(Path::new(C_FILE).with_extension(source.extension().unwrap_or_default()))
}

/// Where the files of a report can be read.
pub trait FileSource {
    /// An [`excerpt`] of a file; `None` if it isn't there.
    fn excerpt(&self, path: &str, limit: usize) -> Option<Excerpt>;
}

pub struct Excerpt {
    pub text: String,
    pub is_whole: bool,
}

/// The contents of files, by their paths.
pub type Files = BTreeMap<String, Vec<u8>>;

impl FileSource for Files {
    fn excerpt(&self, path: &str, limit: usize) -> Option<Excerpt> {
        excerpt(Cursor::new(self.get(path)?), limit).ok()
    }
}

/// A report may have come from anyone, so no path in it, and no link, leads out of its directory.
impl FileSource for PathBuf {
    fn excerpt(&self, path: &str, limit: usize) -> Option<Excerpt> {
        let file = self.join(path).canonicalize().ok().filter(|file| file.is_file())?;
        file.starts_with(self.canonicalize().ok()?)
            .then(|| excerpt(File::open(file).ok()?, limit).ok())?
    }
}

/// Whether a relative path stays below where it starts.
pub fn is_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

/// All of a file as text or, if it has over `limit` bytes, its head and its tail. No word is cut in two,
/// since half a name or half a secret would no longer be known for one.
fn excerpt(mut file: impl Read + Seek, limit: usize) -> io::Result<Excerpt> {
    let size = file.seek(SeekFrom::End(0))?;
    let mut read = |from: u64, bytes: u64| {
        let mut part = Vec::new();
        file.seek(SeekFrom::Start(from))?;
        file.by_ref().take(bytes).read_to_end(&mut part)?;
        io::Result::Ok(String::from_utf8_lossy(&part).into_owned())
    };
    let half = limit as u64 / 2;
    if size <= limit as u64 {
        return Ok(Excerpt { text: read(0, size)?, is_whole: true });
    }
    let (head, tail) = (read(0, half)?, read(size - half, half)?);
    let head = head.rsplit_once('\n').or(head.rsplit_once(' ')).unwrap_or_default().0;
    let tail = tail.split_once('\n').or(tail.split_once(' ')).unwrap_or_default().1;
    let text = format!("{head}\n[h5repro: the middle of these {size} bytes is cut]\n{tail}");
    Ok(Excerpt { text, is_whole: false })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_file_keeps_whole_words_at_both_ends() {
        let cut = |text: &str| excerpt(Cursor::new(text), 20).unwrap().text;
        assert_eq!(cut("short\n"), "short\n");
        let note = "[h5repro: the middle of these 28 bytes is cut]";
        assert_eq!(
            cut("one\ntwo\nthree\nfour\nfive\nsix\n"),
            format!("one\ntwo\n{note}\nfive\nsix\n")
        );
        assert_eq!(cut(&"x".repeat(28)), format!("\n{note}\n"));
    }

    #[test]
    fn nothing_outside_a_directory_is_read() {
        let outer = tempfile::tempdir().unwrap();
        let (inner, secret) = (outer.path().join("run"), outer.path().join("secret"));
        std::fs::create_dir(&inner).unwrap();
        [&secret, &inner.join("own")].iter().for_each(|file| std::fs::write(file, "x").unwrap());
        std::os::unix::fs::symlink(&secret, inner.join("link")).unwrap();
        let paths = ["own", "link", "../secret", secret.to_str().unwrap()];
        assert_eq!(paths.map(|path| inner.excerpt(path, 9).is_some()), [true, false, false, false]);
    }
}
