//! What a maintainer asks about the machine and the libraries. It is noted with the run, since the
//! bundle may be made elsewhere, or after an upgrade.

use std::fs;
use std::path::Path;
use std::process::Command;

use itertools::Itertools;
use procfs::Current;
use serde::{Deserialize, Serialize};

use crate::evidence::Libraries;
use crate::system::privacy;
use crate::system::stack::{Family, QUERY_LIMIT, prefix, settings};
use crate::util::{os, text};

/// In the run directory.
pub const DIRECTORY: &str = "stack";
pub const HDF5_SETTINGS: &str = "stack/libhdf5.settings";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Platform {
    pub os: String,
    pub hardware: String,
    pub network: String,
    /// The type of the one that the trials wrote to.
    pub file_system: Option<String>,
    pub compiler: Option<String>,
    pub hdf5: Origin,
    pub mpi: Origin,
    /// The variables that h5repro was started with and that bear on HDF5 or MPI, except secrets.
    pub variables: Vec<(String, String)>,
    /// What the libraries say of their own builds.
    pub files: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    pub build_id: Option<String>,
    /// Such as `the Debian package libopenmpi3 4.1.4-3`.
    pub package: Option<String>,
}

/// Where to look.
pub struct Scene<'a> {
    pub libraries: &'a Libraries,
    pub family: &'a Family,
    /// The MPI's own launcher.
    pub mpiexec: Option<&'a Path>,
    pub compiler: Option<&'a str>,
    /// The stack's variables.
    pub env: &'a [(String, String)],
    pub data: &'a Path,
}

impl Platform {
    /// What can be had at no cost.
    pub fn glance(scene: &Scene) -> Self {
        let inherited = privacy::environment().into_iter().chain(scene.env.iter().cloned());
        let variables: std::collections::BTreeMap<_, _> = inherited.collect();
        let is_shown = |(name, value): &(String, String)| {
            !value.is_empty() && privacy::is_reported(name, value)
        };
        let origin = |library| Origin {
            build_id: os::Module::read(library).and_then(|it| it.build_id),
            package: None,
        };
        Self {
            os: system(),
            hardware: hardware(),
            network: network(),
            file_system: file_system(scene.data),
            hdf5: origin(&scene.libraries.hdf5_library),
            mpi: origin(&scene.libraries.mpi_library),
            variables: variables.into_iter().filter(is_shown).collect(),
            ..Self::default()
        }
    }

    /// Adds what takes a moment, and returns the content of its `files`.
    pub fn query(&mut self, scene: &Scene) -> Vec<(String, String)> {
        let Libraries { hdf5_library, mpi_library, .. } = scene.libraries;
        let ask = |program: &Path, arguments: &[&str]| {
            let mut command = Command::new(program);
            os::output_within(command.args(arguments).envs(scene.env.iter().cloned()), QUERY_LIMIT)
                .ok()
        };
        let compiler = || ask(scene.compiler.unwrap_or("cc").as_ref(), &["--version"]);
        let accounts = scene.family.accounts.iter().filter_map(|&(program, arguments)| {
            let launcher = scene.mpiexec?;
            // Only a program beside the launcher is sure to speak of the same MPI.
            let path = if program == "mpiexec" {
                launcher.into()
            } else {
                launcher.with_file_name(program)
            };
            let name = [program].iter().chain(arguments).join("");
            Some((format!("{DIRECTORY}/{name}.txt"), ask(&path, arguments)? + "\n"))
        });
        let hdf5 = settings::of(hdf5_library.as_ref()).map(|text| (HDF5_SETTINGS.into(), text));
        let files = std::thread::scope(|scope| {
            scope.spawn(|| {
                (self.hdf5.package, self.mpi.package) =
                    (package(hdf5_library), package(mpi_library))
            });
            self.compiler = compiler().and_then(|banner| Some(banner.lines().next()?.into()));
            hdf5.into_iter().chain(accounts).collect_vec()
        });
        self.files = files.iter().map(|(name, _)| name.clone()).collect();
        files
    }

    /// What is known of the platform, each fact with its label.
    pub fn facts(&self) -> impl Iterator<Item = (&'static str, String)> {
        let variables = self.variables.iter().map(|(name, value)| format!("{name}={value}"));
        let facts = [
            ("HDF5's origin", self.hdf5.to_string()),
            ("MPI's origin", self.mpi.to_string()),
            ("Compiler", self.compiler.clone().unwrap_or_default()),
            ("System", self.os.clone()),
            ("Hardware", self.hardware.clone()),
            ("Network", self.network.clone()),
            ("File system", self.file_system.clone().unwrap_or_default()),
            ("Inherited variables", text::shell_line(variables)),
        ];
        facts.into_iter().filter(|(_, fact)| !fact.is_empty())
    }
}

impl std::fmt::Display for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let build_id = self.build_id.as_ref().map(|id| format!("build id {id}"));
        f.write_str(&self.package.iter().chain(&build_id).join(", "))
    }
}

fn system() -> String {
    let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let name = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="));
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let kernel = format!("Linux {} {}", kernel.trim(), std::env::consts::ARCH);
    name.map(|name| name.trim_matches('"')).into_iter().chain([&*kernel]).join(", ")
}

fn hardware() -> String {
    let cpus = procfs::CpuInfo::current().ok();
    let model = cpus.as_ref().and_then(|cpus| cpus.model_name(0)).map(String::from);
    let cores = cpus.as_ref().map(|cpus| text::count(cpus.num_cores(), "logical CPU"));
    let memory =
        procfs::Meminfo::current().ok().map(|m| format!("{} GiB", m.mem_total.div_ceil(1 << 30)));
    [model, cores, memory].into_iter().flatten().join(", ")
}

fn network() -> String {
    let devices = fs::read_dir("/sys/class/infiniband").into_iter().flatten().flatten();
    match devices.map(|device| os::lossy(device.file_name())).sorted().join(", ") {
        none if none.is_empty() => "no RDMA device".into(),
        devices => format!("RDMA devices {devices}"),
    }
}

fn file_system(path: &Path) -> Option<String> {
    let mounts = procfs::process::Process::myself().ok()?.mountinfo().ok()?;
    let above = mounts.into_iter().filter(|mount| path.starts_with(&mount.mount_point));
    Some(above.max_by_key(|mount| mount.mount_point.as_os_str().len())?.fs_type)
}

/// What installed a library, if that is a package manager.
fn package(library: &str) -> Option<String> {
    let path = Some(Path::new(library)).filter(|path| path.is_absolute())?;
    let ask = |program: &str, arguments: &[&str]| {
        os::output_within(Command::new(program).args(arguments), QUERY_LIMIT).ok()
    };
    let in_prefix = prefix::bins(path).find_map(|bin| {
        let (prefix, name) = (bin.parent()?, os::lossy(path.file_name()?));
        if prefix.join(".spack").is_dir() {
            return Some(format!("the Spack package {}", prefix.file_name()?.display()));
        }
        let records =
            fs::read_dir(prefix.join("conda-meta")).ok()?.flatten().map(|entry| entry.path());
        let record = records
            .sorted()
            .find(|record| fs::read_to_string(record).is_ok_and(|r| r.contains(&name)))?;
        Some(format!("the conda package {}", record.file_stem()?.display()))
    });
    let debian = || {
        let owner = ask("dpkg-query", &["--search", library])?;
        let package =
            ask("dpkg-query", &["--show", "-f=${Package} ${Version}", owner.split_once(": ")?.0])?;
        Some(format!("the Debian package {package}"))
    };
    in_prefix
        .or_else(debian)
        .or_else(|| Some(format!("the RPM package {}", ask("rpm", &["-qf", library])?)))
}
