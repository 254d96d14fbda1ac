//! The top of `--help`, which lists the commands by what they are for.

use clap::Command;

const GROUPS: [(&str, &[&str]); 5] = [
    ("Find out why your program hangs or fails", &["run", "triage", "watch", "attach"]),
    ("Fix it, or narrow it down", &["fix", "capture", "reduce", "explore", "matrix", "bisect"]),
    ("Report it", &["report", "bundle"]),
    ("Work with scenarios", &["list", "check", "test", "export", "schema"]),
    ("Set up", &["doctor", "stacks", "completions", "man"]),
];

const EXAMPLES: &str = "  h5repro run -n 4 -- ./app input.nml       # in place of mpiexec
  h5repro triage -n 4 -- python3 sim.py     # on to the answer, in one command
  srun h5repro watch -- ./app input.nml     # under your own launcher
  h5repro run split-meta.yaml -n 4 --repeat 20    # a built-in example";

/// The command, with that help. Clap itself has only one heading for all.
pub fn grouped(all: Command) -> Command {
    let (heading, literal) = (all.get_styles().get_header(), all.get_styles().get_literal());
    let mut template = format!("{{about}}\n\n{heading}Start with:{heading:#}\n{EXAMPLES}\n");
    for (title, verbs) in GROUPS {
        template += &format!("\n{heading}{title}:{heading:#}\n");
        for verb in verbs.iter().filter_map(|name| all.find_subcommand(name)) {
            let (name, about) = (verb.get_name(), verb.get_about().unwrap_or_default());
            template += &format!("  {literal}{name:<13}{literal:#}{about}\n");
        }
    }
    all.help_template(template + "\n`h5repro COMMAND --help` has a command's flags, and `h5repro --version` the version.")
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;
    use itertools::Itertools;

    #[test]
    fn every_command_is_in_one_group() {
        let all = super::super::Verb::command();
        let shown = all.get_subcommands().filter(|it| !it.is_hide_set()).map(|it| it.get_name());
        let grouped = super::GROUPS.iter().flat_map(|(_, verbs)| verbs.iter().copied());
        assert_eq!(shown.sorted().collect_vec(), grouped.sorted().collect_vec());
    }
}
