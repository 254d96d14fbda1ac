//! One opening of a file, by the ranks of one communicator.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use itertools::Itertools;

use super::compact::CompactData;
use super::difference::Difference;
use super::overlaps::Overlaps;
use super::sequence::{Members, Sequence, State};
use super::tally::{Tally, deviants};
use crate::diagnose::groups::by_key;
use crate::evidence::call_log::{Call, Event, Name, Site};
use crate::evidence::mistake::Rule;
use crate::util::text;

pub struct Opening {
    name: String,
    /// How many ranks have yet to close it.
    open: u32,
    calls: Sequence,
    reads: Sequence,
    overlaps: Overlaps,
    compact: CompactData,
    /// For each rank that has opened it: how many links it has deleted or moved.
    deletions: HashMap<u32, u32>,
}

impl Opening {
    pub fn new(call: &Call, ranks: u32) -> Self {
        Self {
            name: call.site.name.to_string(),
            open: ranks,
            calls: Sequence::new(ranks),
            reads: Sequence::new(ranks),
            overlaps: Overlaps::default(),
            compact: CompactData::new(ranks),
            deletions: HashMap::default(),
        }
    }

    /// Takes the call by which a rank has opened the file.
    pub fn join(&mut self, time: u64, rank: u32, mut call: Call, tally: &mut Tally) {
        // Ranks may reach one file by different directories.
        let name = call
            .site
            .name
            .as_bytes()
            .iter()
            .rev()
            .take(32)
            .take_while(|byte| !b"/:".contains(byte));
        call.site.path = FixedState::default().hash_one(name.collect_vec()) as u32;
        self.deletions.insert(rank, 0);
        self.take(time, rank, Event::Called(call), tally);
    }

    /// Stops comparing the ranks, if this is one of them.
    pub fn give_up_on(&mut self, rank: u32) {
        if self.deletions.contains_key(&rank) && self.calls.state == State::Comparing {
            (self.calls.state, self.reads.state) = (State::GivenUp, State::GivenUp);
        }
    }

    pub fn take(&mut self, time: u64, rank: u32, event: Event, tally: &mut Tally) {
        let Some(deletions) = self.deletions.get_mut(&rank) else { return };
        let name = &self.name;
        match event {
            Event::Called(call) => {
                let frees_name = ["H5Ldelete", "H5Lmove", "H5Gunlink", "H5Gmove"]
                    .iter()
                    .any(|it| call.site.function().starts_with(it));
                *deletions += u32::from(frees_name);
                self.calls
                    .push(time, rank, call, &mut |members| compare_values(name, members, tally));
            }
            Event::Read(call) => self.reads.push(time, rank, call, &mut |_| {}),
            Event::Closing { .. } => {
                [&mut self.calls, &mut self.reads].into_iter().for_each(|it| it.note_closing(rank))
            }
            Event::Wrote(write)
                if self.calls.state != State::Differs && !write.site.is_unnamed() =>
            {
                let dataset = (write.site.path, *deletions);
                if self.overlaps.add(time, rank, dataset, write) {
                    self.overlaps.report(name, u64::MAX, tally);
                }
            }
            Event::Compact { site, content } => {
                tally.is_partial |= !self.compact.add(rank, site, content)
            }
            _ => {}
        }
    }

    pub fn note_failure(&mut self, rank: u32) {
        self.calls.note_failure(rank);
    }

    /// Notes that a rank has closed the file, and returns whether it is the last.
    pub fn leave(&mut self, rank: u32, tally: &mut Tally) -> bool {
        self.calls.end(rank, &mut |members| compare_values(&self.name, members, tally));
        self.reads.end(rank, &mut |_| {});
        self.open = self.open.saturating_sub(1);
        self.open == 0
    }

    /// Adds the file's mistakes, and returns the time of its first difference. All that follows that is only its echo.
    pub fn finish(mut self, tally: &mut Tally) -> Option<u64> {
        let name = &self.name;
        self.calls.finish(&mut |members| compare_values(name, members, tally));
        self.reads.finish(&mut |_| {});
        tally.is_partial |= self.calls.state == State::Overflowed;
        let difference =
            (self.calls.state == State::Differs).then(|| Difference::new(name, &self.calls));
        let time = difference.as_ref().map(Difference::time);
        self.overlaps.report(name, time.unwrap_or(u64::MAX), tally);
        if let Some(difference) = difference {
            difference.report(None, tally);
        } else if self.calls.state == State::Comparing {
            if self.reads.state == State::Differs {
                Difference::new(name, &self.reads)
                    .report(Some(Rule::IndependentMetadataRead), tally);
            }
            let ended = self.calls.members.iter().filter(|(_, member)| member.has_ended);
            self.compact.report(name, &ended.map(|(&rank, _)| rank).collect_vec(), tally);
        }
        time
    }
}

/// Compares the values in a call that all ranks have made, if it writes an attribute from one datatype.
fn compare_values(file: &str, members: &Members, tally: &mut Tally) {
    let values =
        members.iter().filter_map(|(&rank, member)| Some((rank, member.head()?.call.value)));
    if values.clone().map(|(_, value)| value).all_equal()
        || !values.clone().map(|(_, (datatype, _))| datatype).all_equal()
    {
        return;
    }
    let classes = by_key(values).into_iter().map(|(_, ranks)| ranks).collect_vec();
    let member = &members[&classes[0][0]];
    let Some(site) = member.head().map(|head| &head.call.site) else { return };
    let renamed = member.final_name().map(|own| {
        let name = site.name.to_string();
        let mut name = Name::head(name.rsplit_once('@').unwrap_or_default().0.as_bytes());
        [b"@", own.as_bytes()].into_iter().for_each(|more| name.append(more));
        name
    });
    let site = Site { name: renamed.unwrap_or(site.name), ..site.clone() };
    tally.add(
        Rule::AttributeValues,
        (classes[0][0], &site),
        &deviants(classes.iter()),
        |tally, mistake| {
            let (action, classes) = (
                tally.side(classes[0].clone(), &site).action(),
                classes.iter().map(|ranks| text::ranks(ranks)),
            );
            mistake.summary = format!(
                "in {file}, {action} writes values that differ between {}",
                text::and(classes)
            );
            mistake.file = Some(file.into());
        },
    );
}
