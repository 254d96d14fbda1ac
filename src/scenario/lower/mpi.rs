//! Fills in what an MPI step leaves out.

use super::Lowering;
use crate::scenario::decode::Pairs;
use crate::scenario::location::{Located, Place};
use crate::scenario::plan::mpi::{Call, Exchange, FileCall, MAX_COUNT, Mpi, Operands, RawFile};
use crate::scenario::plan::mpi::{Window, WindowCall};
use crate::scenario::plan::{
    Action, Communicator, Datatype, Division, Element, Grid, Number, Scope,
};
use crate::scenario::problem::Problem;
use crate::scenario::syntax::{Word, mpi as syntax};
use crate::scenario::values;

const ANY: &str = "any";
const DEFAULT_WINDOW: &str = "win";
const DEFAULT_FILE: &str = "data.bin";
/// The types of reductions and windows: their sums are exact, and every MPI reduces them.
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

/// A setting's number, or else `default` at the step's place.
fn or(number: &Option<Number>, default: u32, place: Place) -> Number {
    number.clone().unwrap_or(place.with(default.into()))
}

/// The operands of a call that takes none.
pub fn no_operands(place: Place) -> Operands<Number> {
    Operands { peer: None, tag: None, count: place.with(0.into()), at: place.with(0.into()) }
}

fn collective_operands(
    step: &syntax::Collective,
    has_root: bool,
    place: Place,
) -> Result<Operands<Number>, Problem> {
    if !has_root {
        refuse(&step.root, "this collective has no root")?;
    }
    let peer = has_root.then(|| or(&step.root, 0, place));
    Ok(Operands { peer, count: or(&step.count, 1, place), ..no_operands(place) })
}

type MpiAction = Result<Action, Problem>;

impl Lowering<'_> {
    pub(super) fn division(&self, written: &syntax::Division) -> Result<Division, Problem> {
        let syntax::Cartesian { cartesian, periodic, of } = match written {
            syntax::Division::Type(syntax::SplitType { kind: syntax::SplitKind::Shared }) => {
                return Ok(Division::Hosts);
            }
            syntax::Division::Cartesian(grid) => grid,
        };
        if let Some(periodic) = periodic.as_ref().filter(|it| it.len() != cartesian.len()) {
            return Err(periodic.problem("give one value for each dimension of the grid"));
        } else if cartesian.is_empty() {
            return Err(cartesian.problem("a grid has at least one dimension"));
        }
        let size = |size| values::within(values::RANKS, "a dimension", size, self.constants);
        Ok(Division::Grid(Grid {
            parent: self.communicator(of)?,
            shape: cartesian.with(cartesian.iter().map(size).collect::<Result<_, _>>()?),
            is_periodic: periodic.as_deref().cloned().unwrap_or(vec![false; cartesian.len()]),
        }))
    }

    pub(super) fn mpi_action(
        &mut self,
        call: Call,
        on: Communicator,
        operands: Operands<Number>,
    ) -> Action {
        operands.numbers().for_each(|number| self.check_names(number, [&number.value]));
        Action::Mpi(Mpi { call, on, operands }.into())
    }

    pub(super) fn send(&mut self, step: &syntax::Send, blocks: bool, place: Place) -> MpiAction {
        let call = Call::Send {
            datatype: self.mpi.datatype(step.datatype.as_ref())?,
            synchronous: step.synchronous.unwrap_or(false),
            request: request(&step.request, blocks)?,
        };
        let operands = Operands {
            peer: Some(step.to.clone()),
            tag: Some(or(&step.tag, 0, place)),
            count: or(&step.count, 1, place),
            ..no_operands(place)
        };
        Ok(self.mpi_action(call, self.communicator(&step.communicator)?, operands))
    }

    pub(super) fn receive(
        &mut self,
        step: &syntax::Receive,
        blocks: bool,
        place: Place,
    ) -> MpiAction {
        let call = Call::Receive {
            datatype: self.mpi.datatype(step.datatype.as_ref())?,
            request: request(&step.request, blocks)?,
        };
        let exact = |n: Number| Some(n).filter(|n| !n.to_string().eq_ignore_ascii_case(ANY));
        let operands = Operands {
            peer: exact(step.from.clone()),
            tag: exact(or(&step.tag, 0, place)),
            count: or(&step.count, 1, place),
            ..no_operands(place)
        };
        Ok(self.mpi_action(call, self.communicator(&step.communicator)?, operands))
    }

    pub(super) fn wait(&mut self, step: &syntax::Wait, place: Place) -> Action {
        let call = Call::Wait(step.request.as_ref().map(|name| name.value.clone()));
        self.mpi_action(call, Communicator::World, no_operands(place))
    }

    pub(super) fn exchange(
        &mut self,
        step: &syntax::Collective,
        kind: Exchange,
        place: Place,
    ) -> MpiAction {
        let has_root = match kind {
            Exchange::Bcast | Exchange::Gather | Exchange::Scatter => true,
            Exchange::Allgather | Exchange::Alltoall => false,
        };
        let operands = collective_operands(step, has_root, place)?;
        if kind == Exchange::Bcast {
            refuse(&step.in_place, "a broadcast has only one buffer")?;
        }
        refuse(&step.op, "only a reduction has an `op`")?;
        let call = Call::Exchange {
            kind,
            datatype: self.mpi.datatype(step.datatype.as_ref())?,
            in_place: step.in_place.as_deref() == Some(&true),
        };
        Ok(self.mpi_action(call, self.communicator(&step.communicator)?, operands))
    }

    pub(super) fn reduce(
        &mut self,
        step: &syntax::Collective,
        has_root: bool,
        place: Place,
    ) -> MpiAction {
        let operands = collective_operands(step, has_root, place)?;
        let call = Call::Reduce {
            element: term(step.datatype.as_ref())?,
            op: step.op.as_deref().copied().unwrap_or_default(),
            in_place: step.in_place.as_deref() == Some(&true),
        };
        Ok(self.mpi_action(call, self.communicator(&step.communicator)?, operands))
    }

    pub(super) fn allocate_window(
        &mut self,
        step: &syntax::AllocateWindow,
        place: Place,
    ) -> MpiAction {
        step.name.iter().try_for_each(|name| values::name(name, "a window", &[]))?;
        let window = Window {
            name: step.name.as_ref().map_or(DEFAULT_WINDOW, |name| name).into(),
            element: term(step.datatype.as_ref())?,
            count: values::within(0..=MAX_COUNT, "the count", &step.count, self.constants)?,
            verify: step.verify.unwrap_or(true),
        };
        let new = (window, self.communicator(&step.communicator)?);
        remember(&mut self.mpi.windows, |window| &window.name, new)?;
        self.on_window(&None, WindowCall::Allocate, no_operands(place))
    }

    pub(super) fn one_sided(
        &mut self,
        step: &syntax::OneSided,
        call: WindowCall,
        place: Place,
    ) -> MpiAction {
        let operands = Operands {
            peer: Some(step.target.clone()),
            tag: None,
            count: or(&step.count, 1, place),
            at: or(&step.at, 0, place),
        };
        self.on_window(&step.window, call, operands)
    }

    pub(super) fn open_raw(&mut self, step: &syntax::OpenRaw, place: Place) -> MpiAction {
        let name = step.name.as_ref().map_or(Ok(DEFAULT_FILE.into()), values::raw_file_name)?;
        let file = RawFile { name, full: step.full.unwrap_or(false) };
        let new = (file, self.communicator(&step.communicator)?);
        remember(&mut self.mpi.files, |file| &file.name, new)?;
        let hints = values::hints(step.hints.clone().unwrap_or_default())?;
        self.on_file(&None, FileCall::Open { hints }, no_operands(place))
    }

    pub(super) fn set_view(&mut self, step: &syntax::SetView, place: Place) -> MpiAction {
        let call = FileCall::SetView(self.mpi.datatype(Some(&step.datatype))?);
        let operands = Operands { at: or(&step.displacement, 0, place), ..no_operands(place) };
        self.on_file(&step.file, call, operands)
    }

    pub(super) fn move_raw(
        &mut self,
        step: &syntax::MoveRaw,
        is_write: bool,
        place: Place,
    ) -> MpiAction {
        let (transfer, verify) = (step.transfer.unwrap_or_default(), step.verify.unwrap_or(true));
        let call = match is_write {
            true => FileCall::Write { transfer, verify },
            false => FileCall::Read { transfer, verify },
        };
        let (count, at) = (step.count.clone(), or(&step.at, 0, place));
        self.on_file(&step.file, call, Operands { count, at, ..no_operands(place) })
    }

    pub(super) fn abort_job(&mut self, step: &syntax::AbortJob, place: Place) -> MpiAction {
        let code = values::within(1..=255, "the code", &or(&step.code, 1, place), self.constants)?;
        Ok(self.mpi_action(Call::AbortJob(code as u8), Communicator::World, no_operands(place)))
    }

    pub(super) fn on_window(
        &mut self,
        name: &Option<Word>,
        call: WindowCall,
        operands: Operands<Number>,
    ) -> MpiAction {
        let (window, on) =
            recall(&self.mpi.windows, |window| &window.name, name, ("window", "allocate_window"))?;
        Ok(self.mpi_action(Call::Window(window, call), on, operands))
    }

    pub(super) fn on_file(
        &mut self,
        name: &Option<Word>,
        call: FileCall,
        operands: Operands<Number>,
    ) -> MpiAction {
        let (file, on) = recall(&self.mpi.files, |file| &file.name, name, ("file", "mpi_open"))?;
        Ok(self.mpi_action(Call::File(file, call), on, operands))
    }
}
