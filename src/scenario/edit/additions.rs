//! Adds the steps that programs most often forget.

use super::{Editable, steps};
use crate::scenario::plan::{self, HandleUse, Hdf5Call, Kind, Object};
use crate::scenario::tree::{Entry, Node};

impl Editable {
    /// The scenario with its files read back at the end, if that can be done.
    pub fn with_verification(&self) -> Option<Self> {
        let verified = self.changed(|root| {
            for path in steps::all(root) {
                let is_opening =
                    |entry: &&mut Entry| ["create_file", "open_file"].contains(&&*entry.key);
                steps::node_at(root, &path)
                    .entries_mut()
                    .iter_mut()
                    .filter(is_opening)
                    .for_each(|it| _ = it.node.remove("verify"));
            }
        });
        verified.ok()
    }

    /// The scenario with a barrier between closing a file and opening one. `None` if none is
    /// missing.
    pub fn with_barriers(&self) -> Option<Self> {
        let (old, all) = (self.root.get("steps")?.items(), steps::all(&self.root));
        let (mut new, mut is_unsettled) = (Vec::new(), false);
        for (index, step) in old.iter().enumerate() {
            let within = all.iter().filter(|path| path[1] == index.to_string());
            let verbs: Vec<_> =
                within.filter_map(|path| steps::verb(self.root.at(path)?)).collect();
            let [opens, waits, closes] =
                ["open_file", "barrier", "close_file"].map(|verb| verbs.contains(&verb));
            new.extend((is_unsettled && opens).then(|| Node::plain("barrier")));
            new.push(step.clone());
            is_unsettled = closes || (is_unsettled && !opens && !waits);
        }
        let is_new = new.len() > old.len();
        is_new.then(|| self.changed(|root| *root.entry("steps") = Node::list(new)).ok())?
    }

    /// The scenario with what is still open closed before its file is. `None` unless that removes a
    /// warning.
    pub fn with_closes(&self) -> Option<Self> {
        let (mut open, mut insertions) = (Vec::<&Object>::new(), Vec::new());
        let close = |object: &Object| {
            Node::map([(&*format!("close_{}", object.kind), Node::plain(&object.name))])
        };
        for action in plan::actions(&self.scenario.plan.steps) {
            let Some(Hdf5Call { object, handle, .. }) = action.value.hdf5_call() else { continue };
            match (handle, object.kind == Kind::File) {
                (HandleUse::Closes, true) => {
                    let left = open.extract_if(.., |inner| inner.file() == object);
                    insertions.push((self.step_at(action.place())?, left.map(close).collect()));
                }
                (HandleUse::Closes, false) => open.retain(|&other| other != object),
                (HandleUse::Opens, false) => open.insert(0, object),
                (HandleUse::Opens, true) | (HandleUse::Needs | HandleUse::None, _) => {}
            }
        }
        let closed = self.changed(|root| {
            insertions.into_iter().rev().for_each(|(path, new)| steps::splice(root, &path, 0, new))
        });
        closed
            .ok()
            .filter(|closed| self.has_warnings_beyond(closed) && !closed.has_warnings_beyond(self))
    }
}
