//! What an operator would do to etcd with `etcdctl`.

use std::time::Duration;

use prost::Message;

use super::super::connection::{Connection, Members};
use super::super::keys::Keys;
use super::super::messages::{Call, Delete, Range, Revoke, calls};
use super::patiently;
use crate::config::{EtcdUrl, SiteConfig};

calls! {
    Delete => (), "KV/DeleteRange";
    Compact => (), "KV/Compact";
    AskStatus => Status, "Maintenance/Status";
    AddUser => (), "Auth/UserAdd";
    AddRole => (), "Auth/RoleAdd";
    GiveRole => (), "Auth/UserGrantRole";
    Permit => (), "Auth/RoleGrantPermission";
    EnableAuth => (), "Auth/AuthEnable";
}

pub struct Operator(Connection);

impl Operator {
    /// Waits until the member has a leader.
    pub async fn at(url: &EtcdUrl) -> Self {
        let site = SiteConfig { etcd: vec![url.clone()], ..SiteConfig::default() };
        let members = Members::new(&site).unwrap();
        patiently(async {
            loop {
                if let Ok(connection) = members.dial(0).await
                    && connection.call(AskStatus {}).await.is_ok()
                {
                    return Self(connection);
                }
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        })
        .await
    }

    async fn call<C: Call>(&self, call: C) -> C::Reply {
        patiently(self.0.call(call)).await.unwrap()
    }

    pub async fn is_at_leader(&self) -> bool {
        let status = self.call(AskStatus {}).await;
        status.leader == status.header.member
    }

    pub async fn delete_site(&self, name: &str) {
        let Range { key, end, .. } = Keys::of_site(name).all();
        self.call(Delete { key, end }).await;
    }

    pub async fn compact(&self) {
        let revision = self.call(AskStatus {}).await.header.revision;
        self.call(Compact { revision }).await;
    }

    pub async fn revoke(&self, lease: i64) {
        self.call(Revoke { lease }).await;
    }

    /// Turns authentication on, with one user who may read and write one site.
    pub async fn admit_only(&self, user: &str, password: &str, site: &str) {
        for name in ["root", user] {
            self.call(AddUser { name: name.into(), password: password.into() }).await;
            self.call(AddRole { name: name.into() }).await;
            self.call(GiveRole { user: name.into(), role: name.into() }).await;
        }
        let Range { key, end, .. } = Keys::of_site(site).all();
        let permission = Permission { kind: Permission::READ_AND_WRITE, key, end };
        self.call(Permit { role: user.into(), permission }).await;
        self.call(EnableAuth {}).await;
    }
}

#[derive(Clone, Message)]
pub struct Compact {
    #[prost(uint64, tag = "1")]
    revision: u64,
}

#[derive(Clone, Message)]
pub struct AskStatus {}

#[derive(Clone, Message)]
pub struct Status {
    #[prost(message, required, tag = "1")]
    header: StatusHeader,
    #[prost(uint64, tag = "4")]
    leader: u64,
}

#[derive(Clone, Message)]
struct StatusHeader {
    #[prost(uint64, tag = "2")]
    member: u64,
    #[prost(uint64, tag = "3")]
    revision: u64,
}

#[derive(Clone, Message)]
pub struct AddUser {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    password: String,
}

#[derive(Clone, Message)]
pub struct AddRole {
    #[prost(string, tag = "1")]
    name: String,
}

#[derive(Clone, Message)]
pub struct GiveRole {
    #[prost(string, tag = "1")]
    user: String,
    #[prost(string, tag = "2")]
    role: String,
}

#[derive(Clone, Message)]
pub struct Permit {
    #[prost(string, tag = "1")]
    role: String,
    #[prost(message, required, tag = "2")]
    permission: Permission,
}

#[derive(Clone, Message)]
struct Permission {
    #[prost(int32, tag = "1")]
    kind: i32,
    #[prost(bytes, tag = "2")]
    key: Vec<u8>,
    #[prost(bytes, tag = "3")]
    end: Vec<u8>,
}

impl Permission {
    const READ_AND_WRITE: i32 = 2;
}

#[derive(Clone, Message)]
pub struct EnableAuth {}
