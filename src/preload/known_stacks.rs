//! The call stacks that the recorder has seen.
//!
//! Unwinding takes microseconds for each frame. So the places of the return addresses are kept too: if they still hold the
//! same addresses, the way is the same.

use crate::handle_table::Table;
use crate::protocol::hash::mix_bytes;
use crate::protocol::shared_state::CallStacks;
use crate::sys::Word;

const MAX_REMEMBERED: usize = 128;

pub struct Known {
    remembered: Vec<Unwound>,
    /// How many have been remembered.
    turn: usize,
    /// Where each starts in the shared state, by its hash.
    offsets: Table<u32, 2048>,
}

/// A thread's frames, from the recorder's own to the program's first.
pub struct Unwound {
    pub caller: Word,
    /// An address in the innermost.
    pub top: Word,
    /// Each return address, after its place on the stack.
    pub frames: Vec<[Word; 2]>,
}

impl Known {
    pub fn new() -> Self {
        Self { remembered: Vec::new(), turn: 0, offsets: Table::new() }
    }

    /// The frames of this thread, whose innermost is at `top`, if it has had the same before.
    pub fn recall(&self, caller: Word, top: Word) -> Option<&Unwound> {
        self.remembered.iter().find(|it| (it.caller, it.top) == (caller, top) && it.still_holds())
    }

    pub fn remember(&mut self, unwound: Unwound) {
        match self.remembered.get_mut(self.turn % MAX_REMEMBERED) {
            Some(oldest) => *oldest = unwound,
            None => self.remembered.push(unwound),
        }
        self.turn += 1;
    }

    /// Where this record is in the shared state; `None` if it is new, and there is no room.
    pub fn intern(&mut self, record: &[u8], shared: &mut CallStacks) -> Option<u64> {
        let key = mix_bytes(0, record) as Word;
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
    /// Whether this thread, whose innermost frame is at `top`, has these frames.
    fn still_holds(&self) -> bool {
        // SAFETY: a frame's place is read only if the frames inside it are as they were, and so it is there.
        self.frames.iter().all(|&[place, address]| unsafe { *(place as *const Word) } == address)
    }

    /// Writes the return addresses from the caller's on.
    pub fn write(&self, record: &mut Vec<u8>) {
        let addresses = self.frames.iter().map(|&[_, address]| address);
        let outer = addresses.skip_while(|&address| address != self.caller).skip(1);
        record.push(outer.clone().count() as u8 + 1);
        record.extend([self.caller].into_iter().chain(outer).flat_map(Word::to_ne_bytes));
    }
}
