//! Follows the steps that change a dataset's extent or move data, and the memory that they need.

use super::entry::Form;
use super::evaluate::{Detail, Values, check_selection, check_size};
use super::lockstep::Checked;
use super::model::{Model, Visit};
use crate::evidence::mistake::Rule;
use crate::scenario::plan::{Kind, Open, Region, Transfer};
use crate::scenario::problem::Problem;
use crate::util::ranks::Ranks;
use crate::util::text;

impl Model<'_> {
    pub fn set_extent(&mut self, visit: &Visit) -> Checked {
        let Detail::Extent(extent) = &visit.values.detail else { unreachable!("it has a shape") };
        let path = &visit.values.address.path;
        let file = self.file(&visit.values.address);
        let entry = file.entry(path, Kind::Dataset)?;
        let (mut new, mut shrinks) = (None, false);
        for (ranks, form) in entry.forms(visit.ranks) {
            if extent.len() != form.extent.len() {
                let own = text::count(extent.len(), "dimension");
                return Err(Problem::new(format!(
                    "the extent has {own}, and the shape {}",
                    form.extent.len()
                )));
            } else if extent.iter().zip(&form.limits).any(|(size, limit)| size > limit) {
                let problem = Problem::new(format!(
                    "`{path}` can't grow from {} to {} on {ranks}",
                    text::list(&form.extent),
                    text::list(extent)
                ));
                return Err(problem.help("give the dataset a larger `max_shape`"));
            }
            check_size(&form.element, extent, visit.action)
                .map_err(|problem| problem.given(format!("on {ranks}")))?;
            shrinks |= extent.iter().zip(&form.extent).any(|(new, old)| new < old);
            new = Some(Form { extent: extent.clone(), ..form.clone() });
        }
        new.into_iter().for_each(|form| entry.reshape(visit.ranks, form));
        if shrinks {
            file.shrink(path, extent);
        }
        Ok(())
    }

    fn check_overlap(&mut self, visit: &Visit, is_collective: bool) {
        let (Visit { ranks, values, .. }, world, overlaps) =
            (visit, self.ranks, &mut self.overlaps);
        overlaps.begin_write(ranks, is_collective);
        let overlap = match &values.detail {
            Detail::Blocks(shape) => ranks.ranges().iter().find_map(|run| {
                overlaps.add(
                    &values.address,
                    &Region::blocks(shape, run.clone(), world),
                    &run.clone().into(),
                    false,
                )
            }),
            Detail::Part(regions, _) => {
                regions.iter().find_map(|region| overlaps.add(&values.address, region, ranks, true))
            }
            _ => None,
        };
        overlap.into_iter().for_each(|words| {
            self.warnings.add_mistake(visit.action, Rule::OverlappingWrites, || words)
        });
    }

    /// Warns unless all ranks that share the file write the same.
    fn check_compact(&mut self, visit: &Visit) {
        let Values { address, detail, .. } = visit.values;
        let is_uneven = |(holders, open): &(Ranks, &Open)| {
            let sharers = self.collectives.teams(&open.communicator, &visit.ranks.among(holders));
            let is_alike = |team: &Ranks| {
                team.len() == 1
                    || (team.is_within(visit.ranks) && !matches!(detail, Detail::Blocks(_)))
            };
            open.driver.uses_mpi() && sharers.is_ok_and(|teams| !teams.iter().all(is_alike))
        };
        if self.files[&address.file].opens.iter().any(is_uneven) {
            self.warnings.add_mistake(visit.action, Rule::CompactData, || {
                format!("the ranks write different parts of the compact dataset `{}`", address.path)
            });
        }
    }

    pub fn transfer(&mut self, visit: &Visit) -> Checked {
        let io = visit.call.io.expect("it writes or reads");
        let (path, audit, world) = (&visit.values.address.path, self.audit(visit)?, self.ranks);
        let entry = self.file(&visit.values.address).entry(path, visit.call.object.kind)?;
        let (mut is_filtered, mut is_compact) = (false, false);
        for (ranks, form) in entry.forms(visit.ranks) {
            check_selection(visit.values, io.data, form)
                .map_err(|problem| problem.given(format!("on {ranks}")))?;
            is_filtered |= form.is_filtered;
            is_compact |= form.is_compact;
        }

        let (mut largest, mut total) = (0, 0u64);
        let mut take = |region: Region, ranks: &Ranks, copies: u64| {
            total = total.saturating_add(region.elements().saturating_mul(copies));
            if io.is_write {
                entry.write(region, audit, io.data.is_partial());
            } else if io.verify && entry.exists() && !entry.has_data(&region) {
                let problem = Problem::new(format!(
                    "this reads from `{path}` what no earlier step writes, on {ranks}"
                ));
                return Err(
                    problem.help("to read it without checking its values, add `verify: false`")
                );
            }
            Ok(())
        };
        match &visit.values.detail {
            Detail::Blocks(shape) => {
                for run in visit.ranks.ranges() {
                    largest = Region::blocks(shape, world - 1..world, world).elements();
                    take(Region::blocks(shape, run.clone(), world), &run.clone().into(), 1)?;
                }
            }
            Detail::Part(regions, _) => {
                for region in regions {
                    largest = region.elements().saturating_add(largest);
                    take(region.clone(), visit.ranks, visit.ranks.len())?;
                }
            }
            _ => {}
        }
        if io.is_write && is_compact {
            self.check_compact(visit);
        } else if io.is_write && visit.call.object.kind == Kind::Dataset {
            self.check_overlap(visit, io.transfer == Transfer::Collective);
        }
        let bytes = |elements: u64| elements.saturating_mul(io.data.in_memory().size());
        self.moving = self.moving.saturating_add(bytes(total));
        let memory_need = &mut self.dry_run.memory_need;
        (memory_need.one_rank, memory_need.all_ranks) =
            (memory_need.one_rank.max(bytes(largest)), memory_need.all_ranks.max(self.moving));
        let mut opens = self.files[&visit.values.address.file].opens.iter();
        if let Some((_, open)) = opens.find(|(ranks, _)| !visit.ranks.among(ranks).is_empty()) {
            self.warnings.check_transfer(visit, io, open, is_filtered, world);
        }
        Ok(())
    }
}
