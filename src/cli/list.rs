//! `h5repro list`

use serde::Serialize;
use serde_json::json;

use super::print::print;
use crate::evidence::outcome::Outcome;
use crate::report;
use crate::scenario::{Overrides, Scenario, catalogue};
use crate::util::{Error, ExitStatus};
use crate::workflow::subject;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  h5repro list
  h5repro list h5py-965 > mine.yaml")]
pub struct Args {
    /// Print this scenario's YAML, to start your own from
    #[arg(conflicts_with = "json")]
    name: Option<String>,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Entry {
    name: String,
    description: String,
    source: Option<String>,
    tags: Vec<String>,
    ranks: u32,
    expect: Outcome,
}

pub fn run(args: Args) -> Result<ExitStatus, Error> {
    let output = match args.name {
        Some(name) => subject::built_in(&name)?.text,
        None if args.json => report::json("list", &json!({ "scenarios": entries()? })),
        None => table(&entries()?),
    };
    print(&output)?;
    Ok(ExitStatus::Success)
}

fn entries() -> Result<Vec<Entry>, Error> {
    let entry = |source| {
        let scenario = Scenario::load(source, &Overrides::default())?;
        Ok(Entry {
            name: scenario.name,
            description: scenario.description.unwrap_or_default(),
            source: scenario.source,
            tags: scenario.tags,
            ranks: scenario.plan.ranks,
            expect: scenario
                .expect
                .iter()
                .filter_map(|case| case.outcome)
                .min()
                .unwrap_or(Outcome::Pass),
        })
    };
    catalogue::all().iter().map(entry).collect()
}

fn table(entries: &[Entry]) -> String {
    let width = entries.iter().map(|entry| entry.name.len()).max().unwrap_or(0);
    let row =
        |name: &str, expect: &str, about: &str| format!("{name:width$}  {expect:8} {about}\n");
    let rows = entries.iter().map(|entry| {
        row(&entry.name, &entry.expect.to_string(), entry.description.lines().next().unwrap_or(""))
    });
    [row("NAME", "EXPECT", "DESCRIPTION")].into_iter().chain(rows).collect()
}
