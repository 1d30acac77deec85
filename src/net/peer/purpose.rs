//! What a proven connection is for. The dialler says so in its first message, of one byte.

use super::{Channel, ChannelError, Credentials};
use crate::types::{Address, InstanceId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Replication = 0,
    Transactions = 1,
    Links = 2,
    Flow = 3,
    Forwards = 4,
    Inspection = 5,
}

impl Channel {
    /// Connects to the instance `expected`, which advertises `to`.
    pub async fn dial_for(
        purpose: Purpose,
        to: &Address,
        expected: InstanceId,
        me: &Credentials,
    ) -> Result<Self, ChannelError> {
        let mut channel = Self::dial(to, expected, me).await?;
        channel.send(vec![purpose as u8].into()).await?;
        Ok(channel)
    }

    pub async fn purpose(&mut self) -> Result<Purpose, ChannelError> {
        use Purpose::*;
        let said = self.receive().await?;
        let mut known = [Replication, Transactions, Links, Flow, Forwards, Inspection].into_iter();
        known.find(|it| said[..] == [*it as u8]).ok_or(ChannelError::UnknownPurpose)
    }
}
