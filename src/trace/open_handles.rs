//! What one rank has open, to check that each of its operations could be made.

use foldhash::HashMap;

use super::op::{Collective, FileVerb, Id, Op, SELF, Verb, WORLD, WaitVerb, WinVerb};
use crate::util::text;

/// The size of a communicator, or a bound on it. One rank's lines don't tell how many ranks share
/// its side of a split.
#[derive(Clone, Copy)]
struct Size {
    most: u32,
    is_exact: bool,
}

impl Size {
    fn holds(self, peer: impl Into<Option<u32>>) -> Result<(), String> {
        match peer.into() {
            Some(peer) if peer >= self.most => Err(format!("there is no rank {peer} in {self}")),
            _ => Ok(()),
        }
    }

    fn fits(self, counts: &[u64]) -> Result<(), String> {
        let (given, most) = (counts.len(), self.most as usize);
        if given > most || (self.is_exact && given != 0 && given != most) {
            return Err(format!("{} for {self}", text::count(given, "count")));
        }
        Ok(())
    }
}

impl std::fmt::Display for Size {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let bound = if self.is_exact { "" } else { "at most " };
        write!(f, "a communicator of {bound}{}", text::count(self.most, "rank"))
    }
}

struct Table<T> {
    noun: &'static str,
    open: HashMap<Id, T>,
}

impl<T: Copy> Table<T> {
    fn new(noun: &'static str) -> Self {
        Self { noun, open: HashMap::default() }
    }

    fn unknown(&self, id: Id) -> String {
        format!("this rank has no {} {id} here", self.noun)
    }

    fn get(&self, id: Id) -> Result<T, String> {
        self.open.get(&id).copied().ok_or_else(|| self.unknown(id))
    }

    fn add(&mut self, id: Id, value: T) -> Result<(), String> {
        let old = self.open.insert(id, value);
        old.map_or(Ok(()), |_| Err(format!("{} {id} is still in use", self.noun)))
    }

    fn remove(&mut self, id: Id) -> Result<(), String> {
        self.open.remove(&id).map(drop).ok_or_else(|| self.unknown(id))
    }
}

pub struct Ledger {
    rank: u32,
    comms: Table<Size>,
    requests: Table<()>,
    files: Table<()>,
    windows: Table<Size>,
}

impl Ledger {
    pub fn new(rank: u32, ranks: u32) -> Self {
        let mut comms = Table::new("communicator");
        let sizes = [(WORLD, ranks), (SELF, 1)];
        comms.open.extend(sizes.map(|(id, most)| (id, Size { most, is_exact: true })));
        let (requests, files) = (Table::new("request"), Table::new("file"));
        Self { rank, comms, requests, files, windows: Table::new("window") }
    }

    pub fn enter(&mut self, op: &Op) -> Result<(), String> {
        match *op {
            Op::Send { to, comm, request, .. } => {
                self.comms.get(comm)?.holds(to)?;
                self.start(request)
            }
            Op::Recv { from, comm, request, .. } => {
                self.comms.get(comm)?.holds(from)?;
                self.start(request)
            }
            Op::Sendrecv { to, from, comm, .. } => self.comms.get(comm)?.holds(from.max(Some(to))),
            Op::Probe { from, comm, .. } => self.comms.get(comm)?.holds(from),
            Op::Wait { verb: WaitVerb::Waitany, ref requests } => {
                requests.iter().try_for_each(|&id| self.requests.get(id))
            }
            Op::Wait { ref requests, .. } => {
                requests.iter().try_for_each(|&id| self.requests.remove(id))
            }
            Op::RequestFree { request } => self.requests.remove(request),
            Op::Collective(ref call) => self.collective(call),
            Op::CommDup { comm, new } => self.comms.add(new, self.comms.get(comm)?),
            Op::CommSplit { comm, new, .. } => {
                let size = Size { is_exact: false, ..self.comms.get(comm)? };
                new.map_or(Ok(()), |new| self.comms.add(new, size))
            }
            Op::CommFree { comm: WORLD | SELF } => {
                Err("communicators 0 and 1 can't be freed".into())
            }
            Op::CommFree { comm } => self.comms.remove(comm),
            Op::FileOpen { comm, new, .. } => {
                self.comms.get(comm).and_then(|_| self.files.add(new, ()))
            }
            Op::File { verb: FileVerb::Close, file } => self.files.remove(file),
            Op::File { file, .. } | Op::FileSetSize { file, .. } | Op::FileAccess { file, .. } => {
                self.files.get(file)
            }
            Op::WinCreate { comm, new, .. } => self.windows.add(new, self.comms.get(comm)?),
            Op::Win { verb: WinVerb::Free, win } => self.windows.remove(win),
            Op::Win { win, .. } => self.windows.get(win).map(drop),
            Op::WinLock { win, to, .. }
            | Op::WinUnlock { win, to }
            | Op::WinFlush { win, to }
            | Op::Rma { win, to, .. } => self.windows.get(win)?.holds(to),
            Op::Unreplayable { .. } | Op::End(_) => Ok(()),
        }
    }

    fn collective(&mut self, call: &Collective) -> Result<(), String> {
        let size = self.comms.get(call.comm)?;
        size.holds(call.root)?;
        size.fits(&call.counts)?;
        size.fits(&call.rcounts)?;
        let is_root = size.most == 1 || (call.comm == WORLD && call.root == Some(self.rank));
        if is_root && matches!(call.verb, Verb::Gatherv | Verb::Scatterv) && call.counts.is_empty()
        {
            return Err(format!("{} needs counts= at its root", call.verb));
        }
        self.start(call.request)
    }

    fn start(&mut self, request: Option<Id>) -> Result<(), String> {
        request.map_or(Ok(()), |id| self.requests.add(id, ()))
    }
}
