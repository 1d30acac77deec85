//! What happens at each limit.

use super::*;

fn commit_to(group: &mut Scenario, id: &str, offset: PartitionCommit) -> Result<(), GroupError> {
    let claim = Claim { member_id: "", instance_id: None };
    let commit = Commit {
        claim,
        generation: None,
        knows_member_epochs: true,
        retention: None,
        partitions: vec![offset],
    };
    group.run(|groups, step| groups.commit(id, &commit, step))?[0]
}

#[test]
fn pending_members_count_towards_a_full_group_and_can_still_join() {
    let mut group = Scenario::new();
    for number in 0..=limits::GROUP_MEMBERS {
        group.join_with(&number.to_string(), |join| join.takes_id_first = true);
    }
    assert_eq!(group.join_error(&limits::GROUP_MEMBERS.to_string()), Some(GroupFull));
    group.join("0");
    assert_eq!(group.members(), ["0"]);
    group.advance(SESSION);
    group.join("late");
    assert_eq!(group.members(), ["late"]);
}

#[test]
fn a_thousand_members_rebalance() {
    let names: Vec<_> = (0..1000).map(|number| number.to_string()).collect();
    let mut group = Scenario::new();
    names.iter().chain(&names[..1]).for_each(|name| group.join(name));
    group.sync("0");
    for name in &names {
        group.sync_with(name, Vec::new());
        assert_eq!(group.assignment(name), Ok(name.as_str()));
    }
}

#[test]
fn too_much_metadata_is_refused() {
    let huge = Bytes::from(vec![0; limits::MEMBERSHIP_BYTES]);
    let mut group = Scenario::with_members(&["a"]);
    for name in ["a", "b"] {
        group.join_with(name, |join| join.offers[0].metadata = huge.clone());
        assert_eq!((group.join_error(name), group.state()), (Some(GroupFull), State::Stable));
    }
    group.join("a");
    let id = group.joined("a").member_id.clone();
    group.sync_with("a", vec![(&id, &huge)]);
    assert_eq!(group.assignment("a"), Err(AssignmentTooLarge));
    assert_eq!(group.state(), State::PreparingRebalance);
}

#[test]
fn names_are_refused_unless_they_can_be_stored() {
    let longest = "x".repeat(limits::NAME_BYTES);
    let too_long = longest.clone() + "x";
    let mut group = Scenario::new();
    assert_eq!(commit_to(&mut group, &too_long, partition_commit("t", 0, 1)), Err(InvalidGroupId));
    assert_eq!(commit_to(&mut group, &longest, partition_commit("t", 0, 1)), Ok(()));

    let fields: [fn(&mut Join) -> &mut Name; 4] = [
        |join| &mut join.protocol_type,
        |join| &mut join.offers[0].protocol,
        |join| &mut join.client_id,
        |join| join.instance_id.get_or_insert_default(),
    ];
    for field in fields {
        group.join_with("a", |join| *field(join) = too_long.as_str().into());
        assert_eq!(group.join_error("a"), Some(NameTooLong));
    }
    let suffix = "-".len() + Uuid::nil().to_string().len();
    group.join_with("a", |join| join.client_id = longest[suffix - 1..].into());
    assert_eq!(group.join_error("a"), Some(NameTooLong), "the member id would not fit");
    group.join_with("a", |join| join.client_id = longest[suffix..].into());
    group.sync("a");
    group.restart();
    assert_eq!(group.heartbeat("a"), Ok(()));
}

#[test]
fn a_full_shard_refuses_only_growth() {
    let metadata = "x".repeat(limits::OFFSET_METADATA_CHARS);
    let large = |index| PartitionCommit { metadata: &metadata, ..partition_commit("t", index, 1) };
    let mut group = Scenario::with_members(&["a"]);
    let at_once = (0..(limits::COMMIT_BYTES / metadata.len()) as i32).map(large).collect();
    assert_eq!(group.commit_all("a", at_once, None), Err(CommitTooLarge));

    let most = (limits::SHARD_BYTES / metadata.len()) as i32;
    let refused = (0..most).find(|&index| commit_to(&mut group, "big", large(index)).is_err());
    assert!(refused.is_some_and(|index| index > most / 2));
    assert_eq!(commit_to(&mut group, "big", large(0)), Ok(()));
    group.join("a");
    group.sync("a");
    assert_eq!(group.assignment("a"), Ok("a"));

    group.run(|groups, step| groups.delete("big", step)).unwrap();
    assert_eq!(commit_to(&mut group, "next", large(0)), Ok(()));
}

#[test]
fn a_shard_holds_a_limited_number_of_groups() {
    let mut group = Scenario::new();
    for number in 0..limits::SHARD_GROUPS {
        commit_to(&mut group, &number.to_string(), partition_commit("t", 0, 1)).unwrap();
    }
    assert_eq!(group.commit("tool", "t", 1), Err(CommitTooLarge));
    group.join("a");
    assert_eq!(group.join_error("a"), Some(GroupFull));
}

#[test]
fn the_leaders_answer_stands_if_only_the_sites_is_too_large() {
    for (partitions, expected) in [(10, 10), (1000, 0)] {
        let mut group = Scenario::new();
        group.groups.settings.classic_assignment = crate::config::ClassicAssignment::Always;
        group.site = Image::with_racks(&["a"]);
        group.site.put_topic("read", &vec![1; partitions]);
        let metadata = Bytes::from(vec![0; limits::MEMBERSHIP_BYTES - 2000]);
        group.join_with("a", |join| join.offers.push(Offer { protocol: "other".into(), metadata }));
        let id = group.joined("a").member_id.clone();
        group.sync_with("a", vec![(&id, &Share::default().write())]);
        group.finish_jobs();
        let share = Share::read(&group.client("a").sync.take().unwrap().unwrap()).unwrap();
        assert_eq!(share.partitions.iter().map(|(_, it)| it.len()).sum::<usize>(), expected);
    }
}
