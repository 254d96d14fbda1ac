//! Evaluates one action for one rank, and refuses values that could never run.

use std::fmt;

use super::entry::Form;
use super::lockstep::Checked;
use crate::scenario::location::Located;
use crate::scenario::plan::{
    Action, Address, Creation, EvalError, Evaluated, Hdf5Call, MemorySpace, Number, Region,
    Regions, Type,
};
use crate::scenario::plan::{Data, SIZES, Scope, Selection, Shape, sizes};
use crate::scenario::problem::Problem;
use crate::scenario::values::{NAME_THE_SELECTION, explain};
use crate::util::text;

/// HDF5's limit on the size of a chunk.
const MAX_CHUNK_BYTES: u64 = u32::MAX as u64;
/// What a dataset's header has room for.
const MAX_COMPACT_BYTES: u64 = 65_520;

/// An HDF5 call's names and numbers, evaluated for one rank.
#[derive(PartialEq)]
pub struct Values {
    pub address: Address,
    /// An attribute's owner.
    pub owner: Option<Address>,
    /// That of the call's second object.
    pub other: Option<Address>,
    pub detail: Detail,
}

/// The numbers among a call's values.
#[derive(PartialEq)]
pub enum Detail {
    None,
    New {
        form: Form,
        chunk: Shape,
        deflate: Option<u64>,
        fill_value: Option<i64>,
    },
    /// The one that a scale is for.
    Dimension(u64),
    Extent(Shape),
    /// Each rank's block, of a dataset that is taken to have this shape.
    Blocks(Shape),
    /// Regions, and whether they are taken to be the whole object.
    Part(Regions, bool),
}

pub fn evaluate(action: &Action, call: &Hdf5Call, scope: &Scope) -> Checked<Values> {
    let explained = |error: Located<EvalError>| explain(error, scope);
    let owner = call.object.parent.as_ref().filter(|parent| parent.parent.is_some());
    let address = call.object.address(scope).map_err(explained)?;
    let owner = owner.map(|owner| owner.address(scope)).transpose().map_err(explained)?;
    let other = call.other.map(|other| other.address(scope)).transpose().map_err(explained)?;
    if let Action::SetScale { name: Some(name), .. } = action {
        name.text(scope).map_err(explained)?;
    }
    let detail = match (call.shape, call.element, call.io) {
        _ if let Action::AttachScale(it) | Action::DetachScale(it) = action => Detail::Dimension(
            it.dimension.within(SIZES, "the dimension", scope).map_err(explained)?,
        ),
        (None, Some(element), _) => {
            new(element, &call.object.name.with(Vec::new()), &Creation::default(), scope)?
        }
        (Some(shape), Some(element), _) => {
            new(element, shape, call.creation.unwrap_or(&Creation::default()), scope)?
        }
        (Some(shape), None, _) => Detail::Extent(sizes(shape, scope).map_err(explained)?),
        (None, _, Some(io)) => match &io.data.selection {
            Selection::Block(shape) => sizes(shape, scope).map(Detail::Blocks),
            other => other
                .regions(scope)
                .map(|regions| Detail::Part(regions, matches!(other, Selection::All(_)))),
        }
        .map_err(explained)?,
        (None, _, None) => Detail::None,
    };
    if let Some((space, data)) =
        call.io.and_then(|io| Some((io.data.memory_space.as_ref()?, io.data)))
    {
        check_memory_space(space, data, scope)?;
    }
    Ok(Values { address, owner, other, detail })
}

/// Checks that as many elements are selected in memory as in the file, unless that is none.
fn check_memory_space(
    MemorySpace { shape, part }: &MemorySpace,
    data: &Data,
    scope: &Scope,
) -> Checked {
    const MAX_COUNTED: u64 = 4096;
    let explained = |error| explain(error, scope);
    let regions = data.selection.regions(scope).map_err(explained)?;
    let mut in_file = regions.iter().map(Region::elements).fold(0, u64::saturating_add);
    // HDF5 counts an element once, however many hyperslabs have it.
    if matches!(data.selection, Selection::Union(_)) && regions.len() > 1 && in_file <= MAX_COUNTED
    {
        let positions =
            regions.iter().flat_map(|it| (0..it.elements()).map(|index| it.position(index)));
        in_file = positions.collect::<foldhash::HashSet<_>>().len() as u64;
    }
    if in_file == 0 {
        return Ok(());
    }
    let (extent, part) =
        (sizes(shape, scope).map_err(explained)?, part.corners(scope).map_err(explained)?);
    check_size(data.in_memory(), &extent, shape)?;
    match part.elements() {
        elements
            if elements > in_file
                || (elements < in_file && (in_file <= MAX_COUNTED || regions.len() == 1)) =>
        {
            Err(shape.problem(format!(
                "this selects {elements} elements in memory, and {in_file} in the file"
            )))
        }
        _ if !part.fits(&extent) => Err(shape.problem(format!(
            "the selection {part} is outside the memory, whose shape is {}",
            text::list(extent)
        ))),
        _ => Ok(()),
    }
}

/// The size of an array, unless it overflows. A dimension of 0 counts as 1, so that no product over
/// some of the others can overflow.
fn bytes(element: &Type, sizes: &[u64]) -> Option<u64> {
    sizes.iter().try_fold(element.size(), |bytes, &size| bytes.checked_mul(size.max(1)))
}

pub fn check_size<T>(element: &Type, extent: &[u64], at: &Located<T>) -> Checked {
    match bytes(element, extent) {
        Some(bytes) if SIZES.contains(&bytes) => Ok(()),
        _ => {
            Err(at
                .problem(format!("the size of {element} {} overflows 63 bits", text::list(extent))))
        }
    }
}

fn new(
    element: &Type,
    shape: &Located<Vec<Number>>,
    creation: &Creation,
    scope: &Scope,
) -> Checked<Detail> {
    let explained = |error| explain(error, scope);
    let extent = sizes(shape, scope).map_err(explained)?;
    check_size(element, &extent, shape)?;
    let limit = |(limit, &size): (&Option<Number>, &u64)| {
        limit
            .as_ref()
            .map_or(Ok(u64::MAX), |limit| limit.within(size..=*SIZES.end(), "this limit", scope))
    };
    let limits = match &creation.max_shape {
        Some(limits) => {
            limits.iter().zip(&extent).map(limit).collect::<Evaluated<_>>().map_err(explained)?
        }
        None => extent.clone(),
    };
    // HDF5 lets a chunk be larger than a limit only in a dimension that is 0 for now.
    let size = |(size, (&now, &limit)): (&Number, (&u64, &u64))| {
        let most = if now == 0 { MAX_CHUNK_BYTES } else { limit.min(MAX_CHUNK_BYTES) };
        size.within(1..=most, "this chunk dimension", scope)
    };
    let chunk =
        creation.chunk.iter().flat_map(|chunk| chunk.iter().zip(extent.iter().zip(&limits)));
    let chunk: Shape = chunk.map(size).collect::<Evaluated<_>>().map_err(explained)?;
    if let (Some(written), None | Some(0x1_0000_0000..)) = (&creation.chunk, bytes(element, &chunk))
    {
        return Err(written.problem("a chunk must be smaller than 4 GiB"));
    }
    let deflate = creation.deflate.as_ref().map(|level| level.within(0..=9, "the level", scope));
    let deflate = deflate.transpose().map_err(explained)?;
    let fill_value = creation.fill_value.as_ref().map(|value| value.integer(scope));
    let (is_filtered, is_compact) = (creation.is_filtered(), creation.is_compact);
    if is_compact && bytes(element, &extent) > Some(MAX_COMPACT_BYTES) {
        return Err(
            shape.problem(format!("a compact dataset has at most {MAX_COMPACT_BYTES} bytes"))
        );
    }
    Ok(Detail::New {
        form: Form { element: element.clone(), extent, limits, is_filtered, is_compact },
        fill_value: fill_value.transpose().map_err(explained)?,
        chunk,
        deflate,
    })
}

/// Checks a selection against the object's real type and shape. The step has taken those from a
/// step above, which may not be the one that this rank took.
pub fn check_selection(values: &Values, data: &Data, form: &Form) -> Checked {
    let (path, extent) = (&values.address.path, &form.extent);
    let assumed = match &values.detail {
        Detail::Blocks(shape) => Some(shape.clone()),
        Detail::Part(regions, true) => Some(regions[0].map(|axis| axis.count)),
        _ => None,
    };
    if data.element != form.element || data.selection.dimensions() != extent.len() {
        let problem = Problem::new(format!(
            "`{path}` is {} {}, unlike the last of such a name above",
            form.element,
            text::list(extent)
        ));
        return Err(problem.help(
            "write its path as the step that creates it does, or give this step its `type`",
        ));
    }
    match (assumed, &values.detail) {
        (Some(assumed), _) if assumed != *extent => {
            let (real, assumed) = (text::list(extent), text::list(assumed));
            Err(Problem::new(format!("`{path}` has the shape {real}, but the step above that shapes it gives {assumed} here")).help(NAME_THE_SELECTION))
        }
        (_, Detail::Part(regions, _))
            if let Some(region) = regions.iter().find(|it| !it.fits(extent)) =>
        {
            Err(Problem::new(format!(
                "the selection {region} is outside `{path}`, whose shape is {}",
                text::list(extent)
            )))
        }
        _ => Ok(()),
    }
}

/// The values that all ranks of a collective call must agree on, as the end of its description.
impl fmt::Display for Detail {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::New { form, chunk, deflate, fill_value } => {
                let limit = |&limit: &u64| {
                    if limit == u64::MAX { "unlimited".into() } else { limit.to_string() }
                };
                let settings = [
                    text::setting(
                        "max_shape",
                        (form.limits != form.extent)
                            .then(|| text::list(form.limits.iter().map(limit))),
                    ),
                    text::setting("chunk", (!chunk.is_empty()).then(|| text::list(chunk))),
                    text::setting("deflate", *deflate),
                    text::setting("fill_value", *fill_value),
                ];
                write!(f, ", {} {}", form.element, text::list(&form.extent))?;
                settings.iter().flatten().try_for_each(|setting| write!(f, ", {setting}"))
            }
            Self::Extent(extent) => write!(f, " to {}", text::list(extent)),
            Self::None | Self::Dimension(_) | Self::Blocks(_) | Self::Part(..) => Ok(()),
        }
    }
}
