//! HDF5's summary of its own configuration.

use std::fs;
use std::path::Path;

use itertools::Itertools;
use memchr::memmem;

const HEADING: &str = "SUMMARY OF THE HDF5 CONFIGURATION";

/// The one inside a library, which can't be another build's; or else the file beside it.
pub fn of(library: &Path) -> Option<String> {
    let bytes = fs::read(library).ok()?;
    let Some(start) = memmem::find(&bytes, HEADING.as_bytes()) else {
        return fs::read_to_string(library.with_file_name("libhdf5.settings")).ok();
    };
    Some(String::from_utf8_lossy(bytes[start..].split(|&byte| byte == 0).next()?).into())
}

#[derive(Clone, Copy)]
pub struct Settings<'a>(pub &'a str);

impl<'a> Settings<'a> {
    fn get(self, key: &str) -> Option<&'a str> {
        let mut pairs = self.0.lines().filter_map(|line| line.split_once(':'));
        let (_, value) = pairs.find(|(own, _)| own.trim().eq_ignore_ascii_case(key))?;
        Some(value.trim()).filter(|value| !value.is_empty())
    }

    /// The build system. It isn't stated, but each has its own words for a build's mode.
    pub fn build_system(self) -> Option<String> {
        let mode = self.get("Build Mode");
        if mode.is_some_and(|mode| ["production", "debug", "clean"].contains(&mode)) {
            return Some("Autotools (configure and make)".into());
        }
        let generator = self.get("Configured by").filter(|by| is_generator(by));
        let with = generator.map(|generator| format!(", with the generator {generator}"));
        mode.or(generator).map(|_| format!("CMake{}", with.unwrap_or_default()))
    }

    /// The compiler's name, and its version if that is given.
    pub fn compiler(self) -> Option<String> {
        let words = self.get("C Compiler")?;
        let (path, about) = words.split_once(' ').unwrap_or((words, ""));
        let about = about.trim_matches(['(', ')', ' ']);
        // A wrapper prints all of gcc's own configuration, which ends with its version.
        let version = about.rfind("gcc version").map_or(about, |at| &about[at..]);
        let version =
            version.split(" (").next().filter(|version| (1..=60).contains(&version.len()));
        Some(path.rsplit('/').take(1).chain(version).join(", "))
    }

    /// The options of the build. HDF5 doesn't keep its command line; this is what that came to.
    pub fn options(self) -> Option<String> {
        const KEYS: [&str; 10] = [
            "Parallel HDF5",
            "Build Mode",
            "Asserts",
            "Libraries",
            "Threadsafety",
            "Default API mapping",
            "I/O filters (external)",
            "Subfiling VFD",
            "Use file locking",
            "Large Parallel I/O",
        ];
        let pairs = KEYS.iter().filter_map(|key| Some(format!("{key}: {}", self.get(key)?)));
        Some(pairs.collect_vec().join("; ")).filter(|all| !all.is_empty())
    }
}

/// CMake writes its generator where Autotools write who ran them, and on which host.
pub fn is_generator(configured_by: &str) -> bool {
    configured_by.ends_with("Makefiles") || configured_by.starts_with("Ninja")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_build_is_told_from_either_systems_summary() {
        let autotools = Settings(
            " Configured by: me@there\n Build Mode: production\n Parallel HDF5: yes\n Asserts: \n \
             C Compiler: /usr/bin/mpicc ( Configured with: ../src/configure -v built with gcc version 12.2.0 (Debian 12.2.0-10))",
        );
        assert_eq!(autotools.build_system().unwrap(), "Autotools (configure and make)");
        assert_eq!(autotools.compiler().unwrap(), "mpicc, gcc version 12.2.0");
        assert_eq!(autotools.options().unwrap(), "Parallel HDF5: yes; Build Mode: production");
        let cmake =
            Settings("Configured by: Ninja\nBuild Mode: Release\nC Compiler: /opt/bin/cc 14.3.0");
        assert_eq!(cmake.build_system().unwrap(), "CMake, with the generator Ninja");
        assert_eq!(cmake.compiler().unwrap(), "cc, 14.3.0");
        assert_eq!([Settings("").build_system(), Settings("").options()], [None, None]);
    }
}
