//! Passwords and their like, which are never printed.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::read_text;

/// Never empty. It has no `Display`, and its `Debug` shows nothing of it.
#[derive(Clone, PartialEq)]
pub struct Secret(String);

impl Secret {
    /// None for an empty text.
    pub fn new(text: String) -> Option<Self> {
        (!text.is_empty()).then_some(Self(text))
    }

    pub fn fits_a_header(&self) -> bool {
        self.0.bytes().all(|byte| byte.is_ascii_graphic())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// The line end that an editor adds is no part of the secret.
    pub fn from_file(file: &Path) -> Result<Self, String> {
        let text = read_text(file).map_err(|error| format!("cannot read {file:?}: {error}"))?;
        match text.trim_end_matches(['\r', '\n']) {
            "" => Err(format!("{file:?} is empty")),
            secret => Ok(Self(secret.to_owned())),
        }
    }
}

/// The secret that is written as `key`, or else that of `key_file`.
pub(super) fn either_form(
    key: &str,
    written: Option<Secret>,
    file: Option<&PathBuf>,
) -> Result<Option<Secret>, String> {
    match (written, file) {
        (Some(_), Some(_)) => Err(format!("`{key}` and `{key}_file` are both set; remove one")),
        (None, Some(file)) => Secret::from_file(file).map(Some),
        (written, None) => Ok(written),
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        Self::new(String::deserialize(source)?).ok_or(D::Error::custom("it is empty"))
    }
}
