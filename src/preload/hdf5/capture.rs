//! Logs each call that a scenario could be made of, while the program is being captured.

use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use super::active_call::ActiveCall;
use super::locate;
use crate::libhdf5::Library;
use crate::protocol::call_log::{Event, Kind, Made};
use crate::protocol::containers::Text;
use crate::protocol::wrapped_calls::Call;
use crate::role::hdf5::{Argument, Effect, Path};
use crate::state::{Local, traits};
use crate::sys::{self, Word};

impl ActiveCall<'_> {
    /// The identifier and the path by which the call reaches its object. An iteration gives its callback an identifier that no
    /// call has returned, for which that of the iteration stands.
    ///
    /// # Safety
    ///
    /// The call is about to be made.
    unsafe fn start(&self) -> (Word, Vec<u8>) {
        let Self { local, role, .. } = *self;
        // SAFETY: by this function's contract.
        let path = role.path.map_or(&[][..], |path| unsafe { path.bytes() });
        let is_unknown = || local.lock(|it| it.objects.get(role.id).is_none()) == Some(true);
        match local.iterated.get().filter(|_| role.id != 0 && is_unknown()) {
            Some((id, _)) if path.starts_with(b"/") => (id, path.into()),
            Some((id, above)) => (id, [above.as_bytes(), b"/", path].concat()),
            None => (role.id, path.into()),
        }
    }

    /// Makes a call that iterates over its object.
    ///
    /// # Safety
    ///
    /// The call is about to be made.
    #[cold]
    pub unsafe fn capture_iteration(&self, call: &dyn Fn() -> Word) -> Word {
        // SAFETY: by this function's contract.
        let (id, path) = unsafe { self.start() };
        let path = Text::head(if path.is_empty() { b"." } else { &path });
        let outer = self.local.iterated.replace(Some((id, path)));
        let resume = || self.local.iterated.set(outer);
        let word = sys::or_unwind(call, resume);
        resume();
        word
    }

    /// Logs the call, unless it only looks at something; and returns whether it has.
    ///
    /// # Safety
    ///
    /// The call is about to be made.
    #[cold]
    pub unsafe fn capture_beginning(&self, library: &Library) -> Option<()> {
        let Self { local, thread, call, role, .. } = *self;
        let reads_together = local
            .lock(|it| it.shared.threads[thread].hdf5.traits & traits::COLLECTIVE_READS != 0)?;
        let matters = role.is_collective
            || !matches!(role.effect, Effect::None | Effect::Clears)
            || matches!(call, Call::H5Aread | Call::H5Pset_fapl_mpio)
            || (reads_together && role.looks_up());
        let is_for_scale = local.high_level.get().is_some_and(|(outer, _)| changes_a_scale(outer));
        let caller = (matters && !is_for_scale).then(|| locate(local, thread))??;
        // SAFETY: by this function's contract. Each name is null, or a C string that the call itself reads.
        let made = unsafe {
            let name = |path: Option<Path>| path.map_or(Vec::new(), |it| it.bytes().into());
            let file =
                std::path::absolute(OsStr::from_bytes(sys::bytes(role.file))).unwrap_or_default();
            let (id, path) = self.start();
            Made {
                call: call as u16,
                caller,
                id: id as u64,
                file: file.into_os_string().into_vec(),
                path,
                attribute: name(role.attribute),
                target: sys::bytes(role.target).into(),
                target_file: sys::bytes(role.target_file).into(),
                other: (role.source | role.datatype) as u64,
                ..library.details(role)
            }
        };
        local.lock(|recorder| recorder.log_made(made))
    }

    /// # Safety
    ///
    /// The call has just returned this result.
    #[cold]
    pub unsafe fn capture_end(&self, library: &Library, result: i64) {
        let id = if self.role.effect == Effect::Opens { result.max(0) as Word } else { 0 };
        let kind = if id == 0 { Kind::Other } else { library.kind(id) };
        // SAFETY: by this function's contract.
        let found = (id != 0 && !self.role.is_collective).then(|| unsafe { library.found(id) });
        found.flatten().map(|found| self.local.lock(|it| it.log(&Event::Found(found))));
        self.local.lock(|it| it.log(&Event::Returned { id: id as u64, kind, is_ok: result >= 0 }));
    }
}

/// Whether a call of the high-level library is captured as one, without the calls that it makes.
pub fn changes_a_scale(call: Call) -> bool {
    matches!(call, Call::H5DSset_scale | Call::H5DSattach_scale | Call::H5DSdetach_scale)
}

/// Makes such a call, and logs it.
///
/// # Safety
///
/// `real` makes the call, with these arguments.
#[cold]
pub unsafe fn capture_scale(
    local: &Local,
    call: Call,
    caller: Word,
    arguments: &[Argument],
    real: &dyn Fn() -> Word,
) -> Word {
    let mut made = Made {
        call: call as u16,
        caller: crate::call_stack::note(local, caller),
        ..Made::default()
    };
    for (at, argument) in arguments.iter().enumerate() {
        match *argument {
            Argument::Object(id) if at == 0 => made.id = id as u64,
            Argument::Object(id) => made.other = id as u64,
            // SAFETY: null, or a C string that the call itself reads.
            Argument::Text(name) => made.target = unsafe { sys::bytes(name) }.into(),
            Argument::Number(dimension) => made.dimension = dimension,
            Argument::Opaque => {}
        }
    }
    local.lock(|recorder| recorder.log_made(made));
    let word = real();
    local.lock(|it| it.log(&Event::Returned { id: 0, kind: Kind::Other, is_ok: word as i32 >= 0 }));
    word
}
