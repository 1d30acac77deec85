//! Fan-outs and commands as clients of a secured site.

use super::tokens::{self, Issuer};
use super::{PASSWORD, assert_has, logins, run, with_sasl};
use crate::support::requests::{self, LATEST};
use crate::support::sasl::{BEARER, PLAIN, SCRAM_256, SCRAM_512};
use crate::support::{Authority, Batch, Client, Server, wait_for, wait_until};

fn secondary_of(primary: &Server, keys: &str) -> Server {
    Server::start(&format!(
        "[[fanout]]\nname = 'hq'\nurl = '{}'\npoll_interval = '50ms'\nretry_delay = '200ms'\n{keys}\n\
         [[fanout.link]]\nname = 'all'\nfilter = '*'\n",
        primary.address()
    ))
}

fn add_topic(mut client: Client, name: &str) {
    let topic = client.create_topic(name, 1, &[]);
    client.append(&topic, 0, &Batch::of(&[&"x".repeat(300_000)]));
}

fn await_copy(secondary: &Server, name: &str) {
    let mut client = secondary.client();
    let mirror = wait_for("the mirror", || client.find_topic(name));
    let latest = requests::list_offsets(&mirror, 0, LATEST);
    wait_until("its record", || client.ask(&latest).topics[0].partitions[0].offset == 1);
}

#[test]
fn a_fan_out_logs_in_over_mutual_tls_and_outlasts_its_sessions() {
    let authority = Authority::new();
    let (ca, own) = (&authority.ca, authority.issue("secondary", &[]));
    let tls = format!("tls = {{ {}, client_ca = {ca:?} }}", authority.issue_local().keys());
    let primary = Server::start(&with_sasl(&tls, "session_lifetime = '2s'"));
    let client = || {
        let client = primary.client().over_tls(authority.client(Some(&own)), "localhost");
        client.logged_in(PLAIN, "ann", PASSWORD)
    };
    let secondaries = [PLAIN, SCRAM_256, SCRAM_512].map(|mechanism| {
        let login = format!("principal = 'ann'\npassword = '{PASSWORD}'\nsasl = '{mechanism}'");
        secondary_of(&primary, &format!("{login}\ntls = {{ ca = {ca:?}, {} }}", own.keys()))
    });
    add_topic(client(), "early");
    secondaries.iter().for_each(|secondary| await_copy(secondary, "early"));
    let first = logins(&primary, "succeeded");
    wait_until("renewals", || logins(&primary, "succeeded") >= first + 6.0);
    add_topic(client(), "late");
    for secondary in &secondaries {
        await_copy(secondary, "late");
        assert_eq!(secondary.logged("cannot log in"), [""; 0]);
    }
}

#[test]
fn a_fan_out_takes_a_new_token_from_its_file() {
    let issuer = Issuer::new();
    let primary = Server::start(&tokens::config(&issuer.table("")));
    let good = issuer.token(&tokens::claims());
    add_topic(primary.client().logged_in(BEARER, "", &good), "t");
    let file = issuer.files.write("token", &issuer.token(&tokens::claims_with("exp", 1)));
    let keys = format!("principal = 'ann'\npassword_file = {file:?}\nsasl = 'OAUTHBEARER'");
    let secondary = secondary_of(&primary, &keys);
    secondary.wait_for_log("the token is refused");
    issuer.files.write("token", &good);
    await_copy(&secondary, "t");
}

#[test]
fn a_fan_out_sends_no_password_to_a_host_of_another_name() {
    let authority = Authority::new();
    let tls = format!("tls = {{ {} }}", authority.issue("hq", &["hq.example"]).keys());
    let primary = Server::start(&with_sasl(&tls, ""));
    let keys = |more| {
        format!(
            "principal = 'ann'\npassword = '{PASSWORD}'\ntls = {{ ca = {:?}{more} }}",
            authority.ca
        )
    };
    let secondary = secondary_of(&primary, &keys(""));
    secondary.wait_for_log("certificate not valid for name");
    assert!(logins(&primary, "succeeded").is_nan());
    let client = primary.client().over_tls(authority.client(None), "hq.example");
    add_topic(client.logged_in(PLAIN, "ann", PASSWORD), "t");
    await_copy(&secondary_of(&primary, &keys(", server_name = 'hq.example'")), "t");
}

#[test]
fn a_command_logs_in_or_says_what_it_lacks() {
    let authority = Authority::new();
    let server =
        Server::start(&with_sasl(&format!("tls = {{ {} }}", authority.issue_local().keys()), ""));
    let (address, ca) = (server.address().to_string(), authority.ca.to_str().unwrap());
    let list = |flags: &[&str], variables: &[(&str, &str)]| {
        run(&[&["group", "list", "--bootstrap", &address], flags].concat(), variables)
    };
    let (ann, right) = (["--tls-ca", ca, "--principal", "ann"], ("SLUICEGATE_PASSWORD", PASSWORD));
    list(&ann, &[right]).unwrap();
    let file = authority.write("password", &format!("{PASSWORD}\n"));
    list(&ann, &[("SLUICEGATE_PASSWORD_FILE", file.to_str().unwrap())]).unwrap();
    // This variable stands for the system's authorities.
    list(&["--tls", "--principal", "ann"], &[right, ("SSL_CERT_FILE", ca)]).unwrap();
    for (outcome, cause) in [
        (list(&[], &[]), "that port needs TLS"),
        (list(&ann[..2], &[]), "check --principal"),
        (list(&ann, &[]), "SLUICEGATE_PASSWORD"),
        (list(&ann, &[("SLUICEGATE_PASSWORD", "XYZZY")]), "the password is wrong"),
        (list(&ann, &[right, ("SLUICEGATE_SASL", BEARER)]), r#"it offers "PLAIN""#),
    ] {
        assert_has(&outcome.unwrap_err(), cause);
    }
}
