//! The arguments that several verbs share.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use crate::evidence::fault::Fault;
use crate::evidence::outcome::{Expectation, Outcome};
use crate::protocol::shared_state::MAX_FAULTS;
use crate::scenario::{self, Overrides, Scenario, Source, catalogue};
use crate::system::stack::{Choice, FORMS};
use crate::trace::{self, Trace};
use crate::util::{Error, os, text};
use crate::workflow::bundle;

const MAX_SCENARIO_BYTES: u64 = 4 << 20;

#[derive(Clone, clap::Args)]
pub struct Named {
    /// A scenario file, a trace, a bundle, or a name from `h5repro list`; or, to run, a C file
    #[arg(value_name = "SUBJECT")]
    pub path: Option<PathBuf>,

    #[command(flatten)]
    pub changes: Changes,

    /// A scenario to take in place of the file's.
    #[arg(skip)]
    pub source: Option<Source>,
}

#[derive(Clone, Default, clap::Args)]
pub struct Changes {
    /// Change a scenario's param, a key such as fill.transfer, or {NAME} among a program's arguments;
    /// may be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    pub set: Vec<String>,

    /// Inject a fault: CALL@rank=R,nth=K,do=fail|fail-after|delay:50ms|abort|kill; may be repeated
    #[arg(long = "fault", value_name = "FAULT")]
    pub faults: Vec<Fault>,
}

#[derive(clap::Args)]
pub struct RankCount {
    /// The number of ranks [default: the scenario's, or 2]
    #[arg(short = 'n', long = "ranks", id = "ranks", value_name = "N", value_parser = count(scenario::RANKS))]
    pub given: Option<u32>,
}

#[derive(clap::Args)]
pub struct OneStack {
    #[arg(long = "stack", value_name = "STACK", default_value = "system", help = format!("One of {FORMS}"))]
    pub choice: Choice,
}

#[derive(clap::Args)]
pub struct Wish {
    /// Succeed only if some trial has this outcome
    #[arg(long, value_name = "OUTCOME", ignore_case = true)]
    pub expect: Option<Outcome>,

    /// Succeed even if some trials have this outcome; may be repeated
    #[arg(long, value_name = "OUTCOME", ignore_case = true)]
    pub allow: Vec<Outcome>,
}

impl Wish {
    pub fn expectation(&self) -> Expectation {
        Expectation { outcome: self.expect, allow: self.allow.clone() }
    }
}

pub fn count(range: RangeInclusive<u64>) -> clap::builder::RangedU64ValueParser<u32> {
    range.into()
}

/// Reads a probability, such as `0.05` or `5%`.
pub fn share(range: RangeInclusive<f64>) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| {
        let (number, scale) = text.strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
        let share = number.trim().parse::<f64>().ok().map(|number| number / scale);
        share
            .filter(|share| range.contains(share))
            .ok_or_else(|| format!("expected a number from {} to {}", range.start(), range.end()))
    }
}

impl Named {
    pub fn is_c_file(&self) -> bool {
        self.path.as_deref().and_then(Path::extension).is_some_and(|extension| extension == "c")
    }

    /// `None` if the subject is no trace.
    pub fn trace(&self, ranks: Option<u32>) -> Result<Option<Trace>, Error> {
        let is_trace = |path: &&Path| self.source.is_none() && trace::format_of(path).is_some();
        let Some(path) = self.path.as_deref().filter(is_trace) else { return Ok(None) };
        if !self.changes.set.is_empty() {
            return Err(Error::Usage("--set can't change a trace".into()));
        }
        match Trace::open(path)? {
            trace if ranks.is_none_or(|ranks| ranks == trace.ranks()) => Ok(Some(trace)),
            trace => Err(Error::Usage(format!(
                "{} is of {}, which -n can't change",
                path.display(),
                text::count(trace.ranks(), "rank")
            ))),
        }
    }

    pub fn load(&self, ranks: Option<u32>) -> Result<(Source, Scenario), Error> {
        let path = self.path.as_deref().filter(|_| !self.is_c_file());
        let source = match (&self.source, path) {
            (Some(source), _) => source.clone(),
            (None, Some(path)) => read(path)?,
            (None, None) => {
                return Err(Error::Usage("name a scenario; `h5repro list` shows some".into()));
            }
        };
        self.changes.load(source, ranks)
    }
}

impl Changes {
    pub fn load(&self, source: Source, ranks: Option<u32>) -> Result<(Source, Scenario), Error> {
        let mut scenario = Scenario::load(&source, &Overrides { ranks, set: self.set.clone() })?;
        scenario.faults = self.faults(scenario.faults, scenario.plan.ranks)?;
        Ok((source, scenario))
    }

    /// The subject's own faults, and then those of the command line.
    pub fn faults(&self, mut faults: Vec<Fault>, ranks: u32) -> Result<Vec<Fault>, Error> {
        for fault in &self.faults {
            fault
                .check(ranks)
                .map_err(|reason| Error::Usage(format!("--fault {fault}: {reason}")))?;
            faults.push(fault.clone());
        }
        if faults.len() > MAX_FAULTS {
            return Err(Error::Usage(format!("a run has at most {MAX_FAULTS} faults")));
        }
        Ok(faults)
    }
}

/// A file wins over a built-in scenario of the same name. A directory doesn't.
pub fn read(path: &Path) -> Result<Source, Error> {
    if bundle::is_one(path) {
        return super::replay::scenario(path);
    }
    let name = os::lossy(path);
    if trace::format_of(path).is_some() {
        return Err(Error::Usage(format!("{name} is a trace, and this takes a scenario")));
    }
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|f| f.take(MAX_SCENARIO_BYTES + 1).read_to_end(&mut bytes));
    let problem = match read.map_err(|error| (error.kind(), error)) {
        Ok(_) if bytes.starts_with(b"\x7fELF") || bytes.starts_with(b"#!/") => {
            format!(
                "{name} is a program, and a program goes after --: h5repro run -- {}",
                text::shell_line([&name])
            )
        }
        Ok(size) if size as u64 > MAX_SCENARIO_BYTES => {
            format!("{name} is larger than a scenario's limit of {} MiB", MAX_SCENARIO_BYTES >> 20)
        }
        Ok(_) => match String::from_utf8(bytes) {
            Ok(text) => return Ok(Source { name, text }),
            Err(error) => {
                let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
                let line = 1 + valid.iter().filter(|&&byte| byte == b'\n').count();
                format!("{name}:{line}: this is not UTF-8; save the file as UTF-8")
            }
        },
        Err((ErrorKind::NotFound | ErrorKind::IsADirectory, error)) => {
            return built_in(&name)
                .map_err(|unknown| Error::Usage(format!("can't read {name}: {error}\n{unknown}")));
        }
        Err((_, error)) => format!("can't read {name}: {error}"),
    };
    Err(Error::Usage(problem))
}

pub fn built_in(name: &str) -> Result<Source, Error> {
    catalogue::find(name).ok_or_else(|| {
        let all = catalogue::all();
        let nearest = text::nearest(name, all.iter().map(Source::stem)).unwrap_or_default();
        Error::Usage(format!(
            "no built-in scenario has that name; the nearest in `h5repro list` is `{nearest}`"
        ))
    })
}
