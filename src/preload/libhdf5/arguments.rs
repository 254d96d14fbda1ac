//! Reads the arguments and the properties of a call on which ranks must agree.

use std::ffi::{CStr, c_int};

use super::datatype;
use super::{CHUNKED, COMPACT, DATASPACE, DATATYPE, Library, MAX_DIMENSIONS};
use crate::protocol::call_log::Argument::{self, *};
use crate::protocol::hash::{self, mix, mix_bytes};
use crate::role::hdf5::{List, Role};
use crate::sys::{Word, invoke, invoke_wide, out};

/// A property whose getter takes a list, and then a place for each of its numbers.
pub struct Property {
    /// The creation lists that have it. With none, it is a file access list's.
    lists: &'static [List],
    argument: Argument,
    pub getter: &'static CStr,
    defaults: &'static [u64],
}

const fn property(
    lists: &'static [List],
    argument: Argument,
    getter: &'static CStr,
    defaults: &'static [u64],
) -> Property {
    Property { lists, argument, getter, defaults }
}

const OBJECTS: &[List] = &[List::Dataset, List::Group, List::File];
const GROUPS: &[List] = &[List::Group, List::File];

/// An access list that names a driver is never the default one, so its defaults needn't be right.
#[rustfmt::skip]
pub const PROPERTIES: &[Property] = &[
    property(&[List::Dataset], FillTime, c"H5Pget_fill_time", &[2]),
    property(&[List::Dataset], AllocationTime, c"H5Pget_alloc_time", &[2]),
    property(OBJECTS, TrackTimes, c"H5Pget_obj_track_times", &[1]),
    property(OBJECTS, AttributeOrder, c"H5Pget_attr_creation_order", &[0]),
    property(OBJECTS, AttributeStorage, c"H5Pget_attr_phase_change", &[8, 6]),
    property(GROUPS, LinkOrder, c"H5Pget_link_creation_order", &[0]),
    property(GROUPS, LinkStorage, c"H5Pget_link_phase_change", &[8, 6]),
    property(&[List::File], UserBlock, c"H5Pget_userblock", &[0]),
    property(&[List::File], Sizes, c"H5Pget_sizes", &[8, 8]),
    property(&[List::File], GroupTree, c"H5Pget_sym_k", &[16, 4]),
    property(&[List::File], ChunkTree, c"H5Pget_istore_k", &[32]),
    property(&[List::File], FileSpace, c"H5Pget_file_space_strategy", &[0, 0, 1]),
    property(&[List::File], PageSize, c"H5Pget_file_space_page_size", &[4096]),
    property(&[], CollectiveReads, c"H5Pget_all_coll_metadata_ops", &[0]),
    property(&[], CollectiveWrites, c"H5Pget_coll_metadata_write", &[0]),
    property(&[], Alignment, c"H5Pget_alignment", &[1, 1]),
    property(&[], MetadataBlock, c"H5Pget_meta_block_size", &[2048]),
    property(&[], SmallDataBlock, c"H5Pget_small_data_block_size", &[2048]),
    property(&[], FormatBounds, c"H5Pget_libver_bounds", &[0, 0]),
];

/// `H5AC_cache_config_t`, with room to spare.
#[repr(C)]
struct CacheSettings {
    version: c_int,
    others: [u8; 1196],
    dirty_bytes_threshold: usize,
    write_strategy: c_int,
    spare: [u8; 256],
}

/// Those that don't have their defaults.
#[derive(Default)]
pub struct Arguments(pub Vec<(Argument, Vec<u64>)>);

impl Arguments {
    pub fn get(&self, wanted: Argument) -> &[u64] {
        wanted.value_in(&self.0).unwrap_or_default()
    }

    pub fn add(&mut self, argument: Argument, value: &[u64], default: &[u64]) {
        self.0.extend((value != default).then(|| (argument, value.into())));
    }

    pub fn is_compact(&self) -> bool {
        self.get(Layout) == [COMPACT as u64]
    }

    /// A history's hashes of the shape, the datatype and the layout.
    pub fn hashes(&self) -> [u32; 3] {
        let hash = |arguments: &[Argument]| {
            hash::of_words(arguments.iter().flat_map(|&it| self.get(it)).copied())
        };
        [hash(&[Shape]), hash(&[Datatype]), hash(&[Chunk, MaxShape])]
    }
}

impl Library {
    /// Reads the arguments of a call that is about to be made.
    pub unsafe fn arguments(&self, role: &Role) -> Arguments {
        let (h5, mut all) = (&self.h5, Arguments::default());
        if self.is(role.space, Some(DATASPACE)) {
            let [mut sizes, mut limits] = [[0u64; MAX_DIMENSIONS]; 2];
            let dimensions = invoke(
                h5.H5Sget_simple_extent_dims,
                [role.space, out(&mut sizes), out(&mut limits)],
            );
            let [sizes, limits] = [&sizes, &limits].map(|all| &all[..dimensions.max(0) as usize]);
            all.add(Shape, sizes, &[]);
            all.add(MaxShape, limits, sizes);
        } else if role.extent != 0 {
            // The call itself reads one size for each of its dataset's dimensions.
            let sizes = (0..self.extent(role.id).len())
                .map(|at| (role.extent as *const u64).add(at).read());
            all.add(Shape, &Vec::from_iter(sizes), &[]);
        }
        let datatype = self
            .is(role.datatype, Some(DATATYPE))
            .then(|| datatype::Datatype::of(h5, role.datatype));
        datatype.iter().for_each(|datatype| all.add(Datatype, &[datatype.hash], &[]));
        if self.is(role.creation, None) {
            if role.creates == List::Dataset {
                self.add_storage(role, datatype, &mut all);
            }
            self.add_properties(role.creation, |it| it.lists.contains(&role.creates), &mut all);
        }
        all.add(Writable, &[(role.opens_a_file() && role.asks_to_write()).into()], &[0]);
        if role.opens_a_file() && self.is(role.access, None) {
            self.add_access(role, &mut all);
        }
        all
    }

    unsafe fn add_properties(
        &self,
        list: Word,
        is_wanted: impl Fn(&Property) -> bool,
        all: &mut Arguments,
    ) {
        for (property, &getter) in PROPERTIES.iter().zip(&self.getters) {
            if let Some(getter) = getter.filter(|_| is_wanted(property)) {
                let mut values = [0u64; 3];
                let [first, second, third] = values.each_mut().map(out);
                invoke(getter, [list, first, second, third]);
                all.add(property.argument, &values[..property.defaults.len()], property.defaults);
            }
        }
    }

    unsafe fn add_storage(
        &self,
        role: &Role,
        datatype: Option<datatype::Datatype>,
        all: &mut Arguments,
    ) {
        const CONTIGUOUS: u64 = 1;
        const USER_DEFINED: c_int = 2;
        let (h5, list) = (&self.h5, role.creation);
        all.add(Layout, &[invoke(h5.H5Pget_layout, [list]) as u64], &[CONTIGUOUS]);
        all.add(Chunk, &self.chunk(list), &[]);
        let filters = self
            .filters(list)
            .map(|(filter, values)| values.into_iter().map(u64::from).fold(filter.into(), mix));
        all.add(Filters, &Vec::from_iter(filters), &[]);
        let files = (0..invoke(h5.H5Pget_external_count, [list])).map(|index| {
            let (mut name, mut offset, mut size) = ([0u8; 512], 0u64, 0u64);
            let places =
                [list, index as Word, name.len(), out(&mut name), out(&mut offset), out(&mut size)];
            invoke(h5.H5Pget_external, places);
            mix_bytes(mix(offset, size), &name)
        });
        all.add(ExternalFiles, &Vec::from_iter(files), &[]);

        let mut state: c_int = 0;
        invoke(h5.H5Pfill_value_defined, [list, out(&mut state)]);
        if let Some(datatype) = datatype.filter(|it| state == USER_DEFINED && it.is_flat()) {
            let mut value = vec![0u8; datatype.size];
            invoke(h5.H5Pget_fill_value, [list, role.datatype, value.as_mut_ptr() as Word]);
            all.add(FillValue, &[datatype.hash_values(value.as_ptr() as Word, 1)], &[]);
        }
    }

    /// A dataset's filters, each with its values.
    pub(super) unsafe fn filters(&self, list: Word) -> impl Iterator<Item = (u32, [u32; 32])> {
        type GetFilter =
            unsafe extern "C" fn(Word, c_int, Word, Word, Word, Word, Word, Word) -> c_int;
        let get = std::mem::transmute::<Word, GetFilter>(self.h5.H5Pget_filter2);
        (0..invoke(self.h5.H5Pget_nfilters, [list])).map(move |index| {
            let mut values = [0; 32];
            (get(list, index, 0, out(&mut values.len()), out(&mut values), 0, 0, 0) as u32, values)
        })
    }

    unsafe fn add_access(&self, role: &Role, all: &mut Arguments) {
        let writes = role.asks_to_write();
        // The others only change how the file is written.
        let is_wanted =
            |it: &Property| it.lists.is_empty() && (writes || it.argument == CollectiveReads);
        self.add_properties(role.access, is_wanted, all);
        if writes {
            let mut cache = CacheSettings { version: 1, ..std::mem::zeroed() };
            invoke(self.h5.H5Pget_mdc_config, [role.access, out(&mut cache)]);
            all.add(
                CacheSynchronisation,
                &[cache.dirty_bytes_threshold as u64, cache.write_strategy as u64],
                &[],
            );
        }
    }

    unsafe fn chunk(&self, list: Word) -> Vec<u64> {
        let mut chunk = [0u64; MAX_DIMENSIONS];
        if invoke(self.h5.H5Pget_layout, [list]) == CHUNKED {
            invoke(self.h5.H5Pget_chunk, [list, MAX_DIMENSIONS, out(&mut chunk)]);
        }
        chunk.into_iter().take_while(|&size| size > 0).collect()
    }

    unsafe fn extent(&self, dataset: Word) -> Vec<u64> {
        let mut sizes = [0u64; MAX_DIMENSIONS];
        let read = |space| invoke(self.h5.H5Sget_simple_extent_dims, [space, out(&mut sizes), 0]);
        let dimensions = self.with_space(dataset, 0, read).unwrap_or(0);
        sizes[..dimensions.max(0) as usize].into()
    }

    /// Whether a dataset would have other chunks with this extent.
    pub unsafe fn changes_chunks(&self, dataset: Word, extent: &[u64]) -> bool {
        // HDF5 itself reads the header only if the extent changes.
        let old = self.extent(dataset);
        let chunk =
            (old != extent).then(|| self.with_creation_list(dataset, |list| self.chunk(list)));
        let mut sizes = old.into_iter().zip(extent).zip(chunk.flatten().unwrap_or_default());
        sizes.any(|((old, new), chunk)| old.div_ceil(chunk) != new.div_ceil(chunk))
    }

    /// The hashes of the datatype and of the value that an attribute is given.
    pub unsafe fn attribute_value(&self, role: &Role) -> Option<(u32, u32)> {
        (self.is_attribute(role.id) && self.is(role.memory_type, Some(DATATYPE))).then_some(())?;
        let (h5, mut datatype) = (&self.h5, datatype::Datatype::of(&self.h5, role.memory_type));
        let narrow = |own| datatype.narrow_to(&datatype::Datatype::of(h5, own));
        Self::using(invoke_wide(h5.H5Aget_type, [role.id]), h5.H5Tclose, narrow)?;
        let count = |space| {
            (invoke_wide(h5.H5Sget_simple_extent_npoints, [space]) as isize).max(0) as usize
        };
        let count = Self::using(invoke_wide(h5.H5Aget_space, [role.id]), h5.H5Sclose, count)?;
        Some((hash::short(datatype.hash), hash::short(datatype.hash_values(role.buffer, count))))
    }

    /// Whether a file access list has the driver that a new one has.
    pub unsafe fn has_default_driver(&self, list: Word) -> bool {
        let (h5, driver) = (&self.h5, |list| invoke_wide(self.h5.H5Pget_driver, [list]));
        let default = |class| Self::using(invoke_wide(h5.H5Pcreate, [class]), h5.H5Pclose, driver);
        list == 0
            || Self::using(invoke_wide(h5.H5Pget_class, [list]), h5.H5Pclose_class, default)
                .flatten()
                == Some(driver(list))
    }
}
