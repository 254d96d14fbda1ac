//! What is in each file, and which ranks have it open.

use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::ops::Range;

use compact_str::CompactString;
use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::coverage;
use super::lockstep::Checked;
use crate::scenario::place::Place;
use crate::scenario::plan::{Element, Kind, Open, Region, Shape};
use crate::scenario::problem::Problem;
use crate::util::ranks::Ranks;

#[derive(Default)]
pub struct File<'a> {
    /// The ranks that have it open, and how.
    pub opens: Vec<(Ranks, &'a Open)>,
    /// `None` until it is created.
    pub is_split: Option<bool>,
    /// The ranks that have yet to take part in its creation.
    pub awaited: Ranks,
    /// A group that is only on the way to something else has no entry.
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
    /// Each with the index of its entry.
    discarded: Vec<(usize, Discard)>,
}

/// What an audit looks for, but a later step has thrown away: an object, or some of its data.
struct Discard {
    audit: Place,
    kind: Kind,
    data: Option<(Element, Region)>,
}

pub struct Entry {
    pub kind: Kind,
    holders: Ranks,
    is_used: bool,
    pub creators: Ranks,
    /// Whether it is a group that was made on the way to something else.
    pub is_implied: bool,
    /// The step that created it, if that is audited.
    pub audit: Option<Place>,
    form: Option<Form>,
    /// The ranks that have it open and haven't seen its latest form.
    behind: Vec<(Ranks, Form)>,
    writes: SmallVec<[Written; 1]>,
}

#[derive(Clone, PartialEq)]
pub struct Form {
    pub element: Element,
    pub extent: Shape,
    /// `u64::MAX` is unlimited.
    pub limits: Shape,
    pub is_filtered: bool,
}

struct Written {
    region: Region,
    /// The step, if it is audited.
    audit: Option<Place>,
}

impl File<'_> {
    /// The entry for `path`, which needn't exist in the file.
    pub fn entry(&mut self, path: &CompactString, kind: Kind) -> Checked<&mut Entry> {
        let index = self.index(path, kind);
        let entry = self.use_entry(index);
        if entry.kind != kind && (entry.exists() || !entry.holders.is_empty()) {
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
    pub fn make_way(&mut self, path: &str) -> Checked {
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

    /// Throws away what the dataset has outside `extent`.
    pub fn shrink(&mut self, path: &CompactString, extent: &[u64]) {
        let index = self.index(path, Kind::Dataset);
        let lost = self.entries[index].clip(Some(extent));
        self.discarded.extend(lost.map(|lost| (index, lost)));
    }

    /// The audited steps that have created something to which no audited step has written.
    pub fn unwritten(&self) -> impl Iterator<Item = Place> {
        let is_unwritten = |entry: &&Entry| entry.writes.iter().all(|write| write.audit.is_none());
        self.entries.iter().filter(is_unwritten).filter_map(|entry| entry.audit)
    }

    /// An audit of something that isn't there at the end would call a healthy file corrupt. Of those
    /// that only look for an object, just the `kept` ones are made.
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
        let Some(&(index, Discard { audit: place, .. })) = self.discarded.iter().find(is_lost)
        else {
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

impl Entry {
    fn new(kind: Kind, is_implied: bool) -> Self {
        let (holders, creators, audit, form, behind, writes) = Default::default();
        Self { kind, holders, is_used: false, creators, is_implied, audit, form, behind, writes }
    }

    pub fn holders(&self) -> &Ranks {
        &self.holders
    }

    pub fn exists(&self) -> bool {
        self.is_implied || !self.creators.is_empty()
    }

    /// Each form in which some of `ranks` know it.
    pub fn forms(&self, ranks: &Ranks) -> SmallVec<[(Ranks, &Form); 1]> {
        let (mut forms, mut rest) = (SmallVec::<[(Ranks, _); 1]>::new(), ranks.clone());
        for (holders, form) in &self.behind {
            forms.push((rest.among(holders), form));
            rest = rest.without(holders);
        }
        forms.extend(self.form.as_ref().filter(|_| self.exists()).map(|form| (rest, form)));
        forms.retain(|(ranks, _)| !ranks.is_empty());
        forms
    }

    /// Lets `ranks` see its latest form.
    pub fn catch_up(&mut self, ranks: &Ranks) {
        self.behind.iter_mut().for_each(|(holders, _)| *holders = holders.without(ranks));
        self.behind.retain(|(holders, _)| !holders.is_empty());
    }

    pub fn reshape(&mut self, ranks: &Ranks, form: Form) {
        self.catch_up(ranks);
        let is_ahead = |others: Ranks, (behind, _): &(Ranks, Form)| others.without(behind);
        let others = self.behind.iter().fold(self.holders.without(ranks), is_ahead);
        let old = self.form.take().filter(|old| !others.is_empty() && *old != form);
        self.behind.extend(old.map(|old| (others, old)));
        self.form = Some(form);
    }

    pub fn write(&mut self, region: Region, audit: Option<Place>) {
        // Ranks take turns, so what this follows on from may be a few writes back.
        const LOOK_BACK: usize = 16;
        let mut recent =
            self.writes.iter_mut().rev().take(LOOK_BACK).filter(|write| write.audit == audit);
        if !region.is_empty() && !recent.any(|write| coverage::absorb(&mut write.region, &region)) {
            self.writes.push(Written { region, audit });
        }
    }

    pub fn has_data(&self, region: &Region) -> bool {
        let meets = |own: &&Region| {
            own.0.len() == region.0.len()
                && own.0.iter().zip(&region.0).all(|(a, b)| a.start < b.end() && b.start < a.end())
        };
        let writes = || self.writes.iter().map(|write| &write.region).filter(meets);
        coverage::covers(writes().next_back(), region) || coverage::covers(writes(), region)
    }

    /// Keeps what is written within `extent`, and returns the audited writes that lose something.
    fn clip(&mut self, extent: Option<&[u64]>) -> impl Iterator<Item = Discard> + use<> {
        let mut lost = Vec::new();
        for Written { region, audit } in std::mem::take(&mut self.writes) {
            let kept = extent.map(|extent| coverage::clipped(&region, extent));
            if let (Some(place), Some(form)) =
                (audit.filter(|_| kept.as_ref() != Some(&region)), &self.form)
            {
                lost.push(Discard {
                    audit: place,
                    kind: self.kind,
                    data: Some((form.element, region)),
                });
            }
            kept.into_iter().for_each(|kept| self.write(kept, audit));
        }
        lost.into_iter()
    }
}
