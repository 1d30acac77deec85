//! Reads filters and selectors. Text that could never select a topic by its form is an error, so a
//! slip does not leave a link silently empty.

use regex::bytes::{Regex, RegexBuilder};

use super::{Pattern, Reach, Shape};
use crate::types::check_topic_name;

/// The longest filter or selector, in bytes.
const MAX_TEXT: usize = 16 * 1024;
/// The most memory for one compiled regex, and again for its cache.
const MAX_REGEX: usize = 64 * 1024;
const JOINER: &str = "////";

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SelectorError {
    #[error("it is longer than {MAX_TEXT} bytes")]
    TooLong,
    #[error("it is empty or has an empty part")]
    Empty,
    #[error("{0:?} cannot be a topic name, which has ASCII letters, digits, '.', '_' and '-'")]
    NotAName(String),
    #[error("in {0:?}, a * must end its level")]
    WildcardInsideLevel(String),
    #[error("{given:?} names one topic, which has no descendants; write {suggestion:?}")]
    DescendantsOfPath { given: String, suggestion: String },
    #[error("{0:?} ends in too many slashes: / is descendants, and // adds the match itself")]
    TooManySlashes(String),
    #[error("the regex {0:?} is not valid: {1}")]
    Regex(String, String),
}

pub fn filter(text: &str) -> Result<Vec<Pattern>, SelectorError> {
    let pattern = |item: &str| Ok(Pattern { shape: wildcards(item.trim())?, reach: Reach::Match });
    bounded(text)?.split(',').map(pattern).collect()
}

pub fn selector(text: &str) -> Result<Vec<Pattern>, SelectorError> {
    match bounded(text)?.strip_prefix('#') {
        Some(set) => members(set).into_iter().map(single).collect(),
        None => Ok(vec![single(text)?]),
    }
}

fn bounded(text: &str) -> Result<&str, SelectorError> {
    if text.len() > MAX_TEXT { Err(SelectorError::TooLong) } else { Ok(text.trim()) }
}

fn wildcards(item: &str) -> Result<Shape, SelectorError> {
    check_name(&item.replace('*', "x"), item)?;
    if !item.contains('*') {
        return Ok(Shape::Exact(item.to_owned()));
    }
    let (body, tail) = item.strip_suffix('*').map_or((item, ""), |body| (body, ".+"));
    if body.split('*').skip(1).any(|rest| !rest.starts_with('.')) {
        return Err(SelectorError::WildcardInsideLevel(item.to_owned()));
    }
    let literals: Vec<_> = body.split('*').map(regex::escape).collect();
    anchored(&(literals.join("[^.]+") + tail)).map(Shape::Whole)
}

/// Splits at the last four slashes of each run: those before them are the member's own ending.
fn members(mut set: &str) -> Vec<&str> {
    let mut members = Vec::new();
    while let Some((before, last)) = set.rsplit_once(JOINER) {
        members.push(last);
        set = before;
    }
    members.push(set);
    members
}

fn single(text: &str) -> Result<Pattern, SelectorError> {
    let text = text.trim();
    let body = text.trim_end_matches('/');
    let ending = &text[body.len()..];
    let reach = match ending {
        "" => Reach::Match,
        "/" => Reach::Descendants,
        "//" => Reach::MatchAndDescendants,
        _ => return Err(SelectorError::TooManySlashes(text.to_owned())),
    };
    let shape = if let Some(levels) = body.strip_prefix('?') {
        Shape::Levels(levels.split('/').map(anchored).collect::<Result<_, _>>()?)
    } else if let Some(regex) = body.strip_prefix('*') {
        Shape::Whole(anchored(regex)?)
    } else {
        let path = body.strip_prefix('>').unwrap_or(body);
        let name = path.replace('/', ".");
        check_name(&name, path)?;
        if reach != Reach::Match {
            let suggestion = format!("?{}{ending}", name.replace('.', "/"));
            return Err(SelectorError::DescendantsOfPath { given: text.to_owned(), suggestion });
        }
        Shape::Exact(name)
    };
    Ok(Pattern { shape, reach })
}

fn check_name(name: &str, as_written: &str) -> Result<(), SelectorError> {
    if name.is_empty() {
        return Err(SelectorError::Empty);
    }
    check_topic_name(name).map_err(|_| SelectorError::NotAName(as_written.to_owned()))
}

fn anchored(regex: &str) -> Result<Regex, SelectorError> {
    if regex.is_empty() {
        return Err(SelectorError::Empty);
    }
    // Topic names are ASCII, and Unicode classes would use up the size limit.
    let compile = |source: &str| {
        let mut builder = RegexBuilder::new(source);
        builder.unicode(false).size_limit(MAX_REGEX).dfa_size_limit(MAX_REGEX).build()
    };
    // On its own first, or `a)|(b` would escape the anchors.
    compile(regex).and_then(|_| compile(&format!("^(?:{regex})$"))).map_err(|error| {
        let drawing = error.to_string();
        let reason = drawing.lines().last().unwrap_or_default().trim_start_matches("error: ");
        SelectorError::Regex(regex.to_owned(), reason.to_owned())
    })
}
