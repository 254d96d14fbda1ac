//! Faults to inject: what the k-th call of some function does instead, on some ranks.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::util::ranks::Ranks;
use crate::util::text;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub call: Wrapped,
    /// `None` is every rank.
    pub ranks: Option<Ranks>,
    /// Counted from 1, on each rank.
    pub nth: u64,
    pub effect: Effect,
}

/// The name of a call that a fault can strike.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Wrapped(String);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Effect {
    /// Return an error, without making the call.
    #[default]
    Fail,
    /// Make the MPI call, so that no other rank waits in it, and then return an error.
    FailAfter,
    Delay(Duration),
    /// Die of SIGABRT.
    Abort,
    /// Die of SIGKILL.
    Kill,
}

impl Fault {
    pub fn is_on(&self, rank: u32) -> bool {
        self.ranks.as_ref().is_none_or(|ranks| ranks.contains(rank))
    }

    /// What the fault does, in words such as `call 2 of H5Dwrite fails`.
    pub fn event(&self) -> String {
        let what = match self.effect {
            Effect::Fail => "fails".into(),
            Effect::FailAfter => "is made, and returns an error".into(),
            Effect::Delay(delay) => format!("is delayed by {}", humantime::format_duration(delay)),
            Effect::Abort => "aborts the rank".into(),
            Effect::Kill => "kills the rank".into(),
        };
        format!("call {} of {} {what}", self.nth, self.call)
    }

    /// Refuses a fault that can't be had, or names a rank which the job lacks.
    pub fn check(&self, ranks: u32) -> Result<(), String> {
        if self.effect == Effect::FailAfter && !self.call.name().starts_with("MPI_") {
            return Err(format!("fail-after is for MPI calls, and not for {}", self.call));
        }
        match self.ranks.as_ref().map(Ranks::last) {
            Some(None) => Err("the fault is on no rank".into()),
            Some(Some(last)) if last >= ranks => {
                Err(format!("the fault is on rank {last}, but the ranks are 0 to {}", ranks - 1))
            }
            _ => Ok(()),
        }
    }
}

impl FromStr for Fault {
    type Err = String;

    /// Reads `CALL@rank=R,nth=K,do=EFFECT`, where each setting may be left out.
    fn from_str(text: &str) -> Result<Self, String> {
        let (call, settings) = text.split_once('@').unwrap_or((text, ""));
        let call = call.trim().to_owned().try_into()?;
        let mut fault = Self { call, ranks: None, nth: 1, effect: Effect::Fail };
        // A part without `=` goes on with the value before it, as in `rank=1,3`.
        let mut pairs: Vec<(String, String)> = Vec::new();
        for part in settings.split(',').filter(|_| !settings.trim().is_empty()) {
            match (part.split_once('='), pairs.last_mut()) {
                (Some((key, value)), _) => {
                    pairs.push((key.trim().to_lowercase(), value.trim().into()))
                }
                (None, Some((_, value))) => *value += &format!(",{part}"),
                (None, None) => {
                    return Err(format!("expected KEY=VALUE after `@`, found `{part}`"));
                }
            }
        }
        for (index, (key, value)) in pairs.iter().enumerate() {
            match key.as_str() {
                _ if pairs[..index].iter().any(|(earlier, _)| earlier == key) => {
                    return Err(format!("`{key}` is given twice"));
                }
                "rank" => fault.ranks = parse_ranks(value)?,
                "nth" => {
                    let nth = value.replace('_', "").parse().ok();
                    let nth = nth.filter(|nth| (1..=i64::MAX as u64).contains(nth));
                    fault.nth = nth.ok_or(format!("nth counts calls from 1, and is `{value}`"))?;
                }
                "do" => fault.effect = value.clone().try_into()?,
                _ => return Err(format!("unknown key `{key}`; a fault has rank, nth and do")),
            }
        }
        Ok(fault)
    }
}

fn parse_ranks(list: &str) -> Result<Option<Ranks>, String> {
    let mut ranks = Ranks::default();
    if list.eq_ignore_ascii_case("all") {
        return Ok(None);
    }
    for run in list.split(',') {
        let (first, last) = run.split_once('-').unwrap_or((run, run));
        match [first, last].map(|rank| rank.trim().parse::<u32>()) {
            [Ok(first), Ok(last)] if (first..u32::MAX).contains(&last) => {
                ranks.add(&(first..last + 1).into())
            }
            _ => return Err(format!("`{list}` is not a list of ranks, such as 0, 1-3,7 or all")),
        }
    }
    Ok(Some(ranks))
}

/// As `--fault` takes it.
impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let ranks = self.ranks.as_ref().map_or("all".into(), Ranks::numbers);
        write!(f, "{}@rank={ranks},nth={},do={}", self.call, self.nth, String::from(self.effect))
    }
}

impl Wrapped {
    pub fn name(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Wrapped {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let found = super::calls::strikable().find(|call| call.eq_ignore_ascii_case(&name));
        found.map(|call| Self(call.into())).ok_or_else(|| {
            let near = text::nearest(&name, super::calls::strikable()).unwrap_or_default();
            format!("`{name}` is not a call that a fault can strike; the nearest is `{near}`")
        })
    }
}

impl fmt::Display for Wrapped {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl TryFrom<String> for Effect {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.to_lowercase().split(':').map(str::trim).collect::<Vec<_>>()[..] {
            ["fail"] => Ok(Self::Fail),
            ["fail-after"] => Ok(Self::FailAfter),
            ["abort"] => Ok(Self::Abort),
            ["kill"] => Ok(Self::Kill),
            ["delay", time] => text::parse_duration(time).map(Self::Delay),
            _ => Err(format!(
                "`{text}` is not fail, fail-after, abort, kill, or a delay such as delay:50ms"
            )),
        }
    }
}

impl From<Effect> for String {
    fn from(effect: Effect) -> Self {
        match effect {
            Effect::Fail => "fail".into(),
            Effect::FailAfter => "fail-after".into(),
            Effect::Delay(time) => {
                format!("delay:{}", humantime::format_duration(time)).replace(' ', "")
            }
            Effect::Abort => "abort".into(),
            Effect::Kill => "kill".into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_is_written_as_it_is_read() {
        for (typed, whole) in [
            ("H5Dwrite", "H5Dwrite@rank=all,nth=1,do=fail"),
            ("mpi_barrier@nth=3, rank=7,1-3, do=KILL", "MPI_Barrier@rank=1-3,7,nth=3,do=kill"),
            ("H5Dread@RANK=All,Nth=1_000", "H5Dread@rank=all,nth=1000,do=fail"),
            ("MPI_File_sync@do=Fail-After", "MPI_File_sync@rank=all,nth=1,do=fail-after"),
            ("H5Fopen@rank=0,do=delay:1.5", "H5Fopen@rank=0,nth=1,do=delay:1s500ms"),
        ] {
            let fault: Fault = typed.parse().unwrap();
            assert_eq!(fault.to_string(), whole);
            assert_eq!(whole.parse(), Ok(fault));
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (typed, words) in [
            ("H5Dwirte@rank=0", "the nearest is `H5Dwrite`"),
            ("MPI_Init", "not a call that a fault can strike"),
            ("H5Dwrite@0", "expected KEY=VALUE"),
            ("H5Dwrite@rank=3-1", "not a list of ranks"),
            ("H5Dwrite@rank=4294967295", "not a list of ranks"),
            ("H5Dwrite@rank=1,rank=2", "given twice"),
            ("H5Dwrite@nth=0", "from 1"),
            ("H5Dwrite@do=delay", "delay:50ms"),
            ("H5Dwrite@when=1", "unknown key"),
        ] {
            let refusal = typed.parse::<Fault>().unwrap_err();
            assert!(refusal.contains(words), "{typed}: {refusal}");
        }
    }
}
