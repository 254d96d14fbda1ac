//! Explanations of real jobs, from the evidence that `ci/store-evidence` has stored.

use std::fmt::Write;
use std::fs::{self, File};
use std::path::Path;

use itertools::Itertools;

use super::*;

fn read(path: &Path) -> Evidence {
    let json = std::io::BufReader::new(flate2::read::GzDecoder::new(File::open(path).unwrap()));
    serde_json::from_reader(json).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

#[test]
fn each_mistake_has_its_cause_its_signature_and_its_clues() {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/evidence")).unwrap();
    let mut all = String::new();
    for path in files.map(|file| file.unwrap().path()).sorted() {
        let Assessment { diagnosis, clues, .. } = Assessment::of(&read(&path));
        let Diagnosis { signature, summary, cause, .. } = diagnosis.unwrap();
        let (name, cause) =
            (path.file_name().unwrap().display(), cause.unwrap_or("unknown".into()));
        writeln!(all, "{name}\n  {signature}\n  {summary}\n  cause: {cause}\n  clues: {clues:?}")
            .unwrap();
    }
    insta::assert_snapshot!(all);
}
