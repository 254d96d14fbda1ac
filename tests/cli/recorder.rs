//! The recorder changes nothing about a correct program.

use crate::support::{Sandbox, assert_has, require};

#[test]
fn unusual_programs_run_as_they_would_alone() {
    require!("h5pcc.openmpi", "g++", "h5cc");
    let sandbox = Sandbox::new();
    sandbox.build("h5pcc.openmpi", "unusual.cc", "-shlib -lstdc++ -o unusual");
    for program in ["throws", "threads", "forks", "recovers", "two-hdf5s", "quits"] {
        sandbox
            .run(&format!("run --timeout 100 -- sh -c '\"$0\" {program} && true' ./unusual"))
            .exits(0);
    }
}

#[test]
fn a_program_under_address_sanitizer_starts_and_is_recorded() {
    require!("mpicc");
    let sandbox = Sandbox::new();
    sandbox.build("mpicc", "mpi_mistakes.c", "-fsanitize=address -o sanitized");
    let finding = sandbox.finding("--timeout 100 --gdb never -- ./sanitized receives");
    assert_has(&finding["cause"], "waits to receive");
}
