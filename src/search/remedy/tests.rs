use super::*;
use crate::scenario::edit::tests::{built_in, editable};
use crate::util::text;

fn offered(editable: Option<&Editable>, family: &str) -> Vec<Change> {
    let (family, hints) = (Family::named(family).unwrap(), "run".as_ref());
    let variable = |name: &str| (name == "OMPI_MCA_pml").then(|| "ob1".into());
    changes(&Changeable { editable, family, variable: &variable, hints, should_stop: &|| false })
}

/// The edits of each change that is allowed, and does something by itself.
fn edits(editable: Option<&Editable>, family: &str, keep: &[&str]) -> Vec<String> {
    let keep =
        Keep::new(&keep.iter().map(|&knob| knob.into()).collect::<Vec<_>>(), editable).unwrap();
    let line = |change: &Change| {
        let variant =
            Variant::of(editable, &[change]).filter(|variant| keep.allows(&[change], variant))?;
        Some(text::join(
            variant.edits.iter().map(|edit| format!("{}={}", edit.path, edit.value)),
            " ",
        ))
    };
    offered(editable, family).iter().filter_map(line).collect()
}

#[test]
fn only_changes_that_apply_are_offered() {
    let lists = [
        edits(Some(&built_in("split-meta")), "openmpi", &[]),
        edits(Some(&built_in("ompi-10546")), "mpich", &["env"]),
        edits(None, "mpich", &[]),
    ];
    insta::assert_snapshot!(text::join(lists.map(|list| list.join("\n")), "\n\n"));
}

#[test]
fn a_setting_is_changed_wherever_it_is_overridden() {
    let own = editable(
        "file: { sieve_buffer: 9 }\nallocate: { hints: { a: b } }\nfill: { sieve_buffer: 7 }",
    );
    let all = edits(Some(&own), "mpich", &[]);
    for wanted in [
        "file.sieve_buffer=0 fill.sieve_buffer=0",
        "allocate.hints.romio_ds_read=disable file.hints.romio_ds_read=disable",
    ] {
        assert!(all.iter().any(|edits| edits == wanted), "{all:#?}");
    }
}

#[test]
fn what_is_kept_is_not_changed_by_any_path() {
    for (scenario, knob, gone) in [
        ("split-meta", "driver", "driver="),
        ("split-meta", "Fill.Transfer", "transfer="),
        ("split-meta", "fill.libver", "libver="),
        ("split-meta", "file_locking", "HDF5_USE_FILE_LOCKING"),
        ("split-meta", "OMPI_MCA_io", "OMPI_MCA_io="),
        ("ompi-10546", "transfer", "transfer="),
        ("h5py-965", "repairs", "steps="),
        ("split-meta", "fill.driver.split.meta", "driver="),
        ("cgns-5", "steps.2.then.0.open_file.communicator", "MPI_COMM_SELF"),
    ] {
        let [all, kept] =
            [&[][..], &[knob]].map(|keep| edits(Some(&built_in(scenario)), "openmpi", keep));
        let others: Vec<_> = all.iter().filter(|edits| !edits.contains(gone)).cloned().collect();
        assert!(kept == others && kept != all, "{knob}: {kept:#?}");
    }
    let hints = edits(None, "mpich", &["romio_ds_read"]).join(" ");
    assert!(hints.contains("romio_ds_write") && !hints.contains("romio_ds_read"), "{hints}");
    let refusal = Keep::new(&["fill.drivr".into()], None).err().unwrap();
    assert!(refusal.contains("the nearest is `driver`"), "{refusal}");
}

#[test]
fn a_split_file_through_mpi_io_and_a_remaining_mistake_are_unsafe() {
    let count = |name| unsupported(&built_in(name).scenario).len();
    assert_eq!(["mpio-collective", "split-earliest", "openpmd-1862"].map(count), [0, 1, 1]);
}

#[test]
fn the_advice_compiles() {
    let changes = offered(Some(&built_in("h5py-965")), "mpich");
    let calls = changes.iter().filter(|change| !matches!(change.how, How::Variables(_)));
    let calls = text::join(calls.flat_map(|change| &change.advice), "\n");
    let source = format!(
        "#include <hdf5.h>\nint main(void) {{ return 0; }}\n\
         void f(hid_t fapl, hid_t dcpl, hid_t dxpl, hid_t memory_space, hid_t file_space, MPI_Comm comm, \
         MPI_Info info, H5AC_cache_config_t config) {{\n{calls}\n}}"
    );
    crate::util::testing::compile_c("mpich", &source, "-Wall -Werror");
}
