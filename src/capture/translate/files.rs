//! The calls that create and open files.

use super::Translator;
use crate::capture::calls::{End, Hdf5Call};
use crate::capture::places::{Object, Place};
use crate::capture::settings;
use crate::evidence::call_log::{Kind, Made};

impl Translator {
    /// Whether a call that has failed only looked for something that wasn't there yet.
    pub(super) fn is_probe(&mut self, made: &Made) -> bool {
        match made.family() {
            "H5Fopen" | "H5Fcreate" => {
                let file = (self.rank.number, Place::root(self.files.of(&made.file)));
                self.is_informed && self.last_tries.get(&file) != Some(&self.rank.calls)
            }
            family => family.contains("open"),
        }
    }

    pub(super) fn file(&mut self, call: &Hdf5Call) -> Option<()> {
        let (made, creates) = (&call.made, call.made.family() == "H5Fcreate");
        let (file, member) =
            (Object::new(Place::root(self.files.of(&made.file)), Kind::File), call.members.first());
        if !self.is_informed {
            self.last_tries.insert((self.rank.number, file.place.clone()), self.rank.calls);
            self.split.extend(
                call.members.iter().any(|it| !call.is_whole(it)).then(|| file.place.clone()),
            );
        }
        if creates {
            let together = member.filter(|it| it.ranks > 1).map(|it| it.channel);
            self.inputs.note_creation(&file.place, together.ok_or(self.rank.number));
            self.forget_links(&file.place);
            self.rank.moved.retain(|name, _| name.file != file.place.file);
        } else if call.end != End::Failed && !self.is_informed {
            self.inputs.note_opening(&file.place);
        }
        let mut communicator = member.and_then(|it| self.communicator(it.channel, it.ranks));
        if let Some(member) = member.filter(|it| self.is_informed && !it.grid.is_empty()) {
            match member.ranks == self.ranks {
                true => communicator = Some(self.communicators.name_grid(&member.grid)),
                false => self.omit("the grid of a Cartesian communicator that has only some ranks"),
            }
        }
        let was_open = self.rank.handles.is_open(&file);
        self.rank.handles.hold(call.end, file.clone());
        if was_open {
            self.omit("a second opening of a file that is open");
            return None;
        }
        self.rank
            .shared_files
            .extend(member.filter(|it| it.ranks == self.ranks).map(|_| file.place.clone()));
        let is_split = self.split.contains(&file.place);
        self.add(file.verbs()[usize::from(!creates)], made.caller, |draft, omit| {
            file.name("", draft);
            communicator.into_iter().for_each(|name| draft.word("communicator", name));
            settings::access(call, is_split, draft, omit);
        });
        Some(())
    }
}
