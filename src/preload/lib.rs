//! The flight recorder: a library that is preloaded into each rank, and wraps HDF5 and MPI.
//!
//! It has no dependencies and no headers. Every argument of a wrapped call is an integer or a
//! pointer, so each is taken and passed on as one machine word. It never communicates, and changes a
//! result only for a fault that was asked for. Until its process calls `MPI_Init` it records nothing,
//! so the shells and tools that inherit it are unaffected.
//!
//! A pointer argument is read only as the call itself would read it.
#![allow(unsafe_code)]
#![cfg(not(test))]

mod hdf5;
mod inject;
mod link;
mod mpi;
#[path = "../protocol/mod.rs"]
mod protocol;
mod state;
mod sys;
mod table;
mod termination;
mod threads;

use protocol::calls::{Call, with_calls};

/// One argument or result. An `int` has its upper half undefined.
type Word = usize;

/// Exports one wrapper. Exceptions from the program's callbacks may pass through it.
macro_rules! wrapper {
    ($layer:ident, $symbol:expr, $call:ident($($argument:ident),*) => $role:expr) => {
        const _: () = {
            #[unsafe(export_name = $symbol)]
            unsafe extern "C-unwind" fn wrapper($($argument: Word),*) -> Word {
                use $layer::role::*;
                type Real = unsafe extern "C-unwind" fn($($argument: Word),*) -> Word;
                static BINDINGS: link::Bindings = link::Bindings::new(concat!($symbol, "\0"));
                let caller = sys::return_address();
                let binding = BINDINGS.for_caller(caller);
                // SAFETY: the real function has these parameters, and gets the caller's arguments;
                // the role names them as the function's specification does.
                unsafe {
                    let real = std::mem::transmute::<Word, Real>(binding.function);
                    let real = |[$($argument),*]: [Word; _]| real($($argument),*);
                    let make = || $layer::make(Call::$call, $symbol, [$($argument),*], real);
                    $layer::intercept(Call::$call, caller, binding, $role, &make)
                }
            }
        };
    };
}

/// Fortran and profiling tools reach MPI by its `PMPI_` names.
macro_rules! mpi_wrappers {
    ($call:ident + c $arguments:tt => $role:expr) => {
        mpi_wrappers!($call $arguments => $role);
        mpi_wrappers!("_c", $call $arguments => $role);
    };
    ($call:ident $arguments:tt => $role:expr) => {
        mpi_wrappers!("", $call $arguments => $role);
    };
    ($suffix:literal, $call:ident $arguments:tt => $role:expr) => {
        wrapper!(mpi, concat!(stringify!($call), $suffix), $call $arguments => $role);
        wrapper!(mpi, concat!("P", stringify!($call), $suffix), $call $arguments => $role);
    };
}

/// Passes on as many words as any MPI call takes. Those beyond a call's own are the caller's stack,
/// which the callee ignores.
macro_rules! wrap_unread {
    ($($call:ident $(+ $c:ident)? () => $role:expr;)*) => {
        $(mpi_wrappers!($call $(+ $c)? (a, b, c, d, e, f, g, h, i, j, k, l, m) => $role);)*
    };
}

macro_rules! wrap_calls {
    (
        collective { $($collective:tt)* } mpi { $($mpi:tt)* }
        mpi3 { $($mpi3:tt)* } optional { $($optional:tt)* }
        hdf5 { $($call:ident $arguments:tt => $role:expr;)* }
    ) => {
        wrap_calls!($($collective)* $($mpi)*);
        wrap_unread!($($mpi3)* $($optional)*);
        $(wrapper!(hdf5, stringify!($call), $call $arguments => $role);)*
    };
    ($($call:ident $(+ $c:ident)? ($($argument:ident),*) => $role:expr;)*) => {
        $(mpi_wrappers!($call $(+ $c)? ($($argument),*) => $role);)*
    };
}

with_calls!(wrap_calls);

/// Makes a call; and if an exception passes through it, first runs `on_exception`.
#[inline(always)]
fn or_unwind(call: &dyn Fn() -> Word, on_exception: impl FnMut()) -> Word {
    struct Guard<F: FnMut()>(F);

    impl<F: FnMut()> Drop for Guard<F> {
        #[cold]
        #[inline(never)]
        fn drop(&mut self) {
            (self.0)();
        }
    }
    let guard = Guard(on_exception);
    let result = call();
    std::mem::forget(guard);
    result
}

/// Mixes a word into a hash.
fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(23) ^ word).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
