//! Checks, before an instance serves, that it can work with those that already do. One that cannot
//! would still be given partitions, and take them out of service.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::membership::MembershipError;
use crate::metadata::{Image, Instance, Metadata};
use crate::net::{Channel, ChannelError, Credentials};
use crate::types::InstanceId;

pub async fn check_company(
    metadata: &Metadata,
    own: &Instance,
    credentials: &Credentials,
) -> Result<(), MembershipError> {
    let others: BTreeMap<_, _> = {
        let image = metadata.image();
        let mut others = image.instances().clone();
        others.retain(|id, _| *id != metadata.here() && image.serves(*id));
        others
    };
    others.iter().try_for_each(|(id, other)| check_listeners(own, *id, other))?;
    for (id, address) in others.iter().filter_map(|(id, it)| Some((*id, it.peer.as_ref()?))) {
        use ChannelError::{NoCommonVersion, TlsHereOnly, TlsThereOnly, WrongSecret};
        match Channel::dial(address, id, credentials).await {
            Ok(_) => break,
            Err(cause @ (WrongSecret | TlsHereOnly | TlsThereOnly | NoCommonVersion { .. })) => {
                return Err(MembershipError::Unfit { other: id, cause: cause.to_string() });
            }
            // It may just have failed, and the fetchers report it if that lasts.
            Err(_) => {}
        }
    }
    Ok(())
}

/// A listener is added or dropped one instance at a time, so names may differ for a while.
fn check_listeners(
    own: &Instance,
    id: InstanceId,
    other: &Instance,
) -> Result<(), MembershipError> {
    let (ours, theirs) =
        (Vec::from_iter(own.listeners.keys()), Vec::from_iter(other.listeners.keys()));
    if ours == theirs {
        return Ok(());
    }
    let cause = format!(
        "its listeners are named {theirs:?}, and these {ours:?}; a client is told only of those \
         with the name of the one that it used"
    );
    if !ours.iter().any(|name| theirs.contains(name)) {
        return Err(MembershipError::Unfit { other: id, cause });
    }
    tracing::warn!("instance {id} differs from this one: {cause}");
    Ok(())
}

/// Warns whenever ACLs come to be ignored somewhere. That is not refused, because
/// `security.authorize` is changed one instance at a time. Runs for ever.
pub async fn watch_authorization(metadata: Arc<Metadata>) {
    let mut known = Vec::new();
    loop {
        known = metadata.wait_for(|image| Some(lax(image)).filter(|lax| *lax != known)).await;
        for id in &known {
            tracing::warn!(
                "instance {id} lacks security.authorize, and lets anyone do anything, though the \
                 site has ACLs or another instance has that setting"
            );
        }
    }
}

/// The instances that do not authorize, on a site that seems meant to.
pub(super) fn lax(image: &Image) -> Vec<InstanceId> {
    let serving = || image.instances().iter().filter(|(id, _)| image.serves(**id));
    let is_meant = image.acls().count() > 0 || serving().any(|(_, it)| it.authorizes);
    serving().filter(|(_, it)| is_meant && !it.authorizes).map(|(id, _)| *id).collect()
}
