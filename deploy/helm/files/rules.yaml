# Alerts on Tailwatch itself. docs/operations.md says what to do about each.
groups:
  - name: tailwatch
    rules:
      - alert: TailwatchDown
        expr: absent(tailwatch_open_series{job="tailwatch"})
        for: 5m
        labels: {severity: page}
        annotations:
          summary: No Tailwatch agent holds a partition, so no objective is being judged.
      - alert: TailwatchWatermarkStalled
        expr: max by (job) (tailwatch_watermark_age_seconds{job="tailwatch"}) > 300
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Windows are closing {{ $value | humanizeDuration }} late, and alerts with them.
      - alert: TailwatchLagging
        expr: |
          sum by (job) (tailwatch_input_lag_records{job="tailwatch"}) > 10000
          and sum by (job) (tailwatch_input_lag_records{job="tailwatch"})
            > 60 * sum by (job) (rate(tailwatch_events_total{job="tailwatch"}[5m]))
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: Ingest has more than a minute of input left to read.
      - alert: TailwatchRejectingRecords
        expr: |
          sum by (job) (rate(tailwatch_rejected_records_total{job="tailwatch"}[5m]))
            > 0.01 * sum by (job) (rate(tailwatch_events_total{job="tailwatch"}[5m]))
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: More than one record in a hundred goes to the dead letters.
      - alert: TailwatchDeliveryFailing
        expr: sum by (job, target) (increase(tailwatch_notify_requests_total{job="tailwatch", result!="sent"}[3m])) > 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Alerts are not reaching {{ $labels.target }}.
      - alert: TailwatchSeriesOverflow
        expr: sum by (job) (increase(tailwatch_overflow_events_total{job="tailwatch"}[10m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: There are more series than max_series, so some are folded together.
      - alert: TailwatchDataLost
        # A loss is usually found at start-up, before the first scrape.
        expr: |
          sum by (job, role) (
            tailwatch_lost_offsets_total{job="tailwatch"} > 0
            unless tailwatch_lost_offsets_total{job="tailwatch"} == tailwatch_lost_offsets_total{job="tailwatch"} offset 1h
          )
        labels: {severity: page}
        annotations:
          summary: Retention deleted records before {{ $labels.role }} read them.
