//! Makes one expression of another, and spells it as a person would.

use std::fmt;

use super::{Expr, Operator, Term};

impl Expr {
    /// The expression with `value` in place of `name`, and with the arithmetic done that this allows.
    pub fn substitute(&self, name: &str, value: &Self) -> Self {
        self.rewrite(&mut |leaf| {
            matches!(leaf, Term::Name(own) if own == name).then(|| value.root.clone())
        })
    }

    /// The expression with each number changed. It stays as it was typed if none is.
    pub fn renumber(&self, change: &mut dyn FnMut(i64) -> i64) -> Self {
        self.rewrite(&mut |leaf| match *leaf {
            Term::Number(old) => Some(change(old)).filter(|&new| new != old).map(Term::Number),
            _ => None,
        })
    }

    /// The expression's text, in brackets if it needs them beside a comparison's sign.
    pub fn as_operand(&self) -> String {
        if self.root.tightness() > COMPARISON { self.text.clone() } else { format!("({self})") }
    }

    /// The expression with what `replace` makes of any of its terms, from the outside in.
    pub fn rewrite(&self, replace: &mut dyn FnMut(&Term) -> Option<Term>) -> Self {
        let mut has_changed = false;
        let root = self.root.rewrite(&mut |leaf| replace(leaf).inspect(|_| has_changed = true));
        if has_changed { Self { text: root.to_string(), root } } else { self.clone() }
    }
}

impl Term {
    fn rewrite(&self, replace: &mut dyn FnMut(&Self) -> Option<Self>) -> Self {
        match self {
            _ if let Some(new) = replace(self) => new,
            Self::Number(_) | Self::Name(_) => self.clone(),
            Self::Item(name, indices) => {
                Self::Item(name.clone(), indices.iter().map(|it| it.rewrite(replace)).collect())
            }
            Self::Negative(term) => Self::Negative(term.rewrite(replace).into()),
            Self::Not(term) => Self::Not(term.rewrite(replace).into()),
            Self::Binary(left, operator, right) => {
                Self::Binary(left.rewrite(replace).into(), *operator, right.rewrite(replace).into())
            }
            Self::Choice(terms) => {
                Self::Choice(terms.each_ref().map(|t| t.rewrite(replace)).into())
            }
        }
        .folded()
    }

    fn folded(self) -> Self {
        use Operator::{Add, And, Divide, Multiply, Or, Subtract};
        if let Ok(value @ 0..) = self.eval(&Default::default()) {
            return Self::Number(value);
        }
        match self {
            Self::Binary(left, operator, right) => match (*left, operator, *right) {
                (term, Add | Subtract, Self::Number(0))
                | (Self::Number(0), Add, term)
                | (term, Multiply | Divide, Self::Number(1))
                | (Self::Number(1), Multiply, term) => term,
                (Self::Binary(term, Subtract, taken), Add, given) if *taken == given => *term,
                (Self::Number(0), Multiply, _) | (_, Multiply, Self::Number(0)) => Self::Number(0),
                (Self::Number(0), Or, term) | (Self::Number(1..), And, term)
                    if term.tightness() == COMPARISON =>
                {
                    term
                }
                (left, operator, right) => Self::Binary(left.into(), operator, right.into()),
            },
            Self::Choice(terms) => match *terms {
                [Self::Number(0), _, term] | [Self::Number(_), term, _] => term,
                [_, then, otherwise] if then == otherwise => then,
                terms => Self::Choice(terms.into()),
            },
            term => term,
        }
    }

    /// Its level in the grammar, from the loosest.
    fn tightness(&self) -> u8 {
        use Operator::{Add, And, Divide, Multiply, Or, Remainder, Subtract};
        match self {
            Self::Choice(_) => 0,
            Self::Binary(_, Or, _) => 1,
            Self::Binary(_, And, _) => 2,
            Self::Not(_) => 3,
            Self::Binary(_, Add | Subtract, _) => 5,
            Self::Binary(_, Multiply | Divide | Remainder, _) => 6,
            Self::Binary(..) => COMPARISON,
            Self::Number(_) | Self::Name(_) | Self::Item(..) | Self::Negative(_) => 7,
        }
    }

    fn at_least(&self, tightness: u8) -> String {
        if self.tightness() < tightness { format!("({self})") } else { self.to_string() }
    }
}

/// These don't chain.
const COMPARISON: u8 = 4;

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let own = self.tightness();
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(name) => f.write_str(name),
            Self::Item(name, indices) => {
                f.write_str(name)?;
                indices.iter().try_for_each(|index| write!(f, "({index})"))
            }
            Self::Negative(term) => write!(f, "-{}", term.at_least(own)),
            Self::Not(term) => write!(f, "not ({term})"),
            Self::Binary(left, operator, right) => {
                let sign = match operator {
                    Operator::And => "and",
                    Operator::Or => "or",
                    other => other.sign(),
                };
                let left = left.at_least(own + u8::from(own == COMPARISON));
                write!(f, "{left} {sign} {}", right.at_least(own + 1))
            }
            Self::Choice(terms) => {
                let [condition, then, otherwise] = &**terms;
                write!(f, "{} if {} else {otherwise}", then.at_least(1), condition.at_least(1))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::scenario::plan::Scope;

    fn expr(text: &str) -> Expr {
        text.parse().unwrap()
    }

    #[test]
    fn what_has_become_constant_is_worked_out() {
        for (before, value, after) in [
            ("n - 1 - i if rank % 2 else i", "0", "i"),
            ("(rows - rank + ranks - 1) / ranks", "0", "(rows + ranks - 1) / ranks"),
            ("4 * rank", "ranks - 1", "4 * (ranks - 1)"),
            ("4MiB + 0", "0", "4MiB + 0"),
        ] {
            assert_eq!(expr(before).substitute("rank", &expr(value)).to_string(), after);
        }
    }

    fn any_expression() -> impl Strategy<Value = String> {
        "[0-3xy]".prop_recursive(4, 16, 3, |inner| {
            let sign = "[-+*/%<]|==|and|or";
            prop_oneof![
                (inner.clone(), sign, inner.clone()).prop_map(|(a, s, b)| format!("({a} {s} {b})")),
                ("-|not", inner.clone()).prop_map(|(sign, a)| format!("({sign} {a})")),
                [inner.clone(), inner.clone(), inner]
                    .prop_map(|[a, b, c]| format!("({a} if {b} else {c})")),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::util::testing::seeded())]

        #[test]
        fn the_new_text_has_the_old_value(text in any_expression(), y in -2i64..3, value in "0|1|y - 1") {
            let mut scope = Scope::default();
            scope.push("y", y);
            scope.push("x", expr(&value).eval(&scope).unwrap());
            if let Ok(old) = expr(&text).eval(&scope) {
                let new = expr(&text).substitute("x", &expr(&value)).to_string();
                prop_assert_eq!(expr(&new).eval(&scope), Ok(old), "{}", new);
            }
        }
    }
}
