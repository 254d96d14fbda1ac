//! Keeps a rank's failed calls, so that one which fails in a loop doesn't push out all the others.

use crate::protocol::shared_state::FailedCall;
use crate::state::Recorder;

impl Recorder {
    /// Adds a failure. To make room it drops the oldest that has been repeated since, or else the oldest.
    #[cold]
    pub fn add_failure(&mut self, failure: FailedCall) {
        let ring = &mut self.shared.failures;
        let is_repeated = |(at, old): (usize, &FailedCall)| {
            ring.iter().skip(at + 1).chain([&failure]).any(|later| later.repeats(old))
        };
        let repeated = ring.is_full().then(|| ring.iter().enumerate().position(is_repeated));
        if let Some(Some(dropped @ 1..)) = repeated {
            let mut kept: Vec<_> = ring.iter().copied().collect();
            kept.remove(dropped);
            kept.into_iter().for_each(|old| *ring.push() = old);
        }
        *ring.push() = failure;
    }
}

impl FailedCall {
    /// Whether it is the same call, from the same place, on a name that differs only in its digits.
    fn repeats(&self, other: &Self) -> bool {
        let [own, others] = [self, other]
            .map(|failure| failure.object.as_bytes().iter().filter(|byte| !byte.is_ascii_digit()));
        (self.call, self.caller) == (other.call, other.caller) && own.eq(others)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::shared_state::{CollectiveEntry, MAX_FAILURES, Text};

    #[test]
    fn a_call_that_fails_in_a_loop_does_not_push_out_an_earlier_failure() {
        let mut recorder = Recorder::alone();
        let names = ["input.h5".to_owned()].into_iter().chain((0..100).map(|n| format!("step{n}")));
        for name in names {
            let entry =
                CollectiveEntry { name: Text::head(name.as_bytes()), ..CollectiveEntry::EMPTY };
            recorder.add_failure(entry.failure(Text::EMPTY));
        }
        let kept: Vec<_> = recorder.shared.failures.iter().map(|it| it.object.as_bytes()).collect();
        assert_eq!((kept[0], kept[MAX_FAILURES - 1]), (&b"input.h5"[..], &b"step99"[..]));
    }
}
