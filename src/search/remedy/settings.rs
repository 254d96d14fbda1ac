//! Changes to a scenario's HDF5 settings.

use itertools::Itertools;

use super::environment::HINTS;
use super::{Change, How};
use crate::diagnose::Clue::{self, *};
use crate::scenario::edit::{Edit, Editable, Hdf5Step};
use crate::scenario::plan::{self, Access, AllocTime, Driver, Format, Kind, Open};
use crate::search::fix::Lever;

pub const KNOBS: [&str; 10] = [
    "driver",
    "libver",
    "transfer",
    "sieve_buffer",
    "chunk_cache",
    "metadata_cache",
    "collective_metadata_reads",
    "collective_metadata_writes",
    "alloc_time",
    "hints",
];

pub fn changes(editable: &Editable) -> Vec<Change> {
    let one_file = "H5Pset_fapl_mpio(fapl, comm, MPI_INFO_NULL); /* on the list that opens the file, with no \
                    other driver above it */";
    let early = "H5Pset_alloc_time(dcpl, H5D_ALLOC_TIME_EARLY);";
    let cache = "H5Pget_mdc_config(fapl, &config);\n\
                 config.set_initial_size = 1;\n\
                 config.initial_size = config.min_size = config.max_size = 128 << 20;\n\
                 H5Pset_mdc_config(fapl, &config);";
    let mut changes =
        vec![change("driver", "mpio", &[Opening, Transfer, WrongData], one_file, driver)];
    changes.extend(formats(editable).map(|low| {
        let bound = low.to_string().to_uppercase();
        let call = format!("H5Pset_libver_bounds(fapl, H5F_LIBVER_{bound}, H5F_LIBVER_LATEST);");
        access("libver", low, &[Opening, Metadata], &call, move |open, _| {
            open.access.libver.map(|(own, _)| own) != Some(low)
        })
    }));
    changes.extend(transfers());
    changes.extend([
        access(
            "sieve_buffer",
            0,
            &[WrongData, WrongRead],
            "H5Pset_sieve_buf_size(fapl, 0);",
            |open, _| open.access.sieve_buffer != Some(0),
        ),
        access(
            "chunk_cache",
            0,
            &[WrongData, WrongRead],
            "H5Pset_cache(fapl, 0, 0, 0, 0.75);",
            |open, all| open.access.chunk_cache != Some(0) && all.iter().any(is_chunked),
        ),
        access("metadata_cache", "128MiB", &[Metadata], cache, |open, _| {
            open.access.metadata_cache != Some(128 << 20)
        }),
    ]);
    type Switch = fn(&Access) -> Option<bool>;
    let switches: [(_, _, Switch); 2] = [
        ("collective_metadata_reads", "H5Pset_all_coll_metadata_ops", |a| {
            a.collective_metadata_reads
        }),
        ("collective_metadata_writes", "H5Pset_coll_metadata_write", |a| {
            a.collective_metadata_writes
        }),
    ];
    for ((key, call, current), value) in switches.into_iter().cartesian_product([false, true]) {
        let call = format!("{call}(fapl, {});", u8::from(value));
        changes.push(access(key, value, &[Opening, Metadata], &call, move |open, _| {
            open.driver == Driver::Mpio && current(&open.access).unwrap_or(false) != value
        }));
    }
    changes.push(change("alloc_time", "early", &[Transfer, WrongData], early, |editable| {
        each(editable, "alloc_time", |entry| {
            (entry.call.shape.and(entry.call.creation)?.alloc_time != Some(AllocTime::Early))
                .then_some(AllocTime::Early)
        })
    }));
    changes.extend(HINTS.map(|(name, value, answers)| {
        let call =
            format!("MPI_Info_set(info, \"{name}\", \"{value}\"); /* for H5Pset_fapl_mpio */");
        change(name, value, answers, &call, move |editable| {
            let is_other = |open: &Open| open.access.hints.get(name).is_none_or(|own| own != value);
            set_access(editable, "hints", &format!(".{name}"), value, |open, _| {
                open.driver.uses_mpi() && is_other(open)
            })
        })
    }));
    changes
}

fn change(
    knob: &'static str,
    value: impl ToString,
    answers: &'static [Clue],
    advice: &str,
    edits: impl Fn(&Editable) -> Vec<Edit> + 'static,
) -> Change {
    Change {
        lever: Lever { knob, answers },
        label: format!("{knob} = {}", value.to_string()),
        advice: advice.lines().map(String::from).collect(),
        caveat: None,
        how: How::Settings(Box::new(edits)),
    }
}

/// A change to an access setting, if it `matters` to some opening of a file.
fn access(
    key: &'static str,
    value: impl ToString,
    answers: &'static [Clue],
    advice: &str,
    matters: impl Fn(&Open, &[Hdf5Step]) -> bool + 'static,
) -> Change {
    let value = value.to_string();
    change(key, value.clone(), answers, advice, move |editable| {
        set_access(editable, key, "", &value, &matters)
    })
}

/// Sets `key`, or a `part` of it, for all files: under `file`, and wherever that is overridden.
fn set_access(
    editable: &Editable,
    key: &str,
    part: &str,
    value: &str,
    matters: impl Fn(&Open, &[Hdf5Step]) -> bool,
) -> Vec<Edit> {
    let steps = editable.hdf5_steps();
    let opens = || steps.iter().filter(|step| step.call.opening.is_some());
    if !opens().any(|step| matters(step.open, &steps)) {
        return Vec::new();
    }
    let paths = opens().map(|step| format!("{}.{key}", step.path));
    let paths = paths.map(|own| if editable.has(&own) { own } else { format!("file.{key}") });
    paths.unique().map(|path| Edit::new(path + part, value)).collect()
}

/// Sets `key` on each action for which `value` has one.
fn each<V: ToString>(
    editable: &Editable,
    key: &str,
    value: impl Fn(&Hdf5Step) -> Option<V>,
) -> Vec<Edit> {
    let edit = |step: &Hdf5Step| Some(Edit::new(format!("{}.{key}", step.path), value(step)?));
    editable.hdf5_steps().iter().filter_map(edit).dedup().collect()
}

fn is_chunked(step: &Hdf5Step) -> bool {
    step.call.creation.is_some_and(|creation| creation.chunk.is_some())
}

/// One file in place of a split one, and MPI-IO wherever all ranks write to the same.
fn driver(editable: &Editable) -> Vec<Edit> {
    each(editable, "driver", |step| {
        let is_shared = !step.call.opening?.read_only
            && !step.is_conditional
            && step.call.object.name.parts.is_empty()
            && editable.scenario.plan.ranks > 1;
        let driver =
            if is_shared || step.open.driver.uses_mpi() { Driver::Mpio } else { Driver::Sec2 };
        (driver != step.open.driver).then_some(driver)
    })
}

/// The lower bounds that every HDF5 has, the nearest to the scenario's first.
fn formats(editable: &Editable) -> impl Iterator<Item = Format> {
    let bounds = editable.hdf5_steps().into_iter().filter_map(|step| step.open.access.libver);
    let own = bounds.map(|(low, _)| low).max().unwrap_or(Format::Earliest);
    let all = [Format::Earliest, Format::V18, Format::V110, Format::Latest];
    all.into_iter().sorted_by_key(move |&format| (format as u8).abs_diff(own as u8))
}

/// Writes and reads apart, since a compressed dataset needs its writes to stay collective.
fn transfers() -> impl Iterator<Item = Change> {
    use plan::Transfer::{Collective, Independent};
    let sides = [
        ("transfer", "H5Dwrite", true, &[Transfer, WrongData]),
        ("read transfer", "H5Dread", false, &[Transfer, WrongRead]),
    ];
    sides.into_iter().cartesian_product([Independent, Collective]).map(
        |((knob, call, is_write, answers), mode)| {
            let advice = format!(
                "H5Pset_dxpl_mpio(dxpl, H5FD_MPIO_{}); /* for {call} */",
                mode.to_string().to_uppercase()
            );
            change(knob, mode, answers, &advice, move |editable| {
                each(editable, "transfer", |step| {
                    let own = step.call.io.filter(|io| io.is_write == is_write)?.transfer;
                    let is_possible = mode == Independent || step.open.driver == Driver::Mpio;
                    (step.call.object.kind == Kind::Dataset && own != mode && is_possible)
                        .then_some(mode)
                })
            })
        },
    )
}
