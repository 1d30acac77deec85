//! What protects a connection: TLS settings, made from the files that the config names.

pub mod acl;
mod principal;
#[cfg(test)]
pub mod testing;
pub mod tls;

pub use principal::Principal;
