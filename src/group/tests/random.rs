//! Seeded runs of unruly clients, with the invariants checked after every step.

use super::*;

const CLIENTS: [&str; 5] = ["a", "b", "c", "d", "e"];

fn act(group: &mut Scenario, rng: &mut fastrand::Rng) {
    let name = CLIENTS[rng.usize(..CLIENTS.len())];
    match rng.u8(..20) {
        0..8 => group.join_with(name, |join| {
            join.takes_id_first = rng.bool();
            join.can_skip_assignment = rng.bool();
            join.rebalance_timeout = rng.u32(..30) * SECOND;
            let choices: [&[&str]; 4] = [&["x"], &["x", "y"], &["y", "x"], &["y"]];
            join.offers = offers(choices[rng.usize(..4)]);
        }),
        8..13 => group.sync(name),
        13 => drop(group.heartbeat(name)),
        14 => drop(group.leave(name)),
        15 => drop(group.commit(name, "read", rng.i64(0..))),
        16 => {
            let instance_id = [None, Some("one"), Some("two")][rng.usize(..3)].map(Name::from);
            *group.client(name) = Client { instance_id, ..Client::default() };
        }
        17 if rng.u8(..5) == 0 => group.restart(),
        _ => group.advance(rng.u32(..8) * SECOND),
    }
}

#[test]
fn the_log_matches_every_stable_group_and_everything_ends() {
    let mut stable = 0;
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut group = Scenario::new();
        group.groups.settings.initial_rebalance_delay = rng.u32(..3) * SECOND;
        for _ in 0..150 {
            act(&mut group, &mut rng);
            if group.exists() && group.state() == State::Stable {
                stable += 1;
                let replayed = group.replayed();
                assert_eq!(replayed.describe(GROUP), group.groups.describe(GROUP), "seed {seed}");
                assert!(replayed.offsets(GROUP).eq(group.groups.offsets(GROUP)), "seed {seed}");
                assert!(group.waiting.is_empty(), "seed {seed}: a request waits in a stable group");
            }
        }
        group.advance(RETENTION + DAY);
        assert!(group.waiting.is_empty(), "seed {seed}: a request was never answered");
        assert!(!group.exists() && group.replayed().list().next().is_none(), "seed {seed}");
        assert_eq!(group.groups.next_deadline(), None, "seed {seed}");
        assert_eq!(group.groups.room_for(GROUP), group.replayed().room_for(GROUP), "seed {seed}");
    }
    assert!(stable > 1000, "only {stable} steps found the group stable");
}
