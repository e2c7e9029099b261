//! The trust boundary is the user id.

use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::net::{self, AddressFamily, RecvFlags, SocketAddrUnix, SocketType};

use crate::*;

/// Two users that need no accounts.
pub const OWNER: u32 = 61_001;
const STRANGER: u32 = 61_002;
const AS_STRANGER: u32 = 9;

/// A directory like `/tmp`, and the stage that meets there.
fn in_public(stage: Stage) -> (Stage, tempfile::TempDir) {
    let directory = tempfile::tempdir_in("/tmp").unwrap();
    fs::set_permissions(&directory, Permissions::from_mode(0o1777)).unwrap();
    (stage.set("socket_dir", directory.path().display()), directory)
}

/// Waits for the one socket in `directory`, and lets everybody call it, as an abstract one does.
fn only_socket(directory: &Path) -> PathBuf {
    let first = || fs::read_dir(directory).unwrap().next().map(|entry| entry.unwrap().path());
    eventually("there is a socket", || first().is_some());
    let path = first().unwrap();
    fs::set_permissions(&path, Permissions::from_mode(0o777)).unwrap();
    path
}

fn socket() -> std::os::fd::OwnedFd {
    net::socket(AddressFamily::UNIX, SocketType::SEQPACKET, None).unwrap()
}

#[test]
#[ignore = "needs root, to be two other users"]
fn another_user_can_neither_join_nor_read() {
    let stage = Stage::new(|me| {
        if me.rank != Rank(AS_STRANGER) {
            me.become_user(OWNER);
            let mut endpoint = me.join(2)?;
            converse(&mut endpoint, me.other())?;
            me.pause_at("linked");
            return Ok(());
        }
        me.become_user(STRANGER);
        let impatient = shmlink::Config::new().set("join_timeout", "100ms")?;
        let joined = Endpoint::join_with(&me.job, Rank(1), 2, &impatient);
        assert!(matches!(joined, Err(Error::JoinTimeout { .. })), "{joined:?}");

        me.say("timed out");
        let (caller, address) = (socket(), SocketAddrUnix::new(me.hear()).unwrap());
        eventually("the rank listens", || net::connect(&caller, &address).is_ok());
        assert_eq!(net::recv(&caller, &mut [0; 256], RecvFlags::empty()), Ok((0, 0)));

        me.say("turned away");
        let rank = me.hear();
        for way_in in ["fd/3", "mem", "maps"] {
            let opened = fs::File::open(format!("/proc/{rank}/{way_in}"));
            assert_eq!(opened.unwrap_err().kind(), ErrorKind::PermissionDenied, "{way_in}");
        }
        Ok(())
    });
    let (stage, directory) = in_public(stage);
    let mut first = stage.start(0);
    let path = only_socket(directory.path());
    let mut stranger = stage.start(AS_STRANGER);
    stranger.says("timed out");
    stranger.say(path.display());
    stranger.says("turned away");
    let _second = stage.start(1);
    first.says("linked");
    stranger.say(first.id());
    stranger.succeeds();
}

#[test]
#[ignore = "needs root, to be two other users"]
fn another_user_cannot_stand_in_for_a_rank() {
    let stage = Stage::new(|me| {
        if me.rank != Rank(AS_STRANGER) {
            me.become_user(OWNER);
            me.pause_at("ready");
            let error = me.join(2).unwrap_err();
            me.say(error);
            return Ok(());
        }
        me.become_user(STRANGER);
        let (listener, path) = (socket(), me.hear());
        net::bind(&listener, &SocketAddrUnix::new(&*path).unwrap()).unwrap();
        net::listen(&listener, 4096).unwrap();
        fs::set_permissions(path, Permissions::from_mode(0o777)).unwrap();
        me.say("listening");
        let caller = net::accept(&listener).unwrap();
        assert_eq!(net::recv(&caller, &mut [0; 256], RecvFlags::empty()), Ok((0, 0)));
        me.pause_at("was told nothing");
        Ok(())
    });
    // A first run shows where rank 0 listens.
    let (stage, directory) = in_public(stage);
    let mut real = stage.start(0);
    real.says("ready");
    real.say("go on");
    let path = only_socket(directory.path());
    real.kill();
    fs::remove_file(&path).unwrap();

    let mut stranger = stage.start(AS_STRANGER);
    stranger.say(path.display());
    stranger.says("listening");
    let mut follower = stage.set("join_timeout", "200ms").start(1);
    follower.says("ready");
    follower.say("go on");
    stranger.says("was told nothing");
    let error = follower.hear();
    assert!(error.ends_with("rank 0 is missing"), "{error}");
}
