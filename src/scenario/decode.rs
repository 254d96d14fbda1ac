//! Decodes a [`Node`] into any serde type, with errors that point at the text.
//!
//! Words take the type that their place calls for, so `"4"` is a number and `MPIO` a driver. A type
//! whose serde name starts with `$` is decoded in a way of its own.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, DeserializeSeed, Deserializer, Expected, Visitor};
use serde::{Deserialize, forward_to_deserialize_any};

use super::problem::Problem;
use super::tree::{Entry, Node, Value};
use crate::scenario::location::{Located, Place};

/// One word, or a longer form. Unlike an untagged enum, it keeps the chosen form's error.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename = "$word_or")]
pub enum WordOr<W, L> {
    Word(W),
    Long(L),
}

/// A list, whose brackets may be left out around a single item.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename = "$many")]
pub struct Many<T>(pub Vec<T>);

impl<T> Deref for Many<T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

/// A mapping, or one word as the value of its first key.
#[derive(Deserialize)]
#[serde(rename = "$brief")]
pub struct Brief<T>(pub T);

/// A mapping whose keys are the user's own, in the order of writing.
#[derive(Clone)]
pub struct Pairs<T>(pub Vec<(Located<String>, T)>);

impl<T> Default for Pairs<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Pairs<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(PairsVisitor(PhantomData))
    }
}

struct PairsVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for PairsVisitor<T> {
    type Value = Pairs<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a mapping of names to values")
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut entries: A) -> Result<Pairs<T>, A::Error> {
        let entries = std::iter::from_fn(|| entries.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(Pairs)
    }
}

impl de::Error for Problem {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message)
    }

    fn unknown_field(key: &str, valid: &'static [&'static str]) -> Self {
        Self::unknown("key", key, valid.iter().copied())
    }

    fn unknown_variant(word: &str, valid: &'static [&'static str]) -> Self {
        Self::unknown("value", word, valid.iter().copied())
    }

    fn missing_field(key: &'static str) -> Self {
        Self::new(format!("the key `{key}` is missing"))
    }
}

impl Node {
    /// Decodes through `seed`, so that its own checks are placed here as well.
    fn decode<'de, S: DeserializeSeed<'de>>(&self, seed: S) -> Result<S::Value, Problem> {
        seed.deserialize(self).map_err(|problem| problem.at(self.place))
    }

    pub fn word(word: impl ToString, place: Place) -> Self {
        Self { place, value: Value::Word(word.to_string()) }
    }

    fn mismatch(&self, expected: &dyn Expected) -> Problem {
        let found = match &self.value {
            Value::Nothing => "nothing".into(),
            Value::Word(word) => format!("`{word}`"),
            Value::List(_) => "a list".into(),
            Value::Map(_) => "a mapping".into(),
        };
        Problem::new(format!("expected {expected}, found {found}")).at(self.place)
    }

    fn number<T: std::str::FromStr>(&self) -> Result<T, Problem> {
        let expected = "a whole number";
        self.word_for(&expected)?.replace('_', "").parse().map_err(|_| self.mismatch(&expected))
    }

    fn word_for(&self, expected: &dyn Expected) -> Result<&str, Problem> {
        self.text().ok_or_else(|| self.mismatch(expected))
    }
}

impl<'de> Deserializer<'de> for &Node {
    type Error = Problem;

    forward_to_deserialize_any! {
        i8 i16 i64 u8 u16 u32 f32 f64 char str string bytes byte_buf unit_struct
        tuple_struct identifier ignored_any
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_str(self.word_for(&"a single value")?)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_u64(self.number()?)
    }

    fn deserialize_i32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_i32(self.number()?)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Problem> {
        match (name, &self.value) {
            ("$many", Value::Word(_) | Value::Map(_)) => {
                let list = Node { place: self.place, value: Value::List(vec![self.clone()]) };
                visitor.visit_newtype_struct(&list)
            }
            ("$brief", Value::Word(_)) => visitor.visit_newtype_struct(FirstKey(self)),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        let word = self.word_for(&"true or false")?;
        match word.to_lowercase().as_str() {
            "true" | "yes" | "on" => visitor.visit_bool(true),
            "false" | "no" | "off" => visitor.visit_bool(false),
            _ => Err(Problem::unknown("value", word, ["true", "false"])),
        }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match self.value {
            Value::Nothing => visitor.visit_unit(),
            _ => Err(self.mismatch(&"no settings here")),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match self.value {
            Value::Nothing => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match &self.value {
            Value::Nothing => visitor.visit_seq(Items([].iter())),
            Value::List(items) => visitor.visit_seq(Items(items.iter())),
            _ => Err(self.mismatch(&"a list in brackets")),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, n: usize, visitor: V) -> Result<V::Value, Problem> {
        match &self.value {
            Value::List(items) if items.len() == n => self.deserialize_seq(visitor),
            Value::List(items) => {
                Err(Problem::new(format!("expected {n} values, found {}", items.len())))
            }
            _ => Err(self.mismatch(&format!("a list of {n} values").as_str())),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match self.value {
            Value::Nothing | Value::Map(_) => visitor.visit_map(Entries(self.entries())),
            _ => Err(self.mismatch(&visitor)),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        _keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        if name == "$located" {
            let Place { start, end } = self.place;
            let fields = [Node::word(start, self.place), Node::word(end, self.place), self.clone()];
            return visitor.visit_seq(Items(fields.iter()));
        }
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        let known = |word: &str| {
            let variant = variants.iter().find(|variant| variant.eq_ignore_ascii_case(word));
            variant.copied().ok_or_else(|| de::Error::unknown_variant(word, variants))
        };
        let nothing = Node { place: self.place, value: Value::Nothing };
        let (variant, content) = match (&self.value, self.entries()) {
            (Value::Word(_), _) if name == "$word_or" => ("Word", self),
            _ if name == "$word_or" => ("Long", self),
            // The variant that is one of the keys, or else the last, takes the whole mapping.
            _ if name == "$keyed" => {
                let keyed = variants.iter().find(|key| self.get(key).is_some());
                (keyed.or(variants.last()).copied().unwrap_or_default(), self)
            }
            (Value::Word(word), _) => (known(word)?, &nothing),
            (_, [Entry { key, key_place, node }]) => {
                (known(key).map_err(|problem: Problem| problem.at(*key_place))?, node)
            }
            (_, [first, second, ..]) => {
                let variant = known(&first.key).map_err(|p: Problem| p.at(first.key_place))?;
                let problem =
                    Problem::new(format!("`{}` can't stand beside `{variant}`", second.key));
                let help =
                    format!("indent a setting under `{variant}`; start another step with `-`");
                return Err(problem.at(second.key_place).help(help));
            }
            _ => return Err(self.mismatch(&format!("one of {}", variants.join(", ")).as_str())),
        };
        let entry = Entry { key: variant.into(), key_place: self.place, node: content.clone() };
        visitor.visit_enum(MapAccessDeserializer::new(Entries(&[entry])))
    }
}

/// A word that stands for a mapping.
struct FirstKey<'a>(&'a Node);

impl<'de> Deserializer<'de> for FirstKey<'_> {
    type Error = Problem;

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        self.0.deserialize_any(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        let entry = Entry { key: keys[0].into(), key_place: self.0.place, node: self.0.clone() };
        visitor.visit_map(Entries(&[entry]))
    }
}

struct Items<'a>(std::slice::Iter<'a, Node>);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Problem;

    fn next_element_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, Problem>
    where
        S: DeserializeSeed<'de>,
    {
        self.0.next().map(|node| node.decode(seed)).transpose()
    }
}

/// The entries that are still to be read.
struct Entries<'a>(&'a [Entry]);

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Problem;

    fn next_key_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, Problem>
    where
        S: DeserializeSeed<'de>,
    {
        let key = |entry: &Entry| Node::word(&entry.key, entry.key_place).decode(seed);
        self.0.first().map(key).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Problem> {
        let entry = self.0.split_off_first();
        entry.ok_or_else(|| Problem::new("a value without a key"))?.node.decode(seed)
    }
}
