//! h5repro's own log, for when it misbehaves. `H5REPRO_LOG` turns it on, as in `H5REPRO_LOG=debug`.
//!
//! The standard error of a guard or a supervisor is the launcher's output, which is evidence. So they append
//! to a file of their trial's instead, and h5repro passes that on when the trial is over.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use env_logger::{Builder, Target};

use super::os;

const VARIABLE: &str = "H5REPRO_LOG";

/// Starts the log, if it is asked for: in `file`, or else on standard error.
pub fn start(file: Option<&Path>) {
    let Ok(filter) = std::env::var(VARIABLE) else { return };
    let target = match file.map(|file| File::options().create(true).append(true).open(file)) {
        None => Target::Stderr,
        Some(Ok(file)) => Target::Pipe(Box::new(file)),
        Some(Err(_)) => return,
    };
    let process = format!("{}:{}", os::hostname(), std::process::id());
    let mut log = Builder::new();
    log.parse_filters(&filter).target(target).format(move |line, record| {
        let now = humantime::format_rfc3339_millis(std::time::SystemTime::now());
        writeln!(
            line,
            "[{now} {:5} {process} {}] {}",
            record.level(),
            record.target(),
            record.args()
        )
    });
    log.init();
}

/// Copies what other processes have logged in `file` to standard error.
pub fn pass_on(file: &Path) {
    if log::max_level() > log::LevelFilter::Off {
        let _ = File::open(file).and_then(|mut file| io::copy(&mut file, &mut io::stderr().lock()));
    }
}
