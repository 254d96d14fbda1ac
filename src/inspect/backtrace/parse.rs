//! Reads what `gdb/backtrace.gdb` prints.

use super::Frame;

pub enum Line<'a> {
    /// The heading of a thread.
    Thread,
    /// What is above it is a signal's handler.
    Handler,
    Frame(Printed<'a>),
    Other,
}

/// One frame as gdb prints it: `#NUMBER [ADDRESS in ]FUNCTION (ARGUMENTS)[ at FILE:LINE| from LIBRARY]`.
pub struct Printed<'a> {
    number: &'a str,
    pub address: Option<&'a str>,
    function: &'a str,
    pub arguments: &'a str,
    /// With the word ahead of it.
    place: &'a str,
}

pub fn line(line: &str) -> Line<'_> {
    let numbered = line.strip_prefix('#').and_then(|rest| rest.split_once(' '));
    match numbered.filter(|(number, _)| number.parse::<u32>().is_ok()) {
        Some((_, text)) if text.trim() == "<signal handler called>" => Line::Handler,
        Some((number, text)) => Line::Frame(Printed::read(number, text.trim())),
        None if line.starts_with("Thread ") && line.ends_with(':') => Line::Thread,
        None => Line::Other,
    }
}

impl<'a> Printed<'a> {
    /// Arguments can hold anything, so it is read from both ends.
    fn read(number: &'a str, text: &'a str) -> Self {
        let (address, text) = match text.split_once(" in ") {
            Some((word, rest)) if word.contains("0x") && !word.contains(' ') => (Some(word), rest),
            _ => (None, text),
        };
        let (function, rest) = text.split_at(name_length(text));
        let closing = [") at ", ") from "].into_iter().filter_map(|word| rest.rfind(word)).max();
        let (arguments, place) = match closing.filter(|_| !rest.ends_with(')')) {
            Some(at) => (&rest[..at], &rest[at + 1..]),
            None => (rest.strip_suffix(')').unwrap_or(rest), ""),
        };
        let arguments = arguments.strip_prefix(" (").unwrap_or(arguments);
        Self { number, address, function, arguments, place }
    }

    /// Its line, with another address, and with other arguments if it has any.
    pub fn with(&self, address: Option<&str>, arguments: &str) -> String {
        let Self { number, function, place, .. } = self;
        let address = address.map(|address| format!("{address} in ")).unwrap_or_default();
        let arguments = if self.arguments.is_empty() { "" } else { arguments };
        format!("#{number:<2} {address}{function} ({arguments}){place}")
    }

    fn frame(&self, nameless: Frame) -> Frame {
        let after = |word| self.place.strip_prefix(word).map(String::from);
        Frame {
            function: (self.function != "??").then(|| self.function.into()),
            line: after(" at "),
            module: nameless.module.or(after(" from ")),
            ..nameless
        }
    }
}

/// All threads, and gdb's text with each address given by module and offset. The recorder's frames are
/// left out of both.
#[derive(Default)]
pub struct Output {
    threads: Vec<Thread>,
    pub text: String,
}

#[derive(Default)]
struct Thread {
    heading: String,
    frames: Vec<Frame>,
    /// The number of frames in a signal's handler, if it is in one.
    handler: Option<usize>,
}

impl Output {
    /// Parses gdb's output. `locate` gives a frame with no name for an address.
    pub fn read(printed: &str, locate: impl Fn(u64) -> Frame) -> Self {
        let mut output = Self::default();
        // Where the innermost function is, and any that is inlined there. Others have return addresses.
        let mut stopped_at = None;
        for text in printed.lines() {
            let mut shown = text.to_owned();
            match (line(text), output.threads.last_mut()) {
                (Line::Thread, _) => {
                    output.threads.push(Thread { heading: text.into(), ..Thread::default() });
                    stopped_at = None;
                }
                (Line::Handler, Some(thread)) => {
                    (thread.handler, stopped_at) = (Some(thread.frames.len()), None)
                }
                (Line::Frame(printed), Some(thread)) => {
                    let digits = printed.address.and_then(|address| address.strip_prefix("0x"));
                    let address = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok());
                    let has_returned = *stopped_at.get_or_insert(address) != address;
                    let place = address.map(|address| address.saturating_sub(has_returned.into()));
                    let frame = printed.frame(place.map(&locate).unwrap_or_default());
                    let address = frame.address();
                    shown = printed.with(address.as_deref().or(printed.address), printed.arguments);
                    if super::is_the_recorders(&frame) {
                        continue;
                    }
                    thread.frames.push(frame);
                }
                _ => {}
            }
            output.text += &(shown + "\n");
        }
        output
    }

    pub fn all_frames(&self) -> impl Iterator<Item = &Frame> {
        self.threads.iter().flat_map(|thread| &thread.frames)
    }

    /// The frames of the thread that was stopped by a signal, less those of h5repro's handler; or
    /// else of `wanted`, or without that of the first in HDF5 or MPI; or else of the main thread.
    pub fn frames(&self, wanted: Option<i32>) -> &[Frame] {
        let is_wanted = |thread: &&Thread| {
            wanted.is_some_and(|id| thread.heading.contains(&format!("LWP {id})")))
        };
        let chosen = (self.threads.iter().find(|thread| thread.handler.is_some()))
            .or(self.threads.iter().find(is_wanted))
            .or(self
                .threads
                .iter()
                .find(|thread| wanted.is_none() && thread.frames.iter().any(Frame::is_api)))
            .or(self.threads.first());
        chosen.map_or(&[], |thread| &thread.frames[thread.handler.unwrap_or(0)..])
    }
}

/// A name ends at the first ` (` outside a C++ template's brackets.
fn name_length(text: &str) -> usize {
    let starts = || text.match_indices(" (").map(|(at, _)| at);
    let balanced = |&at: &usize| text[..at].matches('<').count() <= text[..at].matches('>').count();
    starts().find(balanced).or(starts().next()).unwrap_or(text.len())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn frames(output: &str, wanted: Option<i32>) -> Vec<Frame> {
        Output::read(output, |_| Frame::default()).frames(wanted).into()
    }

    fn shown(output: &str) -> Vec<String> {
        frames(output, None).iter().map(Frame::to_string).collect()
    }

    #[test]
    fn reads_each_kind_of_frame_of_the_main_thread() {
        let output = r#"
0x00007fed2010c017 in sched_yield () at ../sysdeps/unix/syscall-template.S:120

Thread 1 (Thread 0x7fed1ece6e00 (LWP 6119) "app"):
#0  0x00007fed20661141 in PMPI_File_sync () from /opt/my mpi/libmpi.so.40
#1  0x00007fed204e607a in ?? () from /lib/libhdf5.so.103
#2  save (name=0x55 "a) from b in (c", n=3) at io.c:12
#3  0x000055ecdb5c6464 in run<void (*)(int)> (f=0x1) at /src/run.h:7
#4  0x000055ecdb5c6465 in operator<< (out=...) at a.cc:1
#10 0x000055ecdb5c6466 in main (title=0x2 "x) at y")

Thread 2 (Thread 0x7fed1ec996c0 (LWP 6123) "app"):
#0  0x00007fed2011a26f in poll () from /lib/libc.so.6
[Inferior 1 (process 6119) detached]"#;
        let expected = [
            "PMPI_File_sync from /opt/my mpi/libmpi.so.40",
            "?? from /lib/libhdf5.so.103",
            "save at io.c:12",
            "run<void (*)(int)> at /src/run.h:7",
            "operator<< at a.cc:1",
            "main",
        ];
        assert_eq!(shown(output), expected);
        assert_eq!(frames(output, Some(6123))[0].function.as_deref(), Some("poll"));
    }

    #[test]
    fn prefers_the_thread_that_crashed_and_drops_the_handler() {
        let output = "Thread 1 (LWP 1):\n#0  poll ()\nThread 2 (LWP 2):\n#0  pause ()\n\
                      #1  <signal handler called>\n#2  memcpy ()\n#3  H5Dwrite ()";
        assert_eq!(shown(output), ["memcpy", "H5Dwrite"]);
    }

    #[test]
    fn a_caller_is_placed_in_its_call_and_not_after_it() {
        let printed = "Thread 1 ():\n#0  0x10 in inlined (n=1) at a.c:1\n#1  0x10 in f () at a.c:2\n#2  0x20 in g ()";
        let locate = |address| Frame {
            module: Some("/my app".into()),
            offset: Some(format!("{address:#x}")),
            ..Frame::default()
        };
        assert_eq!(
            Output::read(printed, locate).text,
            "Thread 1 ():\n#0  my_app+0x10 in inlined (n=1) at a.c:1\n#1  my_app+0x10 in f () at a.c:2\n#2  my_app+0x1f in g ()\n"
        );
    }

    #[test]
    fn a_refusal_has_no_frames() {
        assert_eq!(frames("ptrace: Operation not permitted.\nNo stack.", None), []);
    }

    proptest! {
        #![proptest_config(crate::util::testing::seeded())]

        #[test]
        fn arguments_never_change_the_function_or_the_line(
            arguments in r#"( at | from | in |[()<>"é x]){0,12}"#,
        ) {
            let output = format!("Thread 1 ():\n#0  0x1 in f ({arguments}) at f.c:1");
            prop_assert_eq!(shown(&output), ["f at f.c:1"]);
        }

        /// A program's strings are in it, and gdb can be killed in the middle of a line.
        #[test]
        fn any_output_has_no_more_frames_than_lines(
            output in r"(\nThread 1:\n|\n#[0-9] |0x[0-9a-f]{0,17}| in | \(|\) at |\) from |<signal handler called>|[()<>]|\PC){0,24}",
        ) {
            let read = Output::read(&output, |_| Frame::default());
            prop_assert_eq!(read.text.lines().count(), output.lines().count());
            prop_assert!(read.frames(None).len() <= output.matches("\n#").count());
        }
    }
}
