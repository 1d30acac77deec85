//! The ACL requests on a server that has no authorizer.

use crate::side::Side;
use crate::support::acls::{self, Acl, READ, TOPIC};

pub fn unused(side: &mut Side) {
    let acl = Acl::allow("alice", READ, (TOPIC, "t"));
    side.check("create", &acls::create([&acl]));
    side.check("describe", &acl.describe());
    side.check("delete", &acls::delete([&acl]));
}
