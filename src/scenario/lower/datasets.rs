//! Fills in what the steps that create, write and read datasets and attributes leave out.

use itertools::Itertools;

use super::Lowering;
use super::context::Form;
use super::objects::Need;
use crate::scenario::location::{Located, Place};
use crate::scenario::plan::expr::Term;
use crate::scenario::plan::{
    Action, Creation, Data, Hyperslab, Kind, MemorySpace, Name, Number, Object, Selection,
    Transfer, Type,
};
use crate::scenario::problem::Problem;
use crate::scenario::syntax::datatypes::TypeName;
use crate::scenario::syntax::settings::{AttributeData, CreateAttribute, Move, Select};
use crate::scenario::{syntax, values};
use crate::util::text;

const UNLIMITED: &str = "unlimited";

type List = Located<Vec<Number>>;

impl Lowering<'_> {
    pub(super) fn create_dataset(
        &mut self,
        step: &syntax::CreateDataset,
    ) -> Result<Action, Problem> {
        let dataset = self.member(Kind::Dataset, Some(&step.path), &step.file, Need::New)?;
        let element = self.definitions.datatypes.find(&step.element)?;
        let (committed, shape) =
            (self.committed(&step.committed_type, &dataset)?, self.shape(&step.shape, 0)?);
        let creation = self.creation(step.settings(), &element, shape.len())?;
        Ok(Action::CreateDataset { dataset, element, committed, shape, creation })
    }

    pub(super) fn create_attribute(
        &mut self,
        step: &CreateAttribute,
        place: Place,
    ) -> Result<Action, Problem> {
        let attribute = self.attribute_of(&step.name, [&step.group, &step.dataset], &step.file)?;
        let is_null = step.null_space == Some(true);
        let shape = match &step.shape {
            Some(shape) if is_null => return Err(shape.problem("a null dataspace has no shape")),
            Some(shape) => self.shape(shape, 0)?,
            None => place.with(is_null.then(|| place.with(0.into())).into_iter().collect()),
        };
        let (element, committed) = (
            self.definitions.datatypes.find(&step.element)?,
            self.committed(&step.committed_type, &attribute)?,
        );
        Ok(Action::CreateAttribute { attribute, element, committed, shape, is_null })
    }

    fn committed(&mut self, path: &Option<Name>, user: &Object) -> Result<Option<Object>, Problem> {
        path.as_ref()
            .map(|path| self.object(Kind::Datatype, path, Some(user.file().clone())))
            .transpose()
    }

    /// A `write` or a `read`.
    pub(super) fn move_dataset(&mut self, step: &Move, is_write: bool) -> Result<Action, Problem> {
        let object = self.member(Kind::Dataset, step.dataset.as_ref(), &step.file, Need::Open)?;
        let element =
            step.element.as_ref().map(|name| self.definitions.datatypes.find(name)).transpose()?;
        let first_part = step.union.as_ref().and_then(|all| Some(&all.first()?.count));
        let sizes =
            step.count.as_ref().or(first_part).or(step.points.as_ref().and_then(|all| all.first()));
        let form = match (element, sizes) {
            (Some(element), Some(sizes)) => Form { element, shape: self.shape(sizes, 0)?.value },
            (Some(element), None) => Form { element, ..self.form(&object)? },
            (None, _) => self.form(&object)?,
        };
        let data = Data {
            memory_type: self.memory_type(&step.memory_type, &form.element)?,
            selection: self.selection(step, form.shape)?,
            memory_space: self.memory_space(step)?.map(Box::new),
            element: form.element,
        };
        let queued = step.multi.as_ref().filter(|it| it.value);
        if let (Some(multi), Some(_)) = (queued, step.transfer) {
            return Err(multi.problem(
                "with `multi`, the `transfer` belongs to the `write_multi` or `read_multi`",
            ));
        }
        Ok(self.moving(
            object,
            data,
            is_write,
            (step.transfer.unwrap_or_default(), queued.is_some()),
            step.verify,
        ))
    }

    /// A `write_attribute` or a `read_attribute`.
    pub(super) fn move_attribute(
        &mut self,
        step: &AttributeData,
        is_write: bool,
    ) -> Result<Action, Problem> {
        let object = self.attribute([&step.name, &step.group, &step.dataset, &step.file])?;
        let own = step.shape.as_ref().map(|shape| self.shape(shape, 0)).transpose()?;
        let Form { element, shape } = match &step.element {
            Some(name) => {
                Form { element: self.definitions.datatypes.find(name)?, shape: Vec::new() }
            }
            None => self.form(&object)?,
        };
        let (memory_type, shape) =
            (self.memory_type(&step.memory_type, &element)?, own.map_or(shape, |own| own.value));
        let data = Data { memory_type, ..Data::new(element, Selection::All(self.inherit(shape)?)) };
        Ok(self.moving(object, data, is_write, (Transfer::Independent, false), step.verify))
    }

    fn moving(
        &self,
        object: Object,
        data: Data,
        is_write: bool,
        (transfer, is_queued): (Transfer, bool),
        verify: Option<bool>,
    ) -> Action {
        if !is_write {
            return Action::Read {
                object,
                data,
                transfer,
                verify: verify.unwrap_or(true),
                is_queued,
            };
        }
        let verify = verify.unwrap_or(self.context.file(&object).is_none_or(|file| file.verify));
        Action::Write { object, data, transfer, verify, is_queued }
    }

    fn memory_type(&self, name: &Option<TypeName>, stored: &Type) -> Result<Option<Type>, Problem> {
        let Some(name) = name else { return Ok(None) };
        match self.definitions.datatypes.find(name)? {
            own if own.converts_to(stored) => Ok(Some(own).filter(|own| own != stored)),
            own => Err(name.0.problem(format!("{own} in memory doesn't convert to {stored}")).help(
                "numbers convert to each other, and so do compounds, arrays and enums that have the file's names and shapes",
            )),
        }
    }

    pub(super) fn form(&self, object: &Object) -> Result<Form, Problem> {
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

    pub(super) fn shape(&mut self, shape: &List, least: usize) -> Result<List, Problem> {
        if !(least..=values::MAX_DIMENSIONS).contains(&shape.len()) {
            return Err(shape
                .problem(format!("a shape has {least} to {} dimensions", values::MAX_DIMENSIONS)));
        }
        Ok(self.numbers(shape))
    }

    fn per_dimension(
        &mut self,
        list: &List,
        what: &str,
        dimensions: usize,
    ) -> Result<List, Problem> {
        if list.len() != dimensions {
            let own = text::count(list.len(), "dimension");
            return Err(list.problem(format!("{what} has {own}, and the shape {dimensions}")));
        }
        Ok(self.numbers(list))
    }

    fn creation(
        &mut self,
        written: syntax::Creation,
        element: &Type,
        dimensions: usize,
    ) -> Result<Creation, Problem> {
        let syntax::Creation {
            max_shape,
            chunk,
            compact,
            shuffle,
            deflate,
            fletcher32,
            alloc_time,
            fill_time,
            fill_value,
            track_times,
            attribute_order,
        } = written;
        let [compact, shuffle, fletcher32] =
            [compact, shuffle, fletcher32].map(|flag| Some(flag.filter(|it| it.value)?.place()));
        let needs_chunks = max_shape
            .as_ref()
            .map(Located::place)
            .or(deflate.as_ref().map(Located::place))
            .or(shuffle)
            .or(fletcher32);
        match (&chunk, needs_chunks, compact) {
            (None, Some(place), _) => {
                return Err(Problem::new("this needs a chunked layout")
                    .at(place)
                    .help("add `chunk`"));
            }
            (Some(chunk), _, Some(_)) => {
                return Err(chunk.problem("a compact dataset has no chunks"));
            }
            (Some(chunk), ..) if dimensions == 0 => {
                return Err(chunk.problem("a scalar has no chunks"));
            }
            _ => {}
        }
        if let Some(value) =
            fill_value.as_ref().filter(|it| !element.is_number() && *it.root() != Term::Number(0))
        {
            return Err(value.problem(format!("the fill value of {element} can only be 0")));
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
            is_compact: compact.is_some(),
            shuffle: shuffle.is_some(),
            fletcher32: fletcher32.is_some(),
            fill_value: fill_value.map(|value| self.number(&value)),
            alloc_time,
            fill_time,
            track_times,
            attribute_order,
            ..Creation::default()
        })
    }

    /// Takes the start, the stride and the block beside a count.
    fn hyperslab(
        &mut self,
        count: &List,
        [start, stride, block]: [&Option<List>; 3],
        dimensions: usize,
    ) -> Result<Hyperslab, Problem> {
        let mut list = |list: &Option<_>, what| {
            let checked = list.as_ref().map(|list| self.per_dimension(list, what, dimensions));
            checked.transpose().map(|list| list.map(|list| list.value))
        };
        let (start, stride, block) =
            (list(start, "start")?, list(stride, "stride")?, list(block, "block")?);
        let count = self.per_dimension(count, "count", dimensions)?.value;
        let start =
            start.unwrap_or_else(|| count.iter().map(|count| count.with(0.into())).collect());
        Ok(Hyperslab { start, count, stride, block })
    }

    fn selection(&mut self, step: &Move, shape: Vec<Number>) -> Result<Selection, Problem> {
        let Move { select, start, count, stride, block, union, points, .. } = step;
        let (dimensions, lists) = (shape.len(), [start, stride, block]);
        let given = [
            select.as_ref().map(|it| it.with("select")),
            count.as_ref().map(|it| it.with("count")),
            union.as_ref().map(|it| it.with("union")),
            points.as_ref().map(|it| it.with("points")),
        ];
        if let Some((first, second)) = given.iter().flatten().next_tuple() {
            return Err(first.problem(format!("give `{first}` or `{second}`, not both")));
        } else if let (None, Some(other)) = (count, lists.into_iter().flatten().next()) {
            return Err(other.problem("this needs a `count` beside it"));
        }
        Ok(match (count, union, points, select.as_deref()) {
            (Some(count), ..) if dimensions > 0 && block.is_some() => {
                Selection::Union(vec![self.hyperslab(count, lists, dimensions)?])
            }
            (Some(count), ..) => Selection::Slab(self.hyperslab(count, lists, dimensions)?),
            (_, Some(_), ..) | (_, _, Some(_), _) if dimensions == 0 => {
                return Err(Problem::new("a scalar is selected whole, or not at all"));
            }
            (_, Some(all), ..) if !all.is_empty() => Selection::Union(
                all.iter()
                    .map(|it| {
                        self.hyperslab(&it.count, [&it.start, &it.stride, &it.block], dimensions)
                    })
                    .try_collect()?,
            ),
            (_, _, Some(all), _) if !all.is_empty() => Selection::Points(
                all.iter()
                    .map(|it| Ok(self.per_dimension(it, "this point", dimensions)?.value))
                    .try_collect::<_, _, Problem>()?,
            ),
            (_, None, None, None | Some(Select::Block)) if dimensions > 0 => {
                Selection::Block(self.inherit(shape)?)
            }
            (_, None, None, None | Some(Select::Block | Select::All)) => {
                Selection::All(self.inherit(shape)?)
            }
            _ => Selection::Nothing { dimensions },
        })
    }

    fn memory_space(&mut self, step: &Move) -> Result<Option<MemorySpace>, Problem> {
        let Move { memory_shape, memory_start, memory_count, memory_stride, count, .. } = step;
        let Some(shape) = memory_shape else {
            return match [memory_start, memory_count, memory_stride].into_iter().flatten().next() {
                Some(other) => Err(other.problem("this needs a `memory_shape` beside it")),
                None => Ok(None),
            };
        };
        let count = memory_count
            .as_ref()
            .or(count.as_ref().filter(|it| it.len() == shape.len() && step.block.is_none()));
        let count = count.ok_or_else(|| shape.problem("this needs a `memory_count` beside it"))?;
        let shape = self.shape(shape, 1)?;
        Ok(Some(MemorySpace {
            part: self.hyperslab(count, [memory_start, memory_stride, &None], shape.len())?,
            shape,
        }))
    }
}
