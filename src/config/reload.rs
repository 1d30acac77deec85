//! What a running instance can take from a file that it reads again, and what it cannot.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::{Config, Secret, validate};

/// Each value as it was written, by its path. Some are secrets, so `Debug` shows none.
#[derive(Clone, Default)]
pub(super) struct Texts(pub BTreeMap<String, String>);

impl fmt::Debug for Texts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

impl Config {
    /// These settings, with the fan-outs, forwards, queue rules and routers of `new`.
    pub fn reloaded(&self, new: &Self) -> Result<Self, String> {
        let (fanouts, forwards) = (new.fanouts.clone(), new.forwards.clone());
        let mut config = Self { fanouts, forwards, ..self.clone() };
        config.flow.queues.clone_from(&new.flow.queues);
        for listener in &mut config.listeners {
            if let Some(namesake) = new.listeners.iter().find(|it| it.name == listener.name) {
                listener.router = namesake.router.clone();
            }
        }
        let is_used =
            |name: &String| config.listeners.iter().any(|it| it.router.as_ref() == Some(name));
        config.routers = new.routers.iter().filter(|it| is_used(&it.name)).cloned().collect();
        match validate::routers(&config) {
            Ok(()) => Ok(config),
            Err(fault) => Err(format!(
                "its routers do not fit the settings that this instance started with ({}); restart it",
                fault.problem
            )),
        }
    }

    /// The keys that differ in `new`, and that [`Config::reloaded`] leaves as they were.
    pub fn keys_for_restart(&self, new: &Self) -> Vec<String> {
        let (old, new) = (self.fixed_keys(), new.fixed_keys());
        let differing = old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key));
        BTreeSet::from_iter(differing).into_iter().cloned().collect()
    }

    fn fixed_keys(&self) -> BTreeMap<String, String> {
        let mut keys = self.texts.0.clone();
        keys.retain(|key, _| {
            let lists = ["fanout[", "forward[", "flow.queue[", "router["];
            !(lists.iter().any(|list| key.starts_with(list)) || key.ends_with("].router"))
        });
        // A secret's own file can change under the same name.
        let mut note = |key: String, secret: &Option<Secret>| {
            if let Some(secret) = secret {
                keys.entry(key + "_file").and_modify(|file| *file += secret.expose());
            }
        };
        note("site.secret".into(), &self.site.secret);
        note("site.etcd_password".into(), &self.site.etcd_password);
        note("admin.token".into(), &self.admin.token);
        note("admin.read_token".into(), &self.admin.read_token);
        for (index, user) in self.security.users.iter().enumerate() {
            note(format!("security.user[{index}].password"), &user.password);
        }
        keys
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Config {
        Config::parse(text).unwrap()
    }

    const ROUTER: &str = "[[router]]\nname = 'r'\nlocal_target_filter = 'a'\n";

    #[test]
    fn keys_that_were_changed_added_or_removed_are_named() {
        let old = parse("storage.sync = 'interval'\ntopics.partitions = 2\ninstance.id = 4");
        let new = parse(&format!(
            "Instance.ID = '4'\ntopics.partitions = 3\nsecurity.super_users = ['a']\n\
             [[listener]]\nrouter = 'r'\nmax_connections = 9\n{ROUTER}"
        ));
        let expected = [
            "listener[0].max_connections",
            "security.super_users",
            "storage.sync",
            "topics.partitions",
        ];
        assert_eq!(old.keys_for_restart(&new), expected);
    }

    #[test]
    fn a_secret_that_changed_in_its_own_file_is_named() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let [old, same, new] = ["one", "one", "two"].map(|token| {
            std::fs::write(&file, token).unwrap();
            parse(&format!("admin.token_file = {:?}", file.path()))
        });
        assert_eq!(old.keys_for_restart(&same), [""; 0]);
        assert_eq!(old.keys_for_restart(&new), ["admin.token_file"]);
    }

    #[test]
    fn routers_must_fit_the_listeners_that_run() {
        let by_user =
            format!("[[listener]]\nrouter = 'r'\nsasl = ['PLAIN']\n{ROUTER}key_type = 'user_name'");
        let refusal = parse("").reloaded(&parse(&by_user)).unwrap_err();
        assert!(refusal.contains("needs `sasl`") && refusal.ends_with("restart it"), "{refusal}");

        let added =
            format!("[[listener]]\n[[listener]]\nname = 'b'\nbind = 'h:1'\nrouter = 'r'\n{ROUTER}");
        assert_eq!(parse("").reloaded(&parse(&added)).unwrap().routers, []);
    }
}
