//! Tests of the `h5repro` program, on real HDF5, MPI, launchers and gdb.

mod attach;
mod browser;
mod bundles;
mod cleanup;
mod clusters;
mod deadlocks;
mod engines;
mod environment;
mod expectations;
mod export;
mod faults;
mod healthy;
mod nodes;
mod options;
mod outcomes;
mod programs;
mod random;
mod recorder;
mod remedies;
mod reports;
mod searches;
mod stacks;
mod support;
mod usage;
