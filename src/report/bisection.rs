//! What `bisect` found.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::State;
use super::prose::Prose;
use crate::evidence::outcome::{Counts, Outcome};
use crate::search::Rate;
use crate::system::stack::Version;
use crate::util::text;

#[derive(Serialize, Deserialize)]
pub struct Bisection {
    pub state: State,
    pub summary: String,
    pub launches: u64,
    pub confidence: f64,
    pub boundaries: Vec<Boundary>,
    /// Those that were tried, in order.
    pub points: Vec<Point>,
    pub notes: Vec<String>,
    pub directory: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Boundary {
    pub before: Point,
    pub after: Point,
    /// How many points lie between them, and how many of those were tried and couldn't be used.
    pub skipped: u64,
    pub unusable: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Point {
    pub label: String,
    pub outcome: Outcome,
    pub counts: Counts,
    pub value: Option<i64>,
    pub commit: Option<String>,
    #[serde(flatten)]
    pub facts: Facts,
}

/// What a point's trials have shown besides their outcomes.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Facts {
    /// As the ranks loaded them.
    pub hdf5: Option<String>,
    pub mpi: Option<String>,
    /// Of its worst finding.
    pub summary: Option<String>,
    pub signature: Option<String>,
    pub notes: Vec<String>,
    pub directory: Option<String>,
}

impl Boundary {
    /// What limits it as an answer.
    pub fn caveats(&self) -> impl Iterator<Item = String> {
        let Self { before, after, skipped, unusable } = self;
        let span = format!("Between {} and {}", before.label, after.label);
        let (old, new) = (&before.facts, &after.facts);
        let both =
            (old.hdf5.as_ref().zip(new.hdf5.as_ref())).zip(old.mpi.as_ref().zip(new.mpi.as_ref()));
        let both = both.filter(|(hdf5, mpi)| hdf5.0 != hdf5.1 && mpi.0 != mpi.1).map(|(hdf5, mpi)| {
            format!("{span} both libraries change: HDF5 {} to {}, and {} to {}. Either may be the cause.", hdf5.0, hdf5.1, mpi.0, mpi.1)
        });
        let untried = if skipped > unusable {
            format!(", and {} more were not tried", skipped - unusable)
        } else {
            String::new()
        };
        let gap = (*skipped > 0).then(|| {
            format!(
                "{span}, {} could not be used{untried}, so the change may be anywhere there.",
                text::count(*unusable, "point")
            )
        });
        gap.into_iter().chain(both)
    }
}

impl Bisection {
    /// Says what the points and boundaries come to. `has_untried` is whether points were passed over.
    pub fn conclude(&mut self, subject: &str, has_untried: bool) {
        let usable: Vec<_> =
            self.points.iter().filter(|point| point.outcome != Outcome::Unusable).collect();
        let change = |Boundary { before, after, .. }: &Boundary| {
            format!(
                "from {} to {} between {} and {}",
                before.outcome, after.outcome, before.label, after.label
            )
        };
        self.summary = match (&self.boundaries[..], &usable[..]) {
            _ if self.state != State::Finished => {
                "The search was not finished; the same command goes on with it.".into()
            }
            ([], [first, .., last]) => {
                let lead = if has_untried {
                    "The ends behave alike"
                } else {
                    "All usable points behave alike"
                };
                format!(
                    "{lead}: {subject} has {} at {}, and {} at {}.",
                    first.counts, first.label, last.counts, last.label
                )
            }
            ([], _) => format!("{subject} could not be tested at two points."),
            (boundaries, _) => format!(
                "{subject} changes {}.",
                text::join(boundaries.iter().map(change), ",\n  then ")
            ),
        };
        self.notes = self.boundaries.iter().flat_map(Boundary::caveats).collect();
        let ends = self.points.first().into_iter().chain(self.points.last());
        for end in ends.filter(|end| end.outcome == Outcome::Unusable && !usable.is_empty()) {
            self.notes.push(format!(
                "{}, at one end, could not be used, so the range is narrower than was asked.",
                end.label
            ));
        }
        let is_unlike = |(a, b): &(&&Point, &&Point)| {
            a.outcome == b.outcome
                && a.facts.signature != b.facts.signature
                && a.outcome != Outcome::Pass
        };
        if let Some((a, b)) = usable.iter().tuple_windows().find(is_unlike) {
            self.notes.push(format!("{} and {} both have {}, but not in the same way; the search goes by the outcome alone.", a.label, b.label, a.outcome));
        }
        self.notes
            .extend(self.points.iter().flat_map(|point| &point.facts.notes).unique().cloned());
        if self.state == State::Finished && has_untried && usable.len() > 1 {
            let assumed = match self.boundaries.len() {
                0 => "Something may still change between them, and change back",
                _ => {
                    "The search assumed one boundary between two points that differ, and none between two that are alike"
                }
            };
            self.notes.push(format!("{assumed}; --all tries every point."));
        }
        let series = |point: &&Point| {
            point.facts.hdf5.as_deref().map(|version| Version::leading(version).series())
        };
        let series: std::collections::BTreeSet<_> = usable.iter().filter_map(series).collect();
        if series.len() > 1 {
            let series = text::join(series, ", ");
            self.notes.push(format!("The range crosses HDF5's release series ({series}). A later release of an older series can have a fix that a newer series first lacks."));
        }
    }
}

impl Bisection {
    pub(super) fn in_words(&self) -> Prose {
        let rows = self.points.iter().map(|Point { label, counts, facts, .. }| {
            let [hdf5, mpi] =
                [&facts.hdf5, &facts.mpi].map(|version| version.clone().unwrap_or_default());
            let rate = Rate::of(counts).map(|rate| rate.brief()).unwrap_or_default();
            vec![label.clone(), hdf5, mpi, counts.to_string(), rate]
        });
        let mut prose = Prose::titled(&self.summary);
        prose.table(["point", "HDF5", "MPI", "outcomes", "failure rate (95% interval)"], rows);
        let launches = if self.launches == 1 { "launch" } else { "launches" };
        let surety = (!self.boundaries.is_empty()).then(|| {
            let percent = (self.confidence * 1e6).round() / 1e4;
            format!(
                ", for {percent}% confidence if a failure is about as common wherever it occurs"
            )
        });
        prose.paragraph(format!("{} {launches}{}.", self.launches, surety.unwrap_or_default()));

        let sides = self.boundaries.iter().flat_map(|boundary| [&boundary.before, &boundary.after]);
        let blocked = self.points.iter().filter(|point| point.outcome == Outcome::Unusable).take(3);
        for point in sides.chain(blocked).unique_by(|point| &point.label) {
            point.facts.summary.iter().for_each(|summary| _ = prose.remark(&point.label, summary));
        }
        prose.notes(&self.notes).field("Files", &self.directory);
        prose
    }
}
