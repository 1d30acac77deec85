//! What protects a connection: TLS settings, made from the files that the config names.

#[cfg(test)]
pub mod testing;
pub mod tls;
