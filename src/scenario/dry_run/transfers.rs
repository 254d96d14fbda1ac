//! Follows the steps that change a dataset's extent or move data, and the memory that they need.

use super::evaluate::{Detail, check_selection, check_size};
use super::files::Form;
use super::lockstep::Checked;
use super::model::{Model, Visit};
use crate::evidence::mistake::Rule;
use crate::scenario::plan::{Kind, Region, Transfer};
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
            if extent.len() != form.extent.len()
                || extent.iter().zip(&form.limits).any(|(size, limit)| size > limit)
            {
                let problem = Problem::new(format!(
                    "`{path}` can't grow from {} to {} on {ranks}",
                    text::list(&form.extent),
                    text::list(extent)
                ));
                return Err(problem.help("give the dataset a larger `max_shape`"));
            }
            check_size(form.element, extent, visit.action)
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
            Detail::Part(region, _) => overlaps.add(&values.address, region, ranks, true),
            Detail::None | Detail::New { .. } | Detail::Extent(_) => None,
        };
        overlap.into_iter().for_each(|words| {
            self.warnings.add_mistake(visit.action, Rule::OverlappingWrites, || words)
        });
    }

    pub fn transfer(&mut self, visit: &Visit) -> Checked {
        let io = visit.call.io.expect("it writes or reads");
        let (path, audit, world) = (&visit.values.address.path, self.audit(visit)?, self.ranks);
        let entry = self.file(&visit.values.address).entry(path, visit.call.object.kind)?;
        let mut is_filtered = false;
        for (ranks, form) in entry.forms(visit.ranks) {
            check_selection(visit.values, io.data, form)
                .map_err(|problem| problem.given(format!("on {ranks}")))?;
            is_filtered |= form.is_filtered;
        }

        let (mut largest, mut total) = (0, 0u64);
        let mut take = |region: Region, ranks: &Ranks, copies: u64| {
            total = total.saturating_add(region.elements().saturating_mul(copies));
            if io.is_write {
                entry.write(region, audit);
            } else if io.verify && entry.exists() && !entry.has_data(&region) {
                let problem = Problem::new(format!(
                    "this reads from `{path}` what no earlier step writes, on {ranks}"
                ));
                return Err(match visit.call.object.kind {
                    Kind::Dataset => {
                        problem.help("to read it without checking its values, add `verify: false`")
                    }
                    _ => problem,
                });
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
            Detail::Part(region, _) => {
                largest = region.elements();
                take(region.clone(), visit.ranks, visit.ranks.len())?;
            }
            Detail::None | Detail::New { .. } | Detail::Extent(_) => {}
        }
        if io.is_write && visit.call.object.kind == Kind::Dataset {
            self.check_overlap(visit, io.transfer == Transfer::Collective);
        }
        let bytes = |elements: u64| elements.saturating_mul(io.data.element.size() as u64);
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
