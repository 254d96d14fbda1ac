//! `h5repro-worker`: one rank of a scenario, on the HDF5 and MPI that it was built with.

mod access;
mod events;
mod hdf5;
mod libraries;
mod rank;
mod verify;

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use h5repro::worker::{Event, Identity, Op, Plan};
use mpi::traits::Communicator;

use events::emit;

const UNUSABLE: u8 = 125;

fn main() -> ExitCode {
    // Unwinding would reach `MPI_Finalize`, and waiting there would pass for a hang.
    std::panic::set_hook(Box::new(|panic| {
        emit(Event::Unusable(format!("h5repro-worker has a bug: {panic}")));
        std::process::abort();
    }));
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let result = match &arguments[..] {
        [verb] if verb == "identify" => identify(),
        [verb, plan] if verb == "run" => run(plan.as_ref()),
        _ => {
            eprintln!("h5repro-worker is started by h5repro; see `h5repro --help`");
            return ExitCode::from(2);
        }
    };
    result.unwrap_or_else(|error| {
        eprintln!("{error:#}");
        emit(Event::Unusable(format!("{error:#}")));
        ExitCode::from(UNUSABLE)
    })
}

fn identify() -> Result<ExitCode> {
    let identity =
        Identity { h5repro: env!("CARGO_PKG_VERSION").into(), libraries: libraries::loaded()? };
    println!("{}", serde_json::to_string(&identity)?);
    Ok(ExitCode::SUCCESS)
}

fn run(plan: &Path) -> Result<ExitCode> {
    let plan: Plan = serde_json::from_slice(&std::fs::read(plan).context("can't read the plan")?)?;
    h5repro::worker::restore_default_fault_handling();
    // Only a rank that has taken all its steps finalizes; dropping the universe would too.
    let universe = std::mem::ManuallyDrop::new(mpi::initialize().context("MPI_Init failed")?);

    let world = universe.world();
    let (rank, ranks) = (world.rank() as u32, world.size() as u32);
    if ranks != plan.ranks {
        return Ok(ExitCode::from(UNUSABLE));
    }
    check_feasible(&plan, rank)?;
    let passed = rank::carry_out(&plan, &world)?;
    emit(Event::Finished);
    drop(std::mem::ManuallyDrop::into_inner(universe));
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Refuses, before the first step, a plan that this HDF5 or this host can't carry out.
fn check_feasible(plan: &Plan, rank: u32) -> Result<()> {
    use procfs::Current;

    let mut supported = Ok(());
    let mut largest_write = 0;
    plan.walk(rank, &mut |op| match op {
        Op::CreateFile(open) | Op::OpenFile(open) if supported.is_ok() => {
            supported = access::check_supported(&open.access);
        }
        Op::Write { array, region, .. } => {
            largest_write = largest_write.max(region.elements() * array.element.size() as u64);
        }
        _ => {}
    })?;
    supported?;

    let neighbours = ["OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok()?.parse().ok());
    let needed = largest_write.saturating_mul(neighbours.unwrap_or(1));
    let available = procfs::Meminfo::current().ok().and_then(|memory| memory.mem_available);
    let available = available.unwrap_or(u64::MAX);
    ensure!(
        needed <= available,
        "too little memory: the ranks on this host need {} MiB for one write, and {} MiB is free",
        needed >> 20,
        available >> 20
    );
    Ok(())
}
