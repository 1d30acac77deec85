//! Members in the racks `a` and `b` are named after them, and follow their partitions' owners.

use super::*;

const BOTH: [&str; 2] = ["a", "b"];
const DELAY: Duration = Duration::from_secs(30);

fn on_two_racks(assignor: Option<Assignor>) -> Scenario {
    let mut group = Scenario::new();
    group.site = Image::with_racks(&BOTH);
    group.site.put_topic("read", &[2, 1, 2, 1]);
    for name in BOTH {
        let from = |beat: &mut Beat| beat.whereabouts.rack = Some(name.into());
        group.enter_with(name, |beat| (_, beat.assignor) = (from(beat), assignor)).unwrap();
    }
    group.settle(&BOTH);
    group
}

fn move_owners(group: &mut Scenario, owners: &[i32]) {
    group.change_site(|site| _ = site.put_topic("read", owners));
}

#[test]
fn members_get_the_partitions_at_their_homes_unless_they_ask_for_ranges() {
    for assignor in [None, Some(Assignor::Uniform)] {
        let group = on_two_racks(assignor);
        assert_eq!(BOTH.map(|name| group.told(name)), [[1, 3], [0, 2]]);
        let (_, residents) = group.groups.residents(&group.site).next().unwrap();
        assert!(residents.iter().map(|it| (it.partitions, it.local)).eq([(2, 2); 2]));
    }
    assert_eq!(on_two_racks(Some(Assignor::Range)).told("a"), [0, 1]);
}

#[test]
fn a_group_follows_owners_once_they_have_settled() {
    let mut group = on_two_racks(None);
    let epoch = group.consumers().epoch;
    move_owners(&mut group, &[1, 1, 2, 1]);
    group.advance_obeying(&BOTH, DELAY - SECOND);
    move_owners(&mut group, &[1, 1, 2, 2]);
    group.advance_obeying(&BOTH, DELAY - SECOND);
    assert_eq!(group.consumers().epoch, epoch);
    group.advance(SECOND);
    group.settle(&BOTH);
    assert_eq!(BOTH.map(|name| group.told(name)), [[0, 1], [2, 3]]);
    assert_eq!(group.consumers().epoch, Epoch(epoch.0 + 1));
}

#[test]
fn a_group_stays_put_if_no_more_could_be_local() {
    let mut group = on_two_racks(None);
    let before = group.consumers();
    for owners in [[1, 1, 1, 1], [2, 2, 2, 2], [2, 1, 2, 1]] {
        move_owners(&mut group, &owners);
        group.advance_obeying(&BOTH, 2 * DELAY);
    }
    assert_eq!(group.consumers(), before);
}

#[test]
fn a_new_coordinator_knows_the_homes_and_looks_at_the_owners() {
    let mut group = on_two_racks(None);
    move_owners(&mut group, &[1, 1, 2, 2]);
    group.fail_over();
    group.finish_jobs();
    group.advance(DELAY);
    group.settle(&BOTH);
    assert_eq!(group.told("a"), [0, 1]);
}

#[test]
fn members_that_change_homes_are_followed_too() {
    let mut group = on_two_racks(None);
    for (name, rack) in [("a", "b"), ("b", "a")] {
        group.ask(name, |beat| beat.whereabouts.rack = Some(rack.into())).unwrap();
    }
    group.advance(DELAY);
    group.settle(&BOTH);
    assert_eq!(group.told("a"), [0, 2]);
}
