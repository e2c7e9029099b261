//! Jobs that start jobs, with no launcher. The children are this program, running one test.

use std::env::current_exe;
use std::path::Path;

use shmlink::{Any, Endpoint, Error, Heap, Intercommunicator, Rank, Tag};

use crate::{assert_fails, job};

/// Runs `child` if this process is one, and otherwise `parent` on two ranks, with three children.
fn family(
    child: fn(&mut Endpoint, Intercommunicator) -> Result<(), Error>,
    parent: fn(&mut Endpoint, Intercommunicator) -> Result<(), Error>,
) {
    let mut endpoint = Endpoint::init().unwrap();
    if let Some(parent) = endpoint.parent() {
        assert_eq!((endpoint.size(), endpoint.job().launcher()), (3, "spawn"));
        child(&mut endpoint, parent).and_then(|()| endpoint.finalize()).unwrap();
        std::process::exit(0);
    }
    let test = std::thread::current().name().unwrap().to_owned();
    job(2, "", move |_, end| {
        let quietly = ["-c", r#"exec "$@" >/dev/null"#, "sh"].map(Into::into);
        let words = [current_exe().unwrap().into_os_string(), "--exact".into(), (&test).into()];
        let children = end.world().spawn(end, "sh", quietly.into_iter().chain(words), 3)?;
        parent(end, children)
    });
}

#[test]
fn parents_and_children_reach_each_other_by_their_own_ranks() {
    fn both(end: &mut Endpoint, other: Intercommunicator) -> Result<(), Error> {
        assert_eq!(other.remote_size(), 5 - end.size());
        assert!(format!("{other:?}").contains(&format!("{:?}", other.remote_group())));
        for to in 0..other.remote_size() {
            other.send(end, Rank(to), Tag(end.rank().0), &[to as u8])?;
        }
        for _ in 0..other.remote_size() {
            let message = other.recv(end, Any, Any)?;
            assert_eq!((message.source().0, message[0].into()), (message.tag().0, end.rank().0));
        }
        let (all, first) = (other.merged(), if end.size() == 2 { 0 } else { 2 });
        assert_eq!(all.rank().0, first + end.rank().0);
        let count = Heap::new(&all).atomics::<u32, _>(end, 1)?;
        (0..5).try_for_each(|rank| count.fetch_add(end, Rank(rank), 0, 1).map(drop))?;
        count.wait_until(end, 0, |count| count == 5)?;
        count.free(end)?;
        other.clone().disconnect(end)?;
        assert!(end.peers()?.iter().all(|peer| peer.0 < end.size()));
        assert_fails(other.send(end, Rank(1), Tag(0), b""), "rank 1 is gone");
        Ok(())
    }
    family(both, both);
}

#[test]
fn a_barrier_counts_a_child_that_entered_it_and_left() {
    family(
        |end, parent| parent.merged().barrier(end),
        |end, children| {
            children.merged().barrier(end)?;
            assert_fails(children.recv(end, Any, Any), "is gone");
            Ok(())
        },
    );
}

#[test]
fn a_spawn_that_fails_tells_every_parent_why_and_spoils_nothing() {
    job(2, "extra_procs=4", |_, end| {
        let (world, none) = (end.world(), [""; 0]);
        assert_fails(world.spawn(end, "no such program", none, 1), "\"no such program\" is no");
        assert_fails(world.spawn(end, "/", none, 1), "is no program");
        assert_fails(world.spawn(end, "true", none, 0), "at least one rank");
        assert_fails(world.spawn(end, "true", none, 5), "extra_procs is 4");
        assert_fails(world.spawn(end, "true", ["\0"], 1), "nul byte");
        assert_fails(world.spawn(end, "sh", ["-c", "exit 7"], 2), "ended (exit status: 7)");
        world.duplicate(end).map(drop)
    });
}

#[test]
fn children_that_never_turn_up_are_ended() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_owned();
    job(1, "join_timeout=300ms", move |_, end| {
        let words = ["-c".as_ref(), r#"echo $$ >"$0"; exec sleep 100"#.as_ref(), path.as_os_str()];
        assert_fails(end.world().spawn(end, "sh", words, 1), "not all of 1 children have called");
        Ok(())
    });
    // The file is empty if the child was ended before it could write.
    let child = std::fs::read_to_string(file).unwrap();
    assert!(child.is_empty() || !Path::new("/proc").join(child.trim()).exists());
}
