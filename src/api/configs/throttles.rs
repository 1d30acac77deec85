//! The broker configs by which Kafka's reassignment tool limits moves (KIP-73). They are an
//! instance's orders, and the only broker configs that a request can change.

use super::alteration::{Alteration, Change};
use super::invalid;
use super::setting::{Setting, Source, Value};
use crate::api::Context;
use crate::api::failure::Failure;
use crate::config::Kind;
use crate::metadata::Orders;
use crate::types::InstanceId;

const SEND_RATE: &str = "leader.replication.throttled.rate";
const TAKE_RATE: &str = "follower.replication.throttled.rate";

/// Those that are set.
pub fn settings(orders: &Orders) -> impl Iterator<Item = Setting> + use<> {
    let rates = [
        (SEND_RATE, orders.send_rate, "Bytes a second sent to replicas that moves are adding."),
        (TAKE_RATE, orders.take_rate, "Bytes a second taken for replicas that moves are adding."),
    ];
    rates.into_iter().filter_map(|(name, rate, doc)| {
        let values = vec![Value::new(name, rate?, Source::Instance)];
        Some(Setting { name, kind: Kind::Long, doc, read_only: false, values })
    })
}

pub async fn alter(
    context: &Context,
    id: InstanceId,
    asked: &Alteration<'_>,
    dry_run: bool,
) -> Result<(), Failure> {
    // None leaves a rate as it is.
    let [mut send_rate, mut take_rate] = [asked.replaces.then_some(None); 2];
    for change in &asked.changes {
        match change.name {
            SEND_RATE => send_rate = Some(rate(change)?),
            TAKE_RATE => take_rate = Some(rate(change)?),
            // It was never set. The tool deletes a third rate along with these.
            _ if change.value.is_none() => {}
            name => {
                return Err(invalid(format!(
                    "{name:?} cannot be set by a request: apart from {SEND_RATE} and {TAKE_RATE}, \
                     an instance's settings come from its config file"
                )));
            }
        }
    }
    if !dry_run {
        let change = |orders: &mut Orders| {
            orders.send_rate = send_rate.unwrap_or(orders.send_rate);
            orders.take_rate = take_rate.unwrap_or(orders.take_rate);
        };
        context.metadata.give_orders(id, change).await?;
    }
    Ok(())
}

fn rate(change: &Change) -> Result<Option<u64>, Failure> {
    let parse = |text: &str| u64::try_from(text.trim().parse::<i64>().ok()?).ok();
    let refusal = || invalid(format!("{} is a whole number of bytes a second", change.name));
    change.value.map(|it| parse(it).ok_or_else(refusal)).transpose()
}
