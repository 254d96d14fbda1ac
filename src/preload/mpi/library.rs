//! The MPI that the program has loaded. The recorder makes only local calls to it.

use std::ffi::{CStr, c_int};
use std::sync::OnceLock;

use crate::protocol::abi::{self, Abi, Handle};
use crate::protocol::shared_state::{ANY, Identity, Text};
use crate::role::mpi::Kind;
use crate::symbol_lookup;
use crate::sys::{self, Word, invoke, out};

/// Set after `MPI_Init`, if the ABI is known. Without it, calls are only timed and counted.
pub static LIBRARY: OnceLock<Library> = OnceLock::new();

/// An MPI whose ABI is known.
pub struct Library {
    pub abi: &'static Abi,
    pub world: Word,
    pub alone: Word,
    null_communicator: Word,
    pub null_request: Word,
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
    /// The world rank of the communicator's rank 0.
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
            Handle::AddressOf(symbol) => symbol_lookup::find_variable(symbol, caller),
        };
        Some(Self {
            abi,
            world: handle(abi.world)?,
            alone: handle(abi.alone)?,
            null_communicator: handle(abi.null_communicator)?,
            null_request: handle(abi.null_request)?,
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
    /// `communicator` is the null communicator, or a valid one that is no intercommunicator.
    pub unsafe fn membership(&self, communicator: Word) -> Option<Membership> {
        if communicator == self.null_communicator {
            return None;
        }
        let mut member = Membership { rank: 0, size: 0, leader: 0 };
        let (mut group, mut world): (Word, Word) = (0, 0);
        // SAFETY: valid handles, and places for the results.
        unsafe {
            invoke(self.comm_rank, [communicator, out(&mut member.rank)]);
            invoke(self.comm_size, [communicator, out(&mut member.size)]);
            invoke(self.comm_group, [communicator, out(&mut group)]);
            invoke(self.comm_group, [self.world, out(&mut world)]);
            invoke(
                self.group_translate_ranks,
                [group, 1, out(&mut 0), world, out(&mut member.leader)],
            );
            invoke(self.group_free, [out(&mut group)]);
            invoke(self.group_free, [out(&mut world)]);
        }
        Some(member)
    }

    pub fn allows_any_thread(&self) -> bool {
        let mut level = self.abi.thread_multiple;
        if let Some(query) = self.function(c"PMPI_Query_thread") {
            // SAFETY: a place for the result.
            unsafe { invoke(query, [out(&mut level)]) };
        }
        level == self.abi.thread_multiple
    }

    pub fn error_text<const N: usize>(&self, code: i32) -> Text<N> {
        if !self.abi.safe_error_codes.contains(&code) {
            return Text::head(format!("error code {code}").as_bytes());
        }
        let mut text = [0u8; 2048];
        // SAFETY: a code that MPI returned, more room than `MPI_MAX_ERROR_STRING`, and a length.
        unsafe {
            invoke(self.error_string, [code as Word, out(&mut text), out(&mut 0)]);
            Text::head(
                sys::bytes(out(&mut text)).split(|&byte| byte == b'\n').next().unwrap_or_default(),
            )
        }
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
