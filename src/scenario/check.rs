//! Evaluates what a scenario says, and refuses values that could never run.

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;

use super::decode::{Located, WordOr};
use super::problem::Problem;
use super::syntax::{self, Number, Pairs};
use crate::plan::{Access, Alignment, EvalError, Expr, Format, Scope};
use crate::text;

pub const RANKS: RangeInclusive<u64> = 1..=1_000_000;
pub const REPEATS: RangeInclusive<u64> = 1..=1_000_000;
/// The variable that counts through a dataset's `count`.
pub const INDEX: &str = "i";

const MAX_DATASETS: u64 = 10_000_000;
/// Leaves room in a 255-byte name for the suffixes that drivers and MPI-IO add.
const MAX_FILE_NAME: usize = 200;
const ANY_SIZE: RangeInclusive<u64> = 0..=i64::MAX as u64;
// HDF5's own limits.
const MAX_DIMENSIONS: usize = 32;
const MAX_CHUNK_BYTES: u64 = u32::MAX as u64;
const METADATA_CACHE_BYTES: RangeInclusive<u64> = 1 << 10..=128 << 20;
// The least `MPI_MAX_INFO_KEY` and `MPI_MAX_INFO_VAL` of Open MPI and MPICH, less the terminator.
const MAX_HINT_KEY: usize = 35;
const MAX_HINT_VALUE: usize = 255;

fn explain<T>(error: EvalError, at: &Located<T>, scope: &Scope) -> Problem {
    match error {
        EvalError::UnknownName(name) => {
            Problem::unknown("name", &name, scope.names()).at(at.place())
        }
        error => at.problem(error),
    }
}

/// Evaluates `number`, which stands for `what`.
pub fn within(
    range: RangeInclusive<u64>,
    what: &str,
    number: &Number,
    scope: &Scope,
) -> Result<u64, Problem> {
    let value = number.eval(scope).map_err(|error| explain(error, number, scope))?;
    let bound = match u64::try_from(value) {
        Ok(value) if range.contains(&value) => return Ok(value),
        Ok(value) if value > *range.end() => format!("at most {}", range.end()),
        _ => format!("at least {}", range.start()),
    };
    Err(number.problem(format!("{what} must be {bound}, and is {value}")))
}

/// Evaluates the params in order, and adds each to `scope`.
pub fn params<'a>(
    params: &'a Pairs<Number>,
    scope: &mut Scope<'a>,
) -> Result<BTreeMap<String, i64>, Problem> {
    let mut values = BTreeMap::new();
    for (name, number) in &params.0 {
        if !Expr::is_name(name) {
            let problem = name.problem(format!("`{}` can't name a param", name.value));
            return Err(problem.help("use letters, digits and `_`, and start with a letter"));
        }
        if ["rank", "ranks", INDEX].contains(&name.as_str()) {
            return Err(name.problem(format!("`{}` is built in, and can't be a param", name.value)));
        }
        let value = number.eval(scope).map_err(|error| explain(error, number, scope))?;
        scope.push(name, value);
        values.insert(name.value.clone(), value);
    }
    Ok(values)
}

pub fn file_name(name: &Located<String>) -> Result<String, Problem> {
    let fault = if name.starts_with('/') || name.split('/').any(|part| part == "..") {
        "leaves the trial directory"
    } else if name.contains('/') || ["", "."].contains(&name.as_str()) {
        "is not the plain name of a file"
    } else if name.contains(':') {
        "has a colon, which MPI-IO takes for the end of a file system prefix"
    } else if name.contains(char::is_control) {
        "has a control character"
    } else if name.len() > MAX_FILE_NAME {
        &format!("is longer than {MAX_FILE_NAME} bytes")
    } else {
        return Ok(name.value.clone());
    };
    let problem = name.problem(format!("the file name `{}` {fault}", name.value));
    Err(problem.help("give a name such as `data.h5`; --workdir chooses the file system"))
}

pub fn access(access: syntax::Access, scope: &Scope) -> Result<Access, Problem> {
    let size = |range, what, number: Option<Number>| {
        number.map(|number| within(range, what, &number, scope)).transpose()
    };
    Ok(Access {
        libver: access.libver.as_ref().map(libver).transpose()?,
        sieve_buffer: size(ANY_SIZE, "sieve_buffer", access.sieve_buffer)?,
        chunk_cache: size(ANY_SIZE, "chunk_cache", access.chunk_cache)?,
        collective_metadata_reads: access.collective_metadata_reads,
        collective_metadata_writes: access.collective_metadata_writes,
        metadata_cache: size(METADATA_CACHE_BYTES, "metadata_cache", access.metadata_cache)?,
        alignment: access.alignment.map(|written| alignment(written, scope)).transpose()?,
        file_locking: access.file_locking,
        hints: hints(access.hints.unwrap_or_default())?,
    })
}

fn libver(bounds: &Located<WordOr<Format, (Format, Format)>>) -> Result<(Format, Format), Problem> {
    match bounds.value {
        WordOr::Word(low) => Ok((low, Format::Latest)),
        WordOr::Long((_, Format::Earliest)) => {
            Err(bounds.problem("the upper bound can't be `earliest`").help("the least is `v18`"))
        }
        WordOr::Long((low, high)) if low > high => {
            Err(bounds.problem(format!("the lower bound {low} is above the upper bound {high}")))
        }
        WordOr::Long(bounds) => Ok(bounds),
    }
}

fn alignment(
    written: WordOr<Number, (Number, Number)>,
    scope: &Scope,
) -> Result<Alignment, Problem> {
    let (threshold, boundary) = match written {
        WordOr::Word(boundary) => (1, boundary),
        WordOr::Long((threshold, boundary)) => {
            (within(ANY_SIZE, "the threshold", &threshold, scope)?, boundary)
        }
    };
    let boundary = within(1..=*ANY_SIZE.end(), "the alignment", &boundary, scope)?;
    Ok(Alignment { threshold, boundary })
}

fn hints(hints: Pairs<Located<String>>) -> Result<BTreeMap<String, String>, Problem> {
    let checked = |text: Located<String>, what, limit| {
        if (1..=limit).contains(&text.len()) && !text.contains(char::is_control) {
            return Ok(text.value);
        }
        Err(text.problem(format!("a hint's {what} is 1 to {limit} bytes of printable text")))
    };
    let hint = |(key, value)| {
        Ok((checked(key, "name", MAX_HINT_KEY)?, checked(value, "value", MAX_HINT_VALUE)?))
    };
    hints.0.into_iter().map(hint).collect()
}

/// Checks every dataset that `entries` stand for, and returns how many there are.
pub fn datasets(entries: &[syntax::Dataset], scope: &mut Scope) -> Result<u64, Problem> {
    let mut names = Names::default();
    let mut total = 0;
    for entry in entries {
        let Some(count) = &entry.count else {
            dataset(entry, scope, &mut names)?;
            total += 1;
            continue;
        };
        let room = MAX_DATASETS.saturating_sub(total);
        let count = within(0..=room, "the count", count, scope)?;
        for index in 0..count {
            scope.push(INDEX, index as i64);
            let checked = dataset(entry, scope, &mut names);
            checked.map_err(|problem| match index {
                0 => problem,
                _ => problem.when(format!("{INDEX} is {index}")),
            })?;
            scope.pop();
        }
        total += count;
    }
    Ok(total)
}

fn dataset(entry: &syntax::Dataset, scope: &Scope, names: &mut Names) -> Result<(), Problem> {
    let syntax::Dataset { path, shape, chunk, element, .. } = entry;
    let name = path.render(scope).map_err(|error| explain(error, path, scope))?;
    names.add(&name).map_err(|problem| problem.at(path.place()))?;

    if !(1..=MAX_DIMENSIONS).contains(&shape.len()) {
        return Err(shape.problem(format!("a shape has 1 to {MAX_DIMENSIONS} dimensions")));
    }
    // A dimension of 0 counts as 1, so that no product over some of the others can overflow.
    let bytes = |sizes: &[u64]| {
        (sizes.iter())
            .try_fold(element.size() as u64, |bytes, &size| bytes.checked_mul(size.max(1)))
    };
    let extents = (shape.iter())
        .map(|extent| within(ANY_SIZE, "a dimension", extent, scope))
        .collect::<Result<Vec<_>, _>>()?;
    if !bytes(&extents).is_some_and(|bytes| ANY_SIZE.contains(&bytes)) {
        let extents = text::list(&extents);
        return Err(shape.problem(format!("the size of {element} {extents} overflows 63 bits")));
    }

    let Some(chunk) = chunk else { return Ok(()) };
    if chunk.len() != shape.len() {
        let dimensions = text::count(chunk.len(), "dimension");
        return Err(
            chunk.problem(format!("the chunk has {dimensions}, and the shape {}", shape.len()))
        );
    }
    // HDF5 lets a chunk be larger than the shape only in a dimension of 0.
    let limit = |extent| if extent == 0 { MAX_CHUNK_BYTES } else { extent };
    let sizes = (chunk.iter().zip(extents))
        .map(|(size, extent)| within(1..=limit(extent), "this chunk dimension", size, scope))
        .collect::<Result<Vec<_>, _>>()?;
    match bytes(&sizes) {
        Some(..=MAX_CHUNK_BYTES) => Ok(()),
        _ => Err(chunk.problem("a chunk must be smaller than 4 GiB")),
    }
}

/// The objects in the file so far.
#[derive(Default)]
struct Names {
    datasets: HashSet<Box<str>>,
    groups: HashSet<Box<str>>,
}

impl Names {
    fn add(&mut self, path: &str) -> Result<(), Problem> {
        let path = path.strip_prefix('/').unwrap_or(path);
        if path.split('/').any(|part| ["", "."].contains(&part)) || path.contains(char::is_control)
        {
            let problem = Problem::new(format!("`{path}` is not a dataset's path"));
            return Err(problem.help("a path is printable names with one `/` between them"));
        }
        let both =
            |name| Err(Problem::new(format!("`{name}` would be both a dataset and a group")));
        for (end, _) in path.match_indices('/') {
            if self.datasets.contains(&path[..end]) {
                return both(&path[..end]);
            }
            self.groups.insert(path[..end].into());
        }
        if self.groups.contains(path) {
            return both(path);
        }
        if !self.datasets.insert(path.into()) {
            let problem = Problem::new(format!("the dataset `{path}` would be created twice"));
            return Err(problem.help("with `count`, put `{i}` in the path"));
        }
        Ok(())
    }
}
