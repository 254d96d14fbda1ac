//! Tells what kind of mistake the first difference on a file is, and puts it into words.

use std::cmp::{Ordering, Reverse};

use itertools::Itertools;

use super::sequence::{Entry, Member, Sequence};
use super::tally::{Tally, deviants};
use crate::diagnose::groups::by_key;
use crate::evidence::call_log::{Argument, Call};
use crate::evidence::mistake::Rule;
use crate::util::text;

/// Ranks that do the same at the difference, and the calls of the first of them from there on.
struct Class<'a> {
    ranks: Vec<u32>,
    member: &'a Member,
}

/// The first difference on a file.
pub struct Difference<'a> {
    file: &'a str,
    /// The largest first.
    classes: Vec<Class<'a>>,
}

enum Kind {
    /// The class with this number makes a call that the others lack.
    Skip(usize),
    Order,
    /// With no argument, it is the object's name that differs.
    Arguments(Option<Argument>),
    OtherCall,
}

impl<'a> Difference<'a> {
    pub fn new(file: &'a str, sequence: &'a Sequence) -> Self {
        let heads =
            sequence.known().map(|(rank, member)| (rank, member.head().map(|head| head.digest)));
        let class =
            |(_, ranks): (_, Vec<u32>)| Class { member: &sequence.members[&ranks[0]], ranks };
        let classes =
            by_key(heads).into_iter().map(class).sorted_by_key(|class| Reverse(class.ranks.len()));
        Self { file, classes: classes.collect() }
    }

    /// When the first rank came to it.
    pub fn time(&self) -> u64 {
        self.classes.iter().filter_map(|class| Some(class.member.head()?.time)).min().unwrap_or(0)
    }

    /// Goes by the two largest classes.
    fn kind(&self) -> Kind {
        let (one, other) = (self.classes[0].member, self.classes[1].member);
        let Some((a, b)) = one.head().zip(other.head()) else {
            return Kind::Skip(one.head().is_none().into());
        };
        let by_count = match one.made.cmp(&other.made) {
            _ if !(one.has_ended && other.has_ended) => None,
            Ordering::Equal => None,
            more => Some(Kind::Skip(more.is_lt().into())),
        };
        let is_same_call = a.call.site.family() == b.call.site.family();
        // Ranks that are stuck in a transfer show nothing of what they would have done next.
        let lone_transfer = [one, other]
            .iter()
            .positions(|it| it.is_stuck_in_transfer())
            .exactly_one()
            .ok()
            .map(Kind::Skip);
        match (one.makes_later(b), other.makes_later(a)) {
            (true, true) => by_count.unwrap_or(Kind::Order),
            // With as many calls on both sides, one that comes again is only the next turn of a loop.
            (true, false) if by_count.is_some() || !is_same_call || !one.has_ended => Kind::Skip(0),
            (false, true) if by_count.is_some() || !is_same_call || !other.has_ended => {
                Kind::Skip(1)
            }
            _ if !is_same_call => by_count.or(lone_transfer).unwrap_or(Kind::OtherCall),
            _ if a.call.site.path != b.call.site.path => Kind::Arguments(None),
            _ => {
                let all =
                    a.call.arguments.iter().chain(&b.call.arguments).map(|&(argument, _)| argument);
                Kind::Arguments(
                    all.filter(|&argument| {
                        argument.value_in(&a.call.arguments) != argument.value_in(&b.call.arguments)
                    })
                    .min(),
                )
            }
        }
    }

    /// Each class's call in words, with what `detail` says of it.
    fn each(&self, tally: &Tally, verb: &str, detail: impl Fn(&Call) -> String) -> String {
        let shown = self.classes.iter().take(5).sorted_by_key(|class| class.ranks[0]);
        let clauses = shown.map(|Class { ranks, member }| match member.head() {
            Some(Entry { call, .. }) => {
                format!(
                    "{} {verb} {}{}",
                    text::ranks(ranks),
                    tally.side(ranks.clone(), &call.site).action(),
                    detail(call)
                )
            }
            None => format!("{} made no further such call", text::ranks(ranks)),
        });
        let more = self
            .classes
            .len()
            .checked_sub(5)
            .filter(|&more| more > 0)
            .map(|more| format!("and {more} more like these"));
        clauses.chain(more).join("; ")
    }

    /// Adds the mistake. `rule` is for one that isn't about HDF5's collective calls proper.
    pub fn report(&self, rule: Option<Rule>, tally: &mut Tally) {
        let kind = self.kind();
        let has_call = |class: &&Class| class.member.head().is_some();
        let blamed = match kind {
            Kind::Skip(maker) => Some(&self.classes[maker]),
            _ => self.classes.iter().take(2).rfind(has_call),
        };
        let Some((class, Entry { call, .. })) =
            blamed.and_then(|class| Some((class, class.member.head()?)))
        else {
            return;
        };
        let rule = rule.unwrap_or(match kind {
            Kind::Skip(_) => Rule::SkippedCall,
            Kind::Order | Kind::OtherCall => Rule::CallOrder,
            Kind::Arguments(Some(argument)) if argument.is_of_access() => Rule::AccessProperties,
            Kind::Arguments(_) => Rule::CallArguments,
        });
        let ranks = deviants(self.classes.iter().map(|class| &class.ranks));
        tally.add(rule, (class.ranks[0], &call.site), &ranks, |tally, mistake| {
            let plain = |_: &Call| String::new();
            let words = match kind {
                Kind::Skip(_) => {
                    let others = self
                        .classes
                        .iter()
                        .filter(|other| other.ranks != class.ranks)
                        .flat_map(|it| &it.ranks);
                    let (made, others) = (
                        tally.side(class.ranks.clone(), &call.site),
                        others.copied().collect_vec(),
                    );
                    format!(
                        "{} made {}, and {} did not",
                        text::ranks(&made.ranks),
                        made.action(),
                        text::ranks(&others)
                    )
                }
                Kind::Order => format!(
                    "the ranks make their calls in different orders: first {}",
                    self.each(tally, "made", plain)
                ),
                Kind::OtherCall => {
                    format!("the ranks make different calls: {}", self.each(tally, "made", plain))
                }
                Kind::Arguments(None) => {
                    format!("the ranks name different objects: {}", self.each(tally, "made", plain))
                }
                Kind::Arguments(Some(argument)) => {
                    format!(
                        "the ranks differ in the {}: {}",
                        argument.words(),
                        self.each(tally, "made", |call| shown(call, argument))
                    )
                }
            };
            let lead = match rule {
                Rule::IndependentMetadataRead => ", which has collective metadata reads on",
                _ => "",
            };
            (mistake.summary, mistake.file) =
                (format!("in {}{lead}, {words}", self.file), Some(self.file.into()));
        });
    }
}

/// What follows a call's words to give the value of its argument, if that can be shown.
fn shown(call: &Call, argument: Argument) -> String {
    let named = |names: &[&str], value: Option<&[u64]>, default| {
        names
            .get(value.and_then(|it| it.first().copied()).unwrap_or(default) as usize)
            .copied()
            .unwrap_or("another")
            .to_owned()
    };
    let words = match (argument, argument.value_in(&call.arguments)) {
        (Argument::Target, _) => call.target.to_string(),
        _ if argument.is_hashed() => return String::new(),
        (Argument::Layout, value) => {
            named(&["compact", "contiguous", "chunked", "virtual"], value, 1)
        }
        (Argument::Writable, value) => named(&["read-only", "read-write"], value, 0),
        (Argument::CollectiveReads | Argument::CollectiveWrites, value) => {
            named(&["off", "on"], value, 0)
        }
        (Argument::Shape, None) => "no dimensions".into(),
        (_, None) => "the default".into(),
        (Argument::Shape | Argument::MaxShape | Argument::Chunk, Some(sizes)) => text::list(
            sizes
                .iter()
                .map(|&size| if size == u64::MAX { "unlimited".into() } else { size.to_string() }),
        ),
        (_, Some(numbers)) => text::join(numbers, " and "),
    };
    format!(", with {words}")
}
