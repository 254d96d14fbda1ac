//! The words in which `protocol/calls.rs` says what each wrapped call does.

pub mod hdf5;
pub mod mpi;
