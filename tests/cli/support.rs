//! A private place to run `h5repro` in, and ways to see what it did there.

mod executables;
mod isolation;
mod shortcuts;
mod turns;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use procfs::process::{MMapPath, Process, all_processes};
use serde_json::Value;
use tempfile::TempDir;
use wait_timeout::ChildExt;

use turns::{Share, Turn};

pub const H5REPRO: &str = env!("CARGO_BIN_EXE_h5repro");
pub const WORKER: &str = "h5repro-worker";
/// Debian's parallel h5py, for `/usr/bin/python3`.
pub const H5PY: &str = "/usr/lib/python3/dist-packages/h5py/_debian_h5py_mpi";
/// Debian's names for the two families of MPI.
pub const MPIS: [&str; 2] = ["openmpi", "mpich"];
/// Bounds every wait, and is far longer than any should take.
const PATIENCE: Duration = Duration::from_secs(240);
/// Set for `h5repro`, and so for every process that descends from it.
const MARK: &str = "H5REPRO_TEST_SANDBOX";
/// The verbs of `h5repro` that never launch a job.
const OFFLINE_VERBS: [&str; 7] =
    ["bundle", "check", "export", "list", "report", "schema", "stacks"];

/// Skips the test unless each of these programs or paths is here; with `CI=true`, fails it.
macro_rules! require {
    ($($program:expr),+) => {
        $(if !$crate::support::has($program) {
            return;
        })+
    };
}
pub(crate) use require;

pub fn has(program: &str) -> bool {
    let found =
        which::which(program).is_ok() || Path::new(H5REPRO).with_file_name(program).exists();
    if !found {
        lacks(program);
    }
    found
}

/// Says that a test is skipped, in a line that `ci/test` counts; with `CI=true`, fails it.
pub fn lacks(what: &str) {
    assert_ne!(std::env::var("CI").as_deref(), Ok("true"), "missing: {what}");
    let line = format!("skipped: {}: no {what}\n", std::thread::current().name().unwrap_or("test"));
    // Straight to the descriptor, since the harness hides what a passing test prints.
    let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
}

/// Whether a test that samples its cases is to take them all, as under `ci/test --heavy`.
pub fn is_heavy() -> bool {
    std::env::var_os("H5REPRO_TEST_HEAVY").is_some()
}

/// An MPI's share of some cases: every other one, or all if the run is heavy.
pub fn share<T>(mpi: &str, cases: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
    let turn = MPIS.iter().position(|&known| known == mpi).unwrap();
    let cases = cases.into_iter().enumerate();
    cases.filter(move |(index, _)| is_heavy() || index % MPIS.len() == turn).map(|(_, case)| case)
}

/// The variant whose turn it is for the case with this number, or all if the run is heavy.
pub fn in_turn<T, const N: usize>(number: usize, variants: [T; N]) -> impl Iterator<Item = T> {
    let variants = variants.into_iter().enumerate();
    variants.filter(move |(index, _)| is_heavy() || number % N == *index).map(|(_, it)| it)
}

/// The first `count` of some cases, or all if the run is heavy.
pub fn sample<T>(count: usize, cases: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
    cases.into_iter().take(if is_heavy() { usize::MAX } else { count })
}

pub fn fixture(name: &str) -> String {
    format!("{}/tests/cli/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// `FILE:LINE` of the line of a fixture that has this mark in its comment.
pub fn line_of(name: &str, mark: &str) -> String {
    let source = fs::read_to_string(fixture(name)).unwrap();
    let index = source.lines().position(|line| {
        line.contains(&format!("* {mark} *"))
            || ["!", "#"].iter().any(|sign| line.ends_with(&format!("{sign} {mark}")))
    });
    format!("{name}:{}", index.unwrap() + 1)
}

/// The same with the fixture's directory, as a report has it.
pub fn source(name: &str, mark: &str) -> String {
    fixture(&line_of(name, mark))
}

/// The prefix of an environment with these packages from conda-forge. It is kept for later runs.
pub fn conda(name: &str, packages: &str) -> String {
    let prefix = format!("{}/conda/{name}", env!("CARGO_TARGET_TMPDIR"));
    fs::create_dir_all(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let lock = File::create(concat!(env!("CARGO_TARGET_TMPDIR"), "/conda.lock")).unwrap();
    lock.lock().unwrap();
    let verb = if Path::new(&prefix).join("conda-meta").exists() { "install" } else { "create" };
    let mut micromamba = Command::new("micromamba");
    micromamba.args([verb, "--quiet", "--yes", "--channel", "conda-forge", "--prefix", &prefix]);
    assert!(micromamba.args(packages.split(' ')).status().unwrap().success(), "{packages}");
    prefix
}

/// The flags that build a program on Debian's parallel netCDF, if that is here.
pub fn netcdf_flags() -> Option<String> {
    let headers = format!("/usr/lib/{}-linux-gnu/netcdf/mpi/include", std::env::consts::ARCH);
    (has("mpicc.openmpi") && has(&headers)).then(|| format!("-I{headers} -lnetcdf_mpi"))
}

pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

pub struct Sandbox {
    root: TempDir,
    old_segments: HashSet<PathBuf>,
    shortcuts: Vec<(&'static str, OsString)>,
    share: Share,
    /// Held from the start of a launch until the sandbox has no process left.
    turn: RefCell<Option<Turn>>,
    /// Held throughout if `/dev/shm` is not the sandbox's own, since others' jobs would litter it.
    whole_turn: Option<Turn>,
}

impl Sandbox {
    /// A heavy run takes no shortcuts, and launches one job at a time.
    pub fn new() -> Self {
        let is_isolated = isolation::isolate_shared_memory();
        let whole_turn = (!is_isolated).then(|| Turn::wait_for(Share::AllSlots));
        let root = TempDir::new().unwrap();
        fs::create_dir(root.path().join("tmp")).unwrap();
        let (shortcuts, share) = match is_heavy() {
            true => (Vec::new(), Share::AllSlots),
            false => (shortcuts::prepare(&root.path().join("shortcuts")), Share::OneSlot),
        };
        let old_segments = entries("/dev/shm".as_ref()).into_iter().collect();
        Self { root, old_segments, shortcuts, share, turn: RefCell::default(), whole_turn }
    }

    /// For jobs that must get somewhere within a time limit.
    pub fn needing_cpu(mut self) -> Self {
        self.share = self.share.max(Share::MostSlots);
        self
    }

    /// For jobs that must keep up with a limit of h5repro's own, which no flag can raise.
    pub fn alone(mut self) -> Self {
        self.share = Share::AllSlots;
        self
    }

    /// With MPI, gdb and the package manager as they are installed; see `support/shortcuts.rs`.
    pub fn without_shortcuts(mut self) -> Self {
        self.shortcuts.clear();
        self
    }

    /// Waits until the machine has room for a job. Making a command that may launch one does this.
    pub fn take_turn(&self) {
        if self.whole_turn.is_none() {
            self.turn.borrow_mut().get_or_insert_with(|| Turn::wait_for(self.share));
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap()).into_owned()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn script(&self, name: &str, body: &str) {
        executables::write(&self.path(name), format!("#!/bin/sh\n{body}\n").as_bytes());
    }

    /// A directory to use as PATH, with all of this one but the programs that start with `hidden`.
    pub fn bin_without(&self, hidden: &[&str]) -> PathBuf {
        fs::create_dir(self.path("bin")).unwrap();
        let path = std::env::var_os("PATH").unwrap();
        let directories = std::env::split_paths(&path).filter(|it| it.is_absolute() && it.is_dir());
        for program in directories.flat_map(|directory| entries(&directory)) {
            let name = program.file_name().unwrap().to_string_lossy();
            let link = self.path("bin").join(&*name);
            if !link.is_symlink() && !hidden.iter().any(|prefix| name.starts_with(prefix)) {
                symlink(&program, link).unwrap();
            }
        }
        self.path("bin")
    }

    /// Puts a fixture here, compiled with debug information. The flags name it with `-o`.
    pub fn build(&self, compiler: &str, source: &str, flags: &str) {
        executables::build(compiler, &fixture(source), flags, self.root.path());
    }

    /// The one finding of a run that fails, with `--json` ahead of these arguments.
    pub fn finding(&self, arguments: &str) -> Value {
        let report = self.run(&format!("run --json {arguments}")).exits(1).json();
        let [finding] = items(&report["findings"]) else { panic!("{arguments}: {report:#}") };
        finding.clone()
    }

    /// The finding for a job that is proved deadlocked, long before its time is up.
    #[track_caller]
    pub fn deadlock(&self, arguments: &str) -> Value {
        let finding = self.finding(&format!("--timeout 100 --gdb never {arguments}"));
        assert_eq!(finding["kind"], "deadlock", "{arguments}: {finding:#}");
        finding
    }

    /// The flags that make rank 1 misbehave in this way; see `fixtures/mischief.c`.
    pub fn mischief(&self, kind: &str) -> String {
        self.build("cc", "mischief.c", "-Wall -Werror -shared -fPIC -ldl -o mischief.so");
        let library = self.path("mischief.so");
        format!("--env LD_PRELOAD={} --env MISCHIEF={kind}", library.display())
    }

    /// What to put before a shell command, for it to count as an MPI program; see `fixtures/stand_in.c`.
    pub fn stand_in(&self) -> String {
        self.build("cc", "stand_in.c", "-o stand-in");
        self.path("stand-in").display().to_string()
    }

    /// Makes an image that has none of the host's files until `/usr` is bound in, and returns the path of Apptainer.
    pub fn container_image(&self, name: &str) -> String {
        for directory in ["usr", "etc"] {
            fs::create_dir_all(self.path(name).join(directory)).unwrap();
        }
        for link in ["bin", "lib", "lib64"] {
            symlink(format!("usr/{link}"), self.path(name).join(link)).unwrap();
        }
        conda("apptainer", "apptainer") + "/bin/apptainer"
    }

    /// `h5repro` with these arguments, split as a shell would.
    pub fn command(&self, arguments: &str) -> Command {
        if !OFFLINE_VERBS.contains(&arguments.split(' ').next().unwrap()) {
            self.take_turn();
        }
        self.prepare(H5REPRO.as_ref(), arguments)
    }

    pub fn program(&self, program: &Path, arguments: &str) -> Command {
        self.take_turn();
        self.prepare(program, arguments)
    }

    fn prepare(&self, program: &Path, arguments: &str) -> Command {
        let mut command = Command::new(program);
        isolation::in_new_session(&mut command)
            .args(shlex::split(arguments).unwrap())
            .current_dir(self.root.path())
            .envs(self.shortcuts.iter().cloned())
            .env("TMPDIR", self.path("tmp"))
            .env("H5REPRO_CACHE", self.path("cache"))
            .env(MARK, self.root.path())
            .stdin(Stdio::null())
            .stdout(File::create(self.path("stdout")).unwrap())
            .stderr(File::create(self.path("stderr")).unwrap());
        command
    }

    pub fn run(&self, arguments: &str) -> Finished {
        self.output(&mut self.command(arguments))
    }

    /// Runs a line of shell with a tmpfs on a directory, which only it sees. `h5repro` is on its PATH.
    pub fn mounted(&self, directory: &str, options: &str, line: &str) -> Option<Finished> {
        fs::create_dir_all(self.path(directory)).unwrap();
        let run = |line: &str| {
            let script = format!("mount -t tmpfs -o {options} none {directory} || exit\n{line}");
            self.output(self.shell("unshare", "-Urm sh -c").arg(script))
        };
        if has("unshare") && run("").code == Some(0) {
            return Some(run(line));
        }
        lacks("namespace to mount a disk in");
        None
    }

    /// A program that finds `h5repro` on its PATH.
    pub fn shell(&self, program: &str, arguments: &str) -> Command {
        let own = Path::new(H5REPRO).parent().unwrap().display();
        let mut command = self.program(program.as_ref(), arguments);
        command.env("PATH", format!("{own}:{}", std::env::var("PATH").unwrap()));
        command
    }

    pub fn output(&self, command: &mut Command) -> Finished {
        self.finish(command.spawn().unwrap())
    }

    /// Waits for `h5repro`, and checks that it has left nothing behind.
    pub fn finish(&self, child: Child) -> Finished {
        let finished = self.wait(child);
        self.assert_nothing_left();
        finished
    }

    /// The same for a watched job, whose observers may end a moment after it.
    pub fn finish_watched(&self, job: Child) -> Finished {
        let finished = self.wait(job);
        eventually("the observers end", || self.processes().is_empty());
        self.assert_nothing_left();
        finished
    }

    pub fn wait(&self, mut child: Child) -> Finished {
        let status = child.wait_timeout(PATIENCE).unwrap().expect("h5repro didn't end");
        self.turn.borrow_mut().take_if(|_| self.processes().is_empty());
        Finished { code: status.code(), stdout: self.read("stdout"), stderr: self.read("stderr") }
    }

    pub fn assert_nothing_left(&self) {
        let processes: Vec<_> = self.processes().iter().map(|p| p.cmdline().ok()).collect();
        assert_eq!(processes, [], "processes");
        assert_eq!(entries(&self.path("tmp")), [] as [PathBuf; 0], "temporary files");
        // Without isolation, other programs may have made segments meanwhile, and hold them.
        let mut segments = entries("/dev/shm".as_ref());
        segments.retain(|segment| !self.old_segments.contains(segment));
        segments.retain(|segment| !is_mapped(segment) && segment.exists());
        assert_eq!(segments, [] as [PathBuf; 0], "shared memory");
    }

    pub fn processes(&self) -> Vec<Process> {
        let is_ours = |process: &Process| {
            environment(process).get(OsStr::new(MARK)).is_some_and(|mark| mark == self.root.path())
        };
        all_processes().unwrap().flatten().filter(is_ours).collect()
    }

    pub fn report(&self, directory: &str) -> Value {
        serde_json::from_str(&self.read(&format!("{directory}/report.json"))).unwrap()
    }
}

impl Drop for Sandbox {
    /// A failed test leaves no ranks spinning either.
    fn drop(&mut self) {
        for process in self.processes() {
            let _ = kill(Pid::from_raw(process.pid), Signal::SIGKILL);
        }
    }
}

pub fn signal_group(child: &Child, signal: Signal) {
    killpg(Pid::from_raw(child.id() as i32), signal).unwrap();
}

pub fn entries(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// A process has none for a moment in an exec, until its code is in place.
fn environment(process: &Process) -> HashMap<OsString, OsString> {
    process.environ().ok().filter(|found| !found.is_empty()).unwrap_or_else(|| {
        let is_in_exec = || process.stat().is_ok_and(|stat| stat.vsize > 0 && stat.startcode == 0);
        eventually("an exec is over", || !is_in_exec());
        process.environ().unwrap_or_default()
    })
}

fn is_mapped(file: &Path) -> bool {
    let mut maps = all_processes().unwrap().flatten().flat_map(|p| p.maps()).flatten();
    maps.any(|map| map.pathname == MMapPath::Path(file.into()))
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Looks in both outputs, however their lines were wrapped.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        let said = format!("{}\n{}", self.stdout, self.stderr);
        let unwrapped = said.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(unwrapped.contains(words), "no `{words}` in:\n{said}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("{list} is not a list"))
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

#[track_caller]
pub fn assert_has(value: &Value, words: &str) {
    assert!(value.as_str().is_some_and(|text| text.contains(words)), "no `{words}` in {value}");
}

/// The split file's slower ranks see the superblock's mark or, rarely, read it while it is being written.
#[track_caller]
pub fn assert_lost_the_split_race(finding: &Value) {
    let cause = text(&finding["cause"]);
    let error = cause.strip_prefix("H5Fopen failed on some ranks and not on the others: ");
    let known = ["file is already open for write", "incorrect metadata checksum"];
    let error = known.into_iter().find(|start| error.is_some_and(|error| error.starts_with(start)));
    let error = error.unwrap_or_else(|| panic!("{finding:#}"));
    assert_has(&finding["summary"], &format!("failed inside H5Fopen ({error}"));
}
