//! Keeps apart the tests that run at the same time.
#![allow(unsafe_code)]

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr::null;

/// Gives this thread, and the processes that it starts, an empty `/dev/shm` and their own System V
/// segments. Returns false if that is not allowed, as for a user other than root.
pub fn isolate_shared_memory() -> bool {
    let (root, shm, tmpfs) = (c"/".as_ptr(), c"/dev/shm".as_ptr(), c"tmpfs".as_ptr());
    // SAFETY: each pointer is to a static C string, or is null where the call allows that.
    unsafe {
        libc::unshare(libc::CLONE_NEWNS | libc::CLONE_NEWIPC) == 0
            // Without this, the mount could spread to the rest of the machine.
            && libc::mount(null(), root, null(), libc::MS_REC | libc::MS_PRIVATE, null()) == 0
            && libc::mount(tmpfs, shm, tmpfs, 0, null()) == 0
    }
}

/// Starts the command in a new session, which is also a new process group.
///
/// Linux may share the CPU equally between sessions, and each job is one. In a single session, the
/// commands of all tests together would get no more than one hung job.
pub fn in_new_session(command: &mut Command) -> &mut Command {
    // SAFETY: the hook only makes a system call, which is allowed between fork and exec.
    unsafe { command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) }
}
