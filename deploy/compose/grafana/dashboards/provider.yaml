apiVersion: 1
providers:
  - name: tailwatch
    options: {path: /etc/grafana/provisioning/dashboards}
