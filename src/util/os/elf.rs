//! What a program's or a library's file says about itself.

use std::fs::File;
use std::ops::Range;

use object::{Object, ObjectSegment, ReadCache};

use crate::util::text;

/// A program or a shared library.
#[derive(Default)]
pub struct Module {
    pub build_id: Option<String>,
    /// Each segment's positions in the file, and the address that the linker gave it.
    pub segments: Vec<(Range<u64>, u64)>,
}

impl Module {
    pub fn read(file: &str) -> Option<Self> {
        let content = ReadCache::new(File::open(file).ok()?);
        let elf = object::File::parse(&content).ok()?;
        let segments = elf.segments().map(|segment| {
            let (start, size) = segment.file_range();
            (start..start.saturating_add(size), segment.address())
        });
        let build_id = elf.build_id().ok().flatten().map(text::hexadecimal);
        Some(Self { build_id, segments: segments.collect() })
    }
}
