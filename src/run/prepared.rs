//! Chooses a subject's engine and launcher, and compiles it if need be.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;

use super::RunDirectory;
use super::linkage::has_own_hdf5;
use super::subject::{Planned, Program, Subject};
use crate::evidence::{Language, Libraries};
use crate::inspect::recorder::Wrappers;
use crate::report::{self, C_FILE, EXECUTABLE, TRACE_FILE};
use crate::scenario::c::{self, Recipe};
use crate::scenario::{Engine, Scenario, Source};
use crate::system::cluster::Placement;
use crate::system::stack::{Launcher, NoWorker, Stack, Toolchain, Worker, smpi};
use crate::trace::{REPLAYER, Trace};
use crate::util::os::Scratch;
use crate::util::{Error, MissingRequirement, os, text};

/// A subject with its launcher, before it has a run directory.
pub struct Prepared {
    pub subject: Subject,
    pub launcher: Launcher,
    pub wrappers: Wrappers,
    /// What the ranks must load, as far as that is asked and known.
    pub wanted: Libraries,
    /// The stack's name, and its variables for commands and for ranks.
    pub stack: String,
    pub env: Vec<(String, String)>,
    pub rank_env: Vec<(String, String)>,
    /// The stack's, if it has been looked for.
    pub compiler: Option<String>,
    /// What the program replays.
    pub trace: Option<Arc<Trace>>,
    /// A scenario's text.
    scenario: Option<String>,
    /// A user's Python file.
    script: Option<PathBuf>,
    /// Where a source file was compiled.
    build: Option<Build>,
}

/// C that h5repro has written, with what an error says about it.
struct OwnC<'a> {
    text: &'a str,
    name: &'a str,
    needs: &'a str,
}

/// A source file, and the temporary directory that it is compiled in.
struct Build {
    source: PathBuf,
    directory: Scratch,
}

impl Build {
    /// Makes the directory. Without a `source`, the C file is to be written in it.
    fn new(source: Option<&Path>) -> anyhow::Result<Self> {
        let directory = Scratch::new().context("can't make a directory to compile in")?;
        Ok(Self { source: source.map_or(directory.path().join(C_FILE), Into::into), directory })
    }

    fn executable(&self) -> PathBuf {
        self.directory.path().join(EXECUTABLE)
    }
}

impl Prepared {
    fn new(subject: Subject, launcher: Launcher, wanted: Libraries, stack: &Stack) -> Self {
        let (env, rank_env) = (stack.env().into(), stack.rank_env());
        let hdf5 = match &subject {
            Subject::Scenario(_) => Vec::new(),
            Subject::Program(program) => {
                stack.linked_hdf5(&program.words, program.directory.as_deref())
            }
        };
        Self {
            subject,
            wrappers: Wrappers::for_libraries(launcher.library.as_deref(), &hdf5),
            launcher,
            wanted,
            stack: stack.choice.to_string(),
            env,
            rank_env,
            compiler: None,
            trace: None,
            scenario: None,
            script: None,
            build: None,
        }
    }

    /// Prepares a scenario. `env` is what the ranks get besides their stack's.
    pub fn scenario(
        source: &Source,
        scenario: &Scenario,
        stack: &Stack,
        engine: Option<Engine>,
        env: &[(String, String)],
        placement: &Placement,
    ) -> Result<Self, Error> {
        let engine = match engine {
            _ if !stack.is_simulated() => Engine::for_plan(&scenario.plan, engine)?,
            Some(Engine::Native) => return Err(smpi::refusal("the native engine's calls").into()),
            _ => Some(Engine::for_simulation(&scenario.plan)?),
        };
        let toolchain = stack.toolchain();
        let compiler = toolchain.as_ref().ok().map(|toolchain| toolchain.compiler.clone());
        let prepared = match worker(stack, engine, toolchain.as_ref().ok(), env)? {
            Some(Worker { path, libraries }) => {
                let subject = Subject::Scenario(Planned::new(scenario, Engine::Native, path));
                Self::new(
                    subject,
                    stack.launcher_for_libraries(&libraries, placement)?,
                    libraries,
                    stack,
                )
            }
            None => Self::exported(scenario, stack, &toolchain?, placement)?,
        };
        Ok(Self { scenario: Some(source.text.clone()), compiler, ..prepared })
    }

    fn exported(
        scenario: &Scenario,
        stack: &Stack,
        toolchain: &Toolchain,
        placement: &Placement,
    ) -> Result<Self, Error> {
        let (names, launcher) = ([C_FILE, EXECUTABLE].map(String::from), stack.launcher().ok());
        let recipe = Recipe::new(names, stack.wrapper(), launcher.as_ref(), scenario.plan.ranks);
        let source = OwnC {
            text: &c::export(scenario, &recipe),
            name: "the scenario",
            needs: "a parallel HDF5, of 1.10.5 or later",
        };
        let subject = |executable| Subject::Scenario(Planned::new(scenario, Engine::C, executable));
        Self::compiled(&source, subject, stack, toolchain, placement)
    }

    /// Compiles h5repro's own C, and makes a `subject` of the executable.
    fn compiled(
        OwnC { text, name, needs }: &OwnC,
        subject: impl FnOnce(PathBuf) -> Subject,
        stack: &Stack,
        toolchain: &Toolchain,
        placement: &Placement,
    ) -> Result<Self, Error> {
        let (build, compiler) = (Build::new(None)?, &toolchain.compiler);
        fs::write(&build.source, text).with_context(|| format!("can't write {name}'s C"))?;
        let executable = build.executable();
        toolchain.compile(&build.source, &executable).map_err(|complaint| MissingRequirement {
            problem: format!("{compiler} can't compile {name}: {}", c::compiler_error(&complaint)),
            remedy: format!("It needs {needs}; see `h5repro doctor`."),
        })?;
        let launcher = stack.launcher_for(&executable, &[], placement)?;
        let wanted = toolchain.libraries(Some(&executable));
        Ok(Self {
            build: Some(build),
            compiler: Some(compiler.clone()),
            ..Self::new(subject(executable), launcher, wanted, stack)
        })
    }

    /// Prepares a user's source file. `program` has the file's arguments for its words.
    pub fn source_file(
        source: &Path,
        language: Language,
        mut program: Program,
        stack: &Stack,
        placement: &Placement,
    ) -> Result<Self, Error> {
        stack.require_real(&format!("a {language} file's calls"))?;
        if let Some(interpreter) = language.interpreter() {
            // It runs from its own place, where its imports are.
            program.words.splice(..0, interpreter.iter().map(Into::into).chain([source.into()]));
            let prepared = Self::command(program, stack, placement)?;
            return Ok(Self { script: Some(source.into()), ..prepared });
        }
        let toolchain = stack.toolchain()?.for_language(language)?;
        let build = Build::new(Some(source))?;
        toolchain.compile(source, &build.executable()).map_err(|complaint| {
            Error::Usage(format!(
                "{} can't compile {}:\n{complaint}",
                toolchain.compiler,
                source.display()
            ))
        })?;
        let launcher = stack.launcher_for(&build.executable(), &[], placement)?;
        program.words.insert(0, build.executable().into());
        Ok(Self {
            build: Some(build),
            compiler: Some(toolchain.compiler),
            ..Self::new(Subject::Program(program), launcher, asked_of_programs(stack), stack)
        })
    }

    pub fn replay(trace: &Arc<Trace>, stack: &Stack, placement: &Placement) -> Result<Self, Error> {
        stack.require_real("a trace, unless it is exported for SimGrid's own replay")?;
        if !trace.unreplayable.is_empty() {
            return Err(Error::Unusable(MissingRequirement {
                problem: format!("the trace can't be replayed: it has {}", text::some_of(trace.unreplayable.described())),
                remedy: "Without those lines, which `grep -v unreplayable` drops, the rest may hang where the program doesn't.".into(),
            }));
        }
        let source = OwnC { text: REPLAYER, name: "the replayer", needs: "MPI 3" };
        let subject = |executable: PathBuf| {
            let words = vec![executable.into()];
            Subject::Program(Program { words, directory: None, setup: None, verify: None })
        };
        let prepared = Self::compiled(&source, subject, stack, &stack.toolchain()?, placement)?;
        Ok(Self { trace: Some(Arc::clone(trace)), ..prepared })
    }

    pub fn command(
        program: Program,
        stack: &Stack,
        placement: &Placement,
    ) -> Result<Self, MissingRequirement> {
        stack.require_real("a command")?;
        let name = &program.words[0];
        let found =
            match stack.which_from(name, program.directory.as_deref().unwrap_or(".".as_ref())) {
                Some(found) => found,
                // The set-up may be what makes it.
                None if program.setup.is_some() => name.into(),
                None => {
                    return Err(MissingRequirement {
                        problem: format!("{} is not a program that can be run", name.display()),
                        remedy: "Name a program on PATH, or give its path, as in ./app".into(),
                    });
                }
            };
        if stack.is_binding() && has_own_hdf5(&found) {
            return Err(stack.refusal(
                &found.display().to_string(),
                "an HDF5 that is linked into it",
                "Link it with the shared one, as `h5pcc -shlib` does.",
            ));
        }
        let launcher = stack.launcher_for(&found, &program.words[1..], placement)?;
        Ok(Self::new(Subject::Program(program), launcher, asked_of_programs(stack), stack))
    }

    /// Has a Python file run from its copy in the run directory, since other hosts can't see the original.
    pub fn use_copy_of_script(&mut self, directory: &RunDirectory) {
        if let (Some(script), Subject::Program(program)) = (&self.script, &mut self.subject) {
            let copy = directory.root.join(report::program_file(script));
            program
                .words
                .iter_mut()
                .filter(|word| *word == script)
                .for_each(|word| *word = (&copy).into());
        }
    }

    /// Copies the subject into the run directory, which every host can see.
    pub fn install(&mut self, directory: &RunDirectory) -> anyhow::Result<()> {
        self.scenario.iter().try_for_each(|text| directory.write(report::SCENARIO_FILE, text))?;
        if let Some(source) = self.script.as_ref().or(self.build.as_ref().map(|it| &it.source)) {
            directory.copy(source, &report::program_file(source))?;
        }
        let Some(build) = self.build.take() else { return Ok(()) };
        let executable = directory.copy(&build.executable(), EXECUTABLE)?;
        match &mut self.subject {
            Subject::Scenario(planned) => planned.program = executable,
            Subject::Program(program) => program.words[0] = executable.into(),
        }
        if let (Some(trace), Subject::Program(replayer)) = (&self.trace, &mut self.subject) {
            let copy = directory.root.join(TRACE_FILE);
            os::replace(&copy, |file| trace.write_portable(file)).with_context(|| {
                format!("can't write {}", directory.shown.join(TRACE_FILE).display())
            })?;
            replayer.words.push(copy.into());
        }
        Ok(())
    }
}

/// The libraries that a user's program must load. On a system stack, a user's program may bring any libraries of
/// its own.
fn asked_of_programs(stack: &Stack) -> Libraries {
    let toolchain = stack.is_binding().then(|| stack.toolchain().ok()).flatten();
    toolchain.map(|toolchain| toolchain.libraries(None)).unwrap_or_default()
}

/// The worker, if it is to carry the scenario out; `None` for the C engine.
fn worker(
    stack: &Stack,
    engine: Option<Engine>,
    toolchain: Option<&Toolchain>,
    env: &[(String, String)],
) -> Result<Option<Worker>, MissingRequirement> {
    const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";
    let given = env.iter().rfind(|(name, _)| name == LIBRARY_PATH).map(|(_, value)| value.clone());
    let library_path = given.or(stack.variable(LIBRARY_PATH)).unwrap_or_default();
    let is_given = |worker: &Worker| worker.is_given(toolchain, &library_path);
    let find = || Worker::find(&[&stack.rank_env()[..], env].concat());
    match engine {
        Some(Engine::C) => Ok(None),
        Some(Engine::Native) => match find()? {
            worker if worker.suits(stack) && (!stack.is_binding() || is_given(&worker)) => {
                Ok(Some(worker))
            }
            Worker { libraries, .. } => {
                let built_on = format!("HDF5 {} and {}", libraries.hdf5, libraries.mpi);
                Err(stack.refusal(
                    "h5repro-worker",
                    &built_on,
                    "Leave --engine out, or build h5repro on that stack.",
                ))
            }
        },
        None => match find() {
            Ok(worker) => Ok((worker.suits(stack) && is_given(&worker)).then_some(worker)),
            // Another stack's environment may well mislead the worker.
            Err(reason)
                if toolchain.is_some()
                    && (stack.is_binding() || matches!(reason, NoWorker::Absent(_))) =>
            {
                Ok(None)
            }
            Err(reason) => Err(reason.into()),
        },
    }
}
