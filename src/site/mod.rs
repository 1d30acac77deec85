//! The instances as a whole: joining and leaving, and the controller that acts on who is there.
//!
//! The controller is a role that one instance holds under its lease. It is on no request's path:
//! without one, everything goes on but elections and moves.

mod attendance;
mod company;
mod controller;
mod membership;
pub mod operations;
mod questions;
pub mod status;

#[cfg(test)]
pub use attendance::{Attendance, Roll};
pub use company::{check_company, watch_authorization};
pub use controller::control;
pub use membership::{MembershipError, claim, leave, report_lost_disk, restart_partitions, stay};
pub(crate) use questions::desk;
pub use questions::{Desk, Question};
