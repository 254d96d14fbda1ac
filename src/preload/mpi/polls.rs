//! A loop of polls, of which only a few are recorded.
//!
//! A program may poll between any two updates of its memory, and the lock and the clock cost several times what such
//! a poll does. But one that finds nothing changes nothing that is counted. So while polls follow each other closely,
//! most are made at once, and are recorded afterwards if they find something. To a reader, the thread is between
//! polls meanwhile.

use std::mem::MaybeUninit;

use super::library::{LIBRARY, Library};
use crate::protocol::wrapped_calls::Call;
use crate::role::mpi::{Completion, Done, Kind, Role};
use crate::state::LOCAL;
use crate::symbol_lookup::Binding;
use crate::sys::{Word, or_unwind};

/// The most requests that an unrecorded poll may have.
const MAX_REQUESTS: usize = 256;

/// Makes the call, if it is a poll that needn't be recorded beforehand. If that finds something, `record` gets its result,
/// and a role that has the requests both as the call found them and as it has left them.
///
/// # Safety
///
/// `real` makes the call, and `role` holds its arguments.
#[inline(always)]
pub unsafe fn make_unrecorded(
    call: Call,
    binding: &Binding,
    role: Role,
    real: &impl Fn() -> Word,
    record: impl FnOnce(Role, Word) -> Word,
) -> Option<Word> {
    let completion = match role {
        Role::Poll => None,
        Role::Completion(it) if it.is_poll && it.count <= MAX_REQUESTS => Some(it),
        _ => return None,
    };
    LOCAL.with(|local| {
        let made = local.polls.unrecorded()?;
        let mpi = LIBRARY.get().filter(|_| local.mpi[0].get().is_none())?;
        let mut before = MaybeUninit::<[Word; MAX_REQUESTS]>::uninit();
        let before = before.as_mut_ptr().cast::<u8>();
        if let Some(Completion { requests, count, .. }) = completion {
            // SAFETY: the call reads so many handles, and none is larger than a word.
            unsafe { before.copy_from(requests as *const u8, count * mpi.abi.handle_bytes) };
        }

        local.mpi[0].set(Some(call));
        local.by_profiling_name[0].set(binding.is_profiling);
        let result = or_unwind(real, || local.mpi[0].set(None));
        local.mpi[0].set(None);

        let completion = completion.map(|it| Completion { before: before as Word, ..it });
        // SAFETY: the call has succeeded.
        if result as i32 == 0 && completion.is_none_or(|it| unsafe { found_nothing(mpi, &it) }) {
            local.polls.set_unrecorded(made + 1);
            return Some(result);
        }
        Some(record(completion.map_or(Role::Poll, Role::Completion), result))
    })
}

/// # Safety
///
/// The test has filled in its results.
#[inline(always)]
unsafe fn found_nothing(mpi: &Library, test: &Completion) -> bool {
    // SAFETY: by the contract.
    let int = |address: Word| unsafe { *(address as *const i32) };
    // SAFETY: the test was given so many requests.
    let is_null = |at| unsafe { mpi.read(Kind::Communicator, test.before, at) } == mpi.null_request;
    match test.done {
        Done::All => false,
        Done::AllIf(flag) => int(flag) == 0 || (0..test.count).all(is_null),
        Done::At(index) => int(index) < 0,
        Done::Listed { done, .. } => int(done) <= 0,
    }
}
