//! Follows the communicators, files and windows that calls make.

use super::channels::Origin;
use super::library::{Library, Membership};
use super::{fatal_errors, lifecycle};
use crate::protocol::call_log::{Event, Member};
use crate::protocol::hash::{self, mix};
use crate::protocol::shared_state::Operation;
use crate::protocol::wrapped_calls::Call;
use crate::role::mpi::{Collective, Kind};
use crate::state::Local;
use crate::sys::{self, Word};
use crate::{call_log, call_stack, hdf5};

/// A call that has just made something.
pub struct Creation<'a> {
    pub local: &'a Local,
    pub mpi: &'a Library,
    pub thread: usize,
    pub call: Call,
    pub caller: Word,
}

impl Creation<'_> {
    /// # Safety
    ///
    /// The call has filled in the handle of this kind at `new`. It was counted as the operation `by`.
    #[cold]
    pub unsafe fn by_all(
        &self,
        collective: &Collective,
        kind: Kind,
        new: Word,
        by: Operation,
    ) -> Option<()> {
        let Self { local, mpi, thread, .. } = *self;
        // SAFETY: by the contract. The name is null, or that of the file which the call has opened.
        let (handle, name) = unsafe { (mpi.read(kind, new, 0), sys::bytes(collective.name)) };
        // MPI needn't give out a duplicate before it is complete, though all known ones do.
        let is_unfinished = collective.request != 0;
        let is_stale = || local.lock(|recorder| recorder.look_up(handle).0 != 0) == Some(true);
        if handle == mpi.null_communicator || (is_unfinished && is_stale()) {
            return None;
        }
        self.hold(kind, handle);
        if kind == Kind::Window {
            // SAFETY: by the contract.
            unsafe { fatal_errors::adopt(kind, handle) };
        }
        let inherited = local.lock(|recorder| {
            let parent = recorder.channel(by.channel, by.slot)?;
            Some(Membership { rank: parent.rank, size: parent.size, leader: 0 })
        })??;
        let member = match kind {
            Kind::Communicator if !is_unfinished => {
                // SAFETY: no intercommunicator is known, and so none comes of a known communicator.
                unsafe { mpi.membership(handle, collective.handle) }?
            }
            _ => inherited,
        };
        let is_captured = kind == Kind::File && call_log::is_capturing();
        // SAFETY: the communicator that the call has just accepted.
        let grid = is_captured
            .then(|| unsafe { mpi.grid(mpi.handle(Kind::Communicator, collective.handle)) });
        let by = Operation { call: self.call.counted_as() as u16, ..by };
        local.lock(|recorder| {
            let frame = &recorder.shared.threads[thread].hdf5;
            let (file, opening) =
                (frame.entry.name, frame.active != 0 && hdf5::opens_a_file(frame.entry.call));
            let for_hdf5 = opening && kind == Kind::Communicator;
            let name = if for_hdf5 { file.as_bytes() } else { name };
            let (id, slot) =
                recorder.add_channel(handle, Origin { kind, by, member, name, for_hdf5 })?;
            if opening && kind == Kind::File {
                if member.size > 1 {
                    recorder.adopt_file(thread, id, slot);
                }
                if let Some(grid) = grid {
                    recorder.log(&Event::Shared(Member {
                        channel: id,
                        ranks: member.size as u32,
                        name: name.into(),
                        grid: grid.unwrap_or_default(),
                    }));
                }
                recorder.log_member(thread, id, name, member.size as u32);
            }
            Some(())
        })?
    }

    /// Follows a communicator that only its members have made. They know it by their list, its parent and its tag, and by
    /// how often they have made one with all those.
    ///
    /// # Safety
    ///
    /// These are the call's arguments, and it has filled in the handle at `new`.
    #[cold]
    pub unsafe fn by_members(&self, parent: Option<Word>, tag: Word, new: Word) -> Option<()> {
        let Self { local, mpi, .. } = *self;
        // SAFETY: by the contract. A parent that is known is no intercommunicator.
        let (handle, origin, (member, members)) = unsafe {
            let handle = Some(mpi.read(Kind::Communicator, new, 0))
                .filter(|&it| it != mpi.null_communicator)?;
            self.hold(Kind::Communicator, handle);
            let members = |all| mpi.members(handle, all, i32::MAX);
            match parent.map(|parent| mpi.handle(Kind::Communicator, parent)) {
                Some(parent) => {
                    let id =
                        local.lock(|recorder| recorder.look_up(parent).0).filter(|&id| id != 0)?;
                    (handle, mix(id, (tag as u32).into()), mpi.with_group(parent, members)?)
                }
                None => {
                    let tag = hash::extend(0, sys::bytes(tag)).into();
                    (handle, tag, mpi.with_world_of(lifecycle::session()?, members)??)
                }
            }
        };
        // One that has no rank there is from another job.
        let channel = members
            .into_iter()
            .try_fold(origin, |hash, rank| Some(mix(hash, rank.try_into().ok()?)))?;
        local.lock(|recorder| {
            let nth =
                recorder.subgroups.get(channel as Word).map_or(1, |made| made.wrapping_add(1));
            recorder.subgroups.insert(channel as Word, nth).then_some(())?;
            let by = Operation { channel, call: self.call as u16, nth, ..Operation::default() };
            let origin =
                Origin { kind: Kind::Communicator, by, member, name: b"", for_hdf5: false };
            recorder.add_channel(handle, origin).map(drop)
        })?
    }

    /// Counts a handle for the place that the program has asked for it in. Each takes one of MPI's few communicators.
    fn hold(&self, kind: Kind, handle: Word) -> Option<()> {
        let (call, caller) = match self.local.hdf5.get() {
            // A file of HDF5's is counted once, by its communicator.
            Some(_) if kind != Kind::Communicator => return None,
            Some(outer) => (outer.call, hdf5::locate(self.local, self.thread)?),
            None => (self.call, call_stack::note(self.local, self.caller)),
        };
        self.local.lock(|recorder| recorder.hold(handle, call as u16, caller))?
    }
}
