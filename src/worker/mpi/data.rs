//! Datatypes, and buffers that are filled with what `plan/datatype.rs` says and compared with it.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::LazyLock;

use h5repro::worker::{Damage, Datatype, Element};
use memmap2::MmapMut;
use mpi::ffi;

/// The bytes that are handled at once: whole periods, so that each piece starts at the same phase.
const PIECE: usize = 256 * Datatype::PERIOD as usize;

fn pattern(phase: u64) -> &'static [u8] {
    static BYTES: LazyLock<Vec<u8>> =
        LazyLock::new(|| (1..=Datatype::PERIOD as u8).cycle().take(2 * PIECE).collect());
    &BYTES[(phase % Datatype::PERIOD) as usize..][..PIECE]
}

pub fn basic(element: Element) -> ffi::MPI_Datatype {
    // SAFETY: constants.
    unsafe {
        match element {
            Element::I8 => ffi::RSMPI_INT8_T,
            Element::I16 => ffi::RSMPI_INT16_T,
            Element::I32 => ffi::RSMPI_INT32_T,
            Element::I64 => ffi::RSMPI_INT64_T,
            Element::U16 => ffi::RSMPI_UINT16_T,
            Element::U32 => ffi::RSMPI_UINT32_T,
            Element::U64 => ffi::RSMPI_UINT64_T,
            Element::F32 => ffi::RSMPI_FLOAT,
            Element::F64 => ffi::RSMPI_DOUBLE,
            Element::U8 | Element::Text(_) | Element::VariableText => ffi::RSMPI_UINT8_T,
        }
    }
}

pub fn commit(datatype: &Datatype) -> ffi::MPI_Datatype {
    let &Datatype { element, blocks, length, stride, extent, .. } = datatype;
    let mut id = basic(element);
    // SAFETY: a predefined type, and places for the new ones.
    unsafe {
        if blocks > 1 {
            ffi::MPI_Type_vector(blocks as i32, length as i32, stride as i32, id, &mut id);
        } else if length > 1 {
            ffi::MPI_Type_contiguous(length as i32, id, &mut id);
        }
        if extent > datatype.span() {
            ffi::MPI_Type_create_resized(id, 0, datatype.room(1) as _, &mut id);
        }
        if extent > 1 {
            ffi::MPI_Type_commit(&mut id);
        }
    }
    id
}

/// Memory that starts as zeros, and stays where it is when this is moved.
pub struct Buffer(pub MmapMut);

impl Buffer {
    pub fn new(bytes: u64) -> Self {
        let missing =
            |_| super::give_up(format!("too little memory for {} MiB of data", bytes >> 20));
        Self(MmapMut::map_anon(bytes as usize).unwrap_or_else(missing))
    }

    /// A buffer with the terms of this member, for a reduction or a window.
    pub fn of_terms(element: Element, member: u64, count: u64) -> Self {
        let mut buffer = Self::new(count * element.size() as u64);
        for (index, place) in (0..).zip(buffer.0.chunks_exact_mut(element.size())) {
            let term = Datatype::term(member, index);
            match element {
                Element::I32 => place.copy_from_slice(&(term as i32).to_ne_bytes()),
                Element::I64 => place.copy_from_slice(&(term as i64).to_ne_bytes()),
                _ => place.copy_from_slice(&term.to_ne_bytes()),
            }
        }
        buffer
    }

    pub fn pointer(&mut self) -> *mut c_void {
        self.0.as_mut_ptr().cast()
    }

    pub fn from(&mut self, byte: u64) -> &mut [u8] {
        &mut self.0[byte as usize..]
    }
}

/// The values in a reduction's or a window's bytes.
pub fn numbers(element: Element, bytes: &[u8]) -> Vec<f64> {
    match element {
        Element::I32 => bytes.as_chunks().0.iter().map(|&b| i32::from_ne_bytes(b).into()).collect(),
        Element::I64 => bytes.as_chunks().0.iter().map(|&b| i64::from_ne_bytes(b) as f64).collect(),
        _ => bytes.as_chunks().0.iter().map(|&b| f64::from_ne_bytes(b)).collect(),
    }
}

/// The places of the first `bytes` of the data, each with the phase at which it starts.
fn runs(datatype: &Datatype, bytes: u64, seed: u64) -> impl Iterator<Item = (Range<usize>, u64)> {
    datatype.runs(0..bytes).scan(seed, |phase, run| {
        let start = std::mem::replace(phase, *phase + (run.end - run.start));
        Some((run.start as usize..run.end as usize, start))
    })
}

pub fn paint(bytes: &mut [u8], phase: u64) {
    bytes.chunks_mut(PIECE).for_each(|piece| piece.copy_from_slice(&pattern(phase)[..piece.len()]));
}

pub fn fill(buffer: &mut [u8], datatype: &Datatype, bytes: u64, seed: u64) {
    runs(datatype, bytes, seed).for_each(|(run, phase)| paint(&mut buffer[run], phase));
}

/// Keeps count of what is wrong in a stream of data.
#[derive(Default)]
pub struct Tally {
    /// The position of what is compared next.
    pub at: u64,
    pub damage: Damage,
}

impl Tally {
    /// Compares the next value. Any value is right where `expected` is NaN.
    pub fn compare(&mut self, found: f64, expected: f64) {
        let damage = &mut self.damage;
        if found != expected && !expected.is_nan() {
            if damage.wrong == 0 {
                damage.first = vec![self.at];
                (damage.found, damage.expected) = (found.to_string(), expected.to_string());
            }
            damage.last.clear();
            damage.last.push(self.at);
            damage.wrong += 1;
        }
        (self.at, damage.written) = (self.at + 1, damage.written + 1);
    }

    pub fn compare_bytes(&mut self, bytes: &[u8], phase: u64) {
        for piece in bytes.chunks(PIECE) {
            let expected = &pattern(phase)[..piece.len()];
            if piece == expected {
                self.at += piece.len() as u64;
                self.damage.written += piece.len() as u64;
            } else {
                piece.iter().zip(expected).for_each(|(&a, &b)| self.compare(a.into(), b.into()));
            }
        }
    }

    pub fn check(&mut self, buffer: &[u8], datatype: &Datatype, bytes: u64, seed: u64) {
        runs(datatype, bytes, seed)
            .for_each(|(run, phase)| self.compare_bytes(&buffer[run], phase));
    }
}
