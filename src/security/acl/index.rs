//! A site's ACLs, kept so that a decision looks only at those that bear on it.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::net::IpAddr;
use std::ops::Bound;
use std::sync::Arc;

use super::{Acl, AclId, EVERYONE, Operation, Pattern, Permission, Resource, Subject, WILDCARD};

#[derive(Default)]
pub struct Acls {
    all: BTreeMap<AclId, Arc<Acl>>,
    by_principal: BTreeMap<Arc<str>, BTreeMap<Scope, Arc<Patterns>>>,
}

/// A type of resource, and a host or None for all.
type Scope = (Resource, Option<IpAddr>);

/// One principal's ACLs of one scope.
#[derive(Clone, Debug, Default)]
struct Patterns {
    literal: ByName,
    prefixed: ByName,
}

type ByName = BTreeMap<Arc<str>, Vec<Arc<Acl>>>;

/// The ACLs that bore on one subject and one type of resource when it was taken.
#[derive(Clone, Debug)]
pub struct Rights([Option<Arc<Patterns>>; 4]);

impl Acls {
    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn get(&self, id: AclId) -> Option<&Arc<Acl>> {
        self.all.get(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Acl>> {
        self.all.values()
    }

    /// None removes it.
    pub fn set(&mut self, id: AclId, acl: Option<Acl>) {
        if let Some(old) = self.all.remove(&id) {
            self.edit(&old, |acls| acls.retain(|it| !Arc::ptr_eq(it, &old)));
        }
        if let Some(acl) = acl.map(Arc::new) {
            self.edit(&acl, |acls| acls.push(acl.clone()));
            self.all.insert(id, acl);
        }
    }

    /// Changes the list that `acl` belongs in, and leaves nothing empty behind.
    fn edit(&mut self, acl: &Acl, change: impl FnOnce(&mut Vec<Arc<Acl>>)) {
        let host = match acl.host.parse::<IpAddr>() {
            Ok(address) => Some(address.to_canonical()),
            Err(_) if &*acl.host == WILDCARD => None,
            // As in Kafka, a host name is kept and matches nobody.
            Err(_) => return,
        };
        let scopes = self.by_principal.entry(acl.principal.clone()).or_default();
        let patterns = Arc::make_mut(scopes.entry((acl.resource, host)).or_default());
        let by_name = match acl.pattern {
            Pattern::Literal => &mut patterns.literal,
            Pattern::Prefixed => &mut patterns.prefixed,
        };
        let acls = by_name.entry(acl.name.clone()).or_default();
        change(acls);
        if acls.is_empty() {
            by_name.remove(&acl.name);
        }
        if patterns.literal.is_empty() && patterns.prefixed.is_empty() {
            scopes.remove(&(acl.resource, host));
        }
        if scopes.is_empty() {
            self.by_principal.remove(&acl.principal);
        }
    }

    pub fn rights(&self, subject: &Subject, resource: Resource) -> Rights {
        let [own, shared] =
            [subject.principal.as_str(), EVERYONE].map(|it| self.by_principal.get(it));
        let here = Some(subject.host.to_canonical());
        let places = [(own, None), (own, here), (shared, None), (shared, here)];
        Rights(places.map(|(scopes, host)| scopes?.get(&(resource, host)).cloned()))
    }
}

impl Patterns {
    /// The prefixed ACLs whose names `name` starts with.
    fn prefixes_of<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Arc<Acl>> {
        let mut bound = Bound::Included(name);
        let lists = std::iter::from_fn(move || {
            loop {
                let (key, acls) =
                    self.prefixed.range::<str, _>((Bound::Unbounded, bound)).next_back()?;
                if name.starts_with(&**key) {
                    bound = Bound::Excluded(key);
                    return Some(acls);
                }
                // A prefix of the name that sorts before this key is a prefix of the key too.
                let shared = key.bytes().zip(name.bytes()).take_while(|(a, b)| a == b).count();
                bound = Bound::Included(&name[..name.floor_char_boundary(shared)]);
            }
        });
        lists.flatten()
    }

    fn covering<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Arc<Acl>> {
        let literal = [name, WILDCARD].into_iter().filter_map(|it| self.literal.get(it));
        literal.flatten().chain(self.prefixes_of(name))
    }
}

impl Rights {
    pub fn allow(&self, operation: Operation, name: &str) -> bool {
        let (allows, denies) =
            verdicts(self.patterns().flat_map(|it| it.covering(name)), operation);
        allows && !denies
    }

    /// Whether there can be a resource on which the operation is allowed.
    pub fn allow_some(&self, operation: Operation) -> bool {
        let everywhere = || self.patterns().filter_map(|it| it.literal.get(WILDCARD)).flatten();
        let (allows_all, denies_all) = verdicts(everywhere(), operation);
        if allows_all || denies_all {
            return !denies_all;
        }
        let is_open =
            |prefix| !verdicts(self.patterns().flat_map(|it| it.prefixes_of(prefix)), operation).1;
        self.patterns().any(|it| {
            let mut prefixed = it.prefixed.iter();
            prefixed.any(|(prefix, acls)| verdicts(acls.iter(), operation).0 && is_open(prefix))
                || it.literal.keys().any(|name| self.allow(operation, name))
        })
    }

    fn addresses(&self) -> [Option<*const Patterns>; 4] {
        self.0.each_ref().map(|it| it.as_ref().map(Arc::as_ptr))
    }

    fn patterns(&self) -> impl Iterator<Item = &Patterns> {
        self.0.iter().filter_map(Option::as_deref)
    }
}

/// By identity, which is quick: ACLs that were removed and made again count as others.
impl PartialEq for Rights {
    fn eq(&self, other: &Self) -> bool {
        self.addresses() == other.addresses()
    }
}

impl Eq for Rights {}

impl Hash for Rights {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.addresses().hash(state);
    }
}

/// Whether one of them allows the operation, and whether one denies it.
fn verdicts<'a>(acls: impl Iterator<Item = &'a Arc<Acl>>, operation: Operation) -> (bool, bool) {
    let permissions = acls.filter(|it| it.speaks_of(operation)).map(|it| it.permission);
    permissions.fold((false, false), |(allows, denies), permission| {
        (allows || permission == Permission::Allow, denies || permission == Permission::Deny)
    })
}
