//! Whether a run has met its scenario's `expect:`.

use crate::diagnose::{Diagnosis, Group};
use crate::evidence::outcome::{Counts, Expectation, Outcome};
use crate::scenario::expect::{Case, Stuck};
use crate::util::os::Exit;

impl Case {
    /// How a run falls short, if it does. The details are asked of each finding with the outcome.
    pub fn shortfall(&self, counts: &Counts, findings: &[&Diagnosis]) -> Option<String> {
        let others = self.or.iter().flat_map(|others| others.iter().copied());
        let wanted = self.outcome.into_iter().chain(others);
        let outcome = wanted.clone().find(|&outcome| counts.of(outcome) > 0).or(self.outcome);
        let allow =
            self.allow.iter().flat_map(|allow| allow.iter().copied()).chain(wanted).collect();
        if !(Expectation { outcome, allow }).is_met_by(counts) {
            return Some(format!(
                "expected {}, and saw {counts}",
                self.outcome.unwrap_or(Outcome::Pass)
            ));
        }
        let is_meant = |finding: &&&Diagnosis| outcome.is_none_or(|o| o == finding.outcome);
        let mut meant = findings.iter().filter(is_meant).peekable();
        match meant.peek() {
            None => self.missing_detail(&[], &[]),
            Some(_) => meant.find_map(|finding| {
                let ends: Vec<_> = finding.ends.iter().map(|end| end.exit).collect();
                self.missing_detail(&finding.groups, &ends)
            }),
        }
    }

    fn missing_detail(&self, groups: &[Group], ends: &[Exit]) -> Option<String> {
        let seen =
            |items: Vec<String>| if items.is_empty() { "none".into() } else { items.join(", ") };
        let mut calls = self.calls.iter().flat_map(|calls| calls.iter());
        if let Some(Stuck(calls)) = calls.find(|stuck| !groups.iter().any(|group| stuck.is(group)))
        {
            let places = seen(groups.iter().filter_map(Group::calls).collect());
            return Some(format!("expected ranks in {}, and saw {places}", calls.join(" > ")));
        }
        // A rank that ends well leaves no trace in a finding, and a pass has no finding.
        let code = self.exit_code.filter(|&code| code != 0 || !ends.is_empty()).map(Exit::Code);
        let signal = self.signal.map(|signal| Exit::Signal(signal.0 as i32));
        let missing = code.into_iter().chain(signal).find(|exit| !ends.contains(exit))?;
        let others = seen(ends.iter().map(|exit| format!("one that {exit}")).collect());
        Some(format!("expected a rank that {missing}, and saw {others}"))
    }
}

impl Stuck {
    fn is(&self, group: &Group) -> bool {
        let calls = [&group.hdf5_call, &group.mpi_call];
        self.0.iter().all(|call| {
            calls.iter().any(|own| own.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(call)))
        })
    }
}
