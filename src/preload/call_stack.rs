//! Notes by which way a call has come through libraries, so that a report can give the program's own line.

use std::ffi::c_int;
use std::ops::Range;
use std::sync::OnceLock;

use crate::known_stacks::Unwound;
use crate::protocol::call_log::Event;
use crate::state::Local;
use crate::sys::{self, Word};
use crate::{python, symbol_lookup};

const MAX_FRAMES: usize = 48;

static PROGRAM: OnceLock<Range<Word>> = OnceLock::new();

/// The `caller` to record for the call that returns to this address.
#[inline]
pub fn note(local: &Local, caller: Word) -> u64 {
    match PROGRAM.get_or_init(symbol_lookup::program).contains(&caller) {
        true => caller as u64,
        false => sys::keeping_errno(|| find(local, caller)).unwrap_or(caller as u64),
    }
}

/// The same for a call that is unlikely to be reported. Most of the room for call stacks is left to the others.
pub fn note_if_room(local: &Local, caller: Word) -> u64 {
    let has_room = local
        .lock(|it| (it.shared.call_stacks.used as usize) < it.shared.call_stacks.bytes.len() / 3);
    if has_room == Some(true) { note(local, caller) } else { caller as u64 }
}

#[inline(never)]
fn find(local: &Local, caller: Word) -> Option<u64> {
    let mut record = Vec::with_capacity(512);
    let top = sys::out(&mut record);
    let recalled = local.lock(|recorder| {
        recorder.call_stacks.recall(caller, top).map(|it| it.write(&mut record))
    })?;
    if recalled.is_none() {
        let unwound = unwind(caller, top);
        unwound.write(&mut record);
        local.lock(|recorder| recorder.call_stacks.remember(unwound));
    }
    let at = record.len();
    record.extend([0, 0]);
    python::write_origin(&mut |bytes| record.extend_from_slice(bytes));
    let length = (record.len() - at - 2) as u16;
    record[at..at + 2].copy_from_slice(&length.to_ne_bytes());
    local.lock(|recorder| {
        let end = recorder.shared.call_stacks.used;
        let caller = recorder.call_stacks.intern(&record, &mut recorder.shared.call_stacks)?;
        if caller == end {
            recorder.log(&Event::CallStack { caller, record });
        }
        Some(caller)
    })?
}

fn unwind(caller: Word, top: Word) -> Unwound {
    extern "C" fn visit(context: Word, unwound: Word) -> c_int {
        // SAFETY: the unwinder's own context, and the pointer that `unwind` gave it.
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
    let mut unwound = Unwound { caller, top, frames: Vec::new() };
    // SAFETY: a callback with the data that it takes.
    unsafe { sys::_Unwind_Backtrace(visit, sys::out(&mut unwound)) };
    unwound
}
