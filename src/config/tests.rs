use std::time::Duration;

use super::*;

const SECONDARY: &str = r#"[instance]
id = 7

[topics]
auto_create = false
config = { "retention.ms" = "5" }

[[fanout]]
name = "hq"
url = "a:1, [::1]:2"
client_id = "edge"
retry_delay = "250ms"

[[fanout.link]]
name = "prices"
selector = "?prices//"
"#;

pub fn with_variables(text: &str, variables: &[(&str, &str)]) -> Result<Config, String> {
    let variables = variables.iter().map(|&(name, value)| (name.into(), value.into()));
    let overrides = Override::from_environment(variables).unwrap();
    Config::assemble("my.toml", text, &overrides).map_err(|error| error.to_string())
}

#[track_caller]
pub fn check_refusal(text: &str, expected: &str) {
    let message = with_variables(text, &[]).unwrap_err();
    assert!(message.starts_with(&format!("my.toml, line {expected}")), "{message}");
    assert_eq!(message.lines().count(), 1);
}

#[track_caller]
pub fn check_same(text: &str, clean: &str) {
    let [read, clean] = [text, clean].map(|text| format!("{:?}", Config::parse(text).unwrap()));
    assert_eq!(read, clean);
}

#[test]
fn an_empty_file_gives_the_defaults() {
    assert_eq!(format!("{:?}", Config::parse("").unwrap()), format!("{:?}", Config::default()));
}

#[test]
fn a_file_is_read_into_types() {
    let config = Config::parse(SECONDARY).unwrap();
    assert_eq!(config.instance.rack(), "7");
    assert!(!config.topics.auto_create);
    assert_eq!(config.topics.config["retention.ms"], "5");
    let fanout = &config.fanouts[0];
    assert_eq!(fanout.url, ["a:1", "[::1]:2"].map(|address| address.parse().unwrap()));
    assert_eq!(fanout.connection.retry_delay, Duration::from_millis(250));
    assert!(fanout.links[0].selector.selects("prices.eu"));
}

#[test]
fn a_file_as_people_save_it_reads_as_a_clean_one() {
    check_same(&format!("\u{feff}{}", SECONDARY.replace('\n', "\r\n")), SECONDARY);
    for spelling in ["CLIENT_ID", "client-id", "clientId"] {
        check_same(&SECONDARY.replace("client_id", spelling), SECONDARY);
    }
    check_same(
        &SECONDARY
            .replace("[[fanout.link]]", "[[Fanout.Link]]")
            .replace("[[fanout]]", "[[Fanout]]"),
        SECONDARY,
    );
    check_same(&SECONDARY.replace(r#""retention.ms" = "5""#, "retention.ms = 5"), SECONDARY);
    check_same(&SECONDARY.replace("id = 7", r#"id = "7""#), SECONDARY);
    check_same("storage.sync = 'Always'", "");
    check_same("flow.memory = 268_435_456", "");
}

#[test]
fn an_unknown_key_shows_its_line_and_the_nearest_key() {
    let nearest = "unknown key; the nearest valid one is";
    check_refusal("[storage]\n\nsynk = 'always'", &format!("3: storage.synk: {nearest} `sync`"));
    check_refusal("\n[[listeners]]", &format!("2: listeners: {nearest} `listener`"));
    check_refusal(
        &SECONDARY.replace("selector", "selecter"),
        &format!("16: fanout[0].link[0].selecter: {nearest} `selector`"),
    );
    check_refusal(
        "[topics.config]\n'retension.ms' = '1'",
        &format!("2: topics.config.retension.ms: {nearest} `retention.ms`"),
    );
}

#[test]
fn a_bad_value_shows_its_line_and_what_is_expected() {
    check_refusal("[topics]\npartitions = 0", r#"2: topics.partitions: "0" is not a whole number"#);
    check_refusal("[storage]\nsync = 'never'", "2: storage.sync: unknown value `never`, expected");
    check_refusal("storage.sync_interval = 5", r#"1: storage.sync_interval: "5" is not a time"#);
    check_refusal("storage.sync_interval = '0s'", "1: storage.sync_interval: it must be at least");
    check_refusal("admin.bind = 9640", r#"1: admin.bind: "9640" is not an address"#);
    check_refusal("admin.bind = ['a:1']", "1: admin.bind: expected a single value");
    check_refusal("[listener]", "1: listener: this is a list of sections");
    check_refusal("log.format = \"a\\nb\"", r"1: log.format: unknown value `a\nb`");
    check_refusal("topics.config.segment.ms = 0", r#"1: topics.config.segment.ms: "0" is refused"#);
    check_refusal("\n[admin", "2: not valid TOML: unclosed table");
    check_refusal("admin.bind =\u{a0}'a:1'", r"1: not valid TOML at '\u{a0}'");
    check_refusal("[instance]\nID = 1\nid = 2", "3: `id` is set twice");
}

#[test]
fn keys_that_contradict_each_other_are_refused() {
    check_refusal("[[listener]]\n[[listener]]", r#"2: listener[1].name: "clients" is already"#);
    check_refusal("[[listener]]\nbind = '127.0.0.1:9640'", "2: listener[0].bind: another");
    check_refusal("[[listener]]\nadvertise = '0.0.0.0:1'", "2: listener[0].advertise: no client");
    check_refusal("[[listener]]\nmax_request_size = '129MiB'", "2: listener[0].max_request_size");
    check_refusal(
        "groups.min_session_timeout = '1h'",
        "1: groups.min_session_timeout: it is above",
    );
    check_refusal(
        "groups.consumer_heartbeat_interval = '45s'",
        "1: groups.consumer_heartbeat_interval: it must be",
    );
}

#[test]
fn a_fanout_needs_links_with_distinct_names_and_one_selection_each() {
    check_refusal("[[fanout]]\nname = 'hq'", "1: fanout[0]: missing key `url`");
    check_refusal("[[fanout]]\nname = 'hq'\nurl = 'a:1'", "1: fanout[0]: it would copy nothing");
    check_refusal(&format!("{SECONDARY}filter = 'a'"), "14: fanout[0].link[0]: a link needs");
    check_refusal(&SECONDARY.replace('?', ">"), "16: fanout[0].link[0].selector: \">prices//\"");
    let again = format!("{SECONDARY}[[fanout.link]]\nname = 'prices'\nfilter = 'a'");
    check_refusal(&again, r#"18: fanout[0].link[1].name: "prices" is already in use"#);
    let nameless = format!("{SECONDARY}[[fanout.link]]\nfilter = 'a'");
    check_refusal(&nameless, "17: fanout[0].link[1]: missing key `name`");
    let twin = format!("{SECONDARY}[[fanout.link]]\nname = 'b'\nselector = '?prices//'");
    check_refusal(&twin, r#"17: fanout[0].link[1]: it selects the same topics as "prices""#);
    let whole = format!("{SECONDARY}[[fanout.link]]\nname = 'hq'\nfilter = 'a'");
    check_refusal(&whole, r#"18: fanout[0].link[1].name: "hq" names its whole fan-out"#);

    let second = |fanout: &str, link: &str| {
        let link = format!("[[fanout.link]]\nname = '{link}'\nselector = '?prices//'");
        format!("{SECONDARY}[[fanout]]\nname = '{fanout}'\nurl = 'a:1'\n{link}")
    };
    check_refusal(&second("b", "prices"), r#"21: fanout[1].link[0].name: "prices" is already"#);
    check_refusal(&second("b", "hq"), r#"21: fanout[1].link[0].name: "hq" names another fan-out"#);
    check_refusal(&second("prices", "b"), r#"15: fanout[0].link[0].name: "prices" names another"#);
    assert_eq!(Config::parse(&second("b", "b")).unwrap().fanouts.len(), 2);
}

#[test]
fn a_links_keys_are_checked() {
    let link = |keys: &str| format!("{SECONDARY}{keys}");
    let read = |keys: &str| Config::parse(&link(keys)).unwrap().fanouts.remove(0).links.remove(0);
    assert!(read("").groups.unwrap().matches("any"));
    assert!(!read("groups = 'bill'").groups.unwrap().matches("billing"));
    assert_eq!(read("groups = ''").groups, None);
    assert_eq!(read("prefix = 'edge-1.'").prefix, "edge-1.");
    assert_eq!(read("config.retention.ms = -1").config["retention.ms"], "-1");
    for (keys, refusal) in [
        ("prefix = 'edge/'", r#"prefix: "edge/" cannot start a topic's name"#),
        ("prefix = '__'", "prefix: names that start with `__`"),
        (&format!("prefix = '{}'", "x".repeat(201)), "prefix: it takes at most 200 bytes"),
        ("groups = '*'", r#"groups: "*" is not a regular expression"#),
        ("config.retention.ms = 'long'", r#"config.retention.ms: "long" is refused"#),
    ] {
        check_refusal(&link(keys), &format!("17: fanout[0].link[0].{refusal}"));
    }
}

#[test]
fn mirrors_are_deleted_only_after_a_wait_that_was_written_out() {
    let fanout = |keys| {
        format!(
            "[[fanout]]\nname = 'f'\nurl = 'a:1'\n{keys}\nlink = [{{ name = 'l', filter = 'a' }}]"
        )
    };
    check_refusal(&fanout("delete_when_lost = true"), "1: fanout[0]: `delete_when_lost` would");
    let config = Config::parse(&fanout("delete_when_lost = true\nreconnect_timeout = '0s'"));
    assert!(config.unwrap().fanouts[0].delete_when_lost);
}

#[test]
fn the_environment_outranks_the_file() {
    let variables = [
        ("SLUICEGATE_INSTANCE__ID", "9"),
        ("SLUICEGATE_INSTANCE__DATA_DIR", "/srv/a__b"),
        ("SLUICEGATE_LISTENER__MAX_CONNECTIONS", "3"),
        ("SLUICEGATE_TOPICS__CONFIG__RETENTION_MS", "6"),
        ("SLUICEGATE_BOOTSTRAP", "is not a key"),
        ("OTHER__THING", "is not ours"),
    ];
    let config = with_variables(SECONDARY, &variables).unwrap();
    assert_eq!(config.instance.id.0, 9);
    assert_eq!(config.instance.data_dir.to_str(), Some("/srv/a__b"));
    assert_eq!(config.listeners[0].max_connections, 3);
    assert_eq!(config.topics.config["retention.ms"], "6");
}

#[test]
fn an_error_in_a_variable_names_the_variable() {
    let two_listeners = "[[listener]]\n[[listener]]\nname = 'b'\nbind = 'b:1'";
    for (name, value, problem) in [
        ("SLUICEGATE_INSTANCE__ID", "x", r#"instance.id: "x" is not a whole number"#),
        ("SLUICEGATE_INSTANCE__DATADIR", "x", "instance.datadir: unknown key; the nearest"),
        ("SLUICEGATE_LISTENER__BIND", "a:1", "there is not exactly one `listener`"),
    ] {
        let message = with_variables(two_listeners, &[(name, value)]).unwrap_err();
        assert!(message.starts_with(&format!("{name}: {problem}")), "{message}");
    }
}
