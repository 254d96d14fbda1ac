//! Backtraces as text: frames by module and offset, then the build id of each module.

use itertools::Itertools;

use super::Frame;
use super::parse::{self, Line};

const MODULES: &str = "Modules, by build id:";

pub fn numbered(frames: &[Frame]) -> String {
    frames.iter().enumerate().map(|(depth, frame)| format!("#{depth:<2} {frame}\n")).collect()
}

/// A thread's Python frames, in the form that gdb gives a thread.
pub fn in_python(frames: &[Frame]) -> String {
    let line = |(depth, frame): (usize, &Frame)| {
        format!(
            "#{depth:<2} {} () at {}\n",
            frame.name(),
            frame.line.as_deref().unwrap_or_default()
        )
    };
    match frames {
        [] => String::new(),
        _ => format!(
            "\nThread of the report, in Python:\n{}",
            frames.iter().enumerate().map(line).join("")
        ),
    }
}

/// A line for each module that these frames are in.
pub fn build_ids<'a>(frames: impl IntoIterator<Item = &'a Frame>) -> String {
    let modules = frames.into_iter().filter_map(|f| Some((f.module.as_ref()?, &f.build_id)));
    let line = |(module, id): (_, &Option<String>)| {
        format!("{:40}  {module}\n", id.as_deref().unwrap_or("(none)"))
    };
    modules.unique().map(line).collect()
}

/// What ends a backtrace's file.
pub fn footer<'a>(frames: impl IntoIterator<Item = &'a Frame>) -> String {
    format!("\n{MODULES}\n{}", build_ids(frames))
}

/// The file of a gdb backtrace, less all that it shows of the program's data and source: arguments,
/// locals, and the line of code that gdb stopped at.
pub fn without_values(file: &str) -> String {
    let (threads, footer) =
        file.split_at(file.rfind(&format!("\n{MODULES}")).unwrap_or(file.len()));
    let lines = threads.lines().filter_map(|line| match parse::line(line) {
        Line::Thread => Some(format!("\n{line}\n")),
        Line::Handler => Some(format!("{line}\n")),
        Line::Frame(frame) => Some(frame.with(frame.address, "...") + "\n"),
        Line::Other => None,
    });
    lines.collect::<String>().trim_start().to_owned() + footer
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_value_and_no_source_is_left() {
        let file = r#"0x7f01 in spin (secret=1) at a.c:3
3	  while (secret) {}

Thread 1 (Thread 0x7f (LWP 9) "app"):
#0  app+0x11 in spin (secret=0x5 "a) at b") at a.c:3
        secret = 42
#1  <signal handler called>
#2  libc.so.6+0x22 in ?? () from /lib/libc.so.6
#3  app+0x33 in main (secret=2)

Modules, by build id:
ab12  /bin/app
"#;
        let expected = r#"Thread 1 (Thread 0x7f (LWP 9) "app"):
#0  app+0x11 in spin (...) at a.c:3
#1  <signal handler called>
#2  libc.so.6+0x22 in ?? () from /lib/libc.so.6
#3  app+0x33 in main (...)

Modules, by build id:
ab12  /bin/app
"#;
        assert_eq!(without_values(file), expected);
    }
}
