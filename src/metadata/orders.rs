//! What the `link` and `forward` commands have ordered. Orders outrank any file, and outlast the
//! removal of a link or a forward.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Fence, Image, Metadata, MetadataError, Topic};
use crate::config::ForwardConfig;
use crate::types::{InstanceId, Selector};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkOrders {
    pub paused: bool,
    pub course: Course,
}

/// Which site takes the writes for a link's topics.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Course {
    /// The primary, or this site if the fan-out is a standby.
    #[default]
    Configured,
    /// This site.
    Promoted,
    /// The primary, even if the fan-out is a standby.
    Reversed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ForwardOrders {
    /// Why it is paused, if it is.
    pub paused: Option<String>,
    /// Under `start = "latest"`: the topics whose ends each instance has taken as its start.
    /// Whatever appears among those later is sent whole.
    pub begun: BTreeMap<InstanceId, Coverage>,
}

/// The topics that a forward sends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    selector: Selector,
    mirrors: bool,
}

impl Coverage {
    pub fn of(forward: &ForwardConfig) -> Self {
        Self { selector: forward.selector.clone(), mirrors: forward.include_mirrors }
    }

    pub fn covers(&self, topic: &Topic) -> bool {
        self.selector.selects(&topic.name) && (self.mirrors || topic.mirror().is_none())
    }
}

impl Image {
    pub fn forward_orders(&self, forward: &str) -> Option<&ForwardOrders> {
        self.forward_orders.get(forward)
    }

    pub fn link_orders(&self, link: &str) -> LinkOrders {
        self.link_orders.get(link).copied().unwrap_or_default()
    }
}

impl Metadata {
    /// Writes nothing if `change` changes nothing.
    pub async fn order_link(
        &self,
        link: &str,
        change: impl Fn(&mut LinkOrders),
    ) -> Result<(), MetadataError> {
        // An image that lags could make an order look as if it stood already.
        self.catch_up().await?;
        self.decide(|image, txn| {
            let mut orders = image.link_orders(link);
            change(&mut orders);
            if orders != image.link_orders(link) {
                txn.put_link_orders(image, link, orders);
            }
            Ok(())
        })
        .await
    }

    /// Likewise.
    pub async fn order_forward(
        &self,
        forward: &str,
        change: impl Fn(&mut ForwardOrders),
    ) -> Result<(), MetadataError> {
        self.catch_up().await?;
        self.decide(|image, txn| {
            let before = image.forward_orders(forward).cloned().unwrap_or_default();
            let mut orders = before.clone();
            change(&mut orders);
            if orders != before {
                txn.put_forward_orders(image, forward, &orders);
            }
            Ok(())
        })
        .await
    }

    pub(super) async fn import_orders(&self, from: &Self) -> Result<(), MetadataError> {
        let all = Vec::from_iter(from.image().forward_orders.clone());
        self.decide_each(&all, Fence::None, |image, (forward, orders), txn| {
            txn.put_forward_orders(image, forward, orders);
        })
        .await?;
        let all = Vec::from_iter(from.image().link_orders.clone());
        self.decide_each(&all, Fence::None, |image, (link, orders), txn| {
            txn.put_link_orders(image, link, *orders);
        })
        .await
    }
}
