//! Writes this rank's lines of a trace, if one is asked for. `docs/mpi.md` has the format.
//!
//! # Safety
//!
//! Every unsafe function in this module and those below it has one contract: its [`Invocation`], and any
//! word taken from that, are those of a call that the program is making, in the order of the table of calls.
#![allow(unsafe_op_in_unsafe_fn, reason = "they all have the contract above")]

mod collectives;
mod log;
mod messages;
mod objects;
mod requests;

use std::cell::Cell;
use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

use super::library::Library;
use crate::protocol::shared_state::{TRACE_VARIABLE, doubt};
use crate::protocol::wrapped_calls::{Call, NAMES};
use crate::role::mpi::Kind;
use crate::state::{LOCAL, control};
use crate::sys::{self, Word, invoke, out};
use log::Log;
use objects::Comm;
use requests::Requests;

/// A call's arguments, and then zeros. So the request of a blocking call is 0.
type Arguments = [Word; 13];
/// This rank's number for a communicator, a file, a window or a request.
type Id = u32;

static IS_ON: AtomicBool = AtomicBool::new(false);
/// Held for the length of a call. Calls that overlap have no order that a trace could give.
static TRACER: Mutex<Option<Tracer>> = Mutex::new(None);

thread_local! {
    /// A call within a call is MPI's own business.
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

struct Tracer {
    mpi: &'static Library,
    queries: Queries,
    log: Log,
    /// By their handles.
    comms: HashMap<Word, Comm>,
    files: HashMap<Word, Id>,
    windows: HashMap<Word, Id>,
    object_ids: Ids,
    requests: Requests,
    /// Room for the statuses that the program ignores.
    statuses: Vec<[u64; 4]>,
    has_gap: bool,
}

/// Local calls that only a trace needs. An MPI may be built without the ones on files.
struct Queries {
    type_size: Word,
    test_cancelled: Word,
    get_status: Word,
    file_position: Option<Word>,
    byte_offset: Option<Word>,
}

struct Invocation<'a> {
    call: Call,
    /// Whether its counts are 64 bits wide.
    is_large: bool,
    arguments: Arguments,
    arity: usize,
    real: &'a dyn Fn(Arguments) -> Word,
}

#[derive(Default)]
struct Ids {
    next: Id,
    spare: Vec<Id>,
}

/// Prints as ` key=value`, if there is a value.
struct Key<T>(&'static str, Option<T>);

/// Starts the trace, if one is asked for. Call this after `MPI_Init`.
#[cold]
pub fn start(mpi: &'static Library) -> Option<()> {
    let log = Log::create(std::env::var_os(TRACE_VARIABLE)?.as_ref())?;
    let queries = Queries {
        type_size: mpi.function(c"PMPI_Type_size_x")?,
        test_cancelled: mpi.function(c"PMPI_Test_cancelled")?,
        get_status: mpi.function(c"PMPI_Request_get_status")?,
        file_position: mpi.function(c"PMPI_File_get_position"),
        byte_offset: mpi.function(c"PMPI_File_get_byte_offset"),
    };
    // SAFETY: predefined communicators.
    let comm =
        |(id, handle)| Some((handle, Comm::new(id, unsafe { mpi.membership(handle, mpi.world) }?)));
    let comms = (0..).zip([mpi.world, mpi.alone]).map(comm).collect::<Option<_>>()?;
    let (files, windows, requests, statuses, has_gap) = Default::default();
    let object_ids = Ids { next: 2, spare: Vec::new() };
    *TRACER.lock().ok()? = Some(Tracer {
        mpi,
        queries,
        log,
        comms,
        files,
        windows,
        object_ids,
        requests,
        statuses,
        has_gap,
    });
    IS_ON.store(true, Relaxed);
    Some(())
}

/// Ends the trace. Call this once `MPI_Finalize` is past the program's callbacks.
pub fn finish() {
    with_tracer(|tracer| tracer.log.write(format_args!("finalize")));
    IS_ON.store(false, Relaxed);
}

/// Makes the call, and traces it if that is on.
///
/// # Safety
///
/// `real` is the function of this `symbol`, and these are the program's arguments for it.
#[inline(always)]
pub unsafe fn make<const N: usize>(
    call: Call,
    symbol: &str,
    arguments: [Word; N],
    real: impl Fn([Word; N]) -> Word,
) -> Word {
    if !IS_ON.load(Relaxed) {
        return real(arguments);
    }
    follow(&Invocation {
        call,
        is_large: symbol.ends_with("_c"),
        arguments: std::array::from_fn(|at| arguments.get(at).copied().unwrap_or(0)),
        arity: N,
        real: &|arguments| real(std::array::from_fn(|at| arguments[at])),
    })
}

#[inline(never)]
unsafe fn follow(invocation: &Invocation) -> Word {
    match invocation.call {
        // These run the program's callbacks, whose calls are the program's own.
        Call::MPI_Finalize => invocation.make(),
        Call::MPI_Comm_free | Call::MPI_Comm_disconnect => {
            let read = |tracer: &mut Tracer| tracer.read(invocation.arguments[0], 0);
            let (handle, result) = (with_tracer(read), invocation.make());
            handle.and_then(|handle| with_tracer(|tracer| tracer.free_comm(handle)));
            result
        }
        _ => with_tracer(|tracer| tracer.trace(invocation)).unwrap_or_else(|| invocation.make()),
    }
}

/// Does `work` with the tracer; `None` if that is off or busy.
fn with_tracer<T>(work: impl FnOnce(&mut Tracer) -> T) -> Option<T> {
    /// An exception may pass through a call.
    struct Inside(MutexGuard<'static, Option<Tracer>>);

    impl Drop for Inside {
        fn drop(&mut self) {
            IS_INSIDE.set(false);
        }
    }
    // A child that the rank has forked has no control block.
    if IS_INSIDE.get() || !IS_ON.load(Relaxed) || control().is_none() {
        return None;
    }
    let Ok(mut inside) = TRACER.try_lock().map(Inside) else {
        give_up(doubt::OVERLAPS_IN_TRACE);
        return None;
    };
    IS_INSIDE.set(true);
    let tracer = inside.0.as_mut()?;
    let result = work(tracer);
    if tracer.log.is_cut() {
        give_up(doubt::CUT_TRACE);
    }
    Some(result)
}

#[cold]
fn give_up(why: u32) {
    IS_ON.store(false, Relaxed);
    LOCAL.with(|local| local.lock(|recorder| recorder.doubt(why)));
}

impl Tracer {
    unsafe fn trace(&mut self, c: &Invocation) -> Word {
        use Call::*;
        let is_local = matches!(
            c.call,
            MPI_Abort
                | MPI_Op_create
                | MPI_Comm_create_errhandler
                | MPI_File_create_errhandler
                | MPI_Win_create_errhandler
                | MPI_Errhandler_create
                | MPI_Comm_set_info
                | MPI_Win_set_info
                | MPI_Buffer_detach
                | MPI_Request_get_status
                | MPI_Win_test
                | MPI_Win_flush_local
                | MPI_Win_flush_local_all
                | MPI_File_delete
                | MPI_File_get_size
        );
        if is_local {
            return c.make();
        }
        // Each makes the call, or else gives `None`.
        let families = [Self::on_requests, Self::message, Self::collective, Self::on_object];
        families.into_iter().find_map(|family| family(self, c)).unwrap_or_else(|| {
            self.name_gap(c.call);
            c.make()
        })
    }

    fn name_gap(&mut self, call: Call) {
        self.has_gap = true;
        self.log.write(format_args!("unreplayable call={}", NAMES[call as usize]));
    }

    /// Makes a call that may never return, with its line there meanwhile. A call that fails keeps its
    /// line, since other ranks may have seen it.
    fn around(&mut self, c: &Invocation, line: fmt::Arguments) -> Word {
        self.log.propose(line);
        let result = c.make();
        self.log.commit();
        result
    }

    /// Makes a call whose last argument is for so many statuses, and returns where they are too.
    fn make_with_statuses(&mut self, c: &Invocation, count: usize) -> (Word, Word) {
        let mut arguments = c.arguments;
        let statuses = &mut arguments[c.arity - 1];
        if *statuses == self.mpi.abi.status_ignore {
            self.statuses.resize(count.max(self.statuses.len()).max(1), [0; 4]);
            *statuses = self.statuses.as_mut_ptr() as Word;
        }
        ((c.real)(arguments), arguments[c.arity - 1])
    }

    /// One of an array of handles that are as wide as a communicator.
    unsafe fn read(&self, array: Word, index: usize) -> Word {
        self.mpi.read(Kind::Communicator, array, index)
    }

    /// The size of so many items. With none, the type may be no type.
    unsafe fn bytes(&self, count: u64, datatype: Word) -> u64 {
        let mut size = 0u64;
        if count > 0 {
            sys::keeping_errno(|| invoke(self.queries.type_size, [datatype, out(&mut size)]));
        }
        count.saturating_mul(size)
    }

    unsafe fn size(&self, c: &Invocation, count: Word, datatype: Word) -> u64 {
        self.bytes(c.count(count), datatype)
    }
}

impl Invocation<'_> {
    fn make(&self) -> Word {
        (self.real)(self.arguments)
    }

    fn count(&self, count: Word) -> u64 {
        (if self.is_large { count as i64 } else { (count as i32).into() }).max(0) as u64
    }

    unsafe fn count_at(&self, counts: Word, index: usize) -> u64 {
        match (counts, self.is_large) {
            (0, _) => 0,
            (_, true) => self.count(*(counts as *const Word).add(index)),
            (_, false) => self.count(int_at(counts, index) as Word),
        }
    }
}

unsafe fn int_at(array: Word, index: usize) -> i32 {
    *(array as *const i32).add(index)
}

fn succeeded(result: Word) -> bool {
    result as i32 == 0
}

impl Ids {
    fn take(&mut self) -> Id {
        self.spare.pop().unwrap_or_else(|| {
            self.next += 1;
            self.next - 1
        })
    }

    fn give_back(&mut self, id: Id) {
        self.spare.push(id);
    }
}

impl<T: fmt::Display> fmt::Display for Key<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.1.as_ref().map_or(Ok(()), |value| write!(f, " {}={value}", self.0))
    }
}

fn listed<T: fmt::Display>(items: impl Iterator<Item = T> + Clone) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        let mut items = items.clone().enumerate();
        items.try_for_each(|(at, item)| write!(f, "{}{item}", if at > 0 { "," } else { "" }))
    })
}
