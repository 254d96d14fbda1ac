//! The facts about each action. Code that treats many actions alike asks for these, and lists no actions of its own.

use super::{
    Action, Attachment, Communicator, Creation, Data, Kind, Mpi, Number, Object, Open, Transfer,
    Type,
};
use crate::scenario::location::Located;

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
    /// A second object that it names, such as a link's target.
    pub other: Option<&'a Object>,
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
    pub element: Option<&'a Type>,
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
    /// Whether it is left to the next [`Action::Multi`].
    pub is_queued: bool,
}

impl<'a> Hdf5Call<'a> {
    /// A call that creates, opens and moves nothing; other calls start from this.
    fn new(object: &'a Object, handle: HandleUse, collective: Collective) -> Self {
        Self {
            object,
            other: None,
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

    /// A change to a file that leaves nothing open.
    fn changing(object: &'a Object, other: Option<&'a Object>) -> Self {
        Self { other, ..Self::new(object, HandleUse::None, Collective::Always) }
    }

    /// The attribute that it gives its object's name.
    pub fn renamed(&self) -> Option<&'a Object> {
        self.other.filter(|_| self.creates && self.deletes)
    }

    /// All the objects that it names.
    pub fn objects(&self) -> impl Iterator<Item = &'a Object> + Clone + use<'a> {
        self.object.lineage().chain(self.other.into_iter().flat_map(Object::lineage))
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
            Self::CreateFile { ref file, ref open, ref creation, verify } => Hdf5Call {
                creation: Some(creation),
                opening: Some(Opening { open, read_only: false, verify }),
                ..Hdf5Call::creating(file)
            },
            Self::OpenFile { ref file, ref open, read_only, verify } => Hdf5Call {
                opening: Some(Opening { open, read_only, verify }),
                ..Hdf5Call::new(file, Opens, Always)
            },
            Self::CreateGroup { ref group, ref creation } => {
                Hdf5Call { creation: Some(creation), ..Hdf5Call::creating(group) }
            }
            Self::CreateDataset {
                ref dataset,
                ref element,
                ref committed,
                ref shape,
                ref creation,
            } => Hdf5Call {
                other: committed.as_ref(),
                element: Some(element),
                shape: Some(shape),
                creation: Some(creation),
                ..Hdf5Call::creating(dataset)
            },
            Self::CreateAttribute {
                ref attribute, ref element, ref committed, ref shape, ..
            } => Hdf5Call {
                other: committed.as_ref(),
                element: Some(element),
                shape: Some(shape),
                ..Hdf5Call::creating(attribute)
            },
            Self::Open(ref object) => Hdf5Call::new(object, Opens, WithMetadataReads),
            Self::OpenVia { ref object, ref link } => {
                Hdf5Call { other: Some(link), ..Hdf5Call::new(object, Opens, WithMetadataReads) }
            }
            Self::OpenAgain(ref object) => Hdf5Call::new(object, Needs, WithMetadataReads),
            Self::CloseAgain(ref object) => Hdf5Call::new(object, Needs, Never),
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
            Self::Write { ref object, ref data, transfer, verify, is_queued } => {
                Hdf5Call::moving(object, Io { is_write: true, data, transfer, verify, is_queued })
            }
            Self::Read { ref object, ref data, transfer, verify, is_queued } => {
                Hdf5Call::moving(object, Io { is_write: false, data, transfer, verify, is_queued })
            }
            Self::Multi { ref file, transfer: Transfer::Collective, .. } => {
                Hdf5Call::new(file, Needs, Always)
            }
            Self::Multi { ref file, .. } => Hdf5Call::new(file, Needs, Never),
            Self::DeleteLink(ref object) | Self::DeleteAttribute(ref object) => {
                Hdf5Call { deletes: true, ..Hdf5Call::changing(object, None) }
            }
            Self::RenameAttribute { ref old, ref new } => {
                Hdf5Call { creates: true, deletes: true, ..Hdf5Call::changing(new, Some(old)) }
            }
            Self::CreateLink { ref link, ref target, .. } => {
                Hdf5Call { creates: true, ..Hdf5Call::changing(link, Some(target)) }
            }
            Self::CommitType { ref datatype, ref element } => Hdf5Call {
                creates: true,
                element: Some(element),
                ..Hdf5Call::changing(datatype, None)
            },
            Self::SetScale { ref class, .. } => {
                Hdf5Call { creates: true, ..Hdf5Call::changing(class, None) }
            }
            Self::AttachScale(Attachment { ref record, ref scale, .. }) => {
                Hdf5Call { creates: true, ..Hdf5Call::changing(record, Some(scale)) }
            }
            Self::DetachScale(Attachment { ref record, ref scale, .. }) => {
                Hdf5Call { deletes: true, ..Hdf5Call::changing(record, Some(scale)) }
            }
            Self::Barrier(ref communicator) => return Facts::Barrier(communicator),
            Self::Mpi(ref mpi) => return Facts::Mpi(mpi),
        })
    }
}
