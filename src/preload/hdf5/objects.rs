//! Follows what HDF5's open identifiers stand for.

use crate::handle_table::Table;
use crate::protocol::call_log::Event;
use crate::protocol::containers::Text;
use crate::protocol::history::{CollectiveEntry, argument};
use crate::role::hdf5::{Effect, Role};
use crate::state::{Hdf5Object, Recorder, traits};
use crate::sys::Word;

impl Recorder {
    /// Notes what the thread's call has done, which has succeeded with this result.
    #[inline(always)]
    pub fn follow_effect(&mut self, thread: usize, role: &Role, result: i64) {
        let frame = &self.shared.threads[thread].hdf5;
        let CollectiveEntry { file, slot, ref name, argument_hashes, .. } = frame.entry;
        let path = argument_hashes[argument::NAME];
        match role.effect {
            Effect::Opens | Effect::Commits => {
                let id = if role.effect == Effect::Opens { result as Word } else { role.datatype };
                let (references, own) =
                    self.objects.get(id).map_or((0, 0), |it| (it.references, it.traits));
                let (references, traits) =
                    (references.saturating_add(1), own | frame.traits & traits::OF_FILE);
                let mut object =
                    Hdf5Object { file, slot, path: 0, references, traits, name: Text::EMPTY };
                if role.file == 0 {
                    object.path = path;
                    object.name.append(name.as_bytes());
                }
                self.objects.insert(id, object);
                self.log_recovery(path);
            }
            Effect::Links => {
                let is_unnamed = |it: &&mut Hdf5Object| it.name.as_bytes().ends_with(b"(unnamed)");
                if let Some(object) = self.objects.get(role.source).filter(is_unnamed) {
                    (object.path, object.name) = (path, Text::EMPTY);
                    object.name.append(name.as_bytes());
                }
                self.log_recovery(path);
            }
            Effect::None if role.target != 0 => self.log_recovery(path),
            Effect::Closes => self.set_references(role.id, |old| old - 1),
            Effect::Counts => {
                self.set_references(role.id, |_| result.try_into().unwrap_or(u16::MAX))
            }
            Effect::Reads | Effect::Writes if frame.in_history == 0 => {
                self.channel(file, slot).into_iter().for_each(|file| file.independent = path as u16)
            }
            _ => {}
        }
    }

    /// Notes that HDF5 has ended. If it starts again, it gives out the same identifiers.
    #[cold]
    pub fn forget_objects(&mut self) {
        self.objects = Table::new();
        self.log(&Event::Released { id: 0 });
    }

    fn set_references(&mut self, id: Word, change: impl FnOnce(u16) -> u16) {
        if let Some(object) = self.objects.get(id) {
            object.references = change(object.references);
            if object.references == 0 {
                self.objects.remove(id);
            }
        }
    }
}
