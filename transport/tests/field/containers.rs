//! Ranks in namespaces of their own.

use std::fs;

use shmlink::job::Listing;

use crate::*;

/// The rank is process 1 there, and dies with the command.
const OWN_PIDS: &[&str] = &["unshare", "--pid", "--kill-child"];
const CONTAINER: &[&str] =
    &["unshare", "--pid", "--kill-child", "--mount-proc", "--net", "--ipc", "--uts"];

/// The two converse, and rank 0 then waits for the other to die.
fn converse_until_killed(me: &mut stage::Role) -> Result<(), Error> {
    let mut endpoint = me.join(2)?;
    converse(&mut endpoint, me.other())?;
    me.say(std::process::id());
    assert_eq!(cause_of(endpoint.recv(Any, Any)), Cause::Crashed);
    Ok(())
}

/// Gives the process ids that the two ranks believe they have.
fn kill_second(first: &Stage, second: &Stage) -> [String; 2] {
    let (mut survivor, mut victim) = (first.start(0), second.start(1));
    let ids = [survivor.hear(), victim.hear()];
    victim.kill();
    survivor.succeeds();
    ids
}

#[test]
#[ignore = "needs root and unshare"]
fn process_ids_that_mean_nothing_to_the_peer_harm_no_message_and_hide_no_death() {
    let outside = Stage::new(converse_until_killed);
    let inside = outside.clone().under(OWN_PIDS);
    assert_eq!(kill_second(&inside, &inside), ["1", "1"]);
    assert_eq!(kill_second(&inside, &outside)[0], "1");
    assert_eq!(kill_second(&outside, &inside)[1], "1");
}

#[test]
#[ignore = "needs root and unshare"]
fn a_listing_is_found_from_another_pid_namespace_in_both_directions() {
    let outside = Stage::new(|me| {
        let name = |rank: Rank| format!("{} {rank}", me.job).into_bytes();
        let (ours, theirs) = (name(me.rank), name(me.other()));
        let _listing = Listing::new(&ours, &ours).unwrap();
        me.pause_at("listed");
        assert_eq!(Listing::look_up(&theirs).unwrap(), Some(theirs));
        me.pause_at("found");
        Ok(())
    });
    let mut ranks = [outside.start(0), outside.clone().under(OWN_PIDS).start(1)];
    for stop in ["listed", "found"] {
        ranks.iter_mut().for_each(|rank| rank.says(stop));
        ranks.iter_mut().for_each(|rank| rank.say("go on"));
    }
    ranks.into_iter().for_each(stage::Process::succeeds);
}

#[test]
#[ignore = "needs root and unshare"]
fn containers_that_share_only_a_directory_talk_through_it() {
    let stage = Stage::new(converse_until_killed).under(CONTAINER);
    let volume = tempfile::tempdir_in("/tmp").unwrap();
    let stage = stage.set("socket_dir", volume.path().display());
    assert_eq!(kill_second(&stage, &stage), ["1", "1"]);
    assert_eq!(fs::read_dir(&volume).unwrap().count(), 1, "the victim's socket is left");
    kill_second(&stage, &stage);
}

#[test]
fn stale_sockets_do_not_block_the_next_start_and_a_clean_end_leaves_none() {
    let stage = Stage::new(|me| {
        let mut endpoint = me.join(2)?;
        converse(&mut endpoint, me.other())?;
        me.pause_at("running");
        Ok(())
    });
    let volume = tempfile::tempdir_in("/tmp").unwrap();
    let stage = stage.set("socket_dir", volume.path().display());
    for (is_killed, left) in [(true, 2), (true, 2), (false, 0)] {
        let mut ranks = stage.start_all(2);
        ranks.iter_mut().for_each(|rank| rank.says("running"));
        for mut rank in ranks {
            if is_killed {
                rank.kill();
            } else {
                rank.say("leave");
                rank.succeeds();
            }
        }
        assert_eq!(fs::read_dir(&volume).unwrap().count(), left);
    }
}

#[test]
#[ignore = "needs root, unshare and mount"]
fn a_tiny_dev_shm_does_not_matter() {
    let stage = Stage::new(|me| {
        assert!(fs::write("/dev/shm/probe", [0; 8192]).is_err(), "/dev/shm is not tiny");
        converse(&mut me.join(2)?, me.other())
    });
    let shrink = r#"mount -t tmpfs -o size=4k none /dev/shm && exec "$@""#;
    stage.under(&["unshare", "--mount", "sh", "-c", shrink, "sh"]).run(2);
}

/// In a rootless container, the user has another id than outside.
#[test]
#[ignore = "needs root and unshare"]
fn one_user_meets_itself_under_different_ids() {
    let stage = Stage::new(|me| {
        let mut endpoint = me.join(2)?;
        converse(&mut endpoint, me.other())?;
        me.say(rustix::process::geteuid().as_raw());
        Ok(())
    });
    let stage = stage.set("join_timeout", "10s");
    let volume = tempfile::tempdir_in("/tmp").unwrap();
    let with_volume = stage.clone().set("socket_dir", volume.path().display());
    let pairs = [["0", "7"], ["7", "0"], ["5", "7"]];
    for (stage, ids) in pairs.into_iter().flat_map(|ids| [(&stage, ids), (&with_volume, ids)]) {
        let start = |rank: u32| match ids[rank as usize] {
            "0" => stage.start(rank),
            id => stage.clone().under(&["unshare", &format!("--map-user={id}")]).start(rank),
        };
        let mut ranks = [0, 1].map(start);
        assert_eq!(ranks.each_mut().map(stage::Process::hear), ids);
        ranks.into_iter().for_each(stage::Process::succeeds);
    }
}
