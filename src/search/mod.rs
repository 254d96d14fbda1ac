//! Statistics over trials. Pure.

mod rate;

pub use rate::Rate;
