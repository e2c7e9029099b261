//! The MPI libraries, which `benches/compare` installs, and for each of which it builds `pair.c`.

use std::path::Path;
use std::process::Command;

use shmlink_harness::perf::Failure;

use crate::Contestant;

const HYDRA: &str = "-launcher fork -hosts 127.0.0.1 -localhost 127.0.0.1 -bind-to core";

/// The command that starts both ranks, once it is given the socket. `None` if this is no MPI.
pub(crate) fn launcher(contestant: Contestant) -> Option<Result<Command, Failure>> {
    let (build, options) = match contestant {
        Contestant::OpenMpiSm => ("openmpi", "--bind-to core --mca pml ob1 --mca btl self,sm"),
        Contestant::OpenMpiUcx => (
            "openmpi",
            "--bind-to core -x UCX_TLS=self,sm --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any",
        ),
        Contestant::MpichConda => ("mpich", HYDRA),
        Contestant::MpichDebian => ("debian", HYDRA),
        _ => return None,
    };
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/peers").join(build);
    if !folder.join("pair").exists() {
        return Some(Err("benches/compare has not installed it".into()));
    }
    let mut command = Command::new(folder.join("bin/mpiexec"));
    command.args(options.split(' ')).args(["-n", "2"]).arg(folder.join("pair"));
    command.envs([("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")]);
    Some(Ok(command))
}
