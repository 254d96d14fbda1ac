//! Scenarios with HDF5's datatypes, selections, links and scales run, are verified, and come back from their own C.

use serde_json::json;

use crate::support::*;

/// Each with its ranks, and the elements that are read back.
const SCENARIOS: [(&str, u32, u64); 3] =
    [("types", 3, 633), ("selections", 3, 208), ("links", 4, 24)];

fn scenario(name: &str) -> String {
    fixture(&format!("language/{name}.yaml"))
}

#[test]
fn each_part_of_the_language_runs_without_a_warning_and_is_read_back() {
    let sandbox = Sandbox::new();
    for ((name, _, elements), mpi) in SCENARIOS.into_iter().zip(MPIS.iter().cycle()) {
        require!(&format!("h5pcc.{mpi}"));
        assert_eq!(
            sandbox.run(&format!("check {} --json", scenario(name))).json()["warnings"],
            json!([])
        );
        let report = sandbox
            .run(&format!("run {} --stack system:{mpi} --json", scenario(name)))
            .exits(0)
            .json();
        assert_eq!(
            (&report["trials"][0]["verified_elements"], &report["mistakes"]),
            (&json!(elements), &json!([])),
            "{name}"
        );
    }
}

#[test]
fn a_lost_write_of_any_type_or_selection_is_found() {
    require!("h5pcc.mpich");
    let sandbox = Sandbox::new();
    for (name, datasets) in [
        ("types", ["particles", "positions", "swapped", "labels"].as_slice()),
        ("selections", &["corners", "inner", "uneven"]),
    ] {
        for dataset in sample(2, datasets) {
            let source = sandbox.run(&format!("export {}", scenario(name))).stdout;
            let write = "    void *data = values(path, type, &s);\n";
            let loss = format!(
                "{write}    if (rank == 1 && !strcmp(path, \"{dataset}\"))\n        memset(data, 0, elements(&s) * H5Tget_size(type));\n"
            );
            sandbox.write("lossy.c", source.replacen(write, &loss, 1));
            let finished =
                sandbox.run("run lossy.c -n 3 --stack system:mpich --json").exits(1).json();
            assert_eq!(
                (&finished["outcome"], &finished["findings"][0]["damage"][0]["dataset"]),
                (&json!("corrupt"), &json!(dataset))
            );
        }
    }
}

#[test]
fn the_c_of_each_is_captured_back_with_the_same_structure() {
    require!("h5pcc.openmpi", "h5dump");
    for (name, ranks, _) in SCENARIOS {
        let (sandbox, file) = (Sandbox::new(), if name == "links" { "part.h5" } else { "data.h5" });
        sandbox.run(&format!("export {} -o own.c", scenario(name))).exits(0);
        sandbox.output(&mut sandbox.shell("h5pcc.openmpi", "-shlib own.c -o app")).exits(0);
        crate::capture::assert_same_structure(&sandbox, &format!("-n {ranks} -- ./app"), file);
    }
}

#[test]
fn a_transfer_of_several_datasets_needs_a_newer_hdf5() {
    require!("h5pcc.mpich");
    Sandbox::new()
        .run(&format!("run {} --stack system:mpich", scenario("multi")))
        .exits(125)
        .says("needs HDF5 1.14");
}

#[test]
#[ignore = "fetches a stack"]
fn a_transfer_of_several_datasets_runs_and_is_captured_back() {
    require!("micromamba");
    let (sandbox, stack) = (Sandbox::new(), "--stack conda:hdf5=1.14.6,mpich");
    sandbox.run(&format!("export {} -o own.c", scenario("multi"))).exits(0);
    sandbox.run(&format!("capture own.c {stack} -o own.yaml")).exits(0);
    let captured = sandbox.read("own.yaml");
    assert!(
        captured.contains("write_multi: { transfer: collective }")
            && captured.contains("- read_multi"),
        "{captured}"
    );
}
