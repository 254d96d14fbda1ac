//! What a trial runs.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use crate::scenario::plan::Plan;
use crate::scenario::{Engine, MemoryNeed, Scenario};

/// Stands for the trial's own directory, in a program's arguments and in its hooks.
pub const PLACEHOLDER: &str = "{trial_dir}";
/// The variable that a hook's shell gets the same directory in.
pub const HOOK_VARIABLE: &str = "H5REPRO_TRIAL_DIR";

pub enum Subject {
    Scenario(Planned),
    Program(Program),
}

/// A scenario, ready to be launched.
pub struct Planned {
    pub engine: Engine,
    /// The worker, or the program that was built from the plan and has the faults in it.
    pub program: PathBuf,
    pub plan: Plan,
    pub memory_need: MemoryNeed,
}

impl Planned {
    pub fn new(scenario: &Scenario, engine: Engine, program: PathBuf) -> Self {
        Self {
            engine,
            program,
            plan: scenario.plan.clone(),
            memory_need: scenario.dry_run.memory_need,
        }
    }
}

impl Subject {
    pub fn planned(&self) -> Option<&Planned> {
        match self {
            Self::Scenario(planned) => Some(planned),
            Self::Program(_) => None,
        }
    }

    pub fn engine(&self) -> Option<Engine> {
        self.planned().map(|planned| planned.engine)
    }
}

pub struct Program {
    /// The program, then its arguments.
    pub words: Vec<OsString>,
    /// Where it and its hooks run; `None` for the trial's own directory.
    pub directory: Option<PathBuf>,
    /// Shell commands, for before each trial and after one that has succeeded.
    pub setup: Option<String>,
    pub verify: Option<String>,
}

pub fn has_placeholder(word: &OsStr) -> bool {
    word.to_string_lossy().contains(PLACEHOLDER)
}

/// A word with the placeholder filled in.
pub fn fill(word: &OsStr, directory: &Path) -> OsString {
    replace(word, PLACEHOLDER, directory.as_ref())
}

pub fn replace(word: &OsStr, hole: &str, value: &OsStr) -> OsString {
    let (mut rest, mut filled) = (word.as_bytes(), Vec::new());
    while let Some((&byte, next)) = rest.split_first() {
        match rest.strip_prefix(hole.as_bytes()) {
            Some(after) => {
                filled.extend(value.as_bytes());
                rest = after;
            }
            None => {
                filled.push(byte);
                rest = next;
            }
        }
    }
    OsString::from_vec(filled)
}

/// A shell command in which the placeholder has become a reference to [`HOOK_VARIABLE`], quoted to
/// suit its place. The directory's name is thus never read as shell code.
pub fn fill_script(script: &str) -> String {
    let mut filled = String::new();
    let mut quote = None;
    for (index, piece) in script.split(PLACEHOLDER).enumerate() {
        if index > 0 {
            filled += &match quote {
                None => format!("\"${HOOK_VARIABLE}\""),
                Some('"') => format!("${{{HOOK_VARIABLE}}}"),
                Some(_) => format!("'\"${HOOK_VARIABLE}\"'"),
            };
        }
        let mut characters = piece.chars();
        while let Some(c) = characters.next() {
            match (quote, c) {
                (None | Some('"'), '\\') => drop(characters.next()),
                (None, '"' | '\'') => quote = Some(c),
                (Some(open), _) if open == c => quote = None,
                _ => {}
            }
        }
        filled += piece;
    }
    filled
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_odd_directory_stays_one_word_in_any_quotes() {
        let odd = "a b/'\"$(exit 1)`x`*";
        let script =
            r#"printf '%s\n' {trial_dir}/f "x\"{trial_dir}" 'it"s{trial_dir}' \'{trial_dir}"#;
        let mut shell = std::process::Command::new("sh");
        let output =
            shell.args(["-c", &fill_script(script)]).env(HOOK_VARIABLE, odd).output().unwrap();
        let expected = format!("{odd}/f\nx\"{odd}\nit\"s{odd}\n'{odd}\n");
        assert_eq!(String::from_utf8(output.stdout).unwrap(), expected);
        assert_eq!(fill("-o={trial_dir}/{trial_dir}".as_ref(), "é".as_ref()), "-o=é/é");
    }
}
