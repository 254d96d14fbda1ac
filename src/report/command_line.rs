//! Edits of h5repro's own command line. What follows `--` is the user's program, and stays.

use crate::util::text;

fn split(line: &[String]) -> (&[String], &[String]) {
    line.split_at(line.iter().position(|word| word == "--").unwrap_or(line.len()))
}

/// The words of these flags with their values, and then the other words.
fn part(line: &[String], flags: &[&str]) -> (Vec<String>, Vec<String>) {
    let (own, program) = split(line);
    let (mut words, mut theirs, mut others) = (own.iter().cloned(), Vec::new(), Vec::new());
    while let Some(word) = words.next() {
        let is_joined = |flag: &&str| {
            word.strip_prefix(flag).is_some_and(|rest| flag.len() == 2 || rest.starts_with('='))
        };
        if flags.contains(&word.as_str()) {
            theirs.extend([word].into_iter().chain(words.next()));
        } else if flags.iter().any(is_joined) {
            theirs.push(word);
        } else {
            others.push(word);
        }
    }
    (theirs, [&others, program].concat())
}

pub fn only(line: &[String], flags: &[&str]) -> Vec<String> {
    part(line, flags).0
}

pub fn without(line: &[String], flags: &[&str]) -> Vec<String> {
    part(line, flags).1
}

/// For a shell: less the `dropped` flags, and with `more`.
pub fn changed(line: &[String], dropped: &[&str], more: &[&str]) -> String {
    let kept = without(line, dropped);
    let (own, program) = split(&kept);
    let [own, program] = [own, program].map(|words| words.iter().map(String::as_str));
    text::shell_line(own.chain(more.iter().copied()).chain(program))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_programs_own_flags_are_left_alone() {
        let line = shlex::split("run --out a -n4 --out=b --outer -- ./app --out c -n 2").unwrap();
        assert_eq!(only(&line, &["-n", "--out"]), ["--out", "a", "-n4", "--out=b"]);
        assert_eq!(
            changed(&line, &["--out"], &["--json"]),
            "run -n4 --outer --json -- ./app --out c -n 2"
        );
    }
}
