//! Reads the Python frames of a process that has no recorder, without stopping it.

use nix::unistd::Pid;
use py_spy::config::LockingStrategy;
use py_spy::{Config, PythonSpy};

use super::{Frame, Mapping};

/// The frames of each of a process's Python threads, the main one first.
pub fn threads(process: Pid, maps: &[Mapping]) -> Vec<Vec<Frame>> {
    let is_python =
        |map: &Mapping| map.file.rsplit('/').next().is_some_and(|name| name.contains("python"));
    let config = Config { blocking: LockingStrategy::NonBlocking, ..Config::default() };
    let read = || {
        PythonSpy::new(process.as_raw(), &config).and_then(|mut spy| spy.get_stack_traces()).ok()
    };
    let frame = |frame: py_spy::Frame| Frame {
        function: Some(frame.name),
        line: Some(format!("{}:{}", frame.filename, frame.line)),
        is_python: true,
        ..Frame::default()
    };
    let traces = maps.iter().any(is_python).then(read).flatten().unwrap_or_default();
    // The interpreter lists its newest thread first.
    traces.into_iter().rev().map(|trace| trace.frames.into_iter().map(frame).collect()).collect()
}
