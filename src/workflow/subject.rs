//! Reads a scenario, from a file, a bundle or the catalogue.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use super::bundle::{self, Bundle};
use crate::scenario::{Source, catalogue};
use crate::trace;
use crate::util::{Error, os, text};

const MAX_SCENARIO_BYTES: u64 = 4 << 20;

/// The scenario of this name. A file wins over a built-in one, and a directory doesn't.
pub fn read(path: &Path) -> Result<Source, Error> {
    if bundle::is_one(path) {
        let (source, _) = Bundle::open(path)?.scenario()?.ok_or_else(|| {
            Error::Usage(format!(
                "{} has no scenario; `h5repro run` and `h5repro report` take it",
                path.display()
            ))
        })?;
        return Ok(source);
    }
    let name = os::lossy(path);
    if trace::format_of(path).is_some() {
        return Err(Error::Usage(format!("{name} is a trace, and this takes a scenario")));
    }
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|f| f.take(MAX_SCENARIO_BYTES + 1).read_to_end(&mut bytes));
    let problem = match read.map_err(|error| (error.kind(), error)) {
        Ok(_) if bytes.starts_with(b"\x7fELF") || bytes.starts_with(b"#!/") => {
            format!(
                "{name} is a program, and a program goes after --: h5repro run -- {}",
                text::shell_line([&name])
            )
        }
        Ok(size) if size as u64 > MAX_SCENARIO_BYTES => {
            format!("{name} is larger than a scenario's limit of {} MiB", MAX_SCENARIO_BYTES >> 20)
        }
        Ok(_) => match String::from_utf8(bytes) {
            Ok(text) => return Ok(Source { name, text }),
            Err(error) => {
                let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
                let line = 1 + valid.iter().filter(|&&byte| byte == b'\n').count();
                format!("{name}:{line}: this is not UTF-8; save the file as UTF-8")
            }
        },
        Err((ErrorKind::NotFound | ErrorKind::IsADirectory, error)) => {
            return built_in(&name)
                .map_err(|unknown| Error::Usage(format!("can't read {name}: {error}\n{unknown}")));
        }
        Err((_, error)) => format!("can't read {name}: {error}"),
    };
    Err(Error::Usage(problem))
}

pub fn built_in(name: &str) -> Result<Source, Error> {
    catalogue::find(name).ok_or_else(|| {
        let all = catalogue::all();
        let nearest = text::nearest(name, all.iter().map(Source::stem)).unwrap_or_default();
        Error::Usage(format!(
            "no built-in scenario has that name; the nearest in `h5repro list` is `{nearest}`"
        ))
    })
}
