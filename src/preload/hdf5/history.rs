//! Names an HDF5 call's object, and keeps each file's history of collective calls.

use crate::protocol::call_log::Event;
use crate::protocol::hash;
use crate::protocol::history::{CollectiveEntry, argument};
use crate::protocol::shared_state::doubt;
use crate::protocol::wrapped_calls::{self, Kind};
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
            self.extend_name(b"/");
            self.extend_name(part);
        }
    }

    /// Adds to the name, and to its hash, which also covers what the name has no room for.
    pub fn extend_name(&mut self, more: &[u8]) {
        self.name.append(more);
        let hash = &mut self.argument_hashes[argument::NAME];
        *hash = hash::extend(*hash, more);
    }
}

impl Recorder {
    /// Gives the file that the thread is opening this channel. An HDF5 file is known across ranks by the first MPI
    /// file that is opened for it.
    pub fn adopt_file(&mut self, thread: usize, id: u64, slot: u16) {
        let entry = &mut self.shared.threads[thread].hdf5.entry;
        if entry.file == 0 {
            (entry.file, entry.slot) = (id, slot);
            self.join_history(thread, false);
        }
    }

    /// Adds the thread's HDF5 call, if it is in one, to its file's history; once. `by_broadcast` says that a broadcast
    /// is the first sign of its being collective.
    pub fn join_history(&mut self, thread: usize, by_broadcast: bool) {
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
        let only_reads = matches!(
            wrapped_calls::kind(entry.call),
            Some(Kind::Plain | Kind::Iteration | Kind::Minor)
        );
        entry.is_metadata_read = (by_broadcast && only_reads).into();
        (entry.number, entry.independent) = (file.entries, std::mem::take(&mut file.independent));
        file.entries += 1;
        file.rolling = file.rolling.wrapping_add(entry.digest());
        file.joint_calls += u64::from(wrapped_calls::needs_all_ranks(entry.call));
        shared.history.push(entry);
        if wrapped_calls::kind(entry.call) == Some(Kind::Close) && entry.name.as_bytes().is_empty()
        {
            let channel = entry.file;
            self.log(&Event::Closing { channel });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reached_by(paths: &[&str]) -> (String, u32) {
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
            recorder.join_history(0, false);
            recorder.join_history(0, false);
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
    fn a_long_history_has_each_call_once() {
        let shared = after(0..5000).shared;
        let kept = shared.history.first.iter().copied().chain(shared.history.later.after(0));
        assert!(kept.map(|entry| entry.number).eq(0..5000));
    }
}
