//! Prints a scenario as one C99 file. This is the reference engine: it has every step, and the worker
//! makes the same HDF5 calls for the steps that it has.
//!
//! The steps are printed here; the fixed parts are in the `.jinja` files, which leave out what a
//! scenario doesn't use. [`transcript`] reads what the program prints.

mod access;
mod actions;
mod code;
mod creation;
mod data;
mod expr;
mod faults;
mod function;
mod mpi;
#[cfg(test)]
mod tests;
mod text;
pub mod transcript;
mod types;

use std::collections::BTreeSet;

use indexmap::IndexSet;
use minijinja::value::Serde;
use serde_json::json;

use crate::evidence::fault::{Effect, Fault};
use crate::scenario::Scenario;
use crate::scenario::plan::{
    self, Action, Communicator, Datatype, Element, Hdf5Call, Io, Pattern, Plan, Selection, Type,
    expr::RANK, expr::RANKS,
};
use crate::system::stack::Launcher;
use access::Accesses;
use function::{Function, Variables};

/// How the file is to be built and launched.
pub struct Recipe {
    source: String,
    executable: String,
    compiler: String,
    /// The launcher, with the arguments that give the scenario's ranks.
    launcher: Vec<String>,
}

impl Recipe {
    /// A recipe that names programs without their paths, since the file is for other machines too.
    pub fn new(
        [source, executable]: [String; 2],
        compiler: String,
        launcher: Option<&Launcher>,
        ranks: u32,
    ) -> Self {
        let launcher = match launcher {
            Some(launcher) => {
                let name = crate::util::os::lossy(launcher.path.file_name().unwrap_or_default());
                [name].into_iter().chain(launcher.arguments(ranks, false)).collect()
            }
            None => vec!["mpiexec".into(), "-n".into(), ranks.to_string()],
        };
        Self { source, executable, compiler, launcher }
    }
}

/// A name for a program, as close to `name` as is safe in a shell.
pub fn stem(name: &str) -> String {
    let stem = text::word(name, '-');
    Some(stem.trim_matches('-')).filter(|stem| !stem.is_empty()).unwrap_or("scenario").into()
}

/// The gist of a compiler's complaint about an exported file: its own `#error`, or else all of it.
pub fn compiler_error(complaint: &str) -> &str {
    let own = complaint.lines().find_map(|line| line.split_once("#error \"")?.1.strip_suffix('"'));
    own.unwrap_or(complaint)
}

/// What the functions have in common, and what they have been found to need.
struct Shared<'p> {
    exprs: expr::Printer<'p>,
    variables: Variables,
    faults: &'p [Fault],
    /// The plan's, in the order of writing.
    actions: Vec<&'p Action>,
    /// The most dimensions that any object has.
    dimensions: usize,
    is_strided: bool,
    accesses: Accesses,
    has_mpi_steps: bool,
    has_scales: bool,
    globals: mpi::Globals,
    helpers: BTreeSet<&'static str>,
    /// The types of objects, and those whose values are written or read.
    types: types::Types,
    values: IndexSet<Type>,
}

pub fn export(scenario: &Scenario, recipe: &Recipe) -> String {
    let plan = &scenario.plan;
    let calls: Vec<_> = plan.hdf5_calls().collect();
    let data = || calls.iter().filter_map(|call| Some(call.io?.data));
    let shapes = calls
        .iter()
        .filter_map(|call| call.shape)
        .chain(data().filter_map(|it| Some(&it.memory_space.as_ref()?.shape)));
    let mut shared = Shared {
        actions: plan::actions(&plan.steps).into_iter().map(|action| action.value).collect(),
        has_scales: false,
        exprs: expr::Printer::new(plan),
        variables: Variables::new(
            calls.iter().map(|call| call.object),
            &scenario.dry_run.several_open,
        ),
        is_strided: calls.iter().filter_map(|call| call.io).any(is_strided),
        faults: &scenario.faults,
        dimensions: shapes.map(|shape| shape.len()).fold(1, usize::max),
        accesses: Accesses::default(),
        has_mpi_steps: plan.mpi_steps().next().is_some(),
        globals: mpi::Globals::default(),
        helpers: BTreeSet::new(),
        types: types::Types::default(),
        values: IndexSet::new(),
    };
    let main = main(plan, &mut shared);
    let verify = verify(plan, &mut shared);

    let params = plan.params.iter().filter(|(name, _)| shared.exprs.take_use(name));
    let communicators =
        plan.communicators.iter().map(|(name, _)| Communicator::Split(name.clone()));
    let (converts, mut valued) =
        (data().any(|it| it.memory_type.is_some()), types::Types::default());
    shared.values.iter().for_each(|datatype| valued.add(datatype));
    render(&json!({
        "header": header(scenario, recipe, &calls),
        "requirements": requirements(&calls, &shared),
        "tables": shared.exprs.tables.take().iter().map(|name| table(name, &plan.tables[name])).collect::<Vec<_>>(),
        "params": params.map(|(name, value)| (expr::param(name), integer(*value))).collect::<Vec<_>>(),
        "communicators": communicators.map(|name| access::communicator(&name)).collect::<Vec<_>>(),
        "on_error": plan.on_error,
        "leaves_open": plan.leaves_open,
        "faults": faults::wrappers(&scenario.faults, verify.is_some()),
        "kills": scenario.faults.iter().any(|fault| fault.effect == Effect::Kill),
        "accesses": shared.accesses.functions(),
        "helpers": shared.helpers,
        "types": shared.types.ids(),
        "making_types": shared.types.making(),
        "setters": valued.setters(),
        "values": shared.values.iter().map(|it| types::Valued::of(it, converts)).collect::<Vec<_>>(),
        "has_scalars": calls.iter().any(is_scalar_dataset),
        "has_scales": shared.has_scales,
        "deflates": deflates(&calls),
        "renames": calls.iter().any(|call| call.renamed().is_some()),
        "dimensions": shared.dimensions,
        "is_strided": shared.is_strided,
        "uses_hdf5": needs_hdf5(scenario),
        "mpi": shared.has_mpi_steps.then_some(&shared.globals),
        "period": Datatype::PERIOD,
        "terms": Datatype::TERMS,
        "main": main,
        "verify": verify,
        "max_reports": crate::evidence::event::MAX_REPORTS,
        "multiplier": Pattern::MULTIPLIER,
        "piece_bytes": Element::PIECE_BYTES,
    }))
}

fn needs_hdf5(scenario: &Scenario) -> bool {
    let plan = &scenario.plan;
    plan.uses_hdf5() || scenario.faults.iter().any(|fault| fault.call.name().starts_with("H5"))
}

fn deflates(calls: &[Hdf5Call]) -> bool {
    calls.iter().filter_map(|call| call.creation).any(|own| own.deflate.is_some())
}

fn is_strided(io: Io) -> bool {
    matches!(&io.data.selection, Selection::Slab(slab) if slab.stride.is_some())
        || io.data.memory_space.as_ref().is_some_and(|space| space.part.stride.is_some())
}

fn is_scalar_dataset(call: &Hdf5Call) -> bool {
    call.object.kind == plan::Kind::Dataset
        && call.io.is_some_and(|io| io.data.selection.dimensions() == 0)
}

/// What the template needs for the function that looks a table up.
fn table(name: &str, table: &plan::Table) -> serde_json::Value {
    let mut items = code::Code::default();
    let lengths = table.shape.iter().map(|length| format!("[{length}]")).collect::<String>();
    items.line(format!("static const long items{lengths} = {};", table.nested(['{', '}'])));
    json!({ "name": name, "function": expr::table(name), "shape": table.shape, "items": items.to_string() })
}

fn render(context: &serde_json::Value) -> String {
    let mut templates = minijinja::Environment::new();
    let syntax = minijinja::syntax::SyntaxConfig::builder()
        .trim_blocks(true)
        .lstrip_blocks(true)
        .keep_trailing_newline(true)
        .build();
    templates.set_syntax(syntax.expect("the default delimiters are valid"));
    templates.set_undefined_behavior(minijinja::UndefinedBehavior::Strict);
    let source = concat!(
        include_str!("head.c.jinja"),
        include_str!("helpers.c.jinja"),
        include_str!("values.c.jinja"),
        include_str!("transfers.c.jinja"),
        include_str!("verify.c.jinja"),
        include_str!("mpi.c.jinja"),
        include_str!("main.c.jinja")
    );
    templates.render_str(source, Serde(context)).expect("the templates are tested")
}

/// An integer in C, which has no literal for the least one.
fn integer(value: i64) -> String {
    if value == i64::MIN { "INT64_MIN".into() } else { value.to_string() }
}

fn main(plan: &Plan, shared: &mut Shared) -> [String; 2] {
    let mut main = Function::new(shared);
    plan.communicators.iter().for_each(|(name, division)| main.split(name, division));
    main.steps(&plan.steps, Function::action);
    main.finish()
}

/// The declarations and statements of `verify`, if there are audits. Where all are of one file, it
/// is opened once.
fn verify(plan: &Plan, shared: &mut Shared) -> Option<[String; 2]> {
    let audits = plan::actions(&plan.audits);
    let first = audits.first()?.value;
    let file = first.object.file();
    let is_shared = |audit: &crate::scenario::location::Located<&plan::Audit>| {
        (audit.object.file(), &audit.open) == (file, &first.open)
    };
    let mut verify = Function::new(shared);
    if file.name.parts.is_empty() && audits.iter().all(is_shared) {
        verify.reading(first, |verify| verify.repeat(RANK, RANKS, &plan.audits, Function::audit));
    } else {
        verify.repeat(RANK, RANKS, &plan.audits, |verify, audit| {
            verify.reading(audit, |verify| verify.audit(audit))
        });
    }
    Some(verify.finish())
}

/// What the calls need of HDF5: each a condition for the preprocessor, and the lack in words.
fn requirements(calls: &[Hdf5Call], shared: &Shared) -> BTreeSet<(String, String)> {
    let openings = calls.iter().filter_map(|call| call.opening);
    let deflate = deflates(calls).then(|| {
        ("!defined(H5_HAVE_FILTER_DEFLATE)".into(), "this HDF5 was built without deflate".into())
    });
    let multi = shared.helpers.contains("transfer_queued").then(|| {
        ("!H5_VERSION_GE(1, 14, 0)".into(), "a transfer of several datasets needs HDF5 1.14".into())
    });
    openings
        .flat_map(|opening| access::requirements(&opening.open.access))
        .chain(deflate)
        .chain(multi)
        .collect()
}

/// The lines of the comment at the top.
fn header(scenario: &Scenario, recipe: &Recipe, calls: &[Hdf5Call]) -> Vec<String> {
    let Recipe { source, executable, compiler, launcher } = recipe;
    let command = |words: Vec<String>| {
        crate::util::text::join(words.iter().map(|word| text::shell_word(word)), " ")
    };
    let (program, source) = (format!("./{executable}"), format!("./{source}"));
    let env = scenario.env.iter().map(|(name, value)| format!("{name}={value}"));
    let env = (!scenario.env.is_empty()).then(|| "env".to_owned()).into_iter().chain(env);
    let plain = |path: &str| {
        path.strip_prefix("./").filter(|name| !name.starts_with('-')).unwrap_or(path).to_owned()
    };
    let builder = match compiler.strip_prefix("h5pcc").filter(|_| !needs_hdf5(scenario)) {
        Some(suffix) => vec![format!("mpicc{suffix}")],
        None => vec![compiler.clone(), "-shlib".into()],
    };
    let build = [builder, vec!["-g".into(), plain(&source), "-o".into(), plain(&program)]].concat();
    let run = launcher.iter().cloned().chain(env).chain([program]).collect();

    let files = calls.iter().filter(|call| call.creates).filter_map(|call| {
        let (file, is_split) = (call.object, call.opening?.open.driver.is_split());
        Some(if is_split { format!("{file}.meta, {file}.raw") } else { file.to_string() })
    });
    let files =
        files.chain(scenario.plan.mpi_steps().filter_map(|mpi| Some(mpi.file()?.name.clone())));
    let files = crate::util::text::join(files.collect::<BTreeSet<_>>(), ", ");
    let warning = if files.is_empty() { files } else { format!(" It overwrites {files}.") };
    let about = format!("{}, exported by h5repro.{warning}", scenario.name);
    let prose = [Some(&about), scenario.description.as_ref(), scenario.source.as_ref()];
    let options = textwrap::Options::new(97)
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    let prose =
        prose.into_iter().flatten().flat_map(|paragraph| textwrap::wrap(paragraph, &options));
    let commands =
        [format!("Build: {}", command(build)), format!("Run:   {}", command(run)), String::new()];
    commands.into_iter().chain(prose.map(|line| text::comment(&line))).collect()
}
