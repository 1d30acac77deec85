//! Sockets: framing, listeners, the memory that requests and responses may take, and the
//! connections between a site's instances.
//!
//! This layer moves frames and keeps answers in order. What a frame means is a [`Session`]'s affair.

pub mod acls;
mod budget;
mod client;
#[cfg(test)]
mod client_tests;
mod connection;
mod door;
mod frames;
mod listener;
mod login;
mod outgoing;
mod peer;
mod settings;
mod spares;
mod throttle;
mod transport;

pub use budget::Budget;
pub use client::{Client, ClientError, Tags};
pub use connection::{Dismissal, Session, Step};
pub use listener::{Accepted, Listener};
pub use outgoing::Outgoing;
pub use peer::{
    Calls, Channel, ChannelError, Credentials, Message, Peer, Purpose, Unanswered, serve_calls,
    serve_peers,
};
pub use settings::ClientSettings;
pub use transport::Transport;

/// Why the server closes a connection.
#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("a frame claims {size} bytes, and max_request_size is {max}")]
    Size { size: i32, max: usize },
    #[error("a frame claims {0} bytes before its login; does it speak TLS, or not Kafka?")]
    EarlySize(i32),
    #[error("its TLS handshake has failed: {0}")]
    Tls(String),
    #[error("it has not logged in within security.login_timeout, or before its place was needed")]
    Late,
    #[error("the peer left in the middle of a frame")]
    Truncated,
    #[error("the peer is too slow for the memory that it holds")]
    Stalled,
    #[error("its answer takes {0} bytes, and flow.memory is used up")]
    NoMemory(usize),
    #[error("{0}")]
    Refused(String),
    /// The session has said why, if that is worth saying.
    #[error("the client is sent away")]
    Dismissed,
    #[error("the client is to try another address")]
    Rejected,
    /// The network's doing, and as ordinary as a client going away.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Fault {
    /// A peer that only opens and closes a connection, as a probe does, is at no fault.
    fn from_handshake(error: std::io::Error) -> Self {
        match error.downcast() {
            Ok(rustls::Error::InvalidMessage(rustls::InvalidMessage::InvalidContentType)) => {
                Self::Tls("it does not speak TLS".into())
            }
            Ok(error) => Self::Tls(error.to_string()),
            Err(error) => Self::Io(error),
        }
    }
}
