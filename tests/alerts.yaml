# For `promtool test rules`. Each alert stays quiet while all is well and through a blip, and fires when the fault lasts.
rule_files: [../manifests/chart/files/alerts.yaml]
tests:
  - name: a healthy pair of replicas with a blip of each fault
    interval: 1m
    input_series:
      - {series: 'snug_workloads{pod="a"}', values: 1x10 stale}
      - {series: 'snug_workloads{pod="b"}', values: _x12 1x48}
      - {series: 'snug_certificate_expiry_timestamp_seconds{pod="a"}', values: 9000000x60}
      - {series: 'snug_certificate_expiry_timestamp_seconds{pod="applier"}', values: 0x60}
      - {series: snug_webhook_probe_failing, values: 0x20 1 1 0x38}
      - {series: snug_boosts_overdue, values: 0x20 1 0x39}
      - {series: 'snug_workloads_in_trouble{trouble="stale_usage"}', values: 0x20 3x9 0x30}
      - {series: 'snug_workloads_in_trouble{trouble="oom_killed"}', values: 5x60}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: []}
  - name: SnugHasNoLeader
    interval: 1m
    input_series: [{series: 'snug_leader{pod="recommender"}', values: 1x30}]
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing", alertname="SnugHasNoLeader"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="SnugHasNoLeader", severity="warning"}', value: 1}]
  - name: SnugWebhookNotMutating
    interval: 1m
    input_series: [{series: 'snug_webhook_probe_failing', values: 1x30}]
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing", alertname="SnugWebhookNotMutating"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="SnugWebhookNotMutating", severity="critical"}', value: 1}]
  - name: SnugCacheStale
    interval: 1m
    input_series: [{series: 'snug_stale_watches', values: 1x30}]
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing", alertname="SnugCacheStale"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="SnugCacheStale", severity="critical"}', value: 1}]
  - name: SnugCertificateNearExpiry
    interval: 1m
    input_series: [{series: 'snug_certificate_expiry_timestamp_seconds', values: 600000x30}]
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing", alertname="SnugCertificateNearExpiry"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="SnugCertificateNearExpiry", severity="warning"}', value: 1}]
  - name: SnugBreakerOpen
    interval: 1m
    input_series: [{series: 'snug_workloads_in_trouble{trouble="breaker_open"}', values: 2x30}]
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing", alertname="SnugBreakerOpen"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="SnugBreakerOpen", severity="warning"}', value: 1}]
  - name: SnugBoostOverdue
    interval: 1m
    input_series: [{series: 'snug_boosts_overdue', values: 2x30}]
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing", alertname="SnugBoostOverdue"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="SnugBoostOverdue", severity="warning"}', value: 1}]
  - name: SnugUsageStale
    interval: 1m
    input_series: [{series: 'snug_workloads_in_trouble{trouble="stale_usage"}', values: 2x30}]
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing", alertname="SnugUsageStale"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="SnugUsageStale", severity="warning"}', value: 1}]
  - name: SnugBumpUpAtCeiling
    interval: 1m
    input_series: [{series: 'snug_workloads_in_trouble{trouble="bump_up_at_ceiling"}', values: 2x30}]
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing", alertname="SnugBumpUpAtCeiling"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="SnugBumpUpAtCeiling", severity="warning"}', value: 1}]
  - name: SnugFallingBehind
    interval: 1m
    input_series: [{series: 'snug_queue_depth{lane="relief"}', values: 2x30}, {series: 'snug_queue_depth{lane="routine"}', values: 2x30}]
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing", alertname="SnugFallingBehind"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="SnugFallingBehind", severity="warning"}', value: 1}]
  - name: SnugRateLimited
    interval: 1m
    input_series: [{series: snug_rate_limited_workloads, values: 400x90}]
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing", alertname="SnugRateLimited"})
        eval_time: 70m
        exp_samples: [{labels: '{alertname="SnugRateLimited", severity="warning"}', value: 1}]
  - name: SnugChangeReverted
    interval: 1m
    input_series: [{series: 'snug_workload_last_revert_timestamp_seconds{cluster="east", namespace="shop", workload="deployment/web"}', values: 1x90}]
    promql_expr_test:
      - expr: &SnugChangeReverted count by (cluster, namespace, workload) (ALERTS{alertstate="firing", alertname="SnugChangeReverted", severity="warning"})
        eval_time: 30m
        exp_samples: [{labels: '{cluster="east", namespace="shop", workload="deployment/web"}', value: 1}]
      - {expr: *SnugChangeReverted, eval_time: 70m, exp_samples: []}
  - name: SnugContainerOOMKilled
    interval: 1m
    input_series: [{series: 'snug_container_last_oom_kill_timestamp_seconds{cluster="east", namespace="shop", workload="deployment/web", container="app"}', values: 1x90}]
    promql_expr_test:
      - expr: &SnugContainerOOMKilled count by (cluster, namespace, workload) (ALERTS{alertstate="firing", alertname="SnugContainerOOMKilled", severity="warning"})
        eval_time: 30m
        exp_samples: [{labels: '{cluster="east", namespace="shop", workload="deployment/web"}', value: 1}]
      - {expr: *SnugContainerOOMKilled, eval_time: 70m, exp_samples: []}
  - name: SnugLeakAtCeiling
    interval: 1m
    input_series: [{series: 'snug_container_bump_up_at_ceiling{cluster="east", namespace="shop", workload="deployment/web", container="app", resource="memory"}', values: 1x90}]
    promql_expr_test:
      - expr: count by (cluster, namespace, workload) (ALERTS{alertstate="firing", alertname="SnugLeakAtCeiling", severity="critical"})
        eval_time: 30m
        exp_samples: [{labels: '{cluster="east", namespace="shop", workload="deployment/web"}', value: 1}]
  - name: SnugWriteGivenUp
    interval: 1m
    input_series: [{series: 'snug_workload_write_given_up{cluster="east", namespace="shop", workload="deployment/web", write="resize"}', values: 1x90}]
    promql_expr_test:
      - expr: count by (cluster, namespace, workload) (ALERTS{alertstate="firing", alertname="SnugWriteGivenUp", severity="warning"})
        eval_time: 30m
        exp_samples: [{labels: '{cluster="east", namespace="shop", workload="deployment/web"}', value: 1}]
