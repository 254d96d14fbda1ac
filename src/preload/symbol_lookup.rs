//! Finds the function that a caller would have reached without the recorder.
//!
//! That is usually the next definition in the global scope. But Python loads each extension with
//! its libraries in a scope of their own, and two extensions may each bring an HDF5. And Debian's
//! serial and parallel HDF5 can share one scope, told apart by the versions of their symbols.

use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

use crate::sys::{self, Word};

/// The real function, for the callers in one range of addresses.
pub struct Binding<T: 'static = ()> {
    callers: Range<Word>,
    pub function: Word,
    /// Whether the symbol is one of MPI's `PMPI_` names.
    pub is_profiling: bool,
    /// What a wrapper keeps for these callers.
    pub kept: T,
    next: OnceLock<&'static Binding<T>>,
}

/// The bindings of one symbol: a list that only grows, by one for each calling library.
pub struct Bindings<T: 'static = ()> {
    symbol: &'static CStr,
    first: OnceLock<&'static Binding<T>>,
}

impl<T: Default> Bindings<T> {
    pub const fn new(symbol: &'static str) -> Self {
        let Ok(symbol) = CStr::from_bytes_with_nul(symbol.as_bytes()) else { panic!() };
        Self { symbol, first: OnceLock::new() }
    }

    #[inline]
    pub fn for_caller(&self, caller: Word) -> &'static Binding<T> {
        match self.first.get() {
            Some(binding) if binding.callers.contains(&caller) => binding,
            _ => self.search(caller),
        }
    }

    #[inline(never)]
    fn search(&self, caller: Word) -> &'static Binding<T> {
        let mut link = &self.first;
        loop {
            // Bound outside the `OnceLock`, which must never be held while the loader's lock is
            // awaited: a library's constructor may be calling this function.
            if link.get().is_none() {
                let _ = link.set(Box::leak(Box::new(self.bind(caller))));
            }
            match link.get() {
                Some(binding) if binding.callers.contains(&caller) => return binding,
                Some(binding) => link = &binding.next,
                None => {}
            }
        }
    }

    fn bind(&self, caller: Word) -> Binding<T> {
        let Some(function) = sys::keeping_errno(|| find(self.symbol, caller)) else {
            let symbol = self.symbol.to_string_lossy();
            eprintln!("h5repro's recorder offers {symbol}, but no library in this process has it");
            std::process::exit(127);
        };
        // A process has one MPI and one C library, whoever calls them.
        let callers = match object_at(caller) {
            _ if !self.symbol.to_bytes().starts_with(b"H5") => 0..Word::MAX,
            Some(object) => object.addresses,
            None => caller..caller + 1,
        };
        let is_profiling = self.symbol.to_bytes().starts_with(b"PMPI");
        Binding { callers, function, is_profiling, kept: T::default(), next: OnceLock::new() }
    }
}

/// The definition of `symbol` that the code at `caller` would get; failing that, any. Its library
/// stays loaded from then on.
pub fn find(symbol: &CStr, caller: Word) -> Option<Word> {
    let objects = objects();
    let position = |address| objects.iter().position(|object| object.addresses.contains(&address));
    let recorder = position(find as *const () as Word);
    let through = |object: &Object, symbol| {
        object.ask(|handle| lookup(handle, symbol)).filter(|&at| position(at) != recorder)
    };
    let own = || through(&objects[position(caller)?], symbol);
    let found = match lookup(sys::RTLD_NEXT, symbol) {
        Some(global) if symbol.to_bytes().starts_with(b"H5") => {
            let (library, own) = (&objects[position(global)?], own());
            // A profiling tool defines only some of HDF5's functions, and is meant to come first.
            let defines = |symbol| through(library, symbol).and_then(position) == position(global);
            let is_hdf5 = defines(c"H5get_libversion") || defines(c"H5LTdtype_to_text");
            let wins = |&own: &Word| {
                position(own)
                    .is_some_and(|at| Some(at) < position(global) || objects[at].is_versioned())
            };
            own.filter(|own| is_hdf5 && wins(own)).unwrap_or(global)
        }
        Some(global) => global,
        None => own().or_else(|| objects.iter().find_map(|object| through(object, symbol)))?,
    };
    objects[position(found)?].open();
    Some(found)
}

/// The address of a symbol that the program itself may have: a variable that it has copied, or a function of Python's.
pub fn find_global(symbol: &CStr, caller: Word) -> Option<Word> {
    lookup(sys::RTLD_DEFAULT, symbol).or_else(|| find(symbol, caller))
}

// `RTLD_NEXT` is relative to the caller of `dlsym`, so that must not be a tail call.
#[inline(never)]
fn lookup(handle: Word, symbol: &CStr) -> Option<Word> {
    // SAFETY: a C string, and a handle that is special or from `dlopen`.
    let address = sys::keeping_errno(|| unsafe { sys::dlsym(handle, symbol.as_ptr()) });
    sys::dlerror();
    (address != 0).then_some(address)
}

/// A loaded program or library.
pub struct Object {
    pub file: CString,
    pub addresses: Range<Word>,
}

impl Object {
    /// The name of the file itself: OpenBLAS, for one, is usually loaded through a link called `libblas`.
    pub fn name(&self) -> Option<String> {
        let file = std::fs::canonicalize(OsStr::from_bytes(self.file.to_bytes())).ok()?;
        Some(file.file_name()?.to_string_lossy().into())
    }

    /// A handle, which keeps the library loaded until it is closed. The program itself has none.
    fn open(&self) -> Option<Word> {
        // SAFETY: a C string; nothing new is loaded.
        let open = || unsafe { sys::dlopen(self.file.as_ptr(), sys::RTLD_LAZY_NOLOAD) };
        (!self.file.is_empty()).then(open).filter(|&handle| handle != 0)
    }

    fn ask<T>(&self, question: impl FnOnce(Word) -> Option<T>) -> Option<T> {
        let handle = self.open()?;
        let answer = question(handle);
        // SAFETY: closes what was opened above.
        unsafe { sys::dlclose(handle) };
        answer
    }

    /// Its own function of this name.
    pub fn function(&self, name: &CStr) -> Option<Word> {
        self.ask(|handle| lookup(handle, name))
    }

    fn is_versioned(&self) -> bool {
        let has = |handle, version: &CStr| {
            // SAFETY: an open handle, and C strings.
            let found = unsafe { sys::dlvsym(handle, c"H5open".as_ptr(), version.as_ptr()) };
            sys::dlerror();
            found != 0
        };
        // A library without versions satisfies any request, so this asks for one that none has.
        self.ask(|handle| (!has(handle, c"NONE")).then_some(())).is_some()
    }
}

pub fn object_at(address: Word) -> Option<Object> {
    objects().into_iter().find(|object| object.addresses.contains(&address))
}

/// The addresses of the program's own file.
pub fn program() -> Range<Word> {
    objects().into_iter().next().map_or(0..0, |program| program.addresses)
}

/// The file name of the library that `address` is in.
pub fn library_at(address: Word) -> Option<String> {
    object_at(address)?.name()
}

fn objects() -> Vec<Object> {
    unsafe extern "C" fn visit(info: *const sys::ObjectInfo, _: Word, list: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, and the list that `objects` gave it.
        let (info, headers, file, list) = unsafe {
            let headers = std::slice::from_raw_parts((*info).headers, (*info).header_count.into());
            (&*info, headers, CStr::from_ptr((*info).name), &mut *list.cast::<Vec<Object>>())
        };
        let loaded = || headers.iter().filter(|header| header.kind == sys::PT_LOAD);
        let start = loaded().map(|header| header.address).min().unwrap_or(0);
        let end = loaded().map(|header| header.address + header.size).max().unwrap_or(0);
        let addresses = info.base.wrapping_add(start)..info.base.wrapping_add(end);
        list.push(Object { file: file.into(), addresses });
        0
    }
    let mut list = Vec::new();
    // SAFETY: the list outlives the iteration.
    unsafe { sys::dl_iterate_phdr(visit, (&raw mut list).cast()) };
    list
}
