//! Passing topics from one site to another.
//!
//! A command only decides, and stores a topic's next phase. The [`steward`] of each instance does the
//! work of that phase on the partitions that it owns, so a phase that has begun ends whatever
//! becomes of the command, of the link or of any one instance.

mod drain;
pub mod promote;
pub mod reset;
pub mod reverse;
pub(super) mod rewind;
pub(super) mod steward;

/// How the names of the topics begin that hold what was set aside.
pub(super) const SET_ASIDE: &str = "set-aside.";
