//! Fills in what an MPI step leaves out.

use super::Lowering;
use crate::scenario::decode::{Brief, Pairs};
use crate::scenario::place::{Located, Place};
use crate::scenario::plan::mpi::{Call, Exchange, FileCall, MAX_COUNT, Mpi, Operands, RawFile};
use crate::scenario::plan::mpi::{Window, WindowCall};
use crate::scenario::plan::{Communicator, Datatype, Element, Number, Scope};
use crate::scenario::problem::Problem;
use crate::scenario::syntax::steps::Action as Written;
use crate::scenario::syntax::{Word, mpi as syntax};
use crate::scenario::values;

const ANY: &str = "any";
const DEFAULT_WINDOW: &str = "win";
const DEFAULT_FILE: &str = "data.bin";
/// Those whose sums are exact, and that every MPI reduces.
const TERMS: [Element; 3] = [Element::I32, Element::I64, Element::F64];

/// What MPI steps can name. Windows and files are in the order of the steps that make them.
#[derive(Default)]
pub struct Names {
    types: Vec<Datatype>,
    windows: Vec<(Window, Communicator)>,
    files: Vec<(RawFile, Communicator)>,
}

fn numbers() -> impl Iterator<Item = Datatype> {
    let elements = Element::NAMED.into_iter().map(|(_, element)| element);
    elements.filter(|&element| element != Element::VariableText).map(Datatype::plain)
}

impl Names {
    pub fn new(written: &Pairs<syntax::Datatype>, constants: &Scope) -> Result<Self, Problem> {
        let mut types: Vec<_> = numbers().collect();
        for (name, syntax::Datatype { of, length, blocks, stride, extent }) in &written.0 {
            values::name(name, "a type", &Element::NAMED.map(|(name, _)| name))?;
            if numbers().all(|number| number.element != of.value) {
                return Err(of.problem("an MPI type is made of numbers"));
            }
            let size = |number: Option<&Number>, least, what| {
                number.map_or(Ok(least), |n| values::within(least..=MAX_COUNT, what, n, constants))
            };
            let length = size(Some(length), 1, "the length")?;
            let mut datatype = Datatype {
                name: name.value.clone(),
                blocks: size(blocks.as_ref(), 1, "the number of blocks")?,
                length,
                stride: size(stride.as_ref(), length, "the stride")?,
                ..Datatype::plain(of.value)
            };
            datatype.extent = size(extent.as_ref(), datatype.span(), "the extent")?;
            if datatype.extent.saturating_mul(of.size() as u64) > MAX_COUNT {
                return Err(
                    name.problem(format!("one item of `{name}` must be smaller than 2 GiB"))
                );
            }
            types.push(datatype);
        }
        Ok(Self { types, ..Self::default() })
    }

    fn datatype(&self, name: Option<&Word>) -> Result<Datatype, Problem> {
        let Some(name) = name else { return Ok(Datatype::plain(Element::U8)) };
        let exact = self.types.iter().find(|known| known.name == name.value).cloned();
        exact.or(numbers().find(|number| number.name.eq_ignore_ascii_case(name))).ok_or_else(|| {
            Problem::unknown("type", name, self.types.iter().map(|known| &*known.name))
                .at(name.place())
        })
    }
}
/// The type of a reduction or a window.
fn term(name: Option<&Word>) -> Result<Element, Problem> {
    let Some(name) = name else { return Ok(Element::F64) };
    let term = TERMS.into_iter().find(|term| term.to_string().eq_ignore_ascii_case(name));
    term.ok_or_else(|| name.problem("a reduction or a window is of i32, i64 or f64"))
}

/// The last of `made` with this name, or else the last of all.
fn recall<T: Clone>(
    made: &[(T, Communicator)],
    name_of: fn(&T) -> &str,
    wanted: &Option<Word>,
    (kind, step): (&str, &str),
) -> Result<(T, Communicator), Problem> {
    let is_meant =
        |(one, _): &&(T, _)| wanted.as_ref().is_none_or(|name| name.value == name_of(one));
    made.iter().rfind(is_meant).cloned().ok_or_else(|| match wanted {
        Some(name) if !made.is_empty() => {
            Problem::unknown(kind, name, made.iter().map(|(one, _)| name_of(one))).at(name.place())
        }
        _ => Problem::new(format!("no {kind} is open on any rank: there is no `{step}` above")),
    })
}

/// Adds something to `made`, in which a name always stands for the same.
fn remember<T: PartialEq>(
    made: &mut Vec<(T, Communicator)>,
    name_of: fn(&T) -> &str,
    new: (T, Communicator),
) -> Result<(), Problem> {
    let name = name_of(&new.0);
    if made.iter().any(|old| name_of(&old.0) == name && *old != new) {
        return Err(Problem::new(format!("a step above gives `{name}` other settings"))
            .help("give this one the same, or another `name`"));
    }
    made.push(new);
    Ok(())
}

fn refuse<T>(setting: &Option<Located<T>>, reason: &str) -> Result<(), Problem> {
    setting.as_ref().map_or(Ok(()), |setting| Err(setting.problem(reason)))
}

fn request(name: &Option<Word>, blocks: bool) -> Result<Option<String>, Problem> {
    if blocks {
        return refuse(name, "only `isend` and `irecv` have a request").map(|()| None);
    }
    name.iter().try_for_each(|name| values::name(name, "a request", &[]))?;
    Ok(Some(name.as_ref().map(|name| name.value.clone()).unwrap_or_default()))
}

impl Lowering<'_> {
    /// `written` is none of HDF5's actions.
    pub(super) fn mpi(&mut self, written: &Written, place: Place) -> Result<Mpi, Problem> {
        let or = |number: &Option<Number>, default: u32| {
            number.clone().unwrap_or(place.with(default.into()))
        };
        let mut operands =
            Operands { peer: None, tag: None, count: or(&None, 0), at: or(&None, 0) };
        let (call, on) = match written {
            Written::Send(Brief(step)) | Written::Isend(Brief(step)) => {
                (operands.peer, operands.tag) = (Some(step.to.clone()), Some(or(&step.tag, 0)));
                operands.count = or(&step.count, 1);
                let call = Call::Send {
                    datatype: self.mpi.datatype(step.datatype.as_ref())?,
                    synchronous: step.synchronous.unwrap_or(false),
                    request: request(&step.request, matches!(written, Written::Send(_)))?,
                };
                (call, self.communicator(&step.communicator)?)
            }
            Written::Recv(Brief(step)) | Written::Irecv(Brief(step)) => {
                let exact =
                    |n: Number| Some(n).filter(|n| !n.to_string().eq_ignore_ascii_case(ANY));
                (operands.peer, operands.tag) = (exact(step.from.clone()), exact(or(&step.tag, 0)));
                operands.count = or(&step.count, 1);
                let call = Call::Receive {
                    datatype: self.mpi.datatype(step.datatype.as_ref())?,
                    request: request(&step.request, matches!(written, Written::Recv(_)))?,
                };
                (call, self.communicator(&step.communicator)?)
            }
            Written::Wait(Brief(step)) => (
                Call::Wait(step.request.as_ref().map(|name| name.value.clone())),
                Communicator::World,
            ),
            Written::Bcast(Brief(step))
            | Written::Gather(Brief(step))
            | Written::Scatter(Brief(step))
            | Written::Reduce(Brief(step)) => {
                (operands.peer, operands.count) = (Some(or(&step.root, 0)), or(&step.count, 1));
                (self.collective(written, step)?, self.communicator(&step.communicator)?)
            }
            Written::Allgather(Brief(step))
            | Written::Alltoall(Brief(step))
            | Written::Allreduce(Brief(step)) => {
                refuse(&step.root, "this collective has no root")?;
                operands.count = or(&step.count, 1);
                (self.collective(written, step)?, self.communicator(&step.communicator)?)
            }
            Written::AllocateWindow(Brief(step)) => {
                step.name.iter().try_for_each(|name| values::name(name, "a window", &[]))?;
                let window = Window {
                    name: step.name.as_ref().map_or(DEFAULT_WINDOW, |name| name).into(),
                    element: term(step.datatype.as_ref())?,
                    count: values::within(0..=MAX_COUNT, "the count", &step.count, self.constants)?,
                    verify: step.verify.unwrap_or(true),
                };
                let new = (window, self.communicator(&step.communicator)?);
                remember(&mut self.mpi.windows, |window| &window.name, new)?;
                self.on_window(&None, WindowCall::Allocate)?
            }
            Written::Fence(Brief(step)) => self.on_window(&step.window, WindowCall::Fence)?,
            Written::FreeWindow(Brief(step)) => self.on_window(&step.window, WindowCall::Free)?,
            Written::Put(Brief(step))
            | Written::Get(Brief(step))
            | Written::Accumulate(Brief(step)) => {
                operands.peer = Some(step.target.clone());
                (operands.count, operands.at) = (or(&step.count, 1), or(&step.at, 0));
                let call = match written {
                    Written::Put(_) => WindowCall::Put,
                    Written::Get(_) => WindowCall::Get,
                    _ => WindowCall::Accumulate,
                };
                self.on_window(&step.window, call)?
            }
            Written::MpiOpen(Brief(step)) => {
                let name =
                    step.name.as_ref().map_or(Ok(DEFAULT_FILE.into()), values::raw_file_name)?;
                let file = RawFile { name, full: step.full.unwrap_or(false) };
                let new = (file, self.communicator(&step.communicator)?);
                remember(&mut self.mpi.files, |file| &file.name, new)?;
                let hints = values::hints(step.hints.clone().unwrap_or_default())?;
                self.on_file(&None, FileCall::Open { hints })?
            }
            Written::MpiSetView(Brief(step)) => {
                operands.at = or(&step.displacement, 0);
                self.on_file(
                    &step.file,
                    FileCall::SetView(self.mpi.datatype(Some(&step.datatype))?),
                )?
            }
            Written::MpiWrite(Brief(step)) | Written::MpiRead(Brief(step)) => {
                (operands.count, operands.at) = (step.count.clone(), or(&step.at, 0));
                let (transfer, verify) =
                    (step.transfer.unwrap_or_default(), step.verify.unwrap_or(true));
                let call = match written {
                    Written::MpiWrite(_) => FileCall::Write { transfer, verify },
                    _ => FileCall::Read { transfer, verify },
                };
                self.on_file(&step.file, call)?
            }
            Written::MpiSync(Brief(step)) => self.on_file(&step.file, FileCall::Sync)?,
            Written::MpiClose(Brief(step)) => self.on_file(&step.file, FileCall::Close)?,
            Written::MpiAbort(Brief(step)) => {
                let code = values::within(1..=255, "the code", &or(&step.code, 1), self.constants)?;
                (Call::AbortJob(code as u8), Communicator::World)
            }
            Written::Abort(()) => (Call::Abort, Communicator::World),
            Written::CreateFile(_)
            | Written::OpenFile(_)
            | Written::Flush(_)
            | Written::CloseFile(_)
            | Written::CreateGroup(_)
            | Written::OpenGroup(_)
            | Written::CloseGroup(_)
            | Written::CreateDataset(_)
            | Written::OpenDataset(_)
            | Written::SetExtent(_)
            | Written::Write(_)
            | Written::Read(_)
            | Written::CloseDataset(_)
            | Written::CreateAttribute(_)
            | Written::OpenAttribute(_)
            | Written::WriteAttribute(_)
            | Written::ReadAttribute(_)
            | Written::CloseAttribute(_)
            | Written::Barrier(_) => unreachable!("`action` has lowered it"),
        };
        operands.numbers().for_each(|number| self.check_names(number, [&number.value]));
        Ok(Mpi { call, on, operands })
    }

    fn collective(&self, written: &Written, step: &syntax::Collective) -> Result<Call, Problem> {
        let in_place = step.in_place.as_deref() == Some(&true);
        let kind = match written {
            Written::Bcast(_) => {
                refuse(&step.in_place, "a broadcast has only one buffer")?;
                Exchange::Bcast
            }
            Written::Gather(_) => Exchange::Gather,
            Written::Scatter(_) => Exchange::Scatter,
            Written::Allgather(_) => Exchange::Allgather,
            Written::Alltoall(_) => Exchange::Alltoall,
            _ => {
                let op = step.op.as_deref().copied().unwrap_or_default();
                return Ok(Call::Reduce { element: term(step.datatype.as_ref())?, op, in_place });
            }
        };
        refuse(&step.op, "only a reduction has an `op`")?;
        Ok(Call::Exchange { kind, datatype: self.mpi.datatype(step.datatype.as_ref())?, in_place })
    }

    fn on_window(
        &self,
        name: &Option<Word>,
        call: WindowCall,
    ) -> Result<(Call, Communicator), Problem> {
        let (window, on) =
            recall(&self.mpi.windows, |window| &window.name, name, ("window", "allocate_window"))?;
        Ok((Call::Window(window, call), on))
    }

    fn on_file(
        &self,
        name: &Option<Word>,
        call: FileCall,
    ) -> Result<(Call, Communicator), Problem> {
        let (file, on) = recall(&self.mpi.files, |file| &file.name, name, ("file", "mpi_open"))?;
        Ok((Call::File(file, call), on))
    }
}
