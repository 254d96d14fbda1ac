//! Compiles each fixture once, and writes programs that can be run at once.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};

use tempfile::TempDir;

/// The compiler and its arguments.
type Recipe = Vec<String>;
type Program = Arc<OnceLock<Vec<u8>>>;

/// Puts a compiled source in `directory`, under the name that follows `-o` in the flags.
pub fn build(compiler: &str, source: &str, flags: &str, directory: &Path) {
    static PROGRAMS: Mutex<BTreeMap<Recipe, Program>> = Mutex::new(BTreeMap::new());
    let mut recipe = [compiler, "-g", source].map(String::from).to_vec();
    recipe.extend(shlex::split(flags).unwrap());
    let output_flag = recipe.iter().position(|word| word == "-o").expect("the flags have no -o");
    let name = recipe.drain(output_flag..output_flag + 2).next_back().unwrap();
    let program = PROGRAMS.lock().unwrap().entry(recipe.clone()).or_default().clone();
    write(&directory.join(name), program.get_or_init(|| compile(&recipe)));
}

fn compile(recipe: &[String]) -> Vec<u8> {
    let directory = TempDir::new().unwrap();
    let mut command = Command::new(&recipe[0]);
    command.args(&recipe[1..]).args(["-o", "program"]).current_dir(&directory);
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    fs::read(directory.path().join("program")).unwrap()
}

/// Writes an executable file.
///
/// A process that another test starts meanwhile has the file open until its exec, and until then the
/// file is too "busy" to run. That process also shares the lock, so waiting for the lock is enough.
pub fn write(path: &Path, content: &[u8]) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let _ = fs::remove_file(path);
    let mut file = File::options().write(true).create_new(true).mode(0o755).open(path).unwrap();
    file.lock().unwrap();
    file.write_all(content).unwrap();
    drop(file);
    File::open(path).unwrap().lock_shared().unwrap();
}
