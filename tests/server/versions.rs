//! Whatever is advertised is answered. A response fails to encode when it sets a field that its
//! version lacks, so each version needs its own look, on the error paths too.

use std::collections::BTreeSet;

use regex::Regex;

use crate::support::samples::{self, Sample};
use crate::support::{Server, Topic};

/// Sends each sample, and returns the names of the requests that met an error.
fn refused(server: &Server, samples: &[Sample]) -> BTreeSet<String> {
    let error = Regex::new("error_code: [^0]").unwrap();
    let mut client = server.client();
    let is_refused = |sample: &&Sample| {
        client.send_bytes(&sample.frame);
        let answer = client.receive_frame();
        let answer = answer
            .unwrap_or_else(|| panic!("{:?} v{} is not answered", sample.key, sample.version));
        error.is_match(&sample.decode(answer))
    };
    samples.iter().filter(is_refused).map(|sample| format!("{:?}", sample.key)).collect()
}

#[test]
fn the_samples_cover_exactly_what_is_advertised() {
    let samples = samples::all(&Topic::missing(), "group");
    let sampled: BTreeSet<_> =
        samples.iter().map(|sample| (sample.key as i16, sample.version)).collect();
    assert_eq!(samples::served(&mut Server::start("").client()), sampled);
}

#[test]
fn every_version_of_every_request_is_answered() {
    let server = Server::start("");
    let topic = server.client().create_topic("topic", 1, &[]);
    let refused = refused(&server, &samples::all(&topic, "group"));
    // These samples come from a stranger to the group or the transaction, repeat a deletion, need no
    // election or login, or need `security.authorize`.
    let expected = [
        "AddOffsetsToTxn",
        "AddPartitionsToTxn",
        "CreateAcls",
        "DeleteAcls",
        "DeleteGroups",
        "DescribeAcls",
        "DescribeTransactions",
        "ElectLeaders",
        "EndTxn",
        "Heartbeat",
        "JoinGroup",
        "LeaveGroup",
        "SaslAuthenticate",
        "SaslHandshake",
        "SyncGroup",
        "TxnOffsetCommit",
    ];
    assert_eq!(Vec::from_iter(refused), expected);
}

#[test]
fn every_version_of_every_request_can_be_refused() {
    let server = Server::start("");
    let topic = Topic { name: "no such topic".to_owned(), ..Topic::missing() };
    let samples = samples::all(&topic, "");
    let refused = refused(&server, &samples);
    let names = samples.iter().map(|sample| format!("{:?}", sample.key));
    let accepted: BTreeSet<_> = names.filter(|name| !refused.contains(name)).collect();
    // These have no error for an unknown topic or group.
    let expected = [
        "AlterClientQuotas",
        "ApiVersions",
        "DescribeClientQuotas",
        "DescribeCluster",
        "DescribeLogDirs",
        "FindCoordinator",
        "InitProducerId",
        "ListConfigResources",
        "ListGroups",
        "ListPartitionReassignments",
        "ListTransactions",
        "OffsetFetch",
        "UpdateFeatures",
    ];
    assert_eq!(Vec::from_iter(accepted), expected);
}
