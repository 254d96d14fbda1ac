//! `stacks`: lists the stacks that are here or can be had, and removes cached ones.

use serde::Serialize;

use super::Frontend;
use crate::system::cluster::Placement;
use crate::system::stack::cache::Slot;
use crate::system::stack::conda::{Index, Mpi};
use crate::system::stack::named::Config;
use crate::system::stack::{Choice, Family, Stack};
use crate::util::{Error, ExitStatus, os};

/// A stack that is on this machine.
#[derive(Serialize)]
pub struct Entry {
    /// As `--stack` takes it.
    pub name: String,
    pub kind: &'static str,
    /// Its HDF5 library, or its directory in the cache.
    pub path: Option<String>,
}

/// The releases that conda-forge has of one MPI, and of HDF5 for it.
#[derive(Serialize)]
pub struct Offer {
    pub mpi: String,
    pub mpi_versions: Vec<String>,
    pub hdf5_versions: Vec<String>,
}

pub fn here() -> Result<Vec<Entry>, Error> {
    let system = [None].into_iter().chain(Family::ALL.map(Some)).filter_map(|family| {
        let stack = Stack::system(family);
        let library = stack.toolchain().ok()?.hdf5_library()?;
        stack.launcher_for(library.as_ref(), &[], &Placement::own()).ok()?;
        Some(Entry { name: stack.choice.to_string(), kind: "system", path: Some(library) })
    });
    let named =
        Config::find()?.stacks.into_keys().map(|name| Entry { name, kind: "named", path: None });
    let cached = Slot::all()?.into_iter().filter_map(|slot| {
        Some(Entry { name: slot.name()?, kind: "cached", path: Some(os::lossy(slot.directory)) })
    });
    Ok(system.chain(named).chain(cached).collect())
}

pub fn offer(mpi: Mpi) -> Result<Offer, Error> {
    let index = Index::load(mpi)?;
    let [mpi_versions, hdf5_versions] = [index.mpi_releases(), index.hdf5_releases()]
        .map(|all| all.iter().map(ToString::to_string).collect());
    Ok(Offer { mpi: mpi.to_string(), mpi_versions, hdf5_versions })
}

/// Removes cached stacks; but none, unless every name is known.
pub fn remove(names: &[String], frontend: &dyn Frontend) -> Result<ExitStatus, Error> {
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
            frontend.say(&format!("removed {name}"));
        } else {
            frontend.say(&format!("{name} is in use, and stays"));
            status = ExitStatus::Failure;
        }
    }
    Ok(status)
}
