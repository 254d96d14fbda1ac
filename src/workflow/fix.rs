//! `h5repro fix`

use std::collections::{BTreeMap, HashSet};

use super::bench::{Bench, Patience, SearchArgs};
use super::experiment::Request;
use super::lab::Point;
use super::subject::{count, share};
use crate::report::fixes::{Fixes, Trialled};
use crate::scenario::edit::{Edit, Editable};
use crate::search::fix::{Attempt, Candidate, Search, Standard, Verdict, Workshop};
use crate::search::remedy::{self, Change, Ground, Keep, Variant};
use crate::search::trials::{self, Pace, Seen, Tally};
use crate::util::{Error, ExitStatus, os, text};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  h5repro fix split-meta.yaml
  h5repro fix split-meta.yaml --keep driver
  h5repro fix -n 4 --verify './check {trial_dir}/out.h5' -- ./app {trial_dir}/out.h5")]
pub struct Args {
    #[command(flatten)]
    search: SearchArgs,

    /// Don't change this, such as driver, fill.transfer, env or repairs; may be repeated
    #[arg(long, value_name = "KNOB")]
    keep: Vec<String>,

    /// Go on until there are this many fixes [default: up to 3, none larger than the first]
    #[arg(long, value_name = "N", value_parser = count(1..=100))]
    fixes: Option<u32>,

    /// The failure rate that a fix must be shown to stay under; less, if the subject fails rarely
    #[arg(long, value_name = "RATE", default_value_t = 0.05, value_parser = share(0.000_01..=0.5))]
    max_rate: f64,

    /// How sure that is to be
    #[arg(long, value_name = "P", default_value_t = 0.95, value_parser = share(0.5..=0.999_999))]
    confidence: f64,

    #[command(flatten)]
    patience: Patience,
}

pub fn run(args: Args) -> Result<ExitStatus, Error> {
    let request = args.search.request()?;
    let editable = args.search.editable(&request)?;
    let keep = Keep::new(&args.keep, editable.as_ref()).map_err(Error::Usage)?;
    let original = args.search.point("original".into(), editable.as_ref());
    args.search.search("fix", &request, &original, |bench| {
        let changes = changes(bench, &request, editable.as_ref())?;
        let variant = Variant { editable: editable.clone(), edits: Vec::new() };
        let mut shop = Shop {
            args: &args,
            bench,
            changes: &changes,
            keep,
            identities: HashSet::from([identity(&variant)]),
            admitted: BTreeMap::from([(Candidate::new(), (variant, original.clone()))]),
        };
        let (mut tally, mut attempts) = (Tally::default(), Vec::new());
        let ended = shop.search(&mut tally, &mut attempts);
        let (inquiry, ended) = shop.bench.inquiry(ended);
        let mut report = Fixes::new(inquiry, &tally, shop.standard(&tally), args.confidence);
        let saved = attempts.iter().try_for_each(|attempt| shop.describe(attempt, &mut report));
        report.conclude();
        shop.bench.publish(&report)?;
        ended.and(saved).map(|()| report.inquiry.status(!report.fixes.is_empty()))
    })
}

fn changes(
    bench: &mut Bench,
    request: &Request,
    editable: Option<&Editable>,
) -> Result<Vec<Change>, Error> {
    if editable.is_none() {
        remedy::hint_files().try_for_each(|(name, text)| bench.directory.write(&name, &text))?;
    }
    let family = bench.original().prepared.launcher.family;
    let variable = |name: &str| {
        let given = request.options.env.iter().rfind(|(own, _)| own == name);
        given.map(|(_, value)| value.clone()).or_else(|| bench.stack.variable(name))
    };
    let should_stop = || bench.requester.check().is_err();
    let hints = &bench.directory.root;
    Ok(remedy::changes(&Ground {
        editable,
        family,
        variable: &variable,
        hints,
        should_stop: &should_stop,
    }))
}

fn identity(variant: &Variant) -> String {
    variant
        .editable
        .as_ref()
        .map_or_else(|| format!("{:?}", variant.edits), |editable| editable.source.text.clone())
}

struct Shop<'a, 'b> {
    args: &'a Args,
    bench: &'a mut Bench<'b>,
    changes: &'a [Change],
    keep: Keep,
    identities: HashSet<String>,
    admitted: BTreeMap<Candidate, (Variant, Point)>,
}

impl<'a> Shop<'a, '_> {
    /// Whatever stops it, its arguments have all that it has learnt.
    fn search(&mut self, original: &mut Tally, attempts: &mut Vec<Attempt>) -> Result<(), Error> {
        original.measure(self, &Candidate::new(), self.args.patience.repeat as usize)?;
        let Some(standard) = self.standard(original) else { return Ok(()) };
        let needed = standard.quota.plain + standard.quota.perturbed;
        self.bench
            .say(&format!("original: {}; a fix needs {needed} clean trials", original.counts()));
        let levers: Vec<_> = self.changes.iter().map(|change| change.lever).collect();
        let mut search =
            Search::new(&levers, original, standard, self.args.fixes.map(|n| n as usize));
        let ended = search.run(self);
        *attempts = search.attempts;
        ended
    }

    fn standard(&self, original: &Tally) -> Option<Standard> {
        let has_failed = original.0.iter().any(Seen::has_failed);
        has_failed.then(|| Standard::new(original, self.args.max_rate, self.args.confidence))
    }

    fn changes(&self, candidate: &Candidate) -> Vec<&'a Change> {
        candidate.iter().map(|&index| &self.changes[index]).collect()
    }

    fn original(&self) -> Option<&Editable> {
        self.admitted[&Candidate::new()].0.editable.as_ref()
    }

    /// Adds the attempt to the report, and writes its scenario if it is a fix.
    fn describe(&self, attempt: &Attempt, report: &mut Fixes) -> Result<(), Error> {
        let (Variant { editable, edits }, Point { label, .. }) = &self.admitted[&attempt.candidate];
        let directory = self.bench.report_of(label).and_then(|run| run.setting.directory.clone());
        let trialled = Trialled::new(label, edits, &attempt.tally, directory);
        let fix = match attempt.verdict {
            Verdict::Fix => {
                report.add_fix(trialled, &attempt.tally, &self.changes(&attempt.candidate))
            }
            verdict => {
                report.add_other(trialled, &attempt.tally, verdict);
                return Ok(());
            }
        };
        let (Some(fixed), Some(original)) = (editable, self.original()) else {
            fix.data_checked = self.args.search.experiment.verify.is_some();
            return Ok(());
        };
        fix.data_checked = remedy::checks_data(&fixed.scenario);
        fix.unsupported = remedy::unsupported(&fixed.scenario);
        fix.diff = Some(fixed.diff(original));
        let (name, file) = (original.source.stem(), format!("fix-{}.yaml", fix.number));
        let head = [
            Edit::new("name", format!("{name}-fix-{}", fix.number)),
            Edit::new("description", format!("{name}, changed by h5repro fix: {label}")),
        ];
        self.bench
            .directory
            .write(&file, &fixed.titled(&head, &["expect=pass".into()])?.source.text)?;
        fix.scenario = Some(os::lossy(self.bench.directory.root.join(file)));
        Ok(())
    }
}

impl trials::Bench<Candidate> for Shop<'_, '_> {
    type Stop = Error;

    fn trials(&mut self, candidate: &Candidate, pace: Pace) -> Result<Vec<Seen>, Error> {
        self.bench.trials(&self.admitted[candidate].1, pace)
    }
}

impl Workshop for Shop<'_, '_> {
    fn admits(&mut self, candidate: &Candidate) -> bool {
        let changes = self.changes(candidate);
        let Some(variant) = Variant::of(self.original(), &changes) else { return false };
        if !self.keep.allows(&changes, &variant) || !self.identities.insert(identity(&variant)) {
            return false;
        }
        let label = text::join(changes.iter().map(|change| &change.label), ", ");
        let mut point = self.args.search.point(label, variant.editable.as_ref());
        if variant.editable.is_none() {
            let variables = variant.variables().map(|(name, value)| (name, Some(value)));
            point.experiment.conditions.env.extend(variables);
        }
        self.admitted.insert(candidate.clone(), (variant, point));
        true
    }
}
