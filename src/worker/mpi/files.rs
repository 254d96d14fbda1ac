//! MPI-IO on files without a format, in which each byte's value follows from its position.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use h5repro::worker::mpi::{FileCall, Operands};
use h5repro::worker::{Datatype, Element, Stage, Transfer, Unit};
use mpi::ffi;

use super::data::{self, Buffer, Tally};
use super::messages::blank_status;
use super::{Result, Session, Visit, call, checked};
use crate::access::Hints;
use crate::hdf5::c_string;

pub struct Open {
    id: ffi::MPI_File,
    view: View,
}

/// A file view: the byte at which it starts, and the type that tiles the file from there.
#[derive(Clone)]
struct View(u64, Datatype);

/// Some of a view's bytes.
pub struct Extent(View, Range<u64>);

impl Extent {
    /// Each run of them: its position in the file, and its place in a buffer of them all.
    fn runs(&self) -> impl Iterator<Item = (u64, Range<usize>)> {
        let Self(View(start, datatype), bytes) = self;
        datatype.runs(bytes.clone()).scan(0, move |end, run| {
            let begin = std::mem::replace(end, *end + (run.end - run.start) as usize);
            Some((start.saturating_add(run.start), begin..*end))
        })
    }
}

impl Session {
    pub(super) fn on_file(&mut self, visit: &Visit, name: &str, call: &FileCall) -> Result {
        // SAFETY: C strings, and handles that are open or places for them.
        unsafe {
            match (call, self.files.get(name).map(|open| open.id)) {
                (FileCall::Open { hints }, _) => {
                    let (mut id, mode) =
                        (ffi::RSMPI_FILE_NULL, ffi::MPI_MODE_CREATE | ffi::MPI_MODE_RDWR);
                    let (path, hints) = (c_string(name), Hints::new(hints));
                    call!(
                        name.into(),
                        MPI_File_open(visit.team.id, path.as_ptr(), mode as i32, hints.0, &mut id)
                    )?;
                    self.files.insert(
                        name.into(),
                        Open { id, view: View(0, Datatype::plain(Element::U8)) },
                    );
                    Ok(())
                }
                (_, None) => Ok(()),
                (FileCall::SetView(datatype), Some(id)) => {
                    let (at, tile, info) =
                        (visit.operands.at, self.datatype(datatype), ffi::RSMPI_INFO_NULL);
                    self.files.insert(name.into(), Open { id, view: View(at, datatype.clone()) });
                    call!(
                        name.into(),
                        MPI_File_set_view(
                            id,
                            at as _,
                            data::basic(datatype.element),
                            tile,
                            c"native".as_ptr(),
                            info
                        )
                    )
                }
                (FileCall::Sync, Some(id)) => call!(name.into(), MPI_File_sync(id)),
                (FileCall::Close, Some(mut id)) => {
                    self.files.remove(name);
                    call!(name.into(), MPI_File_close(&mut id))
                }
                (&FileCall::Write { transfer, verify }, _) => {
                    self.transfer(visit, name, (true, transfer), verify)
                }
                (&FileCall::Read { transfer, verify }, _) => {
                    self.transfer(visit, name, (false, transfer), verify)
                }
            }
        }
    }

    fn transfer(
        &mut self,
        visit: &Visit,
        name: &str,
        how @ (writes, _): (bool, Transfer),
        verify: bool,
    ) -> Result {
        let (Open { id: file, view }, Operands { count, at, .. }) =
            (&self.files[name], visit.operands);
        let (id, size) = (data::basic(view.1.element), view.1.element.size() as u64);
        let (extent, mut buffer) =
            (Extent(view.clone(), at * size..(at + count) * size), Buffer::new(count * size));
        if writes {
            extent.runs().for_each(|(position, run)| data::paint(&mut buffer.0[run], position));
        }
        let (data, at, n, status) = (buffer.pointer(), at as _, count as i32, &mut blank_status());
        // SAFETY: an open file, and a buffer of `n` elements.
        let code = unsafe {
            match how {
                (true, Transfer::Collective) => {
                    ffi::MPI_File_write_at_all(*file, at, data, n, id, status)
                }
                (true, Transfer::Independent) => {
                    ffi::MPI_File_write_at(*file, at, data, n, id, status)
                }
                (false, Transfer::Collective) => {
                    ffi::MPI_File_read_at_all(*file, at, data, n, id, status)
                }
                (false, Transfer::Independent) => {
                    ffi::MPI_File_read_at(*file, at, data, n, id, status)
                }
            }
        };
        checked(visit.step.function(), || name.into(), code)?;
        if verify && writes {
            self.written.push((name.into(), extent));
        } else if verify {
            let mut tally = Tally::default();
            for (position, run) in extent.runs() {
                tally.at = position;
                tally.compare_bytes(&buffer.0[run], position);
            }
            self.conclude(tally, Stage::Read, Unit::Bytes, || name.into());
        }
        Ok(())
    }

    /// Reads what this rank has written, without MPI. What can't be read counts as zeros.
    pub fn read_back(&mut self) {
        const PIECE: usize = 1 << 20;
        for (name, extent) in std::mem::take(&mut self.written) {
            let (file, mut tally) = (File::open(&name), Tally::default());
            for (position, run) in extent.runs() {
                for done in (0..run.len()).step_by(PIECE) {
                    let mut piece = vec![0; PIECE.min(run.len() - done)];
                    tally.at = position + done as u64;
                    let _ = file.as_ref().map(|file| file.read_exact_at(&mut piece, tally.at));
                    tally.compare_bytes(&piece, tally.at);
                }
            }
            self.conclude(tally, Stage::Final, Unit::Bytes, || name);
        }
    }
}
