rule_files: [../../deploy/helm/files/rules.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy worker raises nothing
    interval: 1m
    input_series:
      - {series: 'tailwatch_open_series{job="tailwatch"}', values: 10x30}
      - {series: 'tailwatch_watermark_age_seconds{job="tailwatch"}', values: 7x30}
      - {series: 'tailwatch_events_total{job="tailwatch"}', values: 0+6000000x30}
      - {series: 'tailwatch_input_lag_records{job="tailwatch"}', values: 50000x30}
      - {series: 'tailwatch_rejected_records_total{job="tailwatch", reason="nan"}', values: 0+100x30}
      - {series: 'tailwatch_notify_requests_total{job="tailwatch", target="a", result="failed"}', values: 0x20 1x10}
      - {series: 'tailwatch_overflow_events_total{job="tailwatch"}', values: 0x30}
      - {series: 'tailwatch_lost_offsets_total{job="tailwatch", role="agent"}', values: 0x30}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[30m])', eval_time: 30m, exp_samples: []}

  - name: a troubled worker raises each alert
    interval: 1m
    input_series:
      - {series: 'tailwatch_watermark_age_seconds{job="tailwatch"}', values: 0+60x30}
      - {series: 'tailwatch_events_total{job="tailwatch"}', values: 0+6000x30}
      - {series: 'tailwatch_input_lag_records{job="tailwatch"}', values: 50000x30}
      - {series: 'tailwatch_rejected_records_total{job="tailwatch", reason="nan"}', values: 0+100x30}
      - {series: 'tailwatch_notify_requests_total{job="tailwatch", target="a", result="failed"}', values: 0+2x30}
      - {series: 'tailwatch_overflow_events_total{job="tailwatch"}', values: 0+1x30}
      - {series: 'tailwatch_lost_offsets_total{job="tailwatch", role="agent"}', values: 5x90}
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="TailwatchDown", severity="page"}', value: 1}
          - {labels: '{alertname="TailwatchWatermarkStalled", severity="page"}', value: 1}
          - {labels: '{alertname="TailwatchLagging", severity="ticket"}', value: 1}
          - {labels: '{alertname="TailwatchRejectingRecords", severity="ticket"}', value: 1}
          - {labels: '{alertname="TailwatchDeliveryFailing", severity="page"}', value: 1}
          - {labels: '{alertname="TailwatchSeriesOverflow", severity="ticket"}', value: 1}
          - {labels: '{alertname="TailwatchDataLost", severity="page"}', value: 1}
    alert_rule_test:
      - alertname: TailwatchWatermarkStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: tailwatch, severity: page}
            exp_annotations: {summary: "Windows are closing 20m 0s late, and alerts with them."}
      - {alertname: TailwatchDataLost, eval_time: 70m, exp_alerts: []}
