//! Prints a request as the command line that makes it.

use std::time::Duration;

use super::{ClusterSpec, HostsSpec, RunSpec};
use crate::system::stack::Choice;
use crate::util::{os, text};

impl RunSpec {
    /// The command, for a shell, that gives this request to a `verb` of h5repro's, with `more` flags.
    pub fn command(&self, verb: &str, more: &[&str]) -> String {
        let mut words = vec!["h5repro".to_owned(), verb.into()];
        words.extend(self.path.iter().map(os::lossy));
        words.extend(self.flags());
        words.extend(more.iter().map(|&word| word.into()));
        words.extend((!self.words.is_empty()).then(|| "--".into()));
        words.extend(self.words.iter().map(os::lossy));
        text::shell_line(words)
    }

    fn flags(&self) -> Vec<String> {
        // With every field named, a new one can't be forgotten here.
        let Self {
            path: _,
            source: _,
            words: _,
            directory: _,
            setup,
            verify,
            set,
            faults,
            ranks,
            stack,
            engine,
            env,
            timeout,
            stall,
            grace,
            workdir,
            perturb,
            seed,
            strictness,
            cluster:
                ClusterSpec {
                    hosts: HostsSpec { lists, file },
                    ranks_per_host,
                    launcher,
                    launcher_args,
                },
        } = self;
        // Such as `1.14s`, exactly.
        let duration = |time: &Duration| format!("{time:?}");
        let variable = |(name, value): &(String, Option<String>)| match value {
            Some(value) => format!("{name}={value}"),
            None => name.clone(),
        };
        let mut flags = Flags::default();
        flags.add("-n", ranks);
        flags.add("--stack", Some(stack).filter(|&stack| *stack != Choice::default()));
        flags.add("--engine", engine);
        flags.add("--set", set);
        flags.add("--env", env.iter().map(variable));
        flags.add("--setup", setup);
        flags.add("--verify", verify);
        flags.add("--workdir", workdir.iter().map(os::lossy));
        flags.add("--hosts", lists);
        flags.add("--hostfile", file.iter().map(os::lossy));
        flags.add("--ranks-per-host", ranks_per_host);
        flags.add("--launcher", launcher.as_ref().and_then(|launcher| launcher.argument()));
        flags.add("--launcher-arg", launcher_args);
        flags.add("--timeout", timeout.iter().map(duration));
        flags.add("--grace", grace.iter().map(duration));
        flags.0.extend(perturb.then(|| "--perturb".into()));
        flags.add("--fault", faults);
        flags.add("--seed", seed);
        flags.add("--stall", stall.iter().map(duration));
        flags.0.extend(strictness.is_strict.then(|| "--strict".into()));
        flags.add("--ignore", &strictness.ignored);
        flags.0
    }
}

#[derive(Default)]
struct Flags(Vec<String>);

impl Flags {
    /// Adds the flag once for each value.
    fn add(&mut self, flag: &str, values: impl IntoIterator<Item = impl ToString>) {
        self.0.extend(values.into_iter().flat_map(|value| [flag.into(), value.to_string()]));
    }
}
