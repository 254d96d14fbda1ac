//! Backtraces from the return addresses that a rank collects itself.

use std::fmt::Write;
use std::ops::Range;
use std::path::Path;

use blazesym::symbolize::source::{Elf, Source as Object};
use blazesym::symbolize::{CodeInfo, Input, Symbolized, Symbolizer};
use nix::unistd::Pid;
use procfs::process::{MMPermissions, MMapPath, MemoryMap, Process};
use serde::{Deserialize, Serialize};

use super::{Backtrace, Frame, Source};
use crate::os;

/// A file's code in a process's memory. With these, an address can be named on any host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mapping {
    addresses: Range<u64>,
    offset: u64,
    file: String,
}

pub fn maps(process: Pid) -> Vec<Mapping> {
    let maps =
        Process::new(process.as_raw()).and_then(|process| process.maps()).into_iter().flatten();
    let code = maps.filter(|map| map.perms.contains(MMPermissions::EXECUTE));
    let mapping = |map: MemoryMap| match map.pathname {
        MMapPath::Path(file) => Some(Mapping {
            addresses: map.address.0..map.address.1,
            offset: map.offset,
            file: os::lossy(file),
        }),
        _ => None,
    };
    code.filter_map(mapping).collect()
}

/// Names addresses. It keeps the symbol tables that it has read, so one should serve many trials.
pub struct Namer(Symbolizer);

impl Namer {
    pub fn new() -> Self {
        // Separate debug files take far longer to read than all else; they are left to gdb.
        Self(Symbolizer::builder().set_debug_dirs(Some::<[&Path; 0]>([])).build())
    }

    /// `stack` is the place of a thread, then its return addresses.
    pub fn backtrace(&self, stack: &[u64], maps: &[Mapping]) -> Backtrace {
        // A return address is just past its call, and may be in the next line or function.
        let places = (0..).zip(stack).map(|(depth, address)| address.saturating_sub(depth.min(1)));
        Backtrace::new(Source::Quick, places.flat_map(|place| self.frames(place, maps)).collect())
    }

    /// The source line of the call that returns to `caller`.
    pub fn line(&self, caller: u64, maps: &[Mapping]) -> Option<String> {
        self.frames(caller.saturating_sub(1), maps).into_iter().next()?.line
    }

    /// The function at `address`, after any that were inlined into it there.
    fn frames(&self, address: u64, maps: &[Mapping]) -> Vec<Frame> {
        let Some(map) = maps.iter().find(|map| map.addresses.contains(&address)) else {
            return vec![Frame::default()];
        };
        let (library, object) = (Some(map.file.clone()), Object::Elf(Elf::new(&map.file)));
        let offset = address - map.addresses.start + map.offset;
        let Ok(Symbolized::Sym(symbol)) =
            self.0.symbolize_single(&object, Input::FileOffset(offset))
        else {
            return vec![Frame { library, ..Frame::default() }];
        };
        let frame = |name: &str, code: Option<&CodeInfo>| Frame {
            function: Some(name.into()),
            library: library.clone(),
            line: code
                .and_then(|code| Some(format!("{}:{}", code.to_path().display(), code.line?))),
        };
        let inlined = symbol.inlined.iter().rev().map(|f| frame(&f.name, f.code_info.as_ref()));
        inlined.chain([frame(&symbol.name, symbol.code_info.as_deref())]).collect()
    }
}

/// The text of a backtrace's file.
pub fn render(backtrace: &Backtrace) -> String {
    let mut text = String::new();
    for (depth, frame) in backtrace.frames.iter().enumerate() {
        let _ = writeln!(text, "#{depth:<2} {frame}");
    }
    text
}
