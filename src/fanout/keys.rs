//! The topic configs through which sites speak of a topic's lineage and custody.

pub const ORIGIN_CLUSTER: &str = "sluicegate.origin.cluster.id";
pub const ORIGIN_TOPIC: &str = "sluicegate.origin.topic.id";
/// The id of its latest promotion.
pub const PROMOTION: &str = "sluicegate.promotion.id";
/// All that are remembered, as JSON. It is shown only when asked for by name.
pub const PROMOTIONS: &str = "sluicegate.promotions";
/// Only a mirror has it.
pub const LINK: &str = "sluicegate.link";
/// The one that can be set. Asked for by name, it is empty on a writable topic; Kafka has none.
pub const SEALED_BY: &str = "sluicegate.sealed.by";
