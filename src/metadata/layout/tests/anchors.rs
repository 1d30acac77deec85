use super::*;

impl Site {
    fn create_at(&mut self, anchor: i32, partitions: i32, replicas: Option<i16>) {
        let layout = Layout::Counts { partitions: Some(partitions), replicas };
        let new = NewTopic { layout, anchor: Some(InstanceId(anchor)), ..NewTopic::named("t") };
        self.put(plan::create(&self.0, &TopicsConfig::default(), &new).unwrap());
    }

    fn restart(&mut self, id: i32) {
        let (id, presence) =
            (InstanceId(id), Presence { process: Uuid::nil(), stage: Stage::Serving });
        let instance = Instance { orders: Orders::default(), ..self.0.instances()[&id].clone() };
        let (instances, present) = (vec![(id, Some(instance))], vec![(id, Some(presence))]);
        self.0.apply(Update { instances, present, ..Update::default() });
    }
}

#[test]
fn an_anchor_keeps_its_topic_through_growth_and_rebalances_and_the_rest_is_even() {
    let mut site = Site::of("a");
    site.create_at(1, 8, None);
    site.join("bbcc");
    site.settle();
    site.put(plan::grow(&site.0, &site.topics()[0], 12, None).unwrap());
    assert_eq!((site.owned(), site.held()), (vec![12, 0, 0, 0, 0], vec![12, 6, 6, 6, 6]));
    assert_eq!(site.rebalance(None), 0);
    for (replicas, others) in [(2, 3), (1, 0), (3, 6)] {
        site.rebalance(Some(replicas));
        assert_eq!((site.owned()[0], &site.held()[1..]), (12, &[others; 4][..]));
    }
}

#[test]
fn a_stopped_anchor_is_preferred_if_another_replica_can_stand_in() {
    let mut site = Site::of("abc");
    site.stop(2);
    site.create_at(2, 4, Some(2));
    assert_eq!((site.owned(), site.held()), (vec![0, 4, 0], vec![2, 4, 2]));

    let mut site = Site::of("abc");
    site.stop(2);
    site.create_at(2, 4, Some(1));
    assert_eq!(site.owned(), [2, 0, 2]);
    site.restart(2);
    site.rebalance(None);
    assert_eq!(site.owned(), [0, 4, 0]);
}

#[test]
fn a_drain_outranks_an_anchor_and_a_later_rebalance_brings_the_topic_back() {
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let racks: String = (0..rng.usize(4..8)).map(|_| rng.char('a'..='c')).collect();
        let (mut site, replicas) = (Site::of(&racks), rng.i16(1..=3));
        site.create_at(2, 9, Some(replicas));
        site.drain(2);
        site.settle();
        assert_eq!(site.held()[1], 0, "seed {seed}");
        site.restart(2);
        site.rebalance(None);
        assert_eq!(site.owned()[1], 9, "seed {seed}");
        site.assert_spread_over_racks(replicas as usize, &format!("seed {seed}"));
    }
}
