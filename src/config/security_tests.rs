use super::tests::{check_refusal, with_variables};
use super::{Config, KeySource, Mechanism};

const FANOUT: &str = "[[fanout]]\nname = 'f'\nurl = 'h:1'\nlink = [{ name = 'l', filter = 'a' }]\n";

#[test]
fn the_environment_can_secure_a_site() {
    let variables = [
        ("SLUICEGATE_LISTENER__SASL", "plain, SCRAM_SHA_256,PLAIN"),
        ("SLUICEGATE_SECURITY__USER__NAME", "ann"),
        ("SLUICEGATE_SECURITY__USER__PASSWORD", " as it is "),
        ("SLUICEGATE_SECURITY__USER__ROLES", "a, b"),
        ("SLUICEGATE_ADMIN__TOKEN", "t"),
    ];
    let config = with_variables("admin.bind = '[::]:1'", &variables).unwrap();
    assert_eq!(config.listeners[0].sasl, [Mechanism::Plain, Mechanism::ScramSha256]);
    assert_eq!(config.security.users[0].password.as_ref().unwrap().expose(), " as it is ");
    assert_eq!(config.security.users[0].roles, ["a", "b"]);
}

#[test]
fn keys_come_from_a_file_or_a_url() {
    let source = |jwks: &str| {
        let text =
            format!("security.oauthbearer = {{ jwks = '{jwks}', issuer = 'i', audience = 'a' }}");
        Config::parse(&text).map(|config| config.security.oauthbearer.unwrap().jwks)
    };
    assert!(matches!(source("file:///k.json"), Ok(KeySource::File(it)) if it.is_absolute()));
    assert!(source("https://[::1]/k").unwrap().has_tls() && !source("http://h").unwrap().has_tls());
    for jwks in ["ftp://h/k", "https://", "https://u:XYZZY@h/k"] {
        assert!(!source(jwks).unwrap_err().to_string().contains("XYZZY"));
    }
}

#[test]
fn an_empty_principal_is_anonymous() {
    let text = format!("{FANOUT}principal = ''\npassword = ''\nsasl = 'SCRAM-SHA-512'");
    assert!(Config::parse(&text).unwrap().fanouts[0].connection.login.is_none());
}

#[test]
fn keys_that_do_not_fit_together_are_refused() {
    let user = "[[security.user]]\nname = 'a'\n";
    for (text, problem) in [
        ("[[listener]]\nsasl = ['GSSAPI']".into(), r#"2: listener[0].sasl: "GSSAPI" is not PLAIN"#),
        ("[[listener]]\nsasl = 'OAUTHBEARER'".into(), "2: listener[0].sasl: OAUTHBEARER needs"),
        (user.to_owned(), "1: security.user[0]: a user needs a `password`"),
        (
            format!("{user}password = 'p'\npassword_file = 'f'"),
            "1: security.user[0]: `password` and",
        ),
        (format!("{user}roles = 'r'\n{user}roles = 'r'"), "1: security.user: two users are named"),
        ("admin.read_token = 'r'".into(), "1: admin: `read_token` needs a `token`"),
        ("admin = { token = 'r', read_token = 'r' }".into(), "1: admin: `read_token` needs"),
        ("admin.token = 'a b'".into(), "1: admin: a token may have only"),
        (format!("{FANOUT}password = 'p'"), "1: fanout[0]: `principal` and `password` go together"),
        (format!("{FANOUT}tls.cert = 'c'"), "1: fanout[0]: in `tls`, `cert` and `key` go together"),
    ] {
        check_refusal(&text, problem);
    }
}
