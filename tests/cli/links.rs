//! Scenarios that delete links.

use crate::support::{MPIS, Sandbox, require};

/// Keeps the last two of five checkpoints, and makes `d` again with another type.
const HEALTHY: &str = r#"
steps:
  - create_file
  - for: i
    count: 5
    do:
      - create_dataset: { path: "c{i}/d", type: i32, shape: [8 * ranks] }
      - write: { transfer: collective }
      - close_dataset
      - flush
      - if: i >= 2
        then: [delete_link: "c{i - 2}"]
  - create_dataset: { path: d, type: f64, shape: [100] }
  - delete_link: d
  - write
  - barrier
  - close_dataset
  - create_dataset: { path: d, type: u8, shape: [6] }
  - write
  - close_dataset
  - close_file
"#;

const SKIPPED: &str = "
steps:
  - create_file
  - create_dataset: { path: g/d, type: i32, shape: [1024 * ranks] }
  - write: { transfer: collective }
  - close_dataset
  - if: rank == 0
    then: [delete_link: g]
  - close_file
";

#[test]
fn what_is_left_is_verified_and_a_rank_that_skips_a_deletion_fails_the_job() {
    let sandbox = Sandbox::new();
    sandbox.write("healthy.yaml", HEALTHY);
    sandbox.write("skipped.yaml", SKIPPED);
    for mpi in MPIS {
        require!(&format!("h5pcc.{mpi}"));
        sandbox.run(&format!("run healthy.yaml --stack system:{mpi} --out {mpi}")).exits(0);
        let log = sandbox.read(&format!("{mpi}/trials/1/rank-0.log"));
        assert!(log.contains("read back 38 elements"), "{log}");
        sandbox.run(&format!("run skipped.yaml --stack system:{mpi} --timeout 10")).exits(1);
    }
}

#[test]
fn the_native_engine_refuses_the_step_by_name() {
    let sandbox = Sandbox::new();
    sandbox.write("healthy.yaml", HEALTHY);
    sandbox
        .run("run healthy.yaml --engine native")
        .exits(125)
        .says("the step `delete link c{i - 2}`");
}
