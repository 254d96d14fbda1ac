//! Compiles the recorder, and checks that the worker gets a parallel HDF5 with its own MPI.

use std::env;
use std::hash::{DefaultHasher, Hasher};
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed=scenarios");
    println!("cargo::rerun-if-changed=src/preload");
    println!("cargo::rerun-if-changed=src/protocol");
    compile_recorder();
    #[cfg(feature = "native")]
    if let Err(message) = native::configure() {
        for line in message.lines() {
            println!("cargo::error={line}");
        }
    }
}

/// Optimized in every profile, since it sits in each of the program's calls.
fn compile_recorder() {
    let variable = |name| env::var_os(name).expect("cargo sets this");
    let mut rustc = Command::new(variable("RUSTC"));
    let mut protocol = DefaultHasher::new();
    hash_files("src/protocol".as_ref(), &mut protocol);
    let protocol = format!("{:016x}", protocol.finish());
    println!("cargo::rustc-env=H5REPRO_PROTOCOL={protocol}");
    rustc.env("H5REPRO_PROTOCOL", protocol);
    rustc.args(["src/preload/lib.rs", "--crate-name=h5repro_recorder", "--edition=2024"]);
    rustc.args(["--crate-type=cdylib", "--target"]).arg(variable("TARGET"));
    rustc.args(["-Copt-level=3", "-Clto", "-Ccodegen-units=1", "-Cstrip=symbols"]);
    // A wrapper finds its caller through the frame pointer.
    rustc.arg("-Cforce-frame-pointers=yes");
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    let status = rustc.arg("--out-dir").arg(variable("OUT_DIR")).status();
    assert!(status.is_ok_and(|status| status.success()), "the recorder didn't compile");
}

fn hash_files(path: &Path, hasher: &mut impl Hasher) {
    let Ok(entries) = path.read_dir() else {
        return hasher.write(&std::fs::read(path).expect("the source can be read"));
    };
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths.iter().for_each(|path| hash_files(path, hasher));
}

/// `hdf5-sys` and `mpi` each look for their own library, and would link a mismatched pair.
#[cfg(feature = "native")]
mod native {
    use std::env;
    use std::path::{Path, PathBuf};
    use std::process::Command;

    const REMEDY: &str = "\
On Debian or Ubuntu: sudo apt-get install libhdf5-openmpi-dev openmpi-bin
To choose a pair, run `cargo clean`, and build with HDF5_DIR=<the parallel HDF5's prefix>
and MPICC=<the mpicc that built it>.";

    pub fn configure() -> Result<(), String> {
        for name in ["HDF5_DIR", "MPICC", "MPI_PKG_CONFIG"] {
            println!("cargo::rerun-if-env-changed={name}");
        }
        let include = env::var("DEP_HDF5_INCLUDE").unwrap_or_default();
        if env::var_os("DEP_HDF5_HAVE_PARALLEL").is_none() {
            return Err(format!(
                "The HDF5 in {include} is serial; h5repro needs one built with MPI.\n{REMEDY}"
            ));
        }
        if !at_least("1_10_5") {
            return Err(format!("The HDF5 in {include} is older than 1.10.5.\n{REMEDY}"));
        }
        let mpi = build_probe_mpi::probe().map_err(|_| format!("No MPI was found.\n{REMEDY}"))?;
        let hdf5_dirs = hdf5_library_dirs(Path::new(&include));
        check_pair(&hdf5_dirs, &mpi)?;

        // The worker stays on this stack without LD_LIBRARY_PATH.
        for dir in hdf5_dirs.iter().chain(&mpi.lib_paths) {
            if !dir.starts_with("/usr/lib") || dir.join("../bin/mpicc").exists() {
                let dir = dir.display();
                println!("cargo::rustc-link-arg-bin=h5repro-worker=-Wl,-rpath,{dir}");
            }
        }
        for (cfg, holds) in [
            ("hdf5_1_12", at_least("1_12_0")),
            ("hdf5_1_14", at_least("1_14_0")),
            ("hdf5_2_0", at_least("2_0_0")),
            (
                "hdf5_file_locking",
                at_least("1_12_1") || (at_least("1_10_7") && !at_least("1_12_0")),
            ),
        ] {
            println!("cargo::rustc-check-cfg=cfg({cfg})");
            if holds {
                println!("cargo::rustc-cfg={cfg}");
            }
        }
        Ok(())
    }

    fn at_least(version: &str) -> bool {
        env::var_os(format!("DEP_HDF5_VERSION_{version}")).is_some()
    }

    /// Where `hdf5-sys` looked for libhdf5. It passes on only the include directory.
    fn hdf5_library_dirs(include: &Path) -> Vec<PathBuf> {
        let from_pkg_config = env::var_os("HDF5_DIR").is_none().then(|| {
            let mut config = pkg_config::Config::new();
            config.cargo_metadata(false).probe("hdf5").ok()
        });
        match from_pkg_config.flatten() {
            Some(found) => found.link_paths,
            None => vec![include.with_file_name("lib")],
        }
    }

    /// Fails if libhdf5 needs another MPI library than the one about to be linked. Where either
    /// can't be found here, the worker's own check at start-up remains.
    fn check_pair(hdf5_dirs: &[PathBuf], mpi: &build_probe_mpi::Library) -> Result<(), String> {
        let Some(hdf5) = find_library(hdf5_dirs, "hdf5") else {
            return Ok(());
        };
        let Ok(ldd) = Command::new("ldd").arg(&hdf5).output() else {
            return Ok(());
        };
        let ldd = String::from_utf8_lossy(&ldd.stdout);
        let needed = ldd
            .lines()
            .filter_map(|line| line.split_whitespace().next())
            .find(|soname| soname.starts_with("libmpi.so") || soname.starts_with("libmpich.so"));
        let linked = (mpi.libs.iter())
            .filter(|name| ["mpi", "mpich"].contains(&name.as_str()))
            .find_map(|name| find_library(&mpi.lib_paths, name));
        let (Some(needed), Some(linked)) = (needed, linked) else {
            return Ok(());
        };
        let same = linked.with_file_name(needed).canonicalize();
        if same.is_ok_and(|same| same == linked) {
            return Ok(());
        }
        Err(format!(
            "{} was made for another MPI: it needs {needed}, but {} links {}.\n{REMEDY}",
            hdf5.display(),
            mpi.mpicc.as_deref().unwrap_or("pkg-config"),
            linked.display(),
        ))
    }

    fn find_library(dirs: &[PathBuf], name: &str) -> Option<PathBuf> {
        dirs.iter().find_map(|dir| dir.join(format!("lib{name}.so")).canonicalize().ok())
    }
}
