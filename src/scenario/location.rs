//! Where in a scenario's text something was written.

use std::ops::Deref;

use serde::{Deserialize, Serialize};

/// A range of bytes, numbered through all the texts that a scenario is made from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Place {
    pub start: usize,
    pub end: usize,
}

impl Place {
    pub fn with<T>(self, value: T) -> Located<T> {
        Located { start: self.start, end: self.end, value }
    }
}

/// A value with its place, which comparisons ignore. The scenario decoder knows it by its name.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename = "$located")]
pub struct Located<T> {
    start: usize,
    end: usize,
    pub value: T,
}

impl<T> Located<T> {
    pub fn place(&self) -> Place {
        Place { start: self.start, end: self.end }
    }

    /// Another value, in this one's place.
    pub fn with<U>(&self, value: U) -> Located<U> {
        self.place().with(value)
    }
}

impl<T> Deref for Located<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: PartialEq> PartialEq for Located<T> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl<T: std::fmt::Display> std::fmt::Display for Located<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.value.fmt(f)
    }
}
