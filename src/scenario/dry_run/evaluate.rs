//! Evaluates one action for one rank, and refuses values that could never run.

use std::fmt;

use super::files::Form;
use super::lockstep::Checked;
use crate::scenario::location::Located;
use crate::scenario::plan::{
    Address, Creation, Element, EvalError, Evaluated, Hdf5Call, Number, Region,
};
use crate::scenario::plan::{Data, SIZES, Scope, Selection, Shape, sizes};
use crate::scenario::problem::Problem;
use crate::scenario::values::{NAME_THE_SELECTION, explain};
use crate::util::text;

/// HDF5's limit on the size of a chunk.
const MAX_CHUNK_BYTES: u64 = u32::MAX as u64;

/// An HDF5 call's names and numbers, evaluated for one rank.
#[derive(PartialEq)]
pub struct Values {
    pub address: Address,
    /// An attribute's owner.
    pub owner: Option<Address>,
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
    },
    Extent(Shape),
    /// Each rank's block, of a dataset that is taken to have this shape.
    Blocks(Shape),
    /// A region, and whether it is taken to be the whole object.
    Part(Region, bool),
}

pub fn evaluate(call: &Hdf5Call, scope: &Scope) -> Checked<Values> {
    let explained = |error: Located<EvalError>| explain(error, scope);
    let owner = call.object.parent.as_ref().filter(|parent| parent.parent.is_some());
    let address = call.object.address(scope).map_err(explained)?;
    let owner = owner.map(|owner| owner.address(scope)).transpose().map_err(explained)?;
    let detail = match (call.shape, call.element, call.io) {
        (Some(shape), Some(element), _) => {
            new(element, shape, call.creation.unwrap_or(&Creation::default()), scope)?
        }
        (Some(shape), None, _) => Detail::Extent(sizes(shape, scope).map_err(explained)?),
        (None, _, Some(io)) => match &io.data.selection {
            Selection::Block(shape) => sizes(shape, scope).map(Detail::Blocks),
            other => other
                .region(scope)
                .map(|region| Detail::Part(region, matches!(other, Selection::All(_)))),
        }
        .map_err(explained)?,
        (None, _, None) => Detail::None,
    };
    Ok(Values { address, owner, detail })
}

/// The size of an array, unless it overflows. A dimension of 0 counts as 1, so that no product over
/// some of the others can overflow.
fn bytes(element: Element, sizes: &[u64]) -> Option<u64> {
    sizes.iter().try_fold(element.size() as u64, |bytes, &size| bytes.checked_mul(size.max(1)))
}

pub fn check_size<T>(element: Element, extent: &[u64], at: &Located<T>) -> Checked {
    match bytes(element, extent) {
        Some(bytes) if SIZES.contains(&bytes) => Ok(()),
        _ => {
            Err(at
                .problem(format!("the size of {element} {} overflows 63 bits", text::list(extent))))
        }
    }
}

fn new(
    element: Element,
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
    Ok(Detail::New {
        form: Form { element, extent, limits, is_filtered: deflate.is_some() },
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
        Detail::Part(region, is_whole) => is_whole.then(|| region.map(|axis| axis.count)),
        Detail::None | Detail::New { .. } | Detail::Extent(_) => None,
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
        (_, Detail::Part(region, _)) if !region.fits(extent) => Err(Problem::new(format!(
            "the selection {region} is outside `{path}`, whose shape is {}",
            text::list(extent)
        ))),
        _ => Ok(()),
    }
}

/// The values that all ranks of a collective call must agree on, as the end of its description.
impl fmt::Display for Detail {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::New { form, chunk, deflate } => {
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
                ];
                write!(f, ", {} {}", form.element, text::list(&form.extent))?;
                settings.iter().flatten().try_for_each(|setting| write!(f, ", {setting}"))
            }
            Self::Extent(extent) => write!(f, " to {}", text::list(extent)),
            Self::None | Self::Blocks(_) | Self::Part(..) => Ok(()),
        }
    }
}
