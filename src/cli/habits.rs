//! What people type who are used to `mpiexec`. It is accepted where its meaning is sure, and otherwise gets advice.

use std::ffi::OsString;
use std::path::Path;

use clap::{Arg, Command};

use crate::evidence::Language;
use crate::system::cluster;
use crate::util::{os, text};
use crate::workflow::advise_on_launcher;

const LAUNCHER_ARG: &str = "launcher-arg";
/// Flags of launchers, for each of which h5repro has one of its own.
const EQUIVALENTS: [(&str, &[&str]); 4] = [
    ("-n N", &["--ntasks", "--n"]),
    ("--env NAME=VALUE", &["-x", "-genv", "-env", "--export"]),
    ("--hosts LIST", &["-H", "-host", "--host", "-hosts", "-w", "--nodelist"]),
    ("--ranks-per-host N", &["-ppn", "--ppn", "-npernode", "--npernode", "--ntasks-per-node"]),
];

/// Advice on a command line that can't be parsed as it was meant.
#[derive(Debug, PartialEq)]
pub enum Advice {
    /// In place of the parser's answer.
    Instead(String),
    /// After the parser's error.
    Also(String),
}

/// Corrects `-np` in h5repro's own command line, and advises on the first word that is out of place.
pub fn review(all: &Command, line: &mut [OsString]) -> Option<Advice> {
    let verb = all.find_subcommand(line.get(1)?)?;
    let has =
        |id: &str| verb.get_arguments().any(|it| it.get_id() == id || it.get_long() == Some(id));
    let (mut at, mut subject) = (2, None);
    while let Some(word) = line.get(at).map(os::lossy).filter(|word| word != "--") {
        if ["-np", "--np"].contains(&&*word) && has("ranks") {
            line[at] = "-n".into();
            continue;
        } else if word.starts_with('-') && word != "-" {
            match (find_flag(verb, &word), subject) {
                (Some((flag, has_value)), _) => {
                    at += usize::from(flag.get_action().takes_values() && !has_value)
                }
                _ if ["-h", "--help"].contains(&&*word) => return None,
                (None, Some(first)) if is_program(&line[first]) && has("words") => {
                    return advise_on_command(line, [first, at], has("path"));
                }
                _ => return has(LAUNCHER_ARG).then(|| advise_on_flag(&word)),
            }
        } else if has("words") {
            let first = *subject.get_or_insert(at);
            // `watch` has no subject, and a launcher's flags would be taken for h5repro's.
            let is_launcher = cluster::is_launcher(&line[at]) && is_program(&line[at]);
            if at > first || !has("path") || is_launcher {
                return advise_on_command(line, [first, at], has("path"));
            }
        }
        at += 1;
    }
    None
}

/// The flag that a word names, and whether the word has its value too, as `--ranks=4` and `-n4` do.
fn find_flag<'c>(verb: &'c Command, word: &str) -> Option<(&'c Arg, bool)> {
    verb.get_arguments().find_map(|flag| {
        let rest = match word.strip_prefix("--") {
            Some(long) => long.strip_prefix(flag.get_long()?)?,
            None => word[1..].strip_prefix(flag.get_short()?)?,
        };
        let is_joined = !word.starts_with("--")
            && (flag.get_short() == Some('o') || rest.starts_with(|it: char| it.is_ascii_digit()));
        (rest.is_empty() || rest.starts_with('=') || is_joined).then_some((flag, !rest.is_empty()))
    })
}

fn is_program(word: &OsString) -> bool {
    Language::of(word.as_ref()).is_none() && which::which(word).is_ok()
}

/// Gives the line with its `--`, if the word at `first` is a program or a source file. The word at `next` is its argument.
fn advise_on_command(
    line: &[OsString],
    [first, next]: [usize; 2],
    takes_subject: bool,
) -> Option<Advice> {
    let (what, dashes) = match Language::of(Path::new(&line[first])) {
        _ if !takes_subject => ("the command goes", first),
        Some(_) => ("a source file's arguments go", next),
        None if let Some(advice) = advise_on_launcher(&line[first..]) => {
            return Some(Advice::Instead(advice));
        }
        None if is_program(&line[first]) => ("a program goes", first),
        None => return None,
    };
    let (own, theirs) = line.split_at(dashes);
    let words =
        own[1..].iter().map(os::lossy).chain(["--".into()]).chain(theirs.iter().map(os::lossy));
    Some(Advice::Instead(format!("{what} after --: h5repro {}", text::shell_line(words))))
}

fn advise_on_flag(word: &str) -> Advice {
    let flag = word.split('=').next().unwrap_or(word);
    let equivalent = EQUIVALENTS.iter().find(|(_, theirs)| theirs.contains(&flag));
    let advice = format!(
        "{}To give a flag to the launcher, put --{LAUNCHER_ARG} before each of its words: --{LAUNCHER_ARG} {}",
        equivalent.map(|(own, _)| format!("For {flag}, h5repro has {own}. ")).unwrap_or_default(),
        text::shell_line([word])
    );
    // The parser would take `-hosts` for `-h`, and `-npernode` for `-n`.
    match word.starts_with("--") {
        true => Advice::Also(advice),
        false => Advice::Instead(format!("h5repro has no flag {flag}. {advice}")),
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    fn reviewed(typed: &str) -> (String, String) {
        let mut line: Vec<OsString> =
            format!("h5repro {typed}").split(' ').map(Into::into).collect();
        let advice = match review(&super::super::Verb::command(), &mut line) {
            Some(Advice::Instead(words) | Advice::Also(words)) => words,
            None => String::new(),
        };
        (text::join(line[1..].iter().map(os::lossy), " "), advice)
    }

    #[test]
    fn np_is_corrected_only_where_it_is_a_flag_of_h5repros() {
        let (line, advice) = reviewed("run -np 4 --launcher-arg -np --repeat=2 -j2 -- ./app -np 3");
        assert_eq!(line, "run -n 4 --launcher-arg -np --repeat=2 -j2 -- ./app -np 3");
        assert_eq!(advice, "");
        assert_eq!(reviewed("check split-meta --np 3").0, "check split-meta -n 3");
    }

    #[test]
    fn a_word_that_is_out_of_place_gets_the_line_to_type() {
        for (typed, advice) in [
            ("run -np 4 sh sim.sh in", "a program goes after --: h5repro run -n 4 -- sh sim.sh in"),
            ("triage sh -c x", "a program goes after --: h5repro triage -- sh -c x"),
            (
                "run sim.py -n 4 out.h5 -v",
                "arguments go after --: h5repro run sim.py -n 4 -- out.h5 -v",
            ),
            ("watch --kill ./job.sh", "goes after --: h5repro watch --kill -- ./job.sh"),
            ("run mpirun -np 4 ./app", "use: h5repro watch -- mpirun -np 4 ./app"),
            ("run --bind-to core -- ./app", "--launcher-arg --bind-to"),
            ("run -hosts a,b -- ./app", "For -hosts, h5repro has --hosts LIST."),
            ("fix -npernode 2 -- ./app", "h5repro has --ranks-per-host N"),
        ] {
            assert!(reviewed(typed).1.contains(advice), "{typed}: {}", reviewed(typed).1);
        }
        for typed in [
            "run split-meta extra",
            "run mpirun.yaml -n 2",
            "run --help",
            "test a b",
            "export x -ofile",
            "nonsense",
        ] {
            assert_eq!(reviewed(typed).1, "");
        }
    }
}
