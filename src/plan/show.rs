//! A plan in words, one step a line.

use std::fmt;

use super::{Dataset, Open, Plan, Step};
use crate::text;

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.show(f, &self.steps, "")
    }
}

impl Plan {
    fn show(&self, f: &mut fmt::Formatter, steps: &[Step], indent: &str) -> fmt::Result {
        for step in steps {
            writeln!(f, "{indent}{}", self.describe(step))?;
            if let Step::On { steps, .. } | Step::For { steps, .. } = step {
                self.show(f, steps, &format!("{indent}  "))?;
            }
        }
        Ok(())
    }

    fn describe(&self, step: &Step) -> String {
        let file = &self.file;
        match step {
            Step::On { rank, .. } => format!("on rank {rank}:"),
            Step::For { variable, count, .. } => format!("for {variable} in 0..{count}:"),
            Step::CreateFile(open) => format!("create {file} {open}"),
            Step::OpenFile(open) => format!("open {file} {open}"),
            Step::CloseFile => format!("close {file}"),
            Step::CreateDataset(dataset) => format!("create dataset {dataset}"),
            Step::OpenDataset(path) => format!("open dataset {path}"),
            Step::WriteBlock { transfer, .. } => format!("write this rank's block, {transfer}"),
            Step::CloseDataset => "close the dataset".into(),
            Step::Barrier => "barrier".into(),
            Step::Verify(open) => format!("verify {file} {open}"),
        }
    }
}

impl fmt::Display for Open {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "with {}", self.driver)?;
        if self.driver.uses_mpi() {
            write!(f, " on {}", self.communicator)?;
        }
        (self.access.settings().iter()).try_for_each(|setting| write!(f, ", {setting}"))
    }
}

impl fmt::Display for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, {} {}", self.path, self.element, text::list(&self.shape))?;
        match &self.chunk {
            Some(chunk) => write!(f, " in chunks of {}", text::list(chunk)),
            None => Ok(()),
        }
    }
}
