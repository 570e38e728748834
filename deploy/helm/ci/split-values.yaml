settings:
  window: 1s
  grace: 1s
  idle_timeout: 2s
  group_by: [endpoint]
  max_series: 1000000
  objectives:
    - {name: checkout-tail, service: checkout, quantile: p99.9, threshold: 500ms, chance: 0.000001}
secrets:
  variables: [tailwatch-variables]
ingest:
  separate: true
keda:
  enabled: true
