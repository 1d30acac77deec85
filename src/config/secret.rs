//! Passwords and their like, which are never printed.

use std::fmt;
use std::path::Path;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::read_text;

/// Never empty. It has no `Display`, and its `Debug` shows nothing of it.
#[derive(Clone)]
pub struct Secret(String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// The line end that an editor adds is no part of the secret.
    pub(super) fn from_file(file: &Path) -> Result<Self, String> {
        let text = read_text(file).map_err(|error| format!("cannot read {file:?}: {error}"))?;
        match text.trim_end_matches(['\r', '\n']) {
            "" => Err(format!("{file:?} is empty")),
            secret => Ok(Self(secret.to_owned())),
        }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        let text = String::deserialize(source)?;
        if text.is_empty() { Err(D::Error::custom("it is empty")) } else { Ok(Self(text)) }
    }
}
