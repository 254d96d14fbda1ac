//! The JSON Schema of scenarios, for editors. These are the types whose schema can't be derived.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use strum::VariantNames;

use super::datatypes::TypeName;
use super::steps::Action;
use crate::evidence::calls;
use crate::evidence::fault::{Effect, Wrapped};
use crate::scenario::decode::{Brief, Many, Pairs, WordOr};
use crate::scenario::expect::{SignalName, Stuck};
use crate::scenario::location::{Located, Place};
use crate::scenario::plan::{Element, Expr, Template};
use crate::scenario::tree::Node;
use crate::system::stack::{MpiVersions, Versions};

/// The JSON Schema of scenarios. It is in draft 7, which editors know best.
pub fn schema() -> Schema {
    SchemaSettings::draft07().into_generator().into_root_schema_for::<super::Scenario>()
}

/// Text that YAML may take for a number or a truth value.
pub struct Scalar;
pub type ScalarMap = BTreeMap<String, Scalar>;

macro_rules! inline_schemas {
    ($generator:ident; $($(<$($parameter:ident),*>)? for $type:ty => $schema:tt)*) => {$(
        impl $(<$($parameter: JsonSchema),*>)? JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }

            fn json_schema(#[allow(unused_variables)] $generator: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )*};
}

inline_schemas! { types;
    for Scalar => { "type": ["string", "number", "boolean"] }
    for Expr => { "type": ["integer", "string"] }
    for Template => { "type": ["string", "number"] }
    for Versions => { "type": ["string", "number"] }
    for MpiVersions => { "type": "string" }
    for Stuck => { "type": "string" }
    for SignalName => { "type": ["string", "integer"] }
    for Wrapped => { "enum": calls::strikable().collect::<Vec<_>>() }
    for Effect => { "anyOf": [{ "enum": ["fail", "fail-after", "abort", "kill"] }, { "type": "string", "pattern": "^delay:" }] }
    for Element => {
        "anyOf": [{ "enum": Element::NAMED.map(|(name, _)| name) }, { "type": "string", "pattern": "^str[0-9]+$" }]
    }
    for TypeName => { "anyOf": [{ "enum": Element::NAMED.map(|(name, _)| name) }, { "type": "string" }] }
    <T> for Located<T> => { "allOf": [types.subschema_for::<T>()] }
    <T> for Pairs<T> => { "type": "object", "additionalProperties": types.subschema_for::<T>() }
    <T> for Many<T> => { "anyOf": [types.subschema_for::<T>(), types.subschema_for::<Vec<T>>()] }
    <T> for Brief<T> => { "anyOf": [types.subschema_for::<T>(), { "type": ["string", "number", "null"] }] }
    <W, L> for WordOr<W, L> => { "anyOf": [types.subschema_for::<W>(), types.subschema_for::<L>()] }
}

/// Adds the actions that need no settings, and so can be one word.
pub fn with_bare_actions(schema: &mut Schema) {
    let is_bare = |name: &&&str| Action::deserialize(&Node::word(name, Place::default())).is_ok();
    let bare: Vec<_> = Action::VARIANTS.iter().filter(is_bare).collect();
    *schema = json_schema!({ "anyOf": [{ "enum": bare }, schema] });
}
