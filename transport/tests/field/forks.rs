//! A rank that forks.

use std::panic::{self, AssertUnwindSafe};
use std::process::Command;

use rustix::process::{Pid, WaitOptions, waitpid};

use crate::*;

/// Runs `child` in a forked process.
pub fn fork(child: impl FnOnce()) -> Pid {
    // SAFETY: the child takes no lock of another thread's but the allocator's, which libc resets.
    Pid::from_raw(unsafe { libc::fork() }).unwrap_or_else(|| {
        let has_failed = panic::catch_unwind(AssertUnwindSafe(child)).is_err();
        // SAFETY: it only ends the process.
        unsafe { libc::_exit(has_failed.into()) }
    })
}

pub fn succeeds(child: Pid) -> bool {
    let (_, status) = waitpid(Some(child), WaitOptions::empty()).unwrap().unwrap();
    status.exit_status() == Some(0)
}

fn panics(act: impl FnOnce()) -> bool {
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|_| ()));
    let outcome = panic::catch_unwind(AssertUnwindSafe(act));
    panic::set_hook(hook);
    outcome.is_err()
}

#[test]
fn a_child_that_uses_and_drops_everything_leaves_its_parent_unharmed() {
    let stage = Stage::new(|me| {
        let mut endpoint = me.join(2)?;
        if me.rank == Rank(1) {
            let loan = filled(&mut endpoint, 5000)?;
            endpoint.send_loan(Rank(0), Tag(1), loan)?;
            endpoint.recv(Rank(0), Tag(1))?;
            assert_eq!(endpoint.counters(Rank(0))?.loans_out, 1, "the child returned the loan");
            endpoint.send(Rank(0), Tag(1), &[])?;
            return converse(&mut endpoint, Rank(0));
        }
        let (lent, loan) = (endpoint.recv(Rank(1), Tag(1))?, filled(&mut endpoint, 6000)?);
        let mut all = Some((endpoint, lent, loan));
        assert!(succeeds(fork(|| {
            let (mut endpoint, lent, mut loan) = all.take().unwrap();
            assert_eq!(endpoint.send(Rank(1), Tag(0), b"from the child"), Err(Error::Forked));
            assert_eq!(endpoint.try_recv(Any, Any).err(), Some(Error::Forked));
            assert_eq!(endpoint.arm(), Err(Error::Forked));
            assert!(panics(|| loan.fill(0)) && panics(|| drop(lent.to_vec())));
            drop((lent, loan));
            assert_eq!(endpoint.finalize(), Err(Error::Forked));
        })));
        let (mut endpoint, lent, mut loan) = all.unwrap();

        // Not even a reference from before the fork reaches the parent's bytes.
        let reference = &mut loan[..];
        assert!(!succeeds(fork(|| {
            let no_core = rustix::process::DumpableBehavior::NotDumpable;
            rustix::process::set_dumpable_behavior(no_core).unwrap();
            std::hint::black_box(reference).fill(0);
        })));
        assert!(*lent == bytes(5000) && *loan == bytes(6000));
        endpoint.send(Rank(1), Tag(1), &[])?;
        endpoint.recv(Rank(1), Tag(1))?;
        converse(&mut endpoint, Rank(1))
    });
    stage.run(2);
}

#[test]
fn a_child_has_no_progress_thread_to_wait_for_and_can_make_its_own_endpoint() {
    let stage = Stage::new(|me| {
        let shared = me.join(1)?.share();
        let mut progress = Some(shared.spawn_progress()?);
        assert!(succeeds(fork(|| {
            assert_eq!(shared.recv(Any, Any).err(), Some(Error::Forked));
            drop(progress.take());
            let mut own = Endpoint::join(&format!("{} child", me.job), Rank(0), 1).unwrap();
            own.send(Rank(0), Tag(0), &[]).and_then(|()| own.recv(Any, Any)).unwrap();
        })));
        shared.send(Rank(0), Tag(0), &[]).and_then(|()| shared.recv(Any, Any)).map(drop)
    });
    stage.run(1);
}

#[test]
fn a_child_that_lives_on_hides_neither_a_death_nor_an_exit() {
    let stage = Stage::new(|me| {
        let mut endpoint = me.join(2)?;
        if me.rank == Rank(0) {
            me.say("waiting");
            me.say(format!("{:?}", cause_of(endpoint.recv(Any, Any))));
            return Ok(());
        }
        // It holds every descriptor until the test hangs up on it.
        fork(|| me.linger());
        me.pause_at("forked");
        drop(endpoint);
        me.hear();
        Ok(())
    });
    let cases =
        [(16, true, "Crashed"), (16, false, "Exited"), (0, true, "Absent"), (0, false, "Absent")];
    for (index, (cutoff, is_killed, cause)) in cases.into_iter().enumerate() {
        let mut stage = stage.clone().set("add_procs_cutoff", cutoff);
        stage.job += &index.to_string();
        let (mut survivor, mut parent) = (stage.start(0), stage.start(1));
        parent.says("forked");
        survivor.blocks_at("waiting");
        if is_killed {
            parent.kill()
        } else {
            parent.say("leave")
        }
        survivor.says(cause);
    }
}

#[test]
fn a_program_that_a_rank_runs_inherits_nothing() {
    let stage = Stage::new(|me| {
        if me.rank == Rank(2) {
            me.say(gauges::descriptors("self").len());
            return Ok(());
        }
        let count = |me: &stage::Role| me.stage().start(2).hear();
        let before = count(me);
        let mut endpoint = me.join(2)?;
        converse(&mut endpoint, me.other())?;
        endpoint.arm()?;
        assert_eq!(count(me), before);
        converse(&mut endpoint, me.other())
    });
    stage.run(2);
}

#[test]
fn a_rank_that_becomes_another_program_has_crashed() {
    let stage = Stage::new(|me| {
        let mut endpoint = me.join(2)?;
        if me.rank == Rank(0) {
            assert_eq!(cause_of(endpoint.recv(Any, Any)), Cause::Crashed);
            return Ok(());
        }
        // It keeps its process id, and reads the test's line until that is closed.
        panic!("{}", std::os::unix::process::CommandExt::exec(&mut Command::new("cat")));
    });
    let (survivor, _replaced) = (stage.start(0), stage.start(1));
    survivor.succeeds();
}
