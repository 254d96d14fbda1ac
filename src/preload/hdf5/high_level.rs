//! Notes a call of HDF5's high-level library. The calls that it makes are recorded as part of it.

use super::capture;
pub use super::make;
use crate::call_log;
use crate::protocol::hash;
use crate::protocol::wrapped_calls::Call;
use crate::role::hdf5::Argument;
use crate::state::{LOCAL, Recorder};
use crate::symbol_lookup::Binding;
use crate::sys::{self, Word, or_unwind};

pub type PerCaller = ();

/// # Safety
///
/// `real` makes the call, with these arguments.
pub unsafe fn intercept(
    call: Call,
    caller: Word,
    _: &Binding,
    arguments: &[Argument],
    real: &dyn Fn() -> Word,
) -> Word {
    LOCAL.with(|local| {
        if local.high_level.get().is_some() {
            return real();
        }
        // SAFETY: by this function's contract.
        let hash = local.lock(|recorder| unsafe { digest(recorder, arguments) }).flatten();
        local.high_level.set(Some((call, hash.unwrap_or(0))));
        let make = || or_unwind(real, || local.high_level.set(None));
        let word = match call_log::is_capturing() && capture::changes_a_scale(call) {
            // SAFETY: by this function's contract.
            true => unsafe { capture::capture_scale(local, call, caller, arguments, &make) },
            false => make(),
        };
        local.high_level.set(None);
        word
    })
}

/// A hash that is the same on all ranks that give the same arguments; `None` unless it covers them all.
unsafe fn digest(recorder: &mut Recorder, arguments: &[Argument]) -> Option<u32> {
    let words = arguments.iter().map(|argument| match *argument {
        Argument::Object(id) => recorder.objects.get(id).map(|object| object.path.into()),
        // SAFETY: null, or a C string that the call itself reads.
        Argument::Text(text) => Some(hash::extend(0, unsafe { sys::bytes(text) }).into()),
        Argument::Number(number) => Some(number),
        Argument::Opaque => None,
    });
    let hash = { words }.try_fold(0, |hash, word| Some(hash::mix(hash, word?)))?;
    Some(hash::short(hash))
}
