//! Fills in what one action leaves out.

use super::Lowering;
use super::mpi::no_operands;
use super::objects::Need;
use crate::scenario::decode::Brief;
use crate::scenario::location::Place;
use crate::scenario::plan::mpi::{Call, Exchange, FileCall, WindowCall};
use crate::scenario::plan::{Action, Communicator, Creation, Driver, Kind, Member, Object, Open};
use crate::scenario::problem::Problem;
use crate::scenario::syntax::settings::Path;
use crate::scenario::syntax::steps::Action as Written;
use crate::scenario::syntax::{self, Word};
use crate::scenario::values;

impl Lowering<'_> {
    pub(super) fn action(&mut self, written: &Written, place: Place) -> Result<Action, Problem> {
        Ok(match written {
            Written::CreateFile(Brief(step)) => {
                let file = self.named_file(&step.name, place)?;
                let open = self.open(
                    step.driver.unwrap_or(Driver::Mpio),
                    &step.communicator,
                    step.settings(),
                )?;
                Action::CreateFile {
                    file,
                    open,
                    creation: self.file_creation(step)?,
                    verify: step.verify.unwrap_or(true),
                }
            }
            Written::OpenFile(Brief(step)) => {
                let file = match self.context.last(Kind::File) {
                    Some(_) => self.file(&step.name)?,
                    None => self.named_file(&step.name, place)?,
                };
                let earlier = self.context.file(&file);
                let driver =
                    earlier.map_or(Driver::Mpio, |file| file.open.driver.through(Member::Mpio));
                let verify = step.verify.unwrap_or(earlier.is_none_or(|file| file.verify));
                let open =
                    self.open(step.driver.unwrap_or(driver), &step.communicator, step.settings())?;
                Action::OpenFile { file, open, read_only: step.read_only.unwrap_or(false), verify }
            }
            Written::Flush(Brief(step)) => Action::Flush(self.file(&step.name)?),
            Written::CloseFile(Brief(step)) => Action::Close(self.file(&step.name)?),
            Written::CreateGroup(Brief(step)) => Action::CreateGroup {
                group: self.member(Kind::Group, Some(&step.path), &step.file, Need::New)?,
                creation: Creation {
                    track_times: step.track_times,
                    attribute_order: step.attribute_order,
                    link_order: step.link_order,
                    ..Creation::default()
                },
            },
            Written::OpenGroup(Brief(step)) => self.open_path(Kind::Group, step)?,
            Written::CloseGroup(Brief(step)) => self.close_path(Kind::Group, step)?,
            Written::CreateDataset(step) => self.create_dataset(step)?,
            Written::OpenDataset(Brief(step)) => self.open_path(Kind::Dataset, step)?,
            Written::CloseDataset(Brief(step)) => self.close_path(Kind::Dataset, step)?,
            Written::SetExtent(step) => {
                let dataset =
                    self.member(Kind::Dataset, step.dataset.as_ref(), &step.file, Need::Open)?;
                self.form(&dataset)?;
                Action::SetExtent { dataset, shape: self.shape(&step.shape, 1)? }
            }
            Written::Write(Brief(step)) => self.move_dataset(step, true)?,
            Written::Read(Brief(step)) => self.move_dataset(step, false)?,
            Written::WriteMulti(Brief(step)) | Written::ReadMulti(Brief(step)) => Action::Multi {
                file: self.file(&step.file)?,
                is_write: matches!(written, Written::WriteMulti(_)),
                transfer: step.transfer.unwrap_or_default(),
            },
            Written::CreateAttribute(step) => self.create_attribute(step, place)?,
            Written::OpenAttribute(Brief(step)) | Written::CloseAttribute(Brief(step)) => {
                let attribute =
                    self.attribute([&step.name, &step.group, &step.dataset, &step.file])?;
                match (written, step.again == Some(true)) {
                    (Written::OpenAttribute(_), false) => Action::Open(attribute),
                    (Written::OpenAttribute(_), true) => Action::OpenAgain(attribute),
                    (_, false) => Action::Close(attribute),
                    (_, true) => Action::CloseAgain(attribute),
                }
            }
            Written::WriteAttribute(Brief(step)) => self.move_attribute(step, true)?,
            Written::ReadAttribute(Brief(step)) => self.move_attribute(step, false)?,
            Written::RenameAttribute(Brief(step)) => {
                let old = self.attribute([&step.name, &step.group, &step.dataset, &step.file])?;
                let new =
                    self.object(Kind::Attribute, &step.new_name, Some(old.owner().clone()))?;
                Action::RenameAttribute { old, new }
            }
            Written::DeleteAttribute(Brief(step)) => Action::DeleteAttribute(self.attribute([
                &step.name,
                &step.group,
                &step.dataset,
                &step.file,
            ])?),
            Written::CreateLink(step) => self.create_link(step)?,
            Written::CommitType(step) => Action::CommitType {
                datatype: self.member(Kind::Datatype, Some(&step.path), &step.file, Need::New)?,
                element: self.definitions.datatypes.find(&step.element)?,
            },
            Written::SetScale(Brief(step)) => self.set_scale(step, place)?,
            Written::AttachScale(Brief(step)) => Action::AttachScale(self.attachment(step, place)?),
            Written::DetachScale(Brief(step)) => Action::DetachScale(self.attachment(step, place)?),
            Written::DeleteLink(Brief(step)) => {
                let group = self.member(Kind::Group, Some(&step.path), &step.file, Need::New)?;
                let dataset = Object { kind: Kind::Dataset, ..group.clone() };
                Action::DeleteLink(if self.context.form(&dataset).is_some() {
                    dataset
                } else {
                    group
                })
            }
            Written::Barrier(Brief(step)) => {
                Action::Barrier(self.communicator(&step.communicator)?)
            }
            Written::Send(Brief(step)) => self.send(step, true, place)?,
            Written::Isend(Brief(step)) => self.send(step, false, place)?,
            Written::Recv(Brief(step)) => self.receive(step, true, place)?,
            Written::Irecv(Brief(step)) => self.receive(step, false, place)?,
            Written::Wait(Brief(step)) => self.wait(step, place),
            Written::Bcast(Brief(step)) => self.exchange(step, Exchange::Bcast, place)?,
            Written::Gather(Brief(step)) => self.exchange(step, Exchange::Gather, place)?,
            Written::Scatter(Brief(step)) => self.exchange(step, Exchange::Scatter, place)?,
            Written::Allgather(Brief(step)) => self.exchange(step, Exchange::Allgather, place)?,
            Written::Alltoall(Brief(step)) => self.exchange(step, Exchange::Alltoall, place)?,
            Written::Reduce(Brief(step)) => self.reduce(step, true, place)?,
            Written::Allreduce(Brief(step)) => self.reduce(step, false, place)?,
            Written::AllocateWindow(Brief(step)) => self.allocate_window(step, place)?,
            Written::Fence(Brief(step)) => {
                self.on_window(&step.window, WindowCall::Fence, no_operands(place))?
            }
            Written::FreeWindow(Brief(step)) => {
                self.on_window(&step.window, WindowCall::Free, no_operands(place))?
            }
            Written::Put(Brief(step)) => self.one_sided(step, WindowCall::Put, place)?,
            Written::Get(Brief(step)) => self.one_sided(step, WindowCall::Get, place)?,
            Written::Accumulate(Brief(step)) => {
                self.one_sided(step, WindowCall::Accumulate, place)?
            }
            Written::MpiOpen(Brief(step)) => self.open_raw(step, place)?,
            Written::MpiSetView(Brief(step)) => self.set_view(step, place)?,
            Written::MpiWrite(Brief(step)) => self.move_raw(step, true, place)?,
            Written::MpiRead(Brief(step)) => self.move_raw(step, false, place)?,
            Written::MpiSync(Brief(step)) => {
                self.on_file(&step.file, FileCall::Sync, no_operands(place))?
            }
            Written::MpiClose(Brief(step)) => {
                self.on_file(&step.file, FileCall::Close, no_operands(place))?
            }
            Written::MpiAbort(Brief(step)) => self.abort_job(step, place)?,
            Written::Abort(()) => {
                self.mpi_action(Call::Abort, Communicator::World, no_operands(place))
            }
        })
    }

    fn close_path(&mut self, kind: Kind, step: &Path) -> Result<Action, Problem> {
        let object = self.member(kind, step.path.as_ref(), &step.file, Need::Open)?;
        Ok(if step.again == Some(true) {
            Action::CloseAgain(object)
        } else {
            Action::Close(object)
        })
    }

    fn file_creation(&self, step: &syntax::CreateFile) -> Result<Creation, Problem> {
        let page_size = step
            .page_size
            .as_ref()
            .map(|bytes| values::within(values::PAGE_BYTES, "page_size", bytes, self.constants));
        Ok(Creation {
            track_times: step.track_times,
            attribute_order: step.attribute_order,
            link_order: step.link_order,
            file_space: step.file_space,
            persist_free_space: step.persist_free_space == Some(true),
            page_size: page_size.transpose()?,
            ..Creation::default()
        })
    }

    fn open(
        &self,
        driver: Driver,
        communicator: &Option<Word>,
        own: syntax::Access,
    ) -> Result<Open, Problem> {
        let access = values::access(own.over(self.definitions.file.settings()), self.constants)?;
        Ok(Open { driver, communicator: self.communicator(communicator)?, access })
    }

    pub(super) fn communicator(&self, name: &Option<Word>) -> Result<Communicator, Problem> {
        let own = || self.communicators.iter().map(|(name, _)| name.as_str());
        match name {
            Some(name) if own().any(|own| own == name.value) => {
                Ok(Communicator::Split(name.value.clone()))
            }
            Some(name) if name.eq_ignore_ascii_case("self") => Ok(Communicator::Alone),
            Some(name) if !name.eq_ignore_ascii_case("world") => {
                let valid = ["world", "self"].into_iter().chain(own());
                Err(Problem::unknown("communicator", name, valid).at(name.place()))
            }
            _ => Ok(Communicator::World),
        }
    }
}
