//! Turns the datatypes that a program has used into a scenario's.

use foldhash::HashMap;
use indexmap::IndexMap;

use super::places::plain;
use super::settings::Omit;
use crate::evidence::call_log::{Class, Datatype, Part};
use crate::scenario::plan::{Definition, Element, Field, Padding, Type};

/// The types that need a definition, each after those that it is made of.
#[derive(Default)]
pub struct Datatypes {
    known: IndexMap<Definition, Type>,
    /// How many there are of each kind.
    counts: HashMap<&'static str, usize>,
}

impl Datatypes {
    pub fn of(&mut self, datatype: &Datatype, omit: Omit) -> Type {
        self.exactly(datatype, omit).unwrap_or_else(|| self.stand_in(datatype, omit))
    }

    /// The name and the definition of each.
    pub fn definitions(&self) -> impl DoubleEndedIterator<Item = (String, String)> {
        self.known
            .iter()
            .map(|(definition, datatype)| (datatype.to_string(), definition.to_string()))
    }

    fn stand_in(&mut self, datatype: &Datatype, omit: Omit) -> Type {
        omit("a datatype that scenarios lack, for which an opaque one of its size stands");
        self.define(
            "opaque",
            Definition::Opaque {
                size: datatype.size.clamp(1, Type::MAX_SIZE),
                tag: "unknown".into(),
            },
        )
    }

    /// A member's type, or that of an array's elements.
    fn part(&mut self, datatype: &Datatype, omit: Omit) -> Type {
        if datatype.class == Class::VariableText {
            self.stand_in(datatype, omit)
        } else {
            self.of(datatype, omit)
        }
    }

    fn define(&mut self, kind: &'static str, definition: Definition) -> Type {
        let name = |definition: &Definition| {
            let count = self.counts.entry(kind).or_default();
            *count += 1;
            Type::named(format!("{kind}{count}"), definition.clone())
        };
        self.known.entry(definition).or_insert_with_key(name).clone()
    }

    fn exactly(&mut self, datatype: &Datatype, omit: Omit) -> Option<Type> {
        let Datatype { class, size, is_utf8, shape, tag, base, parts, .. } = datatype;
        let size = Some(*size).filter(|size| (1..=Type::MAX_SIZE).contains(size))?;
        let (kind, definition) = match class {
            Class::Other => return None,
            Class::Signed | Class::Unsigned | Class::Float if datatype.is_big_endian => {
                ("swapped", Definition::BigEndian(number(datatype)?))
            }
            Class::Signed | Class::Unsigned | Class::Float => {
                return number(datatype).map(Type::Plain);
            }
            Class::Text | Class::VariableText => {
                let size = Some(size).filter(|_| *class == Class::Text);
                let padding = *[Padding::Nullterm, Padding::Nullpad, Padding::Spacepad]
                    .get(usize::from(datatype.padding))?;
                let built_in =
                    Type::built_in(&size.map_or("str".into(), |size| format!("str{size}")));
                if built_in.is_some() && !is_utf8 && padding == Padding::Nullterm {
                    return built_in;
                }
                ("string", Definition::Text { size, is_utf8: *is_utf8, padding })
            }
            Class::Opaque => ("opaque", Definition::Opaque { size, tag: plain(tag, "") }),
            Class::Array => (
                "array",
                Definition::Array { base: self.part(base.first()?, omit), shape: shape.clone() },
            ),
            Class::Compound => {
                let field = |it: &Part| Field {
                    name: plain(&it.name, ""),
                    offset: it.number,
                    datatype: self.part(&it.datatype, omit),
                };
                (
                    "compound",
                    Definition::Compound { fields: parts.iter().map(field).collect(), size },
                )
            }
            Class::Enum => {
                let base = number(base.first().filter(|it| !it.is_big_endian)?)?;
                let (range, unused) = (base.integers()?, 64 - 8 * base.size());
                let value = |it: &Part| {
                    let value = if *range.start() < 0 {
                        (it.number as i64) << unused >> unused
                    } else {
                        it.number as i64
                    };
                    range.contains(&value).then(|| (plain(&it.name, ""), value))
                };
                (
                    "enum",
                    Definition::Enum {
                        base,
                        values: parts.iter().map(value).collect::<Option<_>>()?,
                    },
                )
            }
        };
        Some(self.define(kind, definition))
    }
}

fn number(&Datatype { class, size, .. }: &Datatype) -> Option<Element> {
    let letter = match class {
        Class::Signed => 'i',
        Class::Unsigned => 'u',
        _ => 'f',
    };
    format!("{letter}{}", size.checked_mul(8)?).try_into().ok()
}

/// Whether two differ at most in the order of their members, which HDF5 changes as it converts them.
pub fn are_equal(one: &Datatype, other: &Datatype) -> bool {
    fn sort(datatype: &mut Datatype) {
        datatype.parts.sort_by_key(|part| part.number);
        datatype
            .base
            .iter_mut()
            .chain(datatype.parts.iter_mut().map(|part| &mut part.datatype))
            .for_each(sort);
    }
    one == other || {
        let mut both = [one.clone(), other.clone()];
        both.iter_mut().for_each(sort);
        both[0] == both[1]
    }
}
