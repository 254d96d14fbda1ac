//! Files to a `.tar.gz` with one folder in it, and back.

use std::io::{self, Read};
use std::path::{Component, Path};

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use itertools::Itertools;
use tar::{EntryType, Header};

use crate::report::{Files, is_inside};
use crate::util::os;

/// GitHub's limit for a file that is attached to an issue.
pub const MAX_PACKED: usize = 25_000_000;
/// No larger bundle is made, and none is read.
pub const MAX_UNPACKED: usize = 256 << 20;
pub const MAX_FILES: usize = 100_000;

/// The archive of these files; `None` if they are past a limit. It has no owner and no time, so the same files make
/// the same bytes.
pub fn pack(folder: &str, files: &Files) -> io::Result<Option<Vec<u8>>> {
    const TIME: u64 = 1_000_000_000;
    // A file takes a header, perhaps a long name, and padding.
    let size: usize = files.iter().map(|(name, content)| name.len() + content.len() + 2048).sum();
    if files.len() > MAX_FILES || size + (1 << 20) > MAX_UNPACKED {
        return Ok(None);
    }
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    for (name, content) in files {
        let mut header = Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(if name == super::reproducer::SCRIPT { 0o755 } else { 0o644 });
        header.set_mtime(TIME);
        header.set_uid(0);
        header.set_gid(0);
        archive.append_data(&mut header, Path::new(folder).join(name), &content[..])?;
    }
    Ok(Some(archive.into_inner()?.finish()?).filter(|packed| packed.len() <= MAX_PACKED))
}

pub fn unpack(packed: impl Read) -> Result<Files, String> {
    let mut stream = MultiGzDecoder::new(packed).take(MAX_UNPACKED as u64 + 1);
    let files = read_files(&mut stream).and_then(|files| {
        // Only at its end does gzip check its sum.
        io::copy(&mut stream, &mut io::sink()).map_err(damaged)?;
        Ok(files)
    });
    if stream.limit() == 0 { Err(too_large()) } else { files }
}

fn damaged(error: io::Error) -> String {
    format!("it is damaged, or no .tar.gz: {error}")
}

fn too_large() -> String {
    format!("it unpacks to more than the limit of {} MiB", MAX_UNPACKED >> 20)
}

fn read_files(stream: impl Read) -> Result<Files, String> {
    let (mut archive, mut files, mut folder) = (tar::Archive::new(stream), Files::new(), None);
    for (count, entry) in archive.entries().map_err(damaged)?.enumerate() {
        let mut entry = entry.map_err(damaged)?;
        let path = entry.path().map_err(damaged)?.into_owned();
        let mut parts = path.components().filter(|&part| part != Component::CurDir).map(os::lossy);
        let (top, name) = (parts.next(), parts.join("/"));
        let refuse = |why: &str| {
            Err(format!("its entry {} {why}", crate::util::text::clipped(&os::lossy(&path), 200)))
        };
        match entry.header().entry_type() {
            _ if count >= MAX_FILES => {
                return Err(format!("it has more than the limit of {MAX_FILES} files"));
            }
            EntryType::XGlobalHeader => continue,
            _ if !is_inside(&path) => return refuse("leaves the bundle's folder"),
            EntryType::Directory => continue,
            EntryType::Symlink | EntryType::Link => {
                return refuse("is a link, which no bundle has");
            }
            EntryType::Regular if name.is_empty() || *folder.get_or_insert(top.clone()) != top => {
                return refuse("lies outside the bundle's one folder");
            }
            EntryType::Regular if entry.size() > MAX_UNPACKED as u64 => return Err(too_large()),
            EntryType::Regular => {}
            _ => return refuse("is no plain file"),
        }
        let mut content = Vec::new();
        entry.read_to_end(&mut content).map_err(damaged)?;
        if files.insert(name, content).is_some() {
            return refuse("is there twice");
        }
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
        packed.write_all(bytes).unwrap();
        packed.finish().unwrap()
    }

    /// The library refuses to write most of these names, so they are put in by hand.
    fn header(name: &str, kind: EntryType, size: u64) -> Vec<u8> {
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_cksum();
        header.as_bytes().into()
    }

    #[test]
    fn what_is_packed_comes_back_and_no_damage_goes_unseen() {
        let files = Files::from([
            ("a".into(), b"one".into()),
            (format!("{}/é", "d".repeat(120)), vec![0xff; 700]),
        ]);
        let packed = pack("top", &files).unwrap().unwrap();
        assert_eq!(unpack(&packed[..]).unwrap(), files);
        for at in 0..packed.len() {
            assert!(unpack(&packed[..at]).unwrap_err().contains("damaged"), "cut at {at}");
            let mut flipped = packed.clone();
            flipped[at] ^= 0x10;
            assert!(unpack(&flipped[..]).ok().is_none_or(|read| read == files), "flipped at {at}");
        }
    }

    #[test]
    fn paths_that_leave_and_links_and_great_sizes_are_refused() {
        use EntryType::*;
        for (name, kind, size, words) in [
            ("top/../../x", Regular, 0, "leaves the bundle's folder"),
            ("/etc/x", Regular, 0, "leaves the bundle's folder"),
            ("../x/", Directory, 0, "leaves the bundle's folder"),
            ("other/x", Regular, 0, "outside the bundle's one folder"),
            ("x", Regular, 0, "outside the bundle's one folder"),
            ("top/x", Symlink, 0, "is a link"),
            ("top/x", Link, 0, "is a link"),
            ("top/x", Fifo, 0, "is no plain file"),
            ("./top/a", Regular, 0, "is there twice"),
            ("top/x", Regular, 1 << 40, "limit of 256 MiB"),
        ] {
            let packed = gzip(&[header("top/a", Regular, 0), header(name, kind, size)].concat());
            let refusal = unpack(&packed[..]).unwrap_err();
            assert!(refusal.contains(words), "{name}: {refusal}");
        }
        let many = gzip(&header("top/", Directory, 0).repeat(1000)).repeat(MAX_FILES / 1000 + 1);
        assert!(unpack(&many[..]).unwrap_err().contains("limit of 100000 files"));
        let zeros = gzip(&vec![0; 1 << 20]).repeat(257);
        assert!(unpack(&zeros[..]).unwrap_err().contains("limit of 256 MiB"));
    }
}
