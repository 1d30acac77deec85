//! Kafka's rules for topic names. A name that passes is safe as part of a file name.

pub const MAX_LENGTH: usize = 249;

/// Why a name is refused, in the words that Kafka's clients show.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TopicNameError {
    #[error("Topic name is invalid: the empty string is not allowed")]
    Empty,
    #[error("Topic name is invalid: '.' and '..' are not allowed")]
    Dots,
    #[error("Topic name is invalid: it is longer than {MAX_LENGTH} characters")]
    TooLong,
    #[error("Topic name is invalid: {0:?} is not an ASCII letter or digit, '.', '_' or '-'")]
    Character(char),
}

pub fn check_topic_name(name: &str) -> Result<(), TopicNameError> {
    let is_legal = |c: &char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    match name {
        "" => Err(TopicNameError::Empty),
        "." | ".." => Err(TopicNameError::Dots),
        _ if name.len() > MAX_LENGTH => Err(TopicNameError::TooLong),
        _ => match name.chars().find(|c| !is_legal(c)) {
            Some(illegal) => Err(TopicNameError::Character(illegal)),
            None => Ok(()),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_follow_kafkas_rules() {
        for name in ["a", "...", "Prices.eu_gold-1", &"x".repeat(249)] {
            assert_eq!(check_topic_name(name), Ok(()));
        }
        assert_eq!(check_topic_name(""), Err(TopicNameError::Empty));
        assert_eq!(check_topic_name(".."), Err(TopicNameError::Dots));
        assert_eq!(check_topic_name(&"x".repeat(250)), Err(TopicNameError::TooLong));
        assert_eq!(check_topic_name("a/b"), Err(TopicNameError::Character('/')));
        assert_eq!(check_topic_name("é"), Err(TopicNameError::Character('é')));
    }
}
