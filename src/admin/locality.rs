//! The metrics of each group and member. They are made anew for every scrape, so that those of a
//! member go when it does.

use metrics::{gauge, with_local_recorder};
use metrics_exporter_prometheus::PrometheusBuilder;

use crate::coordinator::Coordinator;
use crate::group::{Groups, Resident};

/// Clients choose these names and how many there are.
pub const MAX_SERIES: usize = 20_000;
pub const MAX_NAME_BYTES: usize = 255;

const LOCAL_SHARE: &str = "sluicegate_group_local_share";
const MEMBER_HOME: &str = "sluicegate_group_member_home";
const LEFT_OUT: &str = "sluicegate_group_locality_left_out";

pub fn render(groups: &Coordinator<Groups>) -> String {
    let (mut room, mut left_out) = (MAX_SERIES, 0_u32);
    let shards = groups.glance_at_all(|groups, image| {
        let shown = groups.residents(image).filter(|(id, residents)| {
            let mut names =
                residents.iter().flat_map(|it| [&it.member_id, &it.client_id]).chain([*id]);
            let fits = residents.len() < room && names.all(|name| name.len() <= MAX_NAME_BYTES);
            room -= if fits { residents.len() + 1 } else { 0 };
            left_out += u32::from(!fits);
            fits
        });
        shown.map(|(id, residents)| (id.clone(), residents)).collect::<Vec<_>>()
    });
    let recorder = PrometheusBuilder::new().build_recorder();
    with_local_recorder(&recorder, || {
        super::catalogue::describe_all();
        gauge!(LEFT_OUT).set(left_out);
        shards.iter().flatten().for_each(|(id, residents)| report(id, residents));
    });
    recorder.handle().render()
}

fn report(group: &str, residents: &[Resident]) {
    let partitions: usize = residents.iter().map(|it| it.partitions).sum();
    let local: usize = residents.iter().map(|it| it.local).sum();
    if partitions > 0 {
        gauge!(LOCAL_SHARE, "group" => label(group)).set(local as f64 / partitions as f64);
    }
    for Resident { member_id, client_id, home, .. } in residents {
        let (home, reason) = home.as_ref().map_or(("", "none"), |(rack, clue)| (rack, clue.name()));
        let labels = [
            ("group", label(group)),
            ("member", label(member_id)),
            ("client_id", label(client_id)),
            ("home", label(home)),
            ("reason", reason.to_owned()),
        ];
        gauge!(MEMBER_HOME, &labels).set(1);
    }
}

/// The exporter escapes the rest, but takes a backslash to be an escape already.
pub fn label(text: &str) -> String {
    text.replace('\\', r"\\")
}
