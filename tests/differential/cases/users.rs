//! SCRAM credentials, and the SASL requests on a listener that needs no login.

use crate::side::Side;
use crate::support::sasl::{
    self, PLAIN, SCRAM_256, SCRAM_512, delete, describe, upsert, upsertion,
};

pub fn no_login(side: &mut Side) {
    side.check("handshake", &sasl::handshake(PLAIN));
    side.check("unknown mechanism", &sasl::handshake("OTHER"));
    side.check("message", &sasl::authenticate("\0user\0password"));
}

pub fn credentials(side: &mut Side) {
    let (user, missing) = (side.name("user"), side.name("missing"));
    let one = upsertion(&user, SCRAM_256, "password");
    let other = upsertion(&user, SCRAM_512, "password");
    let mut unknown = delete(&user, SCRAM_256);
    unknown.deletions[0].mechanism = 0;
    for (case, request) in [
        ("first", upsert(one.clone())),
        ("again", upsert(one.clone().with_iterations(16_384))),
        ("second mechanism", upsert(other.clone())),
        ("both at once", upsert(one.clone()).with_upsertions(vec![one.clone(), other.clone()])),
        ("set and delete", delete(&user, SCRAM_256).with_upsertions(vec![other])),
        ("few iterations", upsert(one.clone().with_iterations(4095))),
        ("many iterations", upsert(one.clone().with_iterations(16_385))),
        ("negative iterations", upsert(one.clone().with_iterations(-1))),
        ("unknown mechanism", upsert(one.clone().with_mechanism(3))),
        ("no name", upsert(one.with_name("".into()))),
        ("delete of an unknown user", delete(&missing, SCRAM_256)),
        ("delete of an unknown mechanism", unknown),
        ("delete of no name", delete("", SCRAM_256)),
        ("nothing", Default::default()),
    ] {
        side.check(case, &request);
    }
    side.settle();
    side.check("known and unknown", &describe(&[&user, &missing, ""]));
    side.check("twice", &describe(&[&user, &user]));
    for (case, all) in [("none", describe(&[])), ("null", describe(&[]).with_users(None))] {
        side.check_part(case, &all, |answer| answer.results.retain(|it| *it.user == user));
    }
    for mechanism in [SCRAM_256, SCRAM_512] {
        side.check(&format!("delete {mechanism}"), &delete(&user, mechanism));
        side.check(&format!("delete {mechanism} again"), &delete(&user, mechanism));
        side.settle();
        side.check(&format!("without {mechanism}"), &describe(&[&user]));
    }
}
