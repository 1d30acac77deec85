//! Which values a topic config takes. These follow Kafka's `ConfigDef`, down to trimming and the
//! wording of errors, which people search for.

use super::keys::{Kind, Support, TopicKey};

/// A limit on a value, beyond its type.
#[derive(Clone, Copy, Debug)]
pub enum Rule {
    Any,
    AtLeast(i64),
    Between(i64, i64),
    /// 1 to 9, or -1 for the default.
    GzipLevel,
    /// 0 to 1.
    Ratio,
    OneOf(&'static [&'static str]),
    /// `*`, or pairs of partition and broker.
    Replicas,
}

impl TopicKey {
    /// Says what is wrong with a trimmed value.
    pub(super) fn check(&self, value: &str) -> Result<(), String> {
        match self.kind {
            Kind::Boolean => require(
                value.eq_ignore_ascii_case("true") || value.eq_ignore_ascii_case("false"),
                "Expected value to be either true or false",
            ),
            Kind::Int => {
                let number: i32 = value.parse().map_err(|_| "Not a number of type INT")?;
                self.rule.check_integer(number.into())
            }
            Kind::Long => {
                self.rule.check_integer(value.parse().map_err(|_| "Not a number of type LONG")?)
            }
            Kind::Double => {
                let ratio: f64 = value.parse().map_err(|_| "Not a number of type DOUBLE")?;
                require((0.0..=1.0).contains(&ratio), "Value must be between 0 and 1")
            }
            Kind::Text => self.rule.check_word(value),
            Kind::List if value == "*" && matches!(self.rule, Rule::Replicas) => Ok(()),
            Kind::List => items(value).try_for_each(|item| self.rule.check_word(item)),
        }?;
        let is_allowed =
            self.support != Support::Refused || value.eq_ignore_ascii_case(self.default);
        require(is_allowed, self.doc)
    }
}

impl Rule {
    fn check_integer(self, number: i64) -> Result<(), String> {
        match self {
            Self::AtLeast(min) | Self::Between(min, _) if number < min => {
                Err(format!("Value must be at least {min}"))
            }
            Self::Between(_, max) if number > max => {
                Err(format!("Value must be no more than {max}"))
            }
            Self::GzipLevel => require(
                matches!(number, -1 | 1..=9),
                "Value must be between 1 and 9 or equal to -1",
            ),
            _ => Ok(()),
        }
    }

    fn check_word(self, word: &str) -> Result<(), String> {
        match self {
            Self::OneOf(words) if !words.contains(&word) => {
                Err(format!("String must be one of: {}", words.join(", ")))
            }
            Self::Replicas => {
                let is_number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
                let is_pair = word.split_once(':').is_some_and(|(partition, broker)| {
                    [partition, broker].iter().all(|part| !part.is_empty() && is_number(part))
                });
                require(word.is_empty() || is_pair, "Expected * or a list of PARTITION:BROKER")
            }
            _ => Ok(()),
        }
    }
}

/// The items of a trimmed list. An empty text has none.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').filter(|_| !list.is_empty()).map(str::trim)
}

fn require(holds: bool, reason: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(reason.to_owned()) }
}
