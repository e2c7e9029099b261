//! `shmlink-layers ABI DIRECTORY` writes the source of a layer: a library with another interface,
//! which translates each call into one of `libmpi_abi.so`, and decides nothing. `mpi/install`
//! compiles that with the files in `c`.
//!
//! | file | job |
//! | --- | --- |
//! | `table` | an ABI's values, and the functions that convert them |
//! | `roles` | what the type of an argument does not tell |
//! | `argument` | how one argument is passed on |
//! | `calls` | the functions, for C and for Fortran |
//! | `fortran` | `mpif.h` and the module `mpi` |

mod argument;
mod calls;
mod fortran;
#[allow(dead_code)]
#[path = "../../build/header.rs"]
mod header;
mod roles;
mod table;

use std::path::Path;
use std::{env, fs, io};

use argument::Language;
use roles::Roles;
use table::{HEADER, REMOVED, Table};

fn main() -> io::Result<()> {
    let words = Vec::from_iter(env::args_os().skip(1));
    let usage = || io::Error::other("usage: shmlink-layers mpich|openmpi|fortran DIRECTORY");
    let [abi, directory] = &words[..] else { return Err(usage()) };
    let table = Table::new(match abi.to_str() {
        Some("mpich") => include_str!("../tables/mpich.txt"),
        Some("openmpi") => include_str!("../tables/openmpi.txt"),
        Some("fortran") => include_str!("../tables/fortran.txt"),
        _ => return Err(usage()),
    });
    let write = |name: &str, text: String| fs::write(Path::new(directory).join(name), text);

    let mut all = header::functions(HEADER);
    write("values.h", calls::list(&all) + &table.conversions())?;
    all.extend(header::functions(REMOVED));
    let roles = Roles::new(&all);
    write(
        "fortran_calls.c",
        calls::source(&all, (&table, &roles), Language::Fortran) + &table.objects(),
    )?;
    if abi == "fortran" {
        write("mpif.h", fortran::include_file(&table))?;
        write("mpi.f90", fortran::module(&all, &roles))
    } else {
        write("c_calls.c", calls::source(&all, (&table, &roles), Language::C))
    }
}
