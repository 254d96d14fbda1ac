//! Puts ranks that are in the same place together.

use std::collections::HashMap;
use std::hash::Hash;

use serde::Serialize;

use super::evidence::Evidence;
use crate::backtrace::{Backtrace, Frame};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Group {
    pub ranks: Vec<u32>,
    pub hdf5_call: Option<String>,
    pub mpi_call: Option<String>,
    /// How these ranks ended, if they did.
    pub ended: Option<String>,
    /// The stack that they share, innermost frame first.
    pub frames: Vec<Frame>,
}

impl Group {
    /// Such as `H5Fopen > MPI_File_sync`.
    pub fn calls(&self) -> Option<String> {
        let calls: Vec<_> = [&self.hdf5_call, &self.mpi_call].into_iter().flatten().collect();
        (!calls.is_empty()).then(|| crate::text::join(calls, " > "))
    }

    /// Where the ranks are, in a few words.
    pub fn place(&self) -> String {
        match (&self.ended, self.calls()) {
            (Some(ended), Some(calls)) => format!("{ended} in {calls}"),
            (Some(ended), None) => ended.clone(),
            (None, Some(calls)) => calls,
            (None, None) if self.frames.is_empty() => "no backtrace".into(),
            (None, None) => "outside HDF5 and MPI".into(),
        }
    }
}

/// The ranks with each key, in the order of their lowest ranks.
pub fn by_key<K: Clone + Eq + Hash>(
    keyed: impl IntoIterator<Item = (u32, K)>,
) -> Vec<(K, Vec<u32>)> {
    let mut classes: Vec<(K, Vec<u32>)> = Vec::new();
    let mut index = HashMap::new();
    for (rank, key) in keyed {
        let at = *index.entry(key.clone()).or_insert_with(|| {
            classes.push((key, Vec::new()));
            classes.len() - 1
        });
        classes[at].1.push(rank);
    }
    classes
}

pub fn by_stack(evidence: &Evidence) -> Vec<Group> {
    let keyed = evidence.numbered().map(|(number, rank)| {
        let frames = rank.backtrace.as_ref().map_or(&[][..], Backtrace::steady_frames);
        (number, (rank.exit(), frames.iter().map(|frame| &frame.function).collect::<Vec<_>>()))
    });
    let group = |((exit, _), ranks): ((Option<crate::os::Exit>, _), Vec<u32>)| {
        let backtrace = evidence.ranks[ranks[0] as usize].backtrace.as_ref();
        // Where a rank died matters to the last frame; where it spins doesn't.
        let frames = backtrace.map(|b| if exit.is_some() { &b.frames } else { b.steady_frames() });
        Group {
            ranks,
            hdf5_call: backtrace.and_then(Backtrace::hdf5_call).map(String::from),
            mpi_call: backtrace.and_then(Backtrace::mpi_call).map(String::from),
            ended: exit.map(|exit| exit.to_string()),
            frames: frames.unwrap_or_default().to_vec(),
        }
    };
    by_key(keyed).into_iter().map(group).collect()
}

/// Each place once, with all the ranks that are there by whatever path.
pub fn places(groups: &[Group]) -> Vec<(String, Vec<u32>)> {
    let ranks =
        |group: &Group| group.ranks.iter().map(|&rank| (rank, group.place())).collect::<Vec<_>>();
    let mut placed: Vec<_> = groups.iter().flat_map(ranks).collect();
    placed.sort();
    by_key(placed)
}
