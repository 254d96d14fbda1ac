//! What a command found. Each report's type is its `report.json`, field for field, and all other
//! formats are made from that; so a stored report can be rendered again anywhere.

pub mod bisection;
pub mod capture;
mod command_line;
mod expectation;
pub mod exploration;
mod files;
mod finding;
pub mod fixes;
mod format;
mod html;
mod junit;
pub mod matrix;
pub mod mistakes;
pub mod prose;
pub mod reduction;
mod render;
mod run;
pub mod run_text;
pub mod search_summary;
mod setting;
mod stored;
pub mod suite;
mod terminal;
#[cfg(test)]
pub mod tests;
mod time;
pub mod triage;

pub use files::{
    C_FILE, EXECUTABLE, FileSource, Files, SCENARIO_FILE, TRACE_FILE, is_inside, program_file,
};
pub use finding::{BacktraceFile, Finding};
pub use format::Format;
pub use junit::empty as empty_junit;
pub use render::{Report, json};
pub use run::{BundleComparison, Held, HeldRank, Recorded, Run, State, Trial};
pub use setting::{Attachment, Setting, Stack, Subject};
pub use stored::Stored;
