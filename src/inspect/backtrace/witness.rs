//! A proof's second witness: whether a thread's own backtrace shows it waiting inside MPI.

use super::modules::position;
use super::{Frame, Mapping};
use crate::inspect::recorder;
use crate::protocol::mpi_components;

/// How the file names start of the system's libraries, in which MPI yields, polls and reads the clock.
const SYSTEM: [&str; 6] = ["libc.so", "libc-", "libpthread", "librt", "ld-linux", "ld-2."];

/// Whether all that the thread runs, from the recorder's wrapper inwards, is known to be MPI's. An error
/// handler, a reduction, any other callback and a signal handler each leave a frame there that isn't.
pub fn waits_in_mpi(return_addresses: &[u64], maps: &[Mapping], mpi_library: &str) -> bool {
    is_all_mpis(
        return_addresses.iter().map(|&address| Some(position(address, maps)?.0)),
        mpi_library,
    )
}

/// Whether a backtrace from gdb shows MPI calling back into a file from which it was called. Here a library that
/// isn't known may well be MPI's.
pub fn shows_callback(frames: &[Frame]) -> bool {
    let Some(entry) = frames.iter().position(|frame| frame.mpi_call().is_some()) else {
        return false;
    };
    let is_system = |frame: &&Frame| {
        frame.module_name().is_none_or(|name| is_mpis_or_the_systems(&name))
            || frame.module == frames[entry].module
    };
    let mut inner = frames[..entry].iter().filter(|frame| !is_system(frame));
    inner.any(|frame| frames[entry..].iter().any(|caller| caller.module == frame.module))
}

fn is_mpis_or_the_systems(name: &str) -> bool {
    mpi_components::is_component(name) || SYSTEM.iter().any(|start| name.starts_with(start))
}

/// Takes each frame's file, innermost first.
fn is_all_mpis<'a>(mut files: impl Iterator<Item = Option<&'a str>>, mpi_library: &str) -> bool {
    let is_mpis = |file: &str| {
        file == mpi_library || is_mpis_or_the_systems(file.rsplit('/').next().unwrap_or(file))
    };
    files.find(|file| !file.is_some_and(is_mpis)).flatten().is_some_and(recorder::is_library)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_callback_is_a_return_to_a_callers_file() {
        let shows = |inner: &str| {
            let frames = [
                ("poll", "/libc.so.6"),
                ("f", inner),
                ("PMPI_Recv", "/libmpi.so"),
                ("main", "/app"),
                ("start", "/libc.so.6"),
            ];
            shows_callback(&frames.map(|(function, module)| Frame {
                function: Some(function.into()),
                module: Some(module.into()),
                ..Frame::default()
            }))
        };
        assert_eq!(["/app", "/libnetwork.so", "/libmpi.so"].map(shows), [true, false, false]);
    }

    #[test]
    fn any_frame_inside_the_wrapper_that_is_not_known_to_be_mpis_refutes() {
        let (mpi, recorder) = ("/opt/libvendor.so", "/memfd:h5repro-recorder (deleted)");
        let holds = |files: &[&str]| {
            is_all_mpis(files.iter().map(|&file| Some(file).filter(|_| file != "?")), mpi)
        };
        assert!(holds(&["/lib/libc.so.6", "/lib/mca_btl_vader.so", mpi, recorder, "/bin/app"]));
        assert!(!holds(&["/lib/libc.so.6", "/bin/app", mpi, recorder, "/bin/app"]));
        assert!(!holds(&["/lib/libmpi_utils.so", mpi, recorder, "/bin/app"]));
        assert!(!holds(&["?", mpi, recorder, "/bin/app"]));
        assert!(!holds(&["/lib/libc.so.6", mpi]) && !holds(&[]));
    }
}
