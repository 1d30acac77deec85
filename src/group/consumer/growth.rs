//! Whom a group refuses when its subscriptions come to more than it has room for.
//!
//! That is only a member whose new subscription awaits a target, and only if it adds something.
//! Topics that grow, or that come to match a regex, cost nobody their place.

use std::collections::{HashMap, HashSet};

use super::matches::{Lens, Matches};
use super::members::Session;
use super::pattern::Names;
use super::{ConsumerGroup, Member};
use crate::group::metrics::at_limit;
use crate::group::{GroupError, Name, Step};
use crate::metadata::Image;
use crate::types::TopicId;

impl ConsumerGroup {
    /// Removes those that would be the first to read some topic, and says if there were any.
    pub(super) fn refuse_new_topics(&mut self, step: &mut Step) -> bool {
        let (image, read) = (step.image, self.topics_in_use(step.image));
        let is_new = |name: &Name| image.topic(name).is_some_and(|it| !read.contains(&it.id));
        let mut verdicts = HashMap::new();
        let ids = self.newcomers_where(|member, _| {
            member.subscription.topics.iter().any(is_new)
                || self.matched(member, image).is_some_and(|names| {
                    *verdicts.entry(names.as_ptr()).or_insert_with(|| names.iter().any(is_new))
                })
        });
        self.refuse(&ids, step)
    }

    /// Removes those whose new regexes have more of `matches` than their old ones had.
    pub(super) fn refuse_new_matches(&mut self, matches: &Matches, step: &mut Step) {
        let image = step.image;
        let shared: HashSet<_> = self.established().filter_map(|it| Lens::of(it, image)).collect();
        let ids = self.newcomers_where(|member, session| {
            Lens::of(member, image).is_some_and(|lens| {
                !shared.contains(&lens)
                    && self.matched(member, image).is_none()
                    && matches.count_for(&lens) > session.matches
            })
        });
        self.refuse(&ids, step);
    }

    /// What is in a target, and what established members subscribe to.
    fn topics_in_use(&self, image: &Image) -> HashSet<TopicId> {
        let lists = self.established().filter_map(|member| self.matched(member, image));
        let named = self.established().flat_map(|member| &member.subscription.topics);
        let names = named.chain(distinct_names(lists));
        let targets = self.members.iter().filter_map(|(it, _)| self.members.target(&it.id));
        let targeted = targets.flat_map(|target| target.iter().map(|key| key.topic));
        names.filter_map(|name| Some(image.topic(name)?.id)).chain(targeted).collect()
    }

    fn established(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|(_, session)| session.waiting.is_none()).map(|(it, _)| &**it)
    }

    fn newcomers_where(&self, mut adds: impl FnMut(&Member, &Session) -> bool) -> Vec<Name> {
        let waiting = self.members.iter().filter(|(_, session)| session.waiting.is_some());
        waiting.filter(|(it, session)| adds(it, session)).map(|(it, _)| it.id.clone()).collect()
    }

    fn refuse(&mut self, ids: &[Name], step: &mut Step) -> bool {
        if !ids.is_empty() {
            self.dismiss(ids, at_limit("join", GroupError::GroupFull), step);
        }
        !ids.is_empty()
    }
}

/// Each name once. A list that many members share is walked once.
pub fn distinct_names<'a>(lists: impl Iterator<Item = &'a Names>) -> HashSet<&'a Name> {
    let mut seen = HashSet::new();
    lists.filter(|names| seen.insert(names.as_ptr())).flat_map(|names| names.iter()).collect()
}
