//! `h5repro stacks`

use serde_json::json;
use strum::VariantArray;

use super::print::print;
use super::progress::Terminal;
use crate::report;
use crate::system::stack::conda::Mpi;
use crate::util::{Error, ExitStatus, text};
use crate::workflow::stacks::{Offer, here, offer, remove};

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

pub fn run(args: Args) -> Result<ExitStatus, Error> {
    let status = remove(&args.remove, &Terminal::new())?;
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
