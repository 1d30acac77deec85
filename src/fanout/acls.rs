//! Brings the ACLs of a link's topics and groups from the primary.
//!
//! A copy never reaches beyond what the link selects. So a pattern stays one only if the link
//! selects everything, and otherwise becomes a literal ACL for each name that it covers.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::offsets::Reading;
use super::primary::Primary;
use super::running::{Fanout, Link};
use crate::config::LinkConfig;
use crate::metadata::{AclChange, Image, MAX_ACLS};
use crate::security::acl::{Acl, Pattern, Resource, WILDCARD};
use crate::types::blocking;

pub const CHORE: &str = "copy ACLs";

/// The names, on the primary, that a link has met.
struct Names {
    topics: BTreeSet<String>,
    groups: BTreeSet<String>,
}

/// Makes the link's copies those of the primary's ACLs.
pub async fn copy(
    fanout: &Fanout,
    link: &Link,
    primary: &mut Primary,
    reading: &Reading,
) -> Result<(), String> {
    let changes = changes(fanout, link, primary, reading).await?;
    let stored = fanout.site.metadata.change_copied_acls(link.name(), changes).await;
    stored.map_err(|error| error.to_string())
}

/// What [`copy`] would do.
pub async fn changes(
    fanout: &Fanout,
    link: &Link,
    primary: &mut Primary,
    reading: &Reading,
) -> Result<Vec<AclChange>, String> {
    let metadata = fanout.site.metadata.clone();
    let topics: BTreeSet<_> = link.followed(&metadata.image()).into_keys().collect();
    if !link.config.acls || topics.is_empty() {
        return Ok(Vec::new());
    }
    let theirs = primary.acls().await.map_err(|error| error.to_string())?;
    let followed: BTreeSet<_> = topics.iter().map(|name| link.local_name(name)).collect();
    let groups = reading.groups.iter().filter(|it| link.follows_group(it)).cloned().collect();
    let (config, knows_groups) = (link.config.clone(), reading.failure.is_none());
    blocking(move || {
        let names = Names { topics, groups };
        let copies = theirs.iter().flat_map(|acl| copies(acl, &config, &names));
        let wanted: BTreeSet<_> = copies.take(MAX_ACLS + 1).collect();
        if wanted.len() > MAX_ACLS {
            return Err(format!("they come to more than a site's {MAX_ACLS}"));
        }
        // What is missing from `wanted` only because it is out of sight stays.
        let stays = |image: &Image, acl: &Acl| match (acl.resource, acl.pattern) {
            (Resource::Topic, Pattern::Literal) => {
                !followed.contains(&*acl.name) && image.topic(&acl.name).is_some()
            }
            (Resource::Group, Pattern::Literal) => !knows_groups && !is_every_group(&config),
            _ => false,
        };
        let wanted = wanted.into_iter().map(|acl| (acl.id(), Arc::new(acl))).collect();
        let image = metadata.image();
        Ok(image.acl_changes(&config.name, wanted, |acl| stays(&image, acl)))
    })
    .await
}

fn is_every_group(link: &LinkConfig) -> bool {
    link.groups.as_ref().is_some_and(|it| it.to_string() == ".*")
}

fn copies(acl: &Acl, link: &LinkConfig, names: &Names) -> Vec<Acl> {
    let copy = |pattern, name: String| Acl { pattern, name: name.into(), ..acl.clone() };
    let each = |names: &BTreeSet<String>, prefix: &str| {
        let from = if acl.is_wildcard() { "" } else { &acl.name };
        let covered = names.range(from.to_owned()..).take_while(|name| acl.covers(name));
        covered.map(|name| copy(Pattern::Literal, format!("{prefix}{name}"))).collect()
    };
    let (prefix, is_one) = (&link.prefix, acl.pattern == Pattern::Literal && !acl.is_wildcard());
    let mut copies = match acl.resource {
        Resource::Topic if !link.selector.is_everything() => each(&names.topics, prefix),
        Resource::Topic if acl.is_wildcard() && !prefix.is_empty() => {
            vec![copy(Pattern::Prefixed, prefix.clone())]
        }
        Resource::Topic => vec![copy(acl.pattern, format!("{prefix}{}", acl.name))],
        Resource::Group if is_every_group(link) => vec![acl.clone()],
        Resource::Group if is_one => {
            let follows = link.groups.as_ref().is_some_and(|it| it.matches(&acl.name));
            Vec::from_iter(follows.then(|| acl.clone()))
        }
        Resource::Group => each(&names.groups, ""),
        _ => Vec::new(),
    };
    // A group may be named like the wildcard.
    copies.retain(|it| it.check().is_ok() && (&*it.name != WILDCARD || it == acl));
    copies
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::security::acl::{Operation, Permission};
    use crate::types::Selector;

    /// A name that ends in `~` is a prefix.
    fn check(link: (&str, &str, &str), resource: Resource, name: &str, expected: &[&str]) {
        let (filter, prefix, groups) = link;
        let link = LinkConfig {
            name: "l".into(),
            selector: Selector::from_filter(filter).unwrap(),
            prefix: prefix.into(),
            groups: crate::config::Pattern::new(groups).ok(),
            acls: true,
            config: Default::default(),
            delete_with_source: false,
        };
        let acl = |name: &str| Acl {
            resource,
            name: name.trim_end_matches('~').into(),
            pattern: if name.ends_with('~') { Pattern::Prefixed } else { Pattern::Literal },
            principal: "User:a".into(),
            host: "*".into(),
            operation: Operation::Read,
            permission: Permission::Allow,
        };
        let names = || ["a.x", "a.y", "b"].map(String::from).into();
        let copies = copies(&acl(name), &link, &Names { topics: names(), groups: names() });
        assert_eq!(copies, Vec::from_iter(expected.iter().map(|name| acl(name))));
    }

    #[test]
    fn a_pattern_is_narrowed_to_the_names_that_the_link_has() {
        let link = ("a.*, b", "hq.", "a.*|b");
        check(link, Resource::Topic, "*", &["hq.a.x", "hq.a.y", "hq.b"]);
        check(link, Resource::Topic, "a~", &["hq.a.x", "hq.a.y"]);
        check(link, Resource::Topic, "b", &["hq.b"]);
        check(link, Resource::Topic, "a", &[]);
        check(link, Resource::Group, "a~", &["a.x", "a.y"]);
        check(link, Resource::Group, "a.new", &["a.new"]);
        check(link, Resource::Group, "c", &[]);
        check(link, Resource::TransactionalId, "*", &[]);
    }

    #[test]
    fn a_link_of_everything_keeps_patterns_under_its_prefix() {
        check(("*", "", ".*"), Resource::Topic, "*", &["*"]);
        check(("*", "", ".*"), Resource::Group, "a~", &["a~"]);
        check(("*", "hq.", ""), Resource::Topic, "*", &["hq.~"]);
        check(("*", "hq.", ""), Resource::Topic, "a~", &["hq.a~"]);
        check(("*", "hq.", ""), Resource::Group, "b", &[]);
    }
}
