//! Tests of the `h5repro` program, on real HDF5, MPI, launchers and gdb.

mod cleanup;
mod deadlocks;
mod environment;
mod healthy;
mod options;
mod outcomes;
mod programs;
mod recorder;
mod support;
mod usage;
