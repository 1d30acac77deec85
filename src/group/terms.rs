//! The pace of a group of the consumer protocol: by its own configs, or else the config file's.

use super::Groups;
use super::consumer::Terms;
use crate::coordinator::Now;
use crate::metadata::GroupConfigs;

impl Groups {
    pub(super) fn terms(&self, id: &str) -> Terms {
        let own = self.configs.of(id);
        let session_timeout = own.session_timeout.unwrap_or(self.settings.consumer_session_timeout);
        let interval = own.heartbeat_interval.unwrap_or(self.settings.consumer_heartbeat_interval);
        Terms {
            // One may be the group's and the other from a file that has changed since.
            heartbeat_interval: if interval < session_timeout {
                interval
            } else {
                session_timeout / 3
            },
            session_timeout,
            room: self.room_for(id).unwrap_or(0),
        }
    }

    /// A shorter session begins with a member's next heartbeat, whose answer gives the new interval.
    /// A longer one begins now: a shard loads without the configs, and members keep their pace.
    pub(super) fn adopt(&mut self, configs: &GroupConfigs, now: Now) {
        if self.configs.is_copy_of(configs) {
            return;
        }
        let old = std::mem::replace(&mut self.configs, configs.clone());
        for (id, new) in configs.iter() {
            let before =
                old.of(id).session_timeout.unwrap_or(self.settings.consumer_session_timeout);
            if new.session_timeout > Some(before) {
                let terms = self.terms(id);
                self.edit(id, |group| {
                    group.consumer_mut().map(|it| it.renew_sessions(&terms, now))
                });
            }
        }
    }
}
