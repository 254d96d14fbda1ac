//! Under `h5repro watch` a rank has no supervisor. It starts an observer: a process that is not its child, and that it can
//! do without.

use std::ffi::{CString, c_int, c_long};
use std::fs::{self, File};
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};

use crate::protocol::shared_state::{
    self, ControlBlock, HEADER, MEMORY_NAME, OBSERVER_VARIABLE, OBSERVERS_MEMORY, WAKE_SIGNAL,
};
use crate::sys::{self, Word};

/// The longest that a rank's end is put off for its observer.
const PATIENCE: Duration = Duration::from_secs(60);
/// The recorder's descriptors start here, so that the program's get the numbers that they would have got.
const FIRST_DESCRIPTOR: c_int = 500;

/// A path that is there for as long as the observer runs.
static SIGN_OF_LIFE: OnceLock<CString> = OnceLock::new();

/// The file that standard error was when the process started.
static FIRST_STANDARD_ERROR: OnceLock<(u64, u64)> = OnceLock::new();

#[used]
#[cfg_attr(not(test), unsafe(link_section = ".init_array"))]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn note_standard_error() {
        sys::keeping_errno(|| file_of(2).map(|it| FIRST_STANDARD_ERROR.set((it.dev(), it.ino()))));
    }
    note_standard_error
};

fn file_of(descriptor: c_int) -> Option<fs::Metadata> {
    fs::metadata(format!("/proc/self/fd/{descriptor}")).ok()
}

/// The descriptor on which the user sees errors. pytest moves it, and puts a nameless file in its place, which is lost
/// if the job is killed.
fn standard_error() -> c_int {
    let is_first = |&descriptor: &c_int| {
        file_of(descriptor)
            .is_some_and(|it| FIRST_STANDARD_ERROR.get() == Some(&(it.dev(), it.ino())))
    };
    let is_captured = file_of(2).is_some_and(|it| it.is_file() && it.nlink() == 0);
    is_captured.then(|| (2..FIRST_DESCRIPTOR).find(is_first)).flatten().unwrap_or(2)
}

pub fn is_used() -> bool {
    SIGN_OF_LIFE.get().is_some()
}

/// Makes the shared memory, if this process is to be observed.
pub fn new_memory() -> Option<File> {
    std::env::var_os(OBSERVER_VARIABLE)?;
    // Going past that limit would raise a signal.
    (sys::file_size_limit() >= shared_state::SIZE as u64).then_some(())?;
    let name = CString::new(MEMORY_NAME).ok()?;
    // SAFETY: a C string, and no flags.
    let memory =
        owned(unsafe { sys::syscall(sys::SYS_MEMFD_CREATE, name.as_ptr(), 0 as c_long) } as c_int)?;
    memory.set_len(shared_state::SIZE as u64).ok()?;
    memory.write_all_at(HEADER.as_bytes(), 0).ok()?;
    out_of_the_way(memory)
}

fn new_log() -> Option<File> {
    let name = format!("h5repro-calls-{}-{}", std::process::id(), shared_state::ticks());
    let path = std::env::temp_dir().join(name);
    let log =
        File::options().read(true).write(true).create_new(true).mode(0o600).open(&path).ok()?;
    fs::remove_file(path).ok()?;
    out_of_the_way(log)
}

fn owned(descriptor: c_int) -> Option<File> {
    // SAFETY: the callers have just made it.
    (descriptor >= 0).then(|| unsafe { File::from_raw_fd(descriptor) })
}

fn out_of_the_way(file: File) -> Option<File> {
    // SAFETY: this command takes one integer.
    owned(unsafe { sys::fcntl(file.as_raw_fd(), sys::F_DUPFD_CLOEXEC, FIRST_DESCRIPTOR) })
}

/// Starts the observer. The memory stays open, for `attach` to find.
pub fn start(memory: File, control: &ControlBlock) -> Option<()> {
    let program = CString::new(std::env::var_os(OBSERVER_VARIABLE)?.into_vec()).ok()?;
    let variables: Vec<_> = std::env::vars_os()
        .filter(|(name, _)| name != "LD_PRELOAD")
        .flat_map(|(name, value)| CString::new([name.into_vec(), value.into_vec()].join(&b'=')))
        .collect();
    let variables: Vec<_> = variables.iter().map(|it| it.as_ptr() as Word).chain([0]).collect();
    let arguments = [program.as_ptr() as Word, c"observe".as_ptr() as Word, 0];
    let complaint =
        format!("h5repro: this rank is not watched, since {program:?} can't be started here\n");
    let (memory, log) = (memory.into_raw_fd(), new_log().map_or(0, IntoRawFd::into_raw_fd));
    control.call_log.store(log, Relaxed);
    let standard_error = standard_error();
    // SAFETY: the children make only system calls, on what was prepared above.
    unsafe {
        match sys::fork_unnoticed() {
            0 => {
                sys::setsid();
                match sys::fork_unnoticed() {
                    0 => {
                        sys::dup2(standard_error, 2);
                        sys::dup2(memory, OBSERVERS_MEMORY);
                        sys::fcntl(log, sys::F_SETFD, 0);
                        sys::execve(program.as_ptr(), arguments.as_ptr(), variables.as_ptr());
                        sys::write(2, complaint.as_ptr(), complaint.len());
                    }
                    observer => control.tracer.store(observer.max(0), Relaxed),
                }
                sys::syscall(sys::SYS_EXIT_GROUP, 0 as c_long);
            }
            ..0 => {}
            child => {
                while sys::waitpid(child, 0, sys::WCLONE) < 0
                    && *sys::__errno_location() == sys::EINTR
                {}
            }
        }
    }
    SIGN_OF_LIFE.set(CString::new(format!("/proc/{}/exe", control.tracer.load(Relaxed))).ok()?).ok()
}

/// Tells the observer that the rank is ending, and returns its [`release`](shared_state::release); or 0 if there is no
/// answer. A signal handler may call this.
pub fn await_release(control: &ControlBlock) -> u32 {
    // SAFETY: a C string.
    let is_alive =
        || SIGN_OF_LIFE.get().is_some_and(|path| unsafe { sys::access(path.as_ptr(), 0) } == 0);
    let start = Instant::now();
    if is_alive() {
        sys::kill(control.tracer.load(Relaxed), WAKE_SIGNAL);
    }
    while control.released.load(Acquire) == 0 && is_alive() && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(1));
    }
    control.released.load(Acquire)
}
