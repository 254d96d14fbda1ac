//! Finds the hosts on which a launcher can start nothing. Few launchers say which, and some wait for ever.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use super::watch::States;
use crate::diagnose::groups;
use crate::evidence::UnreachableHost;
use crate::run::launch::{GuardSpec, Guarded, Halt, Mailbox};
use crate::system::cluster::slurm;
use crate::system::stack::Launcher;
use crate::util::os::{self, Exit};
use crate::util::text;

const LIMIT: Duration = Duration::from_secs(10);
/// What ssh says when it gives up, after which Hydra waits all the same. These are long enough not
/// to match what a launcher or a login script says on a host that works.
const REFUSALS: [&str; 9] = [
    "Could not resolve hostname",
    "ssh: connect to host",
    "Connection closed by",
    "Permission denied (publickey",
    "Permission denied (password",
    "Permission denied (keyboard-interactive",
    "Permission denied (gssapi",
    "Permission denied (hostbased",
    "Host key verification failed",
];
/// Open MPI says this when ssh has started before it could be put in a group, and carries on.
const HARMLESS: &str = "Warning: setpgid(";
/// The most that are tried, all at once.
const MAX_HOSTS: usize = 32;

pub fn find_unreachable(
    launcher: &Launcher,
    states: &States,
    mailbox: &Mailbox,
    cancelled: &dyn Fn() -> bool,
) -> Result<Vec<UnreachableHost>, Halt> {
    let mut hosts = groups::by_key((0..).zip(launcher.placement.host_of_each(states.len() as u32)));
    hosts.retain(|(_, ranks)| ranks.iter().all(|&rank| states[rank as usize].is_none()));
    // Open MPI starts no rank until it has reached every host, but may have named the culprit.
    let said = os::tail(&mailbox.files().launcher_output());
    if slurm::is_queued(&said) {
        return Ok(Vec::new());
    }
    hosts.sort_by_key(|(host, _)| !said.contains(host));
    let mut attempts = Vec::new();
    for (index, (host, ranks)) in hosts.into_iter().take(MAX_HOSTS).enumerate() {
        let directory = mailbox.control().join(format!("host-{index}"));
        let own = fs::create_dir(&directory).and_then(|()| Mailbox::create(&directory))?;
        let mut guard_spec = GuardSpec::of(&launcher.on(host), 1, false, &own)?;
        guard_spec.command.give(["true".into()]);
        let attempt = Guarded::start(
            &own,
            &GuardSpec { is_gentle: false, ..guard_spec },
            Stdio::null(),
            &own.files().launcher_output(),
            cancelled,
        )?;
        attempts.push((host, ranks, own, attempt));
    }
    let (mut absent, tried) = (Vec::new(), attempts.len());
    for (host, ranks, own, mut attempt) in attempts {
        let complaint = loop {
            let exit = attempt.sleep(Duration::from_millis(50))?;
            let said = gist(&os::head(&own.files().launcher_output(), 200));
            match exit {
                Some(Exit::Code(0)) => break None,
                None if slurm::is_queued(&said) => break None,
                Some(_) => break Some(said),
                None if is_refusal(&said) => break Some(said),
                None if attempt.started.elapsed() > LIMIT => {
                    break Some(format!("no answer within {} s\n{said}", LIMIT.as_secs()));
                }
                None => {}
            }
        };
        absent.extend(complaint.map(|complaint| UnreachableHost {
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

/// The line in which ssh gave up, which a banner may precede; or else the first few that matter.
fn gist(output: &str) -> String {
    let lines = || output.lines().filter(|line| !line.contains(HARMLESS));
    match lines().find(|line| is_refusal(line)) {
        Some(refusal) => refusal.into(),
        None => text::join(lines().take(3), "\n"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WARNING: &str = "[head:03881] plm:rsh: Warning: setpgid(3891,3891) failed in parent \
        with errno=Permission denied(13)";

    #[test]
    fn what_a_working_host_prints_is_no_refusal() {
        for line in [
            WARNING,
            "bash: /etc/profile.d/site.sh: Permission denied",
            "rsync: opendir \"/apps\" failed: Permission denied (13)",
            "curl: (6) Could not resolve host: licences",
            "Use the login node to connect to hosts outside.",
        ] {
            assert!(!is_refusal(line), "{line}");
        }
        assert_eq!(gist(&format!("{WARNING}\none\ntwo\nthree\nfour")), "one\ntwo\nthree");
    }

    #[test]
    fn a_refusal_is_found_behind_warnings_and_a_banner() {
        for refusal in [
            "ssh: Could not resolve hostname n9: Name or service not known",
            "ssh: connect to host n9 port 22: No route to host",
            "Connection closed by 192.0.2.9 port 22",
            "user@n9: Permission denied (publickey,password).",
            "Host key verification failed.",
        ] {
            assert_eq!(gist(&format!("{WARNING}\n***\nWelcome\n***\n{refusal}\nmore")), refusal);
        }
    }
}
