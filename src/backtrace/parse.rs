//! Reads what `gdb/backtrace.gdb` prints.

use super::Frame;

/// The frames of the thread that was stopped by a signal, or else of `wanted`, or else of the
/// main thread.
pub fn frames(output: &str, wanted: Option<i32>) -> Vec<Frame> {
    let mut threads: Vec<Thread> = Vec::new();
    for line in output.lines() {
        if line.starts_with("Thread ") && line.ends_with(':') {
            let is_wanted = wanted.is_some_and(|id| line.contains(&format!("LWP {id})")));
            threads.push(Thread { is_wanted, ..Thread::default() });
        } else if let (Some(thread), Some(text)) = (threads.last_mut(), numbered(line)) {
            if text == "<signal handler called>" {
                // What came before is h5repro's handler.
                thread.frames.clear();
                thread.signalled = true;
            } else {
                thread.frames.push(frame(text));
            }
        }
    }
    let chosen = threads.iter().position(|thread| thread.signalled);
    let chosen = chosen.or(threads.iter().position(|thread| thread.is_wanted)).unwrap_or(0);
    threads.into_iter().nth(chosen).unwrap_or_default().frames
}

#[derive(Default)]
struct Thread {
    frames: Vec<Frame>,
    signalled: bool,
    is_wanted: bool,
}

/// What follows the `#12` of a frame's line.
fn numbered(line: &str) -> Option<&str> {
    let (number, rest) = line.strip_prefix('#')?.split_once(' ')?;
    number.parse::<u32>().is_ok().then_some(rest.trim())
}

/// Reads `[ADDRESS in ]FUNCTION (ARGUMENTS)[ at FILE:LINE| from LIBRARY]`. Arguments can hold
/// anything, so it is read from both ends.
fn frame(text: &str) -> Frame {
    let text = match text.split_once(" in ") {
        Some((address, rest)) if address.starts_with("0x") => rest,
        _ => text,
    };
    let function = &text[..name_length(text)];
    let place = [") at ", ") from "].into_iter().filter_map(|word| Some((text.rfind(word)?, word)));
    let place = place.max().filter(|_| !text.ends_with(')'));
    let after = |wanted| {
        place.filter(|&(_, word)| word == wanted).map(|(at, word)| text[at + word.len()..].into())
    };
    Frame {
        function: (function != "??").then(|| function.into()),
        line: after(") at "),
        library: after(") from "),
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
    fn a_refusal_has_no_frames() {
        assert_eq!(frames("ptrace: Operation not permitted.\nNo stack.", None), []);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn arguments_never_change_the_function_or_the_line(
            arguments in r#"( at | from | in |[()<>"é x]){0,12}"#,
        ) {
            let output = format!("Thread 1 ():\n#0  0x1 in f ({arguments}) at f.c:1");
            prop_assert_eq!(shown(&output), ["f at f.c:1"]);
        }
    }
}
