//! Plain data about ranks and trials.

pub mod calls;
pub mod event;
pub mod fault;
pub mod outcome;
pub mod record;
