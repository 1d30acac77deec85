use super::tests::{check_refusal, check_same, with_variables};
use super::*;

const HEAD: &str = "[[listener]]\nrouter = 'r'\n[[router]]\nname = 'r'\n";
const STATIC: &str = "pool = 'static'\ntargets = [{ address = 'a:1' }]\n";

#[track_caller]
fn check(keys: &str, expected: &str) {
    check_refusal(&format!("{HEAD}{keys}"), expected);
}

#[test]
fn artemis_spellings_are_read_as_ours() {
    check_same(
        &format!("{HEAD}{STATIC}key-type = 'SOURCE_IP'\nPolicy = 'ROUND_ROBIN'\nquorumSize = '1'"),
        &format!("{HEAD}{STATIC}key_type = 'source_ip'\npolicy = 'round_robin'"),
    );
}

#[test]
fn a_filter_can_come_from_the_environment() {
    let variable = [("SLUICEGATE_ROUTER__LOCAL_TARGET_FILTER", "2")];
    let config = with_variables(&format!("{HEAD}pool = 'site'"), &variable).unwrap();
    assert!(config.routers[0].local_target_filter.as_ref().unwrap().matches("2"));
}

#[test]
fn routers_and_listeners_must_name_each_other() {
    check_refusal("[[listener]]\nrouter = 'r'", "2: listener[0].router: no [[router]] is named");
    check_refusal(
        "[[router]]\nname = 'r'\npool = 'site'",
        "2: router[0].name: no listener uses it",
    );
    check(
        "pool = 'site'\n[[router]]\nname = 'r'\npool = 'site'",
        "7: router[1].name: \"r\" is already",
    );
}

#[test]
fn a_bad_value_is_refused_at_its_line() {
    check(
        "key_type = 'sni_host'\npool = 'site'",
        "2: listener[0].router: the key of \"r\" needs `tls`",
    );
    check(
        "key_type = 'user_name'\npool = 'site'",
        "2: listener[0].router: the key of \"r\" needs `sasl`",
    );
    check(
        "key_type = 'role_name'\npool = 'site'",
        "2: listener[0].router: the key of \"r\" needs `sasl`",
    );
    check(
        "key_filter = '(a'",
        "5: router[0].key_filter: \"(a\" is not a regular expression: unclosed",
    );
    check("local_target_filter = 'a)|(b'", "5: router[0].local_target_filter: \"a)|(b\" is not a");
    check(
        "local_target_filter = ''",
        "5: router[0].local_target_filter: a regular expression takes",
    );
    check(
        "pool = 'cluster'",
        "5: router[0].pool: unknown value `cluster`, expected one of `static`",
    );
    check("targets = ['a:1']", "5: router[0].targets[0]: expected a table such as { address");
    check("targets = [{ address = 'a:0' }]", "5: router[0].targets[0].address: nothing listens");
    check("modulo = 0", "5: router[0].modulo: \"0\" is not a whole number from 1");
    check("follow = 'x'", "5: router[0].follow: unknown key");
}

#[test]
fn a_router_that_cannot_work_or_a_key_that_would_do_nothing_is_refused() {
    let local = "local_target_filter = 'a'\n";
    for (keys, problem) in [
        (String::new(), "it would refuse every client"),
        (format!("{local}policy = 'round_robin'"), "this `policy` has nothing to pick from"),
        (format!("{local}policy = 'consistent_hash_modulo'"), "`modulo` and policy"),
        (format!("{STATIC}modulo = 2"), "`modulo` and policy"),
        (format!("{local}targets = []"), "`targets` has a use only with pool = \"static\""),
        (format!("{local}cache = {{}}"), "`cache` has a use only with a `pool`"),
        (format!("{STATIC}host = 'h:1'"), "`host` has a use only with pool = \"dns\""),
        (format!("{STATIC}quorum_size = 2"), "`quorum_size` is 2, and the pool has only 1"),
        (STATIC.replace("}]", "}, { address = 'a:1' }]"), "`targets` has a:1 twice"),
        ("pool = 'static'".into(), "a static pool needs targets"),
        ("pool = 'dns'".into(), "a dns pool needs host"),
        ("pool = 'site'\nquorum_size = 1".into(), "`quorum_size` has a use only with"),
        ("pool = 'site'\nidle_timeout = '1s'".into(), "`idle_timeout` has a use only with"),
        ("pool = 'site'\ncache = {}".into(), "a site pool has a `cache` only under"),
        (
            "pool = 'site'\npolicy = 'round_robin'\ncache.persisted = true".into(),
            "a site pool's cache",
        ),
        (
            "pool = 'site'\npolicy = 'round_robin'\ncache.timeout = '1ms'".into(),
            "a site pool's `cache",
        ),
    ] {
        check(&keys, &format!("3: router[0]: {problem}"));
    }
    Config::parse(&format!("{HEAD}{local}policy = 'consistent_hash_modulo'\nmodulo = 2")).unwrap();
    Config::parse(&format!("{HEAD}{STATIC}quorum_size = 2\nlocal_target_enabled = true")).unwrap();
}

#[test]
fn instances_that_would_pick_other_sites_each_for_itself_are_refused() {
    let site = "[site]\netcd = ['http://127.0.0.1:1']";
    for policy in ["round_robin", "least_connections"] {
        check(
            &format!("{STATIC}policy = '{policy}'\n{site}"),
            "7: router[0].policy: each instance",
        );
        Config::parse(&format!("{HEAD}pool = 'site'\npolicy = '{policy}'\n{site}")).unwrap();
    }
    Config::parse(&format!("{HEAD}{STATIC}{site}")).unwrap();
}

#[test]
fn a_trusted_relay_is_an_address_or_a_user() {
    check(
        "trusted_relays = ['gw']",
        "5: router[0].trusted_relays[0]: \"gw\" is neither an IP address nor User:NAME",
    );
    check("pool = 'site'\ntrusted_relays = ['::1']", "3: router[0]: `trusted_relays` has no use");
}

#[test]
fn a_followed_link_must_exist_and_leaves_nothing_to_pick() {
    let file = |keys: &str| {
        let fanout = "[[fanout]]\nname = 'f'\nurl = 'a:1'\nlink = [{ name = 'l', filter = 'a' }]";
        Config::parse(&format!(
            "[[listener]]\nrouter = 'r'\n[[router]]\nname = 'r'\n{keys}\n{fanout}"
        ))
    };
    let config = file("follow_link = 'l'\nlocal_target_filter = 'a'\nmax_rate = '1MB'").unwrap();
    assert_eq!(config.routers[0].followed_link(), Some("l"));
    for (keys, refusal) in [
        ("follow_link = 'f'", r#"line 5: router[0].follow_link: no [[fanout.link]] is named "f""#),
        ("follow_link = 'l'\npool = 'site'", "alone decides where clients go; remove `pool`"),
        ("follow_link = 'l'\nquorum_size = 1", "remove `quorum_size`"),
        ("follow_link = 'l'\nhost = 'a:1'", "`host` has a use only with"),
        ("pool = 'link'", "unknown value `link`"),
        ("pool = 'site'\nmax_rate = '1MB'", "`max_rate` has a use only with"),
        ("follow_link = 'l'\ninput_buffer_size = 1023", "is not a size from 1KiB to 1GiB"),
    ] {
        let error = file(keys).unwrap_err().to_string();
        assert!(error.contains(refusal), "{error}");
    }
}

#[test]
fn a_timeout_above_an_hour_becomes_one_with_a_warning() {
    let config = Config::parse(
        "[[listener]]\nrouter = 'r'\n[[router]]\nname = 'r'\nfollow_link = 'l'\nwrite_timeout = '61m'\n\
         [[fanout]]\nname = 'f'\nurl = 'a:1'\nconnection_timeout = '2d'\nwrite_timeout = '1h'\n\
         link = [{ name = 'l', filter = 'a' }]",
    );
    let Config { routers, fanouts, warnings, .. } = config.unwrap();
    let relays = &routers[0].remote_pool().unwrap().connection;
    let timeouts = [relays.write_timeout, fanouts[0].connection.connection_timeout];
    assert_eq!(timeouts.map(|it| it.as_secs()), [3600; 2]);
    let places = ["line 6: router[0].write_timeout", "line 10: fanout[0].connection_timeout"];
    assert_eq!(warnings, places.map(|it| format!("config, {it}: it is above 1h, so 1h is used")));
}
