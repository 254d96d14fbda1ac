//! The words in which `protocol/wrapped_calls.rs` says what each wrapped call does.

pub mod hdf5;
pub mod mpi;
