//! One MPI call, from its beginning to its end.
//!
//! Operations are written straight to the shared state, field by field. Building one and then copying it
//! costs more than all else here, since the processor must wait for the narrow stores.

use super::creation::Creation;
use super::library::{LIBRARY, Library};
use super::lifecycle::{self, after_init, after_session_init};
use super::logging;
use super::messages::Pending;
use crate::call_log;
use crate::protocol::abi;
use crate::protocol::call_log::{Event, Site};
use crate::protocol::containers::Text;
use crate::protocol::hash::mix;
use crate::protocol::shared_state::{self, FailedCall, MpiFrame, Operation, doubt, operation};
use crate::protocol::wrapped_calls::{Call, NAMES};
use crate::role::mpi::{Collective, Kind, Mode, Role, Transfer};
use crate::state::{Local, Recorder};
use crate::sys::{self, Word};
use crate::{call_stack, hdf5, inject};

/// An MPI call that is under way.
pub struct ActiveCall<'a> {
    pub call: Call,
    pub caller: Word,
    pub role: &'a Role,
    pub thread: usize,
    pub depth: usize,
    pub began: u64,
    /// How many operations the call has, of which its frame lists the first.
    pub listed: usize,
    pub pending: &'a mut [Pending],
}

/// What is known of a collective call besides its role.
#[derive(Clone, Copy, Default)]
struct Extras {
    /// Whether the thread's HDF5 call makes it.
    is_hdf5s: bool,
    size: u32,
    /// As [`Library::operator`] gives it, or 0.
    operator: u8,
}

impl ActiveCall<'_> {
    #[inline(always)]
    fn is_poll(&self) -> bool {
        match self.role {
            Role::Poll => true,
            Role::Completion(completion) => completion.is_poll,
            Role::Transfer(transfer) => transfer.flag != 0,
            _ => false,
        }
    }

    /// The address of the request, if the call starts something and returns at once.
    #[inline(always)]
    fn posts(&self) -> Option<Word> {
        match *self.role {
            Role::Collective(Collective { request, .. })
            | Role::Transfer(Transfer { request, .. }) => (request != 0).then_some(request),
            _ => None,
        }
    }

    #[inline(always)]
    fn frame<'r>(&self, recorder: &'r mut Recorder) -> &'r mut MpiFrame {
        &mut recorder.shared.threads[self.thread].mpi[self.depth]
    }

    #[inline(always)]
    fn list(&mut self, recorder: &mut Recorder, operation: Operation) {
        if let Some(place) = self.frame(recorder).operations.get_mut(self.listed) {
            *place = operation;
        }
        self.listed += 1;
    }

    /// # Safety
    ///
    /// The role holds the arguments of a call that is about to be made.
    #[inline(always)]
    pub unsafe fn begin(&mut self, local: &Local) {
        let mut extras = Extras::default();
        if let Role::Collective(collective) = self.role {
            extras = self.prepare_collective(local, collective);
        }
        self.began = shared_state::ticks();
        let to_log = local.lock(
            #[inline(always)]
            |recorder| {
                // SAFETY: by the contract.
                let to_log =
                    LIBRARY.get().and_then(|mpi| unsafe { self.account(recorder, mpi, extras) });
                let thread = &mut recorder.shared.threads[self.thread];
                if self.depth == 0 {
                    thread.entered = self.began;
                }
                thread.depth = self.depth as u32 + 1;
                let frame = self.frame(recorder);
                (frame.call, frame.is_poll) = (self.call as u16, self.is_poll().into());
                frame.for_any =
                    matches!(self.role, Role::Completion(completion) if completion.for_any).into();
                frame.count = if self.posts().is_some() { 0 } else { self.listed as u32 };
                to_log
            },
        );
        if let Some(Some(operation)) = to_log
            && !hdf5::is_its_code(self.caller)
        {
            logging::log_collective(local, operation, extras.operator, self.caller);
        }
    }

    /// Asks HDF5 and MPI what can't be asked under the lock.
    #[inline(always)]
    fn prepare_collective(&self, local: &Local, collective: &Collective) -> Extras {
        let is_hdf5s = match local.hdf5.get() {
            Some(outer) => !outer.calls_back() || hdf5::is_in_hdf5(self.caller),
            None => {
                if self.depth == 0 && hdf5::is_in_hdf5(self.caller) {
                    local.lock(|recorder| recorder.doubt(doubt::UNKNOWN_HDF5_CALL));
                }
                false
            }
        };
        if is_hdf5s {
            hdf5::locate(local, self.thread);
            hdf5::note_error(local, self.thread);
        }
        // On an intercommunicator, a rank that names no root may give anything for a datatype.
        let mut each = collective.each.filter(|_| collective.root >= shared_state::ANY);
        if collective.at_root.is_some() {
            let is_root = own_rank(local, collective.handle).map(|rank| rank == collective.root);
            each = is_root.and_then(|is_root| if is_root { collective.at_root } else { each });
        }
        let size =
            each.zip(LIBRARY.get()).map_or(0, |((count, datatype), mpi)| mpi.size(count, datatype));
        let operator = collective.operator.zip(LIBRARY.get());
        Extras {
            is_hdf5s,
            size,
            operator: operator.map_or(0, |(operator, mpi)| mpi.operator(operator)),
        }
    }

    /// Counts what the call sets in motion, and returns its operation if that is to be logged.
    #[inline(always)]
    unsafe fn account(
        &mut self,
        recorder: &mut Recorder,
        mpi: &Library,
        extras: Extras,
    ) -> Option<Operation> {
        // SAFETY: each address is one that the call itself reads, at an index within its count.
        let read = |kind, array, index| unsafe { mpi.read(kind, array, index) };
        let request = |array, index| read(Kind::Communicator, array, index);
        match *self.role {
            Role::Collective(ref collective @ Collective { kind, handle, closes, .. }) => {
                let handle = if closes { read(kind, handle, 0) } else { mpi.handle(kind, handle) };
                return self.enter_collective(recorder, collective, handle, extras);
            }
            Role::Transfer(ref transfer) => self.enter_transfer(recorder, mpi, transfer),
            Role::Completion(ref completion) => {
                for index in 0..self.pending.len() {
                    let request = request(completion.before, index);
                    let operation = recorder
                        .requests
                        .get(request)
                        .map_or_else(Operation::default, |known| *known);
                    self.pending[index] = (request, operation);
                    if request != mpi.null_request && operation.kind != operation::INACTIVE {
                        self.list(recorder, operation);
                    }
                }
            }
            Role::Start { requests, .. } => {
                for (index, (before, _)) in self.pending.iter_mut().enumerate() {
                    *before = request(requests, index);
                    recorder.start(*before);
                }
            }
            Role::Cancel { request: address } => recorder.cancel(request(address, 0)),
            Role::Forget { request: address } => _ = recorder.requests.remove(request(address, 0)),
            Role::Doubt(doubt) => recorder.doubt(doubt),
            Role::Init
            | Role::Session { .. }
            | Role::EndSession { .. }
            | Role::Subgroup { .. }
            | Role::Finalize
            | Role::Abort { .. }
            | Role::Free { .. }
            | Role::Poll
            | Role::Other => {}
        }
        // HDF5's own reads and writes order nothing.
        if recorder.shared.threads[self.thread].hdf5.active == 0 {
            recorder.call_log.epoch = 0;
        }
        None
    }

    #[inline(always)]
    fn enter_collective(
        &mut self,
        recorder: &mut Recorder,
        collective: &Collective,
        handle: Word,
        extras: Extras,
    ) -> Option<Operation> {
        // The program's own operator may compute for any length of time.
        let kind = if collective.reduces_early && extras.operator == u8::MAX {
            0
        } else {
            collective.waits
        };
        let (channel, slot) = recorder.look_up(handle);
        let (mut nth, mut size, mut is_hdf5_file) = (0, 0, false);
        if let Some(channel) = recorder.channel(channel, slot) {
            let entered = &mut channel.entered[self.call.counted_as() as usize];
            nth = entered.wrapping_add(1);
            (*entered, size, is_hdf5_file) = (nth, channel.size, channel.entries > 0);
        }
        if size != 1 {
            let is_over_on_return = size > 1 && collective.request == 0;
            let place = (self.call as u64) << 32 | u64::from(nth);
            recorder.call_log.epoch = if is_over_on_return { mix(channel, place) } else { 0 };
        }
        if size > 1 && extras.is_hdf5s {
            recorder.join_history(self.thread, self.call == Call::MPI_Bcast);
        }
        let (call, peer) = (self.call as u16, collective.root);
        let operation = || Operation {
            channel,
            slot,
            call,
            kind,
            peer,
            nth,
            size: extras.size,
            ..Operation::default()
        };
        self.list(recorder, operation());
        // Before the call, after which another thread may be given the handle.
        if collective.closes {
            if is_hdf5_file {
                recorder.log_close(self.thread, channel);
            }
            recorder.retire(handle);
        }
        if call_log::is_capturing()
            && collective.kind == Kind::Communicator
            && size > 1
            && !(extras.is_hdf5s || collective.closes)
        {
            recorder.capture_collective(operation(), self.caller);
        }
        let moves_data = collective.kind == Kind::Communicator
            && collective.creates.is_none()
            && self.call != Call::MPI_Barrier;
        (size > 1 && !extras.is_hdf5s && moves_data && logging::is_sampled(nth)).then(operation)
    }

    #[inline(always)]
    fn enter_transfer(&mut self, recorder: &mut Recorder, mpi: &Library, transfer: &Transfer) {
        let (channel, slot) =
            recorder.look_up(mpi.handle(Kind::Communicator, transfer.communicator));
        let call = self.call as u16;
        let side = |kind, (peer, tag)| {
            let (kind, starts_as) =
                if transfer.is_persistent { (operation::INACTIVE, kind) } else { (kind, 0) };
            Operation { channel, slot, call, kind, starts_as, peer, tag, nth: 0, size: 0 }
        };
        if let Some((mode, peer, tag)) = transfer.send
            && let Some(envelope) = mpi.envelope(peer, tag)
        {
            let kind = match mode {
                Mode::Standard => operation::SEND,
                Mode::Synchronous => operation::SYNCHRONOUS_SEND,
                Mode::Buffered => operation::BUFFERED_SEND,
            };
            self.list(recorder, side(kind, envelope));
            if !transfer.is_persistent {
                recorder.begin_send(side(kind, envelope));
            }
        }
        if let Some(envelope) = transfer.receive.and_then(|(peer, tag)| mpi.envelope(peer, tag)) {
            self.list(recorder, side(operation::RECEIVE, envelope));
            if !transfer.peeks && !transfer.is_persistent {
                recorder.begin_receive(side(operation::RECEIVE, envelope));
            }
        }
    }

    /// # Safety
    ///
    /// The role holds the arguments of a call that has just returned `result`.
    #[inline(always)]
    pub unsafe fn end(&self, local: &Local, result: i32) {
        let ended = if self.posts().is_some() { self.began } else { shared_state::ticks() };
        let mpi = LIBRARY.get();
        match (self.role, mpi, result) {
            (Role::Init, _, 0) => sys::keeping_errno(|| after_init(local, self.caller)),
            (&Role::Session { session }, _, 0) => {
                // SAFETY: the call has filled in the handle.
                sys::keeping_errno(|| unsafe { after_session_init(local, self.caller, session) })
            }
            (Role::Finalize, _, 0) => lifecycle::end_world(),
            (
                Role::Collective(collective @ Collective { creates: Some((kind, new)), .. }),
                Some(mpi),
                0,
            ) => {
                let by =
                    local.lock(|recorder| self.frame(recorder).operations[0]).unwrap_or_default();
                // SAFETY: the call has filled in the handle.
                unsafe { self.creation(local, mpi).by_all(collective, *kind, *new, by) };
            }
            (&Role::Subgroup { parent, tag, new }, Some(mpi), 0) => {
                // SAFETY: as above.
                unsafe { self.creation(local, mpi).by_members(parent, tag, new) };
            }
            (_, Some(mpi), 1..) => self.fail(local, mpi, result),
            _ => {}
        }
        let mut to_locate = None;
        local.lock(
            #[inline(always)]
            |recorder| {
                if let (Some(request), Some(mpi), 0) = (self.posts(), mpi, result) {
                    // SAFETY: the call has filled in the request.
                    let request = unsafe { mpi.read(Kind::Communicator, request, 0) };
                    to_locate = recorder.note_poster(request, self.caller).then_some(request);
                }
                let found = match mpi {
                    // SAFETY: by the contract.
                    Some(mpi) => unsafe { self.settle(recorder, mpi, result == 0) },
                    None => false,
                };
                local.polls.catch_up(&mut recorder.shared.counters);
                let thread = &mut recorder.shared.threads[self.thread];
                thread.depth = self.depth as u32;
                if self.depth == 0 {
                    thread.inside += ended.saturating_sub(self.began);
                }
                if self.is_poll() && !found {
                    let counters = &mut recorder.shared.counters;
                    return local.polls.note_fruitless(counters, ended, !inject::is_asked());
                }
                let (nested, frame) = (thread.hdf5.active, &mut thread.mpi[self.depth]);
                frame.is_poll = 0;
                let channel = if self.listed == 0 { 0 } else { frame.operations[0].channel };
                let entry = recorder.complete(self.call, self.began, ended, result != 0);
                (entry.nested, entry.channel) = (nested, channel);
            },
        );
        if let Some(request) = to_locate {
            logging::locate_request(local, request, self.caller);
        }
    }

    #[inline(always)]
    fn creation<'a>(&self, local: &'a Local, mpi: &'a Library) -> Creation<'a> {
        Creation { local, mpi, thread: self.thread, call: self.call, caller: self.caller }
    }

    #[cold]
    fn fail(&self, local: &Local, mpi: &Library, code: i32) {
        // A call whose arguments are rejected hasn't begun, and the program may make it again.
        if let Role::Collective(Collective { kind: Kind::Communicator, creates: None, .. }) =
            self.role
            && abi::rejects_arguments(code)
        {
            local.lock(|recorder| {
                let Operation { channel, slot, .. } = self.frame(recorder).operations[0];
                recorder.channel(channel, slot)?;
                recorder.log(&Event::Gap { channel });
                let entered = &mut recorder.channel(channel, slot)?.entered;
                let count = &mut entered[self.call.counted_as() as usize];
                *count = count.wrapping_sub(1);
                Some(())
            });
        }
        // Within an HDF5 call, the error is HDF5's to report.
        if local.hdf5.get().is_none() {
            let (reason, caller, call) =
                (mpi.error_text(code), call_stack::note(local, self.caller), self.call as u16);
            let mut object = Text::EMPTY;
            if let Role::Collective(Collective { name, .. }) = *self.role {
                // SAFETY: null, or the name of the file that the call was to open.
                object.append(unsafe { sys::bytes(name) });
            }
            local.lock(|recorder| {
                let is_loss = ["MPI_File_write", "MPI_File_sync", "MPI_File_close"]
                    .iter()
                    .any(|it| NAMES[usize::from(call)].starts_with(it));
                if is_loss && !hdf5::is_its_code(self.caller) {
                    recorder.log(&Event::Failed {
                        site: Site { call, caller, ..Site::default() },
                        reason,
                        was_logged: false,
                    });
                }
                let sequence = recorder.shared.counters.completed_calls + 1;
                recorder.add_failure(FailedCall {
                    object,
                    ..FailedCall::new(sequence, caller, call, reason)
                });
            });
        }
    }

    /// Counts what the call has done, and returns whether a poll found anything.
    #[inline(always)]
    unsafe fn settle(&self, recorder: &mut Recorder, mpi: &Library, succeeded: bool) -> bool {
        let last = |recorder: &mut Recorder| {
            self.listed.checked_sub(1).map(|at| self.frame(recorder).operations[at])
        };
        match (self.role, self.posts()) {
            (_, Some(request)) if succeeded => {
                let operation = last(recorder).unwrap_or_default();
                // SAFETY: the call has filled in the request.
                recorder.post(unsafe { mpi.read(Kind::Communicator, request, 0) }, operation);
                false
            }
            (Role::Transfer(transfer), _) if !transfer.peeks => {
                // SAFETY: a successful call has filled in its flag.
                let took = succeeded
                    && (transfer.flag == 0 || unsafe { *(transfer.flag as *const i32) } != 0);
                if let Some(receive) = last(recorder).filter(|last| last.kind == operation::RECEIVE)
                {
                    // SAFETY: a call that took a message has filled in its status.
                    let status = transfer
                        .status
                        .filter(|_| took)
                        .and_then(|at| unsafe { mpi.status(at, 0) });
                    recorder.end_receive(receive, took, status);
                }
                took
            }
            (&Role::Start { requests, .. }, _) => {
                for (index, &(before, _)) in self.pending.iter().enumerate() {
                    // SAFETY: the call was given so many requests.
                    recorder
                        .follow(before, unsafe { mpi.read(Kind::Communicator, requests, index) });
                }
                false
            }
            (Role::Completion(completion), _) => {
                // SAFETY: this is that call's end.
                unsafe { recorder.end_completion(mpi, completion, self.pending, succeeded) }
            }
            _ => false,
        }
    }
}

/// This rank's number in a communicator that is known.
fn own_rank(local: &Local, communicator: Word) -> Option<i32> {
    let handle = LIBRARY.get()?.handle(Kind::Communicator, communicator);
    local.lock(|recorder| {
        let (channel, slot) = recorder.look_up(handle);
        recorder.channel(channel, slot).map(|channel| channel.rank)
    })?
}
