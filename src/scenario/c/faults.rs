//! Makes faults a part of the program: through PMPI for an MPI call, and a macro for an HDF5 call.

use serde::Serialize;

use super::code::Code;
use super::text::literal;
use crate::evidence::fault::{Effect, Fault};

/// Every MPI function that a fault can strike, one a line.
const PROTOTYPES: &str = include_str!("prototypes.h");

#[derive(Serialize)]
pub struct Wrapper<'a> {
    call: &'a str,
    /// The MPI function's prototype; `None` for an HDF5 call.
    prototype: Option<String>,
    body: String,
}

pub fn prototype(call: &str) -> Option<&'static str> {
    let line = PROTOTYPES.lines().find(|line| line.starts_with(&format!("int {call}(")))?;
    line.strip_suffix(';')
}

/// The wrappers that inject the faults. With `verifies`, the program sets `verifying` while it
/// checks the data, and no fault strikes then.
pub fn wrappers(faults: &[Fault], verifies: bool) -> Vec<Wrapper<'_>> {
    let mut calls: Vec<_> = faults.iter().map(|fault| fault.call.name()).collect();
    calls.sort_unstable();
    calls.dedup();
    calls.into_iter().map(|call| wrapper(call, faults, verifies)).collect()
}

fn wrapper<'a>(call: &'a str, faults: &[Fault], verifies: bool) -> Wrapper<'a> {
    let prototype = prototype(call);
    let (failed, passed) = match prototype.and_then(|text| text.strip_suffix(')')?.split_once('('))
    {
        Some((_, parameters)) => {
            let names = parameters.split(", ").filter(|&parameter| parameter != "void");
            let names = names
                .filter_map(|parameter| parameter.trim_end_matches("[]").rsplit([' ', '*']).next());
            let code = if call.starts_with("MPI_File_") { "MPI_ERR_IO" } else { "MPI_ERR_OTHER" };
            (code, format!("P{call}({})", crate::util::text::join(names, ", ")))
        }
        None => ("1", "0".into()),
    };
    let mut code = Code::default();
    code.line("static long calls;");
    if verifies {
        code.guarded("if (verifying)", &format!("return {passed};"));
    }
    code.line("calls++;");
    for (number, fault) in (1..).zip(faults).filter(|(_, fault)| fault.call.name() == call) {
        code.begin(&format!("if (calls == {}{})", fault.nth, on_ranks(fault)));
        let message = literal(&format!("rank %ld: injected fault {number}: {}", fault.event()));
        code.line(format!("fprintf(stderr, {}\\n\", rank);", &message[..message.len() - 1]));
        match fault.effect {
            Effect::Fail => code.line(format!("return {failed};")),
            Effect::FailAfter => {
                code.line(format!("{passed};"));
                code.line(format!("return {failed};"));
            }
            Effect::Delay(time) => {
                code.line(format!("double until = MPI_Wtime() + {:?};", time.as_secs_f64()));
                code.guarded("while (MPI_Wtime() < until)", "continue;");
            }
            Effect::Abort => code.line("abort();"),
            Effect::Kill => code.line("raise(SIGKILL);"),
        }
        code.end();
    }
    code.line(format!("return {passed};"));
    let wrapped =
        |text| textwrap::fill(text, textwrap::Options::new(98).subsequent_indent("        "));
    Wrapper { call, prototype: prototype.map(wrapped), body: code.to_string() }
}

fn on_ranks(fault: &Fault) -> String {
    let Some(ranks) = &fault.ranks else { return String::new() };
    let run = |run: &std::ops::Range<u32>| match run.len() {
        1 => format!("rank == {}", run.start),
        _ => format!("(rank >= {} && rank < {})", run.start, run.end),
    };
    match ranks.ranges() {
        [one] => format!(" && {}", run(one)),
        many => format!(" && ({})", crate::util::text::join(many.iter().map(run), " || ")),
    }
}
