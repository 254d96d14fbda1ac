mod hdf5_rows;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use memmap2::MmapMut;
use proptest::collection::vec;
use proptest::prelude::*;

use super::decode;
use super::decode_past::{self, Clock};
use super::reader::as_shared_state;
use super::symbols::{self, Wrappers};
use crate::protocol::abi::{self, Abi, Handle};
use crate::protocol::containers::Text;
use crate::protocol::shared_state::SharedState;
use crate::protocol::wrapped_calls::{with_calls, with_hdf5_calls};

fn assert_c_holds(mpi: &str, body: &str) {
    let headers = ["assert", "stddef", "hdf5", "mpi"].map(|name| format!("#include <{name}.h>\n"));
    let source = format!("{}int main(void) {{\n{body}\n}}\n", headers.concat());
    let flags = "-Werror=int-conversion -Werror=incompatible-pointer-types -Werror=implicit-function-declaration";
    crate::util::testing::run_c(mpi, &source, flags);
}

/// Statements in C that hold if the ABI is that of the `mpi.h` above them.
fn assertions(abi: &Abi) -> String {
    let handle = |handle| match handle {
        Handle::Value(value) => value.to_string(),
        Handle::AddressOf(symbol) => format!("(size_t)&{}", symbol.to_string_lossy()),
    };
    let facts = [
        ("(size_t)MPI_COMM_WORLD", handle(abi.world)),
        ("(size_t)MPI_COMM_SELF", handle(abi.alone)),
        ("(size_t)MPI_COMM_NULL", handle(abi.null_communicator)),
        ("(size_t)MPI_REQUEST_NULL", handle(abi.null_request)),
        ("(size_t)MPI_DATATYPE_NULL", handle(abi.null_datatype)),
        ("(size_t)MPI_ERRORS_ARE_FATAL", handle(abi.errors_are_fatal)),
        (&format!("((size_t)MPI_INT & {})", abi.datatype_bits.0), abi.datatype_bits.1.to_string()),
        ("sizeof(MPI_Op)", abi.handle_bytes.to_string()),
        ("sizeof(MPI_Comm)", abi.handle_bytes.to_string()),
        ("sizeof(MPI_Win)", abi.handle_bytes.to_string()),
        ("sizeof(MPI_Group)", abi.handle_bytes.to_string()),
        ("sizeof(MPI_Request)", abi.handle_bytes.to_string()),
        ("sizeof(MPI_File)", "sizeof(void *)".into()),
        ("MPI_ANY_SOURCE", abi.any_source.to_string()),
        ("MPI_PROC_NULL", abi.no_process.to_string()),
        ("MPI_ERR_IO", abi.io_error.to_string()),
        ("MPI_ERR_OTHER", abi.other_error.to_string()),
        ("MPI_ANY_TAG", abi.any_tag.to_string()),
        ("MPI_THREAD_MULTIPLE", abi.thread_multiple.to_string()),
        ("(size_t)MPI_IN_PLACE", format!("{}u", abi.in_place)),
        ("MPI_LOCK_EXCLUSIVE", abi.lock_exclusive.to_string()),
        ("(MPI_UNDEFINED < 0)", "1".into()),
        ("sizeof(MPI_Datatype)", abi.handle_bytes.to_string()),
        ("sizeof(MPI_Message)", abi.handle_bytes.to_string()),
        ("(size_t)MPI_STATUS_IGNORE", abi.status_ignore.to_string()),
        ("(size_t)MPI_STATUSES_IGNORE", abi.status_ignore.to_string()),
        ("sizeof(MPI_Status) / 4", abi.status_size.to_string()),
        ("offsetof(MPI_Status, MPI_SOURCE) / 4", abi.status_source.to_string()),
        ("offsetof(MPI_Status, MPI_TAG) / 4", abi.status_tag.to_string()),
        (&format!("(MPI_ERR_WIN <= {})", abi.safe_error_codes.end()), "1".into()),
        ("(MPI_ERR_COUNT == 2 && MPI_ERR_ROOT <= 8 && MPI_ERR_TRUNCATE > 8)", "1".into()),
    ];
    let operators =
        "MAX MIN SUM PROD LAND BAND LOR BOR MINLOC MAXLOC".split(' ').zip(abi.operators);
    let operators = operators.map(|(name, ours)| (format!("(size_t)MPI_{name}"), handle(ours)));
    let all = facts.map(|(c, ours)| (c.to_owned(), ours)).into_iter().chain(operators);
    all.map(|(c, ours)| format!("assert({c} == {ours});\n")).collect()
}

#[test]
fn each_abi_is_that_of_its_mpi_h() {
    const HDF5: &str =
        "assert(H5I_DATATYPE == 3 && H5I_DATASPACE == 4 && H5I_DATASET == 5 && H5D_CHUNKED == 2);
                        assert(H5R_DATASET_REGION == 1);";
    for (mpi, banner) in [("openmpi", "Open MPI v4.1.4"), ("mpich", "MPICH Version: 4.0.2")] {
        let abi = abi::of(banner, "libmpi.so").unwrap();
        assert_c_holds(mpi, &(assertions(abi) + HDF5));
        assert_eq!(abi.finalizes_world, mpi == "mpich");
    }
    // `ci/other-mpis` names the header of the standard ABI.
    if let Ok(header) = std::env::var("H5REPRO_TEST_MPI_ABI_HEADER") {
        let abi = abi::of("MPICH Version: 5.0", "/lib/libmpi_abi.so.0").unwrap();
        let includes = format!("#include <assert.h>\n#include <stddef.h>\n#include \"{header}\"");
        let source = format!("{includes}\nint main(void) {{\n{}}}\n", assertions(abi));
        crate::util::testing::run_c("mpich", &source, "-Wall");
    }
    assert!(abi::rejects_arguments(0x1234_5602) && !abi::rejects_arguments(abi::MPICH.other_error));
    assert!(abi::of("Another MPI 1.0", "libmpi.so").is_none());
}

/// Each row as a call in C. A parameter that roles read has its type, and any other is a 0.
#[test]
fn each_row_has_its_functions_parameters() {
    macro_rules! rows {
        (
            collective { $($collective:tt)* } mpi { $($mpi:tt)* } mpi3 $mpi3:tt mpi4 { $($mpi4:tt)* } $($rest:tt)*
        ) => {
            [(3, &rows!($($collective)* $($mpi)*)[..]), (4, &rows!($($mpi4)*))]
        };
        ($($call:ident $(+ $c:ident)? ($($name:ident),*) => $_role:expr;)*) => {
            [$((stringify!($call), stringify!($($c)?), &[$(stringify!($name)),*][..])),*]
        };
    }
    let argument = |name: &&str| {
        match *name {
            "comm" | "win" | "file" => *name,
            "request" => "&request",
            "status" => "&status",
            "root" | "count" | "dest" | "source" | "tag" | "rtag" | "sn" | "rn" => "1",
            "name" => "\"name\"",
            _ => "0",
        }
        .to_owned()
    };
    let mut body = "MPI_Comm comm; MPI_Win win; MPI_File file; MPI_Request request; MPI_Status status;\nif (0) {\n".to_owned();
    for (version, rows) in with_calls!(rows) {
        for (call, large, names) in rows {
            let arguments = crate::util::text::join(names.iter().map(argument), ", ");
            body += &format!("#if MPI_VERSION >= {version}\n{call}({arguments});\n#endif\n");
            if !large.is_empty() {
                body += &format!("#if MPI_VERSION >= 4\n{call}_c({arguments});\n#endif\n");
            }
        }
    }
    for mpi in ["openmpi", "mpich"] {
        assert_c_holds(mpi, &format!("{body}}}"));
    }
}

/// Debian's two libraries, and any that `H5REPRO_TEST_MPI_LIBRARIES` lists.
fn mpi_libraries() -> Vec<PathBuf> {
    let debian = [("openmpi", "libmpi.so.40"), ("mpich", "libmpich.so.12")].into_iter();
    let present = debian.filter(|(mpi, _)| crate::util::testing::has(&format!("mpicc.{mpi}")));
    let directory = PathBuf::from(format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH));
    let others = std::env::var_os("H5REPRO_TEST_MPI_LIBRARIES");
    let others = others.iter().flat_map(std::env::split_paths);
    present.map(|(_, name)| directory.join(name)).chain(others).collect()
}

#[test]
fn each_function_of_a_real_mpi_is_wrapped_or_known_to_be_local() {
    for library in mpi_libraries() {
        let exported = symbols::read(&library).unwrap().functions;
        let wrappers = Wrappers::for_libraries(Some(&library), &[]);
        let missed: BTreeSet<_> = exported.iter().filter(|name| wrappers.misses(name)).collect();
        assert!(exported.len() > 700 && missed.is_empty(), "{library:?}: {missed:?}");

        // A program that looks for a function finds it only if the library has it.
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, wrappers.hidden.apply()).unwrap();
        let offered = symbols::read(file.path()).unwrap().functions;
        let is_standard =
            |name: &&String| name.contains("MPI") && !name.ends_with("MPI_Errhandler_create");
        let added: BTreeSet<_> = offered.difference(&exported).filter(is_standard).collect();
        assert!(offered.contains("MPI_Send") && added.is_empty(), "{library:?}: {added:?}");
    }
}

#[test]
fn a_function_that_a_rank_can_reach_unwrapped_is_a_gap() {
    let [_, mpich, ..] = &mpi_libraries()[..] else { return };
    let (library, bindings) =
        (crate::util::os::lossy(mpich), mpich.with_file_name("libmpichfort.so.12"));
    let gap = |expected, file: &Path| {
        Wrappers::for_libraries(expected, &[]).gap(&library, file.to_str().into_iter())
    };
    assert_eq!(gap(Some(mpich), &bindings), None);
    assert_eq!(gap(None, "/bin/sh".as_ref()), None);
    assert!(gap(None, &bindings).is_some_and(|function| function.ends_with("_c")));
}

#[test]
fn text_that_is_too_long_keeps_its_end() {
    let mut text = Text::<12>::EMPTY;
    text.append(b"/group");
    assert_eq!(text.as_bytes(), b"/group");
    text.append(b"/dataset");
    assert_eq!(text.as_bytes(), b"...p/dataset");
    text.append(b"/a-very-long-name");
    assert_eq!(text.as_bytes(), b"...long-name");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, ..crate::util::testing::seeded() })]

    /// A rank with a wild pointer can write anything in its shared state.
    #[test]
    fn any_bits_in_the_shared_state_make_a_record_of_bounded_size(noise in vec(prop_oneof![Just(0), Just(255), any::<u8>()], 1..300)) {
        let mut memory = MmapMut::map_anon(size_of::<SharedState>()).unwrap();
        memory.chunks_mut(noise.len()).for_each(|chunk| chunk.copy_from_slice(&noise[..chunk.len()]));
        let shared = as_shared_state(&memory);
        prop_assert!(decode::present(shared).threads.len() <= shared.threads.len());
        let past = decode_past::past(shared, Clock { now: 7, seconds_per_tick: 1e-9 }, true);
        prop_assert!(past.entries.len() <= 4096 && past.seconds.is_finite());
    }
}
