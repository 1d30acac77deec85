//! Tests of the real binary over its sockets. They need nothing but Rust.

#[path = "../support/mod.rs"]
mod support;

mod cli;
mod groups;
mod links;
