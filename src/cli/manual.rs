//! `h5repro completions` and `h5repro man`

use std::io::Write;

use anyhow::Context;
use clap::Command;
use clap_mangen::Man;

use super::print::print;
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

/// The command without the verbs that h5repro starts for itself, which completions would offer.
fn public(all: &Command) -> Command {
    let shown = all.get_subcommands().filter(|verb| !verb.is_hide_set()).cloned();
    let bare = Command::new("h5repro").version(env!("CARGO_PKG_VERSION")).subcommand_required(true);
    bare.about(all.get_about().cloned().unwrap_or_default()).subcommands(shown)
}

pub fn completions(all: &Command, args: Args) -> Result<ExitStatus, Error> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut public(all), "h5repro", &mut script);
    print(&String::from_utf8_lossy(&script))?;
    Ok(ExitStatus::Success)
}

pub fn man(all: &Command) -> Result<ExitStatus, Error> {
    print(&String::from_utf8_lossy(&page(all).context("can't render the man page")?))?;
    Ok(ExitStatus::Success)
}

/// One page, with a section for each verb.
fn page(all: &Command) -> std::io::Result<Vec<u8>> {
    let (mut all, mut page) = (public(all).disable_help_subcommand(true), Vec::new());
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
