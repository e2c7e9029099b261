//! What a loss of power leaves on a rank's disk.

use std::collections::BTreeSet;
use std::time::Duration;

use shmlink::{Error, Instant, Rank};
use shmlink_model::{At, Disk, Sim, Simulation};

fn restarting() -> Simulation {
    let delay = Duration::from_secs(3);
    Simulation::new(1).restart(Rank(0), delay..=delay)
}

/// All that a restart finds in the files `a` and `b`, if the power fails when `changes` are made.
fn survivors(changes: fn()) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    let program = move |_| {
        if Sim::restarts() == 0 {
            changes();
            Sim::crash();
        }
        assert_eq!((Sim::now() - Instant::default()).as_secs(), 3);
        let text = |bytes| String::from_utf8(bytes).unwrap().replace('\0', "_");
        ["a", "b"].map(|name| Disk.read(name).map_or("-".to_owned(), text)).join("|")
    };
    restarting().seeds(0..400).check_with(program, |run| {
        found.insert(run.outcomes[0].returned().unwrap().clone());
    });
    found
}

#[track_caller]
fn assert_survivors(changes: fn(), expected: &str) {
    assert_eq!(survivors(changes), expected.split(' ').map(str::to_owned).collect());
}

fn synced(name: &str, bytes: &[u8]) {
    Disk.write(name, bytes);
    Disk.sync(name);
}

#[test]
fn what_was_synced_stays_and_any_other_write_is_lost_whole_or_torn() {
    assert_survivors(|| synced("a", b"old"), "old|-");
    assert_survivors(|| Disk.write("a", b"xy"), "-|- |- x|- __|- x_|- _y|- xy|-");
    let append = || (synced("a", b"o"), Disk.append("a", b"xy")).1;
    assert_survivors(append, "o|- ox|- o__|- ox_|- o_y|- oxy|-");
    let replace = || (synced("a", b"old"), Disk.write("a", b"x")).1;
    assert_survivors(replace, "old|- |- _|- x|-");
    let overwrite = || (synced("a", b"old"), Disk.write_at("a", 1, b"xy")).1;
    assert_survivors(overwrite, "old|- oxd|- oly|- oxy|-");
}

#[test]
fn a_later_write_may_survive_where_an_earlier_one_is_lost() {
    let appends = survivors(|| [b"x", b"y"].iter().for_each(|byte| Disk.append("a", *byte)));
    assert!(appends.contains("_y|-") && appends.contains("x|-"), "{appends:?}");
    let files = survivors(|| ["a", "b"].iter().for_each(|name| Disk.write(name, b"x")));
    assert!(files.contains("-|x") && files.contains("x|-"), "{files:?}");
}

#[test]
fn a_rename_is_whole_or_lost_until_the_directory_is_synced_and_syncs_no_contents() {
    fn renamed() {
        synced("a", b"old");
        synced("b", b"new");
        Disk.rename("b", "a");
    }
    assert_survivors(renamed, "old|new new|-");
    assert_survivors(|| (renamed(), Disk.sync("a")).1, "old|new new|-");
    assert_survivors(|| (renamed(), Disk.sync_directory()).1, "new|-");
    assert_survivors(|| (renamed(), synced("b", b"next")).1, "new|next");
    let hasty = || {
        synced("a", b"old");
        Disk.write("b", b"x");
        Disk.rename("b", "a");
        Disk.sync_directory();
    };
    assert_survivors(hasty, "|- _|- x|-");
    assert_survivors(|| (synced("a", b"old"), Disk.remove("a")).1, "old|- -|-");
    let missing = Simulation::new(1).run(0, |_| Disk.rename("b", "a")).failure.unwrap();
    assert_eq!(missing.to_string(), "rank 0 panicked: there is no file \"b\" to rename");
}

#[test]
fn a_marker_that_is_written_before_its_data_is_synced_is_caught() {
    let commit = |is_hasty| {
        move |_| {
            if Disk.read("marker").is_some_and(|marker| marker == b"1") {
                assert_eq!(Disk.read("data").as_deref(), Some(&b"data"[..]), "a marker alone");
                return Ok::<_, Error>(());
            }
            if is_hasty {
                Disk.write("marker", b"1");
            }
            synced("data", b"data");
            if !is_hasty {
                Disk.write("marker", b"1");
            }
            Disk.sync("marker");
            Ok(())
        }
    };
    let simulation = restarting().seeds(0..10).kill(Rank(0), At::EveryStep);
    simulation.check(commit(false));
    let report = simulation.try_check(commit(true)).unwrap_err().to_string();
    let fate = "In that run rank 0 keeps an unsynced write of 1 B to \"marker\".";
    assert!(report.contains("a marker alone") && report.contains(fate), "{report}");
}
