//! What a classic group does when its members move to the consumer protocol, or back.

use super::round::Contract;
use super::{ClassicGroup, Generation, Offer, State, StoredMember};
use crate::group::{GroupError, Name, Step};

impl ClassicGroup {
    pub fn generation(&self) -> Generation {
        self.generation
    }

    pub fn protocol(&self) -> Option<&Name> {
        self.protocol.as_ref()
    }

    /// One of those that come with Kafka's clients, or none yet.
    pub fn has_stock_assignor(&self) -> bool {
        self.protocol.as_deref().is_none_or(|protocol| Contract::of(protocol).is_some())
    }

    pub fn members_with_offers(&self) -> impl Iterator<Item = (StoredMember, &[Offer])> {
        self.members.iter().map(|member| (member.stored(None), &member.offers[..]))
    }

    /// Tells the members that wait for an answer to join again, which they will do elsewhere.
    pub fn send_away(&mut self, step: &mut Step) {
        let error = GroupError::RebalanceInProgress;
        self.members.update_all(|member| member.refuse_waiting(error, step));
    }

    /// As when it has come from the consumer protocol. Only a leader notices that topics grow.
    pub fn lacks_leader(&self) -> bool {
        self.state == State::Stable && self.leader.is_none()
    }

    pub fn find_leader(&mut self, step: &mut Step) {
        if self.lacks_leader() {
            self.renew_sessions(step.now);
            self.rebalance("it has come from the consumer protocol", step);
        }
    }
}
