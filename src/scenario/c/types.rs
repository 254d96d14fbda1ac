//! The element types, in C's terms.

use serde::Serialize;

use crate::scenario::plan::Element;

#[derive(Serialize)]
pub struct Type {
    /// Its HDF5 identifier.
    id: String,
    /// `None` for a string.
    c_type: Option<String>,
    /// For a string of fixed length.
    bytes: Option<u16>,
    period: u64,
}

impl Type {
    pub fn of(element: Element) -> Self {
        let bytes = if let Element::Text(bytes) = element { Some(bytes) } else { None };
        Self { id: id(element), c_type: c_type(element), bytes, period: element.period() }
    }
}

pub fn id(element: Element) -> String {
    match c_type(element) {
        Some(name) => format!("H5T_NATIVE_{}", name.trim_end_matches("_t").to_uppercase()),
        None => format!("{element}_type"),
    }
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
