//! Checks a scenario's `datatypes`, and finds a type by its name.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use super::decode::Pairs;
use super::location::Located;
use super::plan::{Definition, Element, Field, Number, Scope, Type};
use super::problem::Problem;
use super::syntax::Word;
use super::syntax::datatypes::{self as syntax, TypeName};
use super::values::{self, MAX_DIMENSIONS};

/// HDF5's limit on an opaque type's tag.
const MAX_TAG: usize = 255;
/// Bounds every recursion over a type.
const MAX_PARTS: usize = 4096;

#[derive(Default)]
pub struct Datatypes(BTreeMap<String, Type>);

impl Datatypes {
    /// Each may use those before it.
    pub fn new(
        written: &Pairs<Located<syntax::Definition>>,
        scope: &Scope,
    ) -> Result<Self, Problem> {
        let mut known = Self::default();
        for (name, definition) in &written.0 {
            let built_in = Type::built_in(name).map(|_| name.as_str());
            values::name(name, "a datatype", built_in.as_slice())?;
            let datatype = Type::named(&name.value, known.define(definition, scope)?);
            if datatype.size() > Type::MAX_SIZE {
                return Err(name.problem(format!("one element of `{name}` must be at most 1 MiB")));
            } else if parts(&datatype) > MAX_PARTS {
                return Err(
                    name.problem(format!("`{name}` has more than {MAX_PARTS} members in all"))
                );
            }
            known.0.insert(name.value.clone(), datatype);
        }
        Ok(known)
    }

    pub fn find(&self, TypeName(name): &TypeName) -> Result<Type, Problem> {
        self.0.get(&name.value).cloned().or_else(|| Type::built_in(name)).ok_or_else(|| {
            let built_in =
                Element::NAMED.map(|(name, _)| name).into_iter().chain(["str1", "str65535"]);
            Problem::unknown("type", name, self.0.keys().map(String::as_str).chain(built_in))
                .at(name.place())
        })
    }

    /// The type of a member or of an array's elements.
    fn part(&self, name: &TypeName) -> Result<Type, Problem> {
        let datatype = Some(self.find(name)?).filter(|it| !it.is_variable());
        datatype.ok_or_else(|| {
            name.0.problem("a string in a compound or an array needs a fixed length")
        })
    }

    fn define(
        &self,
        written: &Located<syntax::Definition>,
        scope: &Scope,
    ) -> Result<Definition, Problem> {
        let syntax::Definition {
            compound,
            values,
            array,
            of,
            opaque,
            tag,
            string,
            utf8,
            padding,
            big_endian,
            ..
        } = &written.value;
        check_keys(written)?;
        let size = |number: &Number| values::within(1..=Type::MAX_SIZE, "a size", number, scope);
        Ok(if let Some(members) = compound {
            self.compound(written, members, scope)?
        } else if let Some(values) = values {
            let base = of.as_ref().map_or(Ok(Type::Plain(Element::I32)), |of| self.find(of))?;
            enumeration(written, &base, values, scope)?
        } else if let Some(shape) = array {
            let of = of
                .as_ref()
                .ok_or_else(|| written.problem("an array needs `of`, the type of its elements"))?;
            if !(1..=MAX_DIMENSIONS).contains(&shape.len()) {
                return Err(shape.problem(format!("an array has 1 to {MAX_DIMENSIONS} dimensions")));
            }
            Definition::Array { base: self.part(of)?, shape: shape.iter().map(size).try_collect()? }
        } else if let Some(bytes) = opaque {
            let tag = tag.as_ref().map(|tag| checked_text(tag, "a tag", MAX_TAG)).transpose()?;
            Definition::Opaque { size: size(bytes)?, tag: tag.unwrap_or_default() }
        } else if let Some(bytes) = string {
            let is_fixed = !bytes.to_string().eq_ignore_ascii_case("variable");
            Definition::Text {
                size: is_fixed.then(|| size(bytes)).transpose()?,
                is_utf8: utf8.as_deref() == Some(&true),
                padding: padding.as_deref().copied().unwrap_or_default(),
            }
        } else {
            let number = big_endian.as_ref().filter(|it| it.is_number());
            Definition::BigEndian(
                number.ok_or_else(|| written.problem("only a number has a byte order"))?.value,
            )
        })
    }

    fn compound(
        &self,
        written: &Located<syntax::Definition>,
        members: &Pairs<TypeName>,
        scope: &Scope,
    ) -> Result<Definition, Problem> {
        if let Some(offsets) = written.offsets.as_ref().filter(|it| it.len() != members.0.len()) {
            return Err(offsets.problem("give one offset for each member"));
        }
        let bytes = |least, what, number: &Number| {
            values::within(least..=Type::MAX_SIZE, what, number, scope)
        };
        let (mut fields, mut end) = (Vec::new(), 0);
        for (at, (name, datatype)) in members.0.iter().enumerate() {
            let offset =
                written.offsets.as_ref().map_or(Ok(end), |all| bytes(0, "an offset", &all[at]))?;
            let field = Field {
                name: checked_text(name, "a member's name", usize::MAX)?,
                offset,
                datatype: self.part(datatype)?,
            };
            end = end.max(offset + field.datatype.size());
            fields.push(field);
        }
        let mut neighbours = fields.iter().sorted_by_key(|it| it.offset).tuple_windows();
        if let Some((a, b)) = neighbours.find(|(a, b)| a.offset + a.datatype.size() > b.offset) {
            return Err(
                written.problem(format!("the members `{}` and `{}` overlap", a.name, b.name))
            );
        } else if fields.is_empty() {
            return Err(written.problem("a compound has at least one member"));
        }
        let size = written.size.as_ref().map_or(Ok(end), |size| bytes(end, "the size", size))?;
        Ok(Definition::Compound { fields, size })
    }
}

fn enumeration<T>(
    at: &Located<T>,
    base: &Type,
    written: &Pairs<Number>,
    scope: &Scope,
) -> Result<Definition, Problem> {
    let (base, range) = match *base {
        Type::Plain(base) if let Some(range) = base.integers() => (base, range),
        _ => return Err(at.problem("an enum is of a type of integer")),
    };
    let (mut values, mut taken) = (Vec::new(), HashSet::new());
    for (name, number) in &written.0 {
        let value = number.integer(scope).map_err(|error| values::explain(error, scope))?;
        if !range.contains(&value) {
            return Err(number.problem(format!("{value} doesn't fit {base}")));
        } else if !taken.insert(value) {
            return Err(number.problem(format!("another name has the value {value}")));
        }
        values.push((checked_text(name, "a name", usize::MAX)?, value));
    }
    if values.is_empty() {
        return Err(at.problem("an enum has at least one name"));
    }
    Ok(Definition::Enum { base, values })
}

/// Checks that a definition is of one kind, and has only that kind's settings.
fn check_keys(written: &Located<syntax::Definition>) -> Result<(), Problem> {
    let it = &written.value;
    let kinds = [
        ("compound", it.compound.is_some()),
        ("enum", it.values.is_some()),
        ("array", it.array.is_some()),
        ("opaque", it.opaque.is_some()),
        ("string", it.string.is_some()),
        ("big_endian", it.big_endian.is_some()),
    ];
    let Ok((kind, _)) = kinds.iter().filter(|(_, is_given)| *is_given).exactly_one() else {
        let all = kinds.iter().map(|(kind, _)| format!("`{kind}`")).join(", ");
        return Err(written.problem(format!("a datatype has exactly one of {all}")));
    };
    let settings: [(_, &[_], _); 6] = [
        ("offsets", &["compound"], it.offsets.as_ref().map(Located::place)),
        ("size", &["compound"], it.size.as_ref().map(Located::place)),
        ("of", &["enum", "array"], it.of.as_ref().map(|name| name.0.place())),
        ("tag", &["opaque"], it.tag.as_ref().map(Located::place)),
        ("utf8", &["string"], it.utf8.as_ref().map(Located::place)),
        ("padding", &["string"], it.padding.as_ref().map(Located::place)),
    ];
    settings.into_iter().try_for_each(|(key, kinds, place)| match place {
        Some(place) if !kinds.contains(kind) => {
            Err(Problem::new(format!("`{key}` can't stand beside `{kind}`")).at(place))
        }
        _ => Ok(()),
    })
}

fn checked_text(text: &Word, what: &str, limit: usize) -> Result<String, Problem> {
    if text.is_empty() || text.contains(char::is_control) {
        return Err(text.problem(format!("{what} is printable text")));
    } else if text.len() > limit {
        return Err(text.problem(format!("{what} has at most {limit} bytes")));
    }
    Ok(text.value.clone())
}

fn parts(datatype: &Type) -> usize {
    datatype.parts().into_iter().map(|part| 1 + parts(part)).sum()
}
