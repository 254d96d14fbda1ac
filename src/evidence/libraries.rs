//! Which HDF5 and which MPI.

use serde::{Deserialize, Serialize};

/// The libraries that a process has loaded. What is unknown is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Libraries {
    /// Such as `1.10.8`.
    pub hdf5: String,
    pub hdf5_library: String,
    /// Such as `Open MPI 4.1.4`.
    pub mpi: String,
    pub mpi_library: String,
}

impl Libraries {
    /// Whether these are the `wanted` files, as far as both are known.
    pub fn are(&self, wanted: &Self) -> bool {
        let pairs =
            [(&self.hdf5_library, &wanted.hdf5_library), (&self.mpi_library, &wanted.mpi_library)];
        pairs.iter().all(|(found, wanted)| found == wanted || found.is_empty() || wanted.is_empty())
    }

    /// The name and version in what `MPI_Get_library_version` returns.
    pub fn mpi_name(banner: &str) -> String {
        let headline = banner.split([',', '\n', '\0']).next().unwrap_or_default();
        let mut name = Vec::new();
        for word in headline.split([' ', '\t', ':']).filter(|w| !["", "Version"].contains(w)) {
            let version = word.strip_prefix('v').unwrap_or(word);
            if version.starts_with(|c: char| c.is_ascii_digit()) {
                name.push(version);
                break;
            }
            name.push(word);
        }
        name.join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_mpi_is_named_by_its_banner() {
        for (banner, name) in [
            ("Open MPI v4.1.4, package: Debian OpenMPI, ident: 4.1.4\0", "Open MPI 4.1.4"),
            ("MPICH Version:\t4.0.2\nMPICH Release date:\tThu Apr  7", "MPICH 4.0.2"),
            ("MVAPICH2 Version      :\t2.3.7\n", "MVAPICH2 2.3.7"),
            ("Intel(R) MPI Library 2021.8 for Linux* OS\n", "Intel(R) MPI Library 2021.8"),
        ] {
            assert_eq!(Libraries::mpi_name(banner), name);
        }
    }
}
