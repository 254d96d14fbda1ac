//! A name for a process that misleads no reader on another host, or in another container.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::LazyLock;

use procfs::ProcError;
use procfs::process::Process;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    /// The kernel's boot and the device of its `/proc`, within which `pid` holds.
    realm: (String, u64),
    pid: i32,
}

impl Identity {
    pub fn own() -> Option<&'static Self> {
        static OWN: LazyLock<Option<Identity>> = LazyLock::new(|| {
            let boot = procfs::sys::kernel::random::boot_id().ok()?;
            let realm = (boot, std::fs::metadata("/proc").ok()?.dev());
            Some(Identity { realm, pid: Process::myself().ok()?.pid })
        });
        OWN.as_ref()
    }

    /// The path by which to open one of its descriptors, if that can be done from here.
    pub fn descriptor(&self, number: i32) -> Option<PathBuf> {
        let is_here = Self::own().is_some_and(|own| own.realm == self.realm);
        is_here.then(|| format!("/proc/{}/fd/{number}", self.pid).into())
    }

    /// False if that can't be told from here.
    pub fn has_ended(&self) -> bool {
        Self::own().is_some_and(|own| own.realm == self.realm)
            && match Process::new(self.pid).and_then(|process| process.stat()) {
                Ok(stat) => super::process::is_dead(&stat),
                Err(error) => matches!(error, ProcError::NotFound(_)),
            }
    }
}

#[cfg(test)]
mod tests {
    use nix::sys::wait::{Id, WaitPidFlag, waitid};
    use nix::unistd::Pid;

    use super::*;

    #[test]
    fn a_process_has_ended_once_it_is_a_zombie_but_only_in_its_own_realm() {
        let mut child = std::process::Command::new("sleep").arg("60").spawn().unwrap();
        let here = Identity { pid: child.id() as i32, ..Identity::own().unwrap().clone() };
        let abroad = Identity { realm: (here.realm.0.clone(), !here.realm.1), pid: here.pid };
        let mut seen = vec![here.has_ended()];
        child.kill().unwrap();
        let unreaped = WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT;
        waitid(Id::Pid(Pid::from_raw(here.pid)), unreaped).unwrap();
        seen.push(here.has_ended());
        child.wait().unwrap();
        seen.extend([here.has_ended(), abroad.has_ended()]);
        assert_eq!(seen, [false, true, true, false]);
    }
}
