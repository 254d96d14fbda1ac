//! Backtraces from the return addresses that a rank collects itself.

use std::path::Path;

use blazesym::symbolize::source::{Elf, Source as Object};
use blazesym::symbolize::{CodeInfo, Input, Symbolized, Symbolizer};

use super::modules::{self, Modules};
use super::{Backtrace, Frame, Mapping, Source};

/// Names addresses. It keeps the symbol tables that it has read, so one should serve many trials.
pub struct Namer {
    symbols: Symbolizer,
    pub(super) modules: Modules,
}

impl Namer {
    pub fn new() -> Self {
        // Separate debug files take far longer to read than all else; they are left to gdb.
        let symbols = Symbolizer::builder().set_debug_dirs(Some::<[&Path; 0]>([])).build();
        Self { symbols, modules: Modules::default() }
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
        let nameless = self.modules.frame(address, maps);
        let symbol = modules::position(address, maps).and_then(|(file, position)| {
            let object = Object::Elf(Elf::new(file));
            self.symbols.symbolize_single(&object, Input::FileOffset(position)).ok()
        });
        let Some(Symbolized::Sym(symbol)) = symbol else { return vec![nameless] };
        let frame = |name: &str, code: Option<&CodeInfo>| Frame {
            function: Some(name.into()),
            line: code
                .and_then(|code| Some(format!("{}:{}", code.to_path().display(), code.line?))),
            ..nameless.clone()
        };
        let inlined = symbol.inlined.iter().rev().map(|f| frame(&f.name, f.code_info.as_ref()));
        inlined.chain([frame(&symbol.name, symbol.code_info.as_deref())]).collect()
    }
}
