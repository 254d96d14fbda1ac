//! Changes to the ranks' environment, which need no change to a program.

use super::{Change, Changeable, How};
use crate::diagnose::Clue::{self, *};
use crate::search::fix::Lever;
use crate::util::{os, text};

const IO: &[Clue] = &[MpiIo, Transfer, WrongData, WrongRead];
const READS: &[Clue] = &[MpiIo, WrongRead];
const WRITES: &[Clue] = &[MpiIo, WrongData];
const MESSAGES: &[Clue] = &[Messages];

/// Names a file of ROMIO's hints.
pub const HINTS_VARIABLE: &str = "ROMIO_HINTS";

/// ROMIO's hints. Open MPI's own MPI-IO ignores them.
pub const HINTS: [(&str, &str, &[Clue]); 4] = [
    ("romio_ds_read", "disable", READS),
    ("romio_ds_write", "disable", WRITES),
    ("romio_cb_read", "disable", READS),
    ("romio_cb_write", "disable", WRITES),
];

struct Row {
    /// A family's keyword; `None` for any MPI.
    family: Option<&'static str>,
    knob: &'static str,
    variables: &'static [(&'static str, &'static str)],
    answers: &'static [Clue],
    caveat: Option<&'static str>,
}

const fn row(
    family: &'static str,
    knob: &'static str,
    variables: &'static [(&'static str, &'static str)],
    answers: &'static [Clue],
) -> Row {
    Row { family: Some(family), knob, variables, answers, caveat: None }
}

impl Row {
    const fn buffering(self) -> Self {
        let caveat =
            "This changes how much MPI buffers, which can hide a program's reliance on buffering.";
        Self { caveat: Some(caveat), ..self }
    }
}

const ROWS: &[Row] = &[
    row("openmpi", "io_component", &[("OMPI_MCA_io", "^ompio")], IO),
    row("openmpi", "io_component", &[("OMPI_MCA_io", "ompio")], &[]),
    row("openmpi", "read_sieving", &[("OMPI_MCA_fbtl_posix_read_datasieving", "0")], READS),
    row("openmpi", "write_sieving", &[("OMPI_MCA_fbtl_posix_write_datasieving", "0")], WRITES),
    row("openmpi", "io_algorithm", &[("OMPI_MCA_fcoll", "dynamic")], IO),
    row("openmpi", "io_algorithm", &[("OMPI_MCA_fcoll", "individual")], IO),
    row("openmpi", "collective_algorithm", &[("OMPI_MCA_coll", "^tuned,han,hcoll,ucc")], MESSAGES)
        .buffering(),
    row("openmpi", "transport", &[("OMPI_MCA_pml", "ob1")], MESSAGES).buffering(),
    row("openmpi", "transport", &[("OMPI_MCA_pml", "ob1"), ("OMPI_MCA_btl", "self,tcp")], MESSAGES)
        .buffering(),
    row("openmpi", "one_sided", &[("OMPI_MCA_osc", "^rdma,ucx")], MESSAGES),
    row("mpich", "io_component", &[("ROMIO_FSTYPE_FORCE", "ufs:")], IO),
    row("mpich", "collective_algorithm", &[("MPIR_CVAR_DEVICE_COLLECTIVES", "none")], MESSAGES)
        .buffering(),
    row("mpich", "transport", &[("MPIR_CVAR_NOLOCAL", "1")], MESSAGES).buffering(),
    row("mpich", "transport", &[("FI_PROVIDER", "tcp"), ("UCX_TLS", "self,tcp")], MESSAGES)
        .buffering(),
    Row {
        family: None,
        knob: "derived_types",
        variables: &[("HDF5_MPI_OPT_TYPES", "0")],
        answers: &[MpiIo, WrongData, WrongRead],
        caveat: Some(
            "HDF5 then carries collective transfers out independently, which can be slow at scale.",
        ),
    },
    Row {
        family: Some("mpich"),
        knob: "file_sync",
        variables: &[("HDF5_DO_MPI_FILE_SYNC", "FALSE")],
        answers: &[Syncing],
        caveat: Some(
            "A rank may then read stale data that a rank on another host has just written.",
        ),
    },
    Row {
        family: None,
        knob: "file_locking",
        variables: &[("HDF5_USE_FILE_LOCKING", "FALSE")],
        answers: &[Locking],
        caveat: Some(
            "Without locks, nothing stops a process from opening a file that another is writing.",
        ),
    },
];

pub fn knobs() -> impl Iterator<Item = &'static str> {
    ROWS.iter().map(|row| row.knob).chain(HINTS.map(|(name, ..)| name))
}

/// The name and the text of each file through which a program can be given a hint.
pub fn hint_files() -> impl Iterator<Item = (String, String)> {
    HINTS.into_iter().map(|(name, value, _)| (format!("{name}.hints"), format!("{name} {value}\n")))
}

pub fn changes(changeable: &Changeable) -> Vec<Change> {
    let is_new =
        |&(name, value): &(&str, &str)| (changeable.variable)(name).is_none_or(|own| own != value);
    let rows = ROWS.iter().filter(|row| {
        row.family.is_none_or(|family| family == changeable.family.keyword)
            && row.variables.iter().any(is_new)
    });
    let rows = rows.map(|&Row { knob, variables, answers, caveat, .. }| {
        let variables = variables.iter().map(|&(name, value)| (name, value.into())).collect();
        Change { caveat, ..change(Lever { knob, answers }, variables) }
    });
    // A file of the user's own has hints that another would take away.
    let is_free = changeable.editable.is_none() && (changeable.variable)(HINTS_VARIABLE).is_none();
    let hints = hint_files().zip(HINTS).filter(|_| is_free).map(|((file, line), (.., answers))| {
        let path = os::lossy(changeable.hints.join(file));
        let hint = change(Lever { knob: "hints", answers }, vec![(HINTS_VARIABLE, path)]);
        let advice = [
            format!("echo {} > romio.hints", line.trim()),
            "export ROMIO_HINTS=$PWD/romio.hints".into(),
        ];
        Change { label: format!("the hint {}", line.trim()), advice: advice.into(), ..hint }
    });
    rows.chain(hints).collect()
}

fn change(lever: Lever, variables: Vec<(&'static str, String)>) -> Change {
    let assignments = || variables.iter().map(|(name, value)| (name, text::shell_line([value])));
    Change {
        lever,
        label: text::join(variables.iter().map(|(name, value)| format!("{name}={value}")), " "),
        advice: assignments().map(|(name, value)| format!("export {name}={value}")).collect(),
        caveat: None,
        how: How::Variables(variables),
    }
}
