//! Narrows what a regex matches to the topics that its member may describe.

use std::collections::HashMap;

use super::Member;
use super::pattern::{Matches, Names};
use crate::group::Name;
use crate::metadata::Image;
use crate::security::acl::{Operation, Resource, Rights, Subject};

/// What one round of the assignor went by.
#[derive(Default)]
pub struct Visible {
    rights: HashMap<Subject, Rights>,
    /// Members with the same regex and the same rights share a list.
    names: HashMap<(Name, Option<Rights>), Names>,
}

impl Visible {
    /// None if the member has no regex, or one that has yet to be matched.
    pub fn matched(&mut self, member: &Member, matches: &Matches, image: &Image) -> Option<Names> {
        let pattern = member.subscription.pattern.as_ref()?;
        let all = matches.of(pattern)?;
        let rights = member.subject.as_ref().map(|subject| {
            let rights = self.rights.entry(subject.clone());
            rights.or_insert_with(|| image.acls().rights(subject, Resource::Topic)).clone()
        });
        let narrow = |(_, rights): &(Name, Option<Rights>)| match rights {
            Some(it) => {
                all.iter().filter(|name| it.allow(Operation::Describe, name)).cloned().collect()
            }
            None => all.clone(),
        };
        Some(self.names.entry((pattern.clone(), rights)).or_insert_with_key(narrow).clone())
    }

    /// Names may repeat.
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.names.values().flat_map(|names| names.iter())
    }

    pub fn is_behind(&self, image: &Image) -> bool {
        self.rights.iter().any(|(it, rights)| *rights != image.acls().rights(it, Resource::Topic))
    }
}
