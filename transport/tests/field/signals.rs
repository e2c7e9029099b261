//! Signals, and the state of the process that belongs to the program.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::{fs, thread};

use shmlink::Interrupter;

use crate::*;

static CAUGHT: AtomicU32 = AtomicU32::new(0);

extern "C" fn catch(_: libc::c_int) {
    CAUGHT.fetch_add(1, Relaxed);
}

/// Interrupts this thread for ever, with a handler that restarts no system call.
fn start_storm() {
    // SAFETY: zeros are a valid `sigaction`, and the handler is safe in any context.
    let target = unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = catch as *const () as usize;
        assert_eq!(libc::sigaction(libc::SIGUSR1, &action, std::ptr::null_mut()), 0);
        libc::pthread_self()
    };
    thread::spawn(move || {
        // SAFETY: the target thread lives until the process exits.
        while unsafe { libc::pthread_kill(target, libc::SIGUSR1) } == 0 {
            thread::sleep(Duration::from_micros(100));
        }
    });
}

#[test]
fn signals_end_no_blocking_call() {
    let stage = Stage::new(|me| {
        let (waiter, helper) = (Rank(0), Rank(1));
        if me.rank == helper {
            me.hear();
            let mut endpoint = me.join(2)?;
            me.hear();
            endpoint.send(waiter, Tag(0), b"late")?;
            me.hear();
            assert!(*endpoint.recv(waiter, Any)? == bytes(12 << 20));
            me.hear();
            endpoint.barrier()?;
            me.hear();
            endpoint.recv(waiter, Any)?;
            me.hear();
            endpoint.listen(&me.job)?;
            endpoint.recv(waiter, Any)?;
            me.hear();
            return endpoint.send(waiter, Tag(0), b"late");
        }
        start_storm();
        // The helper is told to act only when the call has been interrupted many times.
        let mut line = me.clone_line();
        let (cue, cues) = std::sync::mpsc::channel();
        thread::spawn(move || {
            for () in cues {
                let enough = CAUGHT.load(Relaxed) + 30;
                eventually("signals are caught", || CAUGHT.load(Relaxed) > enough);
                line.say("cue");
            }
        });
        let (cue, large) = (|| cue.send(()).unwrap(), bytes(12 << 20));
        cue();
        let mut endpoint = me.join(2)?;
        cue();
        assert_eq!(&*endpoint.recv(helper, Any)?, b"late");
        cue();
        endpoint.send(helper, Tag(0), &large)?;
        cue();
        endpoint.barrier()?;
        let loan = endpoint.loan(1 << 20)?;
        endpoint.send_loan(helper, Tag(0), loan)?;
        cue();
        drop(endpoint.loan(1 << 20)?);
        cue();
        endpoint.connect(&me.job)?;
        endpoint.send(helper, Tag(0), &[])?;

        let start = Instant::now();
        endpoint.sleep(BRIEF)?;
        assert_eq!(endpoint.recv_timeout(Any, Any, BRIEF).err(), Some(Error::Timeout));
        assert!(start.elapsed() >= 2 * BRIEF);
        cue();
        endpoint.share().recv(helper, Any).map(|message| assert_eq!(&*message, b"late"))
    });
    let stage = stage.set("max_loan_memory", "1 MiB");
    let (mut waiter, mut helper) = (stage.start(0), stage.start(1));
    for _ in 0..7 {
        helper.say(waiter.hear());
    }
    waiter.succeeds();
    helper.succeeds();
}

#[test]
fn the_library_raises_no_sigpipe_and_changes_no_handler_or_limit() {
    let stage = Stage::new(|me| {
        // Rust ignores SIGPIPE, where a C program would die of it.
        // SAFETY: no handler is involved.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        let state = || {
            let rows = ["SigBlk", "SigIgn", "SigCgt", "Umask", "Threads", "Cpus_allowed"];
            let limits = fs::read_to_string("/proc/self/limits").unwrap();
            (rows.map(|row| gauges::status("thread-self", row)), limits)
        };
        let before = state();
        let mut endpoint = me.join(2)?;
        converse(&mut endpoint, me.other())?;
        if me.rank == Rank(1) {
            me.say("waiting");
            return endpoint.recv(Any, Any).map(drop);
        }
        me.pause_at("linked");
        // The peer died asleep, so this rings a socket that is closed, and so does the farewell.
        while endpoint.send(Rank(1), Tag(0), &[]).is_ok() {}
        assert_eq!(state(), before);
        endpoint.finalize()
    });
    let (mut survivor, mut victim) = (stage.start(0), stage.start(1));
    survivor.says("linked");
    victim.blocks_at("waiting");
    victim.kill();
    survivor.say("go on");
    survivor.succeeds();
}

#[test]
fn a_signal_handler_interrupts_a_sleeping_receive_and_the_rank_leaves_cleanly() {
    static INTERRUPTER: OnceLock<Interrupter> = OnceLock::new();
    extern "C" fn interrupt(_: libc::c_int) {
        INTERRUPTER.get().inspect(|interrupter| interrupter.interrupt());
    }
    let stage = Stage::new(|me| {
        let mut endpoint = me.join(2)?;
        if me.rank == Rank(1) {
            assert_eq!(cause_of(endpoint.recv(Rank(0), Any)), Cause::Exited);
            return Ok(());
        }
        INTERRUPTER.set(endpoint.interrupter()).unwrap();
        // SAFETY: the handler is safe in any context.
        unsafe { libc::signal(libc::SIGINT, interrupt as *const () as usize) };
        me.say("receiving");
        assert_eq!(endpoint.recv(Rank(1), Any).err(), Some(Error::Interrupted));
        endpoint.finalize()
    });
    let (mut interrupted, other) = (stage.start(0), stage.start(1));
    interrupted.blocks_at("receiving");
    // SAFETY: it touches no memory.
    assert_eq!(unsafe { libc::kill(interrupted.id() as _, libc::SIGINT) }, 0);
    interrupted.succeeds();
    other.succeeds();
}
