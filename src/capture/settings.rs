//! Writes a call's arguments as a step's settings, and tells which of them a step can't have.

use super::calls::{End, Hdf5Call};
use super::step::Draft;
use crate::evidence::call_log::{Access, Argument, Made};

/// Is told of what is left out.
pub type Omit<'a> = &'a mut dyn FnMut(&str);

const FORMATS: [&str; 6] = ["earliest", "v18", "v110", "v112", "v114", "v200"];
const DEFAULT_SIEVE_BUFFER: u64 = 64 << 10;
const DEFAULT_DIRTY_BYTES: u64 = 256 << 10;
/// `H5AC_METADATA_WRITE_STRATEGY__DISTRIBUTED`.
const DEFAULT_WRITE_STRATEGY: u64 = 1;

/// Writes a setting that files, groups and datasets share.
fn header(argument: Argument, value: &[u64], draft: &mut Draft, omit: Omit) {
    const TRACKED: u64 = 1;
    let order = if value == [TRACKED] { "tracked" } else { "indexed" };
    match argument {
        Argument::TrackTimes => draft.word("track_times", "false"),
        Argument::AttributeOrder => draft.word("attribute_order", order),
        Argument::LinkOrder => draft.word("link_order", order),
        _ => omit(&format!("a setting: the {}", argument.words())),
    }
}

/// Those of a file that is created or opened, other than its communicator. `is_split` is whether any call has shown that.
pub fn access(call: &Hdf5Call, is_split: bool, draft: &mut Draft, omit: Omit) {
    let Hdf5Call { made, members, end, .. } = call;
    let Access { has_default_driver, latest_format, sieve_buffer, has_cache_image } = made.access;
    let is_meta = |name: &[u8]| name.ends_with(b"meta") || name.ends_with(b"-m.h5");
    match &members[..] {
        [] if has_default_driver => draft.word("driver", "sec2"),
        // It is still waiting for the other ranks.
        [] if !matches!(end, End::Succeeded(..)) => {}
        [] if is_split => draft.word("driver", "{ split: { meta: sec2, raw: sec2 } }"),
        [] => {
            omit("a driver without MPI, for which sec2 stands");
            draft.word("driver", "sec2");
        }
        [only] if call.is_whole(only) => {}
        [only] if is_meta(&only.name) => {
            draft.word("driver", "{ split: { meta: mpio, raw: sec2 } }")
        }
        [_] => draft.word("driver", "{ split: { meta: sec2, raw: mpio } }"),
        _ => draft.word("driver", "{ split: { meta: mpio, raw: mpio } }"),
    }
    if made.function() == "H5Fopen" && made.get(Argument::Writable).is_empty() {
        draft.word("read_only", "true");
    }
    if let Some(bytes) = sieve_buffer.filter(|&bytes| bytes != DEFAULT_SIEVE_BUFFER) {
        draft.word("sieve_buffer", bytes.to_string());
    }
    if has_cache_image {
        draft.word("cache_image", "true");
    }
    let format = |number: u64| {
        FORMATS.get(number as usize).filter(|_| number < latest_format.into()).unwrap_or(&"latest")
    };
    for (argument, value) in &made.arguments {
        match (argument, &value[..]) {
            (Argument::Writable, _) => {}
            (Argument::CacheSynchronisation, &[bytes, strategy]) => {
                if bytes != DEFAULT_DIRTY_BYTES {
                    draft.word("dirty_bytes", bytes.to_string());
                }
                if strategy != DEFAULT_WRITE_STRATEGY {
                    omit("a setting: the strategy for writing metadata");
                }
            }
            (Argument::MetadataBlock, [bytes]) => draft.word("metadata_block", bytes.to_string()),
            (Argument::PageSize, [bytes]) => draft.word("page_size", bytes.to_string()),
            (Argument::FileSpace, &[strategy, persists, threshold]) => {
                ["page", "aggr", "none"]
                    .get((strategy as usize).wrapping_sub(1))
                    .into_iter()
                    .for_each(|&it| draft.word("file_space", it));
                if persists != 0 {
                    draft.word("persist_free_space", "true");
                }
                if threshold != 1 {
                    omit("a setting: the threshold for free space");
                }
            }
            (Argument::FormatBounds, &[0, high]) if *format(high) == "latest" => {}
            (Argument::FormatBounds, &[low, high]) => {
                draft.word("libver", format!("[{}, {}]", format(low), format(high)))
            }
            (Argument::CollectiveReads, _) => draft.word("collective_metadata_reads", "true"),
            (Argument::CollectiveWrites, _) => draft.word("collective_metadata_writes", "true"),
            (Argument::Alignment, [threshold, bytes]) => {
                draft.word("alignment", format!("[{threshold}, {bytes}]"))
            }
            _ => header(*argument, value, draft, omit),
        }
    }
}

/// Those of a group, a dataset or an attribute that is created, other than its type.
pub fn creation(made: &Made, is_dataset: bool, draft: &mut Draft, omit: Omit) {
    const COMPACT: u64 = 0;
    const CHUNKED: u64 = 2;
    const EARLY: u64 = 1;
    const INCREMENTAL: u64 = 3;
    let layout = made.get(Argument::Layout);
    match (is_dataset, made.has_null_space) {
        (true, true) => {
            omit("a dataset with a null dataspace, for which an empty one stands");
            draft.list("shape", [Some(0)]);
        }
        (true, false) if made.get(Argument::Shape).is_empty() => draft.word("shape", "[]"),
        (false, true) => draft.word("null_space", "true"),
        _ => {}
    }
    for (argument, value) in &made.arguments {
        let numbers = value.iter().copied().map(Some);
        match (argument, &value[..], layout) {
            (Argument::Datatype | Argument::Filters, ..)
            | (Argument::Layout, [CHUNKED], _)
            | (Argument::AllocationTime, [INCREMENTAL], [CHUNKED])
            | (Argument::AllocationTime, [EARLY], [COMPACT]) => {}
            (Argument::Layout, [COMPACT], _) => draft.word("compact", "true"),
            (Argument::Shape, ..) => draft.list("shape", numbers),
            (Argument::MaxShape, _, [CHUNKED]) => draft.list("max_shape", numbers),
            (Argument::Chunk, ..) => draft.list("chunk", numbers),
            // The value is the program's data.
            (Argument::FillValue, ..) => draft.word("fill_value", "0"),
            (Argument::FillTime, &[time], _) => {
                draft.word("fill_time", if time == 0 { "alloc" } else { "never" })
            }
            (Argument::AllocationTime, &[time], _) => {
                draft.word("alloc_time", if time == INCREMENTAL { "incremental" } else { "early" })
            }
            _ => header(*argument, value, draft, omit),
        }
    }
    filters(&made.filters, draft, omit);
}

fn filters(filters: &[(u32, u32)], draft: &mut Draft, omit: Omit) {
    /// By their identifiers, in the order in which a scenario applies them.
    const KNOWN: [(u32, &str); 3] = [(2, "shuffle"), (1, "deflate"), (3, "fletcher32")];
    let places: Vec<_> =
        filters.iter().filter_map(|it| KNOWN.iter().position(|known| known.0 == it.0)).collect();
    if places.len() < filters.len() {
        omit("a filter other than shuffle, deflate and fletcher32");
    }
    if !places.is_sorted_by(|a, b| a < b) {
        omit("the order of the filters");
    }
    for (id, key) in KNOWN {
        if let Some((_, level)) = filters.iter().find(|it| it.0 == id) {
            draft.word(key, if key == "deflate" { level.to_string() } else { "true".into() });
        }
    }
}
