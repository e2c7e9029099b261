//! The file whose secret lets a rank into a rendezvous.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::Error;
use crate::config::Settings;
use crate::job::start_up_error;
use crate::platform::linux::network::random_bytes;

/// In the home directory.
const DEFAULT_NAME: &str = ".shmlink-secret";
const MIN_BYTES: usize = 16;
const MAX_BYTES: u64 = 4096;

/// Where the secret is, and what it is. The default file is made on first use.
pub(super) fn read(settings: &Settings) -> Result<(PathBuf, Vec<u8>), Error> {
    let homeless = || start_up_error!("this user has no home directory, so set secret_file");
    let path = match &settings.secret_file {
        Some(path) => path.clone(),
        None => std::env::home_dir().ok_or_else(homeless)?.join(DEFAULT_NAME),
    };
    if settings.secret_file.is_none() && !path.exists() {
        create(&path).map_err(|error| start_up_error!("cannot make {path:?}: {error}"))?;
    }
    match read_file(&path) {
        Ok(secret) => Ok((path, secret)),
        Err(error) => Err(start_up_error!("cannot use the secret_file {path:?}: {error}")),
    }
}

fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    (&file).take(MAX_BYTES).read_to_end(&mut bytes)?;
    if file.metadata()?.permissions().mode() & 0o077 != 0 {
        return Err(io::Error::other("other users have access to it, which `chmod 600` ends"));
    }
    match bytes.trim_ascii() {
        secret if secret.len() >= MIN_BYTES => Ok(secret.to_vec()),
        _ => Err(io::Error::other(format!("it must hold at least {MIN_BYTES} random bytes"))),
    }
}

/// Many ranks may try at once, also over NFS. A link gives them all one whole file.
fn create(path: &Path) -> io::Result<()> {
    let random = || random_bytes().map(hex::encode).map_err(io::Error::other);
    let draft = path.with_extension(random()?);
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
    let linked = writeln!(file, "{}", random()?)
        .and_then(|()| file.sync_all())
        .and_then(|()| fs::hard_link(&draft, path));
    fs::remove_file(&draft)?;
    linked.or_else(|error| (error.kind() == ErrorKind::AlreadyExists).then_some(()).ok_or(error))
}
