//! The lag of each group that this instance coordinates. It is worked out anew for every scrape, so
//! that a group's series goes when the group does.

use metrics::{gauge, with_local_recorder};
use metrics_exporter_prometheus::PrometheusBuilder;

use super::inspect::Inspector;
use super::locality::{MAX_NAME_BYTES, MAX_SERIES, label};
use crate::types::blocking;

const LAG: &str = "sluicegate_group_lag_offsets";
const LEFT_OUT: &str = "sluicegate_group_lag_left_out";

/// A partition whose owner is silent adds nothing, so an alert on the rest still fires.
pub async fn render(site: &Inspector) -> String {
    let list = site.own_groups(MAX_SERIES).await;
    blocking(move || {
        let recorder = PrometheusBuilder::new().build_recorder();
        with_local_recorder(&recorder, || {
            super::catalogue::describe_all();
            let mut left_out = list.total - list.groups.len();
            for group in &list.groups {
                match group.lag {
                    Some(_) if group.id.len() > MAX_NAME_BYTES => left_out += 1,
                    Some(lag) => gauge!(LAG, "group" => label(&group.id)).set(lag as f64),
                    None => left_out += usize::from(group.unmeasured > 0),
                }
            }
            gauge!(LEFT_OUT).set(left_out as f64);
        });
        recorder.handle().render()
    })
    .await
}
