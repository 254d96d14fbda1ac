//! Sends and receives, which match in the order in which they were made.

use super::inbox::{Envelope, Message, Receive};
use super::{Activity, Defect, Matcher, Truncation};
use crate::trace::channels::Handle;
use crate::trace::op::{Id, Mode, Op};

/// A peer, a tag and a size.
type Side<P, S> = (P, P, S);

impl Matcher<'_> {
    pub(super) fn transfer(&mut self, rank: u32, op: &Op) -> Result<(), String> {
        match *op {
            Op::Send { mode, to, tag, bytes, comm, request } => {
                self.send(rank, mode, (to, tag, bytes), comm, request)
            }
            Op::Recv { from, tag, bytes, comm, request } => {
                self.receive(rank, (from, tag, Some(bytes)), comm, request)
            }
            Op::Probe { from, tag, comm } => self.receive(rank, (from, tag, None), comm, None),
            Op::Sendrecv { to, tag, bytes, from, rtag, rbytes, comm } => {
                self.send(rank, Mode::Standard, (to, tag, bytes), comm, None)?;
                self.receive(rank, (from, rtag, Some(rbytes)), comm, None)
            }
            _ => Ok(()),
        }
    }

    fn send(
        &mut self,
        from: u32,
        mode: Mode,
        (to, tag, bytes): Side<u32, u64>,
        comm: Id,
        request: Option<Id>,
    ) -> Result<(), String> {
        let channel = self.channel(from, Handle::Comm(comm));
        let to = self.trace.channels.peer(channel, to)?;
        let buffer = (mode == Mode::Standard).then_some(bytes);
        let activity_id = self.open(from, Activity::Send { to, buffer }, request);
        if mode == Mode::Buffered {
            self.complete(from, activity_id);
        }
        let message = Message { channel, from, tag, bytes, activity_id, line: self.line(from) };
        while let Some(receive) = self.player(to).inbox.take_receive(&message) {
            if self.deliver(&message, to, &receive) {
                return Ok(());
            }
        }
        self.player(to).inbox.add_message(message);
        Ok(())
    }

    fn receive(
        &mut self,
        rank: u32,
        (from, tag, room): Side<Option<u32>, Option<u64>>,
        comm: Id,
        request: Option<Id>,
    ) -> Result<(), String> {
        let channel = self.channel(rank, Handle::Comm(comm));
        let from = from.map(|from| self.trace.channels.peer(channel, from)).transpose()?;
        self.has_wildcards |= from.is_none();
        let activity_id = self.open(rank, Activity::Receive { channel, from }, request);
        let envelope = Envelope { channel, from, tag };
        let receive = Receive { envelope, room, activity_id, line: self.line(rank) };
        match self.player(rank).inbox.take_message(envelope) {
            None => self.player(rank).inbox.add_receive(receive),
            Some(message) if !self.deliver(&message, rank, &receive) => {
                self.player(rank).inbox.add_message(message)
            }
            Some(_) => {}
        }
        Ok(())
    }

    /// Returns whether the message has been taken.
    fn deliver(&mut self, message: &Message, to: u32, receive: &Receive) -> bool {
        self.complete(to, receive.activity_id);
        let Some(room) = receive.room else { return false };
        self.complete(message.from, message.activity_id);
        if message.bytes > room {
            let (sender, receiver) =
                (self.spot(message.from, message.line), self.spot(to, receive.line));
            self.verdict.defect = Some(Defect::Truncation(Truncation {
                sender,
                sent: message.bytes,
                receiver,
                room,
            }));
            self.verdict.hinges_on_communicators =
                self.has_a_fitting_alternative(message, to, room);
        }
        true
    }

    /// Whether another message with the same envelope would have fitted, as one on another communicator might.
    fn has_a_fitting_alternative(&mut self, message: &Message, receiver: u32, room: u64) -> bool {
        const HORIZON: usize = 10_000;
        let is_twin = |other: &Message| {
            (other.from, other.tag) == (message.from, message.tag) && other.bytes <= room
        };
        let is_sent = self.player(receiver).inbox.unexpected().any(is_twin);
        let mut later = self.player(message.from).ops.by_ref().take(HORIZON).flatten();
        is_sent || later.any(|(_, op)| {
            matches!(op, Op::Send { to, tag, bytes, .. } if (to, tag) == (receiver, message.tag) && bytes <= room)
        })
    }
}
