//! HDF5's calls and identifiers, with errors as values and handles that close themselves.
//!
//! HDF5 checks every identifier that it is given, so a call is sound when its pointers are.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_uint, c_void};
use std::ptr::null_mut;

use h5repro::worker::{Element, FailedStep};
use hdf5_sys::h5::{H5close, H5open, herr_t};
use hdf5_sys::h5e::*;
use hdf5_sys::h5i::hid_t;
use hdf5_sys::h5p::*;
use hdf5_sys::h5t::*;

/// A failed call, with the innermost entry of its error stack.
#[derive(Debug, Default)]
pub struct Error {
    pub call: &'static str,
    pub class: String,
    pub reason: String,
}

impl Error {
    pub fn about(self, object: &str) -> FailedStep {
        let Self { call, class, reason } = self;
        FailedStep { call: call.into(), object: object.into(), class, reason }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// Makes an HDF5 call, and turns a negative result into an [`Error`].
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::hdf5::checked(stringify!($function), $function($($argument),*))
    };
}
pub(crate) use call;

pub fn checked<T: Default + PartialOrd>(call: &'static str, result: T) -> Result<T> {
    if result >= T::default() {
        return Ok(result);
    }
    // The next call would wipe the stack, so it is read here and now.
    let mut error = Error { call, reason: FailedStep::NO_REASON.into(), ..Error::default() };
    // SAFETY: the callback gets `error`, which outlives the walk.
    unsafe { H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, Some(innermost), (&raw mut error).cast()) };
    Err(error)
}

unsafe extern "C" fn innermost(
    n: c_uint,
    entry: *const H5E_error2_t,
    error: *mut c_void,
) -> herr_t {
    // SAFETY: HDF5 passes a valid entry, and the `Error` that `checked` gave it.
    let (entry, error) = unsafe { (&*entry, &mut *error.cast::<Error>()) };
    if n == 0 && !entry.desc.is_null() {
        let mut class = [0 as c_char; 256];
        // SAFETY: `desc` is a C string; `class` has the stated size, and ends up terminated.
        unsafe {
            error.reason = CStr::from_ptr(entry.desc).to_string_lossy().lines().take(1).collect();
            H5Eget_msg(entry.min_num, null_mut(), class.as_mut_ptr(), class.len() - 1);
            error.class = CStr::from_ptr(class.as_ptr()).to_string_lossy().into_owned();
        }
    }
    0
}

/// Starts the library, which makes its predefined identifiers valid.
pub fn initialize() -> Result<()> {
    // SAFETY: no arguments.
    unsafe { call!(H5open()) }.map(drop)
}

/// Closes all that is open, and starts the library again.
pub fn restart() -> Result<()> {
    // SAFETY: no arguments.
    unsafe { call!(H5close()) }.and_then(|_| initialize())
}

/// Whether HDF5 has the deflate filter. It silently skips a filter that it lacks.
pub fn has_deflate() -> bool {
    use hdf5_sys::h5z::{H5Z_FILTER_DEFLATE, H5Zfilter_avail};
    // SAFETY: no pointers.
    unsafe { H5Zfilter_avail(H5Z_FILTER_DEFLATE) > 0 }
}

/// Stops HDF5 from printing the error stack of each failed call.
pub fn be_quiet() {
    // SAFETY: no handler, so no data for one.
    unsafe { H5Eset_auto2(H5E_DEFAULT, None, null_mut()) };
}

/// A name as a C string. The checks on a scenario keep NUL out of its names.
pub fn c_string(text: &str) -> CString {
    CString::new(text).expect("a checked name has no NUL")
}

/// An open identifier.
pub struct Handle {
    pub id: hid_t,
    pub closer: (&'static str, unsafe extern "C" fn(hid_t) -> herr_t),
}

macro_rules! handle {
    ($id:expr, $close:ident) => {
        Handle { id: $id, closer: (stringify!($close), $close) }
    };
}
pub(crate) use handle;

impl Handle {
    pub fn property_list(class: hid_t) -> Result<Self> {
        // SAFETY: no pointers.
        Ok(handle!(unsafe { call!(H5Pcreate(class)) }?, H5Pclose))
    }

    pub fn datatype(element: Element) -> Result<Self> {
        let original = *match element {
            Element::I8 => H5T_NATIVE_INT8,
            Element::I16 => H5T_NATIVE_INT16,
            Element::I32 => H5T_NATIVE_INT32,
            Element::I64 => H5T_NATIVE_INT64,
            Element::U8 => H5T_NATIVE_UINT8,
            Element::U16 => H5T_NATIVE_UINT16,
            Element::U32 => H5T_NATIVE_UINT32,
            Element::U64 => H5T_NATIVE_UINT64,
            Element::F32 => H5T_NATIVE_FLOAT,
            Element::F64 => H5T_NATIVE_DOUBLE,
            Element::Text(_) | Element::VariableText => H5T_C_S1,
        };
        // SAFETY: no pointers.
        unsafe {
            let copy = handle!(call!(H5Tcopy(original))?, H5Tclose);
            match element {
                Element::Text(bytes) => call!(H5Tset_size(copy.id, bytes.into()))?,
                Element::VariableText => call!(H5Tset_size(copy.id, H5T_VARIABLE))?,
                _ => 0,
            };
            Ok(copy)
        }
    }

    pub fn close(self) -> Result<()> {
        let Self { id, closer: (name, close) } = *std::mem::ManuallyDrop::new(self);
        // SAFETY: no pointers.
        checked(name, unsafe { close(id) }).map(drop)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: no pointers.
        unsafe { (self.closer.1)(self.id) };
    }
}
