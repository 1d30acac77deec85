//! What the `link` commands have ordered. Orders outrank any file, and outlast a link's removal.

use serde::{Deserialize, Serialize};

use super::{Fence, Image, Metadata, MetadataError};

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

impl Image {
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

    pub(super) async fn import_link_orders(&self, from: &Self) -> Result<(), MetadataError> {
        let all = Vec::from_iter(from.image().link_orders.clone());
        self.decide_each(&all, Fence::None, |image, (link, orders), txn| {
            txn.put_link_orders(image, link, *orders);
        })
        .await
    }
}
