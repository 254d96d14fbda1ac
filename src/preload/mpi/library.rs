//! The MPI that the program has loaded. The recorder makes only local calls to it.

use std::ffi::{CStr, c_int};
use std::sync::OnceLock;

use crate::protocol::abi::{self, Abi, Handle};
use crate::protocol::containers::Text;
use crate::protocol::shared_state::{ANY, Identity};
use crate::role::mpi::Kind;
use crate::symbol_lookup;
use crate::sys::{self, Word, invoke, out};

/// Set after `MPI_Init`, if the ABI is known. Without it, calls are only timed and counted.
pub static LIBRARY: OnceLock<Library> = OnceLock::new();

/// What MPICH puts between an error's class and its details, which it has only for the rank's own errors.
pub const ERROR_STACK: &str = ", error stack:";

/// An MPI whose ABI is known.
pub struct Library {
    pub abi: &'static Abi,
    pub world: Word,
    pub alone: Word,
    pub null_communicator: Word,
    null_datatype: Word,
    pub errors_are_fatal: Word,
    pub null_request: Word,
    operators: Vec<Word>,
    caller: Word,
    comm_rank: Word,
    comm_size: Word,
    comm_group: Word,
    group_translate_ranks: Word,
    group_free: Word,
    error_string: Word,
    pub type_size: Option<Word>,
}

/// A rank's place in a communicator.
#[derive(Clone, Copy)]
pub struct Membership {
    pub rank: i32,
    pub size: i32,
    /// The communicator's rank 0, as a rank in the one that it was made from.
    pub leader: i32,
}

/// The banner and the file of the MPI that the code at `caller` uses.
pub fn introduce(caller: Word) -> Option<(String, String)> {
    /// The largest `MPI_MAX_LIBRARY_VERSION_STRING`.
    const BANNER_BYTES: usize = 8192;
    let function = symbol_lookup::find(c"PMPI_Get_library_version", caller)?;
    let mut banner = vec![0u8; BANNER_BYTES + 1];
    // SAFETY: room for any banner, and its length. This call is allowed before `MPI_Init`.
    let banner = unsafe {
        invoke(function, [banner.as_mut_ptr() as Word, out(&mut 0)]);
        String::from_utf8_lossy(sys::bytes(banner.as_ptr() as Word)).into()
    };
    Some((banner, symbol_lookup::object_at(function)?.file.to_string_lossy().into()))
}

pub fn describe(identity: &mut Identity, banner: &str, file: &str) {
    identity.mpi_banner = Text::head(banner.as_bytes());
    identity.mpi_library = Text::head(file.as_bytes());
}

impl Library {
    pub fn find(banner: &str, file: &str, caller: Word) -> Option<Self> {
        let abi = abi::of(banner, file)?;
        let function = |name| symbol_lookup::find(name, caller);
        let handle = |handle| match handle {
            Handle::Value(value) => Some(value as Word),
            Handle::AddressOf(symbol) => symbol_lookup::find_global(symbol, caller),
        };
        Some(Self {
            abi,
            world: handle(abi.world)?,
            alone: handle(abi.alone)?,
            null_communicator: handle(abi.null_communicator)?,
            null_request: handle(abi.null_request)?,
            null_datatype: handle(abi.null_datatype)?,
            errors_are_fatal: handle(abi.errors_are_fatal)?,
            operators: abi.operators.iter().copied().filter_map(handle).collect(),
            caller,
            comm_rank: function(c"PMPI_Comm_rank")?,
            comm_size: function(c"PMPI_Comm_size")?,
            comm_group: function(c"PMPI_Comm_group")?,
            group_translate_ranks: function(c"PMPI_Group_translate_ranks")?,
            group_free: function(c"PMPI_Group_free")?,
            error_string: function(c"PMPI_Error_string")?,
            type_size: function(c"PMPI_Type_size_x"),
        })
    }

    pub fn function(&self, name: &CStr) -> Option<Word> {
        symbol_lookup::find(name, self.caller)
    }

    /// An argument without the undefined bits above a narrow handle.
    pub fn handle(&self, kind: Kind, argument: Word) -> Word {
        if kind == Kind::File || self.abi.handle_bytes == 8 {
            argument
        } else {
            argument as u32 as Word
        }
    }

    /// # Safety
    ///
    /// `array` is null, or points to more than `index` handles of this kind. Requests are as wide
    /// as communicators.
    pub unsafe fn read(&self, kind: Kind, array: Word, index: usize) -> Word {
        // SAFETY: by the contract.
        unsafe {
            match (array, kind == Kind::File || self.abi.handle_bytes == 8) {
                (0, _) => 0,
                (_, true) => *(array as *const Word).add(index),
                (_, false) => *(array as *const u32).add(index) as Word,
            }
        }
    }

    /// One more than an operator's place in [`abi::OPERATORS`]; for any other, [`u8::MAX`].
    pub fn operator(&self, operator: Word) -> u8 {
        let handle = self.handle(Kind::Communicator, operator);
        self.operators.iter().position(|&known| known == handle).map_or(u8::MAX, |at| at as u8 + 1)
    }

    /// The sizes of a Cartesian communicator's dimensions, each with whether it is periodic.
    ///
    /// # Safety
    ///
    /// The communicator is valid.
    pub unsafe fn grid(&self, communicator: Word) -> Option<Vec<(u32, bool)>> {
        let [test, count, get] = [c"PMPI_Topo_test", c"PMPI_Cartdim_get", c"PMPI_Cart_get"]
            .map(|name| self.function(name));
        let (mut topology, mut dimensions): (c_int, c_int) = (0, 0);
        // SAFETY: by the contract, and each array has room for all dimensions.
        unsafe {
            invoke(test?, [communicator, out(&mut topology)]);
            (topology == self.abi.cartesian).then_some(())?;
            invoke(count?, [communicator, out(&mut dimensions)]);
            let mut arrays = [(); 3].map(|()| vec![0u32; dimensions as usize]);
            let [sizes, periods, place] = arrays.each_mut().map(|array| array.as_mut_ptr() as Word);
            invoke(get?, [communicator, dimensions as Word, sizes, periods, place]);
            Some(
                arrays[0]
                    .iter()
                    .zip(&arrays[1])
                    .map(|(&size, &period)| (size, period != 0))
                    .collect(),
            )
        }
    }

    /// A peer and a tag in the shared state's terms; `None` for `MPI_PROC_NULL`.
    pub fn envelope(&self, peer: i32, tag: i32) -> Option<(i32, i32)> {
        let wild = |value, wildcard| if value == wildcard { ANY } else { value };
        (peer != self.abi.no_process)
            .then(|| (wild(peer, self.abi.any_source), wild(tag, self.abi.any_tag)))
    }

    /// The source and the tag in a status, unless the program ignores it.
    ///
    /// # Safety
    ///
    /// `statuses` is what a call has just filled in, with more than `index` entries.
    pub unsafe fn status(&self, statuses: Word, index: usize) -> Option<(i32, i32)> {
        // SAFETY: by the contract.
        let field =
            |at| unsafe { *(statuses as *const i32).add(index * self.abi.status_size + at) };
        (statuses != self.abi.status_ignore && statuses != 0)
            .then(|| (field(self.abi.status_source), field(self.abi.status_tag)))
    }

    /// # Safety
    ///
    /// `communicator` is the null communicator, or a valid one that is no intercommunicator. So is `parent`, which has
    /// all its members.
    pub unsafe fn membership(&self, communicator: Word, parent: Word) -> Option<Membership> {
        // SAFETY: by the contract.
        unsafe { self.with_group(parent, |all| self.members(communicator, all, 1)) }
            .map(|(member, _)| member)
    }

    /// This rank's place in a communicator, and at most so many of its members, as ranks in a group.
    ///
    /// # Safety
    ///
    /// As for [`Self::membership`], with a valid group for the parent.
    pub unsafe fn members(
        &self,
        communicator: Word,
        all: Word,
        most: i32,
    ) -> Option<(Membership, Vec<i32>)> {
        if communicator == self.null_communicator {
            return None;
        }
        let (mut rank, mut size) = (0, 0);
        // SAFETY: valid handles, and places for the results.
        unsafe {
            invoke(self.comm_rank, [communicator, out(&mut rank)]);
            invoke(self.comm_size, [communicator, out(&mut size)]);
            let own: Vec<i32> = (0..most.min(size)).collect();
            let mut theirs = own.clone();
            self.with_group(communicator, |group| {
                let [own, theirs] = [own.as_ptr(), theirs.as_mut_ptr()].map(|ranks| ranks as Word);
                invoke(
                    self.group_translate_ranks,
                    [group, most.min(size) as Word, own, all, theirs],
                )
            });
            Some((Membership { rank, size, leader: *theirs.first()? }, theirs))
        }
    }

    /// # Safety
    ///
    /// `communicator` is valid.
    pub unsafe fn with_group<T>(&self, communicator: Word, work: impl FnOnce(Word) -> T) -> T {
        let mut group: Word = 0;
        // SAFETY: a valid handle, and a place for the result.
        unsafe { invoke(self.comm_group, [communicator, out(&mut group)]) };
        self.using(group, work)
    }

    /// Does `work` with the group of all the job's ranks; `None` if the session won't tell that.
    ///
    /// # Safety
    ///
    /// `session` is valid.
    pub unsafe fn with_world_of<T>(
        &self,
        session: Word,
        work: impl FnOnce(Word) -> T,
    ) -> Option<T> {
        let (get, mut group): (_, Word) = (self.function(c"PMPI_Group_from_session_pset")?, 0);
        // SAFETY: a valid handle, a set that every MPI has, and a place for the result.
        let code =
            unsafe { invoke(get, [session, c"mpi://WORLD".as_ptr() as Word, out(&mut group)]) };
        (code == 0).then(|| self.using(group, work))
    }

    fn using<T>(&self, mut group: Word, work: impl FnOnce(Word) -> T) -> T {
        let result = work(group);
        // SAFETY: a group that MPI has just given out.
        unsafe { invoke(self.group_free, [out(&mut group)]) };
        result
    }

    /// One more than the bytes in so many items; 0 if that is much, or if the datatype is none that MPI would accept.
    pub fn size(&self, count: i32, datatype: Word) -> u32 {
        const MOST: u64 = 16 << 20;
        let (datatype, (mask, bits)) =
            (self.handle(Kind::Communicator, datatype), self.abi.datatype_bits);
        let is_valid = datatype != 0 && datatype != self.null_datatype && datatype & mask == bits;
        let mut each = 0u64;
        match self.type_size {
            _ if count == 0 => return 1,
            // SAFETY: the call is about to read the same datatype.
            Some(ask) if is_valid && count > 0 => unsafe {
                invoke(ask, [datatype, out(&mut each)])
            },
            _ => return 0,
        };
        each.checked_mul(count as u64)
            .filter(|&bytes| bytes <= MOST)
            .map_or(0, |bytes| bytes as u32 + 1)
    }

    pub fn allows_any_thread(&self) -> bool {
        let mut level = self.abi.thread_multiple;
        if let Some(query) = self.function(c"PMPI_Query_thread") {
            // SAFETY: a place for the result.
            unsafe { invoke(query, [out(&mut level)]) };
        }
        level == self.abi.thread_multiple
    }

    /// MPI's words for an error. MPICH's have a line for its class, and then one for each function that it has passed.
    pub fn error_lines(&self, code: i32) -> String {
        if !self.abi.safe_error_codes.contains(&code) {
            return format!("error code {code}");
        }
        let mut text = [0u8; 2048];
        // SAFETY: a code that MPI returned, more room than `MPI_MAX_ERROR_STRING`, and a length.
        unsafe {
            invoke(self.error_string, [code as Word, out(&mut text), out(&mut 0)]);
            String::from_utf8_lossy(sys::bytes(out(&mut text))).into()
        }
    }

    /// The same in one line: the class, and what the innermost function says.
    pub fn error_text<const N: usize>(&self, code: i32) -> Text<N> {
        let text = self.error_lines(code);
        let (class, stack) = text.split_once(ERROR_STACK).unwrap_or((&text, ""));
        let detail = stack.lines().last().and_then(|line| Some(line.split_once(": ")?.1.trim()));
        let parts: Vec<_> = class.lines().take(1).chain(detail).collect();
        Text::head(parts.join(": ").as_bytes())
    }

    /// Has MPI call `delete` when the rank has finished.
    ///
    /// `MPI_Finalize` first deletes the attributes of `MPI_COMM_SELF`, newest first, and HDF5 closes
    /// its files then. MPICH goes on to those of `MPI_COMM_WORLD`. So a rank has finished only when
    /// this, the oldest attribute of the last of these, is deleted.
    pub fn watch_for_the_end(&self, delete: extern "C" fn() -> c_int) -> Option<()> {
        unsafe extern "C" fn copy(
            _: Word,
            _: Word,
            _: Word,
            _: Word,
            _: Word,
            wanted: *mut c_int,
        ) -> c_int {
            // SAFETY: MPI passes a place for the answer.
            unsafe { *wanted = 0 };
            0
        }
        let create = self.function(c"PMPI_Comm_create_keyval")?;
        let set = self.function(c"PMPI_Comm_set_attr")?;
        let mut key: c_int = 0;
        // SAFETY: callbacks that suit their types, and a place for the key.
        unsafe {
            invoke(
                create,
                [copy as *const () as Word, delete as *const () as Word, out(&mut key), 0],
            );
            let last = if self.abi.finalizes_world { self.world } else { self.alone };
            invoke(set, [last, key as Word, 0]);
        }
        Some(())
    }
}
