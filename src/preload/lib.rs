//! The flight recorder: a library that is preloaded into each rank, and wraps HDF5 and MPI.
//!
//! It has no dependencies and no headers. Every argument of a wrapped call is an integer or a
//! pointer, so each is taken and passed on as one machine word. It never communicates, and changes a
//! result only for a fault that was asked for. Until its process calls `MPI_Init` it records nothing,
//! so the shells and tools that inherit it are unaffected.
//!
//! A pointer argument is read only as the call itself would read it.
#![allow(unsafe_code)]
#![cfg_attr(test, allow(dead_code, unused_imports, reason = "a test's process wraps nothing"))]

mod call_log;
mod call_stack;
#[cfg(not(test))]
mod exports;
mod handle_table;
mod hdf5;
mod inject;
mod known_stacks;
mod libhdf5;
mod mpi;
mod netcdf;
mod observer;
mod poll_pace;
#[path = "../protocol/mod.rs"]
mod protocol;
mod python;
mod role;
mod state;
mod symbol_lookup;
mod sys;
mod termination;
#[cfg(test)]
#[path = "../util/testing.rs"]
mod testing;
mod threads;
