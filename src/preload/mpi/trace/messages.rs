//! Sends, receives and probes.

use std::fmt;

use super::objects::Comm;
use super::requests::{Pending, Posted};
use super::{Id, Invocation, Key, Tracer, int_at, succeeded};
use crate::protocol::shared_state::ANY;
use crate::protocol::wrapped_calls::Call::*;
use crate::sys::Word;

#[derive(Clone, Copy)]
pub struct Message {
    /// `recv`, or a mode of sending.
    verb: &'static str,
    /// Either may be [`ANY`].
    peer: i32,
    tag: i32,
    bytes: u64,
    pub comm: Comm,
}

impl Message {
    pub fn is_wild(&self) -> bool {
        self.verb == "recv" && (self.peer == ANY || self.tag == ANY)
    }

    pub fn resolved(self, status: Option<(i32, i32)>) -> Self {
        status.map_or(self, |(peer, tag)| Self { peer, tag, ..self })
    }

    /// The message's line in the trace. One that is `padded` has the same length whatever is later learnt of it.
    pub fn line(self, request: Option<Id>, padded: bool) -> impl fmt::Display {
        let Self { verb, bytes, comm, .. } = self;
        let (peer, tag, request) = (wild(self.peer), wild(self.tag), Key("request", request));
        let side = if verb == "recv" { "from" } else { "to" };
        let (int, long) = if padded { (11, 20) } else { (0, 0) };
        fmt::from_fn(move |f| {
            write!(
                f,
                "{verb} {side}={peer:<int$} tag={tag:<int$} bytes={bytes:<long$}{comm}{request}"
            )
        })
    }
}

fn wild(number: i32) -> impl fmt::Display {
    fmt::from_fn(move |f| if number == ANY { f.pad("any") } else { fmt::Display::fmt(&number, f) })
}

impl Tracer {
    pub(super) unsafe fn message(&mut self, c: &Invocation) -> Option<Word> {
        let verb = match c.call {
            MPI_Send | MPI_Rsend | MPI_Isend | MPI_Irsend | MPI_Send_init | MPI_Rsend_init => {
                "send"
            }
            MPI_Ssend | MPI_Issend | MPI_Ssend_init => "ssend",
            MPI_Bsend | MPI_Ibsend | MPI_Bsend_init => "bsend",
            MPI_Recv | MPI_Irecv | MPI_Recv_init => "recv",
            MPI_Sendrecv | MPI_Sendrecv_replace => return self.exchange(c),
            MPI_Probe | MPI_Iprobe | MPI_Mprobe | MPI_Improbe => return self.probe(c),
            MPI_Mrecv | MPI_Imrecv => return self.receive_probed(c),
            _ => return None,
        };
        let [_, count, datatype, peer, tag, comm, request, ..] = c.arguments;
        let message = self.side(verb, c, [count, datatype, peer, tag], self.comm(comm)?);
        Some(match c.call {
            MPI_Send | MPI_Rsend | MPI_Ssend | MPI_Bsend | MPI_Recv => self.transfer(c, message),
            MPI_Isend | MPI_Irsend | MPI_Issend | MPI_Ibsend | MPI_Irecv => {
                let posted = message.map(|message| self.propose_message(message));
                self.post(c, request, posted)
            }
            _ => {
                let result = c.make();
                if succeeded(result) {
                    let handle = self.read(request, 0);
                    self.requests.persistent.insert(handle, message);
                }
                result
            }
        })
    }

    /// One side of a transfer, from its arguments; `None` for `MPI_PROC_NULL`.
    unsafe fn side(
        &self,
        verb: &'static str,
        c: &Invocation,
        [count, datatype, peer, tag]: [Word; 4],
        comm: Comm,
    ) -> Option<Message> {
        let (peer, tag) = self.mpi.envelope(peer as i32, tag as i32)?;
        Some(Message { verb, peer, tag, bytes: self.size(c, count, datatype), comm })
    }

    pub(super) fn propose_message(&mut self, message: Message) -> Posted {
        let posted = self.new_request(message.is_wild().then_some(message));
        self.log.propose(format_args!("{}", message.line(Some(posted.id), message.is_wild())));
        posted
    }

    unsafe fn transfer(&mut self, c: &Invocation, message: Option<Message>) -> Word {
        let Some(message) = message else { return c.make() };
        self.resolving(c, message, |message| message.line(None, false))
    }

    /// Makes a blocking call, whose line then says what any wildcards in `message` have taken.
    unsafe fn resolving<T: fmt::Display>(
        &mut self,
        c: &Invocation,
        message: Message,
        line: impl Fn(Message) -> T,
    ) -> Word {
        if !message.is_wild() {
            return self.around(c, format_args!("{}", line(message)));
        }
        self.log.propose(format_args!("{}", line(message)));
        let (result, status) = self.make_with_statuses(c, 1);
        if succeeded(result) {
            self.log
                .propose(format_args!("{}", line(message.resolved(self.mpi.status(status, 0)))));
        }
        self.log.commit();
        result
    }

    unsafe fn exchange(&mut self, c: &Invocation) -> Option<Word> {
        let (sent, received, comm) = match (c.call, c.arguments) {
            (MPI_Sendrecv, [_, sn, sty, to, tag, _, rn, rty, from, rtag, comm, ..]) => {
                ([sn, sty, to, tag], [rn, rty, from, rtag], comm)
            }
            (_, [_, n, ty, to, tag, from, rtag, comm, ..]) => {
                ([n, ty, to, tag], [n, ty, from, rtag], comm)
            }
        };
        let comm = self.comm(comm)?;
        Some(match (self.side("send", c, sent, comm), self.side("recv", c, received, comm)) {
            (Some(Message { peer: to, tag, bytes, .. }), Some(received)) => {
                self.resolving(c, received, |received| {
                    let (from, rtag, room) = (wild(received.peer), wild(received.tag), received.bytes);
                    format!("sendrecv to={to} tag={tag} bytes={bytes} from={from} rtag={rtag} rbytes={room}{comm}")
                })
            }
            (sent, received) => self.transfer(c, sent.or(received)),
        })
    }

    /// A poll that finds a message becomes a call that waits for it.
    unsafe fn probe(&mut self, c: &Invocation) -> Option<Word> {
        let [from, tag, comm, flag, ..] = c.arguments;
        let Some(wanted) = self.side("recv", c, [0, 0, from, tag], self.comm(comm)?) else {
            return Some(c.make());
        };
        let line = |Message { peer, tag, comm, .. }| {
            format!("probe from={} tag={}{comm}", wild(peer), wild(tag))
        };
        let is_poll = matches!(c.call, MPI_Iprobe | MPI_Improbe);
        if !is_poll {
            self.log.propose(format_args!("{}", line(wanted)));
        }
        let (result, status) = self.make_with_statuses(c, 1);
        self.log.retract();
        if succeeded(result) && (!is_poll || int_at(flag, 0) != 0) {
            let found = wanted.resolved(self.mpi.status(status, 0));
            self.log.write(format_args!("{}", line(found)));
            if let MPI_Mprobe | MPI_Improbe = c.call {
                // This is where the message is matched. Its line is a comment until its size is known.
                let posted = self.new_request(Some(found));
                self.log.write(format_args!("{}", found.line(Some(posted.id), true)));
                self.log.amend(posted.position, format_args!("#"));
                let handle = self.read(c.arguments[c.arity - 2], 0);
                self.requests.probed.insert(handle, posted);
            }
        }
        Some(result)
    }

    unsafe fn receive_probed(&mut self, c: &Invocation) -> Option<Word> {
        let [_, count, datatype, handle, request, ..] = c.arguments;
        let (handle, bytes) = (self.read(handle, 0), self.size(c, count, datatype));
        // One that is not there is from `MPI_PROC_NULL`, or from a probe that has been named.
        let mut posted = self.requests.probed.remove(&handle);
        if let Some(Posted { id, position, open, .. }) = &mut posted {
            let message = Message { bytes, ..open.take()? };
            self.log.amend(*position, format_args!("{}", message.line(Some(*id), true)));
        }
        Some(match posted {
            _ if c.call == MPI_Imrecv => {
                let result = c.make();
                let handle = self.read(request, 0);
                self.requests.add(Pending { handle, address: request, posted });
                result
            }
            Some(Posted { id, .. }) => {
                self.requests.ids.give_back(id);
                self.around(c, format_args!("wait requests={id}"))
            }
            None => c.make(),
        })
    }
}
