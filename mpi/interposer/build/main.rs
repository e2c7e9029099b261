//! Makes the constants, the library's functions and the entry points from `mpi.h` and `calls.txt`.

mod entries;
#[path = "../../build/header.rs"]
mod header;
mod real;

use std::path::PathBuf;
use std::{env, fs};

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=../include/mpi.h");
    println!("cargo::rerun-if-changed=calls.txt");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libmpi_abi.so.1,-z,nodelete");

    let text = fs::read_to_string("../include/mpi.h")?;
    let (all, table) = (header::functions(&text), fs::read_to_string("calls.txt")?);
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    fs::write(out.join("constants.rs"), header::constants(&text) + &names(&text))?;
    fs::write(out.join("real.rs"), String::from_iter(all.iter().map(real::function)))?;
    fs::write(out.join("entries.rs"), entries::entries(&all, &table))
}

/// The names of the predefined datatypes and operators, by their handles.
fn names(header: &str) -> String {
    let named = header.lines().filter_map(|line| {
        let (name, value) = line.strip_prefix("#define ")?.split_once(' ')?;
        let bits = value.strip_prefix("((MPI_Datatype)").or(value.strip_prefix("((MPI_Op)"))?;
        Some(format!("({}, {name:?}),", bits.trim_end_matches(')')))
    });
    format!("pub const NAMES: &[(usize, &str)] = &[{}];\n", String::from_iter(named))
}
