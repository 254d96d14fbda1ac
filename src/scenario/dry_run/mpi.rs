//! What each MPI step leaves pending or open, and what is wrong with it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::MemoryNeed;
use super::collectives::Collectives;
use super::lockstep::Checked;
use crate::scenario::location::{Located, Place};
use crate::scenario::plan::mpi::{Call, FileCall, Mpi, Operands, Window, WindowCall};
use crate::scenario::plan::{Action, Datatype, Element, Transfer};
use crate::scenario::problem::Problem;
use crate::util::ranks::Ranks;

/// The most pieces of a file that are followed. Beyond that, its reads are not checked.
const MAX_PIECES: usize = 1 << 20;
/// The size below which one step's buffer is not counted.
const NEGLIGIBLE: u64 = 4096;

/// What a rank has to give back before it ends.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Held {
    Requests(String),
    Window(String),
    File(String),
}

struct Holding {
    ranks: Ranks,
    /// The step that took it, and the memory that it costs each rank.
    place: Place,
    bytes: BTreeMap<u32, u64>,
}

#[derive(Default)]
struct Epoch {
    /// The ranks that have made a fence, and those that have accessed the window since their last.
    fenced: Ranks,
    accessing: Ranks,
}

#[derive(Default)]
struct Contents {
    /// By rank: where its view starts, and its type.
    views: BTreeMap<u32, (u64, Datatype)>,
    /// From the start of each written range to its end. None touches another.
    written: BTreeMap<u64, u64>,
    pieces: usize,
}

/// The requests, windows and files of the MPI steps so far.
#[derive(Default)]
pub struct MpiModel {
    held: BTreeMap<Held, Holding>,
    /// The requests that some rank has yet to wait for.
    pending: BTreeSet<Held>,
    epochs: BTreeMap<String, Epoch>,
    files: BTreeMap<String, Contents>,
    /// By rank: the bytes that it holds, and the most that it has needed.
    memory: BTreeMap<u32, (u64, u64)>,
    is_aborted: bool,
}

/// One MPI step, as some ranks of one team take it.
struct Visit<'t> {
    mpi: &'t Mpi,
    operands: Operands<u64>,
    ranks: Ranks,
    team: Ranks,
    place: Place,
}

impl MpiModel {
    /// Takes an MPI step on `ranks`. Returns any warning, and its help.
    pub fn take(
        &mut self,
        action: &Located<&Action>,
        mpi: &Mpi,
        operands: Operands<u64>,
        ranks: &Ranks,
        collectives: &mut Collectives,
    ) -> Checked<Option<(String, &'static str)>> {
        let mut warning = None;
        for team in collectives.teams(&mpi.on, ranks)? {
            let ranks = ranks.among(&team);
            if let Some(peer) = operands.peer.filter(|&peer| peer >= team.len()) {
                let (on, last) = (&mpi.on, team.len() - 1);
                return Err(Problem::new(format!(
                    "there is no rank {peer} in {on}, whose ranks are 0 to {last}, on {ranks}"
                )));
            }
            let visit = Visit { mpi, operands, ranks, team, place: action.place() };
            warning = self.step(&visit)?.or(warning);
        }
        if let Some(words) = agreed(mpi, operands) {
            collectives.note(&mpi.on, ranks, action, ("", &|| words.clone()));
        }
        Ok(warning)
    }

    fn step(&mut self, visit: &Visit) -> Checked<Option<(String, &'static str)>> {
        let (Operands { peer, count, .. }, ranks) = (visit.operands, &visit.ranks);
        match &visit.mpi.call {
            Call::Send { datatype, request, .. } | Call::Receive { datatype, request } => {
                match request {
                    Some(name) => {
                        self.pending.insert(Held::Requests(name.clone()));
                        self.hold(Held::Requests(name.clone()), visit, datatype.room(count))
                    }
                    None => self.need(ranks, datatype.room(count)),
                }
            }
            Call::Wait(Some(name)) => {
                let requests = Held::Requests(name.clone());
                if !self.held.contains_key(&requests) {
                    return Err(Problem::new(format!(
                        "no earlier step makes the request `{name}`"
                    )));
                }
                self.release(&requests, ranks);
            }
            Call::Wait(None) => {
                self.pending.clone().iter().for_each(|held| self.release(held, ranks));
            }
            Call::Exchange { kind, datatype, in_place } => {
                let root = peer.and_then(|root| visit.team.iter().nth(root as usize));
                let root = ranks.among(&root.map(Ranks::from).unwrap_or_default());
                for (ranks, is_root) in [(&ranks.without(&root), false), (&root, true)] {
                    let (sent, received) = kind.blocks(visit.team.len(), is_root, *in_place);
                    self.need(ranks, datatype.room(count).saturating_mul(sent + received));
                }
            }
            Call::Reduce { element, .. } => self.need(ranks, 2 * count * element.size() as u64),
            Call::Window(window, call) => return self.on_window(visit, window, *call),
            Call::File(file, call) => self.on_file(visit, &file.name, call)?,
            Call::AbortJob(_) | Call::Abort => self.is_aborted = true,
        }
        Ok(None)
    }

    fn on_window(
        &mut self,
        visit: &Visit,
        window: &Window,
        call: WindowCall,
    ) -> Checked<Option<(String, &'static str)>> {
        let (held, ranks, name) = (Held::Window(window.name.clone()), &visit.ranks, &window.name);
        self.check_open(&held, visit, call != WindowCall::Allocate)?;
        let epoch = self.epochs.entry(name.clone()).or_default();
        let mut unfenced = Ranks::default();
        match call {
            WindowCall::Allocate => {
                // Its own, the values that it gives, a copy; and for all members' a model and a ledger.
                let copies = 3 + if window.verify { 4 * visit.team.len() } else { 0 };
                self.hold(held, visit, window.count * 8 * copies);
            }
            WindowCall::Fence => {
                epoch.fenced.add(ranks);
                epoch.accessing = epoch.accessing.without(ranks);
            }
            WindowCall::Free => {
                unfenced = epoch.accessing.among(ranks);
                (epoch.fenced, epoch.accessing) =
                    (epoch.fenced.without(ranks), epoch.accessing.without(ranks));
                self.release(&held, ranks);
            }
            WindowCall::Put | WindowCall::Get | WindowCall::Accumulate => {
                let (end, size) = (visit.operands.at + visit.operands.count, window.count);
                if end > size {
                    return Err(Problem::new(format!(
                        "this reaches {end} elements into the window `{name}`, which has {size}, on {ranks}"
                    )));
                }
                unfenced = ranks.without(&epoch.fenced);
                epoch.accessing.add(ranks);
            }
        }
        let message =
            || format!("the window `{name}` is used without a fence on each side, on {unfenced}");
        Ok((!unfenced.is_empty())
            .then(|| (message(), "a put, a get or an accumulate goes between two fences")))
    }

    fn on_file(&mut self, visit: &Visit, name: &str, call: &FileCall) -> Checked {
        let (held, Operands { count, at, .. }) = (Held::File(name.into()), visit.operands);
        self.check_open(&held, visit, !matches!(call, FileCall::Open { .. }))?;
        match call {
            FileCall::Open { .. } => self.hold(held, visit, 0),
            FileCall::Close => self.release(&held, &visit.ranks),
            FileCall::SetView(_)
            | FileCall::Write { .. }
            | FileCall::Read { .. }
            | FileCall::Sync => {}
        }
        for rank in visit.ranks.iter() {
            let contents = self.files.entry(name.into()).or_default();
            let bytes = (0, Datatype::plain(Element::U8));
            let (start, view) = contents.views.get(&rank).cloned().unwrap_or(bytes);
            let size = view.element.size() as u64;
            let runs = view.runs(at * size..(at + count) * size);
            let mut runs =
                runs.map(|run| start.saturating_add(run.start)..start.saturating_add(run.end));
            match call {
                FileCall::Open { .. } | FileCall::Close => _ = contents.views.remove(&rank),
                FileCall::SetView(view) => _ = contents.views.insert(rank, (at, view.clone())),
                FileCall::Write { .. } => _ = runs.all(|run| contents.write(run)),
                FileCall::Read { verify: true, .. }
                    if let Some(byte) = contents.first_gap(runs) =>
                {
                    return Err(Problem::new(format!(
                        "this reads byte {byte} of `{name}`, which no earlier step writes, on rank {rank}"
                    ))
                    .help("to read it without checking its values, add `verify: false`"));
                }
                FileCall::Read { .. } | FileCall::Sync => {}
            }
            self.need(&rank.into(), count * size);
        }
        Ok(())
    }

    fn check_open(&self, held: &Held, visit: &Visit, must_be: bool) -> Checked {
        let holders = self.held.get(held).map(|holding| holding.ranks.clone()).unwrap_or_default();
        let (wrong, how) = match must_be {
            true => (visit.ranks.without(&holders), "not"),
            false => (visit.ranks.among(&holders), "already"),
        };
        if wrong.is_empty() {
            Ok(())
        } else {
            Err(Problem::new(format!("{held} is {how} open on {wrong}")))
        }
    }

    fn hold(&mut self, held: Held, visit: &Visit, bytes: u64) {
        let new = Holding { ranks: Ranks::default(), place: visit.place, bytes: BTreeMap::new() };
        let holding = self.held.entry(held).or_insert(new);
        holding.ranks.add(&visit.ranks);
        holding.place = visit.place;
        for rank in visit.ranks.iter().filter(|_| bytes > 0) {
            let (own, (total, peak)) =
                (holding.bytes.entry(rank).or_default(), self.memory.entry(rank).or_default());
            (*own, *total) = (own.saturating_add(bytes), total.saturating_add(bytes));
            *peak = (*peak).max(*total);
        }
    }

    fn release(&mut self, held: &Held, ranks: &Ranks) {
        let Some(holding) = self.held.get_mut(held) else { return };
        holding.ranks = holding.ranks.without(ranks);
        if holding.ranks.is_empty() {
            self.pending.remove(held);
        }
        for (rank, bytes) in ranks.iter().filter_map(|rank| holding.bytes.remove_entry(&rank)) {
            self.memory.entry(rank).and_modify(|(total, _)| *total = total.saturating_sub(bytes));
        }
    }

    fn need(&mut self, ranks: &Ranks, bytes: u64) {
        for rank in ranks.iter().take_while(|_| bytes >= NEGLIGIBLE) {
            let (total, peak) = self.memory.entry(rank).or_default();
            *peak = (*peak).max(total.saturating_add(bytes));
        }
    }

    /// Adds what the buffers take to what HDF5's steps need.
    pub fn finish(&self, memory_need: &mut MemoryNeed) -> Checked {
        let peaks = self.memory.values().map(|&(_, peak)| peak);
        memory_need.one_rank =
            memory_need.one_rank.saturating_add(peaks.clone().max().unwrap_or(0));
        memory_need.all_ranks = peaks.fold(memory_need.all_ranks, u64::saturating_add);
        let left =
            self.held.iter().find(|(_, holding)| !holding.ranks.is_empty() && !self.is_aborted);
        let Some((held, Holding { ranks, place, .. })) = left else { return Ok(()) };
        let step = match held {
            Held::Requests(_) => "wait",
            Held::Window(_) => "free_window",
            Held::File(_) => "mpi_close",
        };
        let problem = Problem::new(format!("{held} is still open at the end, on {ranks}"));
        Err(problem.at(*place).help(format!("MPI_Finalize doesn't allow that; add `{step}`")))
    }
}

/// The call in words, with all that the ranks must agree on; `None` unless it is collective.
fn agreed(mpi: &Mpi, Operands { peer, count, .. }: Operands<u64>) -> Option<String> {
    let root = peer.map(|root| format!(", root {root}")).unwrap_or_default();
    let arguments = match &mpi.call {
        Call::Exchange { datatype, .. } => format!(", {} bytes{root}", datatype.bytes(count)),
        Call::Reduce { element, op, .. } => format!(", {op} of {count} of {element}{root}"),
        Call::Window(_, WindowCall::Allocate | WindowCall::Fence | WindowCall::Free) => {
            String::new()
        }
        Call::File(_, FileCall::Write { transfer, .. } | FileCall::Read { transfer, .. })
            if *transfer == Transfer::Independent =>
        {
            return None;
        }
        Call::File(..) => String::new(),
        Call::Window(_, WindowCall::Put | WindowCall::Get | WindowCall::Accumulate)
        | Call::Send { .. }
        | Call::Receive { .. }
        | Call::Wait(_)
        | Call::AbortJob(_)
        | Call::Abort => return None,
    };
    Some(format!("{} on {}{arguments}", mpi.function(), mpi.object()))
}

impl Contents {
    /// Notes a written range. Returns false once there are too many pieces to follow.
    fn write(&mut self, Range { mut start, mut end }: Range<u64>) -> bool {
        while let Some((&from, &to)) =
            self.written.range(..=end).next_back().filter(|(_, to)| **to >= start)
        {
            self.written.remove(&from);
            (start, end) = (start.min(from), end.max(to));
        }
        self.written.insert(start, end);
        self.pieces += 1;
        self.pieces < MAX_PIECES
    }

    fn first_gap(&self, runs: impl Iterator<Item = Range<u64>>) -> Option<u64> {
        runs.take(if self.pieces < MAX_PIECES { MAX_PIECES } else { 0 }).find_map(|run| {
            let end = self.written.range(..=run.start).next_back().map_or(0, |(_, &end)| end);
            (end < run.end).then_some(end.max(run.start))
        })
    }
}

impl std::fmt::Display for Held {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Requests(_) => f.write_str("a request"),
            Self::Window(name) => write!(f, "the window `{name}`"),
            Self::File(name) => write!(f, "the file `{name}`"),
        }
    }
}
