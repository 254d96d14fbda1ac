//! Tests of the `h5repro` program, on real HDF5, MPI, launchers and gdb.
//!
//! A test that launches no job goes in a module called `offline`, which `ci/test --quick` runs.

mod abuse;
mod attach;
mod browser;
mod bundles;
mod capture;
mod causes;
mod cleanup;
mod clusters;
mod deadlocks;
mod engines;
mod environment;
mod expectations;
mod export;
mod failures;
mod faults;
mod harm;
mod healthy;
mod language;
mod layers;
mod links;
mod manual;
mod mistakes;
mod nodes;
mod offline;
mod options;
mod outcomes;
mod privacy;
mod probes;
mod programs;
mod python;
mod random;
mod recorder;
mod remedies;
mod reports;
mod searches;
mod simgrid;
mod sources;
mod stacks;
mod support;
mod traces;
mod triage;
mod watch;
