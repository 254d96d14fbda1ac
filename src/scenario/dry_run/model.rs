//! Follows what each step does to the files and their objects, and refuses a step that can't be taken.

use std::collections::BTreeMap;

use compact_str::CompactString;
use foldhash::HashMap;

use super::audits::{Audits, Span};
use super::collectives::Collectives;
use super::evaluate::{Detail, Values, evaluate};
use super::files::File;
use super::handles::Queue;
use super::lockstep::{Checked, Lockstep, Visitor};
use super::mpi::MpiModel;
use super::overlaps::Overlaps;
use super::warnings::Warnings;
use super::{DryRun, Findings};
use crate::evidence::mistake::Rule;
use crate::scenario::location::{Located, Place};
use crate::scenario::plan::{Action, Address, Collective, Communicator, Creation, Facts};
use crate::scenario::plan::{HandleUse, Hdf5Call, Kind, Open, Plan, Scope};
use crate::scenario::problem::Problem;
use crate::scenario::values::explain;
use crate::util::ranks::Ranks;

/// The state of a job after the steps that the dry run has taken so far.
pub struct Model<'a> {
    pub ranks: u32,
    pub files: BTreeMap<CompactString, File<'a>>,
    pub collectives: Collectives,
    mpi: MpiModel,
    pub audits: Audits<'a>,
    /// For each kind, the ranks that have an object of it open; until some rank has two.
    pub holding: BTreeMap<Kind, Ranks>,
    /// For each object: the ranks that have one further identifier of it or more, those that have two or more, and so on.
    pub further: HashMap<Address, Vec<Ranks>>,
    queue: Queue,
    /// The bytes that the current step moves, over all ranks.
    pub moving: u64,
    /// How many steps the current one stands for.
    weight: u64,
    /// Whether the plan deletes anything. Only then are links followed, and the next field kept.
    pub has_deletions: bool,
    /// The values of the loop variables at the current step.
    loop_values: Vec<i64>,
    pub dry_run: DryRun,
    pub warnings: Warnings,
    pub overlaps: Overlaps,
}

/// One HDF5 call, as some ranks make it.
pub struct Visit<'t, 'a> {
    pub action: &'t Located<&'a Action>,
    pub call: &'t Hdf5Call<'a>,
    pub values: &'t Values,
    pub ranks: &'t Ranks,
}

impl<'a> Visitor<'a> for Model<'a> {
    fn has_pending_calls(&self) -> bool {
        self.collectives.are_pending()
    }

    fn visit(
        &mut self,
        walk: &mut Lockstep<'a>,
        action: Located<&'a Action>,
        party: &Ranks,
    ) -> Checked {
        self.overlaps.begin_step(action.value);
        self.queue.take(&action, party)?;
        match action.value.facts() {
            Facts::Hdf5(call) => {
                (self.moving, self.weight) = (0, walk.weight);
                if self.has_deletions {
                    // The audits need to know which turns have made what is deleted.
                    walk.distrust_sampling();
                    self.loop_values = walk.loop_variables().map(|(_, value)| value).collect();
                }
                walk.each(
                    party,
                    |scope| evaluate(action.value, &call, scope),
                    |values, ranks| {
                        self.take(&Visit { action: &action, call: &call, values: &values, ranks })
                    },
                )
            }
            Facts::Barrier(on) => walk.each(
                party,
                |_| Ok(()),
                |(), ranks| self.meet(on, ranks, &action, ("", &|| "barrier".into())).map(drop),
            ),
            Facts::Mpi(mpi) => {
                let evaluate = |scope: &Scope| {
                    mpi.operands.evaluate(scope).map_err(|error| explain(error, scope))
                };
                walk.each(party, evaluate, |operands, ranks| {
                    if let Some((message, help)) =
                        self.mpi.take(&action, mpi, operands, ranks, &mut self.collectives)?
                    {
                        self.warnings.add(&action, help, || message);
                    }
                    Ok(())
                })
            }
        }
    }
}

impl<'a> Model<'a> {
    pub fn new(plan: &'a Plan, collectives: Collectives) -> Self {
        let (files, mpi, holding, moving, dry_run, warnings) = Default::default();
        let (ranks, audits) = (plan.ranks, Audits::new(plan));
        Self {
            ranks,
            files,
            collectives,
            mpi,
            audits,
            holding,
            further: HashMap::default(),
            queue: Queue::default(),
            moving,
            weight: 1,
            has_deletions: plan.hdf5_calls().any(|call| call.deletes),
            loop_values: Vec::new(),
            dry_run,
            warnings,
            overlaps: Overlaps::default(),
        }
    }

    pub fn finish(mut self) -> Checked<Findings> {
        self.queue.check_empty(&Ranks::all(self.ranks), [false, true])?;
        self.mpi.finish(&mut self.dry_run.memory_need)?;
        let unwritten = self.files.values().flat_map(File::unwritten).collect();
        self.files.values().try_for_each(|file| file.check_discards(&unwritten))?;
        self.dry_run.leaves_open = self.files.values().any(File::is_anything_open);
        let mut warnings: Vec<_> = self.collectives.differences().collect();
        let first = warnings.iter().filter_map(Problem::place).min_by_key(|place| place.start);
        self.dry_run.mismatch = first.map(|place| place.with(()));
        warnings.extend(self.warnings.into_problems());
        warnings.sort_by_key(|warning| warning.place().map(|place| place.start));
        Ok(Findings { dry_run: self.dry_run, warnings, audits: self.audits.finish(&unwritten)? })
    }

    fn take(&mut self, visit: &Visit<'_, 'a>) -> Checked {
        self.check_handles(visit)?;
        let partners = self.note_collective(visit);
        match visit.action.value {
            Action::CreateFile { open, .. } | Action::OpenFile { open, .. } => {
                self.open_file(visit, open)
            }
            Action::CreateGroup { .. }
            | Action::CreateDataset { .. }
            | Action::CreateAttribute { .. } => {
                self.check_committed_type(visit)?;
                self.create(visit).and_then(|()| self.open(visit))
            }
            Action::Open(_) => self.open(visit),
            Action::OpenVia { .. } => self.check_route(visit).and_then(|()| self.open(visit)),
            Action::OpenAgain(_) => self.open_again(visit),
            Action::CloseAgain(_) => self.close_again(visit),
            Action::Close(_) => self.check_last_identifier(visit).and_then(|()| self.close(visit)),
            Action::Flush(_) | Action::Multi { .. } => Ok(()),
            Action::CreateLink { kind, .. } => self.create_link(visit, *kind),
            Action::DeleteAttribute(_) => self.delete_attribute(visit, &visit.values.address),
            Action::RenameAttribute { .. } => self.rename_attribute(visit),
            Action::CommitType { .. } | Action::SetScale { .. } => self.create(visit),
            Action::AttachScale(_) => self.attach_scale(visit),
            Action::DetachScale(_) => self.detach_scale(visit),
            Action::SetExtent { .. } => self.set_extent(visit),
            Action::Write { .. } | Action::Read { .. } => self.transfer(visit),
            Action::DeleteLink(_) => self.delete_link(visit, &partners),
            Action::Barrier(_) | Action::Mpi(_) => unreachable!("a visit is an HDF5 call's"),
        }
    }

    pub fn file(&mut self, address: &Address) -> &mut File<'a> {
        self.files.entry(address.file.clone()).or_default()
    }

    /// The visit's place, if it is audited.
    pub fn audit(&mut self, visit: &Visit) -> Checked<Option<Place>> {
        let Some(audit) = self.audits.of(visit.action) else { return Ok(None) };
        let address = &visit.values.address;
        if self.file(address).is_split.is_some_and(|split| split != audit.open.driver.is_split()) {
            let (file, ranks) = (&address.file, visit.ranks);
            let problem =
                Problem::new(format!("it is unclear here whether `{file}` is split, on {ranks}"));
            return Err(problem.help("give the same driver wherever the file is created or opened"));
        }
        if self.has_deletions {
            self.audits.note(audit, address, Span::new(visit.ranks, &self.loop_values));
            if self.file(address).is_deleted(&address.path) {
                self.audits.exempt(address);
                return Ok(None);
            }
        }
        Ok(Some(visit.action.place()))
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

    fn open_file(&mut self, visit: &Visit<'_, 'a>, open: &'a Open) -> Checked {
        self.hold(visit)?;
        let communicator =
            if open.driver.uses_mpi() { &open.communicator } else { &Communicator::Alone };
        let (name, words) = (&visit.values.address.file, || visit.describe());
        let partners = self.meet(communicator, visit.ranks, visit.action, (name, &words))?;
        let is_shared = self.collectives.are_together(communicator, visit.ranks);
        let file = self.file(&visit.values.address);
        match file.opens.iter_mut().find(|(_, same)| std::ptr::eq(*same, open)) {
            Some((ranks, _)) => ranks.add(visit.ranks),
            None => file.opens.push((visit.ranks.clone(), open)),
        }
        let is_split = Some(open.driver.is_split());
        if !visit.call.creates {
            if file.is_split != is_split {
                self.warnings.add_absence(visit);
            }
            return Ok(());
        }
        if !visit.ranks.is_within(&file.awaited) {
            file.truncate();
            (file.is_split, file.awaited) = (is_split, partners);
        }
        file.awaited = file.awaited.without(visit.ranks);
        if !is_shared {
            self.warnings.add_mistake(visit.action, Rule::UnsharedWriters, || {
                format!("{} create `{name}` apart from each other", visit.ranks)
            });
        }
        Ok(())
    }

    /// Notes the visit as a collective call, for the ranks that have its file open through MPI-IO.
    /// Returns all the ranks that have to make it.
    fn note_collective(&mut self, visit: &Visit) -> Ranks {
        let address = &visit.values.address;
        let frees_space = self.has_deletions
            && visit.call.handle == HandleUse::Closes
            && visit.call.object.kind != Kind::Attribute
            && self.file(address).is_deleted_on(&address.path, visit.ranks);
        let (Self { files, collectives, .. }, mut partners) = (self, Ranks::default());
        for (holders, open) in
            files.get(&visit.values.address.file).into_iter().flat_map(|file| &file.opens)
        {
            let is_collective = match visit.call.collective {
                Collective::Always => true,
                Collective::Never => frees_space,
                Collective::WithMetadataReads => {
                    open.access.collective_metadata_reads == Some(true)
                }
            };
            if is_collective && open.driver.uses_mpi() {
                let words = || visit.describe();
                partners.add(&collectives.note(
                    &open.communicator,
                    &visit.ranks.among(holders),
                    visit.action,
                    (&visit.values.address.file, &words),
                ));
            }
        }
        partners
    }

    pub fn create(&mut self, visit: &Visit) -> Checked {
        if self.has_deletions {
            let Values { address, owner, .. } = visit.values;
            match owner {
                Some(owner) => self.file(address).attach(&owner.path, &address.path)?,
                // The root group is never deleted.
                None if visit.call.object.kind == Kind::Attribute => {}
                None => self.file(address).link(&address.path)?,
            }
        }
        let (kind, path, audit) =
            (visit.call.object.kind, &visit.values.address.path, self.audit(visit)?);
        let file = self.file(&visit.values.address);
        if kind != Kind::Attribute {
            file.create_parents(path)?;
        }
        let entry = file.entry(path, kind)?;
        let again =
            if entry.is_implied { visit.ranks.clone() } else { visit.ranks.among(&entry.creators) };
        if !again.is_empty() {
            let problem =
                Problem::new(format!("the {kind} `{path}` would be created twice on {again}"));
            return Err(problem.help("in a loop, put its variable in the name, as in `d{i}`"));
        }
        let is_new_dataset = kind == Kind::Dataset && !entry.exists();
        entry.creators.add(visit.ranks);
        entry.audit = entry.audit.or(audit);
        if let Detail::New { form, .. } = &visit.values.detail {
            entry.reshape(visit.ranks, form.clone());
        }
        self.dry_run.datasets =
            self.dry_run.datasets.saturating_add(u64::from(is_new_dataset) * self.weight);
        Ok(())
    }

    fn open(&mut self, visit: &Visit) -> Checked {
        self.hold(visit)?;
        let (kind, address) = (visit.call.object.kind, &visit.values.address);
        let is_deleted =
            self.has_deletions && self.file(address).is_deleted_on(&address.path, visit.ranks);
        let entry =
            self.file(address).set_holders(&address.path, kind, |all| all.add(visit.ranks))?;
        entry.catch_up(visit.ranks);
        // An attribute is opened through its owner, which needs no link; and a hard link keeps its target.
        if is_deleted && kind != Kind::Attribute && visit.call.other.is_none() {
            self.warn_of_deleted(visit);
        } else if !entry.exists() {
            self.warnings.add_absence(visit);
        }
        Ok(())
    }

    fn close(&mut self, visit: &Visit) -> Checked {
        let (kind, address) = (visit.call.object.kind, &visit.values.address);
        self.holding.entry(kind).and_modify(|holding| *holding = holding.without(visit.ranks));
        let file = self.file(address);
        if kind != Kind::File {
            return file
                .set_holders(&address.path, kind, |all| *all = all.without(visit.ranks))
                .map(drop);
        }
        file.opens.iter_mut().for_each(|(ranks, _)| *ranks = ranks.without(visit.ranks));
        file.opens.retain(|(ranks, _)| !ranks.is_empty());
        self.warnings.check_close(visit, &self.files[&address.file]);
        Ok(())
    }
}

impl Visit<'_, '_> {
    /// The action in a few words, with all that the ranks must agree on if it is collective.
    fn describe(&self) -> String {
        let Values { address, detail, other, .. } = self.values;
        let (kind, name) = (self.call.object.kind, address.label());
        let other = other.as_ref().map_or("", Address::label);
        match self.action.value {
            Action::CreateFile { open, creation, .. } => format!("create {name} {open}{creation}"),
            Action::OpenFile { open, read_only: true, .. } => format!("open {name} to read {open}"),
            Action::OpenFile { open, .. } => format!("open {name} {open}"),
            Action::CreateAttribute { .. } | Action::CommitType { .. } => {
                format!("create {kind} {name}{detail}")
            }
            Action::CreateGroup { creation, .. } | Action::CreateDataset { creation, .. } => {
                // The detail has the values of these.
                let rest = Creation {
                    max_shape: None,
                    chunk: None,
                    deflate: None,
                    fill_value: None,
                    ..creation.clone()
                };
                format!("create {kind} {name}{detail}{rest}")
            }
            Action::Open(_) | Action::OpenVia { .. } | Action::OpenAgain(_) => {
                format!("open {kind} {name}")
            }
            Action::Multi { is_write: true, .. } => "write several datasets".into(),
            Action::Multi { .. } => "read several datasets".into(),
            Action::CreateLink { kind, .. } => format!("create {kind} link {name} to {other}"),
            Action::DeleteAttribute(_) => format!("delete {kind} {name}"),
            Action::RenameAttribute { .. } => format!("rename {kind} {other} to {name}"),
            Action::SetScale { .. } => format!("create {name} for a scale"),
            Action::AttachScale(_) => format!("attach {name}"),
            Action::DetachScale(_) => format!("detach {name}"),
            Action::Close(_) | Action::CloseAgain(_) => format!("close {kind} {name}"),
            Action::Flush(_) => format!("flush {name}"),
            Action::SetExtent { .. } => format!("set the extent of {name}{detail}"),
            Action::Write { .. } => format!("write {kind} {name}"),
            Action::Read { .. } => format!("read {kind} {name}"),
            Action::DeleteLink(_) => format!("delete link {name}"),
            Action::Barrier(_) | Action::Mpi(_) => unreachable!("a visit is an HDF5 call's"),
        }
    }
}
