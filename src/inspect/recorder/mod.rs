//! The flight recorder, as h5repro sees it. `src/preload/` is the library that goes into each rank. It
//! writes shared memory, from which a supervisor's [`Reader`] makes a record.

pub mod call_log;
mod decode;
mod decode_past;
pub mod library;
mod reader;
mod symbols;
#[cfg(test)]
mod tests;

pub use reader::{Counters, Injections, Reader};
pub use symbols::{Hidden, Wrappers};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libh5repro_recorder.so"));

/// The name of the memory or the file from which the library is loaded.
const LIBRARY_NAME: &str = "h5repro-recorder";

/// Whether a backtrace's library is the recorder, by the kernel's name for it or the loader's.
pub fn is_library(file: &str) -> bool {
    file.contains(LIBRARY_NAME) || (file.starts_with("/proc/") && file.contains("/fd/"))
}
