//! Finds the repeats in a list of forms.

use foldhash::fast::RandomState;
use indexmap::IndexSet;

/// The most steps and loops in a loop's body.
const MAX_BODY: usize = 512;
/// How many lines a loop takes besides its body.
const HEAD: usize = 3;

#[derive(PartialEq, Eq, Hash)]
pub enum Pattern {
    Step { form: usize },
    Loop { count: usize, body: Vec<usize> },
}

/// A list, as numbers of patterns.
pub struct Folded {
    pub list: Vec<usize>,
    pub patterns: IndexSet<Pattern, RandomState>,
    /// How many steps each pattern comes to.
    pub lengths: Vec<usize>,
}

impl Folded {
    pub fn new(forms: impl Iterator<Item = usize>) -> Self {
        let mut folded =
            Self { list: Vec::new(), patterns: IndexSet::default(), lengths: Vec::new() };
        folded.list = forms.map(|form| folded.add(Pattern::Step { form })).collect();
        // The shortest repeats go first, and each new loop may make a shorter one.
        while (1..=MAX_BODY).any(|period| folded.fold(period)) {}
        folded
    }

    pub fn length(&self, list: &[usize]) -> usize {
        list.iter().map(|&pattern| self.lengths[pattern]).sum()
    }

    fn add(&mut self, pattern: Pattern) -> usize {
        let length = match &pattern {
            Pattern::Step { .. } => 1,
            Pattern::Loop { count, body } => count * self.length(body),
        };
        let (number, is_new) = self.patterns.insert_full(pattern);
        self.lengths.extend(is_new.then_some(length));
        number
    }

    /// Makes loops of the repeats with this period, and returns whether there were any.
    fn fold(&mut self, period: usize) -> bool {
        let old = std::mem::take(&mut self.list);
        let mut rest = &old[..];
        while !rest.is_empty() {
            let same =
                rest.iter().zip(rest.iter().skip(period)).take_while(|(a, b)| a == b).count();
            let count = 1 + same / period;
            if count > 1 && (count - 1) * self.length(&rest[..period]) > HEAD {
                let pattern = self.add(Pattern::Loop { count, body: rest[..period].into() });
                self.list.push(pattern);
                rest = &rest[count * period..];
            } else {
                let (plain, later) = rest.split_at(same + 1);
                self.list.extend(plain);
                rest = later;
            }
        }
        self.list.len() < old.len()
    }
}
