//! A thin, safe layer over Linux.
#![allow(unsafe_code)]

mod elf;
mod identity;
pub mod inheritance;
mod process;
mod scratch;
pub mod signals;

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use elf::Module;
pub use identity::Identity;
pub use process::{
    CommandExt, Exit, ancestors, descendants, descendants_quickly, end_as, handles, ignores,
    is_alive, is_ignored, stop_descendants,
};
pub use process::{
    Sleep, output_within, run_logged, send_if_handled, sleep_of, threads, wait_or_kill,
};
pub use scratch::Scratch;

/// Writes a file so that a reader sees the old content or the new, never a part.
pub fn write_atomically(path: &Path, content: &[u8]) -> io::Result<()> {
    replace(path, |file| file.write_all(content))
}

/// Writes a file at once, for no one else to read.
pub fn write_privately(path: &Path, content: &[u8]) -> io::Result<()> {
    write_with_mode(path, 0o600, |file| file.write_all(content))
}

/// Writes a file at once, from content that is streamed.
pub fn replace<T>(path: &Path, write: impl FnOnce(&mut File) -> io::Result<T>) -> io::Result<T> {
    write_with_mode(path, 0o666, write)
}

fn write_with_mode<T>(
    path: &Path,
    mode: u32,
    write: impl FnOnce(&mut File) -> io::Result<T>,
) -> io::Result<T> {
    use std::os::unix::fs::PermissionsExt;
    let mut file = tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(mode))
        .tempfile_in(path.parent().unwrap_or(Path::new(".")))?;
    let result = write(file.as_file_mut())?;
    file.persist(path)?;
    Ok(result)
}

/// Reads a text file that a user has written. It may be a device or a pipe that never ends.
pub fn read_text(path: &Path, max_mebibytes: u64) -> io::Result<String> {
    use std::io::Read;
    let (limit, mut bytes) = (max_mebibytes << 20, Vec::new());
    if File::open(path)?.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::other(format!(
            "it is larger than the limit of {max_mebibytes} MiB"
        )));
    }
    String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8; save it as UTF-8"))
}

/// The first few lines of a log that say something, as text that is safe to print.
pub fn head(path: &Path, lines: usize) -> String {
    use std::io::Read;
    let mut bytes = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(1 << 16).read_to_end(&mut bytes));
    let text = String::from_utf8_lossy(&bytes);
    let said = text.lines().filter(|line| line.contains(char::is_alphanumeric)).take(lines);
    crate::util::text::printable(&crate::util::text::join(said, "\n"))
}

/// The last few lines of a log, as text that is safe to print.
pub fn tail(path: &Path) -> String {
    use std::io::{Read, Seek, SeekFrom};
    const BYTES: u64 = 4096;
    let mut bytes = Vec::new();
    let _ = File::open(path).and_then(|mut file| {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(BYTES)))?;
        file.take(BYTES).read_to_end(&mut bytes)
    });
    let text = String::from_utf8_lossy(&bytes).replace('\t', " ");
    // Half a name or half a secret would not be known for one, when a bundle is made.
    let is_cut = bytes.len() as u64 == BYTES;
    let text = text.split_once([' ', '\n']).filter(|_| is_cut).map_or(&*text, |(_, rest)| rest);
    // Launchers frame their messages with rules.
    let lines: Vec<_> = text.lines().filter(|line| line.contains(char::is_alphanumeric)).collect();
    crate::util::text::printable(&lines[lines.len().saturating_sub(12)..].join("\n"))
}

/// Removes Rust's handler for stack overflows, which the recorder would take for the program's own.
pub fn restore_default_fault_handling() {
    for signal in [libc::SIGSEGV, libc::SIGBUS] {
        // SAFETY: the default disposition runs no code of ours.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

/// Removes a System V shared-memory segment.
pub fn remove_segment(id: i32) {
    // SAFETY: IPC_RMID reads nothing through the buffer, which may be null.
    unsafe { libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut()) };
}

/// A file that is only in memory.
pub fn nameless(name: &str) -> io::Result<File> {
    // rustix makes the system call itself. glibc has it only from 2.27 on.
    Ok(rustix::fs::memfd_create(name, rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

/// The path by which another process opens a file that this one has open.
pub fn path_of(file: &File) -> std::path::PathBuf {
    format!("/proc/{}/fd/{}", std::process::id(), std::os::fd::AsRawFd::as_raw_fd(file)).into()
}

pub fn hostname() -> String {
    lossy(nix::unistd::gethostname().unwrap_or_default())
}

pub fn is_this_host(name: &str) -> bool {
    name == "localhost" || name.split('.').next() == hostname().split('.').next()
}

/// This process's command line, as a user would type it.
pub fn command_line() -> Vec<String> {
    ["h5repro".into()].into_iter().chain(std::env::args_os().skip(1).map(lossy)).collect()
}

/// Makes a network file system ask its server what a directory holds, as opening it does. Otherwise
/// a file that another host has made or replaced can go unseen for a minute.
pub fn refresh(directory: &Path) {
    let _ = File::open(directory);
}

pub fn lossy(text: impl AsRef<OsStr>) -> String {
    text.as_ref().to_string_lossy().into_owned()
}

/// A panic ends the program, so no lock is ever found poisoned.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
