//! What differs between families of MPI, as data.

#[derive(Debug, PartialEq, Eq)]
pub struct Family {
    pub name: &'static str,
    /// As in `--stack system:openmpi`, and in the names of Debian's programs.
    pub keyword: &'static str,
    /// How the file names of its libraries start.
    sonames: &'static [&'static str],
    /// Part of the name of each library in the family.
    libraries: &'static [&'static str],
    /// The launcher's names, the least ambiguous first.
    pub launchers: &'static [&'static str],
    /// Part of what each of its launchers prints for `--version`.
    launcher_banners: &'static [&'static str],
    /// Debian's packages.
    pub launcher_package: &'static str,
    pub development_package: &'static str,
    /// The variable that tells a process its rank. Others may be left over from an outer job.
    pub rank_variable: &'static str,
    pub arguments: &'static [&'static str],
    pub as_root: &'static [&'static str],
    /// For when jobs run side by side, and would be pinned to the same cores.
    pub unbound: &'static [&'static str],
    /// The flag that takes `a:2,b:2`; the words for a number of ranks on each host; and those for hosts
    /// that may lack the current directory.
    pub hosts_flag: &'static str,
    pub per_host: [&'static str; 2],
    pub anywhere: &'static [&'static str],
    /// The value of `srun --mpi` for its usual build.
    pub slurm_type: &'static str,
    /// Variables to set where the user hasn't.
    pub defaults: &'static [(&'static str, &'static str)],
    /// The same, for a machine with no remote shell.
    pub without_ssh: &'static [(&'static str, &'static str)],
    /// The variables that say where the launcher makes its session directory.
    pub session_variables: &'static [&'static str],
    /// The commands that tell how it was built, which its maintainers ask for.
    pub accounts: &'static [(&'static str, &'static [&'static str])],
}

/// MVAPICH 4 has no ABI number, and nor have the development builds of either family.
const UNNUMBERED: &str = "libmpi.so.0";
/// Either family can be built with the standard ABI of MPI 5.
const STANDARD_ABI: &str = "libmpi_abi.so";

/// How the banner of the `mpiexec` of Cray's PALS starts.
pub(super) const PALS: &str = "mpiexec version ";

const OPEN_MPI: Family = Family {
    name: "Open MPI",
    keyword: "openmpi",
    sonames: &["libmpi.so.20", "libmpi.so.40", "libmpi.so.80"],
    libraries: &["Open MPI"],
    launchers: &["mpiexec.openmpi", "mpirun.openmpi", "mpiexec", "mpirun"],
    launcher_banners: &["Open MPI", "OpenRTE"],
    launcher_package: "openmpi-bin",
    development_package: "libhdf5-openmpi-dev",
    rank_variable: "OMPI_COMM_WORLD_RANK",
    arguments: &["--oversubscribe"],
    as_root: &["--allow-run-as-root"],
    unbound: &["--bind-to", "none"],
    hosts_flag: "--host",
    per_host: ["--map-by", "ppr:{ranks_per_host}:node"],
    anywhere: &[],
    slurm_type: "pmix",
    // Otherwise each failed job ends with two seconds' wait for ranks that are already gone.
    defaults: &[("OMPI_MCA_odls_base_sigkill_timeout", "0")],
    // It looks for one even for a job on this host alone.
    without_ssh: &[("OMPI_MCA_plm_rsh_agent", "/bin/false")],
    session_variables: &["OMPI_MCA_orte_tmpdir_base", "PRTE_MCA_prte_tmpdir_base"],
    accounts: &[("ompi_info", &[])],
};

const MPICH: Family = Family {
    name: "MPICH",
    keyword: "mpich",
    // Cray's are named after the compiler.
    sonames: &[
        "libmpi.so.12",
        "libmpich.so",
        "libmpi_amd",
        "libmpi_aocc",
        "libmpi_cray",
        "libmpi_gnu",
        "libmpi_intel",
        "libmpi_nvidia",
    ],
    libraries: &["MPICH", "MVAPICH", "Intel(R) MPI"],
    launchers: &["mpiexec.hydra", "mpiexec.mpich", "mpiexec", "mpirun"],
    launcher_banners: &["HYDRA", "Intel(R) MPI", PALS],
    launcher_package: "mpich",
    development_package: "libhdf5-mpich-dev",
    rank_variable: "PMI_RANK",
    arguments: &[],
    as_root: &[],
    // Of this family, only Intel MPI binds by default.
    unbound: &["-genv", "I_MPI_PIN", "off"],
    hosts_flag: "-hosts",
    per_host: ["-ppn", "{ranks_per_host}"],
    anywhere: &["-wdir", "/"],
    slurm_type: "pmi2",
    defaults: &[],
    without_ssh: &[],
    session_variables: &[],
    accounts: &[("mpiexec", &["-info"]), ("mpichversion", &[])],
};

/// Only `--stack smpi` chooses it.
pub(super) const SMPI: Family = Family {
    name: "SimGrid",
    keyword: "smpi",
    sonames: &[],
    libraries: &[],
    launchers: &["smpirun"],
    launcher_banners: &[],
    launcher_package: "libsimgrid-dev",
    development_package: "libsimgrid-dev",
    accounts: &[],
    ..MPICH
};

impl Family {
    pub const OPEN_MPI: &Self = &OPEN_MPI;
    pub const MPICH: &Self = &MPICH;
    pub const ALL: [&Self; 2] = [Self::OPEN_MPI, Self::MPICH];

    pub fn is_simulated(&self) -> bool {
        *self == SMPI
    }

    pub fn named(keyword: &str) -> Option<&'static Self> {
        Self::ALL.into_iter().find(|family| family.keyword.eq_ignore_ascii_case(keyword.trim()))
    }

    /// The family of the library with this name and version.
    pub fn of(mpi: &str) -> Option<&'static Self> {
        Self::ALL.into_iter().find(|family| family.libraries.iter().any(|name| mpi.contains(name)))
    }

    /// The family of the library with this file name. `linked` names every library that is loaded with it.
    pub fn of_soname(soname: &str, linked: &str) -> Option<&'static Self> {
        if soname == UNNUMBERED || soname.starts_with(STANDARD_ABI) {
            return Some(if linked.contains("libopen-pal") { &OPEN_MPI } else { &MPICH });
        }
        Self::ALL.into_iter().find(|family| family.may_name_library(soname))
    }

    /// Whether a library of this family may have this file name.
    pub fn may_name_library(&self, name: &str) -> bool {
        name == UNNUMBERED
            || name.starts_with(STANDARD_ABI)
            || self.sonames.iter().any(|start| name.starts_with(start))
    }

    /// The family of the launcher that prints this for `--version`.
    pub fn of_launcher(banner: &str) -> Option<&'static Self> {
        Self::ALL
            .into_iter()
            .find(|family| family.launcher_banners.iter().any(|part| banner.contains(part)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_without_an_abi_number_is_known_by_its_company() {
        assert_eq!(Family::of_soname("libmpi.so.0", "libucp.so.0"), Some(&MPICH));
        assert_eq!(Family::of_soname("libmpi.so.0", "libopen-pal.so.0"), Some(&OPEN_MPI));
        assert_eq!(Family::of_soname("libmpi.so.40", ""), Some(&OPEN_MPI));
        assert_eq!(Family::of_soname("libmpi_gnu_123.so.12", ""), Some(&MPICH));
        assert_eq!(Family::of_soname("libmpi_gtl_cuda.so.0", ""), None);
        assert_eq!(Family::of_soname("libz.so.1", "libopen-pal.so.0"), None);
    }
}
