//! The HDF5 that a caller uses. The recorder asks it only what needs no I/O and no communication.
//!
//! # Safety
//!
//! Every unsafe function in this module and those below it has one contract: its `Role`, and any word taken from that,
//! are the arguments of a call that the program is making. Asking about an identifier of the wrong kind is safe, but prints
//! an error that the program didn't make.
#![allow(unsafe_op_in_unsafe_fn, reason = "they all have the contract above")]

mod arguments;
mod capture;
mod datatype;
mod description;
mod transfer;

use std::ffi::{CStr, CString, c_int, c_uint};
use std::ops::Range;
use std::sync::Mutex;

use crate::protocol::containers::Text;
use crate::protocol::hash;
use crate::protocol::shared_state::Identity;
use crate::symbol_lookup::{self, Object};
use crate::sys::{self, Word, invoke, invoke_wide, out};
pub use arguments::Arguments;

const MAX_DIMENSIONS: usize = 32;
// Values of `H5I_type_t` and `H5D_layout_t`.
const DATATYPE: i32 = 3;
const DATASPACE: i32 = 4;
const DATASET: i32 = 5;
const COMPACT: i32 = 0;
const CHUNKED: i32 = 2;

pub struct Library {
    version: [u32; 3],
    file: Text<512>,
    pub addresses: Range<Word>,
    pub is_parallel: bool,
    h5: Functions,
    /// For each of `arguments::PROPERTIES`, if this version has it.
    getters: Vec<Option<Word>>,
    /// What only a parallel HDF5 has.
    transfer_mode: Option<Word>,
    fallback_causes: Option<Word>,
    /// From HDF5 1.10.1 on.
    cache_image: Option<Word>,
}

macro_rules! functions {
    ($($name:ident)*) => {
        #[allow(non_snake_case)]
        struct Functions { $($name: Word),* }

        impl Functions {
            fn find(library: &Object) -> Option<Self> {
                Some(Self { $($name: library.function(&CString::new(stringify!($name)).ok()?)?),* })
            }
        }
    };
}

functions! {
    H5free_memory H5Eget_num H5Ewalk2 H5Iis_valid H5Iget_type
    H5Aget_name H5Aget_space H5Aget_type H5Fget_name H5Dget_create_plist H5Dget_space H5Dget_type H5Dread
    H5Pclose H5Pclose_class H5Pcreate H5Pfill_value_defined H5Pget_chunk H5Pget_class H5Pget_driver H5Pget_fill_value
    H5Pget_external H5Pget_external_count H5Pget_filter2 H5Pget_layout H5Pget_mdc_config H5Pget_nfilters
    H5Pget_sieve_buf_size
    H5Sclose H5Scopy H5Soffset_simple H5Sget_regular_hyperslab H5Sget_select_bounds H5Sget_select_elem_pointlist H5Sget_select_hyper_blocklist
    H5Sget_select_hyper_nblocks H5Sget_select_npoints H5Sget_select_type H5Sget_simple_extent_dims
    H5Sget_simple_extent_ndims H5Sget_simple_extent_npoints H5Sget_simple_extent_type H5Sis_regular_hyperslab
    H5Tclose H5Tget_array_dims2 H5Tget_class H5Tget_cset H5Tget_member_name H5Tget_member_offset H5Tget_member_type
    H5Tget_nmembers H5Tget_offset H5Tget_order H5Tget_precision H5Tget_sign H5Tget_size H5Tget_strpad H5Tget_super
    H5Tget_member_value H5Tget_tag H5Tis_variable_str
}

/// The parts of `H5E_error2_t`.
#[repr(C)]
struct ErrorEntry {
    identifiers: [i64; 3],
    line: c_uint,
    function: Word,
    file: Word,
    description: Word,
}

/// The innermost error on a stack.
pub struct Error {
    /// Its first line.
    pub reason: Text<200>,
    /// Whether it arose while an external link was being followed.
    pub is_behind_link: bool,
}

/// The parallel HDF5 that `caller` would get.
pub fn parallel(caller: Word) -> Option<symbol_lookup::Object> {
    symbol_lookup::find(c"H5Pget_fapl_mpio", caller).and_then(symbol_lookup::object_at)
}

impl Library {
    /// The HDF5 that `caller` uses. The first time, this starts it and calls `on_start`. `None` also before HDF5 1.10,
    /// whose identifiers are narrower.
    pub fn find(caller: Word, on_start: fn(&Self)) -> Option<&'static Self> {
        static KNOWN: Mutex<Vec<&'static Library>> = Mutex::new(Vec::new());
        let anchor = symbol_lookup::find(c"H5get_libversion", caller)?;
        let known = KNOWN.lock().ok()?.iter().copied().find(|it| it.addresses.contains(&anchor));
        known.or_else(|| {
            let library = &*Box::leak(Box::new(Self::start(anchor, caller)?));
            on_start(library);
            KNOWN.lock().ok()?.push(library);
            Some(library)
        })
    }

    fn start(get_version: Word, caller: Word) -> Option<Self> {
        let library = symbol_lookup::object_at(get_version)?;
        let function = |name: &CStr| library.function(name);
        let [mut major, mut minor, mut patch] = [0; 3];
        // SAFETY: three places for the results.
        unsafe { invoke(get_version, [out(&mut major), out(&mut minor), out(&mut patch)]) };
        Some(Self {
            version: Some([major, minor, patch]).filter(|&version| version >= [1, 10, 0])?,
            file: Text::head(library.file.to_bytes()),
            is_parallel: parallel(caller).is_some_and(|it| it.addresses == library.addresses),
            h5: Functions::find(&library)?,
            getters: arguments::PROPERTIES.iter().map(|it| function(it.getter)).collect(),
            transfer_mode: function(c"H5Pget_dxpl_mpio"),
            fallback_causes: function(c"H5Pget_mpio_no_collective_cause"),
            cache_image: function(c"H5Pget_mdc_image_config"),
            addresses: library.addresses,
        })
    }

    pub fn describe(&self, identity: &mut Identity) {
        if identity.hdf5_parallel == 0 {
            (identity.hdf5_version, identity.hdf5_library) = (self.version, self.file);
            identity.hdf5_parallel = self.is_parallel.into();
        }
    }

    /// The error on this thread's stack, which stays as it is.
    #[inline]
    pub fn error(&self) -> Option<Error> {
        unsafe extern "C" fn visit(n: c_uint, entry: &ErrorEntry, error: &mut Error) -> c_int {
            // SAFETY: each is null or a C string.
            let [description, function] =
                [entry.description, entry.function].map(|text| unsafe { sys::bytes(text) });
            if n == 0 {
                let first_line = description.split(|&byte| byte == b'\n').next();
                error.reason = Text::head(first_line.unwrap_or_default());
            }
            error.is_behind_link |= function.ends_with(b"extern_traverse");
            0
        }
        // SAFETY: the default stack, walked upwards, with a callback and the data that it takes.
        unsafe {
            (invoke(self.h5.H5Eget_num, [0]) > 0).then(|| {
                let mut error = Error { reason: Text::EMPTY, is_behind_link: false };
                invoke(self.h5.H5Ewalk2, [0, 0, visit as *const () as Word, out(&mut error)]);
                error
            })
        }
    }

    /// The hash of the name of the file that an open object is in.
    pub unsafe fn file_name(&self, object: Word) -> u64 {
        let mut name = [0u8; 512];
        let length = invoke_wide(self.h5.H5Fget_name, [object, out(&mut name), name.len()]);
        hash::mix_bytes(length as u64, &name[..length.min(name.len())])
    }

    /// Whether an identifier is of this kind, or with no kind valid.
    fn is(&self, id: Word, kind: Option<i32>) -> bool {
        // SAFETY: HDF5 checks identifiers.
        let ask = |function| unsafe { invoke(function, [id]) };
        // `H5Iis_valid` denies some of the predefined datatypes, which the library itself holds.
        id as i64 > 0
            && kind.map_or_else(
                || ask(self.h5.H5Iis_valid) > 0,
                |kind| ask(self.h5.H5Iget_type) == kind,
            )
    }

    fn is_attribute(&self, id: Word) -> bool {
        // Maps came in before attributes.
        self.is(id, Some(if self.version < [1, 12, 0] { 6 } else { 7 }))
    }

    /// Does `work` with an identifier that HDF5 has just given out, and closes that.
    unsafe fn using<T>(id: Word, close: Word, work: impl FnOnce(Word) -> T) -> Option<T> {
        let result = (id as i64 > 0).then(|| work(id))?;
        invoke(close, [id]);
        Some(result)
    }

    /// Does `work` with a space, or for `H5S_ALL` with the dataset's own.
    unsafe fn with_space<T>(
        &self,
        dataset: Word,
        space: Word,
        work: impl FnOnce(Word) -> T,
    ) -> Option<T> {
        match space {
            0 if self.is(dataset, Some(DATASET)) => {
                Self::using(invoke_wide(self.h5.H5Dget_space, [dataset]), self.h5.H5Sclose, work)
            }
            _ => self.is(space, Some(DATASPACE)).then(|| work(space)),
        }
    }

    /// This reads the dataset's header. With collective metadata reads, it may be done only next to a call that does so too.
    unsafe fn with_creation_list<T>(
        &self,
        dataset: Word,
        work: impl FnOnce(Word) -> T,
    ) -> Option<T> {
        self.is(dataset, Some(DATASET)).then_some(())?;
        Self::using(invoke_wide(self.h5.H5Dget_create_plist, [dataset]), self.h5.H5Pclose, work)
    }
}
