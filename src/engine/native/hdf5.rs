//! The HDF5 objects that plans use, as safe types that close their handles.
//!
//! HDF5 checks every identifier that it is given, so a call is sound when its pointers are.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_uint, c_void};
use std::ptr::{null, null_mut};

use h5repro::worker::{Array, Element, Open, Region, Transfer};
use hdf5_sys::h5::herr_t;
use hdf5_sys::h5d::*;
use hdf5_sys::h5e::*;
use hdf5_sys::h5f::*;
use hdf5_sys::h5i::hid_t;
use hdf5_sys::h5p::*;
use hdf5_sys::h5s::*;
use hdf5_sys::h5t::*;

use crate::access;

/// A failed call, with the innermost entry of its error stack.
#[derive(Debug, Default)]
pub struct Error {
    pub call: &'static str,
    pub class: String,
    pub reason: String,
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
    let mut error = Error { call, reason: "HDF5 gave no reason".into(), ..Error::default() };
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
            error.reason = CStr::from_ptr(entry.desc).to_string_lossy().into_owned();
            H5Eget_msg(entry.min_num, null_mut(), class.as_mut_ptr(), class.len() - 1);
            error.class = CStr::from_ptr(class.as_ptr()).to_string_lossy().into_owned();
        }
    }
    0
}

/// Starts the library, which makes its predefined identifiers valid.
pub fn initialize() -> Result<()> {
    use hdf5_sys::h5::H5open;
    // SAFETY: no arguments.
    unsafe { call!(H5open()) }.map(drop)
}

/// Stops HDF5 from printing the stack of each failed call.
pub fn be_quiet() {
    // SAFETY: no handler, so no data for one.
    unsafe { H5Eset_auto2(H5E_DEFAULT, None, null_mut()) };
}

/// The checks on a scenario keep NUL out of its names.
pub fn c_string(text: &str) -> CString {
    CString::new(text).expect("a checked name has no NUL")
}

/// An open identifier.
pub struct Handle {
    pub id: hid_t,
    closer: (&'static str, unsafe extern "C" fn(hid_t) -> herr_t),
}

macro_rules! handle {
    ($id:expr, $close:ident) => {
        Handle { id: $id, closer: (stringify!($close), $close) }
    };
}

impl Handle {
    pub fn property_list(class: hid_t) -> Result<Self> {
        // SAFETY: no pointers.
        Ok(handle!(unsafe { call!(H5Pcreate(class)) }?, H5Pclose))
    }

    fn space(shape: &[u64]) -> Result<Self> {
        // SAFETY: `shape` has the stated length.
        let id = unsafe { call!(H5Screate_simple(shape.len() as _, shape.as_ptr(), null())) }?;
        Ok(handle!(id, H5Sclose))
    }

    fn close(self) -> Result<()> {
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

pub struct File(Handle);

impl File {
    pub fn create(name: &str, open: &Open) -> Result<Self> {
        let (name, access) = (c_string(name), access::list(open)?);
        // SAFETY: `name` is a C string.
        let id = unsafe { call!(H5Fcreate(name.as_ptr(), H5F_ACC_EXCL, H5P_DEFAULT, access.id)) }?;
        Ok(Self(handle!(id, H5Fclose)))
    }

    pub fn open_to_write(name: &str, open: &Open) -> Result<Self> {
        Self::open(name, H5F_ACC_RDWR, open)
    }

    pub fn open_to_read(name: &str, open: &Open) -> Result<Self> {
        Self::open(name, H5F_ACC_RDONLY, open)
    }

    fn open(name: &str, mode: c_uint, open: &Open) -> Result<Self> {
        let (name, access) = (c_string(name), access::list(open)?);
        // SAFETY: `name` is a C string.
        let id = unsafe { call!(H5Fopen(name.as_ptr(), mode, access.id)) }?;
        Ok(Self(handle!(id, H5Fclose)))
    }

    pub fn create_dataset(&self, array: &Array) -> Result<Dataset> {
        let links = Handle::property_list(*H5P_CLS_LINK_CREATE)?;
        let creation = Handle::property_list(*H5P_CLS_DATASET_CREATE)?;
        let (path, space) = (c_string(&array.path), Handle::space(&array.shape)?);
        // SAFETY: `chunk` has the stated length, and `path` is a C string.
        let id = unsafe {
            call!(H5Pset_create_intermediate_group(links.id, 1))?;
            call!(H5Pset_alloc_time(creation.id, H5D_alloc_time_t::H5D_ALLOC_TIME_EARLY))?;
            if let Some(chunk) = &array.chunk {
                call!(H5Pset_chunk(creation.id, chunk.len() as _, chunk.as_ptr()))?;
            }
            let (file, element) = (self.0.id, native_type(array.element));
            call!(H5Dcreate2(
                file,
                path.as_ptr(),
                element,
                space.id,
                links.id,
                creation.id,
                H5P_DEFAULT
            ))?
        };
        Ok(Dataset(handle!(id, H5Dclose)))
    }

    pub fn open_dataset(&self, path: &str) -> Result<Dataset> {
        let path = c_string(path);
        // SAFETY: `path` is a C string.
        let id = unsafe { call!(H5Dopen2(self.0.id, path.as_ptr(), H5P_DEFAULT)) }?;
        Ok(Dataset(handle!(id, H5Dclose)))
    }

    pub fn close(self) -> Result<()> {
        self.0.close()
    }
}

pub struct Dataset(Handle);

impl Dataset {
    pub fn write(
        &self,
        region: &Region,
        element: Element,
        bytes: &[u8],
        how: Transfer,
    ) -> Result<()> {
        assert_eq!(bytes.len() as u64, region.elements() * element.size() as u64);
        let (memory, file) = self.select(region)?;
        let transfer = Handle::property_list(*H5P_CLS_DATASET_XFER)?;
        let (element, data) = (native_type(element), bytes.as_ptr().cast());
        // SAFETY: `bytes` holds exactly the elements that `memory` selects.
        unsafe {
            if how == Transfer::Collective {
                call!(H5Pset_dxpl_mpio(transfer.id, H5FD_mpio_xfer_t::H5FD_MPIO_COLLECTIVE))?;
            }
            call!(H5Dwrite(self.0.id, element, memory.id, file.id, transfer.id, data)).map(drop)
        }
    }

    pub fn read(&self, region: &Region, element: Element) -> Result<Vec<u8>> {
        let mut bytes = vec![0; region.elements() as usize * element.size()];
        let (memory, file) = self.select(region)?;
        let (element, data) = (native_type(element), bytes.as_mut_ptr().cast());
        // SAFETY: `bytes` has room for exactly the elements that `memory` selects.
        unsafe { call!(H5Dread(self.0.id, element, memory.id, file.id, H5P_DEFAULT, data)) }?;
        Ok(bytes)
    }

    /// The memory space and the file space for a transfer of `region`.
    fn select(&self, region: &Region) -> Result<(Handle, Handle)> {
        let memory = Handle::space(&region.count)?;
        let (start, count) = (region.start.as_ptr(), region.count.as_ptr());
        // SAFETY: HDF5 reads one start and one count for each of the file space's dimensions,
        // whose number is compared with theirs first.
        unsafe {
            let file = handle!(call!(H5Dget_space(self.0.id))?, H5Sclose);
            let dimensions = call!(H5Sget_simple_extent_ndims(file.id))? as usize;
            if dimensions != region.start.len() || dimensions != region.count.len() {
                let reason = format!("the dataset has {dimensions} dimensions");
                return Err(Error { call: "H5Dget_space", class: "Wrong shape".into(), reason });
            }
            if region.elements() == 0 {
                call!(H5Sselect_none(memory.id))?;
                call!(H5Sselect_none(file.id))?;
            } else {
                let set = H5S_seloper_t::H5S_SELECT_SET;
                call!(H5Sselect_hyperslab(file.id, set, start, null(), count, null()))?;
            }
            Ok((memory, file))
        }
    }

    pub fn close(self) -> Result<()> {
        self.0.close()
    }
}

fn native_type(element: Element) -> hid_t {
    *match element {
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
    }
}
