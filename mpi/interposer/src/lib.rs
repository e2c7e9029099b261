//! The ranks' side of `mpiexec --check`: a library with the name and the functions of `libmpi_abi.so.1`,
//! which the loader takes in its place.
//!
//! Messages and collective calls become operations of the judge's, and their data goes through it.
//! The real library checks every argument, keeps every object, and does all else once the judge has
//! said that it will not block. `calls.txt` says which call is which.
//!
//! | file | job |
//! | --- | --- |
//! | `abi`, `real`, `error` | the types of `mpi.h`, the real library, and its errors |
//! | `link`, `site` | the socket to the judge, and where the program has made a call |
//! | `program`, `fit` | the program's frames, variables and heap, and whether a buffer fits these |
//! | `fault`, `phase`, `leaks` | what is wrong with one rank by itself |
//! | `layout`, `buffer`, `kept` | the bytes that a datatype covers, and objects that are still in use |
//! | `claims`, `stores` | who may touch a buffer, and what the program has written to its windows |
//! | `communicator`, `window` | groups and contexts, and the accesses that have yet to land |
//! | `operation`, `request` | what has been started, and the program's handles for it |
//! | `calls`, `entry`, `allocator` | the calls, and the exported symbols of MPI and of the heap |

mod abi;
mod allocator;
mod buffer;
mod calls;
mod claims;
mod communicator;
mod entry;
mod error;
mod fault;
mod fit;
mod kept;
mod layout;
mod leaks;
mod link;
mod operation;
mod phase;
mod program;
mod real;
mod request;
mod site;
mod stores;
mod window;
