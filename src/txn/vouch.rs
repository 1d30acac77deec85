//! Has the coordinator vouch for a producer's first write to a partition (KIP-890).

use super::metrics::WRITES_REFUSED;
use super::peers::Enlistment;
use super::{Flow, Transactor, TxnError};
use crate::partition::{Clearance, Partition, PartitionError};
use crate::types::Author;

/// The marker of the producer's last transaction voids the first answer, if that had to wait for it.
const ATTEMPTS: usize = 3;

#[derive(Clone, Debug)]
pub enum Uncleared {
    Partition(PartitionError),
    Coordinator(TxnError),
}

impl Transactor {
    /// Gives leave to write to each of `partitions`, or the reason not to. It does not wait if the
    /// transaction is open on them all.
    pub async fn clear(
        &self,
        id: &str,
        author: Author,
        flow: Flow,
        partitions: &[&Partition],
    ) -> Vec<Result<Clearance, Uncleared>> {
        let mut outcomes = vec![None; partitions.len()];
        for _ in 0..ATTEMPTS {
            let mut asking = Vec::new();
            for (partition, outcome) in partitions.iter().zip(&mut outcomes) {
                match outcome.is_none().then(|| partition.guard(author)) {
                    None => {}
                    Some(Err(error)) => *outcome = Some(Err(Uncleared::Partition(error))),
                    Some(Ok(guard)) if guard.unasked().is_some() => {
                        *outcome = guard.unasked().map(Ok)
                    }
                    Some(Ok(guard)) => asking.push((*partition, guard, outcome)),
                }
            }
            if asking.is_empty() {
                break;
            }
            let named = asking.iter().map(|(it, ..)| (it.key(), it.topic().name.clone()));
            let asked = Enlistment { id: id.into(), author, partitions: named.collect(), flow };
            let answer = self.enlist(asked).await;
            for (n, (partition, guard, outcome)) in asking.into_iter().enumerate() {
                let vouched = match &answer {
                    Ok((added, epoch)) if added.get(n) == Some(&true) => {
                        Ok(guard.vouched(*epoch, flow == Flow::Implicit))
                    }
                    Ok(_) => Err(TxnError::NotAdded),
                    Err(error) => Err(*error),
                };
                *outcome = match vouched {
                    Ok(it) if partition.check_clearance(author, it).is_err() => None,
                    vouched => Some(vouched.map_err(refused)),
                };
            }
        }
        let unsettled = || Err(refused(TxnError::Concurrent));
        outcomes.into_iter().map(|outcome| outcome.unwrap_or_else(unsettled)).collect()
    }
}

fn refused(error: TxnError) -> Uncleared {
    metrics::counter!(WRITES_REFUSED).increment(1);
    Uncleared::Coordinator(error)
}
