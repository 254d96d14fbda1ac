//! Lists of hosts, in the spellings of Open MPI, Hydra, PBS and Slurm.

use indexmap::IndexMap;
use itertools::Itertools;

const MAX_HOSTS: usize = 100_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub name: String,
    /// How many ranks it takes, if that is said.
    slots: Option<u32>,
}

/// Hosts with their slots, in the order in which they were first named.
#[derive(Clone, Debug, Default)]
pub struct Hosts(IndexMap<String, Host>);

impl Hosts {
    pub fn one(name: &str) -> Self {
        Self([(name.into(), Host { name: name.into(), slots: None })].into())
    }

    pub fn all(&self) -> impl ExactSizeIterator<Item = &Host> {
        self.0.values()
    }

    /// Takes such as `a,b:4,n[01-08,12]`.
    pub fn add_list(&mut self, list: &str) -> Result<(), String> {
        let mut depth = 0;
        let items = list.split(|c: char| {
            depth += i32::from(c == '[') - i32::from(c == ']');
            depth == 0 && (c == ',' || c.is_whitespace())
        });
        let items = items.filter(|item| !item.is_empty()).collect_vec();
        if items.is_empty() {
            return Err("it names no host".into());
        }
        items.into_iter().try_for_each(|item| self.add(item, None))
    }

    /// Takes a host on each line, as `a`, `a:4` or `a slots=4`. An error has the line's number.
    pub fn add_file(&mut self, text: &str) -> Result<(), (usize, String)> {
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
        for (number, line) in lines {
            let line = line.split('#').next().unwrap_or_default().replace('=', " = ");
            let mut words = line.split_whitespace();
            let Some(name) = words.next() else { continue };
            let (mut slots, settings) = (None, words.collect_vec());
            for setting in settings.chunks(3) {
                match setting {
                    ["slots" | "cpu" | "count", "=", count] => slots = Some(*count),
                    ["max_slots" | "max-slots", "=", _] => {}
                    _ => {
                        let (word, way) =
                            (setting[0], "--launcher-arg gives the launcher a file as it is");
                        return Err((number, format!("expected slots=N, not `{word}`; {way}")));
                    }
                }
            }
            self.add(name, slots).map_err(|problem| (number, problem))?;
        }
        if self.0.is_empty() { Err((1, "it names no host".into())) } else { Ok(()) }
    }

    /// Adds the hosts of one item of a list. A host that is named again gets more slots.
    fn add(&mut self, item: &str, slots: Option<&str>) -> Result<(), String> {
        let (pattern, slots) =
            item.split_once(':').map_or((item, slots), |(name, n)| (name, Some(n)));
        let count = |n: &str| {
            let count = n.parse::<u32>().ok().filter(|&n| n > 0);
            count.ok_or_else(|| format!("`{n}` is no number of slots for {pattern}"))
        };
        let slots = slots.map(count).transpose()?;
        for name in expand(pattern)? {
            // A remote shell would take a name that starts with a dash for an option.
            let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@".contains(c));
            if !is_plain || !name.starts_with(|c: char| c.is_ascii_alphanumeric()) {
                return Err(format!("`{name}` is no host's name"));
            }
            let more = |host: &mut Host| {
                host.slots = Some(host.slots.unwrap_or(1).saturating_add(slots.unwrap_or(1)));
            };
            self.0.entry(name.clone()).and_modify(more).or_insert(Host { name, slots });
        }
        if self.0.len() > MAX_HOSTS { Err(too_many()) } else { Ok(()) }
    }

    /// Slots are filled in order. Ranks for which there is none are spread evenly: over the hosts with
    /// no number of slots, or else over all.
    pub(super) fn shares(&self, ranks: u32, each: Option<u32>) -> Vec<(&str, u32)> {
        let mut left = ranks;
        let mut fill = |host: &Host| {
            let share = each.or(host.slots).unwrap_or(0).min(left);
            left -= share;
            share
        };
        let mut shares = self.all().map(|host| (host, fill(host))).collect_vec();
        let is_any_open = self.all().any(|host| host.slots.is_none());
        let open = shares
            .iter_mut()
            .filter(|(host, _)| host.slots.is_none() || !is_any_open)
            .collect_vec();
        let hosts = open.len() as u32;
        for (index, (_, share)) in (0..).zip(open) {
            *share += left / hosts + u32::from(index < left % hosts);
        }
        shares
            .into_iter()
            .filter(|&(_, share)| share > 0)
            .map(|(host, share)| (&*host.name, share))
            .collect()
    }
}

fn too_many() -> String {
    format!("it names more than {MAX_HOSTS} hosts")
}

/// The names that Slurm's `n[08-10,12]` stands for.
fn expand(pattern: &str) -> Result<Vec<String>, String> {
    let Some((start, rest)) = pattern.split_once('[') else { return Ok(vec![pattern.into()]) };
    let bad = || format!("`{pattern}` is no range of hosts, such as n[01-04]");
    let (ranges, end) = rest.split_once(']').filter(|(_, end)| end.len() < 256).ok_or_else(bad)?;
    let (ends, mut names) = (expand(end)?, Vec::new());
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let bounds = first.parse::<u32>().ok().zip(last.parse().ok());
        let (from, to) = bounds.filter(|(from, to)| from <= to).ok_or_else(bad)?;
        let all = (from..=to).cartesian_product(&ends).take(MAX_HOSTS + 1);
        names.extend(
            all.map(|(n, end)| format!("{start}{n:0digits$}{end}", digits = first.len().min(20))),
        );
        if names.len() > MAX_HOSTS {
            return Err(too_many());
        }
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn shares(list: &str, ranks: u32, each: Option<u32>) -> Result<String, String> {
        let mut hosts = Hosts::default();
        hosts.add_list(list)?;
        Ok(hosts.shares(ranks, each).iter().map(|(host, n)| format!("{host}:{n}")).join(" "))
    }

    #[test]
    fn ranks_fill_slots_and_are_otherwise_spread() {
        for (list, ranks, each, expected) in [
            ("a,b", 4, None, "a:2 b:2"),
            ("a, b c", 2, None, "a:1 b:1"),
            ("a:3,b:3", 4, None, "a:3 b:1"),
            ("a:1,b:2", 6, None, "a:3 b:3"),
            ("a:1,b", 4, None, "a:1 b:3"),
            ("a,a,b,b", 3, None, "a:2 b:1"),
            ("a:8,b,c", 3, Some(2), "a:2 b:1"),
            ("n[09-10,3]x[1],m", 4, None, "n09x1:1 n10x1:1 n3x1:1 m:1"),
        ] {
            assert_eq!(shares(list, ranks, each).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn a_bad_list_is_refused_by_name() {
        for (list, complaint) in [
            ("a,-oProxyCommand=x", "`-oProxyCommand=x` is no host's name"),
            ("a;b", "`a;b` is no host's name"),
            ("a:0", "`0` is no number of slots for a"),
            ("n[4-1]", "no range"),
            ("n[1-", "no range"),
            ("n[0-4000000000]", "more than 100000"),
            (" , ", "no host"),
        ] {
            assert!(shares(list, 1, None).unwrap_err().contains(complaint), "{list}");
        }
    }

    #[test]
    fn every_launchers_host_file_is_read() {
        let mut hosts = Hosts::default();
        hosts
            .add_file("\u{feff}# racks\r\na slots = 2 max_slots=8\r\n\r\nb:3 # Hydra's\nc\nc\n")
            .unwrap();
        assert_eq!(hosts.shares(7, None), [("a", 2), ("b", 3), ("c", 2)]);
        let (line, problem) = hosts.add_file("a\nb ifhn=b-ib").unwrap_err();
        assert!(line == 2 && problem.contains("`ifhn`"), "{problem}");
    }

    proptest! {
        #![proptest_config(crate::util::testing::seeded())]

        #[test]
        fn every_rank_gets_one_host(list in r"([abc]|[-,:\[\]]|[0-9]){1,12}", ranks in 1u32..50) {
            let mut hosts = Hosts::default();
            if hosts.add_list(&list).is_ok() {
                prop_assert_eq!(hosts.shares(ranks, None).iter().map(|(_, n)| n).sum::<u32>(), ranks);
            }
        }
    }
}
