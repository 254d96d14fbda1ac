//! What is on this machine and its cluster: stacks of HDF5 and MPI, launchers, schedulers and git.

pub mod cluster;
pub mod git;
pub mod platform;
pub mod privacy;
pub mod stack;
