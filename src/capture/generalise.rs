//! Writes merged steps once for all their ranks and turns, with expressions for their numbers.

use std::iter::zip;

use foldhash::HashSet;
use itertools::Itertools;

use super::fit::{Formula, Variable};
use super::fold::{Folded, Pattern};
use super::merge::{Part, Row};
use super::step::{Forms, Number, Value};
use super::tables::Tables;
use crate::evidence::Origin;
use crate::util::text;

const LOOP_VARIABLES: [&str; 6] = ["i", "j", "k", "l", "m", "n"];

pub enum Item {
    Step(Line),
    Loop { variable: &'static str, count: usize, body: Vec<Item> },
}

pub struct Line {
    pub condition: Option<String>,
    pub verb: &'static str,
    /// With their values as YAML.
    pub settings: Vec<(&'static str, String)>,
    /// The program's line.
    pub source: Option<String>,
}

struct Generaliser<'a> {
    rows: &'a [Row<'a>],
    forms: &'a Forms,
    ranks: u32,
    folded: Folded,
    /// Dimensions, each with a distance at which the selections of ranks 0 and 1 start in it.
    shares: HashSet<(usize, i64)>,
    locate: &'a dyn Fn(u32, u64) -> Origin,
}

pub fn generalise(
    rows: &[Row],
    forms: &Forms,
    ranks: u32,
    locate: &dyn Fn(u32, u64) -> Origin,
    tables: &mut Tables,
) -> Vec<Item> {
    let folded = Folded::new(rows.iter().map(|row| row.first.1.form));
    let shares = rows.iter().filter_map(|row| shares(row, forms)).flatten().collect();
    let generaliser = Generaliser { rows, forms, ranks, folded, shares, locate };
    generaliser
        .list(&generaliser.folded.list, &[0], &[], tables)
        .expect("a table by rank always has room")
}

fn shares<'a>(
    row: &Row<'a>,
    forms: &Forms,
) -> Option<impl Iterator<Item = (usize, i64)> + use<'a>> {
    let [Part::Taken(first), Part::Taken(second), ..] = row.parts[..] else { return None };
    let settings = &forms[first].settings;
    let at = settings.iter().position(|(key, _)| *key == "start")?;
    let offset: usize = settings[..at].iter().map(|(_, value)| value.holes()).sum();
    let share = move |dimension| {
        Some((dimension, second.numbers[offset + dimension]? - first.numbers[offset + dimension]?))
    };
    Some((0..settings[at].1.holes()).filter_map(share))
}

impl Generaliser<'_> {
    /// Takes patterns, and the row at which they start in each turn of these loops. `None` if the turns are too irregular.
    fn list(
        &self,
        patterns: &[usize],
        starts: &[usize],
        loops: &[Variable],
        tables: &mut Tables,
    ) -> Option<Vec<Item>> {
        let (mut items, mut starts) = (Vec::new(), starts.to_vec());
        for &pattern in patterns {
            items.extend(match &self.folded.patterns[pattern] {
                Pattern::Step { .. } => vec![Item::Step(self.line(&starts, loops, tables)?)],
                Pattern::Loop { count, body } => {
                    self.repeat(*count, body, &starts, loops, tables)?
                }
            });
            starts.iter_mut().for_each(|start| *start += self.folded.lengths[pattern]);
        }
        Some(items)
    }

    /// A loop, or failing that its turns written out.
    fn repeat(
        &self,
        count: usize,
        body: &[usize],
        starts: &[usize],
        loops: &[Variable],
        tables: &mut Tables,
    ) -> Option<Vec<Item>> {
        let offsets = (0..count).map(|turn| turn * self.folded.length(body)).collect_vec();
        let looped = LOOP_VARIABLES.get(loops.len()).and_then(|&variable| {
            let starts =
                starts.iter().cartesian_product(&offsets).map(|(start, offset)| start + offset);
            let loops = [loops, &[Variable { name: variable.into(), count }]].concat();
            Some(vec![Item::Loop {
                variable,
                count,
                body: tables
                    .attempt(|tables| self.list(body, &starts.collect_vec(), &loops, tables))?,
            }])
        });
        let turn = |offset: &usize| {
            self.list(body, &starts.iter().map(|it| it + offset).collect_vec(), loops, tables)
        };
        looped.or_else(|| {
            offsets
                .iter()
                .map(turn)
                .collect::<Option<Vec<_>>>()
                .map(|turns| turns.into_iter().flatten().collect())
        })
    }

    fn line(&self, rows: &[usize], loops: &[Variable], tables: &mut Tables) -> Option<Line> {
        let variables = [loops, &[Variable::rank(self.ranks)]].concat();
        let table = |number: &dyn Fn(Part) -> Number| {
            rows.iter()
                .flat_map(|&row| &self.rows[row].parts)
                .map(|&part| number(part))
                .collect_vec()
        };
        let takes = table(&|part| Some((!matches!(part, Part::Skipped)).into()));
        let condition =
            Some(tables.condition(&variables, &takes)?).filter(|condition| condition != "1");
        let (rank, first) = self.rows[rows[0]].first;
        let (form, mut hole, mut settings) = (&self.forms[first], 0, Vec::new());
        let mut is_at_origin = Vec::new();
        for (key, value) in &form.settings {
            let formula = |hole: usize| {
                let number = |part: Part| match part {
                    Part::Taken(step) => step.numbers[hole],
                    // What it would have selected isn't known.
                    Part::Assumed => (*key == "count" && !form.is_mpi()).then_some(0),
                    Part::Skipped => None,
                };
                tables.formula(key, &variables, &table(&number))
            };
            let formulas: Vec<_> =
                (hole..hole + value.holes()).map(formula).collect::<Option<_>>()?;
            hole += value.holes();
            if *key == "start" {
                is_at_origin = formulas.iter().map(|it| matches!(it, Formula::Number(0))).collect();
            }
            let may_span = |dimension| match *key {
                "count" => is_at_origin.get(dimension) == Some(&true),
                "shape" | "max_shape" | "chunk" => !form.verb.ends_with("attribute"),
                _ => false,
            };
            settings.push((*key, self.value(value, formulas, &may_span)));
        }
        Some(Line {
            condition,
            verb: form.verb,
            settings,
            source: (self.locate)(rank, first.caller).source,
        })
    }

    /// `may_span` tells whether a list's number for a dimension may be the sum of all ranks' shares.
    fn value(
        &self,
        value: &Value,
        formulas: Vec<Formula>,
        may_span: &dyn Fn(usize) -> bool,
    ) -> String {
        let mut formulas = formulas.into_iter();
        match value {
            Value::Word(word) => word.clone(),
            Value::Number => formulas.join(""),
            Value::List(items) => {
                let mut number = |dimension| {
                    let formula = formulas.next()?;
                    let scaled = self.scaled(dimension, &formula).filter(|_| may_span(dimension));
                    scaled.or_else(|| Some(formula.to_string()))
                };
                let item =
                    |(at, word): (_, &Option<&str>)| word.map(String::from).or_else(|| number(at));
                text::list(items.iter().enumerate().filter_map(item))
            }
            Value::Nested(texts) => {
                texts.iter().cloned().interleave(formulas.map(|it| it.to_string())).collect()
            }
            Value::Name(parts, tail) => {
                let part = |(text, width): &(String, usize), formula| match (formula, width) {
                    (Formula::Number(number), _) => format!("{text}{number:0width$}"),
                    (formula, 0) => format!("{text}{{{formula}}}"),
                    (formula, _) => format!("{text}{{{formula}:0{width}}}"),
                };
                text::yaml_string(
                    &(zip(parts, formulas)
                        .map(|(it, formula)| part(it, formula))
                        .collect::<String>()
                        + tail),
                )
            }
        }
    }

    /// A size that is the sum of the ranks' shares, as such.
    fn scaled(&self, dimension: usize, formula: &Formula) -> Option<String> {
        let (&Formula::Number(size @ 1..), ranks) = (formula, i64::from(self.ranks)) else {
            return None;
        };
        let share = Some(size / ranks)
            .filter(|&share| share * ranks == size && self.shares.contains(&(dimension, share)))?;
        Some(if share == 1 { "ranks".into() } else { format!("{share} * ranks") })
    }
}
