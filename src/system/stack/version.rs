//! Versions of HDF5 and of MPI, and ranges of them.

use std::cmp::Ordering;
use std::fmt;

use serde::Deserialize;

use super::Family;
use crate::util::text;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(Vec<u64>);

impl Version {
    /// The numbers that `text` starts with: 4.1.5 for `4.1.5rc2`.
    pub fn leading(text: &str) -> Self {
        let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
        Self(text[..end].split('.').map_while(|part| part.parse().ok()).collect())
    }

    pub fn exact(text: &str) -> Option<Self> {
        text.split('.').map(|part| part.parse().ok()).collect::<Option<_>>().map(Self)
    }

    /// The version's series, such as 1.12.
    pub fn series(&self) -> Self {
        Self(self.0.iter().copied().take(2).collect())
    }

    /// Compares as many numbers as `other` has.
    fn against(&self, other: &Self) -> Ordering {
        self.0.iter().chain(std::iter::repeat(&0)).take(other.0.len()).cmp(&other.0)
    }

    pub fn starts_with(&self, other: &Self) -> bool {
        self.against(other).is_eq()
    }

    /// Whether it is within one of conda's limits, such as `>=4.1.4,<5.0a0` or `4.1.*`.
    pub fn satisfies(&self, limit: &str) -> bool {
        let holds = |part: &str| {
            let (sign, number) =
                part.split_at(part.find(|c: char| c.is_ascii_digit()).unwrap_or(part.len()));
            let order = self.against(&Self::leading(number));
            match sign {
                ">=" => order.is_ge(),
                ">" => order.is_gt(),
                "<=" => order.is_le(),
                "<" => order.is_lt(),
                "!=" => order.is_ne(),
                _ => order.is_eq(),
            }
        };
        limit.split('|').any(|choice| choice.split(',').all(holds))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&text::join(&self.0, "."))
    }
}

/// A range of versions: `A..B`, `A..`, `..B` or `A`. Both ends are included, with all that starts like them: `1.10`
/// is every 1.10.x.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Versions {
    first: Version,
    last: Version,
}

impl Versions {
    /// Whether a version is in the range. An unknown version is only in the range that has no ends.
    pub fn contains(&self, version: &str) -> bool {
        let version = Version::leading(version);
        (!version.0.is_empty() || *self == Self::default()) && self.has(&version)
    }

    pub fn has(&self, version: &Version) -> bool {
        version.against(&self.first).is_ge() && version.against(&self.last).is_le()
    }

    pub fn ends(&self) -> impl Iterator<Item = &Version> {
        [&self.first, &self.last].into_iter().filter(|end| !end.0.is_empty())
    }

    /// Whether its ends differ.
    pub fn is_range(&self) -> bool {
        self.first != self.last
    }
}

impl TryFrom<String> for Versions {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (first, last) = text.split_once("..").unwrap_or((&text, &text));
        match [first, last].map(|end| {
            if end.trim().is_empty() {
                Some(Version::default())
            } else {
                Version::exact(end.trim())
            }
        }) {
            [Some(first), Some(last)] if first.against(&last).is_gt() => {
                Err(format!("the range `{text}` ends before it starts"))
            }
            [Some(first), Some(last)] if first.0.len() + last.0.len() > 0 => {
                Ok(Self { first, last })
            }
            _ => {
                Err(format!("`{text}` is not a version or a range, such as 1.10.8 or 1.12.0..1.14"))
            }
        }
    }
}

/// An MPI with a range of its versions: `openmpi`, or `openmpi=4.1.0..4.1.5`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct MpiVersions {
    family: &'static Family,
    versions: Versions,
}

impl MpiVersions {
    /// Whether an MPI is among these. `mpi` is such as `Open MPI 4.1.4`. A relative of MPICH is in its family, but
    /// has version numbers of its own.
    pub fn contains(&self, mpi: &str) -> bool {
        let version = mpi.strip_prefix(self.family.name).unwrap_or_default().trim();
        Family::of(mpi) == Some(self.family) && self.versions.contains(version)
    }
}

impl TryFrom<String> for MpiVersions {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (name, versions) = match text.split_once('=') {
            Some((name, versions)) => (name, versions.to_owned().try_into()?),
            None => (&*text, Versions::default()),
        };
        let family = Family::named(name);
        family.map(|family| Self { family, versions }).ok_or_else(|| {
            let names = text::join(Family::ALL.map(|family| family.keyword), " or ");
            format!("`{text}` is not {names}, or one with versions, such as openmpi=4.1..4.1.5")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ends_are_included_with_all_that_starts_like_them() {
        let has =
            |range: &str, version| Versions::try_from(range.to_owned()).unwrap().contains(version);
        assert!(has("1.10", "1.10.8") && !has("1.1", "1.10.8"));
        assert!(has("1.10.8..1.12", "1.12.3") && !has("1.10.8..1.12", "1.10.7"));
        assert!(has("..1.12.1", "1.10.11") && !has("..1.12.1", "1.12.2"));
        assert!(has("1.14.3..", "2.0.0") && has("5.0.0..", "5.0") && has("4.1.5", "4.1.5rc2"));
        assert!(!has("..2", "unknown"));
        for text in ["", "..", "1.x", "2..1", "1...2", ">=1.12"] {
            assert!(Versions::try_from(text.to_owned()).is_err(), "{text}");
        }
    }

    #[test]
    fn an_mpis_versions_are_its_own() {
        let has = |range: &str, mpi| MpiVersions::try_from(range.to_owned()).unwrap().contains(mpi);
        assert!(has("OpenMPI=..4.1.5", "Open MPI 4.1.4") && !has("openmpi", "MPICH 4.0.2"));
        assert!(has("mpich", "MVAPICH2 2.3.7") && !has("mpich=..4", "MVAPICH2 2.3.7"));
    }
}
