//! Notes an error for which MPI is about to end the job, and lets the supervisors look first.
//!
//! MPI gives no notice of that. So wherever the program would have `MPI_ERRORS_ARE_FATAL`, it gets a handler of the
//! recorder's that ends in the same way; and it is told that it has the other.

use std::ffi::{CString, c_int};
use std::sync::OnceLock;

use super::library::{ERROR_STACK, LIBRARY, Library};
use crate::protocol::containers::Text;
use crate::protocol::shared_state::{FatalError, termination};
use crate::role::mpi::Kind;
use crate::state::LOCAL;
use crate::symbol_lookup::Bindings;
use crate::sys::{self, Word, invoke, out};

const KINDS: [Kind; 3] = [Kind::Communicator, Kind::Window, Kind::File];
/// One for each of those.
static HANDLERS: [OnceLock<Handlers>; 3] = [const { OnceLock::new() }; 3];

/// The recorder's handler for one kind of object, and MPI's functions for those.
struct Handlers {
    mpi: &'static Library,
    ours: Word,
    get: Word,
    set: Word,
    call: Word,
    free: Word,
    /// Open MPI's own, which is told the name of the function that has failed.
    open_mpis: Option<Word>,
}

/// Call this after `MPI_Init`. New communicators inherit their handlers.
pub fn watch(mpi: &'static Library) {
    extern "C" fn handler<const KIND: usize>(handle: Word, code: *mut c_int, function: Word) {
        if let Some(handlers) = HANDLERS[KIND].get() {
            // SAFETY: these are what MPI gives a handler.
            unsafe { handlers.end_job(KINDS[KIND], handle, code, function) };
        }
    }
    let handlers = [handler::<0>, handler::<1>, handler::<2>];
    for ((place, name), handler) in HANDLERS.iter().zip(["Comm", "Win", "File"]).zip(handlers) {
        let _ = Handlers::new(mpi, name, handler as Word).map(|handlers| place.set(handlers));
    }
    for handle in [mpi.world, mpi.alone] {
        // SAFETY: a predefined communicator.
        unsafe { adopt(Kind::Communicator, handle) };
    }
}

/// Gives an object the recorder's handler, if its errors are fatal.
///
/// # Safety
///
/// `handle` is a valid one of this kind.
pub unsafe fn adopt(kind: Kind, handle: Word) -> Option<()> {
    let (handlers, mut current): (_, Word) = (HANDLERS[kind as usize].get()?, 0);
    // SAFETY: a valid handle, and a place for the result.
    unsafe {
        invoke(handlers.get, [handle, out(&mut current)]);
        if current == handlers.mpi.errors_are_fatal {
            invoke(handlers.set, [handle, handlers.ours]);
        }
        invoke(handlers.free, [out(&mut current)]);
    }
    Some(())
}

/// Takes an exit that MPI has called for a fatal error, if its status is the code of one that this rank has met.
pub fn note_exit(mpi: &Library, status: c_int) {
    if mpi.error_lines(status).contains(ERROR_STACK) {
        announce(mpi, status, None);
    }
}

fn announce(mpi: &Library, code: c_int, function: Option<&[u8]>) {
    let mut class = code;
    if let Some(classify) = mpi.function(c"PMPI_Error_class")
        && mpi.abi.safe_error_codes.contains(&code)
    {
        // SAFETY: a code of MPI's, and a place for the result.
        unsafe { invoke(classify, [code as Word, out(&mut class)]) };
    }
    // MPICH's second line shows the call.
    let lines = mpi.error_lines(code);
    let shown = lines.split([' ', '(']).find(|word| word.starts_with("MPI_")).unwrap_or_default();
    let error = FatalError {
        function: Text::head(function.unwrap_or(shown.as_bytes())),
        class: mpi.error_text(class),
        text: mpi.error_text(code),
    };
    LOCAL.with(|local| local.lock(|recorder| recorder.shared.fatal_error = error));
    crate::termination::announce(termination::ABORT, class);
}

impl Handlers {
    fn new(mpi: &'static Library, kind: &str, handler: Word) -> Option<Self> {
        let named = |name: String| mpi.function(&CString::new(name).ok()?);
        let function = |verb| named(format!("PMPI_{kind}_{verb}_errhandler"));
        let mut ours: Word = 0;
        // SAFETY: a handler, and a place for its handle.
        let code = unsafe { invoke(function("create")?, [handler, out(&mut ours)]) };
        Some(Self {
            mpi,
            ours: Some(ours).filter(|_| code == 0)?,
            get: function("get")?,
            set: function("set")?,
            call: function("call")?,
            free: mpi.function(c"PMPI_Errhandler_free")?,
            open_mpis: named(format!("ompi_mpi_errors_are_fatal_{}_handler", kind.to_lowercase())),
        })
    }

    /// # Safety
    ///
    /// The arguments are those that MPI has given a handler.
    unsafe fn end_job(&self, kind: Kind, handle: Word, code: *mut c_int, function: Word) {
        let mpi = self.mpi;
        // SAFETY: by the contract. Only Open MPI passes a name.
        unsafe {
            announce(mpi, *code, self.open_mpis.map(|_| sys::bytes(function)));
            if let Some(fatal) = self.open_mpis {
                invoke(fatal, [handle, code as Word, function, 0]);
            }
            let handle = mpi.read(kind, handle, 0);
            invoke(self.set, [handle, mpi.errors_are_fatal]);
            invoke(self.call, [handle, *code as Word]);
        }
    }
}

/// # Safety
///
/// `real` sets the handler of such an object, and these are the program's arguments for it.
unsafe fn set(kind: Kind, real: Word, handle: Word, handler: Word) -> c_int {
    let is_fatal =
        |it: &&Handlers| it.mpi.handle(Kind::Communicator, handler) == it.mpi.errors_are_fatal;
    let handler = HANDLERS[kind as usize].get().filter(is_fatal).map_or(handler, |it| it.ours);
    // SAFETY: by the contract.
    unsafe { invoke(real, [handle, handler]) }
}

/// # Safety
///
/// As for [`set`].
unsafe fn get(kind: Kind, real: Word, handle: Word, result: Word) -> c_int {
    // SAFETY: by the contract. MPI counts references, also to its own handlers, so it has to give this one out itself.
    unsafe {
        let code = invoke(real, [handle, result]);
        if let (0, Some(handlers), Some(mpi)) = (code, HANDLERS[kind as usize].get(), LIBRARY.get())
            && mpi.read(Kind::Communicator, result, 0) == handlers.ours
        {
            invoke(handlers.free, [result]);
            invoke(handlers.set, [handle, mpi.errors_are_fatal]);
            invoke(handlers.get, [handle, result]);
            invoke(handlers.set, [handle, handlers.ours]);
        }
        code
    }
}

macro_rules! wrap {
    ($($kind:ident: $name:literal),*) => {
        $(wrap!($kind, $name, "MPI_", get); wrap!($kind, $name, "PMPI_", get);)*
        $(wrap!($kind, $name, "MPI_", set); wrap!($kind, $name, "PMPI_", set);)*
    };
    ($kind:ident, $name:literal, $prefix:literal, $verb:ident) => {
        const _: () = {
            #[cfg_attr(not(test), unsafe(export_name = concat!($prefix, $name, "_", stringify!($verb), "_errhandler")))]
            unsafe extern "C" fn wrapper(handle: Word, handler: Word) -> c_int {
                static BINDINGS: Bindings = Bindings::new(concat!($prefix, $name, "_", stringify!($verb), "_errhandler\0"));
                // SAFETY: the function of this name, with the caller's arguments.
                unsafe { $verb(Kind::$kind, BINDINGS.for_caller(sys::return_address()).function, handle, handler) }
            }
        };
    };
}

wrap!(Communicator: "Comm", Window: "Win", File: "File");
