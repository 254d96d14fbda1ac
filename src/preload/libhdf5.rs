//! The HDF5 that a caller uses. The recorder asks it only what needs no I/O and no communication.

use std::ffi::{c_int, c_uint};

use crate::hash::mix;
use crate::protocol::shared_state::{Identity, Text};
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
    pub is_parallel: bool,
    error_count: Word,
    error_walk: Word,
    is_valid: Word,
    id_type: Word,
    space_dimensions: Word,
    space_points: Word,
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

/// The version and the file of an HDF5, which is asked without starting it.
fn version_at(function: Word) -> Option<([u32; 3], Text<512>)> {
    let file = Text::head(symbol_lookup::object_at(function)?.file.to_bytes());
    let [mut major, mut minor, mut patch] = [0; 3];
    // SAFETY: three places for the results.
    unsafe { invoke(function, [out(&mut major), out(&mut minor), out(&mut patch)]) };
    Some(([major, minor, patch], file))
}

impl Library {
    /// The HDF5 that `caller` uses, which this starts. `None` also before HDF5 1.10, whose identifiers are
    /// narrower.
    pub fn find(caller: Word) -> Option<Self> {
        let function = |name| symbol_lookup::find(name, caller);
        let anchor = function(c"H5get_libversion")?;
        let (version, file) = version_at(anchor).filter(|(version, _)| *version >= [1, 10, 0])?;
        let parallel = function(c"H5Pget_fapl_mpio").and_then(symbol_lookup::object_at);
        Some(Self {
            version,
            file,
            is_parallel: parallel.is_some_and(|object| object.file.to_bytes() == file.as_bytes()),
            error_count: function(c"H5Eget_num")?,
            error_walk: function(c"H5Ewalk2")?,
            is_valid: function(c"H5Iis_valid")?,
            id_type: function(c"H5Iget_type")?,
            space_dimensions: function(c"H5Sget_simple_extent_dims")?,
            space_points: function(c"H5Sget_select_npoints")?,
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

    /// The first line of the innermost error on this thread's stack, which stays as it is.
    pub fn error(&self) -> Option<Text<200>> {
        unsafe extern "C" fn innermost(
            n: c_uint,
            entry: &ErrorEntry,
            text: &mut Text<200>,
        ) -> c_int {
            if n == 0 {
                // SAFETY: null or a C string.
                let description = unsafe { sys::bytes(entry.description) };
                *text =
                    Text::head(description.split(|&byte| byte == b'\n').next().unwrap_or_default());
            }
            0
        }
        let mut text = Text::EMPTY;
        // SAFETY: the default stack, walked upwards, with a callback and the data that it takes.
        unsafe {
            (invoke(self.error_count, [0]) > 0).then(|| {
                invoke(self.error_walk, [0, 0, innermost as *const () as Word, out(&mut text)]);
                text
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
        // SAFETY: the identifiers are checked first.
        let points = unsafe {
            if self.is(space, Some(DATASPACE)) {
                invoke_wide(self.space_points, [space])
            } else if space == 0 && self.is(dataset, Some(DATASET)) {
                let whole = invoke_wide(self.dataset_space, [dataset]);
                let points = invoke_wide(self.space_points, [whole]);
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
                datatype = mix(class as u64, invoke_wide(self.type_size, [role.datatype]) as u64);
            }
            if self.is(role.creation, None) && invoke(self.list_layout, [role.creation]) == CHUNKED
            {
                invoke(self.list_chunk, [role.creation, MAX_DIMENSIONS, out(&mut chunk)]);
                layout = chunk.iter().chain(&limits).copied().fold(0, mix);
            }
        }
        let dimensions = dimensions.max(0) as u32;
        let shape = sizes.iter().take(dimensions as usize).copied().fold(0, mix);
        Arguments {
            dimensions,
            shape: std::array::from_fn(|d| sizes[d]),
            hashes: [shape, datatype, layout],
        }
    }
}

pub struct Arguments {
    pub dimensions: u32,
    /// The first dimensions of the shape or extent.
    pub shape: [u64; 4],
    /// Of the whole shape, the datatype and the layout.
    pub hashes: [u64; 3],
}
