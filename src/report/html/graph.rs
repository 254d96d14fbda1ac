//! Who waits for whom: a row of cards, with an arc from each to those that it waits for.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use serde::Serialize;

use crate::diagnose::{Diagnosis, Group, groups};
use crate::evidence::Origin;
use crate::report::run_text;
use crate::util::text;

const MAX_CARDS: usize = 5;
/// The drawing's units.
const WIDTH: f64 = 1000.0;

#[derive(Serialize)]
pub struct Graph<'a> {
    cards: Vec<Card<'a>>,
    /// Those that go to the right or loop back are above the cards, and the others below.
    above: Arcs,
    below: Arcs,
    /// The ranks that have no card.
    others: Option<String>,
}

#[derive(Serialize)]
struct Card<'a> {
    ranks: String,
    count: usize,
    hosts: Option<String>,
    #[serde(flatten)]
    place: Place<'a>,
    awaits: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
struct Place<'a> {
    library_call: Option<&'a str>,
    hdf5_call: Option<&'a str>,
    mpi_call: &'a Option<String>,
    object: &'a Option<String>,
    error: &'a Option<String>,
    source: &'a Option<String>,
    function: &'a Option<String>,
    test: &'a Option<String>,
    ended: &'a Option<String>,
}

#[derive(Serialize)]
struct Arcs {
    height: f64,
    arcs: Vec<Arc>,
}

#[derive(Serialize)]
struct Arc {
    from: f64,
    to: f64,
    rise: f64,
}

impl<'a> Graph<'a> {
    pub fn of(diagnosis: &'a Diagnosis) -> Self {
        let all = &diagnosis.groups;
        let place = |group: &'a Group| {
            let Group {
                mpi_call,
                object,
                error,
                origin: Origin { source, function, .. },
                test,
                ended,
                ..
            } = group;
            let (library_call, hdf5_call) = (group.library_call(), group.hdf5_words());
            Place {
                library_call,
                hdf5_call,
                mpi_call,
                object,
                error,
                source,
                function,
                test,
                ended,
            }
        };
        let mut nodes = groups::merge(all, place);
        let mut awaits: HashMap<_, BTreeSet<u32>> = HashMap::new();
        all.iter()
            .for_each(|group| awaits.entry(place(group)).or_default().extend(&group.waits_for));
        // If not all fit, those that are waited for matter most.
        let awaited: BTreeSet<_> = awaits.values().flatten().collect();
        if nodes.len() > MAX_CARDS {
            nodes.sort_by_cached_key(|(_, ranks)| !ranks.iter().any(|rank| awaited.contains(rank)));
        }
        let others = nodes.split_off(MAX_CARDS.min(nodes.len()));
        let others = others.into_iter().flat_map(|(_, ranks)| ranks).sorted().collect_vec();

        let edges = (0..nodes.len()).cartesian_product(0..nodes.len()).filter(|&(from, to)| {
            nodes[to].1.iter().any(|rank| awaits[&nodes[from].0].contains(rank))
        });
        let (above, below): (Vec<_>, Vec<_>) = edges.partition(|(from, to)| from <= to);
        let [above, below] = [above, below].map(|edges| Arcs::of(&edges, nodes.len()));
        let card = |(place, ranks): (Place<'a>, Vec<u32>)| {
            let awaits = awaits[&place].iter().copied().collect_vec();
            let awaits = run_text::whom(&ranks, &awaits);
            Card {
                ranks: text::few_ranks(&ranks),
                count: ranks.len(),
                hosts: diagnosis.hosts_of(&ranks),
                place,
                awaits,
            }
        };
        let others = (!others.is_empty()).then(|| text::few_ranks(&others));
        Self { cards: nodes.into_iter().map(card).collect(), above, below, others }
    }
}

impl Arcs {
    /// Lays out the arcs. A longer arc is higher, and ends nearer the middle of its cards; so few of them cross.
    fn of(edges: &[(usize, usize)], cards: usize) -> Self {
        let pitch = WIDTH / cards as f64;
        let middle = |card: usize| (card as f64 + 0.5) * pitch;
        let arc = |&(from, to): &(usize, usize)| match from.abs_diff(to) as f64 {
            0.0 => {
                let reach = (pitch / 10.0).min(60.0);
                Arc { from: middle(from) - reach, to: middle(to) + reach, rise: 34.0 }
            }
            span => {
                let inset = (to as f64 - from as f64).signum() * pitch * (0.3 - 0.05 * span);
                let (from, to) = (middle(from) + inset, middle(to) - inset);
                Arc { from, to, rise: 22.0 + 20.0 * span }
            }
        };
        let arcs = edges.iter().map(arc).collect_vec();
        Self { height: arcs.iter().map(|arc| arc.rise + 22.0).fold(0.0, f64::max), arcs }
    }
}
