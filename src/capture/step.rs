//! One rank's step, as a form and the numbers that fill it in. Steps of one form can be merged and folded.

use std::ops::Index;

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

/// A number; `None` where any would do.
pub type Number = Option<i64>;

pub struct Step {
    pub form: usize,
    pub caller: u64,
    pub numbers: Box<[Number]>,
}

#[derive(PartialEq, Eq, Hash)]
pub struct Form {
    pub verb: &'static str,
    pub settings: Vec<(&'static str, Value)>,
}

#[derive(PartialEq, Eq, Hash)]
pub enum Value {
    Word(String),
    Number,
    /// For each item: the word that stands there, or `None` for a number.
    List(Vec<Option<&'static str>>),
    /// YAML with a number after each of these texts but the last.
    Nested(Vec<String>),
    /// Each of its numbers' widths, after the text that leads up to it; and the text that ends it.
    Name(Vec<(String, usize)>, String),
}

impl Form {
    pub fn is_mpi(&self) -> bool {
        !self.verb.contains('_') && !["write", "read", "flush"].contains(&self.verb)
    }

    pub fn is_message(&self) -> bool {
        ["send", "recv"].contains(&self.verb)
    }
}

impl Value {
    /// How many numbers it takes.
    pub fn holes(&self) -> usize {
        match self {
            Self::Word(_) => 0,
            Self::Number => 1,
            Self::List(items) => items.iter().filter(|item| item.is_none()).count(),
            Self::Nested(texts) => texts.len() - 1,
            Self::Name(parts, _) => parts.len(),
        }
    }
}

#[derive(Default)]
pub struct Forms {
    all: IndexSet<Form, RandomState>,
    /// The texts after which a number has had leading zeros, each with that number's width.
    padded: HashSet<(String, usize)>,
}

impl Index<&Step> for Forms {
    type Output = Form;

    fn index(&self, step: &Step) -> &Form {
        &self.all[step.form]
    }
}

/// A step that is being put together.
pub struct Draft<'a> {
    forms: &'a mut Forms,
    form: Form,
    numbers: Vec<Number>,
}

impl Forms {
    pub fn draft(&mut self, verb: &'static str) -> Draft<'_> {
        Draft { forms: self, form: Form { verb, settings: Vec::new() }, numbers: Vec::new() }
    }
}

impl Draft<'_> {
    pub fn word(&mut self, key: &'static str, word: impl Into<String>) {
        self.form.settings.push((key, Value::Word(word.into())));
    }

    pub fn number(&mut self, key: &'static str, number: u64) {
        self.numbers.push(Some(number as i64));
        self.form.settings.push((key, Value::Number));
    }

    /// Takes `None` for a number that doesn't matter, and `u64::MAX` for no limit.
    pub fn list(&mut self, key: &'static str, items: impl IntoIterator<Item = Option<u64>>) {
        let word = |item: Option<u64>| {
            let word = (item == Some(u64::MAX)).then_some("unlimited");
            self.numbers.extend(word.is_none().then(|| item.map(|number| number as i64)));
            word
        };
        let words = items.into_iter().map(word).collect();
        self.form.settings.push((key, Value::List(words)));
    }

    /// Takes YAML in which `#` stands for each of the numbers.
    pub fn nested(
        &mut self,
        key: &'static str,
        yaml: &str,
        numbers: impl IntoIterator<Item = u64>,
    ) {
        self.numbers.extend(numbers.into_iter().map(|number| Some(number as i64)));
        self.form.settings.push((key, Value::Nested(yaml.split('#').map(String::from).collect())));
    }

    pub fn name(&mut self, key: &'static str, name: &str) {
        const MAX_DIGITS: usize = 12;
        let (mut parts, mut text) = (Vec::new(), String::new());
        let mut rest = name;
        while let Some(start) = rest.find(|letter: char| letter.is_ascii_digit()) {
            let length = rest[start..].bytes().take_while(u8::is_ascii_digit).count();
            let digits = &rest[start..start + length];
            text += &rest[..start];
            rest = &rest[start + length..];
            if length > MAX_DIGITS {
                text += digits;
                continue;
            }
            let part = (std::mem::take(&mut text), length);
            if length > 1 && digits.starts_with('0') {
                self.forms.padded.insert(part.clone());
            }
            self.numbers.push(digits.parse().ok());
            parts.push(if self.forms.padded.contains(&part) { part } else { (part.0, 0) });
        }
        self.form.settings.push((key, Value::Name(parts, text + rest)));
    }

    pub fn finish(self, caller: u64) -> Step {
        Step { form: self.forms.all.insert_full(self.form).0, caller, numbers: self.numbers.into() }
    }
}
