//! `h5repro completions` and `h5repro man`

use std::io::Write;

use anyhow::Context;
use clap::{Command, CommandFactory};
use clap_mangen::Man;

use super::{Verb, print};
use crate::util::{Error, ExitStatus};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  h5repro completions bash > ~/.local/share/bash-completion/completions/h5repro
  h5repro completions fish > ~/.config/fish/completions/h5repro.fish")]
pub struct Args {
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

const STATUSES: &str = r#".SH "EXIT STATUS"
.TP
0
All passed, the expectation was met, or a search found its answer.
.TP
1
Otherwise.
.TP
2
Bad usage, or a bad scenario.
.TP
70
A failure of h5repro's own.
.TP
125
Nothing could be tested.
.TP
130
Interrupted.
"#;

/// Less the verbs that h5repro starts for itself, which completions would offer.
fn command() -> Command {
    let all = Verb::command();
    let shown = all.get_subcommands().filter(|verb| !verb.is_hide_set()).cloned();
    let bare = Command::new("h5repro").version(env!("CARGO_PKG_VERSION")).subcommand_required(true);
    bare.about(all.get_about().cloned().unwrap_or_default()).subcommands(shown)
}

pub fn completions(args: Args) -> Result<ExitStatus, Error> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command(), "h5repro", &mut script);
    print(&String::from_utf8_lossy(&script))?;
    Ok(ExitStatus::Success)
}

pub fn man() -> Result<ExitStatus, Error> {
    print(&String::from_utf8_lossy(&page().context("can't render the man page")?))?;
    Ok(ExitStatus::Success)
}

/// One page, with a section for each verb.
fn page() -> std::io::Result<Vec<u8>> {
    let (mut all, mut page) = (command().disable_help_subcommand(true), Vec::new());
    all.build();
    let man = Man::new(all.clone());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    for verb in all.get_subcommands() {
        let (man, mut part) = (Man::new(verb.clone()), Vec::new());
        man.render_synopsis_section(&mut part)?;
        man.render_description_section(&mut part)?;
        man.render_options_section(&mut part)?;
        writeln!(page, ".SH \"H5REPRO {}\"", verb.get_name().to_uppercase())?;
        writeln!(page, "{}", String::from_utf8_lossy(&part).replace("\n.SH ", "\n.SS "))?;
        let examples = verb.get_after_help().map(ToString::to_string).unwrap_or_default();
        let lines = examples
            .lines()
            .map(|line| format!("\\&{}\n", line.replace('\\', r"\e").replace('-', r"\-")));
        write!(page, ".PP\n.nf\n{}.fi\n", lines.collect::<String>())?;
    }
    page.extend(STATUSES.bytes());
    Ok(page)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_verb_has_examples_that_parse() {
        for verb in command().get_subcommands() {
            let help = verb
                .get_after_help()
                .map(ToString::to_string)
                .unwrap_or_default()
                .replace("\\\n", " ");
            let examples: Vec<_> =
                help.lines().filter(|line| line.starts_with("  h5repro ")).collect();
            assert!(!examples.is_empty(), "{}", verb.get_name());
            for example in examples {
                let words = shlex::split(example)
                    .unwrap()
                    .into_iter()
                    .take_while(|word| !["|", ">", ">>"].contains(&&**word));
                assert!(Verb::command().try_get_matches_from(words).is_ok(), "{example}");
            }
        }
    }
}
