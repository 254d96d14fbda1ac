//! Gathers the mistakes, so that each is told once however often it is made.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::diagnose::history::Side;
use crate::evidence::call_log::{Site, UNKNOWN_CALLER};
use crate::evidence::mistake::{Mistake, Rule, Severity};
use crate::evidence::{Check, Origin};
use crate::util::text;

/// How many different mistakes are kept under one rule, and how many kinds of name are told apart.
const MAX_MISTAKES: usize = 50;
const MAX_KEYS: usize = 10_000;

/// A rule, a call, its object's name without digits, and the words for what it does.
type Key = (Rule, u16, Vec<u8>, String);

pub struct Tally<'a> {
    locate: &'a dyn Fn(u32, u64) -> Origin,
    entries: Vec<Entry>,
    /// The place of each among the entries, if it has got one. Finding a line takes time, so it is done once for a key.
    places: HashMap<Key, Option<usize>>,
    pub is_partial: bool,
}

struct Entry {
    mistake: Mistake,
    ranks: BTreeSet<u32>,
    /// For what each rank does by itself.
    own: Option<Own>,
}

struct Own {
    /// The rank whose repeats are counted.
    first: u32,
    site: Site,
    words: String,
    has_other_objects: bool,
}

impl<'a> Tally<'a> {
    pub fn new(locate: &'a dyn Fn(u32, u64) -> Origin) -> Self {
        Self { locate, entries: Vec::new(), places: HashMap::default(), is_partial: false }
    }

    /// These ranks in a call from the log of the first of them.
    pub fn side(&self, ranks: Vec<u32>, site: &Site) -> Side {
        Side {
            call: Some(site.function().into()),
            object: Some(site.name.to_string()).filter(|name| !name.is_empty()),
            origin: (self.locate)(ranks[0], site.caller),
            ranks,
            ..Side::default()
        }
    }

    /// Whether a call may be one that a library has made.
    pub fn may_be_librarys(&self, rank: u32, site: &Site) -> bool {
        site.caller == UNKNOWN_CALLER || (self.locate)(rank, site.caller).library_call.is_some()
    }

    /// Adds a mistake that `ranks` have made together, at a site from the log of `rank`.
    pub fn add(
        &mut self,
        rule: Rule,
        (rank, site): (u32, &Site),
        ranks: &[u32],
        describe: impl FnOnce(&Self, &mut Mistake),
    ) {
        if let Some(entry) = self.entry(rule, rank, site, "", describe) {
            entry.mistake.count += 1;
            entry.ranks.extend(ranks);
        }
    }

    /// Adds what a rank has done by itself. The words follow the call's.
    pub fn add_own(&mut self, rule: Rule, rank: u32, site: &Site, words: &str) {
        if let Some((count, true)) = self.own_entry(rule, rank, site, words) {
            *count += 1;
        }
    }

    /// The same where the log doesn't tell how often.
    pub fn add_once(&mut self, rule: Rule, rank: u32, site: &Site, words: &str) {
        self.own_entry(rule, rank, site, words).into_iter().for_each(|(count, _)| *count = 1);
    }

    /// The count of an entry, and whether it is this rank's.
    fn own_entry(
        &mut self,
        rule: Rule,
        rank: u32,
        site: &Site,
        words: &str,
    ) -> Option<(&mut u64, bool)> {
        let Entry { mistake, ranks, own } = self.entry(rule, rank, site, words, |_, _| {})?;
        let own = own.get_or_insert_with(|| Own {
            first: rank,
            site: site.clone(),
            words: words.into(),
            has_other_objects: false,
        });
        own.has_other_objects |= own.site.name != site.name;
        ranks.insert(rank);
        Some((&mut mistake.count, own.first == rank))
    }

    fn entry(
        &mut self,
        rule: Rule,
        rank: u32,
        site: &Site,
        words: &str,
        describe: impl FnOnce(&Self, &mut Mistake),
    ) -> Option<&mut Entry> {
        let letters = site.name.as_bytes().iter().copied().filter(|byte| !byte.is_ascii_digit());
        let key = (
            rule,
            site.call,
            letters.collect(),
            words.replace(|letter: char| letter.is_ascii_digit(), ""),
        );
        if let Some(&place) = self.places.get(&key) {
            return self.entries.get_mut(place?);
        }
        // Only errors have their room kept for them.
        if self.places.len() >= MAX_KEYS && rule.severity() == Severity::Warning {
            return None;
        }
        let Side { call, object, origin, .. } = self.side(vec![rank], site);
        let channel = (site.channel, None);
        let mut mistake = Mistake {
            call,
            object,
            channel,
            count: 0,
            ..Mistake::new(rule, String::new(), Vec::new(), origin)
        };
        let mut place =
            self.entries.iter().position(|entry| entry.mistake.is_repeated_by(&mistake));
        if place.is_none()
            && self.entries.iter().filter(|entry| entry.mistake.rule == rule).count() < MAX_MISTAKES
        {
            describe(self, &mut mistake);
            place = Some(self.entries.len());
            self.entries.push(Entry { mistake, ranks: BTreeSet::new(), own: None });
        }
        if self.places.len() < MAX_KEYS {
            self.places.insert(key, place);
        }
        self.entries.get_mut(place?)
    }

    pub fn finish(self) -> Check {
        let finish = |Entry { mut mistake, ranks, own }| {
            mistake.ranks = Vec::from_iter(ranks);
            if let Some(Own { site, words, has_other_objects, .. }) = own {
                let more = if has_other_objects { " and others" } else { "" };
                let on = mistake
                    .object
                    .as_ref()
                    .map(|name| format!(" on {name}{more}"))
                    .unwrap_or_default();
                mistake.summary = format!(
                    "on {}, {}{on}{} {words}",
                    text::ranks(&mistake.ranks),
                    site.function(),
                    mistake.origin
                );
            }
            mistake
        };
        let mut mistakes: Vec<_> = self.entries.into_iter().map(finish).collect();
        mistakes.sort_by_key(|mistake| mistake.rule);
        Check { mistakes, is_partial: self.is_partial }
    }
}

/// Of ranks that fall into these classes: those outside the majority, or with none, all.
pub fn deviants<'a>(classes: impl Iterator<Item = &'a Vec<u32>> + Clone) -> Vec<u32> {
    let all: usize = classes.clone().map(Vec::len).sum();
    let mut ranks: Vec<_> =
        classes.filter(|ranks| 2 * ranks.len() <= all).flatten().copied().collect();
    ranks.sort_unstable();
    ranks
}
