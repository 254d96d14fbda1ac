//! Communicators, files and windows, and the calls on the last two.

use std::fmt;

use super::{Id, Invocation, Key, Tracer, succeeded};
use crate::mpi::library::Membership;
use crate::protocol::hash::mix;
use crate::protocol::wrapped_calls::Call::*;
use crate::role::mpi::Kind;
use crate::sys::{self, Word, invoke, out};

#[derive(Clone, Copy)]
pub struct Comm {
    id: Id,
    pub rank: i32,
    pub size: usize,
}

impl Comm {
    pub fn new(id: Id, Membership { rank, size, .. }: Membership) -> Self {
        Self { id, rank, size: size as usize }
    }
}

/// Its field in a line, which the world goes without.
impl fmt::Display for Comm {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        Key("comm", Some(self.id).filter(|&id| id != 0)).fmt(f)
    }
}

impl Tracer {
    /// The communicator with this handle; `None` for one that an unreplayable call has made.
    pub(super) fn comm(&self, argument: Word) -> Option<Comm> {
        self.comms.get(&self.mpi.handle(Kind::Communicator, argument)).copied()
    }

    pub(super) fn free_comm(&mut self, handle: Word) {
        // One that a persistent request can still use stays for good.
        let mut users = self.requests.persistent.values().flatten();
        if let Some(comm) = self.comms.remove(&handle)
            && !users.any(|message| message.comm.id == comm.id)
        {
            self.log.write(format_args!("comm_free{comm}"));
            self.object_ids.give_back(comm.id);
        }
    }

    pub(super) unsafe fn on_object(&mut self, c: &Invocation) -> Option<Word> {
        match c.call {
            MPI_Comm_dup
            | MPI_Comm_dup_with_info
            | MPI_Comm_split
            | MPI_Comm_split_type
            | MPI_Comm_create
            | MPI_Cart_create
            | MPI_Cart_sub
            | MPI_Graph_create
            | MPI_Dist_graph_create
            | MPI_Dist_graph_create_adjacent => self.make_comm(c),
            MPI_File_open | MPI_Win_create | MPI_Win_allocate | MPI_Win_allocate_shared => {
                self.open(c)
            }
            MPI_File_close | MPI_Win_free => self.close(c),
            _ => self.on_file(c).or_else(|| self.on_window(c)),
        }
    }

    /// Whatever isn't a copy or a split is replayed as the split that gives the same members.
    unsafe fn make_comm(&mut self, c: &Invocation) -> Option<Word> {
        let (parent, id) = (self.comm(c.arguments[0])?, self.object_ids.take());
        let split = |color: i32, key: i32| match color {
            0.. => format!("comm_split{parent} color={color} key={key} new={id}"),
            _ => format!("comm_split{parent} color=none key={key}"),
        };
        let known = match (c.call, c.arguments) {
            (MPI_Comm_dup | MPI_Comm_dup_with_info, _) => {
                Some(format!("comm_dup{parent} new={id}"))
            }
            (MPI_Comm_split, [_, color, key, ..]) => Some(split(color as i32, key as i32)),
            _ => None,
        };
        self.log.propose(format_args!("{}", known.as_ref().unwrap_or(&split(0, 0))));
        let result = c.make();
        self.log.retract();
        let mut member = None;
        if succeeded(result) {
            let handle = self.read(c.arguments[c.arity - 1], 0);
            member = self.mpi.membership(handle, self.mpi.world);
            self.comms.extend(member.map(|member| (handle, Comm::new(id, member))));
            let (color, key) = member.map_or((-1, 0), |member| (member.leader, member.rank));
            self.log.write(format_args!("{}", known.unwrap_or_else(|| split(color, key))));
        }
        if member.is_none() {
            self.object_ids.give_back(id);
        }
        Some(result)
    }

    unsafe fn open(&mut self, c: &Invocation) -> Option<Word> {
        let window = |bytes, unit| format!("bytes={bytes} unit={}", c.count(unit));
        let (verb, comm, detail) = match (c.call, c.arguments) {
            (MPI_File_open, [comm, name, ..]) => {
                // A trace is for sharing, so it has no names.
                let hash = sys::bytes(name).iter().fold(0, |hash, &byte| mix(hash, byte.into()));
                ("file_open", comm, format!("name={}", hash >> 33))
            }
            (MPI_Win_create, [_, bytes, unit, _, comm, ..]) => {
                ("win_create", comm, window(bytes, unit))
            }
            (_, [bytes, unit, _, comm, ..]) => ("win_allocate", comm, window(bytes, unit)),
        };
        let (comm, id) = (self.comm(comm)?, self.object_ids.take());
        let result = self.unless_it_fails(c, format_args!("{verb}{comm} new={id} {detail}"));
        let (mpi, new) = (self.mpi, c.arguments[c.arity - 1]);
        match c.call {
            _ if !succeeded(result) => self.object_ids.give_back(id),
            MPI_File_open => _ = self.files.insert(mpi.read(Kind::File, new, 0), id),
            _ => _ = self.windows.insert(mpi.read(Kind::Window, new, 0), id),
        }
        Some(result)
    }

    unsafe fn close(&mut self, c: &Invocation) -> Option<Word> {
        let (start, kind, open) = match c.call {
            MPI_File_close => ("file_close file", Kind::File, &mut self.files),
            _ => ("win_free win", Kind::Window, &mut self.windows),
        };
        let id = open.remove(&self.mpi.read(kind, c.arguments[0], 0))?;
        self.object_ids.give_back(id);
        Some(self.around(c, format_args!("{start}={id}")))
    }

    fn unless_it_fails(&mut self, c: &Invocation, line: fmt::Arguments) -> Word {
        self.log.propose(line);
        let result = c.make();
        if succeeded(result) {
            self.log.commit()
        } else {
            self.log.retract()
        }
        result
    }

    unsafe fn on_file(&mut self, c: &Invocation) -> Option<Word> {
        let [handle, size, ..] = c.arguments;
        let file = *self.files.get(&handle)?;
        let (verb, bytes) = match c.call {
            MPI_File_sync => ("file_sync", None),
            MPI_File_set_view => ("file_set_view", None),
            MPI_File_set_info => ("file_set_info", None),
            MPI_File_set_atomicity => ("file_set_atomicity", None),
            MPI_File_set_size | MPI_File_preallocate => ("file_set_size", Some(size)),
            _ => return self.access(c, file),
        };
        Some(self.around(c, format_args!("{verb} file={file}{}", Key("bytes", bytes))))
    }

    /// Whatever the view, it is replayed as one run of bytes from where it starts.
    unsafe fn access(&mut self, c: &Invocation, file: Id) -> Option<Word> {
        let verb = match c.call {
            MPI_File_read | MPI_File_read_at => "file_read",
            MPI_File_write | MPI_File_write_at => "file_write",
            MPI_File_read_all | MPI_File_read_at_all => "file_read_all",
            MPI_File_write_all | MPI_File_write_at_all => "file_write_all",
            _ => return None,
        };
        let (handle, mut at) = (c.arguments[0], 0u64);
        let (mut offset, count, datatype) = match (c.arity, c.arguments) {
            (6, [_, offset, _, count, datatype, ..]) => (Some(offset), count, datatype),
            (_, [_, _, count, datatype, ..]) => (None, count, datatype),
        };
        let bytes = self.size(c, count, datatype);
        // An empty view has no offsets to ask for.
        if bytes > 0 {
            if offset.is_none() {
                invoke(self.queries.file_position?, [handle, out(offset.insert(0))]);
            }
            invoke(self.queries.byte_offset?, [handle, offset?, out(&mut at)]);
        }
        Some(self.around(c, format_args!("{verb} file={file} at={at} bytes={bytes}")))
    }

    unsafe fn on_window(&mut self, c: &Invocation) -> Option<Word> {
        let handle = self.mpi.handle(Kind::Window, c.arguments[c.arity.checked_sub(1)?]);
        let win = *self.windows.get(&handle)?;
        let span = |[_, count, datatype, _, at, ..]: super::Arguments| {
            format!(" at={at} bytes={}", self.size(c, count, datatype))
        };
        let (verb, target, rest) = match (c.call, c.arguments) {
            (MPI_Win_fence, _) => ("win_fence", None, String::new()),
            (MPI_Win_lock_all, _) => ("win_lock_all", None, String::new()),
            (MPI_Win_unlock_all, _) => ("win_unlock_all", None, String::new()),
            (MPI_Win_flush_all, _) => ("win_flush_all", None, String::new()),
            (MPI_Win_unlock, [to, ..]) => ("win_unlock", Some(to), String::new()),
            (MPI_Win_flush, [to, ..]) => ("win_flush", Some(to), String::new()),
            (MPI_Win_lock, [kind, to, ..]) => {
                let is_exclusive = kind as i32 == self.mpi.abi.lock_exclusive;
                ("win_lock", Some(to), format!(" exclusive={}", u8::from(is_exclusive)))
            }
            (MPI_Put, [_, _, _, to, ..]) => ("put", Some(to), span(c.arguments)),
            (MPI_Get, [_, _, _, to, ..]) => ("get", Some(to), span(c.arguments)),
            (MPI_Accumulate, [_, _, _, to, ..]) => ("accumulate", Some(to), span(c.arguments)),
            _ => return None,
        };
        Some(match target.map(|to| to as i32) {
            Some(to) if to == self.mpi.abi.no_process => c.make(),
            to => self.around(c, format_args!("{verb} win={win}{}{rest}", Key("to", to))),
        })
    }
}
