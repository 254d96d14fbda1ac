//! The things that a rank can do. Only the dry run and the engines go through them one by one; other code asks for
//! [`Action::facts`].

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    Communicator, Creation, Data, Facts, Hdf5Call, Kind, Mpi, Name, Number, Object, Open, Transfer,
    Type,
};
use crate::scenario::location::Located;
use crate::util::text;

/// A step that makes a call, with all its defaults filled in.
///
/// The worker, which is another crate, has only [some](Self::is_in_worker) of the actions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Action {
    /// Creates a file, in place of any of that name. With `verify`, what is then put in it is
    /// audited.
    CreateFile {
        file: Object,
        open: Open,
        creation: Creation,
        verify: bool,
    },
    OpenFile {
        file: Object,
        open: Open,
        read_only: bool,
        verify: bool,
    },
    /// Creates a group. The groups on its path are made as needed, as they are for a dataset.
    CreateGroup {
        group: Object,
        creation: Creation,
    },
    CreateDataset {
        dataset: Object,
        element: Type,
        /// The committed datatype that it shares.
        committed: Option<Object>,
        shape: Located<Vec<Number>>,
        creation: Creation,
    },
    /// Creates an attribute. With no dimensions, it is a scalar.
    CreateAttribute {
        attribute: Object,
        element: Type,
        committed: Option<Object>,
        shape: Located<Vec<Number>>,
        /// Whether it has a null dataspace. Its shape is then `[0]`.
        is_null: bool,
    },
    /// Opens a group, a dataset or an attribute.
    Open(Object),
    /// Opens a group or a dataset by a path that has links on it.
    OpenVia {
        object: Object,
        link: Object,
    },
    /// Gets a further identifier for an object that is open, and closes the last of those.
    OpenAgain(Object),
    CloseAgain(Object),
    Close(Object),
    Flush(Object),
    SetExtent {
        dataset: Object,
        shape: Located<Vec<Number>>,
    },
    /// Writes a dataset or an attribute. With `verify`, the data is audited.
    Write {
        object: Object,
        data: Data,
        transfer: Transfer,
        verify: bool,
        is_queued: bool,
    },
    /// Reads a dataset or an attribute. With `verify`, the data is compared with what was written.
    Read {
        object: Object,
        data: Data,
        transfer: Transfer,
        verify: bool,
        is_queued: bool,
    },
    /// Makes the writes or the reads that are queued, in one call.
    Multi {
        file: Object,
        is_write: bool,
        transfer: Transfer,
    },
    /// Takes the name from a group or a dataset. The object's kind is a guess from the steps above,
    /// which serves to drop the step together with them.
    DeleteLink(Object),
    /// Creates a link. The target of a soft or an external one needn't exist, and its name is as it was written.
    CreateLink {
        link: Object,
        kind: LinkKind,
        target: Object,
    },
    DeleteAttribute(Object),
    RenameAttribute {
        old: Object,
        new: Object,
    },
    CommitType {
        datatype: Object,
        element: Type,
    },
    /// Makes a dataset a dimension scale, which gives it the attribute `class`.
    SetScale {
        class: Object,
        name: Option<Name>,
    },
    AttachScale(Attachment),
    DetachScale(Attachment),
    Barrier(Communicator),
    Mpi(Box<Mpi>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum LinkKind {
    Hard,
    Soft,
    External,
}

/// That a dataset is the scale of one of another's dimensions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    /// An attribute of the other dataset, which stands for the attachment and is not in the file. Its name has the
    /// scale's path and the dimension.
    pub record: Object,
    pub scale: Object,
    pub dimension: Number,
}

impl Action {
    /// Whether `h5repro-worker` can carry it out. The C engine can carry out every action.
    pub fn is_in_worker(&self) -> bool {
        let has_access = |Open { access, .. }: &Open| {
            access.metadata_block.is_none()
                && access.dirty_bytes.is_none()
                && access.cache_image.is_none()
        };
        let has_creation = |creation: &Creation| {
            let Creation { max_shape, chunk, deflate, alloc_time, fill_time, track_times, .. } =
                creation.clone();
            *creation
                == Creation {
                    max_shape,
                    chunk,
                    deflate,
                    alloc_time,
                    fill_time,
                    track_times,
                    ..Creation::default()
                }
        };
        let is_plain = |element: &Type| element.definition().is_none();
        match self {
            Self::CreateFile { open, creation, .. } => {
                has_access(open) && *creation == Creation::default()
            }
            Self::OpenFile { open, .. } => has_access(open),
            Self::CreateGroup { creation, .. } => has_creation(creation),
            Self::CreateDataset { element, committed: None, shape, creation, .. } => {
                is_plain(element) && !shape.is_empty() && has_creation(creation)
            }
            Self::CreateAttribute { element, committed: None, is_null: false, .. } => {
                is_plain(element)
            }
            Self::Write { data, is_queued: false, .. }
            | Self::Read { data, is_queued: false, .. } => {
                is_plain(&data.element)
                    && !data.selection.is_irregular()
                    && data.memory_type.is_none()
                    && data.memory_space.is_none()
            }
            Self::Open(_)
            | Self::Close(_)
            | Self::Flush(_)
            | Self::SetExtent { .. }
            | Self::Barrier(_)
            | Self::Mpi(_) => true,
            _ => false,
        }
    }

    /// The expressions that it evaluates, except those in names.
    pub fn numbers(&self) -> Vec<&Number> {
        match self.facts() {
            _ if let Self::AttachScale(it) | Self::DetachScale(it) = self => vec![&it.dimension],
            Facts::Hdf5(Hdf5Call { shape, creation, io, .. }) => {
                let shape = shape.into_iter().flat_map(|shape| shape.iter());
                let data = io.into_iter().flat_map(|io| io.data.numbers());
                shape.chain(creation.into_iter().flat_map(Creation::numbers)).chain(data).collect()
            }
            Facts::Barrier(_) => Vec::new(),
            Facts::Mpi(mpi) => mpi.operands.numbers().collect(),
        }
    }

    /// Its facts, if it calls HDF5.
    pub fn hdf5_call(&self) -> Option<Hdf5Call<'_>> {
        match self.facts() {
            Facts::Hdf5(call) => Some(call),
            Facts::Barrier(_) | Facts::Mpi(_) => None,
        }
    }

    /// The HDF5 object that it acts on.
    pub fn object(&self) -> Option<&Object> {
        self.hdf5_call().map(|call| call.object)
    }

    /// Its MPI call, unless it is a barrier or calls HDF5.
    pub fn mpi_call(&self) -> Option<&Mpi> {
        match self.facts() {
            Facts::Mpi(mpi) => Some(mpi),
            Facts::Hdf5(_) | Facts::Barrier(_) => None,
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::CreateFile { file, open, creation, .. } => {
                write!(f, "create {file} {open}{creation}")
            }
            Self::OpenFile { file, open, read_only, .. } => {
                write!(f, "open {file}{} {open}", if *read_only { " to read" } else { "" })
            }
            Self::CreateGroup { group, creation } => write!(f, "create {group}{creation}"),
            Self::CreateDataset { dataset, element, shape, creation, .. } => {
                write!(f, "create {dataset}, {element} {}{creation}", text::list(&shape.value))
            }
            Self::CreateAttribute { attribute, element, shape, .. } => {
                write!(f, "create {attribute}, {element} {}", text::list(&shape.value))
            }
            Self::Open(object) => write!(f, "open {object}"),
            Self::OpenVia { object, link } => write!(f, "open {object} via {}", link.name),
            Self::OpenAgain(object) => write!(f, "open {object} again"),
            Self::CloseAgain(object) => write!(f, "close a further identifier of {object}"),
            Self::Close(object) => write!(f, "close {object}"),
            Self::Flush(file) => write!(f, "flush {file}"),
            Self::SetExtent { dataset, shape } => {
                write!(f, "set the extent of {dataset} to {}", text::list(&shape.value))
            }
            Self::Write { object, data, transfer, verify, is_queued }
            | Self::Read { object, data, transfer, verify, is_queued } => {
                f.write_str(if matches!(self, Self::Write { .. }) { "write " } else { "read " })?;
                match object.kind {
                    Kind::Attribute => write!(f, "{object}")?,
                    _ if *is_queued => write!(f, "{data} of {object}, queued")?,
                    _ => write!(f, "{data} of {object}, {transfer}")?,
                }
                data.memory_type.iter().try_for_each(|own| write!(f, ", {own} in memory"))?;
                f.write_str(if *verify { "" } else { ", not verified" })
            }
            Self::DeleteLink(object) => write!(f, "delete link {}", object.name),
            Self::Multi { is_write, transfer, .. } => {
                write!(f, "{} what is queued, {transfer}", if *is_write { "write" } else { "read" })
            }
            Self::CreateLink { link, kind: LinkKind::External, target } => {
                write!(f, "create external {link} to {} in {}", target.name, target.file())
            }
            Self::CreateLink { link, kind, target } => {
                write!(f, "create {kind} {link} to {}", target.name)
            }
            Self::DeleteAttribute(attribute) => write!(f, "delete {attribute}"),
            Self::RenameAttribute { old, new } => write!(f, "rename {old} to {}", new.name),
            Self::CommitType { datatype, element } => write!(f, "commit {element} as {datatype}"),
            Self::SetScale { class, .. } => write!(f, "make {} a scale", class.owner()),
            Self::AttachScale(attachment) => write!(f, "attach {attachment}"),
            Self::DetachScale(attachment) => write!(f, "detach {attachment}"),
            Self::Barrier(communicator) => write!(f, "barrier on {communicator}"),
            Self::Mpi(mpi) => f.write_str(&mpi.describe(&mpi.operands)),
        }
    }
}

impl fmt::Display for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { record, scale, dimension } = self;
        write!(f, "{} as the scale of dimension {dimension} of {}", scale.name, record.owner())
    }
}
