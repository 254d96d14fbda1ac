//! The scenarios that are built into the program.

use include_dir::{Dir, include_dir};

use super::Source;

static CATALOGUE: Dir = include_dir!("$CARGO_MANIFEST_DIR/scenarios");

/// Every scenario, by name.
pub fn all() -> Vec<Source> {
    let source = |file: &include_dir::File| {
        let name = file.path().to_str().filter(|name| name.ends_with(".yaml"))?;
        Some(Source { name: name.into(), text: file.contents_utf8()?.into() })
    };
    let mut all: Vec<_> = CATALOGUE.files().filter_map(source).collect();
    all.sort_by(|a, b| a.stem().cmp(b.stem()));
    all
}

/// The scenario called `name`, with or without `.yaml`.
pub fn find(name: &str) -> Option<Source> {
    all().into_iter().find(|source| source.name == name || source.stem() == name)
}
