//! Groups, against plain lists of names.

use proptest::prelude::*;
use proptest::sample::subsequence;
use shmlink::job::{Name, Sentinel};
use shmlink::{Error, Group, Rank};

const OWN: Rank = Rank(3);

fn any_word() -> impl Strategy<Value = u32> {
    prop_oneof![any::<u32>(), 0..4u32, u32::MAX - 3..=u32::MAX, (1u32 << 31) - 2..(1 << 31) + 2]
}

fn any_name() -> impl Strategy<Value = Name> {
    (any_word(), any_word()).prop_map(|(job, rank)| Name { job, rank: Rank(rank) })
}

/// Twelve processes of three jobs.
fn universe() -> Group {
    let job = |job, size| Group::of_job(job, size, OWN);
    job(Name::OWN_JOB, 6).union(&job(1, 3)).union(&job(u32::MAX, 3))
}

/// Some of them, in order so that they form runs, or shuffled.
fn any_members() -> impl Strategy<Value = (Group, Vec<Name>)> {
    let ranks = || subsequence((0..12).map(Rank).collect::<Vec<_>>(), 0..=12);
    prop_oneof![ranks(), ranks().prop_shuffle()].prop_map(|ranks| {
        let all: Vec<_> = universe().names().collect();
        let names = ranks.iter().map(|rank| all[rank.0 as usize]).collect();
        (universe().include(&ranks).unwrap(), names)
    })
}

fn names(group: &Group) -> Vec<Name> {
    (0..group.size()).map(|rank| group.name_of(Rank(rank)).unwrap()).collect()
}

fn position(names: &[Name], name: Name) -> Option<Rank> {
    names.iter().position(|&other| other == name).map(|index| Rank(index as u32))
}

proptest! {
    #[test]
    fn a_sentinel_holds_the_whole_name(name in any_name()) {
        prop_assert_eq!(name.pack().unpack(), name);
    }

    #[test]
    fn every_sentinel_is_a_name(bits: u64) {
        prop_assert_eq!(Sentinel(bits).unpack().pack(), Sentinel(bits));
    }

    #[test]
    fn sentinels_are_ordered_as_their_names(a in any_name(), b in any_name()) {
        prop_assert_eq!(a.pack().cmp(&b.pack()), a.cmp(&b));
    }

    #[test]
    fn a_whole_job_has_its_own_names_and_no_others(job in any_word(), size in any_word(), name in any_name()) {
        let group = Group::of_job(job, size, OWN);
        for name in [name, Name { job, ..name }] {
            let is_member = name.job == job && name.rank.0 < size;
            prop_assert_eq!(group.rank_of(name), is_member.then_some(name.rank));
        }
    }

    #[test]
    fn set_operations_keep_the_order_that_mpi_gives((a, in_a) in any_members(), (b, in_b) in any_members()) {
        let (both, only_a): (Vec<_>, Vec<_>) = in_a.iter().partition(|name| in_b.contains(name));
        let only_b = in_b.iter().filter(|name| !in_a.contains(name));
        prop_assert_eq!(names(&a.intersection(&b)), both);
        prop_assert_eq!(names(&a.difference(&b)), only_a);
        prop_assert_eq!(names(&a.union(&b)), in_a.iter().chain(only_b).copied().collect::<Vec<_>>());
        prop_assert_eq!(a == b, in_a == in_b);
    }

    #[test]
    fn ranks_translate_by_name((a, in_a) in any_members(), (b, in_b) in any_members()) {
        prop_assert_eq!(a.rank(), position(&in_a, Name { job: Name::OWN_JOB, rank: OWN }));
        for rank in 0..=a.size() {
            let expected = in_a.get(rank as usize).and_then(|&name| position(&in_b, name));
            prop_assert_eq!(a.translate(Rank(rank), &b), expected);
        }
    }
}

#[test]
fn exclude_keeps_the_others_in_order() {
    let rest = Group::of_job(Name::OWN_JOB, 5, OWN).exclude(&[Rank(4), Rank(1)]).unwrap();
    assert_eq!(rest.names().map(|name| name.rank.0).collect::<Vec<_>>(), [0, 2, 3]);
    assert_eq!(rest.rank(), Some(Rank(2)));
}

#[test]
fn a_rank_that_is_repeated_or_absent_is_refused() {
    let twice = universe().include(&[Rank(2), Rank(0), Rank(2)]).unwrap_err();
    assert_eq!(twice.to_string(), "rank 2 is listed twice");
    let absent = universe().exclude(&[Rank(12)]).unwrap_err();
    assert!(matches!(absent, Error::NoSuchRank { rank: Rank(12), size: 12, .. }));
}

#[test]
fn the_same_rank_in_another_job_is_another_process() {
    assert_eq!(Group::of_job(1, 8, OWN).rank(), None);
}
