//! One object in a file: who has made it and has it open, its form, and what has been written to it.

use smallvec::SmallVec;

use super::coverage;
use crate::scenario::location::Place;
use crate::scenario::plan::{Kind, Region, Shape, Type};
use crate::util::ranks::Ranks;

/// What an audit looks for, but a later step has thrown away: an object, or some of its data.
pub struct Discard {
    pub audit: Place,
    pub kind: Kind,
    pub data: Option<(Type, Region)>,
}

/// Something in a file that some step has named.
pub struct Entry {
    pub kind: Kind,
    pub holders: Ranks,
    pub is_used: bool,
    pub creators: Ranks,
    /// Whether it is a group that was made on the way to something else.
    pub is_implied: bool,
    /// Whether its link, or one on the way to it, has been deleted. A rank that has it open can go on
    /// using it, so its form and its data are kept until its name is used again.
    pub is_deleted: bool,
    /// The step that created it, if that is audited.
    pub audit: Option<Place>,
    pub form: Option<Form>,
    /// The ranks that have it open and haven't seen its latest form.
    behind: Vec<(Ranks, Form)>,
    writes: SmallVec<[Written; 1]>,
}

/// The type and the shape of a dataset or an attribute.
#[derive(Clone, PartialEq)]
pub struct Form {
    pub element: Type,
    pub extent: Shape,
    /// The most that each dimension can grow to; `u64::MAX` is unlimited.
    pub limits: Shape,
    pub is_filtered: bool,
    pub is_compact: bool,
}

struct Written {
    region: Region,
    /// The step, if it is audited.
    audit: Option<Place>,
    /// Whether only some members of each element are written.
    is_partial: bool,
}

impl Entry {
    pub fn new(kind: Kind, is_implied: bool) -> Self {
        let (holders, creators, audit, form, behind, writes) = Default::default();
        Self {
            kind,
            holders,
            is_used: false,
            is_deleted: false,
            creators,
            is_implied,
            audit,
            form,
            behind,
            writes,
        }
    }

    /// Whether no audited step has written to it.
    pub fn is_unwritten(&self) -> bool {
        self.writes.iter().all(|write| write.audit.is_none())
    }

    /// Exempts it, and what has been written to it, from the audits.
    pub fn exempt(&mut self) {
        self.audit = None;
        self.writes.iter_mut().for_each(|write| write.audit = None);
    }

    /// Has `ranks` take it out of the file.
    pub fn remove(&mut self, ranks: &Ranks) {
        (self.creators, self.audit) = (self.creators.without(ranks), None);
        self.writes.clear();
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

    pub fn write(&mut self, region: Region, audit: Option<Place>, is_partial: bool) {
        // Ranks take turns, so what this follows on from may be a few writes back.
        const LOOK_BACK: usize = 16;
        let mut recent = self
            .writes
            .iter_mut()
            .rev()
            .take(LOOK_BACK)
            .filter(|write| (write.audit, write.is_partial) == (audit, is_partial));
        if !region.is_empty() && !recent.any(|write| coverage::absorb(&mut write.region, &region)) {
            self.writes.push(Written { region, audit, is_partial });
        }
    }

    pub fn has_data(&self, region: &Region) -> bool {
        let writes = || {
            self.writes
                .iter()
                .filter(|write| !write.is_partial)
                .map(|write| &write.region)
                .filter(|own| own.comes_near(region))
        };
        coverage::covers(writes().next_back(), region) || coverage::covers(writes(), region)
    }

    /// Keeps what is written within `extent`, and returns the audited writes that lose something.
    pub fn clip(&mut self, extent: Option<&[u64]>) -> impl Iterator<Item = Discard> + use<> {
        let mut lost = Vec::new();
        for Written { region, audit, is_partial } in std::mem::take(&mut self.writes) {
            let kept = extent.map(|extent| coverage::clipped(&region, extent));
            if let (Some(place), Some(form)) =
                (audit.filter(|_| kept.as_ref() != Some(&region)), &self.form)
            {
                lost.push(Discard {
                    audit: place,
                    kind: self.kind,
                    data: Some((form.element.clone(), region)),
                });
            }
            kept.into_iter().for_each(|kept| self.write(kept, audit, is_partial));
        }
        lost.into_iter()
    }
}
