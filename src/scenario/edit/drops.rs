//! The cuts that drop steps: by the objects that they act on, or by where they stand.

use std::collections::HashMap;

use indexmap::IndexMap;
use itertools::Itertools;

use super::cuts::{Cut, How};
use super::{Editable, print, steps};
use crate::scenario::plan::{self, Kind, Object};
use crate::scenario::tree::Node;

/// The longest list from which every run of steps may be dropped; from a longer one, only some runs.
const SHORT_LIST: usize = 12;
/// The longest list from which every end may be dropped.
const MEDIUM_LIST: usize = 40;

impl Editable {
    /// Drops all that is done to some objects, wherever it stands: to a half of the files, to a kind of object, to ever
    /// smaller shares of them, and to each one.
    pub(super) fn objects(&self) -> Vec<Cut> {
        let actions = plan::actions(&self.scenario.plan.steps);
        let paths: HashMap<_, _> = steps::all(&self.root)
            .into_iter()
            .filter_map(|path| Some((self.root.at(&path)?.place, path)))
            .collect();
        let mut users = IndexMap::<_, (&Object, Vec<usize>)>::new();
        for (at, action) in actions.iter().enumerate() {
            for object in action.value.hdf5_call().iter().flat_map(|call| call.objects()) {
                users
                    .entry((object.kind, object.label().to_string()))
                    .or_insert((object, Vec::new()))
                    .1
                    .push(at);
            }
        }
        let without = |words: String, dropped: &[&(&Object, Vec<usize>)]| {
            let steps = dropped.iter().flat_map(|(_, steps)| steps).sorted().rev().dedup();
            let splices = steps
                .filter_map(|&at| Some((paths.get(&actions[at].place())?.clone(), 1, Vec::new())))
                .collect_vec();
            (!splices.is_empty()).then(|| Cut::new(words, How::Splice(splices)))
        };
        let of = |kind| users.values().filter(|(object, _)| object.kind == kind).collect_vec();
        let shares = |kind| {
            let all = of(kind);
            let sizes = std::iter::successors(Some(all.len() / 2), |size| Some(size / 2))
                .take_while(|&size| size > 1);
            let cut = |share: &[&(&Object, _)]| {
                let cut = without(
                    format!("drop {} {kind}s from {}", share.len(), share[0].0.label()),
                    share,
                )?;
                Some(Cut { has_smaller_variant: true, ..cut })
            };
            sizes.flat_map(|size| all.chunks(size)).filter_map(cut).collect_vec()
        };
        let kinds = [Kind::Dataset, Kind::Attribute, Kind::Group];
        let every =
            kinds.into_iter().filter_map(|kind| without(format!("drop every {kind}"), &of(kind)));
        let each = users.values().filter_map(|one| without(format!("drop {}", one.0), &[one]));
        shares(Kind::File)
            .into_iter()
            .chain(every)
            .chain(kinds.into_iter().flat_map(shares))
            .chain(each)
            .collect()
    }

    /// Drops neighbouring steps, or entries of the short form's datasets, or faults.
    pub(super) fn runs(&self) -> Vec<Cut> {
        let all = steps::all(&self.root);
        let lists = all.iter().map(|path| steps::split(path).0.to_vec()).unique();
        let mut cuts = Vec::new();
        for list in ["datasets", "faults"].map(|key| vec![key.into()]).into_iter().chain(lists) {
            let items = self.root.at(&list).map_or(&[][..], Node::items);
            for (first, count) in runs(items.len()) {
                let what = match (&*list[0], count) {
                    ("steps", 1) => format!("`{}`", print::brief(&items[first])),
                    ("steps", _) => format!("{count} steps from `{}`", print::brief(&items[first])),
                    (key, _) => format!("{count} of {key}"),
                };
                let path = [&list[..], &[first.to_string()]].concat();
                cuts.push(Cut::new(
                    format!("drop {what}"),
                    How::Splice(vec![(path, count, vec![])]),
                ));
            }
        }
        cuts
    }
}

/// The first item and the length of each run to drop from a list, the longest first.
fn runs(items: usize) -> impl Iterator<Item = (usize, usize)> {
    (1..=items).rev().flat_map(move |count| {
        let firsts = match count {
            _ if items <= SHORT_LIST || count <= 4 => (0..=items - count).collect(),
            _ if count.is_power_of_two() => {
                (0..items - count).step_by(count / 2).chain([items - count]).collect()
            }
            _ if items <= MEDIUM_LIST || count == items => vec![items - count],
            _ => Vec::new(),
        };
        firsts.into_iter().rev().map(move |first| (first, count))
    })
}
