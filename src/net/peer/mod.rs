//! The connection between two instances of a site: messages with a length, after a handshake in
//! which each proves `site.secret` to the other. What a message means is the caller's affair.

mod calls;
mod channel;
mod error;
mod greeting;
mod handshake;
mod inbox;
mod listener;
mod purpose;
#[cfg(test)]
mod tests;

pub use calls::{Calls, Message, Unanswered, serve_calls};
pub use channel::Channel;
pub use error::ChannelError;
pub use handshake::{Credentials, Peer};
pub use listener::serve_peers;
pub use purpose::Purpose;
