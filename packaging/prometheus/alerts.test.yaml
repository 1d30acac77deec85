# promtool test rules packaging/prometheus/alerts.test.yaml
#
# Samples are a minute apart. Each test has series that must fire its alert, and series that must
# not. It asks which alerts are firing, so that no annotation is written twice.

rule_files:
  - alerts.yaml

tests:
  # A restart, and another job's target, are let be.
  - name: SluicegateDown
    interval: 1m
    input_series:
      - series: up{site="a", instance="dead", job="sluicegate"}
        values: 1 0x9
      - series: up{site="a", instance="restarted", job="sluicegate"}
        values: 1 1 1 0 0 1x5
      - series: up{site="a", instance="other", job="node"}
        values: 0x10
    promql_expr_test:
      - eval_time: 2m
        expr: &firing count without (alertstate, severity) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 4m
        expr: *firing
        exp_samples:
          - labels: '{alertname="SluicegateDown", site="a", instance="dead", job="sluicegate"}'
            value: 1

  - name: SluicegateEtcdAway
    interval: 1m
    input_series:
      - series: sluicegate_etcd_connected{site="a", instance="cut"}
        values: 1 0x4 1x4
      - series: sluicegate_etcd_connected{site="a", instance="well"}
        values: 1x10
    promql_expr_test:
      - eval_time: 2m
        expr: *firing
        exp_samples: []
      - eval_time: 4m
        expr: *firing
        exp_samples:
          - labels: '{alertname="SluicegateEtcdAway", site="a", instance="cut"}'
            value: 1
      - eval_time: 7m
        expr: *firing
        exp_samples: []

  # 100 GB last 200 minutes at 500 MB a minute, and a week at 10 MB.
  - name: SluicegateDiskFilling
    interval: 1m
    input_series:
      - series: sluicegate_storage_free_bytes{site="a", instance="low"}
        values: 500000000x30
      - series: sluicegate_storage_free_bytes{site="a", instance="fast"}
        values: 100000000000-500000000x30
      - series: sluicegate_storage_free_bytes{site="a", instance="slow"}
        values: 100000000000-10000000x30
    promql_expr_test:
      - eval_time: 10m
        expr: *firing
        exp_samples: []
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - labels: '{alertname="SluicegateDiskFilling", site="a", instance="low"}'
            value: 1
          - labels: '{alertname="SluicegateDiskFilling", site="a", instance="fast"}'
            value: 1

  # One has 5% of its syncs over 250 ms, and the other 0.5%.
  - name: SluicegateSyncsSlow
    interval: 1m
    input_series:
      - series: sluicegate_storage_journal_sync_seconds_bucket{site="a", instance="slow", le="0.25"}
        values: 0+950x20
      - series: sluicegate_storage_journal_sync_seconds_bucket{site="a", instance="slow", le="1"}
        values: 0+1000x20
      - series: sluicegate_storage_journal_sync_seconds_bucket{site="a", instance="slow", le="+Inf"}
        values: 0+1000x20
      - series: sluicegate_storage_journal_sync_seconds_bucket{site="a", instance="well", le="0.25"}
        values: 0+995x20
      - series: sluicegate_storage_journal_sync_seconds_bucket{site="a", instance="well", le="1"}
        values: 0+1000x20
      - series: sluicegate_storage_journal_sync_seconds_bucket{site="a", instance="well", le="+Inf"}
        values: 0+1000x20
    promql_expr_test:
      - eval_time: 9m
        expr: *firing
        exp_samples: []
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - labels: '{alertname="SluicegateSyncsSlow", site="a", instance="slow"}'
            value: 1

  - name: SluicegateChangeNotApplied
    interval: 1m
    input_series:
      - series: sluicegate_reload_failed{site="a", instance="config"}
        values: 1x10
      - series: sluicegate_reload_failed{site="a", instance="key"}
        values: 0x10
      - series: sluicegate_security_files_stale{site="a", instance="key", key="admin.tls"}
        values: 1x10
      - series: sluicegate_reload_failed{site="a", instance="mended"}
        values: 1 1 0x8
    promql_expr_test:
      - eval_time: 4m
        expr: *firing
        exp_samples: []
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - labels: '{alertname="SluicegateChangeNotApplied", site="a", instance="config"}'
            value: 1
          - labels: '{alertname="SluicegateChangeNotApplied", site="a", instance="key"}'
            value: 1

  # Every instance reports its site's counts, and the site fires once. Site c fails over.
  - name: SluicegatePartitionsUnavailable
    interval: 1m
    input_series:
      - series: sluicegate_site_partitions_ownerless{site="a", instance="1"}
        values: 0 2x5
      - series: sluicegate_site_partitions_below_min_in_sync{site="a", instance="1"}
        values: 0x6
      - series: sluicegate_site_partitions_ownerless{site="a", instance="2"}
        values: 0 2x5
      - series: sluicegate_site_partitions_below_min_in_sync{site="a", instance="2"}
        values: 0x6
      - series: sluicegate_site_partitions_ownerless{site="b"}
        values: 0x6
      - series: sluicegate_site_partitions_below_min_in_sync{site="b"}
        values: 0 1x5
      - series: sluicegate_site_partitions_ownerless{site="c"}
        values: 0 0 0 4 0 0
      - series: sluicegate_site_partitions_below_min_in_sync{site="c"}
        values: 0x6
    promql_expr_test:
      - eval_time: 1m
        expr: *firing
        exp_samples: []
      - eval_time: 3m
        expr: *firing
        exp_samples:
          - labels: '{alertname="SluicegatePartitionsUnavailable", site="a"}'
            value: 1
          - labels: '{alertname="SluicegatePartitionsUnavailable", site="b"}'
            value: 1

  # Site b has a rolling restart.
  - name: SluicegatePartitionsUnderReplicated
    interval: 1m
    input_series:
      - series: sluicegate_site_partitions_under_replicated{site="a"}
        values: 3x15
      - series: sluicegate_site_partitions_under_replicated{site="b"}
        values: 3x4 0 3x4 0 3x4
    promql_expr_test:
      - eval_time: 9m
        expr: *firing
        exp_samples: []
      - eval_time: 12m
        expr: *firing
        exp_samples:
          - labels: '{alertname="SluicegatePartitionsUnderReplicated", site="a"}'
            value: 1

  # A replica that is copied again is let be.
  - name: SluicegatePartitionsDamaged
    interval: 1m
    input_series:
      - series: sluicegate_partitions_offline{site="a", instance="only"}
        values: 0 1x5
      - series: sluicegate_partitions_offline{site="a", instance="mended"}
        values: 0 1 0x4
    promql_expr_test:
      - eval_time: 2m
        expr: *firing
        exp_samples: []
      - eval_time: 4m
        expr: *firing
        exp_samples:
          - labels: '{alertname="SluicegatePartitionsDamaged", site="a", instance="only"}'
            value: 1

  # Neither a warm-up nor one burst counts.
  - name: SluicegateProducersRefused
    interval: 1m
    input_series:
      - series: sluicegate_flow_refused_batches_total{site="a", instance="1", cause="queue"}
        values: 0+60x20
      - series: sluicegate_flow_refused_batches_total{site="a", instance="1", cause="warmup"}
        values: 0+60x20
      - series: sluicegate_flow_refused_batches_total{site="a", instance="2", cause="queue"}
        values: 0 900x19
    promql_expr_test:
      - eval_time: 9m
        expr: *firing
        exp_samples: []
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - labels: >-
              {alertname="SluicegateProducersRefused",
              site="a", instance="1", cause="queue"}
            value: 1

  - name: SluicegateGroupFallingBehind
    interval: 1m
    input_series:
      - series: sluicegate_group_lag_offsets{site="a", group="slow"}
        values: 20000+100x40
      - series: sluicegate_group_lag_offsets{site="a", group="gaining"}
        values: 90000-100x40
      - series: sluicegate_group_lag_offsets{site="a", group="idle"}
        values: 90000x40
      - series: sluicegate_group_lag_offsets{site="a", group="near"}
        values: 0+100x40
    promql_expr_test:
      - eval_time: 25m
        expr: *firing
        exp_samples: []
      - eval_time: 35m
        expr: *firing
        exp_samples:
          - labels: '{alertname="SluicegateGroupFallingBehind", site="a", group="slow"}'
            value: 1

  # The first time, and a later one.
  - name: SluicegateUnsubscribed
    interval: 1m
    input_series:
      - series: sluicegate_flow_unsubscribed_total{site="a", instance="1", subscriber="group"}
        values: 0x4 1x54 2x50
    promql_expr_test:
      - eval_time: 4m
        expr: *firing
        exp_samples: []
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - labels: >-
              {alertname="SluicegateUnsubscribed",
              site="a", instance="1", subscriber="group"}
            value: 1
      - eval_time: 50m
        expr: *firing
        exp_samples: []
      - eval_time: 62m
        expr: *firing
        exp_samples:
          - labels: >-
              {alertname="SluicegateUnsubscribed",
              site="a", instance="1", subscriber="group"}
            value: 1
      - eval_time: 100m
        expr: *firing
        exp_samples: []

  - name: SluicegateRouterWithoutTarget
    interval: 1m
    input_series:
      - series: >-
          sluicegate_router_decisions_total{
          site="a", instance="1", router="r", outcome="unavailable"}
        values: 0+5x10
      - series: >-
          sluicegate_router_decisions_total{
          site="a", instance="2", router="r", outcome="unavailable"}
        values: 0 9x9
      - series: >-
          sluicegate_router_decisions_total{
          site="a", instance="2", router="r", outcome="redirected"}
        values: 0+5x10
    promql_expr_test:
      - eval_time: 4m
        expr: *firing
        exp_samples: []
      - eval_time: 8m
        expr: *firing
        exp_samples:
          - labels: >-
              {alertname="SluicegateRouterWithoutTarget",
              site="a", instance="1", router="r", outcome="unavailable"}
            value: 1

  # The wait runs on from `reconnecting` to `lost`.
  - name: SluicegatePrimaryAway
    interval: 1m
    input_series:
      - series: sluicegate_fanout_state{site="a", fanout="hq", state="reconnecting"}
        values: 1x2 0x7
      - series: sluicegate_fanout_state{site="a", fanout="hq", state="lost"}
        values: 0x2 1x7
      - series: sluicegate_fanout_state{site="a", fanout="back", state="standby"}
        values: 1x10
      - series: sluicegate_fanout_state{site="a", fanout="back", state="lost"}
        values: 0x10
    promql_expr_test:
      - eval_time: 4m
        expr: *firing
        exp_samples: []
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - labels: '{alertname="SluicegatePrimaryAway", site="a", fanout="hq"}'
            value: 1

  # A paused link's lag grows too.
  - name: SluicegateLinkBehind
    interval: 1m
    input_series:
      - series: sluicegate_link_lag_seconds{site="a", link="slow"}
        values: 90+60x15
      - series: sluicegate_link_state{site="a", link="slow", state="following"}
        values: 1x15
      - series: sluicegate_link_lag_seconds{site="a", link="paused"}
        values: 90+60x15
      - series: sluicegate_link_state{site="a", link="paused", state="following"}
        values: 0x15
      - series: sluicegate_link_lag_seconds{site="a", link="well"}
        values: 1x15
      - series: sluicegate_link_state{site="a", link="well", state="following"}
        values: 1x15
    promql_expr_test:
      - eval_time: 9m
        expr: *firing
        exp_samples: []
      - eval_time: 12m
        expr: *firing
        exp_samples:
          - labels: '{alertname="SluicegateLinkBehind", site="a", link="slow"}'
            value: 1

  - name: SluicegateMirrorsStopped
    interval: 1m
    input_series:
      - series: sluicegate_link_topics{site="a", link="bad", state="diverged"}
        values: 1x10
      - series: sluicegate_link_topics{site="a", link="well", state="diverged"}
        values: 0x10
      - series: sluicegate_link_topics{site="a", link="well", state="mirroring"}
        values: 9x10
    promql_expr_test:
      - eval_time: 4m
        expr: *firing
        exp_samples: []
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - labels: '{alertname="SluicegateMirrorsStopped", site="a", link="bad"}'
            value: 1

  - name: SluicegateForwardStuck
    interval: 1m
    input_series:
      - series: sluicegate_forward_state{site="a", forward="cut", state="connecting"}
        values: 1x4 0x10
      - series: sluicegate_forward_state{site="a", forward="cut", state="retrying"}
        values: 0x4 1x10
      - series: sluicegate_forward_state{site="a", forward="held", state="paused"}
        values: 1x15
      - series: sluicegate_forward_state{site="a", forward="held", state="retrying"}
        values: 0x15
    promql_expr_test:
      - eval_time: 9m
        expr: *firing
        exp_samples: []
      - eval_time: 12m
        expr: *firing
        exp_samples:
          - labels: '{alertname="SluicegateForwardStuck", site="a", forward="cut"}'
            value: 1

  - name: SluicegateForwardOutOfTime
    interval: 1m
    input_series:
      - series: sluicegate_forward_seconds_left{site="a", forward="late"}
        values: 3900-60x15
      - series: sluicegate_forward_seconds_left{site="a", forward="early"}
        values: 86400-60x15
      - series: sluicegate_forward_seconds_left{site="a", forward="well"}
        values: Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf
    promql_expr_test:
      - eval_time: 9m
        expr: *firing
        exp_samples: []
      - eval_time: 12m
        expr: *firing
        exp_samples:
          - labels: '{alertname="SluicegateForwardOutOfTime", site="a", forward="late"}'
            value: 1

  # A record that is left out of a circle is not lost.
  - name: SluicegateRecordsMissed
    interval: 1m
    input_series:
      - series: sluicegate_link_missed_offsets_total{site="a", link="l"}
        values: 0x4 7x45
      - series: sluicegate_forward_unsent_total{site="a", forward="f", reason="retention"}
        values: 0x4 7x45
      - series: sluicegate_forward_unsent_total{site="a", forward="f", reason="circle"}
        values: 0+9x50
    promql_expr_test:
      - eval_time: 4m
        expr: *firing
        exp_samples: []
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - labels: '{alertname="SluicegateRecordsMissed", site="a", link="l"}'
            value: 1
          - labels: >-
              {alertname="SluicegateRecordsMissed",
              site="a", forward="f", reason="retention"}
            value: 1
      - eval_time: 45m
        expr: *firing
        exp_samples: []
