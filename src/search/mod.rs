//! Statistics over trials, and searches by them. Pure.

pub mod bisect;
mod difference;
pub mod explore;
mod failure;
pub mod fix;
mod rate;
pub mod reduce;
pub mod remedy;
#[cfg(test)]
mod testing;
pub mod trials;

pub use difference::Difference;
pub use failure::Failure;
pub use rate::Rate;
