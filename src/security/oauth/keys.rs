//! An issuer's public keys (RFC 7517), and the signature algorithms that go with each (RFC 7518).
//!
//! Only asymmetric algorithms exist here, so neither `none` nor a public key used as an HMAC secret
//! can pass. `jsonwebtoken` would bring a second cryptography library, or more of this one.

use aws_lc_rs::signature::{
    self, RsaPublicKeyComponents, UnparsedPublicKey, VerificationAlgorithm,
};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::Deserialize;

use super::TokenError;

#[derive(Default)]
pub struct KeySet(Vec<Key>);

struct Key {
    id: Option<String>,
    /// The one algorithm that its issuer allows for it, if the issuer says.
    algorithm: Option<String>,
    material: Material,
}

enum Material {
    Rsa(RsaPublicKeyComponents<Vec<u8>>),
    Curve { name: String, point: Vec<u8> },
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Written {
    kty: String,
    kid: Option<String>,
    alg: Option<String>,
    r#use: Option<String>,
    n: String,
    e: String,
    crv: String,
    x: String,
    y: String,
}

pub fn decoded(text: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok()
}

impl KeySet {
    /// Skips the keys that are of no use for checking signatures, as RFC 7517 asks.
    pub fn parse(json: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Set {
            keys: Vec<serde_json::Value>,
        }
        // The parser's own message may quote the file, which may be the wrong one and secret.
        let set: Set =
            serde_json::from_slice(json).map_err(|_| r#"it is not JSON with a list of "keys""#)?;
        let written = set.keys.into_iter().filter_map(|key| serde_json::from_value(key).ok());
        Ok(Self(written.filter_map(Key::new).collect()))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// A token that names no key is checked only if one key alone fits its algorithm.
    pub(super) fn verify(
        &self,
        id: Option<&str>,
        algorithm: &str,
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), TokenError> {
        let scheme = Scheme::named(algorithm).ok_or(TokenError::Algorithm)?;
        let mut fitting = self.0.iter().filter(|key| {
            id.is_none_or(|id| key.id.as_deref() == Some(id))
                && key.algorithm.as_deref().is_none_or(|only| only == algorithm)
                && scheme.fits(&key.material)
        });
        let (Some(key), None) = (fitting.next(), fitting.find(|_| id.is_none())) else {
            return Err(TokenError::UnknownKey);
        };
        let checked = match (scheme, &key.material) {
            (Scheme::Rsa(padding), Material::Rsa(key)) => key.verify(padding, message, signature),
            (Scheme::Curve(_, how), Material::Curve { point, .. }) => {
                UnparsedPublicKey::new(how, point).verify(message, signature)
            }
            _ => unreachable!("the key fits the scheme"),
        };
        checked.map_err(|_| TokenError::Signature)
    }
}

impl Key {
    fn new(key: Written) -> Option<Self> {
        // Some issuers leave Java's sign byte in front of a number.
        let number = |text| Some(decoded(text)?.into_iter().skip_while(|it| *it == 0).collect());
        let material = match key.kty.as_str() {
            _ if key.r#use.is_some_and(|it| it != "sig") => return None,
            "RSA" => {
                Material::Rsa(RsaPublicKeyComponents { n: number(&key.n)?, e: number(&key.e)? })
            }
            "EC" => {
                let uncompressed = [vec![4], decoded(&key.x)?, decoded(&key.y)?].concat();
                Material::Curve { name: key.crv, point: uncompressed }
            }
            "OKP" => Material::Curve { name: key.crv, point: decoded(&key.x)? },
            _ => return None,
        };
        Some(Self { id: key.kid, algorithm: key.alg, material })
    }
}

#[derive(Clone, Copy)]
enum Scheme {
    Rsa(&'static signature::RsaParameters),
    Curve(&'static str, &'static dyn VerificationAlgorithm),
}

impl Scheme {
    fn named(algorithm: &str) -> Option<Self> {
        Some(match algorithm {
            "RS256" => Self::Rsa(&signature::RSA_PKCS1_2048_8192_SHA256),
            "RS384" => Self::Rsa(&signature::RSA_PKCS1_2048_8192_SHA384),
            "RS512" => Self::Rsa(&signature::RSA_PKCS1_2048_8192_SHA512),
            "PS256" => Self::Rsa(&signature::RSA_PSS_2048_8192_SHA256),
            "PS384" => Self::Rsa(&signature::RSA_PSS_2048_8192_SHA384),
            "PS512" => Self::Rsa(&signature::RSA_PSS_2048_8192_SHA512),
            "ES256" => Self::Curve("P-256", &signature::ECDSA_P256_SHA256_FIXED),
            "ES384" => Self::Curve("P-384", &signature::ECDSA_P384_SHA384_FIXED),
            "ES512" => Self::Curve("P-521", &signature::ECDSA_P521_SHA512_FIXED),
            "EdDSA" | "Ed25519" => Self::Curve("Ed25519", &signature::ED25519),
            _ => return None,
        })
    }

    fn fits(self, material: &Material) -> bool {
        match (self, material) {
            (Self::Rsa(_), Material::Rsa(_)) => true,
            (Self::Curve(wanted, _), Material::Curve { name, .. }) => wanted == name,
            _ => false,
        }
    }
}
