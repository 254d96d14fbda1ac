//! Records an HDF5 call: what it acts on, how it fails, and its place in its file's history.

mod failures;
mod history;

use std::sync::OnceLock;

use crate::hash::hash;
use crate::inject::{self, Fate};
use crate::libhdf5::{Arguments, Library};
use crate::protocol::shared_state::{self, CollectiveEntry, Text, argument};
use crate::protocol::wrapped_calls::Call;
use crate::role::hdf5::{Effect, Name, Role};
use crate::state::{Hdf5Object, LOCAL, Local, Recorder};
use crate::symbol_lookup::{self, Binding};
use crate::sys::{self, Word, or_unwind};

/// The HDF5 that the callers in one library use, once it has been looked for.
pub type PerCaller = OnceLock<Option<Library>>;

/// Notes which HDF5 is loaded, in case the program never calls it. Its version needs a call.
pub fn introduce(caller: Word) -> Option<()> {
    let file = symbol_lookup::object_at(symbol_lookup::find(c"H5get_libversion", caller)?)?.file;
    LOCAL.with(|local| local.lock(|r| r.shared.identity.hdf5_library = Text::head(file.to_bytes())))
}

pub fn opens_a_file(call: u16) -> bool {
    call == Call::H5Fopen as u16 || call == Call::H5Fcreate as u16
}

/// # Safety
///
/// `real` makes the call, and `role` holds its arguments.
pub unsafe fn intercept(
    call: Call,
    caller: Word,
    binding: &'static Binding<PerCaller>,
    role: Role,
    real: &dyn Fn() -> Word,
) -> Word {
    let role = &role;
    LOCAL.with(|local| {
        let Some(thread) = local.slot() else { return real() };
        if role.effect == Effect::Clears {
            note_error(local, thread);
        }
        // HDF5 calls its own API, and programs count references to many things that aren't objects.
        let is_object =
            || local.lock(|recorder| recorder.objects.get(role.id).is_some()) == Some(true);
        if local.hdf5.get().is_some()
            || call == Call::H5Eclear2
            || (role.effect == Effect::Counts && !is_object())
        {
            return real();
        }
        if inject::fate(local, call) != Fate::Made {
            // SAFETY: by this function's contract.
            return unsafe { refuse(local, thread, call, caller, binding, role) };
        }
        // While it ends, also from within `MPI_Finalize`, a question would start HDF5 again.
        let may_ask = role.effect != Effect::Ends && local.mpi[0].get().is_none();
        local.hdf5.set(Some(None));
        let library = if may_ask { library(local, binding, caller) } else { None };
        local.hdf5.set(Some(library));

        let began = shared_state::ticks();
        // SAFETY: by this function's contract.
        unsafe { begin(local, thread, call, caller, library, role) };
        let word = or_unwind(real, || {
            local.lock(|recorder| recorder.shared.threads[thread].hdf5.active = 0);
            local.hdf5.set(None);
        });
        let result = if role.effect == Effect::Opens { word as i64 } else { (word as i32).into() };
        end(local, thread, call, began, library, role, result);
        local.hdf5.set(None);
        word
    })
}

/// Fails a call without making it, so that it stays out of its file's history.
#[cold]
unsafe fn refuse(
    local: &Local,
    thread: usize,
    call: Call,
    caller: Word,
    binding: &'static Binding<PerCaller>,
    role: &Role,
) -> Word {
    let role = &Role { is_collective: false, ..*role };
    local.hdf5.set(Some(None));
    let library = if local.mpi[0].get().is_none() { library(local, binding, caller) } else { None };
    // SAFETY: `role` holds the call's arguments.
    unsafe { begin(local, thread, call, caller, library, role) };
    local.lock(|recorder| {
        let frame = &mut recorder.shared.threads[thread].hdf5;
        frame.error = frame.entry.failure(inject::reason());
    });
    end(local, thread, call, shared_state::ticks(), library, role, -1);
    local.hdf5.set(None);
    Word::MAX
}

#[inline]
fn library(
    local: &Local,
    binding: &'static Binding<PerCaller>,
    caller: Word,
) -> Option<&'static Library> {
    if binding.kept.get().is_none() {
        let found = sys::keeping_errno(|| Library::find(caller));
        local.lock(|recorder| {
            found.as_ref().map(|found| found.describe(&mut recorder.shared.identity))
        });
        let _ = binding.kept.set(found);
    }
    binding.kept.get()?.as_ref()
}

unsafe fn begin(
    local: &Local,
    thread: usize,
    call: Call,
    caller: Word,
    library: Option<&Library>,
    role: &Role,
) {
    // SAFETY: names are null or C strings, which the call itself reads.
    let bytes = |name| unsafe { sys::bytes(name) };
    // Only one HDF5's identifiers are followed, since another's would be the same numbers.
    let followed = library.filter(|library| library.is_parallel);
    // SAFETY: the call is about to be made.
    let arguments =
        followed.filter(|_| role.is_collective).map(|library| unsafe { library.arguments(role) });
    let selection = role.selection.filter(|_| inject::counts_amounts());
    let elements = followed.zip(selection).map_or(0, |(it, space)| it.selected(role.id, space));
    local.lock(|recorder| {
        let written = &mut recorder.shared.written.dataset_elements;
        *written = written.saturating_add(elements);
        let object = followed.and_then(|_| recorder.objects.get(role.id));
        let is_lost = object.is_none() && followed.is_some() && role.id as i64 > 0;
        let frame = &mut recorder.shared.threads[thread].hdf5;
        (frame.active, frame.in_history, frame.is_lost, frame.error.sequence) =
            (1, 0, is_lost.into(), 0);
        let entry = &mut frame.entry;
        *entry = CollectiveEntry::EMPTY;
        (entry.call, entry.caller, entry.sequence) =
            (call as u16, caller as u64, recorder.shared.counters.completed_calls + 1);
        if let Some(Arguments { dimensions, shape, hashes }) = arguments {
            (entry.dimensions, entry.shape) = (dimensions, shape);
            entry.argument_hashes[argument::SHAPE..=argument::LAYOUT].copy_from_slice(&hashes);
            entry.argument_hashes[argument::TARGET] = hash(0, bytes(role.target));
        }
        if let Some(object) = object {
            (entry.file, entry.slot, entry.argument_hashes[argument::NAME]) =
                (object.file, object.slot, object.path);
            entry.name.copy_from(&object.name);
        }
        match (role.file, role.path) {
            (Some((name, flags)), _) => {
                entry.name.append(bytes(name));
                (entry.argument_hashes[argument::NAME], entry.argument_hashes[argument::MODE]) =
                    (hash(0, bytes(name)), flags.into());
            }
            (_, Some(Name::Fixed(path))) => entry.descend(path),
            (_, Some(Name::Argument(path))) => entry.descend(bytes(path)),
            (None, None) => {}
        }
        if role.attribute != 0 {
            entry.name.append(b"@");
            entry.name.append(bytes(role.attribute));
            entry.argument_hashes[argument::NAME] =
                hash(!entry.argument_hashes[argument::NAME], bytes(role.attribute));
        }
        if role.is_collective {
            recorder.join_history(thread);
        }
    });
}

fn end(
    local: &Local,
    thread: usize,
    call: Call,
    began: u64,
    library: Option<&Library>,
    role: &Role,
    result: i64,
) {
    let ended = shared_state::ticks();
    if result < 0 {
        note_error(local, thread);
    }
    local.lock(|recorder| {
        let frame = &mut recorder.shared.threads[thread].hdf5;
        frame.active = 0;
        let (CollectiveEntry { file, slot, name, argument_hashes: [path, ..], .. }, in_history) =
            (frame.entry, frame.in_history);
        if result < 0 {
            let failure = if frame.error.sequence == 0 {
                frame.entry.failure(Text::EMPTY)
            } else {
                frame.error
            };
            recorder.add_failure(failure);
        } else if library.is_some_and(|library| library.is_parallel) {
            match role.effect {
                Effect::Opens => {
                    let references =
                        recorder.objects.get(result as Word).map_or(0, |known| known.references);
                    let mut object = Hdf5Object {
                        file,
                        slot,
                        path: 0,
                        references: references.saturating_add(1),
                        name: Text::EMPTY,
                    };
                    if role.file.is_none() {
                        object.path = path;
                        object.name.append(name.as_bytes());
                    }
                    recorder.objects.insert(result as Word, object);
                }
                Effect::Closes => recorder.set_references(role.id, |old| old - 1),
                Effect::Counts => {
                    recorder.set_references(role.id, |_| result.try_into().unwrap_or(u16::MAX))
                }
                Effect::Transfers if in_history == 0 => {
                    recorder
                        .channel(file, slot)
                        .into_iter()
                        .for_each(|file| file.independent = path);
                }
                _ => {}
            }
        }
        let entry = recorder.complete(call, began, ended, result < 0);
        (entry.object, entry.channel) = (name, file);
    });
}

/// Keeps the error that the current HDF5 call has met, if any. HDF5 may wipe it at any moment, and
/// a rank that then waits in its clean-up never gets to return it.
#[inline]
pub fn note_error(local: &Local, thread: usize) {
    if let Some(reason) =
        local.hdf5.get().flatten().and_then(|library| sys::keeping_errno(|| library.error()))
    {
        local.lock(|recorder| {
            let frame = &mut recorder.shared.threads[thread].hdf5;
            frame.error = frame.entry.failure(reason);
        });
    }
}

impl Recorder {
    fn set_references(&mut self, id: Word, change: impl FnOnce(u16) -> u16) {
        if let Some(object) = self.objects.get(id) {
            object.references = change(object.references);
            if object.references == 0 {
                self.objects.remove(id);
            }
        }
    }
}

/// Makes the call. A trace has only the MPI calls that this makes.
#[inline(always)]
pub fn make<A>(_: Call, _: &str, arguments: A, real: impl Fn(A) -> Word) -> Word {
    real(arguments)
}
