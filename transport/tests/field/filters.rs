//! System calls that a container's filter, or a kernel such as gVisor's, refuses.

use libc::{SYS_getsockopt, SYS_madvise, SYS_membarrier, SYS_pidfd_open, SYS_prctl, c_long};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, TargetArch,
};
use shmlink::Config;

use crate::forks::{fork, succeeds};
use crate::warnings::warnings_of;
use crate::*;

/// From now on, this thread meets `action` in each `call` whose arguments have these values.
fn filter(call: c_long, arguments: &[(u8, i32)], action: SeccompAction) {
    let condition = |&(index, value): &(u8, i32)| {
        SeccompCondition::new(index, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, value as u64)
    };
    let conditions = arguments.iter().map(condition).collect::<Result<_, _>>().unwrap();
    let rules = [(call, SeccompRule::new(conditions).into_iter().collect())].into();
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, action, TargetArch::x86_64);
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
}

fn refuse(call: c_long, arguments: &[(u8, i32)], errno: i32) {
    filter(call, arguments, SeccompAction::Errno(errno as u32));
}

#[test]
fn without_wipe_on_fork_a_child_is_still_told_from_its_parent() {
    let stage = Stage::new(|me| {
        refuse(SYS_madvise, &[(2, libc::MADV_WIPEONFORK)], libc::EINVAL);
        let mut endpoint = Some(me.join(2)?);
        assert!(succeeds(fork(|| {
            assert_eq!(endpoint.take().unwrap().progress(), Err(Error::Forked));
            let mut own = Endpoint::join(&format!("{} {}", me.job, me.rank), Rank(0), 1).unwrap();
            assert_eq!(own.progress(), Ok(0));
        })));
        converse(&mut endpoint.unwrap(), me.other())
    });
    stage.run(2);
}

#[test]
#[ignore = "needs Linux 6.5"]
fn without_pidfd_open_a_child_that_lives_on_still_hides_no_death() {
    let stage = Stage::new(|me| {
        refuse(SYS_pidfd_open, &[], libc::EPERM);
        let mut endpoint = me.join(2)?;
        converse(&mut endpoint, me.other())?;
        if me.rank == Rank(1) {
            fork(|| me.linger());
            me.pause_at("forked");
        }
        assert_eq!(cause_of(endpoint.recv(Any, Any)), Cause::Crashed);
        Ok(())
    });
    let (survivor, mut victim) = (stage.start(0), stage.start(1));
    victim.says("forked");
    victim.kill();
    survivor.succeeds();
}

#[test]
fn with_no_way_to_a_pidfd_the_error_names_the_call_and_the_remedy() {
    let stage = Stage::new(|me| {
        refuse(SYS_pidfd_open, &[], libc::ENOSYS);
        refuse(SYS_getsockopt, &[(2, libc::SO_PEERPIDFD)], libc::ENOPROTOOPT);
        let error = me.join(1).unwrap_err().to_string();
        assert!(error.contains("allow pidfd_open in the seccomp profile"), "{error}");
        Ok(())
    });
    stage.run(1);
}

#[test]
fn with_membarrier_off_a_rank_neither_registers_nor_interrupts_and_is_still_woken() {
    let stage = Stage::new(|me| {
        if me.rank == Rank(0) {
            filter(SYS_membarrier, &[], SeccompAction::KillProcess);
        }
        let mut endpoint = me.join(2)?;
        me.pause_at("joined");
        if me.rank == Rank(0) {
            me.say("receiving");
            endpoint.recv(Rank(1), Tag(1))?;
        } else {
            endpoint.send(Rank(0), Tag(1), &[])?;
        }
        converse(&mut endpoint, me.other())
    });
    let (mut off, mut on) = (stage.clone().set("membarrier", "off").start(0), stage.start(1));
    [&mut off, &mut on].into_iter().for_each(|rank| rank.says("joined"));
    off.say("go on");
    off.blocks_at("receiving");
    on.say("go on");
    [off, on].into_iter().for_each(stage::Process::succeeds);
}

#[test]
fn a_membarrier_that_starts_to_fail_is_reported_once() {
    let stage = Stage::new(|me| {
        let mut endpoint = me.join(2)?;
        refuse(SYS_membarrier, &[], libc::EPERM);
        let (outcome, warnings) = warnings_of(|| {
            (0..3).try_for_each(|_| endpoint.sleep(BRIEF))?;
            converse(&mut endpoint, me.other())
        });
        assert!(matches!(&warnings[..], [line] if line.contains("membarrier=off")), "{warnings:?}");
        outcome
    });
    stage.run(2);
}

/// The filter stands in for Yama, which a kernel may lack: it shows which process is named.
#[test]
fn the_launcher_is_named_as_ptracer_only_on_request() {
    let stage = Stage::new(|me| {
        let asking = Config::new().set("ptracer", "on")?;
        drop(Endpoint::join_with(&me.job, Rank(0), 1, &asking)?);

        let launcher = std::os::unix::process::parent_id() as i32;
        refuse(SYS_prctl, &[(0, libc::PR_SET_PTRACER), (1, launcher)], libc::EPERM);
        drop(me.join(1)?);
        let error = Endpoint::join_with(&me.job, Rank(0), 1, &asking).unwrap_err().to_string();
        assert!(error.contains("PR_SET_PTRACER"), "{error}");
        Ok(())
    });
    stage.run(1);
}
