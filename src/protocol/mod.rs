//! What the preloaded library and h5repro agree on. Both compile this folder, so it has no dependencies.
#![allow(dead_code, reason = "each of the two programs uses a part")]

pub mod abi;
pub mod call_log;
pub mod containers;
pub mod hash;
pub mod history;
pub mod jitter;
pub mod mpi_components;
pub mod python;
pub mod shared_state;
pub mod wire;
#[allow(clippy::enum_variant_names, reason = "the variants are the functions' own names")]
pub mod wrapped_calls;
