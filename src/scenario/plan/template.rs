//! Names with expressions in braces, such as `g{i}/d` or `step{i:05}`.

use std::fmt;

use compact_str::{CompactString, ToCompactString, format_compact};
use serde::{Deserialize, Serialize};

use super::{EvalError, Expr, Scope};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Template {
    /// Each hole, after the text that leads up to it.
    pub parts: Vec<(String, Hole)>,
    pub tail: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hole {
    pub expr: Expr,
    /// To how many digits its number is padded with zeros, or 0.
    pub width: usize,
}

const LONGEST_NUMBER: usize = "-9223372036854775808".len();

impl Template {
    /// A name without expressions. `text` has no braces.
    pub fn plain(text: &'static str) -> Self {
        Self { parts: Vec::new(), tail: text.into() }
    }

    pub fn render(&self, scope: &Scope) -> Result<CompactString, EvalError> {
        let mut name = CompactString::default();
        for (text, Hole { expr, width }) in &self.parts {
            let number = expr.eval(scope)?;
            name.push_str(text);
            name.push_str(&match width {
                0 => number.to_compact_string(),
                _ => format_compact!("{number:0width$}"),
            });
        }
        name.push_str(&self.tail);
        Ok(name)
    }

    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.parts.iter().map(|(_, hole)| &hole.expr)
    }

    /// What is left when each run of digits and expressions is put as one 0. Two templates can give
    /// the same name only if their outlines are equal, or a number is negative.
    pub fn outline(&self) -> String {
        let texts = self.parts.iter().flat_map(|(text, _)| [text, "0"]).chain([&*self.tail]);
        let mut outline: Vec<_> =
            texts.flat_map(str::chars).map(|c| if c.is_ascii_digit() { '0' } else { c }).collect();
        outline.dedup_by(|a, b| (*a, *b) == ('0', '0'));
        outline.into_iter().collect()
    }

    /// The parts between its slashes.
    pub fn components(&self) -> Vec<Self> {
        let (mut components, mut last) = (Vec::new(), Self::plain(""));
        let pieces = self.parts.iter().map(|(text, hole)| (text, Some(hole)));
        for (text, hole) in pieces.chain([(&self.tail, None)]) {
            for (index, name) in text.split('/').enumerate() {
                components
                    .extend((index > 0).then(|| std::mem::replace(&mut last, Self::plain(""))));
                last.tail = name.into();
            }
            last.parts.extend(hole.map(|hole| (std::mem::take(&mut last.tail), hole.clone())));
        }
        components.push(last);
        components
    }

    /// The most bytes that it can come to.
    pub fn longest(&self) -> usize {
        self.parts.iter().map(|(text, _)| text.len() + LONGEST_NUMBER).sum::<usize>()
            + self.tail.len()
    }

    pub fn without_leading_slash(mut self) -> Self {
        let first = self.parts.first_mut().map_or(&mut self.tail, |(text, _)| text);
        if first.starts_with('/') {
            first.remove(0);
        }
        self
    }

    pub fn join(mut self, joint: char, mut next: Self) -> Self {
        let first = next.parts.first_mut().map_or(&mut next.tail, |(text, _)| text);
        *first = format!("{}{joint}{first}", self.tail);
        self.parts.append(&mut next.parts);
        Self { parts: self.parts, tail: next.tail }
    }
}

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let unpaired = || format!("the braces in `{text}` don't pair up");
        let mut parts = Vec::new();
        let mut rest = text.as_str();
        while let Some((before, after)) = rest.split_once('}') {
            let (literal, expr) = before.split_once('{').ok_or_else(unpaired)?;
            let (expr, width) = match expr.split_once(':') {
                None => (expr, 0),
                Some((expr, width)) => {
                    let width = width.trim().strip_prefix('0').and_then(|width| width.parse().ok());
                    let advice = || {
                        format!(
                            "in `{text}`, a colon takes a width from 01 to 0{LONGEST_NUMBER}, as in `{{i:03}}`"
                        )
                    };
                    (
                        expr,
                        width
                            .filter(|width| (1..=LONGEST_NUMBER).contains(width))
                            .ok_or_else(advice)?,
                    )
                }
            };
            parts.push((literal.to_owned(), Hole { expr: expr.parse()?, width }));
            rest = after;
        }
        if rest.contains('{') {
            return Err(unpaired());
        }
        Ok(Self { parts, tail: rest.to_owned() })
    }
}

impl From<Template> for String {
    fn from(template: Template) -> Self {
        template.to_string()
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (text, Hole { expr, width }) in &self.parts {
            match width {
                0 => write!(f, "{text}{{{expr}}}")?,
                _ => write!(f, "{text}{{{expr}:0{width}}}")?,
            }
        }
        f.write_str(&self.tail)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn template(text: &str) -> Template {
        text.to_owned().try_into().unwrap()
    }

    #[test]
    fn fills_in_each_expression() {
        let template = template("g{i / 10}/d{i % 10:03}.é");
        let mut scope = Scope::default();
        scope.push("i", 42);
        assert_eq!(template.render(&scope).unwrap(), "g4/d002.é");
        assert_eq!(template.to_string(), "g{i / 10}/d{i % 10:03}.é");
    }

    #[test]
    fn refuses_unpaired_braces_and_bad_widths() {
        for text in ["g{i", "gi}", "g{}", "g{{i}}", "g{i:3}", "g{i:099}", "g{i:}"] {
            assert!(Template::try_from(text.to_owned()).is_err(), "{text}");
        }
    }

    #[test]
    fn an_outline_ignores_how_numbers_are_written() {
        assert_eq!(template("g1{i}/d{j + 1}").outline(), template("g17/d{rank}").outline());
        assert_ne!(template("g{i}/d").outline(), template("g{i}/e").outline());
    }

    #[test]
    fn joining_and_cutting_keep_all_parts() {
        assert_eq!(
            template("a/g{i / 2}x{j}/{k}").components(),
            ["a", "g{i / 2}x{j}", "{k}"].map(template)
        );
        assert_eq!(template("g{i}x").join('@', template("a{j}")), template("g{i}x@a{j}"));
        assert_eq!(template("").join('@', template("a")), template("@a"));
    }
}
