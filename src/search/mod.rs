//! Statistics over trials, and searches by them. Pure.

pub mod bisect;
pub mod explore;
mod failure;
pub mod fix;
mod rate;
pub mod reduce;
pub mod remedy;
mod significance;
#[cfg(test)]
mod testing;
pub mod trials;

pub use failure::Failure;
pub use rate::Rate;
pub use significance::Difference;
