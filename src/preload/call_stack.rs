//! Notes by which way a call has come through libraries, so that a report can give the program's own line.
//!
//! Unwinding takes microseconds for each frame. So the places of the return addresses are kept too: if they still hold the
//! same addresses, the way is the same.

use std::ffi::c_int;
use std::ops::Range;
use std::sync::OnceLock;

use crate::handle_table::Table;
use crate::protocol::hash::mix;
use crate::protocol::shared_state::CallStacks;
use crate::state::Local;
use crate::sys::{self, Word};
use crate::{python, symbol_lookup};

const MAX_FRAMES: usize = 48;
const MAX_REMEMBERED: usize = 128;

static PROGRAM: OnceLock<Range<Word>> = OnceLock::new();

/// What the recorder knows of the call stacks that it has seen.
pub struct Known {
    remembered: Vec<Unwound>,
    /// How many have been remembered.
    turn: usize,
    /// Where each starts in the shared state, by its hash.
    offsets: Table<u32, 2048>,
}

/// A thread's frames, from the recorder's own to the program's first.
struct Unwound {
    caller: Word,
    /// An address in the innermost.
    top: Word,
    /// Each return address, after its place on the stack.
    frames: Vec<[Word; 2]>,
}

/// The `caller` to record for the call that returns to this address.
#[inline]
pub fn note(local: &Local, caller: Word) -> u64 {
    match PROGRAM.get_or_init(symbol_lookup::program).contains(&caller) {
        true => caller as u64,
        false => sys::keeping_errno(|| find(local, caller)).unwrap_or(caller as u64),
    }
}

#[inline(never)]
fn find(local: &Local, caller: Word) -> Option<u64> {
    let mut record = Vec::with_capacity(512);
    let top = sys::out(&mut record);
    let is_current = |it: &&Unwound| (it.caller, it.top) == (caller, top) && it.still_holds();
    let recalled = local.lock(|recorder| {
        recorder.call_stacks.remembered.iter().find(is_current).map(|it| it.write(&mut record))
    })?;
    if recalled.is_none() {
        let unwound = Unwound::take(caller, top);
        unwound.write(&mut record);
        local.lock(|recorder| recorder.call_stacks.remember(unwound));
    }
    let at = record.len();
    record.extend([0, 0]);
    python::write_origin(&mut |bytes| record.extend_from_slice(bytes));
    let length = (record.len() - at - 2) as u16;
    record[at..at + 2].copy_from_slice(&length.to_ne_bytes());
    local.lock(|recorder| recorder.call_stacks.intern(&record, &mut recorder.shared.call_stacks))?
}

impl Known {
    pub fn new() -> Self {
        Self { remembered: Vec::new(), turn: 0, offsets: Table::new() }
    }

    fn remember(&mut self, unwound: Unwound) {
        match self.remembered.get_mut(self.turn % MAX_REMEMBERED) {
            Some(oldest) => *oldest = unwound,
            None => self.remembered.push(unwound),
        }
        self.turn += 1;
    }

    /// Where this record is in the shared state; `None` if it is new, and there is no room.
    fn intern(&mut self, record: &[u8], shared: &mut CallStacks) -> Option<u64> {
        let word = |chunk: &[u8]| chunk.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
        let key = record.chunks(8).map(word).fold(0, mix) as Word;
        if let Some(&mut offset) = self.offsets.get(key) {
            return Some(offset.into());
        }
        let offset = shared.used;
        shared.bytes.get_mut(offset as usize..)?.get_mut(..record.len())?.copy_from_slice(record);
        self.offsets.insert(key, offset as u32).then(|| {
            shared.used += record.len() as u64;
            offset
        })
    }
}

impl Unwound {
    fn take(caller: Word, top: Word) -> Self {
        extern "C" fn visit(context: Word, unwound: Word) -> c_int {
            // SAFETY: the unwinder's own context, and the pointer that `take` gave it.
            let (address, frame, unwound) = unsafe {
                let unwound = &mut *(unwound as *mut Unwound);
                (sys::_Unwind_GetIP(context), sys::_Unwind_GetCFA(context), unwound)
            };
            // On x86-64 a call pushes its return address. Elsewhere it isn't there, and each call is unwound.
            if frame > unwound.top {
                unwound.frames.push([frame - size_of::<Word>(), address]);
            }
            let is_outermost = PROGRAM.get().is_some_and(|program| program.contains(&address))
                || python::is_in_interpreter(address);
            (is_outermost || unwound.frames.len() == MAX_FRAMES).into()
        }
        let mut unwound = Self { caller, top, frames: Vec::new() };
        // SAFETY: a callback with the data that it takes.
        unsafe { sys::_Unwind_Backtrace(visit, sys::out(&mut unwound)) };
        unwound
    }

    /// Whether this thread, whose innermost frame is at `top`, has these frames.
    fn still_holds(&self) -> bool {
        // SAFETY: a frame's place is read only if the frames inside it are as they were, and so it is there.
        self.frames.iter().all(|&[place, address]| unsafe { *(place as *const Word) } == address)
    }

    /// Writes the return addresses from the caller's on.
    fn write(&self, record: &mut Vec<u8>) {
        let addresses = self.frames.iter().map(|&[_, address]| address);
        let outer = addresses.skip_while(|&address| address != self.caller).skip(1);
        record.push(outer.clone().count() as u8 + 1);
        record.extend([self.caller].into_iter().chain(outer).flat_map(Word::to_ne_bytes));
    }
}
