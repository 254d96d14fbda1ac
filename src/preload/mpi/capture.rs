//! Logs the program's own MPI calls that may order its I/O, while it is being captured.
//!
//! Of the messages between two ranks, only the first that is sent after an HDF5 call is logged, and the numbers of those
//! that are received before the next. So the log doesn't grow with the program's other traffic.

use super::logging::root;
use crate::hdf5;
use crate::protocol::call_log::{Collective, Event, Made, Messages, UNKNOWN_SENDER};
use crate::protocol::shared_state::Operation;
use crate::protocol::wrapped_calls::Call;
use crate::state::Recorder;
use crate::sys::Word;

impl Recorder {
    pub fn log_made(&mut self, made: Made) {
        for messages in std::mem::take(&mut self.call_log.traffic.unlogged).into_values() {
            self.log(&Event::Received(messages));
        }
        self.call_log.traffic.calls += 1;
        self.log(&Event::Made(made));
    }

    #[cold]
    pub fn capture_collective(&mut self, operation: Operation, caller: Word) -> Option<()> {
        let is_programs = operation.call != Call::MPI_Finalize as u16 && !hdf5::is_its_code(caller);
        let collective = self.collective(operation, caller as u64).filter(|_| is_programs)?;
        self.log(&Event::Joined(Collective {
            root: root(operation),
            bytes: operation.size,
            ..collective
        }));
        Some(())
    }

    /// This rank and the peer, as members of the channel; `None` unless it is a message of the program's own to another rank.
    fn ends(&mut self, Operation { channel, slot, peer, .. }: Operation) -> Option<(u32, u32)> {
        let own =
            self.channel(channel, slot).filter(|it| it.for_hdf5 == 0 && it.rank != peer)?.rank;
        Some((own as u32, peer.try_into().unwrap_or(UNKNOWN_SENDER)))
    }

    #[cold]
    pub fn capture_send(&mut self, send: Operation) -> Option<()> {
        let ((from, to), channel, traffic) =
            (self.ends(send)?, send.channel, &mut self.call_log.traffic);
        let (count, calls) = traffic.sent.entry((channel, to)).or_default();
        *count += 1;
        let messages = Messages { channel, from, to, first: *count, last: *count };
        (std::mem::replace(calls, traffic.calls) != traffic.calls)
            .then(|| self.log(&Event::Sent(messages)))
    }

    #[cold]
    pub fn capture_receipt(&mut self, receive: Operation) -> Option<()> {
        let ((to, from), channel, traffic) =
            (self.ends(receive)?, receive.channel, &mut self.call_log.traffic);
        let count = traffic.received.entry((channel, from)).or_default();
        *count += 1;
        let first = Messages { channel, from, to, first: *count, last: *count };
        traffic.unlogged.entry((channel, from)).or_insert(first).last = *count;
        Some(())
    }
}
