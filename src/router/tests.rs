use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use fastrand::Rng;

use super::cache::Cache;
use super::checks::{first_pool, replace_addresses};
use super::key::{Key, Known};
use super::rule::{Destination, Health, History, Obstacle, Stage, Target, decide};
use super::{CacheFile, Router, site};
use crate::config::{Config, KeyType, Pattern, RouterConfig};
use crate::disk::sim::SimDisk;
use crate::metadata::{EmbeddedStore, Metadata, Site};
use crate::types::{ClusterId, InstanceId, Timestamp};

const POLICIES: [&str; 5] = [
    "policy = 'first_element'",
    "policy = 'round_robin'",
    "policy = 'least_connections'",
    "policy = 'consistent_hash'",
    "policy = 'consistent_hash_modulo'\nmodulo = 16",
];

fn config(keys: &str) -> RouterConfig {
    let text = format!("[[listener]]\nrouter = 'r'\n[[router]]\nname = 'r'\n{keys}");
    Config::parse(&text).unwrap().routers.remove(0)
}

fn key_of(keys: &str, value: &str) -> String {
    Key::first_of(&config(&format!("pool = 'site'\n{keys}")), [value]).text
}

/// A router whose targets are named by letters, and are all healthy at first.
struct Gateway {
    config: RouterConfig,
    pool: Vec<Target>,
    cache: Cache,
    now: Timestamp,
}

impl Gateway {
    fn to(targets: &str, keys: &str) -> Self {
        let listed = Vec::from_iter(targets.chars().map(|it| format!("{{ address = '{it}:1' }}")));
        let config = config(&format!("pool = 'static'\ntargets = [{}]\n{keys}", listed.join(",")));
        let pool = first_pool(config.remote_pool().unwrap(), "own".into());
        let cache = Cache::new(config.cache.clone(), Vec::new(), Timestamp(0));
        let mut gateway = Self { config, pool, cache, now: Timestamp(0) };
        targets.chars().for_each(|name| gateway.set_up(name, true));
        gateway
    }

    fn target(&mut self, name: char) -> &mut Target {
        let destination = Destination::Remote(format!("{name}:1").parse().unwrap());
        self.pool.iter_mut().find(|it| it.destination == destination).unwrap()
    }

    fn set_up(&mut self, name: char, up: bool) {
        self.target(name).health =
            if up { Health::Up(name.to_string().into()) } else { Health::Down(String::new()) };
    }

    fn pin(&mut self, name: char, filter: &str) {
        self.target(name).filter = Some(Pattern::new(filter).unwrap());
    }

    /// A full stop stands for this gateway.
    fn peek(&self, value: &str) -> (Stage, Result<char, Obstacle>) {
        let key = Key::first_of(&self.config, [value]);
        let decision = decide(&self.config, &key, &self.pool, &self.cache);
        let letter = |destination| match destination {
            Destination::Remote(address) => address.host.chars().next().unwrap(),
            _ => '.',
        };
        (decision.stage, decision.outcome.map(letter))
    }

    fn connect(&mut self, value: &str) -> Result<char, Obstacle> {
        self.cache.trim(self.now);
        let (key, (_, outcome)) = (Key::first_of(&self.config, [value]), self.peek(value));
        if let Some(name) = decide(&self.config, &key, &self.pool, &self.cache).keep {
            self.cache.open(key.digest(), name);
        }
        outcome
    }

    /// Connects a client for each letter, and gives their targets.
    fn connect_each(&mut self, values: &str) -> String {
        values.chars().map(|it| self.connect(&it.to_string()).unwrap()).collect()
    }

    fn close_each(&mut self, values: &str) {
        for value in values.chars() {
            self.cache.close(Key::first_of(&self.config, [&*value.to_string()]).digest(), self.now);
            self.advance(0.001);
        }
    }

    fn advance(&mut self, seconds: f64) {
        self.now = self.now.plus(Duration::from_secs_f64(seconds));
    }

    fn hashed(&self, count: usize) -> Vec<char> {
        (0..count).map(|n| self.peek(&format!("app-{n}")).1.unwrap()).collect()
    }
}

#[test]
fn the_key_is_the_whole_of_the_filters_first_match_anywhere() {
    assert_eq!(key_of("", "FOO-1"), "FOO-1");
    assert_eq!(key_of("key_filter = '^.{3}'", "FÖÖ-1"), "FÖÖ");
    assert_eq!(key_of(r"key_filter = 'eu-(\d)'", "app.eu-1.eu-2"), "eu-1");
    for (filter, value) in [("", ""), ("key_filter = '^.{3}'", "FO"), ("key_filter = 'x*'", "a")] {
        assert_eq!(key_of(filter, value), "NULL");
    }
}

#[test]
fn each_type_of_key_has_its_own_source() {
    let roles = ["admin", "team-a", "team-b"].map(String::from);
    let known = Known {
        source_ip: Some("::ffff:10.0.0.1".parse().unwrap()),
        client_id: "app",
        sni_host: "gw.example.com",
        user_name: "ann",
        roles: &roles,
    };
    let key = |key_type, keys: &str, known| {
        let config = RouterConfig { key_type, ..config(&format!("pool = 'site'\n{keys}")) };
        Key::of(&config, &known).text
    };
    use KeyType::*;
    let types = [SourceIp, ClientId, SniHost, UserName, RoleName];
    assert_eq!(
        types.map(|it| key(it, "", known)),
        ["10.0.0.1", "app", "gw.example.com", "ann", "admin"]
    );
    assert_eq!(types.map(|it| key(it, "", Known::default())), ["NULL"; 5]);
    assert_eq!(key(RoleName, "key_filter = 'team-.'", known), "team-a");
}

#[test]
fn the_modulo_comes_between_the_key_filter_and_the_local_filter() {
    let keys = "key_filter = '^.{3}'\npolicy = 'consistent_hash_modulo'\nmodulo = 3";
    let values = ["FOO-1", "FOO-2", "BAR", "BAZ", "QUX", "no"];
    assert_eq!(values.map(|it| key_of(keys, it)), ["1", "1", "0", "0", "2", "NULL"]);
    let gateway =
        Gateway::to("a", &format!("{keys}\nlocal_target_filter = 'NULL|{}'", key_of(keys, "FOO")));
    assert_eq!(["FOO-1", "no"].map(|it| gateway.peek(it).0), [Stage::LocalFilter; 2]);
}

#[test]
fn each_step_outranks_those_after_it_and_filters_match_whole() {
    let mut gateway = Gateway::to("abc", "local_target_filter = 'L|M'\npolicy = 'first_element'");
    gateway.set_up('a', false);
    assert_eq!(gateway.connect_each("PK"), "bb");
    gateway.set_up('a', true);
    gateway.pin('c', "L|P");
    assert_eq!(gateway.peek("L"), (Stage::LocalFilter, Ok('.')));
    assert_eq!(gateway.peek("P"), (Stage::TargetFilter, Ok('c')));
    assert_eq!(gateway.peek("K"), (Stage::Cache, Ok('b')));
    for partly in ["Lx", "xM", "Px", "L\n"] {
        assert_eq!(gateway.peek(partly), (Stage::Policy, Ok('a')));
    }
}

#[test]
fn a_pinned_key_goes_only_to_targets_whose_filters_take_it() {
    let mut gateway = Gateway::to("abc", "local_target_enabled = true\nquorum_size = 4");
    gateway.pin('b', "P");
    gateway.pin('c', "P");
    assert_eq!(gateway.connect("P"), Ok('b'));
    gateway.set_up('b', false);
    assert_eq!(gateway.connect("P"), Ok('c'));
    gateway.set_up('c', false);
    assert_eq!(gateway.connect("P"), Err(Obstacle::PinnedDown));
    gateway.set_up('b', true);
    assert_eq!(gateway.connect("P"), Ok('b'));
}

#[test]
fn nothing_is_picked_below_the_quorum_or_before_every_first_check() {
    let mut gateway = Gateway::to("abc", "quorum_size = 2\npolicy = 'first_element'");
    gateway.target('a').health = Health::Unchecked;
    assert_eq!(gateway.connect("k"), Err(Obstacle::Unchecked));
    gateway.set_up('a', false);
    assert_eq!(gateway.connect("k"), Ok('b'));
    gateway.set_up('c', false);
    assert_eq!(gateway.connect("k"), Err(Obstacle::NoQuorum { healthy: 1, quorum: 2 }));
}

#[test]
fn this_site_counts_once_towards_the_quorum_if_it_is_enabled_and_else_once_for_each_address() {
    for (keys, healthy) in [("local_target_enabled = true", 2), ("", 3)] {
        let mut gateway = Gateway::to("abcd", &format!("quorum_size = 4\n{keys}"));
        "ab".chars().for_each(|own| gateway.target(own).health = Health::Up("own".into()));
        gateway.set_up('d', false);
        assert_eq!(gateway.connect("k"), Err(Obstacle::NoQuorum { healthy, quorum: 4 }));
    }
}

#[test]
fn round_robin_takes_turns_by_key_over_the_healthy_sites() {
    let mut gateway = Gateway::to("abcd", "policy = 'round_robin'\nlocal_target_enabled = true");
    gateway.set_up('b', false);
    gateway.target('d').health = Health::Up("a".into());
    assert_eq!(gateway.connect_each("112324561"), "..aca.ac.");
}

#[test]
fn least_connections_counts_live_keys_and_then_idle_ones() {
    let mut gateway = Gateway::to("ab", "policy = 'least_connections'");
    assert_eq!(gateway.connect_each("111234"), "aaabab");
    gateway.close_each("1124");
    assert_eq!(gateway.connect_each("56"), "bb");
    gateway.close_each("1356");
    assert_eq!(gateway.connect_each("7"), "a");
}

#[test]
fn only_an_idle_key_expires_or_makes_room() {
    let mut gateway = Gateway::to("ab", "cache = { size = 3, timeout = '10s' }");
    let cached = |gateway: &mut Gateway| {
        gateway.cache.trim(gateway.now);
        String::from_iter(
            "12345".chars().filter(|it| gateway.peek(&it.to_string()).0 == Stage::Cache),
        )
    };
    gateway.connect_each("123");
    gateway.close_each("32");
    gateway.connect_each("4");
    assert_eq!(cached(&mut gateway), "124");
    gateway.advance(9.0);
    assert_eq!(cached(&mut gateway), "124");
    gateway.advance(1.0);
    assert_eq!(cached(&mut gateway), "14");
    gateway.connect_each("235");
    assert_eq!(cached(&mut gateway), "12345");

    gateway.close_each("1");
    gateway.advance(60.0);
    let roomy = config("pool = 'dns'\nhost = 'h:1'\ncache = { timeout = '10s' }").cache;
    gateway.cache = Cache::new(roomy, gateway.cache.kept(), gateway.now);
    assert_eq!(cached(&mut gateway), "2345", "a key that was live is idle from the restart");
}

#[test]
fn consistent_hash_is_the_same_in_every_release() {
    assert_eq!(
        String::from_iter(Gateway::to("abc", "").hashed(32)),
        "bcbabcbaaacbaacbcbbcccccbbbacaaa"
    );
    assert_eq!(Gateway::to("cab", "").hashed(32), Gateway::to("abc", "").hashed(32));
    // Persisted caches know keys by this.
    assert_eq!(Key::first_of(&config("pool = 'site'"), ["FOO"]).digest(), 0xdff4_55e3_a167_c94d);
}

#[test]
fn consistent_hash_is_even_and_moves_only_the_keys_of_a_target_that_goes() {
    const KEYS: usize = 100_000;
    let assert_even = |targets: &[char], count: usize| {
        let mut shares = BTreeMap::<char, usize>::new();
        targets.iter().for_each(|it| *shares.entry(*it).or_default() += 1);
        let is_even = |share: &usize| (share * count).abs_diff(KEYS) <= KEYS / 20;
        assert!(shares.len() == count && shares.values().all(is_even), "{shares:?}");
    };
    assert_even(&Gateway::to("ab", "").hashed(KEYS), 2);
    let mut gateway = Gateway::to("12345678", "");
    let before = gateway.hashed(KEYS);
    assert_even(&before, 8);
    gateway.set_up('3', false);
    let after = gateway.hashed(KEYS);
    assert_even(&after, 7);
    assert!(before.iter().zip(&after).all(|(old, new)| (old == new) == (*old != '3')));
}

#[test]
fn under_every_policy_a_key_keeps_its_target_while_that_is_healthy() {
    for (seed, policy) in (0..50).zip(POLICIES.into_iter().cycle()) {
        let (mut rng, mut gateway) = (Rng::with_seed(seed), Gateway::to("abcd", policy));
        let (mut up, mut open) = (BTreeSet::from_iter("abcd".chars()), Vec::new());
        let mut given = BTreeMap::new();
        for _ in 0..300 {
            let (target, value) = (rng.char('a'..='d'), rng.char('A'..='Z'));
            if rng.u8(..10) == 0 {
                gateway.set_up(target, !up.remove(&target) && up.insert(target));
            } else if rng.bool() && !open.is_empty() {
                gateway.close_each(&String::from(open.swap_remove(rng.usize(..open.len()))));
            } else if let Ok(found) = gateway.connect(&value.to_string()) {
                let key = Key::first_of(&gateway.config, [&*value.to_string()]).text;
                let earlier = given.insert(key, found).filter(|it| up.contains(it));
                assert!(up.contains(&found) && earlier.is_none_or(|it| it == found), "seed {seed}");
                open.push(value);
            } else {
                assert!(up.is_empty(), "seed {seed}");
            }
            let key = |it: &char| Key::first_of(&gateway.config, [&*it.to_string()]).text;
            let live = BTreeSet::from_iter(open.iter().map(key));
            let keys = Vec::from_iter(given.iter().filter(|it| *it.1 == target).map(|it| it.0));
            let load = (keys.iter().filter(|it| live.contains(**it)).count(), keys.len());
            assert_eq!(gateway.cache.load(&target.to_string()), load, "seed {seed}");
        }
    }
}

#[test]
fn a_change_in_dns_keeps_what_is_known_and_holds_up_no_client() {
    let mut gateway = Gateway::to("h", "local_target_enabled = true\npolicy = 'round_robin'");
    let resolve = |gateway: &mut Gateway, names: &str| {
        let addresses = names.chars().map(|it| format!("{it}:1").parse().unwrap());
        replace_addresses(&mut gateway.pool, &addresses.collect());
    };
    gateway.target('h').health = Health::Unchecked;
    resolve(&mut gateway, "ab");
    gateway.set_up('a', true);
    assert_eq!(gateway.connect("1"), Err(Obstacle::Unchecked));
    gateway.set_up('b', true);
    assert_eq!(gateway.connect_each("123"), ".ab");
    resolve(&mut gateway, "bc");
    assert_eq!(gateway.connect_each("132"), ".bb");
}

#[test]
fn in_a_site_the_lowest_id_wins_a_filter_and_a_draining_instance_gets_only_its_own() {
    let config = config("pool = 'site'\nlocal_target_filter = 'both'");
    let roll = [(1, Some("one|both"), true), (2, Some("both"), false), (3, None, false)];
    let roll = roll.map(|(id, filter, drains)| (InstanceId(id), filter.map(String::from), drains));
    let (pool, cache) = (site::pool(&roll.into(), "r"), Gateway::to("a", "").cache);
    let home = |value: &str| match decide(&config, &Key::first_of(&config, [value]), &pool, &cache)
        .outcome
    {
        Ok(Destination::Instance(id)) => id.0,
        other => panic!("{other:?}"),
    };
    assert_eq!(["one", "both"].map(home), [1, 1]);
    assert_eq!(BTreeSet::from_iter((0..50).map(|n| home(&n.to_string()))), [2, 3].into());
}

#[tokio::test]
async fn only_a_new_key_waits_for_the_cache_to_be_written() {
    let (all, dir) = (Config::default(), Path::new("/data"));
    let disk = SimDisk::with_dir(dir);
    let store = EmbeddedStore::create(&disk, &dir.join("metadata")).unwrap();
    let (metadata, mut feed) = Metadata::load(store, &all).await.unwrap();
    let followed = metadata.clone();
    tokio::spawn(async move { followed.follow(&mut feed, &()).await });
    let site = Site { cluster_id: ClusterId::random(), arriving: false, salt_seed: [0; 32] };
    metadata.found(site).await.unwrap();
    let (Gateway { config, pool, .. }, file) =
        (Gateway::to("a", ""), CacheFile::new(Arc::new(disk), dir, "r"));
    let router = Arc::new(Router::new(&config, Vec::new(), &metadata, Some(file.clone())).unwrap());
    router.change_pool(|it| *it = pool);
    let route =
        async |client_id| router.route(&Known { client_id, ..Known::default() }, &[], &"").await;
    route("known").await.unwrap();

    let (writing, mut context) = (router.storing.lock().await, Context::from_waker(Waker::noop()));
    let mut new = pin!(route("new"));
    assert!(new.as_mut().poll(&mut context).is_pending());
    assert!(pin!(route("new")).poll(&mut context).is_pending());
    assert!(pin!(route("known")).poll(&mut context).is_ready());
    drop(writing);
    new.await.unwrap();
    assert_eq!(file.read().unwrap().len(), 2);
    assert!(router.state.lock().unsaved.is_empty());
}
