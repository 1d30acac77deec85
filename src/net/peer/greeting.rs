//! What each side says first: [`MAGIC`], and then a [`Greeting`] as an ordinary message.
//!
//! Neither may ever change, since it is how any two releases learn what else they can say.

use std::ops::RangeInclusive;

use bytes::{Buf, BufMut};

use crate::types::{Incarnation, InstanceId};

/// As a Kafka frame's length this is over 1 GiB, so a Kafka port that is dialled hangs up at once.
pub const MAGIC: [u8; 4] = *b"SLG\n";

/// The first byte of a TLS handshake record, and of an alert.
pub const TLS_HANDSHAKE: u8 = 22;
pub const TLS_ALERT: u8 = 21;

/// In this order, with numbers big-endian.
#[derive(Debug, PartialEq, Eq)]
pub struct Greeting {
    pub versions: RangeInclusive<u16>,
    pub from: InstanceId,
    /// Who the sender takes the other side for.
    pub to: InstanceId,
    pub incarnation: Incarnation,
    pub nonce: [u8; 32],
    /// The rest of the message.
    pub cluster: String,
}

impl Greeting {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        bytes.put_u16(*self.versions.start());
        bytes.put_u16(*self.versions.end());
        bytes.put_i32(self.from.0);
        bytes.put_i32(self.to.0);
        bytes.put_u64(self.incarnation.0);
        bytes.put_slice(&self.nonce);
        bytes.put_slice(self.cluster.as_bytes());
        bytes
    }

    /// Only what [`Self::encode`] can give is accepted, so encoding it again gives the same bytes.
    pub fn decode(mut bytes: &[u8]) -> Option<Self> {
        let versions = bytes.try_get_u16().ok()?..=bytes.try_get_u16().ok()?;
        let from = InstanceId(bytes.try_get_i32().ok()?);
        let to = InstanceId(bytes.try_get_i32().ok()?);
        let incarnation = Incarnation(bytes.try_get_u64().ok()?);
        let (&nonce, cluster) = bytes.split_first_chunk()?;
        let cluster = str::from_utf8(cluster).ok()?.to_owned();
        Some(Self { versions, from, to, incarnation, nonce, cluster })
    }
}

/// What the other side speaks, going by its first four bytes.
#[derive(Clone, Copy)]
pub enum Language {
    Peer,
    Tls,
    Http,
    Kafka,
    Unknown,
}

impl Language {
    pub fn of(opening: [u8; 4]) -> Self {
        match &opening {
            &MAGIC => Self::Peer,
            [TLS_HANDSHAKE | TLS_ALERT, 3, ..] => Self::Tls,
            b"GET " | b"HEAD" | b"POST" | b"PUT " | b"PRI " | b"HTTP" => Self::Http,
            // The length of a first request, which is small.
            [0, 0, ..] => Self::Kafka,
            _ => Self::Unknown,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_layout_never_changes() {
        let (from, to) = (InstanceId(3), InstanceId(4));
        let greeting = Greeting {
            versions: 1..=2,
            from,
            to,
            incarnation: Incarnation(5),
            nonce: [6; 32],
            cluster: "id".into(),
        };
        let numbers = [0, 1, 0, 2, 0, 0, 0, 3, 0, 0, 0, 4, 0, 0, 0, 0, 0, 0, 0, 5];
        let bytes = [&numbers[..], &[6; 32], b"id"].concat();
        assert_eq!(greeting.encode(), bytes);
        assert_eq!(Greeting::decode(&bytes), Some(greeting));
        assert!((0..52).all(|cut| Greeting::decode(&bytes[..cut]).is_none()));
    }
}
