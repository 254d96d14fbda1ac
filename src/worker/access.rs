//! File access property lists.
#![allow(unsafe_code)]

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use h5repro::worker::{Access, Driver, Format, Member, Open, Split};
use hdf5_sys::h5::herr_t;
use hdf5_sys::h5ac::{H5AC__CURR_CACHE_CONFIG_VERSION, H5AC_cache_config_t};
use hdf5_sys::h5f::{H5F_LIBVER_LATEST, H5F_libver_t};
use hdf5_sys::h5i::hid_t;
use hdf5_sys::h5p::*;
use mpi::ffi;

use crate::communicators::Communicators;
use crate::hdf5::{Handle, Result, c_string, call};

unsafe extern "C" {
    fn H5Pset_fapl_mpio(list: hid_t, communicator: ffi::MPI_Comm, info: ffi::MPI_Info) -> herr_t;
}

/// Fails if this HDF5 is too old for one of the settings.
pub fn check_supported(access: &Access) -> anyhow::Result<()> {
    for bound in access.libver.into_iter().flat_map(<[Format; 2]>::from) {
        libver(bound).with_context(|| format!("this HDF5 is too old for `libver: {bound}`"))?;
    }
    ensure!(
        access.file_locking.is_none() || cfg!(hdf5_file_locking),
        "`file_locking` needs HDF5 1.10.7 or 1.12.1; use --env HDF5_USE_FILE_LOCKING=FALSE"
    );
    Ok(())
}

fn libver(format: Format) -> Option<H5F_libver_t> {
    match format {
        Format::Earliest => Some(H5F_libver_t::H5F_LIBVER_EARLIEST),
        Format::V18 => Some(H5F_libver_t::H5F_LIBVER_V18),
        Format::V110 => Some(H5F_libver_t::H5F_LIBVER_V110),
        #[cfg(hdf5_1_12)]
        Format::V112 => Some(H5F_libver_t::H5F_LIBVER_V112),
        #[cfg(hdf5_1_14)]
        Format::V114 => Some(H5F_libver_t::H5F_LIBVER_V114),
        #[cfg(hdf5_2_0)]
        Format::V200 => Some(H5F_libver_t::H5F_LIBVER_V200),
        Format::Latest => Some(H5F_LIBVER_LATEST),
        #[cfg(not(hdf5_2_0))]
        _ => None,
    }
}

pub fn list(open: &Open, communicators: &Communicators) -> Result<Handle> {
    let member = |member| member_list(member, &open.access, communicators.get(&open.communicator));
    let list = match open.driver {
        Driver::Sec2 => member(Member::Sec2)?,
        Driver::Mpio => member(Member::Mpio)?,
        Driver::Split(Split { meta, raw }) => {
            // Setting up mpio communicates, so it is done as often as exported C does it.
            let (list, first, second) = (
                blank(&open.access)?,
                member(meta)?,
                (raw != meta).then(|| member(raw)).transpose()?,
            );
            let (meta, raw) = (&first, second.as_ref().unwrap_or(&first));
            let (meta_suffix, raw_suffix) = (c".meta".as_ptr(), c".raw".as_ptr());
            // SAFETY: the suffixes are C strings.
            unsafe { call!(H5Pset_fapl_split(list.id, meta_suffix, meta.id, raw_suffix, raw.id)) }?;
            list
        }
    };
    tune(list.id, &open.access)?;
    Ok(list)
}

/// A list with the one setting that a split file's members need as well as the file.
fn blank(access: &Access) -> Result<Handle> {
    let list = Handle::property_list(*H5P_CLS_FILE_ACCESS)?;
    match access.file_locking {
        #[cfg(hdf5_file_locking)]
        // SAFETY: no pointers.
        Some(lock) => unsafe { call!(H5Pset_file_locking(list.id, lock.into(), false.into())) }?,
        _ => 0,
    };
    Ok(list)
}

fn member_list(member: Member, access: &Access, communicator: ffi::MPI_Comm) -> Result<Handle> {
    let list = blank(access)?;
    // SAFETY: MPI is initialized, and HDF5 copies the communicator and the hints.
    unsafe {
        match member {
            Member::Sec2 => call!(H5Pset_fapl_sec2(list.id))?,
            Member::Mpio => {
                let hints = Hints::new(&access.hints);
                call!(H5Pset_fapl_mpio(list.id, communicator, hints.0))?
            }
        };
    }
    Ok(list)
}

fn tune(list: hid_t, access: &Access) -> Result<()> {
    let bounds = access.libver.and_then(|(low, high)| libver(low).zip(libver(high)));
    // SAFETY: the only pointers are to locals of the types that HDF5 expects.
    unsafe {
        if let Some((low, high)) = bounds {
            call!(H5Pset_libver_bounds(list, low, high))?;
        }
        if let Some(bytes) = access.sieve_buffer {
            call!(H5Pset_sieve_buf_size(list, bytes as usize))?;
        }
        if let Some(bytes) = access.chunk_cache {
            let (mut unused, mut slots, mut old_bytes, mut weight) = (0, 0, 0, 0.0);
            call!(H5Pget_cache(list, &mut unused, &mut slots, &mut old_bytes, &mut weight))?;
            call!(H5Pset_cache(list, unused, slots, bytes as usize, weight))?;
        }
        if let Some(collective) = access.collective_metadata_reads {
            call!(H5Pset_all_coll_metadata_ops(list, collective.into()))?;
        }
        if let Some(collective) = access.collective_metadata_writes {
            call!(H5Pset_coll_metadata_write(list, collective.into()))?;
        }
        if let Some(bytes) = access.metadata_cache {
            let version = H5AC__CURR_CACHE_CONFIG_VERSION;
            let mut cache = H5AC_cache_config_t { version, ..Default::default() };
            call!(H5Pget_mdc_config(list, &mut cache))?;
            cache.set_initial_size = true.into();
            [cache.initial_size, cache.min_size, cache.max_size] = [bytes as usize; 3];
            call!(H5Pset_mdc_config(list, &cache))?;
        }
        if let Some(alignment) = access.alignment {
            call!(H5Pset_alignment(list, alignment.threshold, alignment.boundary))?;
        }
    }
    Ok(())
}

/// An `MPI_Info`, which is `MPI_INFO_NULL` when there are no hints.
pub struct Hints(pub ffi::MPI_Info);

impl Hints {
    pub fn new(hints: &BTreeMap<String, String>) -> Self {
        // SAFETY: MPI is initialized, and names and values are C strings.
        unsafe {
            let mut info = ffi::RSMPI_INFO_NULL;
            if !hints.is_empty() {
                ffi::MPI_Info_create(&mut info);
            }
            for (name, value) in hints {
                ffi::MPI_Info_set(info, c_string(name).as_ptr(), c_string(value).as_ptr());
            }
            Self(info)
        }
    }
}

impl Drop for Hints {
    fn drop(&mut self) {
        // SAFETY: the object is ours, and is freed once.
        unsafe {
            if self.0 != ffi::RSMPI_INFO_NULL {
                ffi::MPI_Info_free(&mut self.0);
            }
        }
    }
}
