//! Notes the errors of netCDF that the program has noticed. Most never reach HDF5, but a program asks for their words.

use crate::call_stack;
use crate::protocol::containers::Text;
use crate::protocol::shared_state::FailedCall;
use crate::protocol::wrapped_calls::Call;
use crate::state::LOCAL;
use crate::symbol_lookup::Bindings;
use crate::sys::{self, Word};

#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn nc_strerror(code: i32) -> Word {
    static BINDINGS: Bindings = Bindings::new("nc_strerror\0");
    let caller = sys::return_address();
    // SAFETY: the caller's argument, for which netCDF returns a C string.
    let (words, text) = unsafe {
        let words = sys::invoke_wide(BINDINGS.for_caller(caller).function, [code as Word]);
        (words, sys::bytes(words))
    };
    LOCAL.with(|local| {
        local.slot().filter(|_| code != 0)?;
        let reason = Text::head(text.strip_prefix(b"NetCDF: ").unwrap_or(text));
        let caller = call_stack::note(local, caller);
        local.lock(|recorder| {
            let sequence = recorder.shared.counters.completed_calls + 1;
            recorder.add_failure(FailedCall::new(sequence, caller, Call::netCDF as u16, reason));
        })
    });
    words
}
