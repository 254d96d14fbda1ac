//! Checks the values that are the same for every rank and step.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::decode::{Pairs, WordOr};
use super::problem::Problem;
use super::syntax::{self, Rows, Word};
use crate::evidence::fault::Fault;
use crate::scenario::location::Located;
use crate::scenario::plan::{
    Access, Alignment, EvalError, Expr, Format, Kind, Name, Number, Object,
};
use crate::scenario::plan::{SIZES, Scope, Table, Tables, expr};
use crate::util::ranks::Ranks;

pub const RANKS: RangeInclusive<u64> = 1..=1_000_000;
/// The variable that counts through a dataset's `count`.
pub const INDEX: &str = "i";
pub const NAME_THE_SELECTION: &str = "give `start` and `count`";

/// Leaves room in a 255-byte name for the suffixes that drivers and MPI-IO add.
const MAX_FILE_NAME: usize = 200;
// HDF5's own limits.
pub const MAX_DIMENSIONS: usize = 32;
const METADATA_CACHE_BYTES: RangeInclusive<u64> = 1 << 10..=128 << 20;
const DIRTY_BYTES: RangeInclusive<u64> = 512..=32 << 20;
pub const PAGE_BYTES: RangeInclusive<u64> = 512..=1 << 30;
// The least `MPI_MAX_INFO_KEY` and `MPI_MAX_INFO_VAL` of Open MPI and MPICH, less the terminator.
const MAX_HINT_KEY: usize = 35;
const MAX_HINT_VALUE: usize = 255;

pub fn explain(error: Located<EvalError>, scope: &Scope) -> Problem {
    match &error.value {
        EvalError::UnknownName(name) => {
            Problem::unknown("name", name, scope.names()).at(error.place())
        }
        other => error.problem(other),
    }
}

/// Evaluates `number`, which stands for `what`.
pub fn within(
    range: RangeInclusive<u64>,
    what: &'static str,
    number: &Number,
    scope: &Scope,
) -> Result<u64, Problem> {
    number.within(range, what, scope).map_err(|error| explain(error, scope))
}

/// Checks a name that a scenario gives to something.
pub fn name(name: &Word, what: &str, built_in: &[&str]) -> Result<(), Problem> {
    if !Expr::is_name(name) {
        let problem = name.problem(format!("`{name}` can't name {what}"));
        return Err(problem.help("use letters, digits and `_`, and start with a letter"));
    }
    if built_in.contains(&name.as_str()) {
        return Err(name.problem(format!("`{name}` is built in, and can't be {what}")));
    }
    Ok(())
}

/// Evaluates the params in order, and adds each to `scope`.
pub fn params<'a>(
    params: &'a Pairs<Number>,
    scope: &mut Scope<'a>,
) -> Result<BTreeMap<String, i64>, Problem> {
    let mut values = BTreeMap::new();
    for (param, number) in &params.0 {
        name(param, "a param", &[expr::RANK, expr::RANKS, INDEX])?;
        let value = number.integer(scope).map_err(|error| explain(error, scope))?;
        scope.push(param, value);
        values.insert(param.value.clone(), value);
    }
    Ok(values)
}

/// Evaluates the tables, whose numbers may use what is in `scope`.
pub fn tables(tables: &Pairs<Rows>, scope: &Scope) -> Result<Tables, Problem> {
    let named = |(key, rows): &(Word, Rows)| {
        name(key, "a table", &["not"])?;
        Ok((key.value.clone(), table(rows, scope)?))
    };
    tables.0.iter().map(named).collect()
}

fn table(Rows(rows): &Rows, scope: &Scope) -> Result<Table, Problem> {
    let (mut inner, mut values) = (None, Vec::new());
    for row in rows.iter() {
        let (part, place) = match row {
            WordOr::Word(number) => {
                let value = number.integer(scope).map_err(|error| explain(error, scope))?;
                (Table { shape: Vec::new(), values: vec![value] }, number.place())
            }
            WordOr::Long(rows) => (table(rows, scope)?, rows.0.place()),
        };
        if *inner.get_or_insert_with(|| part.shape.clone()) != part.shape {
            return Err(
                Problem::new("each row of a table has the same shape as the first").at(place)
            );
        }
        values.extend(part.values);
    }
    let inner = inner.ok_or_else(|| rows.problem("a table has at least one number"))?;
    Ok(Table { shape: [vec![rows.len()], inner].concat(), values })
}

/// Checks a name for any value of its expressions, which add only digits and signs.
pub fn object_name(kind: Kind, name: &Name) -> Result<Name, Problem> {
    let plain = name.with(name.value.clone().without_leading_slash());
    let refuse =
        |flaw: &str, help| Err(name.problem(format!("the {kind} name `{name}` {flaw}")).help(help));
    match (kind, name.outline()) {
        (_, outline) if outline.contains(char::is_control) => {
            refuse("has a control character", "a name is printable text")
        }
        (Kind::File, outline) => match file_name_flaw(&outline, name.longest()) {
            Some(flaw) => {
                refuse(&flaw, "give a name such as `data.h5`; --workdir chooses the file system")
            }
            None => Ok(name.clone()),
        },
        (Kind::Attribute, outline) if outline.is_empty() || outline.contains(Object::AT) => {
            refuse("is empty or has an `@`", "give a name such as `units`")
        }
        (Kind::Attribute, _) => Ok(name.clone()),
        (_, outline) if outline == "/" => {
            refuse("is the root", "the root group is open whenever its file is")
        }
        _ if plain.outline().split('/').any(|part| ["", "."].contains(&part)) => {
            refuse("is not a path", "a path is names with one `/` between them")
        }
        _ => Ok(plain),
    }
}

/// The name of a file of MPI-IO's, which is the same for every rank.
pub fn raw_file_name(name: &Word) -> Result<String, Problem> {
    let is_plain = !name.contains(|c: char| c.is_control() || c == '{');
    let flaw =
        if is_plain { file_name_flaw(name, name.len()) } else { Some("is not plain text".into()) };
    match flaw {
        Some(flaw) => Err(name
            .problem(format!("the file name `{name}` {flaw}"))
            .help("give a name such as `data.bin`")),
        None => Ok(name.value.clone()),
    }
}

fn file_name_flaw(outline: &str, bytes: usize) -> Option<String> {
    Some(if outline.starts_with('/') || outline.split('/').any(|part| part == "..") {
        "leaves the trial directory".into()
    } else if outline.contains('/') || ["", "."].contains(&outline) {
        "is not the plain name of a file".into()
    } else if outline.contains(':') {
        "has a colon, which MPI-IO takes for the end of a file system prefix".into()
    } else if bytes > MAX_FILE_NAME {
        format!("can be longer than {MAX_FILE_NAME} bytes")
    } else {
        return None;
    })
}

pub fn env(variables: Pairs<Word>) -> Result<Vec<(String, String)>, Problem> {
    let variable = |(variable, value): (Word, Word)| {
        name(&variable, "a variable", &[])?;
        if variable.starts_with("H5REPRO_") {
            return Err(variable.problem("variables that start with H5REPRO_ are h5repro's own"));
        } else if value.contains(char::is_control) {
            return Err(value.problem("a variable's value is printable text"));
        }
        Ok((variable.value, value.value))
    };
    variables.0.into_iter().map(variable).collect()
}

pub fn fault(
    written: &Located<WordOr<String, syntax::Fault>>,
    ranks: u32,
    scope: &Scope,
) -> Result<Fault, Problem> {
    let fault = match &written.value {
        WordOr::Word(text) => text.parse().map_err(|reason| written.problem(reason))?,
        WordOr::Long(syntax::Fault { call, rank, nth, effect }) => {
            let rank_of = |rank| {
                within(0..=u64::from(ranks) - 1, "the rank", rank, scope).map(|rank| rank as u32)
            };
            let is_all = |list: &[Number]| matches!(list, [one] if one.to_string().eq_ignore_ascii_case("all") && one.eval(scope).is_err());
            let nth = nth.as_ref().map(|nth| within(1..=*SIZES.end(), "nth", nth, scope));
            Fault {
                call: call.clone(),
                ranks: rank
                    .as_ref()
                    .filter(|list| !is_all(list))
                    .map(|list| list.iter().map(rank_of).collect::<Result<Ranks, _>>())
                    .transpose()?,
                nth: nth.transpose()?.unwrap_or(1),
                effect: effect.unwrap_or_default(),
            }
        }
    };
    fault.check(ranks).map(|()| fault).map_err(|reason| written.problem(reason))
}

pub fn access(access: syntax::Access, scope: &Scope) -> Result<Access, Problem> {
    let size = |range, what, number: Option<Number>| {
        number.map(|number| within(range, what, &number, scope)).transpose()
    };
    Ok(Access {
        libver: access.libver.as_ref().map(libver).transpose()?,
        sieve_buffer: size(SIZES, "sieve_buffer", access.sieve_buffer)?,
        chunk_cache: size(SIZES, "chunk_cache", access.chunk_cache)?,
        collective_metadata_reads: access.collective_metadata_reads,
        collective_metadata_writes: access.collective_metadata_writes,
        metadata_cache: size(METADATA_CACHE_BYTES, "metadata_cache", access.metadata_cache)?,
        alignment: access.alignment.map(|written| alignment(written, scope)).transpose()?,
        file_locking: access.file_locking,
        metadata_block: size(SIZES, "metadata_block", access.metadata_block)?,
        dirty_bytes: size(DIRTY_BYTES, "dirty_bytes", access.dirty_bytes)?,
        cache_image: access.cache_image,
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
            (within(SIZES, "the threshold", &threshold, scope)?, boundary)
        }
    };
    let boundary = within(1..=*SIZES.end(), "the alignment", &boundary, scope)?;
    Ok(Alignment { threshold, boundary })
}

pub fn hints(hints: Pairs<Word>) -> Result<BTreeMap<String, String>, Problem> {
    let checked = |text: Word, what, limit| {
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
