//! What messages and waits cost, counted and never timed.

use std::thread;

use crate::*;

#[test]
fn small_messages_make_no_allocation() {
    let stage = Stage::new(|me| {
        let (mut endpoint, other) = (me.join(2)?, me.other());
        let mut buffer = [0; 32];
        let mut round_trips = |count| {
            (0..count).try_for_each(|index: usize| {
                endpoint.send(other, Tag(0), &buffer[..index % 33])?;
                let source = Some(other).filter(|_| index.is_multiple_of(2));
                endpoint.recv_into(source, Tag(0), &mut buffer).map(drop)
            })
        };
        round_trips(100)?;
        let before = gauges::allocations();
        round_trips(5000)?;
        // The first sleep, whenever it comes, makes a list for events, and so does the peer's exit.
        let allocations = gauges::allocations() - before;
        assert!(before > 0 && allocations < 20, "{allocations} allocations");
        Ok(())
    });
    stage.run(2);
}

#[test]
#[ignore = "makes 7,000 collective calls, which takes seconds"]
fn collective_calls_make_no_allocation_once_warm_and_little_whatever_the_length() {
    use shmlink::{Collective, op};
    let stage = Stage::new(|me| {
        let mut endpoint = me.join(3)?;
        let (mut one, mut other) = (vec![1u64; 3 << 20], vec![1; 3 << 20]);
        let mut calls = |count, len| {
            (0..count).try_for_each(|_| {
                let (one, other) = (&mut one[..len], &mut other[..len]);
                endpoint.barrier()?;
                endpoint.run(Collective::all_reduce(one, other, op::Max))?;
                endpoint.run(Collective::scan(one, other, op::Max))?;
                endpoint.run(Collective::all_to_all(one, other))?;
                endpoint.scope(|scope| scope.start(Collective::broadcast(Rank(1), one))).map(drop)
            })
        };
        calls(200, 3000)?;
        let before = gauges::allocations();
        calls(1000, 3).and_then(|()| calls(300, 3000))?;
        // A list may yet grow, the first time that a peer gets so far ahead.
        let allocations = gauges::allocations() - before;
        assert!(before > 0 && allocations < 100, "{allocations} allocations in 6,500 calls");
        // A call's memory is kept for the next.
        let before = gauges::heap_bytes();
        calls(1, 3 << 20)?;
        let kept = gauges::heap_bytes() - before;
        assert!((1..4 << 20).contains(&kept), "{kept} bytes for buffers of 24 MiB");
        endpoint.barrier()
    });
    stage.run(3);
}

#[test]
fn receives_that_name_clients_which_have_left_keep_no_memory() {
    let stage = Stage::new(|me| {
        let mut server = me.join(1)?;
        server.listen(&me.job)?;
        let mut clients = Vec::new();
        for number in 0..50 {
            let job = me.job.clone();
            let client = std::thread::spawn(move || {
                let mut client = Endpoint::join(&format!("{job} {number}"), Rank(0), 1)?;
                client.connect(&job).and_then(|server| client.send(server, Tag(0), b"hello"))
            });
            clients.push(server.recv(Any, Any)?.source());
            assert_eq!(cause_of(server.recv(clients[number], Any)), Cause::Exited);
            client.join().unwrap()?;
        }
        let before = gauges::heap_bytes();
        clients.iter().for_each(|&client| _ = cause_of(server.recv(client, Any)));
        assert!(gauges::heap_bytes() <= before + 1000);
        Ok(())
    });
    stage.run(1);
}

#[test]
fn above_the_cutoff_only_peers_that_are_used_get_shared_memory() {
    let stage = Stage::new(|me| {
        let mut endpoint = me.join(4)?;
        let partner = Rank(endpoint.rank().0 ^ 1);
        endpoint.send(partner, Tag(0), b"hello")?;
        endpoint.recv(partner, Tag(0))?;
        let ours = gauges::shared_mappings("self").into_iter().filter(|row| row.contains("memfd:"));
        assert_eq!(ours.count(), 3, "the two halves of one link, and the status board");
        // Neither leaves before the other has counted.
        endpoint.send(partner, Tag(0), b"done")?;
        endpoint.recv(partner, Tag(0)).map(drop)
    });
    stage.set("add_procs_cutoff", 3).run(4);
}

#[cfg(target_arch = "x86_64")]
mod system_calls {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};

    use super::*;

    static CALLS: AtomicUsize = AtomicUsize::new(0);

    extern "C" fn count(_: libc::c_int, _: *mut libc::siginfo_t, context: *mut libc::ucontext_t) {
        CALLS.fetch_add(1, Relaxed);
        // SAFETY: the kernel passes the registers of this thread, to be restored on return.
        unsafe { (*context).uc_mcontext.gregs[libc::REG_RAX as usize] = 0 };
    }

    /// From now on this thread's system calls are counted, and return 0 without being made. Only the
    /// clock is let through, which is no system call on most machines.
    fn trap() {
        let step = |code: u32, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
        let mut filter = vec![step(BPF_LD | BPF_W | BPF_ABS, 0, 0)];
        for allowed in [libc::SYS_rt_sigreturn, libc::SYS_exit, libc::SYS_clock_gettime] {
            filter.push(step(BPF_JMP | BPF_JEQ | BPF_K, allowed as u32, 1));
            filter.push(step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0));
        }
        filter.push(step(BPF_RET | BPF_K, libc::SECCOMP_RET_TRAP, 0));
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        rustix::thread::set_no_new_privs(true).unwrap();
        // SAFETY: zeros are a valid `sigaction`, the handler is safe in any context, and the kernel
        // copies the filter.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            (action.sa_sigaction, action.sa_flags) =
                (count as *const () as usize, libc::SA_SIGINFO);
            assert_eq!(libc::sigaction(libc::SIGSYS, &action, std::ptr::null_mut()), 0);
            assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program), 0);
        }
    }

    /// The FIFO holds them all, so neither end waits. A busy endpoint does ask for news of its
    /// peers once a millisecond.
    #[test]
    fn small_messages_make_no_system_call_each() {
        const MESSAGES: usize = 30_000;
        let stage = Stage::new(|me| {
            let (mut endpoint, rank) = (me.join(2)?, me.rank);
            me.pause_at("linked");
            let counted = thread::spawn(move || {
                trap();
                thread::yield_now();
                let outcome = (0..MESSAGES).try_for_each(|_| match rank {
                    Rank(0) => endpoint.send(Rank(1), Tag(0), &[7; 32]),
                    _ => endpoint.recv_into(Rank(0), Tag(0), &mut [0; 32]).map(drop),
                });
                (CALLS.load(Relaxed), outcome, endpoint)
            });
            let (calls, outcome, _endpoint) = counted.join().unwrap();
            assert!((1..MESSAGES / 200).contains(&calls), "{calls} system calls");
            me.pause_at("done");
            outcome
        });
        let mut ranks = stage.set("fifo_size", 1 << 15).start_all(2);
        ranks.iter_mut().for_each(|rank| rank.says("linked"));
        for rank in &mut ranks {
            rank.say("go on");
            rank.says("done");
        }
        ranks.iter_mut().for_each(|rank| rank.say("leave"));
        ranks.into_iter().for_each(stage::Process::succeeds);
    }
}

#[test]
fn a_waiting_rank_is_never_run() {
    let stage = Stage::new(|me| {
        let mut endpoint = me.join(3)?;
        endpoint.barrier()?;
        me.say("waiting");
        match me.rank.0 {
            0 => endpoint.recv(Any, Any).map(drop),
            1 => endpoint.sleep(DEADLINE),
            _ => {
                let shared = endpoint.share();
                shared.spawn_progress().and_then(|_thread| shared.recv(me.rank, Any)).map(drop)
            }
        }
    });
    let mut ranks = stage.start_all(3);
    ranks.iter_mut().for_each(|rank| rank.blocks_at("waiting"));
    let switches = || {
        let kinds = ["voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"];
        let of_rank = |rank: &stage::Process| kinds.map(|kind| gauges::of_threads(rank.id(), kind));
        let are_asleep = ranks.iter().all(|rank| gauges::is_in_state(rank.id(), 'S'));
        are_asleep.then(|| ranks.iter().map(of_rank).collect::<Vec<_>>())
    };
    eventually("no thread runs for a while", || {
        let before = switches();
        thread::sleep(10 * BRIEF);
        before.is_some() && switches() == before
    });
}

#[test]
fn a_flood_that_nobody_receives_stays_under_the_caps() {
    const MAX_UNMATCHED: u64 = 8 << 20;
    /// Both free lists at their default caps.
    const FRAGMENTS: u64 = 257 * (68 << 10);
    let stage = Stage::new(|me| {
        let (mut endpoint, message) = (me.join(2)?, bytes(me.hear().parse().unwrap()));
        let before = gauges::size_bytes("RssAnon");
        let mut count = 0;
        if me.rank == Rank(0) {
            let stuck = endpoint.recv(Rank(1), Tag(1)).unwrap_err();
            assert!(stuck.to_string().contains("max_unmatched"), "{stuck}");
            count = endpoint.counters(Rank(1))?.messages_received;
            assert_eq!(count, MAX_UNMATCHED / (message.len() as u64 + 256));
        } else {
            while endpoint.send(Rank(0), Tag(0), &message).is_ok() {
                count += 1;
            }
        }
        let private = gauges::size_bytes("RssAnon") - before;
        let shared = gauges::size_bytes("RssShmem");
        me.say(format!(
            "{count} messages, {} KiB private, {} KiB shared",
            private >> 10,
            shared >> 10
        ));
        // Each allocation takes whole pages, or else a few words more than it was asked for.
        let cap = if me.rank == Rank(0) { MAX_UNMATCHED + MAX_UNMATCHED / 32 } else { 256 << 10 };
        assert!(private <= cap && shared <= FRAGMENTS + (64 << 10), "{private}, {shared}");
        Ok(())
    });
    let stage = stage.set("max_unmatched", MAX_UNMATCHED);
    for len in [0, 100, 4000, 1 << 20] {
        let mut ranks = stage.start_all(2);
        ranks.iter_mut().for_each(|rank| rank.say(len));
        println!("{len} bytes: receiver {}; sender {}", ranks[0].hear(), ranks[1].hear());
        ranks.into_iter().for_each(stage::Process::succeeds);
    }
}
