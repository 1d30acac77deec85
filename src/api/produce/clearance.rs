//! What a transactional Produce waits for before it appends: its coordinator's word for each
//! partition where the transaction is not open yet (KIP-890).

use std::collections::HashMap;
use std::sync::Arc;

use kafka_protocol::ResponseError;

use crate::api::context::Context;
use crate::api::failure::Failure;
use crate::api::transactions::{flow, unvouched};
use crate::partition::{Clearance, Partition, PartitionError};
use crate::protocol::Header;
use crate::txn::{Flow, TxnError, Uncleared};
use crate::types::{Author, PartitionKey};

const FIRST_ABORTABLE: i16 = 11;
const FIRST_IMPLICIT: i16 = 12;

/// For each partition with a transactional batch. It is empty without a transactional id.
pub type Clearances = HashMap<PartitionKey, Result<Clearance, Failure>>;

/// A transactional batch, and where it is to go.
pub struct Wanted {
    pub partition: Arc<Partition>,
    pub author: Author,
    pub header: Header,
}

pub async fn clear(context: &Context, id: &str, wanted: Vec<Wanted>) -> Clearances {
    let Some(author) = wanted.first().map(|first| first.author) else { return HashMap::new() };
    let keys = wanted.iter().map(|it| it.partition.key());
    if wanted.iter().any(|it| it.author != author) {
        let why = "the request's transactional batches come from more than one producer";
        let failure = Failure::new(ResponseError::InvalidProducerIdMapping, why);
        return keys.map(|key| (key, Err(failure.clone()))).collect();
    }
    let (version, flow) = (context.version, flow(context.version, FIRST_IMPLICIT));
    let partitions: Vec<_> = wanted.iter().map(|it| &*it.partition).collect();
    let outcomes = context.transactor.clear(id, author, flow, &partitions).await;
    let explain = |why, it: &Wanted| {
        use {TxnError as T, Uncleared::*};
        if let Partition(PartitionError::NotOwner)
        | Coordinator(T::Coordinator(_) | T::Concurrent) = why
        {
            it.partition.expect_retry(&it.header);
        }
        // It is the one code on which every producer retries without asking for Metadata.
        let retry = ResponseError::NotEnoughReplicas;
        match why {
            Partition(error) => error.into(),
            Coordinator(error @ T::Concurrent) if flow == Flow::Explicit => {
                Failure::new(retry, error)
            }
            Coordinator(error) => unvouched(error, version >= FIRST_ABORTABLE, retry),
        }
    };
    let outcomes = outcomes.into_iter().zip(&wanted);
    keys.zip(outcomes.map(|(outcome, it)| outcome.map_err(|why| explain(why, it)))).collect()
}
