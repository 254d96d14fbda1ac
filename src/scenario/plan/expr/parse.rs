//! The grammar of expressions: one function for each level of precedence, the loosest first.

use super::{EvalError, Operator, Term};

const UNITS: [(&str, u32); 4] = [("KiB", 10), ("MiB", 20), ("GiB", 30), ("TiB", 40)];
const RADIXES: [(&str, u32); 3] = [("0x", 16), ("0o", 8), ("0b", 2)];
/// The words that may follow an operand.
const JOINTS: [&str; 4] = ["and", "or", "if", "else"];

type Parsed = Result<Term, String>;

pub fn parse(text: &str) -> Parsed {
    let mut parser = Parser { rest: text };
    let root = parser.choice()?;
    match parser.rest.trim() {
        "" => Ok(root),
        rest if rest.starts_with('=') => Err("equality is written `==`".into()),
        rest if rest.starts_with('?') => Err("a choice is written `A if CONDITION else B`".into()),
        rest if rest.starts_with('[') => Err("a table is looked up as in `rows(i)(rank)`".into()),
        _ => Err(parser.expected("an operator")),
    }
}

pub fn is_word_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

#[derive(Clone, Copy)]
struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn choice(&mut self) -> Parsed {
        let then = self.either()?;
        if !self.take("if") {
            return Ok(then);
        }
        let condition = self.either()?;
        if !self.take("else") {
            return Err(self.expected("`else`"));
        }
        Ok(Term::Choice([condition, then, self.choice()?].into()))
    }

    fn either(&mut self) -> Parsed {
        self.chain(&[("or", Operator::Or), ("||", Operator::Or)], Self::both)
    }

    fn both(&mut self) -> Parsed {
        self.chain(&[("and", Operator::And), ("&&", Operator::And)], Self::negation)
    }

    /// Parses a `not`, or what binds tighter. Without an operand after it, `not` is a name like any other.
    fn negation(&mut self) -> Parsed {
        let mut ahead = *self;
        let starts_operand = |c| c == '(' || is_word_character(c);
        if ahead.take("not") && ahead.rest.trim_start().starts_with(starts_operand) {
            *self = ahead;
            return Ok(Term::Not(self.negation()?.into()));
        }
        self.comparison()
    }

    fn comparison(&mut self) -> Parsed {
        use Operator::{AtLeast, AtMost, Equal, Greater, Less, Unequal};
        let signs = [Equal, Unequal, AtMost, AtLeast, Less, Greater].map(|o| (o.sign(), o));
        let left = self.sum()?;
        let Some(operator) = self.operator(&signs) else { return Ok(left) };
        let comparison = Term::Binary(left.into(), operator, self.sum()?.into());
        match self.operator(&signs) {
            None => Ok(comparison),
            Some(_) => Err("two comparisons are joined with `and`".into()),
        }
    }

    fn sum(&mut self) -> Parsed {
        self.chain(&[Operator::Add, Operator::Subtract].map(|o| (o.sign(), o)), Self::product)
    }

    fn product(&mut self) -> Parsed {
        use Operator::{Divide, Multiply, Remainder};
        self.chain(&[Multiply, Divide, Remainder].map(|o| (o.sign(), o)), Self::operand)
    }

    fn chain(&mut self, signs: &[(&str, Operator)], operand: fn(&mut Self) -> Parsed) -> Parsed {
        let mut left = operand(self)?;
        while let Some(operator) = self.operator(signs) {
            left = Term::Binary(left.into(), operator, operand(self)?.into());
        }
        Ok(left)
    }

    fn operator(&mut self, signs: &[(&str, Operator)]) -> Option<Operator> {
        signs.iter().find(|(sign, _)| self.take(sign)).map(|&(_, operator)| operator)
    }

    fn operand(&mut self) -> Parsed {
        if self.take("-") {
            return Ok(Term::Negative(self.operand()?.into()));
        }
        if self.take("+") {
            return self.operand();
        }
        if self.take("(") {
            let inner = self.choice()?;
            return if self.take(")") { Ok(inner) } else { Err(self.expected("`)`")) };
        }
        if !self.rest.starts_with(|c: char| c.is_ascii_digit()) {
            return self.name();
        }
        let prefixed = RADIXES.iter().find_map(|&(prefix, radix)| {
            Some((self.rest.strip_prefix(prefix)?, radix))
                .filter(|(rest, _)| rest.starts_with(|c: char| c.is_digit(radix)))
        });
        let radix;
        (self.rest, radix) = prefixed.unwrap_or((self.rest, 10));
        let digits = self.take_while(|c| c.is_digit(radix) || c == '_');
        let unit = self.unit()?;
        let number = i64::from_str_radix(&digits.replace('_', ""), radix).ok();
        (number.and_then(|number| number.checked_mul(unit)))
            .map(Term::Number)
            .ok_or_else(|| EvalError::Overflow.to_string())
    }

    fn name(&mut self) -> Parsed {
        match self.take_while(is_word_character) {
            "" => Err(self.expected("a number or a name")),
            name if self.rest.starts_with('(') => {
                let mut indices = Vec::new();
                while self.rest.starts_with('(') {
                    indices.push(self.operand()?);
                }
                Ok(Term::Item(name.to_owned(), indices))
            }
            name => Ok(Term::Name(name.to_owned())),
        }
    }

    fn unit(&mut self) -> Result<i64, String> {
        let mut ahead = Self { rest: self.rest.trim_start() };
        let word = ahead.take_while(is_word_character);
        match UNITS.iter().find(|(unit, _)| unit.eq_ignore_ascii_case(word)) {
            Some((_, shift)) => {
                *self = ahead;
                Ok(1 << shift)
            }
            None if word.is_empty() || JOINTS.contains(&word) => Ok(1),
            None => {
                Err(format!("`{word}` needs an operator before it, or is not KiB, MiB, GiB or TiB"))
            }
        }
    }

    /// Takes a sign, or a whole word.
    fn take(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        let goes_on =
            |rest: &&str| token.ends_with(is_word_character) && rest.starts_with(is_word_character);
        let rest = self.rest.strip_prefix(token).filter(|rest| !goes_on(rest));
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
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
