//! The log of a rank's calls, in which h5repro looks for mistakes once the job is over.
//!
//! It is a file of events, each after its time: microseconds on the host's monotonic clock. The rank fills a [`Buffer`] in
//! its shared state, and writes that out when it is full. The supervisor writes out the rest.

use super::containers::Text;
use super::wire::{Wire, wire_types, wire_words};

/// The variable that names the file.
pub const VARIABLE: &str = "H5REPRO_CALL_LOG";
/// The variable that is set while a program is captured.
pub const CAPTURE_VARIABLE: &str = "H5REPRO_CAPTURE";

/// Of each collective MPI call on a communicator, the first so many are logged, and then every so many.
pub const MPI_SAMPLE: u32 = 1000;

pub const UNKNOWN_CALLER: u64 = u64::MAX;
/// For a message from any rank, whose status the program ignores.
pub const UNKNOWN_SENDER: u32 = u32::MAX;

#[repr(C)]
pub struct Buffer {
    /// Where in the file its bytes belong.
    pub offset: u64,
    pub used: u64,
    pub bytes: [u8; 32 << 10],
}

pub type Name = Text<64>;

wire_types! {
    /// A call, and what it is on.
    struct Site {
        call: u16,
        caller: u64,
        /// The channel of its HDF5 file, or of its communicator; 0 if that isn't shared.
        channel: u64,
        /// The hash of the object's whole name, and the end of that name.
        path: u32,
        name: Name,
    }

    /// An HDF5 call that all of a file's ranks have to make alike.
    struct Call {
        site: Site,
        /// A link's target, or a new name.
        target: Name,
        /// Those that don't have their defaults.
        arguments: Vec<(Argument, Vec<u64>)>,
        /// For `H5Awrite`: the hashes of the value's datatype in memory, and of the value.
        value: (u32, u32),
        /// As in a [`super::history::CollectiveEntry`].
        high_level_hash: u32,
        /// Whether HDF5 lets a rank make it alone.
        is_optional: bool,
    }

    /// One dimension of a hyperslab.
    struct Axis {
        start: u64,
        stride: u64,
        count: u64,
        block: u64,
    }

    /// An `H5Dwrite` that has succeeded.
    struct Write {
        site: Site,
        /// The same for the writes of one collective call, and for those that follow one collective call with no
        /// communication in between. Nothing orders such writes.
        epoch: u64,
        is_collective: bool,
        /// What it selects, or the first part of that.
        hyperslabs: Vec<Vec<Axis>>,
        /// The hash of some of its data; 0 if that isn't known.
        sample: u32,
    }

    /// A file that this rank has opened for writing: alone, or as the first rank of a communicator.
    struct Writer {
        site: Site,
        id: u64,
        /// The file's device and inode, and the hash of its absolute path.
        inode: (u64, u64),
        path: u32,
        /// As in a [`Write`], if an unordered opening by another rank would be wrong at any time; or 0.
        epoch: u64,
    }

    /// One of the program's own collective calls on a communicator.
    struct Collective {
        site: Site,
        ranks: u32,
        nth: u32,
        /// Whether it only says that the rank has made `nth` in all.
        is_total: bool,
        /// Each is one more than its value, or 0 if there is none to compare. An operator is its place in an ABI's list.
        root: u32,
        operator: u8,
        bytes: u32,
    }

    /// An HDF5 call that a program which is being captured is about to make. One for a dimension scale stands for those within it.
    struct Made {
        call: u16,
        caller: u64,
        /// The identifier that it is on, and the names that it is given. A file's is absolute.
        id: u64,
        file: Vec<u8>,
        path: Vec<u8>,
        attribute: Vec<u8>,
        /// A link's target or a new name, and the file that it is in.
        target: Vec<u8>,
        target_file: Vec<u8>,
        /// A second identifier: where the target is followed from, a scale, or the datatype of what it creates.
        other: u64,
        /// The dimension that a scale is for.
        dimension: u64,
        arguments: Vec<(Argument, Vec<u64>)>,
        access: Access,
        /// For what it creates. Each filter has its first value.
        datatype: Datatype,
        has_null_space: bool,
        filters: Vec<(u32, u32)>,
        /// For a transfer: one for each dataset, or one for its attribute.
        transfers: Vec<Transfer>,
        is_collective: bool,
    }

    /// What only a capture needs to know of how a file is opened.
    struct Access {
        has_default_driver: bool,
        /// The format that this HDF5 takes `H5F_LIBVER_LATEST` for.
        latest_format: u8,
        sieve_buffer: Option<u64>,
        has_cache_image: bool,
    }

    struct Transfer {
        id: u64,
        memory_type: Datatype,
        file: Selection,
        /// `None` if all the memory is selected.
        memory: Option<Selection>,
    }

    struct Selection {
        shape: Vec<u64>,
        /// Hyperslabs, or each point as one; and whether those are only the first.
        parts: Vec<Vec<Axis>>,
        is_points: bool,
        is_cut: bool,
    }

    /// A datatype, as far as a scenario can follow it.
    struct Datatype {
        class: Class,
        size: u64,
        is_big_endian: bool,
        /// For a string. The padding is an `H5T_str_t`.
        is_utf8: bool,
        padding: u8,
        /// An array's.
        shape: Vec<u64>,
        /// An opaque type's.
        tag: Vec<u8>,
        /// What an array or an enum is of; and a compound's members, or an enum's names.
        base: Vec<Datatype>,
        parts: Vec<Part>,
    }

    /// A member with its offset and its type, or a name with the bits of its value.
    struct Part {
        name: Vec<u8>,
        number: u64,
        datatype: Datatype,
    }

    /// Messages that one member of a communicator has sent another, by their numbers among those, from 1.
    struct Messages {
        channel: u64,
        from: u32,
        to: u32,
        first: u64,
        last: u64,
    }

    /// An MPI file that so many ranks have opened for an HDF5 file.
    struct Member {
        channel: u64,
        ranks: u32,
        name: Vec<u8>,
        /// If they are a Cartesian communicator: each dimension's size, and whether that is periodic.
        grid: Vec<(u32, bool)>,
    }
    ;
    enum Event {
        /// MPI has started, or ended.
        1 = Started,
        2 = Finished,
        /// There is no room for more.
        3 = Cut,
        /// The calls on this channel, or with 0 on any open file, can't be compared.
        4 = Gap { channel: u64 },
        /// What a `caller` stands for, as in [`super::shared_state::CallStacks`].
        5 = CallStack { caller: u64, record: Vec<u8> },
        /// A line of `/proc/self/maps`.
        6 = Code { line: Vec<u8> },

        /// So many ranks have opened a file together.
        10 = Opened { call: Call, ranks: u32 },
        /// A file that is being opened for writing has a member that is open through MPI-IO.
        11 = Split(Site),
        /// A call is about to be made.
        12 = Called(Call),
        /// The same for one that reads metadata, while that is collective.
        13 = Read(Call),
        /// A close has begun to communicate, and may be the file's last.
        14 = Closing { channel: u64 },
        15 = Closed { channel: u64 },
        16 = Wrote(Write),
        /// The hash of all that a compact dataset holds, after a write.
        17 = Compact { site: Site, content: u32 },
        /// HDF5 has made a collective transfer independent, for these `H5D_mpio_no_collective_cause_t`.
        18 = FellBack { site: Site, causes: u32 },
        /// With `was_logged`, it is the last that was `Called`.
        19 = Failed { site: Site, reason: Text<200>, was_logged: bool },
        /// What couldn't be created has since been opened or created.
        20 = Recovered { path: u32 },
        21 = Writing(Writer),
        /// A writer's identifier is about to be closed; with 0, all are.
        22 = Released { id: u64 },
        /// At the end of MPI, what this call has made still holds a communicator.
        23 = LeftOpen(Site),

        30 = Entered(Collective),
        /// At the end of MPI, this call's request is still pending.
        31 = Pending(Site),

        /// These are logged only for a capture.
        40 = Made(Made),
        41 = Shared(Member),
        /// The last call that was `Made` has returned, with the identifier that it has opened.
        42 = Returned { id: u64, kind: Kind, is_ok: bool },
        /// Each of the program's own collective calls.
        43 = Joined(Collective),
        /// The dataset or the attribute that the last call has opened, as the call that would create it.
        44 = Found(Made),
        /// The first message to a rank since the last call that was `Made`.
        45 = Sent(Messages),
        /// The messages from a rank since then, just before the next such call.
        46 = Received(Messages),
        /// A call that was made has no room in the buffer.
        47 = TooLarge,
    }
}

wire_words! {
    enum Kind { Other, File, Group, Dataset, Datatype }
    enum Class { Other, Signed, Unsigned, Float, Text, VariableText, Opaque, Compound, Enum, Array }
}

macro_rules! arguments {
    ($($name:ident $words:literal,)*) => {
        /// An argument or a property on which ranks must agree. Those of a file access list come last.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Argument { $($name),* }

        impl Argument {
            pub fn words(self) -> &'static str {
                [$($words),*][self as usize]
            }
        }

        impl Wire for Argument {
            fn put(&self, bytes: &mut Vec<u8>) {
                bytes.push(*self as u8);
            }

            fn take(bytes: &mut &[u8]) -> Option<Self> {
                [$(Self::$name),*].get(usize::from(u8::take(bytes)?)).copied()
            }
        }
    };
}

arguments! {
    Target "target",
    Shape "shape",
    MaxShape "maximum shape",
    Datatype "datatype",
    Layout "layout",
    Chunk "chunk shape",
    Filters "filters",
    ExternalFiles "external files",
    FillValue "fill value",
    FillTime "fill time",
    AllocationTime "allocation time",
    TrackTimes "tracking of times",
    AttributeOrder "tracking of the attributes' order",
    AttributeStorage "limits for compact attributes",
    LinkOrder "tracking of the links' order",
    LinkStorage "limits for compact links",
    UserBlock "user block",
    Sizes "sizes of addresses and lengths",
    GroupTree "parameters of the groups' B-trees",
    ChunkTree "parameter of the chunks' B-trees",
    FileSpace "file space strategy",
    PageSize "page size",
    Writable "access mode",
    CollectiveReads "setting for collective metadata reads",
    CollectiveWrites "setting for collective metadata writes",
    Alignment "alignment",
    MetadataBlock "metadata block size",
    SmallDataBlock "small data block size",
    FormatBounds "format bounds",
    CacheSynchronisation "dirty-bytes threshold and write strategy",
}

impl Argument {
    /// Its value among a call's arguments; `None` if it has its default.
    pub fn value_in(self, arguments: &[(Self, Vec<u64>)]) -> Option<&[u64]> {
        arguments.iter().find(|(argument, _)| *argument == self).map(|(_, value)| &value[..])
    }

    pub fn is_of_access(self) -> bool {
        self >= Self::Writable
    }

    /// Whether its value is a hash, which means nothing to a reader.
    pub fn is_hashed(self) -> bool {
        matches!(
            self,
            Self::Target | Self::Datatype | Self::Filters | Self::ExternalFiles | Self::FillValue
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_comes_back_whole_or_not_at_all() {
        let site = Site { call: 300, caller: u64::MAX, name: Name::head(b"/a"), ..Site::default() };
        let arguments = vec![(Argument::Shape, vec![0, 127, 128, 1 << 63])];
        let call = Call { site, arguments, is_optional: true, ..Call::default() };
        let (event, mut bytes) = (Event::Opened { call, ranks: 70_000 }, Vec::new());
        event.put(&mut bytes);
        assert_eq!(Event::take(&mut &bytes[..]), Some(event));
        assert!((0..bytes.len()).all(|end| Event::take(&mut &bytes[..end]).is_none()));
        assert_eq!(Event::take(&mut &[0; 9][..]), None);
    }
}
