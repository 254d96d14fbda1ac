//! A loop of polls, of which only a few are recorded.
//!
//! A program may poll between any two updates of its memory, and the lock and the clock cost several times what such
//! a poll does. But one that finds nothing changes nothing that is counted. So while polls follow each other closely,
//! most are made at once, and are recorded afterwards if they find something. To a reader, the thread is between
//! polls meanwhile.

use std::cell::Cell;
use std::mem::MaybeUninit;

use super::library::{LIBRARY, Library};
use super::record;
use crate::inject;
use crate::protocol::shared_state::{self, Counters, doubt};
use crate::protocol::wrapped_calls::Call;
use crate::role::mpi::{Completion, Done, Kind, Role};
use crate::state::LOCAL;
use crate::symbol_lookup::Binding;
use crate::sys::{Word, or_unwind};

/// Polls are timed in batches of this size, and at least one of each is recorded.
const BATCH: u16 = 1024;
/// The most requests that an unrecorded poll may have.
const MAX_REQUESTS: usize = 256;

/// What a thread knows of its polls.
pub struct Polls {
    /// How many it has made without recording them, if it may do so.
    unrecorded: Cell<Option<u16>>,
    /// How many the present batch has, and when that began.
    batch: Cell<(u64, u64)>,
    /// Whether the last batch was so fast that a supervisor takes all of its time for waiting. In a slower loop, the
    /// time inside MPI must be measured, or it would pass for work.
    is_tight: Cell<bool>,
}

impl Polls {
    pub const fn new() -> Self {
        Self { unrecorded: Cell::new(None), batch: Cell::new((0, 0)), is_tight: Cell::new(false) }
    }

    /// Counts the unrecorded polls at the end of a recorded call. The next poll is recorded.
    #[inline(always)]
    pub fn catch_up(&self, counters: &mut Counters) {
        self.unrecorded.take().into_iter().for_each(|polls| self.count(counters, polls));
    }

    /// Counts a recorded poll that has found nothing, and lets the next go unrecorded if that is safe.
    #[inline(always)]
    pub fn note_fruitless(&self, counters: &mut Counters, now: u64) {
        self.count(counters, 1);
        if let (polls, began) = self.batch.get()
            && polls >= BATCH.into()
        {
            let each = now.wrapping_sub(began) / polls;
            self.is_tight.set(each < shared_state::ticks_in_a_microsecond() * 3 / 2);
            self.batch.set((0, now));
        }
        // Another thread could be given a completed request's handle before that is looked up.
        let is_alone = counters.doubts & doubt::THREAD_MULTIPLE == 0;
        self.unrecorded.set((self.is_tight.get() && is_alone && !inject::is_asked()).then_some(0));
    }

    #[inline(always)]
    fn count(&self, counters: &mut Counters, polls: u16) {
        counters.polls += u64::from(polls);
        self.batch.update(|(earlier, began)| (earlier + u64::from(polls), began));
    }
}

/// Makes the call, if it is a poll that needn't be recorded beforehand.
///
/// # Safety
///
/// `real` makes the call, and `role` holds its arguments.
#[inline(always)]
pub unsafe fn make_unrecorded(
    call: Call,
    caller: Word,
    binding: &Binding,
    role: Role,
    real: &impl Fn() -> Word,
) -> Option<Word> {
    let completion = match role {
        Role::Poll => None,
        Role::Completion(it) if it.is_poll && it.count <= MAX_REQUESTS => Some(it),
        _ => return None,
    };
    LOCAL.with(|local| {
        let made = local.polls.unrecorded.get().filter(|&made| made < BATCH)?;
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
            local.polls.unrecorded.set(Some(made + 1));
            return Some(result);
        }
        let role = completion.map_or(Role::Poll, Role::Completion);
        // SAFETY: the role has the requests as the call found them, and as it has left them.
        Some(unsafe { record(call, caller, binding, role, &|| result) })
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
