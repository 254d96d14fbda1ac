//! A rank's unmatched messages and receives, indexed so that a match costs no search through them.

use std::collections::{BTreeMap, BTreeSet};

use smallvec::SmallVec;

use super::ActivityId;
use crate::trace::channels::Channel;

pub struct Message {
    pub channel: Channel,
    pub from: u32,
    pub tag: u32,
    pub bytes: u64,
    pub activity_id: ActivityId,
    pub line: u64,
}

pub struct Receive {
    pub envelope: Envelope,
    /// The bytes that it has room for; `None` for a probe.
    pub room: Option<u64>,
    pub activity_id: ActivityId,
    pub line: u64,
}

/// The messages that a receive takes; `None` is a wildcard.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Envelope {
    pub channel: Channel,
    pub from: Option<u32>,
    pub tag: Option<u32>,
}

/// Whether a receive names its source, and its tag.
type Shape = (bool, bool);

impl Message {
    /// The envelope of this shape that takes it.
    fn envelope(&self, (has_source, has_tag): Shape) -> Envelope {
        let (from, tag) = (has_source.then_some(self.from), has_tag.then_some(self.tag));
        Envelope { channel: self.channel, from, tag }
    }
}

/// One rank's unmatched messages and receives. Their ids rise, so the least is the oldest.
#[derive(Default)]
pub struct Inbox {
    /// The shapes that the rank's receives have had so far. Most programs use only one.
    shapes: SmallVec<[Shape; 4]>,
    posted: BTreeMap<(Envelope, ActivityId), Receive>,
    unexpected: BTreeMap<ActivityId, Message>,
    /// Each unexpected message, once for each shape.
    envelopes: BTreeSet<(Envelope, ActivityId)>,
}

impl Inbox {
    pub fn unexpected(&self) -> impl Iterator<Item = &Message> {
        self.unexpected.values()
    }

    pub fn add_message(&mut self, message: Message) {
        self.envelopes
            .extend(self.shapes.iter().map(|&it| (message.envelope(it), message.activity_id)));
        self.unexpected.insert(message.activity_id, message);
    }

    pub fn add_receive(&mut self, receive: Receive) {
        self.allow_for(receive.envelope);
        self.posted.insert((receive.envelope, receive.activity_id), receive);
    }

    /// Removes the oldest message that a receive with this envelope takes.
    pub fn take_message(&mut self, envelope: Envelope) -> Option<Message> {
        self.allow_for(envelope);
        let (_, activity_id) =
            self.envelopes.range((envelope, 0)..=(envelope, ActivityId::MAX)).next()?;
        let message = self.unexpected.remove(activity_id)?;
        for &shape in &self.shapes {
            self.envelopes.remove(&(message.envelope(shape), message.activity_id));
        }
        Some(message)
    }

    /// Removes the oldest receive that takes this message.
    pub fn take_receive(&mut self, message: &Message) -> Option<Receive> {
        let oldest =
            |envelope| self.posted.range((envelope, 0)..=(envelope, ActivityId::MAX)).next();
        let takers = self.shapes.iter().filter_map(|&shape| oldest(message.envelope(shape)));
        let key = takers.map(|(&key, _)| key).min_by_key(|&(_, activity_id)| activity_id)?;
        self.posted.remove(&key)
    }

    fn allow_for(&mut self, envelope: Envelope) {
        let shape = (envelope.from.is_some(), envelope.tag.is_some());
        if !self.shapes.contains(&shape) {
            self.shapes.push(shape);
            self.envelopes
                .extend(self.unexpected.values().map(|it| (it.envelope(shape), it.activity_id)));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::{collection, option};

    use super::*;

    proptest! {
        #![proptest_config(crate::util::testing::seeded())]

        #[test]
        fn it_matches_as_a_search_from_the_oldest_does(
            calls in collection::vec((any::<bool>(), 0..2u32, option::of(0..2u32), option::of(0..3u32)), 0..60),
        ) {
            let (mut inbox, mut waiting) = (Inbox::default(), Vec::<(bool, Envelope, ActivityId)>::new());
            for (activity_id, (is_send, channel, from, tag)) in (0..).zip(calls) {
                let message = Message { channel, from: from.unwrap_or(0), tag: tag.unwrap_or(0), bytes: 0, activity_id, line: 0 };
                let envelope = if is_send { message.envelope((true, true)) } else { Envelope { channel, from, tag } };
                let fit = |a: Option<u32>, b: Option<u32>| a.zip(b).is_none_or(|(a, b)| a == b);
                let expected = waiting.iter().position(|&(is_sent, other, _)| {
                    is_sent != is_send && other.channel == channel && fit(other.from, envelope.from) && fit(other.tag, envelope.tag)
                });
                let found = match is_send {
                    true => inbox.take_receive(&message).map(|receive| receive.activity_id),
                    false => inbox.take_message(envelope).map(|message| message.activity_id),
                };
                prop_assert_eq!(found, expected.map(|at| waiting.remove(at).2));
                match (found, is_send) {
                    (Some(_), _) => continue,
                    (None, true) => inbox.add_message(message),
                    (None, false) => inbox.add_receive(Receive { envelope, room: None, activity_id, line: 0 }),
                }
                waiting.push((is_send, envelope, activity_id));
            }
        }
    }
}
