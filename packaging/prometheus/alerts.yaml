# `critical`: records cannot be written or read, or are being lost. `warning`: it may come to that.
# Each target needs the job `sluicegate` and a label `site`, as in prometheus.yaml.

groups:
  - name: sluicegate-instances
    rules:
      - alert: SluicegateDown
        expr: up{job="sluicegate"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not give its metrics."
          description: >-
            It has stopped, cannot be reached, or refuses Prometheus's token. Read its log, and run
            `sluicegate site status` on another instance of its site.

      - alert: SluicegateEtcdAway
        expr: sluicegate_etcd_connected == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is out of touch with etcd."
          description: >-
            Without etcd no topic can change and nothing fails over. Run `etcdctl endpoint health`
            from that machine.

      - alert: SluicegateDiskFilling
        expr: >-
          sluicegate_storage_free_bytes < 2 ^ 30
          or predict_linear(sluicegate_storage_free_bytes[1h], 4 * 3600) < 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has under 1 GiB of disk, or will run out in four hours."
          description: >-
            It takes no records below flow.min_free_disk. Add space, or keep less with
            `sluicegate topic alter TOPIC --config retention.ms=N`.

      - alert: SluicegateSyncsSlow
        expr: >-
          histogram_quantile(0.99, rate(sluicegate_storage_journal_sync_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One sync in a hundred takes over 250 ms on {{ $labels.instance }}."
          description: >-
            Producers wait for each. Run `iostat -x 1` there, to see whether the disk is overloaded
            or failing.

      - alert: SluicegateChangeNotApplied
        expr: >-
          max by (site, instance) (sluicegate_reload_failed or sluicegate_security_files_stale) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use its changed config, certificate or password."
          description: >-
            It goes on with the old one, and may not start again. Run
            `sluicegate config check FILE` there, mend what that names, and `sluicegate reload`.

  - name: sluicegate-partitions
    rules:
      - alert: SluicegatePartitionsUnavailable
        expr: >-
          max by (site) (
            sluicegate_site_partitions_ownerless + sluicegate_site_partitions_below_min_in_sync
          ) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Partitions of {{ $labels.site }} have no owner, or too few replicas in sync."
          description: >-
            They commit nothing. Run `sluicegate site status`, and start the instances that it shows
            to be away.

      - alert: SluicegatePartitionsUnderReplicated
        expr: max by (site) (sluicegate_site_partitions_under_replicated) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Partitions of {{ $labels.site }} have a replica out of sync."
          description: >-
            One more failure may stop them, so restart no instance. `sluicegate site status` names
            the topics.

      - alert: SluicegatePartitionsDamaged
        expr: sluicegate_partitions_offline > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Damage has stopped partitions on {{ $labels.instance }}."
          description: >-
            Its log names the file and the byte. Run `sluicegate site status` to see whether other
            replicas serve them. If none does, restore the file as the manual's Storage page says.

  - name: sluicegate-clients
    rules:
      - alert: SluicegateProducersRefused
        expr: rate(sluicegate_flow_refused_batches_total{cause!="warmup"}[5m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} keeps refusing records; cause: {{ $labels.cause }}."
          description: >-
            A subscriber's queue is full, or the disk nearly is. Its log names the topic, and
            `sluicegate ready --topic TOPIC` the reason.

      - alert: SluicegateGroupFallingBehind
        expr: >-
          sum by (site, group) (sluicegate_group_lag_offsets) > 10000
          and sum by (site, group) (sluicegate_group_lag_offsets)
          > sum by (site, group) (sluicegate_group_lag_offsets offset 15m)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} on {{ $labels.site }} is falling further behind."
          description: >-
            `sluicegate group describe GROUP` shows its members, and which partitions lag.

      - alert: SluicegateUnsubscribed
        expr: increase(sluicegate_flow_unsubscribed_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A queue rule has stopped a {{ $labels.subscriber }} on {{ $labels.instance }}."
          description: >-
            The log names it. It stays stopped after this alert ends, until
            `sluicegate group seek GROUP --to end` or `sluicegate forward resume NAME`.

      - alert: SluicegateRouterWithoutTarget
        expr: rate(sluicegate_router_decisions_total{outcome="unavailable"}[2m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Router {{ $labels.router }} on {{ $labels.instance }} is turning clients away."
          description: >-
            It has no healthy target for them. Run `sluicegate route KEY` there, with such a
            client's key.

  - name: sluicegate-between-sites
    rules:
      # Summed over the states, so that passing from one to the next does not restart the wait.
      - alert: SluicegatePrimaryAway
        expr: >-
          sum by (site, fanout) (sluicegate_fanout_state{state=~"connecting|reconnecting|lost"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }} cannot reach the primary of fan-out {{ $labels.fanout }}."
          description: >-
            `sluicegate link status` has the last error. If the primary is gone for good,
            `sluicegate link promote NAME --force --dry-run` shows what a failover would cost.

      - alert: SluicegateLinkBehind
        expr: >-
          max by (site, link) (sluicegate_link_lag_seconds) > 60
          and max by (site, link) (sluicegate_link_state{state="following"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Link {{ $labels.link }} on {{ $labels.site }} is over a minute behind."
          description: >-
            A forced failover would leave those records on the primary. `sluicegate link status`
            shows the rate, and the last error.

      - alert: SluicegateMirrorsStopped
        expr: sum by (site, link) (sluicegate_link_topics{state=~"stalled|conflict|diverged"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Link {{ $labels.link }} on {{ $labels.site }} has topics that it cannot copy."
          description: >-
            `sluicegate link status` names them and the cause. A diverged one needs
            `sluicegate link reset NAME`.

      - alert: SluicegateForwardStuck
        expr: >-
          sum by (site, forward) (
            sluicegate_forward_state{state=~"connecting|retrying|stopped"}
          ) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Forward {{ $labels.forward }} on {{ $labels.site }} cannot deliver."
          description: >-
            `sluicegate forward status` has the target's answer. If one record is refused for good,
            `sluicegate forward skip NAME` gives it up.

      - alert: SluicegateForwardOutOfTime
        expr: min by (site, forward) (sluicegate_forward_seconds_left) < 3600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Forward {{ $labels.forward }} on {{ $labels.site }} will soon lose records."
          description: >-
            Within an hour, retention takes some that are not sent. `sluicegate forward status`
            names the topics; keep them with `sluicegate topic alter TOPIC --config retention.ms=N`.

      - alert: SluicegateRecordsMissed
        expr: >-
          increase(sluicegate_link_missed_offsets_total[30m]) > 0
          or increase(sluicegate_forward_unsent_total{reason="retention"}[30m]) > 0
        labels: {severity: critical}
        annotations:
          summary: >-
            Records were deleted before {{ or $labels.link $labels.forward }} on {{ $labels.site }}
            had copied them.
          description: >-
            `sluicegate link status` or `sluicegate forward status` names the topics. Give them a
            longer retention where they are written.
