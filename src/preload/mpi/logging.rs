//! Logs the program's own collective calls, and what it leaves unfinished.

use crate::call_stack;
use crate::protocol::call_log::{Collective, Event, MPI_SAMPLE, Name, Site, UNKNOWN_CALLER};
use crate::protocol::hash::mix;
use crate::protocol::shared_state::{Holder, Operation, doubt, operation};
use crate::protocol::wrapped_calls::{self, Call};
use crate::state::{Local, Recorder};
use crate::sys::Word;

/// After so many requests, only a request that the program makes without a library in between has a line.
const LOCATED_POSTS: u64 = 4096;

#[inline(always)]
pub fn is_sampled(nth: u32) -> bool {
    nth <= MPI_SAMPLE || nth.is_multiple_of(MPI_SAMPLE)
}

/// As a [`Collective`] has it.
pub fn root(operation: Operation) -> u32 {
    u32::try_from(operation.peer).map_or(0, |root| root + 1)
}

/// Logs the collective call that is this operation.
#[cold]
pub fn log_collective(
    local: &Local,
    operation: Operation,
    operator: u8,
    caller: Word,
) -> Option<()> {
    let caller = call_stack::note_if_room(local, caller);
    local.lock(|recorder| {
        let (root, bytes) = (root(operation), operation.size);
        let collective =
            Collective { root, operator, bytes, ..recorder.collective(operation, caller)? };
        recorder.log(&Event::Entered(collective));
        Some(())
    })?
}

/// Notes where the program has made a request that was one of its first.
#[cold]
pub fn locate_request(local: &Local, request: Word, caller: Word) {
    let caller = call_stack::note_if_room(local, caller);
    local.lock(|recorder| *recorder.poster(request) = (request, caller));
}

impl Recorder {
    pub fn collective(
        &mut self,
        Operation { channel, slot, call, nth, .. }: Operation,
        caller: u64,
    ) -> Option<Collective> {
        let (name, ranks) = self
            .channel(channel, slot)
            .map(|it| (Name::head(it.name.as_bytes()), it.size as u32))?;
        Some(Collective {
            site: Site { call, caller, channel, path: 0, name },
            ranks,
            nth,
            ..Collective::default()
        })
    }

    #[inline(always)]
    fn poster(&mut self, request: Word) -> &mut (Word, u64) {
        &mut self.posters[(mix(0, request as u64) >> 56) as usize]
    }

    /// Notes the call that has made a request, and returns whether that is to be located.
    #[inline(always)]
    pub fn note_poster(&mut self, request: Word, caller: Word) -> bool {
        *self.poster(request) = (request, caller as u64);
        self.posts += 1;
        self.posts <= LOCATED_POSTS
    }

    /// Logs the end of MPI.
    #[cold]
    pub fn log_end(&mut self) {
        for Holder { call, caller, open } in self.shared.holders {
            // These give the program a communicator of its own.
            let is_copy = [Call::H5Pget_fapl_mpio, Call::H5Pget_mpi_params]
                .iter()
                .any(|&it| it as u16 == call);
            if open > 0 && wrapped_calls::kind(call).is_some() && !is_copy {
                self.log(&Event::LeftOpen(Site { call, caller, ..Site::default() }));
            }
        }
        self.log_pending_requests();
        self.log_totals();
        self.call_log.add_code(&mut self.shared.call_log);
        self.log(&Event::Finished);
        // A launcher may kill the supervisor as soon as another rank has exited with an error.
        self.call_log.spill(&mut self.shared.call_log);
    }

    fn log_pending_requests(&mut self) {
        let is_pending = |(_, it): &(Word, Operation)| {
            *it != Operation::default()
                && ![operation::INACTIVE, operation::CANCELLED].contains(&it.kind)
        };
        let has_seen_all = self.shared.counters.doubts & doubt::UNMODELLED_CALL == 0;
        let pending: Vec<_> =
            self.requests.iter().filter(is_pending).filter(|_| has_seen_all).collect();
        for (request, Operation { call, .. }) in pending {
            let caller = Some(*self.poster(request))
                .filter(|it| it.0 == request)
                .map_or(UNKNOWN_CALLER, |it| it.1);
            self.log(&Event::Pending(Site { call, caller, ..Site::default() }));
        }
    }

    /// Logs how often the rank has made the calls that are only sampled, on the communicators that are still its own.
    fn log_totals(&mut self) {
        let open: Vec<_> = self.channels.iter().map(|(_, slot)| slot).collect();
        for slot in open {
            let channel = self.shared.channels[usize::from(slot)];
            let counts = (0..Call::MPI_Comm_dup as u16).zip(channel.entered);
            for (call, nth) in counts
                .filter(|&(_, nth)| nth > MPI_SAMPLE && channel.size > 1 && channel.for_hdf5 == 0)
            {
                let last =
                    Operation { channel: channel.id, slot, call, nth, ..Operation::default() };
                if let Some(last) = self.collective(last, UNKNOWN_CALLER) {
                    self.log(&Event::Entered(Collective { is_total: true, ..last }));
                }
            }
        }
    }
}
