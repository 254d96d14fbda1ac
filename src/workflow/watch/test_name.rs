//! The name of the test that has started a job.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use itertools::Itertools;
use nix::unistd::Pid;
use procfs::process::Process;
use regex::Regex;

use crate::util::os;

/// For a rank whose variables this process has.
pub fn of(rank: Pid) -> Option<String> {
    let by_pytest = std::env::var("PYTEST_CURRENT_TEST").ok();
    // pytest adds the stage, such as ` (call)`.
    let by_pytest = by_pytest.and_then(|test| Some(test.rsplit_once(" (")?.0.to_owned()));
    by_pytest.or_else(|| by_ctest(rank))
}

/// CTest doesn't tell a test its name, so its command is looked up among the tests.
fn by_ctest(rank: Pid) -> Option<String> {
    let line = Process::new(rank.as_raw()).into_iter().chain(os::ancestors(rank));
    let is_ctest = |process: &Process| process.stat().is_ok_and(|stat| stat.comm == "ctest");
    let line = line.collect_vec();
    let (test, ctest) = line.iter().tuple_windows().find(|(_, parent)| is_ctest(parent))?;
    let command = test.cmdline().ok()?;
    [test.cwd(), ctest.cwd()]
        .into_iter()
        .flatten()
        .find_map(|directory| find_in(&directory, &command))
}

fn find_in(directory: &Path, command: &[String]) -> Option<String> {
    let tests = fs::read_to_string(directory.join("CTestTestfile.cmake")).ok()?;
    let all = |name| calls(&tests, name).collect_vec();
    // CTest finds a program on PATH, and a script's command starts with its interpreter.
    let is_running = |words: &&Vec<String>| match &words[..] {
        [_, program, arguments @ ..] => command
            .strip_suffix(arguments)
            .and_then(<[_]>::last)
            .is_some_and(|it| Path::new(it).file_name() == Path::new(program).file_name()),
        _ => false,
    };
    let own =
        all("add_test").iter().filter(is_running).map(|words| &words[0]).unique().join(" or ");
    let below =
        || all("subdirs").concat().iter().find_map(|name| find_in(&directory.join(name), command));
    Some(own).filter(|own| !own.is_empty()).or_else(below)
}

/// The arguments of each call of a command, in a file that CMake has written.
fn calls(file: &str, name: &str) -> impl Iterator<Item = Vec<String>> {
    static ARGUMENT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\[=+\[(.*?)\]=+\]|"((?:\\.|[^"\\])*)"|([^\s()]+)"#).expect("it is valid")
    });
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\\(.)").expect("it is valid"));
    let lists =
        file.lines().filter_map(move |line| line.trim().strip_prefix(name)?.strip_prefix('('));
    lists.map(|list| {
        let words = ARGUMENT.captures_iter(list).map(|found| found.extract::<1>().1[0]);
        words.map(|word| ESCAPE.replace_all(word, "$1").into()).collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_found_among_the_tests_of_a_build() {
        let build = tempfile::tempdir().unwrap();
        fs::create_dir(build.path().join("io")).unwrap();
        let write = |path: &str, text| fs::write(build.path().join(path), text).unwrap();
        write("CTestTestfile.cmake", "add_test(plain \"mpiexec\" \"app\")\nsubdirs(\"io\")\n");
        write(
            "io/CTestTestfile.cmake",
            r#"  add_test([=[a (b)]=] "/x/run.sh" "app" "say \"hi\"")"#,
        );
        let find = |words: &[&str]| {
            find_in(build.path(), &words.iter().map(|&it| it.into()).collect_vec())
        };
        assert_eq!(find(&["/usr/bin/mpiexec", "app"]).as_deref(), Some("plain"));
        assert_eq!(find(&["/bin/sh", "/x/run.sh", "app", "say \"hi\""]).as_deref(), Some("a (b)"));
        assert_eq!(find(&["/usr/bin/mpiexec", "-n", "2", "app"]), None);
    }
}
