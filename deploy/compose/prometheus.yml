global:
  scrape_interval: 5s
  evaluation_interval: 15s
rule_files: [rules.yaml]
alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]
scrape_configs:
  - job_name: tailwatch
    static_configs:
      - targets: ["worker-1:8460", "worker-2:8460"]
