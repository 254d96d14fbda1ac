//! The parts of glibc that the recorder uses, on x86-64 and AArch64.

use std::ffi::{CStr, c_char, c_int, c_long, c_void};

/// One argument or result. An `int` has its upper half undefined.
pub type Word = usize;

pub const RTLD_DEFAULT: Word = 0;
pub const RTLD_NEXT: Word = Word::MAX;
pub const RTLD_LAZY_NOLOAD: c_int = 0x1 | 0x4;
pub const PT_LOAD: u32 = 1;
pub const PROT_READ_WRITE: c_int = 3;
pub const MAP_SHARED: c_int = 1;
pub const MREMAP_MAYMOVE: c_int = 1;
pub const MADV_DONTNEED: c_int = 4;
pub const PR_SET_PTRACER: c_int = 0x5961_6d61;
pub const SIG_DFL: Word = 0;
pub const SA_ONSTACK_RESTART: c_int = 0x0800_0000 | 0x1000_0000;
pub const SA_NODEFER: c_int = 0x4000_0000;
pub const SA_SIGINFO: c_int = 4;
pub const F_SETFD: c_int = 2;
pub const F_DUPFD_CLOEXEC: c_int = 1030;
pub const EINTR: c_int = 4;
pub const WCLONE: c_int = c_int::MIN;
pub const SS_DISABLE: c_int = 2;
/// SIGILL, SIGABRT, SIGBUS, SIGFPE and SIGSEGV.
pub const FATAL_SIGNALS: [c_int; 5] = [4, 6, 7, 8, 11];

const X86: bool = cfg!(target_arch = "x86_64");
pub const SYS_GETTID: c_long = if X86 { 186 } else { 178 };
pub const SYS_TGKILL: c_long = if X86 { 234 } else { 131 };
pub const SYS_PROCESS_VM_READV: c_long = if X86 { 310 } else { 270 };
pub const SYS_CLONE: c_long = if X86 { 56 } else { 220 };
pub const SYS_MEMFD_CREATE: c_long = if X86 { 319 } else { 279 };
pub const SYS_EXIT_GROUP: c_long = if X86 { 231 } else { 94 };

#[repr(C)]
pub struct ObjectInfo {
    pub base: Word,
    pub name: *const c_char,
    pub headers: *const ProgramHeader,
    pub header_count: u16,
}

#[repr(C)]
pub struct ProgramHeader {
    pub kind: u32,
    flags: u32,
    offset: Word,
    pub address: Word,
    physical_address: Word,
    file_size: Word,
    pub size: Word,
    alignment: Word,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct SignalAction {
    pub handler: Word,
    pub mask: [u64; 16],
    pub flags: c_int,
    pub restorer: Word,
}

/// How a `siginfo_t` starts.
#[repr(C)]
pub struct SignalInfo {
    signal: c_int,
    errno: c_int,
    /// Above 0 if an instruction has raised it.
    pub code: c_int,
}

#[repr(C)]
#[derive(Default)]
pub struct SignalStack {
    pub start: Word,
    pub flags: c_int,
    pub size: Word,
}

type ObjectVisitor = unsafe extern "C" fn(*const ObjectInfo, Word, *mut c_void) -> c_int;

unsafe extern "C" {
    pub fn dlopen(file: *const c_char, mode: c_int) -> Word;
    pub fn dlsym(handle: Word, symbol: *const c_char) -> Word;
    pub fn dlvsym(handle: Word, symbol: *const c_char, version: *const c_char) -> Word;
    pub fn dlclose(handle: Word) -> c_int;
    pub safe fn dlerror() -> Word;
    pub fn dl_iterate_phdr(visit: ObjectVisitor, data: *mut c_void) -> c_int;
    pub fn mmap(
        at: Word,
        size: Word,
        protection: c_int,
        flags: c_int,
        fd: c_int,
        offset: i64,
    ) -> *mut u8;
    pub fn mremap(at: Word, size: Word, new_size: Word, flags: c_int, ...) -> Word;
    pub fn madvise(at: Word, size: Word, advice: c_int) -> c_int;
    pub safe fn posix_fallocate(fd: c_int, from: i64, bytes: i64) -> c_int;
    pub fn prctl(option: c_int, ...) -> c_int;
    pub fn syscall(number: c_long, ...) -> c_long;
    pub fn sigaction(
        signal: c_int,
        new: Option<&SignalAction>,
        old: Option<&mut SignalAction>,
    ) -> c_int;
    pub fn sigaltstack(new: Option<&SignalStack>, old: Option<&mut SignalStack>) -> c_int;
    pub fn backtrace(frames: *mut Word, size: c_int) -> c_int;
    pub fn _Unwind_Backtrace(visit: extern "C" fn(Word, Word) -> c_int, data: Word) -> c_int;
    pub fn _Unwind_GetIP(context: Word) -> Word;
    pub fn _Unwind_GetCFA(context: Word) -> Word;
    pub fn dladdr(address: Word, file_and_symbol: &mut [Word; 4]) -> c_int;
    pub fn getenv(name: *const c_char) -> Word;
    pub safe fn on_exit(handler: extern "C" fn(c_int, Word), data: Word) -> c_int;
    pub safe fn pthread_atfork(before: Word, parent: Word, child: extern "C" fn()) -> c_int;
    safe fn clock_gettime(clock: c_int, time: &mut [u64; 2]) -> c_int;
    safe fn getrlimit(resource: c_int, limits: &mut [u64; 2]) -> c_int;
    pub fn fcntl(descriptor: c_int, command: c_int, ...) -> c_int;
    pub fn dup2(from: c_int, to: c_int) -> c_int;
    pub fn write(descriptor: c_int, bytes: *const u8, count: usize) -> isize;
    pub fn access(path: *const c_char, mode: c_int) -> c_int;
    pub fn execve(path: *const c_char, arguments: *const Word, variables: *const Word) -> c_int;
    pub fn waitpid(process: c_int, status: Word, options: c_int) -> c_int;
    pub safe fn exit(status: c_int) -> !;
    pub safe fn setsid() -> c_int;
    pub safe fn kill(process: c_int, signal: c_int) -> c_int;
    pub safe fn raise(signal: c_int) -> c_int;
    pub safe fn __errno_location() -> *mut c_int;
}

/// Forks without running the program's fork handlers. The child's end raises no signal, and is awaited with [`WCLONE`].
///
/// # Safety
///
/// The child makes only system calls.
pub unsafe fn fork_unnoticed() -> c_int {
    const NONE: c_long = 0;
    // SAFETY: by the contract.
    unsafe { syscall(SYS_CLONE, NONE, NONE, NONE, NONE, NONE) as c_int }
}

pub fn thread_id() -> i32 {
    // SAFETY: no arguments.
    unsafe { syscall(SYS_GETTID) as i32 }
}

/// The time on the host's monotonic clock.
pub fn microseconds() -> u64 {
    const CLOCK_MONOTONIC: c_int = 1;
    let mut time = [0; 2];
    clock_gettime(CLOCK_MONOTONIC, &mut time);
    time[0] * 1_000_000 + time[1] / 1000
}

pub fn file_size_limit() -> u64 {
    const RLIMIT_FSIZE: c_int = 1;
    let mut limits = [0; 2];
    getrlimit(RLIMIT_FSIZE, &mut limits);
    limits[0]
}

pub fn thread_exists(thread: i32) -> bool {
    // SAFETY: signal 0 only asks.
    unsafe { syscall(SYS_TGKILL, std::process::id() as c_long, thread as c_long, 0 as c_long) == 0 }
}

/// Copies from an address at which nothing may be mapped.
pub fn read_own_memory(address: Word, into: &mut [u8]) -> Option<()> {
    let (local, remote) = ([into.as_mut_ptr() as Word, into.len()], [address, into.len()]);
    let (process, one, flags) = (std::process::id() as c_long, 1 as c_long, 0 as c_long);
    // SAFETY: one range of each, and the kernel checks the second.
    let copied =
        unsafe { syscall(SYS_PROCESS_VM_READV, process, &local, one, &remote, one, flags) };
    (copied as usize == into.len()).then_some(())
}

/// Does `work`, and leaves `errno` as it was.
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: each thread has its own `errno`, at this address.
    unsafe {
        let errno = *__errno_location();
        let result = work();
        *__errno_location() = errno;
        result
    }
}

/// Where the function that this is inlined into will return to. The library is built with frame
/// pointers.
#[inline(always)]
pub fn return_address() -> Word {
    let address;
    // SAFETY: reads the word above the saved frame pointer.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, [rbp + 8]", out(reg) address, options(preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("ldr {}, [x29, #8]", out(reg) address, options(preserves_flags));
    }
    address
}

/// # Safety
///
/// `text` is null, or a C string that outlives the result.
pub unsafe fn bytes<'a>(text: Word) -> &'a [u8] {
    // SAFETY: by the contract.
    if text == 0 { &[] } else { unsafe { CStr::from_ptr(text as *const c_char) }.to_bytes() }
}

/// Calls the C function at `function`, and returns its result if that is an `int`.
///
/// # Safety
///
/// It takes these arguments. It may take fewer than six, since they all go in registers.
pub unsafe fn invoke<const N: usize>(function: Word, arguments: [Word; N]) -> i32 {
    // SAFETY: by the contract.
    unsafe { invoke_wide(function, arguments) as i32 }
}

/// # Safety
///
/// As for [`invoke`].
pub unsafe fn invoke_wide<const N: usize>(function: Word, arguments: [Word; N]) -> Word {
    type Function = unsafe extern "C" fn(Word, Word, Word, Word, Word, Word) -> Word;
    const { assert!(N <= 6) };
    let [a, b, c, d, e, f] = std::array::from_fn(|i| arguments.get(i).copied().unwrap_or(0));
    // SAFETY: by the contract.
    unsafe { std::mem::transmute::<Word, Function>(function)(a, b, c, d, e, f) }
}

/// A place for a C function to write to.
pub fn out<T>(place: &mut T) -> Word {
    std::ptr::from_mut(place) as Word
}

/// Makes a call; and if an exception passes through it, first runs `on_exception`.
#[inline(always)]
pub fn or_unwind(call: impl Fn() -> Word, on_exception: impl FnMut()) -> Word {
    struct Guard<F: FnMut()>(F);

    impl<F: FnMut()> Drop for Guard<F> {
        #[cold]
        #[inline(never)]
        fn drop(&mut self) {
            (self.0)();
        }
    }
    let guard = Guard(on_exception);
    let result = call();
    std::mem::forget(guard);
    result
}
