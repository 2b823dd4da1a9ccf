# Prometheus rules for snug. The chart wraps them in a PrometheusRule; they also work as a rule file.
# Each keeps the label `cluster`, for clusters that share a store.
groups:
  - name: snug
    rules:
      - alert: SnugHasNoLeader
        # Only the leading applier reports workloads. With the roles split, the recommender has a leader of its own.
        expr: absent(snug_workloads)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No replica of snug leads, or none is scraped
          description: Running Pods are not resized and boosts do not end. Run snug doctor.
      - alert: SnugWebhookNotMutating
        expr: max by (cluster) (snug_webhook_probe_failing) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The API server does not get Pods mutated by snug
          description: New Pods get their template, and snug replaces none. Run snug doctor.
      - alert: SnugCacheStale
        expr: max by (cluster) (snug_stale_watches) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A replica of snug cannot watch the cluster
          description: It changes no Pod until it can, and gives no relief. Its log names the kind and the error.
      - alert: SnugCertificateNearExpiry
        # snug and cert-manager renew well before this, unless the whole lifetime is under three weeks.
        expr: min by (cluster) (snug_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The webhook's certificate expires within a week
          description: It has not been renewed. Run snug doctor.
      - alert: SnugBreakerOpen
        expr: max by (cluster) (snug_workloads_in_trouble{trouble="breaker_open"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: snug has stopped replacing the Pods of {{ $value }} workloads
          description: Their replacements came back at the wrong size. snug status -A names them.
      - alert: SnugBoostOverdue
        expr: max by (cluster) (snug_boosts_overdue) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} Pods keep a startup boost past its end"
          description: The resize that ends it is refused or not applied. See their workloads' Events.
      - alert: SnugUsageStale
        expr: max by (cluster) (snug_workloads_in_trouble{trouble="stale_usage"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: snug has no fresh usage of {{ $value }} workloads
          description: They keep their last Recommendation. Run snug doctor.
      - alert: SnugBumpUpAtCeiling
        expr: max by (cluster) (snug_workloads_in_trouble{trouble="bump_up_at_ceiling"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The bump-ups of {{ $value }} workloads can go no higher
          description: Look for a leak, or raise the ceiling. snug status -A names them.
      - alert: SnugFallingBehind
        expr: >-
          min_over_time(snug_queue_depth{lane="urgent"}[5m]) > 0
          or min_over_time(snug_queue_depth{lane="relief"}[15m]) > 0
          or min_over_time(snug_queue_depth{lane="routine"}[15m]) > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} workloads keep waiting in snug's {{ $labels.lane }} queue"
          description: Check snug_reconcile_duration_seconds, the API server's latency and snug's CPU.
      - alert: SnugRateLimited
        expr: min_over_time(snug_rate_limited_workloads[1h]) > 100
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The resizes of {{ $value }} workloads keep waiting for snug's limiter
          description: Raise the chart's settings.resizeLimiterQuotaPerWindow, if the API server can take more writes.
      # The rest need monitoring.workloadMetrics.
      - alert: SnugChangeReverted
        expr: time() - max by (cluster, namespace, workload) (snug_workload_last_revert_timestamp_seconds) < 3600
        labels: {severity: warning}
        annotations:
          summary: snug took back a change of {{ $labels.workload }} in {{ $labels.namespace }}
          description: The new size did harm or found no room. Run snug explain -n {{ $labels.namespace }} {{ $labels.workload }}
      - alert: SnugContainerOOMKilled
        expr: time() - max by (cluster, namespace, workload, container) (snug_container_last_oom_kill_timestamp_seconds) < 3600
        labels: {severity: warning}
        annotations:
          summary: Container {{ $labels.container }} of {{ $labels.workload }} in {{ $labels.namespace }} was OOM-killed
          description: Run snug explain -n {{ $labels.namespace }} {{ $labels.workload }}
      - alert: SnugLeakAtCeiling
        expr: max by (cluster, namespace, workload, container) (snug_container_bump_up_at_ceiling{resource="memory"}) > 0
        labels: {severity: critical}
        annotations:
          summary: Container {{ $labels.container }} of {{ $labels.workload }} in {{ $labels.namespace }} may leak memory
          description: snug has raised its memory as far as it may. Run snug explain -n {{ $labels.namespace }} {{ $labels.workload }}
      - alert: SnugWriteGivenUp
        expr: max by (cluster, namespace, workload, write) (snug_workload_write_given_up) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: snug has given up changing {{ $labels.workload }} in {{ $labels.namespace }} ({{ $labels.write }})
          description: Something refuses or undoes the change. Run snug explain -n {{ $labels.namespace }} {{ $labels.workload }}
