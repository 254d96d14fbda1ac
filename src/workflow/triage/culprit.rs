//! Whether a failure that isn't the program's is HDF5's or the MPI's.

use super::steps::IO_VARIABLE;
use crate::evidence::outcome::{Blame, HangKind, Outcome};
use crate::report::Run;
use crate::report::bisection::{Bisection, Boundary};
use crate::report::matrix::{Cell, Matrix};
use crate::search::Difference;
use crate::system::stack::Family;
use crate::workflow::bundle::Upstream;

pub struct Culprit {
    /// Such as `HDF5`; `None` if the evidence doesn't tell.
    pub name: Option<String>,
    pub upstream: Upstream,
    pub reason: String,
    /// That of the run which shows it.
    pub directory: Option<String>,
}

pub fn of(first: &Run, comparison: Option<&Matrix>, bisection: Option<&Bisection>) -> Culprit {
    let family = first.setting.stack.as_ref().and_then(|stack| Family::of(&stack.libraries.mpi));
    let hdf5 = |reason, directory| Culprit {
        name: Some("HDF5".into()),
        upstream: Upstream::Hdf5,
        reason,
        directory,
    };
    let mpi = |reason, directory| Culprit {
        name: Some(family.map_or("The MPI", |family| family.name).into()),
        upstream: if family == Some(Family::OPEN_MPI) {
            Upstream::Openmpi
        } else {
            Upstream::Mpich
        },
        reason,
        directory,
    };
    let diagnosis = first.findings.first().map(|finding| &finding.diagnosis);
    let is_of_library = diagnosis.is_some_and(|it| it.blame == Some(Blame::Library));
    // In a proved deadlock the MPI does as it is told, though another may happen to let the ranks through.
    let is_deadlock = diagnosis.is_some_and(|it| it.kind == Some(HangKind::Deadlock));

    let sides = bisection
        .iter()
        .flat_map(|it| &it.boundaries)
        .filter(|it| parts_pass_from(it, first.outcome));
    for Boundary { before, after, .. } in sides {
        let (old, new, directory) =
            (&before.facts, &after.facts, bisection.map(|it| it.directory.clone()));
        match (old.hdf5 == new.hdf5, old.mpi == new.mpi) {
            (false, true) => {
                return hdf5(
                    "With the same MPI, the outcome changes with HDF5's release.".into(),
                    directory,
                );
            }
            (true, false) if !is_deadlock => {
                return mpi(
                    "With the same HDF5, the outcome changes with the MPI's release.".into(),
                    directory,
                );
            }
            _ => {}
        }
    }
    let (cells, directory) =
        (comparison.map_or(&[][..], |it| &it.cells), comparison.map(|it| it.directory.clone()));
    let (own, others) = cells.split_first().unzip();
    let others = || others.into_iter().flatten();
    let libraries =
        |cell: &Cell| cell.stack.as_ref().map(|stack| stack.known()).unwrap_or_default();
    let is_other_mpi =
        |cell: &Cell| own.map(|own| libraries(own)[1].clone()) != Some(libraries(cell)[1].clone());
    let described = |cell: &Cell| match is_other_mpi(cell) {
        true => format!("on {}", libraries(cell)[1].clone().unwrap_or_default()),
        false => format!("with {IO_VARIABLE}=^ompio"),
    };
    let passes = |cell: &&Cell| {
        let differs = own
            .and_then(|own| Difference::between(&own.counts, &cell.counts))
            .is_some_and(|it| it.significant);
        differs
            && cell.outcome == Outcome::Pass
            && own.is_some_and(|own| libraries(own)[0] == libraries(cell)[0])
    };
    let fails_too = others().find(|cell| is_other_mpi(cell) && cell.counts.of(first.outcome) > 0);
    match (fails_too, others().find(passes)) {
        (Some(cell), _) if is_of_library => hdf5(
            format!("The cause points to a library, and it also fails {}.", described(cell)),
            directory,
        ),
        _ if is_of_library && is_deadlock => hdf5(
            "The ranks made the same HDF5 calls, and HDF5 then made MPI calls that can't match."
                .into(),
            first.setting.directory.clone(),
        ),
        (None, Some(cell)) if !is_deadlock => {
            mpi(format!("With the same HDF5, it passes {}.", described(cell)), directory)
        }
        _ => Culprit {
            name: None,
            upstream: Upstream::Hdf5,
            reason: "Nothing that was tried tells the program, HDF5 and the MPI apart.".into(),
            directory,
        },
    }
}

fn parts_pass_from(Boundary { before, after, .. }: &Boundary, failure: Outcome) -> bool {
    [[Outcome::Pass, failure], [failure, Outcome::Pass]].contains(&[before.outcome, after.outcome])
}
