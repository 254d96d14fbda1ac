//! The datatypes, in C's terms.

use indexmap::IndexSet;
use itertools::Itertools;
use serde::Serialize;

use super::code::Code;
use super::text::literal;
use crate::scenario::plan::{Definition, Element, Padding, Type};
use crate::util::text;

/// Types, each after those that it is made of.
#[derive(Default)]
pub struct Types(IndexSet<Type>);

/// A type whose values are written or read.
#[derive(Serialize)]
pub struct Valued {
    /// Its HDF5 identifier.
    id: String,
    /// For a plain number.
    c_type: Option<String>,
    /// For a plain string of fixed length.
    bytes: Option<u16>,
    is_variable: bool,
    /// For a named type: the function that gives an element its value.
    setter: Option<String>,
    period: u64,
}

impl Types {
    pub fn add(&mut self, datatype: &Type) {
        if !self.0.contains(datatype) {
            datatype.parts().into_iter().for_each(|part| self.add(part));
            self.0.insert(datatype.clone());
        }
    }

    /// The identifiers that have to be made.
    pub fn ids(&self) -> Vec<String> {
        self.0.iter().filter(|it| native(it).is_none()).map(id).collect()
    }

    /// The statements that make those.
    pub fn making(&self) -> String {
        let mut code = Code::default();
        self.0.iter().filter(|it| native(it).is_none()).for_each(|it| make(it, &mut code));
        code.to_string()
    }

    /// The name and the body of each function that gives an element its value.
    pub fn setters(&self) -> Vec<[String; 2]> {
        let function = |datatype| {
            Some([setter(datatype)?, setting(datatype, datatype.definition()?).to_string()])
        };
        self.0.iter().filter_map(function).collect()
    }
}

impl Valued {
    /// With `converts`, its values are those that every type can hold.
    pub fn of(datatype: &Type, converts: bool) -> Self {
        let (c_type, bytes, period) = match *datatype {
            Type::Plain(element @ Element::Text(bytes)) => (None, Some(bytes), element.period()),
            Type::Plain(element) => (c_type(element), None, element.period()),
            Type::Named(_) => (None, None, Element::LEAST_PERIOD),
        };
        let period = if converts { Element::LEAST_PERIOD } else { period };
        Self {
            id: id(datatype),
            c_type,
            bytes,
            is_variable: datatype.is_variable(),
            setter: setter(datatype),
            period,
        }
    }
}

pub fn id(datatype: &Type) -> String {
    native(datatype).unwrap_or_else(|| match datatype {
        Type::Plain(_) => format!("{datatype}_type"),
        Type::Named(_) => format!("type_{datatype}"),
    })
}

fn native(datatype: &Type) -> Option<String> {
    let &Type::Plain(element) = datatype else { return None };
    Some(format!("H5T_NATIVE_{}", c_type(element)?.trim_end_matches("_t").to_uppercase()))
}

pub fn c_type(element: Element) -> Option<String> {
    use Element::*;
    match element {
        I8 | I16 | I32 | I64 => Some(format!("int{}_t", 8 * element.size())),
        U8 | U16 | U32 | U64 => Some(format!("uint{}_t", 8 * element.size())),
        F32 => Some("float".into()),
        F64 => Some("double".into()),
        Text(_) | VariableText => None,
    }
}

fn make(datatype: &Type, code: &mut Code) {
    let (own, size) = (id(datatype), datatype.size());
    let (making, settings) = match datatype.definition() {
        Some(Definition::Compound { fields, .. }) => (
            format!("H5Tcreate(H5T_COMPOUND, {size})"),
            fields
                .iter()
                .map(|it| {
                    (
                        "insert",
                        format!("{}, {}, {}", literal(&it.name), it.offset, id(&it.datatype)),
                    )
                })
                .collect(),
        ),
        Some(Definition::Enum { base, values }) => (
            format!("H5Tenum_create({})", id(&Type::Plain(*base))),
            values
                .iter()
                .map(|(name, value)| {
                    (
                        "enum_insert",
                        format!("{}, {}", literal(name), number(*base, &super::integer(*value))),
                    )
                })
                .collect(),
        ),
        Some(Definition::Array { base, shape }) => (
            format!(
                "H5Tarray_create2({}, {}, (hsize_t[]){{{}}})",
                id(base),
                shape.len(),
                text::join(shape, ", ")
            ),
            Vec::new(),
        ),
        Some(Definition::Opaque { tag, .. }) => (
            format!("H5Tcreate(H5T_OPAQUE, {size})"),
            (!tag.is_empty()).then(|| ("set_tag", literal(tag))).into_iter().collect(),
        ),
        Some(Definition::BigEndian(base)) => (
            format!("H5Tcopy({})", id(&Type::Plain(*base))),
            vec![("set_order", "H5T_ORDER_BE".into())],
        ),
        definition => {
            let size =
                if datatype.is_variable() { "H5T_VARIABLE".into() } else { size.to_string() };
            let mut settings = vec![("set_size", size)];
            if let Some(&Definition::Text { is_utf8, padding, .. }) = definition {
                settings.extend(is_utf8.then(|| ("set_cset", "H5T_CSET_UTF8".into())));
                let name = format!("H5T_STR_{}", padding.to_string().to_uppercase());
                settings.extend((padding != Padding::default()).then_some(("set_strpad", name)));
            }
            ("H5Tcopy(H5T_C_S1)".into(), settings)
        }
    };
    code.line(format!("{own} = {making};"));
    settings
        .into_iter()
        .for_each(|(call, arguments)| code.line(format!("H5T{call}({own}, {arguments});")));
}

/// The address of a number.
fn number(element: Element, value: &str) -> String {
    format!("&({}){{{value}}}", c_type(element).unwrap_or_default())
}

fn setter(datatype: &Type) -> Option<String> {
    datatype
        .definition()
        .filter(|_| !datatype.is_variable())
        .map(|_| format!("value_of_{datatype}"))
}

/// Gives the element at `to` the value for `hash`. A member's value goes by its name, and so does an enum's, since HDF5
/// converts them by their names.
fn setting(datatype: &Type, definition: &Definition) -> Code {
    let mut code = Code::default();
    match definition {
        Definition::Compound { fields, .. } => {
            for field in fields {
                let shift = field.name.bytes().map(u64::from).sum::<u64>();
                code.line(set(
                    &field.datatype,
                    &format!("to + {}", field.offset),
                    &format!("(hash + {shift})"),
                ));
            }
        }
        Definition::Array { base, .. } => code.guarded(
            &format!("for (int i = 0; i < {}; i++)", datatype.size() / base.size()),
            &set(base, &format!("to + i * {}", base.size()), "(hash + i)"),
        ),
        Definition::Enum { base, values } => {
            let values =
                values.iter().sorted().map(|(_, value)| super::integer(*value)).collect_vec();
            let c_type = c_type(*base).unwrap_or_default();
            code.line(format!("static const {c_type} named[] = {{{}}};", values.join(", ")));
            code.line(format!("memcpy(to, &named[hash % {}], sizeof *named);", values.len()));
        }
        Definition::BigEndian(base) => {
            let base = Type::Plain(*base);
            code.line(set(&base, "to", "hash"));
            code.line(format!(
                "H5Tconvert({}, {}, 1, to, NULL, H5P_DEFAULT);",
                id(&base),
                id(datatype)
            ));
        }
        Definition::Text { size: Some(size @ 2..), padding: Padding::Nullterm, .. } => {
            code.line(letters("to", "hash", size - 1))
        }
        Definition::Text { .. } | Definition::Opaque { .. } => {
            code.line(letters("to", "hash", datatype.size()))
        }
    }
    code
}

fn set(datatype: &Type, to: &str, hash: &str) -> String {
    match *datatype {
        Type::Plain(element) if element.is_number() => {
            let value = number(element, &format!("1 + {hash} % {}", Element::LEAST_PERIOD));
            format!("memcpy({to}, {value}, {});", element.size())
        }
        Type::Plain(_) => letters(to, hash, datatype.size() - 1),
        Type::Named(_) => format!("{}({to}, {hash});", setter(datatype).unwrap_or_default()),
    }
}

fn letters(to: &str, hash: &str, count: u64) -> String {
    format!("memset({to}, 'a' + {hash} % 23, {count});")
}
