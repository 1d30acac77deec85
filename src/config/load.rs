//! Puts the settings together: defaults, then the file, then the overrides in their order.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::document::Document;
use super::reload::Texts;
use super::{Config, ConfigError, Dialling, PoolConfig, validate};

const VARIABLE_PREFIX: &str = "SLUICEGATE_";
/// The largest config, secret or certificate file, in bytes.
const MAX_FILE: u64 = 1024 * 1024;

/// One key set from outside the file.
#[derive(Debug)]
pub struct Override {
    /// The variable or flag, for errors.
    pub source: String,
    /// Such as `instance.data_dir`.
    pub key: String,
    pub value: String,
}

/// Where an instance's settings come from.
pub struct Source {
    pub file: Option<PathBuf>,
    pub overrides: Vec<Override>,
}

impl Source {
    pub fn load(&self) -> Result<Config, ConfigError> {
        Config::load(self.file.as_deref(), &self.overrides)
    }
}

impl Override {
    /// The variables like `SLUICEGATE_INSTANCE__DATA_DIR`. Those with no double underscore stand
    /// for flags, and belong to the command line.
    pub fn from_environment(
        variables: impl Iterator<Item = (OsString, OsString)>,
    ) -> Result<Vec<Self>, ConfigError> {
        let read = |(name, value): (OsString, OsString)| {
            let source = name.into_string().ok()?;
            let key = source.strip_prefix(VARIABLE_PREFIX).filter(|key| key.contains("__"))?;
            let key = key.to_lowercase().replace("__", ".");
            Some(match value.into_string() {
                Ok(value) => Ok(Self { source, key, value }),
                Err(_) => Err(ConfigError::new(source, "the value is not UTF-8")),
            })
        };
        variables.filter_map(read).collect()
    }
}

impl Config {
    /// Reads the text of a config file.
    #[cfg(any(test, feature = "fuzz"))]
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        Self::assemble("config", text, &[])
    }

    pub fn load(file: Option<&Path>, overrides: &[Override]) -> Result<Self, ConfigError> {
        let Some(file) = file else {
            return Self::assemble("settings", "", overrides);
        };
        let name = file.display().to_string();
        let text =
            read_text(file).map_err(|e| ConfigError::new(&name, format!("cannot read it: {e}")))?;
        Self::assemble(&name, &text, overrides)
    }

    pub(super) fn assemble(
        file: &str,
        text: &str,
        overrides: &[Override],
    ) -> Result<Self, ConfigError> {
        let document = Document::new(file, text, overrides)?;
        let mut config = document.typed()?;
        let checked = config.site.read_secret_files().and_then(|()| validate::check(&config));
        checked.map_err(|fault| document.error(&fault.path, &fault.problem))?;
        let warn =
            |path: String| document.error(&path, "it is above 1h, so 1h is used").to_string();
        config.warnings = config.cap_timeouts().into_iter().map(warn).collect();
        config.texts = Texts(document.texts());
        Ok(config)
    }

    /// Gives the paths of those that were too long.
    fn cap_timeouts(&mut self) -> Vec<String> {
        let mut paths = Vec::new();
        for (index, router) in self.routers.iter_mut().enumerate() {
            if let Some(PoolConfig::Remote(pool)) = &mut router.pool {
                paths.extend(
                    pool.connection.cap_timeouts().map(|it| format!("router[{index}].{it}")),
                );
            }
        }
        paths.extend(cap_each("fanout", &mut self.fanouts));
        paths.extend(cap_each("forward", &mut self.forwards));
        paths
    }
}

fn cap_each(header: &str, sections: &mut [impl Dialling]) -> impl Iterator<Item = String> {
    sections.iter_mut().enumerate().flat_map(move |(index, section)| {
        section.connection_mut().cap_timeouts().map(move |key| format!("{header}[{index}].{key}"))
    })
}

/// Reads a small text file, without the byte order mark that some editors add.
pub fn read_text(file: &Path) -> io::Result<String> {
    let text = io::read_to_string(File::open(file)?.take(MAX_FILE + 1))?;
    if text.len() as u64 > MAX_FILE {
        return Err(io::Error::other("it is larger than 1 MiB"));
    }
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
