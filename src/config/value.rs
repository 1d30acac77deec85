//! Reads single values. Each arrives as text, from the file as from the environment, so that both
//! are read by the same rules.

use std::fmt::Display;
use std::marker::PhantomData;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::de::{Deserialize, Deserializer, Error, IntoDeserializer};

use crate::types::{Address, InstanceId, Selector, check_topic_name};

/// The longest time that a setting may give, so that adding it to a clock cannot overflow.
const MAX_DURATION: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

const MAX_PREFIX: usize = 200;

/// Reads text with `parse`, or says what was expected.
fn read<'de, D: Deserializer<'de>, T>(
    source: D,
    expected: impl Display,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<T, D::Error> {
    let text = String::deserialize(source)?;
    parse(text.trim()).ok_or_else(|| D::Error::custom(format!("{text:?} is not {expected}")))
}

pub fn number<'de, D, T, const MIN: i64, const MAX: i64>(source: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: TryFrom<i64>,
{
    read(source, format_args!("a whole number from {MIN} to {MAX}"), |text| {
        text.parse().ok().filter(|number| (MIN..=MAX).contains(number))?.try_into().ok()
    })
}

pub fn optional_number<'de, D, T, const MIN: i64, const MAX: i64>(
    source: D,
) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: TryFrom<i64>,
{
    number::<_, _, MIN, MAX>(source).map(Some)
}

pub fn instance_id<'de, D: Deserializer<'de>>(source: D) -> Result<InstanceId, D::Error> {
    number::<_, _, 0, { i32::MAX as i64 }>(source).map(InstanceId)
}

pub fn boolean<'de, D: Deserializer<'de>>(source: D) -> Result<bool, D::Error> {
    read(source, "true or false", |text| text.to_lowercase().parse().ok())
}

pub fn optional_boolean<'de, D: Deserializer<'de>>(source: D) -> Result<Option<bool>, D::Error> {
    boolean(source).map(Some)
}

/// One of an enum's words, in any case.
pub fn word<'de, D: Deserializer<'de>, T: Deserialize<'de>>(source: D) -> Result<T, D::Error> {
    T::deserialize(String::deserialize(source)?.trim().to_lowercase().into_deserializer())
}

pub fn optional_word<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    source: D,
) -> Result<Option<T>, D::Error> {
    word(source).map(Some)
}

pub fn duration<'de, D: Deserializer<'de>>(source: D) -> Result<Duration, D::Error> {
    read(source, r#"a time with a unit, such as "500ms" or "7d", below 100 years"#, |text| {
        humantime::parse_duration(text).ok().filter(|time| *time < MAX_DURATION)
    })
}

pub fn optional_duration<'de, D: Deserializer<'de>>(
    source: D,
) -> Result<Option<Duration>, D::Error> {
    duration(source).map(Some)
}

/// A time between repeats, or a timeout: zero would spin, or never succeed.
pub fn period<'de, D: Deserializer<'de>>(source: D) -> Result<Duration, D::Error> {
    let time = duration(source)?;
    if time < Duration::from_millis(1) {
        return Err(D::Error::custom("it must be at least 1ms"));
    }
    Ok(time)
}

pub fn optional_period<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Duration>, D::Error> {
    period(source).map(Some)
}

pub fn size<'de, D: Deserializer<'de>>(source: D) -> Result<usize, D::Error> {
    read(source, r#"a size from 1KiB to 1TiB, such as "100MiB""#, |text| {
        let bytes = bytesize::ByteSize::from_str(text).ok()?.as_u64();
        (bytesize::KIB..=bytesize::TIB).contains(&bytes).then_some(bytes.try_into().ok()?)
    })
}

pub fn optional_size<'de, D: Deserializer<'de>>(source: D) -> Result<Option<usize>, D::Error> {
    size(source).map(Some)
}

pub fn disk_space<'de, D: Deserializer<'de>>(source: D) -> Result<u64, D::Error> {
    read(source, r#"a size, such as "256MiB""#, |text| {
        Some(bytesize::ByteSize::from_str(text).ok()?.as_u64())
    })
}

pub fn socket_buffer<'de, D: Deserializer<'de>>(source: D) -> Result<Option<u32>, D::Error> {
    read(source, r#"a size from 1KiB to 1GiB, such as "8MiB""#, |text| {
        let bytes = bytesize::ByteSize::from_str(text).ok()?.as_u64();
        (bytesize::KIB..=bytesize::GIB).contains(&bytes).then_some(Some(bytes as u32))
    })
}

/// Reads each of a list of sections as it is written, `W`, and makes a `T` of it. That leaves
/// `T`'s own `Deserialize` for the form in which it is stored.
pub fn sections<'de, D, W, T>(source: D) -> Result<Vec<T>, D::Error>
where
    D: Deserializer<'de>,
    W: Deserialize<'de> + TryInto<T, Error: Display>,
{
    struct Section<W, T>(T, PhantomData<W>);

    impl<'de, W: Deserialize<'de> + TryInto<T, Error: Display>, T> Deserialize<'de> for Section<W, T> {
        fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
            Ok(Self(W::deserialize(source)?.try_into().map_err(D::Error::custom)?, PhantomData))
        }
    }
    Ok(Vec::<Section<W, T>>::deserialize(source)?.into_iter().map(|section| section.0).collect())
}

/// A name that can stand in a log line, a metric label and a command as it is.
pub fn name<'de, D: Deserializer<'de>>(source: D) -> Result<String, D::Error> {
    read(source, "a name of ASCII letters, digits, '.', '_' and '-'", |text| {
        check_topic_name(text).is_ok().then(|| text.to_owned())
    })
}

pub fn optional_name<'de, D: Deserializer<'de>>(source: D) -> Result<Option<String>, D::Error> {
    name(source).map(Some)
}

/// Text that is sent in a Kafka string.
pub fn label<'de, D: Deserializer<'de>>(source: D) -> Result<String, D::Error> {
    read(source, "a text of 1 to 255 bytes", |text| {
        (1..=255).contains(&text.len()).then(|| text.to_owned())
    })
}

pub fn optional_label<'de, D: Deserializer<'de>>(source: D) -> Result<Option<String>, D::Error> {
    label(source).map(Some)
}

pub fn file<'de, D: Deserializer<'de>>(source: D) -> Result<PathBuf, D::Error> {
    let text = String::deserialize(source)?;
    let problem = match text.as_str() {
        "" => "it is empty",
        // Errors show a file's name, so a key that was pasted in its place must stop here.
        _ if text.contains("-----BEGIN") || text.contains('\n') => {
            "this takes the name of a file, not what the file holds"
        }
        _ if text.starts_with("~/") => "only a shell expands `~`; write the path in full",
        _ => return Ok(text.into()),
    };
    Err(D::Error::custom(problem))
}

pub fn optional_file<'de, D: Deserializer<'de>>(source: D) -> Result<Option<PathBuf>, D::Error> {
    file(source).map(Some)
}

pub fn addresses<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<Address>, D::Error> {
    let list = String::deserialize(source)?;
    list.split(',').map(|address| address.parse().map_err(D::Error::custom)).collect()
}

pub fn filter<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Selector>, D::Error> {
    Selector::from_filter(&String::deserialize(source)?).map(Some).map_err(D::Error::custom)
}

pub fn selector<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Selector>, D::Error> {
    Selector::from_selector(&String::deserialize(source)?).map(Some).map_err(D::Error::custom)
}

pub fn prefix<'de, D: Deserializer<'de>>(source: D) -> Result<String, D::Error> {
    let prefix = String::deserialize(source)?.trim().to_owned();
    let problem = if prefix.len() > MAX_PREFIX {
        format!("it takes at most {MAX_PREFIX} bytes, to leave room for a topic's name")
    } else if check_topic_name(&format!("{prefix}x")).is_err() {
        format!(
            "{prefix:?} cannot start a topic's name; use ASCII letters, digits, '.', '_' and '-'"
        )
    } else if prefix.starts_with("__") {
        "names that start with `__` are for a site's own topics".into()
    } else {
        return Ok(prefix);
    };
    Err(D::Error::custom(problem))
}

/// `what` is the section that has one of the two keys.
pub fn one_selector(
    what: &str,
    filter: Option<Selector>,
    selector: Option<Selector>,
) -> Result<Selector, String> {
    filter
        .xor(selector)
        .ok_or_else(|| format!("{what} needs a `filter` or a `selector`, and not both"))
}
