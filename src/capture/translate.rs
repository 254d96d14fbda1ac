//! Turns each rank's calls into steps.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::calls::{Call, End, Hdf5Call};
use super::communicators::{Communicators, mpi_verb};
use super::objects::{FileNames, Object, Place, plain};
use super::settings::{self, Omit};
use super::step::{Draft, Forms, Step};
use crate::evidence::call_log::{Argument, Collective, Element, Kind, Made, is_random_name};

/// One rank's steps.
#[derive(Default)]
pub struct List {
    pub steps: Vec<Step>,
    /// Whether its last call is one of HDF5's that never returned.
    pub is_stuck: bool,
}

#[derive(Default)]
pub struct Translator {
    pub forms: Forms,
    pub communicators: Communicators,
    pub left_out: BTreeSet<String>,
    /// Whether the ranks have been gone through once, so that all below is known.
    is_informed: bool,
    /// Whether a call that has failed becomes a step too, and whether one has.
    keeps_failures: bool,
    pub has_kept_failures: bool,
    files: FileNames,
    /// The files, and the objects in them, that some rank creates; and the datatype and the shape of each that has those.
    created: HashSet<Place>,
    layouts: HashMap<Place, (Element, Vec<u64>)>,
    /// The ranks that create each file.
    creators: HashSet<(u32, Place)>,
    /// The files that some rank has opened as split ones.
    split: HashSet<Place>,
    /// For a rank and a file: which of the rank's calls is its last try to open or create that.
    last_tries: HashMap<(u32, Place), usize>,
    /// The names that attributes get in the end, by the random ones that h5py gives them first.
    final_names: HashMap<Vec<u8>, Vec<u8>>,
    rank: Rank,
}

/// What is known of the rank that is being translated.
#[derive(Default)]
struct Rank {
    number: u32,
    list: List,
    /// How many calls it has made.
    calls: usize,
    objects: HashMap<u64, Object>,
    /// How many references each open object has, over all its identifiers; and whether it is a file.
    references: HashMap<(Place, bool), usize>,
    /// The files and the attributes that it has created.
    files: HashSet<Place>,
    attributes: BTreeSet<Place>,
}

fn key(object: &Object) -> (Place, bool) {
    (object.place.clone(), object.kind == Kind::File)
}

impl Translator {
    pub fn new(ranks: u32, keeps_failures: bool) -> Self {
        Self { communicators: Communicators::new(ranks), keeps_failures, ..Self::default() }
    }

    /// Starts again, with what it has learnt.
    pub fn informed(self) -> Self {
        Self { is_informed: true, left_out: BTreeSet::new(), ..self }
    }

    pub fn rank(&mut self, number: u32, calls: impl Iterator<Item = Call>) -> List {
        self.rank = Rank { number, ..Rank::default() };
        for call in calls {
            self.rank.calls += 1;
            match call {
                Call::Hdf5(call) => {
                    self.rank.list.is_stuck = call.end == End::Never;
                    self.hdf5(&call);
                }
                Call::Mpi(collective) => self.mpi(&collective),
                Call::Cut => self.omit("all that follows the point at which a rank's log was full"),
            }
        }
        std::mem::take(&mut self.rank.list)
    }

    fn omit(&mut self, words: &str) {
        self.left_out.insert(words.into());
    }

    fn add(&mut self, verb: &'static str, caller: u64, fill: impl FnOnce(&mut Draft, Omit)) {
        if self.is_informed {
            let mut draft = self.forms.draft(verb);
            fill(&mut draft, &mut |words| _ = self.left_out.insert(words.into()));
            self.rank.list.steps.push(draft.finish(caller));
        }
    }

    fn communicator(&mut self, channel: u64, size: u32) -> Option<String> {
        if self.is_informed {
            return self.communicators.name(channel, size);
        }
        self.communicators.note(channel, size, self.rank.number);
        None
    }

    fn mpi(&mut self, Collective { site, ranks, root, bytes, .. }: &Collective) {
        let Some(verb) = mpi_verb(site.function()) else { return self.omit(site.function()) };
        let communicator = self.communicator(site.channel, *ranks);
        self.add(verb, site.caller, |draft, _| {
            if *bytes > 0 && verb != "barrier" {
                let (kind, size) = if verb.ends_with("reduce") { ("i32", 4) } else { ("u8", 1) };
                draft.number("count", (bytes - 1).div_ceil(size).into());
                draft.word("type", kind);
            }
            if *root > 1 {
                draft.number("root", (root - 1).into());
            }
            communicator.into_iter().for_each(|name| draft.word("communicator", name));
        });
    }

    fn hdf5(&mut self, call: &Hdf5Call) -> Option<()> {
        let (made, family) = (&call.made, call.made.family());
        if call.end == End::Failed && (!self.keeps_failures || self.is_probe(made)) {
            self.omit(&format!("a call of {} that failed", made.function()));
            return None;
        }
        self.has_kept_failures |= call.end == End::Failed;
        if ["H5Fcreate", "H5Fopen"].contains(&family) {
            return self.file(call);
        } else if family == "H5Pset_fapl_mpio" && call.end == End::Never {
            // That is how a file's step starts.
            self.add("create_file", made.caller, |draft, _| draft.name("name", "unopened.h5"));
        }
        // What is done to an object that is left out goes with it.
        let object = self.rank.objects.get(&made.id)?.clone();
        match family {
            "H5Gcreate" | "H5Dcreate" | "H5Acreate" => return self.create(call, &object),
            "H5Gopen" | "H5Dopen" | "H5Aopen" | "H5Aopen_name" | "H5Oopen" => {
                return self.open(call, &object);
            }
            "H5Iget_file_id" | "H5Freopen" => {
                self.hold(call, Object { place: Place::root(object.place.file), kind: Kind::File });
            }
            "H5Iinc_ref" => *self.rank.references.get_mut(&key(&object))? += 1,
            "H5Fclose" | "H5Gclose" | "H5Dclose" | "H5Aclose" | "H5Oclose" | "H5Idec_ref" => {
                return self.close(made, &object);
            }
            "H5Fflush" => {
                self.add("flush", made.caller, |draft, _| draft.name("name", &object.place.file))
            }
            "H5Dset_extent" | "H5Dextend" => self.add("set_extent", made.caller, |draft, _| {
                object.name("dataset", draft);
                draft.list("shape", made.get(Argument::Shape).iter().copied().map(Some));
            }),
            "H5Dwrite" => self.transfer("write", made, &object),
            "H5Dread" => self.transfer("read", made, &object),
            "H5Awrite" => self.transfer("write_attribute", made, &object),
            "H5Aread" => self.transfer("read_attribute", made, &object),
            "H5Ldelete" | "H5Gunlink" if call.end != End::Failed => {
                return self.delete(made, &object);
            }
            "H5Arename" if is_random_name(&made.attribute) => {
                self.final_names.insert(made.attribute.clone(), made.target.clone());
                self.omit("the renaming of attributes, which get their last names at once");
            }
            _ => self.omit(made.function()),
        }
        Some(())
    }

    /// Whether a call that has failed only looked for something that wasn't there yet.
    fn is_probe(&mut self, made: &Made) -> bool {
        match made.family() {
            "H5Fopen" | "H5Fcreate" => {
                let file = (self.rank.number, Place::root(self.files.of(&made.file)));
                self.is_informed && self.last_tries.get(&file) != Some(&self.rank.calls)
            }
            family => family.contains("open"),
        }
    }

    /// Notes the identifier that a call has opened, and returns whether no other is open for its object.
    fn hold(&mut self, call: &Hdf5Call, object: Object) -> bool {
        let End::Succeeded(id, _) = call.end else {
            return !self.rank.references.contains_key(&key(&object));
        };
        let references = self.rank.references.entry(key(&object)).or_default();
        *references += 1;
        self.rank.objects.insert(id, object);
        *references == 1
    }

    fn close(&mut self, made: &Made, object: &Object) -> Option<()> {
        let references = self.rank.references.get_mut(&key(object))?;
        *references -= 1;
        if *references == 0 {
            self.rank.references.remove(&key(object));
            self.rank.objects.remove(&made.id);
            if !object.is_root_group() {
                self.add(object.verbs()[2], made.caller, |draft, _| object.name("path", draft));
            }
        }
        Some(())
    }

    fn file(&mut self, call: &Hdf5Call) -> Option<()> {
        let (made, creates) = (&call.made, call.made.family() == "H5Fcreate");
        let file = Object { place: Place::root(self.files.of(&made.file)), kind: Kind::File };
        if !self.is_informed {
            self.last_tries.insert((self.rank.number, file.place.clone()), self.rank.calls);
            self.split.extend(
                call.members.iter().any(|it| !call.is_whole(it)).then(|| file.place.clone()),
            );
        }
        let is_split = self.split.contains(&file.place);
        let creator = (self.rank.number, file.place.clone());
        let is_made_later =
            self.creators.contains(&creator) && !self.rank.files.contains(&file.place);
        if creates {
            self.created.insert(file.place.clone());
            self.creators.insert(creator);
            self.rank.files.insert(file.place.clone());
            self.forget_attributes(&file.place);
        } else if self.is_informed && (is_made_later || !self.created.contains(&file.place)) {
            self.omit(&format!("{}, which was there before, and all calls on it", file.place.file));
            return None;
        }
        let communicator =
            call.members.first().and_then(|it| self.communicator(it.channel, it.ranks));
        if !self.hold(call, file.clone()) {
            self.omit("a second opening of a file that is open");
            return None;
        }
        self.add(file.verbs()[usize::from(!creates)], made.caller, |draft, omit| {
            file.name("", draft);
            communicator.into_iter().for_each(|name| draft.word("communicator", name));
            settings::access(call, is_split, draft, omit);
        });
        Some(())
    }

    /// What a call creates or opens, from this object; `None` for an attribute whose owner isn't open.
    fn target(&mut self, Hdf5Call { made, end, .. }: &Hdf5Call, from: &Object) -> Option<Object> {
        let mut place = from.place.join(&made.path);
        let kind = match (&made.family()[..3], end) {
            ("H5A", _) if place.path.is_empty() => Kind::Group,
            ("H5A", _) if place.path == from.place.path => from.kind,
            ("H5A", _) => {
                let owner = self.rank.objects.values().find(|it| it.place == place);
                let kind = owner
                    .filter(|it| self.rank.references.contains_key(&key(it)))
                    .map(|it| it.kind);
                self.left_out.extend(
                    kind.is_none().then(|| "an attribute of an object that isn't open".into()),
                );
                kind?
            }
            ("H5D", _) => Kind::Dataset,
            ("H5O", End::Succeeded(_, kind)) => *kind,
            _ => Kind::Group,
        };
        let name = self.final_names.get(&made.attribute).unwrap_or(&made.attribute);
        place.attribute = (!name.is_empty()).then(|| plain(name, "/"));
        Some(Object { place, kind })
    }

    fn create(&mut self, call: &Hdf5Call, from: &Object) -> Option<()> {
        let object = self.target(call, from)?;
        self.created.extend(object.place.with_parents());
        // A scenario can't replace an attribute, but it can write to it again.
        if object.place.attribute.is_some() && !self.rank.attributes.insert(object.place.clone()) {
            self.omit("the replacing of an attribute, which is written again as it first was");
            return self.open(call, from);
        } else if !self.hold(call, object.clone()) {
            self.omit("the creation of an object whose name is in use");
            return None;
        }
        self.layouts.insert(
            object.place.clone(),
            (call.made.element.clone(), call.made.get(Argument::Shape).into()),
        );
        self.add(object.verbs()[0], call.made.caller, |draft, omit| {
            object.name("path", draft);
            settings::creation(&call.made, draft, omit);
        });
        Some(())
    }

    fn open(&mut self, call: &Hdf5Call, from: &Object) -> Option<()> {
        let object = self.target(call, from)?;
        if self.is_informed && !self.created.contains(&object.place) {
            self.omit("an object that is reached by a link or a new name, and all calls on it");
        } else if self.hold(call, object.clone()) && !object.is_root_group() {
            self.add(object.verbs()[1], call.made.caller, |draft, _| object.name("path", draft));
        } else if !object.is_root_group() {
            self.omit("a second opening of an object that is open");
        }
        Some(())
    }

    fn transfer(&mut self, verb: &'static str, made: &Made, object: &Object) {
        let (element, shape) = self.layouts.get(&object.place).cloned().unwrap_or_default();
        self.add(verb, made.caller, |draft, omit| {
            object.name("dataset", draft);
            match object.place.attribute {
                None => settings::transfer(made, draft, omit),
                Some(_) if shape.is_empty() => {}
                Some(_) => draft.list("shape", shape.into_iter().map(Some)),
            }
            draft.word("type", settings::element(&element, &mut |_| {}));
        });
    }

    fn delete(&mut self, made: &Made, from: &Object) -> Option<()> {
        let link = Object { place: from.place.join(&made.path), kind: Kind::Group };
        if link.place.path.is_empty() || !self.created.contains(&link.place) {
            self.omit("the deletion of a link that is left out");
            return None;
        }
        self.forget_attributes(&link.place);
        let held = self
            .rank
            .objects
            .extract_if(|_, it| it.place.is_within(&link.place))
            .map(|(_, object)| object);
        for object in held.sorted_by(|a, b| b.place.cmp(&a.place)) {
            if self.rank.references.remove(&key(&object)).is_some() {
                self.omit("all calls on an object after its deletion, before which it is closed");
                self.add(object.verbs()[2], made.caller, |draft, _| object.name("path", draft));
            }
        }
        self.add("delete_link", made.caller, |draft, _| link.name("path", draft));
        Some(())
    }

    /// Forgets those at or below a place.
    fn forget_attributes(&mut self, place: &Place) {
        let end = Place { path: format!("{}{}", place.path, char::MAX), ..place.clone() };
        self.rank
            .attributes
            .extract_if(place.clone()..end, |it| it.is_within(place))
            .for_each(drop);
    }
}
