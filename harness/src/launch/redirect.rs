//! The variables that make a program load shmlink's MPI.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use super::program::Variable;

/// Built from `mpi/layers/c/redirect.c`. The loader asks it about every library that it looks for.
pub(super) const LIBRARY: &str = "libshmlink_redirect.so";

/// Under `LD_AUDIT`, glibc sizes the static thread-local storage before it has seen the program's
/// libraries, and by default leaves too little for an allocator such as jemalloc.
const SPARE_STORAGE: &str = "glibc.rtld.optional_static_tls=16384";

/// An MPI that escapes the loader, as a static one does, stops in `MPI_Init` at its setting here,
/// and prints the value. Open MPI would otherwise run each rank as a job of its own.
const TRIPWIRES: [&str; 2] = ["OMPI_MCA_pml", "MPIR_CVAR_BARRIER_INTRA_ALGORITHM"];
const WHY: &str = "shmlink-cannot-replace-the-MPI-in-this-program";

/// It gives a rank the libraries beside it. Among those for `--check`, the interposer stands for MPI.
pub(super) fn library(is_checked: bool) -> Result<PathBuf, String> {
    let program = env::current_exe().map_err(|error| format!("cannot find myself: {error}"))?;
    let folder = if is_checked { "lib/check" } else { "lib" };
    let library = program.ancestors().nth(2).unwrap_or(&program).join(folder).join(LIBRARY);
    if !library.exists() {
        return Err(format!("there is no {library:?}. Use the mpiexec that mpi/install installs"));
    }
    Ok(library)
}

/// They add to the values that the ranks would have had, of which `given` override the launcher's.
pub(super) fn variables(given: &[Variable], is_checked: bool) -> Result<Vec<Variable>, String> {
    let library = library(is_checked)?;
    let before = |name: &str, ours: &OsStr| {
        let given = given.iter().rfind(|(its, _)| its == name).map(|(_, value)| value.clone());
        let theirs = given.or_else(|| env::var_os(name)).unwrap_or_default();
        // Within another job of this launcher, ours is there already.
        let others = env::split_paths(&theirs).filter(|it| it != ours && it != OsStr::new(""));
        let all = Vec::from_iter([ours.into()].into_iter().chain(others.map(OsString::from)));
        (name.into(), all.join(OsStr::new(":")))
    };
    let loader =
        [before("LD_AUDIT", library.as_ref()), before("GLIBC_TUNABLES", SPARE_STORAGE.as_ref())];
    Ok(loader.into_iter().chain(TRIPWIRES.map(|name| (name.into(), WHY.into()))).collect())
}
