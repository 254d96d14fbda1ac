//! Turns each rank's calls into steps.
//!
//! What a rank opens, another may have created. So all ranks are gone through twice: the first time only to find out what
//! there is.

mod files;
mod handles;
mod inputs;
mod links;
mod messages;
mod objects;
mod transfers;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::calls::{Call, End, Hdf5Call};
use super::communicators::{Communicators, mpi_verb};
use super::datatypes::Datatypes;
use super::places::{FileNames, Object, Place};
use super::selections::Lists;
use super::settings::Omit;
use super::step::{Draft, Forms, Step};
use crate::evidence::call_log::{Argument, Collective, Datatype, Kind};
use crate::scenario::plan::Type;
pub use handles::CLOSING_CALLS;
use handles::Handles;
use inputs::Inputs;
use messages::Ordering;

/// One rank's steps.
#[derive(Default)]
pub struct List {
    pub steps: Vec<Step>,
    /// Whether its last call is one of HDF5's that never returned.
    pub is_stuck: bool,
}

/// What becomes of a call that has failed.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Failures {
    #[default]
    LeftOut,
    Kept,
    /// Its rank is taken to be stuck in it, where the failure is the library's doing and the rest is a reaction to that.
    EndTheRank,
}

#[derive(Default)]
pub struct Translator {
    pub forms: Forms,
    pub communicators: Communicators,
    pub datatypes: Datatypes,
    pub left_out: BTreeSet<String>,
    ranks: u32,
    /// Whether the ranks have been gone through once, so that all below is known.
    is_informed: bool,
    failures: Failures,
    /// Whether some step stands for a call that has failed.
    pub has_kept_failures: bool,
    files: FileNames,
    /// What is in the files at some time: the kind of each object, and what each dataset and attribute holds.
    kinds: HashMap<Place, Kind>,
    contents: HashMap<Place, Rc<Content>>,
    lists: HashMap<Place, Lists>,
    /// Where each link leads.
    links: HashMap<Place, Place>,
    /// The files that some rank has opened as split ones.
    split: HashSet<Place>,
    /// For a rank and a file: which of the rank's calls is its last try to open or create that.
    last_tries: HashMap<(u32, Place), usize>,
    /// For a rank and one of its calls that creates an object without a name: the name that this gets later.
    later_names: HashMap<(u32, usize), Place>,
    inputs: Inputs,
    ordering: Ordering,
    rank: Rank,
}

/// The type and the shape of a dataset or an attribute, as it was created.
struct Content {
    datatype: Datatype,
    element: Type,
    shape: Vec<u64>,
}

/// What is known of the rank that is being translated.
#[derive(Default)]
struct Rank {
    number: u32,
    list: List,
    /// How many calls it has made.
    calls: usize,
    handles: Handles,
    /// The identifiers that those have returned.
    returned: HashSet<u64>,
    /// A scenario's objects keep their first names. So this has the place that each name stands for, once a link has been moved
    /// to or from it.
    moved: HashMap<Place, Place>,
    moves: usize,
    /// The objects without a name that it has open, each with the call that has created it.
    anonymous: HashMap<u64, usize>,
    /// The links that it has made, or with `None` deleted.
    links: BTreeMap<Place, Option<Place>>,
    /// The hard ones, by their targets.
    hard_links: HashMap<Place, Vec<Place>>,
    /// The files that it has open together with all other ranks.
    shared_files: HashSet<Place>,
}

impl Translator {
    pub fn new(ranks: u32, failures: Failures) -> Self {
        Self { communicators: Communicators::new(ranks), ranks, failures, ..Self::default() }
    }

    /// Starts again, with what it has learnt.
    pub fn informed(mut self) -> Self {
        (self.is_informed, self.left_out) = (true, BTreeSet::new());
        self.settle_inputs();
        self.ordering.settle();
        self
    }

    pub fn rank(&mut self, number: u32, calls: impl Iterator<Item = Call>) -> List {
        self.rank = Rank { number, ..Rank::default() };
        self.ordering.begin_rank();
        self.inputs.begin_rank();
        self.create_inputs();
        for call in calls {
            self.rank.calls += 1;
            match call {
                Call::Hdf5(call) => {
                    self.rank.list.is_stuck = call.end == End::Never;
                    self.ordering.note_hdf5_call();
                    self.hdf5(&call);
                    if self.failures == Failures::EndTheRank
                        && call.end == End::Failed
                        && !self.is_probe(&call.made)
                    {
                        self.omit("what a rank did after a call had failed on it");
                        self.rank.list.is_stuck = true;
                        break;
                    }
                }
                Call::Mpi(collective) => self.mpi(&collective),
                Call::Sent(messages) => self.messages(&messages, true),
                Call::Received(messages) => self.messages(&messages, false),
                Call::TooLarge => self.omit("a call whose arguments are too large for the log"),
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

    fn datatype(&mut self, datatype: &Datatype) -> Type {
        self.datatypes.of(datatype, &mut |words| _ = self.left_out.insert(words.into()))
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
        if *ranks == self.ranks && (verb == "barrier" || verb.starts_with("all")) {
            self.ordering.note_barrier();
        }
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
        if call.end == End::Failed && (self.failures == Failures::LeftOut || self.is_probe(made)) {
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
        if let End::Succeeded(id, _) = call.end {
            self.rank.returned.insert(id);
        }
        let only_holds = CLOSING_CALLS.contains(&family)
            || family.starts_with("H5P")
            || family.starts_with("H5I");
        if made.id != 0
            && !only_holds
            && self.rank.handles.get(made.id).is_none()
            && !self.rank.returned.contains(&made.id)
        {
            self.omit(&format!(
                "{} on an object that the recorder didn't see opened",
                made.function()
            ));
        }
        // What is done to an object that is left out goes with it.
        let object = self.rank.handles.get(made.id)?.clone();
        match family {
            "H5Gcreate" | "H5Dcreate" | "H5Acreate" => return self.create(call, &object),
            "H5Gcreate_anon" | "H5Dcreate_anon" => return self.create_anonymous(call, &object),
            "H5Gopen" | "H5Dopen" | "H5Topen" | "H5Oopen" | "H5Aopen" | "H5Aopen_name"
            | "H5Aopen_idx" | "H5Aopen_by_idx" => {
                return self.open(call, &object);
            }
            "H5Iget_file_id" | "H5Freopen" => {
                self.rank
                    .handles
                    .hold(call.end, Object::new(Place::root(object.place.file), Kind::File));
            }
            "H5Iinc_ref" => self.rank.handles.add_reference(made.id),
            family if CLOSING_CALLS.contains(&family) => self.close(made.id, made.caller),
            "H5Fflush" => {
                self.add("flush", made.caller, |draft, _| draft.name("name", &object.place.file))
            }
            "H5Dset_extent" | "H5Dextend" => self.add("set_extent", made.caller, |draft, _| {
                object.name("dataset", draft);
                draft.list("shape", made.get(Argument::Shape).iter().copied().map(Some));
            }),
            "H5Dwrite" | "H5Dread" | "H5Awrite" | "H5Aread" => self.transfer(made, &object),
            "H5Tcommit" => return self.commit(call, &object),
            "H5Adelete" | "H5Arename" => return self.change_attribute(call, &object),
            "H5DSset_scale" | "H5DSattach_scale" | "H5DSdetach_scale" => {
                return self.scale(made, &object);
            }
            "H5Olink" if self.name_anonymous(made, &object) => {}
            "H5Lcreate_soft" | "H5Lcreate_hard" | "H5Lcreate_external" | "H5Olink" => {
                return self.link(made, &object);
            }
            "H5Lmove" | "H5Gmove" if call.end != End::Failed => {
                return self.move_link(made, &object);
            }
            "H5Ldelete" | "H5Gunlink" if call.end != End::Failed => {
                return self.delete(&made.path, made.caller, &object);
            }
            _ => self.omit(made.function()),
        }
        Some(())
    }
}
