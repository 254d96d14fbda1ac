//! Finds the launcher that belongs to an MPI library.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::{Dialect, Launcher};
use crate::evidence::Libraries;
use crate::system::cluster::{Placement, Via, slurm};
use crate::system::stack::family::PALS;
use crate::system::stack::{Family, Link, QUERY_LIMIT, Stack, prefix, smpi};
use crate::util::{MissingRequirement, os, text};

/// As much as is known of the MPI that a launcher is wanted for.
struct Wanted<'a> {
    pub family: Option<&'static Family>,
    /// Such as `Open MPI 4.1.4`.
    pub mpi: Option<&'a str>,
    pub library: Option<&'a Path>,
}

impl Stack {
    /// The launcher for an MPI that a process has loaded.
    pub fn launcher_for_libraries(
        &self,
        libraries: &Libraries,
        placement: &Placement,
    ) -> Result<Launcher, MissingRequirement> {
        let mpi = &libraries.mpi;
        let family = Family::of(mpi).ok_or_else(|| MissingRequirement {
            problem: format!("h5repro doesn't know how to launch {mpi}"),
            remedy: "Build it against Open MPI, or an MPI of the MPICH family.".into(),
        })?;
        self.find_launcher(
            placement,
            Wanted {
                family: Some(family),
                mpi: Some(mpi),
                library: Some(libraries.mpi_library.as_ref()),
            },
        )
    }

    /// The stack's own launcher, where there is no program to go by.
    pub fn launcher(&self) -> Result<Launcher, MissingRequirement> {
        self.default_launcher(&Placement::own())
    }

    fn default_launcher(&self, placement: &Placement) -> Result<Launcher, MissingRequirement> {
        let library = self.pin.as_ref().map(|pin| pin.mpi_library.as_path());
        self.find_launcher(placement, Wanted { family: self.family, mpi: None, library })
    }

    /// The launcher for the MPI that `program` links or, as with `env` and scripts, that a program among
    /// its arguments does. Failing that, the stack's own; the ranks' account is checked anyway.
    pub fn launcher_for(
        &self,
        program: &Path,
        arguments: &[OsString],
        placement: &Placement,
    ) -> Result<Launcher, MissingRequirement> {
        let own = self.linked_mpi(program);
        let is_foreign = |link: &Link| self.family.is_some_and(|asked| asked != link.family);
        if let Some(link) = own.as_ref().filter(|link| is_foreign(link)) {
            return Err(self.refusal(
                &os::lossy(program),
                link.family.name,
                "Rebuild it there, or leave --stack out.",
            ));
        }
        let programs = arguments
            .iter()
            .filter(|word| Path::new(word).is_file())
            .flat_map(which::which)
            .take(4);
        let link =
            own.or_else(|| programs.into_iter().find_map(|program| self.linked_mpi(&program)));
        match link.filter(|link| self.pin.is_none() && !is_foreign(link)) {
            Some(link) => self.find_launcher(
                placement,
                Wanted { family: Some(link.family), mpi: None, library: link.library.as_deref() },
            ),
            None => self.default_launcher(placement),
        }
    }

    /// The error that `what`, which is built on something else, can't be used.
    pub fn refusal(&self, what: &str, built_on: &str, remedy: &str) -> MissingRequirement {
        MissingRequirement {
            problem: format!(
                "{what} is built on {built_on}, so it can't run on --stack {}",
                self.choice
            ),
            remedy: remedy.into(),
        }
    }

    fn find_launcher(
        &self,
        placement: &Placement,
        wanted: Wanted,
    ) -> Result<Launcher, MissingRequirement> {
        if let Some(family) = self.family.filter(|family| family.is_simulated()) {
            if !matches!(placement.via, Via::Usual | Via::Own) || placement.hosts.all().len() > 0 {
                return Err(smpi::refusal("a launch on real hosts, or by another launcher"));
            }
            let (path, dialect) = (
                self.smpi_program("smpirun")?,
                Dialect::Template(smpi::ARGUMENTS.map(String::from).into()),
            );
            let placement =
                Placement { arguments: placement.arguments.clone(), ..Placement::own() };
            let env = self.env.clone();
            return Ok(Launcher {
                path,
                dialect,
                placement,
                family,
                mpiexec: None,
                library: None,
                env,
            });
        }
        let named = match &placement.via {
            Via::Program(program) => Some(program.as_path()),
            _ => self.launcher.as_deref(),
        };
        let srun = named.filter(|program| program.ends_with("srun"));
        let own = self.find_mpiexec(named.filter(|_| srun.is_none()), &wanted);
        let family =
            wanted.family.or(own.as_ref().ok().map(|own| own.family)).unwrap_or(Family::MPICH);
        let find = |program: &Path| {
            self.which(program).ok_or_else(|| MissingRequirement {
                problem: format!(
                    "the launcher {} is not a program that can be run",
                    program.display()
                ),
                remedy: "Name one on PATH, or give its path.".into(),
            })
        };
        let with_srun = |program: &Path| {
            let path = find(program)?;
            let mpi = self.slurm_type(&path, family, wanted.library, placement)?;
            Ok::<_, MissingRequirement>((path, Dialect::Srun { mpi }))
        };
        let other = match (&placement.via, srun) {
            (Via::Template(words), _) => {
                Some((find(words[0].as_ref())?, Dialect::Template(words[1..].into())))
            }
            (Via::Usual | Via::Program(_), Some(srun)) => Some(with_srun(srun)?),
            // Where srun can't start this MPI, its own launcher can use the allocation.
            (Via::Usual, None) if named.is_none() && slurm::allocation().is_some() => {
                with_srun("srun".as_ref()).ok()
            }
            _ => None,
        };
        let placement = placement.clone();
        let Some((path, dialect)) = other else { return Ok(Launcher { placement, ..own? }) };
        let unaided = (None, wanted.library.map(Into::into));
        let (mpiexec, library) = own.map_or(unaided, |own| (own.mpiexec, own.library));
        Ok(Launcher { path, dialect, placement, family, mpiexec, library, env: self.env.clone() })
    }

    /// The value for `--mpi`, unless the user or the machine has settled that. With a wrong one, srun can
    /// start one-rank jobs that all succeed.
    fn slurm_type(
        &self,
        srun: &Path,
        family: &Family,
        library: Option<&Path>,
        placement: &Placement,
    ) -> Result<Option<&'static str>, MissingRequirement> {
        let linked = library.and_then(|library| {
            os::output_within(self.command("ldd").arg(library), QUERY_LIMIT).ok()
        });
        let links = |name| linked.as_ref().is_some_and(|listing| listing.contains(name));
        let is_given =
            placement.arguments.iter().any(|word| word.split('=').next() == Some("--mpi"));
        // Cray's MPICH has a process manager of its own, which is the default there. Python doesn't show which MPI it loads.
        let may_be_crays = library.is_none() && self.variable("CRAY_MPICH_DIR").is_some();
        if is_given
            || may_be_crays
            || self.variable("SLURM_MPI_TYPE").is_some()
            || links("libpals")
            || links("libpmi.so")
        {
            return Ok(None);
        }
        let wanted = if links("libpmix") { "pmix" } else { family.slurm_type };
        let remedy = "Use --launcher mpiexec, or choose with --launcher-arg=--mpi=TYPE.".into();
        let problem = match slurm::mpi_types(srun) {
            Ok(types) if types.iter().any(|known| known == wanted) => return Ok(Some(wanted)),
            Ok(_) => format!("this Slurm has no --mpi={wanted}, which {} needs", family.name),
            Err(complaint) => format!("{} --mpi=list fails: {complaint}", srun.display()),
        };
        Err(MissingRequirement { problem, remedy })
    }

    /// Another MPI's launcher would start one-rank jobs that all succeed, so each candidate is
    /// asked what it is. One of the library's own version is taken before any other of its family.
    fn find_mpiexec(
        &self,
        named: Option<&Path>,
        wanted: &Wanted,
    ) -> Result<Launcher, MissingRequirement> {
        let named = named.map(os::lossy);
        let names = match &named {
            Some(named) => &[named.as_str()][..],
            None => wanted.family.map_or(&["mpiexec", "mpirun"][..], |family| family.launchers),
        };
        let version = wanted.mpi.and_then(|mpi| mpi.rsplit(' ').next());
        let mut relative = None;
        let mut rejected = Vec::new();
        for path in programs(names, wanted.library, &self.variable("PATH").unwrap_or_default()) {
            let banner = os::output_within(self.command(&path).arg("--version"), QUERY_LIMIT);
            let family = banner.as_deref().ok().and_then(Family::of_launcher);
            match (
                banner,
                family.filter(|&family| wanted.family.is_none_or(|wanted| wanted == family)),
            ) {
                (Ok(banner), Some(family)) => {
                    let launcher = Launcher {
                        mpiexec: Some(path.clone()),
                        library: (wanted.library.map(Into::into))
                            .or_else(|| prefix::mpi_library(&path, family)),
                        path,
                        dialect: if banner.starts_with(PALS) {
                            Dialect::Pals
                        } else {
                            Dialect::Mpiexec
                        },
                        placement: Placement::default(),
                        family,
                        env: self.env.clone(),
                    };
                    if version
                        .is_none_or(|version| banner.split_whitespace().any(|word| word == version))
                    {
                        return Ok(launcher);
                    }
                    relative.get_or_insert(launcher);
                }
                (Ok(_), None) => {
                    rejected.push(format!("{} belongs to another MPI", path.display()))
                }
                (Err(complaint), _) => {
                    rejected.push(format!("{} fails: {complaint}", path.display()))
                }
            }
        }
        relative.ok_or_else(|| {
            if rejected.is_empty() {
                rejected.push(format!("none of {} is on PATH", names.join(", ")));
            }
            let family = wanted.family.unwrap_or(Family::OPEN_MPI);
            let mpi = wanted
                .mpi
                .or(wanted.family.map(|family| family.name))
                .unwrap_or("Open MPI or MPICH");
            MissingRequirement {
                problem: format!("no launcher for {mpi}: {}", text::join(rejected, "; ")),
                remedy: format!(
                    "{} sudo apt-get install {}",
                    if named.is_some() {
                        "Give another kind of launcher as a template, such as 'aprun -n {ranks}'; or:"
                    } else {
                        "Put its mpiexec on PATH, or install it:"
                    },
                    family.launcher_package
                ),
            }
        })
    }
}

/// The distinct programs with one of these names: in the MPI's own prefix, then on PATH.
fn programs(names: &[&str], library: Option<&Path>, path: &str) -> Vec<PathBuf> {
    let prefix = library.into_iter().flat_map(prefix::bins);
    let mut seen = HashSet::new();
    (prefix.chain(std::env::split_paths(path)))
        .flat_map(|directory| names.iter().map(move |name| directory.join(name)))
        .filter_map(|candidate| which::which(std::path::absolute(candidate).ok()?).ok())
        .filter(|program| seen.insert(program.canonicalize().ok()))
        .collect()
}
