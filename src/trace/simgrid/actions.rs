//! From one rank's actions to operations.

use std::collections::{BTreeMap, VecDeque};

use super::{ANY_SOURCE, ANY_TAG};
use crate::trace::Malformed;
use crate::trace::intake::Intake;
use crate::trace::lines::Lines;
use crate::trace::op::*;
use crate::trace::parse::{MAX_BYTES, MAX_INT, number, quoted};

/// What a traced run writes for any peer that is no rank.
const NO_RANK: i64 = -333;
/// The bytes of each predefined datatype, by its number; 0 where there is none.
const SIZES: [u8; 60] = [
    8, 4, 1, 2, 8, 4, 1, 8, 1, 1, 2, 4, 8, 8, 16, 4, 1, 1, 2, 4, 8, 1, 2, 4, 8, 8, 16, 32, 8, 8, 8,
    16, 16, 8, 8, 8, 16, 16, 4, 4, 8, 16, 8, 16, 16, 4, 2, 4, 8, 16, 32, 1, 8, 16, 32, 0, 0, 1, 8,
    8,
];
const IGNORED: [&str; 9] = [
    "compute",
    "sleep",
    "location",
    "comm_size",
    "comm_split",
    "comm_dup",
    "iprobe",
    "testall",
    "testany",
];
/// Actions that are written without what a replay would need, by how they start.
const BARE: [&str; 13] = [
    "win_",
    "put",
    "get",
    "rput",
    "rget",
    "accumulate",
    "raccumulate",
    "compare_and_swap",
    "io",
    "start",
    "alltoallw",
    "ialltoallw",
    "probe",
];

/// How a wait names a request: by its source, destination and tag.
type Envelope = (i64, i64, i64);
const COLLECTIVE: Envelope = (i64::MIN, 0, 0);

pub struct Actor {
    rank: u32,
    ranks: u32,
    /// The size of an item where an action gives no type.
    unit: u64,
    /// The pending requests, oldest first, each with whether it has been tested.
    pending: BTreeMap<Envelope, VecDeque<(Id, bool)>>,
    ids: Id,
    spare: Vec<Id>,
    /// How many of those have completed in a `waitAny`.
    anonymous: usize,
    pub last_line: u64,
    pub has_ended: bool,
}

/// The words after an action's name, and what has come of them.
struct Action<'a> {
    name: &'a str,
    words: Vec<&'a str>,
    ops: Vec<Op>,
    guesses: Vec<&'static str>,
}

impl Action<'_> {
    fn word(&self, at: usize) -> Result<&str, String> {
        let missing = || format!("{} needs at least {} numbers", self.name, at + 1);
        self.words.get(at).copied().ok_or_else(missing)
    }

    fn signed(&self, at: usize) -> Result<i64, String> {
        let word = self.word(at)?;
        word.parse::<i32>()
            .map(Into::into)
            .map_err(|_| format!("{} is no rank or tag", quoted(word)))
    }

    fn int(&self, at: usize) -> Result<u32, String> {
        Ok(number("a rank or a tag", self.word(at)?, MAX_INT)? as u32)
    }

    fn root(&self, at: usize) -> Result<Option<u32>, String> {
        Ok(Some(if at < self.words.len() { self.int(at)? } else { 0 }))
    }

    /// The size of the type that is named at `at`.
    fn unit(&mut self, at: usize, default: u64) -> Result<u64, String> {
        match self.words.get(at) {
            None => Ok(default),
            Some(&"-1") => {
                self.guesses.push(
                    "the format has no size for a derived type, so its items are taken for bytes",
                );
                Ok(1)
            }
            Some(word) => {
                let size =
                    word.parse().ok().and_then(|id: usize| SIZES.get(id)).filter(|&&size| size > 0);
                size.map(|&size| size.into())
                    .ok_or_else(|| format!("{} is not a datatype", quoted(word)))
            }
        }
    }

    /// The bytes of the count at `at`, which may be written as 1e6.
    fn bytes(&self, at: usize, unit: u64) -> Result<u64, String> {
        let word = self.word(at)?;
        let bytes = word.parse::<f64>().ok().map(|count| count.trunc() * unit as f64);
        let bytes = bytes.filter(|bytes| (0.0..=MAX_BYTES as f64).contains(bytes));
        bytes.map(|bytes| bytes as u64).ok_or_else(|| format!("{} is not a count", quoted(word)))
    }

    fn counts(&self, from: usize, ranks: usize, unit: u64) -> Result<Vec<u64>, String> {
        (from..from + ranks).map(|at| self.bytes(at, unit)).collect()
    }
}

impl Actor {
    pub fn new(rank: u32, ranks: u32) -> Self {
        let (pending, spare) = Default::default();
        Self {
            rank,
            ranks,
            unit: 1,
            pending,
            ids: 0,
            spare,
            anonymous: 0,
            last_line: 0,
            has_ended: false,
        }
    }

    pub fn act(&mut self, lines: &Lines, intake: &mut Intake) -> Result<(), Malformed> {
        let mut words = lines.split().1.split_ascii_whitespace();
        let name = words.next().ok_or_else(|| lines.blame("an action must follow the rank"))?;
        let mut action =
            Action { name, words: words.collect(), ops: Vec::new(), guesses: Vec::new() };
        self.translate(&mut action).map_err(|cause| lines.blame(cause))?;
        self.last_line = lines.number;
        action.guesses.dedup();
        action.guesses.iter().for_each(|guess| intake.guesses.count(guess, lines.place()));
        action.ops.iter().try_for_each(|op| intake.add(lines.place(), self.rank, op))
    }

    fn translate(&mut self, action: &mut Action) -> Result<(), String> {
        let name = action.name.to_ascii_lowercase();
        match &*name {
            "init" => self.unit = if action.words.is_empty() { 1 } else { 8 },
            "finalize" => {
                self.wait_for_all(action);
                self.has_ended = true;
                action.ops.push(Op::End(Ending::Finalize));
            }
            "send" | "ssend" | "bsend" | "isend" | "issend" | "ibsend" => {
                self.send(&name, action)?
            }
            "recv" | "irecv" => self.receive(name == "irecv", action)?,
            "sendrecv" => self.exchange(action)?,
            "wait" | "test" => {
                let envelope = match (action.signed(0)?, action.signed(1)?, action.signed(2)?) {
                    (.., tag @ ..0) if tag != ANY_TAG => COLLECTIVE,
                    (source, destination, tag) => (any(source), destination, tag),
                };
                self.complete(envelope, name == "test", action);
            }
            "waitall" => {
                if action.int(0).is_ok_and(|count| (count as usize) < self.all().count()) {
                    action.guesses.push("waitall doesn't say which requests it takes, so it waits for all, as in SimGrid's replay");
                }
                self.wait_for_all(action);
            }
            "waitany" | "waitsome" => {
                action
                    .guesses
                    .push("waitAny doesn't say which requests it takes, so it waits for any");
                self.anonymous += 1;
                match self.all().collect::<Vec<_>>() {
                    requests if requests.len() > self.anonymous => {
                        action.ops.push(Op::Wait { verb: WaitVerb::Waitany, requests })
                    }
                    _ => self.wait_for_all(action),
                }
            }
            name if IGNORED.contains(&name) || name == "testsome" => {}
            name if BARE.iter().any(|start| name.starts_with(start)) => {
                action.ops.push(format!("unreplayable call={}", action.name).parse()?)
            }
            name => {
                let posted = name.strip_prefix('i');
                let mut call = self.collective(posted.unwrap_or(name), action)?;
                call.request = posted.map(|_| self.post(COLLECTIVE, action));
                action.ops.push(Op::Collective(call));
            }
        }
        Ok(())
    }

    fn send(&mut self, name: &str, action: &mut Action) -> Result<(), String> {
        let unit = action.unit(3, self.unit)?;
        if action.signed(0)? == NO_RANK {
            return Ok(());
        }
        let (to, tag, bytes) = (action.int(0)?, action.int(1)?, action.bytes(2, unit)?);
        let posted = name.strip_prefix('i');
        let mode = posted.unwrap_or(name).parse().unwrap_or(Mode::Standard);
        let request = posted.map(|_| self.post((self.rank.into(), to.into(), tag.into()), action));
        action.ops.push(Op::Send { mode, to, tag, bytes, comm: WORLD, request });
        Ok(())
    }

    fn receive(&mut self, is_posted: bool, action: &mut Action) -> Result<(), String> {
        let (source, wanted, unit) =
            (action.signed(0)?, action.signed(1)?, action.unit(3, self.unit)?);
        if source == NO_RANK {
            action.guesses.push(
                "a receive from -333 takes any source here; in SimGrid's replay it never ends",
            );
        }
        let from = (any(source) != ANY_SOURCE).then(|| action.int(0)).transpose()?;
        let tag = (wanted != ANY_TAG).then(|| action.int(1)).transpose()?;
        let bytes = action.bytes(2, unit)?;
        let request = is_posted.then(|| self.post((any(source), self.rank.into(), wanted), action));
        action.ops.push(Op::Recv { from, tag, bytes, comm: WORLD, request });
        Ok(())
    }

    /// Reads a send and receive in one. The format has no tags here, and a side with no rank is
    /// taken for `MPI_PROC_NULL`.
    fn exchange(&self, action: &mut Action) -> Result<(), String> {
        let units = [action.unit(4, self.unit)?, action.unit(5, self.unit)?];
        let (bytes, rbytes) = (action.bytes(0, units[0])?, action.bytes(2, units[1])?);
        let [to, from] =
            [action.signed(1)?, action.signed(3)?].map(|peer| u32::try_from(peer).ok());
        let (comm, request, mode) = (WORLD, None, Mode::Standard);
        action.ops.extend(match (to, from) {
            (Some(to), Some(_)) => {
                Some(Op::Sendrecv { to, tag: 0, bytes, from, rtag: Some(0), rbytes, comm })
            }
            (Some(to), None) => Some(Op::Send { mode, to, tag: 0, bytes, comm, request }),
            (None, Some(_)) => Some(Op::Recv { from, tag: Some(0), bytes: rbytes, comm, request }),
            (None, None) => None,
        });
        Ok(())
    }

    fn collective(&self, name: &str, action: &mut Action) -> Result<Collective, String> {
        let verb = name.replace("reducescatter", "reduce_scatter").parse();
        let verb = verb.map_err(|_| format!("{} is not an action", quoted(action.name)))?;
        let (mut call, n, default) = (Collective::new(verb, WORLD), self.ranks as usize, self.unit);
        match verb {
            Verb::Barrier => {}
            Verb::Bcast | Verb::Reduce | Verb::Allreduce | Verb::Scan | Verb::Exscan => {
                // A reduction has the cost of its operator after the count.
                let root = if verb == Verb::Bcast { 1 } else { 2 };
                let unit = action.unit(root + usize::from(verb.has_root()), default)?;
                call.bytes = action.bytes(0, unit)?;
                call.root = action.root(root)?.filter(|_| verb.has_root());
            }
            Verb::Gather | Verb::Scatter | Verb::Allgather | Verb::Alltoall => {
                let types = 2 + usize::from(verb.has_root());
                // A traced run leaves out a receive count of 0.
                if action.words.len() == types + 1 {
                    action.words.insert(1, "0");
                }
                let units = [action.unit(types, default)?, action.unit(types + 1, default)?];
                (call.bytes, call.rbytes) =
                    (action.bytes(0, units[0])?, Some(action.bytes(1, units[1])?));
                call.root = action.root(2)?.filter(|_| verb.has_root());
            }
            Verb::Gatherv
            | Verb::Scatterv
            | Verb::Allgatherv
            | Verb::Alltoallv
            | Verb::ReduceScatter => self.counted(&mut call, n, action)?,
            Verb::ReduceScatterBlock => {
                return Err(format!("{} is not an action", quoted(action.name)));
            }
        }
        Ok(call)
    }

    /// A collective with a count for each of `n` ranks.
    fn counted(&self, call: &mut Collective, n: usize, action: &mut Action) -> Result<(), String> {
        let (verb, default) = (call.verb, self.unit);
        let types = match verb {
            Verb::Alltoallv => 2 * n + 2,
            _ => n + 1 + usize::from(verb.has_root()),
        };
        if action.words.len() <= n && verb == Verb::ReduceScatter && action.word(0)? == "0" {
            // All that is written of an MPI_Reduce_scatter_block.
            call.verb = Verb::ReduceScatterBlock;
            return Ok(());
        } else if action.words.len() < types {
            return Err(format!(
                "{} has too few counts for {n} ranks; it may be on a split communicator, which the format loses",
                action.name
            ));
        }
        let (sent, received) = (action.unit(types, default)?, action.unit(types + 1, default)?);
        match verb {
            Verb::Gatherv => {
                (call.bytes, call.counts) = (action.bytes(0, sent)?, action.counts(1, n, received)?)
            }
            Verb::Scatterv => {
                (call.counts, call.bytes) = (action.counts(0, n, sent)?, action.bytes(n, received)?)
            }
            Verb::Allgatherv => call.counts = action.counts(1, n, received)?,
            Verb::Alltoallv => {
                (call.counts, call.rcounts) =
                    (action.counts(1, n, sent)?, action.counts(n + 2, n, received)?)
            }
            _ => call.counts = action.counts(0, n, sent)?,
        }
        if verb.has_root() {
            call.root = action.root(n + 1)?;
        }
        Ok(())
    }

    /// Starts a request. A test doesn't say what it found, but one whose envelope is used again
    /// must have succeeded.
    fn post(&mut self, envelope: Envelope, action: &mut Action) -> Id {
        let queue = self.pending.entry(envelope).or_default();
        if let Some((request, _)) = queue.pop_front_if(|&mut (_, is_tested)| is_tested) {
            action.ops.push(Op::RequestFree { request });
            self.spare.push(request);
        }
        let id = self.spare.pop().unwrap_or(self.ids);
        self.ids = self.ids.max(id + 1);
        queue.push_back((id, false));
        id
    }

    /// Completes or tests a request. One that isn't there has completed in a test, or had no peer.
    fn complete(&mut self, envelope: Envelope, is_test: bool, action: &mut Action) -> Option<()> {
        let queue = self.pending.get_mut(&envelope)?;
        if is_test {
            queue.front_mut()?.1 = true;
            return None;
        }
        let (id, _) = queue.pop_front()?;
        if queue.is_empty() {
            self.pending.remove(&envelope);
        }
        self.spare.push(id);
        action.ops.push(Op::Wait { verb: WaitVerb::Wait, requests: vec![id] });
        Some(())
    }

    fn all(&self) -> impl Iterator<Item = Id> {
        self.pending.values().flatten().map(|&(id, _)| id)
    }

    fn wait_for_all(&mut self, action: &mut Action) {
        let requests: Vec<_> = self.all().collect();
        self.spare.extend(&requests);
        (self.pending, self.anonymous) = Default::default();
        action.ops.extend(
            (!requests.is_empty()).then_some(Op::Wait { verb: WaitVerb::Waitall, requests }),
        );
    }
}

fn any(source: i64) -> i64 {
    if source == NO_RANK { ANY_SOURCE } else { source }
}
