//! `libmpi_abi.so`: the standard ABI of MPI 5.0, on shmlink. `docs/mpi.md` is its manual.
//!
//! It holds handles, argument checks, datatypes and error handlers, and leaves the moving of bytes
//! to the transport.
//!
//! | file | job |
//! | --- | --- |
//! | `abi`, `args` | what C passes: handles, constants, statuses and pointers |
//! | `error` | a failure, with its class |
//! | `table`, `sync` | from handles to objects, and their locks |
//! | `runtime` | the process's endpoint, for one thread or for many |
//! | `streams` | the buffers of C's output |
//! | `attributes`, `datatype`, `operator`, `communicator`, `topology`, `session`, `window`, `file` | the objects |
//! | `operation`, `exchange`, `generalized`, `request` | what is under way, and the handles on it |
//! | `handlers` | error codes, and what happens when one is raised |
//! | `calls` | a safe function for each of MPI's |
//! | `entry` | the exported symbols, which the build makes from `include/mpi.h` |
//!
//! # Safety
//!
//! Everything rests on what the standard asks of a program: its pointers are valid for what the
//! call does with them, it leaves a buffer alone until the operation on it is complete, and its
//! threads keep to the level that it was given. Only an entry point can make the pointer types of
//! `args`, so they carry that promise, and the code that uses them is safe.

// MPI fixes the arguments.
#![allow(clippy::too_many_arguments)]

mod abi;
mod args;
mod attributes;
mod calls;
mod communicator;
mod datatype;
mod entry;
mod error;
mod exchange;
mod file;
mod generalized;
mod handlers;
mod operation;
mod operator;
mod request;
mod runtime;
mod session;
mod streams;
mod sync;
mod table;
mod topology;
mod window;
