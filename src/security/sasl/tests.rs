use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::scram::{self, Challenge, Credential, Hash, Opening, Terms, USUAL_ITERATIONS};
use super::{SaslError, bearer, plain};

// The example of RFC 7677.
const CLIENT_NONCE: &str = "rOprNGfwEbeRWgbNEkqO";
const SERVER_NONCE: &str = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
const SALT: &str = "W22ZaJ0SNY7soEsUEjb6gQ==";
const PROOF: &str = "dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=";
const SIGNATURE: &[u8] = b"v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";

fn salted(password: &str) -> Vec<u8> {
    let salt = BASE64_STANDARD.decode(SALT).unwrap();
    Hash::Sha256.salted(password.as_bytes(), &salt, USUAL_ITERATIONS)
}

fn challenge(opening: &str) -> (Challenge, Vec<u8>) {
    let salt = BASE64_STANDARD.decode(SALT).unwrap();
    let credential = Credential::new(Hash::Sha256, salt, USUAL_ITERATIONS, &salted("pencil"));
    Opening::read(opening.as_bytes()).unwrap().challenge(Hash::Sha256, credential, SERVER_NONCE)
}

/// The server's verdict on a whole exchange.
fn verdict(opening: &str, password: &str) -> Result<Vec<u8>, SaslError> {
    let (challenge, terms) = challenge(opening);
    challenge.verify(&Terms::read(opening, &terms)?.prove(Hash::Sha256, &salted(password)).0)
}

#[test]
fn both_sides_of_scram_follow_the_rfc() {
    let opening = scram::open("user", CLIENT_NONCE);
    assert_eq!(opening, format!("n,,n=user,r={CLIENT_NONCE}"));
    let (challenge, terms) = challenge(&opening);
    assert_eq!(terms, format!("r={CLIENT_NONCE}{SERVER_NONCE},s={SALT},i=4096").as_bytes());
    let (last, signature) =
        Terms::read(&opening, &terms).unwrap().prove(Hash::Sha256, &salted("pencil"));
    assert_eq!(last, format!("c=biws,r={CLIENT_NONCE}{SERVER_NONCE},p={PROOF}").as_bytes());
    assert_eq!(challenge.verify(&last).unwrap(), SIGNATURE);
    assert_eq!(scram::confirm(SIGNATURE, &signature), Ok(()));
    assert_eq!(scram::confirm(b"v=AAAA", &signature), Err(SaslError::Impostor));
    assert_eq!(scram::confirm(b"e=other-error", &signature), Err(SaslError::Impostor));
}

#[test]
fn a_proof_holds_only_for_its_password_nonce_and_header() {
    assert_eq!(verdict("n,,n=user,r=x", "pen"), Err(SaslError::Credentials));
    let (challenge, _) = challenge(&scram::open("user", CLIENT_NONCE));
    let verify = |header, nonce: &str, proof: &str| {
        challenge.verify(format!("c={header},r={nonce},p={proof}").as_bytes())
    };
    let nonce = [CLIENT_NONCE, SERVER_NONCE].concat();
    assert_eq!(verify("biws", CLIENT_NONCE, PROOF), Err(SaslError::Tampered));
    assert_eq!(verify("eSws", &nonce, PROOF), Err(SaslError::Tampered));
    assert_eq!(verify("biws", &nonce, ""), Err(SaslError::Malformed));
    // Old librdkafka's nonce gets as far as its proof, which has to cover it.
    assert_eq!(
        verify("biws", &[CLIENT_NONCE, &nonce].concat(), PROOF),
        Err(SaslError::Credentials)
    );
}

#[test]
fn a_first_message_is_read_as_clients_write_it() {
    let user = |message: &str| Opening::read(message.as_bytes()).map(|it| it.user);
    assert_eq!(user(&scram::open("a,b==2C", "x")).unwrap(), "a,b==2C");
    assert_eq!(user("n,,n=a=b,r=x").unwrap(), "a=b");
    assert!(verdict("n,a=user,n=user,r=x", "pencil").is_ok());
    assert!(verdict("y,,n=user,r=x,tokenauth=false", "pencil").is_ok());
    assert_eq!(user("n,a=root,n=user,r=x"), Err(SaslError::OtherUser));
    assert!(matches!(user("n,,n=user,r=x,tokenauth=true"), Err(SaslError::Unsupported(_))));
    assert!(matches!(user("p=tls-unique,,n=user,r=x"), Err(SaslError::Unsupported(_))));
    for message in ["", "n,,", "n,,n=,r=x", "n,,n=user", "n,,n=user,r=", "n,,m=x,n=user,r=x"] {
        assert_eq!(user(message), Err(SaslError::Malformed), "{message}");
    }
}

#[test]
fn a_client_refuses_terms_that_would_harm_it() {
    let refusal = |terms: &str| Terms::read("n,,n=user,r=x", terms.as_bytes()).err();
    assert_eq!(refusal("r=xy,s=AAAA,i=4096"), None);
    assert_eq!(refusal("r=xy,s=AAAA,i=1"), Some(SaslError::Iterations(1)));
    assert_eq!(refusal("r=xy,s=AAAA,i=2000000"), Some(SaslError::Iterations(2_000_000)));
    assert_eq!(refusal("r=xy,s=AAAA,i=0"), Some(SaslError::Malformed));
    assert_eq!(refusal("r=x,s=AAAA,i=4096"), Some(SaslError::Tampered));
    assert_eq!(refusal("r=zy,s=AAAA,i=4096"), Some(SaslError::Tampered));
}

#[test]
fn plain_names_one_user() {
    assert_eq!(plain::read(&plain::write("tim", "tanstaaf")), Ok(("tim", "tanstaaf")));
    assert_eq!(plain::read(b"tim\0tim\0x"), Ok(("tim", "x")));
    assert_eq!(plain::read(b"Ursel\0Kurt\0xipj3plmq"), Err(SaslError::OtherUser));
    for message in ["", "tim\0x", "\0\0x", "\0tim\0", "\0tim\0x\0"] {
        assert_eq!(plain::read(message.as_bytes()), Err(SaslError::Malformed), "{message:?}");
    }
}

#[test]
fn a_bearer_token_is_found_among_extensions() {
    let example = b"n,a=user@example.com,\x01host=h\x01port=143\x01auth=Bearer vF9d==\x01\x01";
    assert_eq!(bearer::read(example), Ok(("user@example.com".into(), "vF9d==")));
    assert_eq!(bearer::read(b"n,,\x01auth=bearer t\x01a=b\x01\x01"), Ok((String::new(), "t")));
    assert_eq!(bearer::read(&bearer::write("a,b", "t")), Ok(("a,b".into(), "t")));
    for message in ["\x01", "n,,\x01\x01", "n,,\x01auth=Basic t\x01\x01", "n,,\x01auth=Bearer t"] {
        assert_eq!(bearer::read(message.as_bytes()), Err(SaslError::Malformed), "{message:?}");
    }
}

#[test]
fn no_message_panics_or_passes_for_a_proof() {
    let (challenge, _) = challenge("n,,n=user,r=x");
    let config = Config { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Config::default() };
    proptest!(config, |(text in "(n,,|c=biws|[nyarspic]=|[,=\\x00\\x01é]|AAAA|4096|x|auth=Bearer ){0,12}")| {
        let message = text.as_bytes();
        let _may_be_well_formed = (
            Opening::read(message),
            Terms::read("n,,n=user,r=x", message),
            plain::read(message),
            bearer::read(message),
        );
        prop_assert!(challenge.verify(message).is_err());
    });
}
