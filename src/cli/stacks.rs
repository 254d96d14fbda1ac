//! `h5repro stacks`

use serde::Serialize;
use serde_json::json;
use strum::VariantArray;

use super::{complain, print};
use crate::report;
use crate::system::stack::cache::Slot;
use crate::system::stack::conda::{Index, Mpi};
use crate::system::stack::named::Config;
use crate::system::stack::{Choice, Family, Stack};
use crate::util::{Error, ExitStatus, os, text};

#[derive(clap::Args)]
#[command(after_help = "Example:
  h5repro stacks")]
pub struct Args {
    /// Also ask conda-forge what can be had
    #[arg(long)]
    available: bool,

    /// Remove a cached stack, by its name in the list, or all; may be repeated
    #[arg(long, value_name = "STACK", conflicts_with = "available")]
    remove: Vec<String>,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Entry {
    /// As `--stack` takes it.
    name: String,
    kind: &'static str,
    /// Its HDF5 library, or its directory in the cache.
    path: Option<String>,
}

#[derive(Serialize)]
struct Offer {
    mpi: String,
    mpi_versions: Vec<String>,
    hdf5_versions: Vec<String>,
}

pub fn run(args: Args) -> Result<ExitStatus, Error> {
    let status = remove(&args.remove)?;
    let stacks = here()?;
    let offers = Mpi::VARIANTS
        .iter()
        .filter(|_| args.available)
        .map(|&mpi| offer(mpi))
        .collect::<Result<Vec<_>, _>>()?;
    if args.json {
        print(&report::json("stacks", &json!({ "stacks": stacks, "available": offers })))?;
        return Ok(status);
    }
    let rows = stacks
        .into_iter()
        .map(|entry| vec![entry.name, entry.kind.into(), entry.path.unwrap_or_default()]);
    let mut output = report::prose::Prose::default().table(["stack", "kind", "where"], rows).text();
    for Offer { mpi, mpi_versions, hdf5_versions } in &offers {
        output += &format!(
            "\nconda:hdf5=V,{mpi}=V\n  hdf5: {}\n  {mpi}: {}\n",
            hdf5_versions.join(" "),
            mpi_versions.join(" ")
        );
    }
    if offers.is_empty() {
        output += "\n`h5repro stacks --available` lists what can be had from conda-forge.\n";
    }
    print(&text::printable(&output))?;
    Ok(status)
}

fn here() -> Result<Vec<Entry>, Error> {
    let system = [None].into_iter().chain(Family::ALL.map(Some)).filter_map(|family| {
        let stack = Stack::system(family);
        let library = stack.toolchain().ok()?.hdf5_library()?;
        stack
            .launcher_for(library.as_ref(), &[], &crate::system::cluster::Placement::own())
            .ok()?;
        Some(Entry { name: stack.choice.to_string(), kind: "system", path: Some(library) })
    });
    let named =
        Config::find()?.stacks.into_keys().map(|name| Entry { name, kind: "named", path: None });
    let cached = Slot::all()?.into_iter().filter_map(|slot| {
        Some(Entry { name: slot.name()?, kind: "cached", path: Some(os::lossy(slot.directory)) })
    });
    Ok(system.chain(named).chain(cached).collect())
}

fn offer(mpi: Mpi) -> Result<Offer, Error> {
    let index = Index::load(mpi)?;
    let [mpi_versions, hdf5_versions] = [index.mpi_releases(), index.hdf5_releases()]
        .map(|all| all.iter().map(ToString::to_string).collect());
    Ok(Offer { mpi: mpi.to_string(), mpi_versions, hdf5_versions })
}

/// Nothing is removed unless every name is known.
fn remove(names: &[String]) -> Result<ExitStatus, Error> {
    let slots = if names.is_empty() { Vec::new() } else { Slot::all()? };
    let is_called = |slot: &Slot, name: &String| {
        name == "all"
            || slot.name().is_some_and(|own| {
                own == *name || name.parse().is_ok_and(|choice: Choice| choice.to_string() == own)
            })
    };
    if let Some(unknown) =
        names.iter().find(|&name| name != "all" && !slots.iter().any(|slot| is_called(slot, name)))
    {
        return Err(Error::Usage(format!(
            "no cached stack is called `{unknown}`; `h5repro stacks` lists them"
        )));
    }
    let mut status = ExitStatus::Success;
    for slot in slots.iter().filter(|slot| names.iter().any(|name| is_called(slot, name))) {
        let name = slot.name().unwrap_or(os::lossy(&slot.directory));
        if slot.remove().map_err(|error| {
            anyhow::anyhow!("can't remove {}: {error}", slot.directory.display())
        })? {
            complain(&format!("removed {name}"));
        } else {
            complain(&format!("{name} is in use, and stays"));
            status = ExitStatus::Failure;
        }
    }
    Ok(status)
}
