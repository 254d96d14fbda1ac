//! Prints the steps that use MPI without HDF5, as calls of the helpers in `mpi.c.jinja`.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::access::communicator;
use super::function::Function;
use super::text::literal;
use super::types::c_type;
use crate::scenario::plan::mpi::{
    Call, Exchange, FileCall, Mpi, Operands, RawFile, Window, WindowCall,
};
use crate::scenario::plan::{Communicator, Datatype, Element, Number, Transfer};

/// The variables that the steps have been found to need, each with its first value or its arguments.
#[derive(Default, Serialize)]
pub struct Globals {
    types: BTreeMap<String, String>,
    windows: BTreeMap<String, String>,
    /// Each name as a literal, and whether the file is on a full disk.
    files: Vec<(String, bool)>,
}

impl Globals {
    fn datatype(&mut self, datatype: &Datatype) -> String {
        let Datatype { name, element, blocks, length, stride, extent } = datatype;
        let c_type = c_type(*element).unwrap_or_default();
        let id = format!("MPI_{}", c_type.to_uppercase());
        let arguments = format!("{id}, sizeof({c_type}), {blocks}, {length}, {stride}, {extent}");
        self.types.insert(format!("type_{name}"), arguments);
        format!("&type_{name}")
    }

    fn window(&mut self, Window { name, element, count, verify }: &Window) -> String {
        let (label, datatype) =
            (literal(&format!("window {name}")), self.datatype(&Datatype::plain(*element)));
        let fields = format!(
            ".name = {label}, .type = {datatype}, .count = {count}, .verify = {}",
            u8::from(*verify)
        );
        self.windows.insert(format!("window_{name}"), fields);
        format!("&window_{name}")
    }

    fn file(&mut self, file: &RawFile) -> String {
        let entry = (literal(&file.name), file.full);
        let index = self.files.iter().position(|known| *known == entry).unwrap_or_else(|| {
            self.files.push(entry);
            self.files.len() - 1
        });
        format!("&raw_files[{index}]")
    }
}

/// A communicator and its name, as two arguments.
fn team(on: &Communicator) -> String {
    format!("{}, {}", communicator(on), literal(&on.to_string()))
}

impl Function<'_, '_> {
    pub fn mpi(&mut self, step: &Mpi) {
        let Operands { peer, tag, count, at } = &step.operands;
        let (exprs, globals) = (&self.shared.exprs, &mut self.shared.globals);
        let or = |number: &Option<Number>, wildcard: &str| {
            number.as_ref().map_or(wildcard.into(), |n| exprs.number(n))
        };
        let (count, at, on) = (exprs.number(count), exprs.number(at), team(&step.on));
        let name = |name: &Option<String>| name.as_deref().map_or("NULL".into(), literal);
        let flag = |flag: bool| u8::from(flag).to_string();
        let (helper, arguments) = match &step.call {
            Call::Send { datatype, synchronous, request } => (
                "send_message",
                vec![
                    count,
                    globals.datatype(datatype),
                    or(peer, "0"),
                    or(tag, "0"),
                    on,
                    flag(*synchronous),
                    name(request),
                ],
            ),
            Call::Receive { datatype, request } => (
                "receive_message",
                vec![
                    count,
                    globals.datatype(datatype),
                    or(peer, "MPI_ANY_SOURCE"),
                    or(tag, "MPI_ANY_TAG"),
                    on,
                    name(request),
                ],
            ),
            Call::Wait(request) => {
                // The helpers for messages need some type, even if none is sent.
                globals.datatype(&Datatype::plain(Element::U8));
                ("wait_for", vec![name(request)])
            }
            Call::Exchange { kind, datatype, in_place } => {
                let kind = match kind {
                    Exchange::Bcast => "BCAST",
                    Exchange::Gather => "GATHER",
                    Exchange::Scatter => "SCATTER",
                    Exchange::Allgather => "ALLGATHER",
                    Exchange::Alltoall => "ALLTOALL",
                };
                (
                    "exchange_blocks",
                    vec![
                        kind.into(),
                        count,
                        globals.datatype(datatype),
                        or(peer, "0"),
                        on,
                        flag(*in_place),
                    ],
                )
            }
            Call::Reduce { element, op, in_place } => {
                let (op, datatype) = (
                    format!("MPI_{}", op.to_string().to_uppercase()),
                    globals.datatype(&Datatype::plain(*element)),
                );
                ("reduce_terms", vec![op, count, datatype, or(peer, "TO_ALL"), on, flag(*in_place)])
            }
            Call::Window(window, call) => {
                let window = globals.window(window);
                let access =
                    |kind: &str| vec![kind.into(), window.clone(), or(peer, "0"), at, count];
                match call {
                    WindowCall::Allocate => ("allocate_window", vec![window, on]),
                    WindowCall::Fence => ("fence_window", vec![window]),
                    WindowCall::Put => ("access_window", access("PUT")),
                    WindowCall::Get => ("access_window", access("GET")),
                    WindowCall::Accumulate => ("access_window", access("ACCUMULATE")),
                    WindowCall::Free => ("free_window", vec![window]),
                }
            }
            Call::File(file, call) => {
                let file = globals.file(file);
                match call {
                    FileCall::Open { hints } => {
                        let hints = hints.iter().flat_map(<[_; 2]>::from).map(|text| literal(text));
                        let hints = format!(
                            "(const char *[]){{{}}}",
                            hints.chain(["NULL".into()]).join(", ")
                        );
                        let bytes = globals.datatype(&Datatype::plain(Element::U8));
                        ("open_raw", vec![file, communicator(&step.on), hints, bytes])
                    }
                    FileCall::SetView(datatype) => {
                        ("set_view", vec![file, at, globals.datatype(datatype)])
                    }
                    FileCall::Write { transfer, verify } | FileCall::Read { transfer, verify } => (
                        if matches!(call, FileCall::Write { .. }) {
                            "write_raw"
                        } else {
                            "read_raw"
                        },
                        vec![
                            file,
                            at,
                            count,
                            flag(*transfer == Transfer::Collective),
                            flag(*verify),
                        ],
                    ),
                    FileCall::Sync => ("sync_raw", vec![file]),
                    FileCall::Close => ("close_raw", vec![file]),
                }
            }
            Call::AbortJob(code) => {
                return self.try_mpi(
                    "MPI_Abort",
                    &format!("MPI_COMM_WORLD, {code}"),
                    "MPI_COMM_WORLD",
                );
            }
            Call::Abort => return self.code.line("abort();"),
        };
        self.call_helper(helper, arguments.join(", "));
    }

    /// A call whose error MPI returns.
    pub fn try_mpi(&mut self, call: &str, arguments: &str, object: &str) {
        self.code.line(format!("TRY({call}({arguments}), {});", literal(object)));
    }
}
