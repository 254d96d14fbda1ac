//! Finds an expression that gives a table of numbers.

use std::fmt;

use itertools::Itertools;

use super::step::Number;

/// A little less than the language allows.
const MAX_LENGTH: usize = 380;
const MAX_PIECES: usize = 16;
const MAX_PERIOD: usize = 32;

/// One dimension of a table. It counts from 0.
#[derive(Clone)]
pub struct Variable {
    pub name: String,
    pub count: usize,
}

#[derive(Clone, Debug)]
pub enum Formula {
    Number(i64),
    /// The expression that looks it up in a table.
    Item(String),
    /// A slope, times a variable, plus an intercept.
    Line(Box<Formula>, String, Box<Formula>),
    /// The first if the test holds, or else the second.
    Choice(Test, Box<Formula>, Box<Formula>),
}

/// A comparison, and its opposite.
#[derive(Clone, Debug)]
pub struct Test([String; 2]);

/// Takes the table with its last variable changing fastest. `None` if no short expression gives it.
pub fn fit(variables: &[Variable], table: &[Number]) -> Option<Formula> {
    Fitter { allows_slopes: true }.fit(variables, table)
}

/// The same for a table of ones and zeros, as a condition.
pub fn fit_condition(variables: &[Variable], table: &[Number]) -> Option<String> {
    Some(Fitter { allows_slopes: false }.fit(variables, table)?.condition())
        .filter(|it| it.len() <= MAX_LENGTH)
}

impl Variable {
    pub fn rank(ranks: u32) -> Self {
        Self { name: "rank".into(), count: ranks as usize }
    }

    fn test(&self, relations: [&str; 2], value: usize) -> Test {
        let is_last_rank = self.name == "rank" && value + 1 == self.count && value > 1;
        let value = if is_last_rank { "ranks - 1".into() } else { value.to_string() };
        Test(relations.map(|relation| format!("{} {relation} {value}", self.name)))
    }

    fn is(&self, value: usize) -> Test {
        self.test(["==", "!="], value)
    }
}

#[derive(Clone, Copy)]
struct Fitter {
    allows_slopes: bool,
}

/// The part of a table at each of some values of its first variable.
type Slices<'a> = [(usize, &'a [Number])];

impl Fitter {
    fn fit(self, variables: &[Variable], table: &[Number]) -> Option<Formula> {
        let mut known = table.iter().flatten();
        let first = known.next().copied().unwrap_or(0);
        if known.all(|&number| number == first) {
            return Some(Formula::Number(first));
        }
        let (variable, rest) = variables.split_first()?;
        let slices = Self::slices(variable, table);
        let others = || {
            let periods = (2..=MAX_PERIOD.min(variable.count / 2))
                .filter(|&it| variable.count.is_multiple_of(it));
            let periodic = periods.filter_map(|period| self.periodic(variables, period, table));
            let exceptions = [0, 1, self.reach(&slices)]
                .into_iter()
                .filter_map(|at| self.but_for(at, variables, &slices));
            let all = exceptions.chain(self.piecewise(variables, &slices)).chain(periodic);
            all.min_by_key(|formula| formula.to_string().len())
        };
        self.line(variable, rest, &slices)
            .or_else(others)
            .filter(|it| it.to_string().len() <= MAX_LENGTH)
    }

    fn slices<'a>(variable: &Variable, table: &'a [Number]) -> Vec<(usize, &'a [Number])> {
        let all = table.chunks(table.len() / variable.count).enumerate();
        all.filter(|(_, slice)| slice.iter().any(Option::is_some)).collect()
    }

    /// The known numbers at one place in each slice: the slice's position, the variable's value and the number.
    fn column(slices: &Slices, place: usize) -> impl Iterator<Item = (usize, i128, i128)> + Clone {
        let known = move |(at, &(x, slice)): (usize, &(usize, &[Number]))| {
            Some((at, x as i128, slice[place]?.into()))
        };
        slices.iter().enumerate().filter_map(known)
    }

    /// The slope of the line through a column's first two numbers, or of one near that.
    fn slope(self, slices: &Slices, place: usize) -> Option<i128> {
        let ((_, x, y), (_, next_x, next_y)) = Self::column(slices, place).next_tuple()?;
        Some(if self.allows_slopes { (next_y - y) / (next_x - x) } else { 0 })
    }

    /// How many slices lie on straight lines with the first.
    fn reach(self, slices: &Slices) -> usize {
        let misfit = |place| {
            let (slope, mut column) = (self.slope(slices, place)?, Self::column(slices, place));
            let (_, first_x, first_y) = column.next()?;
            column.find(|(_, x, y)| *y != first_y + slope * (x - first_x)).map(|(at, ..)| at)
        };
        (0..slices[0].1.len()).filter_map(misfit).min().unwrap_or(slices.len())
    }

    fn line(self, variable: &Variable, rest: &[Variable], slices: &Slices) -> Option<Formula> {
        (self.reach(slices) == slices.len()).then_some(())?;
        let places = 0..slices[0].1.len();
        let usual = places.clone().find_map(|place| self.slope(slices, place)).unwrap_or(0);
        let (mut slopes, mut intercepts) = (Vec::new(), Vec::new());
        for place in places {
            let first = Self::column(slices, place).next();
            let slope = self.slope(slices, place).unwrap_or(usual);
            slopes.push(first.map(|_| i64::try_from(slope)).transpose().ok()?);
            intercepts.push(first.map(|(_, x, y)| i64::try_from(y - slope * x)).transpose().ok()?);
        }
        Some(match (self.fit(rest, &slopes)?, self.fit(rest, &intercepts)?) {
            (Formula::Number(0), intercept) => intercept,
            (slope, intercept) => {
                Formula::Line(slope.into(), variable.name.clone(), intercept.into())
            }
        })
    }

    /// A line, but for the slice at one position.
    fn but_for(self, at: usize, variables: &[Variable], slices: &Slices) -> Option<Formula> {
        let ((variable, rest), (x, odd)) = (variables.split_first()?, *slices.get(at)?);
        let others =
            Some([&slices[..at], &slices[at + 1..]].concat()).filter(|it| !it.is_empty())?;
        let usual = self.line(variable, rest, &others)?;
        Some(Formula::Choice(variable.is(x), self.fit(rest, odd)?.into(), usual.into()))
    }

    fn piecewise(self, variables: &[Variable], mut slices: &Slices) -> Option<Formula> {
        let ((variable, rest), mut pieces) = (variables.split_first()?, Vec::new());
        while !slices.is_empty() {
            // Any two numbers lie on a line.
            let reach = self.reach(slices);
            let length = if reach == 2 && slices[0].1 != slices[1].1 { 1 } else { reach };
            pieces.push(slices.split_off(..length).filter(|_| pieces.len() < MAX_PIECES)?);
        }
        let mut formula = self.line(variable, rest, pieces.pop()?)?;
        for piece in pieces.into_iter().rev() {
            let last = piece.last()?.0;
            let test = if piece.len() == 1 {
                variable.is(last)
            } else if last + 2 == variable.count {
                variable.test(["!=", "=="], last + 1)
            } else {
                variable.test(["<", ">="], last + 1)
            };
            formula =
                Formula::Choice(test, self.line(variable, rest, piece)?.into(), formula.into());
        }
        Some(formula)
    }

    /// A line in the variable's quotient, with anything in its remainder.
    fn periodic(self, variables: &[Variable], period: usize, table: &[Number]) -> Option<Formula> {
        let (Variable { name, count }, rest) =
            variables.split_first().filter(|(it, _)| !it.name.contains(' '))?;
        let quotient = Variable { name: format!("{name} / {period}"), count: count / period };
        let remainder = Variable { name: format!("{name} % {period}"), count: period };
        let names = [quotient.name.clone(), remainder.name.clone()];
        let formula =
            self.line(&quotient, &[&[remainder], rest].concat(), &Self::slices(&quotient, table))?;
        // Anything lies on a line through two periods.
        let has_both = || names.iter().all(|name| formula.to_string().contains(name));
        (quotient.count > 2 || !has_both()).then_some(formula)
    }
}

impl Formula {
    fn condition(&self) -> String {
        let Self::Choice(Test([holds, fails]), then, otherwise) = self else {
            return self.to_string();
        };
        let inner = |formula: &Self| match formula.condition() {
            words
                if ["and", "or", "if"].iter().any(|word| words.contains(&format!(" {word} "))) =>
            {
                format!("({words})")
            }
            words => words,
        };
        match (&**then, &**otherwise) {
            (Self::Number(1), Self::Number(0)) => holds.clone(),
            (Self::Number(0), Self::Number(1)) => fails.clone(),
            (Self::Number(1), other) => format!("{holds} or {}", inner(other)),
            (Self::Number(0), other) => format!("{fails} and {}", inner(other)),
            (other, Self::Number(1)) => format!("{fails} or {}", inner(other)),
            (other, Self::Number(0)) => format!("{holds} and {}", inner(other)),
            (then, otherwise) => format!("{} if {holds} else {}", inner(then), inner(otherwise)),
        }
    }

    /// Its terms, each with whether it is subtracted.
    fn terms(&self) -> Vec<(bool, String)> {
        match self {
            Self::Number(0) => Vec::new(),
            Self::Number(number) => vec![(*number < 0, number.unsigned_abs().to_string())],
            Self::Item(_) | Self::Choice(..) => vec![(false, format!("({self})"))],
            Self::Line(slope, variable, intercept) => {
                let factor =
                    if variable.contains(' ') { format!("({variable})") } else { variable.clone() };
                let term = match &slope.terms()[..] {
                    [(is_minus, size)] if size == "1" => (*is_minus, variable.clone()),
                    [(is_minus, size)] => (*is_minus, format!("{size} * {factor}")),
                    _ => (false, format!("({slope}) * {factor}")),
                };
                [vec![term], intercept.terms()].concat()
            }
        }
    }
}

impl fmt::Display for Formula {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Item(item) => f.write_str(item),
            Self::Choice(Test([test, _]), then, otherwise) => match **then {
                Self::Choice(..) => write!(f, "({then}) if {test} else {otherwise}"),
                _ => write!(f, "{then} if {test} else {otherwise}"),
            },
            Self::Line(..) => {
                let (minus, plus): (Vec<_>, Vec<_>) =
                    self.terms().into_iter().partition(|term| term.0);
                let sum = plus.iter().map(|(_, term)| term).join(" + ");
                f.write_str(if sum.is_empty() { "0" } else { &sum })?;
                minus.iter().try_for_each(|(_, term)| write!(f, " - {term}"))
            }
        }
    }
}
