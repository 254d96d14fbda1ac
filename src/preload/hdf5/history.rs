//! Names an HDF5 call's object, and keeps each file's history of collective calls.

use crate::hash::{hash, mix};
use crate::protocol::shared_state::{CollectiveEntry, FailedCall, Text, argument, doubt};
use crate::state::Recorder;

impl CollectiveEntry {
    /// Follows a path, so that an object has one name and hash however it was reached.
    pub fn descend(&mut self, path: &[u8]) {
        if path.starts_with(b"/") {
            self.name.clear();
            self.argument_hashes[argument::NAME] = 0;
        }
        for part in
            path.split(|&byte| byte == b'/').filter(|&part| !part.is_empty() && part != b".")
        {
            self.name.append(b"/");
            self.name.append(part);
            self.argument_hashes[argument::NAME] =
                hash(mix(self.argument_hashes[argument::NAME], 0), part);
        }
    }

    pub fn failure(&self, reason: Text<200>) -> FailedCall {
        FailedCall {
            sequence: self.sequence,
            caller: self.caller,
            call: self.call,
            object: self.name,
            reason,
        }
    }
}

impl Recorder {
    /// Gives the file that the thread is opening this channel. An HDF5 file is known across ranks by the first MPI
    /// file that is opened for it.
    pub fn adopt_file(&mut self, thread: usize, id: u64, slot: u16) {
        let entry = &mut self.shared.threads[thread].hdf5.entry;
        if entry.file == 0 {
            (entry.file, entry.slot) = (id, slot);
            self.join_history(thread);
        }
    }

    /// Adds the thread's HDF5 call, if it is in one, to its file's history; once.
    pub fn join_history(&mut self, thread: usize) {
        let shared = &mut *self.shared;
        let frame = &mut shared.threads[thread].hdf5;
        if frame.active == 0 || frame.in_history != 0 {
            return;
        } else if frame.is_lost != 0 {
            shared.counters.doubts |= doubt::GAPS_IN_HISTORY;
        }
        let entry = &mut frame.entry;
        let file = &mut shared.channels[usize::from(entry.slot)];
        if entry.file == 0 || file.id != entry.file {
            return;
        }
        frame.in_history = 1;
        (entry.number, entry.rolling) = (file.entries, file.rolling);
        entry.independent = std::mem::take(&mut file.independent);
        file.entries += 1;
        file.rolling =
            entry.argument_hashes.into_iter().fold(mix(file.rolling, entry.call.into()), mix);
        *if shared.first_entries.is_full() {
            shared.later_entries.push()
        } else {
            shared.first_entries.push()
        } = *entry;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reached_by(paths: &[&str]) -> (String, u64) {
        let mut entry = CollectiveEntry::EMPTY;
        paths.iter().for_each(|path| entry.descend(path.as_bytes()));
        (
            String::from_utf8_lossy(entry.name.as_bytes()).into(),
            entry.argument_hashes[argument::NAME],
        )
    }

    #[test]
    fn an_object_has_one_name_and_hash_by_any_path() {
        let whole = reached_by(&["/a/b"]);
        assert_eq!(whole.0, "/a/b");
        for paths in [&["a", "b"][..], &["./a//b/"], &["elsewhere", "/a", ".", "b"]] {
            assert_eq!(reached_by(paths), whole, "{paths:?}");
        }
        for other in ["/b/a", "/ab", "/a/b/c"] {
            assert_ne!(reached_by(&[other]).1, whole.1, "{other}");
        }
    }

    /// A recorder after collective calls on these objects of one file.
    fn after(objects: impl IntoIterator<Item = impl ToString>) -> Recorder {
        let mut recorder = Recorder::alone();
        recorder.shared.channels[0].id = 9;
        for object in objects {
            let frame = &mut recorder.shared.threads[0].hdf5;
            (frame.active, frame.in_history) = (1, 0);
            frame.entry = CollectiveEntry { file: 9, ..CollectiveEntry::EMPTY };
            frame.entry.descend(object.to_string().as_bytes());
            // As when one HDF5 call makes several collective MPI calls.
            recorder.join_history(0);
            recorder.join_history(0);
        }
        recorder
    }

    #[test]
    fn a_files_hash_tells_the_order_of_its_calls() {
        let hash = |objects: [&str; 2]| after(objects).shared.channels[0].rolling;
        assert_eq!(hash(["a", "b"]), hash(["a", "/b"]));
        assert_ne!(hash(["a", "b"]), hash(["b", "a"]));
    }

    #[test]
    fn a_long_history_keeps_its_first_and_its_latest_calls_once_each() {
        let shared = after(0..5000).shared;
        let kept = shared.first_entries.iter().chain(shared.later_entries.iter());
        assert!(kept.map(|entry| entry.number).eq((0..1024).chain(5000 - 3072..5000)));
    }
}
