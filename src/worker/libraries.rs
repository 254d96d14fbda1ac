//! What this process has really loaded: which HDF5, which MPI, and the recorder.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_void};

use anyhow::{Context, Result, ensure};
use h5repro::worker::Libraries;

pub fn loaded() -> Result<Libraries> {
    let hdf5 = provider(libc::RTLD_DEFAULT, c"H5get_libversion").context("no HDF5 is loaded")?;
    // Profiling tools replace `MPI_` functions, and leave the `PMPI_` ones to the library.
    let mpi = provider(libc::RTLD_DEFAULT, c"PMPI_Get_version").context("no MPI is loaded")?;
    let (hdf5_library, mpi_library) = (real_path(&hdf5), real_path(&mpi));

    // SAFETY: the path is a C string, and with RTLD_NOLOAD nothing new is loaded or run.
    let handle = unsafe { libc::dlopen(hdf5.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    let remedy = "On Debian or Ubuntu, install libhdf5-openmpi-dev and rebuild h5repro; elsewhere, \
                  check LD_LIBRARY_PATH, LD_PRELOAD and the loaded modules";
    ensure!(
        provider(handle, c"H5Pset_fapl_mpio").is_some(),
        "{hdf5_library} is a serial HDF5. {remedy}"
    );
    let needed = provider(handle, c"PMPI_Get_version").map(|path| real_path(&path));
    if let Some(needed) = needed {
        ensure!(
            needed == mpi_library,
            "{hdf5_library} was made for another MPI: {needed}, not {mpi_library}. {remedy}"
        );
    }

    let (mut major, mut minor, mut patch) = (0, 0, 0);
    // SAFETY: three valid places to write to.
    unsafe { hdf5_sys::h5::H5get_libversion(&mut major, &mut minor, &mut patch) };
    let banner = mpi::environment::library_version().unwrap_or_default();
    Ok(Libraries {
        hdf5: format!("{major}.{minor}.{patch}"),
        hdf5_library,
        mpi: Libraries::mpi_name(&banner),
        mpi_library,
    })
}

/// Does `work` out of the reach of the faults that the recorder injects, if it is loaded.
pub fn without_faults<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: a C string; and the recorder's function, which has this type, or else null.
    let hold: Option<extern "C" fn(bool)> = unsafe {
        std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, c"h5repro_hold_faults".as_ptr()))
    };
    hold.inspect(|hold| hold(true));
    let result = work();
    hold.inspect(|hold| hold(false));
    result
}

/// The file of the library that defines `symbol`, as seen from `handle`.
fn provider(handle: *mut c_void, symbol: &CStr) -> Option<CString> {
    // SAFETY: `handle` is RTLD_DEFAULT or from dlopen, and a zeroed `Dl_info` is valid. After a
    // successful dladdr, `dli_fname` is a C string that lives as long as its library.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let found = libc::dladdr(libc::dlsym(handle, symbol.as_ptr()), &mut info) != 0;
        found.then(|| CStr::from_ptr(info.dli_fname).to_owned())
    }
}

fn real_path(path: &CStr) -> String {
    let path = path.to_string_lossy().into_owned();
    std::fs::canonicalize(&path).map_or(path, |real| real.to_string_lossy().into_owned())
}
