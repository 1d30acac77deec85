//! Tests of the real binary over its sockets. They need nothing but Rust.

mod bad_input;
mod cleanup;
mod cli;
mod damage;
mod groups;
mod links;
mod mutation;
mod produce;
mod restart;
#[path = "../support/mod.rs"]
mod support;
mod versions;
