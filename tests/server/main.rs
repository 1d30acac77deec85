//! Tests of the real binary over its sockets. Those that need etcd are ignored by default.

mod acls;
mod bad_input;
mod cleanup;
mod cli;
mod configs;
mod console;
mod consumer_groups;
mod damage;
mod doctor;
mod fixtures;
mod flow;
mod forwards;
mod group_commands;
mod groups;
mod links;
mod locality;
mod log_commands;
mod mutation;
mod produce;
mod ready;
mod reload;
mod restart;
mod router;
mod security;
mod site;
mod site_commands;
mod site_requests;
#[path = "../support/mod.rs"]
mod support;
mod topic_commands;
mod topic_configs;
mod transactions;
mod user_commands;
mod versions;
