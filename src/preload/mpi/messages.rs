//! Point-to-point calls and requests.
//!
//! A proof may rest on a message never having been sent, or a receive never posted. So sends and
//! posts are counted before the call, and receipts after it and only when they are certain.

use super::library::Library;
use crate::call_log;
use crate::protocol::shared_state::{ANY, Operation, doubt, operation};
use crate::role::mpi::{Completion, Done, Kind, Statuses};
use crate::state::Recorder;
use crate::sys::Word;

impl Recorder {
    #[inline(always)]
    pub fn begin_send(&mut self, send: Operation) {
        self.count(send, |messages| messages.sent = messages.sent.wrapping_add(1));
        if call_log::is_capturing() {
            self.capture_send(send);
        }
    }

    #[inline(always)]
    pub fn begin_receive(&mut self, receive: Operation) {
        self.count(receive, |messages| messages.posted += 1);
    }

    /// Ends a receive, which took a message if `took`; `status` says whose, for a wildcard.
    #[inline(always)]
    pub fn end_receive(&mut self, receive: Operation, took: bool, status: Option<(i32, i32)>) {
        let is_exact = receive.peer != ANY && receive.tag != ANY;
        self.count(receive, |messages| {
            messages.posted = messages.posted.saturating_sub(1);
            messages.received =
                messages.received.wrapping_add((took && (is_exact || status.is_none())).into());
        });
        if let (true, false, Some((peer, tag))) = (took, is_exact, status) {
            let resolved = Operation { peer, tag, ..receive };
            self.count(resolved, |messages| messages.received = messages.received.wrapping_add(1));
        }
        if took && call_log::is_capturing() {
            let peer = status.filter(|_| !is_exact).map_or(receive.peer, |(peer, _)| peer);
            self.capture_receipt(Operation { peer, ..receive });
        }
    }

    /// Notes a request's operation. A handle can be shared by requests that are complete from the start, or be
    /// stale.
    #[inline(always)]
    pub fn post(&mut self, request: Word, operation: Operation) {
        // Any other request that is forgotten only stays pending in the counts.
        if !self.requests.insert(request, operation) && operation.starts_as != 0 {
            self.doubt(doubt::UNCOUNTED_MESSAGES);
        }
    }

    pub fn start(&mut self, request: Word) {
        let Some(known) = self.requests.get(request).filter(|it| it.starts_as != 0) else { return };
        known.kind = known.starts_as;
        match *known {
            receive @ Operation { kind: operation::RECEIVE, .. } => self.begin_receive(receive),
            send => self.begin_send(send),
        }
    }

    /// Follows a request whose handle has changed. Open MPI gives a persistent request a new handle, if its last
    /// send is still under way.
    pub fn follow(&mut self, before: Word, after: Word) {
        if before != after
            && let Some(operation) = self.requests.remove(before)
        {
            self.post(after, operation);
        }
    }

    pub fn cancel(&mut self, request: Word) {
        if let Some(operation) = self.requests.get(request) {
            operation.kind = match operation.kind {
                operation::RECEIVE | operation::CANCELLED => operation::CANCELLED,
                operation::INACTIVE => operation::INACTIVE,
                _ => 0,
            };
        }
    }

    /// Ends each request that the call has completed, and returns whether there was one.
    ///
    /// # Safety
    ///
    /// `completion` describes a call that has just returned, and `before` its requests at entry.
    pub unsafe fn end_completion(
        &mut self,
        mpi: &Library,
        completion: &Completion,
        before: &[Pending],
        succeeded: bool,
    ) -> bool {
        let mut any = false;
        for (index, &(request, operation)) in before.iter().enumerate() {
            // SAFETY: by the contract.
            if unsafe { mpi.read(Kind::Communicator, completion.requests, index) } != request {
                if self.requests.get(request).is_some_and(|now| *now == operation) {
                    self.requests.remove(request);
                }
            } else if operation.starts_as == 0 || operation.kind == operation::INACTIVE {
                continue;
            // SAFETY: by the contract.
            } else if !unsafe { self.end_persistent(request, succeeded, completion.done, index) } {
                continue;
            }
            any = true;
            if let operation::RECEIVE | operation::CANCELLED = operation.kind {
                let took = succeeded && operation.kind == operation::RECEIVE;
                let place = match completion.statuses {
                    Statuses::Each(statuses) if took => Some((statuses, index)),
                    Statuses::One(status) if took => Some((status, 0)),
                    _ => None,
                };
                // SAFETY: by the contract.
                let status = place.and_then(|(statuses, at)| unsafe { mpi.status(statuses, at) });
                self.end_receive(operation, took, status);
            }
        }
        any
    }

    /// Notes whether the call has completed a persistent request, whose handle stays as it is; and returns that.
    #[cold]
    unsafe fn end_persistent(
        &mut self,
        request: Word,
        succeeded: bool,
        done: Done,
        index: usize,
    ) -> bool {
        let Some(known) = self.requests.get(request) else { return false };
        // SAFETY: a call that has succeeded has filled in its results.
        let int = |address: Word, at: i32| unsafe { *(address as *const i32).add(at as usize) };
        let is_done = succeeded
            && match done {
                Done::All => true,
                Done::AllIf(flag) => int(flag, 0) != 0,
                Done::At(which) => int(which, 0) == index as i32,
                Done::Listed { done, indices } => {
                    (0..int(done, 0)).any(|at| int(indices, at) == index as i32)
                }
            };
        match (succeeded, is_done) {
            (false, _) => known.kind = 0,
            (true, true) => known.kind = operation::INACTIVE,
            (true, false) => {}
        }
        is_done
    }
}

/// A request, and its operation as it stood when a wait began. Another thread may be given the same
/// handle before the wait's end is recorded.
pub type Pending = (Word, Operation);
