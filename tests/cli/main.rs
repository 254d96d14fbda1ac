//! Tests of the `h5repro` program, on real HDF5, MPI, launchers and gdb.

mod cleanup;
mod environment;
mod options;
mod outcomes;
mod support;
mod usage;
