//! Collects what every layer reports through the `metrics` crate, for Prometheus.

use std::time::Duration;

use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};

/// From a loopback round trip to a long poll.
const SECONDS_BUCKETS: [f64; 14] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0];
const UPKEEP_PERIOD: Duration = Duration::from_secs(1);

/// The process's metrics.
#[derive(Clone)]
pub struct Metrics(PrometheusHandle);

/// Call it once, before anything takes a handle to a metric: an earlier handle records nothing.
pub fn install_metrics() -> Metrics {
    let handle = PrometheusBuilder::new()
        .set_buckets_for_metric(Matcher::Suffix("_seconds".into()), &SECONDS_BUCKETS)
        .and_then(PrometheusBuilder::install_recorder)
        .expect("a process runs one server");
    super::catalogue::describe_all();
    super::catalogue::start_from_zero();
    metrics::gauge!("sluicegate_build_info", "version" => env!("CARGO_PKG_VERSION")).set(1);
    Metrics(handle)
}

impl Metrics {
    pub(super) fn render(&self) -> String {
        self.0.render()
    }

    /// Folds samples into their buckets. Without this they pile up until someone scrapes.
    pub(super) async fn keep_up(&self) {
        loop {
            tokio::time::sleep(UPKEEP_PERIOD).await;
            self.0.run_upkeep();
        }
    }
}
