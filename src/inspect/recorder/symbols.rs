//! Which functions the recorder wraps in a job, by the symbols of the job's MPI and HDF5.
//!
//! Programs test for newer functions by their presence, as mpi4py does. So the recorder must not
//! offer one that the library lacks.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

use object::elf::Sym64;
use object::{Endianness, Object, ObjectSection, ObjectSymbol, ReadCache, SymbolKind};
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::LIBRARY;
use crate::protocol::wrapped_calls::OPTIONAL;
use crate::util::os::lock;

/// The functions that are known not to communicate, without their prefix.
const LOCAL: &str = r"(?x-u)^(
    (T|Type|Group|Info|Status|Errhandler|Error|Attr|Keyval|Aint|Abi|Get|Query|GPU_query)_\w+
  | (Add|Remove|Delete)_error_\w+ | \w+_(c2f|f2c|toint|fromint) | (Pack|Unpack)(_external)?(_size)?
  | (Comm|Win|File|Session)_(get|set|call)_errhandler | (Comm|Win)_(get|set|delete)_attr
  | (Comm|Win)_(create|free)_keyval | (Comm|Win)_(get|set)_name | (Comm|Session)_attach_buffer
  | Comm_(compare|group|rank|size|remote_\w+|test_\w+|get_(info|parent|failed|stream))
  | Comm_(ack_failed|failure_\w+|is_revoked) | Session_(get_\w+|set_info)
  | Win_(attach|detach|sync|shared_query|get_(group|info)) | File_(seek|get_\w+)
  | (Cart|Graph)_(coords|get|map|rank|shift) | (Cartdim|Graphdims)_get | Dims_create | Topo_test
  | (Graph|Dist_graph)_neighbors(_count)? | (Open|Close)_port | (Lookup|Publish|Unpublish)_name
  | Address | Alloc_mem | Free_mem | Buffer_attach | Initialized | Finalized | Is_thread_main
  | Op_(commutative|free) | Reduce_local | Test_cancelled | Pcontrol | Wtick | Wtime
  | Grequest_(complete|class_create) | Async_get_state | Stream_(create|free) | Stop_progress_thread
)(_c)?$";

/// What a job's recorder wraps.
pub struct Wrappers {
    offered: HashSet<&'static str>,
    pub hidden: Hidden,
    /// The symbols of the files that ranks have loaded.
    files: Mutex<HashMap<String, Symbols>>,
}

/// The wrappers that aren't offered, by their numbers among the recorder's dynamic symbols.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Hidden(Vec<usize>);

impl Wrappers {
    /// The wrappers for an MPI library. One that isn't known gets MPI 3.1 and the extensions, which no program uses
    /// unasked. `hdf5` has the parts of HDF5 that the program links; with none, it may load any.
    pub fn for_libraries(mpi: Option<&Path>, hdf5: &[PathBuf]) -> Self {
        let exported = mpi.and_then(read).map(|symbols| symbols.functions);
        let in_hdf5: HashSet<_> =
            hdf5.iter().flat_map(|file| read(file)).flat_map(|it| it.functions).collect();
        let (mut offered, mut hidden) = (HashSet::new(), Vec::new());
        for symbol in recorder().dynamic_symbols().filter(ObjectSymbol::is_definition) {
            let name = symbol.name().expect("the recorder's names are text");
            let is_there = match name.starts_with("H5") {
                true => in_hdf5.is_empty() || in_hdf5.contains(name),
                false => {
                    !is_optional(name)
                        || exported.as_ref().map_or(name.contains("MPIX_"), |it| it.contains(name))
                }
            };
            match is_there {
                true => _ = offered.insert(name),
                false => hidden.push(symbol.index().0),
            }
        }
        Self { offered, hidden: Hidden(hidden), files: Mutex::default() }
    }

    /// The wrappers in a recorder's file. If that can't be read, they are taken to be the fewest.
    pub fn of_file(file: &Path) -> Self {
        let Some(Symbols { functions, .. }) = read(file) else {
            return Self::for_libraries(None, &[]);
        };
        let names =
            recorder().dynamic_symbols().flat_map(|symbol| symbol.name()).collect::<Vec<_>>();
        let offered = names.into_iter().filter(|&name| functions.contains(name)).collect();
        Self { offered, hidden: Hidden::default(), files: Mutex::default() }
    }

    /// Whether this symbol is a function of MPI's that may communicate, and isn't wrapped.
    pub(super) fn misses(&self, symbol: &str) -> bool {
        static IS_LOCAL: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(LOCAL).expect("it is valid"));
        let name = symbol.strip_prefix('P').unwrap_or(symbol);
        let name = name.strip_prefix("MPI_").or(name.strip_prefix("MPIX_"));
        // Names in capitals are Fortran's, and predefined callbacks.
        let name = name.filter(|name| name.contains(char::is_lowercase));
        !self.offered.contains(symbol) && name.is_some_and(|name| !IS_LOCAL.is_match(name))
    }

    /// A function of `library` through which one of a rank's `files` could communicate unrecorded.
    /// That takes an MPI that is newer than the recorder, or isn't the one that was expected.
    pub fn gap<'a>(
        &self,
        library: &'a str,
        files: impl Iterator<Item = &'a str>,
    ) -> Option<String> {
        let mut known = lock(&self.files);
        let mut missed = HashSet::new();
        for file in files.chain([library]) {
            let symbols = known.entry(file.into()).or_insert_with(|| {
                let mut symbols = read(file.as_ref()).unwrap_or_default();
                symbols.imports.retain(|name| self.misses(name));
                symbols
            });
            missed.extend(symbols.imports.iter().cloned());
        }
        missed.intersection(&known[library].functions).min().cloned()
    }
}

impl Hidden {
    /// The recorder's file, in which the loader won't find these.
    pub(super) fn apply(&self) -> Vec<u8> {
        let table = recorder().section_by_name(".dynsym").and_then(|table| table.file_range());
        let (start, _) = table.expect("the recorder has symbols");
        let mut file = LIBRARY.to_vec();
        for number in &self.0 {
            let symbol = start as usize + number * size_of::<Sym64<Endianness>>();
            // That makes it local.
            file[symbol + std::mem::offset_of!(Sym64<Endianness>, st_info)] = 0;
        }
        file
    }
}

/// The dynamic symbols of a file that may be MPI's or HDF5's.
#[derive(Default)]
pub(super) struct Symbols {
    pub functions: HashSet<String>,
    imports: HashSet<String>,
}

pub(super) fn read(file: &Path) -> Option<Symbols> {
    let content = ReadCache::new(File::open(file).ok()?);
    let mut symbols = Symbols::default();
    for symbol in object::File::parse(&content).ok()?.dynamic_symbols() {
        let set = match symbol.kind() {
            _ if symbol.is_undefined() => &mut symbols.imports,
            SymbolKind::Text if !symbol.is_local() => &mut symbols.functions,
            _ => continue,
        };
        let is_wanted =
            |name: &&str| ["MPI", "PMPI", "H5"].iter().any(|start| name.starts_with(start));
        set.extend(symbol.name().ok().filter(is_wanted).map(String::from));
    }
    Some(symbols)
}

fn recorder() -> object::File<'static> {
    object::File::parse(LIBRARY).expect("the recorder is a shared library")
}

/// Whether an MPI may lack this function.
fn is_optional(symbol: &str) -> bool {
    let name = symbol.strip_prefix('P').unwrap_or(symbol);
    name.ends_with("_c") || OPTIONAL.contains(&name)
}
