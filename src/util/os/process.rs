//! Starting, finding and ending processes.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::{CommandExt as _, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use nix::sys::prctl;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpid, getppid, setsid};
use procfs::process::{Process, Stat};
use serde::{Deserialize, Serialize};
use wait_timeout::ChildExt;

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    pub const UNKNOWN_SIGNAL: Self = Self::Signal(0);
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        match status.signal() {
            Some(signal) => Self::Signal(signal),
            None => Self::Code(status.code().unwrap_or(-1)),
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Code(code) => write!(f, "exited with status {code}"),
            Self::UNKNOWN_SIGNAL => f.write_str("died of a signal"),
            Self::Signal(signal) => write!(f, "died of {}", signal_name(signal)),
        }
    }
}

fn signal_name(signal: i32) -> String {
    Signal::try_from(signal).map_or_else(|_| format!("signal {signal}"), |known| known.to_string())
}

/// Ends this process the way that another one ended, but without a core file.
pub fn end_as(exit: Exit) -> ! {
    let signal = match exit {
        Exit::Code(code) => std::process::exit(code),
        Exit::Signal(signal) => signal,
    };
    let _ = prctl::set_dumpable(false);
    // SAFETY: the default disposition runs no code of ours.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    std::process::exit(128 + signal)
}

/// Whether this process was started with `signal` ignored, as by nohup.
pub fn is_ignored(signal: Signal) -> bool {
    ignores(getpid(), signal)
}

pub fn ignores(process: Pid, signal: Signal) -> bool {
    let status = Process::new(process.as_raw()).and_then(|process| process.status());
    status.is_ok_and(|status| status.sigign & (1 << (signal as i32 - 1)) != 0)
}

pub fn handles(process: Pid, signal: Signal) -> bool {
    let status = Process::new(process.as_raw()).and_then(|process| process.status());
    status.is_ok_and(|status| status.sigcgt & (1 << (signal as i32 - 1)) != 0)
}

/// Sends a signal to one thread, if that would reach a handler; returns whether it did.
pub fn send_if_handled(process: Pid, thread: Pid, signal: i32) -> bool {
    let task =
        Process::new(process.as_raw()).and_then(|process| process.task_from_tid(thread.as_raw()));
    let status = task.and_then(|task| task.status());
    status.is_ok_and(|status| (status.sigcgt & !status.sigblk) & (1 << (signal - 1)) != 0)
        // SAFETY: tgkill takes three integers and touches no memory.
        && unsafe { libc::syscall(libc::SYS_tgkill, process.as_raw(), thread.as_raw(), signal) } == 0
}

pub fn is_alive(process: Pid) -> bool {
    let stat = Process::new(process.as_raw()).and_then(|process| process.stat());
    stat.is_ok_and(|stat| !is_dead(&stat))
}

/// The first thread can be a zombie while others run on.
pub(super) fn is_dead(stat: &Stat) -> bool {
    matches!(stat.state, 'Z' | 'X') && stat.num_threads <= 1
}

/// What a thread sleeps in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sleep {
    /// A lock or a condition, with no time limit: only another thread can wake it.
    Parked,
    /// The same with a limit, or a set of descriptors.
    Watching,
    /// A delay, a read, a child, or anything else.
    Other,
}

/// What a thread sleeps on; `None` if it is running, or the kernel won't say.
pub fn sleep_of(process: Pid, thread: i32) -> Option<Sleep> {
    #[cfg(target_arch = "x86_64")]
    const OLDER: &[i64] = &[libc::SYS_poll, libc::SYS_epoll_wait];
    #[cfg(not(target_arch = "x86_64"))]
    const OLDER: &[i64] = &[];
    let line = std::fs::read_to_string(format!("/proc/{process}/task/{thread}/syscall")).ok()?;
    let words: Vec<_> = line.split(' ').collect();
    Some(match words[0].parse().ok()? {
        // Its fourth argument is the limit.
        libc::SYS_futex if words.get(4) == Some(&"0x0") => Sleep::Parked,
        libc::SYS_futex | libc::SYS_ppoll | libc::SYS_epoll_pwait => Sleep::Watching,
        call if OLDER.contains(&call) => Sleep::Watching,
        _ => Sleep::Other,
    })
}

pub fn threads(process: Pid) -> Vec<i32> {
    let tasks = Process::new(process.as_raw()).and_then(|process| process.tasks());
    tasks.into_iter().flatten().flatten().map(|task| task.tid).collect()
}

pub trait CommandExt {
    /// The child is killed when the thread that starts it ends, however that comes about.
    fn die_with_parent(&mut self) -> &mut Self;
    /// The child is out of reach of the terminal's Ctrl-C, and of signals to our group.
    fn new_session(&mut self) -> &mut Self;
    /// Under Yama, lets this process and its descendants attach to the child; or anyone.
    fn traceable(&mut self, by_anyone: bool) -> &mut Self;
    /// The child ignores these, unless it sets a handler.
    fn ignoring(&mut self, signals: &'static [Signal]) -> &mut Self;
}

impl CommandExt for Command {
    fn die_with_parent(&mut self) -> &mut Self {
        let parent = getpid();
        let hook = move || {
            prctl::set_pdeathsig(Signal::SIGKILL)?;
            // The parent may have died before the line above took effect.
            if getppid() == parent { Ok(()) } else { Err(io::ErrorKind::BrokenPipe.into()) }
        };
        // SAFETY: the hook only makes system calls, which is allowed between fork and exec.
        unsafe { self.pre_exec(hook) }
    }

    fn new_session(&mut self) -> &mut Self {
        // SAFETY: as above.
        unsafe { self.pre_exec(|| Ok(setsid().map(drop)?)) }
    }

    fn ignoring(&mut self, signals: &'static [Signal]) -> &mut Self {
        // SAFETY: as above; and to ignore a signal runs no code of ours.
        unsafe {
            self.pre_exec(move || {
                signals.iter().for_each(|&signal| _ = libc::signal(signal as i32, libc::SIG_IGN));
                Ok(())
            })
        }
    }

    fn traceable(&mut self, by_anyone: bool) -> &mut Self {
        let tracer = if by_anyone { libc::PR_SET_PTRACER_ANY } else { std::process::id().into() };
        // SAFETY: as above. Without Yama the call fails, and isn't needed.
        unsafe {
            self.pre_exec(move || {
                libc::prctl(libc::PR_SET_PTRACER, tracer);
                Ok(())
            })
        }
    }
}

/// Waits for a child that leads its own process group; after `limit`, kills the group.
pub fn wait_or_kill(mut child: Child, limit: Duration) -> io::Result<Exit> {
    if let Some(status) = child.wait_timeout(limit)? {
        return Ok(status.into());
    }
    end_group(child)?;
    let limit = humantime::format_duration(limit);
    Err(io::Error::new(io::ErrorKind::TimedOut, format!("no answer within {limit}")))
}

/// Runs a command that should be quick. Returns its output if it succeeds, and otherwise what
/// went wrong.
pub fn output_within(command: &mut Command, limit: Duration) -> Result<String, String> {
    log::debug!("asking {:?} {:?}", command.get_program(), command.get_args().collect::<Vec<_>>());
    let mut run = || -> io::Result<_> {
        let buffer = || super::nameless("output");
        let (stdout, stderr) = (buffer()?, buffer()?);
        command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        let exit = wait_or_kill(command.process_group(0).die_with_parent().spawn()?, limit)?;
        let mut file = if exit == Exit::Code(0) { stdout } else { stderr };
        let mut bytes = Vec::new();
        file.rewind()?;
        file.take(64 << 20).read_to_end(&mut bytes)?;
        Ok((exit, String::from_utf8_lossy(&bytes).trim().to_owned()))
    };
    match run() {
        Ok((Exit::Code(0), output)) => Ok(output),
        Ok((exit, complaint)) if complaint.is_empty() => Err(format!("it {exit}")),
        Ok((_, complaint)) => Err(complaint),
        Err(error) => Err(error.to_string()),
    }
}

/// Runs a long command with its output added to `log`. All that it has started is killed when it
/// ends, and when it is `cancelled`.
pub fn run_logged(
    command: &mut Command,
    log: &std::path::Path,
    cancelled: &dyn Fn() -> bool,
) -> io::Result<Exit> {
    let log = File::options().create(true).append(true).open(log)?;
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    let child = command.process_group(0).die_with_parent().spawn()?;
    while !cancelled() && is_alive(Pid::from_raw(child.id() as i32)) {
        std::thread::sleep(Duration::from_millis(20));
    }
    end_group(child)
}

/// Kills the group that a child leads, and waits a little for all of it to die.
fn end_group(mut child: Child) -> io::Result<Exit> {
    // It hasn't been waited for, so its group's number is still its own.
    let group = child.id() as i32;
    let _ = killpg(Pid::from_raw(group), Signal::SIGKILL);
    let is_left = || {
        let all = procfs::process::all_processes().into_iter().flatten().flatten();
        all.flat_map(|process| process.stat()).any(|stat| stat.pgrp == group && stat.state != 'Z')
    };
    for _ in (0..200).take_while(|_| is_left()) {
        std::thread::sleep(Duration::from_millis(5));
    }
    child.wait().map(Exit::from)
}

/// The same as [`descendants`], without reading the whole process table where the kernel can list
/// children. That list can skip a child while another is ending.
pub fn descendants_quickly(ancestor: Pid) -> Vec<Pid> {
    if !std::path::Path::new("/proc/thread-self/children").exists() {
        return descendants(ancestor);
    }
    let mut found = vec![ancestor];
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        let tasks =
            Process::new(parent.as_raw()).and_then(|process| process.tasks()).into_iter().flatten();
        found.extend(
            tasks.flat_map(|task| task?.children()).flatten().map(|pid| Pid::from_raw(pid as i32)),
        );
        next += 1;
    }
    found.split_off(1)
}

/// Stops all that is below this process, until none is left that could fork; and returns them.
pub fn stop_descendants() -> HashSet<Pid> {
    let mut stopped = HashSet::new();
    loop {
        let mut fresh = descendants(getpid());
        fresh.retain(|&process| stopped.insert(process));
        if fresh.is_empty() {
            return stopped;
        }
        fresh.into_iter().for_each(|process| _ = kill(process, Signal::SIGSTOP));
    }
}

/// The processes above this one, its parent first.
pub fn ancestors(process: Pid) -> impl Iterator<Item = Process> {
    let parent = |process: &Process| Process::new(process.stat().ok()?.ppid).ok();
    std::iter::successors(Process::new(process.as_raw()).ok(), parent).skip(1)
}

/// Every living process below `ancestor`, parents first.
pub fn descendants(ancestor: Pid) -> Vec<Pid> {
    let mut children: HashMap<i32, Vec<Pid>> = HashMap::new();
    let processes = procfs::process::all_processes().into_iter().flatten();
    for stat in processes.filter_map(|process| process.ok()?.stat().ok()) {
        children.entry(stat.ppid).or_default().push(Pid::from_raw(stat.pid));
    }
    let mut found = children.remove(&ancestor.as_raw()).unwrap_or_default();
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        found.extend(children.remove(&parent.as_raw()).unwrap_or_default());
        next += 1;
    }
    found
}
