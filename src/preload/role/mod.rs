//! The words in which `protocol/wrapped_calls` says what each wrapped call does.

pub mod hdf5;
pub mod mpi;
