//! Prints expressions, so that C computes them in 64 bits and finds nothing to warn of.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::text;
use crate::scenario::plan::expr::{Operator, RANK, RANKS, Term};
use crate::scenario::plan::{Expr, Number, Plan, Scope};

pub struct Printer<'a> {
    plan: &'a Plan,
    /// The names that have been printed, since C warns of a variable that never is.
    used: RefCell<BTreeSet<String>>,
    pub tables: RefCell<BTreeSet<String>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Type {
    /// An `int` that is written out, or made only of such.
    Constant(i64),
    Long,
    Truth,
}

/// How tightly an expression holds together, from the loosest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Level {
    Choice,
    Logic,
    Comparison,
    Sum,
    Product,
    Unary,
    Atom,
}

struct Printed {
    text: String,
    level: Level,
    kind: Type,
}

impl Printed {
    fn at(self, level: Level) -> String {
        if self.level >= level { self.text } else { format!("({})", self.text) }
    }

    fn long(self) -> Self {
        let (text, level) = match self.kind {
            Type::Long => return self,
            Type::Constant(_) if self.level == Level::Atom => (self.text + "L", Level::Atom),
            _ => (format!("(long){}", self.at(Level::Unary)), Level::Unary),
        };
        Self { text, level, kind: Type::Long }
    }

    fn number(self) -> Self {
        match self.kind {
            Type::Truth => Self {
                text: format!("{} ? 1L : 0", self.text),
                level: Level::Choice,
                kind: Type::Long,
            },
            _ => self,
        }
    }

    fn truth(self) -> Self {
        match self.kind {
            Type::Truth => self,
            _ => Self {
                text: self.at(Level::Sum) + " != 0",
                level: Level::Comparison,
                kind: Type::Truth,
            },
        }
    }
}

pub fn param(name: &str) -> String {
    format!("param_{name}")
}

/// The function that looks a table up.
pub fn table(name: &str) -> String {
    format!("table_{name}")
}

impl<'a> Printer<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        Self { plan, used: RefCell::default(), tables: RefCell::default() }
    }

    /// Whether `name` has been printed since this was last asked.
    pub fn take_use(&self, name: &str) -> bool {
        self.used.borrow_mut().remove(name)
    }

    pub fn number(&self, expr: &Expr) -> String {
        self.term(expr.root()).number().text
    }

    /// The expression in C, fit to stand beside a `<`.
    pub fn operand(&self, expr: &Expr) -> String {
        self.term(expr.root()).number().at(Level::Sum)
    }

    /// The expression in C, as a `long` for `%ld`.
    pub fn long(&self, expr: &Expr) -> String {
        self.term(expr.root()).number().long().text
    }

    pub fn condition(&self, term: &Term) -> String {
        self.term(term).truth().text
    }

    /// The numbers as an initializer, such as `{4, 2 * ranks}`.
    pub fn list(&self, numbers: &[Number]) -> String {
        format!(
            "{{{}}}",
            crate::util::text::join(numbers.iter().map(|number| self.number(number)), ", ")
        )
    }

    fn term(&self, term: &Term) -> Printed {
        let (text, level, kind) = match term {
            &Term::Number(value) => {
                (value.to_string(), Level::Atom, constant(value).unwrap_or(Type::Long))
            }
            Term::Name(name) => (self.name(name), Level::Atom, Type::Long),
            Term::Item(name, indices) => {
                self.tables.borrow_mut().insert(name.clone());
                let indices = indices.iter().map(|index| self.term(index).number().text);
                (
                    format!("{}({})", table(name), crate::util::text::join(indices, ", ")),
                    Level::Atom,
                    Type::Long,
                )
            }
            Term::Negative(term) => {
                let inner = self.term(term).number();
                let kind = if let Type::Constant(value) = inner.kind {
                    Type::Constant(-value)
                } else {
                    inner.kind
                };
                (format!("-{}", inner.at(Level::Atom)), Level::Unary, kind)
            }
            Term::Not(term) => {
                (format!("!{}", self.term(term).truth().at(Level::Atom)), Level::Unary, Type::Truth)
            }
            Term::Choice(terms) => {
                let [a, b] = [&terms[1], &terms[2]].map(|term| self.term(term).number());
                let a = if b.kind == Type::Long { a } else { a.long() };
                let condition = self.term(&terms[0]).truth().text;
                (
                    format!("{condition} ? {} : {}", a.at(Level::Logic), b.text),
                    Level::Choice,
                    Type::Long,
                )
            }
            Term::Binary(left, operator, right) => return self.binary(left, *operator, right),
        };
        Printed { text, level, kind }
    }

    fn binary(&self, left: &Term, operator: Operator, right: &Term) -> Printed {
        use Operator::*;
        let (level, tighter) = match operator {
            And | Or => (Level::Logic, Level::Comparison),
            Equal | Unequal | Less | AtMost | Greater | AtLeast => (Level::Comparison, Level::Sum),
            Add | Subtract => (Level::Sum, Level::Product),
            Multiply | Divide | Remainder => (Level::Product, Level::Unary),
        };
        if level == Level::Comparison && left == right {
            return self.term(&Term::Number(operator.apply(0, 0).unwrap_or(0)));
        }
        // A checked plan never gets to a term that has no value, but C would warn of it.
        let fixed = |term: &Term| term.eval(&Scope::default()).ok();
        let is_void = match (fixed(left), fixed(right)) {
            (Some(left), Some(right)) => operator.apply(left, right).is_err(),
            (_, right) => right == Some(0) && matches!(operator, Divide | Remainder),
        };
        if is_void {
            return self.term(&Term::Number(0));
        }
        let is_chained = matches!(left, Term::Binary(_, same, _) if *same == operator);
        let (left, right) = (self.term(left), self.term(right));
        let (left, right, kind) = match level {
            Level::Logic => (
                left.truth().at(if is_chained { level } else { tighter }),
                right.truth(),
                Type::Truth,
            ),
            Level::Comparison => (left.number().at(tighter), right.number(), Type::Truth),
            _ => {
                let (left, right) = (left.number(), right.number());
                let small = match (left.kind, right.kind) {
                    (Type::Constant(a), Type::Constant(b)) => {
                        operator.apply(a, b).ok().and_then(constant)
                    }
                    _ => None,
                };
                let left =
                    if small.is_some() || right.kind == Type::Long { left } else { left.long() };
                (left.at(level), right, small.unwrap_or(Type::Long))
            }
        };
        Printed { text: format!("{left} {} {}", operator.sign(), right.at(tighter)), level, kind }
    }

    fn name(&self, name: &str) -> String {
        self.used.borrow_mut().insert(name.into());
        match name {
            RANK | RANKS => name.into(),
            _ if self.plan.params.contains_key(name) => param(name),
            _ => text::variable(name),
        }
    }
}

fn constant(value: i64) -> Option<Type> {
    (value.unsigned_abs() <= i32::MAX as u64).then_some(Type::Constant(value))
}
