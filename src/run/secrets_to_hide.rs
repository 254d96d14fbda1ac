//! What a run gives away, for a bundle to take out.

use std::fs;
use std::path::PathBuf;

use itertools::Itertools;

use crate::report::{FileSource, Run};
use crate::system::privacy::{MAX_LOG, Private, secrets};
use crate::util::os;

impl Private {
    /// Adds what a run's report gives away by itself.
    pub fn add_setting(&mut self, run: &Run) {
        self.secrets.extend(secrets::among(&run.setting.env));
        self.secrets.extend(secrets::in_command(&run.setting.command_line));
        self.secrets.extend(secrets::in_command(&run.setting.subject.arguments));
        self.variables.extend(run.setting.env.iter().cloned());
        self.hosts.extend(run.setting.hosts.iter().cloned());
    }

    /// Notes who and where this process is. Of its secrets, only those are noted that the run directory
    /// has already, as when a rank has printed one; so this file gives none away.
    pub fn learn(&mut self, run: &Run, stack_env: &[(String, String)], directory: &PathBuf) {
        let mut here = Self::here();
        let mut unseen = std::mem::take(&mut here.secrets);
        unseen.extend(secrets::among(stack_env));
        self.merge(here);
        self.add_setting(run);
        if unseen.is_empty() {
            return;
        }
        let trials = run.described().into_iter().map(|trial| directory.join(&trial.directory));
        let files =
            trials.flat_map(fs::read_dir).flatten().flatten().map(|entry| os::lossy(entry.path()));
        let texts = files.filter_map(|file| Some(directory.excerpt(&file, MAX_LOG)?.text));
        for text in texts.chain([run.setting.command_line.iter().join("\n")]) {
            self.secrets.extend(unseen.extract_if(.., |secret| text.contains(&**secret)));
        }
    }
}
