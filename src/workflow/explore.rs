//! `h5repro explore`

use std::path::Path;

use super::bench::{Bench, SearchArgs};
use super::lab::Point;
use super::subject::count;
use crate::diagnose::{Diagnosis, Evidence};
use crate::evidence::event::Site;
use crate::evidence::outcome::{Outcome, REPEATS};
use crate::report::exploration::{Discovery, Exploration, Found, Repeats};
use crate::report::{Finding, Trial};
use crate::search::explore::{self, Blame, Probe};
use crate::search::trials::Pace;
use crate::util::{Error, ExitStatus, flags, os, text};

/// The trials in which the subject has to pass first, and those that each grave finding is given.
const TRIALS: u32 = 3;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  h5repro explore mpio-collective
  h5repro explore -n 4 --budget 1h -- ./app input.nml")]
pub struct Args {
    #[command(flatten)]
    search: SearchArgs,

    /// The number of trials with random delays
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = count(0..=*REPEATS.end()))]
    repeat: u32,
}

pub fn run(args: Args) -> Result<ExitStatus, Error> {
    let request = args.search.request()?;
    let original = args.search.point("original".into(), None);
    args.search.search("explore", &request, &original, |bench| {
        let mut explorer = Explorer {
            args: &args,
            bench,
            original: &original,
            found: Default::default(),
            usual: Vec::new(),
        };
        let ended = explorer.explore();
        let (inquiry, ended) = explorer.bench.inquiry(ended);
        let report = Exploration::new(inquiry, explorer.found);
        explorer.bench.publish(&report)?;
        ended.map(|()| report.inquiry.status(report.has_answer()))
    })
}

/// One trial.
struct Sighting {
    outcome: Outcome,
    signature: Option<String>,
    seed: Option<u32>,
    blame: Option<Blame>,
    /// Whether the last of its faults fired.
    has_struck: bool,
    sites: Vec<Vec<Site>>,
    errors: explore::Errors,
}

impl Sighting {
    fn of(
        trial: &Trial,
        diagnosis: Option<&Diagnosis>,
        evidence: Option<&Evidence>,
        usual: &explore::Errors,
    ) -> Self {
        Self {
            outcome: trial.outcome,
            signature: trial.signature.clone(),
            seed: trial.seed,
            blame: diagnosis
                .zip(evidence)
                .and_then(|(diagnosis, evidence)| explore::blame(diagnosis, evidence, usual)),
            has_struck: evidence
                .is_some_and(|e| e.strikes().last().is_some_and(|ranks| !ranks.is_empty())),
            errors: evidence.map(explore::errors).unwrap_or_default(),
            sites: evidence.map(explore::sites).unwrap_or_default(),
        }
    }
}

struct Explorer<'a, 'b> {
    args: &'a Args,
    bench: &'a mut Bench<'b>,
    original: &'a Point,
    found: Found,
    /// Those of a trial that has passed.
    usual: explore::Errors,
}

impl Explorer<'_, '_> {
    /// The likeliest to find something come first, in case the time runs out.
    fn explore(&mut self) -> Result<(), Error> {
        self.bench.original().options.census = true;
        let mut sightings = self.launch(self.original, Pace::Plain, TRIALS)?;
        self.bench.original().options.census = false;
        self.found.passes =
            Some(sightings.iter().all(|sighting| sighting.outcome == Outcome::Pass));
        let Some(census) = sightings.pop_if(|_| self.found.passes == Some(true)) else {
            return sightings
                .iter()
                .try_for_each(|sighting| self.note(self.original, None, sighting));
        };
        let [failures, delays] = explore::probes(&census.sites);
        self.usual = census.errors;
        self.found.sites = failures.len();
        self.bench
            .say(&format!("{} to fail and to delay", text::count(failures.len(), "MPI-IO call")));

        failures.iter().try_for_each(|probe| self.probe(probe))?;
        while let left @ 1.. = self.args.repeat - self.found.perturbed {
            let batch = left.min(self.args.search.jobs);
            let sightings = self.launch(self.original, Pace::Perturbed, batch)?;
            self.found.perturbed += sightings.len().max(1) as u32;
            sightings.iter().try_for_each(|sighting| self.note(self.original, None, sighting))?;
        }
        delays.iter().try_for_each(|probe| self.probe(probe))
    }

    fn launch(&mut self, point: &Point, pace: Pace, count: u32) -> Result<Vec<Sighting>, Error> {
        let usual = &self.usual;
        let sightings =
            self.bench.examine(point, (pace, count), &|trial, diagnosis, evidence| {
                Sighting::of(trial, diagnosis, evidence, usual)
            })?;
        Ok(sightings.unwrap_or_else(|obstacle| {
            self.found.notes.push(format!("{}: {obstacle}", point.label));
            Vec::new()
        }))
    }

    fn probe(&mut self, probe: &Probe) -> Result<(), Error> {
        let mut point = Point { label: probe.fault.to_string(), ..self.original.clone() };
        point.experiment.named.changes.faults.push(probe.fault.clone());
        for sighting in self.launch(&point, Pace::Plain, 1)? {
            self.found.add_probe(probe, sighting.outcome, sighting.has_struck);
            self.note(&point, Some(probe).filter(|_| sighting.has_struck), &sighting)?;
        }
        Ok(())
    }

    fn note(
        &mut self,
        point: &Point,
        probe: Option<&Probe>,
        sighting: &Sighting,
    ) -> Result<(), Error> {
        let Some(finding) = self.finding(point, sighting) else { return Ok(()) };
        let is_same = |known: &&mut Discovery| {
            known.finding.diagnosis.signature == finding.diagnosis.signature
                && known.blame == sighting.blame
        };
        let fault = probe.map(|probe| probe.fault.to_string());
        if let Some(known) = self.found.findings.iter_mut().find(is_same) {
            known.finding.count += 1;
            known.also_with.extend(fault);
            return Ok(());
        }
        let seed = sighting.seed.map(|seed| seed.to_string());
        // A command may have been given this limit unasked.
        let stall = self
            .bench
            .original()
            .options
            .limits
            .stall
            .map(|limit| format!("{}s", limit.as_secs_f64()));
        let flags = [("--fault", &fault), ("--seed", &seed), ("--stall", &stall)];
        let flags: Vec<_> = flags
            .iter()
            .filter_map(|(flag, value)| Some([*flag, value.as_deref()?]))
            .flatten()
            .collect();
        let discovery =
            Discovery::new(finding, sighting.blame, probe, sighting.seed, command(&flags));
        self.found.findings.push(discovery);
        if sighting.outcome == Outcome::Error || self.found.passes == Some(false) {
            return Ok(());
        }
        let mut again = point.clone();
        if let Some(seed) = sighting.seed {
            again.label += &format!(", seed {seed}");
            again.experiment.conditions.seed = Some(seed);
        }
        let repeats = self.launch(&again, Pace::Plain, TRIALS - 1)?;
        let hits = repeats.iter().filter(|repeat| repeat.signature == sighting.signature).count();
        self.found.findings.last_mut().expect("it has been added").repeated =
            Some(Repeats { same: hits, trials: repeats.len() });
        Ok(())
    }

    /// With its paths made relative to the exploration's own directory.
    fn finding(&self, point: &Point, sighting: &Sighting) -> Option<Finding> {
        let run =
            self.bench.report_of(&point.label).filter(|_| sighting.outcome != Outcome::Unusable)?;
        let is_it =
            |finding: &&Finding| Some(&finding.diagnosis.signature) == sighting.signature.as_ref();
        let mut finding = Finding { count: 1, ..run.findings.iter().find(is_it)?.clone() };
        let directory = Path::new(run.setting.directory.as_ref()?);
        let directory = directory.strip_prefix(&self.bench.directory.shown).ok()?;
        let paths = finding.backtraces.iter_mut().map(|file| &mut file.path);
        for path in paths.chain([&mut finding.directory]) {
            *path = os::lossy(directory.join(&*path));
        }
        Some(finding)
    }
}

/// This command line as one of `run`, with these flags.
fn command(flags: &[&str]) -> String {
    let arguments = std::env::args_os().skip(2).map(os::lossy);
    let mut line: Vec<_> =
        ["h5repro", "run"].map(String::from).into_iter().chain(arguments).collect();
    let own = line.iter().position(|word| word == "--").unwrap_or(line.len());
    line.extract_if(..own, |word| word == "--json").for_each(drop);
    flags::changed(&line, &["--out", "--budget", "--build", "--repeat", "--seed", "--stall"], flags)
}
