//! What protects a connection: TLS, the SASL mechanisms by which a client logs in, and ACLs.

pub mod acl;
mod derivations;
mod files;
pub mod http;
pub mod oauth;
mod principal;
mod realm;
pub mod sasl;
mod source;
mod subject;
#[cfg(test)]
pub mod testing;
pub mod tls;
mod watched;

pub use files::{FileError, check_files};
pub use principal::Principal;
pub use realm::{Denial, Progress, Realm, Server};
pub use source::{Lanes, Source};
pub use watched::Watched;

use aws_lc_rs::{constant_time, digest};

/// Takes the same time wherever the two differ, and whether or not their lengths do.
pub fn same_secret(a: &[u8], b: &[u8]) -> bool {
    let [a, b] = [a, b].map(|secret| digest::digest(&digest::SHA256, secret));
    constant_time::verify_slices_are_equal(a.as_ref(), b.as_ref()).is_ok()
}

/// From the kernel. aws-lc's own generator would first gather entropy, for most of a start's time.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system gives random bytes");
    bytes
}
