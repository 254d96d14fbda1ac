//! Backtraces from the return addresses that a rank collects itself.

use std::fmt::Write;
use std::path::Path;

use blazesym::symbolize::source::{Elf, Source as Object};
use blazesym::symbolize::{CodeInfo, Input, Symbolized, Symbolizer};
use nix::unistd::Pid;
use procfs::process::{MMapPath, Process};
use serde::{Deserialize, Serialize};

use super::{Backtrace, Frame, Source};
use crate::os;

/// A place in the code that means the same on any host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub file: String,
    pub offset: u64,
}

/// Finds the addresses of a stack, innermost first, in the files that `process` has mapped.
pub fn locate(process: Pid, addresses: &[u64]) -> Vec<Site> {
    let Ok(maps) = Process::new(process.as_raw()).and_then(|process| process.maps()) else {
        return Vec::new();
    };
    let site = |(depth, &address): (usize, &u64)| {
        // A return address is just past its call, and may be in the next line or function.
        let address = address.saturating_sub((depth > 0).into());
        let map = maps.iter().find(|map| (map.address.0..map.address.1).contains(&address));
        match map.map(|map| (map, &map.pathname)) {
            Some((map, MMapPath::Path(file))) => {
                Site { file: os::lossy(file), offset: address - map.address.0 + map.offset }
            }
            _ => Site { file: String::new(), offset: address },
        }
    };
    addresses.iter().enumerate().map(site).collect()
}

/// Names sites. It keeps the symbol tables that it has read, so one should serve many trials.
pub struct Namer(Symbolizer);

impl Namer {
    pub fn new() -> Self {
        // Separate debug files take far longer to read than all else; they are left to gdb.
        Self(Symbolizer::builder().set_debug_dirs(Some::<[&Path; 0]>([])).build())
    }

    pub fn backtrace(&self, sites: &[Site]) -> Backtrace {
        let frames = sites.iter().flat_map(|site| self.frames(site)).collect();
        Backtrace { source: Source::Quick, frames }
    }

    /// The function at `site`, after any that were inlined into it there.
    fn frames(&self, site: &Site) -> Vec<Frame> {
        let library = Some(site.file.clone()).filter(|file| !file.is_empty());
        let object = Object::Elf(Elf::new(&site.file));
        let Ok(Symbolized::Sym(symbol)) =
            self.0.symbolize_single(&object, Input::FileOffset(site.offset))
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
