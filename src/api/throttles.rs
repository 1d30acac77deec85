//! The broker configs by which Kafka's reassignment tool limits moves (KIP-73). They are an
//! instance's orders, and the only broker configs that a request can change.

use kafka_protocol::ResponseError;

use super::Context;
use super::configs::{Setting, Source, Value};
use super::failure::Failure;
use crate::config::Kind;
use crate::metadata::Orders;
use crate::types::InstanceId;

pub const SEND_RATE: &str = "leader.replication.throttled.rate";
pub const TAKE_RATE: &str = "follower.replication.throttled.rate";

/// The tool deletes this along with the rates. An instance has one directory, so it is never set.
const BETWEEN_DIRECTORIES: &str = "replica.alter.log.dirs.io.max.bytes.per.second";

/// Those that are set.
pub fn settings(orders: &Orders) -> impl Iterator<Item = Setting> + use<> {
    let rates = [
        (SEND_RATE, orders.send_rate, "Bytes a second sent to replicas that moves are adding."),
        (TAKE_RATE, orders.take_rate, "Bytes a second taken for replicas that moves are adding."),
    ];
    rates.into_iter().filter_map(|(name, rate, doc)| {
        let values = vec![Value { name, text: rate?.to_string().into(), source: Source::Instance }];
        Some(Setting { name, kind: Kind::Long, doc, read_only: false, values })
    })
}

/// Sets each named config, or for None deletes it. Later changes win.
pub async fn alter(
    context: &Context,
    id: InstanceId,
    changes: &[(&str, Option<&str>)],
    dry_run: bool,
) -> Result<(), Failure> {
    let (mut send_rate, mut take_rate) = (None, None);
    for &(name, value) in changes {
        match name {
            SEND_RATE => send_rate = Some(rate(name, value)?),
            TAKE_RATE => take_rate = Some(rate(name, value)?),
            BETWEEN_DIRECTORIES if value.is_none() => {}
            _ => {
                let why = format!(
                    "only {SEND_RATE} and {TAKE_RATE} can be changed; an instance's other settings \
                     come from its config file"
                );
                return Err(Failure::new(ResponseError::InvalidRequest, why));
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

fn rate(name: &str, value: Option<&str>) -> Result<Option<u64>, Failure> {
    let parse = |text: &str| u64::try_from(text.trim().parse::<i64>().ok()?).ok();
    let why = format!("{name} is a whole number of bytes a second");
    value.map(|it| parse(it).ok_or(Failure::new(ResponseError::InvalidRequest, why))).transpose()
}
