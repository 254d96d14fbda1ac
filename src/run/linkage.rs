//! Which libraries a program's file has linked into it, where the recorder can't see them.

use std::fs;
use std::path::Path;

use object::{Object, ObjectSymbol};

/// Whether HDF5 is linked statically, which hides from the recorder which one it is.
pub fn has_own_hdf5(program: &Path) -> bool {
    with_text(program, b"HDF5 library version: ").is_some()
}

/// Whether MPI is. Even a stripped MPI has its functions' names, for its messages.
pub fn has_own_mpi(program: &Path) -> bool {
    let imports_mpi = |file: &object::File| {
        let mut imports = file.dynamic_symbols().filter(ObjectSymbol::is_undefined);
        imports.any(|symbol| symbol.name().is_ok_and(|name| name.contains("MPI_Init")))
    };
    with_text(program, b"MPI_Init")
        .is_some_and(|bytes| object::File::parse(&*bytes).is_ok_and(|file| !imports_mpi(&file)))
}

/// The content of an executable that has this text in it.
fn with_text(program: &Path, text: &[u8]) -> Option<Vec<u8>> {
    let bytes = fs::read(program).ok()?;
    (bytes.starts_with(b"\x7fELF") && memchr::memmem::find(&bytes, text).is_some()).then_some(bytes)
}
