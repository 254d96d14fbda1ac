//! The modules use each other only as the manual says.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

/// Each folder, and what it must not use although that is listed below it.
const FORBIDDEN: [(&str, &[&str]); 7] = [
    ("diagnose", &["trace", "scenario", "inspect", "system", "protocol"]),
    ("capture", &["inspect", "system", "protocol"]),
    ("search", &["inspect", "trace"]),
    ("scenario", &["inspect"]),
    ("trace", &["inspect", "system"]),
    ("cli", &["protocol"]),
    ("util", &["protocol"]),
];

fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(path)
}

/// The code at or below a path, by file, without comments and tests.
fn code(path: &Path) -> BTreeMap<PathBuf, String> {
    static COMMENTS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^\s*//.*").unwrap());
    let is_test = |part: &str| ["tests", "tests.rs", "testing.rs", "fake.rs"].contains(&part);
    let files = walkdir::WalkDir::new(path).into_iter();
    let files = files.filter_entry(|entry| !is_test(entry.file_name().to_str().unwrap()));
    let files = files.map(|entry| entry.unwrap().into_path());
    let read = |file: PathBuf| {
        let text = std::fs::read_to_string(&file).unwrap();
        (file, COMMENTS.replace_all(text.split("\nmod tests {").next().unwrap(), "").into())
    };
    files.filter(|file| file.extension().is_some_and(|end| end == "rs")).map(read).collect()
}

/// The first names of all the paths in `code` that start with `lead`, a pattern.
fn named_after(lead: &str, code: &str) -> BTreeSet<String> {
    static FIRST: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?:^|[{,])\s*(\w+)").unwrap());
    let paths = Regex::new(&format!(r"(?:^|[^:\w]){lead}::(\w+|\{{[^;]*)")).unwrap();
    let lists = paths.captures_iter(code).map(|path| path.get(1).unwrap().as_str());
    lists.flat_map(|list| FIRST.captures_iter(list).map(|name| name[1].to_owned())).collect()
}

fn entries(folder: &Path) -> Vec<(String, PathBuf)> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.file_stem().unwrap().to_str().unwrap().into(), path)).collect()
}

#[test]
fn each_folder_uses_only_those_listed_below_it_and_none_that_is_forbidden() {
    let rows = Regex::new(r"(?m)^\| `(\w+)/` \|").unwrap();
    let page = include_str!("../../docs/architecture.md");
    let listed: Vec<_> = rows.captures_iter(page).map(|row| row[1].to_owned()).collect();
    let present = entries(&source("")).into_iter().map(|(name, _)| name);
    let present: BTreeSet<_> = present.filter(|name| name != "lib" && name != "main").collect();
    assert_eq!(present, listed.iter().cloned().collect());
    assert!(present.len() <= 18);

    // The preloaded library and the worker are crates of their own.
    let layers: Vec<_> = listed.iter().filter(|it| *it != "preload" && *it != "worker").collect();
    for (height, &folder) in layers.iter().enumerate() {
        let forbidden = FORBIDDEN.iter().filter(|(own, _)| own == folder).flat_map(|row| row.1);
        let above = layers[..height].iter().map(|name| name.as_str());
        let barred: Vec<_> = forbidden.copied().chain(above).collect();
        for (file, code) in code(&source(folder)) {
            let used = named_after("crate", &code);
            let wrong: Vec<_> = barred.iter().filter(|&&name| used.contains(name)).collect();
            assert!(wrong.is_empty(), "{} uses {wrong:?}", file.display());
        }
    }
}

#[test]
fn only_the_command_line_knows_clap_and_pure_folders_touch_nothing() {
    let effects = ["std::fs", "std::process", "std::env", "std::thread", "Instant::now"];
    for (folder, path) in entries(&source("")) {
        let is_pure = ["capture", "diagnose", "evidence", "search", "scenario"].contains(&&*folder);
        let mut barred = if is_pure { effects.to_vec() } else { Vec::new() };
        barred.extend((folder != "cli").then_some("clap"));
        barred.extend((folder == "protocol").then_some("crate::"));
        barred.extend((folder == "workflow").then_some("env::args"));
        for (file, code) in code(&path) {
            let wrong: Vec<_> = barred.iter().filter(|&word| code.contains(word)).collect();
            assert!(wrong.is_empty(), "{} uses {wrong:?}", file.display());
        }
    }
}

/// Which of a folder's modules each of them uses. A name that the root passes on counts as its home.
fn uses_within(folder: &str, root: &str, absolute: &str) -> BTreeMap<String, BTreeSet<String>> {
    let exports = Regex::new(r"pub use (\w+)::([^;]*);").unwrap();
    let root_code = code(&source(folder).join(root).with_extension("rs")).pop_first().unwrap().1;
    let modules: BTreeMap<_, _> = entries(&source(folder)).into_iter().collect();
    let home = |name: String| {
        let has_it = |names: &str| names.split(['{', '}', ',']).any(|it| it.trim() == name);
        let export = exports.captures_iter(&root_code).find(|export| has_it(&export[2]));
        let is_module = modules.contains_key(&name) || name == "protocol";
        export.map_or(if is_module { name.clone() } else { root.into() }, |export| export[1].into())
    };
    let used_by = |module: &str, path: &Path| -> BTreeSet<String> {
        if module == root {
            let own = exports.replace_all(&root_code, "");
            return modules
                .keys()
                .filter(|name| !named_after(name, &own).is_empty())
                .cloned()
                .collect();
        }
        let names = code(path).into_iter().flat_map(|(file, code)| {
            let is_direct = file == path || file == path.join("mod.rs");
            let relative = if is_direct { "super" } else { "super::super" };
            named_after(&format!("(?:{absolute}|{relative})"), &code)
        });
        names.map(home).filter(|used| used != module).collect()
    };
    modules.iter().map(|(module, path)| (module.clone(), used_by(module, path))).collect()
}

#[test]
fn no_modules_use_each_other_in_a_circle() {
    for (folder, root, absolute) in [
        ("cli", "mod", "crate::cli"),
        ("workflow", "mod", "crate::workflow"),
        ("report", "mod", "crate::report"),
        ("evidence", "mod", "crate::evidence"),
        ("preload", "lib", "crate"),
        ("preload/mpi", "mod", "crate::mpi"),
    ] {
        let mut left = uses_within(folder, root, absolute);
        assert!(left.values().any(|used| !used.is_empty()), "{folder}");
        // What uses nothing that is left is in no circle.
        while let Some(name) =
            left.keys().find(|&name| !left[name].iter().any(|it| left.contains_key(it)))
        {
            left.remove(&name.clone());
        }
        assert!(left.is_empty(), "in {folder}: {left:#?}");
    }
}
