//! What each action does to the files, and what is wrong with it.

use std::collections::BTreeMap;

use compact_str::CompactString;
use foldhash::HashMap;

use super::collectives::Collectives;
use super::evaluate::{Detail, Values, check_selection, check_size, describe, evaluate};
use super::files::{File, Form};
use super::lockstep::{Checked, Lockstep, Visitor};
use super::mpi::Traffic;
use super::{DryRun, Findings};
use crate::scenario::place::{Located, Place};
use crate::scenario::plan::{
    self, Action, Address, Communicator, Data, Driver, Element, Kind, Object, Open, Plan, Region,
    Transfer,
};
use crate::scenario::problem::Problem;
use crate::scenario::values::explain;
use crate::util::ranks::Ranks;
use crate::util::text;

pub struct Model<'a> {
    ranks: u32,
    files: BTreeMap<CompactString, File<'a>>,
    collectives: Collectives,
    traffic: Traffic,
    /// The places of the steps that are audited, and whether the audit takes the file to be split.
    audited: HashMap<Place, bool>,
    /// For each kind, the ranks that have an object of it open; until some rank has two.
    holding: BTreeMap<Kind, Ranks>,
    /// The bytes that the current step moves, over all ranks.
    moving: u64,
    /// How many steps the current one stands for.
    weight: u64,
    dry_run: DryRun,
    /// One of each kind, since a loop would repeat it.
    warnings: BTreeMap<&'static str, Problem>,
}

/// One action, as some ranks take it.
struct Turn<'t, 'a> {
    action: &'t Located<&'a Action>,
    object: &'a Object,
    values: &'t Values,
    ranks: &'t Ranks,
}

impl<'a> Visitor<'a> for Model<'a> {
    fn is_uneven(&self) -> bool {
        self.collectives.are_pending()
    }

    fn visit(
        &mut self,
        walk: &mut Lockstep<'a>,
        action: Located<&'a Action>,
        party: &Ranks,
    ) -> Checked {
        if let Action::Mpi(mpi) = action.value {
            let evaluate = |scope: &plan::Scope| {
                mpi.operands.evaluate(scope).map_err(|error| explain(error, scope))
            };
            return walk.each(party, evaluate, |operands, ranks| {
                if let Some((message, help)) =
                    self.traffic.take(&action, mpi, operands, ranks, &mut self.collectives)?
                {
                    self.warnings.entry(help).or_insert_with(|| action.problem(message).help(help));
                }
                Ok(())
            });
        }
        (self.moving, self.weight) = (0, walk.weight);
        walk.each(
            party,
            |scope| evaluate(&action, scope),
            |values, ranks| match (action.value, action.value.object(), &values) {
                (_, Some(object), Some(values)) => {
                    self.take(&Turn { action: &action, object, values, ranks })
                }
                (Action::Barrier(communicator), ..) => {
                    self.meet(communicator, ranks, &action, ("", &|| "barrier".into())).map(drop)
                }
                _ => Ok(()),
            },
        )
    }
}

impl<'a> Model<'a> {
    pub fn new(plan: &Plan, collectives: Collectives) -> Self {
        let audited = plan::actions(&plan.audits)
            .iter()
            .map(|audit| (audit.place(), audit.open.driver.is_split()))
            .collect();
        let (files, holding, moving, dry_run, warnings) = Default::default();
        Self {
            ranks: plan.ranks,
            files,
            collectives,
            traffic: Traffic::default(),
            audited,
            holding,
            moving,
            weight: 1,
            dry_run,
            warnings,
        }
    }

    pub fn finish(mut self) -> Checked<Findings> {
        self.traffic.finish(&mut self.dry_run.memory_need)?;
        let unwritten = self.files.values().flat_map(File::unwritten).collect();
        self.files.values().try_for_each(|file| file.check_discards(&unwritten))?;
        self.dry_run.leaves_open = self.files.values().any(File::is_anything_open);
        let mut warnings: Vec<_> = self.collectives.differences().collect();
        let first = warnings.iter().filter_map(Problem::place).min_by_key(|place| place.start);
        self.dry_run.mismatch = first.map(|place| place.with(()));
        warnings.extend(self.warnings.into_values());
        warnings.sort_by_key(|warning| warning.place().map(|place| place.start));
        Ok(Findings { dry_run: self.dry_run, warnings, unwritten })
    }

    fn warn(&mut self, turn: &Turn, help: &'static str, message: impl FnOnce() -> String) {
        self.warnings.entry(help).or_insert_with(|| turn.action.problem(message()).help(help));
    }

    fn file(&mut self, address: &Address) -> &mut File<'a> {
        self.files.entry(address.file.clone()).or_default()
    }

    /// The turn's place, if it is audited.
    fn audit(&mut self, turn: &Turn) -> Checked<Option<Place>> {
        let (place, file) = (turn.action.place(), &turn.values.address.file);
        match (self.audited.get(&place).copied(), self.file(&turn.values.address).is_split) {
            (Some(assumed), Some(is_split)) if assumed != is_split => {
                let problem = Problem::new(format!(
                    "it is unclear here whether `{file}` is split, on {}",
                    turn.ranks
                ));
                Err(problem.help("give the same driver wherever the file is created or opened"))
            }
            (audited, _) => Ok(audited.map(|_| place)),
        }
    }

    /// Notes a collective call, and returns all the ranks that have to make it.
    fn meet(
        &mut self,
        communicator: &Communicator,
        ranks: &Ranks,
        action: &Located<&Action>,
        call: (&str, &dyn Fn() -> String),
    ) -> Checked<Ranks> {
        let partners = self.collectives.note(communicator, ranks, action, call);
        if !ranks.is_within(&partners) {
            self.collectives.teams(communicator, ranks)?;
        }
        Ok(partners)
    }

    fn take(&mut self, turn: &Turn<'_, 'a>) -> Checked {
        let Turn { object, values: Values { address, owner, detail }, ranks, .. } = *turn;
        match (turn.action.value, &object.parent) {
            (Action::CreateFile { open, .. } | Action::OpenFile { open, .. }, _) => {
                return self.open_file(turn, open);
            }
            (action, Some(parent)) if action.opens() => {
                let file = Address { file: address.file.clone(), path: CompactString::default() };
                self.check_open(parent.kind, owner.as_ref().unwrap_or(&file), ranks)?;
            }
            _ => self.check_open(object.kind, address, ranks)?,
        }
        self.join_in(turn);
        match (turn.action.value, detail) {
            (Action::Close(_), _) => self.close(turn),
            (Action::Flush(_), _) => Ok(()),
            (_, Detail::Extent(extent)) => self.set_extent(turn, extent),
            (Action::Write { data, .. } | Action::Read { data, .. }, _) => {
                self.transfer(turn, data)
            }
            (Action::Open(_), _) => self.open(turn),
            (
                Action::CreateGroup { .. }
                | Action::CreateDataset { .. }
                | Action::CreateAttribute { .. },
                _,
            ) => self.create(turn).and_then(|()| self.open(turn)),
            (
                Action::CreateFile { .. }
                | Action::OpenFile { .. }
                | Action::SetExtent { .. }
                | Action::Barrier(_)
                | Action::Mpi(_),
                _,
            ) => unreachable!("it is taken above, or has no object"),
        }
    }

    fn holders(&mut self, kind: Kind, address: &Address) -> Checked<Ranks> {
        let file = self.file(address);
        if kind != Kind::File {
            return Ok(file.entry(&address.path, kind)?.holders().clone());
        }
        let mut holders = Ranks::default();
        file.opens.iter().for_each(|(ranks, _)| holders.add(ranks));
        Ok(holders)
    }

    fn check_open(&mut self, kind: Kind, address: &Address, ranks: &Ranks) -> Checked {
        match ranks.without(&self.holders(kind, address)?) {
            lacking if lacking.is_empty() => Ok(()),
            lacking => Err(Problem::new(format!(
                "the {kind} `{}` is not open on {lacking}",
                address.label()
            ))),
        }
    }

    /// Notes that the turn's ranks now have its object open.
    fn hold(&mut self, turn: &Turn) -> Checked {
        let (kind, address) = (turn.object.kind, &turn.values.address);
        let again = turn.ranks.among(&self.holders(kind, address)?);
        if !again.is_empty() {
            return Err(Problem::new(format!(
                "the {kind} `{}` is already open on {again}",
                address.label()
            )));
        }
        let holding = self.holding.entry(kind).or_default();
        if !turn.ranks.among(holding).is_empty() {
            self.dry_run.crowded.insert(kind);
        }
        holding.add(turn.ranks);
        Ok(())
    }

    fn open_file(&mut self, turn: &Turn<'_, 'a>, open: &'a Open) -> Checked {
        self.hold(turn)?;
        let communicator =
            if open.driver.uses_mpi() { &open.communicator } else { &Communicator::Alone };
        let (name, words) = (&turn.values.address.file, || describe(turn.action, turn.values));
        let partners = self.meet(communicator, turn.ranks, turn.action, (name, &words))?;
        let is_shared = self.collectives.are_together(communicator, turn.ranks);
        let file = self.file(&turn.values.address);
        match file.opens.iter_mut().find(|(_, same)| std::ptr::eq(*same, open)) {
            Some((ranks, _)) => ranks.add(turn.ranks),
            None => file.opens.push((turn.ranks.clone(), open)),
        }
        let is_split = Some(open.driver.is_split());
        if !matches!(turn.action.value, Action::CreateFile { .. }) {
            if file.is_split != is_split {
                self.warn_of_absence(turn);
            }
            return Ok(());
        }
        if !turn.ranks.is_within(&file.awaited) {
            file.truncate();
            (file.is_split, file.awaited) = (is_split, partners);
        }
        file.awaited = file.awaited.without(turn.ranks);
        if !is_shared {
            let help = "they overwrite each other's; give each file a name of its own, as in `part{rank}.h5`";
            self.warn(turn, help, || {
                format!("{} create `{name}` apart from each other", turn.ranks)
            });
        }
        Ok(())
    }

    fn warn_of_absence(&mut self, turn: &Turn) {
        let (kind, name) = (turn.object.kind, turn.values.address.label());
        let how = if kind == Kind::File { " for this driver" } else { "" };
        self.warn(turn, "the call will fail", || {
            format!("no earlier step creates the {kind} `{name}`{how}")
        });
    }

    /// Notes the turn as a collective call, for the ranks on which it is one.
    fn join_in(&mut self, turn: &Turn) {
        let Self { files, collectives, .. } = self;
        for (holders, open) in
            files.get(&turn.values.address.file).into_iter().flat_map(|file| &file.opens)
        {
            let is_collective = match turn.action.value {
                Action::Open(_) => open.access.collective_metadata_reads == Some(true),
                Action::Close(object) => object.kind == Kind::File,
                Action::Write { object, .. } if object.kind == Kind::Attribute => true,
                Action::Write { transfer, .. } | Action::Read { transfer, .. } => {
                    *transfer == Transfer::Collective
                }
                _ => true,
            };
            if is_collective && open.driver.uses_mpi() {
                let words = || describe(turn.action, turn.values);
                collectives.note(
                    &open.communicator,
                    &turn.ranks.among(holders),
                    turn.action,
                    (&turn.values.address.file, &words),
                );
            }
        }
    }

    fn create(&mut self, turn: &Turn) -> Checked {
        let (kind, path, audit) = (turn.object.kind, &turn.values.address.path, self.audit(turn)?);
        let file = self.file(&turn.values.address);
        if kind != Kind::Attribute {
            file.make_way(path)?;
        }
        let entry = file.entry(path, kind)?;
        let again =
            if entry.is_implied { turn.ranks.clone() } else { turn.ranks.among(&entry.creators) };
        if !again.is_empty() {
            let problem =
                Problem::new(format!("the {kind} `{path}` would be created twice on {again}"));
            return Err(problem.help("in a loop, put its variable in the name, as in `d{i}`"));
        }
        let is_new_dataset = kind == Kind::Dataset && !entry.exists();
        entry.creators.add(turn.ranks);
        entry.audit = entry.audit.or(audit);
        if let Detail::New { form, .. } = &turn.values.detail {
            entry.reshape(turn.ranks, form.clone());
        }
        self.dry_run.datasets =
            self.dry_run.datasets.saturating_add(u64::from(is_new_dataset) * self.weight);
        Ok(())
    }

    fn open(&mut self, turn: &Turn) -> Checked {
        self.hold(turn)?;
        let (kind, address) = (turn.object.kind, &turn.values.address);
        let entry =
            self.file(address).set_holders(&address.path, kind, |all| all.add(turn.ranks))?;
        entry.catch_up(turn.ranks);
        if !entry.exists() {
            self.warn_of_absence(turn);
        }
        Ok(())
    }

    fn close(&mut self, turn: &Turn) -> Checked {
        let (kind, address) = (turn.object.kind, &turn.values.address);
        self.holding.entry(kind).and_modify(|holding| *holding = holding.without(turn.ranks));
        let help = "through MPI-IO, H5Fclose fails then; close the objects first";
        let (is_news, file) = (!self.warnings.contains_key(help), self.file(address));
        if kind != Kind::File {
            return file
                .set_holders(&address.path, kind, |all| *all = all.without(turn.ranks))
                .map(drop);
        }
        file.opens.iter_mut().for_each(|(ranks, _)| *ranks = ranks.without(turn.ranks));
        file.opens.retain(|(ranks, _)| !ranks.is_empty());
        if is_news && let Some((kind, path, ranks)) = file.open_object(turn.ranks) {
            let message =
                format!("the {kind} `{path}` is still open on {ranks} when its file is closed");
            self.warn(turn, help, || message);
        }
        Ok(())
    }

    fn set_extent(&mut self, turn: &Turn, extent: &[u64]) -> Checked {
        let path = &turn.values.address.path;
        let file = self.file(&turn.values.address);
        let entry = file.entry(path, Kind::Dataset)?;
        let (mut new, mut shrinks) = (None, false);
        for (ranks, form) in entry.forms(turn.ranks) {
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
            check_size(form.element, extent, turn.action)
                .map_err(|problem| problem.given(format!("on {ranks}")))?;
            shrinks |= extent.iter().zip(&form.extent).any(|(new, old)| new < old);
            new = Some(Form { extent: extent.into(), ..form.clone() });
        }
        new.into_iter().for_each(|form| entry.reshape(turn.ranks, form));
        if shrinks {
            file.shrink(path, extent);
        }
        Ok(())
    }

    fn transfer(&mut self, turn: &Turn, data: &Data) -> Checked {
        let (path, audit, world) = (&turn.values.address.path, self.audit(turn)?, self.ranks);
        let entry = self.file(&turn.values.address).entry(path, turn.object.kind)?;
        let mut is_filtered = false;
        for (ranks, form) in entry.forms(turn.ranks) {
            check_selection(turn.values, data, form)
                .map_err(|problem| problem.given(format!("on {ranks}")))?;
            is_filtered |= form.is_filtered;
        }

        let (mut largest, mut total) = (0, 0u64);
        let mut take = |region: Region, ranks: &Ranks, copies: u64| {
            total = total.saturating_add(region.elements().saturating_mul(copies));
            match turn.action.value {
                Action::Write { .. } => entry.write(region, audit),
                Action::Read { verify: true, .. } if entry.exists() && !entry.has_data(&region) => {
                    let problem = Problem::new(format!(
                        "this reads from `{path}` what no earlier step writes, on {ranks}"
                    ));
                    return Err(match turn.object.kind {
                        Kind::Dataset => problem
                            .help("to read it without checking its values, add `verify: false`"),
                        _ => problem,
                    });
                }
                _ => {}
            }
            Ok(())
        };
        match &turn.values.detail {
            Detail::Blocks(shape) => {
                for run in turn.ranks.ranges() {
                    largest = Region::blocks(shape, world - 1..world, world).elements();
                    take(Region::blocks(shape, run.clone(), world), &run.clone().into(), 1)?;
                }
            }
            Detail::Part(region, _) => {
                largest = region.elements();
                take(region.clone(), turn.ranks, turn.ranks.len())?;
            }
            _ => {}
        }
        let bytes = |elements: u64| elements.saturating_mul(data.element.size() as u64);
        self.moving = self.moving.saturating_add(bytes(total));
        let memory_need = &mut self.dry_run.memory_need;
        (memory_need.one_rank, memory_need.all_ranks) =
            (memory_need.one_rank.max(bytes(largest)), memory_need.all_ranks.max(self.moving));
        self.warn_of_transfer(turn, data.element, is_filtered);
        Ok(())
    }

    fn warn_of_transfer(&mut self, turn: &Turn, element: Element, is_filtered: bool) {
        let (Action::Write { transfer, .. } | Action::Read { transfer, .. }) = turn.action.value
        else {
            return;
        };
        let (world, opens) = (self.ranks, &self.file(&turn.values.address).opens);
        let Some((_, open)) = opens.iter().find(|(ranks, _)| !turn.ranks.among(ranks).is_empty())
        else {
            return;
        };
        let writes =
            matches!(turn.action.value, Action::Write { .. }) && turn.object.kind == Kind::Dataset;
        let is_alone = open.communicator == Communicator::Alone || world == 1;
        let (what, help) = match (open.driver, transfer) {
            (Driver::Split(_), Transfer::Collective) => (
                "collective transfer through a split file",
                "the split driver hides MPI-IO from HDF5; use independent transfer, or the mpio driver",
            ),
            (Driver::Sec2, Transfer::Collective) => {
                ("collective transfer through sec2", "use independent transfer, or the mpio driver")
            }
            (Driver::Mpio, _) if writes && element == Element::VariableText => (
                "writing strings of variable length through MPI-IO",
                "use a fixed length, such as str16",
            ),
            (Driver::Mpio, Transfer::Independent) if writes && is_filtered && !is_alone => (
                "an independent write to a compressed dataset through MPI-IO",
                "use collective transfer",
            ),
            _ => return,
        };
        self.warn(turn, help, || format!("HDF5 refuses {what}"));
    }
}
