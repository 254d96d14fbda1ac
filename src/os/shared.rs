//! Memory that two processes on one host share. It has no name, so nothing can be left behind.

use std::fs::File;
use std::io;
use std::marker::PhantomData;
use std::ops::Deref;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use memmap2::MmapRaw;
use nix::sys::memfd::{MFdFlags, memfd_create};

/// A type that can live in [`Shared`] memory.
///
/// # Safety
///
/// It must be `repr(C)`, and consist of atomics that are valid with any bits in them.
pub unsafe trait SharedLayout: Sync {}

pub struct Shared<T> {
    file: File,
    map: MmapRaw,
    layout: PhantomData<T>,
}

impl<T: SharedLayout> Shared<T> {
    /// Makes a new `T`, all zeros.
    pub fn create() -> io::Result<Self> {
        let file = File::from(memfd_create("h5repro", MFdFlags::MFD_CLOEXEC)?);
        file.set_len(size_of::<T>() as u64)?;
        Self::map(file)
    }

    /// Joins the memory that another process's [`Shared::path`] names.
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::map(File::options().read(true).write(true).open(path)?)
    }

    pub fn path(&self) -> PathBuf {
        format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd()).into()
    }

    fn map(file: File) -> io::Result<Self> {
        let map = MmapRaw::map_raw(&file)?;
        if map.len() != size_of::<T>() {
            return Err(io::Error::other("the shared memory has another layout"));
        }
        Ok(Self { file, map, layout: PhantomData })
    }
}

impl<T: SharedLayout> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the mapping is page-aligned, as large as a `T` and lives as long as `self`;
        // `SharedLayout` makes any content valid, and other processes' writes no data race.
        unsafe { &*self.map.as_ptr().cast() }
    }
}
