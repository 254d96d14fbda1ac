//! Finds the hosts on which a launcher can start nothing. Few launchers say which, and some wait for ever.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use super::watch::Statuses;
use crate::cluster::slurm;
use crate::diagnose::{Absence, groups};
use crate::launch::{Charge, Guarded, Halt, Mailbox};
use crate::os::{self, Exit};
use crate::stack::Launcher;

const LIMIT: Duration = Duration::from_secs(10);
/// What ssh says when it gives up, after which Hydra waits all the same.
const REFUSALS: [&str; 5] = [
    "Could not resolve",
    "connect to host",
    "Connection closed",
    "Permission denied",
    "verification failed",
];
/// The most that are tried, all at once.
const MAX_HOSTS: usize = 32;

pub fn call(
    launcher: &Launcher,
    statuses: &Statuses,
    mailbox: &Mailbox,
    cancelled: &dyn Fn() -> bool,
) -> Result<Vec<Absence>, Halt> {
    let mut hosts =
        groups::by_key((0..).zip(launcher.placement.host_of_each(statuses.len() as u32)));
    hosts.retain(|(_, ranks)| ranks.iter().all(|&rank| statuses[rank as usize].is_none()));
    // Open MPI starts no rank until it has reached every host, but may have named the culprit.
    let said = os::tail(&mailbox.launcher_output());
    if slurm::is_queued(&said) {
        return Ok(Vec::new());
    }
    hosts.sort_by_key(|(host, _)| !said.contains(host));
    let mut calls = Vec::new();
    for (index, (host, ranks)) in hosts.into_iter().take(MAX_HOSTS).enumerate() {
        let directory = mailbox.control().join(format!("host-{index}"));
        let own = fs::create_dir(&directory).and_then(|()| Mailbox::create(&directory))?;
        let mut charge = Charge::of(&launcher.on(host), 1, false, &own)?;
        charge.command.give(["true".into()]);
        let call = Guarded::start(
            &own,
            &Charge { is_gentle: false, ..charge },
            Stdio::null(),
            &own.launcher_output(),
            cancelled,
        )?;
        calls.push((host, ranks, own, call));
    }
    let (mut absent, tried) = (Vec::new(), calls.len());
    for (host, ranks, own, mut call) in calls {
        let complain = || os::head(&own.launcher_output(), 3);
        let complaint = loop {
            match call.sleep(Duration::from_millis(50))? {
                Some(Exit::Code(0)) => break None,
                None if slurm::is_queued(&complain()) => break None,
                Some(_) => break Some(complain()),
                None if is_refusal(&complain()) => {
                    break Some(complain());
                }
                None if call.started.elapsed() > LIMIT => {
                    break Some(format!("no answer within {} s\n{}", LIMIT.as_secs(), complain()));
                }
                None => {}
            }
        };
        absent.extend(complaint.map(|complaint| Absence {
            host: host.into(),
            ranks,
            complaint: complaint.trim().into(),
        }));
    }
    // The user's own arguments may not suit a job of one rank.
    if absent.len() == tried && !launcher.placement.arguments.is_empty() {
        absent.retain(|absence| is_refusal(&absence.complaint));
    }
    Ok(absent)
}

fn is_refusal(complaint: &str) -> bool {
    REFUSALS.iter().any(|words| complaint.contains(words))
}
