//! The symbols that the library exports: one wrapper for each row of the table of calls.

use crate::hdf5::high_level;
use crate::protocol::wrapped_calls::{Call, with_calls, with_hdf5_calls};
use crate::sys::{self, Word};
use crate::{hdf5, mpi, symbol_lookup};

/// Exports one wrapper. Exceptions from the program's callbacks may pass through it.
macro_rules! wrapper {
    ($layer:ident, $roles:ident, $symbol:expr, $call:ident($($argument:ident),*) => $role:expr) => {
        const _: () = {
            #[unsafe(export_name = $symbol)]
            unsafe extern "C-unwind" fn wrapper($($argument: Word),*) -> Word {
                use crate::role::$roles::*;
                type Real = unsafe extern "C-unwind" fn($($argument: Word),*) -> Word;
                static BINDINGS: symbol_lookup::Bindings<$layer::PerCaller> = symbol_lookup::Bindings::new(concat!($symbol, "\0"));
                let caller = sys::return_address();
                let binding = BINDINGS.for_caller(caller);
                // SAFETY: the real function has these parameters, and gets the caller's arguments;
                // the role names them as the function's specification does.
                unsafe {
                    let real = std::mem::transmute::<Word, Real>(binding.function);
                    let real = move |[$($argument),*]: [Word; _]| real($($argument),*);
                    let make = move || $layer::make(Call::$call, $symbol, [$($argument),*], real);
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
        wrapper!(mpi, mpi, concat!(stringify!($call), $suffix), $call $arguments => $role);
        wrapper!(mpi, mpi, concat!("P", stringify!($call), $suffix), $call $arguments => $role);
    };
}

/// Passes on as many words as any MPI call takes. Those beyond a call's own are the caller's stack,
/// which the callee ignores.
macro_rules! wrap_unread {
    ($($call:ident $(+ $c:ident)? () => $role:expr;)*) => {
        $(mpi_wrappers!($call $(+ $c)? (a, b, c, d, e, f, g, h, i, j, k, l, m) => $role);)*
    };
}

/// An asynchronous form takes the caller's file, function and line first, and an event set last.
macro_rules! hdf5_wrappers {
    ($call:ident + $asynchronous:ident($($argument:ident),*) => $role:expr) => {
        hdf5_wrappers!($call($($argument),*) => $role);
        wrapper!(hdf5, hdf5, stringify!($asynchronous), $call(source, function, line, $($argument,)* events) => $role);
    };
    ($call:ident $arguments:tt => $role:expr) => {
        wrapper!(hdf5, hdf5, stringify!($call), $call $arguments => $role);
    };
}

macro_rules! wrap_calls {
    (
        collective { $($collective:tt)* } mpi { $($mpi:tt)* }
        mpi3 { $($mpi3:tt)* } mpi4 { $($mpi4:tt)* } optional { $($optional:tt)* }
        hdf5 { $($_kind:ident {$(
            $call:ident $(+ $asynchronous:ident)? ($($argument:ident: $type:ident),*) -> $result:ident => $role:expr;
        )*})* }
        high_level { $($outer:ident($($word:ident: $of:ident),*);)* }
    ) => {
        wrap_calls!($($collective)* $($mpi)* $($mpi4)*);
        wrap_unread!($($mpi3)* $($optional)*);
        $($(hdf5_wrappers!($call $(+ $asynchronous)? ($($argument),*) => {
            #[allow(unused_variables, reason = "a role reads only some")]
            let ($($argument,)*) = ($($type($argument),)*);
            $role.returning(Returns::$result)
        });)*)*
        $(wrapper!(high_level, hdf5, stringify!($outer), $outer($($word),*) => &[$($of($word).into()),*]);)*
    };
    ($($call:ident $(+ $c:ident)? ($($argument:ident),*) => $role:expr;)*) => {
        $(mpi_wrappers!($call $(+ $c)? ($($argument),*) => $role);)*
    };
}

with_calls!(wrap_calls);
