//! The HDF5 that a caller uses. The recorder asks it only what needs no I/O and no communication.

use std::ffi::{c_int, c_uint};
use std::ops::Range;
use std::sync::Mutex;

use crate::protocol::containers::Text;
use crate::protocol::hash;
use crate::protocol::shared_state::Identity;
use crate::role::hdf5::Role;
use crate::symbol_lookup;
use crate::sys::{self, Word, invoke, invoke_wide, out};

const MAX_DIMENSIONS: usize = 32;
// Values of `H5I_type_t` and `H5D_layout_t`.
const DATATYPE: i32 = 3;
const DATASPACE: i32 = 4;
const DATASET: i32 = 5;
const CHUNKED: i32 = 2;

pub struct Library {
    version: [u32; 3],
    file: Text<512>,
    pub addresses: Range<Word>,
    pub is_parallel: bool,
    error_count: Word,
    error_walk: Word,
    is_valid: Word,
    id_type: Word,
    space_dimensions: Word,
    space_points: Word,
    space_size: Word,
    space_close: Word,
    dataset_space: Word,
    type_class: Word,
    type_size: Word,
    list_layout: Word,
    list_chunk: Word,
}

/// The parts of `H5E_error2_t`.
#[repr(C)]
struct ErrorEntry {
    identifiers: [i64; 3],
    line: c_uint,
    function: Word,
    file: Word,
    description: Word,
}

/// The innermost error on a stack.
pub struct Error {
    /// Its first line.
    pub reason: Text<200>,
    /// Whether it arose while an external link was being followed.
    pub is_behind_link: bool,
}

/// The parallel HDF5 that `caller` would get.
pub fn parallel(caller: Word) -> Option<symbol_lookup::Object> {
    symbol_lookup::find(c"H5Pget_fapl_mpio", caller).and_then(symbol_lookup::object_at)
}

impl Library {
    /// The HDF5 that `caller` uses. The first time, this starts it and calls `on_start`. `None` also before HDF5 1.10,
    /// whose identifiers are narrower.
    pub fn find(caller: Word, on_start: fn(&Self)) -> Option<&'static Self> {
        static KNOWN: Mutex<Vec<&'static Library>> = Mutex::new(Vec::new());
        let anchor = symbol_lookup::find(c"H5get_libversion", caller)?;
        let known = KNOWN.lock().ok()?.iter().copied().find(|it| it.addresses.contains(&anchor));
        known.or_else(|| {
            let library = &*Box::leak(Box::new(Self::start(anchor, caller)?));
            on_start(library);
            KNOWN.lock().ok()?.push(library);
            Some(library)
        })
    }

    fn start(get_version: Word, caller: Word) -> Option<Self> {
        let function = |name| symbol_lookup::find(name, caller);
        let symbol_lookup::Object { file, addresses } = symbol_lookup::object_at(get_version)?;
        let [mut major, mut minor, mut patch] = [0; 3];
        // SAFETY: three places for the results.
        unsafe { invoke(get_version, [out(&mut major), out(&mut minor), out(&mut patch)]) };
        Some(Self {
            version: Some([major, minor, patch]).filter(|&version| version >= [1, 10, 0])?,
            file: Text::head(file.to_bytes()),
            is_parallel: parallel(caller).is_some_and(|object| object.addresses == addresses),
            addresses,
            error_count: function(c"H5Eget_num")?,
            error_walk: function(c"H5Ewalk2")?,
            is_valid: function(c"H5Iis_valid")?,
            id_type: function(c"H5Iget_type")?,
            space_dimensions: function(c"H5Sget_simple_extent_dims")?,
            space_points: function(c"H5Sget_select_npoints")?,
            space_size: function(c"H5Sget_simple_extent_npoints")?,
            space_close: function(c"H5Sclose")?,
            dataset_space: function(c"H5Dget_space")?,
            type_class: function(c"H5Tget_class")?,
            type_size: function(c"H5Tget_size")?,
            list_layout: function(c"H5Pget_layout")?,
            list_chunk: function(c"H5Pget_chunk")?,
        })
    }

    pub fn describe(&self, identity: &mut Identity) {
        if identity.hdf5_parallel == 0 {
            (identity.hdf5_version, identity.hdf5_library) = (self.version, self.file);
            identity.hdf5_parallel = self.is_parallel.into();
        }
    }

    /// The error on this thread's stack, which stays as it is.
    #[inline]
    pub fn error(&self) -> Option<Error> {
        unsafe extern "C" fn visit(n: c_uint, entry: &ErrorEntry, error: &mut Error) -> c_int {
            // SAFETY: each is null or a C string.
            let [description, function] =
                [entry.description, entry.function].map(|text| unsafe { sys::bytes(text) });
            if n == 0 {
                let first_line = description.split(|&byte| byte == b'\n').next();
                error.reason = Text::head(first_line.unwrap_or_default());
            }
            error.is_behind_link |= function.ends_with(b"extern_traverse");
            0
        }
        // SAFETY: the default stack, walked upwards, with a callback and the data that it takes.
        unsafe {
            (invoke(self.error_count, [0]) > 0).then(|| {
                let mut error = Error { reason: Text::EMPTY, is_behind_link: false };
                invoke(self.error_walk, [0, 0, visit as *const () as Word, out(&mut error)]);
                error
            })
        }
    }

    /// Whether an identifier is of this kind, or with no kind valid. Asking about anything else would print an
    /// error that the program didn't make.
    fn is(&self, id: Word, kind: Option<i32>) -> bool {
        // SAFETY: HDF5 checks identifiers.
        let ask = |function| unsafe { invoke(function, [id]) };
        // `H5Iis_valid` denies some of the predefined datatypes, which the library itself holds.
        id as i64 > 0
            && kind.map_or_else(|| ask(self.is_valid) > 0, |kind| ask(self.id_type) == kind)
    }

    /// How many elements of a dataset a transfer selects; 0 if that can't be told.
    pub fn selected(&self, dataset: Word, space: Word) -> u64 {
        self.count(self.space_points, dataset, space)
    }

    /// How many elements a transfer takes its buffer to have; 0 if that can't be told.
    pub fn in_memory(&self, dataset: Word, memory: Word, space: Word) -> u64 {
        self.count(self.space_size, dataset, if memory == 0 { space } else { memory })
    }

    /// What `function` counts in a space, or for `H5S_ALL` in the dataset's own.
    fn count(&self, function: Word, dataset: Word, space: Word) -> u64 {
        // SAFETY: the identifiers are checked first.
        let points = unsafe {
            if self.is(space, Some(DATASPACE)) {
                invoke_wide(function, [space])
            } else if space == 0 && self.is(dataset, Some(DATASET)) {
                let whole = invoke_wide(self.dataset_space, [dataset]);
                let points = invoke_wide(function, [whole]);
                invoke(self.space_close, [whole]);
                points
            } else {
                0
            }
        };
        (points as i64).max(0) as u64
    }

    /// Reads the arguments of a call that is about to be made.
    ///
    /// # Safety
    ///
    /// `role` holds that call's arguments.
    pub unsafe fn arguments(&self, role: &Role) -> Arguments {
        let [mut sizes, mut limits, mut chunk] = [[0u64; MAX_DIMENSIONS]; 3];
        let (mut dimensions, mut datatype, mut layout) = (0, 0, 0);
        // SAFETY: the identifiers are checked, and the arrays hold any dataspace. The call itself
        // reads one extent for each of its dataset's dimensions.
        unsafe {
            if self.is(role.space, Some(DATASPACE)) {
                dimensions =
                    invoke(self.space_dimensions, [role.space, out(&mut sizes), out(&mut limits)]);
            } else if role.extent != 0 && self.is(role.id, Some(DATASET)) {
                let space = invoke_wide(self.dataset_space, [role.id]);
                dimensions = invoke(self.space_dimensions, [space, 0, 0]).max(0);
                invoke(self.space_close, [space]);
                sizes.as_mut_ptr().copy_from(role.extent as *const u64, dimensions as usize);
            }
            if self.is(role.datatype, Some(DATATYPE)) {
                let class = invoke(self.type_class, [role.datatype]);
                let size = invoke_wide(self.type_size, [role.datatype]);
                datatype = hash::of_words([class as u64, size as u64]);
            }
            if self.is(role.creation, None) && invoke(self.list_layout, [role.creation]) == CHUNKED
            {
                invoke(self.list_chunk, [role.creation, MAX_DIMENSIONS, out(&mut chunk)]);
                layout = hash::of_words(chunk.into_iter().chain(limits));
            }
        }
        let dimensions = dimensions.max(0) as u8;
        let shape = hash::of_words(sizes.into_iter().take(dimensions.into()));
        Arguments {
            dimensions,
            shape: std::array::from_fn(|d| sizes[d]),
            hashes: [shape, datatype, layout],
        }
    }
}

pub struct Arguments {
    pub dimensions: u8,
    /// The first dimensions of the shape or extent.
    pub shape: [u64; 4],
    /// Of the whole shape, the datatype and the layout.
    pub hashes: [u32; 3],
}
