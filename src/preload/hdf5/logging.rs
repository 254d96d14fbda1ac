//! Logs what the rules of parallel HDF5 ask about a call.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use super::active_call::ActiveCall;
use super::{locate, opens_a_file};
use crate::libhdf5::{Arguments, Library};
use crate::protocol::call_log::{Argument, Call, Event, Name, Site, Write, Writer};
use crate::protocol::hash;
use crate::protocol::history::{CollectiveEntry, argument};
use crate::protocol::shared_state::Hdf5Frame;
use crate::protocol::wrapped_calls::{self, Kind};
use crate::role::hdf5::{Effect, List, Role};
use crate::state::{Recorder, traits};
use crate::sys::{self, Word};

/// How many writes are logged between two communications.
const MAX_WRITES: u32 = 4096;

/// What is known of a call from its beginning.
#[derive(Clone, Copy, Default)]
pub struct Logged {
    /// Whether it has been logged as one that all ranks must make.
    pub is_collective: bool,
    epoch: u64,
    /// The trait of the layout of a dataset that it creates.
    layout: u8,
}

impl ActiveCall<'_> {
    /// Whether there may be anything to log about a call on an object with these traits.
    #[inline(always)]
    pub fn is_of_interest(&self, known: u8) -> bool {
        let role = self.role;
        role.is_collective
            || role.transfers()
            || role.opens_a_file()
            || known & (traits::COLLECTIVE_READS | traits::WRITER) != 0
    }

    fn frame(&self) -> Option<Hdf5Frame> {
        self.local.lock(|it| it.call_log.is_on().then(|| it.shared.threads[self.thread].hdf5))?
    }

    fn log(&self, event: impl FnOnce(Site) -> Event) -> Option<()> {
        locate(self.local, self.thread);
        self.local.lock(|it| it.log(&event(it.shared.threads[self.thread].hdf5.entry.site())))
    }

    /// # Safety
    ///
    /// The call is about to be made, and has these arguments.
    #[inline(never)]
    pub unsafe fn log_beginning(
        &self,
        library: &Library,
        mut arguments: Arguments,
    ) -> Option<Logged> {
        let (Self { local, thread, role, .. }, frame) = (*self, self.frame()?);
        let (entry, kind) = (&frame.entry, wrapped_calls::kind(self.call as u16));
        // SAFETY: by this function's contract.
        let (target, hash) = unsafe { self.target() }.unwrap_or_default();
        arguments.add(Argument::Target, &[hash.into()], &[0]);
        let mut call = Call {
            site: entry.site(),
            target,
            high_level_hash: entry.high_level_hash,
            ..Call::default()
        };
        let mut logged = Logged::default();
        if role.opens_a_file() {
            let has = |argument, bit| if arguments.get(argument).is_empty() { 0 } else { bit };
            let known = has(Argument::CollectiveReads, traits::COLLECTIVE_READS)
                | if role.asks_to_write() { traits::WRITABLE } else { 0 };
            logged.epoch = local.lock(|recorder| {
                recorder.shared.threads[thread].hdf5.traits = known;
                recorder.call_log.opening = Some(Call { arguments: arguments.0, ..call });
                recorder.call_log.epoch
            })?;
        } else if kind == Some(Kind::Close) && frame.traits & traits::WRITER != 0 {
            local.lock(|recorder| {
                recorder.objects.get(role.id).filter(|object| object.references == 1)?;
                recorder.log(&Event::Released { id: role.id as u64 });
                Some(())
            });
        } else if entry.file == 0 {
            return (frame.is_lost != 0).then_some(logged);
        } else if role.is_collective || role.transfers() {
            // SAFETY: by this function's contract.
            unsafe {
                logged.is_collective = match role.transfers() {
                    true => library.is_collective(role.access),
                    false => frame.traits & traits::WRITABLE != 0,
                };
                if role.extent != 0 {
                    call.is_optional =
                        !library.changes_chunks(role.id, arguments.get(Argument::Shape));
                } else if role.is_collective && role.buffer != 0 {
                    call.value = library.attribute_value(role).unwrap_or_default();
                } else if role.is_collective && role.effect == Effect::Opens {
                    logged.layout = layout_trait(arguments.is_compact());
                }
            }
            if logged.is_collective {
                self.log(|site| Event::Called(Call { site, arguments: arguments.0, ..call }));
            }
        } else if frame.traits & traits::COLLECTIVE_READS != 0
            && (kind == Some(Kind::Iteration)
                || (role.looks_up() && !entry.name.as_bytes().is_empty()))
        {
            self.log(|site| Event::Read(Call { site, ..call }));
        }
        Some(logged)
    }

    /// What a link leads to, or a new name; and the hash of that, however the program has spelt it.
    unsafe fn target(&self) -> Option<(Name, u32)> {
        let role = Some(self.role).filter(|role| role.target != 0 || role.source != 0)?;
        // SAFETY: each is null, or a C string that the call itself reads.
        let [file, name] = [role.target_file, role.target].map(|it| unsafe { sys::bytes(it) });
        let mut target = CollectiveEntry::EMPTY;
        match self.local.lock(|recorder| recorder.objects.get(role.source).copied())? {
            Some(source) => {
                target.name.copy_from(&source.name);
                target.argument_hashes[argument::NAME] = source.path;
                target.descend(name);
            }
            None if file.is_empty() => target.extend_name(name),
            None => [file, b":", name].into_iter().for_each(|part| target.extend_name(part)),
        }
        Some((target.name, target.argument_hashes[argument::NAME]))
    }

    /// # Safety
    ///
    /// The call has just succeeded, with this result.
    #[inline(never)]
    pub unsafe fn log_success(&self, library: &Library, logged: Logged, result: i64) -> Option<()> {
        let (role, frame) = (self.role, self.frame()?);
        // SAFETY: by this function's contract.
        unsafe {
            if frame.is_lost != 0
                && (role.is_collective || (role.transfers() && library.is_collective(role.access)))
            {
                return self.local.lock(|recorder| recorder.log(&Event::Gap { channel: 0 }));
            } else if role.opens_a_file() {
                if let channel @ 1.. = frame.entry.file {
                    let name = library.file_name(result as Word);
                    self.local.lock(|it| it.call_log.file_names.insert(channel, name));
                }
                return role
                    .asks_to_write()
                    .then(|| self.log_writer(library, &frame, logged, result))?;
            } else if frame.entry.file == 0 {
                return None;
            }
            let id = if role.effect == Effect::Opens { result as Word } else { role.id };
            let is_first_write =
                role.effect == Effect::Writes && frame.traits & traits::WRITTEN == 0;
            if logged.is_collective || is_first_write {
                self.check_file(library, frame.entry.file, id);
            }
            if role.effect == Effect::Opens {
                return self.note_layout(library, &frame, logged, id);
            } else if !role.transfers() {
                return None;
            }
            if logged.is_collective
                && let causes @ 1.. = library.fallback_causes(role.access)
            {
                self.log(|site| Event::FellBack { site, causes });
            }
            (role.effect == Effect::Writes).then(|| self.log_write(library, &frame, logged))?
        }
    }

    /// Gives up on a file through which the program has reached an object in another, by an external link or a mount. Other
    /// ranks may not have that one open.
    unsafe fn check_file(&self, library: &Library, channel: u64, id: Word) {
        // SAFETY: an object that the call has just used.
        let name = unsafe { library.file_name(id) };
        self.local.lock(|recorder| {
            if recorder.call_log.file_names.get(&channel).is_some_and(|&own| own != name) {
                recorder.call_log.file_names.remove(&channel);
                recorder.log(&Event::Gap { channel });
            }
        });
    }

    /// Notes the layout of what has just been opened, if that is known or can't be asked later. With collective metadata
    /// reads, a question about a dataset's header may start a broadcast, unless HDF5 has only just read that.
    unsafe fn note_layout(
        &self,
        library: &Library,
        frame: &Hdf5Frame,
        logged: Logged,
        id: Word,
    ) -> Option<()> {
        let must_ask =
            [traits::WRITABLE, traits::COLLECTIVE_READS].iter().all(|bit| frame.traits & bit != 0);
        let layout = match logged.layout {
            0 if !must_ask || self.role.path.is_none() => return None,
            // SAFETY: any identifier will do.
            0 => layout_trait(unsafe { library.is_compact(id) }),
            known => known,
        };
        self.local
            .lock(|recorder| recorder.objects.get(id).map(|object| object.traits |= layout))?
    }

    unsafe fn log_write(&self, library: &Library, frame: &Hdf5Frame, logged: Logged) -> Option<()> {
        let Self { local, role, .. } = *self;
        let mut layout = frame.traits & (traits::COMPACT | traits::NOT_COMPACT);
        if frame.traits & traits::WRITTEN == 0 {
            if layout == 0 && frame.traits & traits::COLLECTIVE_READS == 0 {
                // SAFETY: a dataset that has just been written.
                layout = layout_trait(unsafe { library.is_compact(role.id) });
            }
            local
                .lock(|it| it.objects.get(role.id).map(|it| it.traits |= layout | traits::WRITTEN));
        }
        if layout == traits::COMPACT {
            // SAFETY: as above.
            let content = unsafe { library.content(role.id) }?;
            return self.log(|site| Event::Compact { site, content });
        }
        let epoch = local.lock(|Recorder { call_log: log, .. }| {
            let earlier = if log.writes.0 == log.epoch { log.writes.1 } else { 0 };
            log.writes = (log.epoch, earlier.saturating_add(1));
            (log.epoch != 0 && earlier < MAX_WRITES).then_some(log.epoch)
        })??;
        // SAFETY: as above.
        let (hyperslabs, sample) = unsafe { library.selection(role) }?;
        self.log(|site| {
            Event::Wrote(Write {
                site,
                epoch,
                is_collective: logged.is_collective,
                hyperslabs,
                sample,
            })
        })
    }

    unsafe fn log_writer(
        &self,
        library: &Library,
        frame: &Hdf5Frame,
        logged: Logged,
        id: i64,
    ) -> Option<()> {
        let (Self { local, role, .. }, entry) = (*self, &frame.entry);
        let is_through_mpi = frame.traits & traits::THROUGH_MPI != 0;
        // SAFETY: the call has accepted its access list and its name. Other drivers may write elsewhere, or nowhere.
        let name = unsafe {
            (is_through_mpi || library.has_default_driver(role.access))
                .then(|| sys::bytes(role.file))
        }?;
        local
            .lock(|it| it.channel(entry.file, entry.slot).is_none_or(|file| file.rank == 0))?
            .then_some(())?;
        let path = std::path::absolute(OsStr::from_bytes(name)).ok()?;
        let file = path.metadata().ok().filter(|file| file.is_file())?;
        local.lock(|recorder| {
            recorder.objects.get(id as usize).map(|object| object.traits |= traits::WRITER)
        })??;
        // The default driver's lock can order two openings, but the second creation still wipes out the first.
        let is_race = entry.file == 0 && (is_through_mpi || role.creates == List::File);
        let (inode, epoch) = ((file.dev(), file.ino()), if is_race { logged.epoch } else { 0 });
        let path = hash::extend(0, path.as_os_str().as_bytes());
        self.log(|site| Event::Writing(Writer { site, id: id as u64, inode, path, epoch }))
    }
}

fn layout_trait(is_compact: bool) -> u8 {
    if is_compact { traits::COMPACT } else { traits::NOT_COMPACT }
}

impl Recorder {
    /// Logs that the thread's call has failed, unless that only follows from a bad identifier, or changes nothing.
    #[cold]
    pub fn log_failure(&mut self, thread: usize, role: &Role, was_logged: bool) {
        let frame = &self.shared.threads[thread].hdf5;
        let (site, reason) = (frame.entry.site(), frame.failure().reason);
        let creates_file = role.opens_a_file() && role.creates == List::File;
        let changes = role.is_collective
            || role.effect == Effect::Writes
            || wrapped_calls::kind(site.call) == Some(Kind::Close);
        if was_logged || creates_file || (changes && self.objects.get(role.id).is_some()) {
            if matches!(role.effect, Effect::Opens | Effect::Commits | Effect::Links)
                || role.target != 0
            {
                self.call_log.uncreated.insert(0, site.path);
                self.call_log.uncreated.truncate(8);
            }
            self.log(&Event::Failed { site, reason, was_logged });
        }
    }

    /// Notes that the object or the link whose name has this hash is there.
    #[inline(always)]
    pub fn log_recovery(&mut self, path: u32) {
        if let Some(at) = self.call_log.uncreated.iter().position(|&failed| failed == path) {
            self.call_log.uncreated.remove(at);
            self.log(&Event::Recovered { path });
        }
    }

    /// Logs an MPI file of this name that so many ranks have opened for the thread's HDF5 call. The first is the HDF5 file's
    /// channel.
    pub fn log_member(&mut self, thread: usize, channel: u64, name: &[u8], ranks: u32) {
        let frame = &mut self.shared.threads[thread].hdf5;
        frame.traits |= traits::THROUGH_MPI;
        let (site, is_writable) = (frame.entry.site(), frame.traits & traits::WRITABLE != 0);
        // A long name has lost its start.
        let mut own = site.name.as_bytes().iter().rev().take(32).take_while(|&&byte| byte != b'/');
        let mut given = name.iter().rev();
        let is_member = !own.all(|byte| given.next() == Some(byte));
        if site.channel == channel {
            match self.call_log.opening.take().filter(|call| call.site.path == site.path) {
                Some(call) => {
                    self.log(&Event::Opened { call: Call { site: site.clone(), ..call }, ranks })
                }
                None => return,
            }
        }
        if is_member && is_writable && ranks > 1 {
            self.log(&Event::Split(site));
        }
    }

    /// Logs that the thread is closing the MPI file that is an HDF5 file's channel.
    #[cold]
    pub fn log_close(&mut self, thread: usize, channel: u64) {
        let frame = &self.shared.threads[thread].hdf5;
        if frame.active != 0 && opens_a_file(frame.entry.call) {
            self.log(&Event::Gap { channel });
        }
        self.call_log.file_names.remove(&channel);
        self.log(&Event::Closed { channel });
    }
}
