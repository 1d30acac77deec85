//! SASL's messages, and selectors.

use std::num::NonZeroU32;

use crate::security::sasl::scram::{self, Credential, Hash, Opening, Terms};
use crate::security::sasl::{bearer, plain};
use crate::types::{OFFSETS_TOPIC, Selector};

pub fn logins() -> Vec<Vec<u8>> {
    let proof = "A".repeat(43);
    vec![
        format!("n,,n=u=2Cx,r=abc\nc=biws,r=abcdef,p={proof}=").into(),
        format!("n,a=u,n=u,r=abc,tokenauth=false\nr=abcdef,s=c2FsdA==,i=4096\nv={proof}=").into(),
        plain::write("user", "password"),
        bearer::write("user", "a.b.c"),
    ]
}

/// Two messages, with a line end between them. Without the password, neither side is convinced.
pub fn log_in(input: &[u8]) {
    let (first, second) =
        input.split_at(input.iter().position(|it| *it == b'\n').unwrap_or(input.len()));
    let second = second.get(1..).unwrap_or_default();
    if let Ok(opening) = Opening::read(first) {
        let credential = Credential::new(Hash::Sha256, b"salt".into(), NonZeroU32::MIN, b"unknown");
        assert!(opening.challenge(Hash::Sha256, credential, "def").0.verify(second).is_err());
        assert_eq!(
            Opening::read(scram::open(&opening.user, "abc").as_bytes()).unwrap().user,
            opening.user
        );
    }
    if let Ok(terms) = Terms::read(&scram::open("u", "abc"), second) {
        assert!(scram::confirm(first, &terms.prove(Hash::Sha256, b"unknown").1).is_err());
    }
    if let Ok((user, password)) = plain::read(input) {
        assert_eq!(plain::read(&plain::write(user, password)).unwrap(), (user, password));
    }
    let _read_or_not = bearer::read(input);
}

pub fn selectors() -> Vec<Vec<u8>> {
    [
        "prices.*, a*b\nprices.eu",
        "?prices//\nprices.eu",
        "*pr.*s/e[u-x]/\nprices.eu.gold",
        "#>a////?b/c\nb.c",
    ]
    .map(Into::into)
    .into()
}

/// A selection and a name, with a line end between them. It selects the same once it is stored.
pub fn select(input: &[u8]) {
    let Some((text, name)) = str::from_utf8(input).ok().and_then(|it| it.split_once('\n')) else {
        return;
    };
    for selector in
        [Selector::from_filter(text), Selector::from_selector(text)].into_iter().flatten()
    {
        let stored: Selector =
            serde_json::from_str(&serde_json::to_string(&selector).unwrap()).unwrap();
        assert_eq!(stored.selects(name), selector.selects(name));
        assert!(!selector.selects(OFFSETS_TOPIC));
    }
}
