# Alerts show on Alertmanager's own page. Add an integration to `on-call` to be notified.
route:
  receiver: on-call
  group_by: [alertname, service]
  group_wait: 5s
  routes:
    # Point this at a dead man's switch, which pages when the heartbeat stops.
    - matchers: ['alertname="TailwatchHeartbeat"']
      receiver: dead-mans-switch
      repeat_interval: 1m
      group_interval: 1m
receivers:
  - name: on-call
  - name: dead-mans-switch
