//! Names with expressions in braces, such as `g{i}/d`.

use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};

use super::{EvalError, Expr, Scope};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Template {
    /// Each expression, after the text that leads up to it.
    parts: Vec<(String, Expr)>,
    tail: String,
}

impl Template {
    pub fn render(&self, scope: &Scope) -> Result<String, EvalError> {
        let mut name = String::new();
        for (text, expr) in &self.parts {
            let _ = write!(name, "{text}{}", expr.eval(scope)?);
        }
        Ok(name + &self.tail)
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
            parts.push((literal.to_owned(), expr.parse()?));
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
        for (text, expr) in &self.parts {
            write!(f, "{text}{{{expr}}}")?;
        }
        f.write_str(&self.tail)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fills_in_each_expression() {
        let template = Template::try_from("g{i / 10}/d{i % 10}.é".to_owned()).unwrap();
        let mut scope = Scope::default();
        scope.push("i", 42);
        assert_eq!(template.render(&scope).unwrap(), "g4/d2.é");
        assert_eq!(template.to_string(), "g{i / 10}/d{i % 10}.é");
    }

    #[test]
    fn refuses_unpaired_braces() {
        for text in ["g{i", "gi}", "g{}", "g{{i}}"] {
            assert!(Template::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
