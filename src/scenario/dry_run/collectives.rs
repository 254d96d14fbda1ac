//! Compares the collective calls that the members of each communicator make.

use std::collections::VecDeque;
use std::mem::Discriminant;
use std::ops::Range;

use compact_str::CompactString;
use smallvec::SmallVec;

use crate::evidence::mistake::Rule;
use crate::scenario::location::{Located, Place};
use crate::scenario::plan::{Action, Communicator, Mpi};
use crate::scenario::problem::Problem;
use crate::util::ranks::Ranks;

/// The most calls by which a team's members may be apart and still be compared; it bounds the
/// memory.
const MAX_PENDING: usize = 500_000;

/// The collective calls so far, on each communicator.
pub struct Collectives(Vec<Partition>);

/// The parts that a communicator splits the world into.
struct Partition {
    communicator: Communicator,
    teams: Vec<Team>,
    /// Each run of ranks that is in one team, with its index; in order.
    runs: Vec<(Range<u32>, usize)>,
}

/// The ranks that share one communicator.
struct Team {
    members: Ranks,
    /// The calls that only some members have made so far. Each has no more ranks than the one before.
    pending: VecDeque<(Call, Ranks)>,
    /// The first difference. All that follows it differs too.
    difference: Option<Problem>,
    /// If that is between two creations: each that the other side has yet to make, with its ranks and those.
    unmatched: Vec<(Call, Ranks, Ranks)>,
}

#[derive(Clone)]
struct Call {
    verb: (Discriminant<Action>, Option<&'static str>),
    /// The call in words, with the arguments that must agree.
    words: String,
    file: CompactString,
    place: Place,
    /// The rules that it breaks if it differs, and if it is skipped.
    rules: [Rule; 2],
}

impl Collectives {
    pub fn new(ranks: u32) -> Self {
        let mut collectives = Self(Vec::new());
        collectives.add(Communicator::World, [Ranks::all(ranks)]);
        collectives
    }

    pub fn add(&mut self, communicator: Communicator, teams: impl IntoIterator<Item = Ranks>) {
        let team = |members| Team {
            members,
            pending: VecDeque::new(),
            difference: None,
            unmatched: Vec::new(),
        };
        let (teams, mut runs): (Vec<_>, Vec<_>) =
            (teams.into_iter().map(team).collect(), Vec::new());
        for (index, team) in teams.iter().enumerate() {
            runs.extend(team.members.ranges().iter().map(|run| (run.clone(), index)));
        }
        runs.sort_by_key(|(run, _)| run.start);
        self.0.push(Partition { communicator, teams, runs });
    }

    /// Notes a call on `file`, which is empty for a barrier. Returns all the ranks that have to make
    /// it; one that isn't in the communicator is not among them.
    pub fn note(
        &mut self,
        communicator: &Communicator,
        ranks: &Ranks,
        action: &Located<&Action>,
        (file, words): (&str, &dyn Fn() -> String),
    ) -> Ranks {
        let Some(partition) = self.0.iter_mut().find(|own| own.communicator == *communicator)
        else {
            return ranks.clone();
        };
        let mut partners = Ranks::default();
        for index in partition.teams_of(ranks) {
            let team = &mut partition.teams[index];
            partners.add(&team.members);
            let callers = ranks.among(&team.members);
            let is_matched = callers == team.members && team.pending.is_empty();
            if !is_matched && team.difference.is_none() && team.pending.len() < MAX_PENDING {
                let function = action.mpi_call().map(Mpi::function);
                let verb = (std::mem::discriminant(action.value), function);
                let rules = match action.value {
                    Action::Barrier(_) | Action::Mpi(_) => {
                        [Rule::MpiArguments, Rule::UnfinishedCollective]
                    }
                    Action::CreateFile { .. } | Action::OpenFile { .. } => {
                        [Rule::AccessProperties, Rule::SkippedCall]
                    }
                    Action::Open(_) | Action::OpenVia { .. } | Action::OpenAgain(_) => {
                        [Rule::IndependentMetadataRead; 2]
                    }
                    _ => [Rule::CallArguments, Rule::SkippedCall],
                };
                team.line_up(
                    Call { verb, words: words(), file: file.into(), place: action.place(), rules },
                    callers,
                );
            } else if !team.unmatched.is_empty() {
                team.catch_up(&words(), &callers);
            }
        }
        partners
    }

    /// The members of each part of a communicator, in a world of these ranks.
    pub fn all_teams(&self, communicator: &Communicator, world: &Ranks) -> Vec<Ranks> {
        match self.0.iter().find(|own| own.communicator == *communicator) {
            Some(partition) => partition.teams.iter().map(|team| team.members.clone()).collect(),
            None => world.iter().map(Ranks::from).collect(),
        }
    }

    /// The members of each part of a communicator that these ranks are in.
    pub fn teams(&self, communicator: &Communicator, ranks: &Ranks) -> Result<Vec<Ranks>, Problem> {
        let Some(partition) = self.0.iter().find(|own| own.communicator == *communicator) else {
            return Ok(ranks.iter().map(Ranks::from).collect());
        };
        let teams =
            partition.teams_of(ranks).into_iter().map(|team| partition.teams[team].members.clone());
        let teams: Vec<_> = teams.collect();
        match teams.iter().fold(ranks.clone(), |rest, team| rest.without(team)) {
            outsiders if outsiders.is_empty() => Ok(teams),
            outsiders => Err(Problem::new(format!(
                "`{communicator}` has a negative value on {outsiders}, and so is no communicator there"
            ))),
        }
    }

    /// Whether some call has been made by only part of its team so far.
    pub fn are_pending(&self) -> bool {
        self.0
            .iter()
            .flat_map(|partition| &partition.teams)
            .any(|team| team.difference.is_none() && !team.pending.is_empty())
    }

    pub fn are_together(&self, communicator: &Communicator, ranks: &Ranks) -> bool {
        let partition = self.0.iter().find(|own| own.communicator == *communicator);
        partition.map_or(ranks.len() == 1, |partition| partition.teams_of(ranks).len() == 1)
    }

    /// The first difference on each communicator.
    pub fn differences(self) -> impl Iterator<Item = Problem> {
        self.0.into_iter().filter_map(|partition| {
            partition.teams.into_iter().find_map(|team| {
                let first = team.pending.front().filter(|_| team.pending.len() < MAX_PENDING);
                let skipped =
                    first.map(|(call, made)| skip(call, made, &team.members.without(made), ""));
                team.difference.or(skipped)
            })
        })
    }
}

impl Partition {
    fn teams_of(&self, ranks: &Ranks) -> SmallVec<[usize; 2]> {
        let mut teams = SmallVec::new();
        for range in ranks.ranges() {
            let runs = &self.runs[self.runs.partition_point(|(run, _)| run.end <= range.start)..];
            teams.extend(
                runs.iter().take_while(|(run, _)| run.start < range.end).map(|&(_, team)| team),
            );
        }
        teams.sort_unstable();
        teams.dedup();
        teams
    }
}

impl Team {
    /// Takes a call that some ranks make after the first difference.
    fn catch_up(&mut self, words: &str, callers: &Ranks) {
        let is_made = |(call, _, others): &(Call, _, Ranks)| {
            call.words == words && !others.among(callers).is_empty()
        };
        let Some(at) = self.unmatched.iter().position(is_made) else { return };
        let (late, first, others) = self.unmatched.remove(at);
        self.difference = Some(match &self.unmatched[..] {
            [(call, made, others)] => skip(call, made, others, ""),
            _ => {
                let ([_, correction], words) = (Rule::CallOrder.advice(), late.words);
                let message = format!(
                    "collective calls are in different orders: `{words}` comes later on {others} than on {first}"
                );
                Problem::new(message).at(late.place).help(correction).breaking(Rule::CallOrder)
            }
        });
    }

    fn line_up(&mut self, call: Call, mut callers: Ranks) {
        while !callers.is_empty() {
            let next = self.pending.partition_point(|(_, made)| callers.is_within(made));
            let Some((theirs, made)) = self.pending.get_mut(next) else {
                self.pending.push_back((call, callers));
                break;
            };
            let joining = callers.without(made);
            if (&theirs.words, &theirs.file) != (&call.words, &call.file) {
                let is_other_file = theirs.file != call.file;
                self.difference = Some(if theirs.verb == call.verb {
                    let [theirs, own] =
                        [&*theirs, &call].map(|one| match theirs.words == call.words {
                            true => format!("{} in {}", one.words, one.file),
                            false => one.words.clone(),
                        });
                    let message = format!(
                        "a collective call differs: `{theirs}` on {made}, and `{own}` on {joining}"
                    );
                    Problem::new(message)
                        .at(call.place)
                        .help("all ranks must make it with the same arguments")
                        .breaking(match call.rules {
                            [Rule::AccessProperties, _] if is_other_file => Rule::CallArguments,
                            [rule, _] => rule,
                        })
                } else {
                    skip(theirs, made, &joining, &format!(", and `{}` in its place", call.words))
                });
                // Other calls come again in a loop, whether or not one is skipped.
                if [&theirs.words, &call.words].iter().all(|words| words.starts_with("create")) {
                    self.unmatched = vec![
                        (theirs.clone(), made.clone(), joining.clone()),
                        (call.clone(), joining.clone(), made.clone()),
                    ];
                    let own = (call, callers.without(&joining));
                    for (later, made) in self.pending.split_off(next).into_iter().chain([own]) {
                        self.catch_up(&later.words, &made);
                    }
                }
                return;
            }
            made.add(&joining);
            callers = callers.without(&joining);
        }
        while self.pending.pop_front_if(|(_, made)| *made == self.members).is_some() {}
    }
}

fn skip(call: &Call, made: &Ranks, others: &Ranks, instead: &str) -> Problem {
    let words = &call.words;
    Problem::new(format!("a collective call is skipped: `{words}` on {made}, but not on {others}{instead}"))
        .at(call.place)
        .help("all ranks must make the same collective calls, in one order; a rank with no data selects none")
        .breaking(call.rules[1])
}
