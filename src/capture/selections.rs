//! Writes what a transfer selects, in the file and in memory, as a step's settings.

use itertools::Itertools;

use super::settings::Omit;
use super::step::Draft;
use crate::evidence::call_log::{Axis, Selection, Transfer};
use crate::util::text;

/// Which lists a transfer of one hyperslab has, beside its start and its count. An empty transfer is given those of another
/// on its dataset, so that both become one step.
#[derive(Clone, Copy, Default)]
pub struct Lists {
    has_stride: bool,
    has_block: bool,
    /// If only a part of the memory is selected: its dimensions, and whether that has a stride.
    memory: Option<(usize, bool)>,
}

fn is_strided(axis: &Axis) -> bool {
    axis.count > 1 && axis.stride > axis.block
}

fn is_blocked(axis: &Axis) -> bool {
    is_strided(axis) && axis.block > 1
}

/// The axis with a block of 1, and with a stride of 1, wherever that can be.
fn simplified(axis: &Axis) -> Axis {
    if is_strided(axis) {
        axis.clone()
    } else {
        Axis { start: axis.start, stride: 1, count: axis.count * axis.block, block: 1 }
    }
}

fn only_hyperslab(selection: &Selection) -> Option<&[Axis]> {
    selection.parts.iter().exactly_one().ok().filter(|_| !selection.is_points).map(Vec::as_slice)
}

/// The part of the memory that a step can name.
fn memory_part(transfer: &Transfer) -> Option<(&[u64], &[Axis])> {
    let memory = transfer.memory.as_ref().filter(|_| !transfer.file.is_cut)?;
    Some((&memory.shape, only_hyperslab(memory).filter(|axes| !axes.iter().any(is_blocked))?))
}

impl Lists {
    /// `None` unless it selects one hyperslab.
    pub fn of(transfer: &Transfer) -> Option<Self> {
        let axes = only_hyperslab(&transfer.file)?;
        Some(Self {
            has_stride: axes.iter().any(is_strided),
            has_block: axes.iter().any(is_blocked),
            memory: memory_part(transfer)
                .map(|(_, axes)| (axes.len(), axes.iter().any(is_strided))),
        })
    }
}

/// `usual` are the lists of the dataset's other transfers.
pub fn write(transfer: &Transfer, usual: Lists, draft: &mut Draft, omit: Omit) {
    let Selection { shape, parts, is_points, is_cut } = &transfer.file;
    let row = text::list(vec!['#'; shape.len()]);
    match (parts.is_empty(), Lists::of(transfer)) {
        (true, _) if shape.is_empty() => return draft.word("select", "none"),
        (true, _) => return nothing(shape.len(), usual, draft),
        _ if shape.is_empty() => draft.word("count", "[]"),
        (_, Some(lists)) => hyperslab(
            &parts[0],
            &["start", "count", "stride", "block"]
                [..2 + usize::from(lists.has_stride) + usize::from(lists.has_block)],
            draft,
        ),
        _ if *is_points => draft.nested(
            "points",
            &text::list(vec![row; parts.len()]),
            parts.iter().flatten().map(|axis| axis.start),
        ),
        _ => {
            let numbers = parts.iter().flat_map(|axes| {
                axes.iter().map(|it| it.start).chain(axes.iter().map(|it| it.block))
            });
            draft.nested(
                "union",
                &text::list(vec![format!("{{ start: {row}, count: {row} }}"); parts.len()]),
                numbers,
            );
        }
    }
    if *is_cut {
        omit(&format!("all but the first {} points or blocks of a selection", parts.len()));
    }
    if let Some((shape, axes)) = memory_part(transfer) {
        draft.list("memory_shape", shape.iter().copied().map(Some));
        hyperslab(axes, &MEMORY_KEYS[..2 + usize::from(axes.iter().any(is_strided))], draft);
    } else if transfer.memory.is_some() {
        omit("an irregular selection in memory, for which elements that follow one another stand");
    }
}

const MEMORY_KEYS: [&str; 3] = ["memory_start", "memory_count", "memory_stride"];

/// Takes the keys of the start, the count, and as many as are needed of the stride and the block.
fn hyperslab(axes: &[Axis], keys: &[&'static str], draft: &mut Draft) {
    let parts: [fn(Axis) -> u64; 4] = [|it| it.start, |it| it.count, |it| it.stride, |it| it.block];
    for (key, part) in keys.iter().zip(parts) {
        draft.list(key, axes.iter().map(|axis| Some(part(simplified(axis)))));
    }
}

fn nothing(dimensions: usize, Lists { has_stride, has_block, memory }: Lists, draft: &mut Draft) {
    draft.list("start", vec![None; dimensions]);
    draft.list("count", vec![Some(0); dimensions]);
    for (key, _) in [("stride", has_stride), ("block", has_block)].into_iter().filter(|it| it.1) {
        draft.list(key, vec![None; dimensions]);
    }
    if let Some((dimensions, has_stride)) = memory {
        let keys = ["memory_shape"].iter().chain(&MEMORY_KEYS[..2 + usize::from(has_stride)]);
        keys.for_each(|key| draft.list(key, vec![None; dimensions]));
    }
}
