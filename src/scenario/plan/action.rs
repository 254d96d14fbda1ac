//! The things that a rank can do, and the facts about each.
//!
//! Code that treats many actions alike asks for [`Action::facts`], and lists no actions of its own.
//! Only the dry run and the engines go through the actions one by one.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Communicator, Creation, Data, Element, Kind, Mpi, Number, Object, Open};
use super::{Selection, Transfer};
use crate::scenario::location::Located;
use crate::util::text;

/// A step that makes a call, with all its defaults filled in.
///
/// The worker, which is another crate, has only [some](Self::is_in_worker) of the actions. Each of
/// the others is named as its step is in a scenario, since a refusal shows that name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Action {
    /// Creates a file, in place of any of that name. With `verify`, what is then put in it is
    /// audited.
    CreateFile {
        file: Object,
        open: Open,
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
        track_times: Option<bool>,
    },
    CreateDataset {
        dataset: Object,
        element: Element,
        shape: Located<Vec<Number>>,
        creation: Creation,
    },
    /// Creates an attribute. With no dimensions, it is a scalar.
    CreateAttribute {
        attribute: Object,
        element: Element,
        shape: Located<Vec<Number>>,
    },
    /// Opens a group, a dataset or an attribute.
    Open(Object),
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
    },
    /// Reads a dataset or an attribute. With `verify`, the data is compared with what was written.
    Read {
        object: Object,
        data: Data,
        transfer: Transfer,
        verify: bool,
    },
    /// Takes the name from a group or a dataset. The object's kind is a guess from the steps above,
    /// which serves to drop the step together with them.
    DeleteLink(Object),
    Barrier(Communicator),
    Mpi(Box<Mpi>),
}

/// What an action does, in terms that many actions share.
#[derive(Clone, Copy)]
pub enum Facts<'a> {
    Hdf5(Hdf5Call<'a>),
    Barrier(&'a Communicator),
    Mpi(&'a Mpi),
}

/// The facts about an action that calls HDF5.
#[derive(Clone, Copy)]
pub struct Hdf5Call<'a> {
    pub object: &'a Object,
    pub handle: HandleUse,
    pub collective: Collective,
    /// Whether it creates the object.
    pub creates: bool,
    /// Whether it takes an object out of its file.
    pub deletes: bool,
    /// Whether the file's ranks wait for each other in it, and then see each other's data.
    pub synchronizes: bool,
    /// How it opens a file.
    pub opening: Option<Opening<'a>>,
    /// The type, the shape and the creation properties that it gives the object.
    pub element: Option<Element>,
    pub shape: Option<&'a Located<Vec<Number>>>,
    pub creation: Option<&'a Creation>,
    /// The data that it writes or reads.
    pub io: Option<Io<'a>>,
}

/// What a call does with the handle of its object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HandleUse {
    /// It needs the object's parent open, and leaves the object open.
    Opens,
    /// It needs the object open, and leaves it open.
    Needs,
    Closes,
    /// It needs only the object's parent open, and finds the object by name.
    None,
}

/// When all ranks that share a file through MPI-IO must make a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Collective {
    Always,
    Never,
    /// If the file has `collective_metadata_reads`.
    WithMetadataReads,
}

/// The settings with which a file is created or opened.
#[derive(Clone, Copy)]
pub struct Opening<'a> {
    pub open: &'a Open,
    pub read_only: bool,
    pub verify: bool,
}

/// A write or a read.
#[derive(Clone, Copy)]
pub struct Io<'a> {
    pub is_write: bool,
    pub data: &'a Data,
    pub transfer: Transfer,
    pub verify: bool,
}

impl<'a> Hdf5Call<'a> {
    /// A call that creates, opens and moves nothing; other calls start from this.
    fn new(object: &'a Object, handle: HandleUse, collective: Collective) -> Self {
        Self {
            object,
            handle,
            collective,
            creates: false,
            deletes: false,
            synchronizes: false,
            opening: None,
            element: None,
            shape: None,
            creation: None,
            io: None,
        }
    }

    fn creating(object: &'a Object) -> Self {
        Self { creates: true, ..Self::new(object, HandleUse::Opens, Collective::Always) }
    }

    fn moving(object: &'a Object, io: Io<'a>) -> Self {
        // An attribute is metadata, which all ranks must change together.
        let is_collective =
            io.transfer == Transfer::Collective || (io.is_write && object.kind == Kind::Attribute);
        let collective = if is_collective { Collective::Always } else { Collective::Never };
        Self { io: Some(io), ..Self::new(object, HandleUse::Needs, collective) }
    }
}

impl Action {
    pub fn facts(&self) -> Facts<'_> {
        use Collective::{Always, Never, WithMetadataReads};
        use HandleUse::{Closes, Needs, Opens};
        Facts::Hdf5(match *self {
            Self::CreateFile { ref file, ref open, verify } => Hdf5Call {
                opening: Some(Opening { open, read_only: false, verify }),
                ..Hdf5Call::creating(file)
            },
            Self::OpenFile { ref file, ref open, read_only, verify } => Hdf5Call {
                opening: Some(Opening { open, read_only, verify }),
                ..Hdf5Call::new(file, Opens, Always)
            },
            Self::CreateGroup { ref group, .. } => Hdf5Call::creating(group),
            Self::CreateDataset { ref dataset, element, ref shape, ref creation } => Hdf5Call {
                element: Some(element),
                shape: Some(shape),
                creation: Some(creation),
                ..Hdf5Call::creating(dataset)
            },
            Self::CreateAttribute { ref attribute, element, ref shape } => Hdf5Call {
                element: Some(element),
                shape: Some(shape),
                ..Hdf5Call::creating(attribute)
            },
            Self::Open(ref object) => Hdf5Call::new(object, Opens, WithMetadataReads),
            Self::Close(ref file) if file.kind == Kind::File => {
                Hdf5Call { synchronizes: true, ..Hdf5Call::new(file, Closes, Always) }
            }
            Self::Close(ref object) => Hdf5Call::new(object, Closes, Never),
            Self::Flush(ref file) => {
                Hdf5Call { synchronizes: true, ..Hdf5Call::new(file, Needs, Always) }
            }
            Self::SetExtent { ref dataset, ref shape } => {
                Hdf5Call { shape: Some(shape), ..Hdf5Call::new(dataset, Needs, Always) }
            }
            Self::Write { ref object, ref data, transfer, verify } => {
                Hdf5Call::moving(object, Io { is_write: true, data, transfer, verify })
            }
            Self::Read { ref object, ref data, transfer, verify } => {
                Hdf5Call::moving(object, Io { is_write: false, data, transfer, verify })
            }
            Self::DeleteLink(ref object) => {
                Hdf5Call { deletes: true, ..Hdf5Call::new(object, HandleUse::None, Always) }
            }
            Self::Barrier(ref communicator) => return Facts::Barrier(communicator),
            Self::Mpi(ref mpi) => return Facts::Mpi(mpi),
        })
    }

    /// Whether `h5repro-worker` can carry it out. The C engine can carry out every action.
    pub fn is_in_worker(&self) -> bool {
        match self {
            Self::CreateFile { .. }
            | Self::OpenFile { .. }
            | Self::CreateGroup { .. }
            | Self::CreateDataset { .. }
            | Self::CreateAttribute { .. }
            | Self::Open(_)
            | Self::Close(_)
            | Self::Flush(_)
            | Self::SetExtent { .. }
            | Self::Write { .. }
            | Self::Read { .. }
            | Self::Barrier(_)
            | Self::Mpi(_) => true,
            Self::DeleteLink(_) => false,
        }
    }

    /// The expressions that it evaluates, except those in names.
    pub fn numbers(&self) -> Vec<&Number> {
        match self {
            Self::CreateDataset {
                shape,
                creation: Creation { max_shape, chunk, deflate, .. },
                ..
            } => {
                let limits = max_shape.iter().flat_map(|limits| limits.iter().flatten());
                shape
                    .iter()
                    .chain(limits)
                    .chain(chunk.iter().flat_map(|chunk| chunk.iter()))
                    .chain(deflate)
                    .collect()
            }
            Self::CreateAttribute { shape, .. } | Self::SetExtent { shape, .. } => {
                shape.iter().collect()
            }
            Self::Write { data, .. } | Self::Read { data, .. } => match &data.selection {
                Selection::Block(shape) | Selection::All(shape) => shape.iter().collect(),
                Selection::Nothing { .. } => Vec::new(),
                Selection::Slab { start, count, stride } => {
                    start.iter().chain(count).chain(stride.iter().flatten()).collect()
                }
            },
            Self::CreateFile { .. }
            | Self::OpenFile { .. }
            | Self::CreateGroup { .. }
            | Self::Open(_)
            | Self::Close(_)
            | Self::Flush(_)
            | Self::DeleteLink(_)
            | Self::Barrier(_) => Vec::new(),
            Self::Mpi(mpi) => mpi.operands.numbers().collect(),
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
            Self::CreateFile { file, open, .. } => write!(f, "create {file} {open}"),
            Self::OpenFile { file, open, read_only, .. } => {
                write!(f, "open {file}{} {open}", if *read_only { " to read" } else { "" })
            }
            Self::CreateGroup { group, track_times } => {
                write!(
                    f,
                    "create {group}{}",
                    Creation { track_times: *track_times, ..Creation::default() }
                )
            }
            Self::CreateDataset { dataset, element, shape, creation } => {
                write!(f, "create {dataset}, {element} {}{creation}", text::list(&shape.value))
            }
            Self::CreateAttribute { attribute, element, shape } => {
                write!(f, "create {attribute}, {element} {}", text::list(&shape.value))
            }
            Self::Open(object) => write!(f, "open {object}"),
            Self::Close(object) => write!(f, "close {object}"),
            Self::Flush(file) => write!(f, "flush {file}"),
            Self::SetExtent { dataset, shape } => {
                write!(f, "set the extent of {dataset} to {}", text::list(&shape.value))
            }
            Self::Write { object, data, transfer, verify }
            | Self::Read { object, data, transfer, verify } => {
                f.write_str(if matches!(self, Self::Write { .. }) { "write " } else { "read " })?;
                match object.kind {
                    Kind::Attribute => write!(f, "{object}")?,
                    _ => write!(f, "{data} of {object}, {transfer}")?,
                }
                f.write_str(if *verify { "" } else { ", not verified" })
            }
            Self::DeleteLink(object) => write!(f, "delete link {}", object.name),
            Self::Barrier(communicator) => write!(f, "barrier on {communicator}"),
            Self::Mpi(mpi) => f.write_str(&mpi.describe(&mpi.operands)),
        }
    }
}
