//! A decoded answer as a tree of text, so that one comparison serves every request.
//!
//! The message types offer no reflection but `Debug`, whose `{:#?}` form has one item to a line.

use std::fmt::{self, Debug, Display};

#[derive(Clone, Debug, PartialEq)]
pub enum Tree {
    Leaf(String),
    /// A struct, or a list whose items have been given names.
    Fields(Vec<(String, Tree)>),
    List(Vec<Tree>),
}

impl Tree {
    /// `Some(x)` reads as `x`.
    pub fn of(value: &impl Debug) -> Self {
        let text = format!("{value:#?}");
        let mut lines = text.lines().map(|line| line.trim().trim_end_matches(','));
        Self::parse(lines.next().unwrap(), &mut lines)
    }

    fn parse<'a>(first: &str, lines: &mut impl Iterator<Item = &'a str>) -> Self {
        let mut children = Vec::new();
        let opener = first.chars().last().unwrap();
        if !"{[(".contains(opener) {
            return if first == "[]" {
                Self::List(Vec::new())
            } else {
                Self::Leaf(first.to_owned())
            };
        }
        while let Some(line) = lines.next().filter(|line| !["}", "]", ")"].contains(line)) {
            let (name, value) =
                if opener == '{' { line.split_once(": ").unwrap() } else { ("", line) };
            children.push((name.to_owned(), Self::parse(value, lines)));
        }
        match opener {
            '{' => Self::Fields(children),
            '(' if children.len() == 1 => children.remove(0).1,
            _ => Self::List(children.into_iter().map(|(_, child)| child).collect()),
        }
    }

    pub fn field(&self, name: &str) -> Option<&Tree> {
        let Self::Fields(fields) = self else { return None };
        fields.iter().find(|(field, _)| field == name).map(|(_, value)| value)
    }

    /// Calls `found` with the path and both values of each smallest part that differs.
    pub fn diff(&self, other: &Self, path: &str, found: &mut impl FnMut(&str, String, String)) {
        match (self, other) {
            _ if self == other => {}
            (Self::Fields(left), Self::Fields(right)) => {
                let added = right.iter().filter(|(name, _)| self.field(name).is_none());
                let absent = Self::Leaf("absent".to_owned());
                for (name, _) in left.iter().chain(added) {
                    let dot = if path.is_empty() || name.starts_with('[') { "" } else { "." };
                    let [left, right] =
                        [self, other].map(|tree| tree.field(name).unwrap_or(&absent));
                    left.diff(right, &format!("{path}{dot}{name}"), found);
                }
            }
            (Self::List(left), Self::List(right)) if left.len() == right.len() => {
                for (index, (left, right)) in left.iter().zip(right).enumerate() {
                    left.diff(right, &format!("{path}[{index}]"), found);
                }
            }
            _ => found(path, self.to_string(), other.to_string()),
        }
    }
}

impl Display for Tree {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Leaf(text) => out.write_str(text),
            Self::List(items) => {
                write!(
                    out,
                    "[{}]",
                    items.iter().map(Self::to_string).collect::<Vec<_>>().join(", ")
                )
            }
            Self::Fields(fields) => {
                let fields = fields.iter().map(|(name, value)| format!("{name}: {value}"));
                let fields = fields.filter(|field| field != "unknown_tagged_fields: {}");
                write!(out, "{{{}}}", fields.collect::<Vec<_>>().join(", "))
            }
        }
    }
}

#[test]
fn a_difference_is_found_at_its_path() {
    use crate::support::requests::create_partitions;
    let (left, right) = (create_partitions("a: {", 1), create_partitions("a: {", 2));
    let mut found = Vec::new();
    Tree::of(&left).diff(&Tree::of(&right), "", &mut |path, left, right| {
        found.push(format!("{path} {left} {right}"));
    });
    assert_eq!(found, ["topics[0].count 1 2"]);
}
