//! Integer expressions: `+ - * / %` and parentheses over numbers and names.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Bounds the depth of an expression, and so of every recursion over one.
const MAX_LENGTH: usize = 400;

const UNITS: [(&str, u32); 4] = [("KiB", 10), ("MiB", 20), ("GiB", 30), ("TiB", 40)];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Expr {
    text: String,
    root: Term,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Term {
    Number(i64),
    Name(String),
    Binary(Box<Term>, Operator, Box<Term>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

/// The names that an expression may use. A later one hides an earlier one.
#[derive(Clone, Debug, Default)]
pub struct Scope<'a>(Vec<(&'a str, i64)>);

impl<'a> Scope<'a> {
    pub fn push(&mut self, name: &'a str, value: i64) {
        self.0.push((name, value));
    }

    pub fn pop(&mut self) {
        self.0.pop();
    }

    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        self.0.iter().map(|&(name, _)| name)
    }

    fn get(&self, name: &str) -> Option<i64> {
        let binding = self.0.iter().rfind(|(bound, _)| *bound == name);
        binding.map(|&(_, value)| value)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EvalError {
    #[error("unknown name `{0}`")]
    UnknownName(String),
    #[error("division by zero")]
    DivisionByZero,
    #[error("the value overflows 64 bits")]
    Overflow,
    #[error("a size can't be negative, and this is {0}")]
    Negative(i64),
}

impl Expr {
    /// Division truncates towards zero, as in C.
    pub fn eval(&self, scope: &Scope) -> Result<i64, EvalError> {
        self.root.eval(scope)
    }

    /// Evaluates a count or a size.
    pub fn size(&self, scope: &Scope) -> Result<u64, EvalError> {
        let value = self.eval(scope)?;
        u64::try_from(value).map_err(|_| EvalError::Negative(value))
    }

    pub fn is_name(text: &str) -> bool {
        text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_word_character)
    }
}

impl Term {
    fn eval(&self, scope: &Scope) -> Result<i64, EvalError> {
        let (left, operator, right) = match self {
            Self::Number(value) => return Ok(*value),
            Self::Name(name) => {
                return scope.get(name).ok_or_else(|| EvalError::UnknownName(name.clone()));
            }
            Self::Binary(left, operator, right) => {
                (left.eval(scope)?, operator, right.eval(scope)?)
            }
        };
        let value = match operator {
            Operator::Divide | Operator::Remainder if right == 0 => {
                return Err(EvalError::DivisionByZero);
            }
            Operator::Add => left.checked_add(right),
            Operator::Subtract => left.checked_sub(right),
            Operator::Multiply => left.checked_mul(right),
            Operator::Divide => left.checked_div(right),
            Operator::Remainder => left.checked_rem(right),
        };
        value.ok_or(EvalError::Overflow)
    }
}

impl FromStr for Expr {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > MAX_LENGTH {
            return Err(format!("an expression has at most {MAX_LENGTH} characters"));
        }
        let mut parser = Parser { rest: text };
        let root = parser.sum().and_then(|root| parser.end().map(|()| root));
        match root {
            Ok(root) => Ok(Self { text: text.trim().to_owned(), root }),
            Err(reason) => Err(format!("`{text}` is not an integer expression: {reason}")),
        }
    }
}

impl TryFrom<String> for Expr {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Expr> for String {
    fn from(expr: Expr) -> Self {
        expr.text
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn is_word_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

struct Parser<'a> {
    rest: &'a str,
}

type Parsed = Result<Term, String>;

impl<'a> Parser<'a> {
    fn sum(&mut self) -> Parsed {
        self.chain(&[('+', Operator::Add), ('-', Operator::Subtract)], Self::product)
    }

    fn product(&mut self) -> Parsed {
        use Operator::{Divide, Multiply, Remainder};
        self.chain(&[('*', Multiply), ('/', Divide), ('%', Remainder)], Self::operand)
    }

    fn chain(
        &mut self,
        operators: &[(char, Operator)],
        operand: fn(&mut Self) -> Parsed,
    ) -> Parsed {
        let mut left = operand(self)?;
        while let Some(&(_, operator)) = operators.iter().find(|(sign, _)| self.take(*sign)) {
            left = Term::Binary(left.into(), operator, operand(self)?.into());
        }
        Ok(left)
    }

    fn operand(&mut self) -> Parsed {
        if self.take('-') {
            let zero = Term::Number(0).into();
            return Ok(Term::Binary(zero, Operator::Subtract, self.operand()?.into()));
        }
        if self.take('(') {
            let inner = self.sum()?;
            return if self.take(')') { Ok(inner) } else { Err(self.expected("`)`")) };
        }
        let digits = match self.take_while(|c| c.is_ascii_digit()) {
            "" => return self.name(),
            first => first.to_owned() + self.take_while(|c| c.is_ascii_digit() || c == '_'),
        };
        let unit = self.unit()?;
        let number = digits.replace('_', "").parse::<i64>().ok();
        (number.and_then(|number| number.checked_mul(unit)))
            .map(Term::Number)
            .ok_or_else(|| EvalError::Overflow.to_string())
    }

    fn name(&mut self) -> Parsed {
        match self.take_while(is_word_character) {
            "" => Err(self.expected("a number or a name")),
            name => Ok(Term::Name(name.to_owned())),
        }
    }

    fn unit(&mut self) -> Result<i64, String> {
        self.rest = self.rest.trim_start();
        let word = self.take_while(is_word_character);
        match UNITS.iter().find(|(unit, _)| unit.eq_ignore_ascii_case(word)) {
            Some((_, shift)) => Ok(1 << shift),
            None if word.is_empty() => Ok(1),
            None => {
                Err(format!("`{word}` needs an operator before it, or is not KiB, MiB, GiB or TiB"))
            }
        }
    }

    fn end(&self) -> Result<(), String> {
        match self.rest.trim() {
            "" => Ok(()),
            _ => Err(self.expected("one of + - * / %")),
        }
    }

    fn take(&mut self, sign: char) -> bool {
        self.rest = self.rest.trim_start();
        let rest = self.rest.strip_prefix(sign);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn take_while(&mut self, wanted: fn(char) -> bool) -> &'a str {
        let end = self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len());
        let (taken, rest) = self.rest.split_at(end);
        self.rest = rest;
        taken
    }

    fn expected(&self, what: &str) -> String {
        match self.rest.trim() {
            "" => format!("expected {what} at the end"),
            rest => format!("expected {what} at `{rest}`"),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn eval(text: &str) -> Result<i64, EvalError> {
        let mut scope = Scope::default();
        scope.push("ranks", 4);
        text.parse::<Expr>().unwrap().eval(&scope)
    }

    #[test]
    fn follows_the_rules_of_c() {
        for (text, value) in [
            ("1024 * ranks", 4096),
            ("1 + 2 * 3", 7),
            ("(1 + 2) * 3", 9),
            ("10 - 4 - 3", 3),
            ("-7 / 2", -3),
            ("-7 % 2", -1),
            ("10_000", 10_000),
            ("4MiB / 2 kib", 2048),
        ] {
            assert_eq!(eval(text), Ok(value), "{text}");
        }
    }

    #[test]
    fn names_what_has_no_value() {
        assert_eq!(eval("1 % (ranks - 4)"), Err(EvalError::DivisionByZero));
        assert_eq!(eval("1TiB * 1TiB"), Err(EvalError::Overflow));
        assert_eq!(eval("(-9223372036854775807 - 1) / -1"), Err(EvalError::Overflow));
        assert_eq!(eval("rank"), Err(EvalError::UnknownName("rank".into())));
    }

    #[test]
    fn refuses_what_is_not_an_expression() {
        let deep = "(".repeat(100_000);
        for text in ["", "1.5", "1e6", "4MB", "2 ranks", "1 +", "(1", "99999999999999999999", &deep]
        {
            assert!(text.parse::<Expr>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn agrees_with_rust(a in -999i64..999, b in -999i64..999, c in 1i64..999) {
            let text = format!("{a} - {b} * ({a} + {c}) / {c} % 7 - -{b}");
            prop_assert_eq!(eval(&text), Ok(a - b * (a + c) / c % 7 + b));
        }

        #[test]
        fn whatever_parses_reads_back_the_same(text in "[-+*/%() 0-9_aé]{0,8}") {
            if let Ok(expr) = text.parse::<Expr>() {
                prop_assert_eq!(expr.to_string().parse(), Ok(expr));
            }
        }
    }
}
