//! Communicators, files and windows, and the counts that match calls across ranks.

use super::library::Membership;
use crate::protocol::containers::Text;
use crate::protocol::hash::mix;
use crate::protocol::shared_state::{
    ANY, Channel, Holder, Messages, Operation, SharedState, TAG_CLASSES, doubt,
};
use crate::protocol::wrapped_calls::COLLECTIVES;
use crate::role::mpi::Kind;
use crate::state::Recorder;
use crate::sys::Word;

/// How a channel came to be, which is the same on all its members.
pub struct Origin<'a> {
    pub kind: Kind,
    /// The collective call that made it.
    pub by: Operation,
    pub member: Membership,
    pub name: &'a [u8],
    pub for_hdf5: bool,
}

impl Recorder {
    /// The id and the slot of the channel with this handle; an id of 0 if it isn't known.
    #[inline]
    pub fn look_up(&mut self, handle: Word) -> (u64, u16) {
        self.channels
            .get(handle)
            .map_or((0, 0), |&mut slot| (self.shared.channels[slot as usize].id, slot))
    }

    /// Returns the new channel's id and slot. With no room, it stays unknown.
    pub fn add_channel(&mut self, handle: Word, origin: Origin) -> Option<(u64, u16)> {
        let Origin { kind, by, member: Membership { rank, size, leader }, name, for_hdf5 } = origin;
        self.forget_channel(handle);
        let channels = self.shared.channels.iter().enumerate();
        let slot = match channels.clone().find(|(_, channel)| channel.id == 0) {
            Some((slot, _)) => slot,
            None => channels.filter(|(_, c)| c.retired != 0).min_by_key(|(_, c)| c.retired)?.0,
        };
        let id =
            [by.call.into(), by.nth.into(), leader as u64].into_iter().fold(by.channel, mix) | 1;
        let channel = &mut self.shared.channels[slot];
        *channel = Channel {
            id,
            retired: 0,
            made_by: by.call,
            for_hdf5: for_hdf5.into(),
            is_file: (kind == Kind::File).into(),
            rank,
            size,
            name: Text::EMPTY,
            entered: [0; COLLECTIVES],
            entries: 0,
            rolling: 0,
            joint_calls: 0,
            independent: 0,
        };
        channel.name.append(name);
        self.channels.insert(handle, slot as u16);
        Some((id, slot as u16))
    }

    /// A freed channel stays in the shared state for a while, since other ranks may still wait on it.
    pub fn retire(&mut self, handle: Word) {
        self.forget_channel(handle);
        if let Some(holder) = self.held.remove(handle) {
            self.shared.holders[usize::from(holder)].open -= 1;
        }
    }

    /// Counts a new handle as held by the call from this place, if there is room.
    pub fn hold(&mut self, handle: Word, call: u16, caller: u64) -> Option<()> {
        self.retire(handle);
        let holders = &mut self.shared.holders;
        let same = holders.iter().position(|it| (it.call, it.caller) == (call, caller));
        let at = same.or_else(|| holders.iter().position(|it| it.open == 0))?;
        let open = holders[at].open + 1;
        self.held.insert(handle, at as u8).then(|| holders[at] = Holder { call, caller, open })
    }

    pub fn forget_channel(&mut self, handle: Word) {
        if let Some(slot) = self.channels.remove(handle) {
            self.shared.channels[slot as usize].retired = self.shared.counters.completed_calls + 1;
        }
    }

    /// Changes the counts for an operation's channel, peer and tag.
    #[inline(always)]
    pub fn count(&mut self, operation: Operation, change: impl FnOnce(&mut Messages)) {
        let class = if operation.tag == ANY { ANY } else { operation.tag.rem_euclid(TAG_CLASSES) };
        self.messages(operation.channel, operation.slot, operation.peer, class).map(change);
    }

    fn messages(
        &mut self,
        channel: u64,
        slot: u16,
        peer: i32,
        class: i32,
    ) -> Option<&mut Messages> {
        const PROBES: usize = 32;
        self.channel(channel, slot)?;
        let SharedState { messages: table, channels, counters, .. } = &mut *self.shared;
        let (home, length) =
            ((mix(mix(channel, peer as u64), class as u64) >> 32) as usize, table.len());
        let probes = || (home..home + PROBES).map(|at| at % length);
        let is_it = |&at: &usize| {
            (table[at].channel, table[at].peer, table[at].class) == (channel, peer, class)
        };
        if let Some(at) = probes().find(is_it) {
            return Some(&mut table[at]);
        }
        let is_free = |&at: &usize| {
            table[at].channel == 0 || channels[table[at].slot as usize].id != table[at].channel
        };
        let Some(at) = probes().find(is_free) else {
            counters.doubts |= doubt::UNCOUNTED_MESSAGES;
            return None;
        };
        table[at] = Messages { channel, slot: slot.into(), peer, class, ..Messages::default() };
        Some(&mut table[at])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Adds the communicator that the `nth` call has made, as its rank `rank` sees it.
    fn add(
        recorder: &mut Recorder,
        handle: Word,
        nth: u32,
        [rank, leader]: [i32; 2],
    ) -> Option<(u64, u16)> {
        let (by, member) =
            (Operation { nth, ..Operation::default() }, Membership { rank, size: 2, leader });
        recorder.add_channel(
            handle,
            Origin { kind: Kind::Communicator, by, member, name: b"", for_hdf5: false },
        )
    }

    #[test]
    fn members_agree_on_an_id_and_the_halves_of_a_split_do_not() {
        let id = |handle, nth, place| add(&mut Recorder::alone(), handle, nth, place).unwrap().0;
        assert_eq!(id(10, 1, [0, 0]), id(77, 1, [1, 0]));
        assert_ne!(id(10, 1, [0, 0]), id(10, 1, [0, 2]));
        assert_ne!(id(10, 1, [0, 0]), id(10, 2, [0, 0]));
    }

    #[test]
    fn only_a_freed_channel_gives_up_its_slot() {
        let mut recorder = Recorder::alone();
        let all: Vec<_> = (1..).map_while(|n| add(&mut recorder, n as Word, n, [0, 0])).collect();
        assert_eq!(all.len(), recorder.shared.channels.len());
        let (id, slot) = all[6];
        recorder.retire(7);
        assert!(recorder.channel(id, slot).is_some() && recorder.look_up(7) == (0, 0));
        assert_eq!(add(&mut recorder, 7, 9000, [0, 0]).unwrap().1, slot);
        assert!(recorder.channel(id, slot).is_none());
    }

    #[test]
    fn a_wildcard_receipt_is_counted_for_its_sender_only_if_the_status_tells_it() {
        let mut recorder = Recorder::alone();
        let (channel, slot) = add(&mut recorder, 1, 1, [0, 0]).unwrap();
        let receive = Operation { channel, slot, peer: ANY, tag: ANY, ..Operation::default() };
        for status in [Some((1, TAG_CLASSES + 5)), None, Some((1, 5))] {
            recorder.begin_receive(receive);
            recorder.end_receive(receive, true, status);
        }
        let mut counts = |peer, class| {
            recorder.messages(channel, slot, peer, class).map(|m| (m.received, m.posted))
        };
        assert_eq!([counts(1, 5), counts(ANY, ANY)], [Some((2, 0)), Some((1, 0))]);
    }

    #[test]
    fn traffic_that_finds_no_room_raises_a_doubt() {
        let mut recorder = Recorder::alone();
        let (channel, slot) = add(&mut recorder, 1, 1, [0, 0]).unwrap();
        let mut send_to = |peers| {
            (0..peers).for_each(|peer| {
                recorder.begin_send(Operation { channel, slot, peer, ..Operation::default() })
            });
            recorder.shared.counters.doubts
        };
        assert_eq!([send_to(1000), send_to(9000)], [0, doubt::UNCOUNTED_MESSAGES]);
    }
}
