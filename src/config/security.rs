//! The `[security]` section: who may log in, and how.

use std::collections::{BTreeSet, HashSet};
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use hyper::Uri;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::secret::either_form;
use super::{Secret, value};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [security] section")]
pub struct SecurityConfig {
    #[serde(deserialize_with = "value::boolean")]
    pub authorize: bool,
    /// Their names, without `User:`.
    #[serde(deserialize_with = "super_users")]
    pub super_users: BTreeSet<String>,
    #[serde(deserialize_with = "value::period")]
    pub login_timeout: Duration,
    #[serde(deserialize_with = "value::duration")]
    pub failure_delay: Duration,
    /// Zero lets a session last as long as its connection, or its token.
    #[serde(deserialize_with = "value::duration")]
    pub session_lifetime: Duration,
    pub oauthbearer: Option<OAuthConfig>,
    /// No name comes twice.
    #[serde(rename = "user", deserialize_with = "users")]
    pub users: Vec<UserConfig>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "WrittenUser")]
pub struct UserConfig {
    pub name: String,
    /// None only gives roles to a user who logs in some other way.
    pub password: Option<Secret>,
    pub roles: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[security.user]] section")]
struct WrittenUser {
    #[serde(deserialize_with = "value::label")]
    name: String,
    password: Option<Secret>,
    #[serde(default, deserialize_with = "value::optional_file")]
    password_file: Option<PathBuf>,
    #[serde(default, deserialize_with = "list")]
    roles: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `jwks`, `issuer` and `audience`")]
pub struct OAuthConfig {
    #[serde(deserialize_with = "key_source")]
    pub jwks: KeySource,
    #[serde(deserialize_with = "value::label")]
    pub issuer: String,
    #[serde(deserialize_with = "value::label")]
    pub audience: String,
    /// For an `https` URL; None trusts the system's authorities.
    #[serde(default, deserialize_with = "value::optional_file")]
    pub ca: Option<PathBuf>,
    #[serde(default = "subject", deserialize_with = "value::label")]
    pub user_claim: String,
    #[serde(default = "seconds::<30>", deserialize_with = "value::duration")]
    pub clock_skew: Duration,
    #[serde(default = "seconds::<300>", deserialize_with = "value::period")]
    pub refresh_period: Duration,
}

#[derive(Clone, Debug)]
pub enum KeySource {
    File(PathBuf),
    /// It is `http` or `https`, and has a host.
    Url(Uri),
}

/// A SASL mechanism.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mechanism {
    Plain,
    ScramSha256,
    ScramSha512,
    OAuthBearer,
}

impl Mechanism {
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::ScramSha256 => "SCRAM-SHA-256",
            Self::ScramSha512 => "SCRAM-SHA-512",
            Self::OAuthBearer => "OAUTHBEARER",
        }
    }
}

impl fmt::Display for Mechanism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Mechanism {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().to_uppercase().replace('_', "-");
        [Self::Plain, Self::ScramSha256, Self::ScramSha512, Self::OAuthBearer]
            .into_iter()
            .find(|mechanism| mechanism.name() == name)
            .ok_or(format!("{text:?} is not PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER"))
    }
}

impl serde::Serialize for Mechanism {
    fn serialize<S: serde::Serializer>(&self, target: S) -> Result<S::Ok, S::Error> {
        target.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Mechanism {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        String::deserialize(source)?.parse().map_err(D::Error::custom)
    }
}

impl TryFrom<WrittenUser> for UserConfig {
    type Error = String;

    fn try_from(user: WrittenUser) -> Result<Self, String> {
        let WrittenUser { name, password, password_file, roles } = user;
        let password = either_form("password", password, password_file.as_ref())?;
        if password.is_none() && roles.is_empty() {
            return Err("a user needs a `password`, `roles`, or both".into());
        }
        Ok(Self { name, password, roles })
    }
}

impl KeySource {
    pub fn has_tls(&self) -> bool {
        matches!(self, Self::Url(url) if url.scheme_str() == Some("https"))
    }
}

pub(super) fn mechanisms<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<Mechanism>, D::Error> {
    let mut seen = HashSet::new();
    let named = list(source)?.into_iter().map(|name| name.parse().map_err(D::Error::custom));
    named.filter(|it| it.as_ref().map_or(true, |mechanism| seen.insert(*mechanism))).collect()
}

fn users<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<UserConfig>, D::Error> {
    let (users, mut names) = (Vec::<UserConfig>::deserialize(source)?, HashSet::new());
    match users.iter().find(|user| !names.insert(&user.name)) {
        Some(twice) => Err(D::Error::custom(format!("two users are named {:?}", twice.name))),
        None => Ok(users),
    }
}

/// Kafka's `super.users` may be pasted in: `User:a;User:CN=b,O=c`.
fn super_users<'de, D: Deserializer<'de>>(source: D) -> Result<BTreeSet<String>, D::Error> {
    let names = list_by(source, |text| if text.contains([';', '=']) { ';' } else { ',' })?;
    let bare = |name: String| match name.strip_prefix("User:").unwrap_or(&name) {
        "*" => Err(D::Error::custom("a super user is one name, and `*` is no wildcard here")),
        name => Ok(name.to_owned()),
    };
    names.into_iter().map(bare).collect()
}

/// A list, or one text with commas, which is all that a variable can hold.
fn list<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<String>, D::Error> {
    list_by(source, |_| ',')
}

fn list_by<'de, D: Deserializer<'de>>(
    source: D,
    separator: fn(&str) -> char,
) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a list of names")]
    enum Written {
        One(String),
        Several(Vec<String>),
    }
    let texts = match Written::deserialize(source)? {
        Written::One(text) => text.split(separator(&text)).map(str::to_owned).collect(),
        Written::Several(texts) => texts,
    };
    let label = |text| value::label(serde::de::value::StringDeserializer::new(text));
    texts.into_iter().map(label).collect()
}

fn key_source<'de, D: Deserializer<'de>>(source: D) -> Result<KeySource, D::Error> {
    let file = value::file(source)?;
    let text = file.to_string_lossy();
    let Some((scheme, rest)) = text.trim().split_once("://") else {
        return Ok(KeySource::File(file));
    };
    // Kafka's own setting names a file in this way.
    if scheme.eq_ignore_ascii_case("file") {
        return Ok(KeySource::File(rest.into()));
    }
    let is_sound = |url: &Uri| {
        matches!(url.scheme_str(), Some("http" | "https"))
            && url.authority().is_some_and(|it| !it.host().is_empty() && !it.as_str().contains('@'))
    };
    let url = text.trim().parse().ok().filter(is_sound).map(KeySource::Url);
    url.ok_or(D::Error::custom("it is neither a file nor an http or https URL without a user"))
}

fn subject() -> String {
    "sub".into()
}

fn seconds<const N: u64>() -> Duration {
    Duration::from_secs(N)
}

impl Default for SecurityConfig {
    fn default() -> Self {
        Self {
            authorize: false,
            super_users: BTreeSet::new(),
            login_timeout: Duration::from_secs(10),
            failure_delay: Duration::from_millis(100),
            session_lifetime: Duration::ZERO,
            oauthbearer: None,
            users: Vec::new(),
        }
    }
}
