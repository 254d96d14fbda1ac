//! Requests, and the calls that start and end them. A test that succeeds becomes a wait.

use std::collections::{HashMap, VecDeque};

use super::messages::Message;
use super::{Id, Ids, Invocation, Tracer, int_at, listed, succeeded};
use crate::protocol::wrapped_calls::Call::*;
use crate::sys::{Word, invoke, out};

#[derive(Default)]
pub struct Requests {
    pub ids: Ids,
    /// By handle, oldest first. Those that are complete from the start may all have one handle.
    pending: HashMap<Word, VecDeque<Pending>>,
    /// What each persistent request does when it is started.
    pub persistent: HashMap<Word, Option<Message>>,
    /// By the handle of the message.
    pub probed: HashMap<Word, Posted>,
}

pub struct Pending {
    pub handle: Word,
    /// Where the program was given the handle, and most likely still has it.
    pub address: Word,
    /// `None` if it has no line, as with `MPI_PROC_NULL`.
    pub posted: Option<Posted>,
}

pub struct Posted {
    pub id: Id,
    /// That of its line.
    pub position: usize,
    /// A receive whose line is yet to be amended.
    pub open: Option<Message>,
    may_be_cancelled: bool,
}

impl Requests {
    pub fn add(&mut self, pending: Pending) {
        self.pending.entry(pending.handle).or_default().push_back(pending);
    }

    fn take(&mut self, handle: Word, address: Word) -> Option<Pending> {
        let all = self.pending.get_mut(&handle)?;
        all.remove(all.iter().position(|pending| pending.address == address).unwrap_or(0))
    }

    fn put_back(&mut self, pending: Pending) {
        self.pending.entry(pending.handle).or_default().push_front(pending);
    }
}

impl Tracer {
    /// Numbers a request, for the line that is written next.
    pub(super) fn new_request(&mut self, open: Option<Message>) -> Posted {
        let (id, position) = (self.requests.ids.take(), self.log.position());
        Posted { id, position, open, may_be_cancelled: false }
    }

    /// Makes a call that puts a request at `address`. Its line has been proposed.
    pub(super) unsafe fn post(
        &mut self,
        c: &Invocation,
        address: Word,
        posted: Option<Posted>,
    ) -> Word {
        let result = c.make();
        if succeeded(result) {
            self.log.commit();
            let handle = self.read(address, 0);
            self.requests.add(Pending { handle, address, posted });
        } else {
            self.log.retract();
            self.requests.ids.spare.extend(posted.map(|posted| posted.id));
        }
        result
    }

    pub(super) unsafe fn on_requests(&mut self, c: &Invocation) -> Option<Word> {
        let (count, array) = match (c.call, c.arguments) {
            (MPI_Wait | MPI_Test | MPI_Start | MPI_Cancel | MPI_Request_free, [one, ..]) => {
                (1, one)
            }
            (
                MPI_Waitall | MPI_Waitany | MPI_Waitsome | MPI_Testall | MPI_Testany | MPI_Testsome
                | MPI_Startall,
                [count, array, ..],
            ) => (if array == 0 { 0 } else { c.count(count) as usize }, array),
            _ => return None,
        };
        let width = self.mpi.abi.handle_bytes;
        let places: Vec<_> =
            (0..count).map(|at| (self.read(array, at), array + at * width)).collect();
        Some(match c.call {
            MPI_Start | MPI_Startall => return self.start(c, &places),
            MPI_Cancel | MPI_Request_free => self.let_go(c, places[0]),
            _ => self.complete(c, &places),
        })
    }

    unsafe fn start(&mut self, c: &Invocation, places: &[(Word, Word)]) -> Option<Word> {
        let known = |(handle, _): &(Word, Word)| self.requests.persistent.get(handle).copied();
        let messages: Vec<_> = places.iter().map(known).collect::<Option<_>>()?;
        let post = |message: &Option<Message>| {
            let posted = message.map(|message| self.propose_message(message));
            self.log.commit();
            posted
        };
        let posted: Vec<_> = messages.iter().map(post).collect();
        let result = c.make();
        // MPI may have replaced a handle.
        for ((&(before, address), message), posted) in places.iter().zip(messages).zip(posted) {
            let handle = self.read(address, 0);
            self.requests.persistent.remove(&before);
            self.requests.persistent.insert(handle, message);
            self.requests.add(Pending { handle, address, posted });
        }
        Some(result)
    }

    unsafe fn let_go(&mut self, c: &Invocation, (handle, address): (Word, Word)) -> Word {
        if c.call == MPI_Request_free {
            self.requests.persistent.remove(&handle);
        }
        match self.requests.take(handle, address) {
            Some(mut pending) if c.call == MPI_Cancel => {
                pending.posted.iter_mut().for_each(|posted| posted.may_be_cancelled = true);
                self.requests.put_back(pending);
            }
            Some(Pending { posted: Some(posted), .. }) => {
                // A cancellation may have come too late.
                let (mut is_over, mut status) = (0, [0u64; 4]);
                if posted.may_be_cancelled {
                    invoke(self.queries.get_status, [handle, out(&mut is_over), out(&mut status)]);
                }
                if let Some(id) = self.settle(posted, (is_over != 0).then(|| out(&mut status))) {
                    self.log.write(format_args!("request_free request={id}"));
                }
            }
            _ => {}
        }
        c.make()
    }

    unsafe fn complete(&mut self, c: &Invocation, places: &[(Word, Word)]) -> Word {
        let take = |&(handle, address): &_| self.requests.take(handle, address);
        let mut taken: Vec<_> = places.iter().map(take).collect();
        let waiting = match c.call {
            MPI_Wait => Some("wait"),
            MPI_Waitall => Some("waitall"),
            MPI_Waitany | MPI_Waitsome => Some("waitany"),
            _ => None,
        };
        let ids = taken.iter().flatten().filter_map(|pending| Some(pending.posted.as_ref()?.id));
        if let Some(verb) = waiting.filter(|_| ids.clone().next().is_some()) {
            self.log.propose(format_args!("{verb} requests={}", listed(ids)));
        }
        let (result, statuses) = self.make_with_statuses(c, places.len());
        self.log.retract();

        let completed = match succeeded(result) {
            true => completed(c, places.len()),
            false => {
                (0..places.len()).filter(|&at| self.read(places[at].1, 0) != places[at].0).collect()
            }
        };
        let mut ids = Vec::new();
        for (nth, at) in completed.into_iter().enumerate() {
            let status = succeeded(result).then(|| statuses + nth * 4 * self.mpi.abi.status_size);
            let handle = places[at].0;
            match taken[at].take() {
                Some(pending) => ids.extend(pending.posted.and_then(|it| self.settle(it, status))),
                None if handle == self.mpi.null_request || self.has_gap => {}
                None if self.requests.persistent.contains_key(&handle) => {}
                // A call that the recorder doesn't wrap has made it.
                None => self.name_gap(c.call),
            }
        }
        taken.into_iter().flatten().rev().for_each(|pending| self.requests.put_back(pending));
        if !ids.is_empty() {
            let verb = if c.call == MPI_Waitall || ids.len() > 1 { "waitall" } else { "wait" };
            self.log.write(format_args!("{verb} requests={}", listed(ids.iter())));
        }
        result
    }

    /// Amends the line of a request that has completed, and returns its id unless it was cancelled.
    unsafe fn settle(&mut self, posted: Posted, status: Option<Word>) -> Option<Id> {
        let (Posted { id, position, open, may_be_cancelled }, mut is_cancelled) = (posted, 0);
        self.requests.ids.give_back(id);
        let Some(status) = status else { return Some(id) };
        if may_be_cancelled {
            invoke(self.queries.test_cancelled, [status, out(&mut is_cancelled)]);
        }
        if is_cancelled != 0 {
            self.log.amend(position, format_args!("#"));
            return None;
        } else if let Some(message) = open {
            let message = message.resolved(self.mpi.status(status, 0));
            self.log.amend(position, format_args!("{}", message.line(Some(id), true)));
        }
        Some(id)
    }
}

/// Which of its requests a call has completed, in the order of their statuses.
unsafe fn completed(c: &Invocation, count: usize) -> Vec<usize> {
    // `MPI_UNDEFINED` is negative.
    let index = |array, at| usize::try_from(int_at(array, at)).ok().filter(|&index| index < count);
    match (c.call, c.arguments) {
        (MPI_Test, [_, flag, ..]) | (MPI_Testall, [_, _, flag, ..]) if int_at(flag, 0) == 0 => {
            Vec::new()
        }
        (MPI_Waitany | MPI_Testany, [_, _, one, ..]) => index(one, 0).into_iter().collect(),
        (MPI_Waitsome | MPI_Testsome, [_, _, done, indices, ..]) => {
            (0..int_at(done, 0)).filter_map(|at| index(indices, at as usize)).collect()
        }
        _ => (0..count).collect(),
    }
}
