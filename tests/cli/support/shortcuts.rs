//! Settings that make a launch cheaper, and that are the subject of no test.

use std::ffi::OsString;
use std::path::Path;

use super::executables;

const VARIABLES: [(&str, &str); 5] = [
    // Open MPI would choose this anyway, after it has probed for network cards.
    ("OMPI_MCA_pml", "ob1"),
    // It would pin every job to the same first cores.
    ("OMPI_MCA_hwloc_base_binding_policy", "none"),
    // Each launcher and rank would look for graphics cards and other devices.
    ("HWLOC_PLUGINS_PATH", "/nonexistent"),
    ("HWLOC_COMPONENTS", "-linuxio"),
    // Each run would search all installed packages for those of its libraries.
    ("DPKG_ADMINDIR", "/nonexistent"),
];

/// Returns the variables to set. It writes the programs that they need in `directory`.
pub fn prepare(directory: &Path) -> Vec<(&'static str, OsString)> {
    if let Ok(gdb) = which::which("gdb") {
        // Reading the system's separate debug files, such as libc's, takes most of gdb's time.
        let gdb = shlex::try_quote(gdb.to_str().unwrap()).unwrap();
        let script = format!("#!/bin/sh\nexec {gdb} -iex 'set debug-file-directory' \"$@\"\n");
        executables::write(&directory.join("gdb"), script.as_bytes());
    }
    let path = format!("{}:{}", directory.display(), std::env::var("PATH").unwrap());
    let variables = VARIABLES.map(|(name, value)| (name, value.into()));
    variables.into_iter().chain([("PATH", path.into())]).collect()
}
