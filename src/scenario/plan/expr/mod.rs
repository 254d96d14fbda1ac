//! Integer expressions over numbers and names. A condition is true unless it is 0.

mod parse;
mod rewrite;
mod scope;
mod table;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

pub use scope::{RANK, RANKS, Scope};
pub use table::{Table, Tables};

/// Bounds the depth of an expression, and so of every recursion over one.
const MAX_LENGTH: usize = 400;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Expr {
    text: String,
    root: Term,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Term {
    Number(i64),
    Name(String),
    /// A table's name, and an index for each of its dimensions.
    Item(String, Vec<Term>),
    Negative(Box<Term>),
    Not(Box<Term>),
    Binary(Box<Term>, Operator, Box<Term>),
    /// A condition, the value if it holds, and the value if not.
    Choice(Box<[Term; 3]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    And,
    Or,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EvalError {
    #[error("unknown name `{0}`")]
    UnknownName(String),
    #[error("there is no table `{0}` with {indices}", indices = crate::util::text::count(*.1, "dimension"))]
    UnknownTable(String, usize),
    #[error("the index must be from 0 to {most}, and is {index}", most = length - 1)]
    OutsideTable { index: i64, length: usize },
    #[error("division by zero")]
    DivisionByZero,
    #[error("the value overflows 64 bits")]
    Overflow,
    #[error("{what} must be at least {least}, and is {value}")]
    TooSmall { what: &'static str, least: u64, value: i64 },
    #[error("{what} must be at most {most}, and is {value}")]
    TooLarge { what: &'static str, most: u64, value: i64 },
}

impl Expr {
    /// Division truncates towards zero, as in C.
    pub fn eval(&self, scope: &Scope) -> Result<i64, EvalError> {
        self.root.eval(scope)
    }

    pub fn root(&self) -> &Term {
        &self.root
    }

    /// The first name in it that passes `test`.
    pub fn find_name(&self, test: &impl Fn(&str) -> bool) -> Option<&str> {
        self.terms().find_map(|term| match term {
            Term::Name(name) if test(name) => Some(name.as_str()),
            _ => None,
        })
    }

    /// All its terms, from the left, each before those within it.
    pub fn terms(&self) -> impl Iterator<Item = &Term> {
        let mut rest = SmallVec::<[_; 8]>::from_elem(&self.root, 1);
        std::iter::from_fn(move || {
            let term = rest.pop()?;
            match term {
                Term::Number(_) | Term::Name(_) => {}
                Term::Item(_, indices) => rest.extend(indices.iter().rev()),
                Term::Negative(inner) | Term::Not(inner) => rest.push(inner),
                Term::Binary(left, _, right) => rest.extend([&**right, left]),
                Term::Choice(terms) => rest.extend(terms.iter().rev()),
            }
            Some(term)
        })
    }

    pub fn is_name(text: &str) -> bool {
        text.starts_with(|c: char| !c.is_ascii_digit())
            && text.chars().all(parse::is_word_character)
    }
}

impl Term {
    pub fn eval(&self, scope: &Scope) -> Result<i64, EvalError> {
        match self {
            Self::Number(value) => Ok(*value),
            Self::Name(name) => scope.get(name).ok_or_else(|| EvalError::UnknownName(name.clone())),
            Self::Item(name, indices) => {
                scope.table(name, indices.len())?.get(indices.iter().map(|index| index.eval(scope)))
            }
            Self::Negative(term) => term.eval(scope)?.checked_neg().ok_or(EvalError::Overflow),
            Self::Not(term) => Ok((term.eval(scope)? == 0).into()),
            Self::Choice(terms) => {
                terms[if terms[0].eval(scope)? != 0 { 1 } else { 2 }].eval(scope)
            }
            Self::Binary(left, operator, right) => match (left.eval(scope)?, operator) {
                (0, Operator::And) => Ok(0),
                (..0 | 1.., Operator::Or) => Ok(1),
                (left, _) => operator.apply(left, right.eval(scope)?),
            },
        }
    }
}

impl Operator {
    /// The operator's sign, as in C.
    pub fn sign(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
            Self::Equal => "==",
            Self::Unequal => "!=",
            Self::Less => "<",
            Self::AtMost => "<=",
            Self::Greater => ">",
            Self::AtLeast => ">=",
            Self::And => "&&",
            Self::Or => "||",
        }
    }

    pub fn apply(self, left: i64, right: i64) -> Result<i64, EvalError> {
        let value = match self {
            Self::Divide | Self::Remainder if right == 0 => return Err(EvalError::DivisionByZero),
            Self::Add => left.checked_add(right),
            Self::Subtract => left.checked_sub(right),
            Self::Multiply => left.checked_mul(right),
            Self::Divide => left.checked_div(right),
            Self::Remainder => left.checked_rem(right),
            Self::Equal => Some((left == right).into()),
            Self::Unequal => Some((left != right).into()),
            Self::Less => Some((left < right).into()),
            Self::AtMost => Some((left <= right).into()),
            Self::Greater => Some((left > right).into()),
            Self::AtLeast => Some((left >= right).into()),
            Self::And => Some((left != 0 && right != 0).into()),
            Self::Or => Some((left != 0 || right != 0).into()),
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
        match parse::parse(text) {
            Ok(root) => {
                Ok(Self { text: text.split_whitespace().collect::<Vec<_>>().join(" "), root })
            }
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

impl From<u32> for Expr {
    fn from(number: u32) -> Self {
        Self { text: number.to_string(), root: Term::Number(number.into()) }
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
            ("+0xfF - 0o10 - 0b11 - 010", 234),
            ("4MiB / 2 kib", 2048),
            ("ranks > 3 and ranks <= 4", 1),
            ("not ranks == 4 or 2 != 2", 0),
            ("ranks == 4 || 1 / 0", 1),
            ("ranks < 4 && 1 / 0", 0),
            ("1 / 0 if ranks % 2 else 5 if ranks >= 4 else 6", 5),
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
        for text in ["1 < 2 < 3", "rank = 0", "1 if 2", "1 ? 2 : 3", "1 andy 2", "1 & 2"] {
            assert!(text.parse::<Expr>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_word_of_the_language_can_still_be_a_name() {
        let mut scope = Scope::default();
        ["not", "if", "or"].into_iter().for_each(|name| scope.push(name, 3));
        assert_eq!("not - 1 + if * or".parse::<Expr>().unwrap().eval(&scope), Ok(11));
    }

    proptest! {
        #![proptest_config(crate::util::testing::seeded())]

        #[test]
        fn agrees_with_rust(a in -999i64..999, b in -999i64..999, c in 1i64..999) {
            let text = format!("{a} - {b} * ({a} + {c}) / {c} % 7 - -{b}");
            prop_assert_eq!(eval(&text), Ok(a - b * (a + c) / c % 7 + b));
        }

        #[test]
        fn any_words_are_refused_or_have_a_value_or_a_reason(
            text in r"( ?(if|else|not|and|or|ranks|0x|KiB|9223372036854775807|[0-9]|[-+*/%()<>=!&|_]|\PC)){0,12}",
        ) {
            match text.parse::<Expr>() {
                Ok(expr) => prop_assert_eq!(eval(&expr.root.to_string()), eval(&text)),
                Err(reason) => prop_assert!(!reason.is_empty()),
            }
        }

        #[test]
        fn whatever_parses_reads_back_the_same(text in "[-+*/%()<=&| 0-9_aé]{0,8}") {
            if let Ok(expr) = text.parse::<Expr>() {
                prop_assert_eq!(expr.to_string().parse(), Ok(expr));
            }
        }
    }
}
