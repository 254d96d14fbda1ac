//! Fills in what one action leaves out.

use super::Lowering;
use super::context::Form;
use super::mpi::no_operands;
use crate::scenario::decode::Brief;
use crate::scenario::location::{Located, Place};
use crate::scenario::plan::mpi::{Call, Exchange, FileCall, WindowCall};
use crate::scenario::plan::{
    Action, Communicator, Creation, Data, Driver, Kind, Member, Name, Number,
};
use crate::scenario::plan::{Object, Open, Selection, Template, Transfer};
use crate::scenario::problem::Problem;
use crate::scenario::syntax::steps::{self, Action as Written, Select};
use crate::scenario::syntax::{self, Word};
use crate::scenario::{DEFAULT_FILE, values};
use crate::util::text;

const UNLIMITED: &str = "unlimited";

/// Whether a step makes or opens its object, or needs it open already.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    New,
    Open,
}

impl Lowering<'_> {
    pub(super) fn action(&mut self, written: &Written, place: Place) -> Result<Action, Problem> {
        Ok(match written {
            Written::CreateFile(Brief(step)) => {
                let file = self.named_file(&step.name, place)?;
                let open = self.open(
                    step.driver.unwrap_or(Driver::Mpio),
                    &step.communicator,
                    step.settings(),
                )?;
                Action::CreateFile { file, open, verify: step.verify.unwrap_or(true) }
            }
            Written::OpenFile(Brief(step)) => {
                let file = match self.context.last(Kind::File) {
                    Some(_) => self.file(&step.name)?,
                    None => self.named_file(&step.name, place)?,
                };
                let earlier = self.context.file(&file);
                let driver =
                    earlier.map_or(Driver::Mpio, |file| file.open.driver.through(Member::Mpio));
                let verify = step.verify.unwrap_or(earlier.is_none_or(|file| file.verify));
                let open =
                    self.open(step.driver.unwrap_or(driver), &step.communicator, step.settings())?;
                Action::OpenFile { file, open, read_only: step.read_only.unwrap_or(false), verify }
            }
            Written::Flush(Brief(step)) => Action::Flush(self.file(&step.name)?),
            Written::CloseFile(Brief(step)) => Action::Close(self.file(&step.name)?),
            Written::CreateGroup(Brief(step)) => Action::CreateGroup {
                group: self.member(Kind::Group, Some(&step.path), &step.file, Need::New)?,
                track_times: step.track_times,
            },
            Written::OpenGroup(Brief(step)) => {
                Action::Open(self.path(Kind::Group, step, Need::New)?)
            }
            Written::CloseGroup(Brief(step)) => {
                Action::Close(self.path(Kind::Group, step, Need::Open)?)
            }
            Written::CreateDataset(step) => Action::CreateDataset {
                dataset: self.member(Kind::Dataset, Some(&step.path), &step.file, Need::New)?,
                element: step.element,
                shape: self.shape(&step.shape, 1)?,
                creation: self.creation(step.settings(), step.shape.len())?,
            },
            Written::OpenDataset(Brief(step)) => {
                Action::Open(self.path(Kind::Dataset, step, Need::New)?)
            }
            Written::CloseDataset(Brief(step)) => {
                Action::Close(self.path(Kind::Dataset, step, Need::Open)?)
            }
            Written::SetExtent(step) => {
                let dataset =
                    self.member(Kind::Dataset, step.dataset.as_ref(), &step.file, Need::Open)?;
                let dimensions = self.form(&dataset)?.shape.len();
                Action::SetExtent {
                    dataset,
                    shape: self.per_dimension(&step.shape, "the extent", dimensions)?,
                }
            }
            Written::Write(Brief(step)) => {
                let (object, data) = self.dataset_data(step)?;
                self.write(object, data, step.transfer.unwrap_or_default(), step.verify)
            }
            Written::Read(Brief(step)) => {
                let (object, data) = self.dataset_data(step)?;
                let transfer = step.transfer.unwrap_or_default();
                Action::Read { object, data, transfer, verify: step.verify.unwrap_or(true) }
            }
            Written::CreateAttribute(step) => Action::CreateAttribute {
                attribute: self.attribute_of(
                    &step.name,
                    [&step.group, &step.dataset],
                    &step.file,
                )?,
                element: step.element,
                shape: self.shape(step.shape.as_ref().unwrap_or(&place.with(Vec::new())), 0)?,
            },
            Written::OpenAttribute(Brief(step)) => Action::Open(self.attribute(step)?),
            Written::CloseAttribute(Brief(step)) => Action::Close(self.attribute(step)?),
            Written::WriteAttribute(Brief(step)) => {
                let (object, data) = self.attribute_data(step)?;
                self.write(object, data, Transfer::Independent, None)
            }
            Written::ReadAttribute(Brief(step)) => {
                let (object, data) = self.attribute_data(step)?;
                Action::Read { object, data, transfer: Transfer::Independent, verify: true }
            }
            Written::DeleteLink(Brief(step)) => {
                let group = self.member(Kind::Group, Some(&step.path), &step.file, Need::New)?;
                let dataset = Object { kind: Kind::Dataset, ..group.clone() };
                Action::DeleteLink(if self.context.form(&dataset).is_some() {
                    dataset
                } else {
                    group
                })
            }
            Written::Barrier(Brief(step)) => {
                Action::Barrier(self.communicator(&step.communicator)?)
            }
            Written::Send(Brief(step)) => self.send(step, true, place)?,
            Written::Isend(Brief(step)) => self.send(step, false, place)?,
            Written::Recv(Brief(step)) => self.receive(step, true, place)?,
            Written::Irecv(Brief(step)) => self.receive(step, false, place)?,
            Written::Wait(Brief(step)) => self.wait(step, place),
            Written::Bcast(Brief(step)) => self.exchange(step, Exchange::Bcast, place)?,
            Written::Gather(Brief(step)) => self.exchange(step, Exchange::Gather, place)?,
            Written::Scatter(Brief(step)) => self.exchange(step, Exchange::Scatter, place)?,
            Written::Allgather(Brief(step)) => self.exchange(step, Exchange::Allgather, place)?,
            Written::Alltoall(Brief(step)) => self.exchange(step, Exchange::Alltoall, place)?,
            Written::Reduce(Brief(step)) => self.reduce(step, true, place)?,
            Written::Allreduce(Brief(step)) => self.reduce(step, false, place)?,
            Written::AllocateWindow(Brief(step)) => self.allocate_window(step, place)?,
            Written::Fence(Brief(step)) => {
                self.on_window(&step.window, WindowCall::Fence, no_operands(place))?
            }
            Written::FreeWindow(Brief(step)) => {
                self.on_window(&step.window, WindowCall::Free, no_operands(place))?
            }
            Written::Put(Brief(step)) => self.one_sided(step, WindowCall::Put, place)?,
            Written::Get(Brief(step)) => self.one_sided(step, WindowCall::Get, place)?,
            Written::Accumulate(Brief(step)) => {
                self.one_sided(step, WindowCall::Accumulate, place)?
            }
            Written::MpiOpen(Brief(step)) => self.open_raw(step, place)?,
            Written::MpiSetView(Brief(step)) => self.set_view(step, place)?,
            Written::MpiWrite(Brief(step)) => self.move_raw(step, true, place)?,
            Written::MpiRead(Brief(step)) => self.move_raw(step, false, place)?,
            Written::MpiSync(Brief(step)) => {
                self.on_file(&step.file, FileCall::Sync, no_operands(place))?
            }
            Written::MpiClose(Brief(step)) => {
                self.on_file(&step.file, FileCall::Close, no_operands(place))?
            }
            Written::MpiAbort(Brief(step)) => self.abort_job(step, place)?,
            Written::Abort(()) => {
                self.mpi_action(Call::Abort, Communicator::World, no_operands(place))
            }
        })
    }

    /// The dataset of a `write` or a `read`, and the elements that the step selects.
    fn dataset_data(&mut self, step: &steps::Move) -> Result<(Object, Data), Problem> {
        let object = self.member(Kind::Dataset, step.dataset.as_ref(), &step.file, Need::Open)?;
        let form = match (step.element, &step.count) {
            (Some(element), Some(count)) => Form { element, shape: self.shape(count, 1)?.value },
            (Some(element), None) => Form { element, ..self.form(&object)? },
            (None, _) => self.form(&object)?,
        };
        Ok((object, Data { element: form.element, selection: self.selection(step, form)? }))
    }

    /// A step's attribute, and all its elements.
    fn attribute_data(&mut self, step: &steps::AttributeData) -> Result<(Object, Data), Problem> {
        let [name, group, dataset, file] =
            [&step.name, &step.group, &step.dataset, &step.file].map(Clone::clone);
        let object = self.attribute(&steps::Attribute { name, group, dataset, file })?;
        let own =
            step.shape.as_ref().map(|shape| self.shape(shape, 0)).transpose()?.map(|it| it.value);
        let Form { element, shape } = match step.element {
            Some(element) => Form { element, shape: Vec::new() },
            None => self.form(&object)?,
        };
        let shape = own.unwrap_or(shape);
        Ok((object, Data { element, selection: Selection::All(self.inherit(shape)?) }))
    }

    fn write(
        &self,
        object: Object,
        data: Data,
        transfer: Transfer,
        verify: Option<bool>,
    ) -> Action {
        let verify = verify.unwrap_or(self.context.file(&object).is_none_or(|file| file.verify));
        Action::Write { object, data, transfer, verify }
    }

    fn open(
        &self,
        driver: Driver,
        communicator: &Option<Word>,
        own: syntax::Access,
    ) -> Result<Open, Problem> {
        let access = values::access(own.over(self.defaults.settings()), self.constants)?;
        Ok(Open { driver, communicator: self.communicator(communicator)?, access })
    }

    pub(super) fn communicator(&self, name: &Option<Word>) -> Result<Communicator, Problem> {
        let own = || self.communicators.iter().map(|(name, _)| name.as_str());
        match name {
            Some(name) if own().any(|own| own == name.value) => {
                Ok(Communicator::Split(name.value.clone()))
            }
            Some(name) if name.eq_ignore_ascii_case("self") => Ok(Communicator::Alone),
            Some(name) if !name.eq_ignore_ascii_case("world") => {
                let valid = ["world", "self"].into_iter().chain(own());
                Err(Problem::unknown("communicator", name, valid).at(name.place()))
            }
            _ => Ok(Communicator::World),
        }
    }

    fn object(
        &mut self,
        kind: Kind,
        name: &Name,
        parent: Option<Object>,
    ) -> Result<Object, Problem> {
        self.check_names(name, name.exprs());
        Ok(Object { kind, name: values::object_name(kind, name)?, parent: parent.map(Box::new) })
    }

    /// The object of this kind that was last made, opened or used above.
    fn last(&self, kind: Kind) -> Result<Object, Problem> {
        let Some(last) = self.context.last(kind) else {
            return Err(Problem::new(format!(
                "no {kind} is open on any rank: no step above creates or opens one"
            )));
        };
        self.recall(last)
    }

    /// An object from a step above, to be named again here.
    fn recall(&self, last: &Object) -> Result<Object, Problem> {
        match self.first_unknown_name(last.path().exprs().chain(last.file().name.exprs())) {
            None => Ok(last.clone()),
            Some(name) => {
                let problem =
                    Problem::new(format!("this would mean {last}, but `{name}` has no value here"));
                Err(problem.help(format!("name the {} in this step", last.kind)))
            }
        }
    }

    fn named_file(&mut self, name: &Option<Name>, place: Place) -> Result<Object, Problem> {
        let default =
            self.defaults.name.clone().unwrap_or(place.with(Template::plain(DEFAULT_FILE)));
        self.object(Kind::File, name.as_ref().unwrap_or(&default), None)
    }

    fn file(&mut self, name: &Option<Name>) -> Result<Object, Problem> {
        match name {
            Some(name) => self.object(Kind::File, name, None),
            None => self.last(Kind::File),
        }
    }

    fn path(&mut self, kind: Kind, step: &steps::Path, need: Need) -> Result<Object, Problem> {
        self.member(kind, step.path.as_ref(), &step.file, need)
    }

    /// A group or a dataset.
    fn member(
        &mut self,
        kind: Kind,
        path: Option<&Name>,
        file: &Option<Name>,
        need: Need,
    ) -> Result<Object, Problem> {
        let mut member = match path {
            Some(path) => self.object(kind, path, self.context.last(Kind::File).cloned())?,
            None => self.last(kind)?,
        };
        let own_file = self.context.file_of(&member).filter(|own| {
            need == Need::Open
                && file.is_none()
                && self.first_unknown_name(own.name.exprs()).is_none()
        });
        let file = match own_file {
            Some(own) => own.clone(),
            None => self.file(file)?,
        };
        member.parent = Some(file.into());
        Ok(member)
    }

    fn attribute(&mut self, step: &steps::Attribute) -> Result<Object, Problem> {
        match (&step.name, step.group.as_ref().or(step.dataset.as_ref()).or(step.file.as_ref())) {
            (Some(name), None) if let Some(owner) = self.context.owner_of(name) => {
                let owner = self.recall(owner)?;
                self.object(Kind::Attribute, name, Some(owner))
            }
            (Some(name), _) => self.attribute_of(name, [&step.group, &step.dataset], &step.file),
            (None, Some(owner)) => Err(owner.problem("the attribute's `name` is missing")),
            (None, None) => self.last(Kind::Attribute),
        }
    }

    fn attribute_of(
        &mut self,
        name: &Name,
        owners: [&Option<Name>; 2],
        file: &Option<Name>,
    ) -> Result<Object, Problem> {
        let owner = match owners {
            [None, None] => self.file(file)?,
            [Some(group), None] if group.value == Template::plain("/") => self.file(file)?,
            [Some(group), None] => self.member(Kind::Group, Some(group), file, Need::Open)?,
            [None, Some(dataset)] => self.member(Kind::Dataset, Some(dataset), file, Need::Open)?,
            [Some(_), Some(second)] => {
                return Err(second.problem("an attribute is on a group or on a dataset, not both"));
            }
        };
        self.object(Kind::Attribute, name, Some(owner))
    }

    fn form(&self, object: &Object) -> Result<Form, Problem> {
        self.context.form(object).cloned().ok_or_else(|| {
            Problem::new(format!("{object} is not open on any rank: no step above creates it"))
                .help("write its name as the step that creates it does, apart from any numbers")
        })
    }

    /// A shape from a step above, to be evaluated here.
    fn inherit(&self, shape: Vec<Number>) -> Result<Vec<Number>, Problem> {
        let Some(name) = self.first_unknown_name(shape.iter().map(|size| &size.value)) else {
            return Ok(shape);
        };
        let shape = text::list(&shape);
        Err(Problem::new(format!("the shape is {shape}, but `{name}` has no value here"))
            .help(values::NAME_THE_SELECTION))
    }

    fn shape(
        &mut self,
        shape: &Located<Vec<Number>>,
        least: usize,
    ) -> Result<Located<Vec<Number>>, Problem> {
        if !(least..=values::MAX_DIMENSIONS).contains(&shape.len()) {
            return Err(shape
                .problem(format!("a shape has {least} to {} dimensions", values::MAX_DIMENSIONS)));
        }
        Ok(self.numbers(shape))
    }

    fn per_dimension(
        &mut self,
        list: &Located<Vec<Number>>,
        what: &str,
        dimensions: usize,
    ) -> Result<Located<Vec<Number>>, Problem> {
        if list.len() != dimensions {
            let own = text::count(list.len(), "dimension");
            return Err(list.problem(format!("{what} has {own}, and the shape {dimensions}")));
        }
        Ok(self.numbers(list))
    }

    fn creation(
        &mut self,
        written: syntax::Creation,
        dimensions: usize,
    ) -> Result<Creation, Problem> {
        let syntax::Creation { max_shape, chunk, deflate, alloc_time, fill_time, track_times } =
            written;
        let needs_chunks =
            max_shape.as_ref().map(Located::place).or(deflate.as_ref().map(Located::place));
        if let (Some(place), None) = (needs_chunks, &chunk) {
            return Err(Problem::new("this needs a chunked layout").at(place).help("add `chunk`"));
        }
        let max_shape = max_shape.map(|mut limits| {
            let is_limit = |limit: &Number| !limit.to_string().eq_ignore_ascii_case(UNLIMITED);
            let given: Vec<_> =
                limits.iter().map(|limit| is_limit(limit).then(|| limit.clone())).collect();
            limits
                .value
                .iter_mut()
                .filter(|limit| !is_limit(limit))
                .for_each(|limit| limit.value = 0.into());
            self.per_dimension(&limits, "max_shape", dimensions).map(|limits| limits.with(given))
        });
        Ok(Creation {
            max_shape: max_shape.transpose()?,
            chunk: chunk
                .map(|chunk| self.per_dimension(&chunk, "the chunk", dimensions))
                .transpose()?,
            deflate: deflate.map(|level| self.number(&level)),
            alloc_time,
            fill_time,
            track_times,
        })
    }

    fn selection(&mut self, step: &steps::Move, form: Form) -> Result<Selection, Problem> {
        let dimensions = form.shape.len();
        let mut list = |list: &Option<_>, what| {
            let checked = list.as_ref().map(|list| self.per_dimension(list, what, dimensions));
            checked.transpose().map(|list| list.map(|list| list.value))
        };
        let (start, stride) = (list(&step.start, "start")?, list(&step.stride, "stride")?);
        let (count, other) =
            (list(&step.count, "count")?, step.start.as_ref().or(step.stride.as_ref()));
        match (&step.select, count, other) {
            (Some(select), Some(_), _) => Err(select.problem("give `select` or `count`, not both")),
            (_, None, Some(other)) => Err(other.problem("this needs a `count` beside it")),
            (None, Some(count), _) => {
                let zeros = || count.iter().map(|count| count.with(0.into())).collect();
                Ok(Selection::Slab { start: start.unwrap_or_else(zeros), count, stride })
            }
            (select, None, None) => match select.as_deref().unwrap_or(&Select::Block) {
                Select::Block => self.inherit(form.shape).map(Selection::Block),
                Select::All => self.inherit(form.shape).map(Selection::All),
                Select::None => Ok(Selection::Nothing { dimensions }),
            },
        }
    }
}
