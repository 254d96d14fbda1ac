//! The table of HDF5's calls, against real headers.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::Command;

use regex::Regex;

use super::*;
use crate::protocol::wrapped_calls::with_hdf5_calls;

/// The functions on objects that touch no file: they work in memory, or on what the library keeps about itself.
const LOCAL: &str = r"(?x)^H5(
    A get_name | D (fill|gather|iterate|scatter|vlen_reclaim) | L (is_registered|register|unregister|unpack_elink_val)
  | F (get_(name|obj_count|obj_ids|intent|fileno|vfd_handle|eoa|mdc_\w+|metadata_read_retry_info|page_buffering_stats)
      |reset_\w+|[gs]et_dset_no_attrs_hint)
  | O (token_\w+|are_mdc_flushes_disabled) | R (copy|equal|get_(type|attr_name|file_name))
  | LT (dtype_to_text|text_to_dtype)
  | PT (is_valid|is_varlen|get_(dataset|type|index|num_packets)|(set|create)_index|free_vlen_buff)
)$";

/// A function's result and parameters, by the names of the table's types. A high-level call's result isn't read.
type Signature = (Option<&'static str>, Vec<&'static str>);

fn rows() -> BTreeMap<&'static str, Signature> {
    macro_rules! rows {
        (
            hdf5 { $($_kind:ident {$(
                $call:ident $(+ $later:ident)? ($($_a:ident: $type:ident),*) -> $result:ident => $_role:expr;
            )*})* }
            high_level { $($outer:ident($($_b:ident: $of:ident),*);)* }
        ) => {[
            $($((stringify!($call), stringify!($($later)?), Some(stringify!($result)), vec![$(stringify!($type)),*]),)*)*
            $((stringify!($outer), "", None, vec![$(stringify!($of)),*]),)*
        ]};
    }
    let both = with_hdf5_calls!(rows).into_iter().flat_map(|(call, later, result, types)| {
        let with_event_set = [&["Name", "Name", "Int"], &types[..], &["Id"]].concat();
        [(call, (result, types)), (later, (result, with_event_set))]
    });
    both.filter(|(name, _)| !name.is_empty()).collect()
}

/// The table's types for a declaration in C, such as `const char *name`.
fn types(declaration: &str) -> &'static [&'static str] {
    let name = declaration.trim_start_matches("const ").split(' ').next().unwrap();
    let is_callback =
        ["operator", "iterate", "_op_t", "_func_t"].iter().any(|it| name.contains(it));
    match name {
        _ if is_callback || declaration.contains(['*', '[']) => &["Ptr"],
        "void" => &[],
        "hid_t" => &["Id"],
        "size_t" | "ssize_t" | "hsize_t" | "hssize_t" | "haddr_t" | "uint64_t" => &["Size"],
        "H5O_token_t" => &["Size", "Size"],
        "float" | "double" => &["no word"],
        _ if name.starts_with("MPI_") => &["Handle"],
        _ => &["Int"],
    }
}

fn returns(declaration: &str) -> &'static str {
    match types(declaration) {
        ["Id"] => "Id",
        ["Int"] => "Status",
        _ if declaration.contains("ssize_t") => "Count",
        _ => "Size",
    }
}

/// Each public function of the HDF5 that this compiler finds, with its result and its parameters.
fn prototypes(compiler: &str, flags: &[String]) -> BTreeMap<String, (String, Vec<String>)> {
    let mut source = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
    source
        .write_all(b"#define __attribute__(x)\n#include <hdf5.h>\n#include <hdf5_hl.h>\n")
        .unwrap();
    let output = Command::new(compiler).args(["-E", "-P"]).args(flags).arg(source.path()).output();
    let text = String::from_utf8(output.unwrap().stdout).unwrap();
    let text = crate::util::text::join(text.split_whitespace(), " ");
    let shape =
        Regex::new(r"^(?:.*\})? ?([\w *]+?) ?\b(H5[A-Z]*[a-z]\w*) ?\(([^{]*)\) ?$").unwrap();
    let found =
        text.split(';').filter_map(|it| shape.captures(it)).filter(|it| !it[1].contains("typedef"));
    let parameters = |list: &str| list.split(',').map(|it| it.trim().into()).collect();
    found.map(|it| (it[2].into(), (it[1].trim().into(), parameters(&it[3])))).collect()
}

/// Debian's headers, and those in any directory that `H5REPRO_TEST_HDF5_INCLUDES` lists.
#[test]
fn each_call_on_an_object_has_a_row_with_the_types_of_its_header() {
    if !crate::util::testing::has("h5pcc.mpich") {
        return;
    }
    let others = std::env::var_os("H5REPRO_TEST_HDF5_INCLUDES");
    let others = others.iter().flat_map(std::env::split_paths).map(|directory| ("cc", directory));
    let on_objects = Regex::new(r"^H5([ADFGLOR]|DO|DS|IM|LD|LT|PT|TBA?)[a-z]|_async$").unwrap();
    let (rows, local) = (rows(), Regex::new(LOCAL).unwrap());
    for (compiler, directory) in others.chain([("mpicc.mpich", "/usr/include/hdf5/mpich".into())]) {
        let all = prototypes(compiler, &[format!("-I{}", directory.display())]);
        assert!(all.len() > 500, "{directory:?}");
        for (name, (result, parameters)) in all {
            let Some((ours, words)) = rows.get(&*name) else {
                assert!(!on_objects.is_match(&name) || local.is_match(&name), "{name} has no row");
                continue;
            };
            let theirs =
                parameters.iter().flat_map(|it| types(it).iter().map(move |word| (it, word)));
            let is_right = |((declared, theirs), ours): ((&String, &&str), &&str)| {
                ours == theirs || (*ours == "Name" && declared.starts_with("const char *"))
            };
            assert_eq!(theirs.clone().count(), words.len(), "{name}");
            assert!(theirs.zip(words).all(is_right), "{name}{parameters:?} against {words:?}");
            assert!(ours.is_none_or(|ours| ours == returns(&result)), "{name} returns {result}");
        }
    }
}

#[test]
fn a_function_that_the_programs_hdf5_lacks_is_not_offered() {
    let library = format!("/usr/lib/{}-linux-gnu/libhdf5_mpich.so", std::env::consts::ARCH);
    if !crate::util::testing::has("h5pcc.mpich") {
        return;
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, Wrappers::for_libraries(None, &[library.clone().into()]).hidden.apply())
        .unwrap();
    let [offered, exported] =
        [file.path(), library.as_ref()].map(|it| symbols::read(it).unwrap().functions);
    let added: Vec<_> = offered.difference(&exported).filter(|it| it.starts_with("H5")).collect();
    assert!(offered.contains("H5Dwrite") && added.is_empty(), "{added:?}");
}
