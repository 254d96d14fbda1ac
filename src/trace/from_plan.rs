//! The trace that a plan's MPI steps would leave.

use foldhash::HashMap;

use super::intake::Intake;
use super::op::*;
use super::{Format, Line, Malformed, Trace};
use crate::scenario::plan::mpi::{Call, Exchange, FileCall, Mpi, Operands, WindowCall};
use crate::scenario::plan::{Communicator, Datatype, Division, Element, Facts, Plan, Transfer};

impl Trace {
    /// The trace of a plan, without its HDF5 steps. `host` numbers the host of each rank.
    pub fn of_plan(plan: &Plan, name: &str, host: &dyn Fn(u32) -> u32) -> Result<Self, Malformed> {
        let mut intake = Intake::new(Format::Trace, plan.ranks)?;
        let (mut line, mut files) = (Line { file: name, number: 0 }, HashMap::default());
        let unsound = |_| Malformed(format!("{name} has a step that can't be worked out"));
        for rank in 0..plan.ranks {
            let mut taken = Ok(());
            let mut add = |op: Op| {
                line.number += 1;
                if taken.is_ok() {
                    taken = intake.add(line, rank, &op);
                }
            };
            let mut colors = HashMap::default();
            for (new, (name, division)) in (SELF + 1..).zip(&plan.communicators) {
                let color = match division {
                    Division::Hosts => Some(host(rank)),
                    Division::Colour(colour) => {
                        colour.integer(&plan.scope(rank)).map_err(unsound)?.try_into().ok()
                    }
                    Division::Grid(grid) => match &grid.parent {
                        Communicator::World => Some(0),
                        Communicator::Alone => Some(rank),
                        Communicator::Split(name) => colors[name],
                    },
                };
                colors.insert(name, color);
                add(Op::CommSplit { comm: WORLD, color, key: 0, new: color.map(|_| new) });
            }
            let mut walker = Walker::new(plan, &mut files);
            let walked = plan.walk(&plan.steps, rank, &mut |action, scope| {
                let op = match action.facts() {
                    _ if walker.has_ended => None,
                    Facts::Barrier(on) => {
                        Some(Op::Collective(Collective::new(Verb::Barrier, walker.comm(on))))
                    }
                    Facts::Mpi(step) => walker.op(step, step.operands.evaluate(scope)?),
                    Facts::Hdf5(_) => None,
                };
                op.into_iter().for_each(&mut add);
                Ok(())
            });
            walked.map_err(unsound)?;
            if !walker.has_ended {
                add(Op::End(Ending::Finalize));
            }
            taken?;
        }
        intake.finish(line)
    }
}

struct Walker<'p, 'f> {
    plan: &'p Plan,
    /// The number of each file, which is the same on all ranks.
    files: &'f mut HashMap<&'p str, Id>,
    windows: HashMap<&'p str, Id>,
    views: HashMap<Id, (u64, Datatype)>,
    /// The name of each request that is pending, by its id; and the ids that are free again.
    requests: Vec<(Id, &'p str)>,
    spare: Vec<Id>,
    has_ended: bool,
}

impl<'p, 'f> Walker<'p, 'f> {
    fn new(plan: &'p Plan, files: &'f mut HashMap<&'p str, Id>) -> Self {
        let (windows, views, requests, spare) = Default::default();
        Self { plan, files, windows, views, requests, spare, has_ended: false }
    }

    fn comm(&self, communicator: &Communicator) -> Id {
        match communicator {
            Communicator::World => WORLD,
            Communicator::Alone => SELF,
            Communicator::Split(name) => {
                let before = self.plan.communicators.iter().take_while(|(own, _)| own != name);
                SELF + 1 + before.count() as Id
            }
        }
    }

    fn post(&mut self, name: &'p Option<String>) -> Option<Id> {
        let name = name.as_deref()?;
        let id = self.spare.pop().unwrap_or(self.requests.len() as Id);
        self.requests.push((id, name));
        Some(id)
    }

    fn op(
        &mut self,
        step: &'p Mpi,
        Operands { peer, tag, count, at }: Operands<u64>,
    ) -> Option<Op> {
        let [peer, tag] = [peer, tag].map(|number| number.map(|number| number as u32));
        let (comm, to) = (self.comm(&step.on), peer.unwrap_or(0));
        let collective = |verb, bytes| {
            Op::Collective(Collective { root: peer, bytes, ..Collective::new(verb, comm) })
        };
        Some(match &step.call {
            Call::Send { datatype, synchronous, request } => {
                let mode = if *synchronous { Mode::Synchronous } else { Mode::Standard };
                let (tag, bytes) = (tag.unwrap_or(0), datatype.bytes(count));
                Op::Send { mode, to, tag, bytes, comm, request: self.post(request) }
            }
            Call::Receive { datatype, request } => {
                let bytes = datatype.bytes(count);
                Op::Recv { from: peer, tag, bytes, comm, request: self.post(request) }
            }
            Call::Wait(name) => {
                let is_meant =
                    |(_, own): &mut (Id, &str)| name.as_ref().is_none_or(|name| name == own);
                let requests: Vec<_> =
                    self.requests.extract_if(.., is_meant).map(|(id, _)| id).collect();
                self.spare.extend(&requests);
                let verb = if requests.len().checked_sub(1)? == 0 {
                    WaitVerb::Wait
                } else {
                    WaitVerb::Waitall
                };
                Op::Wait { verb, requests }
            }
            Call::Exchange { kind, datatype, .. } => {
                let verb = match kind {
                    Exchange::Bcast => Verb::Bcast,
                    Exchange::Gather => Verb::Gather,
                    Exchange::Scatter => Verb::Scatter,
                    Exchange::Allgather => Verb::Allgather,
                    Exchange::Alltoall => Verb::Alltoall,
                };
                collective(verb, datatype.bytes(count))
            }
            Call::Reduce { element, .. } => {
                let verb = if peer.is_some() { Verb::Reduce } else { Verb::Allreduce };
                collective(verb, count * element.size() as u64)
            }
            Call::Window(window, call) => {
                let (win, size) =
                    (number(&mut self.windows, &window.name), window.element.size() as u64);
                let rma = |verb| Op::Rma { verb, win, to, at, bytes: count * size };
                match call {
                    WindowCall::Allocate => Op::WinCreate {
                        verb: WinOrigin::Allocate,
                        comm,
                        new: win,
                        bytes: window.count * size,
                        unit: size as u32,
                    },
                    WindowCall::Fence => Op::Win { verb: WinVerb::Fence, win },
                    WindowCall::Free => Op::Win { verb: WinVerb::Free, win },
                    WindowCall::Put => rma(RmaVerb::Put),
                    WindowCall::Get => rma(RmaVerb::Get),
                    WindowCall::Accumulate => rma(RmaVerb::Accumulate),
                }
            }
            Call::File(file, call) => {
                let file = number(self.files, &file.name);
                self.on_file(file, call, comm, at..at + count)
            }
            Call::AbortJob(code) => self.end(Ending::Abort { code: (*code).into() }),
            Call::Abort => self.end(Ending::Exit { code: 128 + libc::SIGABRT }),
        })
    }

    fn on_file(&mut self, file: Id, call: &FileCall, comm: Id, items: std::ops::Range<u64>) -> Op {
        let verb = match call {
            FileCall::Open { .. } => {
                self.views.insert(file, (0, Datatype::plain(Element::U8)));
                return Op::FileOpen { comm, new: file, name: file };
            }
            FileCall::SetView(view) => {
                self.views.insert(file, (items.start, view.clone()));
                return Op::File { verb: FileVerb::SetView, file };
            }
            FileCall::Sync => return Op::File { verb: FileVerb::Sync, file },
            FileCall::Close => return Op::File { verb: FileVerb::Close, file },
            FileCall::Write { transfer: Transfer::Collective, .. } => AccessVerb::WriteAll,
            FileCall::Write { .. } => AccessVerb::Write,
            FileCall::Read { transfer: Transfer::Collective, .. } => AccessVerb::ReadAll,
            FileCall::Read { .. } => AccessVerb::Read,
        };
        let (start, view) = &self.views[&file];
        let bytes =
            items.start * view.element.size() as u64..items.end * view.element.size() as u64;
        let first = view.runs(bytes.clone()).next().map_or(0, |run| run.start);
        Op::FileAccess {
            verb,
            file,
            at: start.saturating_add(first),
            bytes: bytes.end - bytes.start,
        }
    }

    fn end(&mut self, ending: Ending) -> Op {
        self.has_ended = true;
        Op::End(ending)
    }
}

fn number<'p>(known: &mut HashMap<&'p str, Id>, name: &'p str) -> Id {
    let next = known.len() as Id;
    *known.entry(name).or_insert(next)
}
