//! Makes the library's constants and entry points from `mpi.h`, so that the compiler checks every
//! function against its declaration.

mod entries;
mod header;

use std::path::PathBuf;
use std::{env, fs};

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=include/mpi.h");
    println!("cargo::rerun-if-changed=src/datatype/long_double.c");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libmpi_abi.so.1");
    cc::Build::new().file("src/datatype/long_double.c").compile("long_double");

    let text = fs::read_to_string("include/mpi.h")?;
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    fs::write(out.join("constants.rs"), header::constants(&text))?;
    fs::write(out.join("entries.rs"), entries::entries(&header::functions(&text)))
}
