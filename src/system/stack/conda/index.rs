//! Which releases conda-forge has, and which of them go together.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{CHANNEL, Mpi, Spec, tool};
use crate::system::stack::cache;
use crate::system::stack::version::{Version, Versions};
use crate::util::{MissingRequirement, os, text};

const SEARCH_LIMIT: Duration = Duration::from_secs(600);
const FRESH_FOR: Duration = Duration::from_secs(24 * 60 * 60);

pub struct Index {
    mpi: Mpi,
    /// Each release of HDF5 with each of the MPI that one of its builds accepts.
    pairs: BTreeSet<[Version; 2]>,
}

#[derive(Serialize, Deserialize)]
struct Package {
    version: String,
    build: String,
    #[serde(default)]
    depends: Vec<String>,
}

/// The places of the two libraries in a pair.
const HDF5: usize = 0;
const MPI: usize = 1;

impl Index {
    pub fn load(mpi: Mpi) -> Result<Self, MissingRequirement> {
        Ok(Self::new(
            mpi,
            &search("hdf5", "hdf5[build=mpi_*]")?,
            &search(&mpi.package(), &mpi.package())?,
        ))
    }

    fn new(mpi: Mpi, hdf5s: &[Package], mpis: &[Package]) -> Self {
        let (build, package) = (format!("mpi_{}_", mpi.base()), mpi.package());
        // An `external` build is an empty package that stands for the system's MPI.
        let mpis: BTreeSet<_> = mpis
            .iter()
            .filter(|p| !p.build.starts_with("external"))
            .filter_map(|p| Version::exact(&p.version))
            .collect();
        let mut pairs = BTreeSet::new();
        for hdf5 in hdf5s.iter().filter(|hdf5| hdf5.build.starts_with(&build)) {
            let limits = hdf5.depends.iter().filter_map(|need| {
                need.strip_prefix(&package)?.strip_prefix(' ')?.split(' ').next()
            });
            let accepted =
                mpis.iter().filter(|mpi| limits.clone().all(|limit| mpi.satisfies(limit)));
            pairs.extend(
                accepted.filter_map(|mpi| Some([Version::exact(&hdf5.version)?, mpi.clone()])),
            );
        }
        Self { mpi, pairs }
    }

    pub fn hdf5_releases(&self) -> BTreeSet<&Version> {
        self.releases(HDF5)
    }

    pub fn mpi_releases(&self) -> BTreeSet<&Version> {
        self.releases(MPI)
    }

    fn releases(&self, library: usize) -> BTreeSet<&Version> {
        self.pairs.iter().map(|pair| &pair[library]).collect()
    }

    /// A stack for each release of HDF5 in the range.
    pub fn along_hdf5(&self, hdf5: &Versions, mpi: &Versions) -> Result<Vec<Spec>, String> {
        self.along(HDF5, [hdf5, mpi])
    }

    /// A stack for each release of the MPI in its range.
    pub fn along_mpi(&self, hdf5: &Versions, mpi: &Versions) -> Result<Vec<Spec>, String> {
        self.along(MPI, [hdf5, mpi])
    }

    /// The other library changes as seldom as it can: its release that suits the most is taken for all
    /// of those, and so on with the rest.
    fn along(&self, axis: usize, ranges: [&Versions; 2]) -> Result<Vec<Spec>, String> {
        let names = ["HDF5".into(), self.mpi.to_string()];
        for (library, range) in ranges.into_iter().enumerate() {
            let known = self.releases(library);
            if let Some(end) =
                range.ends().find(|end| !known.iter().any(|release| release.starts_with(end)))
            {
                let after = known.iter().filter(|&&release| release > end).take(3);
                let before: BTreeSet<_> =
                    known.iter().rev().filter(|&&release| release < end).take(3).collect();
                let near = text::join(before.into_iter().chain(after), ", ");
                return Err(format!(
                    "conda-forge has no {} {end} for a stack of HDF5 and {}; the nearest are {near}",
                    names[library], self.mpi
                ));
            }
        }
        let mut open: Vec<_> = self
            .pairs
            .iter()
            .filter(|pair| ranges.iter().zip(*pair).all(|(range, version)| range.has(version)))
            .collect();
        if open.is_empty() {
            let fitting = self
                .pairs
                .iter()
                .filter(|pair| ranges[HDF5].has(&pair[HDF5]))
                .map(|pair| &pair[MPI]);
            let fitting = text::join(fitting.collect::<BTreeSet<_>>(), ", ");
            return Err(format!(
                "conda-forge has no build of that HDF5 for that {}, but for {fitting}",
                self.mpi
            ));
        }
        let mut chosen = BTreeMap::new();
        loop {
            let mut suited = BTreeMap::<_, usize>::new();
            open.iter().for_each(|pair| *suited.entry(&pair[1 - axis]).or_default() += 1);
            let Some((best, _)) = suited.into_iter().max_by_key(|&(_, count)| count) else { break };
            chosen.extend(
                open.iter().filter(|pair| pair[1 - axis] == *best).map(|&pair| (&pair[axis], pair)),
            );
            open.retain(|pair| !chosen.contains_key(&pair[axis]));
        }
        let spec = |[hdf5, mpi]: &[Version; 2]| Spec {
            hdf5: Some(hdf5.to_string()),
            mpi: self.mpi,
            mpi_version: Some(mpi.to_string()),
        };
        let mut line: Vec<[Version; 2]> = Vec::new();
        for pair in chosen.into_values() {
            // Where both change, a build in between lets them change one at a time.
            let last = line.last().filter(|last| last[1 - axis] != pair[1 - axis]);
            let bridges = last
                .into_iter()
                .flat_map(|last| [[&last[HDF5], &pair[MPI]], [&pair[HDF5], &last[MPI]]]);
            let bridge = bridges
                .map(|bridge| bridge.map(Version::clone))
                .find(|bridge| self.pairs.contains(bridge));
            line.extend(bridge.into_iter().chain([pair.clone()]));
        }
        Ok(line.iter().map(spec).collect())
    }
}

/// Asks the channel for packages. An answer is kept for a day, and for longer if the channel can't be reached.
fn search(name: &str, query: &str) -> Result<Vec<Package>, MissingRequirement> {
    let file = cache::root()?.join(format!("{name}.json"));
    let kept = fs::read(&file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let age = fs::metadata(&file)
        .and_then(|file| file.modified())
        .ok()
        .and_then(|time| time.elapsed().ok());
    match kept {
        Some(kept) if age.is_some_and(|age| age < FRESH_FOR) => Ok(kept),
        kept => ask(name, query)
            .inspect(|packages| {
                let _ = file.parent().map(fs::create_dir_all);
                let _ =
                    serde_json::to_vec(packages).map(|bytes| os::write_atomically(&file, &bytes));
            })
            .or_else(|missing| kept.ok_or(missing)),
    }
}

fn ask(name: &str, query: &str) -> Result<Vec<Package>, MissingRequirement> {
    let tool = tool()?;
    let missing = |complaint: String| MissingRequirement {
        problem: format!("{} can't list conda-forge's {name}: {complaint}", tool.display()),
        remedy: "Check the network, and any proxy or mirror in .condarc.".into(),
    };
    let answer = os::output_within(
        Command::new(&tool).args(["search", "--json"]).args(CHANNEL).arg(query),
        SEARCH_LIMIT,
    )
    .map_err(missing)?;
    let mut answer: serde_json::Value =
        serde_json::from_str(&answer).map_err(|error| missing(error.to_string()))?;
    // The first is micromamba's way, and the second conda's.
    let list = ["/result/pkgs", &format!("/{name}")]
        .into_iter()
        .find_map(|place| Some(answer.pointer_mut(place)?.take()));
    let packages: Option<Vec<_>> = list.and_then(|list| serde_json::from_value(list).ok());
    packages.filter(|packages| !packages.is_empty()).ok_or_else(|| missing("it found none".into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn index() -> Index {
        let package = |(version, build, need): (&str, &str, &str)| Package {
            version: version.into(),
            build: build.into(),
            depends: vec![need.into()],
        };
        let hdf5s = [
            ("1.10.6", "mpi_openmpi_h1_0", "openmpi >=4.0,<5.0.0a0"),
            ("1.12.2", "mpi_openmpi_h1_0", "openmpi >=4.1.4,<5.0a0"),
            ("1.14.3", "mpi_openmpi_h1_0", "openmpi 4.1.*"),
            ("1.14.3", "mpi_openmpi_h2_9", "openmpi >=5.0.3,<6.0a0"),
            ("1.14.4", "mpi_mpich_h1_0", "mpich >=4"),
            ("2.1.0", "mpi_openmpi_h1_0", "openmpi >=5.0.3,<6.0a0"),
        ];
        let mpis = ["4.0.5", "4.1.4", "4.1.6", "5.0.0", "5.0.10", "5.0.8"]
            .map(|version| (version, "h1_0", "libgcc"));
        let mpis: Vec<_> =
            mpis.into_iter().chain([("4.1.8", "external_0", "")]).map(package).collect();
        Index::new(Mpi::Openmpi, &hdf5s.map(package), &mpis)
    }

    fn range(text: &str) -> Versions {
        text.to_owned().try_into().unwrap_or_default()
    }

    #[test]
    fn the_other_library_is_held_where_a_build_allows() {
        let shown = |specs: Result<Vec<Spec>, _>| {
            text::join(specs.unwrap(), " ").replace("conda:hdf5=", "").replace("openmpi=", "")
        };
        assert_eq!(
            shown(index().along_hdf5(&range("1.10..2"), &range(""))),
            "1.10.6,4.1.6 1.12.2,4.1.6 1.14.3,4.1.6 1.14.3,5.0.10 2.1.0,5.0.10"
        );
        assert_eq!(
            shown(index().along_hdf5(&range(""), &range("5.0.8"))),
            "1.14.3,5.0.8 2.1.0,5.0.8"
        );
        assert_eq!(
            shown(index().along_mpi(&range(""), &range("4.0..4.1"))),
            "1.10.6,4.0.5 1.10.6,4.1.4 1.10.6,4.1.6"
        );
    }

    #[test]
    fn what_does_not_exist_is_answered_with_what_does() {
        let refusal = |hdf5, mpi| index().along_hdf5(&range(hdf5), &range(mpi)).unwrap_err();
        assert!(refusal("1.10.6..1.14.4", "").ends_with("no HDF5 1.14.4 for a stack of HDF5 and openmpi; the nearest are 1.10.6, 1.12.2, 1.14.3, 2.1.0"));
        assert!(refusal("2.1.0", "4.1.6").ends_with("but for 5.0.8, 5.0.10"));
    }
}
