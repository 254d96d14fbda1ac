//! The user's own command that builds their program.

use std::path::Path;

use crate::run::RunDirectory;
use crate::system::stack::{Requester, Stack};
use crate::util::os::{self, Exit};
use crate::util::{Error, MissingRequirement};

/// Runs a shell command on a stack, in `workplace`. Its log goes into the run directory.
pub fn build(
    script: &str,
    stack: &Stack,
    workplace: &Path,
    directory: &RunDirectory,
    requester: &Requester,
) -> Result<(), Error> {
    let log = directory.shown.join("build.log");
    let is_interrupted = || requester.check().is_err();
    let ended =
        os::run_logged(stack.build_command(script).current_dir(workplace), &log, &is_interrupted);
    requester.check()?;
    let problem = match ended {
        Ok(Exit::Code(0)) => return Ok(()),
        Ok(exit) => format!("the --build command {exit}:\n{}", os::tail(&log)),
        Err(error) => format!("--build can't run in {}: {error}", workplace.display()),
    };
    Err(MissingRequirement { problem, remedy: format!("The log is {}", log.display()) }.into())
}
