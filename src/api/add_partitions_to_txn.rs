//! AddPartitionsToTxn: adds all of the partitions, or none.
//!
//! From v4 it is what Kafka's brokers send each other: several transactions, each perhaps only to
//! be verified. Instances use the peer port instead, but answer it all the same.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTransaction;
use kafka_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnResult, AddPartitionsToTxnTopicResult,
};
use kafka_protocol::messages::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, TopicName};

use super::misdirected::Misdirected;
use super::transactions::{author, code_for, flow};
use super::{Context, Handler};
use crate::coordinator::Step;
use crate::txn::{Participant, Transactions, TxnError};
use crate::types::{PartitionIndex, PartitionKey, is_internal_topic};

const FIRST_BATCHED: i16 = 4;

/// One transaction's part of the request.
struct Asked {
    transaction: AddPartitionsToTxnTransaction,
    /// Each partition once.
    topics: BTreeMap<TopicName, BTreeSet<i32>>,
}

impl Handler for AddPartitionsToTxnRequest {
    async fn handle(self, context: &Context) -> AddPartitionsToTxnResponse {
        let (version, asked) = (context.version, Asked::all(self, context.version));
        let names: Vec<_> = asked.iter().flat_map(|it| it.topics.keys()).collect();
        context.catch_up_on(&names, |name| Some(name.as_str())).await;
        let found: Vec<_> = asked.iter().map(|it| (it, it.find(context))).collect();
        type Found<'a> = (&'a Asked, Result<Vec<Participant>, Vec<i16>>);
        let add = |(asked, found): &Found, machine: &mut Transactions, step: &mut Step<_>| {
            found.as_ref().map_or(Ok(Vec::new()), |it| asked.add(it, version, machine, step))
        };
        let outcomes = match &found[..] {
            [only] => {
                vec![context.transactor.run(only.0.id(), |it, step| add(only, it, step)).await]
            }
            several => context.transactor.run_each(several, |it| it.0.id(), add).await,
        };
        let results = found.into_iter().zip(outcomes).map(|((asked, found), outcome)| {
            match (found, outcome) {
                (Err(codes), _) | (_, Ok(codes)) => asked.result(codes.into_iter()),
                (_, Err(error)) => asked.result(std::iter::repeat(code_for(error, version >= 2))),
            }
        });
        respond(results.collect(), version)
    }
}

impl Misdirected for AddPartitionsToTxnRequest {
    fn refuse(self, version: i16) -> Option<AddPartitionsToTxnResponse> {
        let refuse =
            |it: &Asked| it.result(std::iter::repeat(ResponseError::NotCoordinator.code()));
        Some(respond(Asked::all(self, version).iter().map(refuse).collect(), version))
    }
}

impl Asked {
    fn all(request: AddPartitionsToTxnRequest, version: i16) -> Vec<Self> {
        let only = AddPartitionsToTxnTransaction::default()
            .with_transactional_id(request.v3_and_below_transactional_id)
            .with_producer_id(request.v3_and_below_producer_id)
            .with_producer_epoch(request.v3_and_below_producer_epoch)
            .with_topics(request.v3_and_below_topics);
        let all = if version >= FIRST_BATCHED { request.transactions } else { vec![only] };
        let read = |mut transaction: AddPartitionsToTxnTransaction| {
            let mut topics = BTreeMap::<_, BTreeSet<_>>::new();
            for topic in transaction.topics.drain(..).filter(|it| !it.partitions.is_empty()) {
                topics.entry(topic.name).or_default().extend(topic.partitions);
            }
            Self { transaction, topics }
        };
        all.into_iter().map(read).collect()
    }

    fn id(&self) -> &str {
        &self.transaction.transactional_id
    }

    /// All of its partitions, or else a code for each.
    fn find(&self, context: &Context) -> Result<Vec<Participant>, Vec<i16>> {
        let image = context.metadata.image();
        let find = |name: &str, index| {
            if context.version < FIRST_BATCHED && is_internal_topic(name) {
                return Err(ResponseError::TopicAuthorizationFailed);
            }
            let topic = image.topic(name).filter(|topic| topic.placement(index).is_some());
            let topic = topic.ok_or(ResponseError::UnknownTopicOrPartition)?;
            Ok((PartitionKey { topic: topic.id, index }, topic.name.clone()))
        };
        let found = self.topics.iter().flat_map(|(name, indexes)| {
            indexes.iter().map(move |index| find(name, PartitionIndex(*index)))
        });
        let code =
            |it: Result<_, _>| it.err().unwrap_or(ResponseError::OperationNotAttempted).code();
        found.clone().collect::<Result<_, _>>().map_err(|_| found.map(code).collect())
    }

    fn add(
        &self,
        partitions: &[Participant],
        version: i16,
        machine: &mut Transactions,
        step: &mut Step<Transactions>,
    ) -> Result<Vec<i16>, TxnError> {
        let author = author(self.transaction.producer_id, self.transaction.producer_epoch);
        if !self.transaction.verify_only {
            machine.add(self.id(), author, partitions, flow(version, FIRST_BATCHED), step)?;
        }
        let code = |added| if added { 0 } else { code_for(TxnError::NotAdded, true) };
        Ok(machine.verify(self.id(), author, partitions)?.into_iter().map(code).collect())
    }

    fn result(&self, mut codes: impl Iterator<Item = i16>) -> AddPartitionsToTxnResult {
        let topics = self.topics.iter().map(|(name, indexes)| {
            let partitions = indexes.iter().zip(&mut codes).map(|(index, code)| {
                AddPartitionsToTxnPartitionResult::default()
                    .with_partition_index(*index)
                    .with_partition_error_code(code)
            });
            AddPartitionsToTxnTopicResult::default()
                .with_name(name.clone())
                .with_results_by_partition(partitions.collect())
        });
        AddPartitionsToTxnResult::default()
            .with_transactional_id(self.transaction.transactional_id.clone())
            .with_topic_results(topics.collect())
    }
}

fn respond(mut results: Vec<AddPartitionsToTxnResult>, version: i16) -> AddPartitionsToTxnResponse {
    let response = AddPartitionsToTxnResponse::default();
    if version >= FIRST_BATCHED {
        return response.with_results_by_transaction(results);
    }
    response.with_results_by_topic_v3_and_below(results.remove(0).topic_results)
}
