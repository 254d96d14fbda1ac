//! Sends, receives and waits.

use h5repro::worker::mpi::Operands;
use h5repro::worker::{Datatype, Stage, Unit};
use mpi::ffi;

use super::data::{self, Buffer, Tally};
use super::{Result, Session, Visit, call, checked, error};

pub struct Pending {
    name: String,
    request: ffi::MPI_Request,
    message: Message,
}

/// A buffer that is MPI's until its call or its request is complete.
struct Message {
    buffer: Buffer,
    communicator: String,
    /// For a receive: its type, how many of those it takes, and the receiver.
    expected: Option<(Datatype, u64, u64)>,
}

pub fn blank_status() -> ffi::MPI_Status {
    // SAFETY: it is made of integers.
    unsafe { std::mem::zeroed() }
}

impl Session {
    pub(super) fn send(
        &mut self,
        visit: &Visit,
        datatype: &Datatype,
        synchronous: bool,
        name: Option<&str>,
    ) -> Result {
        let Operands { peer, tag, count, .. } = visit.operands;
        let (to, tag, id) = (peer.unwrap_or(0), tag.unwrap_or(0), self.datatype(datatype));
        let mut buffer = Buffer::new(datatype.room(count));
        data::fill(
            &mut buffer.0,
            datatype,
            datatype.bytes(count),
            Datatype::seed(visit.team.me, to, tag),
        );
        let (data, count, to, tag, on) =
            (buffer.pointer(), count as i32, to as i32, tag as i32, visit.team.id);
        let message = Message { buffer, communicator: visit.step.object(), expected: None };
        // SAFETY: the buffer holds the items, and is kept until they are sent.
        unsafe {
            let mut request = ffi::RSMPI_REQUEST_NULL;
            let code = match (name, synchronous) {
                (None, false) => ffi::MPI_Send(data, count, id, to, tag, on),
                (None, true) => ffi::MPI_Ssend(data, count, id, to, tag, on),
                (Some(_), false) => ffi::MPI_Isend(data, count, id, to, tag, on, &mut request),
                (Some(_), true) => ffi::MPI_Issend(data, count, id, to, tag, on, &mut request),
            };
            self.post(name, request, message);
            checked(visit.step.function(), || visit.step.object(), code)
        }
    }

    pub(super) fn receive(
        &mut self,
        visit: &Visit,
        datatype: &Datatype,
        name: Option<&str>,
    ) -> Result {
        let (Operands { peer, tag, count, .. }, id) = (visit.operands, self.datatype(datatype));
        let mut buffer = Buffer::new(datatype.room(count));
        let (data, on, expected) =
            (buffer.pointer(), visit.team.id, Some((datatype.clone(), count, visit.team.me)));
        let message = Message { buffer, communicator: visit.step.object(), expected };
        // SAFETY: the buffer has room for the items, and is kept until they have come.
        unsafe {
            let from = peer.map_or(ffi::RSMPI_ANY_SOURCE, |peer| peer as i32);
            let (count, tag) = (count as i32, tag.map_or(ffi::RSMPI_ANY_TAG, |tag| tag as i32));
            if name.is_some() {
                let mut request = ffi::RSMPI_REQUEST_NULL;
                let result = call!(
                    visit.step.object(),
                    MPI_Irecv(data, count, id, from, tag, on, &mut request)
                );
                self.post(name, request, message);
                return result;
            }
            let mut status = blank_status();
            call!(visit.step.object(), MPI_Recv(data, count, id, from, tag, on, &mut status))?;
            self.inspect(&message, &status);
        }
        Ok(())
    }

    fn post(&mut self, name: Option<&str>, request: ffi::MPI_Request, message: Message) {
        // SAFETY: a constant.
        let name = name.filter(|_| request != unsafe { ffi::RSMPI_REQUEST_NULL });
        self.pending.extend(name.map(|name| Pending { name: name.into(), request, message }));
    }

    pub(super) fn wait(&mut self, name: Option<&str>) -> Result {
        let is_meant = |pending: &mut Pending| name.is_none_or(|name| name == pending.name);
        let awaited: Vec<_> = self.pending.extract_if(.., is_meant).collect();
        let mut requests: Vec<_> = awaited.iter().map(|pending| pending.request).collect();
        let mut statuses = vec![blank_status(); awaited.len()];
        // SAFETY: there are as many requests as statuses.
        let (function, code) = unsafe {
            match (requests.len() as i32, requests.as_mut_ptr(), statuses.as_mut_ptr()) {
                (0, ..) => return Ok(()),
                (1, request, status) => ("MPI_Wait", ffi::MPI_Wait(request, status)),
                (count, requests, statuses) => {
                    ("MPI_Waitall", ffi::MPI_Waitall(count, requests, statuses))
                }
            }
        };
        if code == 0 {
            awaited
                .iter()
                .zip(&statuses)
                .for_each(|(pending, status)| self.inspect(&pending.message, status));
            return Ok(());
        }
        let has_failed = |status: &ffi::MPI_Status| {
            status.MPI_ERROR != 0 && error::class(status.MPI_ERROR) != ffi::MPI_ERR_PENDING as i32
        };
        let culprit = statuses
            .iter()
            .position(has_failed)
            .filter(|_| error::class(code) == ffi::MPI_ERR_IN_STATUS as i32);
        // MPI may still be using the other buffers.
        let communicator = &awaited.leak()[culprit.unwrap_or(0)].message.communicator;
        checked(
            function,
            || communicator.clone(),
            culprit.map_or(code, |at| statuses[at].MPI_ERROR),
        )
    }

    fn inspect(&mut self, message: &Message, status: &ffi::MPI_Status) {
        let Some((datatype, count, me)) = &message.expected else { return };
        let (mut items, mut elements, id) = (0, 0, self.datatype(datatype));
        // SAFETY: the status of a completed receive of this type, and places for the results.
        let bytes = unsafe {
            ffi::MPI_Get_count(status, id, &mut items);
            if items < 0 {
                ffi::MPI_Get_elements(status, id, &mut elements);
            }
            datatype.bytes(items.max(0) as u64)
                + elements.max(0) as u64 * datatype.element.size() as u64
        };
        let (from, tag) = (status.MPI_SOURCE.max(0) as u64, status.MPI_TAG.max(0) as u64);
        let mut tally = Tally::default();
        tally.check(
            &message.buffer.0,
            datatype,
            bytes.min(datatype.bytes(*count)),
            Datatype::seed(from, *me, tag),
        );
        let what = || format!("the message from rank {from} of {}", message.communicator);
        self.conclude(tally, Stage::Received, Unit::Bytes, what);
    }
}
