use Operation::*;
use Pattern::*;
use Permission::*;

use super::*;

/// On topics, for alice at any host. A name that ends in `+` is a prefix.
fn acl(permission: Permission, operation: Operation, name: &str) -> Acl {
    let (name, pattern) = name.strip_suffix('+').map_or((name, Literal), |it| (it, Prefixed));
    let (name, principal, host) = (name.into(), "User:alice".into(), "*".into());
    Acl { resource: Resource::Topic, name, pattern, principal, host, operation, permission }
}

fn site(all: &[Acl]) -> Acls {
    let mut acls = Acls::default();
    all.iter().for_each(|acl| acls.set(acl.id(), Some(acl.clone())));
    acls
}

fn subject(user: &str, host: &str) -> Subject {
    Subject { principal: Principal::user(user), host: host.parse().unwrap() }
}

fn alice(all: &[Acl]) -> Rights {
    site(all).rights(&subject("alice", "10.0.0.1"), Resource::Topic)
}

#[test]
fn a_denial_prevails_however_wide_it_is() {
    let rights =
        alice(&[acl(Allow, Read, "*"), acl(Deny, All, "pay+"), acl(Allow, Read, "payday")]);
    let allowed = ["pa", "pay", "payday", "paz"].map(|name| rights.allow(Read, name));
    assert_eq!(allowed, [true, false, false, true]);
    assert!(!alice(&[]).allow(Describe, "pa"));
}

#[test]
fn a_star_is_a_wildcard_only_as_a_whole_literal_name() {
    let rights = alice(&[acl(Allow, Read, "*+"), acl(Allow, Read, "a*")]);
    assert_eq!(["ab", "a*", "*b"].map(|name| rights.allow(Read, name)), [false, true, true]);
}

#[test]
fn only_what_is_allowed_implies_describing() {
    let implied = |given| {
        let rights = alice(&[acl(Allow, given, "t")]);
        let all = Resource::Topic.operations().iter().copied();
        Vec::from_iter(all.filter(|it| *it != given && rights.allow(*it, "t")))
    };
    [Read, Write, Delete, Alter].into_iter().for_each(|it| assert_eq!(implied(it), [Describe]));
    assert_eq!(implied(AlterConfigs), [DescribeConfigs]);
    assert_eq!(implied(Create), []);
    assert!(alice(&[acl(Allow, All, "t"), acl(Deny, Read, "t")]).allow(Describe, "t"));
    assert!(alice(&[acl(Allow, Read, "t"), acl(Deny, Describe, "t")]).allow(Read, "t"));
}

#[test]
fn a_host_is_an_address_in_any_spelling() {
    let from = |written: &str, host| {
        let acls = site(&[Acl { host: written.into(), ..acl(Allow, Read, "t") }]);
        acls.rights(&subject("alice", host), Resource::Topic).allow(Read, "t")
    };
    assert!(from("10.0.0.1", "10.0.0.1") && from("10.0.0.1", "::ffff:10.0.0.1"));
    assert!(from("0:0:0:0:0:0:0:1", "::1") && from("::1", "::1"));
    assert!(!from("10.0.0.1", "10.0.0.2") && !from("localhost", "127.0.0.1"));
}

#[test]
fn some_resource_is_allowed_unless_a_denial_takes_in_every_allowed_one() {
    let some = |allowed, denied| {
        alice(&[acl(Allow, Write, allowed), acl(Deny, Write, denied)]).allow_some(Write)
    };
    assert!(some("*", "a+") && some("a+", "a") && some("a+", "ab+") && some("a", "b"));
    assert!(!some("*", "*") && !some("a", "*") && !some("a", "a") && !some("ab+", "a+"));
    assert!(!alice(&[acl(Allow, Read, "*")]).allow_some(Write));
}

#[test]
fn rights_that_were_taken_stay_as_they_were() {
    let (first, second) = (acl(Allow, Read, "a"), acl(Allow, Read, "b"));
    let mut acls = site(std::slice::from_ref(&first));
    let take = |acls: &Acls| acls.rights(&subject("alice", "::1"), Resource::Topic);
    let before = take(&acls);
    acls.set(Uuid::nil(), Some(Acl { principal: "User:bob".into(), ..first }));
    assert_eq!(before, take(&acls));
    acls.set(second.id(), Some(second));
    assert!(before != take(&acls) && !before.allow(Read, "b"));
}

#[test]
fn the_index_decides_as_a_look_at_every_acl_does() {
    let mut random = fastrand::Rng::with_seed(1);
    let name = |random: &mut fastrand::Rng| -> String {
        (0..random.usize(1..5)).map(|_| random.choice(['a', 'b', 'é', 'è', '*']).unwrap()).collect()
    };
    let (mut acls, mut allowed) = (Acls::default(), 0);
    for _ in 0..20_000 {
        let new = Acl {
            resource: random.choice([Resource::Topic, Resource::Group]).unwrap(),
            name: name(&mut random).into(),
            pattern: random.choice([Literal, Prefixed]).unwrap(),
            principal: random.choice(["User:alice", "User:bob", "User:*"]).unwrap().into(),
            host: random.choice(["*", "10.0.0.1", "10.0.0.2"]).unwrap().into(),
            operation: random.choice([All, Read, Describe]).unwrap(),
            permission: random.choice([Allow, Allow, Deny]).unwrap(),
        };
        acls.set(new.id(), Some(new));
        if acls.count() > 100 {
            let old = acls.iter().nth(random.usize(..100)).unwrap().id();
            acls.set(old, None);
        }
        let (name, asked) = (name(&mut random), random.choice([Read, Describe]).unwrap());
        let says = |permission| {
            acls.iter().any(|it| {
                (it.resource, it.permission) == (Resource::Topic, permission)
                    && (&*it.principal != "User:bob" && &*it.host != "10.0.0.2")
                    && (it.covers(&name) && it.speaks_of(asked))
            })
        };
        let rights = acls.rights(&subject("alice", "10.0.0.1"), Resource::Topic);
        assert_eq!(rights.allow(asked, &name), says(Allow) && !says(Deny), "{asked:?} {name}");
        allowed += usize::from(rights.allow(asked, &name));
    }
    assert!((2_000..18_000).contains(&allowed), "{allowed}");
}

#[test]
fn a_filter_picks_by_what_was_written_unless_it_asks_what_covers_a_name() {
    let all = ["*", "or+", "orders", "orders+", "other"].map(|name| acl(Allow, Read, name));
    let picked = |filter: Filter| Vec::from_iter((0..5).filter(|place| filter.picks(&all[*place])));
    let named = |name| Filter { name: Some(name), ..Filter::default() };
    let exactly = || named(NameFilter::Exactly("orders".into()));
    assert_eq!(picked(exactly()), [2, 3]);
    assert_eq!(picked(Filter { pattern: Some(Prefixed), ..exactly() }), [3]);
    assert_eq!(picked(named(NameFilter::Covering("orders".into()))), [0, 1, 2, 3]);
    assert_eq!(picked(named(NameFilter::Exactly("*".into()))), [0]);
    assert!(picked(Filter { principal: Some("User:*".into()), ..Filter::default() }).is_empty());
    assert!(picked(Filter { operation: Some(Describe), ..Filter::default() }).is_empty());
}
