//! Why a connection between instances is refused or ends. "It" is always the other side, so that
//! the same words serve the instance that dials and the one that accepts.

use std::io;
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::disk::DiskError;
use crate::security::FileError;
use crate::types::InstanceId;

#[derive(Debug, thiserror::Error)]
pub enum ChannelError {
    #[error("the connection was closed")]
    Closed,
    #[error("no byte has moved for {0:?}")]
    Silent(Duration),
    #[error("a message of {size} bytes is over the limit of {max}")]
    Oversized { size: u64, max: usize },
    #[error("there is no memory for a message of {0} bytes")]
    NoMemory(usize),
    #[error("an earlier message was only partly sent")]
    Torn,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Disk(#[from] DiskError),

    #[error("the connection and its handshake took more than {0:?}")]
    Slow(Duration),
    #[error("it closed the connection without a greeting; is that address a peer port?")]
    NoGreeting,
    #[error(
        "it is not an instance, and seems to speak {0}; the peer port is only for the site's instances"
    )]
    Stranger(&'static str),
    #[error("it uses TLS and this instance does not; set peer.tls on every instance or on none")]
    TlsThereOnly,
    #[error("this instance uses TLS and it does not; set peer.tls on every instance or on none")]
    TlsHereOnly,
    #[error(
        "TLS failed: {0}; each peer.tls.cert must come from peer.tls.ca and name the advertised host"
    )]
    Tls(rustls::Error),
    #[error(transparent)]
    HostName(#[from] FileError),
    #[error(
        "it speaks peer protocol versions {theirs:?}, and this instance {ours:?}; upgrade the older one"
    )]
    NoCommonVersion { ours: RangeInclusive<u16>, theirs: RangeInclusive<u16> },
    #[error(
        "it belongs to another site, with cluster id {theirs:?} rather than {ours:?}; check site.name and peer.advertise"
    )]
    OtherSite { ours: String, theirs: String },
    #[error(
        "instance {wanted} was dialled, and instance {found} is at that address; check instance {wanted}'s peer.advertise"
    )]
    WrongInstance { wanted: InstanceId, found: InstanceId },
    #[error("site.secret is not the same on both sides, or something between them opens their TLS")]
    WrongSecret,
    #[error("it asks for a service that this release lacks; upgrade this instance")]
    UnknownPurpose,
}

impl ChannelError {
    /// Makes sense of a failed TLS handshake.
    pub(super) fn from_tls(error: io::Error) -> Self {
        match error.downcast() {
            Ok(rustls::Error::InvalidMessage(rustls::InvalidMessage::InvalidContentType)) => {
                Self::TlsHereOnly
            }
            Ok(error) => Self::Tls(error),
            Err(error) => Self::Io(error),
        }
    }

    /// Whether the other side closed the connection, in whichever way.
    pub fn is_hang_up(&self) -> bool {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        match self {
            Self::Io(error) => matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof),
            other => matches!(other, Self::Closed),
        }
    }
}
