//! Has the ranks' logs of calls checked for mistakes, or turned into a scenario.

use std::cell::RefCell;
use std::collections::HashMap;

use super::launch::{Mailbox, Status};
use crate::capture::{self, Capture, Recording};
use crate::diagnose::Assessment;
use crate::diagnose::mistakes::{self, Log};
use crate::evidence::{Check, Evidence, Origin};
use crate::inspect::backtrace::parse_maps;
use crate::inspect::backtrace::quick::Namer;
use crate::inspect::recorder::call_log::{Events, stacks_and_code};
use crate::util::os::Exit;

/// Lines are found only with a `namer`.
pub fn check(statuses: &[Option<Status>], mailbox: &Mailbox, namer: Option<&Namer>) -> Check {
    let logs = (0..).zip(statuses).map(|(rank, status)| {
        let state = status.as_ref().map(|status| &status.state);
        Log {
            events: Events::new(mailbox.call_log(rank), statuses.len()),
            host: state.map_or("", |state| &state.host),
            has_ended_well: state
                .is_some_and(|state| state.exit == Some(Exit::Code(0)) && !state.has_failed()),
        }
    });
    mistakes::check(logs.collect(), &locator(statuses, mailbox, namer))
}

pub fn capture(
    statuses: &[Option<Status>],
    mailbox: &Mailbox,
    namer: &Namer,
    evidence: &Evidence,
    assessment: &Assessment,
) -> Vec<Capture> {
    let (log, locate) =
        (|rank| Events::new(mailbox.call_log(rank), 1), locator(statuses, mailbox, Some(namer)));
    capture::convert(&Recording { evidence, assessment, log: &log, locate: &locate })
}

/// Finds where in the program a rank's `caller` is.
fn locator(
    statuses: &[Option<Status>],
    mailbox: &Mailbox,
    namer: Option<&Namer>,
) -> impl Fn(u32, u64) -> Origin {
    // Those of the ranks that were last asked about.
    const MAX_TABLES: usize = 64;
    let tables = RefCell::new(HashMap::new());
    move |rank: u32, caller| {
        let (Some(namer), mut tables) = (namer, tables.borrow_mut()) else {
            return Origin::default();
        };
        if tables.len() > MAX_TABLES {
            tables.clear();
        }
        let (stacks, maps) = tables.entry(rank).or_insert_with(|| {
            let (stacks, code) = stacks_and_code(&mailbox.call_log(rank));
            let at_end = statuses[rank as usize].iter().flat_map(|status| status.maps.clone());
            (stacks, at_end.chain(parse_maps(&code)).collect::<Vec<_>>())
        });
        namer.origin(caller, stacks, maps)
    }
}
