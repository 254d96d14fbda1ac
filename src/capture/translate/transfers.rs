//! The calls that write and read datasets and attributes.

use super::{Content, Translator};
use crate::capture::places::Object;
use crate::capture::selections::{self, Lists};
use crate::capture::{datatypes, step::Draft};
use crate::evidence::call_log::{Datatype, Made, Transfer};
use crate::scenario::plan::Type;

impl Translator {
    /// Takes the call's first object.
    pub(super) fn transfer(&mut self, made: &Made, first: &Object) {
        let (is_write, is_multi) =
            (made.family().ends_with("write"), made.function().ends_with("_multi"));
        let mode = |draft: &mut Draft| {
            _ = made.is_collective.then(|| draft.word("transfer", "collective"))
        };
        for transfer in &made.transfers {
            let more = |draft: &mut Draft| {
                if is_multi { draft.word("multi", "true") } else { mode(draft) }
            };
            self.move_data(transfer, is_write, made.caller, more);
        }
        if is_multi {
            self.add(
                if is_write { "write_multi" } else { "read_multi" },
                made.caller,
                |draft, _| {
                    mode(draft);
                    draft.name("file", &first.place.file);
                },
            );
        }
    }

    fn move_data(
        &mut self,
        transfer: &Transfer,
        is_write: bool,
        caller: u64,
        more: impl FnOnce(&mut Draft),
    ) -> Option<()> {
        let object = self.rank.handles.get(transfer.id)?.clone();
        if !self.is_informed {
            (!is_write).then(|| self.inputs.note_read(&object.place));
            self.lists.entry(object.place).insert_entry(Lists::of(transfer)?);
            return None;
        }
        let content = self.contents.get(&object.place)?.clone();
        let (memory_type, usual) = (
            self.memory_type(&transfer.memory_type, &content),
            self.lists.get(&object.place).copied(),
        );
        let verb = match (is_write, &object.place.attribute) {
            (true, None) => "write",
            (false, None) => "read",
            (true, Some(_)) => "write_attribute",
            (false, Some(_)) => "read_attribute",
        };
        self.add(verb, caller, |draft, omit| {
            object.name("dataset", draft);
            match object.place.attribute {
                None => selections::write(transfer, usual.unwrap_or_default(), draft, omit),
                Some(_) if content.shape.is_empty() => {}
                Some(_) => draft.list("shape", content.shape.iter().copied().map(Some)),
            }
            memory_type.iter().for_each(|own| draft.word("memory_type", own.to_string()));
            more(draft);
            draft.word("type", content.element.to_string());
        });
        Some(())
    }

    /// The type in memory, if it is another than the file's, and a scenario can convert it.
    fn memory_type(&mut self, datatype: &Datatype, content: &Content) -> Option<Type> {
        if datatypes::are_equal(datatype, &content.datatype) {
            return None;
        }
        let own = self.datatypes.of(datatype, &mut |_| {});
        if !own.converts_to(&content.element) {
            self.omit("a conversion that scenarios lack, such as of a string, for which the file's own type stands");
            return None;
        }
        Some(own).filter(|own| *own != content.element)
    }
}
