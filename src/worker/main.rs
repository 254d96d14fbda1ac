//! `h5repro-worker`: one rank of a scenario, on the HDF5 and MPI that it was built with.

mod access;
mod communicators;
mod events;
mod hdf5;
mod libraries;
mod mpi;
mod objects;
mod rank;
mod transfer;
mod verify;

use std::path::Path;
use std::process::ExitCode;

use ::mpi::traits::Communicator;
use anyhow::{Context, Result, ensure};
use h5repro::worker::{Event, Identity, Plan, actions};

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
    let identity = Identity {
        h5repro: env!("CARGO_PKG_VERSION").into(),
        libraries: libraries::loaded().map_err(|refusal| format!("{refusal:#}")),
    };
    println!("{}", serde_json::to_string(&identity)?);
    Ok(ExitCode::SUCCESS)
}

fn run(plan: &Path) -> Result<ExitCode> {
    let plan: Plan = serde_json::from_slice(&std::fs::read(plan).context("can't read the plan")?)?;
    h5repro::worker::restore_default_fault_handling();
    // Only a rank that has taken all its steps finalizes; dropping the universe would too.
    let universe = std::mem::ManuallyDrop::new(::mpi::initialize().context("MPI_Init failed")?);

    let world = universe.world();
    let (rank, ranks) = (world.rank() as u32, world.size() as u32);
    if ranks != plan.ranks {
        return Ok(ExitCode::from(UNUSABLE));
    }
    check_supported(&plan)?;
    let passed =
        rank::carry_out(&plan, rank).map_err(|error| error.value).context("the plan is unsound")?;
    emit(Event::Finished);
    drop(std::mem::ManuallyDrop::into_inner(universe));
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Refuses, before the first step, a plan that the worker or this HDF5 can't carry out.
fn check_supported(plan: &Plan) -> Result<()> {
    for action in actions(&plan.steps) {
        ensure!(action.is_in_worker(), "h5repro-worker doesn't have the step `{}`", action.value);
    }
    for call in plan.hdf5_calls() {
        if let Some(opening) = call.opening {
            access::check_supported(&opening.open.access)?;
        }
        let deflates = call.creation.is_some_and(|creation| creation.deflate.is_some());
        ensure!(!deflates || hdf5::has_deflate(), "this HDF5 was built without deflate");
    }
    Ok(())
}
