//! The settings as written, before they have types: the file's tree with the overrides laid over
//! it. Every entry remembers where it came from, so that an error can say so.

use std::collections::BTreeMap;
use std::ops::Range;

use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::error::{ConfigError, reword};
use super::{Config, Override};

/// The sections that may be repeated.
const LISTS: [&str; 8] =
    ["listener", "user", "router", "targets", "fanout", "link", "forward", "queue"];
/// The table whose keys are Kafka's topic config names, dots and all.
const TOPIC_CONFIGS: &str = "config";

pub struct Document<'a> {
    origins: Origins<'a>,
    root: DeTable<'a>,
}

/// Turns positions into places. The overrides take the positions after the end of the text.
struct Origins<'a> {
    file: &'a str,
    text: &'a str,
    overrides: &'a [Override],
}

impl<'a> Document<'a> {
    pub fn new(
        file: &'a str,
        text: &'a str,
        overrides: &'a [Override],
    ) -> Result<Self, ConfigError> {
        let origins = Origins { file, text, overrides };
        let written = DeTable::parse(text).map_err(|error| origins.syntax_error(&error))?;
        let mut root = origins.tidy_table(written.into_inner())?;
        for (index, entry) in overrides.iter().enumerate() {
            let position = text.len() + 1 + index;
            set(&mut root, &entry.key, &entry.value, position..position)
                .map_err(|problem| ConfigError::new(&entry.source, problem))?;
        }
        Ok(Self { origins, root })
    }

    pub fn typed(&self) -> Result<Config, ConfigError> {
        self.deserialize().map_err(|(path, message)| self.error(&path, &reword(&message)))
    }

    /// Fails with the path and serde's own message.
    pub fn deserialize(&self) -> Result<Config, (String, String)> {
        let source = Deserializer::from(Spanned::new(0..0, self.root.clone()));
        serde_path_to_error::deserialize(source)
            .map_err(|error| (error.path().to_string(), error.inner().message().to_owned()))
    }

    /// Every value, by its path.
    pub fn texts(&self) -> BTreeMap<String, String> {
        let mut texts = BTreeMap::new();
        for (key, value) in &self.root {
            collect(key.get_ref().to_string(), value.get_ref(), &mut texts);
        }
        texts
    }

    /// An error at `path`, such as `listener[0].bind`, or at the last part of it that was written.
    pub fn error(&self, path: &str, problem: &str) -> ConfigError {
        self.origins.error(locate(&self.root, path), &format!("{path}: {problem}"))
    }
}

impl<'a> Origins<'a> {
    fn error(&self, span: Option<Range<usize>>, problem: &str) -> ConfigError {
        let Some(Range { start, .. }) = span else {
            return ConfigError::new(self.file, problem);
        };
        match self.text.as_bytes().get(..start) {
            Some(before) => {
                let line = before.split(|&byte| byte == b'\n').count();
                ConfigError::new(format_args!("{}, line {line}", self.file), problem)
            }
            None => ConfigError::new(&self.overrides[start - self.text.len() - 1].source, problem),
        }
    }

    /// Shows the character at fault if an editor would hide or disguise it. Any other may be part
    /// of a secret.
    fn syntax_error(&self, error: &toml::de::Error) -> ConfigError {
        let found = error.span().and_then(|span| self.text.get(span.start..)?.chars().next());
        let found = found.filter(|&c| is_hard_to_see(c));
        let found = found.map(|c| format!(" at {c:?}")).unwrap_or_default();
        self.error(error.span(), &format!("not valid TOML{found}: {}", error.message()))
    }

    /// Spells every key in snake case, and turns every single value into text.
    fn tidy_table(&self, written: DeTable<'a>) -> Result<DeTable<'a>, ConfigError> {
        let mut tidy = DeTable::new();
        for (key, value) in written {
            let (name, span) = (snake_case(key.get_ref()), key.span());
            let value = match value.into_inner() {
                DeValue::Table(configs) if name == TOPIC_CONFIGS => {
                    let mut flat = DeTable::new();
                    self.flatten("", configs, &mut flat)?;
                    DeValue::Table(flat)
                }
                other => self.tidy_value(other)?,
            };
            self.insert(&mut tidy, name, value, span)?;
        }
        Ok(tidy)
    }

    fn tidy_value(&self, written: DeValue<'a>) -> Result<DeValue<'a>, ConfigError> {
        let text = match written {
            DeValue::Table(table) => return self.tidy_table(table).map(DeValue::Table),
            DeValue::Array(items) => {
                let tidy = |item: Spanned<DeValue<'a>>| {
                    Ok(Spanned::new(item.span(), self.tidy_value(item.into_inner())?))
                };
                return items.into_iter().map(tidy).collect::<Result<_, _>>().map(DeValue::Array);
            }
            DeValue::String(text) => text,
            DeValue::Integer(number) => number.to_string().into(),
            DeValue::Float(number) => number.to_string().into(),
            DeValue::Boolean(flag) => flag.to_string().into(),
            DeValue::Datetime(time) => time.to_string().into(),
        };
        Ok(DeValue::String(text))
    }

    /// Undoes the nesting that TOML makes of `retention.ms = 1` when the name has no quotes.
    fn flatten(
        &self,
        prefix: &str,
        nested: DeTable<'a>,
        flat: &mut DeTable<'a>,
    ) -> Result<(), ConfigError> {
        for (key, value) in nested {
            let name = format!("{prefix}{}", topic_config_name(key.get_ref()));
            match value.into_inner() {
                DeValue::Table(inner) => self.flatten(&format!("{name}."), inner, flat)?,
                other => self.insert(flat, name, self.tidy_value(other)?, key.span())?,
            }
        }
        Ok(())
    }

    fn insert(
        &self,
        table: &mut DeTable<'a>,
        name: String,
        value: DeValue<'a>,
        span: Range<usize>,
    ) -> Result<(), ConfigError> {
        if table.contains_key(name.as_str()) {
            return Err(self.error(Some(span), &format!("`{name}` is set twice, in two spellings")));
        }
        table.insert(Spanned::new(span.clone(), name.into()), Spanned::new(span, value));
        Ok(())
    }
}

fn is_hard_to_see(c: char) -> bool {
    !c.is_ascii_graphic() && c.escape_debug().len() > 1 || "‘’“”".contains(c)
}

/// `CLIENT_ID`, `client-id` and `clientId` can each mean only `client_id`.
fn snake_case(key: &str) -> String {
    let mut snake = String::new();
    let mut after_lowercase = false;
    for c in key.trim().chars() {
        if after_lowercase && c.is_ascii_uppercase() {
            snake.push('_');
        }
        after_lowercase = c.is_ascii_lowercase();
        snake.push(if matches!(c, '-' | ' ') { '_' } else { c.to_ascii_lowercase() });
    }
    snake
}

fn topic_config_name(key: &str) -> String {
    snake_case(key).replace('_', ".")
}

/// Sets the dotted `path` below `table`, making the sections on the way.
fn set<'a>(
    table: &mut DeTable<'a>,
    path: &str,
    text: &'a str,
    span: Range<usize>,
) -> Result<(), String> {
    let here = |value| Spanned::new(span.clone(), value);
    let key = |name: &str| Spanned::new(span.clone(), name.to_owned().into());
    let Some((name, rest)) = path.split_once('.') else {
        table.insert(key(path), here(DeValue::String(text.into())));
        return Ok(());
    };
    let section = table.entry(key(name)).or_insert_with(|| {
        let empty = here(DeValue::Table(DeTable::new()));
        if LISTS.contains(&name) {
            here(DeValue::Array([empty].into_iter().collect()))
        } else {
            empty
        }
    });
    let section = match section.get_mut() {
        DeValue::Array(list) => match list.as_mut() {
            [only] => only.get_mut(),
            _ => return Err(format!("there is not exactly one `{name}`, so set this in the file")),
        },
        single => single,
    };
    match section {
        DeValue::Table(configs) if name == TOPIC_CONFIGS => {
            configs.insert(key(&topic_config_name(rest)), here(DeValue::String(text.into())));
            Ok(())
        }
        DeValue::Table(inner) => set(inner, rest, text, span),
        _ => Err(format!("`{name}` is not a section")),
    }
}

/// The items of a list of single values are joined under one path.
fn collect(path: String, value: &DeValue<'_>, texts: &mut BTreeMap<String, String>) {
    match value {
        DeValue::Table(table) => {
            for (key, value) in table {
                collect(format!("{path}.{}", key.get_ref()), value.get_ref(), texts);
            }
        }
        DeValue::Array(items) => {
            for (index, item) in items.iter().map(Spanned::get_ref).enumerate() {
                let path = if item.is_table() { format!("{path}[{index}]") } else { path.clone() };
                collect(path, item, texts);
            }
        }
        single => *texts.entry(path).or_default() += &format!("{:?}", single.as_str()),
    }
}

fn locate(table: &DeTable<'_>, path: &str) -> Option<Range<usize>> {
    if let Some(whole) = table.get(path) {
        return Some(whole.span());
    }
    let (step, rest) = path.split_once('.').unwrap_or((path, ""));
    let found = match step.strip_suffix(']').and_then(|step| step.split_once('[')) {
        Some((list, index)) => table.get(list)?.get_ref().get(index.parse::<usize>().ok()?)?,
        None => table.get(step)?,
    };
    found.get_ref().as_table().and_then(|inner| locate(inner, rest)).or(Some(found.span()))
}
