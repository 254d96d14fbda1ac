//! Writes a call's arguments as a step's settings, and tells which of them a step can't have.

use super::calls::{End, Hdf5Call};
use super::step::Draft;
use crate::evidence::call_log::{Argument, Axis, Class, Element, Made};

/// Is told of what is left out.
pub type Omit<'a> = &'a mut dyn FnMut(&str);

const FORMATS: [&str; 6] = ["earliest", "v18", "v110", "v112", "v114", "v200"];
const DEFLATE: u32 = 1;
const DEFAULT_SIEVE_BUFFER: u64 = 64 << 10;
const DEFAULT_SYNCHRONISATION: [u64; 2] = [256 << 10, 1];

fn omit_argument(argument: Argument, omit: Omit) {
    omit(&format!("a setting: the {}", argument.words()));
}

/// Those of a file that is created or opened, other than its communicator. `is_split` is whether any call has shown that.
pub fn access(call: &Hdf5Call, is_split: bool, draft: &mut Draft, omit: Omit) {
    let Hdf5Call { made, members, end } = call;
    let is_meta = |name: &[u8]| name.ends_with(b"meta") || name.ends_with(b"-m.h5");
    match &members[..] {
        [] if made.has_default_driver => draft.word("driver", "sec2"),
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
    if ![None, Some(DEFAULT_SIEVE_BUFFER)].contains(&made.sieve_buffer) {
        draft.word("sieve_buffer", made.sieve_buffer.unwrap_or_default().to_string());
    }
    let format = |number: u64| {
        FORMATS
            .get(number as usize)
            .filter(|_| number < made.latest_format.into())
            .unwrap_or(&"latest")
    };
    for (argument, value) in &made.arguments {
        match (argument, &value[..]) {
            (Argument::Writable, _) => {}
            (Argument::CacheSynchronisation, value) if value == DEFAULT_SYNCHRONISATION => {}
            (Argument::FormatBounds, &[0, high]) if *format(high) == "latest" => {}
            (Argument::FormatBounds, &[low, high]) => {
                draft.word("libver", format!("[{}, {}]", format(low), format(high)))
            }
            (Argument::CollectiveReads, _) => draft.word("collective_metadata_reads", "true"),
            (Argument::CollectiveWrites, _) => draft.word("collective_metadata_writes", "true"),
            (Argument::Alignment, [threshold, bytes]) => {
                draft.word("alignment", format!("[{threshold}, {bytes}]"))
            }
            _ => omit_argument(*argument, omit),
        }
    }
}

/// Those of a group, a dataset or an attribute that is created.
pub fn creation(made: &Made, draft: &mut Draft, omit: Omit) {
    const CHUNKED: u64 = 2;
    const INCREMENTAL: u64 = 3;
    let (is_dataset, is_chunked) =
        (made.family() == "H5Dcreate", made.get(Argument::Layout) == [CHUNKED]);
    if made.family() != "H5Gcreate" {
        draft.word("type", element(&made.element, omit));
    }
    if is_dataset && made.get(Argument::Shape).is_empty() {
        omit("a scalar dataset, for which one of one element stands");
        draft.list("shape", [Some(1)]);
    }
    for (argument, value) in &made.arguments {
        let numbers = value.iter().copied().map(Some);
        match (argument, &value[..]) {
            (Argument::Datatype | Argument::Filters, _) | (Argument::Layout, [CHUNKED]) => {}
            (Argument::Shape, _) => draft.list("shape", numbers),
            (Argument::MaxShape, _) if is_chunked => draft.list("max_shape", numbers),
            (Argument::Chunk, _) => draft.list("chunk", numbers),
            (Argument::TrackTimes, _) => draft.word("track_times", "false"),
            (Argument::FillTime, &[time]) => {
                draft.word("fill_time", if time == 0 { "alloc" } else { "never" })
            }
            (Argument::AllocationTime, [INCREMENTAL]) if is_chunked => {}
            (Argument::AllocationTime, &[time]) => {
                draft.word("alloc_time", if time == INCREMENTAL { "incremental" } else { "early" })
            }
            _ => omit_argument(*argument, omit),
        }
    }
    for &(filter, level) in &made.filters {
        match filter {
            DEFLATE => draft.word("deflate", level.to_string()),
            _ => omit("a filter other than deflate"),
        }
    }
}

pub fn element(&Element { class, size }: &Element, omit: Omit) -> String {
    let (bits, is_integer) = (size.saturating_mul(8), [1, 2, 4, 8].contains(&size));
    let room = size.clamp(4, u16::MAX.into());
    match class {
        Class::Signed if is_integer => format!("i{bits}"),
        Class::Unsigned if is_integer => format!("u{bits}"),
        Class::Float if [4, 8].contains(&size) => format!("f{bits}"),
        Class::VariableText => "str".into(),
        Class::Text if room == size => format!("str{size}"),
        _ => {
            omit("a datatype that scenarios lack, for which one of about its size stands");
            if is_integer { format!("u{bits}") } else { format!("str{room}") }
        }
    }
}

/// Those of a write or a read.
pub fn transfer(made: &Made, draft: &mut Draft, omit: Omit) {
    let is_blocked = |axis: &Axis| axis.count > 1 && axis.block > 1;
    let stride = |axis: &Axis| if axis.count > 1 && axis.block == 1 { axis.stride } else { 1 };
    match made.selection.first() {
        None => {
            let dimensions = usize::from(made.dimensions.max(1));
            draft.list("start", vec![None; dimensions]);
            draft.list("count", vec![Some(0); dimensions]);
        }
        Some(axes) if axes.is_empty() => {
            draft.list("start", [Some(0)]);
            draft.list("count", [Some(1)]);
        }
        Some(axes) => {
            if made.selection.len() > 1 || axes.iter().any(is_blocked) {
                omit(
                    "a selection of points, blocks or several hyperslabs, for which a plain hyperslab stands",
                );
            }
            draft.list("start", axes.iter().map(|axis| Some(axis.start)));
            draft.list("count", axes.iter().map(|axis| Some(axis.count * axis.block)));
            if axes.iter().any(|axis| stride(axis) > 1) {
                draft.list("stride", axes.iter().map(|axis| Some(stride(axis))));
            }
        }
    }
    if made.is_collective {
        draft.word("transfer", "collective");
    }
    if made.function().ends_with("_multi") {
        omit("a transfer of several datasets, for which one of the first stands");
    }
}
