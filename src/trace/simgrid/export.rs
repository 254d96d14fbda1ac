//! From operations to the actions that SimGrid's replay knows.

use std::io::{self, BufWriter, Write};

use foldhash::HashMap;
use itertools::Itertools;

use super::{ANY_SOURCE, ANY_TAG};
use crate::trace::channels::{Channel, Handle, Handles};
use crate::trace::op::*;
use crate::trace::{Line, Tallies, Trace};

/// `MPI_BYTE`.
const BYTE: u32 = 6;
const LOST_CONTEXT: &str = "the format has no communicators, so these messages are on the world, where others may match them";
const LOST_MEMBERS: &str = "the format has no communicators, so these collectives of some ranks are on the world, where a replay may deadlock or truncate";
const LOST_MODE: &str = "SimGrid replays only standard sends, so these lose their mode";
const LEFT_OUT: &str =
    "SimGrid replays no files, windows, non-blocking collectives or waitany, so these are left out";

pub struct Exporter<'t> {
    trace: &'t Trace,
    /// What the format can't hold.
    pub losses: Tallies,
}

/// One rank's actions, as they are being written.
struct Script<'t, 'e> {
    trace: &'t Trace,
    rank: u32,
    handles: Handles,
    /// What a wait for each request says.
    envelopes: HashMap<Id, String>,
    line: Line<'t>,
    losses: &'e mut Tallies,
}

impl<'t> Exporter<'t> {
    pub fn new(trace: &'t Trace) -> Self {
        Self { trace, losses: Tallies::default() }
    }

    pub fn write(&mut self, rank: u32, output: impl Write) -> io::Result<()> {
        let (trace, mut output) = (self.trace, BufWriter::new(output));
        let handles = Handles::new(rank, &mut trace.channels.registry());
        let (envelopes, line) = (HashMap::default(), trace.line(rank, 0));
        let mut script = Script { trace, rank, handles, envelopes, line, losses: &mut self.losses };
        writeln!(output, "{rank} init")?;
        for numbered in trace.ops(rank) {
            let (number, op) = numbered.map_err(io::Error::other)?;
            script.line.number = number;
            let actions =
                script.actions(&op).map_err(|cause| io::Error::other(script.line.blame(cause)))?;
            actions.iter().try_for_each(|action| writeln!(output, "{rank} {action}"))?;
            script.handles.follow(&op, &mut trace.channels.registry());
        }
        output.flush()
    }
}

impl Script<'_, '_> {
    fn actions(&mut self, op: &Op) -> Result<Vec<String>, String> {
        Ok(match *op {
            Op::Send { mode, to, tag, bytes, comm, request } => {
                if mode != Mode::Standard {
                    self.losses.count(LOST_MODE, self.line);
                }
                let to = self.peer(comm, Some(to))?;
                let posted = self.post(request, format!("{} {to} {tag}", self.rank));
                vec![format!("{posted}send {to} {tag} {bytes} {BYTE}")]
            }
            Op::Recv { from, tag, bytes, comm, request } => {
                let (from, tag) = (self.peer(comm, from)?, tag.map_or(ANY_TAG, Into::into));
                let posted = self.post(request, format!("{from} {} {tag}", self.rank));
                vec![format!("{posted}recv {from} {tag} {bytes} {BYTE}")]
            }
            // SimGrid's own action for this has no tags.
            Op::Sendrecv { to, tag, bytes, from, rtag, rbytes, comm } => {
                let (to, from) = (self.peer(comm, Some(to))?, self.peer(comm, from)?);
                let rtag = rtag.map_or(ANY_TAG, Into::into);
                vec![
                    format!("irecv {from} {rtag} {rbytes} {BYTE}"),
                    format!("send {to} {tag} {bytes} {BYTE}"),
                    format!("wait {from} {} {rtag}", self.rank),
                ]
            }
            Op::Wait { verb: WaitVerb::Wait | WaitVerb::Waitall, ref requests } => {
                let envelopes = requests.iter().filter_map(|id| self.envelopes.remove(id));
                envelopes.map(|envelope| format!("wait {envelope}")).collect()
            }
            Op::RequestFree { request } => {
                self.envelopes.remove(&request);
                Vec::new()
            }
            Op::Collective(ref call @ Collective { request: None, .. }) => {
                self.collective(call)?.into_iter().collect()
            }
            Op::End(ending) if !ending.is_open() => vec!["finalize".into()],
            Op::End(_)
            | Op::Probe { .. }
            | Op::CommDup { .. }
            | Op::CommSplit { .. }
            | Op::CommFree { .. } => Vec::new(),
            _ => {
                self.losses.count(LEFT_OUT, self.line);
                Vec::new()
            }
        })
    }

    fn channel(&self, comm: Id) -> Channel {
        self.handles.get(Handle::Comm(comm))
    }

    fn peer(&mut self, comm: Id, peer: Option<u32>) -> Result<i64, String> {
        if comm != WORLD {
            self.losses.count(LOST_CONTEXT, self.line);
        }
        let peer = peer.map(|peer| self.trace.channels.peer(self.channel(comm), peer));
        Ok(peer.transpose()?.map_or(ANY_SOURCE, Into::into))
    }

    /// What goes before the action's name.
    fn post(&mut self, request: Option<Id>, envelope: String) -> &'static str {
        self.envelopes.extend(request.map(|id| (id, envelope)));
        if request.is_some() { "i" } else { "" }
    }

    /// The action for a collective call; `None` for one that a rank makes by itself.
    fn collective(&mut self, call: &Collective) -> Result<Option<String>, String> {
        let (channel, ranks) = (self.channel(call.comm), self.trace.ranks() as usize);
        let members = self.trace.channels.members(channel);
        let mut root = call.root.unwrap_or(0);
        if members.len() == ranks {
            root = self.trace.channels.peer(channel, root)?;
        } else if members.len() == 1 {
            return Ok(None);
        } else {
            self.losses.count(LOST_MEMBERS, self.line);
        }
        let by_rank = |counts: &[u64]| {
            let mut all = vec![0; ranks];
            members.iter().zip(counts).for_each(|(&rank, &count)| all[rank as usize] = count);
            all.iter().join(" ")
        };
        let Collective { verb, bytes, .. } = *call;
        let (room, counts) = (call.rbytes.unwrap_or(bytes), by_rank(&call.counts));
        Ok(Some(match verb {
            Verb::Barrier => verb.to_string(),
            Verb::Bcast => format!("{verb} {bytes} {root} {BYTE}"),
            Verb::Reduce => format!("{verb} {bytes} 0 {root} {BYTE}"),
            Verb::Allreduce | Verb::Scan | Verb::Exscan => format!("{verb} {bytes} 0 {BYTE}"),
            Verb::Gather | Verb::Scatter => format!("{verb} {bytes} {room} {root} {BYTE} {BYTE}"),
            Verb::Allgather | Verb::Alltoall => format!("{verb} {bytes} {room} {BYTE} {BYTE}"),
            Verb::Gatherv => format!("{verb} {bytes} {counts} {root} {BYTE} {BYTE}"),
            Verb::Scatterv => format!("{verb} {counts} {bytes} {root} {BYTE} {BYTE}"),
            Verb::Allgatherv => {
                let own = call.counts.get(self.trace.channels.place(channel, self.rank) as usize);
                format!("{verb} {} {counts} {BYTE} {BYTE}", own.unwrap_or(&0))
            }
            Verb::Alltoallv => {
                let [sent, received] =
                    [&call.counts, &call.rcounts].map(|all| all.iter().sum::<u64>());
                format!(
                    "{verb} {sent} {counts} {received} {} {BYTE} {BYTE}",
                    by_rank(&call.rcounts)
                )
            }
            Verb::ReduceScatter => format!("reducescatter {counts} 0 {BYTE}"),
            Verb::ReduceScatterBlock => {
                format!("reducescatter {} 0 {BYTE}", by_rank(&vec![bytes; members.len()]))
            }
        }))
    }
}
