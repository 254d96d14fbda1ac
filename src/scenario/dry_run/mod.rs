//! The dry run: goes through a plan's steps without making any call. It refuses what no engine
//! could do, warns of what is likely to go wrong, and learns what the engines need to know in
//! advance.

mod audits;
mod collectives;
mod coverage;
mod entry;
mod evaluate;
mod files;
mod handles;
mod links;
mod lockstep;
mod model;
mod mpi;
mod overlaps;
mod sampling;
mod transfers;
mod warnings;

use std::collections::BTreeSet;

use super::problem::Problem;
use crate::scenario::location::Located;
use crate::scenario::plan::{
    Action, Audit, Communicator, Division, Grid, Kind, Number, Plan, Step, Steps,
};
use crate::util::ranks::Ranks;
use collectives::Collectives;
use lockstep::Lockstep;
use model::Model;

/// What the dry run has learnt about a plan.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DryRun {
    /// How many datasets are created.
    pub datasets: u64,
    pub leaves_open: bool,
    /// The kinds of object of which some rank has several open at once.
    pub several_open: BTreeSet<Kind>,
    pub memory_need: MemoryNeed,
    /// The first collective call that the ranks of some communicator differ in.
    pub mismatch: Option<Located<()>>,
}

/// The most bytes that the steps need at once for their data.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct MemoryNeed {
    pub one_rank: u64,
    pub all_ranks: u64,
}

/// All results of a dry run.
pub struct Findings {
    pub dry_run: DryRun,
    /// The warnings, in the order of their places.
    pub warnings: Vec<Problem>,
    /// The plan's audits that are to be made.
    pub audits: Steps<Audit>,
}

pub fn dry_run(plan: &Plan) -> Result<Findings, Problem> {
    match dry_run_by(plan, sampling::loops(plan))? {
        Some(findings) => Ok(findings),
        None => Ok(dry_run_by(plan, Vec::new())?.expect("without sampling, a dry run is sound")),
    }
}

/// The findings from only the first turns of the `sampled` loops; `None` if those turns can't stand
/// for all.
fn dry_run_by<'a>(
    plan: &'a Plan,
    sampled: Vec<&'a Step<Action>>,
) -> Result<Option<Findings>, Problem> {
    let (mut walk, mut collectives) = (Lockstep::new(plan, sampled), Collectives::new(plan.ranks));
    for (name, division) in &plan.communicators {
        let all = Ranks::all(plan.ranks);
        let teams = match division {
            Division::Colour(colour) => by_colour(colour, walk.classes(colour, &all)?)?,
            // Where the ranks will be is not known yet.
            Division::Hosts => vec![all],
            Division::Grid(grid) => on_grid(grid, collectives.all_teams(&grid.parent, &all))?,
        };
        collectives.add(Communicator::Split(name.clone()), teams);
    }
    let mut model = Model::new(plan, collectives);
    walk.run(&plan.steps, &mut model)?;
    (!walk.is_unsound).then(|| model.finish()).transpose()
}

fn by_colour(colour: &Number, classes: Vec<(i64, Ranks)>) -> Result<Vec<Ranks>, Problem> {
    if let Some((value, ranks)) = classes.last().filter(|(value, _)| *value > i32::MAX.into()) {
        return Err(
            colour.problem(format!("the value must fit 32 bits, and is {value}, on {ranks}"))
        );
    }
    Ok(classes.into_iter().filter(|&(value, _)| value >= 0).map(|(_, ranks)| ranks).collect())
}

fn on_grid(Grid { shape, .. }: &Grid, teams: Vec<Ranks>) -> Result<Vec<Ranks>, Problem> {
    let places = shape.iter().copied().fold(1, u64::saturating_mul);
    match teams.iter().find(|team| team.len() != places) {
        Some(team) => {
            Err(shape.problem(format!("this grid has {places} places, and is for {team}")))
        }
        None => Ok(teams),
    }
}
