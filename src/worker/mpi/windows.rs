//! Windows, in epochs between fences.
//!
//! Each member keeps a ledger of what it has put and added in an epoch. After the fence, the sum of the
//! ledgers says what every window must hold, and what every get must have found.

use h5repro::worker::mpi::{MAX_COUNT, Operands, Window, WindowCall};
use h5repro::worker::{Datatype, Stage, Unit};
use mpi::ffi;

use super::data::{self, Buffer, Tally};
use super::{Result, Session, Team, Visit, call, checked, give_up};
use crate::libraries::without_faults;

/// For one element of one member: the sum of what was put, the number of puts, and what was added.
type Entry = [f64; 3];

pub struct Open {
    id: ffi::MPI_Win,
    memory: *const u8,
    terms: Buffer,
    is_fenced: bool,
    /// This epoch's gets, each with the index of its first element among the elements of all
    /// members.
    gets: Vec<(usize, Buffer)>,
    /// The expected elements of all members, unless nothing is verified. NaN is what MPI leaves
    /// undefined.
    model: Vec<f64>,
    ledger: Vec<Entry>,
}

impl Session {
    pub(super) fn on_window(&mut self, visit: &Visit, window: &Window, call: WindowCall) -> Result {
        let object = || visit.step.object();
        if call == WindowCall::Allocate {
            self.windows.insert(window.name.clone(), Open::allocate(visit, window)?);
            return Ok(());
        }
        let Some(open) = self.windows.get_mut(&window.name) else { return Ok(()) };
        match call {
            WindowCall::Fence => {
                // SAFETY: an open window.
                let fenced = unsafe { call!(object(), MPI_Win_fence(0, open.id)) };
                if std::mem::replace(&mut open.is_fenced, true) && window.verify {
                    // Also after a failure, since the others wait for this rank's ledger.
                    let tallies = open.settle(window, visit.team);
                    for (tally, lead) in
                        fenced.clone().map(|()| tallies)?.into_iter().zip(["", "a get from "])
                    {
                        self.conclude(tally, Stage::Received, Unit::Elements, || {
                            format!("{lead}{}", object())
                        });
                    }
                }
                fenced
            }
            WindowCall::Free => {
                // SAFETY: an open window, which is then forgotten.
                let freed = unsafe { call!(object(), MPI_Win_free(&mut open.id)) };
                self.windows.remove(&window.name);
                freed
            }
            _ => open.access(visit, window, call),
        }
    }
}

impl Open {
    fn allocate(visit: &Visit, window: &Window) -> Result<Self> {
        let (Team { id: on, me, size }, unit) = (visit.team, window.element.size());
        let (bytes, tracked) =
            (window.count as usize * unit, if window.verify { size * window.count } else { 0 });
        if 3 * tracked > MAX_COUNT {
            give_up(format!("there is no room to verify {}", visit.step.object()));
        }
        let mut memory = std::ptr::null_mut::<u8>();
        // SAFETY: places for the results; MPI then gives this many bytes.
        let id = unsafe {
            let (mut id, info) = (ffi::RSMPI_WIN_NULL, ffi::RSMPI_INFO_NULL);
            call!(
                visit.step.object(),
                MPI_Win_allocate(
                    bytes as _,
                    unit as i32,
                    info,
                    on,
                    (&raw mut memory).cast(),
                    &mut id
                )
            )?;
            ffi::MPI_Win_set_errhandler(id, ffi::RSMPI_ERRORS_RETURN);
            memory.write_bytes(0, bytes);
            id
        };
        Ok(Self {
            id,
            memory,
            terms: Buffer::of_terms(window.element, me, window.count),
            is_fenced: false,
            gets: Vec::new(),
            model: vec![0.0; tracked as usize],
            ledger: vec![Entry::default(); tracked as usize],
        })
    }

    fn access(&mut self, visit: &Visit, window: &Window, call: WindowCall) -> Result {
        let (Operands { peer, count, at, .. }, unit) =
            (visit.operands, window.element.size() as u64);
        let (target, n, id) = (peer.unwrap_or(0) as i32, count as i32, data::basic(window.element));
        let first = (target as u64 * window.count + at) as usize;
        let terms = self.terms.from(at * unit).as_ptr().cast();
        // SAFETY: the elements are within the window and its terms. A get's buffer is kept.
        let code = unsafe {
            match call {
                WindowCall::Put => ffi::MPI_Put(terms, n, id, target, at as _, n, id, self.id),
                WindowCall::Get => {
                    let mut buffer = Buffer::new(count * unit);
                    let code =
                        ffi::MPI_Get(buffer.pointer(), n, id, target, at as _, n, id, self.id);
                    self.gets.push((first, buffer));
                    code
                }
                _ => ffi::MPI_Accumulate(
                    terms,
                    n,
                    id,
                    target,
                    at as _,
                    n,
                    id,
                    ffi::RSMPI_SUM,
                    self.id,
                ),
            }
        };
        let entries = self.ledger.get_mut(first..first + count as usize).unwrap_or_default();
        for (index, [put, puts, added]) in (at..).zip(entries) {
            let term = Datatype::term(visit.team.me, index);
            match call {
                WindowCall::Put => (*put, *puts) = (*put + term, *puts + 1.0),
                WindowCall::Accumulate => *added += term,
                _ => {}
            }
        }
        checked(visit.step.function(), || visit.step.object(), code)
    }

    /// Checks an epoch that has just ended: this member's window, and its gets.
    fn settle(&mut self, window: &Window, team: Team) -> [Tally; 2] {
        let (element, count) = (window.element, window.count as usize);
        // No member can begin the next epoch until this one has given its ledger.
        let own = match count {
            0 => Vec::new(),
            // SAFETY: the window's memory, which nothing changes now.
            _ => data::numbers(element, unsafe {
                std::slice::from_raw_parts(self.memory, count * element.size())
            }),
        };
        let mut all = vec![Entry::default(); self.ledger.len()];
        let (from, to, n) =
            (self.ledger.as_ptr().cast(), all.as_mut_ptr().cast(), 3 * all.len() as i32);
        // SAFETY: both have `n` doubles.
        without_faults(|| unsafe {
            ffi::MPI_Allreduce(from, to, n, ffi::RSMPI_DOUBLE, ffi::RSMPI_SUM, team.id)
        });
        self.ledger.fill(Entry::default());

        let (mut kept, mut fetched) = <(Tally, Tally)>::default();
        for (first, buffer) in self.gets.drain(..) {
            for (index, found) in (first..).zip(data::numbers(element, &buffer.0)) {
                fetched.at = (index % count) as u64;
                fetched.compare(
                    found,
                    if all[index] == [0.0; 3] { self.model[index] } else { f64::NAN },
                );
            }
        }
        for (value, entry) in self.model.iter_mut().zip(all) {
            *value = match entry {
                [_, 0.0, added] => *value + added,
                [put, 1.0, 0.0] => put,
                _ => f64::NAN,
            };
        }
        let expected = &self.model[team.me as usize * count..];
        own.into_iter().zip(expected).for_each(|(found, &expected)| kept.compare(found, expected));
        [kept, fetched]
    }
}
