use std::time::Duration;

use aws_lc_rs::hmac;
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use serde_json::{Value, json};

use super::keys::KeySet;
use super::token::{Grant, TokenError, verify};
use crate::config::{Config, OAuthConfig};

const NOW: u64 = 1_000_000;

fn config() -> OAuthConfig {
    let text = "[security]\noauthbearer = { jwks = 'k', issuer = 'us', audience = 'kafka' }\n\
        [[listener]]\nsasl = ['OAUTHBEARER']";
    Config::parse(text).unwrap().security.oauthbearer.unwrap()
}

fn pair(seed: u8) -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap()
}

fn public(seed: u8) -> Value {
    let x = BASE64.encode(pair(seed).public_key());
    json!({ "kty": "OKP", "crv": "Ed25519", "kid": seed.to_string(), "x": x })
}

fn claims() -> Value {
    json!({ "iss": "us", "aud": "kafka", "sub": "ann", "exp": NOW + 60 })
}

fn token(header: &Value, claims: &Value, sign: impl Fn(&[u8]) -> Vec<u8>) -> String {
    let signed = [header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
    format!("{signed}.{}", BASE64.encode(sign(signed.as_bytes())))
}

fn by(seed: u8) -> impl Fn(&[u8]) -> Vec<u8> {
    move |message| pair(seed).sign(message).as_ref().to_vec()
}

fn check(token: &str, keys: &[Value]) -> Result<Grant, TokenError> {
    let keys = KeySet::parse(json!({ "keys": keys }).to_string().as_bytes()).unwrap();
    verify(token, &keys, &config(), Duration::from_secs(NOW))
}

#[test]
fn each_claim_is_checked() {
    let with = |name: &str, value: Value| {
        let mut claims = claims();
        claims[name] = value;
        claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        let token = token(&json!({ "alg": "EdDSA", "kid": "1" }), &claims, by(1));
        check(&token, &[public(1)]).map(|grant| grant.lifetime.as_secs())
    };
    assert_eq!(with("aud", json!(["other", "kafka"])), Ok(90));
    assert_eq!(with("nbf", json!(NOW + 30)), Ok(90));
    assert_eq!(with("exp", json!(NOW - 29)), Ok(1));
    assert_eq!(with("exp", json!(1e300)), Ok(24 * 24 * 3600));
    for (name, wrong, error) in [
        ("iss", vec![json!("them"), json!(["us"]), Value::Null], TokenError::Issuer),
        ("aud", vec![json!("kafka2"), json!([]), Value::Null], TokenError::Audience),
        ("exp", vec![json!(NOW - 30), json!("9999999999"), Value::Null], TokenError::Expired),
        ("nbf", vec![json!(NOW + 31), json!("0")], TokenError::Early),
        ("sub", vec![json!(""), json!(7), Value::Null], TokenError::User),
    ] {
        for value in wrong {
            assert_eq!(with(name, value.clone()), Err(error), "{name}: {value}");
        }
    }
}

#[test]
fn only_the_named_keys_own_signature_passes() {
    let keys = [public(1), public(2)];
    let verdict = |header: Value, seed| check(&token(&header, &claims(), by(seed)), &keys).err();
    assert_eq!(verdict(json!({ "alg": "EdDSA", "kid": "2" }), 2), None);
    assert_eq!(verdict(json!({ "alg": "EdDSA", "kid": "1" }), 2), Some(TokenError::Signature));
    assert_eq!(verdict(json!({ "alg": "ES256", "kid": "1" }), 1), Some(TokenError::UnknownKey));
    assert_eq!(verdict(json!({ "alg": "EdDSA" }), 1), Some(TokenError::UnknownKey));
    let own_key = json!({ "alg": "EdDSA", "kid": "3", "jwk": public(3) });
    assert_eq!(verdict(own_key, 3), Some(TokenError::UnknownKey));
    let critical = json!({ "alg": "EdDSA", "kid": "1", "crit": ["b64"] });
    assert_eq!(verdict(critical, 1), Some(TokenError::Malformed));

    let nameless = token(&json!({ "alg": "EdDSA" }), &claims(), by(1));
    assert!(check(&nameless, &keys[..1]).is_ok());
    for (name, value) in [("use", "enc"), ("alg", "ES256")] {
        let mut key = public(1);
        key[name] = value.into();
        assert_eq!(check(&nameless, &[key]), Err(TokenError::UnknownKey));
    }
}

#[test]
fn neither_none_nor_a_shared_secret_is_a_signature() {
    let secret = pair(1).public_key().as_ref().to_vec();
    let keys = [public(1), json!({ "kty": "oct", "kid": "1", "k": BASE64.encode(&secret) })];
    let key = hmac::Key::new(hmac::HMAC_SHA256, &secret);
    let keyed = |message: &[u8]| hmac::sign(&key, message).as_ref().to_vec();
    for forged in [
        token(&json!({ "alg": "none", "kid": "1" }), &claims(), |_| Vec::new()),
        token(&json!({ "alg": "HS256", "kid": "1" }), &claims(), keyed),
    ] {
        assert_eq!(check(&forged, &keys), Err(TokenError::Algorithm));
    }
}
