//! Copies groups' offsets and ACLs at each poll interval. The controller does it for the whole site.

use std::sync::Arc;

use tokio::time::sleep;

use super::acls;
use super::offsets::{self, Reader, Reading};
use super::primary::Primary;
use super::running::{Fanout, Link};
use super::status::{FanoutState, LinkState};
use crate::types::Address;

pub async fn run(fanout: Arc<Fanout>) {
    let (metadata, mut reader, mut primary) = (&fanout.site.metadata, Reader::default(), None);
    loop {
        sleep(fanout.config.poll_interval).await;
        let is_live = fanout.state() == FanoutState::Live;
        let mut due = Vec::new();
        for link in &fanout.links {
            let image = metadata.image();
            let is_ours = image.controller() == Some(metadata.here());
            let follows = is_live && is_ours && link.state(&image) != LinkState::Paused;
            match follows.then(|| link.followed(&image)).filter(|it| !it.is_empty()) {
                Some(mirrors) => due.push((link, mirrors)),
                None => [offsets::CHORE, acls::CHORE].iter().for_each(|it| link.note(it, Ok(()))),
            }
        }
        let wanted = |group: &str| due.iter().any(|(link, _)| link.follows_group(group));
        let reading = if due.iter().any(|(link, _)| link.config.groups.is_some()) {
            reader.read(&fanout, wanted).await
        } else {
            reader = Reader::default();
            Reading::empty()
        };
        primary.take_if(|_| due.is_empty());
        for (link, mirrors) in &due {
            if link.config.groups.is_some() {
                let copied = offsets::copy(&fanout.site, link, mirrors, &reading, false).await;
                link.note(offsets::CHORE, copied.map(drop));
            }
            if link.config.acls {
                link.note(acls::CHORE, copy_acls(&fanout, link, &mut primary, &reading).await);
            }
        }
    }
}

/// The connection is kept for as long as it works, and leads to the site that is followed.
async fn copy_acls(
    fanout: &Fanout,
    link: &Link,
    kept: &mut Option<(Option<Address>, Primary)>,
    reading: &Reading,
) -> Result<(), String> {
    let address = fanout.sighting.lock().as_ref().map(|it| it.address.clone());
    let mut primary = match kept.take().filter(|(to, _)| *to == address) {
        Some((_, primary)) => primary,
        None => fanout.reconnect().await.map_err(|error| error.to_string())?,
    };
    acls::copy(fanout, link, &mut primary, reading).await?;
    *kept = Some((address, primary));
    Ok(())
}
