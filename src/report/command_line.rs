//! Edits the command line that a report has stored, to suggest the next command. What follows `--` is the user's program, and stays.

use crate::util::text;

/// The line for a shell: less the `dropped` flags with their values, and with `more`.
pub fn changed(line: &[String], dropped: &[&str], more: &[&str]) -> String {
    let (own, program) =
        line.split_at(line.iter().position(|word| word == "--").unwrap_or(line.len()));
    let (mut words, mut kept) = (own.iter().map(String::as_str), Vec::new());
    while let Some(word) = words.next() {
        if dropped.contains(&word) {
            words.next();
        } else if word.split_once('=').is_none_or(|(flag, _)| !dropped.contains(&flag)) {
            kept.push(word);
        }
    }
    text::shell_line([kept, more.into(), program.iter().map(String::as_str).collect()].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_programs_own_flags_are_left_alone() {
        let line = shlex::split("run --out a -n4 --out=b --outer -- ./app --out c -n 2").unwrap();
        assert_eq!(
            changed(&line, &["--out"], &["--json"]),
            "run -n4 --outer --json -- ./app --out c -n 2"
        );
    }
}
