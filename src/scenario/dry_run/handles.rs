//! Follows which ranks have what open, and what they have queued.

use compact_str::CompactString;

use super::evaluate::Values;
use super::lockstep::Checked;
use super::model::{Model, Visit};
use crate::scenario::location::{Located, Place};
use crate::scenario::plan::{Action, Address, HandleUse, Kind};
use crate::scenario::problem::Problem;
use crate::util::ranks::Ranks;

/// The transfers that wait for a `write_multi` or a `read_multi`.
#[derive(Default)]
pub struct Queue {
    /// The ranks that have queued reads, and those that have queued writes.
    ranks: [Ranks; 2],
    last: Place,
}

impl Queue {
    /// Notes a step, which must be part of the same call if its ranks have queued anything.
    pub fn take(&mut self, action: &Located<&Action>, party: &Ranks) -> Checked {
        let (is_write, is_call) = match *action.value {
            Action::Write { is_queued: true, .. } => (true, false),
            Action::Read { is_queued: true, .. } => (false, false),
            Action::Multi { is_write, .. } => (is_write, true),
            _ => return self.check_empty(party, [false, true]),
        };
        self.check_empty(party, [!is_write])?;
        let queued = &mut self.ranks[usize::from(is_write)];
        if is_call {
            *queued = queued.without(party);
        } else {
            queued.add(party);
            self.last = action.place();
        }
        Ok(())
    }

    pub fn check_empty(
        &self,
        party: &Ranks,
        directions: impl IntoIterator<Item = bool>,
    ) -> Checked {
        directions.into_iter().try_for_each(|is_write| match &self.ranks[usize::from(is_write)] {
            queued if queued.is_empty() || queued.among(party).is_empty() => Ok(()),
            queued => {
                let verb = if is_write { "write" } else { "read" };
                let message = format!(
                    "a `{verb}_multi` must follow the queued {verb}s on {}",
                    queued.among(party)
                );
                Err(Problem::new(message).at(self.last))
            }
        })
    }
}

impl Model<'_> {
    /// Checks that the visit's ranks have open what its call needs.
    pub fn check_handles(&mut self, visit: &Visit) -> Checked {
        match visit.call.handle {
            HandleUse::Needs | HandleUse::Closes => {
                self.check_open(visit.call.object.kind, &visit.values.address, visit.ranks)
            }
            HandleUse::Opens | HandleUse::None => self.check_parent(visit),
        }
    }

    /// Checks that they have open what its object is reached through.
    fn check_parent(&mut self, visit: &Visit) -> Checked {
        let Values { address, owner, other, .. } = visit.values;
        let Some(parent) = &visit.call.object.parent else { return Ok(()) };
        let link = other.as_ref().filter(|_| matches!(visit.action.value, Action::OpenVia { .. }));
        let file =
            Address { file: link.unwrap_or(address).file.clone(), path: CompactString::default() };
        self.check_open(parent.kind, owner.as_ref().unwrap_or(&file), visit.ranks)
    }

    pub fn holders(&mut self, kind: Kind, address: &Address) -> Checked<Ranks> {
        let file = self.file(address);
        if kind != Kind::File {
            return Ok(file.entry(&address.path, kind)?.holders.clone());
        }
        let mut holders = Ranks::default();
        file.opens.iter().for_each(|(ranks, _)| holders.add(ranks));
        Ok(holders)
    }

    pub fn check_open(&mut self, kind: Kind, address: &Address, ranks: &Ranks) -> Checked {
        match ranks.without(&self.holders(kind, address)?) {
            lacking if lacking.is_empty() => Ok(()),
            lacking => Err(Problem::new(format!(
                "the {kind} `{}` is not open on {lacking}",
                address.label()
            ))),
        }
    }

    /// Notes that the visit's ranks now have its object open.
    pub fn hold(&mut self, visit: &Visit) -> Checked {
        let (kind, address) = (visit.call.object.kind, &visit.values.address);
        let again = visit.ranks.among(&self.holders(kind, address)?);
        if !again.is_empty() {
            return Err(Problem::new(format!(
                "the {kind} `{}` is already open on {again}",
                address.label()
            )));
        }
        let holding = self.holding.entry(kind).or_default();
        if !visit.ranks.among(holding).is_empty() {
            self.dry_run.several_open.insert(kind);
        }
        holding.add(visit.ranks);
        Ok(())
    }

    pub fn open_again(&mut self, visit: &Visit) -> Checked {
        self.check_parent(visit)?;
        let mut ranks = visit.ranks.clone();
        let levels = self.further.entry(visit.values.address.clone()).or_default();
        for level in levels.iter_mut() {
            let deeper = ranks.among(level);
            level.add(&ranks);
            ranks = deeper;
        }
        levels.extend((!ranks.is_empty()).then_some(ranks));
        Ok(())
    }

    pub fn close_again(&mut self, visit: &Visit) -> Checked {
        let (address, mut ranks) = (&visit.values.address, visit.ranks.clone());
        let levels = self.further.entry(address.clone()).or_default();
        for level in levels.iter_mut().rev() {
            (*level, ranks) = (level.without(&ranks), ranks.without(level));
        }
        levels.retain(|level| !level.is_empty());
        match ranks.is_empty() {
            true => Ok(()),
            false => {
                Err(Problem::new(format!("`{}` is not open again on {ranks}", address.label())))
            }
        }
    }

    /// Checks that the visit's ranks have closed the further identifiers of its object.
    pub fn check_last_identifier(&self, visit: &Visit) -> Checked {
        let address = &visit.values.address;
        match self.further.get(address).and_then(|levels| Some(levels.first()?.among(visit.ranks)))
        {
            Some(ranks) if !ranks.is_empty() => {
                let problem =
                    Problem::new(format!("`{}` is open twice on {ranks}", address.label()));
                Err(problem.help("close it with `again: true` first"))
            }
            _ => Ok(()),
        }
    }
}
