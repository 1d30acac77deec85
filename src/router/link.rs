//! A router with `follow_link`: its clients belong to the site that takes the link's writes.
//!
//! That follows from the link's orders alone. Health only picks among the primary's addresses.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::watch;

use super::Router;
use super::checks::{Watchers, replace_addresses};
use super::rule::Bearing;
use crate::config::RemotePool;
use crate::metadata::{Course, Image};
use crate::types::Address;

/// With the primary's addresses, if clients are sent there.
fn bearing(image: &Image, link: &str) -> (Bearing, BTreeSet<Address>) {
    let rules = image.rules();
    let (bearing, primary) = match (image.link_orders(link).course, rules.carrier_of(link)) {
        (Course::Promoted, _) => (Bearing::Promoted, None),
        (_, None) => (Bearing::Removed, None),
        (Course::Configured, Some(fanout)) if fanout.standby => (Bearing::Standby, None),
        (Course::Configured, Some(fanout)) => (Bearing::Mirroring, Some(&fanout.url)),
        (Course::Reversed, Some(fanout)) => (Bearing::Reversed, Some(&fanout.url)),
    };
    (bearing, primary.into_iter().flatten().cloned().collect())
}

/// Gives the router its bearing at once. The future keeps that current.
pub fn follow(router: Arc<Router>, pool: RemotePool, link: String) -> impl Future<Output = ()> {
    let mut known = bearing(&router.metadata.image(), &link);
    router.steer(&link, &known);
    let mut watchers = Watchers::default();
    async move {
        loop {
            watchers.keep(&router, &pool, &known.1);
            let changed = |image: &Image| Some(bearing(image, &link)).filter(|it| *it != known);
            let new = router.metadata.wait_for(changed).await;
            router.steer(&link, &new);
            if new.1 != known.1 {
                router.dismiss_followers();
            }
            known = new;
        }
    }
}

impl Router {
    fn steer(&self, link: &str, (bearing, primary): &(Bearing, BTreeSet<Address>)) {
        let mut state = self.state.lock();
        replace_addresses(&mut state.pool, primary);
        state.bearing = Some(*bearing);
        drop(state);
        self.changed.send_replace(());
        let whither = if bearing.leads_here() { "are served here" } else { "go to its primary" };
        tracing::info!(
            "router {}: link {link} is {bearing}, so clients {whither}",
            self.config.name
        );
    }

    pub(super) fn dismiss_followers(&self) {
        self.outdate_routes();
        self.turns.send_replace(());
    }

    /// Ticks when the connections that follow its link are to close. None if it follows no link.
    pub fn turns(&self) -> Option<watch::Receiver<()>> {
        self.config.followed_link().map(|_| self.turns.subscribe())
    }
}
