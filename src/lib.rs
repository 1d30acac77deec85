//! Sluicegate, a server that speaks the Kafka protocol.
//!
//! The product is the binary. This library exists for it and for the fuzzer, and has no stable
//! interface. `docs/architecture.md` describes the layers.

mod admin;
mod api;
mod cli;
mod config;
mod coordinator;
mod disk;
mod doctor;
mod fanout;
mod flow;
mod forward;
#[cfg(any(test, feature = "fuzz"))]
#[doc(hidden)]
pub mod fuzz;
mod group;
mod log;
mod metadata;
mod net;
mod partition;
mod protocol;
mod replication;
mod router;
mod security;
mod server;
mod site;
mod txn;
mod types;

#[doc(hidden)]
pub use cli::main;
