//! Finds ranks that write the same elements, with nothing to order them.

use std::collections::VecDeque;

use crate::evidence::call_log::{self, shared_element};
use crate::scenario::plan::{Action, Address, Axis, Kind, Region, Transfer};
use crate::util::ranks::Ranks;
use crate::util::text;

/// With how many of the writes before it each is compared.
const LOOK_BACK: usize = 16;

/// The latest writes since the ranks last communicated.
#[derive(Default)]
pub struct Overlaps {
    writes: VecDeque<(Address, Region, Ranks)>,
    /// If they are one collective call: the ranks that have made it.
    collective: Option<Ranks>,
}

impl Overlaps {
    pub fn begin_step(&mut self, action: &Action) {
        let communicates = match action {
            Action::Close(object) => object.kind == Kind::File,
            Action::Read { .. } => self.collective.is_some(),
            _ => matches!(
                action,
                Action::Barrier(_)
                    | Action::Mpi(_)
                    | Action::Flush(_)
                    | Action::Multi { transfer: Transfer::Collective, .. }
                    | Action::SetExtent { .. }
                    | Action::DeleteLink(_)
            ),
        };
        if communicates {
            *self = Self::default();
        }
    }

    /// Notes that these ranks have come to a write.
    pub fn begin_write(&mut self, ranks: &Ranks, is_collective: bool) {
        let is_next_call = self
            .collective
            .as_ref()
            .map_or(is_collective, |made| !is_collective || !ranks.among(made).is_empty());
        if is_next_call {
            *self = Self::default();
        }
        if is_collective {
            self.collective.get_or_insert_default().add(ranks);
        }
    }

    /// Notes a region that ranks write: each of them if `is_copied`, and else in shares. Returns an overlap, in words.
    pub fn add(
        &mut self,
        address: &Address,
        region: &Region,
        ranks: &Ranks,
        is_copied: bool,
    ) -> Option<String> {
        let path = &address.path;
        if region.is_empty() {
            return None;
        } else if is_copied && ranks.len() > 1 && region.elements() > 1 {
            return Some(format!("{ranks} write the same elements of `{path}`: {region}"));
        }
        let is_rival = |(theirs, part, others): &&(Address, Region, Ranks)| {
            theirs == address
                && others != ranks
                && (part != region || region.elements() > 1)
                && part.comes_near(region)
        };
        let overlap = self.writes.iter().filter(is_rival).find_map(|(_, part, others)| {
            let element = text::list(shared_element(&axes(part), &axes(region))?);
            Some(format!(
                "element {element} of `{path}` is written on {others} and on {ranks}, in no order"
            ))
        });
        self.writes.truncate(LOOK_BACK - 1);
        self.writes.push_front((address.clone(), region.clone(), ranks.clone()));
        overlap
    }
}

fn axes(region: &Region) -> Vec<call_log::Axis> {
    let axis = |&Axis { start, count, stride }: &Axis| match stride {
        1 => call_log::Axis { start, stride, count: 1, block: count },
        _ => call_log::Axis { start, stride, count, block: 1 },
    };
    region.0.iter().map(axis).collect()
}
