//! Logs each call that a scenario could be made of, while the program is being captured.

use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use super::active_call::ActiveCall;
use super::locate;
use crate::libhdf5::Library;
use crate::protocol::call_log::{Event, Kind, Made};
use crate::protocol::wrapped_calls::Call;
use crate::role::hdf5::{Effect, Path};
use crate::state::traits;
use crate::sys::{self, Word};

impl ActiveCall<'_> {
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
        let caller = matters.then(|| locate(local, thread))??;
        // SAFETY: by this function's contract. Each name is null, or a C string that the call itself reads.
        let made = unsafe {
            let name = |path: Option<Path>| path.map_or(Vec::new(), |it| it.bytes().into());
            let file =
                std::path::absolute(OsStr::from_bytes(sys::bytes(role.file))).unwrap_or_default();
            let has_arguments = role.is_collective || role.opens_a_file();
            Made {
                call: call as u16,
                caller,
                id: role.id as u64,
                file: file.into_os_string().into_vec(),
                path: name(role.path),
                attribute: name(role.attribute),
                target: sys::bytes(role.target).into(),
                arguments: if has_arguments { library.arguments(role).0 } else { Vec::new() },
                ..library.details(role)
            }
        };
        local.lock(|recorder| recorder.log(&Event::Made(made)))
    }

    #[cold]
    pub fn capture_end(&self, library: &Library, result: i64) {
        let id = if self.role.effect == Effect::Opens { result.max(0) as Word } else { 0 };
        let kind = if id == 0 { Kind::Other } else { library.kind(id) };
        self.local.lock(|it| it.log(&Event::Returned { id: id as u64, kind, is_ok: result >= 0 }));
    }
}
