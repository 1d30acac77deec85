//! Finds where two servers' transcripts differ, and says so briefly.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::ApiKey;

use crate::side::{Answer, Transcript};

/// How much of a value a report shows. The transcripts have all of it.
const SHOWN: usize = 300;

/// One field of one case, at all the versions where it differs in the same way.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Difference {
    /// `scenario / case / Request`.
    pub case: String,
    pub path: String,
    pub kafka: String,
    pub sluicegate: String,
}

pub type Differences = BTreeMap<Difference, BTreeSet<i16>>;

pub fn differences(expected: &[Transcript], actual: &[Transcript]) -> Differences {
    let mut all = Differences::new();
    for (expected, actual) in expected.iter().zip(actual) {
        let title =
            |answer: &Answer| format!("{} / {} / {:?}", expected.scenario, answer.case, answer.key);
        for index in 0..expected.answers.len().max(actual.answers.len()) {
            let (kafka, sluicegate) = (expected.answers.get(index), actual.answers.get(index));
            let answer = kafka.or(sluicegate).unwrap();
            let mut found = |path: &str, kafka, sluicegate| {
                let difference =
                    Difference { case: title(answer), path: path.to_owned(), kafka, sluicegate };
                all.entry(difference).or_default().insert(answer.version);
            };
            match kafka.zip(sluicegate).filter(|(left, right)| left.case == right.case) {
                Some((kafka, sluicegate)) => kafka.tree.diff(&sluicegate.tree, "", &mut found),
                None => {
                    let [kafka, sluicegate] =
                        [kafka, sluicegate].map(|next| next.map_or("the end".to_owned(), title));
                    found("the scenario's course", kafka, sluicegate);
                    break;
                }
            }
        }
    }
    all
}

pub fn describe(differences: &Differences) -> Vec<String> {
    let line = |(Difference { case, path, kafka, sluicegate }, versions): (&_, &BTreeSet<i16>)| {
        format!(
            "{case} v{versions:?} {path}: Kafka {kafka:.SHOWN$}, Sluicegate {sluicegate:.SHOWN$}"
        )
    };
    differences.iter().map(line).collect()
}

pub fn never_compared(mut served: BTreeSet<(i16, i16)>, transcripts: &[Transcript]) -> Vec<String> {
    for answer in transcripts.iter().flat_map(|transcript| &transcript.answers) {
        served.remove(&(answer.key as i16, answer.version));
    }
    let line = |(key, version)| {
        format!(
            "{:?} v{version} is advertised, but no scenario compares it",
            ApiKey::try_from(key).unwrap()
        )
    };
    served.into_iter().map(line).collect()
}
