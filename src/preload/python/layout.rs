//! Where each version of CPython keeps what the recorder reads, in bytes from the start of a structure.

/// What is in the same place in all versions.
pub const TYPE: usize = 8;
pub const TYPE_NAME: usize = 24;
/// Of a tuple or a string.
pub const LENGTH: usize = 16;
pub const STRING_STATE: usize = 32;
pub const EXCEPTION_ARGUMENTS: usize = 24;
pub const TRACEBACK_NEXT: usize = 16;
pub const TRACEBACK_FRAME: usize = 24;
pub const TRACEBACK_INSTRUCTION: usize = 32;

pub struct Layout {
    /// The pointers that lead from a thread's state to its innermost frame, and from a frame object to its frame.
    pub innermost: &'static [usize],
    pub frame_of_object: &'static [usize],
    /// In a frame.
    pub previous: usize,
    pub code: usize,
    pub instruction: Instruction,
    /// In a code object.
    pub file: usize,
    pub function: usize,
    /// The stack of exceptions that a thread is handling; and in an item of that, the exception and the item before.
    pub handled: usize,
    pub handled_value: usize,
    pub handled_before: usize,
    /// In an exception.
    pub traceback: usize,
    /// Where the content starts: of a tuple, of a string in ASCII, and of any other.
    pub items: usize,
    pub ascii: usize,
    pub unicode: usize,
}

/// How a frame tells how far it is in its code.
pub enum Instruction {
    /// An `int`, in units of so many bytes.
    Index { at: usize, unit: i32 },
    /// A pointer into the code object, whose instructions begin at `first`.
    Pointer { at: usize, first: usize },
}

const V3_9: Layout = Layout {
    innermost: &[24],
    frame_of_object: &[],
    previous: 24,
    code: 32,
    instruction: Instruction::Index { at: 104, unit: 1 },
    file: 104,
    function: 112,
    handled: 144,
    handled_value: 8,
    handled_before: 24,
    traceback: 32,
    items: 24,
    ascii: 48,
    unicode: 72,
};
const V3_10: Layout = Layout { instruction: Instruction::Index { at: 96, unit: 2 }, ..V3_9 };
const V3_11: Layout = Layout {
    innermost: &[56, 8],
    frame_of_object: &[24],
    previous: 48,
    instruction: Instruction::Pointer { at: 56, first: 184 },
    file: 112,
    // From here on it is the qualified name.
    function: 128,
    handled: 120,
    handled_value: 0,
    handled_before: 8,
    traceback: 40,
    ..V3_10
};
const V3_12: Layout = Layout {
    innermost: &[56, 0],
    previous: 8,
    code: 0,
    instruction: Instruction::Pointer { at: 56, first: 192 },
    handled: 104,
    ascii: 40,
    unicode: 56,
    ..V3_11
};
const V3_13: Layout = Layout {
    innermost: &[72],
    instruction: Instruction::Pointer { at: 56, first: 200 },
    handled: 120,
    ..V3_12
};
const V3_14: Layout =
    Layout { instruction: Instruction::Pointer { at: 56, first: 208 }, items: 32, ..V3_13 };
const V3_15: Layout = Layout { handled: 144, ..V3_14 };

/// The layout of the Python whose `sys.version` this is. Before a release, and in some builds, it may be another.
pub fn of(version: &str) -> Option<&'static Layout> {
    let (minor, patch) = version.split(' ').next()?.strip_prefix("3.")?.split_once('.')?;
    let is_usual =
        patch.trim_end_matches('+').parse::<u32>().is_ok() && !version.contains("free-threading");
    let layouts = &[V3_9, V3_10, V3_11, V3_12, V3_13, V3_14, V3_15];
    layouts.get(minor.parse::<usize>().ok()?.checked_sub(9)?).filter(|_| is_usual)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_released_versions_of_the_usual_build_are_read() {
        let is_read = |version| super::of(version).is_some();
        assert!(["3.9.18 (main)", "3.11.2+ (main)", "3.15.1 | packaged"].into_iter().all(is_read));
        let others = ["2.7.18", "3.8.20", "3.15.0a1", "3.16.0", "3.14.0 free-threading build", ""];
        assert!(!others.into_iter().any(is_read));
    }
}
