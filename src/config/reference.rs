//! Generates the tables of `docs/configuration.md`, and checks them against the code: that every
//! key is listed, and that each stated default is the real one.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::{env, fs};

use super::document::Document;
use super::topic::Support;
use super::{Config, Override, TOPIC_KEYS};
use Absent::{Means, Required, Value};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/configuration.md");
const MARKER: &str = "<!-- The rest is generated: UPDATE_DOCS=1 cargo test reference -->\n";

/// What holds when a key is not written.
enum Absent {
    Value(&'static str),
    Means(&'static str),
    Required,
}

type Key = (&'static str, Absent, &'static str);

/// Every section with a `retry_delay` has these too.
#[rustfmt::skip]
const CONNECTING: &[Key] = &[
    ("principal", Means("anonymous"), "The user to [log in](security.md#connecting-to-other-sites) as."),
    ("password", Means("none"), "Its password, or for `OAUTHBEARER` its token."),
    ("password_file", Means("none"), "A file that holds it instead, and is read again when it changes."),
    ("sasl", Value("SCRAM-SHA-512"), "The mechanism, if there is a principal."),
    ("connection_timeout", Value("2s"), "The longest wait for a TCP connection and its TLS handshake; at most `1h`."),
    ("write_timeout", Value("2s"), "The longest wait to write a connection's first request; at most `1h`."),
    ("input_buffer_size", Means("the system tunes it"), "The socket's receive buffer, from `1KiB` to `1GiB`."),
    ("output_buffer_size", Means("the system tunes it"), "Its send buffer, likewise."),
    ("max_rate", Means("no limit"), "The most bytes a second, sent and received together, over [all its connections](#connections-to-other-sites) from one instance."),
];

#[rustfmt::skip]
const DIALLING: &[Key] = &[
    ("ca", Means("the system's"), "The PEM file of the authorities that the other side's certificates come from. Even an empty table turns TLS on."),
    ("cert", Means("none"), "The PEM file of a client certificate, if the other side asks for one."),
    ("key", Means("none"), "The PEM file of its private key."),
    ("server_name", Means("the host that is dialled"), "The name that its certificates must have."),
];

#[rustfmt::skip]
const SECTIONS: &[(&str, &[Key])] = &[
    ("[site]", &[
        ("name", Value("default"), "Keeps apart the sites that share one etcd."),
        ("etcd", Means("one instance, on the embedded store"), "etcd's members, as `http://HOST:PORT` or `https://HOST:PORT`: a list, or one text with commas."),
        ("etcd_user", Means("none"), "The user to log in to etcd as."),
        ("etcd_password", Means("none"), "That user's password."),
        ("etcd_password_file", Means("none"), "A file that holds it instead."),
        ("secret", Means("none"), "What instances prove to each other on the peer port. Required with `etcd`, unless `peer.bind` is loopback."),
        ("secret_file", Means("none"), "A file that holds it instead."),
        ("failure_timeout", Value("3s"), "An instance that is silent for this long is taken for dead. At least `2s`, etcd's shortest lease."),
        ("replica_lag_timeout", Value("10s"), "A follower that has not caught up for this long leaves the in-sync set."),
        ("return_delay", Value("10s"), "How long an instance must have been back before it gets its partitions again."),
        ("move_rate", Value("100MiB"), "The most that an instance sends, and takes, each second for replicas that a move is adding, unless Kafka's reassignment tool sets a throttle."),
    ]),
    ("[site.etcd_tls]", &[
        ("ca", Means("the system's"), "The PEM file of the authorities that etcd's certificates come from. This table is needed for `https`, and refused without it."),
        ("cert", Means("none"), "The PEM file of a client certificate, if etcd asks for one."),
        ("key", Means("none"), "The PEM file of its private key."),
        ("server_name", Means("the URL's host"), "The name that etcd's certificates must have."),
    ]),
    ("[instance]", &[
        ("id", Value("1"), "The broker id that clients see."),
        ("rack", Means("the id"), "The rack that clients see."),
        ("data_dir", Value("./data"), "Where everything is stored, relative to the working directory. It is created and locked."),
        ("network_threads", Means("one less than the cores, or 1"), "The threads that serve connections."),
    ]),
    ("[[listener]]", &[
        ("name", Value("clients"), "Unique among the listeners."),
        ("bind", Value("127.0.0.1:9092"), "Where Kafka clients connect."),
        ("advertise", Means("the address that the connection arrived on"), "The address given to clients. Set it behind NAT or a published container port. Required with `site.etcd` when `bind` is a wildcard."),
        ("router", Means("none"), "The name of the [router](routers.md) that decides where its connections belong."),
        ("sasl", Means("no login"), "The [mechanisms](security.md#sasl) that clients log in by: any of `PLAIN`, `SCRAM-SHA-256`, `SCRAM-SHA-512` and `OAUTHBEARER`."),
        ("max_request_size", Value("100MiB"), "A larger request closes its connection. At most half of `flow.memory`."),
        ("max_connections", Value("50000"), "The most open connections."),
        ("max_connections_per_address", Value("10000"), "The most from one IPv4 address or IPv6 /64. Behind a proxy, all clients have the same."),
    ]),
    ("[listener.tls]", &[
        ("cert", Required, "The PEM file of the certificate, for the advertised host, and then any intermediates."),
        ("key", Required, "The PEM file of its private key, without a passphrase."),
        ("client_ca", Means("no certificate is asked for"), "The PEM file of the authorities that every client's certificate must come from."),
    ]),
    ("[peer]", &[
        ("bind", Value("127.0.0.1:9093"), "Where the site's other instances connect. It is opened only with `site.etcd`."),
        ("advertise", Means("`bind`"), "The address given to them. Required when `bind` is a wildcard."),
    ]),
    ("[peer.tls]", &[
        ("cert", Required, "The PEM file of this instance's certificate, for its advertised host, and then any intermediates. Give this table to every instance or to none."),
        ("key", Required, "The PEM file of its private key, without a passphrase."),
        ("ca", Required, "The PEM file of the authorities that the other instances' certificates come from."),
    ]),
    ("[admin]", &[
        ("bind", Value("127.0.0.1:9640"), "Where `/health`, `/ready`, `/metrics` and the JSON API are served."),
        ("token", Means("none"), "What [every request but `/health` and `/ready`](security.md#the-admin-port) must bring. Required unless `bind` is loopback."),
        ("token_file", Means("none"), "A file that holds it instead."),
        ("read_token", Means("none"), "A second token, which allows only GET and HEAD, and shows no records."),
        ("read_token_file", Means("none"), "A file that holds it instead."),
    ]),
    ("[admin.tls]", &[
        ("cert", Required, "The PEM file of the certificate, and then any intermediates."),
        ("key", Required, "The PEM file of its private key, without a passphrase."),
    ]),
    ("[storage]", &[
        ("sync", Value("always"), "`always`: a record is acknowledged under `acks=all`, and shown to consumers, once it is on disk. `interval`: once it is written, so a power cut can lose the last `sync_interval`."),
        ("sync_interval", Value("1s"), "How often `interval` syncs."),
        ("cleanup_interval", Value("30s"), "How often retention and compaction run."),
    ]),
    ("[topics]", &[
        ("auto_create", Value("true"), "Whether a client that asks for a missing topic may create it."),
        ("partitions", Value("1"), "For a topic whose creator does not say; 1 to 10000."),
        ("replicas", Value("3"), "Likewise, and never more than the site has instances."),
        ("config", Means("empty"), "The site's defaults for [topic configs](#topic-configs), such as `{ \"retention.ms\" = \"86400000\" }`."),
    ]),
    ("[groups]", &[
        ("classic_assignment", Value("auto"), "When the site [assigns a classic group's partitions](locality.md#classic-groups) in place of its leader: `auto`, `always` or `never`."),
        ("locality_delay", Value("30s"), "How long owners must have settled before groups follow them."),
        ("initial_rebalance_delay", Value("0s"), "How long an empty group waits for more members before its first assignment."),
        ("offset_retention", Value("7d"), "How long committed offsets are kept once nobody uses them."),
        ("min_session_timeout", Value("6s"), "The shortest session timeout that a member of the classic protocol may ask for."),
        ("max_session_timeout", Value("30m"), "The longest."),
        ("consumer_heartbeat_interval", Value("5s"), "How often members of the [consumer protocol](groups.md#the-consumer-protocol) send heartbeats."),
        ("consumer_session_timeout", Value("45s"), "How long such a member may be silent before its partitions go to others."),
    ]),
    ("[security]", &[
        ("authorize", Value("false"), "Whether [ACLs](acls.md) decide what each user may do. What none allows is then denied."),
        ("super_users", Means("none"), "The users whom no ACL binds."),
        ("login_timeout", Value("10s"), "How long a connection has for its TLS handshake and its [login](security.md) together, and for each later login."),
        ("failure_delay", Value("100ms"), "How long a failed login waits for its answer, and an address's next admin token after a wrong one."),
        ("session_lifetime", Value("0s"), "How soon a SASL client must log in again. `0s` is never, unless its token expires."),
    ]),
    ("[[security.user]]", &[
        ("name", Required, "A SASL user, a token's subject or a certificate's."),
        ("password", Means("none"), "For PLAIN and SCRAM. It outranks any stored credential of that name."),
        ("password_file", Means("none"), "A file that holds it instead."),
        ("roles", Means("none"), "What a router's `role_name` goes by, in this order."),
    ]),
    ("[security.oauthbearer]", &[
        ("jwks", Required, "The issuer's public keys, as a file or an `https` or `http` URL."),
        ("issuer", Required, "What a token's `iss` must be."),
        ("audience", Required, "What its `aud` must be, or hold."),
        ("ca", Means("the system's"), "The PEM file of the authorities to trust for an `https` URL."),
        ("user_claim", Value("sub"), "The claim that names the user."),
        ("clock_skew", Value("30s"), "How far the issuer's clock may be from this one."),
        ("refresh_period", Value("5m"), "How often the keys are read again. A token with an unknown key has them read sooner."),
    ]),
    ("[transactions]", &[
        ("max_timeout", Value("15m"), "The longest `transaction.timeout.ms` that a producer may ask for."),
        ("id_retention", Value("7d"), "How long a [transactional id](transactions.md) is kept after its last transaction."),
    ]),
    ("[flow]", &[
        ("warmup", Value("0s"), "For this long after the instance begins to serve, [producers are told to retry](flow.md#an-instances-limits)."),
        ("max_subscriptions", Value("100000"), "The most group members that this instance coordinates."),
        ("memory", Value("256MiB"), "The most request and response bytes in flight."),
        ("min_free_disk", Value("256MiB"), "With less free than this, [no records are taken](flow.md#a-full-disk)."),
    ]),
    ("[[flow.queue]]", &[
        ("filter", Means("use `selector`"), "The topics of this [queue rule](flow.md#queues), as [a list with wildcards](links.md#filters)."),
        ("selector", Means("use `filter`"), "The same, as [a selector](links.md#selectors)."),
        ("group", Means("use one of the next two"), "A regular expression. It picks the groups that it matches whole. Not with `drop_update`."),
        ("client_id", Means("none"), "Likewise, consumers by their client id. Only with `drop_update`."),
        ("forward", Means("none"), "The name of a forward."),
        ("max_client_queue", Value("10000"), "How many records each of them may be behind on one partition."),
        ("overflow_policy", Value("reject_message"), "Or `drop_update`, `unsubscribe`."),
        ("backpressure", Value("wait"), "What a producer meets under `reject_message`: `wait` or `reject`."),
    ]),
    ("[[router]]", &[
        ("name", Required, "Unique among the routers, and named by a listener."),
        ("key_type", Value("client_id"), "Or `source_ip`, `sni_host`, `user_name`, `role_name`."),
        ("key_filter", Means("the whole value"), "A regular expression. Its first match in the value is the key; with none, the key is `NULL`."),
        ("local_target_filter", Means("none"), "A regular expression. A key that it matches whole belongs here."),
        ("pool", Means("a key that is not local is refused"), "`static`, `dns` or `site`."),
        ("follow_link", Means("none"), "In place of a pool: the name of a link, whose primary [gets the clients until promotion](routers.md#following-a-link)."),
        ("host", Means("none"), "For `dns`: a `HOST:PORT`, each of whose addresses is a target."),
        ("policy", Value("consistent_hash"), "Or `first_element`, `round_robin`, `least_connections`, `consistent_hash_modulo`."),
        ("modulo", Means("none"), "For `consistent_hash_modulo`: the key becomes a number below this."),
        ("trusted_relays", Means("none"), "A gateway's IP address or `User:NAME`, for each whose [word is taken](routers.md#gateways-that-name-each-other) for its clients' keys."),
        ("check_period", Value("5s"), "How often each target is checked, and `host` looked up. From here on, the keys are for `static` and `dns`, and most of them for `follow_link` too."),
        ("quorum_size", Value("1"), "The policy picks only while this many targets are healthy."),
        ("quorum_timeout", Value("3s"), "How long a connection waits for that, or for the target that its key is pinned to."),
        ("local_target_enabled", Value("false"), "Whether this site is a target too, and the first."),
        ("client_id", Value("sluicegate"), "The client id of checks. A relay has its client's."),
        ("retry_delay", Value("1s"), "How soon a target that is down is checked again, if that is sooner than `check_period`."),
        ("idle_timeout", Value("30s"), "A target that owes an answer and is silent for this long has failed."),
    ]),
    ("[router.tls]", DIALLING),
    ("[[router.targets]]", &[
        ("address", Required, "For `static`: the `HOST:PORT` of another site, or of Apache Kafka."),
        ("filter", Means("none"), "A regular expression. A key that it matches whole is pinned to this target."),
    ]),
    ("[router.cache]", &[
        ("persisted", Value("false"), "Whether the keys of a `static` or `dns` pool keep their targets across a restart."),
        ("timeout", Value("0s"), "How long a key with no connection keeps its target. `0s` is for ever."),
        ("size", Value("100000"), "How many keys are kept; at most 1000000."),
    ]),
    ("[[fanout]]", &[
        ("name", Required, "Unique among the fan-outs."),
        ("url", Required, "The primary's `HOST:PORT`, or several with commas."),
        ("standby", Value("false"), "Whether it is idle until `link reverse`."),
        ("reconnect_timeout", Value("0s"), "How long it is `reconnecting` after a loss, before it is `lost`. Attempts go on either way."),
        ("recovery_buffer_size", Value("10000"), "How many sent, unanswered notices of missing topics are kept for resending; at most 1000000."),
        ("maximum_queue_size", Value("10000"), "How many such notices may wait to be sent; 1 to 1000000."),
        ("delete_when_lost", Value("false"), "Whether its mirrors are deleted once it is `lost`. It needs `reconnect_timeout` written out."),
        ("poll_interval", Value("1s"), "How often to ask for new topics, partitions, configs and group offsets."),
        ("client_id", Value("sluicegate"), "How this site introduces itself to the primary."),
        ("retry_delay", Value("1s"), "The pause after a failure."),
        ("idle_timeout", Value("30s"), "A connection that owes an answer and is silent for this long is replaced."),
    ]),
    ("[fanout.tls]", DIALLING),
    ("[[fanout.link]]", &[
        ("name", Required, "Unique among all links and fan-outs, though an only link may have its fan-out's. Its mirrors are stored under it, so keep it."),
        ("filter", Means("use `selector`"), "The topics to mirror, as [a list with wildcards](links.md#filters)."),
        ("selector", Means("use `filter`"), "The topics to mirror, as [a selector](links.md#selectors)."),
        ("prefix", Means("none"), "Put before each topic's name to make its mirror's, such as `edge-1.`; at most 200 bytes."),
        ("groups", Value(".*"), "A regular expression. The committed offsets of a group that it matches whole follow. An empty one is no group."),
        ("acls", Value("false"), "Whether the ACLs of those topics and groups follow."),
        ("config", Means("empty"), "[Topic configs](#topic-configs) that outrank the primary's, such as `{ \"retention.ms\" = \"-1\" }`."),
        ("delete_with_source", Value("false"), "Whether a mirror is deleted when its topic is deleted on the primary."),
    ]),
    ("[[forward]]", &[
        ("name", Required, "Unique among the [forwards](forwards.md). Its position is stored under it, so keep it."),
        ("target", Required, "The `HOST:PORT` of the site to publish to, or several with commas."),
        ("filter", Means("use `selector`"), "The topics to send, as [a list with wildcards](links.md#filters)."),
        ("selector", Means("use `filter`"), "The topics to send, as [a selector](links.md#selectors)."),
        ("prefix", Means("none"), "Put before each topic's name on the target, such as `edge-1.`; at most 200 bytes."),
        ("start", Value("earliest"), "With `latest` it leaves out the records that are there when it first selects their topic."),
        ("delivery", Value("exactly_once"), "Or `at_least_once`, which uses no transactions."),
        ("include_mirrors", Value("false"), "Whether it sends mirrored records too."),
        ("max_hops", Value("8"), "A record that has passed this many other sites is not sent on; 1 to 64."),
        ("client_id", Value("sluicegate"), "How this site introduces itself to the target."),
        ("retry_delay", Value("1s"), "The pause after a failure. It doubles with each further one, up to ten times this."),
        ("idle_timeout", Value("30s"), "A connection that owes an answer and is silent for this long is replaced. An idle forward asks the target this often whether it is there."),
    ]),
    ("[forward.tls]", DIALLING),
    ("[log]", &[
        ("main", Value("true"), "The instance's own [events, warnings and errors](flow.md#logs)."),
        ("subscriptions", Value("false"), "A line for each member that joins or leaves a group, and each partition that a forward takes up."),
        ("messages", Value("false"), "A line for each batch that is stored, and each partition that is fetched or forwarded; never a record's contents."),
        ("format", Value("text"), "`text` or `json`, one line per event on standard error."),
    ]),
];

fn sections() -> impl Iterator<Item = (&'static str, Vec<&'static Key>)> {
    SECTIONS.iter().map(|(header, keys)| {
        let connects = keys.iter().any(|(name, ..)| *name == "retry_delay");
        (*header, keys.iter().chain(CONNECTING.iter().filter(|_| connects)).collect())
    })
}

fn file_keys(page: &mut String) -> std::fmt::Result {
    writeln!(page, "\n## Keys")?;
    for (header, keys) in sections() {
        writeln!(page, "\n### `{header}`\n\n| Key | Default | Meaning |\n|---|---|---|")?;
        for (name, absent, meaning) in &keys {
            let default = match absent {
                Value(value) => format!("`{value}`"),
                Means(words) => (*words).into(),
                Required => "required".into(),
            };
            writeln!(page, "| `{name}` | {default} | {meaning} |")?;
        }
    }
    Ok(())
}

fn topic_keys(page: &mut String) -> std::fmt::Result {
    writeln!(page, "\n## Topic configs\n")?;
    writeln!(page, "These have the names, types, defaults and limits of Apache Kafka 4.1.")?;
    for (support, title) in [
        (Support::Honoured, "Honoured"),
        (Support::NoMeaning, "Stored and described, with no effect"),
        (Support::Refused, "Refused unless at the default"),
    ] {
        writeln!(page, "\n### {title}\n\n| Name | Default | Note |\n|---|---|---|")?;
        for key in TOPIC_KEYS.iter().filter(|key| key.support == support) {
            let default = if key.default.is_empty() { "empty" } else { key.default };
            writeln!(page, "| `{}` | {default} | {} |", key.name, key.doc)?;
        }
    }
    Ok(())
}

#[test]
fn the_page_is_current() {
    let written = fs::read_to_string(PAGE).unwrap();
    let mut page = written.split_once(MARKER).unwrap().0.to_owned() + MARKER;
    file_keys(&mut page).unwrap();
    topic_keys(&mut page).unwrap();
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, page).unwrap();
    } else {
        assert!(written == page, "{PAGE} is stale; run UPDATE_DOCS=1 cargo test reference");
    }
}

const WITH_LISTS: &str = "[[listener]]\nrouter = 'r'\n\
    [security]\noauthbearer = { jwks = 'k', issuer = 'i', audience = 'a' }\n\
    [[security.user]]\nname = 'u'\npassword = 'p'\n\
    [[router]]\nprincipal = 'u'\npassword = 'p'\nname = 'r'\npool = 'static'\ntargets = [{ address = 'h:1' }]\n\
    [[fanout]]\nprincipal = 'u'\npassword = 'p'\nname = 'f'\nurl = 'h:1'\n[[fanout.link]]\nname = 'l'\nfilter = 'a'\n\
    [[forward]]\nprincipal = 'u'\npassword = 'p'\nname = 'f'\ntarget = 'h:1'\nfilter = 'a'\n\
    [[flow.queue]]\nfilter = 'a'\ngroup = 'g'";

fn setting(header: &str, name: &str, value: &str) -> [Override; 1] {
    let key = format!("{}.{name}", header.trim_matches(['[', ']']));
    [Override { source: "test".into(), key, value: value.into() }]
}

#[test]
fn each_stated_default_is_the_real_one() {
    let defaults = format!("{:?}", Config::parse(WITH_LISTS).unwrap());
    for (header, keys) in sections() {
        for (name, absent, _) in &keys {
            if let Value(value) = absent {
                let stated = Config::assemble("", WITH_LISTS, &setting(header, name, value));
                assert_eq!(format!("{:?}", stated.unwrap()), defaults, "{header} {name}");
            }
        }
    }
}

/// Serde lists a section's keys when it meets an unknown one.
fn keys_in_the_code(section: &str) -> Vec<String> {
    let prefix = if section.is_empty() { String::new() } else { format!("{section}.") };
    let unknown = [Override { source: "test".into(), key: format!("{prefix}_"), value: "".into() }];
    let document = Document::new("", WITH_LISTS, &unknown).unwrap();
    let (_, message) = document.deserialize().unwrap_err();
    message.split('`').skip(3).step_by(2).map(|name| format!("{prefix}{name}")).collect()
}

#[test]
fn every_key_is_listed() {
    let mut listed = BTreeSet::new();
    let mut in_the_code = BTreeSet::from_iter(keys_in_the_code(""));
    for (header, keys) in sections() {
        let section = header.trim_matches(['[', ']']);
        listed.insert(section.to_owned());
        listed.extend(keys.iter().map(|(name, ..)| format!("{section}.{name}")));
        in_the_code.extend(keys_in_the_code(section));
    }
    assert_eq!(listed, in_the_code);
}
