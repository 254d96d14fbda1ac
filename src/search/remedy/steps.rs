//! Repairs of a scenario's steps.

use itertools::Itertools;

use super::{Change, FromEditable, How};
use crate::diagnose::Clue::{self, *};
use crate::scenario::edit::{Editable, Repair};
use crate::search::fix::Lever;
use crate::util::text;

pub const KEY: &str = "steps";
/// All clues, since a mistake that the dry run finds can cause any failure.
const ANY: &[Clue] =
    &[Mismatch, Opening, Transfer, Metadata, MpiIo, Messages, WrongData, WrongRead];
/// The most repairs that are offered for one mistake; further ones are seldom better.
const MAX_ALTERNATIVES: usize = 2;

pub fn changes(editable: &Editable, should_stop: &dyn Fn() -> bool) -> Vec<Change> {
    // A candidate is known by its label, which names each kind of repair once.
    let repairs = editable
        .repairs(should_stop)
        .into_iter()
        .unique_by(|(repairs, _)| repairs.iter().copied().unique().collect_vec());
    let repairs = repairs.take(MAX_ALTERNATIVES).map(|(repairs, repaired)| {
        change("repairs", ANY, &repairs, Box::new(move |_| Some(repaired.clone())))
    });
    let additions = [
        change("closes", ANY, &[Repair::CloseFirst], Box::new(Editable::with_closes)),
        change(
            "barriers",
            &[Opening, Locking, WrongRead],
            &[Repair::Barrier],
            Box::new(Editable::with_barriers),
        ),
    ];
    repairs.chain(additions).collect()
}

fn change(
    knob: &'static str,
    answers: &'static [Clue],
    repairs: &[Repair],
    rewrite: FromEditable<Option<Editable>>,
) -> Change {
    let (labels, advice): (Vec<_>, Vec<_>) = repairs.iter().copied().unique().map(words).unzip();
    Change {
        lever: Lever { knob, answers },
        label: text::join(labels, "; "),
        advice: advice.into_iter().flat_map(str::lines).map(String::from).collect(),
        caveat: None,
        how: How::Steps(rewrite),
    }
}

fn words(repair: Repair) -> (&'static str, &'static str) {
    match repair {
        Repair::Join => (
            "join the collective transfer with an empty selection",
            "/* Every rank makes each collective H5Dwrite and H5Dread. One with no data first calls: */\n\
             H5Sselect_none(memory_space);\n\
             H5Sselect_none(file_space);",
        ),
        Repair::OnAllRanks => (
            "make the metadata calls on all ranks",
            "/* Take these calls out of the test on the rank. All ranks pass the same arguments, so\n   \
             broadcast what only one knows. */",
        ),
        Repair::OneOrder => (
            "make the collective calls in one order",
            "/* Create the objects in the same order on every rank, as by sorting their names. */",
        ),
        Repair::SameShape => (
            "give the same shape on all ranks",
            "/* Agree on the shape first, as with MPI_Allreduce, and pass that on every rank. */",
        ),
        Repair::InTurns => (
            "have all ranks make each rank's calls",
            "/* Gather every rank's names and shapes, as with MPI_Allgather, and make the calls for each\n   \
             on all ranks. Only the owner selects any data. */",
        ),
        Repair::OpenAlone => (
            "open the file on MPI_COMM_SELF",
            "H5Pset_fapl_mpio(fapl, MPI_COMM_SELF, MPI_INFO_NULL); /* where a rank opens a file alone */",
        ),
        Repair::Barrier => (
            "add a barrier before the file is opened again",
            "MPI_Barrier(MPI_COMM_WORLD); /* between H5Fclose and the next H5Fopen */",
        ),
        Repair::CloseFirst => (
            "close what is in the file before the file",
            "/* Call H5Aclose, H5Dclose and H5Gclose on all that is open, before H5Fclose. */",
        ),
    }
}
