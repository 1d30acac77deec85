//! One group: its offsets, and its members under whichever protocol it follows.

use std::collections::HashSet;
use std::time::Instant;

use bytes::Bytes;

use super::classic::{ClassicGroup, State};
use super::consumer::ConsumerGroup;
use super::metrics::Usage;
use super::offsets::Offsets;
use super::{Name, limits};
use crate::types::Timestamp;

/// A replay meets the records of both protocols in any order, so there is a place for each.
pub struct Group {
    /// Empty while `consumer` is in force.
    pub classic: ClassicGroup,
    pub consumer: Option<Box<ConsumerGroup>>,
    pub offsets: Offsets,
    /// When next to look for expired offsets.
    pub review_at: Option<Instant>,
}

impl Group {
    pub fn id(&self) -> &Name {
        self.classic.id()
    }

    /// `None` if the group follows the classic protocol.
    pub fn consumer(&self) -> Option<&ConsumerGroup> {
        self.consumer.as_deref().filter(|group| group.is_in_force())
    }

    pub fn consumer_mut(&mut self) -> Option<&mut ConsumerGroup> {
        self.consumer.as_deref_mut().filter(|group| group.is_in_force())
    }

    pub fn is_empty(&self) -> bool {
        self.consumer().map_or(self.classic.state() == State::Empty, |it| it.member_count() == 0)
    }

    pub fn empty_since(&self) -> Option<Timestamp> {
        self.consumer().map_or(self.classic.empty_since(), ConsumerGroup::empty_since)
    }

    /// The names of the topics that members read; `None` when that cannot be told.
    pub fn subscribed_topics(&self) -> Option<HashSet<Bytes>> {
        let classic = || self.classic.subscribed_topics();
        self.consumer().map_or_else(classic, ConsumerGroup::subscribed_topics)
    }

    pub fn deadline(&self) -> Option<Instant> {
        let members =
            self.consumer().map_or(self.classic.next_deadline(), ConsumerGroup::next_deadline);
        members.into_iter().chain(self.review_at).min()
    }

    pub fn usage(&self) -> Usage {
        let own = limits::GROUP_COST + self.id().len();
        let consumer = self.consumer.as_deref().map_or(0, ConsumerGroup::bytes);
        Usage {
            groups: 1,
            members: self.consumer().map_or(self.classic.member_count(), |it| it.member_count()),
            offsets: self.offsets.count(),
            bytes: own + self.classic.bytes() + consumer + self.offsets.bytes(),
        }
    }
}
