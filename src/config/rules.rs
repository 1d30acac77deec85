//! The sections that belong to the whole site, in the form that its metadata keeps.
//!
//! Passwords and TLS files are each instance's own. The site knows only which of them a connection
//! needs, and an instance takes them from the section of the same name in its file.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ClientTls, Config, ConnectionConfig, FanoutConfig, ForwardConfig, LoginConfig, Mechanism,
    QueueRule,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rules {
    fanouts: Vec<Shared<FanoutConfig>>,
    forwards: Vec<Shared<ForwardConfig>>,
    pub queues: Vec<QueueRule>,
}

/// A section that connects to another site.
pub trait Dialling: Clone + PartialEq {
    /// What the manual calls it.
    const KIND: &str;

    fn name(&self) -> &String;
    fn connection(&self) -> &ConnectionConfig;
    fn connection_mut(&mut self) -> &mut ConnectionConfig;
}

macro_rules! dialling {
    ($($section:ty = $kind:literal),+) => {$(
        impl Dialling for $section {
            const KIND: &str = $kind;

            fn name(&self) -> &String {
                &self.name
            }

            fn connection(&self) -> &ConnectionConfig {
                &self.connection
            }

            fn connection_mut(&mut self) -> &mut ConnectionConfig {
                &mut self.connection
            }
        }
    )+};
}

dialling!(FanoutConfig = "fan-out", ForwardConfig = "forward");

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Shared<T> {
    /// With no login and no TLS.
    config: T,
    needs: Needs,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Needs {
    login: Option<(String, Mechanism)>,
    tls: Option<TlsNeeds>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct TlsNeeds {
    server_name: Option<String>,
    ca: bool,
    cert: bool,
}

/// What keeps an instance from running one of the site's fan-outs or forwards.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error, JsonSchema)]
#[error("cannot run {kind} {name}, since its file lacks {missing}")]
pub struct Lack {
    pub kind: String,
    pub name: String,
    pub missing: String,
}

impl Rules {
    pub fn of(config: &Config) -> Self {
        Self {
            fanouts: config.fanouts.iter().map(Shared::of).collect(),
            forwards: config.forwards.iter().map(Shared::of).collect(),
            queues: config.flow.queues.clone(),
        }
    }

    /// The fan-out that carries a link, with no login and no TLS.
    pub fn carrier_of(&self, link: &str) -> Option<&FanoutConfig> {
        let mut fanouts = self.fanouts.iter().map(|it| &it.config);
        fanouts.find(|fanout| fanout.links.iter().any(|it| it.name == link))
    }

    /// With no login and no TLS.
    pub fn forwards(&self) -> impl Iterator<Item = &ForwardConfig> {
        self.forwards.iter().map(|it| &it.config)
    }

    /// Each fan-out, with the secrets of its namesake among `own`.
    pub fn fanouts_with(&self, own: &[FanoutConfig]) -> Vec<Result<FanoutConfig, Lack>> {
        self.fanouts.iter().map(|it| it.with(own)).collect()
    }

    /// Likewise.
    pub fn forwards_with(&self, own: &[ForwardConfig]) -> Vec<Result<ForwardConfig, Lack>> {
        self.forwards.iter().map(|it| it.with(own)).collect()
    }

    /// What an instance lacks whose file has the rules `own`.
    pub fn lacks_of(&self, own: &Self) -> Vec<Lack> {
        let fanouts = self.fanouts.iter().filter_map(|it| it.lack_in(&own.fanouts));
        fanouts.chain(self.forwards.iter().filter_map(|it| it.lack_in(&own.forwards))).collect()
    }
}

impl<T: Dialling> Shared<T> {
    fn of(section: &T) -> Self {
        let mut config = section.clone();
        let connection = config.connection_mut();
        (connection.login, connection.tls) = (None, None);
        Self { config, needs: Needs::of(section.connection()) }
    }

    fn with(&self, own: &[T]) -> Result<T, Lack> {
        let own = own.iter().find(|it| it.name() == self.config.name()).map(T::connection);
        if let Some(lack) = self.lack(&own.map(Needs::of).unwrap_or_default()) {
            return Err(lack);
        }
        let mut config = self.config.clone();
        self.needs.meet(config.connection_mut(), own.cloned().unwrap_or_default());
        Ok(config)
    }

    fn lack_in(&self, own: &[Self]) -> Option<Lack> {
        let own = own.iter().find(|it| it.config.name() == self.config.name());
        self.lack(own.map_or(&Needs::default(), |it| &it.needs))
    }

    fn lack(&self, held: &Needs) -> Option<Lack> {
        let (kind, name) = (T::KIND.into(), self.config.name().clone());
        Some(Lack { kind, name, missing: self.needs.beyond(held)? })
    }
}

impl Needs {
    fn of(connection: &ConnectionConfig) -> Self {
        Self {
            login: connection.login.as_ref().map(|it| (it.principal.clone(), it.mechanism)),
            tls: connection.tls.as_ref().map(|it| TlsNeeds {
                server_name: it.server_name.clone(),
                ca: it.ca.is_some(),
                cert: it.cert.is_some(),
            }),
        }
    }

    /// Names the first need that is not among those `held`.
    fn beyond(&self, held: &Self) -> Option<String> {
        let lacks = |file: fn(&TlsNeeds) -> bool| {
            self.tls.as_ref().is_some_and(file) && !held.tls.as_ref().is_some_and(file)
        };
        match &self.login {
            Some((user, _)) if held.login.as_ref().is_none_or(|(own, _)| own != user) => {
                Some(format!("the password of {user:?}"))
            }
            _ if lacks(|it| it.ca) => Some("`tls.ca`".into()),
            _ if lacks(|it| it.cert) => Some("`tls.cert` and `tls.key`".into()),
            _ => None,
        }
    }

    /// Gives `connection` as much of `own` as is needed, and no more.
    fn meet(&self, connection: &mut ConnectionConfig, own: ConnectionConfig) {
        let login = self.login.as_ref().zip(own.login);
        connection.login = login.map(|(&(_, mechanism), own)| LoginConfig { mechanism, ..own });
        let files = own.tls.unwrap_or_default();
        connection.tls = self.tls.as_ref().map(|needs| ClientTls {
            ca: files.ca.filter(|_| needs.ca),
            cert: files.cert.filter(|_| needs.cert),
            key: files.key.filter(|_| needs.cert),
            server_name: needs.server_name.clone(),
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(keys: &str) -> Config {
        let link =
            "name = 'l'\nselector = '?a//'\nprefix = 'p.'\ngroups = 'g.*'\nconfig.retention.ms = 5";
        let fanout = format!("name = 'hq'\nurl = 'a:1,b:2'\nmax_rate = '1MiB'\n{keys}");
        Config::parse(&format!("[[fanout]]\n{fanout}\n[[fanout.link]]\n{link}")).unwrap()
    }

    const SECURED: &str = "principal = 'ann'\npassword = 'hidden'\nsasl = 'PLAIN'\n\
        tls = { ca = 'hidden.ca', cert = 'hidden.pem', key = 'hidden.key', server_name = 'hq' }";

    #[test]
    fn what_is_stored_has_no_secret_and_comes_back_whole_with_an_instances_own() {
        let json = serde_json::to_string(&Rules::of(&file(SECURED))).unwrap();
        assert!(!json.contains("hidden"), "{json}");
        let stored: Rules = serde_json::from_str(&json).unwrap();
        let other = file(&SECURED.replace("hidden", "other"));
        assert_eq!(stored, Rules::of(&other));
        assert_eq!(stored.fanouts_with(&other.fanouts), [Ok(other.fanouts[0].clone())]);
    }

    #[test]
    fn an_instance_adds_nothing_that_the_site_does_not_ask_for() {
        for keys in ["", "tls = {}"] {
            let (site, expected) = (Rules::of(&file(keys)), [Ok(file(keys).fanouts.remove(0))]);
            assert_eq!(site.fanouts_with(&file(SECURED).fanouts), expected);
            assert_eq!(site.fanouts_with(&[]), expected);
        }
    }

    #[test]
    fn what_an_instance_lacks_is_named() {
        let site = Rules::of(&file(SECURED));
        for (keys, missing) in [
            ("", r#"the password of "ann""#),
            (&SECURED.replace("ann", "bob"), r#"the password of "ann""#),
            ("principal = 'ann'\npassword = 'p'", "`tls.ca`"),
            ("principal = 'ann'\npassword = 'p'\ntls.ca = 'c'", "`tls.cert` and `tls.key`"),
        ] {
            let lack = Lack { kind: "fan-out".into(), name: "hq".into(), missing: missing.into() };
            assert_eq!(site.fanouts_with(&file(keys).fanouts), [Err(lack.clone())]);
            assert_eq!(site.lacks_of(&Rules::of(&file(keys))), [lack]);
        }
    }
}
