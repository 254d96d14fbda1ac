//! Creates and opens files, groups, datasets and attributes.
#![allow(unsafe_code)]

use std::ptr::null;

use h5repro::worker::{AllocTime, Creation, Element, Evaluated, FillTime, Kind, Number};
use h5repro::worker::{SIZES, Scope, Shape, sizes};
use hdf5_sys::h5a::*;
use hdf5_sys::h5d::*;
use hdf5_sys::h5f::*;
use hdf5_sys::h5g::*;
use hdf5_sys::h5o::*;
use hdf5_sys::h5p::*;
use hdf5_sys::h5s::*;

use crate::hdf5::{Handle, Result, c_string, call, handle};

pub fn create_file(name: &str, access: &Handle) -> Result<Handle> {
    // SAFETY: the name is a C string.
    let id = unsafe {
        call!(H5Fcreate(c_string(name).as_ptr(), H5F_ACC_TRUNC, H5P_DEFAULT, access.id))
    }?;
    Ok(handle!(id, H5Fclose))
}

pub fn open_file(name: &str, read_only: bool, access: &Handle) -> Result<Handle> {
    let mode = if read_only { H5F_ACC_RDONLY } else { H5F_ACC_RDWR };
    // SAFETY: the name is a C string.
    Ok(handle!(unsafe { call!(H5Fopen(c_string(name).as_ptr(), mode, access.id)) }?, H5Fclose))
}

pub fn flush(file: &Handle) -> Result<()> {
    // SAFETY: no pointers.
    unsafe { call!(H5Fflush(file.id, H5F_scope_t::H5F_SCOPE_GLOBAL)) }.map(drop)
}

/// Opens anything but a file.
pub fn open(parent: &Handle, kind: Kind, name: &str) -> Result<Handle> {
    let name = c_string(name);
    // SAFETY: the name is a C string.
    unsafe {
        Ok(match kind {
            Kind::Attribute => {
                handle!(call!(H5Aopen(parent.id, name.as_ptr(), H5P_DEFAULT))?, H5Aclose)
            }
            Kind::Dataset => {
                handle!(call!(H5Dopen2(parent.id, name.as_ptr(), H5P_DEFAULT))?, H5Dclose)
            }
            _ => {
                handle!(call!(H5Gopen2(parent.id, name.as_ptr(), H5P_DEFAULT))?, H5Gclose)
            }
        })
    }
}

/// Opens a group or a dataset, whichever it is.
pub fn open_any(file: &Handle, path: &str) -> Result<Handle> {
    // SAFETY: the path is a C string.
    Ok(handle!(unsafe { call!(H5Oopen(file.id, c_string(path).as_ptr(), H5P_DEFAULT)) }?, H5Oclose))
}

fn making_groups() -> Result<Handle> {
    let links = Handle::property_list(*H5P_CLS_LINK_CREATE)?;
    // SAFETY: no pointers.
    unsafe { call!(H5Pset_create_intermediate_group(links.id, 1)) }?;
    Ok(links)
}

fn set_track_times(creation: &Handle, track: Option<bool>) -> Result<()> {
    // SAFETY: no pointers.
    track
        .map_or(Ok(0), |track| unsafe { call!(H5Pset_obj_track_times(creation.id, track.into())) })
        .map(drop)
}

pub fn create_group(file: &Handle, path: &str, track_times: Option<bool>) -> Result<Handle> {
    let (links, creation) = (making_groups()?, Handle::property_list(*H5P_CLS_GROUP_CREATE)?);
    set_track_times(&creation, track_times)?;
    // SAFETY: the path is a C string.
    let id = unsafe {
        call!(H5Gcreate2(file.id, c_string(path).as_ptr(), links.id, creation.id, H5P_DEFAULT))
    }?;
    Ok(handle!(id, H5Gclose))
}

/// A dataset's shape and creation properties, with their numbers evaluated.
pub struct Layout<'a> {
    shape: Shape,
    limits: Option<Shape>,
    chunk: Option<Shape>,
    deflate: Option<u64>,
    creation: &'a Creation,
}

impl<'a> Layout<'a> {
    pub fn of(shape: &[Number], creation: &'a Creation, scope: &Scope) -> Evaluated<Self> {
        let size = |number: &Number| number.within(SIZES, "a size", scope);
        let limit = |limit: &Option<Number>| limit.as_ref().map_or(Ok(H5S_UNLIMITED), size);
        Ok(Self {
            shape: sizes(shape, scope)?,
            limits: creation
                .max_shape
                .as_ref()
                .map(|limits| limits.iter().map(limit).collect())
                .transpose()?,
            chunk: creation.chunk.as_ref().map(|chunk| sizes(chunk, scope)).transpose()?,
            deflate: creation.deflate.as_ref().map(size).transpose()?,
            creation,
        })
    }

    fn list(&self) -> Result<Handle> {
        let list = Handle::property_list(*H5P_CLS_DATASET_CREATE)?;
        // SAFETY: `chunk` has the stated length.
        unsafe {
            if let Some(chunk) = &self.chunk {
                call!(H5Pset_chunk(list.id, chunk.len() as _, chunk.as_ptr()))?;
            }
            if let Some(level) = self.deflate {
                call!(H5Pset_deflate(list.id, level as _))?;
            }
            if let Some(time) = self.creation.alloc_time {
                call!(H5Pset_alloc_time(list.id, alloc_time(time)))?;
            }
            if let Some(time) = self.creation.fill_time {
                call!(H5Pset_fill_time(list.id, fill_time(time)))?;
            }
        }
        set_track_times(&list, self.creation.track_times).map(|()| list)
    }
}

fn alloc_time(time: AllocTime) -> H5D_alloc_time_t {
    match time {
        AllocTime::Default => H5D_alloc_time_t::H5D_ALLOC_TIME_DEFAULT,
        AllocTime::Early => H5D_alloc_time_t::H5D_ALLOC_TIME_EARLY,
        AllocTime::Incremental => H5D_alloc_time_t::H5D_ALLOC_TIME_INCR,
        AllocTime::Late => H5D_alloc_time_t::H5D_ALLOC_TIME_LATE,
    }
}

fn fill_time(time: FillTime) -> H5D_fill_time_t {
    match time {
        FillTime::IfSet => H5D_fill_time_t::H5D_FILL_TIME_IFSET,
        FillTime::Alloc => H5D_fill_time_t::H5D_FILL_TIME_ALLOC,
        FillTime::Never => H5D_fill_time_t::H5D_FILL_TIME_NEVER,
    }
}

/// Makes a dataspace; with no dimensions, a scalar one.
pub fn space(shape: &[u64], limits: Option<&[u64]>) -> Result<Handle> {
    assert!(limits.is_none_or(|limits| limits.len() == shape.len()));
    let limits = limits.map_or(null(), <[u64]>::as_ptr);
    // SAFETY: `shape` has the stated length, and so has `limits` unless it is null.
    let id = unsafe { call!(H5Screate_simple(shape.len() as _, shape.as_ptr(), limits)) }?;
    Ok(handle!(id, H5Sclose))
}

pub fn create_dataset(
    file: &Handle,
    path: &str,
    element: Element,
    layout: &Layout,
) -> Result<Handle> {
    let (links, creation, element) = (making_groups()?, layout.list()?, Handle::datatype(element)?);
    let (path, space) = (c_string(path), space(&layout.shape, layout.limits.as_deref())?);
    // SAFETY: the path is a C string.
    let id = unsafe {
        call!(H5Dcreate2(
            file.id,
            path.as_ptr(),
            element.id,
            space.id,
            links.id,
            creation.id,
            H5P_DEFAULT
        ))
    }?;
    Ok(handle!(id, H5Dclose))
}

pub fn create_attribute(
    owner: &Handle,
    name: &str,
    element: Element,
    shape: &[u64],
) -> Result<Handle> {
    let (name, element, space) = (c_string(name), Handle::datatype(element)?, space(shape, None)?);
    // SAFETY: the name is a C string.
    let id = unsafe {
        call!(H5Acreate2(owner.id, name.as_ptr(), element.id, space.id, H5P_DEFAULT, H5P_DEFAULT))
    }?;
    Ok(handle!(id, H5Aclose))
}

pub fn set_extent(dataset: &Handle, extent: &[u64]) -> Result<()> {
    // SAFETY: HDF5 reads one size for each of the dataset's dimensions, however many it finds.
    unsafe { call!(H5Dset_extent(dataset.id, padded(extent).as_ptr())) }.map(drop)
}

/// The sizes, padded to the most dimensions that a dataspace has, since a damaged file may differ
/// from the plan.
pub fn padded(sizes: &[u64]) -> [u64; H5S_MAX_RANK as usize] {
    std::array::from_fn(|d| sizes.get(d).copied().unwrap_or(1))
}
