//! Kafka's bytes: guarded decoding of messages, and record batches read in place.

mod batch;
mod builder;
mod codec;
mod guard;
mod lz4;
mod record;
mod validate;

pub use batch::{Batch, BatchError, Batches, Header, Marker, Producer, sequence_after};
pub use builder::{BatchBuilder, Built};
pub use codec::MAX_INFLATED;
pub use guard::{DecodeError, decode};
pub use record::Record;
pub use validate::{Fault, Refusal, Rules, Workspace, admit, single_batch};
