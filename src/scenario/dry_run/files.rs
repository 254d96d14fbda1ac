//! What is in each file, and which ranks have it open.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::ops::Range;

use compact_str::{CompactString, format_compact};
use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::entry::{Discard, Entry};
use super::lockstep::Checked;
use crate::scenario::location::Place;
use crate::scenario::plan::{Address, Kind, Open, Region};
use crate::scenario::problem::Problem;
use crate::util::ranks::Ranks;

/// One HDF5 file's contents and handles, at some point of the dry run.
#[derive(Default)]
pub struct File<'a> {
    /// The ranks that have it open, and how.
    pub opens: Vec<(Ranks, &'a Open)>,
    /// Whether it is a split file; `None` until it is created.
    pub is_split: Option<bool>,
    /// The ranks that have yet to take part in its creation.
    pub awaited: Ranks,
    /// The index of each path's entry. A group that is only on the way to something else has none.
    paths: HashMap<CompactString, Option<usize>>,
    entries: Vec<Entry>,
    /// The last path that was looked up, since steps in a row tend to share one.
    recent: Option<(CompactString, usize)>,
    /// How many objects each set of ranks has open, with none of the others.
    open_objects: HashMap<SmallVec<[Range<u32>; 1]>, u64>,
    /// What the next truncation has to look at: the entries that have been used since the last, and
    /// the paths that have been made without an entry.
    used: Vec<usize>,
    implied: Vec<CompactString>,
    /// What has been thrown away, each with the index of its entry.
    discarded: Vec<(usize, Discard)>,
    links: Links,
    /// Where each link that a step has made leads, and whether it is a hard one.
    pub targets: HashMap<CompactString, (Address, bool)>,
}

/// What is needed to follow deletions. It stays empty unless the plan has one.
#[derive(Default)]
struct Links {
    /// The paths of the groups and datasets that are in the file.
    paths: BTreeSet<CompactString>,
    /// By the path of a group or a dataset: the paths of its attributes.
    attributes: HashMap<CompactString, Vec<CompactString>>,
    /// By path: the ranks that have yet to take part in its last deletion.
    awaited: HashMap<CompactString, Ranks>,
    /// By entry: how many discards the file had when the entry was last deleted.
    earlier_discards: HashMap<usize, usize>,
}

impl File<'_> {
    /// The entry for `path`, which needn't exist in the file.
    pub fn entry(&mut self, path: &CompactString, kind: Kind) -> Checked<&mut Entry> {
        let index = self.index(path, kind);
        let entry = self.use_entry(index);
        let is_in_file = entry.exists() && !entry.is_deleted;
        if entry.kind != kind && (is_in_file || !entry.holders.is_empty()) {
            return Err(both(path, entry.kind, kind));
        }
        entry.kind = kind;
        Ok(entry)
    }

    fn use_entry(&mut self, index: usize) -> &mut Entry {
        let entry = &mut self.entries[index];
        self.used.extend((!std::mem::replace(&mut entry.is_used, true)).then_some(index));
        entry
    }

    /// Changes which ranks have an object open.
    pub fn set_holders(
        &mut self,
        path: &CompactString,
        kind: Kind,
        change: impl FnOnce(&mut Ranks),
    ) -> Checked<&mut Entry> {
        let holders = &mut self.entry(path, kind)?.holders;
        let old = SmallVec::from(holders.ranges());
        change(holders);
        let new = SmallVec::from(holders.ranges());
        if let Occupied(mut count) = self.open_objects.entry(old) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
        if !new.is_empty() {
            *self.open_objects.entry(new).or_default() += 1;
        }
        self.entry(path, kind)
    }

    pub fn is_anything_open(&self) -> bool {
        !self.opens.is_empty() || !self.open_objects.is_empty()
    }

    fn index(&mut self, path: &CompactString, kind: Kind) -> usize {
        if let Some((_, index)) = self.recent.as_ref().filter(|(recent, _)| recent == path) {
            return *index;
        }
        let (slot, is_implied) = match self.paths.entry(path.clone()) {
            Occupied(slot) => (slot.into_mut(), true),
            Vacant(slot) => (slot.insert(None), false),
        };
        let index = *slot.get_or_insert_with(|| {
            self.entries.push(Entry::new(if is_implied { Kind::Group } else { kind }, is_implied));
            self.entries.len() - 1
        });
        self.recent = Some((path.clone(), index));
        index
    }

    /// Makes the groups on the way to `path`.
    pub fn create_parents(&mut self, path: &str) -> Checked {
        for (end, _) in path.match_indices('/') {
            let slot = self.paths.entry(path[..end].into()).or_insert_with_key(|new| {
                self.implied.push(new.clone());
                None
            });
            if let Some(index) = *slot {
                let entry = self.use_entry(index);
                if entry.kind != Kind::Group && entry.exists() {
                    return Err(both(&path[..end], entry.kind, Kind::Group));
                }
                (entry.kind, entry.is_implied) = (Kind::Group, entry.creators.is_empty());
            }
        }
        Ok(())
    }

    /// Something that one of `ranks` has open, with those of them that do.
    pub fn open_object(&self, ranks: &Ranks) -> Option<(Kind, &str, Ranks)> {
        let mut runs = self.open_objects.keys().flatten();
        runs.find(|&run| !ranks.among(&run.clone().into()).is_empty())?;
        let is_held = |entry: &Entry| !entry.holders.among(ranks).is_empty();
        let index = self.entries.iter().position(is_held)?;
        let entry = &self.entries[index];
        Some((entry.kind, self.path_of(index), entry.holders.among(ranks)))
    }

    fn path_of(&self, index: usize) -> &str {
        self.paths.iter().find(|(_, slot)| **slot == Some(index)).map_or("", |(path, _)| path)
    }

    /// Throws away all that is in the file.
    pub fn truncate(&mut self) {
        self.links.paths.clear();
        self.targets.clear();
        for path in self.implied.drain(..) {
            if self.paths.get(&path) == Some(&None) {
                self.paths.remove(&path);
            }
        }
        self.used.sort_unstable();
        for index in self.used.drain(..) {
            let entry = &mut self.entries[index];
            let kind = entry.kind;
            self.discarded.extend(
                entry.audit.take().map(|audit| (index, Discard { audit, kind, data: None })),
            );
            self.discarded.extend(entry.clip(None).map(|lost| (index, lost)));
            (entry.creators, entry.is_implied, entry.is_used) = (Ranks::default(), false, false);
        }
    }

    /// Notes the links on the way to a group or a dataset that is about to be created, and its own.
    pub fn link(&mut self, path: &str) -> Checked {
        for end in path.match_indices('/').map(|(end, _)| end).chain([path.len()]) {
            let path = CompactString::from(&path[..end]);
            if self.links.paths.insert(path.clone()) && self.is_deleted(&path) {
                self.forget(&path)?;
            }
        }
        Ok(())
    }

    /// Notes an attribute that is about to be created. It shares the fate of its owner.
    pub fn attach(&mut self, owner: &CompactString, path: &CompactString) -> Checked {
        self.links.attributes.entry(owner.clone()).or_default().push(path.clone());
        self.entry(path, Kind::Attribute)?.is_deleted = self.is_deleted(owner);
        Ok(())
    }

    fn find(&self, path: &str) -> Option<usize> {
        *self.paths.get(path)?
    }

    pub fn is_deleted(&self, path: &str) -> bool {
        self.find(path).is_some_and(|index| self.entries[index].is_deleted)
    }

    /// Whether `ranks` have taken part in its deletion. In another branch of an `if`, they may have yet to.
    pub fn is_deleted_on(&self, path: &str, ranks: &Ranks) -> bool {
        let links = path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]);
        let mut awaited = links.filter_map(|link| self.links.awaited.get(link));
        self.is_deleted(path) && !awaited.any(|awaited| ranks.is_within(awaited))
    }

    /// Drops a deleted object with its attributes, so that another can have its name.
    fn forget(&mut self, path: &CompactString) -> Checked {
        self.targets.retain(|_, (target, is_hard)| !*is_hard || target.path != *path);
        for path in self.links.attributes.remove(path).iter().flatten().chain([path]) {
            let Some(index) = self.find(path) else { continue };
            let Entry { kind, ref holders, is_used, .. } = self.entries[index];
            if !holders.is_empty() {
                let message = format!("the deleted {kind} `{path}` is still open on {holders}");
                return Err(Problem::new(message).help("close it before its name is used again"));
            }
            self.entries[index] = Entry::new(kind, false);
            self.entries[index].is_used = is_used;
        }
        Ok(())
    }

    /// Has `ranks` delete a link, in a call that `partners` have to make. Returns the paths of all
    /// that leaves the file, or `None` if there is no such link.
    pub fn unlink(
        &mut self,
        path: &CompactString,
        ranks: &Ranks,
        partners: &Ranks,
    ) -> Checked<Option<Vec<CompactString>>> {
        let links = &mut self.links;
        if let Some(awaited) = links.awaited.get_mut(path).filter(|all| ranks.is_within(all)) {
            *awaited = awaited.without(ranks);
            if links.paths.contains(path) {
                let problem = Problem::new(format!(
                    "it is unclear here which `{path}` is deleted on {ranks}: other ranks have deleted it in an earlier step, and it has been created since"
                ));
                return Err(problem.help("delete it in one step that all ranks take"));
            }
            return Ok(Some(Vec::new()));
        }
        let Some(own) = links.paths.take(path) else { return Ok(None) };
        links.awaited.insert(own.clone(), partners.without(ranks));
        // `0` is the character after `/`.
        let below = format_compact!("{path}/")..format_compact!("{path}0");
        let objects: Vec<_> = links.paths.extract_if(below, |_| true).chain([own]).collect();
        let attributes = objects.iter().filter_map(|owner| links.attributes.get(owner)).flatten();
        let gone: Vec<_> = attributes.chain(&objects).cloned().collect();
        for path in &gone {
            let index = self.index(path, Kind::Group);
            self.links.earlier_discards.insert(index, self.discarded.len());
            self.targets.remove(path);
            let entry = self.use_entry(index);
            entry.is_deleted = true;
            entry.exempt();
        }
        Ok(Some(gone))
    }

    /// Has `ranks` delete an attribute.
    pub fn remove_attribute(&mut self, path: &CompactString, ranks: &Ranks) {
        let index = self.index(path, Kind::Attribute);
        self.links.earlier_discards.insert(index, self.discarded.len());
        self.use_entry(index).remove(ranks);
    }

    /// Whether there is an object or a link at this path.
    pub fn has(&self, path: &str) -> bool {
        let is_there =
            |index: usize| self.entries[index].exists() && !self.entries[index].is_deleted;
        self.paths.get(path).is_some_and(|slot| slot.is_none_or(is_there))
    }

    /// Throws away what the dataset has outside `extent`.
    pub fn shrink(&mut self, path: &CompactString, extent: &[u64]) {
        let index = self.index(path, Kind::Dataset);
        let lost = self.entries[index].clip(Some(extent));
        self.discarded.extend(lost.map(|lost| (index, lost)));
    }

    /// The audited steps that have created something to which no audited step has written.
    pub fn unwritten(&self) -> impl Iterator<Item = Place> {
        self.entries.iter().filter(|entry| entry.is_unwritten()).filter_map(|entry| entry.audit)
    }

    /// Refuses an audit of something that isn't there at the end, which would call a healthy file
    /// corrupt. Of the audits that only look for an object, just the `kept` ones are made.
    pub fn check_discards(&self, kept: &HashSet<Place>) -> Checked {
        let is_lost = |(index, Discard { audit, kind, data }): &&(usize, Discard)| {
            let entry = &self.entries[*index];
            let is_there = entry.exists() && entry.kind == *kind;
            match (data, &entry.form) {
                (None, _) => !is_there && kept.contains(audit),
                (Some((element, region)), Some(form)) if is_there && form.element == *element => {
                    !entry.has_data(region)
                        || (*kind == Kind::Attribute && *region != Region::all(&form.extent))
                }
                (Some(_), _) => true,
            }
        };
        // What was put in an object before its deletion is not audited.
        let mut audited = self.discarded.iter().enumerate().filter_map(|(number, discard)| {
            let earlier = self.links.earlier_discards.get(&discard.0);
            earlier.is_none_or(|&earlier| number >= earlier).then_some(discard)
        });
        let Some(&(index, Discard { audit: place, .. })) = audited.find(is_lost) else {
            return Ok(());
        };
        let message = format!(
            "what this puts in `{}` can't be read back: a later step throws it away",
            self.path_of(index)
        );
        Err(Problem::new(message)
            .at(place)
            .help("add `verify: false` to the write, or to the file's step above it"))
    }
}

fn both(path: &str, a: Kind, b: Kind) -> Problem {
    let noun =
        |kind| if kind == Kind::Attribute { "an attribute".into() } else { format!("a {kind}") };
    Problem::new(format!("`{path}` would be both {} and {}", noun(a.max(b)), noun(a.min(b))))
}
