//! Backtraces from the return addresses that a rank collects itself.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use blazesym::symbolize::source::{Elf, Source as Object};
use blazesym::symbolize::{CodeInfo, Input, Symbolized, Symbolizer};

use super::modules::{self, Modules};
use super::{Backtrace, Frame, Mapping, Source};
use crate::evidence::Origin;
use crate::evidence::record::CallStack;

/// A file and a place in it, which are the same for every rank and trial.
type Position = Option<(String, u64)>;

/// Names addresses. It keeps the symbol tables that it has read, so one should serve many trials.
pub struct Namer {
    symbols: Symbolizer,
    pub(super) modules: Modules,
    known: RefCell<HashMap<Vec<Position>, Backtrace>>,
}

impl Namer {
    pub fn new() -> Self {
        // Separate debug files take far longer to read than all else; they are left to gdb.
        let symbols = Symbolizer::builder().set_debug_dirs(Some::<[&Path; 0]>([])).build();
        Self { symbols, modules: Modules::default(), known: RefCell::default() }
    }

    /// Names the frames of a thread, from its place and then its return addresses.
    pub fn backtrace(&self, return_addresses: &[u64], maps: &[Mapping]) -> Backtrace {
        // A return address is just past its call, and may be in the next line or function.
        let places = (0..)
            .zip(return_addresses)
            .map(|(depth, address)| address.saturating_sub(depth.min(1)));
        let key = places
            .clone()
            .map(|place| modules::position(place, maps).map(|(file, at)| (file.into(), at)));
        let name = || {
            super::without_recorder(
                Source::Quick,
                places.clone().flat_map(|place| self.frames(place, maps)).collect(),
            )
        };
        self.known.borrow_mut().entry(key.collect()).or_insert_with(name).clone()
    }

    /// Where in the program the call comes from that a record has this `caller` for.
    pub fn origin(
        &self,
        caller: u64,
        stacks: &BTreeMap<u64, CallStack>,
        maps: &[Mapping],
    ) -> Origin {
        let (addresses, python) = match stacks.get(&caller) {
            Some(CallStack { return_addresses, python }) => (&return_addresses[..], &python[..]),
            None => (&[caller][..], &[][..]),
        };
        // A frame with no name stands for the function that was called.
        Origin::of(&self.backtrace(&[&[0], addresses].concat(), maps).with_python(python).frames)
    }

    /// Whether a call from this frame returns to `address`.
    pub fn is_at(&self, frame: &Frame, address: u64, maps: &[Mapping]) -> bool {
        let place = self.modules.frame(address.saturating_sub(1), maps);
        place.offset.is_some() && (&place.module, &place.offset) == (&frame.module, &frame.offset)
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
