//! Where something listens.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A host name or IP address, and a port. An IPv6 host is kept without its brackets, as Kafka's
/// Metadata carries it.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String", into = "String")]
pub struct Address {
    pub host: String,
    pub port: u16,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not an address; write HOST:PORT, such as 127.0.0.1:9092 or [::1]:9092")]
pub struct AddressError(String);

impl Address {
    /// None if its host is a name that would have to be looked up.
    pub fn ip(&self) -> Option<IpAddr> {
        let is_localhost = self.host.eq_ignore_ascii_case("localhost");
        if is_localhost { Some(Ipv4Addr::LOCALHOST.into()) } else { self.host.parse().ok() }
    }

    pub fn is_loopback(&self) -> bool {
        self.ip().is_some_and(|ip| ip.to_canonical().is_loopback())
    }

    pub fn is_unspecified(&self) -> bool {
        self.ip().is_some_and(|ip| ip.is_unspecified())
    }
}

impl FromStr for Address {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        let parse = || {
            let (host, port) = text.trim().rsplit_once(':')?;
            Some(Self { host: bare_host(host)?.to_owned(), port: port.parse().ok()? })
        };
        parse().ok_or_else(|| AddressError(text.to_owned()))
    }
}

fn bare_host(host: &str) -> Option<&str> {
    if let Some(bracketed) = host.strip_prefix('[') {
        return bracketed.strip_suffix(']').filter(|ip| ip.parse::<Ipv6Addr>().is_ok());
    }
    let is_legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    ((1..=253).contains(&host.len()) && host.chars().all(is_legal)).then_some(host)
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

impl From<SocketAddr> for Address {
    fn from(socket: SocketAddr) -> Self {
        Self { host: socket.ip().to_canonical().to_string(), port: socket.port() }
    }
}

impl TryFrom<String> for Address {
    type Error = AddressError;

    fn try_from(text: String) -> Result<Self, AddressError> {
        text.parse()
    }
}

impl From<Address> for String {
    fn from(address: Address) -> Self {
        address.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_prints_as_it_was_written() {
        for text in ["127.0.0.1:9092", "gw-1.example.com:1", "[::1]:65535"] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), text);
        }
        assert_eq!("[::1]:1".parse::<Address>().unwrap().host, "::1");
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "host", ":9092", "a:", "a:65536", "::1:9092", "[a]:1", "http://a:1"] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }
}
