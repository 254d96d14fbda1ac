//! What each command does, given a plain request.

pub mod attach;
pub mod bundle;
pub mod doctor;
