//! Lines up the calls that the ranks of one file make, as far as the first difference.
//!
//! While the ranks' next calls are equal, they are dropped. Otherwise the calls that follow tell whether that matters.

use std::collections::{BTreeMap, VecDeque};
use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use itertools::Itertools;

use crate::evidence::call_log::{Call, Name, Site, is_random_name};

/// How many calls are held for all ranks, and how many of each rank's are looked at where they differ.
const MAX_CALLS: usize = 1 << 18;
const LOOKAHEAD: usize = 256;
const MAX_ALIASES: usize = 256;

pub struct Entry {
    pub time: u64,
    pub call: Call,
    /// The same for calls that are equal.
    pub digest: u64,
    has_failed: bool,
}

/// One rank's calls.
#[derive(Default)]
pub struct Member {
    /// Those that have yet to be matched.
    pub queue: VecDeque<Entry>,
    /// How many it has made, other than those that it may make alone.
    pub made: u64,
    /// Whether it will make no more.
    pub has_ended: bool,
    is_closing: bool,
    /// Whether a call has found no room in the queue.
    has_overflowed: bool,
    last_high_level_hash: u32,
    /// The digest of the last call that has been matched; and of one that was matched and failed, so that it may be made again.
    last_digest: u64,
    may_retry: Option<u64>,
}

#[derive(PartialEq)]
pub enum State {
    Comparing,
    /// The queues start at the first difference.
    Differs,
    GivenUp,
    /// The ranks were too far apart to be compared.
    Overflowed,
}

pub type Members = BTreeMap<u32, Member>;

/// Is told of each call that all ranks have made, while that is first in their queues.
pub type OnMatch<'a> = &'a mut dyn FnMut(&Members);

pub struct Sequence {
    size: usize,
    pub members: Members,
    pub state: State,
    /// How many calls each member must have for the next step, and how many members have that or have ended.
    needed: usize,
    ready: usize,
    /// New names for objects that have others too.
    aliases: Vec<Name>,
    /// Of the last matched call that all ranks made for the same high-level call, or for none.
    shared_high_level_hash: u32,
}

impl Member {
    pub fn head(&self) -> Option<&Entry> {
        self.queue.front()
    }

    /// Whether a call that is equal to this one comes after its first.
    pub fn makes_later(&self, entry: &Entry) -> bool {
        self.queue.iter().take(LOOKAHEAD).skip(1).any(|later| later.digest == entry.digest)
    }

    /// The name that the attribute of its first call is about to get. h5py writes one under a random name first.
    pub fn final_name(&self) -> Option<&Name> {
        let path = self.head()?.call.site.path;
        let mut calls = self.queue.iter().take(8).map(|entry| &entry.call);
        calls
            .find(|call| call.site.path == path && call.site.family() == "H5Arename")
            .map(|call| &call.target)
    }

    /// Whether its first call is on an attribute that has a random name, and it was stopped before it could rename that.
    fn may_rename(&self) -> bool {
        !self.has_ended
            && self.head().is_some_and(|head| is_random_name(head.call.site.last_part()))
    }

    /// Whether its first call is a transfer, and its last too.
    pub fn is_stuck_in_transfer(&self) -> bool {
        let is_transfer = |head: &Entry| ["H5Dwrite", "H5Dread"].contains(&head.call.site.family());
        !self.has_ended && self.queue.len() == 1 && self.head().is_some_and(is_transfer)
    }

    /// Whether it may make its first call alone.
    fn starts_with_option(&self) -> bool {
        self.head().is_some_and(|it| {
            it.call.is_optional || it.has_failed || self.may_retry == Some(it.digest)
        })
    }

    fn is_ready(&self, needed: usize) -> bool {
        self.queue.len() >= needed || self.has_ended || self.has_overflowed
    }

    fn pop(&mut self) {
        if let Some(entry) = self.queue.pop_front() {
            (self.last_high_level_hash, self.last_digest) =
                (entry.call.high_level_hash, entry.digest);
            self.may_retry = entry.has_failed.then_some(entry.digest).or(self.may_retry);
        }
    }
}

impl Sequence {
    pub fn new(size: u32) -> Self {
        Self {
            size: size as usize,
            members: Members::new(),
            state: State::Comparing,
            needed: 1,
            ready: 0,
            aliases: Vec::new(),
            shared_high_level_hash: 0,
        }
    }

    /// Changes a member, and then matches all that can be.
    fn change(&mut self, rank: u32, on_match: OnMatch, change: impl FnOnce(&mut Member)) {
        let member = self.members.entry(rank).or_default();
        let was_ready = member.is_ready(self.needed);
        change(member);
        self.ready += usize::from(!was_ready && member.is_ready(self.needed));
        while self.state == State::Comparing
            && self.ready == self.size
            && self.step(false, on_match)
        {
            self.ready =
                self.members.values().filter(|member| member.is_ready(self.needed)).count();
        }
    }

    pub fn push(&mut self, time: u64, rank: u32, call: Call, on_match: OnMatch) {
        let room =
            if self.state == State::Comparing { (MAX_CALLS / self.size.max(1)).max(16) } else { 0 };
        self.change(rank, on_match, |member| {
            member.made += u64::from(!call.is_optional);
            member.is_closing = false;
            member.has_overflowed |= member.queue.len() >= room;
            if !member.has_overflowed {
                let digest = FixedState::default().hash_one((
                    call.site.family(),
                    call.site.path,
                    &call.arguments,
                ));
                member.queue.push_back(Entry { time, call, digest, has_failed: false });
            }
        });
    }

    pub fn end(&mut self, rank: u32, on_match: OnMatch) {
        self.change(rank, on_match, |member| member.has_ended = true);
    }

    /// Notes that a rank has begun what may be its last close.
    pub fn note_closing(&mut self, rank: u32) {
        self.members.entry(rank).or_default().is_closing = true;
    }

    /// Notes that a rank's last call has failed. It has changed nothing, so the others needn't make it.
    pub fn note_failure(&mut self, rank: u32) {
        let Some(member) = self.members.get_mut(&rank).filter(|it| !it.has_overflowed) else {
            return;
        };
        match member.queue.back_mut() {
            Some(last) => last.has_failed = true,
            None => member.may_retry = Some(member.last_digest),
        }
    }

    /// Matches what is left, among the ranks that have got far enough.
    pub fn finish(&mut self, on_match: OnMatch) {
        self.members.values_mut().for_each(|member| member.has_ended |= member.is_closing);
        while self.state == State::Comparing && self.step(true, on_match) {}
    }

    /// The members whose next call is known, or that have none.
    pub fn known(&self) -> impl Iterator<Item = (u32, &Member)> + Clone {
        let members = self.members.iter().map(|(&rank, member)| (rank, member));
        members.filter(|(_, member)| member.has_ended || !member.queue.is_empty())
    }

    /// Returns whether anything has changed.
    fn step(&mut self, is_last: bool, on_match: OnMatch) -> bool {
        if self.members.values().any(|member| member.has_overflowed && member.queue.is_empty()) {
            self.state = State::Overflowed;
            return false;
        }
        let members = self.known().map(|(_, member)| member);
        let Some(first) = members.clone().find(|member| member.head().is_some()) else {
            return false;
        };
        let has_looked_ahead = is_last || self.needed > 1;
        let is_match =
            members.clone().map(|member| member.head().map(|head| head.digest)).all_equal()
                || (has_looked_ahead
                    && members.clone().all(|member| self.are_alike(first, member)));
        drop(members);
        if is_match {
            on_match(&self.members);
            self.note_alias();
            let heads = self.members.values().filter_map(Member::head);
            let shared = heads.map(|head| head.call.high_level_hash).all_equal_value();
            self.shared_high_level_hash = shared.unwrap_or(self.shared_high_level_hash);
            self.members.values_mut().for_each(Member::pop);
        } else if !has_looked_ahead {
            self.needed = LOOKAHEAD;
            return true;
        } else if let lone @ [_, ..] = &self.harmless()[..] {
            for rank in lone {
                let member = self.members.entry(*rank).or_default();
                member.pop();
                member.may_retry.take_if(|digest| *digest == member.last_digest);
            }
        } else {
            self.state = if self.is_hdf5s_own() { State::GivenUp } else { State::Differs };
        }
        self.needed = 1;
        true
    }

    /// Whether two first calls are equal, but for names that may stand for one object.
    fn are_alike(&self, one: &Member, other: &Member) -> bool {
        let Some((a, b)) = one.head().zip(other.head()) else { return false };
        let (first, second) = (&a.call.site, &b.call.site);
        let may_be_alias = |site: &Site| {
            let is_below = |alias: &Name| {
                let rest = site.name.as_bytes().strip_prefix(alias.as_bytes());
                rest.is_some_and(|rest| matches!(rest, [] | [b'/' | b'@', ..]))
            };
            site.is_unnamed()
                || self.aliases.len() == MAX_ALIASES
                || self.aliases.iter().any(is_below)
        };
        // A link can stand for an object, but not for the name that a call gives.
        let are_new_names_equal =
            !first.family().contains("create") || first.last_part() == second.last_part();
        let is_temporary = || match one.final_name().zip(other.final_name()) {
            Some((own, theirs)) => own == theirs,
            None => [one, other].iter().all(|it| it.final_name().is_some() || it.may_rename()),
        };
        a.digest == b.digest
            || ((a.call.site.family(), &a.call.arguments)
                == (b.call.site.family(), &b.call.arguments)
                && ((are_new_names_equal && (may_be_alias(first) || may_be_alias(second)))
                    || is_temporary()))
    }

    fn note_alias(&mut self) {
        const LINKING: [&str; 8] = [
            "H5Lcreate_hard",
            "H5Lcreate_soft",
            "H5Lcopy",
            "H5Lmove",
            "H5Olink",
            "H5Glink",
            "H5Gmove",
            "H5Fmount",
        ];
        let site = self.members.values().find_map(Member::head).map(|head| &head.call.site);
        let room = self.aliases.len() < MAX_ALIASES;
        self.aliases.extend(
            site.filter(|site| room && LINKING.contains(&site.family())).map(|site| site.name),
        );
    }

    /// The ranks whose first call is one that they may make alone, and do.
    fn harmless(&self) -> Vec<u32> {
        let heads = self.known().map(|(_, member)| member.head());
        let places =
            heads.clone().map(|head| head.map(|it| (it.call.site.family(), it.call.site.path)));
        // Such a call is still wrong if all make it at this point, each in its own way.
        let is_joint =
            { places }.all_equal() && !heads.clone().flatten().all(|head| head.has_failed);
        let kinds = heads.flatten().unique_by(|head| head.digest).take(2).collect_vec();
        let required =
            self.members.values().find(|it| it.head().is_some() && !it.starts_with_option());
        let is_lone = |member: &Member, head: &Entry| match is_joint {
            true => {
                let options = member.queue.iter().take(LOOKAHEAD).filter(|it| it.call.is_optional);
                kinds.iter().any(|other| other.digest != head.digest && member.makes_later(other))
                    || options.count() == LOOKAHEAD
            }
            false => required.is_none_or(|required| !self.are_alike(required, member)),
        };
        let is_harmless = |(_, member): &(u32, &Member)| {
            member.starts_with_option() && member.head().is_some_and(|head| is_lone(member, head))
        };
        self.known().filter(is_harmless).map(|(rank, _)| rank).collect()
    }

    /// Whether the ranks differ inside one call of HDF5's high-level library, which all have given the same arguments.
    fn is_hdf5s_own(&self) -> bool {
        let next = |member: &Member| member.head().map_or(0, |head| head.call.high_level_hash);
        let is_shared =
            |hash| self.known().all(|(_, it)| next(it) == hash || it.last_high_level_hash == hash);
        let mut hashes = self.members.values().map(next).filter(|&hash| hash != 0).unique().take(2);
        // Some ranks have made that call again, and by chance have agreed with the others' next one so far.
        let mut last = self.known().map(|(_, member)| member.last_high_level_hash);
        let is_retried = self.shared_high_level_hash != 0
            && !last.clone().all_equal()
            && last.contains(&self.shared_high_level_hash);
        is_retried || hashes.any(is_shared)
    }
}
