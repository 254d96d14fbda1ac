//! The flags that several verbs share, and the plain values that they become.

mod conditions;
mod gdb;
mod junit;
mod placement;
mod search;
mod subject;
mod values;

pub use conditions::{Conditions, Rules, RunFlags};
pub use gdb::{Debugger, Details};
pub use junit::Junit;
pub use placement::HostList;
pub use search::{Patience, RunSetFlags, SearchFlags};
pub use subject::{Changes, Expect, OneStack, RankCount, Subject};
pub use values::{count, share};
