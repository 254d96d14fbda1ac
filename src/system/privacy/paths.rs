//! Shortens each path outside the system's directories to its last part.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Captures, Regex, RegexBuilder, escape};

use super::pattern;

/// Stands for the directories that are taken off.
const CUT: &str = "...";

/// The directories that are the same on every machine, and what is in them.
static SYSTEM: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x)\A/+(?:
            (?: (?:usr/(?:local/)?)? (?:s?bin|lib|lib32|lib64|libexec|include|share) | etc | proc | sys ) (?:/.*)?
            | usr(?:/local)? | dev(?:/[^/]*)? | tmp | var(?:/tmp)? | opt | run | home
        )?/?\z",
    )
});
static HOME: LazyLock<Regex> = LazyLock::new(|| pattern(r"\A/(?:home|Users)/(?:users/)?[^/]+"));
/// A word with a slash in it.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    const PART: &str = r#"[^/\s\p{Cc}"'`:=,;()\[\]{}<>|*\\]*"#;
    pattern(&format!("{PART}(?:/{PART})+"))
});
/// Text that is known to be one path, whatever characters it has: the end of a frame, of a module's
/// line and of a line about a call on a file; and a name in one of HDF5's errors.
static WHOLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?mx)
          ^\#\d+\ .*\ (?:at|from)\ (.*)$
        | ^(?:[0-9a-f]{8,}|\(none\))\ \ +(.*)$
        | ^\ *(?:[.0-9]+\ +[.0-9a-f]+|under\ way)\ +(?:H5F|MPI_)\w+\ (?:the\ communicator\ of\ )?(.*/.*)$
        | name\ =\ '([^'\n]*)'",
    )
});
/// What comes before text that only looks like a path: an object inside an HDF5 file, or a link.
static NO_PATH: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:H5[ADGLOT]\w+(?: failed on| on)? |https?:)\z"));
static EXTENSION: LazyLock<Regex> = LazyLock::new(|| pattern(r"\.[A-Za-z]\w*\.?\z"));

fn is_system(path: &str) -> bool {
    SYSTEM.is_match(path) && !path.contains("/../")
}

pub struct Paths {
    /// The directories that are known to be the user's. Not even their last part is kept.
    directories: BTreeSet<String>,
    /// Finds them in text, also if they have spaces.
    any_directory: Option<Regex>,
}

impl Paths {
    pub fn new<'a>(directories: impl Iterator<Item = &'a str>) -> Result<Self, regex::Error> {
        let directories: BTreeSet<_> = directories
            .map(|directory| directory.trim_end_matches('/').to_owned())
            .filter(|directory| directory.contains(char::is_alphanumeric) && !is_system(directory))
            .collect();
        // In reverse order, a directory comes before those that it is in.
        let any = directories.iter().rev().map(|directory| escape(directory)).join("|");
        let any = (!any.is_empty()).then(|| RegexBuilder::new(&any).size_limit(1 << 30).build());
        Ok(Self { directories, any_directory: any.transpose()? })
    }

    /// Shortens text that is one path.
    pub fn shorten(&self, path: &str) -> String {
        let trimmed = path.trim_end_matches('/');
        let is_home = HOME.find(trimmed).is_some_and(|home| home.len() == trimmed.len());
        match trimmed.rsplit_once('/') {
            Some(_) if is_home || self.directories.contains(trimmed) => CUT.into(),
            Some((parent, last)) if !is_system(path) && !["", "/", "."].contains(&parent) => {
                format!("{CUT}/{last}")
            }
            _ => path.into(),
        }
    }

    /// Shortens all that may be a path, except the `kept` words.
    pub fn in_text(&self, text: &str, kept: &BTreeSet<String>) -> String {
        let text = WHOLE.replace_all(text, |found: &Captures| {
            let (all, path) =
                (found.get_match(), found.iter().flatten().last().expect("it matched"));
            let (before, after) = (&text[all.start()..path.start()], &text[path.end()..all.end()]);
            format!("{before}{}{after}", self.shorten(path.as_str()))
        });
        each_word(&self.without_directories(&text, |_| true), |before, word, after| {
            let lead = &before[before.floor_char_boundary(before.len().saturating_sub(60))..];
            let is_path = word.starts_with(['/', '.', '~'])
                || word.matches('/').count() > 1
                || EXTENSION.is_match(word);
            let is_number = !word.contains(char::is_alphabetic);
            if !is_path || is_number || kept.contains(word) || NO_PATH.is_match(lead) {
                return None;
            }
            // A message that is cut off inside its quotes may end in a directory's name.
            let is_cut_off = before.ends_with('\'') && !after.starts_with(['\'', ':', ' ']);
            Some(if is_cut_off && !is_system(word) { CUT.into() } else { self.shorten(word) })
        })
    }

    /// Shortens only the paths in the user's known directories and in home directories. In C or YAML, any
    /// other may be a division, a header or a dataset. What is left is relative, so the code still runs.
    pub fn in_code(&self, code: &str) -> String {
        each_word(&self.without_directories(code, |it| it.starts_with('/')), |_, word, _| {
            let is_path = word.strip_prefix(CUT).is_some_and(|rest| rest.starts_with('/'));
            (is_path || HOME.is_match(word)).then(|| self.shorten(word).replacen(CUT, ".", 1))
        })
    }

    /// Takes off those of the known directories that `is_wanted` picks.
    fn without_directories(&self, text: &str, is_wanted: fn(&str) -> bool) -> String {
        let Some(any) = &self.any_directory else { return text.into() };
        let is_in_word = |c: char| c.is_alphanumeric() || "_-".contains(c);
        let replace = |found: &Captures| {
            let found = found.get_match();
            let (before, after) = (&text[..found.start()], &text[found.end()..]);
            let starts = !before.ends_with(|c| is_in_word(c) || c == '/' || c == '.');
            let ends = after.starts_with('/')
                || (found.as_str().starts_with('/') && !after.starts_with(is_in_word));
            if starts && ends && is_wanted(found.as_str()) { CUT } else { found.as_str() }
                .to_owned()
        };
        any.replace_all(text, replace).into_owned()
    }
}

/// Lets `change` replace each word with a slash in it. It also gets the text before and after the word.
fn each_word(text: &str, change: impl Fn(&str, &str, &str) -> Option<String>) -> String {
    let replace = |found: &Captures| {
        let found = found.get_match();
        let is_joined = ["-L/", "-I/"].iter().any(|flag| found.as_str().starts_with(flag));
        let (flag, word) = found.as_str().split_at(if is_joined { 2 } else { 0 });
        let changed = change(&text[..found.start()], word, &text[found.end()..]);
        format!("{flag}{}", changed.as_deref().unwrap_or(word))
    };
    WORD.replace_all(text, replace).into_owned()
}
