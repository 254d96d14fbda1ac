//! What a bundle shows of command lines: the flags that are known to be safe, and no other word.

use super::Extra;
use super::filter::{Filter, Program};
use crate::system::privacy::{self, WITHHELD};

/// What follows one of h5repro's flags.
#[derive(Clone, Copy, PartialEq)]
enum Takes {
    Nothing,
    /// A number, a duration, or a word that h5repro defines.
    Setting,
    Path,
    Variable,
    Assignment,
    /// A shell command, or a name that belongs to the user's site. It counts as an argument.
    Text,
    /// The flag isn't known, and nor is how many words belong to it.
    Unknown,
}

fn takes(flag: &str) -> Takes {
    match flag {
        "--perturb" | "--hold" | "--fail-fast" | "--git-bisect" | "--debuginfod" | "--locals"
        | "--json" | "--all" | "--force" | "--strict" | "--kill" | "--fail-on-misuse" => {
            Takes::Nothing
        }
        "-n" | "--np" | "--ranks" | "-j" | "--jobs" | "--repeat" | "--timeout" | "--stall"
        | "--grace" | "--seed" | "--engine" | "--fault" | "--expect" | "--allow" | "--gdb"
        | "--gdb-ranks" | "--keep-data" | "--trust" | "--ranks-per-host" | "--pid"
        | "--samples" | "--interval" | "--hdf5" | "--mpi" | "--param" | "--confidence"
        | "--budget" | "--fixes" | "--keep" | "--max-rate" | "--tag" | "--ignore" => Takes::Setting,
        "--stack" | "--out" | "--trace" | "--junit" | "--hostfile" => Takes::Path,
        "--env" => Takes::Variable,
        "--set" => Takes::Assignment,
        "--setup" | "--verify" | "--build" | "--launcher" | "--launcher-arg" | "--remote-shell"
        | "--workdir" | "--hosts" | "--slurm-job" | "--git" | "--repo" | "--on-hang" => Takes::Text,
        _ => Takes::Unknown,
    }
}

/// h5repro's own command line.
pub fn own(line: &[String], filter: &Filter, program: Program) -> Vec<String> {
    let end = line.iter().position(|word| word == "--").unwrap_or(line.len());
    let (mut words, mut shown, mut is_lost) = (line[..end].iter(), Vec::new(), false);
    while let Some(word) = words.next() {
        // As in `--ranks=4` and `-n4`.
        let (flag, lead) = match word.find('=') {
            Some(at) if word.starts_with("--") => (&word[..at], &word[..=at]),
            _ if word.starts_with("--") => (&**word, ""),
            _ => word.get(..2).map_or(("", ""), |flag| (flag, flag)),
        };
        let kind = takes(flag);
        is_lost = kind == Takes::Unknown && (is_lost || word.starts_with('-'));
        match kind {
            _ if is_lost => shown.push(filter.argument("", word).unwrap_or(WITHHELD.into())),
            Takes::Unknown => shown.push(filter.scrubber.path(word)),
            Takes::Nothing => shown.push(flag.into()),
            _ if !lead.is_empty() && lead != word => {
                shown.push(lead.to_owned() + &value(kind, &word[lead.len()..], filter, program))
            }
            _ => {
                shown.push(flag.into());
                shown.extend(words.next().map(|word| value(kind, word, filter, program)));
            }
        }
    }
    if let [dashes, words @ ..] = &line[end..] {
        shown.push(dashes.clone());
        let kept = arguments(words, filter, program);
        shown.extend(if kept.is_empty() && !words.is_empty() {
            vec![WITHHELD.into()]
        } else {
            kept
        });
    }
    shown
}

fn value(kind: Takes, word: &str, filter: &Filter, program: Program) -> String {
    let shown = match (kind, word.split_once('=')) {
        (Takes::Setting, _) | (Takes::Variable, None) => Some(filter.scrubber.code(word)),
        (Takes::Path, _) => Some(paths(word, filter)),
        (Takes::Variable, Some((name, value))) => {
            Some(assigned(name, filter.variable(name, value), filter))
        }
        (Takes::Assignment, _) => Some(assignment(word, filter, program)),
        _ => filter.argument("", word),
    };
    shown.unwrap_or(WITHHELD.into())
}

fn assigned(name: &str, value: Option<String>, filter: &Filter) -> String {
    format!("{}={}", filter.scrubber.code(name), value.as_deref().unwrap_or(WITHHELD))
}

/// The `NAME=VALUE` of a `--set`.
pub fn assignment(word: &str, filter: &Filter, program: Program) -> String {
    let (name, value) = word.split_once('=').unwrap_or((word, ""));
    assigned(name, filter.setting(name, value, program), filter)
}

/// A path, or a stack such as `hdf5=PREFIX,mpi=PREFIX`.
pub fn paths(word: &str, filter: &Filter) -> String {
    let path = |part: &str| match part.split_once('=') {
        Some((name @ ("hdf5" | "mpi"), path)) => format!("{name}={}", filter.scrubber.path(path)),
        _ => filter.scrubber.path(part),
    };
    match word.starts_with("hdf5=") || word.starts_with("mpi=") {
        true => crate::util::text::join(word.split(',').map(path), ","),
        false => filter.scrubber.path(word),
    }
}

/// A command's words, or a source file's arguments. A source file is left with none, so that it isn't run with a
/// stand-in.
pub fn arguments(words: &[String], filter: &Filter, program: Program) -> Vec<String> {
    let (name, rest) = words.split_at(usize::from(program == Program::Command).min(words.len()));
    let mut shown: Vec<_> = name.iter().map(|name| filter.scrubber.path(name)).collect();
    if rest.is_empty() || filter.admits(Extra::Arguments) {
        let flags = [""].into_iter().chain(rest.iter().map(String::as_str));
        shown.extend(flags.zip(rest).map(|(before, word)| {
            let is_value =
                before.starts_with('-') && !before.contains('=') && !word.starts_with('-');
            match word.split_once('=').filter(|(name, _)| !is_value && !name.contains([' ', '/'])) {
                Some((name, value)) => assigned(name, filter.argument(name, value), filter),
                None => filter
                    .argument(if is_value { before } else { "" }, word)
                    .unwrap_or(WITHHELD.into()),
            }
        }));
    } else if program == Program::Command {
        shown.push(WITHHELD.into());
    }
    shown
}

/// The launcher, with the arguments that place ranks or tune the MPI.
pub fn launcher(line: &[String], filter: &Filter) -> Vec<String> {
    let Some((name, mut rest)) = line.split_first() else { return Vec::new() };
    let mut shown = vec![filter.scrubber.path(name)];
    while let Some(word) = rest.first() {
        let (safe, others) = rest.split_at(safe_words(rest).unwrap_or(0).min(rest.len()));
        shown.extend(safe.iter().map(|word| filter.scrubber.text(word)));
        rest = if safe.is_empty() { &rest[1..] } else { others };
        if safe.is_empty() {
            shown.push(filter.argument("", word).unwrap_or(WITHHELD.into()));
        }
    }
    shown.dedup_by(|one, other| one == WITHHELD && other == WITHHELD);
    shown
}

/// How many of a launcher's next words are one flag that is safe, with its values.
fn safe_words(words: &[String]) -> Option<usize> {
    let is_public = |prefix: &str| match words {
        [_, name, value, ..] => privacy::is_public(&format!("{prefix}{name}"), value),
        _ => false,
    };
    let (flag, is_joined) =
        words[0].split_once('=').map_or((&*words[0], false), |(flag, _)| (flag, true));
    match flag {
        "--oversubscribe" | "--allow-run-as-root" | "--overcommit" | "--export" => {
            Some(1).filter(|_| !is_joined || words[0] == "--export=ALL")
        }
        "-n" | "-np" | "-ppn" | "--bind-to" | "--map-by" | "--host" | "-hosts" | "-wdir"
        | "--ntasks" | "--nodes" | "--ntasks-per-node" | "--nodelist" | "--distribution"
        | "--cpu-bind" | "--mpi" | "--input" | "--kill-on-bad-exit" | "--chdir" => {
            Some(if is_joined { 1 } else { 2 })
        }
        "--mca" | "-mca" if !is_joined && is_public("OMPI_MCA_") => Some(3),
        "-genv" if !is_joined && is_public("") => Some(3),
        _ => None,
    }
}
