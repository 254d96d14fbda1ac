//! `ISSUE.md`: the fields of an upstream project's form, filled in.

use itertools::Itertools;

use super::reproducer::{self, SCRIPT};
use crate::evidence::Libraries;
use crate::evidence::fault::{Effect, Fault};
use crate::evidence::outcome::Outcome;
use crate::report::prose::{Block, Prose};
use crate::report::{C_FILE, Files, Run, SCENARIO_FILE, Stack, TRACE_FILE, run_text};
use crate::system::platform::{DIRECTORY, HDF5_SETTINGS, Origin, Platform};
use crate::system::stack::Family;
use crate::system::stack::settings::Settings;
use crate::util::text;

/// GitHub's limit for the text of an issue.
const MAX_CHARACTERS: usize = 65_536;
const UNKNOWN: &str = "not recorded";

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumMessage, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Upstream {
    Hdf5,
    Openmpi,
    Mpich,
}

impl Upstream {
    pub fn family(self) -> Option<&'static Family> {
        match self {
            Self::Hdf5 => None,
            Self::Openmpi => Some(Family::OPEN_MPI),
            Self::Mpich => Some(Family::MPICH),
        }
    }
}

pub struct Issue<'a> {
    pub upstream: Upstream,
    pub run: &'a Run,
    /// The bundle's other files.
    pub files: &'a Files,
    /// Whether the logs have only the messages of HDF5 and MPI.
    pub lacks_output: bool,
    /// What a maintainer should know before taking it for the library's fault.
    pub warnings: &'a [String],
    /// What the searches found, and what the bundle lacks.
    pub context: Prose,
}

fn fired(run: &Run) -> impl Iterator<Item = &Fault> {
    run.faults.iter().filter(|injection| injection.trials > 0).map(|injection| &injection.fault)
}

/// Why a run's failure may be none of the library's.
pub fn caveats(run: &Run) -> impl Iterator<Item = String> {
    let is_fatal = |fault: &Fault| matches!(fault.effect, Effect::Kill | Effect::Abort);
    let caveats = [
        (
            run.findings
                .first()
                .is_some_and(|finding| finding.diagnosis.first_difference.is_some()),
            "The ranks make different collective HDF5 calls. Unless an earlier error led to that, the mistake is the program's.",
        ),
        (
            run.outcome == Outcome::Crash && fired(run).any(is_fatal),
            "The signal is one that h5repro was asked to inject, and no fault of the library's.",
        ),
    ];
    caveats.into_iter().filter(|(applies, _)| *applies).map(|(_, words)| words.into())
}

/// How much there is room for.
#[derive(Clone, Copy)]
struct Room {
    quotes_files: bool,
    groups: usize,
    /// Of any one paragraph or listing.
    characters: usize,
}

impl Issue<'_> {
    /// The text, and what had to be cut from it.
    pub fn write(&self) -> (String, Option<&'static str>) {
        let whole = Room { quotes_files: true, groups: 4, characters: usize::MAX };
        let attempts = [
            (whole, None),
            (Room { quotes_files: false, ..whole }, Some("the files that it would quote")),
            (
                Room { quotes_files: false, groups: 2, characters: 2000 },
                Some("the files that it would quote, and the ends of long texts"),
            ),
        ];
        let mut written = (String::new(), None);
        for (room, cut) in attempts {
            let mut prose = self.form(room).clipped(room.characters);
            prose.paragraphs(cut.map(|cut| {
                format!("Cut from this text for its length: {cut}. The bundle has them.")
            }));
            written = (prose.markdown(), cut);
            if written.0.chars().count() <= MAX_CHARACTERS {
                break;
            }
        }
        (text::clipped(&written.0, MAX_CHARACTERS), written.1)
    }

    pub fn title(&self) -> String {
        let Some(finding) = self.run.findings.first() else { return self.run.summary.clone() };
        let diagnosis = &finding.diagnosis;
        let what = diagnosis.kind.map_or(diagnosis.outcome.to_string(), |kind| kind.to_string());
        let what = if diagnosis.outcome == Outcome::Corrupt { "wrong data".into() } else { what };
        let calls = diagnosis.groups.iter().filter_map(|group| match self.upstream {
            Upstream::Hdf5 => group.hdf5_call.as_ref().or(group.mpi_call.as_ref()),
            _ => group.mpi_call.as_ref().or(group.hdf5_call.as_ref()),
        });
        let calls = text::join(calls.unique().take(2), " and ");
        let place = if calls.is_empty() { calls } else { format!(" in {calls}") };
        let fault = fired(self.run).next().map(|fault| format!(" with the injected fault {fault}"));
        text::sentence(&format!(
            "{what}{place}{} ({})",
            fault.unwrap_or_default(),
            self.run.stack_and_ranks()
        ))
        .trim_end_matches('.')
        .into()
    }

    fn form(&self, room: Room) -> Prose {
        let (platform, loaded) = (self.platform(), self.libraries());
        let field = |label: &str, value: Option<String>| {
            format!("{label}: {}", value.as_deref().filter(|v| !v.is_empty()).unwrap_or(UNKNOWN))
        };
        let installed = |origin: &Origin, library: &str| match &origin.package {
            Some(package) => format!("from {package}"),
            None => format!("at {library}, from no package that h5repro knows of"),
        };
        // The ranks of a program without HDF5, or with a static one, reveal none.
        let [hdf5, mpi] = self.run.setting.stack.as_ref().map(Stack::known).unwrap_or_default();
        let hdf5 = hdf5.map(|version| {
            format!("{version}, {}", installed(&platform.hdf5, &loaded.hdf5_library))
        });
        let source = mpi.as_ref().map(|_| installed(&platform.mpi, &loaded.mpi_library));
        let mpi_in_full =
            mpi.as_ref().zip(source.as_ref()).map(|(mpi, source)| format!("{mpi}, {source}"));
        let hosts = match self.run.setting.hosts.len() {
            0 => platform.network.clone(),
            1 => format!("all ranks on one host; {}", platform.network),
            hosts => format!("ranks on {hosts} hosts; {}", platform.network),
        };
        let system = [
            field("Operating system/version", Some(platform.os.clone())),
            field("Computer hardware", Some(platform.hardware.clone())),
            field("Network type", Some(hosts)),
            field("File system", platform.file_system.clone()),
            field("HDF5", hdf5.clone()),
        ];

        let mut prose = Prose::titled(self.title());
        let subheading = |words: &str| Block::Subheading(words.into());
        match self.upstream {
            Upstream::Hdf5 => {
                let settings = Settings(self.file(HDF5_SETTINGS).unwrap_or(""));
                let compilers = [
                    settings.compiler().map(|compiler| format!("HDF5 was built with {compiler}")),
                    platform.compiler.as_ref().map(|compiler| format!("the system has {compiler}")),
                ];
                let options =
                    settings.options().map(|options| format!("{options} (all in {HDF5_SETTINGS})"));
                prose.heading("Describe the bug").append(self.description(room));
                prose.heading("Expected behavior").paragraph(self.expectation());
                prose.heading("Platform").list([
                    field("HDF5 version", hdf5),
                    field("OS and version", Some(platform.os.clone())),
                    field(
                        "Compiler and version",
                        Some(text::join(compilers.into_iter().flatten(), "; ")),
                    ),
                    field("Build system and generator", settings.build_system()),
                    field("Configure options", options),
                    field("MPI library and version", mpi_in_full),
                    field("Hardware", Some(platform.hardware.clone())),
                    field("File system", platform.file_system.clone()),
                ]);
                prose.heading("Additional context").append(self.reproduction(room, SCENARIO_FILE));
            }
            Upstream::Openmpi => {
                prose.heading("Background information");
                prose
                    .add(subheading("What version of Open MPI are you using?"))
                    .paragraph(mpi.as_deref().unwrap_or(UNKNOWN));
                prose
                    .add(subheading("Describe how Open MPI was installed"))
                    .paragraph(text::sentence(source.as_deref().unwrap_or(UNKNOWN)));
                prose
                    .add(subheading("Please describe the system on which you are running"))
                    .list(system);
                prose.heading("Details of the problem").append(self.description(room));
                prose
                    .remark("Expected", self.expectation())
                    .append(self.reproduction(room, C_FILE));
                prose.append(self.accounts(room));
            }
            Upstream::Mpich => {
                prose
                    .heading("The error")
                    .append(self.description(room))
                    .remark("Expected", self.expectation());
                prose.heading("The installation").list(
                    [
                        field("Version", mpi_in_full),
                        field("Hosts", Some(self.run.setting.hosts.iter().take(32).join(", "))),
                    ]
                    .into_iter()
                    .chain(system),
                );
                prose.append(self.accounts(room));
                prose
                    .heading("The command, and a reproducer")
                    .append(self.reproduction(room, C_FILE));
            }
        }
        prose.append(self.context.clone());
        prose
    }

    fn platform(&self) -> Platform {
        self.run.setting.platform.clone().unwrap_or_default()
    }

    fn libraries(&self) -> Libraries {
        self.run.setting.stack.as_ref().map(|stack| stack.libraries.clone()).unwrap_or_default()
    }

    fn file(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.files.get(name)?).ok()
    }

    fn description(&self, room: Room) -> Prose {
        let (run, mut prose) = (self.run, Prose::default());
        let about = [&run.setting.subject.description, &run.setting.subject.source];
        prose.paragraphs(
            Some(text::join(about.into_iter().flatten(), " ")).filter(|about| !about.is_empty()),
        );
        prose
            .paragraph(format!("{} {}", run.summary, run_text::tally(run)))
            .append(run_text::caveats(run));
        if let [worst, others @ ..] = &run.findings[..] {
            prose.append(run_text::explanation(run, worst));
            prose.append(run_text::backtraces(&worst.diagnosis, room.groups));
            let others = others.iter().take(room.groups);
            prose.paragraphs(others.map(|other| {
                format!("There was also {}: {}.", other.title(), other.diagnosis.summary)
            }));
        }
        prose.notes(Some(self.warnings.join(" ")).filter(|all| !all.is_empty()).as_slice());
        prose
    }

    fn expectation(&self) -> &'static str {
        match self.run.outcome {
            Outcome::Hang => {
                "Every call returns on every rank: with success, or else with an error that lets the job end."
            }
            Outcome::Crash => {
                "No rank dies of a signal. A call that can't be carried out returns an error."
            }
            Outcome::Corrupt => {
                "The data reads back as it was written, or else some call returns an error."
            }
            Outcome::Error => "Every call succeeds, and every rank exits with status 0.",
            Outcome::Misuse => {
                "The job keeps the rules of parallel HDF5, or else some call returns an error."
            }
            Outcome::Timeout => "The job ends within its time limit.",
            Outcome::Unusable => "The job starts.",
            Outcome::Pass => "The job passes, as it did here.",
        }
    }

    /// How to reproduce the failure. `quoted` is the form of the program that these maintainers would rather read.
    fn reproduction(&self, room: Room, quoted: &str) -> Prose {
        let (setting, mut prose) = (&self.run.setting, Prose::default());
        let kinds = [
            ("backtraces", &[".gdb.txt", ".quick.txt"][..]),
            ("last calls", &[".calls.txt"]),
            (if self.lacks_output { "messages from HDF5 and MPI" } else { "output" }, &[".log"]),
        ];
        let has = |end: &&str| {
            self.files.keys().any(|name| name.contains("/rank-") && name.ends_with(end))
        };
        let kinds =
            kinds.iter().filter(|(_, ends)| ends.iter().any(has)).map(|(kind, _)| kind).join(", ");
        let evidence = if kinds.is_empty() {
            "report.html".into()
        } else {
            format!("the ranks' {kinds}, and report.html")
        };
        prose.paragraph(match self.files.contains_key(SCRIPT) {
            true => format!(
                "The attached bundle has {evidence}. Its {SCRIPT} runs {} until it fails.",
                setting.subject.program().0
            ),
            false => {
                format!("The attached bundle has {evidence}. The program itself is not in it.")
            }
        });
        let assignments = |all: &[(String, String)]| {
            all.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>()
        };
        let variables =
            [assignments(&self.platform().variables), assignments(&setting.env)].concat();
        let program = setting
            .subject
            .file
            .iter()
            .flat_map(|_| reproducer::command(&setting.subject, "."))
            .chain(setting.subject.is(TRACE_FILE).then(|| TRACE_FILE.into()))
            .chain(setting.subject.arguments.clone());
        let launch = setting.stack.iter().flat_map(|stack| stack.launcher.clone()).chain(program);
        let own =
            format!("{}  # h5repro {}", text::shell_line(&setting.command_line), self.run.h5repro);
        let each = if setting.attached.is_some() { "each rank" } else { "each trial" };
        prose.code("sh", &format!("{own}\n{}  # {each}", text::shell_line(launch)));
        let label = if self.upstream == Upstream::Openmpi {
            "MCA settings and other variables"
        } else {
            "Variables"
        };
        match &variables[..] {
            [] => prose.remark(label, "none for HDF5 or MPI."),
            set => prose.field(label, text::shell_line(set)),
        };
        let (quoted, language) = match quoted {
            _ if setting.subject.is(TRACE_FILE) => (TRACE_FILE, "text"),
            _ if let Some((file, language)) = setting.subject.source_file() => {
                (file, language.keyword())
            }
            C_FILE => (quoted, "c"),
            _ => (quoted, "yaml"),
        };
        self.quote(&mut prose, quoted, language, room);
        prose
    }

    /// What the MPI says of its own build.
    fn accounts(&self, room: Room) -> Prose {
        let mut prose = Prose::default();
        let names =
            self.files.keys().filter(|name| name.starts_with(DIRECTORY) && *name != HDF5_SETTINGS);
        names.for_each(|name| self.quote(&mut prose, name, "text", room));
        prose
    }

    fn quote(&self, prose: &mut Prose, name: &str, language: &'static str, room: Room) {
        if let Some(text) = self.file(name).filter(|_| room.quotes_files) {
            prose.fold(name, Prose::default().code(language, text).clone());
        }
    }
}
