//! Lines up the ranks' steps in one list. However they are lined up, each rank keeps its own steps in its own order.

use itertools::Itertools;

use super::step::{Form, Forms, Step};
use super::translate::List;

/// How far a rank's steps are searched for the one that another has come to.
const LOOKAHEAD: usize = 64;
/// Among how many different steps the next is chosen.
const MAX_KINDS: usize = 8;

/// Steps of one form, which some ranks take together.
pub struct Row<'a> {
    /// The first rank that has taken it, and its step.
    pub first: (u32, &'a Step),
    /// For each rank.
    pub parts: Vec<Part<'a>>,
}

#[derive(Clone, Copy)]
pub enum Part<'a> {
    Skipped,
    Taken(&'a Step),
    /// The rank was stuck before this, and might have gone on to it.
    Assumed,
}

/// With `goes_on`, a stuck rank is given the steps that all the others have gone on to. If it was only behind them, the
/// scenario then passes where the library doesn't hang.
pub fn merge<'a>(lists: &'a [List], forms: &Forms, goes_on: bool) -> Vec<Row<'a>> {
    let mut rests = lists.iter().map(|list| &list.steps[..]).collect_vec();
    let mut rows: Vec<Row> = Vec::new();
    while let Some(first) = next(&rests, forms) {
        let is_next = |rest: &[Step]| rest.first().is_some_and(|step| step.form == first.1.form);
        let is_for_all = goes_on
            && !forms[first.1].is_message()
            && rests.iter().all(|rest| rest.is_empty() || is_next(rest));
        let part = |(rest, list): (&mut &'a [Step], &List)| match is_next(rest) {
            true => rest.split_off_first().map_or(Part::Skipped, Part::Taken),
            false if is_for_all && list.is_stuck => Part::Assumed,
            false => Part::Skipped,
        };
        let row = Row { first, parts: rests.iter_mut().zip(lists).map(part).collect() };
        let does_as_much = |last: &Row| {
            last.orders_all(forms) || (last.is_global(forms) && last.first.1.form == first.1.form)
        };
        // Of the calls that all ranks make between two of HDF5's, one will do to order those.
        if row.is_global(forms) && rows.last().is_none_or(does_as_much) {
            continue;
        } else if row.orders_all(forms) {
            while rows.pop_if(|last| last.is_global(forms)).is_some() {}
        }
        rows.push(row);
    }
    rows
}

impl Row<'_> {
    /// Whether it is an MPI call on the world that all have made alike.
    fn is_global(&self, forms: &Forms) -> bool {
        let form = &forms[self.first.1];
        form.is_mpi()
            && !form.is_message()
            && form.settings.iter().all(|(key, _)| *key != "communicator")
            && self.parts.iter().all(
                |part| matches!(part, Part::Taken(step) if step.numbers == self.first.1.numbers),
            )
    }

    fn orders_all(&self, forms: &Forms) -> bool {
        let verb = forms[self.first.1].verb;
        self.is_global(forms) && (verb == "barrier" || verb.starts_with("all"))
    }
}

/// The rank and the step whose form comes next.
fn next<'a>(rests: &[&'a [Step]], forms: &Forms) -> Option<(u32, &'a Step)> {
    let busy = (0..).zip(rests.iter().copied()).filter(|(_, rest)| !rest.is_empty());
    let (rank, first) = busy.clone().next()?;
    if busy.clone().all(|(_, rest)| rest[0].form == first[0].form) {
        return Some((rank, &first[0]));
    }
    let kinds = busy.unique_by(|(_, rest)| rest[0].form).take(MAX_KINDS).collect_vec();
    // Those go first who will soonest have come to where others are. Ranks wait for each other in MPI calls and closes.
    let urgency = |rest: &[Step]| {
        let is_awaited = |step: &Step| {
            step.form != rest[0].form && kinds.iter().any(|(_, theirs)| theirs[0].form == step.form)
        };
        let form @ Form { verb, .. } = &forms[&rest[0]];
        let distance = rest.iter().take(LOOKAHEAD).position(is_awaited).unwrap_or(LOOKAHEAD);
        (form.is_mpi(), distance, *verb == "close_file", verb.starts_with("close"), rest.len())
    };
    kinds.iter().min_by_key(|(_, rest)| urgency(rest)).map(|&(rank, rest)| (rank, &rest[0]))
}
