//! `sluicegate user` and `acl`.

use crate::support::Server;

const CONFIG: &str = "[[listener]]\nsasl = ['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512']\n\
    [security]\nauthorize = true\nsuper_users = ['admin']\n\
    [[security.user]]\nname = 'admin'\npassword = 'admin'";

/// Runs a command as a user whose password is its name.
fn run(server: &Server, user: &str, words: &str, input: &str) -> Result<String, String> {
    let file = server.data_dir().with_file_name(user);
    std::fs::write(&file, user).unwrap();
    let login = ["--principal", user, "--password-file", file.to_str().unwrap()];
    server.run_with(&Vec::from_iter(words.split(' ').chain(login)), input.as_bytes())
}

#[test]
fn a_new_user_logs_in_and_may_do_what_its_acls_allow_until_they_are_deleted() {
    let server = Server::start(CONFIG);
    let admin = |words| run(&server, "admin", words, "ann\r\n");
    let write = |flags: &str| run(&server, "ann", &format!("topic produce orders.eu{flags}"), "x");
    admin("topic create orders.eu").unwrap();
    admin("user set ann").unwrap();
    assert_eq!(
        admin("user list").unwrap(),
        "USER   MECHANISMS\nadmin  SCRAM-SHA-256, SCRAM-SHA-512\nann    SCRAM-SHA-256, SCRAM-SHA-512\n"
    );
    assert!(write("").unwrap_err().contains("TopicAuthorizationFailed"));

    assert!(admin("acl create --user ann --topic t").unwrap_err().contains("needs --operation"));
    let created =
        admin("acl create --user ann --operation read,write --topic orders. --group g --prefixed");
    assert!(created.unwrap().ends_with("Created 4 ACLs.\n"));
    admin("acl create --user * --operation describe-configs --cluster --deny").unwrap();
    for mechanism in ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] {
        write(&format!(" --sasl {mechanism}")).unwrap();
    }
    assert_eq!(
        admin("acl list --deny").unwrap().lines().nth(1),
        Some("User:*  *     Deny        DescribeConfigs  Cluster   Literal  kafka-cluster")
    );

    assert!(admin("acl delete --user ann").unwrap_err().contains("give --yes"));
    assert!(
        admin("acl delete --user ann --operation write --yes")
            .unwrap()
            .ends_with("Deleted 2 ACLs.\n")
    );
    assert_eq!(admin("acl list").unwrap().lines().count(), 4);
    // As on Apache Kafka, a producer id is for those who may write to some topic.
    assert!(write("").unwrap_err().contains("cannot write to any topic"));

    assert!(admin("user set admin").unwrap_err().contains("in the config file"));
    admin("user delete ann --yes").unwrap();
    assert!(write("").unwrap_err().contains("cannot log in"));
}
