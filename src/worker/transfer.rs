//! Writes and reads datasets and attributes.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};

use h5repro::worker::{Axis, Element, Pattern, Region, Transfer, Type};
use hdf5_sys::h5::H5free_memory;
use hdf5_sys::h5a::*;
use hdf5_sys::h5d::*;
use hdf5_sys::h5i::{H5I_type_t, H5Iget_type};
use hdf5_sys::h5p::*;
use hdf5_sys::h5s::*;

use crate::events::give_up;
use crate::hdf5::{Error, Handle, Result, call, handle};
use crate::objects::{padded, space};

/// Writes the values that `path` has in `region`.
pub fn write(
    object: &Handle,
    path: &str,
    element: Element,
    region: &Region,
    how: Transfer,
) -> Result<()> {
    let mut bytes = room(element, region);
    Pattern::new(path, element).append(region, &mut bytes);
    let strings: Vec<_> = match element {
        Element::VariableText => bytes.chunks(element.size()).map(<[u8]>::as_ptr).collect(),
        _ => Vec::new(),
    };
    let data: *const c_void =
        if strings.is_empty() { bytes.as_ptr().cast() } else { strings.as_ptr().cast() };
    let element = Handle::datatype(element)?;
    // SAFETY: `data` has an item of this type for each element of the region, and the target has as many.
    unsafe {
        match Target::of(object, region, how)? {
            Target::Attribute => call!(H5Awrite(object.id, element.id, data)),
            Target::Dataset { memory, file, list } => {
                call!(H5Dwrite(object.id, element.id, memory.id, file.id, list.id, data))
            }
        }
    }
    .map(drop)
}

/// Returns the elements as a [`Pattern`] lays them out.
pub fn read(object: &Handle, element: Element, region: &Region, how: Transfer) -> Result<Vec<u8>> {
    let (mut bytes, elements) = (room(element, region), region.elements() as usize);
    bytes.resize(elements * element.size(), 0);
    let mut strings =
        vec![null_mut::<c_char>(); if element == Element::VariableText { elements } else { 0 }];
    let data: *mut c_void =
        if strings.is_empty() { bytes.as_mut_ptr().cast() } else { strings.as_mut_ptr().cast() };
    let datatype = Handle::datatype(element)?;
    // SAFETY: as for a write. HDF5 leaves each string null, or makes it a C string that is ours to free.
    unsafe {
        match Target::of(object, region, how)? {
            Target::Attribute => call!(H5Aread(object.id, datatype.id, data)),
            Target::Dataset { memory, file, list } => {
                call!(H5Dread(object.id, datatype.id, memory.id, file.id, list.id, data))
            }
        }?;
        for (place, &string) in
            bytes.chunks_mut(element.size()).zip(&strings).filter(|(_, s)| !s.is_null())
        {
            place
                .iter_mut()
                .zip(CStr::from_ptr(string).to_bytes())
                .for_each(|(to, &from)| *to = from);
            H5free_memory(string.cast());
        }
    }
    Ok(bytes)
}

/// An empty buffer that can hold the region.
fn room(element: Element, region: &Region) -> Vec<u8> {
    let (mut bytes, size) = (Vec::new(), region.elements().saturating_mul(element.size() as u64));
    if bytes.try_reserve_exact(size as usize).is_err() {
        give_up(format!("too little memory for {} MiB of data", size >> 20));
    }
    bytes
}

/// What a call needs in order to transfer exactly the elements of a region.
enum Target {
    Attribute,
    Dataset { memory: Handle, file: Handle, list: Handle },
}

impl Target {
    fn of(object: &Handle, region: &Region, how: Transfer) -> Result<Self> {
        let part = |part: fn(&Axis) -> u64| padded(&region.map(part));
        let (start, count, stride) =
            (part(|axis| axis.start), part(|axis| axis.count), part(|axis| axis.stride));
        // SAFETY: the arrays are long enough for any dataspace.
        unsafe {
            if H5Iget_type(object.id) == H5I_type_t::H5I_ATTR {
                let space = handle!(call!(H5Aget_space(object.id))?, H5Sclose);
                return match call!(H5Sget_simple_extent_npoints(space.id))? as u64 {
                    elements if elements == region.elements() => Ok(Self::Attribute),
                    elements => Err(Error {
                        call: "H5Aget_space",
                        class: "Wrong shape".into(),
                        reason: format!("it has {elements} elements"),
                    }),
                };
            }
            let memory = space(&count[..region.0.len()], None)?;
            let file = handle!(call!(H5Dget_space(object.id))?, H5Sclose);
            if region.is_empty() {
                call!(H5Sselect_none(memory.id))?;
                call!(H5Sselect_none(file.id))?;
            } else {
                let set = H5S_seloper_t::H5S_SELECT_SET;
                call!(H5Sselect_hyperslab(
                    file.id,
                    set,
                    start.as_ptr(),
                    stride.as_ptr(),
                    count.as_ptr(),
                    null()
                ))?;
            }
            let list = Handle::property_list(*H5P_CLS_DATASET_XFER)?;
            if how == Transfer::Collective {
                call!(H5Pset_dxpl_mpio(list.id, H5FD_mpio_xfer_t::H5FD_MPIO_COLLECTIVE))?;
            }
            Ok(Self::Dataset { memory, file, list })
        }
    }
}

/// The type of a step that the worker has.
pub fn plain(datatype: &Type) -> Element {
    match datatype {
        Type::Plain(element) => *element,
        Type::Named(_) => unreachable!("a step with a type of the scenario's own runs as C"),
    }
}
