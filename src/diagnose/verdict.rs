//! What a rule finds: a diagnosis, with its cause not yet put into words.

use super::{Cause, Diagnosis};

pub struct Verdict {
    pub diagnosis: Diagnosis,
    pub cause: Option<Cause>,
}

impl Verdict {
    pub fn into_diagnosis(self) -> Diagnosis {
        Diagnosis { cause: self.cause.map(|cause| cause.to_string()), ..self.diagnosis }
    }
}

impl Diagnosis {
    pub(super) fn because(self, cause: Option<Cause>) -> Verdict {
        Verdict { diagnosis: self, cause }
    }

    /// A verdict whose cause is what a process last printed, if it printed anything.
    pub(super) fn citing(self, output: &str) -> Verdict {
        self.because(Cause::output(output))
    }
}
