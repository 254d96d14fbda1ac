//! One HDF5 call, from its beginning to its end.

use super::logging::Logged;
use super::{PerCaller, introduce_started, locate, note_error};
use crate::call_log;
use crate::inject::{self, Fate};
use crate::libhdf5::Library;
use crate::protocol::call_log::Argument;
use crate::protocol::history::{CollectiveEntry, argument};
use crate::protocol::wrapped_calls::{self, Call, Kind};
use crate::protocol::{hash, shared_state};
use crate::role::hdf5::{Effect, Path, Role};
use crate::state::{Current, Local};
use crate::symbol_lookup::Binding;
use crate::sys::{self, Word, or_unwind};

/// An HDF5 call that is under way.
#[derive(Clone, Copy)]
pub struct ActiveCall<'a> {
    pub local: &'a Local,
    pub thread: usize,
    pub call: Call,
    pub caller: Word,
    pub role: &'a Role,
}

impl ActiveCall<'_> {
    /// # Safety
    ///
    /// `real` makes the call, and the role holds its arguments.
    #[inline(always)]
    pub unsafe fn record(
        &self,
        binding: &'static Binding<PerCaller>,
        real: &dyn Fn() -> Word,
    ) -> Word {
        let Self { local, thread, call, caller, role } = *self;
        let fate = inject::fate(local, call);
        let enter =
            |library| local.hdf5.set(Some(Current { call, library, unlocated: Some(caller) }));
        enter(None);
        // While it ends, also from within `MPI_Finalize`, a question would start HDF5 again.
        let may_ask = role.effect != Effect::Ends && local.mpi[0].get().is_none();
        let library = if may_ask { self.library(binding) } else { None };
        enter(library);
        let leave = || {
            local.hdf5.set(None);
            local.transfer.set(None);
        };

        let began = shared_state::ticks();
        // SAFETY: by this function's contract. A call that is refused stays out of its file's history.
        let logged = unsafe { self.begin(library, role.is_collective && fate == Fate::Made) };
        let captured =
            library.filter(|it| call_log::is_capturing() && it.is_parallel).filter(|library| {
                // SAFETY: as above.
                sys::keeping_errno(|| unsafe { self.capture_beginning(library) }).is_some()
            });
        let make = || {
            or_unwind(real, || {
                local.lock(|recorder| recorder.shared.threads[thread].hdf5.active = 0);
                leave();
            })
        };
        let word = match fate {
            Fate::Made
                if call_log::is_capturing()
                    && wrapped_calls::kind(call as u16) == Some(Kind::Iteration) =>
            {
                // SAFETY: as above.
                unsafe { self.capture_iteration(&make) }
            }
            Fate::Made => make(),
            _ => self.refuse(),
        };
        let result = role.returns.value(word);
        self.end(began, library, result, logged);
        if let Some((library, logged)) = library.zip(logged).filter(|_| result >= 0) {
            // SAFETY: by this function's contract.
            sys::keeping_errno(|| unsafe { self.log_success(library, logged, result) });
        }
        if let Some(library) = captured {
            // SAFETY: by this function's contract.
            sys::keeping_errno(|| unsafe { self.capture_end(library, result) });
        }
        leave();
        word
    }

    /// Fails the call without making it.
    #[cold]
    fn refuse(&self) -> Word {
        self.local.lock(|recorder| {
            let frame = &mut recorder.shared.threads[self.thread].hdf5;
            frame.error = frame.entry.failure(inject::reason());
        });
        Word::MAX
    }

    #[inline]
    fn library(&self, binding: &'static Binding<PerCaller>) -> Option<&'static Library> {
        if binding.kept.get().is_none() {
            let found = sys::keeping_errno(|| Library::find(self.caller, introduce_started));
            let _ = binding.kept.set(found);
        }
        *binding.kept.get()?
    }

    /// # Safety
    ///
    /// The role holds the arguments of a call that is about to be made.
    #[inline(always)]
    unsafe fn begin(
        &self,
        library: Option<&'static Library>,
        is_collective: bool,
    ) -> Option<Logged> {
        let Self { local, thread, call, mut caller, role } = *self;
        // SAFETY: names are null or C strings, which the call itself reads.
        let (bytes, path) =
            (|name| unsafe { sys::bytes(name) }, |path| unsafe { Path::bytes(path) });
        // Only one HDF5's identifiers are followed, since another's would be the same numbers.
        let followed = library.filter(|library| library.is_parallel);
        let has_arguments = role.is_collective || role.opens_a_file();
        // SAFETY: the call is about to be made.
        let arguments = followed.filter(|_| has_arguments).map(|it| unsafe { it.arguments(role) });
        if is_collective {
            local.hdf5.set(Some(Current { call, library, unlocated: None }));
            caller = crate::call_stack::note(local, caller) as Word;
        }
        let mut elements = 0;
        if role.transfers() {
            local.transfer.set(Some([role.id, role.memory, role.space]));
            let is_counted = role.effect == Effect::Writes && inject::counts_amounts();
            elements =
                followed.filter(|_| is_counted).map_or(0, |it| it.selected(role.id, role.space));
        }
        let known = local.lock(|recorder| {
            let written = &mut recorder.shared.written.dataset_elements;
            *written = written.saturating_add(elements);
            let object = followed.and_then(|_| recorder.objects.get(role.id));
            let is_lost = object.is_none() && followed.is_some() && role.id as i64 > 0;
            let frame = &mut recorder.shared.threads[thread].hdf5;
            (frame.active, frame.in_history, frame.is_lost) = (1, 0, is_lost.into());
            (frame.was_locked_out, frame.error.sequence) = (0, 0);
            let known = object.as_ref().map_or(0, |object| object.traits);
            frame.traits = known;
            let entry = &mut frame.entry;
            *entry = CollectiveEntry::EMPTY;
            (entry.call, entry.caller, entry.sequence) =
                (call as u16, caller as u64, recorder.shared.counters.completed_calls + 1);
            if let Some((outer, hash)) = local.high_level.get() {
                (entry.high_level, entry.high_level_hash) = (outer as u16, hash);
            }
            if let Some(arguments) = arguments.as_ref().filter(|_| is_collective) {
                let shape = arguments.get(Argument::Shape);
                entry.dimensions = shape.len() as u8;
                entry.shape.iter_mut().zip(shape).for_each(|(place, &size)| *place = size);
                entry.argument_hashes[argument::SHAPE..=argument::LAYOUT]
                    .copy_from_slice(&arguments.hashes());
                entry.argument_hashes[argument::TARGET] = hash::extend(0, bytes(role.target));
            }
            if let Some(object) = object {
                (entry.file, entry.slot, entry.argument_hashes[argument::NAME]) =
                    (object.file, object.slot, object.path);
                entry.name.copy_from(&object.name);
            }
            if role.file != 0 {
                entry.extend_name(bytes(role.file));
                entry.argument_hashes[argument::MODE] = role.mode;
            }
            role.path.into_iter().for_each(|to| entry.descend(path(to)));
            if let Some(attribute) = role.attribute {
                entry.extend_name(b"@");
                entry.extend_name(path(attribute));
            }
            if is_collective {
                recorder.join_history(thread, false);
            }
            known
        })?;
        let library = followed.filter(|_| self.is_of_interest(known))?;
        // SAFETY: by this function's contract.
        sys::keeping_errno(|| unsafe { self.log_beginning(library, arguments.unwrap_or_default()) })
    }

    #[inline(always)]
    fn end(&self, mut began: u64, library: Option<&Library>, result: i64, logged: Option<Logged>) {
        let Self { local, thread, call, role, .. } = *self;
        let (ended, kind) = (shared_state::ticks(), wrapped_calls::kind(call as u16));
        if result < 0 {
            locate(local, thread);
            note_error(local, thread);
        }
        local.lock(|recorder| {
            let frame = &mut recorder.shared.threads[thread].hdf5;
            frame.active = 0;
            let CollectiveEntry { file, name, sequence, .. } = frame.entry;
            if result < 0 {
                let failure = frame.failure();
                recorder.add_failure(failure);
                recorder.log_failure(thread, role, logged.is_some_and(|it| it.is_collective));
            } else if role.effect == Effect::Ends {
                recorder.forget_objects();
            } else if library.is_some_and(|library| library.is_parallel) {
                recorder.follow_effect(thread, role, result);
            }
            let has_called_mpi = sequence <= recorder.shared.counters.completed_calls;
            match kind {
                Some(Kind::Minor) if result >= 0 && !has_called_mpi => return,
                // Its time is mostly that of its callbacks' calls.
                Some(Kind::Iteration) => began = ended,
                _ => {}
            }
            let entry = recorder.complete(call, began, ended, result < 0);
            (entry.object, entry.channel) = (name, file);
        });
    }
}
