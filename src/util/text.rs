//! Small pieces of wording that messages and reports share.

use std::fmt::Display;
use std::time::Duration;

use itertools::Itertools;

use crate::util::ranks::Ranks;

/// A number with its noun: `1 trial`, `2 trials`.
pub fn count(n: impl TryInto<u64> + Display + Copy, noun: &str) -> String {
    let ending = if matches!(n.try_into(), Ok(1)) { "" } else { "s" };
    format!("{n} {noun}{ending}")
}

/// Ranks in words: `rank 2`, `ranks 1-3,7`; or for a list that no one would read, `5000 ranks (0,2,4,...)`.
pub fn ranks(ranks: &[u32]) -> String {
    let all = Ranks::from_iter(ranks.iter().copied().sorted());
    match all.ranges().len() {
        ..=64 => all.to_string(),
        _ => format!("{} ranks ({},...)", all.len(), all.iter().take(4).join(",")),
    }
}

/// A short list: `a, b`, or `a, b, c, d and 7 more`.
pub fn few(names: impl IntoIterator<Item = impl Display>) -> String {
    let mut names = names.into_iter();
    let first = names.by_ref().take(4).join(", ");
    match names.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

/// The same with a last `and`: `a, b and c`.
pub fn and(names: impl ExactSizeIterator<Item = impl Display>) -> String {
    match names.len() {
        count @ 2..=4 => {
            let names = names.collect_vec();
            format!("{} and {}", join(&names[..count - 1], ", "), names[count - 1])
        }
        _ => few(names),
    }
}

/// As [`ranks`], or a count where the list would be long.
pub fn few_ranks(list: &[u32]) -> String {
    match (ranks(list), list) {
        (whole, [first, ..]) if whole.len() > 26 || whole.ends_with(')') => {
            format!("{} ranks from {first}", list.len())
        }
        (whole, _) => whole,
    }
}

/// At most `limit` characters, the last of which shows if there were more.
pub fn clipped(text: &str, limit: usize) -> String {
    match text.chars().nth(limit) {
        Some(_) => text.chars().take(limit.saturating_sub(1)).chain(['…']).collect(),
        None => text.into(),
    }
}

/// The words with a capital first letter and a full stop.
pub fn sentence(words: &str) -> String {
    let mut letters = words.trim_end_matches('.').chars();
    letters
        .next()
        .map(|first| first.to_ascii_uppercase())
        .into_iter()
        .chain(letters)
        .chain(['.'])
        .collect()
}

pub fn join(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().join(separator)
}

/// The first few of some clauses, in one sentence.
pub fn some_of(clauses: impl IntoIterator<Item = String>) -> String {
    const SHOWN: usize = 5;
    let mut clauses: Vec<_> = clauses.into_iter().collect();
    if let Some(more @ 2..) = clauses.len().checked_sub(SHOWN - 1) {
        clauses.splice(SHOWN - 1.., [format!("and {more} more like these")]).for_each(drop);
    }
    clauses.join("; ")
}

/// A list in brackets: `[4, 1024]`.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    format!("[{}]", join(items, ", "))
}

/// `name: value`, if there is a value.
pub fn setting(name: &str, value: Option<impl Display>) -> Option<String> {
    value.map(|value| format!("{name}: {value}"))
}

/// The candidate that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let likeness = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        strsim::jaro_winkler(&word, &candidate)
            + strsim::normalized_damerau_levenshtein(&word, &candidate)
    };
    (candidates.into_iter()).min_by(|a, b| likeness(b).total_cmp(&likeness(a)))
}

/// Spells out control characters, so that foreign text can't steer a terminal.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        // XML has no place for the last two, and the others turn the text after them round.
        let is_odd = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}');
        if is_odd || (c.is_control() && c != '\n' && c != '\t') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Whether a shell takes it as it is.
pub fn is_plain_word(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_=./:,+@".contains(c))
}

/// A command line that a shell reads back as these words.
pub fn shell_line(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quoted = words.into_iter().map(|word| match word.as_ref() {
        word if is_plain_word(word) => word.to_owned(),
        word => shlex::try_quote(word).unwrap_or_default().into_owned(),
    });
    join(quoted, " ")
}

/// Sixteen hexadecimal digits that stand for `content`.
pub fn digest(content: impl AsRef<[u8]>) -> String {
    use sha2::Digest;
    hexadecimal(&sha2::Sha256::digest(content)[..8])
}

pub fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Reads a time limit: seconds (`10`, `0.5`), or a number with a unit (`10s`, `2m`, `1h30m`).
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    const A_YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);
    let duration = match text.trim().parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        // Or `2M` would be two months.
        Err(_) => humantime::parse_duration(&text.to_lowercase()).ok(),
    };
    match duration {
        Some(duration) if !duration.is_zero() && duration <= A_YEAR => Ok(duration),
        Some(_) => Err("a time limit is more than zero and at most a year".into()),
        None => Err(format!("`{text}` is not a duration, such as 10, 10s or 2m")),
    }
}

/// Text as a YAML value or key, with quotes unless it is plain.
pub fn yaml_string(text: &str) -> String {
    let is_plain = text
        .starts_with(|letter: char| letter.is_ascii_alphabetic() || "/_".contains(letter))
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "_./-".contains(letter))
        && !text.eq_ignore_ascii_case("null");
    if is_plain { text.into() } else { serde_json::Value::from(text).to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_are_written_as_ranges() {
        assert_eq!(ranks(&[2]), "rank 2");
        assert_eq!(ranks(&[0, 1]), "ranks 0,1");
        assert_eq!(ranks(&[1, 2, 3, 7, 9, 10]), "ranks 1-3,7,9,10");
    }

    #[test]
    fn durations_take_an_optional_unit() {
        for (text, millis) in [("10", 10_000), ("0.5", 500), ("1.5s", 1500), ("2m", 120_000)] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)));
        }
        assert_eq!(parse_duration("2M 1S"), Ok(Duration::from_secs(121)));
        for text in ["", "0", "-1", "nan", "inf", "1e30", "soon", "10 parsecs"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_shell_reads_a_line_back_as_the_same_words() {
        let words = ["run", "a b", "$(x)", "", "it's", "k=[1, 2]"];
        assert_eq!(shlex::split(&shell_line(words)).unwrap(), words);
    }

    #[test]
    fn escape_sequences_become_text() {
        assert_eq!(printable("é\x1b[2J\r\n"), "é\\u{1b}[2J\\r\n");
    }
}
