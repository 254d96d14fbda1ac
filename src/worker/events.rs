//! Tells h5repro what happens on this rank.

use std::fs::File;
use std::io::Write;

use h5repro::worker::{EVENTS_VARIABLE, Event};

/// Reports an event, if it can. A pass needs its events, so a lost one can never make a failure
/// look like a pass.
pub fn emit(event: Event) {
    let Some(path) = std::env::var_os(EVENTS_VARIABLE) else { return };
    let Ok(line) = serde_json::to_string(&event) else { return };
    let file = File::options().create(true).append(true).open(path);
    if let Err(error) = file.and_then(|mut file| file.write_all((line + "\n").as_bytes())) {
        eprintln!("h5repro-worker can't report {event:?}: {error}");
    }
}

/// Ends the rank, for a reason that says nothing about the stack.
pub fn give_up(reason: String) -> ! {
    emit(Event::Unusable(reason));
    std::process::exit(crate::UNUSABLE.into())
}
