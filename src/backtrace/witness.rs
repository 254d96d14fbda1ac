//! A proof's second witness: whether a thread's own stack shows it waiting inside MPI.

use super::Mapping;
use super::modules::position;
use crate::recorder;

/// How the file names start of the system's libraries, in which MPI yields, polls and reads the clock.
const SYSTEM: [&str; 6] = ["libc.so", "libc-", "libpthread", "librt", "ld-linux", "ld-2."];

/// Whether all that the thread runs, from the recorder's wrapper inwards, is known to be MPI's. An error
/// handler, a reduction, any other callback and a signal handler each leave a frame there that isn't.
pub fn waits_in_mpi(stack: &[u64], maps: &[Mapping], mpi_library: &str) -> bool {
    is_all_mpis(stack.iter().map(|&address| Some(position(address, maps)?.0)), mpi_library)
}

/// Takes each frame's file, innermost first.
fn is_all_mpis<'a>(mut files: impl Iterator<Item = Option<&'a str>>, mpi_library: &str) -> bool {
    let is_mpis = |file: &str| {
        let name = file.rsplit('/').next().unwrap_or(file);
        file == mpi_library
            || recorder::is_component(name)
            || SYSTEM.iter().any(|start| name.starts_with(start))
    };
    files.find(|file| !file.is_some_and(is_mpis)).flatten().is_some_and(recorder::is_library)
}

#[cfg(test)]
mod tests {
    use super::*;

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
