//! Which ranks were on which host, and what it means when one fails.

use serde::{Deserialize, Serialize};

use super::diagnosis::Verdict;
use super::{Cause, Diagnosis, groups};
use crate::evidence::{Ending, Evidence, Rank};
use crate::util::os::Exit;
use crate::util::text;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Host {
    pub name: String,
    pub ranks: Vec<u32>,
}

pub fn of(evidence: &Evidence) -> Vec<Host> {
    let hosts = groups::by_key(
        evidence.numbered().filter_map(|(number, rank)| Some((number, rank.host()?))),
    );
    hosts.into_iter().map(|(name, ranks)| Host { name: name.into(), ranks }).collect()
}

/// The names of the hosts that have any of these ranks, which are in order.
pub fn having<'a>(hosts: &'a [Host], ranks: &[u32]) -> impl Iterator<Item = &'a str> {
    let has_any = |host: &&Host| host.ranks.iter().any(|rank| ranks.binary_search(rank).is_ok());
    hosts.iter().filter(has_any).map(|host| &*host.name)
}

/// The verdict on a job in which some host never got as far as starting its ranks.
pub fn unready(evidence: &Evidence) -> Option<Verdict> {
    if let Ending::Unreachable(absent) = &evidence.ending {
        let hosts = text::few(absent.iter().map(|absence| &absence.host));
        let summary = format!("the launcher can start nothing on {hosts}");
        return Some(Diagnosis::unusable("unreachable host", summary).citing(&absent[0].complaint));
    }
    let complaint = evidence.launcher.unshared_directory.clone()?;
    let diagnosis = Diagnosis::unusable("unshared directory", complaint);
    let is_unstarted = evidence.ranks.iter().any(|rank| rank.state.is_none());
    is_unstarted.then(|| diagnosis.because(Some(Cause::UnsharedDirectory)))
}

/// What the other ranks did after losing a host says nothing about the subject, but may be all there is.
pub fn lost(evidence: &Evidence) -> Option<Verdict> {
    let hosts = of(evidence);
    let (ranks, how) = match &evidence.ending {
        Ending::Lost(ranks) => (ranks.clone(), "stopped answering"),
        Ending::Ended(Exit::Code(1..)) => (vanished(evidence, &hosts)?, "ended without a word"),
        _ => return None,
    };
    let names = text::few(having(&hosts, &ranks));
    let summary =
        format!("{names} was lost: {} {how}, so this report is partial", text::few_ranks(&ranks));
    let mut groups = groups::by_backtrace(evidence);
    groups
        .iter_mut()
        .for_each(|group| group.ranks.retain(|rank| ranks.binary_search(rank).is_err()));
    groups.retain(|group| !group.ranks.is_empty());
    Some(
        Diagnosis { groups, ..Diagnosis::unusable("lost host", summary) }
            .citing(&evidence.launcher.output),
    )
}

/// The ranks of the hosts whose end made the launcher end the job. Only the other hosts have sent
/// a final status. If srun has killed those too, it names the first host that failed.
fn vanished(evidence: &Evidence, hosts: &[Host]) -> Option<Vec<u32>> {
    let is_sound = |rank: &Rank| {
        rank.state.is_some()
            && rank.true_exit().is_none_or(|exit| exit == Exit::Signal(libc::SIGKILL))
    };
    let has_ended =
        |&rank: &u32| evidence.rank(rank).state.as_ref().is_some_and(|state| state.is_final());
    let mut mute: Vec<_> = hosts.iter().filter(|host| !host.ranks.iter().any(has_ended)).collect();
    let by_srun = evidence.launcher.has_srun_complained;
    if by_srun || mute.len() == hosts.len() {
        let casualty = evidence.launcher.first_failed_host.as_ref()?;
        mute.retain(|host| host.name.split('.').next() == casualty.split('.').next());
    }
    let has_left = |rank: &Rank| {
        rank.exit() == Some(Exit::Code(0)) && rank.record().is_some_and(|r| !r.finalized)
    };
    let mut ranks: Vec<_> = mute.iter().flat_map(|host| host.ranks.iter().copied()).collect();
    ranks.sort_unstable();
    let is_explained = !evidence.ranks.iter().all(is_sound) || evidence.ranks.iter().any(has_left);
    (hosts.len() > 1 && !ranks.is_empty() && !is_explained).then_some(ranks)
}
