//! What a rank's Python was doing.

use serde::{Deserialize, Serialize};

use super::backtrace::Frame;

/// The Python side of one thread. It is empty in any other program.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PythonState {
    /// The test that pytest is running.
    pub test: Option<String>,
    /// The exception that is being handled, as it is while a `with` block exits.
    pub exception: Option<Exception>,
    /// Innermost first.
    pub frames: Vec<Frame>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exception {
    /// Its type, such as `KeyError`.
    pub kind: String,
    pub message: String,
    /// Those that it has passed through, innermost first.
    pub frames: Vec<Frame>,
}
